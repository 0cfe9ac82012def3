"""Maximise the joint normal likelihood over positive definite matrices.

No step leaves those matrices. Where the likelihood keeps rising toward a singular one, a fading
multiple of the log determinant is added to it, so that the solver approaches along the centre
instead of jamming against the edge.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordreg.core.objective import Held, Objective, Secant, WithBarrier
from ordreg.latent.affine_model import AffineModel, CovarianceStructure, Thresholds, unstructured
from ordreg.latent.likelihood import FullInformation
from ordreg.latent.patterns import PatternRows, Patterns
from ordreg.numerics.affine import lowest_eigenvalue
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.information import Information
from ordreg.numerics.newton import Optimum
from ordreg.numerics.normal.rectangle import LARGEST_EXACT
from ordreg.numerics.profile import find_crossing

_PRIMES = np.array([7, 13, 31, 61, 127, 251, 509, 1021, 2039, 4093, 8191, 16381, 32749, 65521])
# Lattice points for a pattern seen once. The errors of different patterns cancel, so these leave
# the estimates and their errors good to about a hundredth of a standard error.
_FOR_HESSIAN, _FOR_GRADIENT, _FOR_VALUE = 31, 251, 1021
# Small samples get more points and large ones down to a quarter, toward the work of so many rows.
_FEWEST_PATTERNS, _MOST_PATTERNS = 400, 8000
_LEAST_EIGENVALUE = 1e-9
FLAT = 3.0  # a correlation with such a standard error lies on a plateau of the likelihood


@dataclass(frozen=True)
class JointFit:
    """Where the search ended. Callers must look at `converged`."""

    point: Floats
    llf: float
    covariance: Floats  # the inverse of the observed information
    barrier: float  # the last multiple of the log determinant: zero at an ordinary maximum
    converged: bool = True


@dataclass(frozen=True)
class JointSearch:
    """The search, for data whose continuous variables are on unit scales."""

    data: Patterns
    tick: Callable[[float], object] = float  # hears of each share of a pass over the patterns
    effort: float = 1.0  # multiplies the lattice points
    held: tuple[int, ...] = ()  # parameters that stay at their start

    @cached_property
    def model(self) -> AffineModel:
        return free_model(self.data)

    @cached_property
    def exact(self) -> bool:
        """Whether no row needs the lattice rule."""
        return bool((self.data.codes >= 0).sum(axis=1).max() <= LARGEST_EXACT)

    @cached_property
    def _rows(self) -> PatternRows:
        moments = self.model.group_moments(0, self.data.levels)
        return PatternRows(self.data, moments, tick=self.tick)

    def matrix(self, point: Floats) -> Floats:
        return self.model.structure.at(point)[0]

    def _with_matrix(self, point: Floats, matrix: Floats) -> Floats:
        """The same means and thresholds with another covariance matrix."""
        return np.concatenate([matrix[self.data.entries], point[self.model.structure.size :]])

    def fit(self, start: Floats) -> JointFit:
        """Climb from a positive definite `start`."""
        if fit := self._interior(start):
            return fit
        point, best = start, None
        # The lattice cannot resolve a matrix nearer to singular than its last barrier leaves it.
        for barrier in 10.0 ** -np.arange(7 if self.exact else 3):
            top = self._climb(point, barrier, _LEAST_EIGENVALUE / 2)
            if top.cholesky is None:
                break
            settled = self._least(top.point) > 0.7 * self._least(point)
            point, best = top.point, JointFit(top.point, np.nan, top.cholesky.inverse(), barrier)
            if barrier < 1 and settled and (fit := self._interior(point)):
                return fit
        if best is None:
            return JointFit(top.point, top.value, np.empty((0, 0)), 0.0, converged=False)
        return self._off_plateau(replace(best, llf=self.value(point)))

    def value(self, point: Floats) -> float:
        """The log-likelihood, by the finest lattice."""
        rows = replace(self._rows, points=self.points(_FOR_VALUE))
        return float(rows.sums(self.model, point, 0)[0])

    def information(self, point: Floats) -> Floats:
        """The observed information, by the coarsest lattice."""
        return -replace(self._rows, points=self.points(_FOR_HESSIAN)).sums(self.model, point, 2)[2]

    def scores(self, point: Floats) -> Floats:
        """Each pattern's unweighted gradient."""
        return replace(self._rows, points=self.points(_FOR_GRADIENT)).scores(point)

    def points(self, single: int) -> Ints:
        """A pattern's error counts once for each of its rows, so common ones get more points."""
        root = np.sqrt(self.data.weights)
        work = np.clip(root.sum(), _FEWEST_PATTERNS, _MOST_PATTERNS)
        wanted = self.effort * single * np.maximum(root * work / root.sum(), 1 / 4)
        return _PRIMES[np.searchsorted(np.sqrt(_PRIMES[1:] * _PRIMES[:-1]), wanted)]

    def profile_limit(self, fit: JointFit, i: int, j: int, drop: float) -> float:
        """Moving a correlation in from +1 or -1, where the profile has fallen by `drop`.

        The variances of the two variables stay as they were estimated.
        """
        first, second = self.data.entries
        own = np.flatnonzero(np.isin(first, (i, j)) & np.isin(second, (i, j)))
        search, sigma = replace(self, held=tuple(own)), self.matrix(fit.point)
        scale, sign = np.sqrt(sigma[i, i] * sigma[j, j]), np.sign(sigma[i, j])
        # Every matrix between this one and the estimate is positive definite.
        far = np.diag(sigma.diagonal())
        far[i, j] = far[j, i] = -0.99 * sign * scale

        def excess(share: float) -> float:
            start = self._with_matrix(fit.point, sigma + share * (far - sigma))
            return fit.llf - drop - search.fit(start).llf if share else -drop

        share = find_crossing(excess, 0.0, 1.0, step=0.8)
        return float(-sign if share is None else (sigma + share * (far - sigma))[i, j] / scale)

    def edge_distances(self, point: Floats, covariance: Floats) -> Floats:
        """Each eigenvalue of the matrix, from the least, in units of its standard error."""
        values, vectors = np.linalg.eigh(self.matrix(point))
        k = self.model.structure.size
        slopes = self.data.by_entry(np.einsum("ik,jk->kij", vectors, vectors))
        variances = (slopes @ covariance[:k, :k] * slopes).sum(axis=1)
        return values / np.sqrt(np.maximum(variances, 1e-300))

    def _least(self, point: Floats) -> float:
        return lowest_eigenvalue(self.matrix(point))

    def _interior(self, start: Floats) -> JointFit | None:
        """An ordinary maximum, if there is one not much nearer to singular than `start`."""
        top = self._climb(start, 0.0, max(self._least(start) / 30, _LEAST_EIGENVALUE))
        factor = top.cholesky
        if factor and not self.exact:
            factor = (
                Information.dense(self.information(top.point))
                .holding(np.array(self.held, dtype=int))
                .cholesky()
            )
        if factor is None:
            return None
        covariance = factor.inverse()
        # On a plateau the solver stops for want of slope, a tiny part of an error from the edge.
        near = self.edge_distances(top.point, covariance).min() < (1e-3 if self.exact else 0.03)
        if near or covariance.diagonal()[: self.model.structure.size].max() > FLAT**2:
            return None
        llf = top.value if self.exact else self.value(top.point)
        return JointFit(top.point, llf, covariance, 0.0)

    def _off_plateau(self, fit: JointFit) -> JointFit:
        """Go on to the edge if the likelihood is level up to it, as empty cells make it."""
        if self.held or not self.exact:
            return fit
        sigma = self.matrix(fit.point)
        values, vectors = np.linalg.eigh(sigma)
        edge = sigma - (values[0] - _LEAST_EIGENVALUE) * np.outer(vectors[:, 0], vectors[:, 0])
        scale = np.sqrt(sigma.diagonal() / edge.diagonal())
        point = self._with_matrix(fit.point, edge * np.outer(scale, scale))
        llf = self.value(point)
        return replace(fit, point=point, llf=llf) if llf > fit.llf - 1e-6 else fit

    def _climb(self, point: Floats, barrier: float, floor: float) -> Optimum:
        """Maximise among matrices whose eigenvalues are above `floor`."""

        def fenced(likelihood: Objective) -> Objective:
            cones = [self.model.structure.matrices]
            return Held(WithBarrier(likelihood, cones, barrier, floor), self.held)

        if self.exact:
            likelihood = FullInformation(self.model, (self._rows,))
            return fenced(likelihood).maximize(point, 1e-12, 60 if barrier else 15)
        for _ in range(4 if barrier else 2):
            top = fenced(self._on_one_lattice(point)).maximize(point, 1e-6, 15)
            point = top.point
            if top.converged:
                break
        return top

    def _on_one_lattice(self, start: Floats) -> Objective:
        """The likelihood under one plan. Its costly information is found once, then updated."""
        rows = replace(self._rows.planned(start), points=self.points(_FOR_GRADIENT))

        def value_and_gradient(point: Floats) -> tuple[float, Floats]:
            value, gradient = rows.sums(self.model, point, 1)
            return float(value), gradient

        return Secant(value_and_gradient, self.information(start), self.model.ordered)


def free_model(data: Patterns) -> AffineModel:
    """One group, whose every covariance, mean and threshold is a parameter."""
    structure = CovarianceStructure(unstructured(len(data.levels), data.values.shape[1]))
    own_sets = np.arange(len(data.levels))[None]
    return AffineModel(structure, Thresholds.of([count - 1 for count in data.levels], own_sets))
