"""The columns that `shares` reads: items with ordered levels, groups and the design."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.data import screening
from ordreg.data.columns import Column
from ordreg.data.frames import read_frame
from ordreg.data.labels import positions_in
from ordreg.data.response import nominal_response
from ordreg.data.scales import common_scale
from ordreg.data.text import refuse_rounded_identifiers
from ordreg.errors import DataError, listing
from ordreg.latent.item_levels import level_orders, on_shared_scales
from ordreg.numerics.arrays import Ints
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.plan import SamplingPlan
from ordreg.sampling.rows import Roles, RowCounts, count_rows

MAX_LEVELS = 200


class Answered(NamedTuple):
    """The rows that answer one item."""

    design: SamplingDesign
    level: Ints
    group: Ints  # numbered from 0 in the order of their labels
    groups: dict[str, pd.Index]  # each column of `by`, with a value for each group
    counts: RowCounts  # of the rows used and left out


@dataclass(frozen=True, eq=False)
class ItemColumns:
    """One frame's columns, on all of its rows."""

    items: Sequence[Column]
    by: Sequence[Column]
    plan: SamplingPlan
    roles: Roles

    def select(self, item: Column) -> Answered:
        counts, used = count_rows([item, *self.by], self.roles)
        if used is not None and not used.size:
            raise DataError(f"No rows are left for {item.name!r}. {' '.join(counts.notes())}")
        design = self.plan.design(len(item), self.roles, used)
        rows = slice(None) if used is None else used
        group = np.zeros(design.n_rows, dtype=np.intp)
        for column in self.by:
            group = pd.factorize(group * len(column.labels) + column.values[rows], sort=True)[0]
        a_member = np.empty(group.max() + 1, dtype=np.intp)
        a_member[group] = np.arange(len(group))
        groups = {
            column.name: pd.Index(column.labels, tupleize_cols=False)[column.values[rows][a_member]]
            for column in self.by
        }
        return Answered(design, item.values[rows], group, groups, counts)


def read_answers(
    data: Any, items: Any, by: Any, levels: Any, missing: Any, plan: SamplingPlan
) -> ItemColumns:
    """Items are read by the rules for a response."""
    frame, names, grouping = read_frame(data, missing), _names(items), _names(by)
    if not names:
        raise DataError("Name an item or a list of them, as in shares(data, ['q1', 'q2']).")
    if not len(frame):
        raise DataError("The data have no rows.")
    plan.check_names(frame.names)
    columns, groups = ([frame.column(name) for name in own] for own in (names, grouping))
    if twice := {name: None for name in names + grouping if (names + grouping).count(name) > 1}:
        raise DataError(f"The items and by= name {listing(twice)} more than once.")
    screening.refuse_header_rows({column.name: column for column in columns + groups})
    for column in groups:
        refuse_rounded_identifiers(column)
    roles = plan.read(frame)
    frequency = roles["freq_weights"].values if "freq_weights" in roles else None
    orders = level_orders(levels, columns, "item")
    suspects = [
        screening.in_response(column, frequency, order)
        for column, order in zip(columns, orders, strict=True)
    ]
    screening.refuse_suspects(suspects, frame.missing, names)
    columns = on_shared_scales(columns, orders)
    for column in columns:
        if len(column.labels) > MAX_LEVELS:
            raise DataError(
                f"{column.name!r} has {len(column.labels):,} levels, and shares takes at most "
                f"{MAX_LEVELS}. Cut it into bands first, as by pd.cut."
            )
    return ItemColumns(columns, [nominal_response(column) for column in groups], plan, roles)


def _names(given: Any) -> list[Any]:
    if given is None:
        return []
    return list(given) if pd.api.types.is_list_like(given, allow_sets=False) else [given]


def on_common_levels(imputations: Sequence[ItemColumns]) -> list[ItemColumns]:
    """Each item with every level that it has in any imputation."""
    recoded = []
    for copies in zip(*(answers.items for answers in imputations), strict=True):
        scale = common_scale([column.labels for column in copies])
        if scale is None:
            raise DataError(
                f"{copies[0].name!r} has other levels in some imputations. List all in levels=."
            )
        recoded.append([c.recode(positions_in(scale, c.labels, exact=True), scale) for c in copies])
    by_frame = zip(imputations, zip(*recoded, strict=True), strict=True)
    return [replace(answers, items=items) for answers, items in by_frame]
