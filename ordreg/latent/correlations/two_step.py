"""Many correlations at once, each maximised alone with its thresholds held fixed.

The search is in Fisher's z = atanh(rho), where +-inf stands for a boundary. Errors come from
influence values: the change in an estimate, thresholds and all, that one more row would make.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from ordreg.errors import ConvergenceError
from ordreg.latent.margins import level_means
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.information import Information
from ordreg.numerics.links import LINKS
from ordreg.numerics.newton import Evaluation, maximize
from ordreg.numerics.normal.bivariate import corners, log_cells, padded, with_derivatives

# 1 - |rho| is 8e-11 here. Much farther out, rho has too few digits left to search in.
FARTHEST_Z = 12.0
# Longer steps can jump over a maximum, onto the plateau that an empty cell makes near +-1.
LONGEST_STEP = 0.5
# Less information than this in z, where the slope vanishes, is that plateau.
FLAT = 1e-7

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
    boundary = (np.abs(final) > FARTHEST_Z) | (np.abs(state[2]) < FLAT)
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
        before, after = slice(None, -1), slice(1, None)
        for rows in (before, after):
            for columns in (before, after):
                mass = np.exp(at.log_density - log_p[:, rows, columns])
                mass *= 1 if rows == columns else -1
                score[:, rows, columns] += mass
                second[:, rows, columns] += mass * at.slope_rho
        value, slope, information = (
            np.einsum("mrc,mrc->m", counts, part) for part in (log_p, score, score**2 - second)
        )
        rate = (1 - rho) * (1 + rho)
        return np.array([value, rate * slope, rate * (rate * information + 2 * rho * slope)])

    def scores(self, z: Floats) -> TableScores:
        size, rows, columns = self.counts.shape
        rho = np.tanh(np.where(np.isinf(z), 0.0, z))
        seen = self.counts > 0
        m, i, j = np.nonzero(seen)
        x = padded(self.cuts_x)[m[:, None], np.column_stack([i, i + 1])]
        y = padded(self.cuts_y)[m[:, None], np.column_stack([j, j + 1])]
        cells = with_derivatives(x, y, rho[m], log_cells(self.cuts_x, self.cuts_y, rho, seen)[seen])
        second = np.zeros((5, *seen.shape))
        second[:, seen] = cells.hessian[:, 4].T * self.counts[seen]
        information = np.where(np.isinf(z), np.nan, -second[4].sum((1, 2)))[:, None]
        score = np.zeros((size, rows + 1, columns + 1))
        score[m, i + 1, j + 1] = cells.gradient[:, 4]
        return TableScores(
            score / information[:, None],
            (second[0, :, 1:] + second[1, :, :-1]).sum(2) / information,
            (second[2, :, :, 1:] + second[3, :, :, :-1]).sum(1) / information,
        )
