"""The option `missing=`: values that the user says stand for missing ones."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.labels import clean_label, fold, number_in
from ordreg.data.scales import code_of
from ordreg.errors import DataError, listing, suggestion, warn

Values = tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class Missing:
    """Values for every variable, and values by column. An empty tuple says that all are real."""

    everywhere: Values | None = None
    by_column: Mapping[str, Values] = field(default_factory=dict)
    for_new_data: bool = False  # which need not hold any of the values

    @classmethod
    def of(cls, option: Any, names: Collection[str]) -> "Missing":
        """Check the option against the names of the data's columns."""
        if not isinstance(option, Mapping):
            return cls() if option is None else cls(_checked_values(option))
        for name in map(str, option):
            if name not in names:
                raise DataError(
                    f"missing= names {name!r}, which is not a column.{suggestion(name, names)}"
                )
        return cls(None, {str(name): _checked_values(values) for name, values in option.items()})

    def __or__(self, other: "Missing") -> "Missing":
        """A fit's declaration, and that for new data, which holds where both name a column."""
        everywhere = self.everywhere if other.everywhere is None else other.everywhere
        return Missing(everywhere, {**self.by_column, **other.by_column}, for_new_data=True)

    def values_of(self, name: str) -> Values | None:
        return self.by_column.get(name, self.everywhere)

    def all_real(self, name: str) -> bool:
        """Whether the user has said that none of a column's values stands for a missing one."""
        return self.values_of(name) == ()

    def by_name_only(self) -> "Missing":
        """For weights and identifiers, where a code meant for the answers may be a real value."""
        return replace(self, everywhere=None)

    def applied(self, column: Column) -> Column:
        """The column with the declared values made missing."""
        if not (values := self.values_of(column.name)):
            return column
        numbers = [number for number in map(number_in, values) if number is not None]
        if column.is_numeric:
            return _without_numbers(column, numbers)
        words = {_plain(value) for value in values if isinstance(value, str)}
        named = [
            _plain(label) in words or _code(column, label) in numbers for label in column.labels
        ]
        if not any(named) and not words and not self.for_new_data:
            self._check_for_lost_codes(column, numbers)
        kept = [label for label, gone in zip(column.labels, named, strict=True) if not gone]
        targets = np.where(named, -1, np.cumsum(np.logical_not(named)) - 1)
        cleaned = column.recode(targets, kept)
        # Stata's and SPSS's files make a column of numbers a Categorical to label a few codes.
        lost_a_word = any(isinstance(x, str) for x in set(column.labels) - set(kept))
        if lost_a_word or (words and column.name in self.by_column):
            return cleaned.without_value_labels()
        return cleaned

    def _check_for_lost_codes(self, column: Column, numbers: list[float]) -> None:
        """`read_stata` puts a label in the place of its code, which a number then cannot name."""
        if column.kind != "ordered" or column.file_codes or not column.labels:
            return
        codes = [_code(column, label) for label in column.labels]
        known = [code for code in codes if code is not None]
        end = -1 if max(numbers) > max(known, default=0) else 0
        if codes[end] is not None:
            return
        label = column.labels[end]
        message = (
            f"missing= names {listing(map(clean_label, numbers))}, which {column.name!r} does not "
            f"hold. If the file's label {label!r} has taken that code's place, name the label: "
            f"{self.call_with({column.name: [label]}, ())}."
        )
        if column.name in self.by_column:
            raise DataError(f"{message} Otherwise leave the column out of missing=.")
        if known and codes[::-1][end] is not None:  # labels at both ends name the scale's ends
            warn(message)

    def call_with(self, more: Mapping[str, list[Hashable]], names: Iterable[str]) -> str:
        """The option as text to paste, with further values for some of the columns in `names`."""
        merged = {name: list(self.everywhere) for name in names if self.everywhere is not None}
        merged |= {name: list(values) for name, values in self.by_column.items()}
        for name, values in more.items():
            merged[name] = list(dict.fromkeys([*merged.get(name, []), *values]))
        return f"missing={merged!r}"


def _checked_values(values: Any) -> Values:
    values = list(values) if pd.api.types.is_list_like(values) else [values]
    for value in values:
        if isinstance(value, bool) or not isinstance(value, str | Real):
            raise DataError(
                "missing= takes a list of numbers and labels, such as [-9, 'Refused'], or a dict "
                f"of such lists by column; it holds {value!r}."
            )
    # NaN and blanks are always missing. Naming them must not turn the list into an empty one.
    return tuple("" if (label := clean_label(value)) is None else label for value in values)


def _without_numbers(column: Column, numbers: list[float]) -> Column:
    # A float32 column holds 99.9 as 99.90000153.
    single = [float(np.float32(number)) for number in numbers if not number.is_integer()]
    named = np.isin(column.values, numbers + single)
    return replace(column, values=np.where(named, np.nan, column.values)) if named.any() else column


def _plain(label: Hashable) -> str:
    return fold(label).replace("\u2019", "'")


def _code(column: Column, label: Hashable) -> float | None:
    """The number that a label is, has in front, or stood for in the file."""
    found = (number_in(label), code_of(label), column.file_codes.get(label))
    return next((code for code in found if code is not None), None)
