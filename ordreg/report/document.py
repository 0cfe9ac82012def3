"""The one table model that every printed result is made of. All of its strings are plain text."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from numbers import Integral, Real
from typing import Any

import pandas as pd


@dataclass(frozen=True)
class Table:
    """Rows of cells under a header. A row of one cell in a wider table is a subheading.

    The first `labels` columns are aligned left, and the others right.
    """

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    labels: int = 1
    title: str = ""


@dataclass(frozen=True)
class Facts:
    """Names with their values, one pair a line."""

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
    """A title over blocks. A string is a paragraph, and an empty one prints nothing."""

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
