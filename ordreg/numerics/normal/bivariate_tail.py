"""Small bivariate normal rectangles, as integrals of positive terms in log space.

With X = a U + b V and Y = a U - b V for independent standard normal U and V, the probability is
the integral over V of a normal interval in U. For rho >= 0, b <= a, so that interval's ends move
with slope at most 1, and the integrand stays smooth however near rho is to 1. It has two kinks,
where a corner of the rectangle passes; each of the three pieces gets a Gauss-Legendre rule.
"""

import math
from functools import cache

import numpy as np

from ordreg.numerics.arrays import Floats
from ordreg.numerics.interval import interval
from ordreg.numerics.links import LINKS

_NODES = 48
_DEPTH = 32.0  # a piece is cut off where its integrand has fallen by exp(-_DEPTH)


@cache
def _rule() -> tuple[Floats, Floats]:
    """Nodes and weights on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(_NODES)
    return (nodes + 1) / 2, weights / 2


def log_small_rectangle(
    lower_x: Floats, upper_x: Floats, lower_y: Floats, upper_y: Floats, rho: Floats
) -> Floats:
    """Log probabilities for vectors of limits and rho; -inf where a rectangle is empty."""
    flip = rho < 0
    lower_y, upper_y = np.where(flip, -upper_y, lower_y), np.where(flip, -lower_y, upper_y)
    limits = np.array([lower_x, upper_x, lower_y, upper_y], dtype=float)
    size = np.abs(rho)
    log_p = np.full(len(rho), -np.inf)
    with np.errstate(all="ignore"):
        low, high = np.maximum(lower_x, lower_y), np.minimum(upper_x, upper_y)
        line = (size == 1) & (low < high)
        if line.any():
            log_p[line] = interval(LINKS["probit"], low[line], high[line]).log_p
        plane = (size < 1) & (lower_x < upper_x) & (lower_y < upper_y)
        if plane.any():
            log_p[plane] = _integrate(limits[:, plane], size[plane])
    return log_p


def _integrate(limits: Floats, rho: Floats) -> Floats:
    a, b = np.sqrt((1 + rho) / 2), np.sqrt((1 - rho) / 2)
    lower_x, upper_x, lower_y, upper_y = limits
    # Past its kink, the lower end of U is set by y, and the upper end by x. Two infinite limits
    # have no kink, and any point serves.
    kinks = np.array([lower_x - lower_y, upper_x - upper_y]) / (2 * b)
    kinks[np.isnan(kinks)] = -np.inf
    first, last = (lower_x - upper_y) / (2 * b), (upper_x - lower_y) / (2 * b)
    ends = np.clip([first, kinks.min(0), kinks.max(0), last], first, last)
    piece, cell = np.nonzero(ends[:-1] < ends[1:])
    start, stop = ends[piece, cell], ends[piece + 1, cell]
    past = start >= kinks[:, cell]
    levels = np.where(past, [lower_y[cell], upper_x[cell]], [lower_x[cell], upper_y[cell]])
    slopes = np.where(past, [[1], [-1]], [[-1], [1]]) * (b / a)[cell]
    pieces = np.full((3, len(rho)), -np.inf)
    pieces[piece, cell] = _piece(start, stop, levels / a[cell], slopes)
    return np.logaddexp.reduce(pieces, axis=0)


def _piece(start: Floats, stop: Floats, levels: Floats, slopes: Floats) -> Floats:
    """The log integral over start < v < stop, where U's two ends are levels + slopes * v."""
    start, stop = _window(start, stop, levels, slopes)
    nodes, weights = _rule()
    v = start[:, None] + (stop - start)[:, None] * nodes
    lower, upper = levels[..., None] + slopes[..., None] * v
    terms = interval(LINKS["probit"], lower, upper).log_p - v * v / 2
    terms[np.isnan(terms)] = -np.inf  # ends that rounding has crossed, at the rectangle's tip
    top = terms.max(axis=1)
    total = np.exp(terms - top[:, None]) @ weights * (stop - start) / math.sqrt(2 * math.pi)
    return np.where(total > 0, top + np.log(total), -np.inf)


def _window(start: Floats, stop: Floats, levels: Floats, slopes: Floats) -> tuple[Floats, Floats]:
    """The part of a piece that holds its mass: around the point nearest the origin."""
    feet = np.where(np.isfinite(levels), -levels * slopes / (1 + slopes**2), 0)
    v = np.clip([np.zeros_like(start), *feet], start, stop)
    above = np.maximum(levels[0] + slopes[0] * v, 0)
    below = np.minimum(levels[1] + slopes[1] * v, 0)
    best = (v**2 + above**2 + below**2).argmin(axis=0), np.arange(len(start))
    centre = v[best]
    # Half the squared distance grows from there at least as rate * t + t^2 / 2.
    rate = np.abs(centre + above[best] * slopes[0] + below[best] * slopes[1])
    reach = 2 * _DEPTH / (rate + np.sqrt(rate**2 + 2 * _DEPTH))
    return np.maximum(start, centre - reach), np.minimum(stop, centre + reach)
