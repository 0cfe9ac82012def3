"""What an article's table calls the parameters of factor and twin models, and says of them."""

import re

from ordreg.core.result import Result
from ordreg.latent.sem.efa_result import EfaResult
from ordreg.latent.sem.result import SemResult, describe_estimator
from ordreg.latent.twins.result import TwinResult
from ordreg.report.words import Name, Words

_PATH = re.compile(r"(.+?) (=~|~~|~\*~|~|\|) (.+?)(?: \[(.+)\])?")


def path_name(label: str, words: Words, group_column: str = "") -> Name | None:
    """A label in lavaan's syntax, such as `worry =~ q1 [Women]`, in words; None for any other.

    A factor stands over its items.
    """
    if label in words.names or not (match := _PATH.fullmatch(label)):
        return None
    first, operator, second, group = match.groups()
    is_whole_model = re.search(r" [+*] |; |\(.+ \| ", second)
    if is_whole_model or (operator == "|" and not re.fullmatch(r"t\d+", second)):
        return None
    left, right = words.variable(first), words.label(second)
    where = "" if group is None else f" ({words.level(group_column, group)})"
    if operator == "=~":
        return Name(left + where, right)
    if operator == "|":
        return Name(left + where, f"threshold {second[1:]}")
    if operator == "~~":
        text = f"{left}, variance" if first == second else f"{left} with {right}"
    elif operator == "~":
        text = f"{left}, intercept" if second == "1" else f"{left} on {right}"
    else:
        text = f"{left}, scale factor"
    return Name(text + where)


def parameter_name(fit: Result, label: str, words: Words) -> Name:
    """`fit` is any result but a regression."""
    if isinstance(fit, SemResult | EfaResult):
        name = path_name(label, words, fit._estimate.sample.group_name or "")
        if name is not None:
            return name
    return Name(words.label(label))


def latent_sentences(fit: Result) -> list[str]:
    """What the figures of a factor or twin model are."""
    if isinstance(fit, SemResult):
        sentences = [f"Estimated by {describe_estimator(fit._estimate)}."]
        if fit.estimator != "ml" and not fit._estimate.sample.normal:
            sentences.append("Errors and tests do not assume that the latent responses are normal.")
        return sentences
    if isinstance(fit, EfaResult):
        return [f"Standardised estimates by {describe_estimator(fit._estimate)}."]
    if isinstance(fit, TwinResult):
        sentences = ["Observations are pairs or families."]
        if len(fit.slopes):
            sentences.append("Shares are of the variance that the covariates leave.")
        return sentences
    return []
