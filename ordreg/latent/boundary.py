"""The one-sided interval of a correlation whose estimate is +1 or -1."""

import math

import numpy as np

from ordreg.numerics.arrays import Floats


def boundary_drop(alpha: float) -> float:
    """How far the log-likelihood falls from an estimate of +1 or -1 to its one-sided limit.

    An estimate is there when some cells are empty. With an expected count of m in them, that has
    probability exp(-m), and the log-likelihood is lower by m. The chi-square quantile would make
    the interval too short.
    """
    return -math.log(alpha)


def one_sided(rho: Floats, inner: Floats) -> Floats:
    """The limits (2, n) of estimates at +1 or -1, given those that lie toward zero."""
    return np.array([np.minimum(inner, rho), np.maximum(inner, rho)])
