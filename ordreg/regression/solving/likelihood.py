"""A cumulative model with its rows, as a function for the Newton solver."""

from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Self

import numpy as np

from ordreg.numerics.arrays import Floats, Ints, sum_at
from ordreg.numerics.information import Information
from ordreg.numerics.newton import Evaluation
from ordreg.regression.families.base import Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.cumulative.kernel import block_sums, evaluation
from ordreg.regression.solving.blocks import Block, Blocks, MemoryBlocks, Sums
from ordreg.regression.solving.coordinates import Coordinates


@dataclass(frozen=True, eq=False)
class Problem:
    coordinates: Coordinates
    blocks: Blocks
    level_weights: Floats  # (K,): the total weight of each level, which must be positive
    remedy: ClassVar[str] = "Fit with method='firth', which stays finite; or merge"

    @classmethod
    def of(cls, coordinates: Coordinates, rows: Rows, y: Ints, weights: Floats | None) -> Self:
        """`y` holds levels from 0, and `weights` are positive."""
        totals = sum_at(y, weights, coordinates.model.n_levels)
        return cls(coordinates, MemoryBlocks.of(coordinates, rows, y, weights), totals)

    @property
    def model(self) -> Cumulative:
        return self.coordinates.model

    @property
    def ordered(self) -> list[slice]:
        """The thresholds that must stay in order. Non-parallel curves may cross, so none there."""
        return [] if self.model.n_w else [self.coordinates.layout.tau]

    @property
    def tolerance(self) -> float:
        """Stop when a step would change a typical row's information by under 1e-8."""
        return 1e-16 * float(self.level_weights.sum())

    def evaluate(self, point: Floats) -> Evaluation:
        """The log-likelihood and its derivatives at a point in the optimiser's coordinates."""
        params = self.coordinates.expand(point)
        return self.in_coordinates(self.blocks.total(partial(block_sums, self.model, params)))

    def in_coordinates(self, sums: Sums) -> Evaluation:
        """Totals of `block_sums`, with the threshold structure applied."""
        full, basis = evaluation(sums), self.coordinates.basis
        if basis is None or not np.isfinite(full.value):
            return full
        information = Information.dense(basis.T @ full.information.dot(basis))
        return Evaluation(full.value, full.gradient @ basis, information)

    @property
    def is_concave(self) -> bool:
        return self.model.link.is_log_concave and not self.model.n_z

    def subsample(self, size: int) -> "Problem | None":
        """The model of about `size` rows, with free thresholds for the levels that those have.

        None if that would save little, or if non-parallel slopes would lose a cutpoint.
        """
        stride = self.blocks.n_rows // max(size, 20 * self.coordinates.layout.tau.start)
        if stride < 2:
            return None
        block = Block.joined(list(self.blocks.map(partial(Block.thinned, stride=stride))))
        present, model = block.counts > 0, self.model
        if not present.all():
            if model.n_w or present.sum() < 2:
                return None
            model = replace(model, n_levels=int(present.sum()), thresholds="flexible")
            counts = block.counts[present]
            block = replace(block, counts=counts, edges=np.append(0, counts.cumsum()))
        blocks = MemoryBlocks((block,), len(block.rows))
        return Problem(replace(self.coordinates, model=model), blocks, block.level_weights())

    def marginal_start(self) -> Floats:
        """No effects, and thresholds that reproduce the levels' proportions."""
        coordinates, link = self.coordinates, self.model.link
        shares = self.level_weights / self.level_weights.sum()
        below, above = shares.cumsum()[:-1], shares[::-1].cumsum()[-2::-1]
        low = below < 0.5
        cuts = np.concatenate([link.ppf(below[low]), -link.mirror.ppf(above[~low])])
        point = np.zeros(coordinates.size)
        point[coordinates.layout.tau] = cuts[coordinates.structure.free]
        return point
