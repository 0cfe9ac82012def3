"""Profile-likelihood limits of a parameter g, by the one Newton solver.

Whatever the stiffness and the anchor, the maximum of

    log-likelihood - stiffness * (g - anchor)^2 / 2

is also the maximum among the points with its value of g. So it lies on the profile, and the pull
of the spring is the profile's slope there. The spring keeps the thresholds' block tridiagonal
and their order free of constraints, which holding g fixed would not.
"""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ordreg.numerics.arrays import Floats
from ordreg.numerics.information import Cholesky, Information
from ordreg.numerics.newton import Evaluation, Optimum, maximize
from ordreg.regression.solving.likelihood import Problem

_STIFFNESS = 100.0  # relative to the curvature of the profile
_MOST_STEPS = 120
_LEVEL = 1e-4  # a profile has levelled off if doubling the distance would lower it by less


class Likelihood(Protocol):
    """What following a profile needs of a `Problem`."""

    @property
    def ordered(self) -> list[slice]: ...

    def evaluate(self, point: Floats) -> Evaluation: ...


@dataclass(frozen=True, eq=False)
class Parameter:
    """A natural parameter at a point: (linear @ point + constant) * exp(stretch @ point)."""

    linear: Floats
    constant: float
    stretch: Floats

    def at(self, point: Floats) -> tuple[float, Floats]:
        """The value and the gradient."""
        factor = np.exp(self.stretch @ point)
        value = (self.linear @ point + self.constant) * factor
        return float(value), self.linear * factor + value * self.stretch

    def variance(self, point: Floats, cholesky: Cholesky) -> float:
        half = cholesky.forward(self.at(point)[1])
        return float(half @ half)


class Evaluated(NamedTuple):
    point: Floats
    likelihood: Evaluation


class _Spring:
    """The objective. It remembers its last likelihood, where the next climb can start for free."""

    def __init__(
        self, problem: Likelihood, g: Parameter, anchor: float, stiffness: float, start: Evaluated
    ):
        self.problem, self.g, self.anchor, self.stiffness = problem, g, anchor, stiffness
        self.last = start

    def settle(self) -> Optimum:
        climb = partial(maximize, self, ordered=self.problem.ordered, tolerance=1e-7)
        optimum = climb(self.last.point, max_iterations=15)
        if optimum.converged:
            return optimum
        # Symmetric data can hold the climb on a saddle, as where a cauchit profile forks.
        nudge = 0.01 * np.cos(np.arange(len(optimum.point)))
        for thresholds in self.problem.ordered:
            nudge[thresholds] = 0.01
        return climb(optimum.point + nudge, max_iterations=30)

    def __call__(self, point: Floats) -> Evaluation:
        if not np.array_equal(point, self.last.point):
            self.last = Evaluated(point, self.problem.evaluate(point))
        free = self.last.likelihood
        if not np.isfinite(free.value):
            return free
        with np.errstate(all="ignore"):
            value, slope = self.g.at(point)
            pull = self.stiffness * (value - self.anchor)
            information = _plus(free.information, self.stiffness / 2 * slope, slope)
            if (stretch := self.g.stretch).any():
                information = _plus(information, pull * stretch, slope - value / 2 * stretch)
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


def profile_limits(
    problem: Problem, point: Floats, indices: Iterable[int], z: float
) -> Iterator[tuple[float, float]]:
    """Where twice the fall from the maximum at `point` is z^2, for each natural parameter.

    A limit is infinite if the profile never falls so far, and NaN if it cannot be followed.
    """
    coordinates, layout = problem.coordinates, problem.model.layout
    top = Evaluated(point, problem.evaluate(point))
    cholesky = top.likelihood.information.cholesky()
    assert cholesky is not None
    # A cutpoint in the tail moves only itself, so the Jacobian is needed for the corner alone.
    origin, m = np.zeros(len(point)), len(cholesky.schur)
    jacobian = coordinates.directions(origin, np.eye(len(point), m))
    constants, stretch = coordinates.natural(origin), origin.copy()
    stretch[:m] = coordinates.z.center @ jacobian[layout.zeta]
    for index in indices:
        linear = np.append(jacobian[index], np.arange(m, len(point)) == index)
        in_scale = layout.zeta.start <= index < layout.zeta.stop
        g = Parameter(linear, constants[index], origin if in_scale else stretch)
        error = math.sqrt(g.variance(point, cholesky))
        yield profile_limit(problem, g, top, -error, z), profile_limit(problem, g, top, error, z)


def profile_limit(
    problem: Likelihood, g: Parameter, top: Evaluated, error: float, z: float
) -> float:
    """Newton's method on the root of twice the fall, which is nearly linear in g."""
    center, start = g.at(top.point)[0], top
    value, root, rate, variance = center, 0.0, 1 / error, error**2
    inside, outside, target = center, math.nan, center + z * error
    for _ in range(_MOST_STEPS):
        # The anchor lies beyond the target by as much as the likelihood is expected to pull back.
        stiffness, expected = _STIFFNESS / variance, root + rate * (target - value)
        spring = _Spring(problem, g, target + expected * rate / stiffness, stiffness, start)
        optimum = spring.settle()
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
        variance = 1 / max(abs(curvature), rate**2, 1e-6 * stiffness)
        onward = value + (z - root) / rate if rate * error > 0 else math.nan
        if abs(z - root) < 2e-4 and not math.isnan(onward):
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
