"""The groups of `by=` and `at=` as the rows of a table, and the differences between them."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError, check_choice
from ordreg.numerics.arrays import Ints
from ordreg.numerics.linearized import Linearized
from ordreg.regression.effects.scenarios import MAX_TABLE, Scenarios, label_text, pairs_of

Labels = tuple[Hashable, ...]


@dataclass(frozen=True, eq=False)
class Grid:
    """Estimates for each contrast, group and level, with what labels the groups."""

    estimates: Linearized  # (contrasts, groups, levels)
    columns: Sequence[tuple[str, str]]  # each one's name, and "by" or "at"
    groups: Sequence[Labels]  # each group's value in each column
    references: Mapping[str, Hashable]  # the model's own, for factors in by=

    @classmethod
    def of(cls, estimates: Linearized, scenarios: Scenarios) -> "Grid":
        """Each setting within each group of `by=` is a group here."""
        columns = [(name, "by") for name in scenarios.by] + [(name, "at") for name in scenarios.at]
        by, at = (
            list(zip(*labels.values(), strict=True)) or [()]
            for labels in (scenarios.by, scenarios.at)
        )
        groups = [group + setting for group in by for setting in at]
        return cls(estimates, columns, groups, scenarios.references)

    def compared(self, differences: Any, sign: str) -> "Grid":
        """The differences that `differences=` asks for. `sign` joins two groups' labels."""
        if differences is None:
            return self
        if not isinstance(differences, Mapping):
            return self._differences(differences, range(len(self.columns)), sign)
        grid, names = self, [name for name, _ in self.columns]
        for name, kind in differences.items():
            check_choice("column of by= or at= in differences=", name, names)
            grid = grid._differences(kind, [i for i, own in enumerate(names) if own == name], sign)
        return grid

    def labelled(
        self, table: pd.DataFrame, contrasts: Sequence[tuple[str, str]], levels: pd.Series | None
    ) -> pd.DataFrame:
        """A table with a row for each of the estimates, behind the columns that say what it is."""
        contrast, group, level = np.indices(self.estimates.value.shape).reshape(3, -1)
        front: dict[str, Any] = {}
        if contrasts:
            terms, labels = zip(*contrasts, strict=True)
            front = {"term": _at(terms, contrast), "contrast": _at(labels, contrast)}
        taken = {"level", "p_adjusted", *table.columns}
        for (name, role), values in zip(self.columns, zip(*self.groups, strict=True), strict=True):
            heading = f"{name} ({role})" if name in taken or name in front else name
            front[heading] = _at(values, group)
        if levels is not None:
            front["level"] = levels.array.take(level)
        return pd.DataFrame(front | {name: table[name].to_numpy() for name in table.columns})

    def _differences(self, kind: str, among: Sequence[int], sign: str) -> "Grid":
        """Between the groups that differ in the columns `among`, and agree in the others."""
        alike: dict[Labels, list[int]] = {}
        for place, group in enumerate(self.groups):
            others = tuple(value for i, value in enumerate(group) if i not in among)
            alike.setdefault(others, []).append(place)
        pairs = [
            np.take(places, pairs_of(len(places), kind, self._reference(places, among)))
            for places in alike.values()
        ]
        later, earlier = np.hstack(pairs)
        if not len(later):
            raise OrdregError(
                "differences= compares the groups of by= or the values of at=, so give two or more."
            )
        if (size := len(later) * self.estimates.value[:, 0].size) > MAX_TABLE:
            raise OrdregError(
                f"differences= would make {size:,} rows; the limit is {MAX_TABLE:,}. Use "
                "'reference' or 'sequential', or fewer groups."
            )
        varies = [
            any(self.groups[a][i] != self.groups[b][i] for a, b in zip(later, earlier, strict=True))
            for i in range(len(self.columns))
        ]
        groups = [
            tuple(
                _compared(ours, theirs, sign) if compared else ours
                for ours, theirs, compared in zip(
                    self.groups[a], self.groups[b], varies, strict=True
                )
            )
            for a, b in zip(later, earlier, strict=True)
        ]
        estimates = self.estimates[:, later] - self.estimates[:, earlier]
        return replace(self, estimates=estimates, groups=groups)

    def _reference(self, places: Sequence[int], among: Sequence[int]) -> int:
        """Which of some groups to compare with: the first that has the model's reference levels."""
        wanted = [
            (i, self.references[name])
            for i, (name, role) in enumerate(self.columns)
            if i in among and role == "by" and name in self.references
        ]
        matches = [sum(self.groups[place][i] == level for i, level in wanted) for place in places]
        return int(np.argmax(matches))


def _compared(later: Hashable, earlier: Hashable, sign: str) -> str:
    if later == earlier:
        return label_text(later)
    return f"{label_text(later)} {sign} {label_text(earlier)}"


def _at(values: Sequence[Hashable], codes: Ints) -> pd.Index:
    return pd.Index(list(values), tupleize_cols=False).take(codes)
