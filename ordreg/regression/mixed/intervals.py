"""Which interval each parameter of a mixed fit gets."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.threads import serial_blas
from ordreg.regression.mixed.few_groups import FewGroups
from ordreg.regression.mixed.likelihood import MixedLikelihood
from ordreg.regression.mixed.problem import MixedProblem
from ordreg.regression.mixed.profile import fixed_limits, random_limits
from ordreg.regression.mixed.solve import LADDERS, MixedSolution
from ordreg.report.estimates import t_quantile
from ordreg.sampling.variance import VarianceMethod

_FEW_ROWS = 20_000
_MANY_VALUES = 300_000  # rows x nodes
# An interval this narrow in log sigma, or in Fisher's z, is symmetric there to the printed digits.
_NARROW = 0.025

Lazy = Callable[[], MixedLikelihood]


@dataclass(frozen=True, eq=False)
class Intervals:
    problem: MixedProblem
    solution: MixedSolution
    covariance: Covariance
    variance: VarianceMethod
    _known: dict[tuple[int, float], tuple[float, float]] = field(default_factory=dict)

    @serial_blas
    def of_random(self, positions: Ints, alpha: float) -> Floats:
        """The limits (2, n) of some standard deviations and correlations."""
        return np.array(
            list(self.profiles(positions, float(t_quantile(alpha, self.variance.df))))
        ).T

    def profiles(self, positions: Iterable[int], z: float) -> Iterator[tuple[float, float]]:
        random, likelihood = self.solution.coordinates.random, cache(self._likelihood)
        for position in map(int, positions):
            if random.start <= position < random.span.stop:
                yield self._remembered(likelihood, position - random.start, z)
                continue
            root = z
            if isinstance(self.covariance, FewGroups):
                pick = np.eye(1, len(self.covariance.root), position)
                root = float(self.covariance.ratio_roots(pick, z)[0])
            index = position if position < random.start else position - random.size
            yield fixed_limits(likelihood(), self.solution, index, root)

    def _likelihood(self) -> MixedLikelihood:
        problem, nodes = self.problem, self.solution.nodes
        if problem.quadrature is None and problem.depth == 1 and len(problem.rows) < _FEW_ROWS:
            nodes = min(2 * nodes + 1, LADDERS[1][-1])  # a limit may have a far larger sigma
        elif (
            problem.quadrature is None
            and nodes > 1
            and len(problem.rows) * nodes**problem.depth > _MANY_VALUES
        ):
            nodes = max(n for n in LADDERS[problem.depth] if n < nodes)  # which agreed with it
        return problem.likelihood(self.solution.coordinates, nodes)

    def _remembered(self, likelihood: Lazy, index: int, z: float) -> tuple[float, float]:
        if (index, z) not in self._known:
            self._known[index, z] = self._random_limits(likelihood, index, z)
        return self._known[index, z]

    def _random_limits(self, likelihood: Lazy, index: int, z: float) -> tuple[float, float]:
        """The profile-likelihood interval. A sandwich widens it as it does the standard error."""
        solution, coordinates = self.solution, self.solution.coordinates
        random, value = coordinates.random, float(coordinates.components(solution.point)[index])
        position, is_deviation = random.start + index, index < len(random.effects)
        error = float(np.linalg.norm(self.covariance.root[position]))
        if is_deviation and z * error < _NARROW * value:
            return value * math.exp(-z * error / value), value * math.exp(z * error / value)
        if not is_deviation:
            # Where a standard deviation may be zero, any correlation fits as well.
            if not all(
                self._remembered(likelihood, int(side[index]), z)[0] for side in random.entries
            ):
                return -1.0, 1.0
            if z * error < _NARROW * (1 - value**2):
                half = z * error / (1 - value**2)
                return math.tanh(math.atanh(value) - half), math.tanh(math.atanh(value) + half)
        if self.variance.is_design_based:
            if not error:
                return (0.0, math.nan) if is_deviation else (-1.0, 1.0)
            by_model = coordinates.directions(solution.point, solution.root)[position]
            z *= error / float(np.linalg.norm(by_model))
        upper = z
        if is_deviation and isinstance(self.covariance, FewGroups):
            # Few groups make the estimate too small. The lower limit then errs on the safe side.
            upper = self.covariance.upper_root(index, z)
        return random_limits(likelihood(), solution, index, (z, upper))
