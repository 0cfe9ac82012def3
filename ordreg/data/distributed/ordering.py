"""Weighted keys from all partitions, in order, with only a range of them on the client at once."""

from collections.abc import Iterator
from functools import partial
from itertools import pairwise
from operator import add

import numpy as np

from ordreg.data.distributed.partitions import Partitions
from ordreg.numerics.arrays import Floats

_AT_ONCE = 2**21  # rows in a range
_MARKS = 16  # of each piece for each range, from which the ranges' ends are chosen


def in_ranges(pieces: Partitions) -> Iterator[Floats]:
    """Pieces are arrays (k, n) of keys, any codes, and weights. So is each range of keys.

    The workers hold the pieces meanwhile, sorted.
    """
    pieces = pieces.then(_sorted).kept(len(pieces))
    stride = max(1, _AT_ONCE // (_MARKS * len(pieces)))
    marks = np.sort(np.concatenate(pieces.total(lambda piece: [piece[0, ::stride]], add)))
    # A range ends a little below a key, so that keys which differ only by rounding stay together.
    ends = np.unique(marks[:: _AT_ONCE // stride][1:]) - 1e-9 * np.abs(marks).max()
    for low, high in pairwise([-np.inf, *ends, np.inf]):
        found = np.hstack(pieces.total(partial(_between, low, high), add))
        if found.size:
            yield found


def _sorted(piece: Floats) -> Floats:
    """By key. Rows that are alike become one, or a common key would make its range too long."""
    piece = piece.take(piece[0].argsort(), axis=1)
    if np.count_nonzero(np.diff(piece[0])) > 0.99 * piece.shape[1]:
        return piece
    piece = piece.take(np.lexsort(piece[-2::-1]), axis=1)
    firsts = np.flatnonzero(np.append(True, np.diff(piece[:-1]).any(axis=0)))
    return np.vstack([piece[:-1, firsts], np.add.reduceat(piece[-1], firsts)])


def _between(low: float, high: float, piece: Floats) -> list[Floats]:
    start, stop = piece[0].searchsorted([low, high])
    return [piece[:, start:stop]]
