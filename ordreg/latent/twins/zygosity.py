"""Labels of zygosity, and the groups of pairs that they and the twins' sexes make."""

import re
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.labels import clean_label, fold, number_in, positions_in
from ordreg.errors import DataError, listing
from ordreg.latent.twins.sample import ZYGOSITIES, Group
from ordreg.numerics.arrays import Bools, Ints

# Values that no one would choose for DZ, and that `mz=` alone must not sweep up.
_NOT_DZ = re.compile(
    r"(mz|mono|ident|unk|undet|uncert|unclear|unsure|ambig|miss|not |don.?t).*"
    r"|[ux]z[mf]?|u|unknown|n/?a|none|dk|\W+|-\d+|9+"
)


class Zygosities(NamedTuple):
    """The labels in use, with the MZ ones first."""

    labels: tuple[Hashable, ...]
    dz: Ints  # of each label
    of_row: Ints  # each row's label, or -1
    facts: tuple[tuple[str, str], ...]  # how the labels were read


def read_zygosities(column: Column, mz: Any, dz: Any) -> Zygosities:
    column = column.without_unused()
    labels = column.labels
    is_mz, is_dz = _matches(column, "mz", mz), _matches(column, "dz", dz)
    if mz is not None and dz is None:
        _refuse_many_codes(column, is_mz)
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
    # Labels that differ only in letter case are one, and the commonest spelling names it.
    spelling = {fold(labels[i]): i for i in np.argsort(column.counts(), kind="stable").tolist()}
    kept = sorted(spelling.values(), key=lambda i: (is_dz[i], i))
    of_row = column.recode([kept.index(spelling[fold(x)]) for x in labels], kept).values
    facts = () if mz is None and dz is None else (("Zygosity", read),)
    return Zygosities(tuple(labels[i] for i in kept), is_dz[kept].astype(np.intp), of_row, facts)


def _refuse_many_codes(column: Column, is_mz: Bools) -> None:
    """Numbers do not say which are DZ: registries number MZ men and women apart."""
    if len(column.labels) > 2 and any(number_in(x) is not None for x in column.labels):
        raise DataError(
            f"The zygosity {column.name!r} holds the codes {listing(column.labels, 20)}, and mz= "
            f"leaves {listing((column.labels[i] for i in np.flatnonzero(~is_mz)), 20)} "
            "unexplained. Name every MZ code in mz= and every DZ code in dz=, as in mz=[1, 2], "
            "dz=[3, 4, 5]; and name an unknown zygosity in missing=."
        )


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


def twin_groups(
    zygosities: Zygosities, label: Ints, sex: Ints, sexes: Sequence[Hashable]
) -> tuple[tuple[Group, ...], Ints]:
    """The groups, and each pair's, from its label and its twins' sexes (n, 2) in order."""
    # Two of the first sex, two of the second, and then opposite-sex pairs.
    composition = np.where(sex[:, 0] == sex[:, 1], sex[:, 0], 2)
    keys, group = np.unique(3 * label + composition, return_inverse=True)
    labels, compositions = np.divmod(keys, 3)
    names = [zygosities.labels[i] for i in labels]
    if np.bincount(zygosities.dz[np.unique(labels)]).tolist() == [1, 1]:
        names = [ZYGOSITIES[dz] for dz in zygosities.dz[labels]]
    initials = [str(one)[0].upper() for one in sexes]
    endings = [*initials, "OS"]
    if len(set(initials)) < 2 or not "".join(initials).isalpha():
        endings = [f", sex {one}" for one in sexes] + [", opposite sex"]
    groups = []
    for name, own, kind in zip(names, labels.tolist(), compositions.tolist(), strict=True):
        is_split = np.count_nonzero(labels == own) > 1
        pair = (0, 1) if kind == 2 else (kind, kind)
        dz = int(zygosities.dz[own])
        groups.append(Group(f"{name}{endings[kind]}" if is_split else name, dz, pair))
    return tuple(groups), group
