"""Symmetric matrices in LAPACK's lower band form, where band[d, j] is the entry (j + d, j)."""

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ordreg.errors import DataError
from ordreg.numerics.arrays import Floats, Ints, sum_at

MAX_CELLS = 10**8
_SMALL = 64  # a matrix of this size is as quickly handled whole


def narrow_band(diagonal: Floats, first: Ints, second: Ints, values: Floats) -> tuple[Floats, Ints]:
    """A sparse matrix as a band, and the place of each of its rows in that band.

    The entries off the diagonal are given once each, and those in the same place add up. Rows are
    reordered by the reverse Cuthill-McKee rule, so that a few far entries leave the band narrow.
    """
    from scipy.sparse.csgraph import reverse_cuthill_mckee

    size = len(diagonal)
    places = np.arange(size)
    width = int(np.abs(first - second).max(initial=1))
    if width > 1 and size > _SMALL:
        graph = sparse.csr_matrix((np.ones(len(values)), (first, second)), shape=(size, size))
        reordered = np.argsort(reverse_cuthill_mckee(graph))
        if (narrower := int(np.abs(reordered[first] - reordered[second]).max())) < width:
            places, width = reordered, narrower
    if size * width > MAX_CELLS:
        raise DataError(
            f"The censoring intervals overlap too many of the {size + 1:,} levels: {width:,} "
            f"thresholds are linked at once, and the limit is {MAX_CELLS // size:,}. Round the "
            "response and its bounds to fewer digits."
        )
    a, b = places[first], places[second]
    cells = np.minimum(a, b) * (width + 1) + np.abs(a - b)
    band = sum_at(cells, values, size * (width + 1)).reshape(size, width + 1).T
    band[0, places] += diagonal
    return band, places


def inverse_entries(factor: Floats, first: Ints, second: Ints) -> Floats:
    """Some entries of inv(L L') that lie within the band of the Cholesky factor L.

    In blocks as wide as the band, L has only diagonal blocks D and blocks C just below them. The
    inverse S then follows from the last block upward (Takahashi's recurrence): with A = C inv(D),

        S[next, own] = -S[next, next] A,        S[own, own] = inv(D D') - A' S[next, own].
    """
    size, step = factor.shape[1], max(len(factor) - 1, _SMALL)
    low, high = np.minimum(first, second), np.maximum(first, second)
    order, found, later = np.argsort(low), np.empty(len(low)), np.empty((0, 0))
    edges = low[order].searchsorted(np.arange(0, size + step, step))
    for number in reversed(range(len(edges) - 1)):
        start = number * step
        band = factor[:, start : start + step]
        width = band.shape[1]
        columns, own = np.zeros((width + step, width)), np.arange(width)
        columns[np.arange(len(band))[:, None] + own, own] = band
        inverse = lapack.dtrtri(columns[:width], lower=1)[0]
        ratio = columns[width : width + len(later)] @ inverse
        below = -later @ ratio
        later = inverse.T @ inverse - ratio.T @ below
        wanted = order[edges[number] : edges[number + 1]]
        found[wanted] = np.vstack([later, below])[high[wanted] - start, low[wanted] - start]
    return found
