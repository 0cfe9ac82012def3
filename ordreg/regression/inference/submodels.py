"""A fit's model without some of its terms.

A column that the fit dropped as collinear with those terms belongs to the smaller model again.
Without it, a term's test would depend on the order of the formula.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ordreg.core.parameters import TermParameters
from ordreg.core.wald import restrictions_to
from ordreg.data.formulas.aliases import Aliases
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.estimate import Estimate

_NEGLIGIBLE = 1e-7  # a column's part in a relation, in standard deviations


class Restored(NamedTuple):
    """A dropped column, as a combination of the columns that the smaller model lacks."""

    matrix: int  # which of x, w and z it belongs to
    weights: list[Floats]  # on the columns of x, w and z


@dataclass(frozen=True, eq=False)
class Submodel:
    estimate: Estimate
    removed: Sequence[TermParameters]

    @cached_property
    def positions(self) -> Ints:
        """Those of the removed terms' parameters."""
        return np.array([i for term in self.removed for i in term.indices], dtype=int)

    @property
    def df_lost(self) -> int:
        free = self.estimate.independent.free_layout.by_column()
        regained = sum(free[column.matrix].shape[1] for column in self._restored)
        return sum(term.df for term in self.removed) - regained

    def columns(self) -> tuple[Rows, list[Moments]]:
        """The smaller model's rows, and the moments of their x, w and z."""
        sample, matrices, moments = self.estimate.sample, [], []
        for number, (matrix, gone) in enumerate(zip(sample.rows.matrices, self._gone, strict=True)):
            restored = [
                sum(map(Matrix.dot, sample.rows.matrices, column.weights))
                for column in self._restored
                if column.matrix == number
            ]
            kept, of_kept = matrix.select(~gone), sample.moments[number].select(~gone)
            if restored:
                kept = Matrix.side_by_side([kept, Matrix.from_array(np.array(restored).T)])
                of_kept = Moments.of(kept)
            matrices.append(kept)
            moments.append(of_kept)
        x, w, z = matrices
        return Rows(x, w, z, sample.rows.offset), moments

    def restrictions(self) -> Floats:
        """Rows R for which R @ params is zero under the smaller model."""
        parameters, directions = self.estimate.parameters, []
        for column in self._restored:
            each = self._by_column[column.matrix].shape[1]
            # A column with one coefficient moves all of a by-level column's alike.
            for level in range(each) if each > 1 else [slice(None)]:
                direction = np.zeros(len(parameters))
                for positions, weights in zip(self._by_column, column.weights, strict=True):
                    if weights.any():
                        direction[positions[:, level].T] = weights
                directions.append(direction[self.positions])
        return restrictions_to(parameters, self.positions, np.array(directions).T)

    @cached_property
    def _by_column(self) -> tuple[Ints, Ints, Ints]:
        return self.estimate.independent.family.layout.by_column()

    @cached_property
    def _gone(self) -> list[Bools]:
        """Which columns of x, w and z the removed terms have."""
        return [np.isin(positions[:, 0], self.positions) for positions in self._by_column]

    @cached_property
    def _restored(self) -> list[Restored]:
        aliases = self.estimate.description.predictors.aliases
        return [column for one in aliases for column in self._restored_from(one)]

    def _restored_from(self, aliases: Aliases) -> Iterator[Restored]:
        terms, kept = aliases.design.column_terms, aliases.kept
        nonparallel = self.estimate.description.specification.nonparallel
        removed = {term.term for term in self.removed if term.in_scale == aliases.in_scale}
        matrix = np.full(len(terms), 2)
        if not aliases.in_scale:
            matrix = aliases.design.columns_of(nonparallel).astype(int)
        in_removed = np.array([term in removed for term in terms])
        deviations = aliases.moments.means_and_deviations()[1]
        candidates = zip(np.flatnonzero(~kept), aliases.relations.T, strict=True)
        found = np.empty((0, len(terms)))
        # Non-parallel columns come first, as they did in the fit.
        for dropped, relation in sorted(candidates, key=lambda pair: -matrix[pair[0]]):
            if in_removed[dropped] or not deviations[dropped]:
                continue
            shares = relation * deviations / deviations[dropped] * (kept & in_removed)
            shares[np.abs(shares) < _NEGLIGIBLE] = 0
            if np.linalg.matrix_rank(np.vstack([found, shares]), _NEGLIGIBLE) > len(found):
                found = np.vstack([found, shares])
                weights = [np.zeros(len(gone)) for gone in self._gone]
                for m in np.unique(matrix):
                    weights[m][:] = np.where(shares, relation, 0)[kept & (matrix == m)]
                yield Restored(int(matrix[dropped]), weights)
