"""What `terms=`, `at=` and `by=` ask for, checked against the fitted rows."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.formulas.altered import Setting, VariableSpan, factor_slopes, factors_using
from ordreg.data.formulas.factors import Factor, conform_labels
from ordreg.data.formulas.terms import FactorAtMean
from ordreg.data.frames import read_values
from ordreg.errors import DataError, OrdregError, check_choice, listing
from ordreg.numerics.arrays import Ints
from ordreg.regression.sample import Sample

MAX_SCENARIOS = 10_000  # combinations of at=, and groups of by=
MAX_TABLE = 10**6  # averages or comparisons in one call
COMPARISONS = ("reference", "sequential", "pairwise")
OTHERS = "."  # in at=, all the variables that it does not name


class Variable(NamedTuple):
    """A variable with the values to compare; or none, for a derivative."""

    name: str
    values: Column | None = None
    labels: tuple[str, ...] = ()
    comparison: str = "reference"
    reference: int = 0  # the place of the value that "reference" compares the others with
    change: str = ""  # what to call the contrast, if not by its two values

    @property
    def settings(self) -> list[Setting]:
        return [] if self.values is None else [{self.name: one} for one in _each(self.values)]

    @property
    def pairs(self) -> Ints:
        """The places (2, contrasts) of the values that each contrast compares."""
        return pairs_of(len(self.labels) or 2, self.comparison, self.reference)

    def contrasts(self, sign: str) -> list[str]:
        """Their labels, in which `sign` stands between the two values."""
        if self.values is None:
            return ["per unit" if sign == "/" else "dy/dx"]
        if self.change:
            return [self.change]
        return [f"{self.labels[a]} {sign} {self.labels[b]}" for a, b in self.pairs.T]


class Scenarios(NamedTuple):
    """Each of `settings` is applied to each of `groups`."""

    at: dict[str, list[Hashable]]  # each variable's value in each setting
    settings: list[Setting]
    by: dict[str, list[Hashable]]  # each column's value in each group
    groups: Sequence[Ints | None]  # positions of rows; None for all
    means: list[Setting]  # for each group, the variables that are held at its own means
    references: dict[str, Hashable]  # the reference level of each of the model's factors in `by`

    def group_of_row(self, n_rows: int) -> Ints:
        """The number of each row's group, or -1 if it has none."""
        numbers = np.full(n_rows, -1)
        for number, members in enumerate(self.groups):
            numbers[slice(None) if members is None else members] = number
        return numbers


def pairs_of(count: int, comparison: str, reference: int = 0) -> Ints:
    """The places (2, pairs) of some values to compare: the first row's less the second's."""
    check_choice("kind of comparison", comparison, COMPARISONS)
    places = np.arange(count)
    if comparison == "reference":
        return np.array([np.delete(places, reference), np.full(count - 1, reference)])
    if comparison == "sequential":
        return np.array([places[1:], places[:-1]])
    if count * (count - 1) // 2 > MAX_TABLE:
        raise OrdregError(
            f"{count:,} values make more than the limit of {MAX_TABLE:,} pairs. Compare them by "
            "'reference' or 'sequential'."
        )
    return np.array(np.triu_indices(count, 1)[::-1])


def read_scenarios(sample: Sample, at: Any, by: Any) -> Scenarios:
    named = as_dict(at)
    at_means = OTHERS in named
    if at_means and not (isinstance(value := named.pop(OTHERS), str) and value == "mean"):
        raise OrdregError(f"In at=, {OTHERS!r} stands for all other variables, and takes 'mean'.")
    shown, settings = _read_at(sample, named)
    labels, groups = _read_by(sample, by)
    variables = sample.description.predictors.variables
    others = [name for name in variables if at_means and name not in named]
    means: list[Setting] = [{name: _mean(sample, name, rows) for name in others} for rows in groups]
    references = {
        name: values[_reference(name, _factors(sample, name), values)]
        for name, values in labels.items()
    }
    return Scenarios(shown, settings, labels, groups, means, references)


def as_dict(at: Any) -> dict[str, Any]:
    """`at=` as a new dict, which can be read more than once."""
    if isinstance(at, str) and at == "mean":
        return {OTHERS: "mean"}
    if not isinstance(at, Mapping | None):
        raise OrdregError(
            f"at= takes a dict such as {{'age': [20, 40]}}, or 'mean', not {at!r:.40}."
        )
    return {k: list(v) if pd.api.types.is_iterator(v) else v for k, v in (at or {}).items()}


def is_factor(sample: Sample, name: str) -> bool:
    """Whether the model takes a variable's values as categories."""
    return sample.columns[name].kind == "boolean" or has_shares(sample, name)


def has_shares(sample: Sample, name: str) -> bool:
    """Whether a variable's mean is the shares of its levels. A plain boolean's is a number."""
    if not sample.columns[name].is_numeric:
        return True
    designs = sample.description.predictors.designs
    factors = (factor for design in designs for factor in design.factors.values())
    return any(name in factor.expression.factors.values() for factor in factors)


def read_variables(sample: Sample, terms: Any) -> list[Variable]:
    """From a name, a list of names, a dict from names to what to compare, or None for all."""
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
    if isinstance(values, str):
        check_choice(f"comparison for {name!r}:", values, (*COMPARISONS, "sd"))
        if values == "sd":
            return _standard_deviation(sample, name)
        variable = _by_kind(sample, name)
        if variable.values is None:
            raise OrdregError(
                f"{name!r} is a number, which has no levels to compare. Give values, as in "
                f"{{{name!r}: [low, high]}}, or 'sd'."
            )
        return variable._replace(comparison=values)
    column = _read_setting(sample, name, values)
    if len(column) < 2:
        raise OrdregError(f"Give two or more values of {name!r} to compare, the reference first.")
    return Variable(name, column, tuple(map(label_text, _labels(column))))


def _standard_deviation(sample: Sample, name: str) -> Variable:
    """From half a standard deviation below the mean to half of one above, as in marginaleffects."""
    if is_factor(sample, name):
        raise OrdregError(
            f"{name!r} is a factor, and has no standard deviation. Compare its levels by "
            f"{listing(COMPARISONS)}."
        )
    column, weights, nobs = sample.columns[name], sample.design.weights, sample.description.nobs
    mean = np.average(column.values, weights=weights)
    variance = np.average((column.values - mean) ** 2, weights=weights) * nobs / (nobs - 1)
    ends = replace(column, values=mean + np.sqrt(variance) * np.array([-0.5, 0.5]))
    return Variable(name, ends, tuple(map(label_text, _labels(ends))), change="+1 SD")


def _by_kind(sample: Sample, name: str) -> Variable:
    """Contrasts for factors, 0/1 columns and numbers that act in steps; else a derivative."""
    column, factors = sample.columns[name], _factors(sample, name)
    values = column.values
    if not column.is_numeric:
        distinct: np.ndarray = np.flatnonzero(column.counts())
    elif _is_indicator(values[:64]) and _is_indicator(values):
        distinct = np.array([0.0, 1.0])
    elif is_factor(sample, name):
        distinct = np.unique(values)
    else:
        return _steps(column, factors) or _quartiles(sample, column, factors) or Variable(name)
    levels = replace(column, values=distinct)
    labels = _labels(levels)
    reference = _reference(name, factors, labels)
    return Variable(name, levels, tuple(map(label_text, labels)), reference=reference)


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
    span, distinct = VariableSpan.of(column.values), np.unique(column.values)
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
        low, high = (label_text(float(distinct[members[i]])) for i in (0, -1))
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
    return Variable(column.name, ends, tuple(map(label_text, _labels(ends))))


def _read_at(
    sample: Sample, at: Mapping[str, Any]
) -> tuple[dict[str, list[Hashable]], list[Setting]]:
    for name in at:
        check_choice("variable in at=", name, sample.description.predictors.variables)
    held = {name: _held_values(sample, name, values) for name, values in at.items()}
    if (count := prod(map(len, held.values()))) > MAX_SCENARIOS:
        raise OrdregError(f"at= makes {count:,} combinations; the limit is {MAX_SCENARIOS:,}.")
    combinations = [dict(zip(held, ones, strict=True)) for ones in product(*held.values())]
    shown = {name: [ones[name][0] for ones in combinations] for name in held}
    return shown, [{name: ones[name][1] for name in held} for ones in combinations]


def _held_values(sample: Sample, name: str, values: Any) -> list[tuple[Hashable, Column]]:
    """Each value to hold a variable at, with its label. A factor's mean is its levels' shares."""
    listed = list(values) if pd.api.types.is_list_like(values) else [values]
    means = [i for i, value in enumerate(listed) if isinstance(value, str) and value == "mean"]
    if not means or not has_shares(sample, name) or "mean" in sample.columns[name].labels:
        column = _read_setting(sample, name, values)
        return list(zip(_labels(column), _each(column), strict=True))
    levels = [value for i, value in enumerate(listed) if i not in means]
    held = _held_values(sample, name, levels) if levels else []
    for place in means:
        held.insert(place, ("mean", _mean(sample, name, None)))
    return held


def _mean(sample: Sample, name: str, rows: Ints | None) -> Column:
    """A variable's weighted mean over some rows, or over all."""
    column, weights = sample.columns[name], sample.design.weights
    if rows is not None:
        column, weights = column.take(rows), None if weights is None else weights[rows]
    if is_factor(sample, name):
        return FactorAtMean.of(column, weights)
    return replace(column, values=np.average(column.values, weights=weights, keepdims=True))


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


def label_text(label: Hashable) -> str:
    return f"{label:.10g}" if isinstance(label, float) else str(label)
