"""Families in which a level's probability depends on many cuts, and not only the two around it.

Such a family says how cuts become probabilities. Its predictions, scores and residuals follow by
the chain rule. Here arrays are (cuts, rows) or (levels, rows), since rows are the long axis.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ordreg.errors import DataError, OrdregError
from ordreg.numerics.arrays import Bools, Floats, Ints, chunks, running_sums, sums_from_top
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Direction, Rows
from ordreg.regression.families.cut_slopes import CutSlopes
from ordreg.regression.families.layout import Layout
from ordreg.regression.families.location import LocationFamily, RowTerms, ShiftedRows
from ordreg.regression.families.ordinal import CutPairs, OrdinalFamily
from ordreg.regression.families.totals import Totals
from ordreg.regression.solving.blocks import Block

MAX_LEVELS = 500  # time and memory grow as rows x levels
_STEP = 1e-5  # of a central difference in the cuts
_MOST_DELETION_LEVELS = 30  # each row needs a solve of that size


class AllCuts(OrdinalFamily):
    @abstractmethod
    def level_probabilities(self, cuts: Floats) -> Floats:
        """The probabilities (K, n) that cuts (K - 1, n) give."""

    @abstractmethod
    def mean_slopes(self, cuts: Floats, p: Floats, values: Floats) -> Floats:
        """The derivatives in the cuts of the mean, under p, of values (K, n) or (K, 1)."""

    @abstractmethod
    def slope_factors(
        self, cuts: Floats, p: Floats, below: Floats, above: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """`earlier`, `own` and `later` of `CutSlopes`."""

    def cut_curvature(self, params: Floats, rows: Rows, y: Ints) -> CutPairs:
        """Each row's observed information in its cuts. With a logit, it is the expected one."""
        return self.cut_information(params, rows, y)

    def check_size(self) -> None:
        super().check_size()
        if self.n_levels > MAX_LEVELS:
            raise DataError(
                f"family={self.name!r} takes at most {MAX_LEVELS} levels, and the response has "
                f"{self.n_levels:,}. Merge levels with levels=, or use the cumulative family."
            )

    @property
    def most_block_rows(self) -> int:
        return 2**20 // self.n_levels

    def row_gradients(self, params: Floats, rows: Rows, by_cut: Floats) -> Matrix:
        """From each row's derivatives in its cuts to those in the parameters: (n, P)."""
        every = np.broadcast_to(np.arange(len(by_cut)), by_cut.T.shape)
        return self.cut_gradient(params, rows, every, by_cut.T)

    def total_gradient(self, params: Floats, rows: Rows, by_cut: Floats) -> Floats:
        """The sum of `row_gradients`, without forming them."""
        beta, gamma = rows.x.transpose_dot(by_cut.sum(axis=0)), rows.w.transpose_dot(by_cut.T)
        return Layout.join(-beta, -gamma, np.empty(0), by_cut.sum(axis=1))

    def probabilities(self, params: Floats, rows: Rows) -> Floats:
        return self.level_probabilities(self.cuts(params, rows).T).T

    def gradient(self, params: Floats, rows: Rows, cuts: Ints, weights: Floats) -> Matrix:
        by_cut = self.cumulative_slopes(self.cuts(params, rows).T[:, None], cuts, weights)
        return self.row_gradients(params, rows, by_cut[:, 0])

    def cumulative_slopes(self, cuts: Floats, cutpoints: Ints, weights: Floats) -> Floats:
        """The derivatives in the cuts (K - 1, copies, n) of a weighted sum of P(Y <= j)."""
        # That sum is the mean of a value for each level: the sum of the weights at or above it.
        steps = Matrix.from_entries(cutpoints, weights, self.n_levels).toarray().T
        flat, values = cuts.reshape(len(cuts), -1), np.tile(sums_from_top(steps), cuts.shape[1])
        return self.mean_slopes(flat, self.level_probabilities(flat), values).reshape(cuts.shape)

    def totals(self, params: Floats, rows: Rows, weights: Floats) -> Totals:
        slopes = self._cut_slopes(params, self.cuts(params, rows).T)
        gradients = self._total_gradients(params, rows, slopes, weights)
        return Totals(slopes.below @ weights, gradients, np.empty(0))

    def slope_totals(
        self, params: Floats, rows: Rows, weights: Floats, directions: Sequence[Direction]
    ) -> list[Totals]:
        """With parallel slopes a direction only moves x'beta, so one difference serves them all."""
        if self.n_nonparallel:
            return super().slope_totals(params, rows, weights, directions)
        at, cuts = self.layout, self.cuts(params, rows).T
        loadings = at.loadings(params)[:, None]
        step = _STEP / np.abs(loadings).max()
        up, here, down = (self._cut_slopes(params, cuts - k * step * loadings) for k in (1, 0, -1))
        found, slopes = [], (here.in_location * weights).T
        for direction in directions:
            move = weights * (direction.offset + direction.x.dot(params[at.beta]))
            ends = [self._total_gradients(params, rows, end, move) for end in (up, down)]
            gradients = (ends[0] - ends[1]) / (2 * step)
            # The parameters also act through the move itself, and through the loadings.
            np.add.at(gradients.T, direction.x.columns, direction.x.values.transpose_dot(slopes))
            if at.n_scores:
                gradients[:, at.phi] -= here.total(move)[:, at.scored]
            found.append(Totals(here.in_location @ move, gradients, np.empty(0)))
        return found

    def _cut_slopes(self, params: Floats, cuts: Floats) -> CutSlopes:
        p = self.level_probabilities(cuts)
        below, above = running_sums(p[:-1]), sums_from_top(p[1:])
        factors = self.slope_factors(cuts, p, below, above)
        return CutSlopes(below, above, *factors, self.layout.loadings(params))

    def _total_gradients(
        self, params: Floats, rows: Rows, slopes: CutSlopes, weights: Floats
    ) -> Floats:
        """The gradient of the weighted sum of each P(Y <= j): (K - 1, P)."""
        at, gradients = self.layout, np.empty((self.n_levels - 1, self.layout.size))
        gradients[:, at.beta] = rows.x.transpose_dot((slopes.in_location * weights).T).T
        gradients[:, at.tau] = slopes.total(weights)
        if at.n_scores:
            gradients[:, at.phi] = -slopes.total(weights * self.location(params, rows))[
                :, at.scored
            ]
        for j in range(len(gradients)) if self.n_nonparallel else ():
            by_cut = slopes.of_cutpoint(j) * weights
            gradients[j, at.gamma] = -rows.w.transpose_dot(by_cut.T).ravel()
        return gradients

    def scores(self, params: Floats, rows: Rows, y: Ints) -> Matrix:
        return self.row_gradients(params, rows, self.cut_scores(params, rows, y))

    def generalized_residuals(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        return -self.layout.loadings(params) @ self.cut_scores(params, rows, y)

    def deletion_changes(
        self,
        params: Floats,
        inverse: Covariance,
        rows: Rows,
        y: Ints,
        weights: Floats | float,
        alone: Bools,
        count: int,
    ) -> Floats:
        """A row's information is J' C J, for the Jacobian J of its cuts and its curvature C there.

        By Woodbury's identity the step is V J' inv(I - C J V J') g, with g the scores in the cuts.
        """
        if self.n_levels > _MOST_DELETION_LEVELS:
            raise OrdregError(
                f"influence() takes at most {_MOST_DELETION_LEVELS} levels with "
                f"family={self.name!r}, and the response has {self.n_levels:,}."
            )
        n_cuts, root, steps = self.n_levels - 1, inverse.root, []
        weights = np.broadcast_to(weights, len(y))
        for part in chunks(len(y), n_cuts * root.shape[1]):
            some, ones = rows.take(part), np.ones((part.stop - part.start, 1))
            white = np.empty((len(some), n_cuts, root.shape[1]))
            for j in range(n_cuts):
                white[:, j] = self.cut_gradient(params, some, j * ones.astype(int), ones).dot(root)
            curvature = np.zeros((len(some), n_cuts, n_cuts))
            for j, k, values in self.cut_curvature(params, some, y[part]):
                curvature[:, j, k] = curvature[:, k, j] = weights[part] * values
            left = np.eye(n_cuts) - curvature @ (white @ white.transpose(0, 2, 1))
            # The information is from before the solver's last step, so a zero shows to six digits.
            lost = np.linalg.det(left) < 1e-6
            left[lost] = np.eye(n_cuts)
            gradient = (weights[part] * self.cut_scores(params, some, y[part])).T
            gradient[lost] = np.nan
            step = np.linalg.solve(left, gradient[:, :, None])
            steps.append((step.transpose(0, 2, 1) @ white)[:, 0] @ root[:count].T)
        return np.concatenate(steps)


class ShiftableCuts(AllCuts, LocationFamily):
    """One of these families whose cuts all move together, so that it takes random effects."""

    @abstractmethod
    def row_terms(self, cuts: Floats, block: Block) -> RowTerms:
        """The unweighted terms of a block's rows at cuts (K - 1, ..., rows)."""

    def weighted_terms(self, cuts: Floats, block: Block) -> RowTerms:
        with np.errstate(all="ignore"):
            terms = self.row_terms(cuts, block)
            if block.weights is not None:
                for part in terms[:3]:
                    part *= block.weights
        return terms

    def cutpoints_of(self, block: Block) -> Ints:
        return np.arange(self.n_levels - 1)[:, None].repeat(len(block.rows), axis=1)

    def cuts_behind(self, params: Floats, rows: Rows, cutpoints: Ints) -> Ints:
        return np.broadcast_to(np.arange(self.n_levels - 1), (len(rows), self.n_levels - 1))

    def shifted(self, params: Floats, block: Block) -> ShiftedRows:
        return _ShiftedCuts(self, params, block, self.cuts(params, block.rows).T)


@dataclass(frozen=True, eq=False)
class _ShiftedCuts(ShiftedRows):
    family: ShiftableCuts
    cuts: Floats

    def at(self, shift: Floats) -> RowTerms:
        cuts = self.cuts if shift.ndim == 1 else self.cuts[:, None]
        return self.family.weighted_terms(cuts - shift, self.block)
