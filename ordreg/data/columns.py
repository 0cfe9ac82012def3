"""One variable, in one of two plain forms: floats, or codes into labels."""

import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pandas as pd

from ordreg.data.codes import Ends
from ordreg.data.labels import number_in
from ordreg.errors import listing, plural
from ordreg.numerics.arrays import Bools, Floats, Ints

Kind = Literal["number", "boolean", "text", "categorical", "ordered"]

_BOOLEANS = {"true": 1.0, "false": 0.0}


@dataclass(frozen=True, eq=False)
class Column:
    """Numbers and booleans are float64 with NaN for missing; the rest are codes with -1."""

    name: str
    kind: Kind
    values: np.ndarray
    labels: tuple[Hashable, ...] = ()
    file_codes: Mapping[Hashable, float] = field(default_factory=dict)  # behind SPSS's labels

    @property
    def is_numeric(self) -> bool:
        return self.kind in ("number", "boolean")

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def is_complete(self) -> bool:
        """True only if no value is missing or infinite: one quick pass for the usual case."""
        if not self.is_numeric:
            return bool(self.values.min(initial=0) >= 0)
        low, high = self._bounds
        return math.isfinite(low) and math.isfinite(high)

    @cached_property
    def _bounds(self) -> tuple[float, float]:
        return _bounds_of(self.values)

    def measure(self) -> None:
        """Find the bounds now. In Python 3.11, threads must take turns at a cached property."""
        if self.is_numeric:
            vars(self)["_bounds"] = _bounds_of(self.values)

    @property
    def extent(self) -> tuple[float, float]:
        """The lowest and the highest number, missing values apart."""
        if math.isnan(self._bounds[0]):
            return float(np.fmin.reduce(self.values)), float(np.fmax.reduce(self.values))
        return self._bounds

    def ends(self, frequency: Floats | None) -> Ends:
        """The few lowest and highest numbers."""
        return Ends.of(self.values, frequency)

    def count_of(self, number: float) -> int:
        return int(np.count_nonzero(self.values == number))

    def missing(self) -> Bools:
        return np.isnan(self.values) if self.is_numeric else self.values < 0

    def count_missing(self) -> int:
        return int(np.count_nonzero(self.missing()))

    def take(self, rows: Ints | Bools | slice) -> "Column":
        return replace(self, values=self.values[rows])

    def without_rows(self) -> "Column":
        """The kind and the labels alone."""
        return Column(self.name, self.kind, np.empty(0, self.values.dtype), self.labels)

    def named(self, name: str) -> "Column":
        return self if name == self.name else replace(self, name=name)

    def counts(self) -> Ints:
        """The rows that each label has."""
        return self._counts.copy()

    @cached_property
    def _counts(self) -> Ints:
        return np.bincount(self.values + 1, minlength=len(self.labels) + 1)[1:]

    def recode(self, targets: Sequence[int] | Ints, labels: Iterable[Hashable]) -> "Column":
        """Send label i to position targets[i] of new labels, or to missing by -1."""
        codes = np.concatenate([np.asarray(targets, dtype=np.intp), [-1]]).take(self.values)
        return replace(self, values=codes, labels=tuple(labels))

    def without_unused(self) -> "Column":
        if self._counts.all():
            return self
        used = self._counts > 0
        return self.recode(np.cumsum(used) - 1, (self.labels[i] for i in np.flatnonzero(used)))

    def labelled(self) -> "Column":
        """The same variable as codes. Numbers become labels, in increasing order."""
        if not self.is_numeric:
            return self
        codes, distinct = _sorted_codes(self.values, *self._bounds)
        if self.kind == "boolean" and ((distinct == 0) | (distinct == 1)).all():
            distinct = distinct.astype(bool)
        elif (np.abs(distinct) < 2**53).all() and (distinct == np.rint(distinct)).all():
            distinct = distinct.astype(np.int64)
        return replace(self, kind="ordered", values=codes, labels=tuple(distinct.tolist()))

    def as_numbers(self) -> "Column":
        """Text that spells only numbers, or only true and false, as those; else unchanged."""
        return self if self.kind != "text" or self._as_numbers is None else self._as_numbers

    @cached_property
    def _as_numbers(self) -> "Column | None":
        kind: Kind = "number"
        numbers = [number_in(label) for label in self.labels]
        if None in numbers:
            kind, numbers = "boolean", [_BOOLEANS.get(str(x).casefold()) for x in self.labels]
        if None in numbers:
            return None
        return replace(self, kind=kind, values=np.array([*numbers, np.nan])[self.values], labels=())

    def without_value_labels(self) -> "Column":
        """A Categorical whose labels are all numbers, as those, unless it reorders them."""
        if self.is_numeric or any(isinstance(label, str | bool) for label in self.labels):
            return self
        numbers = replace(self, kind="text").as_numbers()
        if not numbers.is_numeric:
            return self
        in_order = sorted(self.labels) == list(self.labels)  # type: ignore[type-var]
        return numbers if in_order or self.kind != "ordered" else self

    def numbers_in_file(self) -> list[float] | None:
        """The number that each label is, or stood for in an SPSS file; None if any has none."""
        numbers = [self.file_codes.get(label, number_in(label)) for label in self.labels]
        return None if None in numbers else [number for number in numbers if number is not None]

    def series(self) -> pd.Series:
        """The variable as pandas holds it, with a plain index."""
        if self.is_numeric:
            return pd.Series(self.values, name=self.name, copy=False)
        categories = pd.Index(self.labels, tupleize_cols=False)
        values = pd.Categorical.from_codes(self.values, categories, self.kind == "ordered")
        return pd.Series(values, name=self.name)

    def cells(self, positions: Iterable[int], most: int = 5) -> str:
        """Some labels with their counts, for a message."""
        counts, positions = self.counts(), list(positions)
        shown = [
            f"{listing([self.labels[i]])} ({plural(counts[i], 'row')})" for i in positions[:most]
        ]
        return ", ".join([*shown, "..."] if len(positions) > most else shown)


def _bounds_of(values: Floats) -> tuple[float, float]:
    if len(values) == 1:  # NumPy's reductions are slow to start, and one row is common
        return float(values[0]), float(values[0])
    return (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)


def _sorted_codes(values: np.ndarray, low: float, high: float) -> tuple[Ints, np.ndarray]:
    # Small whole numbers are the usual case, and counting them is much faster than hashing.
    if len(values) and 0 <= low <= high < 2**16:
        whole = values.astype(np.intp)
        if (whole == values).all():
            present = np.bincount(whole) > 0
            return (np.cumsum(present) - 1).take(whole), np.flatnonzero(present)
    return pd.factorize(values, sort=True)
