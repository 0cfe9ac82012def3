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
_SIGNS = np.array([-1.0, 1.0])  # of the lower and the upper limit
_CORNER_SIGNS = np.outer(_SIGNS, _SIGNS)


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
    return np.exp(_log_p(*_sides(lower_x, upper_x, lower_y, upper_y, rho)))


def log_rectangle(
    lower_x: ArrayLike, upper_x: ArrayLike, lower_y: ArrayLike, upper_y: ArrayLike, rho: ArrayLike
) -> Rectangle:
    """The log of `rectangle`, with closed-form first and second derivatives, for |rho| < 1.

    `log_p` is -inf for an empty rectangle; its derivatives then mean nothing.
    """
    x, y, r = _sides(lower_x, upper_x, lower_y, upper_y, rho)
    return with_derivatives(x, y, r, _log_p(x, y, r))


def with_derivatives(x: Floats, y: Floats, r: Floats, log_p: Floats) -> Rectangle:
    """The same from limits (..., 2), rho (...) and log probabilities (...) already at hand."""
    gradient, second = np.empty((*r.shape, 5)), np.zeros((*r.shape, 5, 5))
    with np.errstate(all="ignore"):
        limits = np.array([x, y])
        finite = _finite(limits)
        edges = _edges(limits, finite, r, log_p)
        at = corners(x[..., :, None], y[..., None, :], r[..., None, None])
        mass = np.exp(at.log_density - log_p[..., None, None]) * _CORNER_SIGNS
        gradient[..., :2], gradient[..., 2:4] = edges
        gradient[..., 4] = _sum_of_corners(mass)
        second[..., :2, 2:4], second[..., 2:4, :2] = mass, mass.swapaxes(-1, -2)
        diagonal = second.reshape(*r.shape, 25)[..., ::6]
        for own, of_limit, masses, slope in (
            (slice(0, 2), finite[0] * edges[0], mass, at.slope_x),
            (slice(2, 4), finite[1] * edges[1], mass.swapaxes(-1, -2), at.slope_y.swapaxes(-1, -2)),
        ):
            diagonal[..., own] = -of_limit - r[..., None] * (masses[..., 0] + masses[..., 1])
            moved = masses * slope
            second[..., own, 4] = second[..., 4, own] = moved[..., 0] + moved[..., 1]
        second[..., 4, 4] = _sum_of_corners(mass * at.slope_rho)
        second -= gradient[..., :, None] * gradient[..., None, :]
    return Rectangle(log_p, gradient, second)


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


def _sides(*arguments: ArrayLike) -> tuple[Floats, Floats, Floats]:
    """Limits of x (..., 2), limits of y (..., 2) and rho (...)."""
    together = np.empty((*np.broadcast(*arguments).shape, 5))
    for i, argument in enumerate(arguments):
        together[..., i] = argument
    return together[..., :2], together[..., 2:4], together[..., 4]


def _log_p(x: Floats, y: Floats, rho: Floats) -> Floats:
    below = quick_cdf(x[..., :, None], y[..., None, :], rho[..., None, None])
    quick = cell_differences(below)[..., 0, 0]
    return _refined_log(quick, x[..., 0], x[..., 1], y[..., 0], y[..., 1], rho)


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


def _sum_of_corners(values: Floats) -> Floats:
    """Over the last two axes, of length two: NumPy's own sum is slow over axes so short."""
    return values[..., 0, 0] + values[..., 0, 1] + values[..., 1, 0] + values[..., 1, 1]


def _edges(limits: Floats, finite: Floats, rho: Floats, log_p: Floats) -> Floats:
    """d log p in the limits (2, ..., 2) of x and y, which are `finite` with zeros for infinity.

    It is the density at a limit, times the probability of the other's interval given it, over p.
    """
    r = rho[..., None, None]
    z = residual(limits[::-1, ..., None, :], finite[..., None], r) / np.sqrt((1 - r) * (1 + r))
    given = interval(LINKS["probit"], z[..., 0], z[..., 1]).log_p
    return _SIGNS * np.exp(given - (limits * limits + _LOG_2PI) / 2 - log_p[..., None])
