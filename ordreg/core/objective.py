"""A function to maximise, and the wrappers that hold, penalise or fence in any of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordreg.numerics.affine import affine_at, lowest_eigenvalue
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation, Optimum, maximize


class Objective(ABC):
    """A function of a vector, with its gradient and information: usually a log-likelihood."""

    @abstractmethod
    def evaluate(self, point: Floats) -> Evaluation:
        """The value and derivatives at a point. Outside the domain, the value is not finite."""

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        """Those parts of `evaluate`, which an objective may have at far less cost."""
        found = self.evaluate(point)
        return found.value, found.gradient

    @property
    def ordered(self) -> list[slice]:
        """Where a point holds thresholds, which must stay in increasing order."""
        return []

    def maximize(
        self, start: Floats, tolerance: float = 1e-14, max_iterations: int = 100
    ) -> Optimum:
        """Climb by Newton's method. Callers must look at the result's `converged`."""
        return maximize(
            self.evaluate,
            start,
            ordered=self.ordered,
            tolerance=tolerance,
            max_iterations=max_iterations,
        )


@dataclass(frozen=True, eq=False)
class Wrapper(Objective):
    """An objective that changes another, and keeps its parameters."""

    inner: Objective

    @property
    def ordered(self) -> list[slice]:
        return self.inner.ordered


@dataclass(frozen=True, eq=False)
class Held(Wrapper):
    """Some parameters keep their starting values, because Newton's step is zero in them."""

    positions: Ints | Sequence[int]  # in the dense corner of the information

    def evaluate(self, point: Floats) -> Evaluation:
        free = self.inner.evaluate(point)
        if not np.isfinite(free.value) or not len(self.positions):
            return free
        gradient, held = free.gradient.copy(), np.asarray(self.positions)
        gradient[held] = 0
        return Evaluation(free.value, gradient, free.information.holding(held))


@dataclass(frozen=True, eq=False)
class Penalized(Wrapper):
    """Less a ridge penalty on the first parameters b: the sum of weights * b**2 / 2."""

    weights: Floats

    def evaluate(self, point: Floats) -> Evaluation:
        plain = self.inner.evaluate(point)
        if not np.isfinite(plain.value):
            return plain
        first = np.arange(len(self.weights))
        pull, corner = self._pull(point), plain.information.corner.copy()
        corner[first, first] += self.weights
        value = plain.value - float(pull @ point) / 2
        return Evaluation(value, plain.gradient - pull, replace(plain.information, corner=corner))

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        value, gradient = self.inner.value_and_gradient(point)
        pull = self._pull(point)
        return value - float(pull @ point) / 2, gradient - pull

    def _pull(self, point: Floats) -> Floats:
        """The gradient of the penalty."""
        return np.pad(self.weights, (0, len(point) - len(self.weights))) * point


@dataclass(frozen=True, eq=False)
class WithQuadraticRest(Wrapper):
    """A part of a larger objective, with the rest replaced by its Taylor expansion at `center`."""

    center: Floats
    whole: Evaluation  # of the larger objective, at `center`

    @cached_property
    def _excess(self) -> Evaluation:
        """The part less the whole, at `center`."""
        part, whole = self.inner.evaluate(self.center), self.whole
        information = part.information - whole.information
        return Evaluation(part.value - whole.value, part.gradient - whole.gradient, information)

    def evaluate(self, point: Floats) -> Evaluation:
        part, excess, move = self.inner.evaluate(point), self._excess, point - self.center
        if not np.isfinite(part.value):
            return part
        fall = excess.information.dot(move[:, None])[:, 0]
        return Evaluation(
            part.value - excess.value - float((excess.gradient - fall / 2) @ move),
            part.gradient - excess.gradient + fall,
            part.information - excess.information,
        )


@dataclass(frozen=True, eq=False)
class WithBarrier(Wrapper):
    """Plus a multiple of the log determinants of matrices that must stay positive definite.

    As the weight goes to zero, the maximum approaches the constrained one from inside (Boyd and
    Vandenberghe 2004, Convex Optimization, section 11.2). With a weight of zero it is only a
    fence: points beyond it lie outside the domain. The information must be dense.

    Attributes:
        cones: Stacks of matrices that are affine in the first parameters, each of the shape
            (matrices, p, p, 1 + parameters).
        floor: A point is outside unless all eigenvalues are above this.
    """

    cones: Sequence[Floats]
    weight: float
    floor: float = 0.0

    def allows(self, point: Floats) -> bool:
        return all(lowest_eigenvalue(affine_at(cone, point)) > self.floor for cone in self.cones)

    def barrier(self, point: Floats) -> Evaluation:
        """The sum of the log determinants, without the weight, at a point that is allowed."""
        size = len(point)
        value, gradient, information = 0.0, np.zeros(size), np.zeros((size, size))
        for cone in (cone for cone in self.cones if len(cone)):
            matrices, k = affine_at(cone, point), cone.shape[-1] - 1
            slopes = np.linalg.inv(matrices) @ np.moveaxis(cone[..., 1:], -1, 0)
            value += np.linalg.slogdet(matrices)[1].sum()
            gradient[:k] += np.einsum("kmii->k", slopes)
            information[:k, :k] += np.tensordot(slopes, slopes, ((1, 2, 3), (1, 3, 2)))
        return Evaluation(value, gradient, Information.dense(information))

    def evaluate(self, point: Floats) -> Evaluation:
        plain = self.inner.evaluate(point) if self.allows(point) else OUTSIDE
        if not self.weight or not np.isfinite(plain.value):
            return plain
        barrier, weight = self.barrier(point), self.weight
        return Evaluation(
            plain.value + weight * barrier.value,
            plain.gradient + weight * barrier.gradient,
            Information.dense(plain.information.corner + weight * barrier.information.corner),
        )


def secant_update(step: Floats, miss: Floats) -> Floats:
    """What an information lacks, if it missed the gradient's fall over a step by so much.

    The update is the symmetric one of rank one (Nocedal and Wright 2006, Numerical Optimization,
    section 6.2), which allows an information that is not positive definite.
    """
    if abs(miss @ step) <= 1e-2 * np.linalg.norm(miss) * np.linalg.norm(step):
        return np.zeros((len(step), len(step)))
    return np.outer(miss, miss) / (miss @ step)


class Secant(Objective):
    """Exact values and gradients, with a guess at the information that each step improves.

    It serves where the information costs far more than the gradient.
    """

    def __init__(
        self,
        value_and_gradient: Callable[[Floats], tuple[float, Floats]],
        information: Floats,
        ordered: list[slice],
    ) -> None:
        self._value_and_gradient, self._information = value_and_gradient, information
        self._ordered = ordered
        self._last: tuple[Floats, Floats] | None = None  # a point and its gradient

    @property
    def ordered(self) -> list[slice]:
        return self._ordered

    def evaluate(self, point: Floats) -> Evaluation:
        value, gradient = self._value_and_gradient(point)
        if not np.isfinite(value):
            return OUTSIDE
        if self._last is not None:
            step = point - self._last[0]
            miss = self._last[1] - gradient - self._information @ step
            self._information = self._information + secant_update(step, miss)
        self._last = point, gradient
        return Evaluation(value, gradient, Information.dense(self._information))
