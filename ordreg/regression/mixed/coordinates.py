"""The solver's coordinates for a model with random terms.

A `point` holds the fixed part's own point, and then the entries of a Cholesky factor L. A group's
effects are basis @ L @ v, with v standard normal. The basis makes the columns of each set
orthonormal, so that neither the units nor the origin of a slope's variable reach the solver.

The likelihood is smooth in L, and unchanged when a column of L changes sign. So a variance of zero
or a correlation of 1, where a column of L is zero, is an ordinary point and needs no constraint.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from ordreg.errors import ConvergenceError
from ordreg.numerics.arrays import Floats
from ordreg.numerics.rows import Rows
from ordreg.regression.families.location import LocationFamily
from ordreg.regression.mixed.random_terms import Grouping, RandomTerms
from ordreg.regression.solving.coordinates import Coordinates

_POOR_PIVOT = 0.25  # a diagonal entry of L, as a share of the entries after it


@dataclass(frozen=True, eq=False)
class MixedCoordinates:
    fixed: Coordinates[LocationFamily]
    random: RandomTerms
    basis: Floats  # (effects, effects), block diagonal

    @classmethod
    def of(
        cls, fixed: Coordinates[LocationFamily], groupings: tuple[Grouping, ...], rows: Rows
    ) -> "MixedCoordinates":
        random = RandomTerms(groupings, fixed.family.layout.n_coefficients)
        return cls(fixed, random, orthonormal_basis(random, rows))

    @property
    def family(self) -> LocationFamily:
        return self.fixed.family

    @property
    def size(self) -> int:
        return self.fixed.size + self.random.size

    @cached_property
    def unit(self) -> float:
        """The spread of the latent error: its interquartile range over the logistic's."""
        low, high = self.family.link.ppf(np.array([0.25, 0.75]))
        return float((high - low) / np.log(9))

    @cached_property
    def expansion(self) -> Floats | None:
        """From a point to the family's full parameters and L's entries; None for the identity."""
        basis = self.fixed.basis
        return None if basis is None else block_diag(basis, np.eye(self.random.size))

    def split(self, values: Floats) -> tuple[Floats, Floats]:
        return values[: self.fixed.size], values[self.fixed.size :]

    def factor(self, point: Floats) -> Floats:
        return self.random.triangle(self.split(point)[1])

    def effects_root(self, point: Floats) -> Floats:
        """The matrix that turns v into a group's effects on the user's scale."""
        return self.fixed.latent_scale(self.split(point)[0]) * self.basis @ self.factor(point)

    def effects_root_changes(self, point: Floats, moves: Floats) -> Floats:
        """The derivatives (r, effects, effects) of `effects_root` along moves (size, r)."""
        fixed_moves, factor_moves = self.split(moves)
        stretches = (self.fixed.log_scale_slopes @ fixed_moves)[:, None, None] * self.factor(point)
        scale = self.fixed.latent_scale(self.split(point)[0])
        return scale * self.basis @ (self.random.triangle(factor_moves.T) + stretches)

    def natural(self, point: Floats) -> Floats:
        """The parameters on the user's scale."""
        return self.random.joined(self.fixed.natural(self.split(point)[0]), self.components(point))

    def components(self, point: Floats) -> Floats:
        """The standard deviations and correlations. An effect that does not vary has none: 0."""
        root = self.effects_root(point)
        deviations, directions = _lengths_and_directions(root)
        first, second = (directions[side[len(root) :]] for side in self.random.entries)
        return np.append(deviations, (first * second).sum(axis=1).clip(-1, 1))

    def directions(self, point: Floats, moves: Floats) -> Floats:
        """The Jacobian of `natural` at `point`, times moves (size, r)."""
        deviations, directions = _lengths_and_directions(self.effects_root(point))
        # Each effect's row of the root grows along itself, and turns.
        changes = self.effects_root_changes(point, moves)
        growth = (changes * directions).sum(axis=2, keepdims=True)
        turns = (changes - growth * directions) / np.where(deviations, deviations, np.inf)[:, None]
        cosines = turns @ directions.T
        first, second = (side[len(deviations) :] for side in self.random.entries)
        own = np.hstack([growth[:, :, 0], cosines[:, first, second] + cosines[:, second, first]])
        fixed = self.fixed.directions(self.split(point)[0], self.split(moves)[0])
        return self.random.joined(fixed, own.T)

    def fixed_jacobian(self, point: Floats) -> Floats:
        """That of the coefficients and thresholds, with rows of zeros for the random terms."""
        own = self.fixed.directions(self.split(point)[0], np.eye(self.fixed.size))
        return self.random.joined(own, 0.0)

    def led_by(self, effects: list[int], point: Floats) -> "tuple[MixedCoordinates, Floats]":
        """Coordinates in which some effects of one set load on its first variables alone."""
        one = next(one for one in self.random.sets if effects[0] < one.stop)
        factor, basis = self.factor(point), self.basis.copy()
        turn, upper = np.linalg.qr(basis[effects, one].T, mode="complete")
        turn[:, : len(effects)] *= np.sign(upper.diagonal())
        lower = np.linalg.qr(factor[one, one].T @ turn).R.T
        basis[one, one] = basis[one, one] @ turn
        factor[one, one] = lower * np.copysign(1, lower.diagonal())
        moved = np.append(self.split(point)[0], factor[self.random.entries])
        return replace(self, basis=basis), moved

    def realigned(self, point: Floats) -> "tuple[MixedCoordinates, Floats] | None":
        """Coordinates along the covariance's principal axes, and the point there, if needed.

        Where a diagonal entry of L is near zero, the entries after it are barely determined.
        """
        factor, basis = self.factor(point), self.basis.copy()
        for one in self.random.sets:
            part = np.abs(factor[one, one])
            later = [part[k + 1 :, k:].max() for k in range(len(part) - 1)]
            if (part.diagonal()[:-1] + 1e-4 < _POOR_PIVOT * np.array(later)).any():
                axes, sizes, _ = np.linalg.svd(factor[one, one])
                basis[one, one], factor[one, one] = basis[one, one] @ axes, np.diag(sizes)
        if np.array_equal(basis, self.basis):
            return None
        moved = np.append(self.split(point)[0], factor[self.random.entries])
        return replace(self, basis=basis), moved


def orthonormal_basis(random: RandomTerms, rows: Rows) -> Floats:
    """The triangular matrix that gives each set's columns the identity as their mean product."""
    basis = np.eye(len(random.effects))
    if rows.random is not None:
        columns = random.columns(rows)
        for one in random.sets:
            upper = np.linalg.qr(columns[one].T, mode="r") / np.sqrt(len(rows))
            if upper.shape != basis[one, one].shape or not upper.diagonal().all():
                raise ConvergenceError("A random slope's column does not vary in these rows.")
            basis[one, one] = np.linalg.inv(upper * np.sign(upper.diagonal())[:, None])
    return basis


def _lengths_and_directions(rows: Floats) -> tuple[Floats, Floats]:
    lengths = np.linalg.norm(rows, axis=1)
    return lengths, rows / np.where(lengths, lengths, 1)[:, None]
