"""What every regression model offers: predictions as functions of a parameter vector."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.matrix import Matrix
from ordreg.regression.families.totals import Motion, Totals


@dataclass(frozen=True, eq=False)
class Rows:
    """The predictors of some rows, on the user's scale."""

    x: Matrix  # parallel terms
    w: Matrix  # non-parallel terms
    z: Matrix  # terms of the latent log standard deviation
    offset: Floats | None = None

    @classmethod
    def parallel(cls, x: Matrix, offset: Floats | None = None) -> "Rows":
        return cls(x, Matrix.empty(x.n_rows), Matrix.empty(x.n_rows), offset)

    @classmethod
    def stacked(cls, parts: Sequence["Rows"]) -> "Rows":
        x, w, z = (Matrix.stacked([getattr(part, name) for part in parts]) for name in "xwz")
        offsets = [part.offset for part in parts if part.offset is not None]
        return cls(x, w, z, np.concatenate(offsets) if offsets else None)

    def __len__(self) -> int:
        return self.x.n_rows

    @property
    def stored_width(self) -> int:
        return self.x.stored_width + self.w.stored_width + self.z.stored_width

    def take(self, rows: Ints | slice) -> "Rows":
        offset = None if self.offset is None else self.offset[rows]
        return Rows(self.x.take(rows), self.w.take(rows), self.z.take(rows), offset)

    def shifted(self, shift: Floats | float) -> "Rows":
        """The same rows with `shift` added to their offset."""
        return replace(
            self, offset=shift + (np.zeros(len(self)) if self.offset is None else self.offset)
        )

    def moved(self, motion: Motion, by: Floats) -> "Rows":
        """The rows after each has gone its own distance along the motion."""
        pairs = ((motion.x, self.x), (motion.w, self.w), (motion.z, self.z))
        x, w, z = (patch.times_rows(by).applied(matrix, add=True) for patch, matrix in pairs)
        rows = Rows(x, w, z, self.offset)
        return rows.shifted(motion.offset * by) if motion.offset else rows


class Family(ABC):
    """A model for K levels, apart from its parameter values.

    `params` is on the natural scale, in the order in which results show it. Methods take memory
    in proportion to their output, so pass long data in chunks.
    """

    n_levels: int

    @abstractmethod
    def probabilities(self, params: Floats, rows: Rows) -> Floats:
        """P(Y = j): (n, K)."""

    @abstractmethod
    def linear_predictor(self, params: Floats, rows: Rows) -> Floats:
        """(n,), or (n, K - 1) where it differs by cutpoint or level."""

    @abstractmethod
    def gradient(self, params: Floats, rows: Rows, cuts: Ints, weights: Floats) -> Matrix:
        """Each row's gradient (n, P) of the sum over s of weights[i, s] * P(Y <= cuts[i, s])."""

    def cumulative(self, params: Floats, rows: Rows) -> Floats:
        """P(Y <= j) at each cutpoint: (n, K - 1)."""
        return np.minimum(self.probabilities(params, rows)[:, :-1].cumsum(axis=1), 1)

    def exceedance(self, params: Floats, rows: Rows) -> Floats:
        """P(Y > j) at each cutpoint, summed from the top so that small values stay accurate."""
        return np.minimum(self.probabilities(params, rows)[:, :0:-1].cumsum(axis=1), 1)[:, ::-1]

    def quantile(self, params: Floats, rows: Rows, shares: Floats) -> Ints:
        """Each row's lowest level at which P(Y <= j) reaches the row's share: (n,)."""
        return (self.cumulative(params, rows) < shares[:, None]).sum(axis=1)

    def crossed(self, params: Floats, rows: Rows) -> int:
        """The number of rows whose cumulative probabilities had to be sorted."""
        return 0

    def totals(self, params: Floats, rows: Rows, weights: Floats) -> Totals:
        """The weighted sum over rows of P(Y <= j) at each cutpoint, with its gradient."""
        ones = np.ones((len(rows), 1))
        gradients = (
            self.gradient(params, rows, np.full((len(rows), 1), cut), ones).transpose_dot(weights)
            for cut in range(self.n_levels - 1)
        )
        value = weights @ self.cumulative(params, rows)
        return Totals(value, np.array(list(gradients)), np.empty(0))

    def slope_totals(
        self, params: Floats, rows: Rows, weights: Floats, motions: Sequence[Motion]
    ) -> list[Totals]:
        """The derivative of `totals` along each motion; here by central differences."""
        found = []
        for motion in motions:
            scaled = weights / (2 * motion.step)
            up, down = (rows.moved(motion, sign * motion.step) for sign in (1, -1))
            found.append(self.totals(params, up, scaled) - self.totals(params, down, scaled))
        return found
