"""The change in a cumulative fit's estimates from leaving out one row, by one Newton step.

A row's own information has rank two, in the cuts above and below its level, so Woodbury's identity
needs a 2 x 2 solve a row.
"""

import numpy as np

from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.covariance import BandedCovariance, Covariance
from ordreg.numerics.rows import Rows
from ordreg.regression.families.cumulative.model import CumulativeModel


def deletion_changes(
    model: CumulativeModel,
    params: Floats,
    inverse: Covariance,
    rows: Rows,
    y: Ints,
    weights: Floats | float,
    closes: Bools,
    count: int,
) -> Floats:
    """See `OrdinalFamily.deletion_changes`.

    `closes` marks the rows without which the two thresholds around their level become one.
    """
    _, a, b, a_slope, b_slope = model.observed(params, rows, y)
    around = np.array([np.minimum(y, model.n_levels - 2), np.maximum(y, 1) - 1])
    ones = np.ones((len(y), 1))
    up, low = (
        model.cut_gradient(params, rows, cut[:, None], ones).dot(inverse.root) for cut in around
    )
    uu, ll, ul = (np.einsum("ir,ir->i", p, q) for p, q in ((up, up), (low, low), (up, low)))
    if isinstance(inverse, BandedCovariance):
        diagonal, beside = inverse.tail.tail_inverse_bands()
        square = model.precision(params, rows) ** 2
        uu += square * diagonal[around[0]]
        ll += square * diagonal[around[1]]
        # An outer level has one cut, and zero curvature in the other, so any value serves there.
        ul += square * np.append(beside, 0)[around[1]]
    c_uu, c_ll, c_ul = weights * (a * a - a_slope), weights * (b * b + b_slope), -weights * a * b
    m00, m01 = 1 - c_uu * uu - c_ul * ul, -c_uu * ul - c_ul * ll
    m10, m11 = -c_ul * uu - c_ll * ul, 1 - c_ul * ul - c_ll * ll
    determinant = m00 * m11 - m01 * m10
    # The information is from just before the solver's last step, so a zero shows to six digits.
    factor = 1 / np.where(np.abs(determinant) > np.where(closes, 0, 1e-6), determinant, np.nan)
    step = weights * factor * np.array([m11 * a + m01 * b, -m10 * a - m00 * b])
    if closes.any():
        # Nothing holds such a gap open, so the step is made with a force that just closes it.
        force, widens = factor * np.array([m11 + m01, -m10 - m00]), np.array([uu - ul, ul - ll])
        lower, upper = model.bounds(params, rows, y)
        with np.errstate(all="ignore"):
            needed = (upper - lower - (widens * step).sum(axis=0)) / (widens * force).sum(axis=0)
        step += np.where(closes, needed, 0) * force
    return (step[0, :, None] * up + step[1, :, None] * low) @ inverse.root[:count].T
