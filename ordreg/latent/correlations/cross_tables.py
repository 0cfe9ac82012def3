"""The two-way tables of every pair of many categorical columns."""

import math
from collections.abc import Sequence
from itertools import combinations

import numpy as np

from ordreg.numerics.arrays import Floats, Ints


def cross_tables(codes: Sequence[Ints], sizes: Sequence[int], weights: Floats | None) -> Floats:
    """Counts for each pair of levels of columns whose codes run from -1 (missing) to size - 2.

    Column j has the `sizes[j]` rows and columns that start at `sum(sizes[:j])`, missing first.

    Several columns are packed into one code, so that one pass over the rows counts the joint
    table of two packs, and with it all the pairs across them.
    """
    starts = np.concatenate([[0], np.cumsum(sizes)])
    packs = [
        (slice(starts[a], starts[b]), *_pack(codes[a:b], sizes[a:b]))
        for a, b in _spans(sizes, limit=min(256, math.isqrt(len(codes[0]))))
    ]
    tables = np.empty((starts[-1], starts[-1]))
    for span, code, members in packs:
        tables[span, span] = members.T * np.bincount(code, weights, len(members)) @ members
    joint = np.empty(len(codes[0]), dtype=np.intp)
    for (rows, first, left), (columns, second, right) in combinations(packs, 2):
        np.multiply(first, len(right), out=joint, dtype=np.intp)
        joint += second
        counts = np.bincount(joint, weights, len(left) * len(right)).reshape(len(left), -1)
        tables[rows, columns] = left.T @ counts @ right
        tables[columns, rows] = tables[rows, columns].T
    return tables


def _spans(sizes: Sequence[int], limit: int) -> list[tuple[int, int]]:
    """Runs of columns with at most `limit` combinations, unless one column alone has more."""
    starts, product = [0], sizes[0]
    for j, size in enumerate(sizes[1:], 1):
        product *= size
        if product > limit:
            starts.append(j)
            product = size
    return list(zip(starts, [*starts[1:], len(sizes)], strict=True))


def _pack(codes: Sequence[Ints], sizes: Sequence[int]) -> tuple[Ints, Floats]:
    """One code for the columns together, and which of their levels each such code stands for."""
    packed = np.zeros(len(codes[0]), dtype=np.int16)
    for column, size in zip(codes, sizes, strict=True):
        packed *= size
        packed += column + 1
    levels = np.unravel_index(np.arange(math.prod(sizes)), sizes)
    return packed, np.hstack([np.eye(size)[k] for size, k in zip(sizes, levels, strict=True)])
