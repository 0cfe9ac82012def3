"""One variable, in one of two plain forms: floats, or codes into labels."""

import datetime
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real
from typing import Any, Literal

import numpy as np
import pandas as pd

from ordreg.data.codes import Ends
from ordreg.data.labels import as_spelt, clean_label, natural_order, number_in
from ordreg.data.labels import fold as fold
from ordreg.data.labels import positions_in as positions_in
from ordreg.errors import DataError, listing, plural
from ordreg.numerics.arrays import Bools, Floats, Ints

Kind = Literal["number", "boolean", "text", "categorical", "ordered"]

_BOOLEANS = {"true": 1.0, "false": 0.0}
_DATES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, pd.Period)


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
        return all(map(math.isfinite, self._bounds))

    @cached_property
    def _bounds(self) -> tuple[float, float]:
        values = self.values
        return (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)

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
        codes = np.append(np.asarray(targets, dtype=np.intp), -1).take(self.values)
        return replace(self, values=codes, labels=tuple(labels))

    def without_unused(self) -> "Column":
        used = self.counts() > 0
        if used.all():
            return self
        return self.recode(np.cumsum(used) - 1, (self.labels[i] for i in np.flatnonzero(used)))

    def labelled(self) -> "Column":
        """The same variable as codes. Numbers become labels, in increasing order."""
        if not self.is_numeric:
            return self
        codes, distinct = _sorted_codes(self.values)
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

    def with_file_codes(self, value_labels: Mapping[float, str]) -> "Column":
        """`pandas.read_spss` sorts labels by the alphabet. This restores the file's order."""
        if self.kind != "categorical" or not value_labels:
            return self
        codes = {clean_label(label): code for code, label in value_labels.items()}
        column = replace(self, file_codes=codes)
        numbers = column.numbers_in_file()
        if numbers is not None and list(self.labels) == sorted(self.labels, key=natural_order):
            order = np.argsort(numbers, kind="stable")
            column = column.recode(np.argsort(order), (self.labels[i] for i in order))
        return column.without_value_labels()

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


def _sorted_codes(values: np.ndarray) -> tuple[Ints, np.ndarray]:
    # Small whole numbers are the usual case, and counting them is much faster than hashing.
    if len(values) and 0 <= values.min() <= values.max() < 2**16:
        whole = values.astype(np.intp)
        if (whole == values).all():
            present = np.bincount(whole) > 0
            return (np.cumsum(present) - 1).take(whole), np.flatnonzero(present)
    return pd.factorize(values, sort=True)


def read_series(series: pd.Series, name: str) -> Column:
    """Any pandas dtype as a `Column`, which shares no memory with the series."""
    dtype = series.dtype
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "ordered"):
        return read_series(series.array.__arrow_array__().to_pandas(), name)
    if isinstance(dtype, pd.CategoricalDtype):
        # Text from polars comes as codes, which is far quicker than as Python strings.
        unordered: Kind = "text" if series.attrs.get("text") is True else "categorical"
        kind: Kind = "ordered" if dtype.ordered else unordered
        return _from_codes(name, kind, series.array.codes, dtype.categories.tolist())
    if dtype.kind in "biuf":
        options = {} if isinstance(dtype, np.dtype) else {"dtype": float, "na_value": np.nan}
        values = np.array(series.to_numpy(**options), dtype=float)
        return Column(name, "boolean" if dtype.kind == "b" else "number", values)
    if dtype.kind in "mM":
        raise _dates(name)
    try:
        codes, distinct = series.array.factorize()
    except (TypeError, NotImplementedError) as error:
        raise DataError(f"Column {name!r} must hold numbers or labels, one a cell.") from error
    labels = np.asarray(distinct, dtype=object).tolist()
    odd = [x for x in labels if not isinstance(x, str | Real | Decimal | np.bool_ | pd.Interval)]
    if odd and isinstance(odd[0], _DATES):
        raise _dates(name)
    if odd:
        raise DataError(f"Column {name!r} must hold numbers or labels, not {listing(odd, 3)}.")
    column = _from_codes(name, "text", codes, labels)
    if any(isinstance(label, str) for label in labels):
        return column
    numbers = column.as_numbers()
    boolean = bool(labels) and all(isinstance(label, bool | np.bool_) for label in labels)
    return replace(numbers, kind="boolean") if boolean else numbers


def _dates(name: str) -> DataError:
    return DataError(
        f"Column {name!r} holds dates or durations. Convert it to a number in the unit that you "
        "mean, such as (date - date.min()).dt.days or date.dt.year."
    )


def _from_codes(name: str, kind: Kind, codes: np.ndarray, raw: list[Any]) -> Column:
    """Clean the labels and merge those that become equal. Text is sorted; categories stay."""
    cleaned = [clean_label(label) for label in raw]
    if kind == "text":
        cleaned = as_spelt(cleaned)
    labels = [label for label in dict.fromkeys(cleaned) if label is not None]
    if kind == "text":
        labels.sort(key=natural_order)
    position: dict[Hashable, int] = {label: i for i, label in enumerate(labels)}
    return Column(name, kind, codes).recode([position.get(x, -1) for x in cleaned], labels)
