"""Intervals for a moderated model's components, formed on the scale of its paths.

A component is a path squared, so its delta-method error shrinks to nothing where the path nears
zero, however uncertain the path is. The paths themselves are close to normal.
"""

from functools import cache

import numpy as np

from ordreg.core.parameters import ParameterTable
from ordreg.latent.twins.parameters import MODERATION, PATHS
from ordreg.numerics.arrays import Floats
from ordreg.report.estimates import t_quantile

_N_DIRECTIONS = 4096


def moderated_limits(
    table: ParameterTable, offsets: Floats, alpha: float, standardized: bool = True
) -> Floats:
    """The least and the most (2, offsets * components) of each share, or of each variance.

    They are taken over the ellipsoid of paths whose shadow on any line is a Wald interval.
    `offsets` are values of the moderator less its reference value.
    """
    at = np.r_[table.spans[PATHS], table.spans[MODERATION]]
    values, covariance = table.values[at], table.covariance.toarray()[np.ix_(at, at)]
    eye = np.eye(len(at) // 2)
    if np.isnan(covariance).all():
        return np.full((2, len(offsets) * len(eye)), np.nan)
    radius, limits = t_quantile(alpha, np.array([table.variance.df])), []
    for offset in offsets:
        combine = np.hstack([eye, offset * eye])
        paths, spread = combine @ values, combine @ np.nan_to_num(covariance) @ combine.T
        sizes, axes = np.linalg.eigh(spread)
        root = (axes * np.sqrt(sizes.clip(0))) @ axes.T
        squares = (paths + radius * _directions(len(eye)) @ root) ** 2
        if standardized:
            squares /= squares.sum(axis=1, keepdims=True)
        reaches_zero = (paths**2 <= radius**2 * spread.diagonal()) & (len(eye) > 1)
        limits.append([np.where(reaches_zero, 0, squares.min(axis=0)), squares.max(axis=0)])
    return np.hstack(limits)


@cache
def _directions(dimension: int) -> Floats:
    """Fixed points all over the unit sphere."""
    points = np.random.default_rng(0).standard_normal((_N_DIRECTIONS, dimension))
    return np.asarray(points / np.linalg.norm(points, axis=1, keepdims=True))
