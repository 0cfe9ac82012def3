"""A table of counts and fixed thresholds, as the user gives them, checked."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.frames import read_frame
from ordreg.data.labels import clean_label, fold, number_in
from ordreg.data.scales import scale_ranks
from ordreg.data.screening import in_response
from ordreg.errors import DataError, listing
from ordreg.numerics.arrays import Bools, Floats

MAX_LEVELS = 300
FIX_THRESHOLDS = (
    "Fix the threshold from the population prevalence: for 1%, pass thresholds=[2.326], which is "
    "scipy.stats.norm.isf(0.01)."
)
FARTHEST_THRESHOLD = 10.0


@dataclass(frozen=True, eq=False)
class CountTable:
    """Counts (R, C) with levels from low to high. A NaN cell could not have been sampled."""

    counts: Floats
    rows: tuple[Hashable, ...]
    columns: tuple[Hashable, ...]
    names: tuple[str, str] = ("x", "y")

    @property
    def ascertained(self) -> bool:
        return bool(np.isnan(self.counts).any())

    @property
    def total(self) -> float:
        return float(np.nansum(self.counts))

    @property
    def notes(self) -> list[str]:
        """A caution for proportions or weighted counts."""
        if not (np.abs(self.counts - np.rint(self.counts)) > 1e-6).any():
            return []
        return [
            f"The counts are not whole numbers. Errors and tests take them as {self.total:,.6g} "
            "independent pairs."
        ]

    def keep(self, rows: Bools, columns: Bools) -> "CountTable":
        """The table with only these rows and columns."""
        return replace(
            self,
            counts=self.counts[rows][:, columns],
            rows=tuple(self.rows[i] for i in np.flatnonzero(rows)),
            columns=tuple(self.columns[j] for j in np.flatnonzero(columns)),
        )

    def frame(self, values: Floats) -> pd.DataFrame:
        """A copy of one value for each cell, under the table's labels."""
        index, columns = (
            pd.Index(labels, name=name, tupleize_cols=False)
            for labels, name in zip((self.rows, self.columns), self.names, strict=True)
        )
        return pd.DataFrame(values, index=index, columns=columns, copy=True)


def read_table(counts: Any, what: str = "counts") -> CountTable:
    """Nested lists, an array or a frame such as `pandas.crosstab` makes; `what` is for messages."""
    counts = _with_row_labels(counts, what)
    values = _numbers(counts, what)
    if min(values.shape) < 2:
        raise DataError(f"{what} needs two rows and two columns at least, not {values.shape}.")
    if max(values.shape) > MAX_LEVELS:
        raise DataError(f"{what} has {max(values.shape):,} levels, and the limit is {MAX_LEVELS}.")
    for fault, wrong in (("negative", values < 0), ("infinite", np.isinf(values))):
        if wrong.any():
            i, j = np.argwhere(wrong)[0]
            raise DataError(
                f"{what} holds the {fault} count {values[i, j]:g} in row {i + 1}, column {j + 1}. "
                "Write 0 for an empty cell, and NaN for one that could not have been sampled."
            )
    if not np.nansum(values):
        raise DataError(f"{what} holds no pairs: every cell is 0 or NaN.")
    if isinstance(counts, pd.DataFrame):
        return _labelled(values, counts, what)
    return CountTable(values, tuple(range(values.shape[0])), tuple(range(values.shape[1])))


def _with_row_labels(counts: Any, what: str) -> Any:
    """A frame without an index, as from polars' pivot, may have them in its first column."""
    if isinstance(counts, pd.DataFrame):
        if counts.index.name is not None or not counts.index.equals(pd.RangeIndex(len(counts))):
            return counts
    elif not isinstance(nw.from_native(counts, pass_through=True), nw.DataFrame):
        return counts
    frame = read_frame(counts)
    if len(frame.names) < 3 or len(set(frame.names)) < len(frame.names):
        return counts
    first, *rest = map(frame.series, frame.names)
    if not _holds_labels(first, frame.names, what):
        return counts
    table = pd.concat(rest, axis=1, keys=frame.names[1:]).set_axis(pd.Index(first))
    if not getattr(first.dtype, "ordered", False):
        table.index = table.index.astype(object)
    # A pivot's levels come as they were met. Sorted and named, they get the checks of a crosstab.
    table = table.sort_index().sort_index(axis=1)
    return table.rename_axis(index=frame.names[0], columns="columns")


def _holds_labels(first: pd.Series, header: Sequence[str], what: str) -> bool:
    """Whether a first column is text; or codes, under the one heading that is not a level."""
    numbers = [number_in(value) for value in first.dropna().tolist()]
    if None in numbers:
        return all(isinstance(value, str) for value in first.dropna())
    ranks: Sequence[float | None] = [number_in(name) for name in header]
    if None in ranks[1:]:
        ranks = scale_ranks(header) or ranks
    if None not in ranks:
        return False
    headed = None not in ranks[1:] and first.is_unique
    coded = any(set(numbers) == set(range(low, low + len(first))) for low in (0, 1))
    if headed != coded:
        raise DataError(
            f"The first column of {what}, {header[0]!r}, may hold the rows' levels and not counts. "
            "Pass the counts alone, with levels from low to high, by .to_numpy()."
        )
    return coded


def _numbers(counts: Any, what: str) -> Floats:
    problem = f"{what} must be a two-way table of numbers, such as [[508, 48], [35, 34]]."
    try:
        if isinstance(counts, pd.DataFrame):
            counts = counts.astype(float)
        values = np.array(counts, dtype=float)
        if isinstance(counts, np.ma.MaskedArray):
            values[np.ma.getmaskarray(counts)] = np.nan
    except (TypeError, ValueError) as error:
        raise DataError(problem) from error
    if values.ndim != 2:
        raise DataError(problem)
    return values


def _labelled(values: Floats, frame: pd.DataFrame, what: str) -> CountTable:
    if frame.index.nlevels > 1 or frame.columns.nlevels > 1:
        raise DataError(f"{what} must cross two variables, but it has a MultiIndex.")
    rows, columns = (tuple(map(clean_label, axis)) for axis in frame.axes)
    totals = [_ends_in_totals(side) for side in (values, values.T)]
    for labels in (rows, columns):
        named = fold(labels[-1]) in ("all", "total", "sum")
        if any(totals) if named else all(totals) and isinstance(labels[-1], str):
            raise DataError(f"{what} ends in the totals {labels[-1]!r}. Leave the margins out.")
        if None in labels:
            raise DataError(f"{what} has a row or column for missing values. Leave it out.")
    if np.isnan(values).any() and not np.isnan(values[[0, -1], [0, -1]]).any():
        raise DataError(
            f"{what} has NaN cells. If they are just empty, as unstack() and pivot_table() leave "
            "them, use .fillna(0). If they were impossible to sample, pass it by .to_numpy()."
        )
    i = _meaningful_order(rows, frame.index, what)
    j = _meaningful_order(columns, frame.columns, what)
    x, y = (
        default if axis.name is None else str(axis.name)
        for axis, default in zip(frame.axes, "xy", strict=True)
    )
    rows, columns = tuple(rows[k] for k in i), tuple(columns[k] for k in j)
    values = values[i][:, j]
    for side, (labels, axis) in enumerate(zip((rows, columns), frame.axes, strict=True)):
        _refuse_codes(labels, np.nansum(values, axis=1 - side), what)
        if not getattr(axis.dtype, "ordered", False):
            _refuse_unsorted(labels, what)
    return CountTable(values, rows, columns, (x, y))


def _refuse_codes(labels: tuple[Hashable, ...], totals: Floats, what: str) -> None:
    if odd := in_response(Column(what, "ordered", np.arange(len(labels)), labels), totals).values:
        raise DataError(
            f"In {what}, the level {listing(odd)} looks like a code for missing. Leave it out of "
            "the table; or, if it is a real level, pass the table by .to_numpy()."
        )


def _refuse_unsorted(labels: Sequence[Hashable], what: str) -> None:
    numbers = pd.Index([number_in(label) for label in labels], dtype=float)
    if not (numbers.hasnans or numbers.is_monotonic_increasing or numbers.is_monotonic_decreasing):
        raise DataError(
            f"The levels of {what} are out of order: {listing(labels)}. Sort them by "
            "sort_index(), or confirm the order by passing .to_numpy()."
        )


def _ends_in_totals(values: Floats) -> bool:
    return len(values) > 2 and np.allclose(np.nansum(values[:-1], axis=0), values[-1])


def _meaningful_order(labels: Sequence[Hashable], axis: pd.Index, what: str) -> list[int]:
    """The order given, unless it is the alphabet's, as `pandas.crosstab` leaves text."""
    given = list(range(len(labels)))
    text = [label for label in labels if isinstance(label, str)]
    if len(text) < len(labels) or text != sorted(text):
        return given
    ranks: Sequence[float | None] = [number_in(label) for label in text]
    if None in ranks:
        ranks = scale_ranks(text) or []
    if None in ranks:
        strays = [label for label, rank in zip(text, ranks, strict=True) if rank is None]
        raise DataError(
            f"{what} has the level {listing(strays)}, which is not on its scale. Leave it out, or "
            "put the levels in order and pass the table as an array, by .to_numpy()."
        )
    # pandas names the axes of a table that it sorted. A typed or declared order stands.
    if not ranks and axis.name is not None and not getattr(axis.dtype, "ordered", False):
        raise DataError(
            f"The levels {listing(text)} of {what} are in alphabetical order, which is no guide. "
            "Put them in order, lowest first; if they are, pass the table by .to_numpy()."
        )
    return np.argsort(np.array(ranks)).tolist() if ranks else given


def read_thresholds(thresholds: Any, shape: tuple[int, ...]) -> tuple[Floats, Floats] | None:
    """Fixed thresholds of the rows and the columns, from one list for both or a pair of lists."""
    if thresholds is None:
        return None
    problem = (
        "thresholds= must be one list of numbers for both variables, or a pair of lists, "
        f"not {thresholds!r}."
    )
    if not isinstance(thresholds, tuple | list | np.ndarray | pd.Series):
        thresholds = [thresholds]
    try:
        nested = np.ndim(next(iter(thresholds), 0)) > 0
        lists = thresholds if nested else (thresholds, thresholds)
        x, y = (np.array(cuts, dtype=float, ndmin=1) for cuts in lists)
    except (TypeError, ValueError) as error:
        raise DataError(problem) from error
    for cuts, levels, side in ((x, shape[0], "rows"), (y, shape[1], "columns")):
        if cuts.shape != (levels - 1,):
            raise DataError(
                f"The table has {levels} {side}, so thresholds= needs {levels - 1} for them, not "
                f"{cuts.size}. Give one list for both variables, or a pair of lists."
            )
        check_increasing("thresholds=", cuts)
    return x, y


def check_increasing(name: str, cuts: Floats) -> None:
    """Refuse thresholds that are out of order, or too far out to be normal scores."""
    if not ((np.abs(cuts) <= FARTHEST_THRESHOLD).all() and (np.diff(cuts) > 0).all()):
        raise DataError(
            f"{name} must be increasing standard normal scores between {-FARTHEST_THRESHOLD:g} "
            f"and {FARTHEST_THRESHOLD:g}, not {listing(cuts)}. ordreg.liability.thresholds_for() "
            "makes them from proportions."
        )


def threshold_labels(levels: Sequence[Hashable]) -> list[str]:
    """`low|high` for each pair of neighbouring levels."""
    return [f"{low}|{high}" for low, high in pairwise(levels)]
