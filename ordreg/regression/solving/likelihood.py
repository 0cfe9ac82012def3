"""A family with its rows, as an objective for the Newton solver."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Generic, Self

import numpy as np

from ordreg.core.objective import Objective
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.information import Information
from ordreg.numerics.newton import Evaluation, Optimum
from ordreg.numerics.rows import Rows
from ordreg.regression.families.base import Shape
from ordreg.regression.solving.blocks import Block, Blocks, MemoryBlocks, Sums
from ordreg.regression.solving.coordinates import Coordinates, F


@dataclass(frozen=True, eq=False)
class Likelihood(Objective, Generic[F]):
    coordinates: Coordinates[F]
    blocks: Blocks
    level_weights: Floats  # (K,): the total weight of each level, which a fit needs positive

    @classmethod
    def of(cls, coordinates: Coordinates[F], rows: Rows, y: Ints, weights: Floats | None) -> Self:
        """`y` holds levels from 0, or ranges of them, and `weights` are positive."""
        blocks = MemoryBlocks.of(coordinates, rows, y, weights)
        return cls(coordinates, blocks, blocks.level_weights())

    @property
    def family(self) -> F:
        return self.coordinates.family

    @property
    def ordered(self) -> list[slice]:
        return [self.coordinates.layout.tau] if self.family.constants_increase else []

    @property
    def tolerance(self) -> float:
        """Stop when a step would change a typical row's information by under 1e-8."""
        return 1e-16 * float(self.level_weights.sum())

    def evaluate(self, point: Floats) -> Evaluation:
        params = self.coordinates.expand(point)
        return self.in_coordinates(self.blocks.total(partial(self.family.block_sums, params)))

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        params, basis = self.coordinates.expand(point), self.coordinates.basis
        value, gradient = self.blocks.total(partial(self.family.gradient_sums, params))
        return float(value), gradient if basis is None else gradient @ basis

    def in_coordinates(self, sums: Sums) -> Evaluation:
        """Totals of `block_sums`, with the threshold structure applied."""
        full, basis = evaluation(sums), self.coordinates.basis
        if basis is None or not np.isfinite(full.value):
            return full
        information = Information.dense(basis.T @ full.information.dot(basis))
        return Evaluation(full.value, full.gradient @ basis, information)

    def climb(self, start: Floats, steps: int, looser: float = 1.0) -> Optimum:
        """Maximise, to the usual tolerance times `looser`."""
        return self.maximize(start, looser * self.tolerance, steps)

    def marginal_start(self) -> Floats:
        """No effects, and constants that reproduce the levels' proportions."""
        weights = self.blocks.start_weights(self.level_weights)
        coordinates, constants = self.coordinates, self.family.start(weights)
        point = np.zeros(coordinates.size)
        point[coordinates.layout.tau] = constants[coordinates.structure.free]
        return point

    def level_moments(self) -> tuple[Floats, Floats, Floats]:
        """The mean of x, its covariance (p, K) with each level's indicator, and with itself."""
        total = self.level_weights.sum()
        sums, products = (part / total for part in self.blocks.total(Block.level_moments))
        mean = sums.sum(axis=1)
        by_level = sums - np.outer(mean, self.level_weights / total)
        return mean, by_level, products - np.outer(mean, mean)

    def first_start(self) -> Floats:
        """Where a climb begins when no fit to similar rows is at hand."""
        return self.family.first_start(self)

    def with_family(self, family: Any) -> Self:
        return replace(self, coordinates=replace(self.coordinates, family=family))

    def with_blocks(self, blocks: Blocks) -> Self:
        return replace(self, blocks=blocks, level_weights=blocks.level_weights())

    def reweighted(self, weights: Floats) -> Self:
        """The same likelihood with new weights, which are zero for rows that are left out."""
        return self.with_blocks(self.blocks.changed(partial(Block.reweighted, weights=weights)))

    def without_empty_levels(self) -> Self:
        """The likelihood of the smaller model that has only the levels with weight."""
        present, coordinates = self.level_weights > 0, self.coordinates
        widths = (len(part.center) for part in (coordinates.x, coordinates.w, coordinates.z))
        family = self.family.reshaped(Shape(int(present.sum()), *widths))
        blocks = self.blocks.changed(partial(Block.with_levels, present=present))
        return self.with_family(family).with_blocks(blocks)


def evaluation(sums: Sums) -> Evaluation:
    """The total of a family's `block_sums`, as the solver wants it."""
    value, gradient, *information = sums
    return Evaluation(float(value), gradient, Information(*information))


def is_regular(optimum: Optimum) -> bool:
    """On the way to infinity the gain of a step vanishes, but its length does not."""
    return optimum.converged and bool(
        np.abs(optimum.step).max() < 1e-5 * (1 + np.abs(optimum.point).max())
    )
