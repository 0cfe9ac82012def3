"""The maximum of a twin likelihood, inside the admissible region or on its boundary.

For one trait the region is a polygon, and its edges and corners are fitted exactly. For two it is
bounded by cones of semidefinite matrices, and a vanishing log barrier leads to them.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from ordreg.core.objective import WithBarrier
from ordreg.latent.twins.structure import TwinLikelihood, TwinStructure, variance_structure
from ordreg.numerics.affine import affine_at, lowest_eigenvalue
from ordreg.numerics.arrays import Floats
from ordreg.numerics.newton import Optimum
from ordreg.sampling.variance import VarianceMethod

# Toward an empty cell the likelihood flattens so fast that Newton's method stops short of the
# boundary. It leaves a correlation with a variance far above this.
FLAT = 1e4
_BARRIERS = (1.0, 3e-2, 1e-3, 1e-5, 1e-7)
_FLOOR = 1e-4  # the least eigenvalue of a correlation matrix behind the barrier
_ZERO = 1e-5  # a component's eigenvalue that the last barrier leaves below this is zero


@dataclass(frozen=True, eq=False)
class TwinMaximum:
    """A maximum. On an edge of the polygon, `likelihood` has that edge's structure."""

    likelihood: TwinLikelihood
    point: Floats
    value: float
    covariance: Floats
    singular: bool = False  # a correlation matrix is on the boundary, as with a correlation of 1
    on_bound: bool = False  # `bounded` holds a component back
    variance: VarianceMethod = field(default_factory=VarianceMethod)

    @property
    def structure(self) -> TwinStructure:
        return self.likelihood.structure

    @property
    def matrices(self) -> Floats:
        r = self.structure.at(self.point)
        return np.where(np.abs(r) > 1 - 1e-9, r.round(), r)

    @property
    def components(self) -> Floats:
        """The matrices (letters, T, T), with those that have reached a bound put exactly on it."""
        structure = self.structure
        values = affine_at(structure.components, self.point)
        if self.on_bound:
            sizes, axes = np.linalg.eigh(values[:-1])
            excess = (axes * np.where(sizes < _ZERO, sizes, 0)[:, None]) @ axes.swapaxes(1, 2)
            values += np.concatenate([-excess, excess.sum(axis=0, keepdims=True)])
        return values.round(10) + 0.0 if self.singular or self.on_bound else values

    @property
    def rest(self) -> Floats:
        """The slopes and the free thresholds."""
        return self.point[self.structure.size :]

    def errors(self, affine: Floats) -> Floats:
        """Standard errors of an affine array of the structure; NaN where it cannot move."""
        slopes, k = affine[..., 1:], self.structure.size
        variance = ((slopes @ self.covariance[:k, :k]) * slopes).sum(axis=-1)
        return np.sqrt(np.where(variance > 0, variance, np.nan))


def fit_twins(
    likelihood: TwinLikelihood, guess: Floats, rest: Floats, home: Floats | None = None
) -> TwinMaximum | None:
    """Maximise from correlation matrices near `guess`; None if no maximum is found.

    `rest` starts the slopes and thresholds. For two traits, `home` holds admissible matrices,
    if the default of unrelated traits with equal shares is not in the structure.
    """
    start = np.concatenate([_admissible(likelihood.structure, guess, home), rest])
    top = likelihood.maximize(start, max_iterations=50)
    free = _regular(likelihood, top)
    if free and likelihood.structure.within_bounds(free.point):
        return free
    if likelihood.structure.traits == 1 and (
        fit := _on_polygon(likelihood, top, free is not None, rest)
    ):
        return fit
    # For one trait too: covariates can put kinks in the likelihood at a correlation of exactly 1.
    return _by_barrier(likelihood, start)


def _admissible(structure: TwinStructure, guess: Floats, home: Floats | None) -> Floats:
    """Parameters near the guess, drawn toward the centre until well clear of the boundary."""
    point = structure.nearest(guess)
    if _clearance(structure, point) > 0.01:
        return point
    if structure.traits == 1:
        home = structure.centre()
    elif home is None:
        single = variance_structure(structure.letters or "ACE", 1, True)
        home = single.centre(structure.traits)
    centre = structure.nearest(home)
    for share in (0.95, 0.8, 0.5, 0.25):
        trial = centre + share * (point - centre)
        if _clearance(structure, trial) > min(0.01, _clearance(structure, centre) / 4):
            return trial
    return centre


def _clearance(structure: TwinStructure, point: Floats) -> float:
    stacks = structure.matrices, structure.bounds()
    return min(lowest_eigenvalue(affine_at(stack, point)) for stack in stacks)


def _regular(likelihood: TwinLikelihood, top: Optimum) -> TwinMaximum | None:
    if top.cholesky is None:
        return None
    covariance = top.cholesky.inverse()
    if covariance.diagonal()[: likelihood.structure.size].max(initial=0) > FLAT:
        return None
    fit = TwinMaximum(likelihood, top.point, top.value, covariance)
    return (
        fit
        if likelihood.structure.traits == 1 or lowest_eigenvalue(fit.matrices) > _FLOOR
        else None
    )


def _on_polygon(
    likelihood: TwinLikelihood, top: Optimum, regular: bool, rest: Floats
) -> TwinMaximum | None:
    """The best fit on the walls that the free climb crossed or may have been heading for."""
    structure, best = likelihood.structure, None
    walls, reached = structure.walls(), affine_at(structure.matrices, top.point)
    room = affine_at(walls, top.point)
    for i, wall in enumerate(walls):
        edge = i < 4
        if np.abs(wall[1:]).max(initial=0) < 1e-9 or (regular and not edge and room[i] >= 0):
            continue
        face = likelihood.with_structure(structure.fixing(wall, 0.0))
        if not len(face.structure.vertices()):
            continue
        if edge:
            centre = face.structure.nearest(face.structure.centre())
            tails = top.point[structure.size :], rest
            if not any(_allows(face, np.concatenate([centre, tail])) for tail in tails):
                continue
        fit = fit_twins(face, reached, rest)
        if fit and (best is None or fit.value > best.value):
            best = replace(fit, singular=fit.singular or edge, on_bound=fit.on_bound or not edge)
    # An edge that falls short of an admissible point is not where the climb was going.
    if best and structure.within_bounds(top.point) and best.value < top.value - 0.01:
        return None
    return best


def _allows(likelihood: TwinLikelihood, point: Floats) -> bool:
    """For one trait: whether all pairs remain possible with correlations near +-1 made so."""
    data = likelihood.rows
    rho = likelihood.structure.at(point)[data.group, 0, 1].round(9)
    return bool((likelihood.pair_probabilities(data, point, rho) > 0).all())


def _by_barrier(likelihood: TwinLikelihood, point: Floats) -> TwinMaximum | None:
    structure, fit = likelihood.structure, None
    floored = structure.matrices.copy()
    floored[..., 0] -= _FLOOR * np.eye(floored.shape[1])
    cones = [floored, structure.bounds()]
    for weight, lighter in zip(_BARRIERS, (*_BARRIERS[1:], _BARRIERS[-1]), strict=True):
        objective = WithBarrier(likelihood, cones, weight)
        top = objective.maximize(point, tolerance=weight / 20)
        if top.cholesky is None or not objective.allows(top.point):
            # Only rounding stops so light a barrier, and the one before is near enough.
            if weight > _BARRIERS[-1]:
                return None
            break
        wall = objective.barrier(top.point)
        fit = TwinMaximum(
            likelihood, top.point, top.value - weight * wall.value, top.cholesky.inverse()
        )
        # The tangent to the path of maxima; a fresh Newton step would overshoot the wall.
        step = top.cholesky.solve((lighter - weight) * wall.gradient)
        trials = (top.point + 0.5**halvings * step for halvings in range(30))
        point = next(filter(objective.allows, trials), top.point)
    assert fit is not None
    on_bound = lowest_eigenvalue(affine_at(structure.bounds(), fit.point)) < _ZERO
    singular = lowest_eigenvalue(fit.matrices) < 2 * _FLOOR
    return replace(fit, singular=singular or not on_bound, on_bound=on_bound)
