"""Quantiles of the response, from its distribution function at the cutpoints."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special

from ordreg.errors import OrdregError, check_fraction
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.linearized import Linearized
from ordreg.regression.sample import Description
from ordreg.report.estimates import critical_value, t_quantile


def checked_share(which: str, q: Any) -> float:
    """The `q=` that goes with `which=`: one half, for all but a quantile."""
    if which != "quantile":
        if q is not None:
            raise OrdregError(f"q= goes with which='quantile', and not with which={which!r}.")
        return 0.5
    if q is None:
        raise OrdregError("which='quantile' needs q=, as in q=0.75 for the upper quartile.")
    check_fraction("q", q)
    return float(q)


def level_limits(description: Description) -> Floats:
    """The numbers (K, 2) between which each level lies: its score twice, unless it is censored."""
    censoring = description.censoring
    if censoring and censoring.limits is not None and description.options.scores is None:
        return censoring.limits
    scores = description.require_scores()
    if (np.diff(scores) < 0).any():
        raise OrdregError(
            f"A quantile in numbers needs scores that rise with the levels of "
            f"{description.response!r}. Fit again with levels= or scores= in that order."
        )
    return np.column_stack([scores, scores])


def level_values(limits: Floats) -> Floats:
    """The middle of each level; for a level that is open on one side, its other limit."""
    return np.where(np.isfinite(limits), limits, limits[:, ::-1]).mean(axis=1)


def quantile_intervals(
    limits: Floats,
    cumulative: Floats,
    errors_at: Callable[[Ints], Floats],
    q: float,
    alpha: float,
) -> Floats:
    """Each row's quantile with its standard error, limits and df: (n, 5).

    The limits are the quantiles at the ends of an interval for P(Y <= quantile), as in Woodruff
    (1952). They are levels of the response, and hold however many rows are tied. The standard
    error is the one that their distance implies.

    Args:
        limits: The `level_limits`.
        cumulative: P(Y <= j) of each row: (n, K - 1).
        errors_at: From a cutpoint for each row to the error and the df (2, n) of P(Y <= j) there.
        q: The share of the distribution that lies at or below the quantile.
        alpha: One less the coverage.
    """
    level, ends = (cumulative < q).sum(axis=1), []
    for side, sign in enumerate((-1, 1)):
        # The interval reaches past a cutpoint beside the level if P(Y <= j) there could be q.
        cut = (level - 1 + side).clip(0, cumulative.shape[1] - 1)
        share, (error, df) = cumulative[np.arange(len(cut)), cut], errors_at(cut)
        margin = t_quantile(alpha, df) * error / np.maximum(share * (1 - share), 1e-300)
        reached = special.expit(special.logit(q) + sign * margin)
        end = limits[(cumulative < reached[:, None]).sum(axis=1), side]
        ends.append(np.where(np.isnan(margin), np.nan, end))
    low, high = ends
    value = np.where(np.isfinite(limits).all(axis=1), level_values(limits), np.nan)[level]
    error = np.where(np.isfinite(high - low), high - low, np.nan) / (2 * t_quantile(alpha, df))
    return np.column_stack([value, error, low, high, df])


@dataclass(frozen=True, eq=False)
class InterpolatedQuantile:
    """A quantile that moves smoothly with the distribution, so that the delta method applies.

    It interpolates between one point for each cutpoint. The point lies between the two levels
    there, and moves from the lower toward the upper as P(Y <= j) rises from its first value to
    its last (Liu, Shepherd, Li and Harrell 2017, "Modeling continuous response variables using
    ordinal regression"). This is the default of R's rms.
    """

    limits: Floats  # the `level_limits`, of three or more levels
    q: float
    nobs: int

    @property
    def bandwidth(self) -> float:
        """Hall and Sheather's (1988) half-width, in probability, for a quantile's density."""
        z = special.ndtri(self.q)
        shape = 1.5 * np.exp(-(z**2)) / (2 * np.pi) / (2 * z**2 + 1)
        width = (critical_value(0.05) ** 2 * shape / self.nobs) ** (1 / 3)
        return float(min(width, 0.9 * self.q, 0.9 * (1 - self.q)))

    def of(self, cumulative: Linearized) -> Linearized:
        """From distributions (..., K - 1) to their quantiles (..., 1)."""
        shares = cumulative.value
        found = [self._one(one) for one in shares.reshape(-1, shares.shape[-1])]
        value, cuts, slopes = map(np.array, zip(*found, strict=True))
        shape = (*shares.shape[:-1], 1)
        return cumulative.reduced(
            value.reshape(shape), cuts.reshape(*shape, -1), slopes.reshape(*shape, -1)
        )

    def slope(self, cumulative: Linearized, change: Linearized) -> Linearized:
        """The quantile's rate of change, where the distribution changes at the rate `change`.

        Between neighbouring levels a slope is mostly noise, so this is a chord over the bandwidth.
        """
        step = self.bandwidth / np.abs(change.value).max(axis=-1, keepdims=True).clip(1e-300)
        up, down = (self.of(cumulative + change * (sign * step)) for sign in (1, -1))
        return (up - down) * (0.5 / step)

    def _one(self, shares: Floats) -> tuple[float, Ints, Floats]:
        """The quantile of one distribution, and its derivatives at four cutpoints."""
        q, last, half = self.q, len(shares) - 1, self.bandwidth
        shares = np.maximum.accumulate(shares)
        values, span = level_values(self.limits), max(shares[-1] - shares[0], 1e-300)
        gaps, toward_upper = np.diff(values), (shares - shares[0]) / span
        points = values[:-1] + toward_upper * gaps
        below, value, above = np.interp([q - half, q, q + half], shares, points)
        upper = int(np.clip(shares.searchsorted(q), 1, last))
        beside = np.array([upper - 1, upper])
        nearness = np.interp(q, shares[beside], [0.0, 1.0])
        weights = np.array([1 - nearness, nearness])
        # More probability below moves the quantile down by the reciprocal of the density, which
        # is taken over the bandwidth. It also moves the two points, as do the first and the last.
        through_density = -weights * (above - below) / (2 * half)
        inside = shares[0] < q <= shares[-1]
        through_points = weights * gaps[beside] / span if inside else np.zeros(2)
        of_last = -through_points @ toward_upper[beside]
        of_first = -through_points.sum() - of_last
        slopes = np.append(through_density + through_points, [of_first, of_last])
        own_level = self.limits[0 if q <= shares[0] else -1]
        if np.isnan(shares).any() or not (inside or np.isfinite(own_level).all()):
            value, slopes = np.nan, slopes * np.nan  # it lies somewhere in a censored level
        return value, np.append(beside, [0, last]), slopes
