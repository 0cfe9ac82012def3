"""The groups that one or more columns of identifiers make."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.numerics.arrays import Ints, is_nested


def combined(columns: Sequence[Column]) -> Column:
    """The combinations of labels that occur, as tuples; missing where any column is."""
    if len(columns) == 1:
        return columns[0]
    present = np.flatnonzero(np.all([column.values >= 0 for column in columns], axis=0))
    group = np.zeros(len(present), dtype=np.intp)
    for column in columns:
        group = pd.factorize(group * len(column.labels) + column.values[present], sort=True)[0]
    examples = np.empty(group.max(initial=-1) + 1, dtype=np.intp)
    codes = np.full(len(columns[0]), -1)
    examples[group], codes[present] = present, group
    parts = (
        [column.labels[code] for code in column.values[examples].tolist()] for column in columns
    )
    name = ":".join(column.name for column in columns)
    return Column(name, "categorical", codes, tuple(zip(*parts, strict=True)))


def outermost(groupings: Sequence[Column], rows: Ints | None = None) -> Column | None:
    """The grouping that all the others are nested in, on some rows, if there is one."""
    codes = [group.values if rows is None else group.values[rows] for group in groupings]
    for group, outer in zip(groupings, codes, strict=True):
        if all(inner is outer or is_nested(inner, outer) for inner in codes):
            return group
    return None


def group_names(group: Column) -> list[object]:
    """The groups' labels, with a combination written as `A:1`."""
    return [":".join(map(str, x)) if isinstance(x, tuple) else x for x in group.labels]
