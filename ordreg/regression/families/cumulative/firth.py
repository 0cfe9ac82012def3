"""Reduced-bias estimates for cumulative-link models (Kosmidis 2014).

They solve the score equations after c_j - c_(j-1) is added to each row's count at level j, where
c_j is half the row's weight times f'(cut_j) times the variance of its estimated cut_j. Except for
binary logit these equations are the gradient of nothing, so they are solved by scoring steps.
"""

from functools import partial

import numpy as np

from ordreg.errors import ConvergenceError
from ordreg.numerics.arrays import Floats, add_up
from ordreg.numerics.interval import level_probabilities
from ordreg.numerics.newton import advance
from ordreg.numerics.rows import Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.cumulative.kernel import block_sums
from ordreg.regression.solving.blocks import Block, Sums
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.solve import Solution

_MOST_STEPS = 1_000
_LONGEST_STEP = 1.0  # for any coefficient of a standardised column
_TOLERANCE = 1e-20  # on the squared distance to the root, in standard errors


def solve_reduced_bias(likelihood: Likelihood, start: Floats | None = None) -> Solution:
    """For models without scale terms. The solution's factor is of the expected information."""
    coordinates, model = likelihood.coordinates, likelihood.family
    point = likelihood.marginal_start() if start is None else start
    origin, step, caution = point, np.zeros_like(point), 1.0
    for iteration in range(1, _MOST_STEPS + 1):
        params = coordinates.expand(point)
        expected = likelihood.in_coordinates(
            likelihood.blocks.total(partial(_expected, model, params))
        )
        cholesky = expected.information.cholesky() if np.isfinite(expected.value) else None
        if cholesky is None:
            if np.abs(step).max() < 1e-12:
                break
            step = step / 2
            point = advance(origin, step, likelihood.ordered)
            continue
        root = coordinates.expand(cholesky.backward(np.eye(len(point))))
        adjusted = likelihood.in_coordinates(
            likelihood.blocks.total(partial(_adjusted, model, params, root))
        )
        if np.square(cholesky.forward(adjusted.gradient)).sum() < _TOLERANCE * max(
            1, 1e-4 * likelihood.level_weights.sum()
        ):
            return Solution(
                coordinates, point, likelihood.evaluate(point).value, cholesky, iteration
            )
        full = (adjusted.information.cholesky() or cholesky).solve(adjusted.gradient)
        # A step that turns back means that the last one overshot the root.
        caution = (
            caution / 2
            if adjusted.gradient @ step < 0 and np.abs(full).max() > 0.5 * np.abs(step).max()
            else min(1.0, 1.5 * caution)
        )
        origin, step = point, full * min(caution, _LONGEST_STEP / np.abs(full).max())
        point = advance(origin, step, likelihood.ordered)
    remedy = "Simplify the model, or merge sparse levels with levels=."
    if model.n_nonparallel:
        remedy = "They have none where the non-parallel curves meet or cross: free fewer terms."
    raise ConvergenceError(f"No solution of the reduced-bias equations was found. {remedy}")


def _at_every_level(model: Cumulative, params: Floats, block: Block, counts: Floats) -> Sums:
    """The likelihood's sums if each row were seen counts[i, j] times at each level j."""
    n_rows, levels = len(counts), np.arange(model.n_levels + 1)
    return add_up(
        block_sums(
            model,
            params,
            Block(block.rows, weights, n_rows * (levels[:-1] == j), n_rows * (levels > j)),
        )
        for j, weights in enumerate(np.ascontiguousarray(counts.T))
    )


def _weights(block: Block) -> Floats:
    return np.ones((len(block.rows), 1)) if block.weights is None else block.weights[:, None]


def _expected(model: Cumulative, params: Floats, block: Block) -> Sums:
    """Sums with the expected information; the value is NaN where a probability is negative."""
    probabilities = level_probabilities(model.link, model.cuts(params, block.rows))
    _, *sums = _at_every_level(model, params, block, _weights(block) * probabilities)
    return np.asarray(0.0 if probabilities.min() >= 0 else np.nan), *sums


def _adjusted(model: Cumulative, params: Floats, root: Floats, block: Block) -> Sums:
    """Sums whose gradient is the adjusted score."""
    cuts, link = model.cuts(params, block.rows), model.link
    variances = _weights(block) * _cut_variances(model, root, block.rows)
    with np.errstate(all="ignore"):
        density = link.pdf(cuts)
        half_slope = np.nan_to_num(0.5 * variances * density * link.tail(cuts)[2])
        leverage = np.nan_to_num(
            variances * density**2 / (link.cdf(cuts) * link.sf(cuts)), posinf=0
        )
    counts = np.diff(half_slope, prepend=0, append=0, axis=1)
    # Counts in proportion to the probabilities leave the score as it is. These add the curvature
    # that the adjustment has through the variances, without which steps overshoot.
    counts += leverage.mean(axis=1, keepdims=True) * level_probabilities(link, cuts)
    counts[np.arange(len(cuts)), block.levels()] += _weights(block)[:, 0]
    _, *sums = _at_every_level(model, params, block, counts)
    return np.asarray(0.0), *sums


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
