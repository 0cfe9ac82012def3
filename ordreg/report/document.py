"""The one table model that every printed result is made of. All of its strings are plain text."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from numbers import Integral, Real
from typing import Any, NamedTuple

import pandas as pd


class Indented(str):
    """A row's label that stands under a heading, as a level does under its factor."""


class Span(NamedTuple):
    """A heading over the columns from `start` up to `stop`."""

    text: str
    start: int
    stop: int


@dataclass(frozen=True)
class Table:
    """Rows of cells under a header. A row of one cell in a wider table is a subheading.

    Attributes:
        labels: How many columns in front are labels. They are aligned left, and the others right.
        above: Further rows of the header, from the top. Equal neighbours in one are joined.
        marks: The columns that hold marks, such as stars, for the figures on their left.
        block: How many neighbouring columns of figures belong together, and are never parted.
    """

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    labels: int = 1
    title: str = ""
    above: tuple[tuple[str, ...], ...] = ()
    marks: frozenset[int] = frozenset()
    block: int = 1

    @property
    def width(self) -> int:
        return len(self.header)

    def is_subheading(self, row: Sequence[str]) -> bool:
        return len(row) < self.width

    def is_aligned_left(self, column: int) -> bool:
        return column < self.labels or column in self.marks

    def spans(self) -> list[list[Span]]:
        """Each row of `above` with its equal neighbours joined, but only under the same heading."""
        found = []
        for depth, row in enumerate(self.above, start=1):
            paths = list(zip(*self.above[:depth], strict=True))
            runs = (list(run) for _, run in groupby(range(self.width), paths.__getitem__))
            found.append([Span(row[run[0]], run[0], run[-1] + 1) for run in runs])
        return found

    def lengths(self, measure: Callable[[str], int] = len) -> list[int]:
        """The characters that each column needs. A long heading widens its first column."""
        full = [row for row in (self.header, *self.rows) if not self.is_subheading(row)]
        lengths = [
            max(measure(text) + (2 if isinstance(text, Indented) else 0) for text in column)
            for column in zip(*full, strict=True)
        ]
        for spans in reversed(self.spans()):
            for text, start, stop in spans:
                lengths[start] += max(measure(text) - sum(lengths[start:stop]), 0)
        return lengths

    def split(self, widths: Sequence[float], line: float) -> list[list[int]]:
        """Runs of columns that fit on a line, each beside the labels."""
        labels = list(range(self.labels))
        parts = [labels]
        for start in range(self.labels, self.width, self.block):
            block = list(range(start, start + self.block))
            if parts[-1] != labels and sum(widths[j] for j in parts[-1] + block) > line:
                parts.append(labels)
            parts[-1] = parts[-1] + block
        return parts

    def select(self, columns: Sequence[int]) -> "Table":
        """The table with only these columns, which must include the labels."""

        def picked(row: tuple[str, ...]) -> tuple[str, ...]:
            return row if self.is_subheading(row) else tuple(row[j] for j in columns)

        return replace(
            self,
            header=picked(self.header),
            rows=tuple(map(picked, self.rows)),
            above=tuple(map(picked, self.above)),
            marks=frozenset(new for new, old in enumerate(columns) if old in self.marks),
        )

    def flattened(self, brief: bool = False) -> "Table":
        """The same table with a header of one row, and each mark in the cell of its figure.

        If `brief`, only the first column of a block repeats the headings above it.
        """
        header = tuple(
            path[-1] if brief and (j - self.labels) % self.block else ", ".join(filter(None, path))
            for j, path in enumerate(zip(*self.above, self.header, strict=True))
        )
        rows = tuple(
            tuple(text + row[j + 1] if j + 1 in self.marks else text for j, text in enumerate(row))
            for row in self.rows
        )
        joined = Table(header, rows, self.labels, self.title)
        return joined.select([j for j in range(self.width) if j not in self.marks])


@dataclass(frozen=True)
class Facts:
    """Names with their values, one pair a line. Without any, it prints nothing."""

    pairs: tuple[tuple[str, str], ...]


@dataclass(frozen=True)
class Items:
    """A list of sentences under a heading. An empty list prints nothing."""

    title: str
    items: tuple[str, ...]


@dataclass(frozen=True)
class Code:
    """A line to paste, which is never wrapped."""

    text: str


@dataclass(frozen=True)
class Document:
    """A title over blocks. A string is a paragraph. An empty one, or title, prints nothing."""

    title: str
    blocks: tuple[Table | Facts | Items | Code | str, ...]


def number(value: float, decimals: int = 3) -> str:
    """Fixed decimals, with more where fewer than two digits would show, or an exponent."""
    if math.isnan(value):
        return "NaN"
    size = abs(value)
    if size >= 1e9 or 0 < size < 10.0 ** -(decimals + 2):
        return f"{value:.2e}"
    if size > 0:
        decimals = max(decimals, 1 - math.floor(math.log10(size)))
    return f"{value + 0.0:.{decimals}f}"


def p_value(value: float) -> str:
    """Three decimals, or `<0.001`."""
    return "NaN" if math.isnan(value) else "<0.001" if value < 0.001 else f"{value:.3f}"


def degrees(df: float) -> str:
    """Degrees of freedom, with one decimal unless they are whole or many."""
    return "NaN" if math.isnan(df) else f"{df:,.0f}" if df >= 100 else f"{round(df, 1):g}"


def p_clause(value: float) -> str:
    """`p = 0.287` or `p < 0.001`, for use in a sentence."""
    return "p < 0.001" if value < 0.001 else f"p = {p_value(value)}"


def coverage(alpha: float) -> str:
    """`95%`."""
    return f"{100 * (1 - alpha):g}%"


def cell(value: object) -> str:
    """Any value as it appears in a table."""
    if isinstance(value, bool) or not isinstance(value, Real):
        return "" if value is None else str(value)
    return f"{value:,}" if isinstance(value, Integral) else number(float(value))


_FORMATS: dict[str, Callable[[Any], str]] = {
    "p_value": p_value,
    "df": degrees,
    "df_denom": degrees,
    "statistic": lambda value: "NaN" if math.isnan(value) else f"{value:.2f}",
}


def frame_table(
    frame: pd.DataFrame, title: str = "", formats: Mapping[str, Callable[[Any], str]] | None = None
) -> Table:
    """A frame as a table, with its index in front. `formats` is by column name."""
    writers = [{**_FORMATS, **(formats or {})}.get(name, cell) for name in frame.columns]
    depth = frame.index.nlevels
    rows = tuple(
        (
            *map(str, label if depth > 1 else [label]),
            *(write(value) for write, value in zip(writers, values, strict=True)),
        )
        for label, *values in frame.itertuples(name=None)
    )
    names = ["" if name is None else name for name in frame.index.names]
    return Table(tuple(map(str, [*names, *frame.columns])), rows, depth, title)
