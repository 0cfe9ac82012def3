"""Which rows make a pair, and what the two must agree on: zygosity and weight."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.columns import Column, clean_label, fold, positions_in
from ordreg.data.frames import Frame
from ordreg.errors import DataError, listing, plural
from ordreg.latent.items import read_counts
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.sampling.reading import read_groups

# Values that no one would choose for DZ, and that `mz=` alone must not sweep up.
_NOT_DZ = re.compile(
    r"(mz|mono|ident|unk|undet|uncert|unclear|unsure|ambig|miss|not |don.?t).*"
    r"|[ux]z[mf]?|u|unknown|n/?a|none|dk|\W+|-\d+|9+"
)


@dataclass(frozen=True, eq=False)
class Pairing:
    """The pairs of a frame with one row a twin."""

    ids: Column  # each row's pair, or -1
    twin: Ints  # each row's place in its pair: 0 or 1
    dz: Floats  # by pair: 0, 1, or NaN if missing
    weight: Floats  # by pair; NaN if missing
    facts: tuple[tuple[str, str], ...]

    def names(self, pairs: Bools) -> str:
        """Some pairs, for a message."""
        return _names(self.ids, pairs)


def read_pairing(
    frame: Frame,
    pair: str,
    zygosity: str,
    mz: Any,
    dz: Any,
    order: str | None,
    freq_weights: str | None,
) -> Pairing:
    ids = read_groups(frame, pair).without_unused()
    sizes = ids.counts()
    if (sizes > 2).any():
        raise DataError(
            f"A pair has two twins, but {pair!r} has more rows for {_names(ids, sizes > 2)}. Keep "
            "two of a set of triplets and one occasion of each twin, and give each pair an "
            "identifier of its own."
        )
    by_row, facts = _zygosities(frame.column(zygosity).labelled(), mz, dz)
    weight = np.ones(len(sizes))
    if freq_weights is not None:
        counts = read_counts(frame.as_design_columns().column(freq_weights))
        weight = agreed(ids, counts, f"the weight {freq_weights!r}, which counts identical pairs")
    twin = _row_order(ids) if order is None else _given_order(ids, read_groups(frame, order))
    return Pairing(ids, twin, agreed(ids, by_row, f"the zygosity {zygosity!r}"), weight, facts)


def _names(ids: Column, pairs: Bools) -> str:
    shown = listing((ids.labels[i] for i in np.flatnonzero(pairs)), 5)
    return f"{plural(np.count_nonzero(pairs), 'pair')} ({shown})"


def agreed(ids: Column, values: Floats, what: str) -> Floats:
    """Each pair's one value. A twin who lacks it takes the co-twin's."""
    rows = (ids.values >= 0) & ~np.isnan(values)
    pairs, values = ids.values[rows], values[rows]
    by_pair = np.full(len(ids.labels), np.nan)
    by_pair[pairs] = values
    clashes = np.bincount(pairs[by_pair[pairs] != values], minlength=len(by_pair)) > 0
    if clashes.any():
        raise DataError(
            f"The twins of {_names(ids, clashes)} differ in {what}. Give both the same value, or "
            "leave such pairs out."
        )
    return by_pair


def _row_order(ids: Column) -> Ints:
    twin = np.ones(len(ids), dtype=np.intp)
    twin[np.unique(ids.values, return_index=True)[1]] = 0
    return twin


def _given_order(ids: Column, order: Column) -> Ints:
    order, paired = order.without_unused(), ids.values >= 0
    if len(order.labels) != 2 or order.missing()[paired].any():
        raise DataError(
            f"order= must name a column with two values, such as 1 and 2, and none missing; "
            f"{order.name!r} holds {listing(order.labels)}, and lacks {order.missing().sum():,}."
        )
    taken = np.bincount(2 * ids.values[paired] + order.values[paired], None, 2 * len(ids.labels))
    if (twice := np.maximum(taken[::2], taken[1::2]) > 1).any():
        raise DataError(f"Both twins have the same {order.name!r} in {_names(ids, twice)}.")
    return order.values


def _zygosities(column: Column, mz: Any, dz: Any) -> tuple[Floats, tuple[tuple[str, str], ...]]:
    """0 for MZ, 1 for DZ and NaN for missing, by row; and how the values were read."""
    column = column.without_unused()
    labels = column.labels
    is_mz, is_dz = _matches(column, "mz", mz), _matches(column, "dz", dz)
    if mz is not None and dz is None:
        is_dz = ~is_mz & ~np.array([bool(_NOT_DZ.fullmatch(fold(x))) for x in labels], dtype=bool)
    if (both := is_mz & is_dz).any():
        raise DataError(f"{column.cells(np.flatnonzero(both))} cannot be both MZ and DZ.")
    if (unknown := ~(is_mz | is_dz)).any():
        likely = [x for x in labels if fold(x).startswith(("mz", "mono", "ident"))]
        raise DataError(
            f"The zygosity {column.name!r} holds {column.cells(np.flatnonzero(unknown))}, not "
            "known as MZ or DZ. Name the values with mz= and dz=, as in "
            f"mz=[{listing(likely or ['MZM', 'MZF'], 20)}], and name an "
            "unknown zygosity in missing= to leave those pairs out."
        )
    read = ", and ".join(
        f"{name} is {listing(labels[i] for i in np.flatnonzero(which))}"
        for name, which in (("MZ", is_mz), ("DZ", is_dz))
    )
    facts = () if mz is None and dz is None else (("Zygosity", read),)
    return np.append(is_dz, np.nan)[column.values], facts


def _matches(column: Column, option: str, values: Any) -> Bools:
    """Which labels an option names, in any letter case; by default, the option's own name."""
    given = (
        [option] if values is None else values if pd.api.types.is_list_like(values) else [values]
    )
    if not all(isinstance(value, Hashable) for value in given):
        raise DataError(f"{option}= takes a value of {column.name!r} or a list, not {values!r}.")

    def key(label: Any) -> Hashable:
        return fold(label) if isinstance(label, str) else label

    wanted = [key(clean_label(value)) for value in given]
    found = np.array(positions_in(wanted, [key(x) for x in column.labels]), dtype=int) >= 0
    if values is not None and not found.any():
        raise DataError(
            f"{option}={values!r} matches nothing in {column.name!r}, which holds "
            f"{listing(column.labels)}."
        )
    return found
