"""The maximum of a twin likelihood, inside the admissible region or on its boundary.

For one ordinal trait in pairs the region is a polygon, and its edges and corners are fitted
exactly. Otherwise it is bounded by cones of semidefinite matrices. Paths keep the components inside
theirs, and a vanishing log barrier leads to a family's matrix that is singular.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ordreg.core.objective import Objective, WithBarrier
from ordreg.latent.likelihood import FullInformation
from ordreg.latent.structured import StructuredModel
from ordreg.latent.twins.components import ZERO, Components, LinearComponents
from ordreg.latent.twins.paths import Paths, Roots, admissible
from ordreg.latent.twins.rivals import Entries, rival_starts, screened_starts
from ordreg.latent.twins.structure import SLACK, FamilyStructure
from ordreg.numerics.affine import affine_at, lowest_eigenvalue
from ordreg.numerics.arrays import Floats
from ordreg.numerics.complex_step import slopes_along
from ordreg.numerics.newton import Evaluation, Optimum
from ordreg.numerics.saddles import among_saddles
from ordreg.sampling.variance import VarianceMethod

if TYPE_CHECKING:
    from ordreg.latent.least_squares import LeastSquaresFit

# Toward an empty cell the likelihood flattens so fast that Newton's method stops short of the
# boundary. It leaves a correlation with a variance far above this.
PLATEAU_VARIANCE = 1e4
_BARRIERS = (1.0, 3e-2, 1e-3, 1e-5, 1e-7)
_FLOOR = 1e-4  # the least eigenvalue of a family's matrix behind the barrier
# In squared standard errors, before a last step. Near a bound a variance may be the fourth power of
# a parameter, where Newton's method is slow.
_TOLERANCE = 1e-10

TwinModel = StructuredModel[FamilyStructure]
OfComponents = Callable[[Floats], Floats]
"""A function of a stack of components (..., M, B, B), which may be complex."""


class Derived(NamedTuple):
    """Functions of a fit's parameters."""

    values: Floats  # (m,)
    jacobian: Floats  # (m, parameters)


@dataclass(frozen=True, eq=False)
class TwinLikelihood(FullInformation):
    model: TwinModel

    @property
    def structure(self) -> FamilyStructure:
        return self.model.structure

    def evaluate(self, point: Floats) -> Evaluation:
        here = super().evaluate(point)
        return here if self.structure.is_affine else among_saddles(here)

    def with_structure(self, structure: FamilyStructure) -> "TwinLikelihood":
        return replace(self, model=replace(self.model, structure=structure))

    def with_components(self, components: Components) -> "TwinLikelihood":
        return self.with_structure(replace(self.structure, components=components))


@dataclass(frozen=True, eq=False)
class TwinMaximum:
    """A maximum. On a boundary, `model` may have other components than were asked for."""

    model: TwinModel
    point: Floats
    value: float  # of the standardised traits; NaN for least squares
    covariance: Floats
    singular: bool = False  # a family's matrix is on the boundary, as with a correlation of 1
    on_bound: bool = False  # a component is held back at zero
    variance: VarianceMethod = field(default_factory=VarianceMethod)
    least_squares: "LeastSquaresFit | None" = None

    @property
    def structure(self) -> FamilyStructure:
        return self.model.structure

    @property
    def component_params(self) -> Floats:
        """The components' parameters."""
        return self.point[: self.structure.size]

    @property
    def location_params(self) -> Floats:
        """The slopes, means and free thresholds."""
        return self.point[self.structure.size :]

    @cached_property
    def components(self) -> Floats:
        """The matrices (M, B, B), with those that have reached a bound put exactly on it."""
        values = self.structure.components.at(self.component_params)
        if self.on_bound and isinstance(self.structure.components, LinearComponents | Roots):
            sizes, axes = np.linalg.eigh(values[:-1])
            excess = (axes * np.where(sizes < ZERO, sizes, 0)[:, None]) @ axes.swapaxes(1, 2)
            values += np.concatenate([-excess, excess.sum(axis=0, keepdims=True)])
        elif self.on_bound:
            kept = np.einsum("mii->mi", values) >= ZERO
            values *= kept[:, :, None] & kept[:, None, :]
        return values.round(10) + 0.0 if self.singular or self.on_bound else values

    @cached_property
    def component_slopes(self) -> Floats:
        """The matrices' derivatives (M, B, B, k) in their own parameters."""
        slopes = self.structure.components.slopes(self.component_params)
        if self.on_bound and not isinstance(self.structure.components, LinearComponents | Roots):
            return slopes * (self.components != 0)[..., None]
        return slopes

    def derived(self, function: OfComponents, at: Floats | None = None) -> Derived:
        """A function of the components, flattened. It may be taken `at` other values of them."""
        at = self.components if at is None else at
        directions = np.moveaxis(self.component_slopes, -1, 0)
        with np.errstate(all="ignore"):
            return self.padded(function(at), slopes_along(function, at, directions))

    def padded(self, values: Floats, slopes: Floats) -> Derived:
        """From slopes in the components' parameters alone."""
        jacobian = np.zeros((values.size, len(self.point)))
        jacobian[:, : len(self.component_params)] = slopes.reshape(
            values.size, len(self.component_params)
        )
        jacobian[~(np.abs(jacobian) > 1e-13)] = 0
        return Derived(values.ravel(), jacobian)

    def errors(self, jacobian: Floats) -> Floats:
        """Standard errors, which are NaN for what cannot move."""
        variance = ((jacobian @ self.covariance) * jacobian).sum(axis=-1)
        return np.sqrt(np.where(variance > 0, variance, np.nan))

    def largest_variance(self) -> float:
        """The largest sampling variance of any entry of a component."""
        k = len(self.component_params)
        slopes = self.structure.components.slopes(self.component_params)
        if self.structure.is_affine:
            return float(self.covariance.diagonal()[:k].max(initial=0))
        return float(((slopes @ self.covariance[:k, :k]) * slopes).sum(axis=-1).max())


def fit_paths(likelihood: TwinLikelihood, direct: Floats, rest: Floats) -> TwinMaximum | None:
    """Maximise over paths, from the direct components (M, T, T) of a neighbouring model."""
    paths = likelihood.structure.components
    assert isinstance(paths, Paths)
    own = paths.starts(admissible(direct))
    if len(own) == 1:
        top = likelihood.climb(np.concatenate([own[0], rest]), _TOLERANCE)
    else:
        top = _highest(likelihood, Entries.of(paths), own, direct, rest)
    fit = _ordinary_maximum(likelihood, top)
    return fit and replace(fit, on_bound=paths.on_bound(fit.component_params))


def _highest(
    likelihood: TwinLikelihood, entries: Entries, own: list[Floats], direct: Floats, rest: Floats
) -> Optimum:
    """The best maximum from several starts of the paths. If screening fails, all are climbed."""
    starts = [np.concatenate([start, rest]) for start in own]
    in_entries = likelihood.with_components(entries)
    if direct.shape != entries.affine.shape[:3]:
        # Direct components say nothing of sexes or a moderator, so those need a first climb.
        first, untried = starts[:1], starts[1:]
    elif screened := screened_starts(in_entries, entries, direct, rest, own):
        first, untried = screened, starts
    else:
        first, untried = starts, []

    def find_rivals(tops: Sequence[Optimum]) -> list[Floats]:
        rivals = rival_starts(in_entries, entries, tops, own)
        return untried if rivals is None else rivals

    return likelihood.climb(first[0], _TOLERANCE, 100, first[1:], find_rivals)


def fit_linear(
    likelihood: TwinLikelihood, guess: Floats, rest: Floats, interior: Floats | None = None
) -> TwinMaximum | None:
    """Maximise from families' matrices near `guess`; None if no maximum is found.

    `rest` starts the slopes, means and thresholds. `interior` holds admissible matrices to fall
    back toward. It is needed only if the structure cannot give unrelated traits with equal shares.
    """
    structure = likelihood.structure
    start = np.concatenate([_admissible(structure, guess, interior), rest])
    # A polygon's edges are found by how far the climb goes toward them, so it goes all the way.
    top = likelihood.climb(start, 1e-14 if structure.is_polygon else _TOLERANCE, 50)
    fit = free = _ordinary_maximum(likelihood, top)
    if free and structure.linear.least_bounded(free.point) >= -SLACK:
        return free
    if structure.is_polygon:
        fit = _on_polygon(likelihood, top, free is not None, rest)
    elif free and interior is None:
        fit = fit_paths(as_roots(likelihood), free.components, free.location_params)
    else:
        fit = None
    # For a polygon too: covariates can put kinks in the likelihood at a correlation of exactly 1.
    return fit or _by_barrier(likelihood, start)


def as_roots(likelihood: TwinLikelihood) -> TwinLikelihood:
    """A bounded model of correlated factors, with the components' square roots as parameters."""
    ordinal = tuple(size > 0 for size in likelihood.structure.sizes)
    return likelihood.with_components(Roots(likelihood.structure.components.letters, ordinal))


def _admissible(structure: FamilyStructure, guess: Floats, interior: Floats | None) -> Floats:
    """Parameters near the guess, drawn toward the centre until well clear of the boundary."""
    point = structure.nearest(guess)
    if _clearance(structure, point) > 0.01:
        return point
    if structure.is_polygon:
        centre = structure.vertices().mean(axis=0)
    elif interior is None:
        letters, eye = structure.components.letters or "E", np.eye(len(structure.sizes))
        equal = replace(structure, components=LinearComponents(letters, np.empty(0)))
        shares = np.broadcast_to(eye / len(letters), (len(letters), *eye.shape))
        centre = structure.nearest(equal.spread(shares[..., None])[..., 0])
    else:
        centre = structure.nearest(interior)
    for share in (0.95, 0.8, 0.5, 0.25):
        trial = centre + share * (point - centre)
        if _clearance(structure, trial) > min(0.01, _clearance(structure, centre) / 4):
            return trial
    return centre


def _clearance(structure: FamilyStructure, point: Floats) -> float:
    return min(lowest_eigenvalue(structure.at(point)), structure.linear.least_bounded(point))


def _ordinary_maximum(likelihood: TwinLikelihood, top: Optimum) -> TwinMaximum | None:
    """The end of a climb as a fit; None if it is on a plateau or at a singular matrix."""
    if top.cholesky is None:
        return None
    fit = TwinMaximum(likelihood.model, top.point, top.value, top.cholesky.inverse())
    structure = likelihood.structure
    if fit.largest_variance() > PLATEAU_VARIANCE:
        return None
    # A density falls away toward a singular matrix, so only ordinal traits can lead to one.
    clear = structure.is_polygon or not any(structure.sizes)
    return fit if clear or lowest_eigenvalue(structure.at(fit.point)) > _FLOOR else None


def _on_polygon(
    likelihood: TwinLikelihood, top: Optimum, regular: bool, rest: Floats
) -> TwinMaximum | None:
    """The best fit on the walls that the free climb crossed or may have been heading for."""
    structure, best = likelihood.structure, None
    walls, reached, n_edges = structure.walls(), structure.at(top.point), len(structure.edges())
    room = affine_at(walls, top.point)
    for i, wall in enumerate(walls):
        edge = i < n_edges
        if np.abs(wall[1:]).max(initial=0) < 1e-9 or (regular and not edge and room[i] >= 0):
            continue
        face = likelihood.with_structure(structure.fixing(wall, 0.0))
        if not len(vertices := face.structure.vertices()):
            continue
        if edge:
            centre, tails = vertices.mean(axis=0), (top.point[structure.size :], rest)
            if not any(_allows(face, np.concatenate([centre, tail])) for tail in tails):
                continue
        fit = fit_linear(face, reached, rest)
        if fit and (best is None or fit.value > best.value):
            best = replace(fit, singular=fit.singular or edge, on_bound=fit.on_bound or not edge)
    # An edge that falls short of an admissible point is not where the climb was going.
    is_admissible = structure.linear.least_bounded(top.point) >= -SLACK
    return None if best and is_admissible and best.value < top.value - 0.01 else best


def _allows(likelihood: TwinLikelihood, point: Floats) -> bool:
    """In a polygon: whether all pairs remain possible with correlations near +-1 made so."""
    rho = likelihood.structure.at(point)[likelihood.rows.group, 0, 1].round(9)
    return bool((likelihood.pair_probabilities(likelihood.rows, point, rho) > 0).all())


def _by_barrier(likelihood: TwinLikelihood, point: Floats) -> TwinMaximum | None:
    structure, fit = likelihood.structure, None
    floored = structure.matrices.copy()
    floored[..., 0] -= _FLOOR * np.eye(floored.shape[1])
    cones = [floored, structure.linear.bounds()]
    inner: Objective = likelihood if likelihood.exact else likelihood.planned(point)
    # The lattice cannot resolve a matrix nearer to singular than the third barrier leaves it.
    weights = _BARRIERS if likelihood.exact else _BARRIERS[:3]
    for weight, lighter in zip(weights, (*weights[1:], weights[-1]), strict=True):
        objective = WithBarrier(inner, cones, weight)
        top = objective.maximize(point, tolerance=weight / 20)
        if top.cholesky is None or not objective.allows(top.point):
            # Only rounding stops so light a barrier, and the one before is near enough.
            if weight > weights[-1]:
                return None
            break
        wall = objective.barrier(top.point)
        value = top.value - weight * wall.value
        fit = TwinMaximum(likelihood.model, top.point, value, top.cholesky.inverse())
        # The tangent to the path of maxima; a fresh Newton step would overshoot the wall.
        step = top.cholesky.solve((lighter - weight) * wall.gradient)
        trials = (top.point + 0.5**halvings * step for halvings in range(30))
        point = next(filter(objective.allows, trials), top.point)
    assert fit is not None
    on_bound = structure.linear.least_bounded(fit.point) < ZERO
    singular = lowest_eigenvalue(structure.at(fit.point)) < 2 * _FLOOR
    if singular and not any(structure.sizes):  # a density has no bound there
        return None
    value = fit.value if likelihood.exact else likelihood.value(fit.point)
    return replace(fit, value=value, singular=singular or not on_bound, on_bound=on_bound)
