"""Reduced-bias estimates for cumulative-link models (Kosmidis 2014).

They solve the score equations after c_j - c_(j-1) is added to each row's count at level j, where
c_j is half the row's weight times f'(cut_j) times the variance of its estimated cut_j. Except for
binary logit these equations are the gradient of nothing, so they are solved by scoring steps.
"""

from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np

from ordreg.errors import ConvergenceError, OrdregError
from ordreg.numerics.arrays import Floats, add_up, chunks, sum_at
from ordreg.numerics.information import Cholesky
from ordreg.numerics.interval import level_probabilities
from ordreg.numerics.newton import advance
from ordreg.numerics.rows import Rows, covariate_patterns
from ordreg.numerics.threads import ordered_map
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.solving.blocks import Block, Sums
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.solve import Solution, climb, solve_globally

_MOST_STEPS = 1_000
_LONGEST_STEP = 1.0  # for any coefficient of a standardised column, while all are small
_GREATEST_FALL = 1.0  # of the penalised likelihood in one step; a solution is only near its peak
_TOLERANCE = 1e-20  # on the squared distance to a solution, in standard errors
_LAST_TOLERANCE = 1e-12  # takes its place after the last step that is allowed
_CLEAR_LEAD = 3.0  # in the penalised log-likelihood: odds of twenty to one
_LONG_DATA = 5_000  # rows
_ROWS_PER_PARAMETER = 50
_CELLS = 2**15  # rows times levels at a time, which stay in the cache


class _Stretch(NamedTuple):
    """Some rows without their levels, on which neither information nor adjustment depends."""

    rows: Rows
    weights: Floats  # (n, 1)


def solve_reduced_bias(likelihood: Likelihood, start: Floats | None = None) -> Solution:
    """For models without scale terms. The solution's factor is of the expected information."""
    stretches = list(chain.from_iterable(likelihood.blocks.map(_stretches)))
    if start is None:
        solution = _best_solution(likelihood, stretches)
    else:
        solution = _solve_from(start, likelihood, stretches)
    if solution is not None:
        return solution
    remedy = "Simplify the model, or merge sparse levels with levels=."
    if likelihood.family.n_nonparallel:
        remedy = "They have none where the non-parallel curves meet or cross: free fewer terms."
    raise ConvergenceError(f"No solution of the reduced-bias equations was found. {remedy}")


def _best_solution(likelihood: Likelihood, stretches: list[_Stretch]) -> Solution | None:
    """The better of the solutions that are reached from no effects and from the maximum likelihood.

    A far value of a predictor can add a solution at which that predictor's slope is near zero.
    Separation can add some with very large slopes, which must be clearly better to be chosen.
    """
    no_effects = likelihood.marginal_start()
    try:
        top, has_maximum = solve_globally(likelihood, None).point, True
    except OrdregError:
        top, has_maximum = climb(likelihood, no_effects).point, False
    from_maximum = _solve_from(top, likelihood, stretches)
    is_long = likelihood.blocks.n_rows >= max(_LONG_DATA, _ROWS_PER_PARAMETER * len(no_effects))
    if is_long and has_maximum and from_maximum is not None:
        return from_maximum  # the likelihood outweighs the penalty
    from_zero = _solve_from(no_effects, likelihood, stretches)
    if from_zero is None or from_maximum is None:
        return from_zero or from_maximum
    first, second = (_penalised(one.llf, one.cholesky) for one in (from_zero, from_maximum))
    return from_maximum if second > first + (0 if has_maximum else _CLEAR_LEAD) else from_zero


def _penalised(llf: float, expected: Cholesky) -> float:
    """The log-likelihood with Jeffreys' penalty, which a binary logit's estimates maximise."""
    return llf + float(np.log(np.append(expected.tail_pivots, expected.schur.diagonal())).sum())


def _solve_from(
    point: Floats, likelihood: Likelihood, stretches: list[_Stretch]
) -> Solution | None:
    """Scoring steps. The observed sums come from the blocks, and the others from `stretches`."""
    coordinates, model = likelihood.coordinates, likelihood.family
    tolerance = _TOLERANCE * max(1, 1e-4 * likelihood.level_weights.sum())
    origin, step, caution, previous = point, np.zeros_like(point), 1.0, -np.inf
    for iteration in range(1, _MOST_STEPS + 1):
        params = coordinates.expand(point)
        expected = likelihood.in_coordinates(
            add_up(ordered_map(partial(_expected, model, params), stretches))
        )
        cholesky = expected.information.cholesky() if np.isfinite(expected.value) else None
        llf, *observed = likelihood.blocks.total(partial(model.block_sums, params))
        penalised = -np.inf if cholesky is None else _penalised(float(llf), cholesky)
        if cholesky is None or not penalised > previous - _GREATEST_FALL:
            if np.abs(step).max() < 1e-12:
                break
            step = step / 2
            point = advance(origin, step, likelihood.ordered)
            continue
        previous, root = penalised, coordinates.expand(cholesky.backward(np.eye(len(point))))
        added = add_up(ordered_map(partial(_adjustment, model, params, root), stretches))
        adjusted = likelihood.in_coordinates((np.asarray(0.0), *add_up([observed, added])))
        if not np.isfinite(adjusted.gradient).all():
            break
        distance = np.square(cholesky.forward(adjusted.gradient)).sum()
        if distance < (tolerance if iteration < _MOST_STEPS else _LAST_TOLERANCE):
            return Solution(coordinates, point, float(llf), cholesky, iteration)
        full = (adjusted.information.cholesky() or cholesky).solve(adjusted.gradient)
        # A step that turns back means that the last one overshot.
        caution = (
            caution / 2
            if adjusted.gradient @ step < 0 and np.abs(full).max() > 0.5 * np.abs(step).max()
            else min(1.0, 1.5 * caution)
        )
        longest = max(_LONGEST_STEP, np.abs(point).max() / 4)
        origin, step = point, full * min(caution, longest / np.abs(full).max())
        point = advance(origin, step, likelihood.ordered)
    return None


def _stretches(block: Block) -> list[_Stretch]:
    """A block's rows, with those that have the same predictors as one if many do."""
    rows, weights = block.rows, np.ones(len(block.rows)) if block.weights is None else block.weights
    if (pattern := covariate_patterns(rows, len(rows) / 2)) is not None:
        rows = rows.take(np.unique(pattern, return_index=True)[1])
        weights = sum_at(pattern, weights)
    parts = chunks(len(rows), len(block.counts), _CELLS)
    return [_Stretch(rows.take(part), weights[part, None]) for part in parts]


def _at_every_level(model: Cumulative, params: Floats, rows: Rows, counts: Floats) -> Sums:
    """The gradient and information if each row were seen counts[i, j] times at each level j."""
    # A level that is impossible for a far row has no count, and derivatives that overflow.
    is_seen = counts.T != 0
    copies, sizes = rows.take(is_seen.nonzero()[1]), is_seen.sum(axis=1)
    block = Block(copies, counts.T[is_seen], sizes, np.append(0, sizes.cumsum()))
    return model.block_sums(params, block)[1:]


def _expected(model: Cumulative, params: Floats, stretch: _Stretch) -> Sums:
    """Sums with the expected information; the value is NaN where a probability is negative."""
    probabilities = level_probabilities(model.link, model.cuts(params, stretch.rows))
    sums = _at_every_level(model, params, stretch.rows, stretch.weights * probabilities)
    return np.asarray(0.0 if probabilities.min() >= 0 else np.nan), *sums


def _adjustment(model: Cumulative, params: Floats, root: Floats, stretch: _Stretch) -> Sums:
    """What is added to the likelihood's gradient and information."""
    cuts, link = model.cuts(params, stretch.rows), model.link
    variances = stretch.weights * _cut_variances(model, root, stretch.rows)
    with np.errstate(all="ignore"):
        below, density, slope = link.terms(cuts)
        leverage = variances * density**2 / (below * link.sf(cuts))
    leverage[~np.isfinite(leverage)] = 0
    counts = np.diff(0.5 * variances * slope, prepend=0, append=0, axis=1)
    # Counts in proportion to the probabilities leave the score as it is. These add the curvature
    # that the adjustment has through the variances, without which steps overshoot.
    counts += leverage.mean(axis=1, keepdims=True) * level_probabilities(link, cuts)
    return _at_every_level(model, params, stretch.rows, counts)


def _cut_variances(model: Cumulative, root: Floats, rows: Rows) -> Floats:
    """(n, K - 1), given a square root of the parameters' covariance."""
    beta, gamma, _, tau = model.layout.split(root)
    shift = rows.x.dot(beta)
    if not model.n_nonparallel:
        return (
            np.square(shift).sum(axis=1)[:, None] - 2 * shift @ tau.T + np.square(tau).sum(axis=1)
        )
    halves = (tau[j] - shift - rows.w.dot(gamma[:, j]) for j in range(len(tau)))
    return np.column_stack([np.square(half).sum(axis=1) for half in halves])
