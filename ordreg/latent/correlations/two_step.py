"""Many correlations at once, each maximised alone with its thresholds held fixed.

The search is in Fisher's z = atanh(rho), where +-inf stands for a boundary. Errors come from
influence values: the change in an estimate, thresholds and all, that one more row would make.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from ordreg.errors import ConvergenceError
from ordreg.latent.margins import level_means
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.information import Information
from ordreg.numerics.interval import interval
from ordreg.numerics.links import LINKS
from ordreg.numerics.newton import Evaluation, maximize
from ordreg.numerics.normal.bivariate import Corners, corners, log_cells, padded, residual

# 1 - |rho| is 8e-11 here. Much farther out, rho has too few digits left to search in.
FARTHEST_Z = 12.0
# Longer steps can jump over a maximum, onto the plateau that an empty cell makes near +-1.
LONGEST_STEP = 0.5
# Less information than this in z, where the slope vanishes, is that plateau.
_PLATEAU_INFORMATION = 1e-7
_BEFORE, _AFTER = slice(None, -1), slice(1, None)  # the levels on each side of the thresholds

Terms = Callable[[Floats, Ints], Floats]
"""From z (m,) and positions (m,) to rows (3, m): log-likelihood, its slope and its information."""


def solve_each(terms: Terms, start: Floats) -> Floats:
    """The z that maximises each pair's log-likelihood, from guesses at rho."""
    z = np.arctanh(np.clip(start, -0.85, 0.85))
    state, last = np.empty((3, len(z))), np.full(len(z), np.nan)
    final = np.empty(len(z))

    def objective(point: Floats) -> Evaluation:
        # A pair that has settled gets no gradient, so it stays put and is not evaluated again.
        point = np.clip(point, -FARTHEST_Z, FARTHEST_Z)
        moved = np.flatnonzero(point != last)
        if moved.size:
            state[:, moved], last[moved] = terms(point[moved], moved), point[moved]
        value, slope, information = state
        curvature = np.maximum(information, np.maximum(np.abs(slope) / LONGEST_STEP, 1e-100))
        step = slope / curvature
        final[:] = point + step
        settled = (np.abs(step) < 1e-5) | (step * slope < 1e-14) | (np.abs(final) > FARTHEST_Z)
        diagonal = Information(np.empty((0, 0)), np.empty((0, len(z))), curvature, 0 * z[1:])
        return Evaluation(float(value.sum()), np.where(settled, 0.0, slope), diagonal)

    if not maximize(objective, z, max_iterations=200).converged:
        raise ConvergenceError("The search for a correlation did not converge.")
    boundary = (np.abs(final) > FARTHEST_Z) | (np.abs(state[2]) < _PLATEAU_INFORMATION)
    return np.where(boundary, np.copysign(np.inf, final), final)


def boundary_limits(terms: Terms, z: Floats, drop: float) -> Floats:
    """For each infinite z, the rho at which the log-likelihood has fallen by `drop`; else NaN."""
    limits = np.full(len(z), np.nan)
    which = np.flatnonzero(np.isinf(z))
    if which.size:
        inside = np.sign(z[which]) * FARTHEST_Z
        target, outside = terms(inside, which)[0] - drop, -inside
        for _ in range(32):
            middle = (inside + outside) / 2
            high = terms(middle, which)[0] > target
            inside, outside = np.where(high, middle, inside), np.where(high, outside, middle)
        limits[which] = np.tanh(inside)
    return limits


def through_thresholds(cross: Floats, cuts: Floats, n: Floats) -> Floats:
    """How one row moves a score through the thresholds, by its level (..., K + 1), missing first.

    `cross` (..., K - 1) holds the score's derivatives in thresholds that are the normal quantiles
    of `n` (...) rows.
    """
    pull = cross / (np.asarray(n)[..., None] * LINKS["probit"].pdf(cuts))
    effect = np.zeros((*pull.shape[:-1], pull.shape[-1] + 2))
    effect[..., 1:-1] = np.cumsum(pull[..., ::-1], axis=-1)[..., ::-1]
    effect[..., 1:] -= (pull * special.ndtr(cuts)).sum(axis=-1, keepdims=True)
    return effect


def threshold_influence(cuts: Floats, n: Floats) -> Floats:
    """A row's influence (K - 1, K + 1) on each threshold, by its level, missing first."""
    return through_thresholds(np.eye(len(cuts)), cuts, n)


class TableScores(NamedTuple):
    """Derivatives at the estimates, over the information in rho; NaN for a boundary."""

    cells: Floats  # (m, R + 1, C + 1): one pair's score, with a first row and column for missing
    cross_x: Floats  # (m, R - 1): the total score's derivatives in the row thresholds
    cross_y: Floats  # (m, C - 1)


@dataclass(frozen=True)
class TablePairs:
    """Tables of one shape, each with its fixed thresholds."""

    counts: Floats  # (m, R, C)
    cuts_x: Floats  # (m, R - 1)
    cuts_y: Floats  # (m, C - 1)

    def both_vary(self) -> Bools:
        """In which tables each variable has two levels or more."""
        rows, columns = (self.counts.any(axis).sum(axis=1) for axis in (2, 1))
        return (rows > 1) & (columns > 1)

    def guess(self) -> Floats:
        """The first-order estimate: the mean product of level means, over their variances."""
        (x, variance_x), (y, variance_y) = level_means(self.cuts_x), level_means(self.cuts_y)
        product = np.einsum("mrc,mr,mc->m", self.counts, x, y) / self.counts.sum((1, 2))
        return product / (variance_x * variance_y)

    def terms(self, z: Floats, which: Ints) -> Floats:
        counts, cuts_x, cuts_y = self.counts[which], self.cuts_x[which], self.cuts_y[which]
        rho = np.tanh(z)
        log_p = log_cells(cuts_x, cuts_y, rho, counts > 0)
        at = corners(cuts_x[:, :, None], cuts_y[:, None, :], rho[:, None, None])
        score, second = np.zeros_like(counts), np.zeros_like(counts)
        for rows, columns, mass in _corner_masses(at, log_p):
            score[:, rows, columns] += mass
            second[:, rows, columns] += mass * at.slope_rho
        value, slope, information = (
            np.einsum("mrc,mrc->m", counts, part) for part in (log_p, score, score**2 - second)
        )
        return in_fishers_z(rho, value, slope, information)

    def scores(self, z: Floats) -> TableScores:
        """With the observed information, which does not assume that the model holds."""
        return self.derivatives(z).scores()

    def derivatives(self, z: Floats) -> "CellDerivatives":
        x, y, seen = self.cuts_x, self.cuts_y, self.counts > 0
        rho = np.tanh(np.where(np.isinf(z), 0.0, z))
        log_p = log_cells(x, y, rho, seen)
        at = corners(x[:, :, None], y[:, None, :], rho[:, None, None])
        score, second = np.zeros(seen.shape), np.zeros(len(z))
        second_x, second_y = np.zeros_like(x), np.zeros_like(y)
        for rows, columns, mass in _corner_masses(at, log_p):
            score[:, rows, columns] += mass
            mass *= self.counts[:, rows, columns]
            second += np.einsum("mrc,mrc->m", mass, at.slope_rho)
            second_x += np.einsum("mrc,mrc->mr", mass, at.slope_x)
            second_y += np.einsum("mrc,mrc->mc", mass, at.slope_y)
        score *= np.where(np.isinf(z)[:, None, None], np.nan, seen)
        total = self.counts * score
        products = (
            np.einsum("mrc,mrc->m", total, score),
            _times_threshold_scores(total, log_p, x, y, rho),
            _times_threshold_scores(total.swapaxes(1, 2), log_p.swapaxes(1, 2), y, x, rho),
        )
        return CellDerivatives(score, products, (second, second_x, second_y))


class CellDerivatives(NamedTuple):
    """Each triple is for rho (m,), the row thresholds (m, R - 1) and the columns' (m, C - 1)."""

    score: Floats  # (m, R, C): in rho, of a row in each cell; NaN for a boundary
    products: tuple[Floats, Floats, Floats]  # the rows' sums of that score times each score
    second: tuple[Floats, Floats, Floats]  # their sums of p's derivative in rho and each, over p

    def scores(self, normal: bool = False) -> TableScores:
        """If the latent variables are `normal`, the `second` sums have mean zero and are left out.

        That is Muthen's (1984) estimate of the information, which lavaan uses.
        """
        information, with_x, with_y = (
            product if normal else product - second
            for product, second in zip(self.products, self.second, strict=True)
        )
        cells = np.pad(self.score, ((0, 0), (1, 0), (1, 0)))
        information = information[:, None]
        return TableScores(
            cells / information[:, None], -with_x / information, -with_y / information
        )


def in_fishers_z(rho: Floats, value: Floats, slope: Floats, information: Floats) -> Floats:
    """`Terms`, from a log-likelihood with its slope and information in rho."""
    rate = (1 - rho) * (1 + rho)
    return np.array([value, rate * slope, rate * (rate * information + 2 * rho * slope)])


def _corner_masses(at: Corners, log_p: Floats) -> Iterator[tuple[slice, slice, Floats]]:
    """For the cells on each side of the inner corners: the signed density there, over p."""
    for rows in (_BEFORE, _AFTER):
        for columns in (_BEFORE, _AFTER):
            mass = np.exp(at.log_density - log_p[:, rows, columns])
            yield rows, columns, mass if rows == columns else -mass


def _times_threshold_scores(
    values: Floats, log_p: Floats, cuts_x: Floats, cuts_y: Floats, rho: Floats
) -> Floats:
    """The sum over cells of values (m, R, C) times the cell's score in each row threshold."""
    r, x = rho[:, None, None], cuts_x[:, :, None]
    ends = padded(residual(cuts_y[:, None, :], x, r) / np.sqrt((1 - r) * (1 + r)))
    given = interval(LINKS["probit"], ends[..., :-1], ends[..., 1:]).log_p
    log_edge = given - (x * x + math.log(2 * math.pi)) / 2
    below, above = (
        np.einsum("mrc,mrc->mr", values[:, rows], np.exp(log_edge - log_p[:, rows]))
        for rows in (_BEFORE, _AFTER)
    )
    return below - above
