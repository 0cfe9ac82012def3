"""Intervals for a correlation that stay inside [-1, 1]."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from ordreg.numerics.arrays import Bools, Floats
from ordreg.report.estimates import critical_value, estimate_table


def at_boundary(rho: Floats, se: Floats) -> Bools:
    """Which estimates are +1 or -1, or as near as a positive definite matrix lets them be."""
    return (np.abs(rho) == 1) | (np.isnan(se) & (np.abs(rho) > 0.9999))


def boundary_drop(alpha: float) -> float:
    """How far the log-likelihood falls from an estimate of +1 or -1 to its one-sided limit.

    An estimate is there when some cells are empty. With an expected count of m in them, that has
    probability exp(-m), and the log-likelihood is lower by m. The chi-square quantile would make
    the interval too short.
    """
    return -math.log(alpha)


def rho_table(
    rho: Floats, se: Floats, index: Any, alpha: float, inner_limits: Callable[[float], Floats]
) -> pd.DataFrame:
    """Estimates with Wald tests and intervals on Fisher's z, and one-sided intervals at +1 and -1.

    `inner_limits` gives the rho at which each log-likelihood is lower by a given amount.
    """
    quantile = critical_value(alpha)
    with np.errstate(divide="ignore", invalid="ignore"):
        z, se_z = np.arctanh(rho), se / ((1 - rho) * (1 + rho))
    inside = np.nextafter(1.0, 0.0)
    low, high = np.clip(np.tanh([z - quantile * se_z, z + quantile * se_z]), -inside, inside)
    boundary = at_boundary(rho, se)
    if boundary.any():
        inner = inner_limits(boundary_drop(alpha))
        low = np.where(boundary, np.minimum(inner, rho), low)
        high = np.where(boundary, np.maximum(inner, rho), high)
    with np.errstate(invalid="ignore"):
        table = estimate_table(z, se_z, index, alpha, (low, high))
    return table.assign(estimate=rho, std_error=se)
