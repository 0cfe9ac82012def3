"""A column that lies in partitions, known by its labels and their counts.

The rules for labels look at nothing else, so they run unchanged on a `Tally`: a column with one
row for each label, which counts that row as often as the data hold it.
"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice
from operator import add

import numpy as np
import pandas as pd

from ordreg.data.codes import Ends
from ordreg.data.columns import Column, Kind
from ordreg.data.labels import number_in
from ordreg.data.series import read_series
from ordreg.data.text import not_numbers
from ordreg.errors import DataError, listing
from ordreg.numerics.arrays import Bools, Floats, Ints

MAX_LABELS = 100_000
_KEPT_NUMBERS = 1_000
_NUMERIC = ("number", "boolean")


@dataclass(frozen=True, eq=False, kw_only=True)
class Tally(Column):
    repeats: Ints
    known_ends: Ends | None = None  # of numbers, which are not listed

    @property
    def extent(self) -> tuple[float, float]:
        values = self.ends(None).values
        return (values[0], values[-1]) if len(values) else (0.0, 0.0)

    def ends(self, frequency: Floats | None) -> Ends:
        return self.known_ends or Ends.of(self.values, self.repeats.astype(float))

    def count_of(self, number: float) -> int:
        ends = self.ends(None)
        return int(ends.counts[ends.values == number].sum())

    def counts(self) -> Ints:
        return np.bincount(self.values + 1, self.repeats, len(self.labels) + 1)[1:].astype(np.int64)

    def count_missing(self) -> int:
        return int(self.repeats[self.missing()].sum())

    def take(self, rows: Ints | Bools | slice) -> "Tally":
        return replace(self, values=self.values[rows], repeats=self.repeats[rows])

    def plain(self) -> Column:
        return Column(self.name, self.kind, self.values, self.labels)


@dataclass(frozen=True, eq=False)
class LabelCounts:
    """What some partitions hold in one column. Those of different partitions add up."""

    name: str
    kind: Kind
    # For each label: all its rows, its usable rows, and any sums over those. None for numbers.
    sums: Mapping[Hashable, Floats] | None
    n_present: int
    n_missing: int
    varies: bool = False  # the partitions declare different categories
    lumped: bool = False  # text with so many numbers that only some are listed
    ends: Ends | None = None  # of numbers

    @classmethod
    def of(
        cls,
        column: Column,
        frequency: Floats | None,
        usable: Ints | None,
        *weights: Floats | None,
        labelled: bool = False,
    ) -> "LabelCounts":
        """`frequency` is of all rows, and `weights` are of the usable ones.

        Numbers are counted by value only if `labelled`.
        """
        n_missing = 0 if column.is_complete else column.count_missing()
        counts = cls(column.name, column.kind, None, len(column) - n_missing, n_missing)
        if (numbers := column.as_numbers()).is_numeric:
            counts = replace(counts, ends=numbers.ends(frequency))
        if column.is_numeric and not labelled:
            return counts
        column = column.labelled()
        codes, size = column.values if usable is None else column.values[usable], len(column.labels)
        parts = [column.counts(), *(np.bincount(codes, w, size) for w in (None, *weights))]
        sums = dict(zip(column.labels, np.column_stack(parts).astype(float), strict=True))
        return replace(counts, sums=sums)._bounded(may_lump=not labelled)

    def __add__(self, other: "LabelCounts") -> "LabelCounts":
        # A partition without a value says nothing about the kind.
        known = [part for part in (self, other) if part.n_present or part.sums]
        merged = self._merged(other) if len(known) == 2 else (known or [self])[0]
        ends = [part.ends for part in (self, other) if part.ends is not None]
        return replace(
            merged,
            ends=reduce(add, ends) if ends else None,
            n_present=self.n_present + other.n_present,
            n_missing=self.n_missing + other.n_missing,
        )

    def tally(self) -> Tally:
        """All rows: one for each label in the order of `sums`, and one for the missing."""
        if self.sums is None:
            column, repeats = Column(self.name, self.kind, np.array([0, np.nan])), [self.n_present]
        else:
            labels = pd.Index(list(self.sums), dtype=object, tupleize_cols=False)
            values = pd.Series([*labels, None], dtype=object)
            if self.kind in ("categorical", "ordered"):
                values = values.astype(pd.CategoricalDtype(labels, self.kind == "ordered"))
            column, repeats = read_series(values, self.name), [s[0] for s in self.sums.values()]
        tally = Tally(
            column.name,
            column.kind,
            column.values,
            column.labels,
            repeats=np.array([*repeats, self.n_missing], dtype=np.int64),
            known_ends=self.ends,
        )
        return tally if self.n_missing else tally.take(slice(-1))

    def usable_tally(self) -> Tally:
        """The rows that a fit can use."""
        tally = self.tally()
        if self.sums is None:
            return tally.take(slice(1))
        repeats = np.array([sums[1] for sums in self.sums.values()], dtype=np.int64)
        return replace(tally.take(slice(len(repeats))), repeats=repeats).take(repeats > 0)

    def too_many(self) -> DataError:
        return DataError(
            f"{self.name!r} has over {MAX_LABELS:,} distinct values, the limit for a response or "
            "a column of labels in a Dask frame. Round or group them first."
        )

    def _merged(self, other: "LabelCounts") -> "LabelCounts":
        if self.sums is None or other.sums is None:
            for part in (self, other):
                if part.sums and not replace(part.tally(), kind="text").as_numbers().is_numeric:
                    raise not_numbers(part.tally().labelled(), "is numbers in some partitions")
            kind = self.kind if self.kind == other.kind else "number"
            return LabelCounts(self.name, kind, None, 0, 0)
        kinds = {self.kind, other.kind}
        kind = self.kind if len(kinds) == 1 else "number" if kinds == {*_NUMERIC} else "text"
        differ = kind in ("categorical", "ordered") and list(self.sums) != list(other.sums)
        sums = {**self.sums, **other.sums}
        sums |= {x: self.sums[x] + other.sums[x] for x in self.sums.keys() & other.sums.keys()}
        if differ:
            sums = {x: sums[x] for x in self._common_order(list(self.sums), list(other.sums))}
        varies, lumped = differ or self.varies or other.varies, self.lumped or other.lumped
        return LabelCounts(self.name, kind, sums, 0, 0, varies, lumped)._bounded(may_lump=True)

    def _common_order(self, first: list[Hashable], second: list[Hashable]) -> list[Hashable]:
        """The order of categories that each partition found for itself."""
        every = list(dict.fromkeys(first + second))
        for longer, shorter in ((first, second), (second, first)):
            members = set(shorter)
            if [x for x in longer if x in members] == shorter:
                return longer
        if self.kind == "ordered":
            raise DataError(
                f"The partitions order the categories of {self.name!r} differently: "
                f"{listing(first)} and {listing(second)}. Give them one order, as by "
                ".astype(pd.CategoricalDtype([...], ordered=True))."
            )
        # pandas sorts the categories that it finds, so all rows together would have them sorted.
        return sorted(
            every, key=lambda x: (number_in(x) or 0.0, "") if _real(x) else (np.inf, str(x))
        )

    def _bounded(self, *, may_lump: bool) -> "LabelCounts":
        if self.sums is None or len(self.sums) <= MAX_LABELS:
            return self
        words = {x: s for x, s in self.sums.items() if number_in(x) is None}
        if not may_lump or self.kind != "text" or len(words) > MAX_LABELS - _KEPT_NUMBERS:
            raise self.too_many()
        numbers = (item for item in self.sums.items() if item[0] not in words)
        kept = dict(islice(numbers, _KEPT_NUMBERS))
        first = next(iter(kept))
        kept[first] = sum((sums for _, sums in numbers), kept[first])
        return replace(self, sums=kept | words, lumped=True)


def _real(label: Hashable) -> bool:
    return not isinstance(label, str) and number_in(label) is not None
