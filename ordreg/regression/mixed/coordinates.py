"""The solver's coordinates for a model with random terms: those of its fixed part, and theirs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordreg.numerics.arrays import Floats
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.mixed.random_terms import Grouping, RandomTerms
from ordreg.regression.solving.coordinates import Coordinates


@dataclass(frozen=True, eq=False)
class MixedCoordinates:
    fixed: Coordinates[Cumulative]
    groupings: tuple[Grouping, ...]

    @property
    def family(self) -> Cumulative:
        return self.fixed.family

    @cached_property
    def in_point(self) -> RandomTerms:
        return RandomTerms(self.groupings, self.fixed.layout.n_coefficients)

    @cached_property
    def in_params(self) -> RandomTerms:
        """These lie further on than in a point, where a threshold structure ties some slopes."""
        return RandomTerms(self.groupings, self.family.layout.n_coefficients)

    @property
    def size(self) -> int:
        return len(self.log_scale_slopes)

    @cached_property
    def log_scale_slopes(self) -> Floats:
        return self.in_point.joined(self.fixed.log_scale_slopes, 0.0)

    @cached_property
    def basis(self) -> Floats | None:
        """The matrix of `expand`, or None where that is the identity."""
        return None if self.fixed.basis is None else self.expand(np.eye(self.size))

    def expand(self, point: Floats) -> Floats:
        """The full parameters for conditioned rows."""
        fixed, random = self._split(point)
        return self.in_params.joined(self.fixed.expand(fixed), random)

    def natural(self, point: Floats) -> Floats:
        """The parameters on the user's scale."""
        fixed, random = self._split(point)
        unit = self.fixed.latent_scale(fixed)
        return self.in_params.joined(self.fixed.natural(fixed), unit * random)

    def directions(self, point: Floats, moves: Floats) -> Floats:
        """The Jacobian of `natural` at `point`, times moves (size, r)."""
        (fixed, random), (fixed_moves, random_moves) = self._split(point), self._split(moves)
        own = random_moves + np.outer(random, self.log_scale_slopes @ moves)
        moved = self.fixed.directions(fixed, fixed_moves)
        return self.in_params.joined(moved, self.fixed.latent_scale(fixed) * own)

    def _split(self, values: Floats) -> tuple[Floats, Floats]:
        return self.in_point.fixed(values), values[self.in_point.span]
