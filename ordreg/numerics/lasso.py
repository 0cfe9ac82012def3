"""Maximise a smooth function less a weighted sum of absolute values, with exact zeros.

The method is proximal Newton (Lee, Sun and Saunders 2014, SIAM Journal on Optimization 24): each
step maximises the function's quadratic approximation less the penalty.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg import blas, lapack

from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.newton import Evaluation

_MOST_STEPS = 300
_MOST_ROUNDS = 50
_MAX_HALVINGS = 40
_MANY_ENTRIES = 200  # for which conjugate gradients are tried before a Cholesky factor
_DAMPINGS = 10.0 ** np.arange(-10, 10)


class SparseOptimum(NamedTuple):
    point: Floats
    iterations: int
    converged: bool


def maximize_with_lasso(
    evaluate: Callable[[Floats], Evaluation],
    value_and_gradient: Callable[[Floats], tuple[float, Floats]],
    penalties: Floats,
    start: Floats,
    tolerance: float,
    reuse: float = 1,
) -> SparseOptimum:
    """Climb until a step's squared length, in the metric of the information, is below `tolerance`.

    The information is computed anew after `reuse` steps. In between, the gradients correct it by
    the BFGS formula.
    """
    point, information, age = start, None, 0
    for iteration in range(1, _MOST_STEPS + 1):
        if information is None:
            here, age = evaluate(point), 0
            value, gradient = here.value, here.gradient
            information = _positive_definite(here.information.toarray())
        target = _maximize_quadratic(information, gradient, penalties, point, tolerance)
        step = target - point
        pull = information @ step
        decrement = float(step @ pull)
        if decrement <= tolerance:
            return SparseOptimum(target, iteration, True)
        height = value - penalties @ np.abs(point)
        noise = 1e-12 * (1 + abs(height))
        for halvings in range(_MAX_HALVINGS):
            length = 0.5**halvings
            trial = point + length * step if halvings else target
            value, new_gradient = value_and_gradient(trial)
            if value - penalties @ np.abs(trial) >= height + 1e-4 * length * decrement - noise:
                break
        else:
            break
        change = gradient - new_gradient
        if age + 1 >= reuse or change @ step <= 0:
            information = None
        else:
            # On a first step, the information's size changes more than its shape does.
            size = 1.0 if age else float(change @ step) / (length * decrement)
            information *= size
            _add_secant(information, length * step, size * length * pull, change)
            age += 1
        point, gradient = trial, new_gradient
    return SparseOptimum(point, iteration, False)


def _positive_definite(information: Floats) -> Floats:
    """With the least damping that it needs. Columns may be collinear, or outnumber the rows."""
    diagonal = information.diagonal().copy()
    sizes = np.maximum(np.abs(diagonal), 1e-4 * np.abs(diagonal).mean())
    for damping in _DAMPINGS:
        np.fill_diagonal(information, diagonal + damping * sizes)
        if not lapack.dpotrf(information.T, lower=1, clean=0)[1]:
            np.fill_diagonal(information, diagonal + 2 * damping * sizes)
            break
    return information


def _add_secant(information: Floats, step: Floats, pull: Floats, change: Floats) -> None:
    """The BFGS update, after which the information times `step` is `change`, and not `pull`."""
    both = np.array([change, pull])
    information += (both.T / [change @ step, -(pull @ step)]) @ both


def _maximize_quadratic(
    information: Floats, gradient: Floats, penalties: Floats, start: Floats, tolerance: float
) -> Floats:
    """The maximum of the quadratic approximation at `start`, less the penalty.

    A sweep of coordinate ascent finds which entries are zero, and a Newton step then settles the
    others. Sweeps alone would crawl where columns are correlated.
    """
    point, gradient, curvatures = start.copy(), gradient.copy(), information.diagonal()

    enough = None
    for number in range(_MOST_ROUNDS):
        # Where each entry would go if it moved alone, and about twice the sum of what that gains.
        pulls = point * curvatures + gradient
        alone = (pulls - pulls.clip(-penalties, penalties)) / curvatures
        shortfall = float((alone - point) ** 2 @ curvatures)
        enough = max(1e-3 * shortfall, 1e-4 * tolerance) if enough is None else enough
        if shortfall <= enough:
            break
        # At first it is enough to sweep those that would leave zero, reach it or cross it.
        movers = np.sign(alone) != np.sign(point) if number < 3 else alone != point
        _sweep(information, gradient, penalties, point, np.flatnonzero(movers))
        while _settle(information, gradient, penalties, point):
            pass
    return point


def _sweep(
    information: Floats, gradient: Floats, penalties: Floats, point: Floats, movable: Ints
) -> None:
    """Move some entries in turn to their own maxima. Changes `point` and `gradient` in place."""
    curvatures, limits = information.diagonal()[movable].tolist(), penalties[movable].tolist()
    for j, curvature, limit in zip(movable.tolist(), curvatures, limits, strict=True):
        now = point.item(j)
        pull = now * curvature + gradient.item(j)
        new = (pull - max(-limit, min(limit, pull))) / curvature
        if new != now:
            point[j] = new
            blas.daxpy(information[j], gradient, a=now - new)


def _settle(information: Floats, gradient: Floats, penalties: Floats, point: Floats) -> bool:
    """Take Newton's step in the entries that are not zero, none of which may change sign.

    Changes `point` and `gradient` in place. Returns whether zeros have cut the step short.
    """
    free = (point != 0) | (penalties == 0)
    signs = np.sign(point) * (penalties > 0)
    slope = (gradient - penalties * signs) * free
    step = _solve(information, free, slope)
    # A step that stops where the first entry reaches zero always gains. Longer ones may gain more.
    with np.errstate(divide="ignore", invalid="ignore"):
        reach = np.where(signs * step < 0, -point / step, np.inf)
    length, safe = 1.0, reach.min(initial=1.0)
    while True:
        move = np.where(reach <= length, -point, length * step)
        fall = information @ move
        if length <= safe or slope @ move > fall @ move / 2:
            break
        length = max(length / 4, safe)
    point += move
    gradient -= fall
    return length < 1


def _solve(information: Floats, free: Bools, slope: Floats) -> Floats:
    """The inverse of the information in the `free` entries, times `slope`; zero in the others."""
    if (count := int(free.sum())) > _MANY_ENTRIES:
        from scipy.sparse.linalg import LinearOperator, cg

        product = LinearOperator(information.shape, lambda v: free * (information @ v), dtype=float)
        step, unfinished = cg(product, slope, rtol=1e-2, maxiter=count // 20)
        if not unfinished:
            return step
    step = np.zeros(len(slope))
    _, solved, failed = lapack.dposv(information[free][:, free].T, slope[free], lower=1)
    step[free] = 0 if failed else solved
    return step
