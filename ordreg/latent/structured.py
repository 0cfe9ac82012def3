"""Moment models with a structure for the covariances, and free or shared means and thresholds.

Correlations and twin models are of this kind. The parameters are those of the structure, then the
slopes, the continuous variables' means, and the free thresholds.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from ordreg.latent.moment_model import MomentModel, NormalMoments
from ordreg.numerics.affine import affine_at
from ordreg.numerics.arrays import Floats, Ints


class CovarianceStructure(ABC):
    """Each group's covariance matrix, as a function of the first k parameters."""

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    def is_affine(self) -> bool:
        return False

    @abstractmethod
    def at(self, point: Floats) -> Floats:
        """The matrices (groups, p, p)."""

    @abstractmethod
    def jacobian(self, point: Floats) -> Floats:
        """(groups, p, p, k)."""

    @abstractmethod
    def curvature(self, point: Floats, slopes: Floats) -> Floats:
        """As in `MomentModel.curvature`, for slopes (groups, p, p) in the matrices."""


@dataclass(frozen=True, eq=False)
class AffineStructure(CovarianceStructure):
    matrices: Floats  # affine (groups, p, p, 1 + k)

    @property
    def size(self) -> int:
        return self.matrices.shape[-1] - 1

    @property
    def is_affine(self) -> bool:
        return True

    def at(self, point: Floats) -> Floats:
        return affine_at(self.matrices, point)

    def jacobian(self, point: Floats) -> Floats:
        return self.matrices[..., 1:]

    def curvature(self, point: Floats, slopes: Floats) -> Floats:
        return np.zeros((self.size, self.size))

    def nearest(self, matrices: Floats) -> Floats:
        """The parameters whose matrices are closest to these, by least squares."""
        flat = self.matrices.reshape(-1, 1 + self.size)
        slopes, gap = flat[:, 1:], matrices.ravel() - flat[:, 0]
        return np.asarray(np.linalg.solve(slopes.T @ slopes, slopes.T @ gap), dtype=float)


def free_entries(n_ordinal: int, n_variables: int) -> tuple[Ints, Ints]:
    """The rows and columns of the covariances above the diagonal, then of continuous variances."""
    first, second = np.triu_indices(n_variables, 1)
    continuous = np.arange(n_ordinal, n_variables)
    return np.concatenate([first, continuous]), np.concatenate([second, continuous])


def unstructured(n_ordinal: int, n_continuous: int = 0, n_groups: int = 1) -> Floats:
    """Affine matrices in which each of every group's `free_entries` is a parameter."""
    size = n_ordinal + n_continuous
    first, second = free_entries(n_ordinal, size)
    matrices = np.zeros((n_groups, size, size, 1 + n_groups * len(first)))
    matrices[:, range(n_ordinal), range(n_ordinal), 0] = 1
    for group in range(n_groups):
        own = 1 + group * len(first) + np.arange(len(first))
        matrices[group, first, second, own] = matrices[group, second, first, own] = 1
    return matrices


@dataclass(frozen=True, eq=False)
class Thresholds:
    """Where each threshold is found among the free ones, followed by the constants."""

    levels: tuple[int, ...]  # of each ordinal variable
    place: Ints  # (groups or 1, thresholds)
    constants: Floats
    ordered: tuple[slice, ...]  # the free ones, in runs that increase

    @classmethod
    def of(cls, sets: Sequence[int | Floats], set_of: Sequence[int]) -> "Thresholds":
        """For one group, from sets of thresholds and the set that each variable has.

        A set is a number of free thresholds, or the values of fixed ones.
        """
        n_free = sum(one for one in sets if isinstance(one, int))
        constants: list[float] = []
        places, ordered, next_free = [], [], 0
        for one in sets:
            if isinstance(one, int):
                places.append(range(next_free, next_free + one))
                ordered.append(slice(next_free, next_free + one))
                next_free += one
            else:
                places.append(range(n_free + len(constants), n_free + len(constants) + len(one)))
                constants.extend(one)
        place = np.array([[at for k in set_of for at in places[k]]], dtype=np.intp)
        levels = tuple(len(places[k]) + 1 for k in set_of)
        return cls(levels, place, np.array(constants), tuple(ordered))

    @property
    def n_free(self) -> int:
        return self.ordered[-1].stop if self.ordered else 0


S = TypeVar("S", bound=CovarianceStructure)


@dataclass(frozen=True, eq=False)
class StructuredModel(MomentModel, Generic[S]):
    """Places count from 0 among the parameters of their own kind. A place of -1 holds a zero."""

    structure: S
    thresholds: Thresholds
    mean_place: Ints  # (groups or 1, p)
    slope_place: Ints  # (p, q)

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", self.thresholds.levels)

    @classmethod
    def without_covariates(
        cls, structure: S, thresholds: Thresholds, n_continuous: int = 0
    ) -> "StructuredModel[S]":
        """One group, in which each continuous variable has a mean of its own."""
        means = np.array([[*[-1] * len(thresholds.levels), *range(n_continuous)]])
        return cls(structure, thresholds, means, np.empty((means.size, 0), dtype=np.intp))

    @cached_property
    def slope_span(self) -> slice:
        start = self.structure.size
        return slice(start, start + 1 + int(self.slope_place.max(initial=-1)))

    @cached_property
    def mean_span(self) -> slice:
        return slice(self.slope_span.stop, self.slope_span.stop + 1 + int(self.mean_place.max()))

    @cached_property
    def threshold_span(self) -> slice:
        return slice(self.mean_span.stop, self.mean_span.stop + self.thresholds.n_free)

    @property
    def size(self) -> int:
        return self.threshold_span.stop

    @property
    def is_affine(self) -> bool:
        return self.structure.is_affine

    @property
    def ordered(self) -> list[slice]:
        shift = self.threshold_span.start
        return [slice(run.start + shift, run.stop + shift) for run in self.thresholds.ordered]

    @cached_property
    def _positions(self) -> tuple[Ints, Ints, Ints]:
        """Of means, slopes and thresholds in a point, followed by constants and a zero."""
        return (
            np.where(self.mean_place < 0, -1, self.mean_place + self.mean_span.start),
            np.where(self.slope_place < 0, -1, self.slope_place + self.slope_span.start)[None],
            self.thresholds.place + self.threshold_span.start,
        )

    def moments(self, point: Floats) -> NormalMoments:
        values = np.concatenate([point, self.thresholds.constants, [0.0]])
        means, slopes, cuts = self._positions
        return NormalMoments(self.structure.at(point), values[means], values[slopes], values[cuts])

    def jacobian(self, point: Floats) -> NormalMoments:
        if self.is_affine:
            return self._constant_jacobian
        return NormalMoments(self._covariance_jacobian(point), *self._picks)

    @cached_property
    def _constant_jacobian(self) -> NormalMoments:
        return NormalMoments(self._covariance_jacobian(np.zeros(self.size)), *self._picks)

    @cached_property
    def _picks(self) -> list[Floats]:
        """The Jacobians of the means, slopes and thresholds."""
        return [(at[..., None] == np.arange(self.size)).astype(float) for at in self._positions]

    def _covariance_jacobian(self, point: Floats) -> Floats:
        own = self.structure.jacobian(point)
        jacobian = np.zeros((*own.shape[:3], self.size))
        jacobian[..., : self.structure.size] = own
        return jacobian

    def curvature(self, point: Floats, slopes: NormalMoments) -> Floats:
        k, total = self.structure.size, np.zeros((self.size, self.size))
        total[:k, :k] = self.structure.curvature(point[:k], slopes.covariance)
        return total
