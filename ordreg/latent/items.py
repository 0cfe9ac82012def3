"""The columns of a correlation analysis: each ordinal or continuous, with its missing rows kept."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data import screening
from ordreg.data.columns import Column
from ordreg.data.frames import Frame, read_frame, read_values, require_column
from ordreg.data.missing import Missing
from ordreg.data.response import ordered_response
from ordreg.data.text import finite_numbers
from ordreg.errors import DataError, listing, plural
from ordreg.latent.design_columns import DesignColumns, any_of, refuse_one_cluster
from ordreg.latent.item_levels import by_name, compact, on_shared_scales, spread_levels
from ordreg.latent.tables import MAX_LEVELS
from ordreg.numerics.arrays import Floats, Ints, sum_at
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.plan import SamplingPlan
from ordreg.sampling.reading import read_weights

MAX_COLUMNS = 1000
MAX_TOTAL_LEVELS = 7000
FEW_VALUES = 12  # whole numbers with no more distinct values are ordinal unless the user says
_PILED = 6  # and so are those that repeat as often as this many equally common values would


@dataclass(frozen=True, eq=False)
class ItemData:
    """Columns that vary, on the rows of positive weight.

    An ordinal column has codes (-1 for missing) into `labels` that all occur. A continuous one
    `is_numeric`, with NaN for missing.
    """

    columns: tuple[Column, ...]
    freq_weights: Floats | None
    notes: tuple[str, ...]
    header: tuple[Hashable, ...] = ()  # a pandas frame's own column labels, which may not be text
    design: SamplingDesign | None = None  # if the errors are design-based
    subpop: str = ""

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def repeats(self) -> Floats:
        """How many observations each row is."""
        return np.ones(len(self.columns[0])) if self.freq_weights is None else self.freq_weights

    @property
    def given_weights(self) -> Floats | None:
        """Each row's weight in the estimates, unless all are 1."""
        return self.freq_weights if self.design is None else self.design.weights

    @property
    def weights(self) -> Floats:
        return self.repeats if self.given_weights is None else self.given_weights


def read_items(
    data: Any, ordinal: Any, levels: Any, freq_weights: str | None, missing: Any, plan: SamplingPlan
) -> ItemData:
    """Every column of a frame but the weights and the design's."""
    frame, names = read_item_frame(data, missing, freq_weights, plan)
    weights, sampling = counts_in(frame, freq_weights), DesignColumns.of_frame(plan, frame)
    if not 2 <= len(names) <= MAX_COLUMNS:
        raise DataError(
            f"Correlations need 2 to {MAX_COLUMNS:,} columns, and the data have {len(names):,}."
        )
    columns, _ = item_columns(frame, names, ordinal, levels, weights)
    own = dict(zip(frame.names, frame.native.columns, strict=True))
    return replace(
        sampled_items(columns, weights, sampling), header=tuple(own[name] for name in names)
    )


def read_item_frame(
    data: Any, missing: Any, freq_weights: str | None, plan: SamplingPlan
) -> tuple[Frame, list[str]]:
    """A frame or a 2-D array, and the names of its columns but the weights and the design's."""
    is_array = isinstance(data, np.ndarray) and data.ndim == 2
    frame = read_frame(pd.DataFrame(data) if is_array else data, missing)
    reserved = [name for name in (freq_weights, *plan.columns.values()) if isinstance(name, str)]
    return frame, [name for name in frame.names if name not in reserved]


def item_columns(
    frame: Frame, names: list[str], ordinal: Any, levels: Any, weights: Floats | None
) -> tuple[list[Column], dict[str, Any]]:
    """Some columns, each ordinal or continuous, on all rows; and what `levels` gives for each."""
    chosen = _declared_ordinal(frame, names, ordinal)
    listed = {}
    if isinstance(levels, Mapping):
        listed = by_name("levels", levels, names if chosen is None else chosen, "ordinal column")
    orders: dict[int, Any] = {}
    columns, suspects = [], []
    for j, name in enumerate(names):
        column = frame.column(name)
        if chosen is None:
            is_ordinal = name in listed or _looks_ordinal(column, weights)
        else:
            is_ordinal = name in chosen
        if is_ordinal:
            orders[j] = listed.get(name)
            # Numbers become codes at once, which take a quarter of the memory.
            if column.is_numeric and levels is None:
                suspects.append(screening.in_numbers(column, weights))
                column = compact(ordered_response(column))
        columns.append(column)
    if levels is not None and not isinstance(levels, Mapping):
        orders = spread_levels(levels, {j: columns[j] for j in orders})
    screening.refuse_header_rows(dict(zip(names, columns, strict=True)))
    screened = {one.name for one in suspects}
    for j, column in enumerate(columns):
        if j not in orders:
            suspects.append(screening.in_predictor(column, weights))
        elif column.name not in screened:
            suspects.append(screening.in_response(column, weights, orders[j]))
    screening.refuse_suspects(suspects, frame.missing, names)
    for j in set(range(len(names))) - orders.keys():
        columns[j] = continuous(columns[j], "If it is ordinal, add it to ordinal=.")
    ordered = on_shared_scales([columns[j] for j in orders], list(orders.values()))
    for j, column in zip(orders, ordered, strict=True):
        columns[j] = column
    return columns, {names[j]: order for j, order in orders.items() if order is not None}


def read_pair(
    first: Any,
    second: Any,
    names: tuple[str, str],
    freq_weights: Any,
    missing: Any,
    plan: SamplingPlan,
) -> tuple[Column, Column, Floats | None, Missing, DesignColumns | None]:
    """Two columns, their counts, `missing=` (applied) and the design, matched by position."""
    if isinstance(freq_weights, str):
        raise DataError(f"Pass the weights themselves, as freq_weights=data[{freq_weights!r}].")
    given = dict(zip((*names, "freq_weights"), (first, second, freq_weights), strict=True))
    if freq_weights is None:
        del given["freq_weights"]
    x, y, *weights = columns = [read_values(values, name) for name, values in given.items()]
    if len({len(column) for column in columns}) > 1:
        lengths = ", ".join(f"{column.name!r} has {len(column):,}" for column in columns)
        raise DataError(f"The columns must have one length, but {lengths}.")
    sampling = DesignColumns.of_values(plan, len(x))
    indexes = [
        v.index for v in (*given.values(), *plan.columns.values()) if isinstance(v, pd.Series)
    ]
    for a, b in combinations(indexes, 2):
        if not a.equals(b) and a.nlevels == b.nlevels and a.isin(b).any():
            raise DataError(
                "The columns share index labels, but not in the same rows. Take them from one "
                "frame, or pass .to_numpy() to match them by position."
            )
    screening.refuse_header_rows({"first": x, "second": y})
    declared = Missing.of(missing, [x.name, y.name])
    counts = read_counts(weights[0]) if weights else None
    return declared.applied(x), declared.applied(y), counts, declared, sampling


def counts_in(frame: Frame, name: str | None) -> Floats | None:
    """The frequency weights in a frame's column, if one is named."""
    return None if name is None else read_counts(frame.as_design_columns().column(name))


def read_counts(column: Column) -> Floats:
    """Frequency weights, NaN where missing."""
    values = read_weights(column, counts=False)
    fractions = values[np.abs(values - np.rint(values)) > 1e-6]
    if fractions.size:
        raise DataError(
            f"Frequency weights count identical rows, but {column.name!r} holds "
            f"{listing(fractions, 3)}. Survey weights belong in sampling_weights=."
        )
    return np.rint(values)


def continuous(column: Column, remedy: str) -> Column:
    """A column that must hold numbers."""
    try:
        return Column(column.name, "number", finite_numbers(column))
    except DataError as error:
        raise (error if column.is_numeric else DataError(f"{error} {remedy}")) from None


def checked_items(
    columns: Sequence[Column], weights: Floats | None, keep_levels: bool = False
) -> ItemData:
    """Drop rows without weight and levels without rows; refuse a column that does not vary.

    With `keep_levels`, empty levels and constant columns are left for the caller to deal with.
    """
    notes = []
    if weights is not None and not (weights > 0).all():
        if np.isnan(weights).any():
            notes.append(f"Left out: {plural(np.isnan(weights).sum(), 'row')} with no weight.")
        columns, weights = [column.take(weights > 0) for column in columns], weights[weights > 0]
    used = list(columns)
    for j, column in enumerate(() if keep_levels else columns):
        refuse_constant(column)
        if not column.is_numeric:
            used[j] = compact(column.without_unused())
        if len(used[j].labels) < len(column.labels):
            lost = [column.labels[i] for i in np.flatnonzero(column.counts() == 0)]
            notes.append(empty_level_note(column.name, lost))
    _refuse_many_levels(used)
    return ItemData(tuple(used), weights, tuple(notes))


def sampled_items(
    columns: Sequence[Column],
    counts: Floats | None,
    sampling: DesignColumns | None,
    keep_levels: bool = False,
    complete: bool = False,
) -> ItemData:
    """`checked_items` with their design, on the rows that have any value, or all if `complete`."""
    if sampling is None:
        return checked_items(columns, counts, keep_levels)
    rows, design, notes = sampling.select(columns if complete else [any_of(columns)], counts)
    return items_in_design(columns, rows, design, notes, sampling.subpop, keep_levels)


def items_in_design(
    columns: Sequence[Column],
    rows: Ints | slice,
    design: SamplingDesign,
    notes: Sequence[str],
    subpop: str,
    keep_levels: bool = False,
) -> ItemData:
    """The items on the rows that `DesignColumns.select` gave, with its design and notes."""
    items = checked_items([column.take(rows) for column in columns], design.frequency, keep_levels)
    refuse_one_cluster(items.columns, design)
    return replace(
        items,
        notes=(*notes, *items.notes),
        design=design if design.variance.is_design_based else None,
        subpop=subpop,
    )


def _refuse_many_levels(columns: Sequence[Column]) -> None:
    for column in columns:
        if len(column.labels) > MAX_LEVELS:
            raise DataError(
                f"{column.name!r} has {len(column.labels):,} levels, and the limit is "
                f"{MAX_LEVELS}. Treat it as continuous: as the first argument of polyserial(), or "
                "by leaving it out of ordinal= in correlations()."
            )
    total = sum(len(column.labels) for column in columns)
    if total > MAX_TOTAL_LEVELS:
        raise DataError(
            f"The ordinal columns have {total:,} levels in all, and the limit is "
            f"{MAX_TOTAL_LEVELS:,}. Treat those with the most levels as continuous, by ordinal=."
        )


def missing_notes(method: str, alone: float, neither: float) -> list[str]:
    """What a fit to one pair did with the rows that have one value, or none."""
    alone, unused = (alone, neither) if method == "ml" else (0, alone + neither)
    notes = {
        f"Also used, for the value that they have: {plural(alone, 'incomplete pair')}.": alone,
        f"Left out for missing values: {plural(unused, 'row')}.": unused,
    }
    return [note for note, count in notes.items() if count]


def empty_level_note(name: str, labels: Iterable[Hashable]) -> str:
    return f"Left out for having no rows: level {listing(labels)} of {name!r}."


def refuse_constant(column: Column, where: str = "") -> None:
    """Refuse a column with fewer than two distinct values."""
    values = column.values[~column.missing()]
    if not values.size:
        raise DataError(f"{column.name!r} has no values{where}, so it has no correlation.")
    if values.min() == values.max():
        value = f"{values[0]:g}" if column.is_numeric else listing([column.labels[values[0]]])
        raise DataError(
            f"{column.name!r} is constant{where}: it is always {value}, so it has no correlation."
        )


def refuse_uninformative(x: Column, y: Column) -> None:
    """Refuse a pair that is never seen together, or with no variation where it is."""
    both = ~(x.missing() | y.missing())
    for column in (x, y):
        refuse_constant(column)
    if not both.any():
        raise DataError(
            f"{x.name!r} and {y.name!r} are never observed together, so the data say nothing of "
            "their correlation. Leave one of them out."
        )
    for one, other in ((x, y), (y, x)):
        refuse_constant(one.take(both), f" where {other.name!r} is observed")


def _declared_ordinal(frame: Frame, names: list[str], ordinal: Any) -> set[str] | None:
    if ordinal is None or isinstance(ordinal, bool):
        return None if ordinal is None else set(names if ordinal else [])
    chosen = list(map(str, ordinal if pd.api.types.is_list_like(ordinal) else [ordinal]))
    for name in chosen:
        require_column(name, frame.names)
    return set(chosen)


def _looks_ordinal(column: Column, weights: Floats | None) -> bool:
    column = column.as_numbers()
    if not column.is_numeric:
        return True
    first = column.values[:100][~np.isnan(column.values[:100])]
    if len(set(first)) > 2 and (first != np.rint(first)).any():
        return False
    codes, distinct = pd.factorize(column.values)
    if len(distinct) <= 2:
        return True
    if len(distinct) > MAX_LEVELS or (distinct != np.rint(distinct)).any():
        return False
    counts = sum_at(codes + 1, None if weights is None else np.nan_to_num(weights))[1:]
    piled = counts.sum() ** 2 <= _PILED * (counts @ counts)
    return bool(piled or np.count_nonzero(counts) <= FEW_VALUES)
