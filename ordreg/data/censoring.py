"""Censored responses: `interval(low, high)`, and numbers mixed with limits such as `<30`.

Every bound is put on one grid of whole numbers. The distinct values have the odd places, and the
stretches below, between and above them the even ones, so `<30` ends just before the place of 30.
"""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.data.brackets import bracket_ranks
from ordreg.data.columns import Column
from ordreg.data.labels import readings_in
from ordreg.data.response import ordered_response
from ordreg.data.series import read_series
from ordreg.data.text import refuse_spoilt_numbers
from ordreg.errors import DataError, as_list, listing, plural, warn
from ordreg.numerics import ranges
from ordreg.numerics.arrays import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class Censoring:
    """What a fit says of its censored rows."""

    n_left: int
    n_right: int
    n_interval: int
    limits: Floats | None  # (levels, 2): the values that each level runs between, if numbers
    has_ranges: bool  # whether some row may lie in more than one level
    is_restricted: bool  # whether an outer level that is a number also holds rows beyond it

    @property
    def text(self) -> str:
        kinds = {"left": self.n_left, "right": self.n_right, "interval": self.n_interval}
        return ", ".join(f"{plural(n, 'row')} {kind}-censored" for kind, n in kinds.items() if n)

    def with_levels(self, kept: Bools) -> "Censoring":
        return self if self.limits is None else replace(self, limits=self.limits[kept])


class CensoredLevels(NamedTuple):
    labels: tuple[Hashable, ...]
    response: Ints  # each row's level (n,), or its first and last (n, 2)
    censoring: Censoring | None  # None if every row turned out to be exact


@dataclass(frozen=True, eq=False)
class Bounds:
    """The places on the grid between which each row's response lies; -1 if it is missing."""

    name: str
    values: tuple[Hashable, ...]  # in order; values[i] has the place 2 i + 1
    low: Ints
    high: Ints

    @property
    def _top(self) -> int:
        return 2 * len(self.values)

    @property
    def presence(self) -> Column:
        """A column that is missing where the response is."""
        return Column(self.name, "ordered", np.minimum(self.low, 0), (self.name,))

    def take(self, rows: Ints) -> "Bounds":
        return replace(self, low=self.low[rows], high=self.high[rows])

    def levels(self) -> CensoredLevels:
        """The stretches that can have mass, as levels. No row may be missing."""
        starts, ends = ranges.innermost(self.low, self.high)
        first, last = starts.searchsorted(self.low), ends.searchsorted(self.high, "right") - 1
        has_ranges = bool((first < last).any())
        response = np.column_stack([first, last]) if has_ranges else first
        labels = self._labels(starts, ends, "{:g}")
        if len(set(labels)) < len(labels):
            labels = self._labels(starts, ends, "{}")
        if len(labels) < 2:
            raise DataError(
                f"Every row of {self.name!r} may be {listing(labels)}, so there is only one level. "
                "A model needs at least two."
            )
        left, right, wide = self.low == 0, self.high == self._top, self.low < self.high
        if not wide.any() and not (left | right).any():
            return CensoredLevels(labels, response, None)
        limits, is_restricted = None, False
        if not any(isinstance(value, str) for value in self.values):
            padded = np.array([-np.inf, *self.values, np.inf], dtype=float)
            limits = np.column_stack([padded[(starts + 1) // 2], padded[ends // 2 + 1]])
            # An outer level has no end if it also holds rows that are only known to lie beyond it.
            if (left & (last == 0)).any():
                limits[0, 0], is_restricted = -np.inf, True
            if (right & (first == len(starts) - 1)).any():
                limits[-1, 1], is_restricted = np.inf, True
        counts = (int(kind.sum()) for kind in (left, right, wide & ~left & ~right))
        n_left, n_right, n_interval = counts
        censoring = Censoring(n_left, n_right, n_interval, limits, has_ranges, is_restricted)
        return CensoredLevels(labels, response, censoring)

    def _labels(self, starts: Ints, ends: Ints, style: str) -> tuple[Hashable, ...]:
        """A level that is one value is that value. The others read `<30`, `>=5` or `[2, 3]`."""

        def spelt(index: int) -> str:
            value = self.values[index]
            return style.format(value) if isinstance(value, float) else str(value)

        def label(start: int, end: int) -> Hashable:
            low_included, high_included = start % 2, end % 2
            if start == end and low_included:
                return self.values[start // 2]
            if start == 0 and end < self._top:
                return ("<=" if high_included else "<") + spelt(end // 2)
            if end == self._top:
                return (">=" if low_included else ">") + spelt((start - 1) // 2)
            low, high = spelt((start - 1) // 2), spelt(end // 2)
            return f"{'[' if low_included else '('}{low}, {high}{']' if high_included else ')'}"

        return tuple(map(label, starts.tolist(), ends.tolist()))


def bounds_of_interval(
    name: str, low: Column, high: Column, levels: Sequence[Any] | None, index: pd.Index
) -> Bounds:
    """Both bounds are included, and one that is missing or infinite leaves its side open."""
    low, high = low.as_numbers(), high.as_numbers()
    wrong_way = np.zeros(len(low), dtype=bool)
    if low.is_numeric and high.is_numeric:
        wrong_way = (low.values == np.inf) | (high.values == -np.inf)
        joined = np.concatenate([low.values, high.values])
        both = Column(name, "number", np.where(np.isinf(joined), np.nan, joined))
    else:
        for bound, other in ((low, high), (high, low)):
            beside_numbers = other.is_numeric and not other.missing().all()
            if levels is None and bound.kind == "text" and beside_numbers:
                refuse_spoilt_numbers(bound, "A side that is open is left missing.")
        both = read_series(pd.concat([low.series(), high.series()]), name)
    are_numbers = both.is_numeric and levels is None
    both = both.labelled() if are_numbers else ordered_response(both, levels)
    from_level, to_level = np.split(both.values, 2)
    start = np.where(from_level < 0, 0, 2 * from_level + 1)
    end = np.where(to_level < 0, 2 * len(both.labels), 2 * to_level + 1)
    if len(rows := np.flatnonzero(wrong_way | (start > end))):
        raise DataError(
            f"In {name}, {low.name!r} is above {high.name!r} in {plural(len(rows), 'row')}, with "
            f"the index {listing(index[rows])}. The lower bound comes first, and a side that is "
            "open is left missing."
        )
    missing = (from_level < 0) & (to_level < 0)
    if are_numbers:
        _warn_of_shared_ends(low.name, both.labels, start[~missing], end[~missing])
    return Bounds(name, both.labels, np.where(missing, -1, start), np.where(missing, -1, end))


def _warn_of_shared_ends(low: str, values: Sequence[Any], start: Ints, end: Ints) -> None:
    """Bands written as 0 to 6 and 6 to 12 overlap at 6, where the fit then puts their mass."""
    starts, ends, exact = (
        np.bincount(places, minlength=2 * len(values) + 1) > 0
        for places in (start, end, start[start == end])
    )
    shared = starts & ends & ~exact
    if 2 * np.count_nonzero(shared[start] | shared[end]) <= len(start):
        return
    points = [values[place // 2] for place in np.flatnonzero(shared).tolist()]
    closest = np.diff(np.array(values, dtype=float)).min(initial=1)
    little = 10 ** np.floor(np.log10(closest / 100))
    warn(
        f"Most intervals end where others start, at {listing(points, 4)}. Both bounds are "
        "included, so the fit takes the response to lie on those very values. If it lies between "
        f"them, the slopes come out too large: add {little:g} to {low!r} in the rows whose bounds "
        "differ. If those values are its levels, confirm them with levels=."
    )


def bounds_of_limits(column: Column) -> Bounds | None:
    """For text in which every label is a number or a limit, and some are limits; else None."""
    if column.kind not in ("text", "categorical"):
        return None
    column = column.without_unused()
    parts = list(readings_in(column.labels).values())
    if len(parts) < len(column.labels) or not any(sign for sign, _ in parts):
        return None
    # Such answers as <5 and >=5 are a question's own brackets. So is <5 beside 0: it starts there.
    like_brackets = ("", 0) in parts or all(sign for sign, _ in parts)
    if like_brackets and bracket_ranks(column.labels) is not None:
        return None
    _refuse_nested_brackets(column, parts)
    numbers = [number for _, number in parts]
    distinct = Column(column.name, "number", np.array(numbers, dtype=float)).labelled()
    signs, place = np.array([sign for sign, _ in parts]), 2 * distinct.values + 1
    low = np.where(np.isin(signs, ("<", "<=")), 0, place + (signs == ">"))
    high = np.where(np.isin(signs, (">", ">=")), 2 * len(distinct.labels), place - (signs == "<"))
    by_row = (np.append(places, -1)[column.values] for places in (low, high))
    return Bounds(column.name, distinct.labels, *by_row)


def _refuse_nested_brackets(column: Column, parts: Sequence[tuple[str, float]]) -> None:
    """As limits, `<5`, `<10` and `>=10` would make just two levels. They are meant as three."""
    below, above = ([number for sign, number in parts if side in sign] for side in "<>")
    measured = any(number for sign, number in parts if not sign)
    if measured or len(parts) < 3 or max(below, default=-np.inf) > min(above, default=np.inf):
        return
    keys = [(number, ">" in sign) for sign, number in parts]
    order = [column.labels[i] for i in sorted(range(len(keys)), key=keys.__getitem__)]
    raise DataError(
        f"{column.name!r} holds limits that lie within each other, and no measured values. If each "
        f"label stands for the stretch up to the next, pass:\n\n    levels={as_list(order)}\n\n"
        "If they are censored values, give their bounds in two columns, as in interval(low, high)."
    )
