"""Normal rectangles in three and four dimensions, as signed sums over their corners.

Plackett's identity says that the distribution function's slope in a correlation is its mixed
second derivative in the two limits, which is a problem of two dimensions fewer. One integral along
a path of matrices then gives the value, and the identity gives every derivative in closed form.
"""

from functools import cache
from itertools import combinations, product

import numpy as np
from scipy.special import ndtr

from ordreg.numerics.arrays import Bools, Floats, chunks
from ordreg.numerics.normal.bivariate import quick_cdf

_ROOT_2PI = np.sqrt(2 * np.pi)
# Each way to put one pair of variables first and the rest last.
_SPLITS = {
    3: np.array([[0, 1, 2], [0, 2, 1], [1, 2, 0]]),
    4: np.array([[0, 1, 2, 3], [0, 2, 1, 3], [0, 3, 1, 2]]),
}
# A sum this far below its largest terms, or this deep in the tail, has lost too many digits.
_CANCELLATION = 1e-6
_SMALLEST = 1e-12


def corner_rectangle(
    lower: Floats, upper: Floats, correlation: Floats, order: int
) -> tuple[list[Floats], Bools]:
    """log p and its derivatives up to `order`, and which rows are too small to be trusted."""
    n, d = lower.shape
    # Reflected into the lower tail, an open side has no corner and small cells cancel least.
    flipped = lower + upper > 0
    sides = np.where(flipped, [-lower, -upper], [upper, lower])
    far = np.array(list(product([0, 1], repeat=d)))
    limits = sides[far, :, np.arange(d)].transpose(2, 0, 1)
    row, corner = np.nonzero(np.isfinite(limits).all(axis=2))
    first, second = np.triu_indices(d, 1)
    sign = np.where(flipped, -1.0, 1.0)
    sign = np.hstack([sign, sign[:, first] * sign[:, second]])[row]
    points = np.hstack([limits[row, corner], correlation[:, first, second][row] * sign[:, d:]])
    size, value, *slopes = _at_distinct(points, d, order)
    parity = (-1.0) ** far.sum(axis=1)[corner]
    p = np.bincount(row, parity * value, n)
    result = [np.log(p)]
    if order:
        width = 2 * d + len(first)
        place = np.tile(np.arange(d, width), (len(row), 1))
        place[:, :d] -= d * (far[corner] != flipped[row])
        at, scaled = row[:, None] * width + place, sign * (parity / p[row])[:, None]
        gradient = np.bincount(at.ravel(), (scaled * slopes[0]).ravel(), n * width).reshape(n, -1)
        result.append(gradient)
    if order == 2:
        at = at[:, :, None] * width + place[:, None, :]
        terms = scaled[:, :, None] * sign[:, None, :] * slopes[1]
        curvature = np.bincount(at.ravel(), terms.ravel(), n * width**2).reshape(n, width, width)
        result.append(curvature - gradient[:, :, None] * gradient[:, None, :])
    return result, ~(p > np.maximum(_CANCELLATION * np.bincount(row, size, n), _SMALLEST))


def _at_distinct(points: Floats, d: int, order: int) -> list[Floats]:
    """Evaluate rows of (limits, correlations), once each: neighbouring cells share corners."""
    keys = np.ascontiguousarray(points).view(f"V{8 * points.shape[1]}")[:, 0]
    _, kept, inverse = np.unique(keys, return_index=True, return_inverse=True)
    pairs = list(combinations(range(d), 2))
    moves = [(i,) for i in range(d)] + pairs
    first, second = np.triu_indices(d, 1)
    pieces = []
    for rows in chunks(len(kept), 1, 2**10):
        columns = points[kept[rows]].T
        matrix = np.ones((d, d, columns.shape[1]))
        matrix[first, second] = matrix[second, first] = columns[d:]
        terms = _path_terms(columns[:d], matrix)
        piece, faces = [np.abs(terms).sum(axis=0), terms.sum(axis=0)], _Faces(columns[:d], matrix)
        if order:
            piece.append(np.array([faces.derivative(a) for a in moves]).T)
        if order == 2:
            piece.append(np.array([[faces.derivative(a + b) for a in moves] for b in moves]).T)
        pieces.append(piece)
    return [np.concatenate(part)[inverse] for part in zip(*pieces, strict=True)]


def _orthant(limits: Floats, matrix: Floats) -> Floats:
    """P(X <= limits) for limits (d, ...) and correlations (d, d, ...)."""
    if len(limits) > 2:
        return _path_terms(limits, matrix).sum(axis=0)
    if len(limits) == 2:
        return quick_cdf(limits[0], limits[1], matrix[0, 1])
    return ndtr(limits).prod(axis=0)


@cache
def _legendre(size: int) -> tuple[Floats, Floats]:
    nodes, weights = np.polynomial.legendre.leggauss(size)
    return (nodes[:, None] + 1) / 2, weights[:, None] / 2


def _path_terms(limits: Floats, matrix: Floats) -> Floats:
    """Terms that sum to the orthant: two independent blocks, then each correlation between them.

    The blocks hold the strongest correlations, so the path does not have to approach those.
    """
    d, at = len(limits), np.arange(limits.shape[1])
    splits = _SPLITS[d]
    within = (1 - matrix[splits[:, 0:-1:2], splits[:, 1::2]] ** 2).prod(axis=1)
    order = splits[within.argmin(axis=0)].T
    h, r = limits[order, at], matrix[order[:, None], order, at]
    terms = [_orthant(h[:2], r[:2, :2]) * _orthant(h[2:], r[2:, 2:])]
    # The matrix turns singular at t = 1 / reach or later; tanh crowds the nodes toward that end.
    apart = np.linalg.det(r.T) / within.min(axis=0)
    reach = np.sqrt(np.clip(1 - apart, 1e-8, 1 - 1e-15))
    length = np.arctanh(reach)
    nodes, weights = _legendre(int(7 + 6 * length.max()))
    bent = np.tanh(nodes * length)
    t, weight = bent / reach, weights * (1 - bent**2) * length / reach
    for i, j in product(range(2), range(2, d)):
        terms.append(r[i, j] * (weight * _mixed_slope(h, r, t, i, j)).sum(axis=0))
    return np.array(terms)


def _mixed_slope(h: Floats, r: Floats, t: Floats, i: int, j: int) -> Floats:
    """The density of (i, j) times the others' orthant given them, with cross terms scaled by t."""

    def entry(a: int, b: int) -> Floats:
        return r[a, b] if (a < 2) == (b < 2) else t * r[a, b]

    rho = entry(i, j)
    spread = np.sqrt(1 - rho**2)
    z = (h[j] - rho * h[i]) / spread
    density = np.exp(-0.5 * (z * z + h[i] ** 2)) / (2 * np.pi * spread)
    rest = [k for k in range(len(h)) if k not in (i, j)]
    on_i = [entry(k, i) for k in rest]
    on_z = [(entry(k, j) - rho * a) / spread for k, a in zip(rest, on_i, strict=True)]
    left = [np.sqrt(1 - a * a - b * b) for a, b in zip(on_i, on_z, strict=True)]
    given = [
        (h[k] - a * h[i] - b * z) / s for k, a, b, s in zip(rest, on_i, on_z, left, strict=True)
    ]
    if len(rest) == 1:
        return density * ndtr(given[0])
    partial = (entry(*rest) - on_i[0] * on_i[1] - on_z[0] * on_z[1]) / (left[0] * left[1])
    return density * quick_cdf(given[0], given[1], np.clip(partial, -1, 1))


class _Faces:
    """Derivatives of any order of the distribution function in its limits.

    Differentiating once in each variable of a set gives their density times the orthant of the
    others given them: a face. Repeated variables reduce to faces by the product rule.
    """

    def __init__(self, limits: Floats, matrix: Floats) -> None:
        self.size = len(limits)
        self.swept: dict[tuple[int, ...], tuple[Floats, Floats, Floats]] = {
            (): (np.ones(limits.shape[1]), limits, matrix)
        }
        self.known: dict[tuple[tuple[int, ...], tuple[int, ...]], Floats] = {}

    def derivative(self, variables: tuple[int, ...]) -> Floats:
        return self._of_face((), tuple(sorted(variables)))

    def _sweep(self, fixed: tuple[int, ...]) -> tuple[Floats, Floats, Floats]:
        """The density of `fixed`, and limits and matrix after the sweep operator on them.

        Fixed entries hold inv(R) h, -inv(R) and regression slopes; the others hold the
        conditional limits and covariance.
        """
        if fixed not in self.swept:
            density, h, r = self._sweep(fixed[:-1])
            k = fixed[-1]
            slope, z = r[k] / r[k, k], h[k] / r[k, k]
            density = density * np.exp(-0.5 * z * h[k]) / (_ROOT_2PI * np.sqrt(r[k, k]))
            limits, matrix = h - slope * h[k], r - slope[:, None] * r[k]
            matrix[k] = matrix[:, k] = slope
            limits[k], matrix[k, k] = z, -1 / r[k, k]
            self.swept[fixed] = density, limits, matrix
        return self.swept[fixed]

    def _find_faces(self, n_fixed: int) -> None:
        """All faces of one size. They are few and small, so one call integrates them all."""
        sets, limits, matrices = list(combinations(range(self.size), n_fixed)), [], []
        for fixed in sets:
            _, h, r = self._sweep(fixed)
            free = np.array([k for k in range(self.size) if k not in fixed], dtype=np.intp)
            spread = np.sqrt(r[free, free])
            limits.append(h[free] / spread)
            matrices.append(r[free[:, None], free] / (spread * spread[:, None]))
        orthants = _orthant(np.hstack(limits), np.concatenate(matrices, axis=2).clip(-1, 1))
        for fixed, orthant in zip(sets, orthants.reshape(len(sets), -1), strict=True):
            self.known[fixed, ()] = self._sweep(fixed)[0] * orthant

    def _of_face(self, fixed: tuple[int, ...], more: tuple[int, ...]) -> Floats:
        if (fixed, more) not in self.known:
            self.known[fixed, more] = self._differentiate(fixed, more)
        return self.known[fixed, more]

    def _differentiate(self, fixed: tuple[int, ...], more: tuple[int, ...]) -> Floats:
        if more and more[0] not in fixed:
            return self._of_face(tuple(sorted((*fixed, more[0]))), more[1:])
        if not more:
            self._find_faces(len(fixed))
            return self.known[fixed, ()]
        _, h, r = self._sweep(fixed)
        free = [k for k in range(self.size) if k not in fixed]
        i, rest = more[0], more[1:]
        total = -h[i] * self._of_face(fixed, rest)
        for at, j in enumerate(rest):
            if j in fixed:
                total += r[i, j] * self._of_face(fixed, rest[:at] + rest[at + 1 :])
        for k in free:
            total -= r[i, k] * self._of_face(tuple(sorted((*fixed, k))), rest)
        return total
