"""Rows of many ordinal variables, or of ordinal and continuous ones, with gaps.

A row contributes the density of its observed continuous values, times the probability of its
ordinal answers' rectangle given those values. Derivatives are taken in the moments: the thresholds
of each ordinal variable, the continuous means, and the `free_entries` of the covariance.
Ordinal variables come first, with mean 0 and variance 1.

With K the inverse covariance of a row's observed continuous variables (zero elsewhere), x their
residuals and A = (I - Sigma K)[ordinal], the ordinal variables have mean Sigma K x and covariance
A Sigma A'. All derivatives follow from dK = -K dSigma K and dA = -A dSigma K.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ordreg.latent.affine_model import AffineModel, free_entries
from ordreg.latent.likelihood import Observations
from ordreg.numerics.affine import affine_at
from ordreg.numerics.arrays import Bools, Floats, Ints, chunks, sum_at
from ordreg.numerics.normal.rectangle import Rectangles, log_rectangles, plan_rectangles
from ordreg.numerics.normal.rectangle_lattice import Plan


@dataclass(frozen=True)
class Patterns:
    """Distinct rows and their counts, sorted so that rows with the same gaps lie together."""

    codes: Ints  # (n, d): levels from 0, and -1 where missing
    values: Floats  # (n, c): NaN where missing
    weights: Floats  # (n,)
    levels: tuple[int, ...]
    of_row: Ints | None = None  # the pattern of each row that was collected

    @classmethod
    def collect(
        cls, codes: Ints, values: Floats, weights: Floats, levels: tuple[int, ...]
    ) -> "Patterns":
        """Merge identical rows."""
        ranks = [np.unique(column, return_inverse=True)[1] for column in values.T]
        key = np.zeros(len(codes), dtype=np.int64)
        for digit in [*np.isnan(values).T, *(codes.T + np.int64(1)), *ranks]:
            base = int(digit.max()) + 1
            if (int(key.max()) + 1) * base >= 2**63:
                key = np.unique(key, return_inverse=True)[1]
            key = key * base + digit
        _, rows, inverse = np.unique(key, return_index=True, return_inverse=True)
        counts = sum_at(inverse, weights)
        return cls(codes[rows].astype(np.intp), values[rows], counts, levels, inverse)

    @property
    def size(self) -> int:
        """The number of variables."""
        return len(self.levels) + self.values.shape[1]

    @cached_property
    def ordered(self) -> list[slice]:
        """Where each ordinal variable's thresholds lie among the parameters."""
        ends = np.cumsum([0, *(k - 1 for k in self.levels)]).tolist()
        return [slice(*pair) for pair in pairwise(ends)]

    @cached_property
    def means(self) -> slice:
        """Where the means lie. Thresholds come before, and the covariance's entries after."""
        start = sum(self.levels) - len(self.levels)
        return slice(start, start + self.values.shape[1])

    @cached_property
    def entries(self) -> tuple[Ints, Ints]:
        """The row and column of each free entry of the covariance."""
        return free_entries(len(self.levels), self.size)

    @cached_property
    def cuts(self) -> Ints:
        """The positions (n, 2d) of each row's limits in (thresholds..., -inf, inf)."""
        above = self.codes + np.array([part.start for part in self.ordered], dtype=np.intp)
        top = (self.codes < 0) | (self.codes == np.array(self.levels) - 1)
        end = self.means.start
        return np.hstack([np.where(self.codes > 0, above - 1, end), np.where(top, end + 1, above)])

    def covariance(self, point: Floats) -> Floats:
        """The covariance matrix that the parameters hold."""
        matrix, (first, second) = np.eye(self.size), self.entries
        matrix[first, second] = matrix[second, first] = point[self.means.stop :]
        return matrix

    def by_entry(self, slope: Floats) -> Floats:
        """Slopes in the free entries, from those in every cell (..., p, p) of the matrix."""
        first, second = self.entries
        return (slope[..., first, second] + slope[..., second, first]) / (1 + (first == second))

    def by_entries(self, left: Floats, right: Floats) -> Floats:
        """The matrix of the form sum(tr(dSigma left dSigma right)), for stacks (g, p, p)."""
        p = self.size
        cells = (left.reshape(-1, p * p).T @ right.reshape(-1, p * p)).reshape(p, p, p, p)
        return self.by_entry(self.by_entry(cells.transpose(0, 2, 1, 3)).transpose(2, 0, 1))


@dataclass(frozen=True, eq=False)
class PatternRows(Observations):
    """The patterns of one group, with the settings of the lattice rule."""

    data: Patterns
    moments: Floats  # the model's `group_moments`
    plan: Plan | None = None
    points: Ints | None = None  # for each pattern
    tick: Callable[[float], object] = float  # hears of each share of the patterns that is done

    def planned(self, point: Floats) -> "PatternRows":
        """With the lattice rule's choices held as they are at this point."""
        return replace(self, plan=plan_patterns(self.data, affine_at(self.moments, point)))

    def sums(self, model: AffineModel, point: Floats, order: int) -> list[Floats]:
        moments, jacobian = affine_at(self.moments, point), self.moments[:, 1:]
        sums = log_likelihood(self.data, moments, order, self.plan, self.points, self.tick)
        if order:
            sums[1] = sums[1] @ jacobian
        if order == 2:
            jacobian = sparse.csr_array(jacobian) if len(point) > 150 else jacobian
            sums[2] = jacobian.T @ sums[2] @ jacobian
        return sums

    def scores(self, point: Floats) -> Floats:
        """The gradient (n, P) of each pattern's unweighted log-likelihood."""
        data, moments, parts = self.data, affine_at(self.moments, point), []
        for rows in _pieces(data, 2):
            given = _condition(data, moments, rows)
            points = None if self.points is None else self.points[rows]
            cell = log_rectangles(*given[-3:], 1, points=points)
            parts.append(_Chain(data, rows, given, cell).scores() @ self.moments[:, 1:])
        return np.vstack(parts)


class _Given(NamedTuple):
    """Some rows, conditioned on their continuous values. Groups share their gaps."""

    group: Ints  # (n,)
    starts: Ints  # (g,): each group's first row
    precision: Floats  # (g, p, p): K
    residual: Floats  # (g, d, p): A
    spread: Floats  # (g, d): conditional standard deviations
    pull: Floats  # (n, p): K x
    log_density: Floats  # (n,)
    lower: Floats  # (n, d), standardised
    upper: Floats
    correlation: Floats  # (n, d, d)


def _condition(data: Patterns, point: Floats, rows: slice) -> _Given:
    d, p, sigma = len(data.levels), data.size, data.covariance(point)
    x = data.values[rows] - point[data.means]
    seen: Bools = ~np.isnan(x)
    new = np.concatenate([[True], (seen[1:] != seen[:-1]).any(axis=1)])
    starts, group = np.flatnonzero(new), np.cumsum(new) - 1
    both = seen[starts, :, None] & seen[starts, None, :]
    observed = np.where(both, sigma[d:, d:], np.eye(p - d))
    precision = np.zeros((len(starts), p, p))
    precision[:, d:, d:] = np.linalg.inv(observed) * both
    x = np.where(seen, x, 0)
    pull = np.einsum("nij,nj->ni", precision[group, :, d:], x)
    constant = np.linalg.slogdet(observed)[1] + seen[starts].sum(axis=1) * np.log(2 * np.pi)
    log_density = -((x * pull[:, d:]).sum(axis=1) + constant[group]) / 2
    residual = np.eye(d, p) - sigma[:d] @ precision
    left = residual @ sigma[:, :d]
    spread = np.sqrt(np.diagonal(left, axis1=1, axis2=2))
    cuts = np.concatenate([point[: data.means.start], [-np.inf, np.inf]])[data.cuts[rows]]
    lower, upper = ((cut - pull @ sigma[:, :d]) / spread[group] for cut in np.hsplit(cuts, 2))
    correlation = (left / (spread[:, :, None] * spread[:, None, :]))[group]
    return _Given(
        group, starts, precision, residual, spread, pull, log_density, lower, upper, correlation
    )


def plan_patterns(data: Patterns, point: Floats) -> Plan:
    """The lattice rule's choices at this point."""
    plans = [plan_rectangles(*_condition(data, point, rows)[-3:]) for rows in _pieces(data, 1)]
    return Plan(*map(np.concatenate, zip(*plans, strict=True)))


def _pieces(data: Patterns, order: int) -> list[slice]:
    d, parameters = len(data.levels), data.means.stop + len(data.entries[0])
    width = data.size**2 + (order == 2) * parameters * d * (d + 3) // 2
    return list(chunks(len(data.weights), width, 2**20))


def log_likelihood(
    data: Patterns,
    point: Floats,
    order: int,
    plan: Plan | None = None,
    points: Ints | None = None,
    tick: Callable[[float], object] = float,
) -> list[Floats]:
    """The log-likelihood, and its derivatives up to `order`, at a positive definite covariance.

    `plan` and `points` are the lattice rule's, by row. `tick` hears of each share of rows done.
    """
    totals = [np.zeros((len(point),) * k) for k in range(order + 1)]
    for rows in _pieces(data, order):
        given = _condition(data, point, rows)
        cell = log_rectangles(
            *given[-3:],
            order,
            plan=plan and plan.take(rows),
            points=None if points is None else points[rows],
        )
        totals[0] += data.weights[rows] @ (given.log_density + cell.log_p)
        if not np.isfinite(totals[0]):
            break
        if order:
            chain = _Chain(data, rows, given, cell)
            totals[1] += chain.gradient()
        if order == 2:
            totals[2] += chain.hessian()
        tick(len(cell.log_p) / len(data.weights))
    return totals


class _Chain:
    """The chain rule from some rows' rectangles back to the parameters."""

    def __init__(self, data: Patterns, rows: slice, given: _Given, cell: Rectangles) -> None:
        self.data, self.rows, self.given, self.cell = data, rows, given, cell
        d, self.weights = len(data.levels), data.weights[rows, None]
        first, second = np.triu_indices(d, 1)
        # Each coordinate of a rectangle is a raw one divided by one or two spreads.
        eye = np.eye(d)
        self.powers = np.vstack([eye, eye, eye[first] + eye[second]])
        self.divisor = np.exp(np.log(given.spread) @ self.powers.T)[given.group]
        at = np.hstack([given.lower, given.upper, given.correlation[:, first, second]])
        self.at = np.where(np.isinf(at), 0, at)
        self.slope = self.weights * cell.gradient
        self.raw = raw = self.slope / self.divisor
        self.shrink = (self.slope * self.at) @ self.powers

        by_left = np.zeros((len(given.starts), d, d))
        by_left[:, first, second] = self._by_group(raw[:, 2 * d :])
        by_left[:, range(d), range(d)] = self._by_group(self.shrink) / (-2 * given.spread**2)
        by_centre = -(raw[:, :d] + raw[:, d : 2 * d])
        moved = np.einsum("nd,ndp->np", by_centre, given.residual[given.group])
        own = self.weights * given.pull
        self.total_precision = self._by_group(self.weights)[:, :, None] * given.precision
        self.by_mean = self._by_group(moved + own)
        self.by_sigma = (
            self._by_group((moved + own / 2)[:, :, None] * given.pull[:, None])
            + given.residual.transpose(0, 2, 1) @ by_left @ given.residual
            - self.total_precision / 2
        )

    def _by_group(self, values: Floats) -> Floats:
        return np.add.reduceat(values, self.given.starts)

    def gradient(self) -> Floats:
        data, d = self.data, len(self.data.levels)
        cuts, slopes = data.cuts[self.rows].ravel(), self.raw[:, : 2 * d].ravel()
        by_cut = np.bincount(cuts, slopes, data.means.start + 2)[:-2]
        by_entry = data.by_entry(self.by_sigma.sum(axis=0))
        return np.concatenate([by_cut, self.by_mean[:, d:].sum(axis=0), by_entry])

    def _standard_tangents(self) -> tuple[Floats, Floats]:
        """The slopes of the rectangles' own coordinates, and of the log spreads."""
        tangent, log_spread = _tangents(self.data, self.rows, self.given)
        tangent /= self.divisor[:, :, None]
        tangent -= self.at[:, :, None] * (self.powers @ log_spread)
        return tangent, log_spread

    def scores(self) -> Floats:
        data, pull = self.data, self.given.pull
        scores = np.einsum("nc,ncp->np", self.cell.gradient, self._standard_tangents()[0])
        scores[:, data.means] += pull[:, len(data.levels) :]
        by_sigma = pull[:, :, None] * pull[:, None] - self.given.precision[self.given.group]
        scores[:, data.means.stop :] += data.by_entry(by_sigma / 2)
        return scores

    def hessian(self) -> Floats:
        data, d, powers = self.data, len(self.data.levels), self.powers
        tangent, log_spread = self._standard_tangents()
        # The rectangle's own curvature, then that of standardising, then that of conditioning.
        total = _gram(tangent, (self.weights[:, :, None] * self.cell.hessian) @ tangent)
        spread = powers.T * self.slope[:, None]
        bend = 2 * np.eye(d) * self.shrink[:, None] - (spread * self.at[:, None]) @ powers
        total += _gram(log_spread, bend @ log_spread - 2 * spread @ tangent)
        means, entries, precision = data.means, slice(data.means.stop, None), self.given.precision
        paired = self.by_sigma + self.by_sigma.transpose(0, 2, 1) + self.total_precision / 2
        total[entries, entries] -= data.by_entries(precision, paired)
        mixed = np.tensordot(precision[:, d:], self.by_mean, (0, 0))
        total[means, entries] -= 2 * data.by_entry(mixed)
        total[means, means] -= self.total_precision[:, d:, d:].sum(axis=0)
        return (total + total.T) / 2


def _gram(left: Floats, right: Floats) -> Floats:
    return np.tensordot(left, right, ((0, 1), (0, 1)))


def _tangents(data: Patterns, rows: slice, given: _Given) -> tuple[Floats, Floats]:
    """Slopes in the parameters (last axis) of each row's conditional quantities.

    Returns those of the limits and covariances before standardising, and of the log spreads.
    """
    d, n, (i, j) = len(data.levels), len(given.group), data.entries
    first, second = np.triu_indices(d, 1)
    means, entries = data.means, slice(data.means.stop, None)
    half = 1 / (1 + (i == j))
    on_i, on_j = given.residual[:, :, i] * half, given.residual[:, :, j]
    tangent = np.zeros((n, 2 * d + len(first), means.stop + len(i)))
    centre = on_i[given.group] * given.pull[:, None, j]
    centre += on_j[given.group] * (half * given.pull[:, i])[:, None]
    for side in (slice(0, d), slice(d, 2 * d)):
        tangent[:, side, means] = -given.residual[given.group, :, d:]
        tangent[:, side, entries] = -centre
    row, limit = np.nonzero(data.cuts[rows] < means.start)
    tangent[row, limit, data.cuts[rows][row, limit]] = 1
    pairs = on_i[:, first] * on_j[:, second] + on_j[:, first] * on_i[:, second]
    tangent[:, 2 * d :, entries] = pairs[given.group]
    log_spread = np.zeros((n, d, tangent.shape[2]))
    log_spread[:, :, entries] = (on_i * on_j / given.spread[:, :, None] ** 2)[given.group]
    return tangent, log_spread
