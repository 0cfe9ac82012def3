"""What `terms=`, `at=` and `by=` ask for, checked against the fitted rows."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.formulas.altered import Setting, Span, factor_slopes, factors_using
from ordreg.data.formulas.factors import Factor, conform_labels
from ordreg.data.frames import read_values
from ordreg.errors import DataError, OrdregError, check_choice, listing
from ordreg.numerics.arrays import Ints
from ordreg.regression.sample import Sample

MAX_SCENARIOS = 10_000  # combinations of at=, and groups of by=


class Variable(NamedTuple):
    """A variable with the values to compare, the reference first; or none, for a derivative."""

    name: str
    values: Column | None = None
    labels: tuple[str, ...] = ()

    @property
    def settings(self) -> list[Setting]:
        return [] if self.values is None else [{self.name: one} for one in _each(self.values)]

    @property
    def contrasts(self) -> list[str]:
        if self.values is None:
            return ["dy/dx"]
        return [f"{label} - {self.labels[0]}" for label in self.labels[1:]]


class Scenarios(NamedTuple):
    """Each of `settings` is applied to each of `groups`."""

    at: dict[str, list[Hashable]]  # each variable's value in each setting
    settings: list[Setting]
    by: dict[str, list[Hashable]]  # each column's value in each group
    groups: Sequence[Ints | None]  # positions of rows; None for all


def read_scenarios(sample: Sample, at: Any, by: Any) -> Scenarios:
    return Scenarios(*_read_at(sample, at), *_read_by(sample, by))


def read_variables(sample: Sample, terms: Any) -> list[Variable]:
    """From a name, a list of names, a dict from names to the values to compare, or None for all."""
    known = [name for name in sample.description.predictors.variables if _factors(sample, name)]
    if not known:
        raise OrdregError("The model has no predictors, and so no effects.")
    if terms is None or isinstance(terms, str):
        terms = known if terms is None else [terms]
    if not pd.api.types.is_list_like(terms, allow_sets=False) or not len(terms := _sized(terms)):
        raise OrdregError(
            "Name a variable, a list of them, or values to compare as in {'age': [30, 50]}. "
            f"The variables are {listing(known, 20)}."
        )
    for name in terms:
        check_choice("variable", name, known)
    asked = terms if isinstance(terms, Mapping) else dict.fromkeys(terms)
    return [
        _by_kind(sample, name) if values is None else _by_request(sample, name, values)
        for name, values in asked.items()
    ]


def _sized(terms: Any) -> Any:
    return terms if isinstance(terms, Mapping) else list(terms)


def _factors(sample: Sample, name: str) -> list[Factor]:
    designs = sample.description.predictors.designs
    return [factor for design in designs for factor in factors_using(design, [name])]


def _by_request(sample: Sample, name: str, values: Any) -> Variable:
    column = _read_setting(sample, name, values)
    if len(column) < 2:
        raise OrdregError(f"Give two or more values of {name!r} to compare, the reference first.")
    return Variable(name, column, tuple(map(_text, _labels(column))))


def _by_kind(sample: Sample, name: str) -> Variable:
    """Contrasts for factors, 0/1 columns and numbers that act in steps; else a derivative."""
    column, factors = sample.columns[name], _factors(sample, name)
    values = column.values
    if not column.is_numeric:
        distinct: np.ndarray = np.flatnonzero(column.counts())
    elif _is_indicator(values[:64]) and _is_indicator(values):
        distinct = np.array([0.0, 1.0])
    elif any(name in factor.expression.factors.values() for factor in factors):
        distinct = np.unique(values)
    else:
        return _steps(column, factors) or _quartiles(sample, column, factors) or Variable(name)
    labels = _labels(replace(column, values=distinct))
    first = _reference(name, factors, labels)
    order = [first, *(i for i in range(len(labels)) if i != first)]
    return Variable(
        name, replace(column, values=distinct[order]), tuple(_text(labels[i]) for i in order)
    )


def _is_indicator(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1)).all())


def _reference(name: str, factors: Sequence[Factor], labels: list[Hashable]) -> int:
    """The position of the level that the coefficients are measured from."""
    for factor in factors:
        if factor.levels and name in (factor.label, *factor.expression.factors.values()):
            columns = factor.coding(reduced=True).column_of_level
            level = factor.levels[0 if columns is None else int(columns.argmin())]
            return labels.index(level) if level in labels else 0
    return 0


def _steps(column: Column, factors: Sequence[Factor]) -> Variable | None:
    """For a number that enters only as in I(x > 2) or pd.cut: one value from each step."""
    name = column.name
    if any(f.expression.code is None or f.expression.variables != (name,) for f in factors):
        return None
    span, distinct = Span.of(column.values), np.unique(column.values)
    for probe in (distinct[:: 1 + len(distinct) // 100], distinct):
        columns = {name: replace(column, values=probe)}
        slopes = (factor_slopes(f, columns, name, span) for f in factors if f.levels is None)
        if any(one.values.any() for part in slopes for one in part):
            return None
    coded = np.array([one.values for factor in factors for one in factor.evaluate(columns)])
    step = np.unique(coded, axis=1, return_inverse=True)[1].ravel()
    firsts = np.sort(np.unique(step, return_index=True)[1])
    labels = []
    for first in firsts:
        members = np.flatnonzero(step == step[first])
        low, high = (_text(float(distinct[members[i]])) for i in (0, -1))
        unbroken = members[-1] - members[0] == len(members) - 1
        labels.append(low if low == high else f"[{low}, {high}]" if unbroken else f"as at {low}")
    return Variable(name, replace(column, values=distinct[firsts]), tuple(labels))


def _quartiles(sample: Sample, column: Column, factors: Sequence[Factor]) -> Variable | None:
    """For a number that enters only as in I(a > b), whose derivative is zero: its quartiles."""
    if not all(factor.levels or factor.is_boolean for factor in factors):
        return None
    order, weights = column.values.argsort(), sample.design.weights
    running = np.arange(1.0, len(order) + 1) if weights is None else weights[order].cumsum()
    ends = column.take(order[running.searchsorted([0.25 * running[-1], 0.75 * running[-1]])])
    if ends.values[0] == ends.values[1]:
        ends = column.take(order[[0, -1]])
    return Variable(column.name, ends, tuple(map(_text, _labels(ends))))


def _read_at(sample: Sample, at: Any) -> tuple[dict[str, list[Hashable]], list[Setting]]:
    if not isinstance(at, Mapping | None):
        raise OrdregError(
            f"at= takes a dict such as {{'age': [20, 40]}}, not a {type(at).__name__}."
        )
    for name in at or {}:
        check_choice("variable in at=", name, sample.description.predictors.variables)
    columns = {name: _read_setting(sample, name, values) for name, values in (at or {}).items()}
    if (count := prod(map(len, columns.values()))) > MAX_SCENARIOS:
        raise OrdregError(f"at= makes {count:,} combinations; the limit is {MAX_SCENARIOS:,}.")
    settings: list[Setting] = [
        dict(zip(columns, ones, strict=True)) for ones in product(*map(_each, columns.values()))
    ]
    shown = zip(*product(*map(_labels, columns.values())), strict=True)
    return dict(zip(columns, map(list, shown), strict=True)), settings


def _read_setting(sample: Sample, name: str, values: Any) -> Column:
    """One or more values of a variable, coded as at the fit."""
    fitted = sample.columns[name]
    values = values if pd.api.types.is_list_like(values) else [values]
    column = read_values(values, name).named(name)
    if fitted.is_numeric and not column.as_numbers().is_numeric:
        values = [_number(sample, fitted, value) for value in values]
        column = read_values(values, name)
    if not len(column) or column.missing().any():
        raise DataError(f"The values given for {name!r} must be one or more, and none missing.")
    if not fitted.is_numeric:
        conform_labels(column, fitted.without_unused().labels)
    return sample.description.predictors.conform(column)


def _number(sample: Sample, fitted: Column, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value != "mean":
        raise DataError(f"{fitted.name!r} takes numbers or 'mean', not {value!r}.")
    return np.average(fitted.values, weights=sample.design.weights)


def _read_by(sample: Sample, by: Any) -> tuple[dict[str, list[Hashable]], Sequence[Ints | None]]:
    """Groups in the order of their labels. Rows with a missing label belong to none."""
    names = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
    if not names:
        return {}, [None]
    columns = {column.name: column.labelled() for column in map(sample.column, names)}
    rows = np.flatnonzero(np.all([column.values >= 0 for column in columns.values()], axis=0))
    if not len(rows):
        raise DataError(f"by= names {listing(columns)}, which no fitted row has a value of.")
    group = np.zeros(len(rows), dtype=np.intp)
    for column in columns.values():
        group = pd.factorize(group * len(column.labels) + column.values[rows], sort=True)[0]
    sizes = np.bincount(group)
    if len(sizes) > MAX_SCENARIOS:
        raise DataError(
            f"by= makes {len(sizes):,} groups; the limit is {MAX_SCENARIOS:,}. To follow a number "
            "over its range, use at=."
        )
    groups = np.split(rows[group.argsort(kind="stable")], sizes.cumsum()[:-1])
    firsts = np.array([members[0] for members in groups])
    return {name: _labels(column.take(firsts)) for name, column in columns.items()}, groups


def _each(column: Column) -> list[Column]:
    return [column.take(slice(i, i + 1)) for i in range(len(column))]


def _labels(column: Column) -> list[Hashable]:
    column = column.labelled()
    return [column.labels[code] for code in column.values]


def _text(label: Hashable) -> str:
    return f"{label:.10g}" if isinstance(label, float) else str(label)
