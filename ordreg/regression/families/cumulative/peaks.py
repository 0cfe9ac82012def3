"""A search for a higher maximum, where the likelihood is not concave.

With scale terms, the likelihood is concave once their coefficients are fixed, so the search starts
from several values of those. With the cauchit link, each peak treats other rows as outliers, so it
starts from fits in which one column at a time is decisive. The climbs are rough, and on long data
they use a subsample. Only a peak that looks new and competitive is then climbed with all rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.newton import Evaluation, Optimum, maximize
from ordreg.regression.solving.likelihood import Problem

_SEARCH_ROWS = 500
_MOST_COLUMNS = 4  # that give starts
_HELD_SCALE = 0.5  # these two are for standardised columns
_DECISIVE_SLOPE = 2.0


def other_peaks(problem: Problem, found: Floats) -> Iterator[Floats]:
    """Starts near the peaks that may be higher than the one at `found`."""
    small = problem.subsample(_SEARCH_ROWS) or problem
    head = np.arange(problem.coordinates.layout.tau.start)
    start = found if small.model is problem.model else _held(small, head, found[head], steps=3)
    known = _climb(small.evaluate, small, start)
    # How much lower a peak may seem and yet be higher, after a rough climb or by the sample's luck.
    margin = 2.0 if small is problem else np.sqrt(small.level_weights.sum())
    for held, values in _trial_values(problem, found):
        objective = partial(_flat_near, known, small)
        other = _climb(objective, small, _held(small, held, values, steps=1))
        if other.value > known.value - margin and not _on_its_slope(
            known, other.point, other.value
        ):
            yield other.point if small is problem else _held(problem, head, other.point[head], 5)


def _trial_values(problem: Problem, found: Floats) -> Iterator[tuple[Ints, Floats]]:
    """Some coefficients, and values to hold them at."""
    layout = problem.coordinates.layout
    scale, slopes = (np.arange(part.start, part.stop) for part in (layout.zeta, layout.beta))
    for j in _largest(scale, found):
        for sign in (-1, 1):
            yield scale, sign * _HELD_SCALE * (scale == j)
    if np.abs(found[scale]).max(initial=0) > _HELD_SCALE:
        yield scale, -found[scale]
    if not problem.model.link.is_log_concave:
        for j in _largest(slopes, found):
            for sign in (-1, 1):
                yield np.array([j]), np.array([sign * _DECISIVE_SLOPE])


def _largest(positions: Ints, point: Floats) -> Ints:
    return positions[np.argsort(-np.abs(point[positions]))[:_MOST_COLUMNS]]


def _climb(objective: Callable[[Floats], Evaluation], problem: Problem, start: Floats) -> Optimum:
    return maximize(objective, start, ordered=problem.ordered, tolerance=0.3, max_iterations=30)


def _on_its_slope(known: Optimum, point: Floats, value: float) -> bool:
    """Whether a point has the height that the known peak's curvature predicts for it."""
    step = point - known.point
    fall = step @ known.information.dot(step[:, None])[:, 0] / 2
    return bool(abs(known.value - value - fall) < 0.1 + 0.2 * fall)


def _flat_near(known: Optimum, problem: Problem, point: Floats) -> Evaluation:
    """The likelihood, without a gradient where a climb would only lead to the known peak."""
    here = problem.evaluate(point)
    if np.isfinite(here.value) and _on_its_slope(known, point, here.value):
        return Evaluation(here.value, 0 * here.gradient, known.information)
    return here


def _held(problem: Problem, held: Ints, values: Floats, steps: int) -> Floats:
    """Some steps toward the best point among those whose coefficients `held` have these values."""
    start = problem.marginal_start()
    start[held] = values
    objective = partial(_with_held, problem, held)
    return maximize(objective, start, ordered=problem.ordered, max_iterations=steps).point


def _with_held(problem: Problem, held: Ints, point: Floats) -> Evaluation:
    """The likelihood with derivatives that leave Newton's step zero in some coefficients."""
    free = problem.evaluate(point)
    if not np.isfinite(free.value):
        return free
    gradient, information = free.gradient.copy(), free.information
    corner, border = information.corner.copy(), information.border.copy()
    gradient[held] = corner[held] = corner[:, held] = border[held] = 0
    corner[held, held] = 1
    return Evaluation(free.value, gradient, replace(information, corner=corner, border=border))
