"""Profile-likelihood limits for a model with random terms.

For a standard deviation or a correlation, the basis of the effects is turned so that they come
first. The one is then a single entry of the Cholesky factor, and the other the cosine of an angle.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np

from ordreg.core.objective import Objective
from ordreg.numerics.arrays import Floats
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation
from ordreg.numerics.profile import Evaluated, ProfiledParameter, profile_limit
from ordreg.regression.mixed.climbing import Corrected, Differenced, with_safe_step
from ordreg.regression.mixed.likelihood import MAX_SIGMA, MixedLikelihood
from ordreg.regression.mixed.solve import MixedSolution
from ordreg.regression.solving.profile import natural_parameters

_MOST_EVALUATIONS = 200  # for one limit; a regular one takes under ten


@dataclass(frozen=True, eq=False)
class _Angle(ProfiledParameter):
    """The angle of (linear @ point, across @ point), taken to lie within pi of pi / 2."""

    across: Floats = field(kw_only=True)

    def at(self, point: Floats) -> tuple[float, Floats]:
        x, y = self.linear @ point, self.across @ point
        return math.pi / 2 - math.atan2(x, y), (x * self.across - y * self.linear) / (x * x + y * y)

    def bend(self, point: Floats) -> tuple[Floats, Floats] | None:
        x, y = self.linear @ point, self.across @ point
        return -(x * self.linear + y * self.across) / (x * x + y * y), self.at(point)[1]


@dataclass(eq=False)
class _Search:
    """The likelihood as the search for one limit of g sees it."""

    likelihood: MixedLikelihood
    objective: Objective  # that likelihood, with the information to step by
    g: ProfiledParameter
    error: float
    floor: float  # the log-likelihood at a limit
    evaluations: int = 0
    reach: float = 0.0  # the largest entry of the Cholesky factor seen above the floor

    @property
    def ordered(self) -> list[slice]:
        return self.likelihood.ordered

    def evaluate(self, point: Floats) -> Evaluation:
        self.evaluations += 1
        here = self.objective.evaluate(point) if self.evaluations < _MOST_EVALUATIONS else OUTSIDE
        return self.guarded(point, here)

    def guarded(self, point: Floats, here: Evaluation) -> Evaluation:
        """Make the step safe in the directions that are free while g is held."""
        if here is OUTSIDE:
            return here
        coordinates = self.likelihood.coordinates
        if here.value > self.floor:
            self.reach = max(self.reach, np.abs(coordinates.split(point)[1]).max())
        slope = self.g.at(point)[1]
        holding = 100 * np.outer(slope, slope) / self.error**2
        held = replace(here, information=Information.dense(here.information.corner + holding))
        safe = with_safe_step(held, point, coordinates) or held
        return replace(safe, information=Information.dense(safe.information.corner - holding))


def _limits(
    likelihood: MixedLikelihood,
    point: Floats,
    g: ProfiledParameter,
    error: float,
    roots: tuple[float, float],
    ends: tuple[float, float] = (-math.inf, math.inf),
) -> tuple[float, float]:
    """Where twice the fall from the maximum is each side's root squared; or else the `ends`."""
    here, center, limits = likelihood.evaluate(point), g.at(point)[0], []
    tolerance = 1e-4 if len(likelihood.coordinates.basis) == 1 else 1e-3
    for sign, z, end in zip((-1, 1), roots, ends, strict=True):
        if abs(center - end) < z * error / 8:  # far too near for the profile to fall so much
            limits.append(end)
            continue
        quick = likelihood if likelihood.has_information else Corrected(likelihood)
        for objective in (quick, Differenced(likelihood)):
            search = _Search(likelihood, objective, g, error, here.value - z**2 / 2)
            top = Evaluated(point, search.guarded(point, here))
            found = profile_limit(search, g, top, sign * error, z, end, tolerance)
            if math.isnan(found) and search.reach > MAX_SIGMA * likelihood.coordinates.unit / 2:
                # The profile was still above its floor where the integrals get too hard.
                found = end
            if not math.isnan(found):
                break
        limits.append(found)
    return limits[0], limits[1]


def fixed_limits(
    likelihood: MixedLikelihood, solution: MixedSolution, index: int, z: float
) -> tuple[float, float]:
    """Those of a coefficient or a threshold, by its position among them."""
    fixed, padding = solution.coordinates.fixed, (0, solution.coordinates.random.size)
    [own] = natural_parameters(fixed, fixed.size, [index])
    g = ProfiledParameter(
        np.pad(own.linear, padding), own.constant, np.pad(own.log_slopes, padding)
    )
    error = float(np.linalg.norm(g.at(solution.point)[1] @ solution.root))
    return _limits(likelihood, solution.point, g, error, (z, z))


def random_limits(
    likelihood: MixedLikelihood, solution: MixedSolution, index: int, roots: tuple[float, float]
) -> tuple[float, float]:
    """Those of a standard deviation or a correlation, by its position among them."""
    random = solution.coordinates.random
    second, first = (int(side[index]) for side in random.entries)
    coordinates, point = solution.coordinates.led_by(
        list(dict.fromkeys([first, second])), solution.point
    )
    likelihood, value = likelihood.in_coordinates(coordinates), coordinates.components(point)[index]
    moves = solution.coordinates.directions(solution.point, solution.root)
    error = float(np.linalg.norm(moves[random.start + index]))
    start = next(one.start for one in random.sets if first < one.stop)

    def entry(effect: int, column: int) -> Floats:
        """The gradient of an entry of basis @ L."""
        own = coordinates.basis[effect, random.entries[0]] * (random.entries[1] == column)
        return np.pad(own, (coordinates.fixed.size, 0))

    if first == second:
        log_slopes = np.pad(coordinates.fixed.log_scale_slopes, (0, random.size))
        g = ProfiledParameter(entry(first, start), 0.0, log_slopes)
        # Near zero the curvature says little, and the first steps must stay in range.
        n_rows = sum(len(part.cell) for part in likelihood.blocks)
        typical = coordinates.unit * np.linalg.norm(g.linear) / math.sqrt(roots[0] * n_rows**0.5)
        typical *= math.exp(log_slopes @ point)
        return _limits(
            likelihood, point, g, min(error, value + typical) or typical, roots, (0, math.inf)
        )
    angle = _Angle(entry(second, start), 0.0, np.zeros(len(point)), across=entry(second, start + 1))
    error = min(error / math.sqrt(1 - value**2), 0.4) if error else 0.2
    low, high = _limits(likelihood, point, angle, error, roots, (0, math.pi))
    return math.cos(high), math.cos(low)
