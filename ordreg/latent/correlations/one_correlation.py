"""Maximum likelihood for one correlation with its thresholds, and its profile interval.

A point holds z = atanh(rho) first, and the other parameters after it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from ordreg.core.objective import Held, Objective
from ordreg.errors import ConvergenceError
from ordreg.latent.correlations.two_step import FARTHEST_Z, LONGEST_STEP
from ordreg.latent.design_errors import Errors
from ordreg.numerics.arrays import Floats
from ordreg.numerics.newton import OUTSIDE, Evaluation, Optimum, maximize
from ordreg.numerics.profile import find_crossing
from ordreg.sampling.variance import VarianceMethod


@dataclass(frozen=True, eq=False)
class PairFit:
    """A fitted correlation. A continuous variable has no thresholds."""

    rho: float
    cuts_x: Floats
    cuts_y: Floats
    covariance: Floats  # of rho, cuts_x and cuts_y; NaN at a boundary
    llf: float
    limit: Callable[[int, float], float]  # see `PairModel.limit`, with its first two arguments set
    variance: VarianceMethod = field(default_factory=VarianceMethod)

    def with_errors(self, errors: Errors) -> "PairFit":
        return replace(self, covariance=errors.covariance, variance=errors.variance)


class PairModel(Objective):
    """A log-likelihood with dense information."""

    def climb(self, start: Floats) -> Optimum:
        """Maximise over everything, in short steps of z."""

        def restrained(point: Floats) -> Evaluation:
            here = self.evaluate(point) if abs(point[0]) <= FARTHEST_Z else OUTSIDE
            if np.isfinite(here.value):
                corner = here.information.corner
                corner[0, 0] = max(corner[0, 0], abs(here.gradient[0]) / LONGEST_STEP)
            return here

        return maximize(restrained, start, ordered=self.ordered)

    def limit(self, top: Floats, llf: float, side: int, drop: float) -> float:
        """The rho below (-1) or above (+1) the maximum `top` where the profile is `drop` lower."""

        def height(z: float) -> float:
            """Of the profile, above its value at a limit."""
            found = Held(self, [0]).maximize(np.append(z, top[1:]), tolerance=1e-10)
            # Even a search that stalls proves that z is inside, if it got high enough.
            if not found.converged and found.value < llf - drop:
                raise ConvergenceError("The profile likelihood of rho did not converge.")
            return found.value - (llf - drop)

        # A boundary is approached from rho = 0, since the likelihood near it is stiff.
        start = float(top[0]) if np.isfinite(top[0]) else 0.0
        # From inside the interval the search goes outward, and from outside it goes inward.
        way, step = (1, 0.05) if np.isfinite(top[0]) or height(start) > 0 else (-1, 0.25)
        end = way * side * FARTHEST_Z
        z = find_crossing(
            lambda z: -way * height(z), start, end, step, longest=LONGEST_STEP, tolerance=1e-10
        )
        return math.copysign(1.0, end) if z is None else math.tanh(z)


def covariance_of_rho(top: Optimum) -> Floats:
    """The inverse information at a converged maximum, with z turned into rho."""
    assert top.cholesky is not None
    rates = np.ones(len(top.point))
    rates[0] = np.cosh(top.point[0]) ** -2
    return top.cholesky.inverse() * np.outer(rates, rates)
