"""Predictions and their derivatives, averaged over the fitted rows, a stretch at a time."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.formulas.altered import Mover, RowsWithVariables, Setter, Setting
from ordreg.data.formulas.predictors import Predictors
from ordreg.errors import OrdregError, warn
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.threads import ordered_map
from ordreg.regression.effects.scenarios import Scenarios, Variable
from ordreg.regression.estimate import FittedModel
from ordreg.regression.families.totals import Totals

MAX_WORK = 10**11  # rows x cutpoints x averages
MAX_TABLE = 10**6  # cutpoints x averages

Summand = Callable[[RowsWithVariables, Floats], list[Totals]]
"""Some totals of a stretch of rows with given weights."""


def averages(
    estimate: FittedModel, scenarios: Scenarios, variables: Sequence[Variable] | None = None
) -> Iterator[list[list[Totals]]]:
    """For each setting within each group, a list of averages of P(Y <= j) for each variable.

    The list has the average at each of the variable's values, or else the average derivative.
    Without variables there is one list, of the plain average.
    """
    counts = [1] if variables is None else [len(v.labels) or 1 for v in variables]
    _check_size(estimate, scenarios, sum(counts))
    hold = Setter.of(estimate.description.predictors, list(scenarios.at))
    summand, undetermined = _summand(estimate, variables), False
    for group in scenarios.groups:
        for setting in scenarios.settings:
            totals = _average(estimate, group, partial(_held, hold, setting, summand))
            undetermined |= any(np.isnan(total.value).any() for total in totals)
            found = iter(totals)
            yield [[next(found) for _ in range(count)] for count in counts]
    if undetermined:
        warn(
            "The data do not determine some of these averages, which are NaN: they take rows into "
            "an empty cell, or change one of several collinear columns alone. Merge sparse "
            "categories, drop the term concerned, or keep to cells that have rows by at= or by=."
        )


def labelled(
    table: pd.DataFrame,
    scenarios: Scenarios,
    contrasts: Sequence[tuple[str, str]],
    levels: pd.Series | None,
) -> pd.DataFrame:
    """Label rows that run over groups, settings, contrasts and levels, and put contrasts first."""
    shape = (len(scenarios.groups), len(scenarios.settings), len(contrasts) or 1, -1)
    place = np.arange(len(table)).reshape(shape)
    group, setting, contrast, level = np.unravel_index(
        order := place.transpose(2, 0, 1, 3).ravel(), place.shape
    )
    front = {}
    if contrasts:
        front["term"], front["contrast"] = (
            _at(part, contrast) for part in zip(*contrasts, strict=True)
        )
    taken = {*front, "level", *table.columns}
    roles: tuple[tuple[str, Mapping[str, list[Hashable]], Ints], ...] = (
        ("by", scenarios.by, group),
        ("at", scenarios.at, setting),
    )
    for role, columns, codes in roles:
        for name, values in columns.items():
            front[f"{name} ({role})" if name in taken or name in front else name] = _at(
                values, codes
            )
    if levels is not None:
        front["level"] = levels.array.take(level)
    return pd.DataFrame(front | {name: table[name].to_numpy()[order] for name in table.columns})


def _at(values: Sequence[Hashable], codes: Ints) -> pd.Index:
    return pd.Index(list(values), tupleize_cols=False).take(codes)


def _held(
    hold: Setter, setting: Setting, summand: Summand, stretch: RowsWithVariables, weights: Floats
) -> list[Totals]:
    return summand(hold(stretch, setting), weights)


def _summand(estimate: FittedModel, variables: Sequence[Variable] | None) -> Summand:
    family, params, predictors = estimate.family, estimate.params, estimate.description.predictors

    def totals(stretch: RowsWithVariables, weights: Floats) -> Totals:
        weights = weights * _nan_if_undetermined(predictors, stretch.columns, len(weights))
        return family.totals(params, stretch.rows, weights)

    if variables is None:
        return lambda stretch, weights: [totals(stretch, weights)]
    columns = estimate.sample.columns
    movers = {v.name: Mover.of(predictors, columns[v.name]) for v in variables if v.values is None}
    setters = {v.name: Setter.of(predictors, [v.name]) for v in variables if v.values is not None}

    def summand(stretch: RowsWithVariables, weights: Floats) -> list[Totals]:
        directions = [mover(stretch) for mover in movers.values()]
        slopes = iter(
            family.slope_totals(params, stretch.rows, weights, directions) if movers else ()
        )
        found = []
        for variable in variables:
            if variable.values is None:
                slope = next(slopes)
                if predictors.aliases:
                    nudged = movers[variable.name].nudged(stretch.columns)
                    slope = slope * _nan_if_undetermined(predictors, nudged, len(weights))
                found.append(slope)
            for setting in variable.settings:
                found.append(totals(setters[variable.name](stretch, setting), weights))
        return found

    return summand


def _nan_if_undetermined(
    predictors: Predictors, columns: Mapping[str, Column], n_rows: int
) -> float:
    """A factor for an average over these rows: 1 if the data determine all of their predictions."""
    return np.nan if predictors.undetermined(columns, n_rows).any() else 1.0


def _average(estimate: FittedModel, group: Ints | None, summand: Summand) -> list[Totals]:
    sample, n_levels = estimate.sample, estimate.family.n_levels
    weights = sample.design.weights
    weights = np.ones(len(sample.y)) if weights is None else weights
    weights = weights if group is None else weights[group]
    total = weights.sum()

    def of_stretch(part: slice) -> list[Totals]:
        rows = part if group is None else group[part]
        columns = {name: column.take(rows) for name, column in sample.columns.items()}
        return summand(RowsWithVariables(sample.rows.take(rows), columns), weights[part] / total)

    # With many levels a stretch outgrows the cache, or rebuilding its columns would dominate.
    cells = 2**19 if n_levels < 500 else 2**22
    parts = list(chunks(len(weights), sample.rows.stored_width + 4 * n_levels, cells))
    stretches = ordered_map(of_stretch, parts)
    sums = next(stretches)
    for more in stretches:
        sums = [a + b for a, b in zip(sums, more, strict=True)]
    return sums


def _check_size(estimate: FittedModel, scenarios: Scenarios, count: int) -> None:
    each = count * len(scenarios.settings) * (estimate.family.n_levels - 1)
    work, table = each * len(estimate.sample.y), each * len(scenarios.groups)
    if work > MAX_WORK or table > MAX_TABLE:
        raise OrdregError(
            f"This would take {table:,} averages of {work:,} probabilities; the limits are "
            f"{MAX_TABLE:,} and {MAX_WORK:,}. Ask for fewer variables, values or groups at a time."
        )
