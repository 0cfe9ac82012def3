"""The likelihood of groups that share a normal intercept, by adaptive Gauss-Hermite quadrature.

The intercept is sigma * v with v standard normal, so the likelihood is smooth and even in sigma,
and sigma = 0 is an ordinary point. With h(v) the log of a group's integrand, the nodes are centred
at the mode of h and scaled by its curvature there.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from ordreg.numerics.arrays import Floats, sum_at
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.cumulative.kernel import (
    RowDerivatives,
    derivatives_at,
    distances,
    sum_rows,
)
from ordreg.regression.mixed.blocks import GroupBlock
from ordreg.regression.solving.blocks import Sums
from ordreg.regression.solving.likelihood import evaluation

# Three nodes without weight, close around the mode, give derivatives in v by differences.
_STEP = 2e-3
_PROBES = np.array([-_STEP, 0.0, _STEP])
_FIRST, _SECOND = np.array([-1, 0, 1]) / (2 * _STEP), np.array([1, -2, 1]) / _STEP**2
_LEAST_CURVATURE = 0.25  # only the cauchit link can go below 1
_MOST_CELLS = 2**22
_ENOUGH_FOR_HUGE = 15


class Posterior(NamedTuple):
    """What the quadrature finds in a block. The last three nodes are the probes."""

    values: Floats  # (groups,): log-likelihoods
    gradients: Floats  # (groups, P): their exact gradients
    mode: Floats  # (groups,)
    spread: Floats  # (groups,): one over the root of the curvature at the mode
    mode_gradients: Floats  # (groups, P)
    nodes: Floats  # (groups, nodes)
    shares: Floats  # (groups, nodes): each node's share of the integral
    scores: Floats  # (groups, P, nodes): gradients given v
    row: RowDerivatives  # (..., nodes, rows)


@cache
def hermite_rule(count: int) -> tuple[Floats, Floats]:
    """Nodes z and the probes, with log weights that include exp(z**2 / 2)."""
    nodes, weights = special.roots_hermitenorm(count)
    nodes, weights = nodes[weights > 1e-300], weights[weights > 1e-300]
    logs = np.log(weights / weights.sum()) + nodes**2 / 2
    return np.concatenate([nodes, _PROBES]), np.concatenate([logs, np.full(3, -np.inf)])


def block_sums(model: Cumulative, params: Floats, count: int, part: GroupBlock) -> Sums:
    """The value, gradient and information of a block's groups."""
    with np.errstate(all="ignore"):
        found = posterior(model, params, count, part)
        weights = part.group_weights
        return weights @ found.values, weights @ found.gradients, _information(model, part, found)


def posterior(model: Cumulative, params: Floats, count: int, part: GroupBlock) -> Posterior:
    sigma_at, block = model.layout.n_coefficients, part.block
    sigma, fixed = float(params[sigma_at]), np.delete(params, sigma_at)
    cuts = np.array(distances(block, model.layout, fixed, np.inf))
    if block.rows.offset is not None:
        cuts -= block.rows.offset
    mode, curvature = _modes(model, fixed, sigma, cuts, part)
    spread = np.maximum(curvature, _LEAST_CURVATURE) ** -0.5
    # A huge group's integrand is all but normal, and more nodes would only fill the memory.
    z, log_weights = hermite_rule(min(count, max(_MOST_CELLS // cuts.shape[1], _ENOUGH_FOR_HUGE)))
    nodes = mode[:, None] + spread[:, None] * z
    shifted = cuts[:, None] - (sigma * nodes.T).take(part.group, axis=1)
    log_p, row = derivatives_at(model, fixed, block, *shifted)
    logs = np.fmax(part.members @ log_p.T, -np.inf) - nodes**2 / 2 + log_weights
    peak = logs.max(axis=1)
    shares = np.exp(logs - peak[:, None])
    total = shares.sum(axis=1)
    shares /= total[:, None]
    if not row.value > -1e100:
        _clear_overflow(row, (shares == 0).T[:, part.group])
    scores = part.scores(row.gradient, row.scale[3] if model.n_scale else None)
    slopes = sigma * scores[:, sigma_at] - nodes  # h'
    scores[:, sigma_at] *= nodes
    moves = (scores[..., -3:] @ _FIRST) / (spread * curvature)[:, None]
    # The nodes follow the parameters. That adds terms which vanish as the rule becomes exact, but
    # without which a rule of few nodes would have a gradient that is not its value's.
    by_mode = np.einsum("gq,gq->g", shares, slopes)
    by_spread = (1 + spread * ((shares * slopes) @ z)) * (curvature > _LEAST_CURVATURE) / 2
    by_mode += by_spread * (slopes[:, -3:] @ _SECOND)
    weights = shares.copy()
    weights[:, -3:] = by_spread[:, None] * _SECOND
    gradients = np.einsum("gpq,gq->gp", scores, weights) + by_mode[:, None] * moves
    values = peak + np.log(total * spread)
    return Posterior(values, gradients, mode, spread, moves, nodes, shares, scores, row)


def _modes(
    model: Cumulative, fixed: Floats, sigma: float, cuts: Floats, part: GroupBlock
) -> tuple[Floats, Floats]:
    """The root of h' in every group at once, and -h'' there. NaN if there is none.

    Each root is bracketed as the search goes, and a step that leaves the bracket or shrinks too
    slowly is replaced by bisection.
    """
    v, size = part.modes.copy(), len(part.modes)
    low, high, last = np.full(size, -np.inf), np.full(size, np.inf), np.full(size, np.inf)
    for _ in range(100):
        row = derivatives_at(model, fixed, part.block, *(cuts - (sigma * v)[part.group]))[1]
        slope = -sigma * sum_at(part.group, row.gradient[0] + row.gradient[1], size) - v
        curvature = 1 + sigma**2 * sum_at(part.group, row.shift[0] + row.shift[1], size)
        step = np.clip(slope / np.fmax(curvature, 0.01), -3, 3)
        moving = np.abs(step) > 1e-10
        if not moving.any():
            if not np.isfinite(slope + curvature).all():
                break
            part.modes[:] = v + step
            return v + step, curvature
        low, high = np.where(slope > 0, v, low), np.where(slope < 0, v, high)
        poor = (v + step <= low) | (v + step >= high) | (np.abs(step) > 0.7 * last)
        step = np.where(moving & poor & (high - low < np.inf), (low + high) / 2 - v, step)
        # Where the bracket has closed, what is left of the slope is rounding error.
        if (np.abs(step) <= 1e-10).all():
            return v, curvature
        v, last = v + step, np.abs(step)
    return np.full(size, np.nan), curvature


def _clear_overflow(row: RowDerivatives, weightless: np.ndarray) -> None:
    """Far nodes of a double-exponential tail have infinite derivatives, and no share."""
    weightless[-3:] = False
    for values in row[1:]:
        values[..., weightless] = 0


def _information(model: Cumulative, part: GroupBlock, found: Posterior) -> Floats:
    """Louis' identity: the mean information given v, less the variance of the gradient given v."""
    sigma_at, row = model.layout.n_coefficients, found.row
    weighted = found.shares * part.group_weights[:, None]
    plain, by_v, by_square = ((weighted * found.nodes**k).T.take(part.group, 1) for k in range(3))

    def mean(values: Floats, weights: Floats) -> Floats:
        return np.einsum("...qi,qi->...i", values, weights)

    averaged = RowDerivatives(0.0, *(mean(values, plain) for values in row[1:]))
    known = evaluation(sum_rows(model, part.block, averaged)).information.toarray()
    # Sigma is the coefficient of a column v, so its border is linear in the rows as a gradient is.
    in_scale = mean(row.scale[0] + row.scale[1], by_v)[None] if model.n_scale else None
    border = -part.scores(mean(row.shift, by_v)[:, None], in_scale).sum(axis=0)[:, 0]
    border[sigma_at] = mean(row.shift, by_square).sum()
    information = np.empty((len(border), len(border)))
    rest = np.delete(np.arange(len(border)), sigma_at)
    information[rest[:, None], rest] = known
    information[sigma_at] = information[:, sigma_at] = border
    centred = found.scores - found.scores @ found.shares[:, :, None]
    centred *= np.sqrt(weighted)[:, None]
    flat = centred.transpose(1, 0, 2).reshape(len(border), -1)
    return information - flat @ flat.T
