"""A ridge penalty on the coefficients of any regression problem."""

from dataclasses import replace

import numpy as np

from ordreg.numerics.arrays import Floats
from ordreg.numerics.newton import Evaluation, Optimum, maximize
from ordreg.regression.solving.likelihood import Problem


def maximize_with_ridge(problem: Problem, penalty: Floats, start: Floats | None = None) -> Optimum:
    """Maximise the log-likelihood less b' penalty b / 2, for the point's coefficients b.

    The thresholds are not penalised.
    """
    m = len(penalty)

    def objective(point: Floats) -> Evaluation:
        plain = problem.evaluate(point)
        if not np.isfinite(plain.value):
            return plain
        pull = np.zeros(len(point))
        pull[:m] = penalty @ point[:m]
        corner = plain.information.corner.copy()
        corner[:m, :m] += penalty
        information = replace(plain.information, corner=corner)
        value = plain.value - float(pull @ point) / 2
        return Evaluation(value, plain.gradient - pull, information)

    start = problem.marginal_start() if start is None else start
    return maximize(
        objective, start, ordered=problem.ordered, tolerance=problem.tolerance, max_iterations=200
    )
