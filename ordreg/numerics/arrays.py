"""Array types, and the split of rows into pieces that fit in cache."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]

_LONG = 200  # values; an addition of fewer costs less than a turn of a Python loop


def sum_at(places: Ints, values: Floats | None, size: int = 0) -> Floats:
    """The sum of the values that fall on each of at least `size` places; None counts them."""
    return np.bincount(places, values, size).astype(float, copy=False)


def running_sums(values: Floats) -> Floats:
    """The cumulative sums along the first axis. With long rows, far quicker than `cumsum`."""
    if values.size < _LONG * len(values):
        return values.cumsum(axis=0)
    sums = values.copy()
    for j in range(1, len(sums)):
        sums[j] += sums[j - 1]
    return sums


def sums_from_top(values: Floats) -> Floats:
    """For each j, the sum of values[j:]."""
    return running_sums(values[::-1])[::-1]


def chunks(n_rows: int, width: int, cells: int = 2**19) -> Iterator[slice]:
    """Slices that cover the rows, each with about `cells` values. No rows give one empty slice."""
    step = max(1, cells // max(width, 1))
    for start in range(0, max(n_rows, 1), step):
        yield slice(start, min(start + step, n_rows))


def is_nested(inner: Ints, outer: Ints) -> bool:
    """Whether the rows that share an inner code always share an outer one."""
    pairing = np.zeros(inner.max() + 1, dtype=np.intp)
    pairing[inner] = outer
    return np.array_equal(pairing[inner], outer)


def same_partition(first: Ints, second: Ints) -> bool:
    """Whether two sets of codes, each from 0 without gaps, put the rows in the same groups."""
    return bool(first.max() == second.max()) and is_nested(first, second)


def add_up(parts: Iterable[Sequence[Floats]]) -> tuple[Floats, ...]:
    """Add tuples of arrays, entry by entry."""
    parts = iter(parts)
    total = tuple(next(parts))
    for part in parts:
        total = tuple(a + b for a, b in zip(total, part, strict=True))
    return total


def add_by_key(first: Mapping[Any, Any], second: Mapping[Any, Any]) -> dict[Any, Any]:
    """Add the values of two mappings, either of which may lack some of the keys."""
    return {**first, **second} | {key: first[key] + second[key] for key in first if key in second}
