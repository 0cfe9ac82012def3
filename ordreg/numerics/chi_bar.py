"""The likelihood-ratio test that variance components are zero, where they cannot be negative.

The statistic is then the squared length of a normal vector's projection on a cone, which follows
a mixture of chi-squares.
"""

import math

import numpy as np
from scipy import special
from scipy.linalg import block_diag

from ordreg.numerics.arrays import Floats

_DIRECTIONS = 2**14
# (variance, covariance, variance) in coordinates where semidefinite means |(u, w)| <= t.
_TO_CIRCULAR = np.array([[1, 0, 1], [1, 0, -1], [0, 2, 0]]) / math.sqrt(2)


def mixture_pvalue(statistic: float, df: int, covariance: Floats | None) -> float:
    """The upper tail, for one or two variances (df 1, 2) or 2 x 2 matrices (df 3, 6).

    `covariance` is that of their unbounded estimates. Without it, the p-value is the largest that
    any covariance could give.
    """
    if statistic < 1e-6:
        return 1.0
    if df > 2 and covariance is not None:
        # The vector's length is independent of its direction, so only directions need sampling.
        kept = _kept_shares(covariance)
        return float(special.chdtrc(df, statistic / kept[kept > 1e-12]).sum() / len(kept))
    top = 0.5
    if df == 2 and covariance is not None:
        correlation = covariance[0, 1] / math.sqrt(covariance[0, 0] * covariance[1, 1])
        top = 0.25 + math.asin(correlation) / (2 * math.pi)
    below = special.chdtrc(df - 1, statistic) if df > 1 else 0.0
    return float(top * special.chdtrc(df, statistic) + 0.5 * below)


def _kept_shares(covariance: Floats) -> Floats:
    """For fixed pseudo-random directions, the share of squared length that projection keeps."""
    size = len(covariance)
    change = block_diag(*[_TO_CIRCULAR] * (size // 3))
    covariance = change @ covariance @ change.T
    normal = np.random.default_rng(0).standard_normal((size, _DIRECTIONS))
    target, metric = np.linalg.cholesky(covariance) @ normal, np.linalg.inv(covariance)
    # Accelerated projected gradients gain a factor e in each sqrt(condition number) steps.
    least, *_, most = np.linalg.eigvalsh(metric)
    root = math.sqrt(most / least)
    point = ahead = _onto_cones(target)
    for _ in range(min(int(10 * root), 2000)):
        point, last = _onto_cones(ahead - metric @ (ahead - target) / most), point
        ahead = point + (root - 1) / (root + 1) * (point - last)
    return (point * (metric @ point)).sum(axis=0) / (normal**2).sum(axis=0)


def _onto_cones(points: Floats) -> Floats:
    t, u, w = points.reshape(-1, 3, points.shape[1]).swapaxes(0, 1)
    radius = np.sqrt(u * u + w * w) + 1e-300
    high, low = np.maximum(t + radius, 0), np.maximum(t - radius, 0)
    shrink = (high - low) / (2 * radius)
    return np.stack([(high + low) / 2, shrink * u, shrink * w], axis=1).reshape(points.shape)
