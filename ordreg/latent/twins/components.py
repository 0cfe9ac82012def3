"""Variance components as functions of parameters, and how relatives share them.

Each component is a symmetric matrix over the traits. The covariance of two people is the sum of
the components, each times their kinship in it. An ordinal trait has a variance of one, so its E is
what the other components leave.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from ordreg.latent.twins.families import Kinds
from ordreg.numerics.affine import affine_at
from ordreg.numerics.arrays import Floats, Ints, chunks

# The correlation of each component in MZ twins, DZ twins and other siblings.
KINSHIP = {
    "A": (1.0, 0.5, 0.5),
    "C": (1.0, 1.0, 1.0),
    "D": (1.0, 0.25, 0.25),
    "T": (1.0, 1.0, 0.0),
    "E": (0.0, 0.0, 0.0),
}
COMPONENT_NAMES = {
    "A": "additive genetic",
    "C": "shared environment",
    "D": "dominance",
    "T": "twin environment",
    "E": "unique environment",
}
ZERO = 1e-5  # a bounded variance below this is on its bound
_STEP, _REAL_STEP = 1e-30, 1e-5


def slopes_along(function: Callable[[Floats], Floats], at: Floats, directions: Floats) -> Floats:
    """The exact slopes (..., k) of a function along k directions, by complex steps.

    The function must take a stack of arguments, and use only arithmetic that complex numbers have.
    """
    slopes = function(at + 1j * _STEP * directions).imag / _STEP
    return slopes.transpose(*range(1, slopes.ndim), 0)


def values_and_slopes(
    function: Callable[[Floats], Sequence[Floats]], point: Floats
) -> tuple[list[Floats], list[Floats]]:
    """The same in all parameters, for a function with several results, and with those results."""
    results = function(point + 1j * _STEP * np.eye(len(point)))
    slopes = [part.imag.transpose(*range(1, part.ndim), 0) / _STEP for part in results]
    return [part[0].real for part in results], slopes


def hessian_of(
    function: Callable[[Floats], Floats], point: Floats, directions: Floats | None = None
) -> Floats:
    """That (k, k, ...) of such a function, by central differences of its exact slopes.

    It is in the parameters, or along k `directions`.
    """
    along = np.eye(len(point)) if directions is None else directions
    first, second, place = _triangle(len(along))
    changes = []
    for part in chunks(len(first), len(point), 2**16):
        steps, tilted = _REAL_STEP * along[second[part]], point + 1j * _STEP * along[first[part]]
        ahead, behind = function(tilted + np.array([steps, -steps])).imag
        changes.append(ahead - behind)
    return np.concatenate(changes)[place] / (2 * _REAL_STEP * _STEP)


@cache
def _triangle(size: int) -> tuple[Ints, Ints, Ints]:
    """The rows and columns of a symmetric matrix's upper triangle, and each entry's place in it."""
    (first, second), place = np.triu_indices(size), np.empty((size, size), dtype=np.intp)
    place[first, second] = place[second, first] = np.arange(len(first))
    return first, second, place


def relations(kinds: Kinds) -> np.ndarray:
    """(G, people, people): 0 for MZ twins, 1 for DZ twins, 2 for siblings, and 3 for oneself."""
    twins = kinds.place < 2
    between = np.where(twins[:, None] & twins, kinds.dz[:, None, None], 2)
    return np.where(np.eye(len(twins), dtype=bool), 3, between)


class Components(ABC):
    """M matrices as a function of k parameters.

    A matrix is over the traits. With sex limitation or a moderator there is one trait, and the
    matrix is over the `basis` that says how much of it each person has.
    """

    letters: str

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def at(self, point: Floats) -> Floats:
        """The matrices (..., M, B, B) at points (..., k), which may be complex."""

    def slopes(self, point: Floats) -> Floats:
        """(M, B, B, k)."""
        return slopes_along(self.at, point, np.eye(self.size))

    def curvature(self, point: Floats, weights: Floats) -> Floats:
        """The Hessian (k, k) of the sum of the matrices' entries, each times its weight."""
        return hessian_of(lambda at: (self.at(at) * weights).sum(axis=(-3, -2, -1)), point)

    def basis(self, kinds: Kinds) -> Floats:
        return np.ones((*kinds.sex.shape, 1))

    def weights(self, kinds: Kinds) -> Floats:
        """(G, people, people, M * basis * basis): the multiples in two people's covariance."""
        kinship = np.array([(*KINSHIP[letter], 1.0) for letter in self.letters]).T[relations(kinds)]
        basis = self.basis(kinds)
        products = basis[:, :, None, :, None] * basis[:, None, :, None, :]
        weights = kinship[..., None, None] * products[:, :, :, None]
        return weights.reshape(*weights.shape[:3], -1)

    def on_bound(self, point: Floats) -> bool:
        """Whether a variance that cannot be negative is zero."""
        return False


@dataclass(frozen=True, eq=False)
class LinearComponents(Components):
    """Variances and covariances that are estimated directly.

    Submodels, profiles and boundaries all just fix a linear function of the parameters.
    """

    letters: str
    affine: Floats  # (M, T, T, 1 + k)
    bounded: bool = False  # whether each must be positive semidefinite

    @property
    def size(self) -> int:
        return self.affine.shape[-1] - 1

    def at(self, point: Floats) -> Floats:
        return self.affine[..., 0] + np.inner(point, self.affine[..., 1:])

    def slopes(self, point: Floats) -> Floats:
        return self.affine[..., 1:]

    def fixing(self, row: Floats, value: float) -> Self:
        """Those in which the affine `row` equals `value`, with one parameter fewer."""
        # Elimination, unlike an orthogonal basis, leaves the fixed quantity's slopes exactly zero.
        pivot = 1 + int(np.abs(row[1:]).argmax())
        substitution = np.eye(len(row))
        substitution[pivot] = -row / row[pivot]
        substitution[pivot, 0] += value / row[pivot]
        return replace(self, affine=self.affine @ np.delete(substitution, pivot, axis=1))

    def bounds(self) -> Floats:
        """The affine matrices that `bounded` keeps semidefinite. E's bound needs no help."""
        return self.affine[:-1] if self.bounded else self.affine[:0]

    def least_bounded(self, point: Floats) -> float:
        """Their lowest eigenvalue."""
        if not self.bounded:
            return np.inf
        return float(np.linalg.eigvalsh(affine_at(self.bounds(), point)).min(initial=np.inf))


@cache
def direct_components(
    letters: str, ordinal: tuple[bool, ...], bounded: bool = False
) -> LinearComponents:
    """A model such as `"ACE"`, in which every free entry of every component is a parameter."""
    cells = [
        (m, s, t)
        for m, letter in enumerate(letters)
        for s, t in combinations_with_replacement(range(len(ordinal)), 2)
        if not (letter == "E" and s == t and ordinal[s])
    ]
    affine = np.zeros((len(letters), len(ordinal), len(ordinal), 1 + len(cells)))
    affine[-1, ..., 0] = np.diag(ordinal)
    for k, (m, s, t) in enumerate(cells, start=1):
        affine[m, s, t, k] = affine[m, t, s, k] = 1
        if s == t and ordinal[s]:
            affine[-1, s, s, k] = -1
    return LinearComponents(letters, affine, bounded)


def variances(matrices: Floats, basis: Floats) -> Floats:
    """The components (..., rows, M) of the variance of people who have each row of a basis."""
    return ((basis @ matrices) * basis).sum(axis=-1).swapaxes(-1, -2)


def shares(matrices: Floats, basis: Floats) -> Floats:
    """The same as proportions."""
    parts = variances(matrices, basis)
    return np.asarray(parts / parts.sum(axis=-1, keepdims=True))


def correlations_of(matrices: Floats) -> Floats:
    """Matrices (..., B, B) scaled to a unit diagonal."""
    sd = np.sqrt(np.einsum("...ii->...i", matrices))
    return np.asarray(matrices / (sd[..., :, None] * sd[..., None, :]))
