"""The correlation matrices of MZ and DZ pairs, as affine functions of variance components.

Liabilities are ordered by twin, then by trait, and each has variance one. Submodels, profiles and
boundaries all just fix a linear function of the parameters, which gives another structure.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, combinations_with_replacement

import numpy as np

from ordreg.latent.likelihood import FullInformation
from ordreg.latent.structured import AffineStructure, StructuredModel, unstructured
from ordreg.numerics.affine import affine_at, lowest_eigenvalue
from ordreg.numerics.arrays import Floats

# The correlation of each component between co-twins, MZ then DZ.
KINSHIP = {"A": (1.0, 0.5), "C": (1.0, 1.0), "D": (1.0, 0.25), "E": (0.0, 0.0)}
# Stands for a correlation of 1, where the likelihood exists but its derivatives do not.
EDGE = 1 - 1e-12
_SLACK = 1e-9


@dataclass(frozen=True, eq=False)
class TwinStructure(AffineStructure):
    """The MZ and DZ correlation matrices (2T, 2T) of T traits, with k parameters."""

    letters: str  # the components' names; empty where the correlations are free
    bounded: bool  # whether components must be positive semidefinite
    components: Floats  # affine (letters, T, T, 1 + k)

    @property
    def traits(self) -> int:
        return self.matrices.shape[1] // 2

    def fixing(self, row: Floats, value: float) -> "TwinStructure":
        """The structure in which the affine `row` equals `value`, with one parameter fewer."""
        # Elimination, unlike an orthogonal basis, leaves the fixed quantity's slopes exactly zero.
        pivot = 1 + int(np.abs(row[1:]).argmax())
        substitution = np.eye(len(row))
        substitution[pivot] = -row / row[pivot]
        substitution[pivot, 0] += value / row[pivot]
        substitution = np.delete(substitution, pivot, axis=1)
        return replace(
            self, components=self.components @ substitution, matrices=self.matrices @ substitution
        )

    def bounds(self) -> Floats:
        """The affine matrices that `bounded` keeps semidefinite. E's bound needs no help."""
        return self.components[:-1] if self.bounded else self.components[:0]

    def within_bounds(self, point: Floats) -> bool:
        return not self.bounded or lowest_eigenvalue(affine_at(self.bounds(), point)) >= -_SLACK

    def walls(self) -> Floats:
        """For one trait, the affine rows that must not be negative: four of +-1, then bounds."""
        correlations = self.matrices[:, 0, 1]
        edges = np.vstack([-correlations, correlations])
        edges[:, 0] += EDGE
        return np.vstack([edges, self.bounds()[:, 0, 0]])

    def vertices(self) -> Floats:
        """For one trait, the corners (v, k) of the polygon of admissible parameters."""
        walls = self.walls()
        if self.size == 0:
            return np.zeros((int(walls.min() >= -_SLACK), 0))
        meeting = walls[np.array(list(combinations(range(len(walls)), self.size)))]
        meeting = meeting[np.abs(np.linalg.det(meeting[..., 1:])) > _SLACK]
        points = np.linalg.solve(meeting[..., 1:], -meeting[..., :1])[..., 0]
        return points[(walls[:, 0] + points @ walls[:, 1:].T >= -_SLACK).all(axis=1)]

    def centre(self, traits: int = 1) -> Floats:
        """For one trait, matrices well inside the region; for so many unrelated copies of it."""
        middle = affine_at(self.matrices, self.vertices().mean(axis=0))
        return np.asarray(np.kron(middle, np.eye(traits)), dtype=float)


@cache
def variance_structure(letters: str, traits: int, bounded: bool = False) -> TwinStructure:
    """A model such as `"ACE"`. E's variances are what the other components leave of one."""
    cells = [
        (m, s, t)
        for m, letter in enumerate(letters)
        for s, t in combinations_with_replacement(range(traits), 2)
        if letter != "E" or s != t
    ]
    components = np.zeros((len(letters), traits, traits, 1 + len(cells)))
    components[-1, ..., 0] = np.eye(traits)
    for k, (m, s, t) in enumerate(cells, start=1):
        components[m, s, t, k] = components[m, t, s, k] = 1
        if s == t:
            components[-1, s, s, k] = -1
    # Each component's correlations (letters, zygosity, twin, twin), times its matrix over traits.
    kinship = np.array([[[[1, r], [r, 1]] for r in KINSHIP[letter]] for letter in letters])
    matrices = np.einsum("mzij,mstk->zisjtk", kinship, components)
    return TwinStructure(
        matrices.reshape(2, 2 * traits, 2 * traits, -1), letters, bounded, components
    )


@cache
def free_structure(traits: int) -> TwinStructure:
    """Every correlation of each zygosity is a parameter."""
    matrices = unstructured(2 * traits, n_groups=2)
    return TwinStructure(matrices, "", False, np.zeros((0, traits, traits, matrices.shape[-1])))


@dataclass(frozen=True, eq=False)
class TwinLikelihood(FullInformation):
    model: StructuredModel[TwinStructure]

    @property
    def structure(self) -> TwinStructure:
        return self.model.structure

    def with_structure(self, structure: TwinStructure) -> "TwinLikelihood":
        return replace(self, model=replace(self.model, structure=structure))
