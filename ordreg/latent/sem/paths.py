"""One group's path model, as a moment model (McArdle and McDonald's 1984 "RAM" form).

The observed variables and factors v satisfy v = A v + intercepts + B x + residuals, whose
covariance is S. With T = inv(I - A), they have the covariance T S T' given the covariates x.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ordreg.latent.least_squares import GroupByGroup, as_statistics
from ordreg.latent.moment_model import MomentModel, NormalMoments, Standardized
from ordreg.latent.sem.specification import Cell, SemSpecification, Variables
from ordreg.latent.statistic_layout import StatisticLayout
from ordreg.numerics.arrays import Floats, Ints


class Matrices(NamedTuple):
    """A group's entries in their places. A stack of points gives each a first axis."""

    paths: Floats  # A (v, v)
    residual: Floats  # S (v, v)
    intercepts: Floats  # (v,)
    slopes: Floats  # B (v, q)
    thresholds: Floats  # those of each ordinal variable in turn
    scales: Floats  # one over each ordinal variable's deviation, in the delta parameterization


class Solved(NamedTuple):
    """The moments of the observed variables and the factors, given the covariates."""

    matrices: Matrices  # with the residual variances that the delta parameterization implies
    total: Floats  # T
    covariance: Floats
    mean: Floats
    slopes: Floats

    def observed(self, p: int) -> NormalMoments:
        parts = self.covariance[:p, :p], self.mean[:p], self.slopes[:p], self.matrices.thresholds
        return NormalMoments(*(part[None] for part in parts))


@dataclass(frozen=True, eq=False)
class PathModel(MomentModel):
    variables: Variables
    cells: Sequence[Cell]
    fixed: Floats  # each cell's value, or zero if it is free
    parameter: Ints  # each cell's position in the point, or -1

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", self.variables.sample.levels)

    @cached_property
    def _indices(self) -> dict[str, tuple[Ints, Ints, Ints]]:
        """For each kind of cell: their positions, rows and columns."""
        kinds, rows, columns = map(np.array, zip(*self.cells, strict=True))
        found: dict[str, tuple[Ints, Ints, Ints]] = {}
        for kind in ("path", "covariance", "intercept", "slope", "threshold", "scale"):
            at = np.flatnonzero(kinds == kind)
            found[kind] = at, rows[at], columns[at]
        return found

    @cached_property
    def threshold_starts(self) -> Ints:
        return np.cumsum([0, *(count - 1 for count in self.levels)])

    def matrices(self, point: Floats) -> Matrices:
        stack, size = point.shape[:-1], len(self.variables.names)
        values = np.concatenate([point, np.zeros((*stack, 1))], axis=-1)[..., self.parameter]
        values += self.fixed
        shapes = [(size, size), (size, size), (size,), (size, self.variables.sample.x.shape[1])]
        shapes += [(self.threshold_starts[-1],), (len(self.levels),)]
        found = Matrices(*(np.zeros((*stack, *shape)) for shape in shapes))
        for kind, (at, rows, columns) in self._indices.items():
            own = values[..., at]
            match kind:
                case "path":
                    found.paths[..., rows, columns] = own
                case "covariance":
                    found.residual[..., rows, columns] = found.residual[..., columns, rows] = own
                case "intercept":
                    found.intercepts[..., rows] = own
                case "slope":
                    found.slopes[..., rows, columns] = own
                case "threshold":
                    found.thresholds[..., self.threshold_starts[rows] + columns] = own
                case "scale":
                    found.scales[..., rows] = own
        return found

    @property
    def _n_scaled(self) -> int:
        """How many variables have a total variance that is set, and a residual one that follows."""
        return len(self.levels) if self.variables.residual_variance is None else 0

    def solve(self, point: Floats) -> Solved:
        """All is NaN where feedback between variables has no solution."""
        given, n_scaled = self.matrices(point), self._n_scaled
        try:
            total = np.asarray(np.linalg.inv(np.eye(len(given.paths)) - given.paths), float)
            own = total[:n_scaled]
            rest = given.scales[:n_scaled] ** -2 - ((own @ given.residual) * own).sum(axis=1)
            scaled = np.arange(n_scaled)
            given.residual[scaled, scaled] = np.linalg.solve(own[:, :n_scaled] ** 2, rest)
        except np.linalg.LinAlgError:
            total = np.full(given.paths.shape, np.nan)
        covariance = total @ given.residual @ total.T
        return Solved(given, total, covariance, total @ given.intercepts, total @ given.slopes)

    def moments(self, point: Floats) -> NormalMoments:
        return self.solve(point).observed(self.variables.n_observed)

    @cached_property
    def _free(self) -> dict[str, tuple[Floats, Ints, Ints]]:
        """For each kind of free cell: which parameter each is (cells, k), its row and column."""
        found, every = {}, np.arange(self.parameter.max() + 1)
        for kind, (at, rows, columns) in self._indices.items():
            free = self.parameter[at] >= 0
            found[kind] = 1.0 * (self.parameter[at[free], None] == every), rows[free], columns[free]
        return found

    @cached_property
    def threshold_jacobian(self) -> Floats:
        which, rows, columns = self._free["threshold"]
        jacobian = np.zeros((self.threshold_starts[-1], which.shape[1]))
        jacobian[self.threshold_starts[rows] + columns] = which
        return jacobian

    @cached_property
    def structural(self) -> Ints:
        """The parameters that are anything but thresholds."""
        is_used = [own[0].any(axis=0) for kind, own in self._free.items() if kind != "threshold"]
        return np.flatnonzero(np.any(is_used, axis=0))

    def jacobian(self, point: Floats) -> NormalMoments:
        return self.jacobian_in(self.solve(point), slice(None))

    def jacobian_in(self, at: Solved, wanted: Ints | slice) -> NormalMoments:
        """The columns of some of the parameters."""
        total, (which, rows, columns) = at.total[: self.variables.n_observed], self._free["path"]
        mean = total[:, rows] * at.mean[columns] @ which[:, wanted]
        slopes = total[:, None, rows] * at.slopes[columns].T @ which[:, wanted]
        which, rows, _ = self._free["intercept"]
        mean += total[:, rows] @ which[:, wanted]
        which, rows, columns = self._free["slope"]
        slopes += total[:, None, rows] * np.eye(at.slopes.shape[1])[:, columns] @ which[:, wanted]
        covariance, thresholds = self._covariance_jacobian(at, wanted), self.threshold_jacobian
        return NormalMoments(
            covariance[None], mean[None], slopes[None], thresholds[None, :, wanted]
        )

    def _covariance_jacobian(self, at: Solved, wanted: Ints | slice) -> Floats:
        """A path or a covariance changes the matrix by u v' + v u', for two vectors u and v."""
        p, n_scaled = self.variables.n_observed, self._n_scaled
        total = at.total[:p]
        of_paths, targets, sources = self._free["path"]
        of_covariances, rows, columns = self._free["covariance"]
        of_scales, scaled, _ = self._free["scale"]
        none = np.zeros((p, len(scaled)))
        u = np.hstack([total[:, targets], total[:, rows] / (1 + (rows == columns)), none])
        v = np.hstack([at.covariance[:p, sources], total[:, columns], none])
        by_cell = u[:, None] * v
        by_cell = by_cell + by_cell.swapaxes(0, 1)
        if n_scaled:
            # The residual variances make up whatever else changes in the total ones.
            rest = -2 * (u * v)[:n_scaled]
            last = np.arange(-len(scaled), 0)
            rest[scaled, last] = -2 * at.matrices.scales[scaled] ** -3
            own = total[:, :n_scaled]
            by_cell += own[:, None] * own @ np.linalg.solve(own[:n_scaled] ** 2, rest)
        which = np.vstack([of_paths, of_covariances, of_scales])[:, wanted]
        return (by_cell.reshape(p * p, len(which)) @ which).reshape(p, p, which.shape[1])


@dataclass(frozen=True, eq=False)
class _Structural(MomentModel):
    """A path model at one point, with its Jacobian in the `structural` parameters alone."""

    model: PathModel
    at: Solved

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", self.model.levels)

    def moments(self, point: Floats) -> NormalMoments:
        return self.at.observed(self.model.variables.n_observed)

    def jacobian(self, point: Floats) -> NormalMoments:
        return self.model.jacobian_in(self.at, self.model.structural)


@dataclass(frozen=True, eq=False)
class PathModels(GroupByGroup):
    """Every group's path model."""

    models: Sequence[PathModel]

    @classmethod
    def of(cls, specification: SemSpecification) -> "PathModels":
        models, positions = [], []
        for at in specification.by_group:
            entries, parameter = [specification.entries[e] for e in at], specification.parameter[at]
            used = np.unique(parameter[parameter >= 0])
            own = np.where(parameter < 0, -1, used.searchsorted(parameter))
            fixed = np.array([entry.fixed or 0.0 for entry in entries])
            models.append(PathModel(specification.variables, [e.cell for e in entries], fixed, own))
            positions.append(used)
        return cls(models, positions)

    def group_jacobian(self, group: int, point: Floats, layout: StatisticLayout) -> Floats:
        """Most parameters are thresholds, whose columns need none of the costly general work."""
        model, own = self.models[group], point[self.positions[group]]
        at, jacobian = model.solve(own), np.zeros((layout.size, len(own)))
        deviations = np.sqrt(at.covariance.diagonal()[layout.threshold_owner, None])
        jacobian[layout.spans["thresholds"]] = model.threshold_jacobian / deviations
        structural = Standardized(_Structural(model, at)).jacobian(own)
        jacobian[:, model.structural] = as_statistics(structural, layout)
        return jacobian

    def solve(self, point: Floats) -> list[Solved]:
        return [m.solve(point[at]) for m, at in zip(self.models, self.positions, strict=True)]
