"""A regression's parameters in words, for tables and figures."""

from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

from ordreg.core.parameters import ParameterTable
from ordreg.data.formulas.column_words import named_columns
from ordreg.errors import OrdregError
from ordreg.regression.estimate import Estimate
from ordreg.regression.sample import Description
from ordreg.report.words import Name, Words

_KINDS = {"sd": "SD", "cor": "Correlation"}  # as a label begins, and as an article says it


class NamedParameter(NamedTuple):
    """A parameter; or a reference level, which has the position of one of its factor's others."""

    name: Name
    position: int
    is_reference: bool = False
    at: str = ""  # the cutpoint or level, where a column has a coefficient for each
    at_number: int = -1

    @property
    def in_rows(self) -> Name:
        """Its name where the cutpoints or levels get a row each."""
        return Name(str(self.name), self.at) if self.at else self.name

    @property
    def in_a_line(self) -> str:
        return f"{self.name} @ {self.at}" if self.at else str(self.name)


def level_words(description: Description, words: Words) -> list[str]:
    """The levels of the response, lowest first."""
    words = words.knowing(description.predictors.variables)
    return [words.level(description.response, name) for name in description.level_names]


def cutpoint_words(description: Description, words: Words) -> list[str]:
    return [" | ".join(pair) for pair in pairwise(level_words(description, words))]


def column_words(description: Description, words: Words) -> dict[str, Name]:
    """The words for each column of the location, by its label."""
    predictors = description.predictors
    return {
        design.names[column]: name
        for design in (predictors.x, predictors.w)
        for name, column, is_reference in named_columns(predictors, design, words)
        if not is_reference
    }


def level_values(description: Description) -> dict[Hashable, float] | None:
    """The number that each level stands for, by which a plot spaces them; None if not known."""
    scores = description.scores
    if scores.are_ranks or scores.undetermined:
        return None
    return dict(zip(description.levels, scores.values.tolist(), strict=True))


def named_parameters(
    estimate: Estimate, parameters: ParameterTable, words: Words, order: Sequence[str] = ()
) -> list[NamedParameter]:
    """Every parameter in order, with reference levels. `order` is that of `named_columns`.

    `parameters` are the estimate's own, or others of the same model.
    """
    slopes = _slopes(estimate, words, order)
    first_constant = len(parameters) - (len(estimate.description.levels) - 1)
    others = sorted(set(range(first_constant)) - {one.position for one in slopes})
    return [
        *slopes,
        *(
            NamedParameter(Name(_other_words(parameters.names[i], estimate, words)), i)
            for i in others
        ),
        *_constants(estimate, parameters.names[first_constant:], first_constant, words),
    ]


def _equation_words(estimate: Estimate, words: Words) -> list[str]:
    """The cutpoints; or the levels against the baseline, where every slope has one for each."""
    if not estimate.independent.family.layout.x_by_level:
        return cutpoint_words(estimate.description, words)
    baseline, *others = level_words(estimate.description, words)
    return [f"{level} vs. {baseline}" for level in others]


def _slopes(estimate: Estimate, words: Words, order: Sequence[str]) -> list[NamedParameter]:
    """The coefficients of the parallel, non-parallel and scale columns."""
    predictors, layout = estimate.description.predictors, estimate.independent.family.layout
    equations, found = _equation_words(estimate, words), []
    designs = predictors.x, predictors.w, predictors.z
    for design, positions in zip(designs, layout.by_column(), strict=True):
        by_equation = design is predictors.w or (design is predictors.x and layout.x_by_level)
        for name, column, is_reference in named_columns(predictors, design, words, order):
            first = int(positions[column, 0])
            if is_reference and design is predictors.w:
                # Each non-parallel level is a heading over its cutpoints, and so is the reference.
                found.append(NamedParameter(Name(str(name)), first, is_reference))
            elif is_reference or not by_equation:
                found.append(NamedParameter(name, first, is_reference))
            else:
                for j, at in enumerate(equations):
                    found.append(NamedParameter(name, first + j, at=at, at_number=j))
    return found


def _constants(
    estimate: Estimate, labels: Sequence[str], start: int, words: Words
) -> list[NamedParameter]:
    """The intercepts or thresholds, which have these labels and begin at `start`."""
    if estimate.independent.family.layout.x_by_level:
        each = enumerate(_equation_words(estimate, words))
        return [NamedParameter(Name("Intercept"), start + j, at=at, at_number=j) for j, at in each]
    # A threshold parts two neighbours; or, in the stereotype model, the lowest level and another.
    levels = estimate.description.level_names
    worded = dict(zip(levels, level_words(estimate.description, words), strict=True))
    pairs = [*pairwise(levels), *((levels[0], level) for level in levels)]
    known = {f"{a}|{b}": f"{worded[a]} | {worded[b]}" for a, b in pairs} | dict(words.names)
    return [NamedParameter(Name(known.get(x, x)), i) for i, x in enumerate(labels, start)]


def _other_words(label: str, estimate: Estimate, words: Words) -> str:
    """For a label such as `sd: time | id` or `phi: D`."""
    kind, colon, subject = label.partition(": ")
    if label in words.names or not colon:
        return words.label(label)
    kind = _KINDS.get(kind, kind)
    if subject in estimate.description.level_names:
        return f"{kind}: {words.level(estimate.description.response, subject)}"
    return f"{kind}: {words.label(subject)}"


def check_has_ratios(estimate: Estimate, kind: str) -> None:
    """Refuse a model whose slopes give no `"odds"` or no `"hazard"` ratios."""
    wording = estimate.wording
    if reason := wording.no_odds_ratios if kind == "odds" else wording.no_hazard_ratios:
        instead = "marginal_effects()" if wording.no_hazard_ratios else "hazard_ratios()"
        raise OrdregError(f"There are no {kind} ratios {reason}. Use {instead}.")


def count_of_ratios(estimate: Estimate) -> int:
    """How many of the first parameters are log odds ratios. Refuses a model that has none."""
    check_has_ratios(estimate, "odds")
    return estimate.independent.family.layout.gamma.stop
