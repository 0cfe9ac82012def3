"""The groups of fitted rows that `by=` asks for."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.labels import positions_in
from ordreg.data.text import refuse_rounded_identifiers
from ordreg.errors import DataError, listing
from ordreg.numerics.arrays import Floats, Ints, add_by_key, sum_at
from ordreg.regression.fitted_rows import FittedRows
from ordreg.regression.sample import Sample

MAX_GROUPS = 10_000

Labels = Mapping[str, Sequence[Hashable]]
Key = tuple[int, ...]  # a group's place among the labels of each column


@dataclass(frozen=True, eq=False)
class ByGroups:
    """Groups in the order of their labels. Rows with a missing label belong to none."""

    labels: Labels  # all the values of each column
    keys: Sequence[Key]
    weights: Floats

    @classmethod
    def of(cls, rows: FittedRows, by: Any) -> "ByGroups":
        """Without `by`, all rows are one group."""
        names = [] if by is None else list(by) if isinstance(by, list | tuple) else [by]
        labels = dict(zip(names, [rows.labels_of(name) for name in names], strict=True))
        if not labels:
            return cls({}, [()], np.array([rows.weight]))
        weights = rows.total(partial(_weights, labels), add_by_key, list(labels))
        if not weights:
            raise DataError(f"by= names {listing(labels)}, which no fitted row has a value of.")
        _check_count(len(weights))
        keys = sorted(weights)
        return cls(labels, keys, np.array([weights[key] for key in keys]))

    def __len__(self) -> int:
        return len(self.keys)

    @cached_property
    def values(self) -> dict[str, list[Hashable]]:
        """Each column's value in each group."""
        columns = enumerate(self.labels.items())
        return {name: [labels[key[i]] for key in self.keys] for i, (name, labels) in columns}

    def of_rows(self, part: Sample) -> Ints:
        """The number of each row's group, or -1 if it has none."""
        if not self.labels:
            return np.zeros(part.n_rows, dtype=np.intp)
        rows, own_group, own_keys = _groups_in(self.labels, part)
        number_of, numbers = {key: i for i, key in enumerate(self.keys)}, np.full(part.n_rows, -1)
        numbers[rows] = np.array([number_of[key] for key in own_keys], dtype=np.intp)[own_group]
        return numbers

    def members(self, part: Sample) -> dict[int, Ints | slice]:
        """The rows of each group that has some in this part."""
        if not self.labels:
            return {0: slice(None)}
        numbers = self.of_rows(part)
        order = numbers.astype(np.int16).argsort(kind="stable")  # a radix sort
        _, *groups, _ = np.split(order, np.bincount(numbers + 1).cumsum())
        return {number: rows for number, rows in enumerate(groups) if len(rows)}


def _weights(labels: Labels, part: Sample) -> dict[Key, float]:
    (rows, group, keys), weights = _groups_in(labels, part), part.design.weights
    return dict(zip(keys, sum_at(group, None if weights is None else weights[rows]), strict=True))


def _groups_in(labels: Labels, part: Sample) -> tuple[Ints, Ints, list[Key]]:
    """The rows that have a group, their numbers among this part's groups, and those groups."""
    columns = []
    for name, known in labels.items():
        refuse_rounded_identifiers(column := part.column(name))
        column = column.labelled()
        columns.append(column.recode(positions_in(known, column.labels), known))
    rows = np.flatnonzero(np.all([column.values >= 0 for column in columns], axis=0))
    group = np.zeros(len(rows), dtype=np.intp)
    for column in columns:
        group = pd.factorize(group * len(column.labels) + column.values[rows])[0]
    member = np.zeros(group.max(initial=-1) + 1, dtype=np.intp)
    _check_count(len(member))
    member[group] = rows
    return rows, group, list(zip(*(c.values[member].tolist() for c in columns), strict=True))


def _check_count(count: int) -> None:
    if count > MAX_GROUPS:
        raise DataError(
            f"by= makes {count:,} groups; the limit is {MAX_GROUPS:,}. To follow a number over its "
            "range, use at=."
        )
