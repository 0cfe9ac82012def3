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
class Groups:
    """The groups that a table shows: the scenarios themselves, or differences between them."""

    columns: Sequence[tuple[str, str]]  # each one's name, and "by" or "at"
    labels: Sequence[Labels]  # each group's value in each column
    references: Mapping[str, Hashable]  # the model's own, for factors in by=
    subtractions: tuple[Ints, ...] = ()  # the pairs (2, n) that lead here from the scenarios

    @classmethod
    def of(cls, scenarios: Scenarios, differences: Any = None, sign: str = "-") -> "Groups":
        """`sign` joins the labels of two groups that `differences=` compares."""
        columns = [(name, "by") for name in scenarios.by] + [(name, "at") for name in scenarios.at]
        by, at = (
            list(zip(*labels.values(), strict=True)) or [()]
            for labels in (scenarios.by, scenarios.at)
        )
        labels = [group + setting for group in by for setting in at]
        groups = cls(columns, labels, scenarios.references)
        if differences is None:
            return groups
        if not isinstance(differences, Mapping):
            return groups._differences(differences, range(len(columns)), sign)
        names = [name for name, _ in columns]
        for name, kind in differences.items():
            check_choice("column of by= or at= in differences=", name, names)
            among = [i for i, own in enumerate(names) if own == name]
            groups = groups._differences(kind, among, sign)
        return groups

    def from_scenarios(self, estimates: Linearized) -> Linearized:
        """From estimates (contrasts, scenarios, levels) to those (contrasts, groups, levels)."""
        for later, earlier in self.subtractions:
            estimates = estimates[:, later] - estimates[:, earlier]
        return estimates

    def check_size(self, rows_each: int) -> None:
        if (size := rows_each * len(self.labels)) > 2 * MAX_TABLE:
            raise OrdregError(
                f"This would make {size:,} rows; the limit is {2 * MAX_TABLE:,}. Compare with the "
                "reference and not in pairs, or ask for fewer groups at a time."
            )

    def labelled(
        self, table: pd.DataFrame, contrasts: Sequence[tuple[str, str]], levels: pd.Series | None
    ) -> pd.DataFrame:
        """Put the columns that say what each estimate is before a table of them."""
        shape = (len(contrasts) or 1, len(self.labels), 1 if levels is None else len(levels))
        contrast, group, level = np.indices(shape).reshape(3, -1)
        front: dict[str, Any] = {}
        if contrasts:
            terms, labels = zip(*contrasts, strict=True)
            front = {"term": _at(terms, contrast), "contrast": _at(labels, contrast)}
        taken = {"level", "p_adjusted", *table.columns}
        for (name, role), values in zip(self.columns, zip(*self.labels, strict=True), strict=True):
            heading = f"{name} ({role})" if name in taken or name in front else name
            front[heading] = _at(values, group)
        if levels is not None:
            front["level"] = levels.array.take(level)
        return pd.DataFrame(front | dict(zip(table.columns, table.to_numpy().T, strict=True)))

    def _differences(self, kind: str, among: Sequence[int], sign: str) -> "Groups":
        """Between the groups that differ in the columns `among`, and agree in the others."""
        alike: dict[Labels, list[int]] = {}
        for place, group in enumerate(self.labels):
            others = tuple(value for i, value in enumerate(group) if i not in among)
            alike.setdefault(others, []).append(place)
        pairs = [
            np.take(places, pairs_of(len(places), kind, self._reference(places, among)))
            for places in alike.values()
        ]
        subtraction = np.hstack(pairs)
        if not subtraction.size:
            raise OrdregError(
                "differences= compares the groups of by= or the values of at=, so give two or more."
            )
        columns = []
        for values in zip(*self.labels, strict=True):
            compared = [(values[later], values[earlier]) for later, earlier in subtraction.T]
            # A column that no difference runs across keeps its values as they are.
            varies = any(ours != theirs for ours, theirs in compared)
            columns.append([_joined(*pair, sign) if varies else pair[0] for pair in compared])
        labels = list(zip(*columns, strict=True))
        return replace(self, labels=labels, subtractions=(*self.subtractions, subtraction))

    def _reference(self, places: Sequence[int], among: Sequence[int]) -> int:
        """Which of some groups to compare with: the first that has the model's reference levels."""
        wanted = [
            (i, self.references[name])
            for i, (name, role) in enumerate(self.columns)
            if i in among and role == "by" and name in self.references
        ]
        matches = [sum(self.labels[place][i] == level for i, level in wanted) for place in places]
        return int(np.argmax(matches))


def _joined(later: Hashable, earlier: Hashable, sign: str) -> str:
    if later == earlier:
        return label_text(later)
    return f"{label_text(later)} {sign} {label_text(earlier)}"


def _at(values: Sequence[Hashable], codes: Ints) -> pd.Index:
    return pd.Index(list(values), tupleize_cols=False).take(codes)
