"""Maximise the joint normal likelihood over positive definite matrices.

No step leaves those matrices. Where the likelihood keeps rising toward a singular one, a fading
multiple of the log determinant is added to it, so that the solver approaches along the centre
instead of jamming against the edge.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordreg.core.objective import Held, Objective, WithBarrier
from ordreg.latent.likelihood import FullInformation
from ordreg.latent.observations import Observations
from ordreg.latent.structured import (
    AffineStructure,
    StructuredModel,
    Thresholds,
    free_entries,
    unstructured,
)
from ordreg.numerics.affine import lowest_eigenvalue
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.information import Information
from ordreg.numerics.newton import Optimum
from ordreg.numerics.profile import find_crossing

_LEAST_EIGENVALUE = 1e-9
PLATEAU_ERROR = 3.0  # a correlation with such a standard error lies on a plateau of the likelihood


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

    data: Observations
    tick: Callable[[float], object] = float  # hears of each share of a pass over the rows
    effort: float = 1.0  # multiplies the lattice points
    held: tuple[int, ...] = ()  # parameters that stay at their start

    @cached_property
    def model(self) -> StructuredModel[AffineStructure]:
        """One group, whose every covariance, mean and threshold is a parameter."""
        levels, n_continuous = self.data.levels, self.data.values.shape[1]
        structure = AffineStructure(unstructured(len(levels), n_continuous))
        thresholds = Thresholds.of([count - 1 for count in levels], range(len(levels)))
        return StructuredModel.without_covariates(structure, thresholds, n_continuous)

    @cached_property
    def likelihood(self) -> FullInformation:
        return FullInformation(self.model, self.data, effort=self.effort, tick=self.tick)

    @property
    def exact(self) -> bool:
        return self.likelihood.exact

    @cached_property
    def entries(self) -> tuple[Ints, Ints]:
        """The row and column of each parameter of the covariance matrix."""
        return free_entries(len(self.data.levels), self.data.n_variables)

    def matrix(self, point: Floats) -> Floats:
        return self.model.structure.at(point)[0]

    def _with_matrix(self, point: Floats, matrix: Floats) -> Floats:
        """The same means and thresholds with another covariance matrix."""
        return np.concatenate([matrix[self.entries], point[self.model.structure.size :]])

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
            settled = self._lowest_eigenvalue(top.point) > 0.7 * self._lowest_eigenvalue(point)
            point, best = top.point, JointFit(top.point, np.nan, top.cholesky.inverse(), barrier)
            if barrier < 1 and settled and (fit := self._interior(point)):
                return fit
        if best is None:
            return JointFit(top.point, top.value, np.empty((0, 0)), 0.0, converged=False)
        return self._off_plateau(replace(best, llf=self.likelihood.value(point)))

    def profile_limit(self, fit: JointFit, i: int, j: int, drop: float) -> float:
        """Moving a correlation in from +1 or -1, where the profile has fallen by `drop`.

        The variances of the two variables stay as they were estimated.
        """
        first, second = self.entries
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
        k, (first, second) = self.model.structure.size, self.entries
        slopes = (vectors[first] * vectors[second]).T * np.where(first == second, 1, 2)
        variances = (slopes @ covariance[:k, :k] * slopes).sum(axis=1)
        return values / np.sqrt(np.maximum(variances, 1e-300))

    def _lowest_eigenvalue(self, point: Floats) -> float:
        return lowest_eigenvalue(self.matrix(point))

    def _interior(self, start: Floats) -> JointFit | None:
        """An ordinary maximum, if there is one not much nearer to singular than `start`."""
        top = self._climb(start, 0.0, max(self._lowest_eigenvalue(start) / 30, _LEAST_EIGENVALUE))
        factor = top.cholesky
        if factor and not self.exact:
            factor = (
                Information.dense(self.likelihood.information(top.point))
                .holding(np.array(self.held, dtype=int))
                .cholesky()
            )
        if factor is None:
            return None
        covariance = factor.inverse()
        # On a plateau the solver stops for want of slope, a tiny part of an error from the edge.
        near = self.edge_distances(top.point, covariance).min() < (1e-3 if self.exact else 0.03)
        if near or covariance.diagonal()[: self.model.structure.size].max() > PLATEAU_ERROR**2:
            return None
        llf = top.value if self.exact else self.likelihood.value(top.point)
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
        llf = self.likelihood.value(point)
        return replace(fit, point=point, llf=llf) if llf > fit.llf - 1e-6 else fit

    def _climb(self, point: Floats, barrier: float, floor: float) -> Optimum:
        """Maximise among matrices whose eigenvalues are above `floor`."""

        def fenced(likelihood: Objective) -> Objective:
            cones = [self.model.structure.matrices]
            return Held(WithBarrier(likelihood, cones, barrier, floor), self.held)

        if self.exact:
            return fenced(self.likelihood).maximize(point, 1e-12, 60 if barrier else 15)
        # A last step of a hundredth of a standard error ends well within the lattice's error.
        tolerance = 1e-6 if barrier else 1e-4
        for _ in range(4 if barrier else 2):
            top = fenced(self.likelihood.near(point)).maximize(point, tolerance, 15)
            point = top.point
            if top.converged:
                break
        return top
