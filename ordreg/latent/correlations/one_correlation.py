"""Maximum likelihood for one correlation with its thresholds, and its profile interval.

A point holds z = atanh(rho) first, and the other parameters after it.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ordreg.errors import ConvergenceError
from ordreg.latent.correlations.two_step import FARTHEST_Z, LONGEST_STEP
from ordreg.numerics.arrays import Floats
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation, Optimum, maximize


@dataclass(frozen=True, eq=False)
class PairFit:
    """A fitted correlation. A continuous variable has no thresholds."""

    rho: float
    cuts_x: Floats
    cuts_y: Floats
    covariance: Floats  # of rho, cuts_x and cuts_y; NaN at a boundary
    llf: float
    limit: Callable[[int, float], float]  # see `PairModel.limit`, with its first two arguments set


class PairModel(ABC):
    """A log-likelihood with dense information."""

    @abstractmethod
    def evaluate(self, point: Floats) -> Evaluation: ...

    @property
    @abstractmethod
    def ordered(self) -> list[slice]:
        """Where a point holds increasing thresholds."""

    def climb(self, start: Floats) -> Optimum:
        """Maximise over everything, in short steps of z."""

        def restrained(point: Floats) -> Evaluation:
            here = self.evaluate(point) if abs(point[0]) <= FARTHEST_Z else OUTSIDE
            if np.isfinite(here.value):
                corner = here.information.corner
                corner[0, 0] = max(corner[0, 0], abs(here.gradient[0]) / LONGEST_STEP)
            return here

        return maximize(restrained, start, ordered=self.ordered)

    def profile(self, z: float, start: Floats) -> Optimum:
        """Maximise over everything but z."""

        def at_z(rest: Floats) -> Evaluation:
            here = self.evaluate(np.concatenate([[z], rest]))
            information = Information.dense(here.information.corner[1:, 1:])
            return Evaluation(here.value, here.gradient[1:], information)

        ordered = [slice(part.start - 1, part.stop - 1) for part in self.ordered]
        return maximize(at_z, start, ordered=ordered, tolerance=1e-10)

    def limit(self, top: Floats, llf: float, side: int, drop: float) -> float:
        """The rho below (-1) or above (+1) the maximum `top` where the profile is `drop` lower."""
        from scipy.optimize import brentq

        def excess(z: float) -> float:
            found = self.profile(z, top[1:])
            # Even a search that stalls proves that z is inside, if it got high enough.
            if not found.converged and found.value < llf - drop:
                raise ConvergenceError("The profile likelihood of rho did not converge.")
            return found.value - (llf - drop)

        # A boundary is approached from rho = 0, since the likelihood near it is stiff.
        z = float(top[0]) if np.isfinite(top[0]) else 0.0
        inside = bool(np.isfinite(top[0])) or excess(z) > 0
        step = side * (0.05 if inside else -0.25)
        while abs(z + step) < FARTHEST_Z:
            if (excess(z + step) > 0) != inside:
                return math.tanh(brentq(excess, z, z + step, xtol=1e-10))
            z, step = z + step, math.copysign(min(2 * abs(step), LONGEST_STEP), step)
        return math.copysign(1.0, step)


def covariance_of_rho(top: Optimum) -> Floats:
    """The inverse information at a converged maximum, with z turned into rho."""
    assert top.cholesky is not None
    rates = np.ones(len(top.point))
    rates[0] = np.cosh(top.point[0]) ** -2
    return top.cholesky.inverse() * np.outer(rates, rates)
