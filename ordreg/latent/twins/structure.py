"""The covariance matrix of each kind of family, from the components and the relatives' kinship."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations

import numpy as np

from ordreg.latent.structured import AffineStructure, CovarianceStructure
from ordreg.latent.twins.components import Components, LinearComponents, relations
from ordreg.latent.twins.families import N_TWINS, FamilyVariables, Kinds, variables_for
from ordreg.numerics.affine import affine_at
from ordreg.numerics.arrays import Floats, Ints

# Stands for a correlation of 1, where the likelihood exists but its derivatives do not.
EDGE = 1 - 1e-12
SLACK = 1e-9
_LARGEST_POLYGON = 6  # parameters


@dataclass(frozen=True, eq=False)
class FamilyStructure(CovarianceStructure):
    components: Components
    kinds: Kinds
    sizes: tuple[int, ...]  # each trait's number of levels, or 0 if it is continuous

    @property
    def size(self) -> int:
        return self.components.size

    @property
    def is_affine(self) -> bool:
        return isinstance(self.components, LinearComponents)

    @cached_property
    def variables(self) -> FamilyVariables:
        return variables_for(self.sizes, self.kinds.sex.shape[1])

    @cached_property
    def _weights(self) -> Floats:
        return self.components.weights(self.kinds)

    @cached_property
    def _cells(self) -> tuple[Ints, Ints, Ints, Ints]:
        """The two people and the two traits of each entry of a family's matrix."""
        person, trait = self.variables
        return person[:, None], person, trait[:, None], trait

    def spread(self, matrices: Floats) -> Floats:
        """From components (M, B, B, k), or their slopes, to covariances (G, p, p, k)."""
        weights, n_traits, k = self._weights, len(self.sizes), matrices.shape[-1]
        width = weights.shape[-1]
        blocks = weights.reshape(-1, width) @ matrices.reshape(width, n_traits**2 * k)
        return blocks.reshape(*weights.shape[:3], n_traits, n_traits, k)[:, *self._cells]

    @cached_property
    def _errors(self) -> Floats:
        """The known variances of the scores' errors, as matrices."""
        person = self.variables.person
        return self.kinds.error[:, person, None] * np.eye(len(person))

    def at(self, point: Floats) -> Floats:
        if self.is_affine:
            return affine_at(self.matrices, point)
        with np.errstate(all="ignore"):
            matrices = self.components.at(point[: self.size])
        return self.spread(matrices[..., None])[..., 0] + self._errors

    def jacobian(self, point: Floats) -> Floats:
        if self.is_affine:
            return self.matrices[..., 1:]
        return self.spread(self.components.slopes(point[: self.size]))

    def curvature(self, point: Floats, slopes: Floats) -> Floats:
        weights, n_traits = self._weights, len(self.sizes)
        blocks = np.zeros((*weights.shape[:3], n_traits, n_traits))
        blocks[:, *self._cells] = slopes
        by_entry = weights.reshape(-1, weights.shape[-1]).T @ blocks.reshape(-1, n_traits**2)
        n_matrices = len(self.components.letters)
        side = math.isqrt(by_entry.size // n_matrices)
        return self.components.curvature(point, by_entry.reshape(n_matrices, side, side))

    def of_relatives(self, blocks: Floats) -> Floats:
        """The matrices (G, p, p) made of blocks (3, T, T): of MZ twins, DZ twins and one person."""
        first, second, *traits = self._cells
        return blocks[np.array([0, 1, 1, 2])[relations(self.kinds)[:, first, second]], *traits]

    # The rest is for components that are linear.

    @property
    def linear(self) -> LinearComponents:
        assert isinstance(self.components, LinearComponents)
        return self.components

    @cached_property
    def matrices(self) -> Floats:
        """Affine (G, p, p, 1 + k)."""
        matrices = self.spread(self.linear.affine)
        matrices[..., 0] += self._errors
        return matrices

    def nearest(self, matrices: Floats) -> Floats:
        """The parameters that come closest to matrices which leave out the scores' errors."""
        return AffineStructure(self.matrices).nearest(matrices + self._errors)

    def fixing(self, row: Floats, value: float) -> "FamilyStructure":
        return replace(self, components=self.linear.fixing(row, value))

    @property
    def is_polygon(self) -> bool:
        """Whether the admissible parameters fill a polygon, as for one ordinal trait in pairs."""
        one_pair = len(self.sizes) == 1 and self.sizes[0] > 0 and len(self.kinds.place) == N_TWINS
        return one_pair and self.is_affine and self.size <= _LARGEST_POLYGON

    def edges(self) -> Floats:
        """The affine rows of a polygon that are zero where a correlation is +1 or -1."""
        correlations = np.unique(self.matrices[:, 0, 1], axis=0)
        edges = np.vstack([-correlations, correlations])
        edges[:, 0] += EDGE
        return edges

    def walls(self) -> Floats:
        """All the affine rows that must not be negative: the edges, and then any bounds."""
        return np.vstack([self.edges(), self.linear.bounds()[:, 0, 0]])

    def vertices(self) -> Floats:
        """The corners (v, k) of the polygon."""
        walls = self.walls()
        if self.size == 0:
            return np.zeros((int(walls.min() >= -SLACK), 0))
        meeting = walls[np.array(list(combinations(range(len(walls)), self.size)))]
        meeting = meeting[np.abs(np.linalg.det(meeting[..., 1:])) > SLACK]
        points = np.linalg.solve(meeting[..., 1:], -meeting[..., :1])[..., 0]
        return points[(walls[:, 0] + points @ walls[:, 1:].T >= -SLACK).all(axis=1)]
