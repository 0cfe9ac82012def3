"""The values to compare for a number that has no derivative, because it acts in steps."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import add
from typing import NamedTuple

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.formulas.altered import VariableSpan, factor_slopes
from ordreg.data.formulas.factors import Factor
from ordreg.numerics.arrays import Floats, Ints
from ordreg.regression.fitted_rows import FittedRows
from ordreg.regression.sample import Sample


class Step(NamedTuple):
    """The fitted values of a number that give the same columns."""

    low: float
    high: float
    is_unbroken: bool  # whether no other step has a value between those


def steps(
    rows: FittedRows, column: Column, factors: Sequence[Factor], span: VariableSpan
) -> list[Step]:
    """Those of a number that enters only as in I(x > 2) or pd.cut; else none."""
    if any(f.expression.code is None or f.expression.variables != (column.name,) for f in factors):
        return []
    if _has_slope(replace(column, values=np.array([span.low, span.high])), factors, span):
        return []
    by_part = rows.total(partial(_ends_of_runs, column.name, factors, span), add)
    if any(ends is None for ends in by_part):
        return []
    ends = np.unique(np.concatenate([ends for ends in by_part if ends is not None]))
    step, found = _step_of(replace(column, values=ends), factors), []
    for first in np.sort(np.unique(step, return_index=True)[1]):
        members = np.flatnonzero(step == step[first])
        is_unbroken = members[-1] - first == len(members) - 1
        found.append(Step(float(ends[first]), float(ends[members[-1]]), is_unbroken))
    return found


def quartiles(rows: FittedRows, name: str) -> list[float]:
    """The lower and the upper one, as values that occur."""

    def weighted(part: Sample) -> Floats:
        values, weights = part.columns[name].values, part.design.weights
        return np.array([values, np.ones(len(values)) if weights is None else weights])

    wanted, below, found = rows.weight * np.array([0.25, 0.75]), 0.0, list[float]()
    for values, weights in rows.in_order(weighted):
        order = values.argsort()
        running = below + weights[order].cumsum()
        places = running.searchsorted(wanted[len(found) :])
        found, below = found + values[order[places[places < len(order)]]].tolist(), running[-1]
    return found


def _ends_of_runs(
    name: str, factors: Sequence[Factor], span: VariableSpan, part: Sample
) -> list[Floats | None]:
    """The values next to a change of step; or None if some row has a slope after all."""
    distinct = replace(part.columns[name], values=np.unique(part.columns[name].values))
    few = distinct.take(slice(None, None, 1 + len(distinct) // 100))
    if _has_slope(few, factors, span) or _has_slope(distinct, factors, span):
        return [None]
    changes = np.diff(_step_of(distinct, factors), prepend=-1, append=-1) != 0
    return [distinct.values[changes[:-1] | changes[1:]]]


def _has_slope(column: Column, factors: Sequence[Factor], span: VariableSpan) -> bool:
    name, numeric = column.name, (factor for factor in factors if factor.levels is None)
    slopes = (factor_slopes(factor, {name: column}, name, span) for factor in numeric)
    return any(one.values.any() for of_factor in slopes for one in of_factor)


def _step_of(column: Column, factors: Sequence[Factor]) -> Ints:
    """A code for each value, which is the same where the factors are."""
    coded = np.array([one.values for f in factors for one in f.evaluate({column.name: column})])
    return np.unique(coded, axis=1, return_inverse=True)[1].ravel()
