"""Maximise the joint normal likelihood over positive definite matrices.

No step leaves those matrices. Where the likelihood keeps rising toward a singular one, a fading
multiple of the log determinant is added to it, so that the solver approaches along the centre
instead of jamming against the edge.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from ordreg.latent.patterns import Patterns, log_likelihood, plan_patterns
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation, Optimum, maximize
from ordreg.numerics.normal.rectangle import LARGEST_EXACT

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
class JointModel:
    """The search, for data whose continuous variables are on unit scales."""

    data: Patterns
    tick: Callable[[float], object] = float  # hears of each share of a pass over the patterns
    effort: float = 1.0  # multiplies the lattice points
    held: tuple[int, ...] = ()  # parameters that stay at their start

    @cached_property
    def exact(self) -> bool:
        """Whether no row needs the lattice rule."""
        return bool((self.data.codes >= 0).sum(axis=1).max() <= LARGEST_EXACT)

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
        points = self.points(_FOR_VALUE)
        return float(log_likelihood(self.data, point, 0, None, points, self.tick)[0])

    def hessian(self, point: Floats) -> Floats:
        return log_likelihood(self.data, point, 2, None, self.points(_FOR_HESSIAN), self.tick)[2]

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
        from scipy.optimize import brentq

        data, (first, second) = self.data, self.data.entries
        own = np.flatnonzero(np.isin(first, (i, j)) & np.isin(second, (i, j)))
        model = replace(self, held=tuple(data.means.stop + own))
        sigma = data.covariance(fit.point)
        scale, sign = np.sqrt(sigma[i, i] * sigma[j, j]), np.sign(sigma[i, j])
        # Every matrix between this one and the estimate is positive definite.
        far = np.diag(sigma.diagonal())
        far[i, j] = far[j, i] = -0.99 * sign * scale

        def excess(share: float) -> float:
            start = data.with_covariance(fit.point, sigma + share * (far - sigma))
            return model.fit(start).llf - (fit.llf - drop) if share else drop

        share = 1.0 if excess(1.0) > 0 else brentq(excess, 0, 1, xtol=1e-6)
        return float((sigma + share * (far - sigma))[i, j] / scale if share < 1 else -sign)

    def _least(self, point: Floats) -> float:
        return float(np.linalg.eigvalsh(self.data.covariance(point))[0])

    def _interior(self, start: Floats) -> JointFit | None:
        """An ordinary maximum, if there is one not much nearer to singular than `start`."""
        top = self._climb(start, 0.0, max(self._least(start) / 30, _LEAST_EIGENVALUE))
        factor = top.cholesky
        if factor and not self.exact:
            factor = self._information(self.hessian(top.point)).cholesky()
        if factor is None:
            return None
        covariance = factor.inverse()
        # On a plateau the solver stops for want of slope, a tiny part of an error from the edge.
        near = edge_distances(self.data, top.point, covariance).min() < (
            1e-3 if self.exact else 0.03
        )
        if near or covariance.diagonal()[self.data.means.stop :].max() > FLAT**2:
            return None
        llf = top.value if self.exact else self.value(top.point)
        return JointFit(top.point, llf, covariance, 0.0)

    def _off_plateau(self, fit: JointFit) -> JointFit:
        """Go on to the edge if the likelihood is level up to it, as empty cells make it."""
        if self.held or not self.exact:
            return fit
        sigma = self.data.covariance(fit.point)
        values, vectors = np.linalg.eigh(sigma)
        edge = sigma - (values[0] - _LEAST_EIGENVALUE) * np.outer(vectors[:, 0], vectors[:, 0])
        scale = np.sqrt(sigma.diagonal() / edge.diagonal())
        point = self.data.with_covariance(fit.point, edge * np.outer(scale, scale))
        llf = self.value(point)
        return replace(fit, point=point, llf=llf) if llf > fit.llf - 1e-6 else fit

    def _climb(self, point: Floats, barrier: float, floor: float) -> Optimum:
        """Maximise among matrices whose eigenvalues are above `floor`."""
        solve = partial(maximize, ordered=self.data.ordered)
        if self.exact:
            likelihood = partial(log_likelihood, self.data, order=2, tick=self.tick)
            objective = partial(self._evaluate, likelihood, barrier, floor)
            return solve(objective, point, tolerance=1e-12, max_iterations=60 if barrier else 15)
        for _ in range(4 if barrier else 2):
            objective = partial(self._evaluate, _Secant(self, point), barrier, floor)
            top = solve(objective, point, tolerance=1e-6, max_iterations=15)
            point = top.point
            if top.converged:
                break
        return top

    def _evaluate(
        self, likelihood: Callable[[Floats], list[Floats]], barrier: float, floor: float, at: Floats
    ) -> Evaluation:
        data, sigma = self.data, self.data.covariance(at)
        values = np.linalg.eigvalsh(sigma)
        if not values[0] > floor:
            return OUTSIDE
        value, gradient, hessian = (part.copy() for part in likelihood(at))
        if barrier:
            inverse, entries = np.linalg.inv(sigma).astype(float), slice(data.means.stop, None)
            value += barrier * np.log(values).sum()
            gradient[entries] += barrier * data.by_entry(inverse)
            hessian[entries, entries] -= barrier * data.by_entries(inverse, inverse)
        gradient[list(self.held)] = 0
        return Evaluation(float(value), gradient, self._information(hessian))

    def _information(self, hessian: Floats) -> Information:
        matrix, held = -hessian, list(self.held)
        matrix[held] = matrix[:, held] = 0
        matrix[held, held] = 1
        return Information.dense(matrix)


def edge_distances(data: Patterns, point: Floats, covariance: Floats) -> Floats:
    """Each eigenvalue of the matrix, from the least, in units of its standard error."""
    values, vectors = np.linalg.eigh(data.covariance(point))
    entries = slice(data.means.stop, None)
    slopes = data.by_entry(np.einsum("ik,jk->kij", vectors, vectors))
    variances = (slopes @ covariance[entries, entries] * slopes).sum(axis=1)
    return values / np.sqrt(np.maximum(variances, 1e-300))


class _Secant:
    """The lattice likelihood under one plan. Its costly Hessian is found once, then updated."""

    def __init__(self, model: JointModel, start: Floats) -> None:
        self.model, self.plan = model, plan_patterns(model.data, start)
        self.points, self.hessian = model.points(_FOR_GRADIENT), model.hessian(start)
        self.last: tuple[Floats, Floats] | None = None

    def __call__(self, point: Floats) -> list[Floats]:
        data, tick = self.model.data, self.model.tick
        value, gradient = log_likelihood(data, point, 1, self.plan, self.points, tick)
        if self.last:
            # The symmetric rank-one update, which allows a Hessian that is not definite.
            step = point - self.last[0]
            miss = gradient - self.last[1] - self.hessian @ step
            if abs(miss @ step) > 1e-2 * np.linalg.norm(miss) * np.linalg.norm(step):
                self.hessian = self.hessian + np.outer(miss, miss) / (miss @ step)
        self.last = point, gradient
        return [value, gradient, self.hessian]
