"""Grouped rows with their random terms: which rule integrates them, and its maximum."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from ordreg.errors import ConvergenceError, DataError, OrdregError, check_count
from ordreg.numerics.arrays import Floats, is_nested
from ordreg.numerics.rows import Rows
from ordreg.regression.mixed.blocks import Grouped, Nesting, unit_costs
from ordreg.regression.mixed.coordinates import MixedCoordinates
from ordreg.regression.mixed.likelihood import MixedLikelihood
from ordreg.regression.mixed.quadrature import fewest_nodes
from ordreg.regression.mixed.random_terms import INTERCEPT, Effect, Grouping
from ordreg.regression.mixed.solve import (
    LADDERS,
    MixedSolution,
    highest_value,
    solve_mixed,
    unbounded_sigma,
)
from ordreg.regression.solving.solve import Solution, fit_rows

MAX_PARAMETERS = 1_000  # the effects tie all thresholds together, so the information is dense
MAX_CROSSED = 6_000  # effects outside the largest chain of nested groupings
_MOST_VALUES = 2**23  # rows x nodes of one outermost group, with several effects


@dataclass(frozen=True, eq=False)
class MixedProblem:
    groupings: tuple[Grouping, ...]
    rows: Rows
    data: Grouped
    quadrature: int | None  # the nodes for each effect; None chooses them

    @cached_property
    def nesting(self) -> Nesting:
        return Nesting.of(self.groupings, self.data.groups)

    @property
    def depth(self) -> int:
        """The number of effects in a row."""
        return sum(len(grouping.effects) for grouping in self.groupings)

    @cached_property
    def no_quadrature(self) -> str:
        """Why only the Laplace approximation is possible; or an empty string."""
        if self.nesting.crossed:
            return "the groupings are crossed"
        intercepts = all(grouping.effects == (INTERCEPT,) for grouping in self.groupings)
        if self.depth > (4 if intercepts else 3):
            return f"each row has {self.depth} random effects"
        if self.depth > 1:
            n_params = self.rows.x.width + (self.rows.w.width + 1) * int(self.data.y.max())
            largest = unit_costs(self.data, self.nesting, n_params).max()
            if largest * fewest_nodes(self.depth) ** self.depth > _MOST_VALUES:
                return f"a group of {self.groupings[self.nesting.chain[0]].name} is too large"
        return ""

    def check_size(self, n_params: int) -> None:
        if n_params > MAX_PARAMETERS:
            raise DataError(
                f"A fit with random terms takes at most {MAX_PARAMETERS:,} coefficients and "
                f"thresholds, and this one has {n_params:,}. Round the response or merge its "
                "levels, drop terms, or use cluster= instead."
            )
        if (count := self.nesting.n_crossed(self.groupings, self.data.n_groups)) > MAX_CROSSED:
            names = " and ".join(repr(self.groupings[k].name) for k in self.nesting.crossed)
            raise DataError(
                f"The groups of {names} have {count:,} effects that are crossed with the largest "
                f"grouping; the limit is {MAX_CROSSED:,}. Drop a slope or a grouping, or fit a "
                "sample of those groups."
            )
        if self.quadrature is None:
            return
        check_count("quadrature", self.quadrature)
        if self.quadrature > 1 and self.no_quadrature:
            raise OrdregError(
                f"There is no quadrature here, since {self.no_quadrature}. Leave the option out "
                "for the Laplace approximation."
            )
        if self.quadrature > 1 and self.quadrature > (most := LADDERS[self.depth][-1]):
            raise OrdregError(
                f"quadrature is {self.quadrature:,}, and the limit is {most} nodes for each effect."
            )

    def likelihood(self, coordinates: MixedCoordinates, nodes: int) -> MixedLikelihood:
        """Built anew on each call, since it holds a copy of the rows."""
        return MixedLikelihood.of(coordinates, self.rows, self.data, self.nesting, nodes)

    def solve(self, without: Solution) -> MixedSolution:
        """The maximum, given that of the same rows without random terms."""
        for grouping, groups in zip(self.groupings, self.data.groups, strict=True):
            if INTERCEPT in grouping.effects and is_nested(groups, self.data.y):
                raise unbounded_sigma()
        return solve_mixed(self._first_rule(without), without, self._is_adaptive)

    def llf(self, without: Solution) -> float:
        """The log-likelihood of that maximum, or NaN if there is none."""
        return highest_value(self._first_rule(without), without, self._is_adaptive)

    @property
    def _is_adaptive(self) -> bool:
        return self.quadrature is None and not self.no_quadrature

    def _first_rule(self, without: Solution) -> MixedLikelihood:
        nodes = LADDERS[self.depth][0] if self._is_adaptive else int(self.quadrature or 1)
        coordinates = MixedCoordinates.of(without.coordinates, self.groupings, self.rows)
        return self.likelihood(coordinates, nodes)

    def solve_like(self, without: Solution) -> MixedSolution:
        """The maximum, given the fit of similar rows without random terms."""
        data = self.data
        if not np.bincount(data.y, minlength=without.coordinates.family.n_levels).all():
            raise ConvergenceError("A level has no rows.")
        weights = np.ones(len(data.y)) if data.weights is None else data.weights
        if data.group_weights is not None:
            weights = weights * data.group_weights[self.nesting.chain[-1]]
        return self.solve(fit_rows(without.coordinates, self.rows, data.y, weights, without.params))

    def with_fixed(self, rows: Rows) -> Self:
        """With other columns for the fixed part."""
        return replace(self, rows=replace(rows, random=self.rows.random))

    def without(self, k: int, effects: Sequence[Effect]) -> "MixedProblem | None":
        """Without some effects of one grouping; None if no effect is left at all."""
        groupings = [g.without(effects) if n == k else g for n, g in enumerate(self.groupings)]
        kept, data = [n for n, grouping in enumerate(groupings) if grouping.sets], self.data
        weights = None if data.group_weights is None else data.group_weights[kept]
        data = data._replace(groups=data.groups[kept], group_weights=weights)
        return (
            replace(self, groupings=tuple(groupings[n] for n in kept), data=data) if kept else None
        )

    def resampled(self, factors: Floats) -> Self:
        """With each row's independent unit counted so many times. Each copy has its own effects."""
        kept = np.flatnonzero(factors)
        return replace(
            self, rows=self.rows.take(kept), data=self.data.take(kept).times(factors[kept])
        )
