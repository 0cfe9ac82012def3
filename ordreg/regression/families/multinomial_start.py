"""A start so near a large multinomial fit's maximum that one exact evaluation confirms it.

The information costs several times what the gradient does. So a subsample supplies it, and the
gradients of all rows correct it on the way, by the BFGS update.
"""

from dataclasses import dataclass

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.conditioning import spread_sample
from ordreg.numerics.information import Information
from ordreg.numerics.newton import Evaluation, maximize
from ordreg.regression.families.base import Rows
from ordreg.regression.families.multinomial_problem import MultinomialProblem


def quick_start(
    problem: MultinomialProblem, rows: Rows, y: Ints, weights: Floats | None
) -> Floats | None:
    """None where the rows are too few to gain, or a subsample cannot stand for them."""
    size = max(len(y) // 16, 2000, 80 * problem.coordinates.size)
    if 4 * size > len(y):
        return None
    some = spread_sample(len(y), size)
    small = problem.of(
        problem.coordinates, rows.take(some), y[some], None if weights is None else weights[some]
    )
    if not small.level_weights.all():
        return None
    rough = maximize(small.evaluate, small.marginal_start(), tolerance=1.0, max_iterations=8)
    # A long last step means a column that the subsample nearly separates.
    if not rough.converged or np.abs(rough.step).max() > 0.2:
        return None
    ratio = problem.level_weights.sum() / small.level_weights.sum()
    objective = _Secant(problem, ratio * rough.information.corner)
    # The last step, which is taken, gains more than this factor.
    return maximize(
        objective, rough.point, tolerance=10 * problem.tolerance, max_iterations=12
    ).point


@dataclass
class _Secant:
    """The exact likelihood and gradient, with a running guess at the information."""

    problem: MultinomialProblem
    information: Floats
    last: tuple[Floats, Floats] | None = None  # a point and its gradient

    def __call__(self, point: Floats) -> Evaluation:
        value, gradient = self.problem.value_and_gradient(point)
        if self.last is not None:
            step, change = point - self.last[0], self.last[1] - gradient
            expected = self.information @ step
            if step @ change > 0:
                self.information = (
                    self.information
                    + np.outer(change, change) / (step @ change)
                    - np.outer(expected, expected) / (step @ expected)
                )
        self.last = point, gradient
        return Evaluation(value, gradient, Information.dense(self.information))
