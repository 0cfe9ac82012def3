"""The fitted rows with a variable set to another value, or moved a little."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.formulas.factors import Factor
from ordreg.data.formulas.predictors import Predictors
from ordreg.data.formulas.terms import Design
from ordreg.data.summaries import FactorSummary, NumberSummary, Summary
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Direction, Patch, Rows

Setting = Mapping[str, Column]
"""One value for each of some variables, coded as at the fit."""


class RowsWithVariables(NamedTuple):
    """Some rows, with the variables that they were built from."""

    rows: Rows
    columns: Mapping[str, Column]


class GroupColumn(NamedTuple):
    """A column that alone makes one of a mixed model's groupings."""

    place: int  # of that grouping in `Rows.groups`
    labels: Sequence[Hashable]


@dataclass(frozen=True, eq=False)
class PredictorsWithGroups(Predictors):
    """Those of predictions within given groups, in which a setting can also name the group."""

    settable: Mapping[str, GroupColumn]


def settable_groups(predictors: Predictors) -> Mapping[str, GroupColumn]:
    return predictors.settable if isinstance(predictors, PredictorsWithGroups) else {}


class _DesignColumns(NamedTuple):
    """Some of a design's columns."""

    columns: Ints
    design: Design

    @classmethod
    def of(cls, design: Design, labels: Iterable[str]) -> "_DesignColumns":
        """The columns that any of these factors enters."""
        used = design.columns_with(labels)
        return cls(np.flatnonzero(used), design.select(used))


def factors_using(design: Design, names: Iterable[str]) -> list[Factor]:
    """The factors that read any of these variables, and have columns in the design."""
    names = set(names)
    using = (f for f in design.factors.values() if not names.isdisjoint(f.expression.variables))
    return [factor for factor in using if design.columns_with([factor.label]).any()]


def is_factor(predictors: Predictors, name: str) -> bool:
    """Whether the model takes a variable's values as categories."""
    return predictors.variables[name].kind == "boolean" or has_shares(predictors, name)


def has_shares(predictors: Predictors, name: str) -> bool:
    """Whether a variable's mean is the shares of its levels. A plain boolean's is a number."""
    if not predictors.variables[name].is_numeric:
        return True
    factors = (factor for design in predictors.designs for factor in design.factors.values())
    return any(name in factor.expression.factors.values() for factor in factors)


def summarized(predictors: Predictors, column: Column, weights: Floats | None) -> Summary:
    """Some rows of a variable, as a factor or as a number."""
    kind = FactorSummary if is_factor(predictors, column.name) else NumberSummary
    return kind.of(column, weights)


@dataclass(frozen=True, eq=False)
class Setter:
    """Holds some variables at given values, and rebuilds just the columns that they enter."""

    parts: tuple[_DesignColumns, ...]  # of x, w and z, and of any random slopes
    offset: str | None
    groups: Mapping[str, GroupColumn]  # those among the variables to hold

    @classmethod
    def of(cls, predictors: Predictors, names: Sequence[str]) -> "Setter":
        parts = (
            _DesignColumns.of(design, [factor.label for factor in factors_using(design, names)])
            for design in predictors.designs
        )
        groups = {name: own for name, own in settable_groups(predictors).items() if name in names}
        return cls(tuple(parts), predictors.offset, groups)

    def __call__(self, stretch: RowsWithVariables, setting: Setting) -> RowsWithVariables:
        rows, n = stretch.rows, len(stretch.rows)
        held = {name: replace(one, values=one.values.repeat(n)) for name, one in setting.items()}
        columns = {**stretch.columns, **held}
        matrices = (*rows.matrices, *([] if rows.random is None else [rows.random]))
        x, w, z, *random = (
            Patch(at, design.matrix(columns, n)).applied(matrix, add=False) if len(at) else matrix
            for (at, design), matrix in zip(self.parts, matrices, strict=True)
        )
        offset = None if self.offset is None else columns[self.offset].values
        rows = Rows(x, w, z, offset, random[0] if random else None, self._groups(rows, setting))
        return RowsWithVariables(rows, columns)

    def _groups(self, rows: Rows, setting: Setting) -> Ints | None:
        if rows.groups is None or not self.groups:
            return rows.groups
        groups = rows.groups.copy()
        for name, column in self.groups.items():
            groups[:, column.place] = setting[name].values[0]
        return groups


class VariableSpan(NamedTuple):
    """Where a numeric variable lies in the fitted rows."""

    low: float
    high: float
    spread: float

    @classmethod
    def of(cls, summary: NumberSummary) -> "VariableSpan":
        return cls(summary.low, summary.high, summary.spread.variance**0.5 or 1.0)

    def unit(self, values: Floats) -> Floats:
        """A distance over which transforms change: shorter near zero, where log and sqrt bend."""
        return np.abs(values).clip(1e-3 * self.spread, self.spread)


@dataclass(frozen=True, eq=False)
class Mover:
    """Differentiates the columns in one numeric variable, by the product rule over its factors."""

    name: str
    span: VariableSpan
    parts: tuple[tuple[tuple[Factor, _DesignColumns], ...], ...]  # of each design
    is_offset: bool

    @classmethod
    def of(cls, predictors: Predictors, name: str, span: VariableSpan) -> "Mover":
        parts = (
            tuple(
                (factor, _DesignColumns.of(design, [factor.label]))
                for factor in factors_using(design, [name])
                if factor.levels is None and not factor.is_boolean
            )
            for design in predictors.designs
        )
        return cls(name, span, tuple(parts), name == predictors.offset)

    def __call__(self, stretch: RowsWithVariables) -> Direction:
        x, w, z, *random = (self._patch(part, stretch) for part in self.parts)
        step = 1e-4 * self.span.unit(stretch.columns[self.name].values)
        return Direction(x, w, z, float(self.is_offset), step, *random)

    def nudged(self, columns: Mapping[str, Column]) -> dict[str, Column]:
        """The rows with the variable a little nearer to the middle of its range."""
        column, middle = columns[self.name], (self.span.low + self.span.high) / 2
        return {**columns, self.name: replace(column, values=0.99 * column.values + 0.01 * middle)}

    def _patch(
        self, parts: Sequence[tuple[Factor, _DesignColumns]], stretch: RowsWithVariables
    ) -> Patch:
        n, columns = len(stretch.rows), stretch.columns
        at, values = [np.empty(0, dtype=int)], [Matrix.empty(n)]
        for factor, part in parts:
            slopes = partial(factor_slopes, factor, name=self.name, span=self.span)
            at.append(part.columns)
            values.append(part.design.matrix(columns, n, {factor.label: slopes}))
        return Patch(np.concatenate(at), Matrix.side_by_side(values))


def factor_slopes(
    factor: Factor, columns: Mapping[str, Column], name: str, span: VariableSpan
) -> tuple[Column, ...]:
    """The derivative of a numeric factor's columns in one variable.

    It is the median slope of three short, adjoining chords. That is the central difference where
    the transform is smooth, and ignores a jump such as that of I(x > 2) at 2. The chords stay
    within the fitted range, outside of which a spline or a root may be undefined.
    """
    column = columns[name]
    if factor.expression.code is None:
        return (replace(column, values=np.ones(len(column))),)
    x = column.values
    step = np.maximum(1e-6 * span.unit(x), 1e-13 * np.abs(x))
    low, high = np.minimum(x, span.low), np.maximum(x, span.high)
    middle = x.clip(low + 3 * step, high - 3 * step)
    ends = np.array([(middle + k * step).clip(low, high) for k in (-3, -1, 1, 3)])
    values = [factor.evaluate({**columns, name: replace(column, values=end)}) for end in ends]
    lengths = np.diff(ends, axis=0).clip(np.finfo(float).tiny)
    slopes = []
    for one in zip(*values, strict=True):
        a, b, c = np.diff([end.values for end in one], axis=0) / lengths
        median = np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
        slopes.append(Column(one[0].name, "number", median))
    return tuple(slopes)
