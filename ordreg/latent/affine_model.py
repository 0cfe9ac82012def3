"""From parameters to the covariances, means and thresholds of normal variables, group by group.

Polychoric correlations, correlation matrices and twin models differ only in this map, and share
one likelihood. The ordinal variables come first, each with a variance of one. The parameters are
those of the covariances, then the slopes, the continuous variables' means, and the free thresholds.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from ordreg.numerics.affine import affine_at
from ordreg.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class CovarianceStructure:
    """Each group's covariance matrix, as an affine function of k parameters."""

    matrices: Floats  # affine (groups, p, p, 1 + k)

    @property
    def size(self) -> int:
        return self.matrices.shape[-1] - 1

    def at(self, point: Floats) -> Floats:
        """The matrices (groups, p, p)."""
        return affine_at(self.matrices, point)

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

    place: Ints  # (groups, ordinal variables, most levels + 1): from -inf up to inf
    constants: Floats
    ordered: tuple[slice, ...]  # the free ones, in runs that increase

    @classmethod
    def of(cls, sets: Sequence[int | Floats], set_of: Ints) -> "Thresholds":
        """From sets of thresholds, and the set (groups, variables) that each variable has.

        A set is a number of free thresholds, or the values of fixed ones.
        """
        sizes = [one if isinstance(one, int) else len(one) for one in sets]
        n_free = sum(one for one in sets if isinstance(one, int))
        constants, ordered, next_free = [-np.inf, np.inf], [], 0
        places = np.full((len(sets), max(sizes, default=0) + 2), n_free + 1)
        places[:, 0] = n_free
        for row, one, size in zip(places, sets, sizes, strict=True):
            if isinstance(one, int):
                row[1 : size + 1] = next_free + np.arange(size)
                ordered.append(slice(next_free, next_free + size))
                next_free += size
            else:
                row[1 : size + 1] = n_free + len(constants) + np.arange(size)
                constants.extend(one)
        return cls(places[set_of], np.array(constants), tuple(ordered))

    @property
    def n_free(self) -> int:
        return self.ordered[-1].stop if self.ordered else 0


@dataclass(frozen=True, eq=False)
class Slopes:
    """The covariates' effects on the ordinal variables' latent means.

    A row may hold several people, such as twins, each with their own covariates.
    """

    n_covariates: int = 0
    person: tuple[int, ...] = ()  # whose covariates act on each variable
    trait: tuple[int, ...] = ()  # which set of slopes each variable has

    @property
    def size(self) -> int:
        return self.n_covariates * len(set(self.trait))


S = TypeVar("S", bound=CovarianceStructure, covariant=True)


@dataclass(frozen=True, eq=False)
class AffineModel(Generic[S]):
    structure: S
    thresholds: Thresholds
    slopes: Slopes = field(default_factory=Slopes)

    @property
    def n_ordinal(self) -> int:
        return self.thresholds.place.shape[1]

    @cached_property
    def slope_span(self) -> slice:
        return slice(self.structure.size, self.structure.size + self.slopes.size)

    @cached_property
    def threshold_span(self) -> slice:
        """The continuous variables' means lie between the slopes and these."""
        start = self.slope_span.stop + self.structure.matrices.shape[1] - self.n_ordinal
        return slice(start, start + self.thresholds.n_free)

    @property
    def size(self) -> int:
        return self.threshold_span.stop

    @property
    def ordered(self) -> list[slice]:
        shift = self.threshold_span.start
        return [slice(run.start + shift, run.stop + shift) for run in self.thresholds.ordered]

    @cached_property
    def entry_slopes(self) -> Floats:
        """The derivatives (groups, entries, k) of the `free_entries` in the structure."""
        first, second = free_entries(self.n_ordinal, self.structure.matrices.shape[1])
        return self.structure.matrices[:, first, second, 1:]

    def threshold_values(self, point: Floats) -> Floats:
        """The values that `Thresholds.place` points into."""
        return np.concatenate([point[self.threshold_span], self.thresholds.constants])

    def latent_means(self, point: Floats, x: Floats) -> Floats:
        """(n, ordinal variables), from covariates (n, people, covariates)."""
        by_trait = point[self.slope_span].reshape(-1, self.slopes.n_covariates)
        products = (x.reshape(-1, x.shape[2]) @ by_trait.T).reshape(*x.shape[:2], -1)
        return products[:, self.slopes.person, self.slopes.trait]

    def group_moments(self, group: int, levels: Sequence[int]) -> Floats:
        """A group's thresholds, continuous means and `free_entries`, as an affine array."""
        places = [self.thresholds.place[group, v, 1:count] for v, count in enumerate(levels)]
        own = np.concatenate([np.empty(0, dtype=int), *places])
        identity = np.eye(self.size, 1 + self.size, 1)
        constants = np.zeros((len(self.thresholds.constants), 1 + self.size))
        constants[:, 0] = self.thresholds.constants
        first, second = free_entries(self.n_ordinal, self.structure.matrices.shape[1])
        entries = self.structure.matrices[group, first, second]
        return np.vstack(
            [
                np.vstack([identity[self.threshold_span], constants])[own],
                identity[self.slope_span.stop : self.threshold_span.start],
                np.pad(entries, ((0, 0), (0, self.size - self.structure.size))),
            ]
        )
