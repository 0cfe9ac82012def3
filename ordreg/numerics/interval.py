"""The probability that a latent error falls between two cuts: one row's likelihood."""

from typing import NamedTuple

import numpy as np

from ordreg.numerics.arrays import Floats
from ordreg.numerics.links import Link

# The quick difference F(upper) - F(lower) has an absolute error near 1e-16, so it keeps
# ten digits down to here.
_QUICK_LIMIT = 1e-6
_RARE = 1e-3  # so few single tails are smaller that all of those can afford the exact form


class Interval(NamedTuple):
    """log p for p = F(upper) - F(lower), and the ratios that make up its derivatives.

    d log p / d upper = `upper`, and d log p / d lower = -`lower`.
    """

    log_p: Floats
    upper: Floats  # f(upper) / p
    lower: Floats  # f(lower) / p
    upper_slope: Floats  # f'(upper) / p
    lower_slope: Floats  # f'(lower) / p


def interval(link: Link, lower: Floats, upper: Floats) -> Interval:
    """Evaluate arrays of cuts of one shape, which may be infinite.

    `log_p` is NaN or -inf where the cuts are out of order.
    """
    with np.errstate(all="ignore"):
        p, f_upper, slope_upper = link.terms(upper)
        below, f_lower, slope_lower = link.terms(lower)
        p -= below
        inverse = 1 / p
        for part in (f_upper, f_lower, slope_upper, slope_lower):
            part *= inverse
        result = Interval(np.log(p), f_upper, f_lower, slope_upper, slope_lower)
        if p.min(initial=1) < _QUICK_LIMIT:
            small = p < _QUICK_LIMIT
            high = below > 0.5
            rows = np.nonzero(small & ~high)
            for part, exact in zip(result, _in_tail(link, lower[rows], upper[rows]), strict=True):
                part[rows] = exact
            rows = np.nonzero(small & high)
            log_p, b, a, db, da = _in_tail(link.mirror, -upper[rows], -lower[rows])
            for part, exact in zip(result, (log_p, a, b, -da, -db), strict=True):
                part[rows] = exact
    return result


def _in_tail(link: Link, lower: Floats, upper: Floats) -> Interval:
    """The same in log space, as F(upper) * (1 - F(lower) / F(upper))."""
    log_upper, ratio_upper, slope_upper = link.tail(upper)
    log_lower, ratio_lower, slope_lower = link.tail(lower)
    gap = log_lower - log_upper
    rest, share = -np.expm1(gap), np.exp(gap)
    a = ratio_upper / rest
    b = np.where(share > 0, ratio_lower * share / rest, 0)
    return Interval(
        log_upper + np.log(rest),
        a,
        b,
        np.where(a > 0, a * slope_upper, 0),
        np.where(b > 0, b * slope_lower, 0),
    )


def lower_tail(link: Link, cut: Floats) -> tuple[Floats, Floats, Floats]:
    """log F at finite cuts, its derivative, and minus its second derivative."""
    with np.errstate(all="ignore"):
        p, ratio, slope = link.terms(cut)
        ratio /= p
        slope /= p
        log_p, curvature = np.log(p), ratio * ratio - slope
        if p.min(initial=1) < _RARE:
            far = np.nonzero(p < _RARE)
            log_p[far], ratio[far], log_density_slope = link.tail(cut[far])
            curvature[far] = ratio[far] * (ratio[far] - log_density_slope)
    return log_p, ratio, curvature


def level_probabilities(link: Link, cuts: Floats) -> Floats:
    """Probabilities (..., K) of the levels between sorted cuts (..., K - 1).

    Each is a difference taken in the nearer tail, so that small ones keep their digits.
    """
    below, above = link.cdf(cuts), link.sf(cuts)
    inner = np.where(
        below[..., :-1] > 0.5, above[..., :-1] - above[..., 1:], below[..., 1:] - below[..., :-1]
    )
    return np.concatenate([below[..., :1], inner, above[..., -1:]], axis=-1)
