"""Somers' D between a score and ordered levels, in time n log n however many the levels."""

import math
from collections.abc import Iterable

import numpy as np

from ordreg.numerics.arrays import Floats, Ints, running_sums, sum_at

_CELLS_PER_ROW = 8
_SMALL_TABLE = 2**20  # ranks x levels


def ranks_of(score: Floats) -> Ints:
    """Each row's rank from 0. Rows that differ only by rounding count as tied."""
    order = score.argsort()
    rising = score[order]
    tied = 1e-14 * max(-rising[0], rising[-1])
    rank = np.empty(len(score), dtype=np.intp)
    rank[order] = np.append(0, (np.diff(rising) > tied).cumsum())
    return rank


def somers_d(rank: Ints, y: Ints, weights: Floats) -> float:
    """Among pairs in different levels, the share that the ranks order rightly less wrongly."""
    return _share_of_pairs(_concordance(rank, y, weights), sum_at(y, weights))


def somers_d_by_ranges(ranges: Iterable[Floats], n_levels: int) -> float:
    """The same, from scores, levels and weights (3, n), a range of scores at a time from below."""
    balance, below = 0.0, np.zeros(n_levels)
    for score, levels, weights in ranges:
        y = levels.astype(np.intp)
        totals = sum_at(y, weights, n_levels)
        # A row is in the right order with those of earlier ranges that have a lower level.
        with_earlier = totals @ (2 * below.cumsum() - below - below.sum())
        balance += with_earlier + _concordance(ranks_of(score), y, weights)
        below += totals
    return _share_of_pairs(balance, below)


def _share_of_pairs(balance: float, totals: Floats) -> float:
    pairs = totals[1:] @ totals.cumsum()[:-1]
    return float(balance / pairs) if pairs else math.nan


def _concordance(rank: Ints, y: Ints, weights: Floats) -> float:
    """The weight of the pairs that the ranks order rightly, less that of those ordered wrongly."""
    totals = np.bincount(y, weights)
    n_levels, n_ranks = len(totals), int(rank.max()) + 1
    # A table pays where it has few cells for each row: with few levels, or with many tied ranks.
    if n_levels * n_ranks <= min(_CELLS_PER_ROW * len(y), _SMALL_TABLE):
        table = np.bincount(y.astype(np.intp) * n_ranks + rank, weights, n_levels * n_ranks)
        table = table.reshape(n_levels, n_ranks)
        # Each level's weight below a rank, less its weight above.
        balance = 2 * table.cumsum(axis=1) - table - totals[:, None]
        return float(np.einsum("lr,lr->", table[1:], running_sums(balance[:-1])))
    order = rank.argsort()
    rank, y, weights = rank[order], y[order].astype(np.min_scalar_type(y.max())), weights[order]
    # Two levels first differ at one binary digit, so each pair is counted at just one of them.
    digits = range((len(totals) - 1).bit_length())
    return float(sum(_balance(rank, y >> digit, weights) for digit in digits))


def _balance(rank: Ints, y: Ints, weights: Floats) -> float:
    """Concordant less discordant pairs of the levels 2k and 2k + 1, for rows in order of rank."""
    order = (y >> 1).argsort(kind="stable")
    rank, y, weights = rank[order], y[order], weights[order]
    group, odd = y >> 1, weights * (y & 1)
    ties = np.flatnonzero(np.append(True, (rank[1:] != rank[:-1]) | (group[1:] != group[:-1])))
    high, low, group = np.add.reduceat(odd, ties), np.add.reduceat(weights - odd, ties), group[ties]
    of_group = np.bincount(group, low)
    middle = (of_group.cumsum() - of_group / 2)[group]
    return float(2 * high @ (low.cumsum() - low / 2 - middle))
