"""What Newton's method needs in order to climb a mixed model's likelihood safely and quickly."""

from dataclasses import replace

import numpy as np

from ordreg.core.objective import Objective, secant_update
from ordreg.numerics.arrays import Floats
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation
from ordreg.regression.mixed.coordinates import MixedCoordinates
from ordreg.regression.mixed.likelihood import MixedLikelihood

DIFFERENCE = 1e-5
_REACH = 0.7  # the longest step in the Cholesky factor, as a share of its size
_PUSH = 1e-3
_FLAT = 0.05  # twice the change in the log-likelihood over such a step


def with_safe_step(
    here: Evaluation, point: Floats, coordinates: MixedCoordinates
) -> Evaluation | None:
    """Add curvature in the Cholesky factor wherever Newton's step would overshoot or go downhill.

    The likelihood is convex in a standard deviation both near zero and far above its maximum.
    Damping all the parameters alike would crawl there. The fixed part follows the factor.
    Returns None if the information is indefinite in the fixed part itself.
    """
    if not np.isfinite(here.value):
        return here
    size, matrix = coordinates.fixed.size, here.information.corner
    reach = _REACH * max(float(np.linalg.norm(point[size:])), 0.2 * coordinates.unit)
    whole = here.information.cholesky()
    if whole is not None and np.linalg.norm(whole.solve(here.gradient)[size:]) < reach:
        return here
    fixed = Information.dense(matrix[:size, :size]).cholesky()
    if fixed is None:
        return None
    following = fixed.solve(matrix[:size, size:])
    curvatures, axes = np.linalg.eigh(matrix[size:, size:] - matrix[size:, :size] @ following)
    slopes = (here.gradient[size:] - here.gradient[:size] @ following) @ axes
    # The slope vanishes at zero even where that is a minimum, so the solver needs a push. Where
    # the likelihood is all but flat, the sign of its curvature is too uncertain to act on.
    flat = _FLAT / reach**2
    push = np.where(curvatures < -flat, -_PUSH * curvatures, 0)
    pushed = np.copysign(np.maximum(np.abs(slopes), push), slopes)
    least = np.where((-flat <= curvatures) & (curvatures <= 0), flat, 0)
    added = np.maximum(np.maximum(np.abs(pushed) / reach, least) - curvatures, 0)
    if not added.any():
        return here
    matrix, gradient = matrix.copy(), here.gradient.copy()
    matrix[size:, size:] += axes * added @ axes.T
    gradient[size:] += axes @ (pushed - slopes)
    return Evaluation(here.value, gradient, Information.dense(matrix))


class Corrected(Objective):
    """A likelihood whose stand-in for the information learns its own error from each step."""

    def __init__(self, likelihood: MixedLikelihood) -> None:
        self.likelihood = likelihood
        self.correction = np.zeros((likelihood.coordinates.size,) * 2)
        self._last: tuple[Floats, Evaluation] | None = None

    @property
    def ordered(self) -> list[slice]:
        return self.likelihood.ordered

    def evaluate(self, point: Floats) -> Evaluation:
        here = self.likelihood.evaluate(point)
        if here is OUTSIDE:
            return here
        if self._last is not None:
            step, before = point - self._last[0], self._last[1]
            midway = (before.information.corner + here.information.corner) / 2 + self.correction
            miss = before.gradient - here.gradient - midway @ step
            if np.linalg.norm(step) > 1e-7:  # over a shorter one, the miss is rounding error
                self.correction = self.correction + secant_update(step, miss)
        self._last = point, here
        corrected = here.information.corner + self.correction
        return replace(here, information=Information.dense(corrected))


class Differenced(Objective):
    """A likelihood with its information from differences of the exact gradient."""

    def __init__(self, likelihood: MixedLikelihood) -> None:
        self.likelihood = likelihood

    @property
    def ordered(self) -> list[slice]:
        return self.likelihood.ordered

    def evaluate(self, point: Floats) -> Evaluation:
        here, columns = self.likelihood.exactly(point), []
        if here is None:
            return OUTSIDE
        for move in DIFFERENCE * np.eye(len(point)):
            if (there := self.likelihood.exactly(point + move)) is None:
                return OUTSIDE
            columns.append((here[1] - there[1]) / DIFFERENCE)
        matrix = np.array(columns)
        return Evaluation(*here, Information.dense((matrix + matrix.T) / 2))
