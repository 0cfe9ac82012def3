"""Two-step polyserial correlations, many at once.

Given the standardised continuous value x, level j has the probability of a normal interval whose
ends are tau cosh(z) - x sinh(z), for the thresholds tau around j and z = atanh(rho).
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ordreg.latent.correlations.two_step import through_thresholds
from ordreg.latent.margins import level_means
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.interval import Interval, interval
from ordreg.numerics.links import LINKS
from ordreg.numerics.normal.bivariate import padded

_BLOCK = 2**14  # values at a time, so that their temporaries stay in cache


class _Rows(NamedTuple):
    """Each row's interval, how fast its ends move with z, and the derivatives of its log."""

    p: Interval
    lower_rate: Floats
    upper_rate: Floats
    score: Floats
    second: Floats


class Sensitivity(NamedTuple):
    """What one row adds to the score by way of the first step, and the score's effect on rho."""

    z: Floats  # (m,): 0 in place of a boundary
    levels: Floats  # (m, K + 1): by the row's level, missing first
    mean: Floats  # (m, 1): times x
    variance: Floats  # (m, 1): times x^2 - 1
    rate: Floats  # (m, 1): NaN for a boundary


@dataclass(frozen=True)
class SerialPairs:
    """One ordinal column against several continuous ones."""

    x: Floats  # (m, n): standardised, and 0 where missing
    present: Floats  # (m, n): 1 where x is not missing
    codes: Ints  # (n,): -1 where missing
    cuts: Floats
    weights: Floats  # (n,)

    def guess(self) -> Floats:
        """The first-order estimate: the mean product with the level means, over their variance."""
        means, variance = level_means(self.cuts)
        weights = self.weights * (self.codes >= 0)
        return self.x @ (weights * means[self.codes]) / (self.present @ weights * variance)

    def terms(self, z: Floats, which: Ints) -> Floats:
        totals = np.zeros((3, len(z)))
        for rows in chunks(len(self.codes), len(z), _BLOCK):
            at = self._rows(z, self.x[which, rows], self.codes[rows])
            weights = self.present[which, rows] * self.weights[rows]
            parts = (at.p.log_p, at.score, -at.second)
            totals += [np.einsum("mn,mn->m", weights, part) for part in parts]
        return totals

    def sensitivity(self, z: Floats) -> tuple[Sensitivity, Floats]:
        """How the estimates depend on those of the first step; and each row's score (m, n)."""
        inner = np.where(np.isinf(z), 0.0, z)
        cosh, sinh = np.cosh(inner)[:, None], np.sinh(inner)[:, None]
        size = len(self.cuts) + 2
        ends, sums = np.zeros((2, len(z), size)), np.zeros((4, len(z), 1))
        scores = np.empty_like(self.x)
        for rows in chunks(len(self.codes), len(z), _BLOCK):
            x, codes = self.x[:, rows], self.codes[rows]
            p, lower_rate, upper_rate, score, second = self._rows(inner, x, codes)
            weights, scores[:, rows] = self.present[:, rows] * self.weights[rows], score
            # The score's derivatives in a shift of each end alone, and so in tau and in -x.
            by_upper = p.upper_slope * upper_rate - score * p.upper
            by_lower = score * p.lower - p.lower_slope * lower_rate
            by_x = sinh * (by_upper + by_lower) + cosh * (p.upper - p.lower)
            by_tau = cosh * by_upper + sinh * p.upper, cosh * by_lower - sinh * p.lower
            places = (size * np.arange(len(z))[:, None] + codes + 1).ravel()
            for total, part in zip(ends, by_tau, strict=True):
                total += np.bincount(places, (weights * part).ravel(), total.size).reshape(-1, size)
            for total, part in zip(
                sums, (by_x, by_x * x, second, self.present[:, rows]), strict=True
            ):
                total[:, 0] += np.einsum("mn,mn->m", weights, part)
        n = self.weights @ (self.codes >= 0)
        levels = through_thresholds(ends[0, :, 1:-1] + ends[1, :, 2:], self.cuts, n)
        rate = 1 / (np.where(np.isinf(z)[:, None], np.nan, -sums[2]) * cosh**2)
        return Sensitivity(inner, levels, sums[0] / sums[3], sums[1] / sums[3] / 2, rate), scores

    def influence(self, at: Sensitivity, rows: slice, scores: Floats | None = None) -> Floats:
        """The influence of each of these rows on rho (m, rows), from their scores if at hand."""
        x, present, codes = self.x[:, rows], self.present[:, rows], self.codes[rows]
        if scores is None:
            scores = self._rows(at.z, x, codes).score
        total = (scores - at.variance) * present + (at.mean + at.variance * x) * x
        return (total + at.levels.take(codes + 1, axis=1)) * at.rate

    def _rows(self, z: Floats, x: Floats, codes: Ints) -> _Rows:
        cosh, sinh = np.cosh(z)[:, None], np.sinh(z)[:, None]
        # A missing level is the whole line, and so adds nothing.
        limits = padded(self.cuts)
        ends = np.array([[*limits[:-1], -np.inf], [*limits[1:], np.inf]])
        shift, drift, codes = x * sinh, x * cosh, codes.astype(np.intp)
        lower, upper = (end.take(codes) * cosh - shift for end in ends)
        p = interval(LINKS["probit"], lower, upper)
        ends[np.isinf(ends)] = 0.0
        lower_rate, upper_rate = (end.take(codes) * sinh - drift for end in ends)
        score = p.upper * upper_rate - p.lower * lower_rate
        # An end's second derivative in z is the end itself, and f(end) * end = -f'(end).
        second = p.upper_slope * (upper_rate**2 - 1) - p.lower_slope * (lower_rate**2 - 1)
        return _Rows(p, lower_rate, upper_rate, score, second - score**2)
