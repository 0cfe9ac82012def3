"""Rubin's rules, on arrays whose first axis runs over the imputations."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ordreg.numerics.arrays import Floats

_ENDLESS = 1e9  # more degrees of freedom than this are rounding error in a zero variance


class Combined(NamedTuple):
    """Some quantities, each pooled by itself."""

    estimate: Floats
    std_error: Floats
    df: Floats
    missing_information: Floats


class JointTest(NamedTuple):
    """An F statistic with its degrees of freedom."""

    statistic: float
    df: int
    df_denom: float


def combine(estimates: Floats, variances: Floats, df_complete: Floats | float) -> Combined:
    """`df_complete` are the degrees of freedom that complete data would have had."""
    m = len(estimates)
    between = (1 + 1 / m) * (estimates - estimates[0]).var(axis=0, ddof=1)
    total = variances.mean(axis=0) + between
    share = between / np.where(total == 0, 1, total)
    df = barnard_rubin(m, share, df_complete)
    return Combined(estimates.mean(axis=0), np.sqrt(total), df, share + (1 - share) * 2 / (df + 3))


def barnard_rubin(m: int, share: Floats | float, df_complete: Floats | float) -> Floats:
    """Barnard and Rubin's (1999) df. `share` of the total variance is due to the missing values."""
    return _with_observed(np.square(share) / (m - 1), share, df_complete)


def d1(
    of_mean: float, of_each: Sequence[float], df: int, df_complete: float, estimated: bool
) -> JointTest:
    """The test of Li, Raghunathan and Rubin (1991), from Wald statistics.

    All of those use the mean of the imputations' covariances. Their excess over the statistic of
    the mean estimate is then the trace of that covariance's inverse times the estimates' spread.

    Args:
        of_mean: The statistic of the pooled estimates.
        of_each: That of each imputation's estimates.
        df: The number of restrictions.
        df_complete: The degrees of freedom of complete data.
        estimated: Whether the whole covariance is estimated on those, as a design-based one is.
            Complete data would then get Hotelling's F, and so does this.
    """
    m, hotelling = len(of_each), 1 - (df - 1) / df_complete if estimated else 1.0
    # The inverse of an estimated covariance is too large, in the spread as in the statistic.
    spread = hotelling * max(float(np.mean(of_each)) - of_mean, 0.0)
    increase = (m + 1) / (m - 1) * spread / df
    statistic = hotelling * max(of_mean, 0.0) / (df * (1 + increase))
    if df == 1:  # as in the table of estimates
        df_denom = float(barnard_rubin(m, increase / (1 + increase), df_complete))
    else:
        df_denom = hotelling * _joint_df(m, df, increase, df_complete)
    return JointTest(statistic, df, df_denom)


def _joint_df(m: int, df: int, increase: float, df_complete: float) -> float:
    """Reiter's (2007) where its expansion exists, else Li's shrunk as Barnard and Rubin do."""
    t, share = df * (m - 1), increase / (1 + increase)
    if t <= 4:
        return float(_with_observed(2 * share**2 / (t * (1 + 1 / df)), share, df_complete))
    a = increase * t / (t - 2)
    observed = _observed_df(df_complete)
    c1, c2 = observed - 2 * (1 + a), observed - 4 * (1 + a)
    if math.isinf(df_complete) or not c2 > 0:
        inverse = a**2 / (4 * a**2 + (t - 4) * (1 + a) ** 2)
        return float(_with_observed(inverse, share, df_complete))
    terms = (
        c1 / ((1 + a) ** 2 * c2)
        + 8 * c1 / ((1 + a) * c2**2)
        + 4 / ((1 + a) * c2)
        + 4 / (c1 * c2)
        + 16 * c1 / c2**3
        + 8 / c2**2
    )
    return float(4 + 1 / (1 / c2 + a**2 * terms / (t - 4)))


def _observed_df(df_complete: Floats | float) -> Floats | float:
    return df_complete * (1 - 2 / (df_complete + 3))


def _with_observed(
    inverse: Floats | float, share: Floats | float, df_complete: Floats | float
) -> Floats:
    """The harmonic sum of a large-sample df, given as its inverse, and the observed data's."""
    observed = _observed_df(df_complete) * np.maximum(1 - share, 1e-300)
    with np.errstate(divide="ignore", over="ignore"):
        df = 1 / (inverse + 1 / observed)
    return np.where(df > _ENDLESS, np.inf, df)
