"""The probability of each row's ordinal answers: a box of their normal distribution.

A box's coordinates are its d lower limits, its d upper limits, the covariances above the diagonal
and, if the variances can change, the d variances. Limits are measured from the means.
"""

from functools import cache

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.normal.bivariate import log_rectangle
from ordreg.numerics.normal.rectangle import Rectangles, log_rectangles
from ordreg.numerics.normal.rectangle_lattice import Plan

# The bivariate routine's derivatives, (x low, x high, y low, y high, rho), with the lows first.
_LOWS_FIRST = np.array([0, 2, 1, 3, 4])


@cache
def covariance_entries(d: int, with_variances: bool) -> tuple[Ints, Ints]:
    """The row and column of each covariance that is among a box's coordinates."""
    first, second = np.triu_indices(d, 1)
    diagonal = np.arange(d if with_variances else 0)
    return np.concatenate([first, diagonal]), np.concatenate([second, diagonal])


def standard_boxes(limits: Floats, covariance: Floats) -> tuple[Floats, Floats, Floats]:
    """Lower limits, upper limits and correlations, from limits (n, 2d) and covariances."""
    d, sd = covariance.shape[1], np.sqrt(np.einsum("nii->ni", covariance))
    return limits[:, :d] / sd, limits[:, d:] / sd, covariance / (sd[:, :, None] * sd[:, None])


def log_boxes(
    limits: Floats,
    covariance: Floats,
    order: int,
    *,
    unit_variances: bool,
    plan: Plan | None = None,
    points: Ints | None = None,
) -> Rectangles:
    """Log probabilities with derivatives up to `order`, for covariances (n or 1, d, d)."""
    n, d = len(limits), covariance.shape[1]
    if d == 0:
        return Rectangles(np.zeros(n), np.empty((n, 0)), np.empty((n, 0, 0)))
    if unit_variances:
        lower, upper, correlation = limits[:, :d], limits[:, d:], covariance
    else:
        lower, upper, correlation = standard_boxes(limits, covariance)
    if d == 2:
        sides = lower[:, 0], upper[:, 0], lower[:, 1], upper[:, 1]
        log_p, gradient, hessian = log_rectangle(*sides, correlation[:, 0, 1])
        hessian = hessian.T[_LOWS_FIRST[:, None], _LOWS_FIRST].T
        boxes = Rectangles(log_p, gradient.T[_LOWS_FIRST].T, hessian)
    else:
        boxes = log_rectangles(lower, upper, correlation, order, plan=plan, points=points)
    if unit_variances or order == 0:
        return boxes
    pairs = np.broadcast_to(correlation, (n, d, d))[:, *covariance_entries(d, False)]
    standard = np.vstack([lower.T, upper.T, pairs.T])
    standard[np.isinf(standard)] = 0
    return _in_variances(boxes, standard, np.einsum("nii->in", covariance), order)


def _in_variances(boxes: Rectangles, standard: Floats, variances: Floats, order: int) -> Rectangles:
    """The chain rule through standardising.

    Each standard coordinate is a raw one times the variances to some powers: -1/2 for the one
    variable of a limit, and for each of the two of a correlation. The rows come last in `standard`
    and `variances`, and in all that follows, so that each product is one of large matrices.
    """
    d, (w, n) = len(variances), standard.shape
    (first, second), eye = covariance_entries(d, False), np.eye(d)
    powers = -np.vstack([eye, eye, eye[first] + eye[second]]) / 2
    inverse_sd = 1 / np.sqrt(variances)
    rates = np.vstack(
        [inverse_sd, inverse_sd, inverse_sd[first] * inverse_sd[second], 1 / variances]
    )
    # Until `rates` scales them, derivatives are in the standard coordinates and log variances.
    by_standard = boxes.gradient.T
    by_log = powers.T @ (by_standard * standard)
    gradient = np.vstack([by_standard, by_log]) * rates
    if order == 1:
        return boxes._replace(gradient=gradient.T)
    hessian = np.empty((w + d, w + d, n))
    hessian[:w, :w] = boxes.hessian.T
    mixed = powers.T @ (hessian[:w, :w] * standard) + powers[..., None] * by_standard[:, None]
    hessian[:w, w:], hessian[w:, :w] = mixed, mixed.swapaxes(0, 1)
    hessian[w:, w:] = powers.T @ (hessian[w:, :w] * standard) - eye[..., None] * by_log
    hessian *= rates
    hessian *= rates[:, None]
    return Rectangles(boxes.log_p, gradient.T, hessian.T)
