"""The one optimiser: damped Newton steps with halving, stopped on the Newton decrement."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from ordreg.numerics.arrays import Bools, Floats
from ordreg.numerics.information import Cholesky, Information
from ordreg.numerics.threads import serial_blas
from ordreg.numerics.ties import step_in_order

_MAX_HALVINGS = 60
_FEW_GAPS = 30
_WIDE_GAP = 5.0


@dataclass(frozen=True)
class Evaluation:
    """An objective at one point. Outside its domain, `value` is NaN or -inf."""

    value: float
    gradient: Floats
    information: Information


OUTSIDE = Evaluation(-np.inf, np.empty(0), Information.dense(np.empty((0, 0))))


@dataclass(frozen=True)
class Optimum:
    """Where the solver stopped. Callers must look at `converged`."""

    point: Floats
    value: float
    information: Information
    cholesky: Cholesky | None  # of the undamped information; present when converged
    step: Floats  # the last Newton step: large if the maximum lies at infinity
    iterations: int
    converged: bool


@serial_blas
def maximize(
    objective: Callable[[Floats], Evaluation],
    start: Floats,
    *,
    ordered: Sequence[slice] = (),
    tolerance: float = 1e-14,
    max_iterations: int = 100,
) -> Optimum:
    """Climb from `start` until the squared Newton decrement is below `tolerance`.

    For a log-likelihood, that decrement is the squared distance to the maximum in standard
    errors. The last step is taken without a further evaluation.

    Each slice in `ordered` holds increasing thresholds. The objective sees them, and gives its
    derivatives, on their natural scale; the solver moves the first and the increments.
    """
    point = np.array(start, dtype=float)
    here = objective(point)
    step, previous, iteration = np.zeros_like(point), np.inf, 0
    while iteration < max_iterations and np.isfinite(here.value):
        iteration += 1
        proposed, factor, exact = newton_step(point, here)
        if factor is None:
            break
        step = proposed
        loose = None if here.information.spans is None else here.information.loose
        decrement = float(here.gradient @ step)
        noise = 1e-12 * (1 + abs(here.value))
        # A tiny decrement that has stopped falling is the rounding error of the gradient.
        if decrement <= tolerance or previous <= decrement <= min(noise, 1e-8):
            value = here.value + decrement / 2
            if not exact:
                return Optimum(point, value, here.information, None, step, iteration, False)
            point = advance(point, step, ordered, loose, decrement)
            return Optimum(point, value, here.information, factor, step, iteration, True)
        previous = decrement
        for halvings in range(_MAX_HALVINGS):
            length = 0.5**halvings
            trial = advance(point, length * step, ordered, loose, length**2 * decrement)
            there = objective(trial) if np.isfinite(trial).all() else OUTSIDE
            if there.value >= here.value + 1e-4 * length * decrement - noise:
                point, here = trial, there
                break
        else:
            break
    return Optimum(point, here.value, here.information, None, step, iteration, False)


def newton_step(point: Floats, here: Evaluation) -> tuple[Floats, Cholesky | None, bool]:
    """The step, the factor that gave it, and whether that is undamped. No factor means no step."""
    if here.information.spans is not None and here.information.loose.any():
        return step_in_order(point, here.gradient, here.information)
    factor, exact = here.information.damped_cholesky()
    return np.zeros(len(point)) if factor is None else factor.solve(here.gradient), factor, exact


def advance(
    point: Floats,
    step: Floats,
    ordered: Sequence[slice],
    loose: Bools | None = None,
    decrement: float = np.inf,
) -> Floats:
    """Take a step. Within each ordered slice, move the increments so that they stay positive.

    An increment follows the step until it has halved, and from there shrinks on the log scale.
    The log scale throughout would bend each of thousands of increments a little, and those
    errors add up along the thresholds until the cauchit link cannot converge.

    Increments that are `loose` may reach zero, and follow the step all the way. `decrement` is the
    step's squared length in standard errors, where that is known.
    """
    moved = point + step
    for part in ordered:
        now, change, after = point[part], step[part], moved[part]
        gaps = now[1:] - now[:-1]
        with np.errstate(all="ignore"):
            growth = (change[1:] - change[:-1]) / gaps
            if loose is not None:
                gaps, growth = np.where(loose, np.diff(after), gaps), np.where(loose, 0.0, growth)
            lowest = growth.min(initial=0)
            if lowest < -0.5:
                factors = np.where(growth < -0.5, 0.5 * np.exp(2 * growth + 1), 1 + growth)
                after[1:] = after[:1] + np.cumsum(gaps * factors)
            elif 0 < len(gaps) <= _FEW_GAPS and lowest > -0.1 and growth.max() < 0.1:
                # A narrow gap g enters a likelihood much as n log g - c g, whose maximum is at
                # g / (1 - growth). Going there near the end often saves a pass over the rows.
                # Such a gap adds n * growth**2 to the decrement; one that adds less is flat.
                narrow = gaps * ((gaps < _WIDE_GAP) & (growth**2 <= decrement))
                extra = (narrow * growth**2 / (1 - growth)).cumsum()
                after[1:] += extra
                after -= extra.sum() / len(after)
    return moved
