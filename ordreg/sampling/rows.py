"""Which rows a fit uses, and which belong to its design."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import add
from typing import Any

import numpy as np

from ordreg.data.columns import Column
from ordreg.errors import plural
from ordreg.numerics.arrays import Ints

Roles = Mapping[str, Column]
"""The design's columns by their role: `sampling_weights`, `cluster`, `cluster 2`, `subpop`, ..."""

_OPTIONAL = ("subpop", "sampling_weights", "group_weights")  # may be missing in the design's rows


def usable_rows(columns: Sequence[Column], roles: Roles) -> tuple[Ints | None, list[str]]:
    """The positions of the rows that a fit uses (None for all), and notes on the others.

    They lie in the subpopulation, are complete in the columns and the roles, and have weight.
    """
    if not roles and all(column.is_complete for column in columns):
        return None, []
    counts, positions = count_rows(columns, roles)
    return positions, counts.notes()


@dataclass(frozen=True)
class RowCounts:
    """How many rows are left after each reason to drop some. Those of different rows add up."""

    total: int
    members: int  # of the subpopulation
    complete: int
    usable: int
    missing: Counter[str]  # by column, within the subpopulation

    def __add__(self, other: "RowCounts") -> "RowCounts":
        return RowCounts(*map(add, vars(self).values(), vars(other).values()))

    def notes(self, name_of: Callable[[str], str] = str) -> list[str]:
        """Why rows were left out. `name_of` gives the words for a column."""
        notes = []
        if self.total and not self.members:
            notes.append("The subpopulation has no rows.")
        if incomplete := self.members - self.complete:
            notes.append(missing_note(incomplete, self.missing, name_of))
        if weightless := self.complete - self.usable:
            notes.append(f"Dropped {plural(weightless, 'row')} with zero weight.")
        return notes


def count_rows(columns: Sequence[Column], roles: Roles) -> tuple[RowCounts, Ints | None]:
    """The counts, and the positions of the rows that a fit uses (None for all)."""
    columns = [*columns, *(c for role, c in roles.items() if not role.startswith("replicate"))]
    n_rows = len(columns[0])
    kept = roles["subpop"].values == 1 if "subpop" in roles else np.ones(n_rows, dtype=bool)
    gaps = {column.name: column.missing() & kept for column in columns if not column.is_complete}
    n_members = np.count_nonzero(kept)
    for gap in gaps.values():
        kept &= ~gap
    n_complete = np.count_nonzero(kept)
    for role, column in roles.items():
        if role.split()[0].endswith("_weights"):
            kept &= column.values != 0
    missing = Counter({name: int(np.count_nonzero(gap)) for name, gap in gaps.items()})
    counts = RowCounts(
        n_rows, int(n_members), int(n_complete), int(np.count_nonzero(kept)), missing
    )
    return counts, None if counts.usable == n_rows else np.flatnonzero(kept)


def missing_note(
    n_dropped: int, by_column: Mapping[str, Any], name_of: Callable[[str], str] = str
) -> str:
    worst = sorted(
        (name for name in by_column if by_column[name]), key=by_column.__getitem__, reverse=True
    )
    shown = [f"{name_of(name)}: {by_column[name]:,}" for name in worst[:6]]
    detail = ", ".join([*shown, "..."] if len(worst) > 6 else shown)
    return f"Dropped {plural(n_dropped, 'row')} with missing values ({detail})."


def design_rows(roles: Roles) -> Ints | None:
    """The positions of the rows that belong to the design (None for all).

    A subsample's weights are often missing outside it, which means the same as zero.
    """
    columns = [c for role, c in roles.items() if not role.startswith(_OPTIONAL)]
    if "cluster" in roles and "group" in roles:
        columns.remove(roles["group"])
    counted = {role: roles[role] for role in roles.keys() & {"freq_weights"}}
    return count_rows(columns, counted)[1] if columns else None
