"""A cumulative model with a random intercept and its rows, as a function for the Newton solver.

A point is that of `Coordinates`, with sigma put in before the thresholds.
"""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from ordreg.numerics.arrays import Floats
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation
from ordreg.numerics.threads import ordered_map
from ordreg.regression.families.base import Rows
from ordreg.regression.mixed.blocks import GroupBlock, Grouped, group_blocks
from ordreg.regression.mixed.quadrature import block_sums, posterior
from ordreg.regression.solving.blocks import add_up
from ordreg.regression.solving.coordinates import Coordinates

MAX_SIGMA = 30.0  # in units of the link's spread: a latent correlation above 0.996


@dataclass(frozen=True, eq=False)
class GroupEstimates:
    """Each group's intercept and score, in the optimiser's coordinates."""

    modes: Floats  # (groups,)
    spreads: Floats  # (groups,)
    mode_gradients: Floats  # (groups, size)
    scores: Floats  # (groups, size), unweighted


@dataclass(frozen=True, eq=False)
class MixedProblem:
    coordinates: Coordinates
    blocks: tuple[GroupBlock, ...]
    nobs: float

    @classmethod
    def of(cls, coordinates: Coordinates, rows: Rows, data: Grouped) -> "MixedProblem":
        nobs = len(data.y) if data.frequency is None else data.frequency.sum()
        return cls(coordinates, group_blocks(coordinates, rows, data), float(nobs))

    @property
    def at(self) -> int:
        """Sigma's place in a point."""
        return self.coordinates.layout.tau.start

    @property
    def ordered(self) -> list[slice]:
        return [] if self.coordinates.model.n_w else [slice(self.at + 1, None)]

    @cached_property
    def unit(self) -> float:
        """The link's interquartile range over the logistic's."""
        low, high = self.coordinates.model.link.ppf(np.array([0.25, 0.75]))
        return float((high - low) / np.log(9))

    @cached_property
    def basis(self) -> Floats | None:
        """From a point to the full parameters for conditioned rows; None for the identity."""
        if self.coordinates.basis is None:
            return None
        basis = np.insert(self.coordinates.basis, self.at, 0.0, axis=1)
        own = np.arange(basis.shape[1]) == self.at
        return np.insert(basis, self.coordinates.model.layout.tau.start, own, axis=0)

    def evaluate(self, count: int, point: Floats) -> Evaluation:
        """The log-likelihood by `count` nodes. The information needs seven or so to be accurate."""
        if abs(point[self.at]) > 2 * MAX_SIGMA * self.unit:
            return OUTSIDE
        sums = partial(block_sums, self.coordinates.model, self._expand(point), count)
        value, gradient, information = add_up(ordered_map(sums, self.blocks))
        if not np.isfinite(value + gradient.sum() + information.sum()):
            return OUTSIDE
        if self.basis is not None:
            gradient, information = gradient @ self.basis, self.basis.T @ information @ self.basis
        return Evaluation(float(value), gradient, Information.dense(information))

    def groups(self, count: int, point: Floats) -> GroupEstimates:
        """Each group's mode of v with its spread and gradient, and the group's own score."""

        def of_block(part: GroupBlock) -> tuple[Floats, ...]:
            with np.errstate(all="ignore"):
                found = posterior(self.coordinates.model, self._expand(point), count, part)
            return found.mode, found.spread, found.mode_gradients, found.gradients

        parts = zip(*ordered_map(of_block, self.blocks), strict=True)
        modes, spreads, moves, scores = map(np.concatenate, parts)
        if self.basis is not None:
            moves, scores = moves @ self.basis, scores @ self.basis
        return GroupEstimates(modes, spreads, moves, scores)

    def natural(self, point: Floats) -> Floats:
        """The parameters on the user's scale."""
        fixed = np.delete(point, self.at)
        sigma = point[self.at] * self.coordinates.stretch(fixed)
        place = self.coordinates.model.layout.tau.start
        return np.insert(self.coordinates.natural(fixed), place, sigma)

    def directions(self, point: Floats, moves: Floats) -> Floats:
        """The Jacobian of `natural` at `point`, times moves (size, r)."""
        coordinates, fixed = self.coordinates, np.delete(point, self.at)
        moved = coordinates.directions(fixed, np.delete(moves, self.at, axis=0))
        sigma = moves[self.at] + point[self.at] * (self.log_stretch @ moves)
        place = coordinates.model.layout.tau.start
        return np.insert(moved, place, coordinates.stretch(fixed) * sigma, axis=0)

    @cached_property
    def log_stretch(self) -> Floats:
        """With scale terms, the natural sigma is a point's sigma times exp(this @ point)."""
        z, along = self.coordinates.z, np.zeros(self.coordinates.size + 1)
        along[self.coordinates.layout.zeta] = z.center @ z.natural(np.eye(len(z.center)))
        return along

    def _expand(self, point: Floats) -> Floats:
        return point if self.basis is None else self.basis @ point
