"""The correlation matrices of MZ and DZ pairs, as affine functions of variance components.

An affine array has a last axis over (1, parameters): its value is `array @ [1, *parameters]`.
Liabilities are ordered by twin, then by trait, and each has variance one. Submodels, profiles and
boundaries all just fix a linear function of the parameters, which gives another structure.
"""

from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations, combinations_with_replacement

import numpy as np

from ordreg.numerics.arrays import Floats

# The correlation of each component between co-twins, MZ then DZ.
KINSHIP = {"A": (1.0, 0.5), "C": (1.0, 1.0), "D": (1.0, 0.25), "E": (0.0, 0.0)}
# Stands for a correlation of 1, where the likelihood exists but its derivatives do not.
EDGE = 1 - 1e-12
_SLACK = 1e-9


@dataclass(frozen=True, eq=False)
class Structure:
    """A family of correlation matrices for T traits, with k parameters."""

    letters: str  # the components' names; empty where the correlations are free
    bounded: bool  # whether components must be positive semidefinite
    components: Floats  # affine (letters, T, T, 1 + k)
    matrices: Floats  # affine (2, 2T, 2T, 1 + k)

    @property
    def size(self) -> int:
        return self.matrices.shape[-1] - 1

    @property
    def traits(self) -> int:
        return self.matrices.shape[1] // 2

    def at(self, affine: Floats, point: Floats) -> Floats:
        """The value of an affine array. `point` may go on to other parameters."""
        return affine[..., 0] + affine[..., 1:] @ point[: self.size]

    def fixing(self, row: Floats, value: float) -> "Structure":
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

    def nearest(self, matrices: Floats) -> Floats:
        """The parameters whose matrices are closest to these, by least squares."""
        flat = self.matrices.reshape(-1, 1 + self.size)
        slopes = flat[:, 1:]
        gap = matrices.ravel() - flat[:, 0]
        return np.asarray(np.linalg.solve(slopes.T @ slopes, slopes.T @ gap), dtype=float)

    def bounds(self) -> Floats:
        """The affine matrices that `bounded` keeps semidefinite. E's bound needs no help."""
        return self.components[:-1] if self.bounded else self.components[:0]

    def within_bounds(self, point: Floats) -> bool:
        return not self.bounded or lowest_eigenvalue(self.at(self.bounds(), point)) >= -_SLACK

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
        middle = self.at(self.matrices, self.vertices().mean(axis=0))
        return np.asarray(np.kron(middle, np.eye(traits)), dtype=float)


def lowest_eigenvalue(matrices: Floats) -> float:
    """The smallest over a stack of symmetric matrices; infinite for an empty stack."""
    return float(np.linalg.eigvalsh(matrices).min(initial=np.inf))


@cache
def variance_structure(letters: str, traits: int, bounded: bool = False) -> Structure:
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
    return Structure(letters, bounded, components, matrices.reshape(2, 2 * traits, 2 * traits, -1))


@cache
def free_structure(traits: int) -> Structure:
    """Every correlation of each zygosity is a parameter."""
    d = 2 * traits
    cells = [(z, i, j) for z in range(2) for i, j in combinations(range(d), 2)]
    matrices = np.zeros((2, d, d, 1 + len(cells)))
    matrices[..., 0] = np.eye(d)
    for k, (z, i, j) in enumerate(cells, start=1):
        matrices[z, i, j, k] = matrices[z, j, i, k] = 1
    return Structure("", False, np.zeros((0, traits, traits, 1 + len(cells))), matrices)
