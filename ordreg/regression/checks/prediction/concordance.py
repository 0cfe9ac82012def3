"""Somers' D between a score and ordered levels, in time n log n however many the levels."""

import math

import numpy as np

from ordreg.numerics.arrays import Floats, Ints


def somers_d(score: Floats, y: Ints, weights: Floats) -> float:
    """Among pairs in different levels, the share that the score orders rightly less wrongly."""
    totals = np.bincount(y, weights)
    pairs = totals[1:] @ totals.cumsum()[:-1]
    if pairs == 0:
        return math.nan
    order = score.argsort()
    score, y, weights = score[order], y[order].astype(np.min_scalar_type(y.max())), weights[order]
    # Rows with the same predictors can differ by rounding, and must still count as tied.
    tied = 1e-14 * max(-score[0], score[-1])
    rank = np.append(0, (np.diff(score) > tied).cumsum())
    # Two levels first differ at one binary digit, so each pair is counted at just one of them.
    digits = range((len(totals) - 1).bit_length())
    return float(sum(_balance(rank, y >> digit, weights) for digit in digits) / pairs)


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
