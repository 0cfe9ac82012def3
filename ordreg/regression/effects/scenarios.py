"""What `terms=`, `at=` and `by=` ask for, checked against the fitted rows."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from math import prod
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.formulas.altered import (
    Setting,
    VariableSpan,
    factors_using,
    has_shares,
    settable_groups,
    summarized,
)
from ordreg.data.formulas.factors import Factor, conform_labels
from ordreg.data.formulas.terms import FactorAtMean
from ordreg.data.frames import read_values
from ordreg.data.summaries import FactorSummary, NumberSummary, Summary
from ordreg.errors import DataError, OrdregError, check_choice, listing
from ordreg.numerics.arrays import Ints, add_by_key
from ordreg.regression.effects.by_groups import ByGroups
from ordreg.regression.effects.steps import quartiles, steps
from ordreg.regression.fitted_rows import FittedRows
from ordreg.regression.sample import Sample

MAX_SCENARIOS = 10_000  # combinations of at=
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
    span: VariableSpan | None = None  # for a derivative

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
    groups: ByGroups
    means: list[Setting]  # for each group, the variables that are held at its own means
    references: dict[str, Hashable]  # the reference level of each of the model's factors in `by`

    @property
    def by(self) -> dict[str, list[Hashable]]:
        """Each column's value in each group."""
        return self.groups.values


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


def read_scenarios(rows: FittedRows, at: Any, by: Any) -> Scenarios:
    named = as_dict(at)
    at_means = OTHERS in named
    if at_means and not (isinstance(value := named.pop(OTHERS), str) and value == "mean"):
        raise OrdregError(f"In at=, {OTHERS!r} stands for all other variables, and takes 'mean'.")
    shown, settings = _read_at(rows, named)
    groups = ByGroups.of(rows, by)
    variables = rows.description.predictors.variables
    others = [name for name in variables if at_means and name not in named]
    means = _group_means(rows, groups, others)
    references = {
        name: values[_reference(name, _factors(rows, name), values)]
        for name, values in groups.values.items()
    }
    return Scenarios(shown, settings, groups, means, references)


def as_dict(at: Any) -> dict[str, Any]:
    """`at=` as a new dict, which can be read more than once."""
    if isinstance(at, str) and at == "mean":
        return {OTHERS: "mean"}
    if not isinstance(at, Mapping | None):
        raise OrdregError(
            f"at= takes a dict such as {{'age': [20, 40]}}, or 'mean', not {at!r:.40}."
        )
    return {k: list(v) if pd.api.types.is_iterator(v) else v for k, v in (at or {}).items()}


def read_variables(rows: FittedRows, terms: Any) -> list[Variable]:
    """From a name, a list of names, a dict from names to what to compare, or None for all."""
    known = [name for name in rows.description.predictors.variables if _factors(rows, name)]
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
        _by_kind(rows, name) if values is None else _by_request(rows, name, values)
        for name, values in asked.items()
    ]


def _sized(terms: Any) -> Any:
    return terms if isinstance(terms, Mapping) else list(terms)


def _factors(rows: FittedRows, name: str) -> list[Factor]:
    designs = rows.description.predictors.designs
    return [factor for design in designs for factor in factors_using(design, [name])]


def _by_request(rows: FittedRows, name: str, values: Any) -> Variable:
    if isinstance(values, str):
        check_choice(f"comparison for {name!r}:", values, (*COMPARISONS, "sd"))
        if values == "sd":
            return _standard_deviation(rows, name)
        variable = _by_kind(rows, name)
        if variable.values is None:
            raise OrdregError(
                f"{name!r} is a number, which has no levels to compare. Give values, as in "
                f"{{{name!r}: [low, high]}}, or 'sd'."
            )
        return variable._replace(comparison=values)
    column = _read_setting(rows, name, values)
    if len(column) < 2:
        raise OrdregError(f"Give two or more values of {name!r} to compare, the reference first.")
    return Variable(name, column, tuple(map(label_text, _labels(column))))


def _standard_deviation(rows: FittedRows, name: str) -> Variable:
    """From half a standard deviation below the mean to half of one above, as in marginaleffects."""
    if not isinstance(summary := rows.summary(name), NumberSummary):
        raise OrdregError(
            f"{name!r} is a factor, and has no standard deviation. Compare its levels by "
            f"{listing(COMPARISONS)}."
        )
    spread, nobs = summary.spread, rows.description.nobs
    deviation = np.sqrt(spread.variance * nobs / (nobs - 1))
    ends = replace(_bare(rows, name), values=spread.mean + deviation * np.array([-0.5, 0.5]))
    return Variable(name, ends, tuple(map(label_text, _labels(ends))), change="+1 SD")


def _by_kind(rows: FittedRows, name: str) -> Variable:
    """Contrasts for factors, 0/1 columns and numbers that act in steps; else a derivative."""
    summary, factors = rows.summary(name), _factors(rows, name)
    if isinstance(summary, FactorSummary):
        levels = summary.levels
    elif summary.is_indicator:
        levels = replace(_bare(rows, name), values=np.array([0.0, 1.0]))
    else:
        return _number(rows, name, factors, VariableSpan.of(summary))
    labels = _labels(levels)
    reference = _reference(name, factors, labels)
    return Variable(name, levels, tuple(map(label_text, labels)), reference=reference)


def _number(rows: FittedRows, name: str, factors: Sequence[Factor], span: VariableSpan) -> Variable:
    column = _bare(rows, name)
    if found := steps(rows, column, factors, span):
        labels = []
        for step in found:
            low, high = label_text(step.low), label_text(step.high)
            whole = f"[{low}, {high}]" if step.is_unbroken else f"as at {low}"
            labels.append(low if low == high else whole)
        lows = np.array([step.low for step in found])
        return Variable(name, replace(column, values=lows), tuple(labels))
    if all(factor.levels or factor.is_boolean for factor in factors):
        # It enters only as in I(a > b), whose derivative is zero.
        lower, upper = quartiles(rows, name)
        ends = replace(column, values=np.array([lower, upper] if lower < upper else span[:2]))
        return Variable(name, ends, tuple(map(label_text, _labels(ends))))
    return Variable(name, span=span)


def _reference(name: str, factors: Sequence[Factor], labels: list[Hashable]) -> int:
    """The position of the level that the coefficients are measured from."""
    for factor in factors:
        if factor.levels and name in (factor.label, *factor.expression.factors.values()):
            columns = factor.coding(reduced=True).column_of_level
            level = factor.levels[0 if columns is None else int(columns.argmin())]
            return labels.index(level) if level in labels else 0
    return 0


def _read_at(
    rows: FittedRows, at: Mapping[str, Any]
) -> tuple[dict[str, list[Hashable]], list[Setting]]:
    predictors, formula = rows.description.predictors, rows.description.specification.formula
    known = [*predictors.variables, *settable_groups(predictors)]
    for name in at:
        if name not in known and name in formula.group_columns:
            raise OrdregError(
                f"{name!r} names groups. at= can set them only with conditional=True, and not in a "
                f"nested term such as (1 | a/b). For each group's own rows, pass by={name!r} and "
                "conditional=True."
            )
        check_choice("variable in at=", name, known)
    held = {name: _held_values(rows, name, values) for name, values in at.items()}
    if (count := prod(map(len, held.values()))) > MAX_SCENARIOS:
        raise OrdregError(f"at= makes {count:,} combinations; the limit is {MAX_SCENARIOS:,}.")
    combinations = [dict(zip(held, ones, strict=True)) for ones in product(*held.values())]
    shown = {name: [ones[name][0] for ones in combinations] for name in held}
    return shown, [{name: ones[name][1] for name in held} for ones in combinations]


def _held_values(rows: FittedRows, name: str, values: Any) -> list[tuple[Hashable, Column]]:
    """Each value to hold a variable at, with its label. A factor's mean is its levels' shares."""
    predictors = rows.description.predictors
    listed = list(values) if pd.api.types.is_list_like(values) else [values]
    if name in settable_groups(predictors):
        column = conform_labels(_given(name, listed), settable_groups(predictors)[name].labels)
        return list(zip(_labels(column), _each(column), strict=True))
    means = [i for i, value in enumerate(listed) if isinstance(value, str) and value == "mean"]
    if not means or not has_shares(predictors, name) or "mean" in _bare(rows, name).labels:
        column = _read_setting(rows, name, values)
        return list(zip(_labels(column), _each(column), strict=True))
    levels = [value for i, value in enumerate(listed) if i not in means]
    held = _held_values(rows, name, levels) if levels else []
    for place in means:
        held.insert(place, ("mean", _mean(_bare(rows, name), rows.summary(name))))
    return held


def _group_means(rows: FittedRows, groups: ByGroups, names: Sequence[str]) -> list[Setting]:
    if not names:
        return [{}] * len(groups)
    found = rows.total(partial(_summaries, groups, names), add_by_key, list(groups.labels))
    return [
        {name: _mean(_bare(rows, name), found[group, name]) for name in names}
        for group in range(len(groups))
    ]


def _summaries(
    groups: ByGroups, names: Sequence[str], part: Sample
) -> dict[tuple[int, str], Summary]:
    predictors, weights = part.description.predictors, part.design.weights
    return {
        (group, name): summarized(
            predictors, part.columns[name].take(own), None if weights is None else weights[own]
        )
        for group, own in groups.members(part).items()
        for name in names
    }


def _mean(column: Column, summary: Summary) -> Column:
    """A variable's weighted mean, as one row."""
    if isinstance(summary, FactorSummary):
        return FactorAtMean.of(summary.levels, summary.weights)
    return replace(column, values=np.array([summary.spread.mean]))


def _bare(rows: FittedRows, name: str) -> Column:
    """A variable's kind and labels, without rows."""
    return rows.description.predictors.variables[name]


def _given(name: str, values: Any) -> Column:
    column = read_values(values, name).named(name)
    if not len(column) or column.missing().any():
        raise DataError(f"The values given for {name!r} must be one or more, and none missing.")
    return column


def _read_setting(rows: FittedRows, name: str, values: Any) -> Column:
    """One or more values of a variable, coded as at the fit."""
    fitted = _bare(rows, name)
    values = values if pd.api.types.is_list_like(values) else [values]
    column = _given(name, values)
    if fitted.is_numeric and not column.as_numbers().is_numeric:
        values = [_read_number(rows, name, value) for value in values]
        column = _given(name, values)
    if not fitted.is_numeric:
        conform_labels(column, _used_labels(rows, name))
    return rows.description.predictors.conform(column)


def _used_labels(rows: FittedRows, name: str) -> tuple[Hashable, ...]:
    summary = rows.summary(name)
    assert isinstance(summary, FactorSummary)
    return summary.levels.without_unused().labels


def _read_number(rows: FittedRows, name: str, value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value != "mean":
        raise DataError(f"{name!r} takes numbers or 'mean', not {value!r}.")
    summary = rows.summary(name)
    if isinstance(summary, FactorSummary):
        return np.average(summary.levels.values, weights=summary.weights)
    return summary.spread.mean


def _each(column: Column) -> list[Column]:
    return [column.take(slice(i, i + 1)) for i in range(len(column))]


def _labels(column: Column) -> list[Hashable]:
    column = column.labelled()
    return [column.labels[code] for code in column.values]


def label_text(label: Hashable) -> str:
    return f"{label:.10g}" if isinstance(label, float) else str(label)
