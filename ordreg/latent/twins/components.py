"""Variance components as functions of parameters, and how relatives share them.

Each component is a symmetric matrix over the traits. The covariance of two people is the sum of
the components, each times their kinship in it. An ordinal trait has a variance of one, so its E is
what the other components leave.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations_with_replacement
from typing import Self

import numpy as np

from ordreg.latent.twins.families import Kinds
from ordreg.numerics.affine import affine_at
from ordreg.numerics.arrays import Floats
from ordreg.numerics.complex_step import hessian_of, parameter_axes, slopes_along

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


def relations(kinds: Kinds) -> np.ndarray:
    """(G, people, people): 0 for MZ twins, 1 for DZ twins, 2 for siblings, and 3 for oneself."""
    twins = kinds.place < 2
    between = np.where(twins[:, None] & twins, kinds.dz[:, None, None], 2)
    return np.where(np.eye(len(twins), dtype=bool), 3, between)


class Components(ABC):
    """M matrices, one for each component, as a function of k parameters.

    Each is B by B, and usually B counts the T traits. With sex limitation or a moderator there is
    one trait and B is 2. Each person then has a `basis` vector b, which is an indicator of sex or
    (1, moderator), and two people's covariance in a component is b1' matrix b2 times their kinship.
    """

    letters: str

    @property
    @abstractmethod
    def size(self) -> int: ...

    @abstractmethod
    def at(self, point: Floats) -> Floats:
        """The matrices (..., M, B, B) at points (..., k), which may be complex."""

    def slopes(self, point: Floats) -> Floats:
        """(..., M, B, B, k), at points (..., k)."""
        return slopes_along(self.at, point, parameter_axes(point))

    def curvature(self, point: Floats, weights: Floats) -> Floats:
        """The Hessian (..., k, k) of the sum of the matrices' entries, each times its weight."""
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
