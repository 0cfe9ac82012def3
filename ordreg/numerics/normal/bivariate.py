"""The standard bivariate normal: its distribution function, rectangles and their derivatives.

Arguments broadcast against each other, and limits may be infinite. Probabilities are good to
1e-15 absolutely. Small ones are integrated in log space, and so keep nine digits or more.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from ordreg.numerics.arrays import Bools, Floats, chunks
from ordreg.numerics.interval import interval
from ordreg.numerics.links import LINKS
from ordreg.numerics.normal.bivariate_tail import log_small_rectangle

# A difference of quick corner values is off by a few times 1e-16: nine digits down to here.
QUICK_LIMIT = 1e-6
_FAR = 40.0  # the normal tail beyond is exactly zero in double precision
_LOG_2PI = math.log(2 * math.pi)
_SIGNS = np.array([[-1.0], [1.0]])  # of the lower and the upper limit
_CORNER_SIGNS = _SIGNS[:, None] * _SIGNS


class Rectangle(NamedTuple):
    """log p, with its derivatives in (lower_x, upper_x, lower_y, upper_y, rho).

    Derivatives in an infinite limit are zero. Those of p itself are p * `gradient` and
    p * (`hessian` + the outer product of `gradient`).
    """

    log_p: Floats  # (...)
    gradient: Floats  # (..., 5)
    hessian: Floats  # (..., 5, 5)


def quick_cdf(x: ArrayLike, y: ArrayLike, rho: ArrayLike) -> Floats:
    """P(X <= x, Y <= y) by Owen's T function, with absolute accuracy only. rho may be +-1."""
    h, k, r = _off_zero(x), _off_zero(y), np.asarray(rho, dtype=float)
    root = np.maximum(np.sqrt((1 - r) * (1 + r)), 1e-100)
    return (
        (special.ndtr(h) + special.ndtr(k) - ((h < 0) != (k < 0))) / 2
        - special.owens_t(h, residual(k, h, r) / (h * root))
        - special.owens_t(k, residual(h, k, r) / (k * root))
    )


def _off_zero(x: ArrayLike) -> Floats:
    """Owen's formula divides by each limit, and is continuous across zero."""
    near = np.minimum(np.maximum(np.asarray(x, dtype=float), -_FAR), _FAR)
    return np.where(np.abs(near) < 1e-30, 1e-30, near)


def residual(y: Floats, x: Floats, rho: Floats) -> Floats:
    """y - rho x, without cancellation where rho is near +-1 and y near +-x."""
    nearest = np.rint(rho)
    return (y - nearest * x) + (nearest - rho) * x


def cdf(x: ArrayLike, y: ArrayLike, rho: ArrayLike) -> Floats:
    """P(X <= x, Y <= y), with relative accuracy in the tails. rho may be +-1."""
    x, y, rho = np.broadcast_arrays(x, y, rho)
    never = np.full(x.shape, -np.inf)
    return np.exp(_refined_log(quick_cdf(x, y, rho), never, x, never, y, rho))


def rectangle(
    lower_x: ArrayLike, upper_x: ArrayLike, lower_y: ArrayLike, upper_y: ArrayLike, rho: ArrayLike
) -> Floats:
    """P(lower_x < X <= upper_x, lower_y < Y <= upper_y). rho may be +-1."""
    arguments = lower_x, upper_x, lower_y, upper_y, rho
    return np.exp(_log_p(*_sides(*arguments)).reshape(np.broadcast(*arguments).shape))


def log_rectangle(
    lower_x: ArrayLike, upper_x: ArrayLike, lower_y: ArrayLike, upper_y: ArrayLike, rho: ArrayLike
) -> Rectangle:
    """The log of `rectangle`, with closed-form first and second derivatives, for |rho| < 1.

    `log_p` is -inf for an empty rectangle; its derivatives then mean nothing.
    """
    arguments = lower_x, upper_x, lower_y, upper_y, rho
    (limits, r), shape = _sides(*arguments), np.broadcast(*arguments).shape
    log_p, (x, y) = _log_p(limits, r), limits
    # The rows come last until the end: NumPy is slow where the last axis is short.
    gradient, second = np.empty((5, len(r))), np.zeros((5, 5, len(r)))
    with np.errstate(all="ignore"):
        edges, at = _edges(limits, r, log_p), corners(x[:, None], y, r)
        mass = np.exp(at.log_density - log_p) * _CORNER_SIGNS
        by_limit = np.concatenate([mass.sum(axis=1), mass.sum(axis=0)])
        gradient[:4], gradient[4] = edges, by_limit[0] + by_limit[1]
        second[:2, 2:4], second[2:4, :2] = mass, mass.swapaxes(0, 1)
        second.reshape(25, -1)[:24:6] = -_finite(limits).reshape(4, -1) * edges - r * by_limit
        second[:2, 4] = second[4, :2] = (mass * at.slope_x).sum(axis=1)
        second[2:4, 4] = second[4, 2:4] = (mass * at.slope_y).sum(axis=0)
        second[4, 4] = (mass * at.slope_rho).sum(axis=(0, 1))
        second -= gradient[:, None] * gradient
    return Rectangle(
        log_p.reshape(shape), gradient.T.reshape(*shape, 5), second.T.reshape(*shape, 5, 5)
    )


def log_cells(
    cuts_x: Floats, cuts_y: Floats, rho: ArrayLike, wanted: Bools | None = None
) -> Floats:
    """Log probabilities (..., R, C) of the grid cut at (..., R - 1) and (..., C - 1).

    Neighbouring cells share corners, so this costs a quarter of `rectangle`. rho is (...).
    Cells that are not `wanted` get 0, which spares the integration of small empty ones.
    """
    r = np.asarray(rho, dtype=float)[..., None, None]
    x, y = padded(cuts_x)[..., :, None], padded(cuts_y)[..., None, :]
    inner = quick_cdf(x[..., 1:-1, :], y[..., 1:-1], r)
    below = np.zeros((*inner.shape[:-2], x.shape[-2], y.shape[-1]))
    below[..., 1:-1, 1:-1] = inner
    below[..., -1:], below[..., -1:, :] = special.ndtr(x), special.ndtr(y)
    limits = x[..., :-1, :], x[..., 1:, :], y[..., :-1], y[..., 1:]
    quick = cell_differences(below)
    return _refined_log(quick if wanted is None else np.where(wanted, quick, 1.0), *limits, r)


def padded(cuts: ArrayLike) -> Floats:
    """Thresholds (..., K - 1) between -inf and inf, so that level j spans [j] to [j + 1]."""
    inner = np.asarray(cuts, dtype=float)
    limits = np.empty((*inner.shape[:-1], inner.shape[-1] + 2))
    limits[..., 0], limits[..., 1:-1], limits[..., -1] = -np.inf, inner, np.inf
    return limits


def cell_differences(at_corners: Floats) -> Floats:
    """From values at the corners of a grid (..., R + 1, C + 1) to its cells (..., R, C)."""
    rows = at_corners[..., 1:, :] - at_corners[..., :-1, :]
    return rows[..., 1:] - rows[..., :-1]


class Corners(NamedTuple):
    """The log density, which is -inf at an infinite point, and its derivatives."""

    log_density: Floats
    slope_x: Floats
    slope_y: Floats
    slope_rho: Floats


def corners(x: Floats, y: Floats, rho: Floats) -> Corners:
    """The density at points. It is also the derivative of the distribution function in rho."""
    h, k = _finite(x), _finite(y)
    variance = (1 - rho) * (1 + rho)
    u, v = residual(h, k, rho) / variance, residual(k, h, rho) / variance
    log_density = -(h * h + variance * v * v + np.log(variance)) / 2 - _LOG_2PI
    inside = np.isfinite(x) & np.isfinite(y)
    return Corners(np.where(inside, log_density, -np.inf), -u, -v, u * v + rho / variance)


def _finite(x: Floats) -> Floats:
    return np.where(np.isfinite(x), x, 0.0)


def _sides(*arguments: ArrayLike) -> tuple[Floats, Floats]:
    """The limits (2, 2, n) of x and of y, and rho (n,)."""
    together = np.empty((5, *np.broadcast(*arguments).shape))
    for i, argument in enumerate(arguments):
        together[i] = argument
    return together[:4].reshape(2, 2, -1), together[4].ravel()


def _log_p(limits: Floats, rho: Floats) -> Floats:
    """Owen's function is costly, and a corner at infinity does not need it."""
    (x, y), (below_x, below_y), inside = limits, special.ndtr(limits), np.isfinite(limits)
    below = below_x[:, None] * below_y
    i, j, row = np.nonzero(inside[0, :, None] & inside[1])
    below[i, j, row] = quick_cdf(x[i, row], y[j, row], rho[row])
    quick = (below[1, 1] - below[0, 1]) - (below[1, 0] - below[0, 0])
    return _refined_log(quick, *x, *y, rho)


def _refined_log(quick: Floats, *limits_and_rho: Floats) -> Floats:
    """The log of quick probabilities, with the small ones computed afresh."""
    small = quick < QUICK_LIMIT
    log_p = np.asarray(np.log(np.where(small, 1.0, np.minimum(quick, 1.0))))
    if small.any():
        parts = np.array([np.broadcast_to(part, small.shape)[small] for part in limits_and_rho])
        log_p[small] = np.concatenate(
            [log_small_rectangle(*parts[:, rows]) for rows in chunks(parts.shape[1], 2**9)]
        )
    return log_p


def _edges(limits: Floats, rho: Floats, log_p: Floats) -> Floats:
    """d log p (4, n) in the limits (2, 2, n) of x and y.

    It is the density at a limit, times the probability of the other's interval given it, over p.
    """
    own = limits.reshape(4, -1)
    side, row = np.nonzero(np.isfinite(own))
    at, r, (lower, upper) = own[side, row], rho[row], limits[1 - side // 2, :, row].T
    spread = np.sqrt((1 - r) * (1 + r))
    ends = (residual(end, at, r) / spread for end in (lower, upper))
    given = interval(LINKS["probit"], *ends).log_p
    edges = np.zeros(own.shape)
    edges[side, row] = np.exp(given - (at * at + _LOG_2PI) / 2 - log_p[row])
    edges[::2] *= -1
    return edges
