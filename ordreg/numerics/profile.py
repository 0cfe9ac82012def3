"""Profile-likelihood limits of a parameter g, by the one Newton solver.

Whatever the stiffness and the anchor, the maximum of

    log-likelihood - stiffness * (g - anchor)^2 / 2

is also the maximum among the points with its value of g. So it lies on the profile, and the pull
of the spring is the profile's slope there. The spring keeps the thresholds' block tridiagonal
and their order free of constraints, which holding g fixed would not.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ordreg.numerics.arrays import Floats
from ordreg.numerics.information import Cholesky, Information
from ordreg.numerics.newton import Evaluation, Optimum, maximize

_STIFFNESS = 100.0  # relative to the curvature of the profile
_MOST_STEPS = 120
_MARGIN = 0.02  # in standard errors: how far the search keeps from the end of a range
_NEAR_END = 1e-5
_LEVEL = 1e-4  # a profile has levelled off if doubling the distance would lower it by less


class Differentiable(Protocol):
    """What following a profile needs of a log-likelihood."""

    @property
    def ordered(self) -> list[slice]: ...

    def evaluate(self, point: Floats) -> Evaluation: ...


class Profiled(ABC):
    """A smooth function of the parameters."""

    @abstractmethod
    def at(self, point: Floats) -> tuple[float, Floats]:
        """The value and the gradient."""

    @abstractmethod
    def bent(self, information: Information, point: Floats, pull: float) -> Information:
        """The information plus `pull` times the Hessian."""

    def variance(self, point: Floats, cholesky: Cholesky) -> float:
        half = cholesky.forward(self.at(point)[1])
        return float(half @ half)


@dataclass(frozen=True, eq=False)
class ProfiledParameter(Profiled):
    """A natural parameter at a point: (linear @ point + constant) * exp(log_slopes @ point).

    Where there are no `log_slopes`, a `product` (a, b) may add (a @ point) * (b @ point).
    """

    linear: Floats
    constant: float
    log_slopes: Floats
    product: tuple[Floats, Floats] | None = None

    def at(self, point: Floats) -> tuple[float, Floats]:
        factor = np.exp(self.log_slopes @ point)
        value = (self.linear @ point + self.constant) * factor
        gradient = self.linear * factor + value * self.log_slopes
        if self.product is not None:
            a, b = self.product
            value += (a @ point) * (b @ point)
            gradient += a * (b @ point) + b * (a @ point)
        return float(value), gradient

    def bend(self, point: Floats) -> tuple[Floats, Floats] | None:
        """Vectors a and b for which the Hessian is a b' + b a'; None where it is zero."""
        if not self.log_slopes.any():
            return self.product
        value, slope = self.at(point)
        return self.log_slopes, slope - value / 2 * self.log_slopes

    def bent(self, information: Information, point: Floats, pull: float) -> Information:
        bend = self.bend(point)
        return information if bend is None else _plus(information, pull * bend[0], bend[1])


class Evaluated(NamedTuple):
    point: Floats
    likelihood: Evaluation


class _Spring:
    """The objective. It remembers its last likelihood, where the next climb can start for free."""

    def __init__(
        self,
        objective: Differentiable,
        g: Profiled,
        anchor: float,
        stiffness: float,
        start: Evaluated,
    ):
        self.objective, self.g, self.anchor, self.stiffness = objective, g, anchor, stiffness
        self.last = start

    def settle(self, tolerance: float) -> Optimum:
        climb = partial(maximize, self, ordered=self.objective.ordered, tolerance=tolerance)
        optimum = climb(self.last.point, max_iterations=15)
        if optimum.converged:
            return optimum
        # Symmetric data can hold the climb on a saddle, as where a cauchit profile forks.
        nudge = 0.01 * np.cos(np.arange(len(optimum.point)))
        for thresholds in self.objective.ordered:
            nudge[thresholds] = 0.01
        return climb(optimum.point + nudge, max_iterations=30)

    def __call__(self, point: Floats) -> Evaluation:
        if not np.array_equal(point, self.last.point):
            self.last = Evaluated(point, self.objective.evaluate(point))
        free = self.last.likelihood
        if not np.isfinite(free.value):
            return free
        with np.errstate(all="ignore"):
            value, slope = self.g.at(point)
            pull = self.stiffness * (value - self.anchor)
            information = _plus(free.information, self.stiffness / 2 * slope, slope)
            information = self.g.bent(information, point, pull)
            energy = pull * (value - self.anchor) / 2
            return Evaluation(free.value - energy, free.gradient - pull * slope, information)


def _plus(information: Information, a: Floats, b: Floats) -> Information:
    """Add a b' + b a', where a and b touch no threshold of the tail but one and the same."""
    m = len(information.corner)
    rows = np.outer(a[:m], b) + np.outer(b[:m], a)
    return replace(
        information,
        corner=information.corner + rows[:, :m],
        border=information.border + rows[:, m:],
        diagonal=information.diagonal + 2 * a[m:] * b[m:],
    )


def profile_limit(
    objective: Differentiable,
    g: Profiled,
    top: Evaluated,
    error: float,
    z: float,
    end: float = math.nan,
    tolerance: float = 1e-7,
    start: Evaluated | None = None,
) -> float:
    """Newton's method on the root of twice the fall, which is nearly linear in g.

    The search goes the way of `error`. If g's range has an `end` on that side, and the profile is
    still above its floor there, that is the limit. `tolerance` is in squared standard errors.
    The search sets out from `start`, if the maximum is a point where g has no slope to pull on.
    """
    margin = _MARGIN * error
    center, start = g.at(top.point)[0], start or top
    value, root, rate, variance = center, 0.0, 1 / error, error**2
    inside, outside, target = center, math.nan, center + z * error
    for _ in range(_MOST_STEPS):
        if (end - margin - target) * error < 0:
            target = end - margin
        # The anchor lies beyond the target by as much as the likelihood is expected to pull back.
        stiffness, expected = _STIFFNESS / variance, root + rate * (target - value)
        spring = _Spring(objective, g, target + expected * rate / stiffness, stiffness, start)
        optimum = spring.settle(tolerance)
        reached = g.at(optimum.point)[0]
        pull = stiffness * (spring.anchor - reached)
        fall = top.likelihood.value - optimum.value - pull**2 / (2 * stiffness)
        if optimum.cholesky is None or fall <= 0:
            target = (value + target) / 2
            if abs(target - value) < 1e-6 * math.sqrt(variance):
                break
            continue
        value, root, start = reached, math.sqrt(2 * fall), spring.last
        rate = pull / root
        # Free of the spring, the variance is one over the profile's curvature, if that is positive.
        curvature = 1 / g.variance(optimum.point, optimum.cholesky) - stiffness
        # Its error grows with the stiffness, and without a cap each would drive the other up.
        curvature = min(abs(curvature), _STIFFNESS * max(rate**2, 1 / error**2))
        variance = 1 / max(curvature, rate**2, 1e-6 * stiffness)
        onward = value + (z - root) / rate if rate * error > 0 else math.nan
        if root < z and (end - value) / error < 2 * _MARGIN:
            return onward if (end - onward) * error > 0 else end
        if abs(z - root) < 0.6 * math.sqrt(tolerance) and not math.isnan(onward):
            return onward
        inside, outside = (value, outside) if root < z else (inside, value)
        if not math.isnan(outside):
            between = min(inside, outside) < onward < max(inside, outside)
            target = onward if between else (inside + outside) / 2
        elif (value - center) / error > 2 * z and abs(pull * (value - center)) < _LEVEL:
            return math.copysign(math.inf, error)
        else:
            farthest = value + 2 * (value - center)
            target = onward if (farthest - onward) * error > 0 else farthest
    return math.nan


def find_crossing(
    excess: Callable[[float], float],
    start: float,
    end: float,
    step: float,
    *,
    longest: float = math.inf,
    tolerance: float = 1e-6,
) -> float | None:
    """The first root of `excess` on the way from `start`, where it is negative, toward `end`.

    This is the search for a profile that may run into a boundary, where the spring's derivatives
    fail. `excess` is never called at `end`. Returns None if it stays negative until there.
    """
    from scipy.optimize import brentq

    inner = start
    while (room := abs(end - inner)) > _NEAR_END:
        outer = inner + math.copysign(min(step, 0.8 * room), end - inner)
        if excess(outer) >= 0:
            return float(brentq(excess, inner, outer, xtol=tolerance))
        inner, step = outer, min(2 * step, longest)
    return None
