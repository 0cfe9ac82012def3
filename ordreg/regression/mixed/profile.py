"""Profile-likelihood limits for a model with a random intercept."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from ordreg.numerics.arrays import Floats
from ordreg.numerics.newton import OUTSIDE, Evaluation
from ordreg.numerics.profile import Evaluated, ProfiledParameter, profile_limit
from ordreg.regression.mixed.likelihood import MAX_SIGMA, MixedLikelihood
from ordreg.regression.mixed.solve import MixedSolution, with_safe_step
from ordreg.regression.solving.profile import natural_parameters

_MOST_EVALUATIONS = 200  # for one limit; a regular one takes about ten


@dataclass(eq=False)
class _Search:
    """The likelihood by one rule, as the search for one limit sees it."""

    likelihood: MixedLikelihood
    of_sigma: bool
    floor: float  # the log-likelihood at a limit
    evaluations: int = 0
    reach: float = 0.0  # the largest sigma seen above the floor

    @property
    def ordered(self) -> list[slice]:
        return self.likelihood.ordered

    def evaluate(self, point: Floats) -> Evaluation:
        sigma_at = self.likelihood.sigma_at
        # The likelihood is even in sigma, and its mirror image has limits too.
        if self.evaluations > _MOST_EVALUATIONS or (self.of_sigma and point[sigma_at] < 0):
            return OUTSIDE
        here = self.likelihood.evaluate(point)
        self.evaluations += 1
        if here.value > self.floor:
            self.reach = max(self.reach, point[sigma_at])
        return (
            here if self.of_sigma else with_safe_step(here, point[sigma_at], sigma_at, alone=True)
        )


def mixed_limits(
    likelihood: MixedLikelihood,
    solution: MixedSolution,
    llf_at_zero: float,
    indices: Iterable[int],
    z: float,
) -> Iterator[tuple[float, float]]:
    """Where twice the fall from the maximum is z^2, for each natural parameter."""
    coordinates, point, indices = likelihood.coordinates, solution.point, list(indices)
    top, floor = Evaluated(point, likelihood.evaluate(point)), solution.llf - z**2 / 2

    def limit(g: ProfiledParameter, error: float, of_sigma: bool) -> float:
        search = _Search(likelihood, of_sigma, floor)
        found = profile_limit(search, g, top, error, z)
        # The profile was still above its floor where the integrals get too hard.
        endless = of_sigma and error > 0 and search.reach > MAX_SIGMA * likelihood.unit / 2
        return math.inf if endless and math.isnan(found) else found

    parameters = natural_parameters(coordinates, coordinates.size, indices)
    for index, g in zip(indices, parameters, strict=True):
        value, gradient = g.at(point)
        error = float(np.linalg.norm(gradient @ solution.root))
        if index != coordinates.in_params.start:
            yield limit(g, -error, False), limit(g, error, False)
            continue
        # Near zero the curvature in sigma says little, and the first steps must stay in range.
        spread = likelihood.unit * gradient[likelihood.sigma_at] / np.sqrt(z * likelihood.nobs**0.5)
        high = limit(g, min(error, value + spread) if value else spread, True)
        low = 0.0 if llf_at_zero >= floor else limit(g, -min(error, value / (2 * z)), True)
        yield low, high
