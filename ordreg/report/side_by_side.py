"""Columns of estimates side by side, with their rows matched by name, as an article prints them."""

import math
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import compress
from typing import NamedTuple, TypeVar

import pandas as pd

from ordreg.errors import OrdregError, check_choice, check_count, check_flag
from ordreg.report.document import Document, Indented, Table, coverage, number, p_value
from ordreg.report.printable import Printable
from ordreg.report.words import Name

T = TypeVar("T", bound=Hashable)

_STARS = {0.001: "***", 0.01: "**", 0.05: "*"}
_MOST_DIGITS = 10
_LINE = 78  # the characters that fit across a page in small type


class Figures(NamedTuple):
    """One row of a table of estimates."""

    estimate: float
    std_error: float
    p_value: float
    conf_low: float
    conf_high: float

    @classmethod
    def of_rows(cls, table: pd.DataFrame) -> "list[Figures]":
        """A column that the table lacks is NaN, and prints as nothing."""
        rows = table.reindex(columns=cls._fields).to_numpy(dtype=float, na_value=math.nan)
        return [cls(*row) for row in rows.tolist()]


class RowKey(NamedTuple):
    section: str
    name: Name


@dataclass
class EstimateColumn:
    """One fit, or one level of its response.

    Attributes:
        headings: What stands over it, from the top.
        quantity: What its estimates are: `Odds ratio`.
        rows: None marks a reference level.
        statistics: What stands at its foot, by name.
    """

    headings: tuple[str, ...]
    quantity: str
    rows: dict[RowKey, Figures | None] = field(default_factory=dict)
    statistics: dict[str, str] = field(default_factory=dict)

    def add(self, section: str, name: Name, figures: Figures | None) -> None:
        if RowKey(section, name) in self.rows:
            raise OrdregError(
                f"Two rows would both be called {str(name)!r}. Tell them apart in labels=."
            )
        self.rows[RowKey(section, name)] = figures


@dataclass(frozen=True)
class Style:
    """What to show of each estimate. The attributes are those of `ordreg.table`."""

    uncertainty: str | None
    digits: int | None = None
    stars: bool = False
    p_values: bool = False
    below: bool | None = None
    alpha: float | None = None  # None where a table does not say what its intervals cover
    usual_digits: int = 3

    def __post_init__(self) -> None:
        if self.uncertainty is not None:
            check_choice("uncertainty", self.uncertainty, ("errors", "intervals"))
        if self.digits is not None:
            check_count("digits", self.digits, 0)
            if self.digits > _MOST_DIGITS:
                raise OrdregError(f"digits is {self.digits}, and the limit is {_MOST_DIGITS}.")
        check_flag("stars", self.stars)
        check_flag("p_values", self.p_values)
        if self.below is not None:
            check_flag("below", self.below)

    @property
    def _coverage(self) -> str:
        return "" if self.alpha is None else f"{coverage(self.alpha)} "

    @property
    def bracket_heading(self) -> str:
        return "(SE)" if self.uncertainty == "errors" else f"({self._coverage}CI)"

    @property
    def bracket_words(self) -> str:
        is_error = self.uncertainty == "errors"
        return "standard error" if is_error else f"{self._coverage}confidence interval"

    @property
    def star_key(self) -> str:
        """What the stars mean, if there are any."""
        if not self.stars:
            return ""
        each = (f"{stars} p < {level:g}" for level, stars in reversed(_STARS.items()))
        return f"{', '.join(each)}."

    def decimals(self, row: Iterable[Figures | None]) -> int:
        """The usual number, or as many more as the row's smallest error needs to show a digit."""
        if self.digits is not None:
            return self.digits
        errors = [one.std_error for one in row if one and 1e-12 < one.std_error < math.inf]
        needed = -math.floor(math.log10(min(errors))) if errors else 0
        return max(self.usual_digits, needed)


class _Cells(NamedTuple):
    """What one column of estimates prints in one row."""

    estimate: str = ""
    stars: str = ""
    bracket: str = ""
    p_value: str = ""


@dataclass(frozen=True, repr=False, eq=False)
class PaperTable(Printable):
    """A table for an article, from `ordreg.table`. It prints as text or HTML."""

    _table: Table
    _title: str
    _notes: tuple[str, ...]

    def to_frame(self) -> pd.DataFrame:
        """The printed cells as text, for a spreadsheet."""
        table = self._table.flattened()
        rows = [(*row, *[""] * (table.width - len(row))) for row in table.rows]
        return pd.DataFrame([list(map(str, row)) for row in rows], columns=list(table.header))

    def _document(self) -> Document:
        return Document(self._title, (self._table, " ".join(filter(None, self._notes))))


def side_by_side(columns: Sequence[EstimateColumn], style: Style) -> tuple[Table, str]:
    """The table, and a sentence on what its header does not say.

    Errors or intervals stand beside the estimates, or below them if a page is too narrow.
    """
    table = _laid_out(columns, style, below=False)
    is_wide = sum(table.lengths()) + 2 * (table.width - len(table.marks)) > _LINE
    if style.uncertainty is None or not (is_wide if style.below is None else style.below):
        return table, ""
    quantities = " or ".join(dict.fromkeys(column.quantity for column in columns))
    sentence = f"Each cell has the {quantities.lower()}, with its {style.bracket_words} below."
    return _laid_out(columns, style, below=True), sentence


def _laid_out(columns: Sequence[EstimateColumn], style: Style, below: bool) -> Table:
    is_shown = (True, style.stars, style.uncertainty is not None and not below, style.p_values)
    shown = list(compress(_Cells._fields, is_shown))

    def line(label: str, cells: Iterable[_Cells]) -> tuple[str, ...]:
        return (label, *(getattr(one, part) for one in cells for part in shown))

    rows: list[tuple[str, ...]] = []
    for label, key in _row_order(columns):
        if key is None:
            rows.append(line(label, [_Cells()] * len(columns)))
        elif isinstance(key, str):
            rows.append((key,))
        else:
            decimals = style.decimals(column.rows.get(key) for column in columns)
            cells = [_cells(column, key, decimals, style) for column in columns]
            rows.append(line(label, cells))
            if below and any(one.bracket for one in cells):
                rows.append(line("", [_Cells(one.bracket) for one in cells]))
    if statistics := merged_order(column.statistics for column in columns):
        rows.append(("Statistics",))
    for name in statistics:
        rows.append(line(name, [_Cells(column.statistics.get(name, "")) for column in columns]))
    # Where a column is a single stack of figures, its lowest heading is its header.
    is_stack = below and not style.p_values
    *upper, lowest = _heading_rows(columns, with_quantity=not is_stack)
    header = line("", [_Cells(text, "", style.bracket_heading, "p") for text in lowest])
    above = tuple(line("", [_Cells(text, text, text, text) for text in row]) for row in upper)
    marks = frozenset(range(2, len(header), len(shown)) if style.stars else ())
    return Table(header, tuple(rows), above=above, marks=marks, block=len(shown))


def _heading_rows(columns: Sequence[EstimateColumn], with_quantity: bool) -> list[tuple[str, ...]]:
    """The rows of headings, from the top. A column with fewer than others is blank at the top."""
    stacks = [[text for text in column.headings if text] for column in columns]
    for stack, column in zip(stacks, columns, strict=True):
        if not stack or (with_quantity and stack[-1].casefold() != column.quantity.casefold()):
            stack.append(column.quantity)
    depth = max(map(len, stacks))
    return list(zip(*([""] * (depth - len(stack)) + stack for stack in stacks), strict=True))


def _row_order(columns: Sequence[EstimateColumn]) -> Iterator[tuple[str, RowKey | str | None]]:
    """Each line's label, and what the line is.

    That is a `RowKey` for a line of estimates, the section's name for a line that opens one, and
    None for a heading without figures, such as a factor's name above its levels.
    """
    nested = [_nested(column.rows) for column in columns]
    for section in merged_order(nested):
        if section:
            yield section, section
        own = [sections.get(section, {}) for sections in nested]
        for heading in merged_order(own):
            entries = merged_order(headings.get(heading, ()) for headings in own)
            yield heading, RowKey(section, Name(heading)) if "" in entries else None
            for entry in filter(None, entries):
                yield Indented(entry), RowKey(section, Name(heading, entry))


def _nested(keys: Iterable[RowKey]) -> dict[str, dict[str, list[str]]]:
    sections: dict[str, dict[str, list[str]]] = {}
    for section, (heading, entry) in keys:
        sections.setdefault(section, {}).setdefault(heading, []).append(entry)
    return sections


def merged_order(sequences: Iterable[Iterable[T]]) -> list[T]:
    """All their items once. A new item goes before the next that its sequence shares, or last."""
    merged: list[T] = []
    for sequence in sequences:
        known, waiting, before = set(merged), list[T](), dict[T, list[T]]()
        for item in sequence:
            if item in known:
                before[item], waiting = waiting, []
            else:
                waiting.append(item)
        merged = [one for item in merged for one in (*before.get(item, ()), item)] + waiting
    return merged


def _cells(column: EstimateColumn, key: RowKey, decimals: int, style: Style) -> _Cells:
    if key not in column.rows:
        return _Cells()
    if (figures := column.rows[key]) is None:
        return _Cells("ref.")

    def fixed(value: float, sign: str = "z") -> str:  # "z" prints -0.00 as 0.00
        return f"{value:{sign}.{decimals}f}" if abs(value) < 1e9 else number(value)

    limits, bracket = (figures.conf_low, figures.conf_high), ""
    if style.uncertainty == "errors" and not math.isnan(figures.std_error):
        bracket = f"({fixed(figures.std_error)})"
    elif style.uncertainty == "intervals" and not all(map(math.isnan, limits)):
        # A limit keeps its sign when it rounds to zero, to show which side of zero it is on.
        bracket = f"({', '.join(fixed(limit + 0.0, sign='') for limit in limits)})"
    stars = next((stars for level, stars in _STARS.items() if figures.p_value < level), "")
    test = "" if math.isnan(figures.p_value) else p_value(figures.p_value)
    return _Cells(fixed(figures.estimate), stars, bracket, test)
