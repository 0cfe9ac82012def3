"""A model with random terms and its rows, as an objective for the solver."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Self, TypeVar

import numpy as np
from scipy.linalg import solve_triangular

from ordreg.core.objective import Objective
from ordreg.errors import ConvergenceError
from ordreg.numerics.arrays import Floats, Ints, add_up
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation
from ordreg.numerics.rows import Rows
from ordreg.numerics.threads import ordered_map
from ordreg.regression.mixed.blocks import GroupBlock, Grouped, Nesting, group_blocks
from ordreg.regression.mixed.coordinates import MixedCoordinates
from ordreg.regression.mixed.laplace import Mode, average_information, find_mode, laplace
from ordreg.regression.mixed.precision import Precision
from ordreg.regression.mixed.quadrature import Quadrature, node_counts

Value = TypeVar("Value")

MAX_SIGMA = 30.0  # in units of the link's spread: a latent correlation above 0.996
FEWEST_FOR_LOUIS = 5  # nodes; with fewer, Louis' identity is far from the information
_BLOCK_ROWS = (2**14, 2**12, 2**10, 2**8, 2**7)  # for Laplace, and then for 1 to 4 effects
# How near the modes must be: for a rule of many nodes, for a step by few, and for differences.
_ROUGH_MODE, _NEAR_MODE, _EXACT_MODE = 5e-3, 1e-5, 1e-9


@dataclass(frozen=True, eq=False)
class MixedLikelihood(Objective):
    """The marginal log-likelihood, by a rule with `nodes` for each effect.

    The value and the gradient are the rule's own. The information is Louis' where the nodes are
    enough for that, and otherwise a stand-in that is good only for taking steps.
    """

    coordinates: MixedCoordinates
    blocks: tuple[GroupBlock, ...]
    n_groups: Ints  # of each grouping
    nodes: int
    _last: list[Precision] = field(default_factory=list)  # of a crossed block, for reuse

    @classmethod
    def of(
        cls, coordinates: MixedCoordinates, rows: Rows, data: Grouped, nesting: Nesting, nodes: int
    ) -> Self:
        size = _BLOCK_ROWS[0 if nodes == 1 else len(coordinates.basis)]
        return cls(
            coordinates, group_blocks(coordinates, rows, data, nesting, size), data.n_groups, nodes
        )

    def with_nodes(self, nodes: int) -> Self:
        return replace(self, nodes=nodes)

    def in_coordinates(self, coordinates: MixedCoordinates) -> Self:
        """The same likelihood, with another basis for the effects."""
        rotation = np.linalg.solve(self.coordinates.basis, coordinates.basis).astype(float)
        blocks = tuple(part.rotated(rotation) for part in self.blocks)
        return replace(self, coordinates=coordinates, blocks=blocks, _last=[])

    @property
    def ordered(self) -> list[slice]:
        fixed = self.coordinates.fixed
        return [fixed.layout.tau] if fixed.family.constants_increase else []

    @property
    def has_information(self) -> bool:
        return self.nodes >= FEWEST_FOR_LOUIS

    @property
    def is_short_of_nodes(self) -> bool:
        """Whether a huge outer group leaves its inner groups, however small, fewer nodes."""
        nested = (part for part in self.blocks if len(part.levels) > 1)
        return any(node_counts(part, self.nodes)[-1] < self.nodes for part in nested)

    def evaluate(self, point: Floats) -> Evaluation:
        tolerance = _ROUGH_MODE if self.has_information else _NEAR_MODE
        found = self._sums(point, tolerance, with_information=True)
        if found is None:
            return OUTSIDE
        value, gradient, information = found
        if not self.has_information:
            random = slice(self.coordinates.fixed.size, None)
            information[random, random] -= self._curvature_of_square(point, gradient)
        return Evaluation(float(value), gradient, Information.dense(information))

    def exactly(self, point: Floats) -> tuple[float, Floats] | None:
        """The value, and a gradient that is accurate enough to be differenced."""
        found = self._sums(point, _EXACT_MODE, with_information=False)
        return None if found is None else (float(found[0]), found[1])

    def unit_scores(self, point: Floats, units: Ints) -> Floats:
        """The weighted gradient (units, size) of each independent unit, given each row's unit."""

        def of_block(mode: Mode) -> tuple[Ints, Floats]:
            part = mode.part
            integral = laplace(mode) if self.nodes == 1 else Quadrature(mode, self.nodes).integral()
            present, own = np.unique(units[part.block.positions], return_inverse=True)
            return present, integral.row_scores(part).group_sums(own, len(present)).toarray()

        scores = np.zeros((units.max() + 1, self.coordinates.size))
        expansion = self.coordinates.expansion
        for present, sums in self.at_modes(point, of_block):
            scores[present] += sums if expansion is None else sums @ expansion
        return scores

    def at_modes(
        self, point: Floats, function: Callable[[Mode], Value], tolerance: float = _EXACT_MODE
    ) -> Iterator[Value]:
        """The function's value at the mode of each block."""
        coordinates = self.coordinates
        params = coordinates.fixed.expand(coordinates.split(point)[0])
        factor = coordinates.factor(point)

        def of_block(part: GroupBlock) -> Value:
            with np.errstate(all="ignore"):
                earlier = self._last[0] if self._last else None
                mode = find_mode(part, params, factor, tolerance, earlier)
                if mode is None:
                    raise ConvergenceError("The random effects have no mode at these parameters.")
                if part.is_crossed:
                    self._last[:] = [mode.precision]
                return function(mode)

        return ordered_map(of_block, self.blocks)

    def _sums(
        self, point: Floats, tolerance: float, with_information: bool
    ) -> tuple[Floats, ...] | None:
        if np.abs(self.coordinates.split(point)[1]).max() > 2 * MAX_SIGMA * self.coordinates.unit:
            return None

        def of_block(mode: Mode) -> list[Floats]:
            rule = None if self.nodes == 1 else Quadrature(mode, self.nodes)
            integral = laplace(mode) if rule is None else rule.integral()
            sums = [np.asarray(integral.value), integral.gradient(mode.part)]
            if with_information and rule is not None and self.has_information:
                sums.append(rule.information())
            elif with_information:
                sums.append(average_information(mode))
            return sums

        try:
            value, gradient, *information = add_up(self.at_modes(point, of_block, tolerance))
        except ConvergenceError:
            return None
        if not np.isfinite(value + gradient.sum() + np.sum(information)):
            return None
        if (expansion := self.coordinates.expansion) is None:
            return value, gradient, *information
        return value, gradient @ expansion, *(expansion.T @ one @ expansion for one in information)

    def _curvature_of_square(self, point: Floats, gradient: Floats) -> Floats:
        """The part of the Hessian in L that comes from the covariance L L' being quadratic in L.

        With G the gradient in the covariance, that in L is the lower triangle of 2 G L, from which
        G is recovered. On the boundary this part is all the curvature that there is.
        """
        random, factor = self.coordinates.random, self.coordinates.factor(point)
        np.fill_diagonal(
            factor, np.where(np.abs(factor.diagonal()) < 1e-12, 1e-12, factor.diagonal())
        )
        lower = np.tril(factor.T @ random.triangle(self.coordinates.split(gradient)[1]))
        inverse = solve_triangular(factor, np.eye(len(factor)), lower=True, check_finite=False)
        twice = inverse.T @ (lower + np.tril(lower, -1).T) @ inverse
        rows, columns = random.entries
        return twice[np.ix_(rows, rows)] * (columns[:, None] == columns)
