"""The order of each item's levels: from `levels=`, or from other items on the same scale."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.labels import fold, positions_in
from ordreg.data.response import ordered_response
from ordreg.data.scales import scale_ranks
from ordreg.errors import DataError, listing, suggestion, warn
from ordreg.latent.tables import MAX_LEVELS


def by_name(
    option: str, values: Mapping[Any, Any], names: Collection[str], kind: str
) -> dict[str, Any]:
    """An option given as a dict by column, with its keys checked and made text."""
    for name in map(str, values):
        if name not in names:
            hint = suggestion(name, names) or f" Choose from {listing(names)}."
            raise DataError(f"{option}= names {name!r}, which is no {kind}.{hint}")
    return {str(name): value for name, value in values.items()}


def level_orders(levels: Any, columns: Sequence[Column], kind: str) -> list[Any]:
    """What `levels=` gives each column, or None. `kind` is what an error calls a column."""
    if levels is None:
        return [None] * len(columns)
    if isinstance(levels, Mapping):
        names = [column.name for column in columns]
        return list(map(by_name("levels", levels, names, kind).get, names))
    return list(spread_levels(levels, dict(enumerate(columns))).values())


def spread_levels(levels: Any, columns: dict[int, Column]) -> dict[int, Any]:
    """One list serves each ordinal column that holds any of its labels."""
    if not pd.api.types.is_list_like(levels, allow_sets=False):
        raise DataError(f"levels= must be a list, or a dict of lists by column, not {levels!r}.")
    levels = list(levels)
    known = [fold(x) for g in levels for x in (g if isinstance(g, tuple | list) else [g])]
    orders = {
        j: levels
        if max(positions_in(known, [fold(x) for x in column.labelled().labels]), default=-1) >= 0
        else None
        for j, column in columns.items()
    }
    if all(order is None for order in orders.values()):
        raise DataError(f"No ordinal column holds any of levels=[{listing(levels)}].")
    return orders


def on_shared_scales(columns: Sequence[Column], orders: Sequence[Any]) -> list[Column]:
    """Each column in order: by its entry in `orders`, else as the others on its scale are."""
    words = [c for c in columns if not c.is_numeric and all(isinstance(x, str) for x in c.labels)]
    unsettled = [c for c, order in zip(columns, orders, strict=True) if order is None]
    declared = {c.labels: c.name for c in words if c.kind == "ordered" and c in unsettled}
    _warn_of_two_orders(declared)
    scales = list({c.labels: None for c in words})
    ordered = []
    for column, order in zip(columns, orders, strict=True):
        if order is None and column.kind != "ordered" and column in words:
            order = _borrowed_order(column.without_unused().labels, declared, scales)
        try:
            ordered.append(compact(ordered_response(column, order)))
        except DataError as error:
            if all(given is None for given in orders) or len(columns) == 1:
                raise
            hint = f"For columns on different scales, write levels={{{column.name!r}: [...], ...}}."
            raise DataError(f"{error}\n\n{hint}") from None
    return ordered


def compact(column: Column) -> Column:
    """With its codes in 16 bits, unless it has too many levels to be accepted."""
    small = len(column.labels) <= MAX_LEVELS
    return replace(column, values=column.values.astype(np.int16, copy=False)) if small else column


def _borrowed_order(
    labels: tuple[Hashable, ...],
    declared: Iterable[tuple[Hashable, ...]],
    scales: list[tuple[Hashable, ...]],
) -> list[Hashable] | None:
    """The order that an ordered Categorical gives these labels, or that the other items settle."""
    own = set(map(fold, labels))
    for order in declared:
        if own <= set(map(fold, order)):
            return list(order)
    if scale_ranks(labels) is not None:
        return None
    pooled = {fold(x): x for other in scales if own & set(map(fold, other)) for x in other}
    ranks = scale_ranks(list(pooled)) or [None] * len(pooled)
    known = sorted((rank, key) for rank, key in zip(ranks, pooled, strict=True) if rank is not None)
    order_found = [pooled[key] for _, key in known if key in own]
    return order_found if own and len(order_found) == len(own) else None


def _warn_of_two_orders(declared: dict[tuple[Hashable, ...], str]) -> None:
    first: dict[frozenset[Hashable], str] = {}
    for labels, name in declared.items():
        other = first.setdefault(frozenset(labels), name)
        if other != name:
            warn(
                f"{other!r} and {name!r} have the same labels in different orders, and each keeps "
                "its own. Pass levels= to give them one order, or to confirm each."
            )
