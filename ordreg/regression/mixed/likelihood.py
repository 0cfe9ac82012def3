"""A cumulative model with a random intercept and its rows, as an objective for the solver."""

from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np

from ordreg.core.objective import Objective
from ordreg.numerics.arrays import Floats, add_up
from ordreg.numerics.information import Information
from ordreg.numerics.links import Link
from ordreg.numerics.newton import OUTSIDE, Evaluation
from ordreg.numerics.rows import Rows
from ordreg.numerics.threads import ordered_map
from ordreg.regression.mixed import quadrature
from ordreg.regression.mixed.blocks import GroupBlock, Grouped, group_blocks
from ordreg.regression.mixed.coordinates import MixedCoordinates

MAX_SIGMA = 30.0  # in units of the link's spread: a latent correlation above 0.996


@dataclass(frozen=True, eq=False)
class GroupEstimates:
    """Each group's intercept and score, in the optimiser's coordinates."""

    modes: Floats  # (groups,)
    spreads: Floats  # (groups,)
    mode_gradients: Floats  # (groups, size)
    scores: Floats  # (groups, size), unweighted


@dataclass(frozen=True, eq=False)
class MixedLikelihood(Objective):
    """The marginal log-likelihood, by adaptive quadrature."""

    coordinates: MixedCoordinates
    blocks: tuple[GroupBlock, ...]
    nobs: float
    nodes: int = 1  # the information needs seven or so to be accurate

    @classmethod
    def of(cls, coordinates: MixedCoordinates, rows: Rows, data: Grouped) -> Self:
        nobs = len(data.y) if data.frequency is None else data.frequency.sum()
        return cls(coordinates, group_blocks(coordinates.fixed, rows, data), float(nobs))

    def with_nodes(self, nodes: int) -> Self:
        return replace(self, nodes=nodes)

    @property
    def sigma_at(self) -> int:
        """The position of the intercept's standard deviation in a point."""
        return self.coordinates.in_point.start

    @property
    def ordered(self) -> list[slice]:
        thresholds = slice(self.coordinates.in_point.span.stop, None)
        return [thresholds] if self.coordinates.family.constants_increase else []

    @property
    def unit(self) -> float:
        """The link's interquartile range over the logistic's."""
        return _relative_spread(self.coordinates.family.link)

    def evaluate(self, point: Floats) -> Evaluation:
        if abs(point[self.sigma_at]) > 2 * MAX_SIGMA * self.unit:
            return OUTSIDE
        coordinates = self.coordinates
        sums = partial(
            quadrature.block_sums, coordinates.family, coordinates.expand(point), self.nodes
        )
        value, gradient, information = add_up(ordered_map(sums, self.blocks))
        if not np.isfinite(value + gradient.sum() + information.sum()):
            return OUTSIDE
        if (basis := coordinates.basis) is not None:
            gradient, information = gradient @ basis, basis.T @ information @ basis
        return Evaluation(float(value), gradient, Information.dense(information))

    def groups(self, point: Floats) -> GroupEstimates:
        """Each group's standardised mode with its spread and gradient, and the group's score."""
        family, params = self.coordinates.family, self.coordinates.expand(point)

        def of_block(part: GroupBlock) -> tuple[Floats, ...]:
            with np.errstate(all="ignore"):
                found = quadrature.posterior(family, params, self.nodes, part)
            return found.mode, found.spread, found.mode_gradients, found.gradients

        parts = zip(*ordered_map(of_block, self.blocks), strict=True)
        modes, spreads, moves, scores = map(np.concatenate, parts)
        if (basis := self.coordinates.basis) is not None:
            moves, scores = moves @ basis, scores @ basis
        return GroupEstimates(modes, spreads, moves, scores)


@cache
def _relative_spread(link: Link) -> float:
    low, high = link.ppf(np.array([0.25, 0.75]))
    return float((high - low) / np.log(9))
