"""A search for a higher maximum, where the likelihood is not concave.

With scale terms, the likelihood is concave once their coefficients are fixed, so the search starts
from several values of those. With the cauchit link, each peak treats other rows as outliers, so it
starts from fits in which one column at a time is decisive. The climbs are rough, and on long data
they use a subsample. Only a peak that looks new and competitive is then climbed with all rows.
"""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ordreg.core.objective import Held, Objective, Wrapper
from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.newton import Evaluation, Optimum
from ordreg.regression.solving.likelihood import Likelihood, is_regular

_SEARCH_ROWS = 500
_MOST_COLUMNS = 4  # that give starts
_HELD_SCALE = 0.5  # these two are for standardised columns
_DECISIVE_SLOPE = 2.0


def highest_peak(likelihood: Likelihood, best: Optimum) -> Optimum:
    """The maximum `best`, or the highest of the finite ones that climbs from other starts reach."""
    for start in _other_starts(likelihood, best.point):
        other = likelihood.climb(start, 100)
        if is_regular(other) and other.value >= best.value + 1e-6:
            with suppress(OrdregError):
                likelihood.family.check_maximum(likelihood, other)
                best = replace(other, iterations=best.iterations)
    return best


def _other_starts(likelihood: Likelihood, found: Floats) -> Iterator[Floats]:
    """Starts near the peaks that may be higher than the one at `found`."""
    small = _subsample(likelihood) or likelihood
    head = np.arange(likelihood.coordinates.layout.n_coefficients)
    same_levels = small.family is likelihood.family
    known = _rough_climb(small, found if same_levels else _held(small, head, found[head], steps=3))
    # How much lower a peak may seem and yet be higher, after a rough climb or by the sample's luck.
    margin = 2.0 if small is likelihood else np.sqrt(small.level_weights.sum())
    for held, values in _trial_values(likelihood, found):
        other = _rough_climb(_FlatNear(small, known), _held(small, held, values, steps=1))
        is_new = not _on_its_slope(known, other.point, other.value)
        if is_new and other.value > known.value - margin:
            yield (
                other.point
                if small is likelihood
                else _held(likelihood, head, other.point[head], 5)
            )


def _subsample(likelihood: Likelihood) -> Likelihood | None:
    """The model of a few hundred rows, with free thresholds for the levels that those have.

    None if that would save little, or if non-parallel slopes would lose a cutpoint.
    """
    family, size = likelihood.family, 20 * likelihood.coordinates.layout.n_coefficients
    stride = likelihood.blocks.n_rows // max(_SEARCH_ROWS, size)
    if stride < 2:
        return None
    small = likelihood.with_blocks(likelihood.blocks.gathered(stride))
    n_present = np.count_nonzero(small.level_weights)
    if n_present == family.n_levels:
        return small
    if family.n_nonparallel or n_present < 2:
        return None
    return small.with_family(replace(family, thresholds="flexible")).without_empty_levels()


def _trial_values(likelihood: Likelihood, found: Floats) -> Iterator[tuple[Ints, Floats]]:
    """Some coefficients, and values to hold them at."""
    layout = likelihood.coordinates.layout
    scale, slopes = (np.arange(part.start, part.stop) for part in (layout.zeta, layout.beta))
    for j in _largest(scale, found):
        for sign in (-1, 1):
            yield scale, sign * _HELD_SCALE * (scale == j)
    if np.abs(found[scale]).max(initial=0) > _HELD_SCALE:
        yield scale, -found[scale]
    if not likelihood.family.link.is_log_concave:
        for j in _largest(slopes, found):
            for sign in (-1, 1):
                yield np.array([j]), np.array([sign * _DECISIVE_SLOPE])


def _largest(positions: Ints, point: Floats) -> Ints:
    return positions[np.argsort(-np.abs(point[positions]))[:_MOST_COLUMNS]]


def _rough_climb(objective: Objective, start: Floats) -> Optimum:
    return objective.maximize(start, tolerance=0.3, max_iterations=30)


def _on_its_slope(known: Optimum, point: Floats, value: float) -> bool:
    """Whether a point has the height that the known peak's curvature predicts for it."""
    step = point - known.point
    fall = step @ known.information.dot(step[:, None])[:, 0] / 2
    return bool(abs(known.value - value - fall) < 0.1 + 0.2 * fall)


@dataclass(frozen=True, eq=False)
class _FlatNear(Wrapper):
    """The likelihood, without a gradient where a climb would only lead to the known peak."""

    known: Optimum

    def evaluate(self, point: Floats) -> Evaluation:
        here = self.inner.evaluate(point)
        if np.isfinite(here.value) and _on_its_slope(self.known, point, here.value):
            return Evaluation(here.value, 0 * here.gradient, self.known.information)
        return here


def _held(likelihood: Likelihood, held: Ints, values: Floats, steps: int) -> Floats:
    """Some steps toward the best point among those whose coefficients `held` have these values."""
    start = likelihood.marginal_start()
    start[held] = values
    return Held(likelihood, held).maximize(start, max_iterations=steps).point
