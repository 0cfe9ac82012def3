"""An expression with what it learned from the fitted rows: levels, knots, centres."""

import copy
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.formulas.anchors import Anchor
from ordreg.data.formulas.callers import can_change, constants_read_by
from ordreg.data.formulas.contrasts import Coding, contrast_coding
from ordreg.data.formulas.expressions import Expression, Value
from ordreg.data.labels import clean_label, positions_in
from ordreg.data.text import refuse_infinite, refuse_rounded_identifiers
from ordreg.errors import DataError, listing, plural
from ordreg.numerics.arrays import Floats, Ints

MAX_REPEATS = 2 * 10**6  # larger counts are scaled down for transforms to learn from
_WATCHED_ROWS = 1_000


@dataclass(frozen=True, eq=False)
class _Probe:
    """A few fitted rows, and the expression's value on them when it saw all rows."""

    columns: dict[str, Column]
    values: tuple[Column, ...]

    @classmethod
    def at(cls, rows: Ints, inputs: Mapping[str, Column], values: Sequence[Column]) -> "_Probe":
        return cls(
            {k: c.take(rows) for k, c in inputs.items()}, tuple(c.take(rows) for c in values)
        )


@dataclass(frozen=True, eq=False)
class _Watch:
    """How the caller's own functions behaved at the fit, to tell if they have changed since."""

    probe: _Probe
    constants: dict[str, str]


@dataclass(frozen=True, eq=False)
class Factor:
    expression: Expression
    state: dict[str, Any]
    names: tuple[str, ...]  # of its numeric columns
    levels: tuple[Hashable, ...] | None  # None if numeric
    unused: tuple[Hashable, ...]  # declared categories without rows
    contrasts: Any
    spans_intercept: bool
    is_boolean: bool  # one 0/1 column, which stands for two levels
    probe: _Probe | None  # None for a plain column
    chosen_order: bool = False  # C(x, levels=) gave the levels
    watch: _Watch | None = None
    anchors: tuple[float, ...] = ()  # subtracted from its numeric columns, in a scale term
    needs_other_rows: bool = False  # what the probe showed, in a loaded fit, which has none

    @classmethod
    def fit(
        cls,
        expression: Expression,
        columns: Mapping[str, Column],
        known: dict[str, Any] | None = None,
    ) -> "tuple[Factor, tuple[Column, ...]]":
        """Learn from complete rows. Also returns the values on those rows.

        `known` holds the state of transforms that have learned it elsewhere.
        """
        state: dict[str, Any] = copy.deepcopy(known) if known else {}
        value = expression.evaluate(columns, state)
        values = _checked(expression, value)
        first, levels = values[0], None
        unused: tuple[Hashable, ...] = ()
        if not first.is_numeric:
            if value.levels is not None:
                first = conform_labels(
                    first.named(expression.label), [clean_label(x) for x in value.levels], "levels="
                )
            values = (first.without_unused(),)
            levels = values[0].labels
            declared = first.kind != "text" or value.levels is not None
            unused = tuple(
                x for x, n in zip(first.labels, first.counts(), strict=True) if declared and not n
            )
        names = tuple(column.name for column in values)
        is_boolean = first.kind == "boolean" and len(values) == 1
        spans = value.spans_intercept or levels is not None or is_boolean
        probe = None if expression.code is None else _probe(expression, columns, values)
        factor = cls(
            expression, state, names, levels, unused, value.contrasts, spans, is_boolean, probe
        )
        if value.levels is not None:
            factor = replace(factor, chosen_order=True)
        if any(map(can_change, expression.context.values())) and factor.is_rowwise:
            factor = replace(factor, watch=_watch(expression, columns, values))
        return factor, values

    @property
    def label(self) -> str:
        return self.expression.label

    def evaluate(self, columns: Mapping[str, Column]) -> tuple[Column, ...]:
        """The values on other complete rows, coded as at the fit."""
        if not self.is_rowwise:
            raise DataError(
                f"{self.label} depends on the other rows, so it cannot be repeated on new ones. "
                "Use center(x), scale(x) or fixed cut points, or make it a column of the data."
            )
        self.refuse_changed()
        values = _checked(self.expression, self._replay(columns))
        if self.levels is None:
            return self.from_anchors(values)
        return (conform_labels(values[0].named(self.label), self.levels),)

    def find_anchors(self, values: Sequence[Column], frequency: Floats | None) -> list[Anchor]:
        """What some rows say of where to anchor each column, if this is a scale term's factor."""
        if self.levels is not None or self.is_boolean or self.expression.states_its_anchor:
            return []
        return [Anchor.of(column.values, frequency) for column in values]

    def anchored(self, anchors: Sequence[Anchor]) -> "Factor":
        return replace(self, anchors=tuple(anchor.value for anchor in anchors))

    def from_anchors(self, values: tuple[Column, ...]) -> tuple[Column, ...]:
        if not any(self.anchors):
            return values
        pairs = zip(values, self.anchors, strict=True)
        return tuple(replace(column, values=column.values - at) for column, at in pairs)

    def refuse_changed(self) -> None:
        if self.watch is None:
            return
        probe, now = self.watch.probe, constants_read_by(self.expression.context)
        changed = [name for name, was in self.watch.constants.items() if now.get(name) != was]
        if changed or not all(map(_same_values, self._replay(probe.columns).columns, probe.values)):
            cause = f"its variable {changed[0]!r}" if changed else "something that it reads"
            raise DataError(
                f"A function in {self.label} has changed since the fit, because {cause} has. "
                "Restore that, or fit again."
            )

    @cached_property
    def is_rowwise(self) -> bool:
        """Whether a row's value is the same when the row stands alone."""
        if self.probe is None or self.watch is not None:
            return not self.needs_other_rows
        for row in range(len(self.probe.values[0])):
            one = slice(row, row + 1)
            try:
                alone = self._replay({k: c.take(one) for k, c in self.probe.columns.items()})
            except DataError:
                return False
            if not all(map(_same_values, alone.columns, (c.take(one) for c in self.probe.values))):
                return False
        return True

    def width(self, reduced: bool) -> int:
        """About how many columns it has, without building them."""
        return (2 if self.is_boolean else len(self.levels or self.names)) - reduced

    def coding(self, reduced: bool) -> Coding:
        """The columns, with one fewer if `reduced`."""
        if self.is_boolean and reduced:
            return Coding(self.names)
        if self.is_boolean:
            return Coding((f"{self.label}[False]", f"{self.label}[True]"), both_truths=True)
        if self.levels is None:
            return Coding(self.names[reduced:])
        return contrast_coding(self.label, self.levels, self.contrasts, reduced, self.chosen_order)

    def _replay(self, columns: Mapping[str, Column]) -> Value:
        return self.expression.evaluate(columns, copy.deepcopy(self.state) if self.state else {})


def state_from_repeats(
    expression: Expression, columns: Mapping[str, Column], frequency: Floats | None
) -> dict[str, Any]:
    """What transforms such as `center` would learn if each row stood as often as its count."""
    state: dict[str, Any] = {}
    if frequency is None or expression.code is None:
        return state
    expression.evaluate(columns, state)
    if any(state.values()):
        shrink = min(1, max(MAX_REPEATS, 10 * len(frequency)) / frequency.sum())
        rows = np.arange(len(frequency)).repeat(np.ceil(frequency * shrink).astype(np.intp))
        state = {}
        expression.evaluate(
            {name: columns[name].take(rows) for name in expression.variables}, state
        )
    return state


def conform_labels(column: Column, labels: Any, source: str = "the fit") -> Column:
    """Recode to known labels, and refuse any other that has rows."""
    refuse_rounded_identifiers(column)
    column = column.labelled()
    if column.labels == tuple(labels):
        return column
    found, counts = positions_in(labels, column.labels), column.counts()
    unseen = [i for i, position in enumerate(found) if position < 0 and counts[i]]
    if unseen:
        raise DataError(
            f"{column.name!r} holds {column.cells(unseen)}, which {source} did not have. "
            f"Its levels are {listing(labels, 20)}."
        )
    return replace(column.recode(found, labels), kind="categorical")


def _checked(expression: Expression, value: Value) -> tuple[Column, ...]:
    for column in value.columns:
        if len(value.columns) > 1 and not column.is_numeric:
            raise DataError(f"{expression.label} gives several columns, which must be numbers.")
        if column.is_complete:
            continue
        if missing := np.count_nonzero(column.missing()):
            raise DataError(
                f"{expression.label} is undefined (NaN) in {plural(missing, 'row')} where its "
                "columns have values. Change the transform, or leave those rows out."
            )
        refuse_infinite(column)
    return value.columns


def _probe(
    expression: Expression, columns: Mapping[str, Column], values: tuple[Column, ...]
) -> _Probe:
    """Means, ranks, quantiles and lags all show at the extremes of the input or the output."""
    inputs = {name: columns[name] for name in expression.variables}
    extremes = (f(c.values) for c in (*inputs.values(), values[0]) for f in (np.argmin, np.argmax))
    return _Probe.at(np.unique([len(values[0]) - 1, *extremes]), inputs, values)


def _watch(
    expression: Expression, columns: Mapping[str, Column], values: tuple[Column, ...]
) -> _Watch:
    """A change in a function shows at the distinct values of its inputs, or a spread of them."""
    inputs, rows = {name: columns[name] for name in expression.variables}, []
    for column in inputs.values():
        firsts = np.unique(column.values, return_index=True)[1]
        rows.append(firsts[np.linspace(0, len(firsts) - 1, _WATCHED_ROWS).astype(int)])
    probe = _Probe.at(np.unique(rows), inputs, values)
    return _Watch(probe, constants_read_by(expression.context))


def _same_values(replayed: Column, fitted: Column) -> bool:
    if fitted.is_numeric:
        return replayed.is_numeric and np.allclose(replayed.values, fitted.values, 1e-9, 1e-300)
    replayed = replayed.labelled()
    places = np.array([*positions_in(fitted.labels, replayed.labels), -1])
    return np.array_equal(places[replayed.values], fitted.values)
