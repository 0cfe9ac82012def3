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
    description, layout = estimate.description, estimate.independent.family.layout
    predictors, levels = description.predictors, level_words(description, words)
    constants = cutpoint_words(description, words)
    if layout.x_by_level:
        constants = [f"{level} vs. {levels[0]}" for level in levels[1:]]
    found = []
    designs = predictors.x, predictors.w, predictors.z
    for design, positions in zip(designs, layout.by_column(), strict=True):
        by_constant = design is predictors.w or (design is predictors.x and layout.x_by_level)
        for name, column, is_reference in named_columns(predictors, design, words, order):
            if is_reference:
                # Each non-parallel level is a heading over its cutpoints, and so is the reference.
                name = Name(str(name)) if design is predictors.w else name
                found.append(NamedParameter(name, int(positions[column, 0]), is_reference))
            elif by_constant:
                each = enumerate(zip(positions[column].tolist(), constants, strict=True))
                found += [NamedParameter(name, i, False, at, j) for j, (i, at) in each]
            else:
                found.append(NamedParameter(name, int(positions[column, 0])))
    first_constant, named = len(parameters) - len(constants), {one.position for one in found}
    for i in sorted(set(range(first_constant)) - named):
        found.append(NamedParameter(Name(_other_words(parameters.names[i], estimate, words)), i))
    # A threshold parts two neighbours; or, in the stereotype model, the lowest level and another.
    worded = dict(zip(description.level_names, levels, strict=True))
    pairs = [*pairwise(worded), *((description.level_names[0], name) for name in worded)]
    thresholds = {f"{a}|{b}": f"{worded[a]} | {worded[b]}" for a, b in pairs}
    for j, i in enumerate(range(first_constant, len(parameters))):
        label = parameters.names[i]
        if layout.x_by_level:
            found.append(NamedParameter(Name("Intercept"), i, False, constants[j], j))
        else:
            text = words.names.get(label) or thresholds.get(label, label)
            found.append(NamedParameter(Name(text), i))
    return found


def _other_words(label: str, estimate: Estimate, words: Words) -> str:
    """For a label such as `sd: time | id` or `phi: D`."""
    kind, colon, subject = label.partition(": ")
    if label in words.names or not colon:
        return words.label(label)
    kind = _KINDS.get(kind, kind)
    if subject in estimate.description.level_names:
        return f"{kind}: {words.level(estimate.description.response, subject)}"
    return f"{kind}: {words.label(subject)}"


def count_of_ratios(estimate: Estimate) -> int:
    """How many of the first parameters are log odds ratios. Refuses a model that has none."""
    if reason := estimate.wording.no_odds_ratios:
        raise OrdregError(f"There are no odds ratios {reason}. Use marginal_effects().")
    return estimate.independent.family.layout.gamma.stop
