"""The exact gradient and Hessian of the lattice sum in `rectangle_lattice`.

At each point of the lattice, variable k is cut at its limits less a centre: the sum over j < k of
unit[k, j] times draw j. Derivatives are first taken in those limits and in `unit`, by a backward
pass and then a forward one. The Cholesky factor carries them on to the correlations.
"""

from typing import NamedTuple

import numpy as np

from ordreg.numerics.arrays import Floats

_LOG_ROOT_2PI = np.log(2 * np.pi) / 2


class Draws(NamedTuple):
    """What the integration of n rows in d dimensions leaves behind."""

    factor: Floats  # (n, d, d): the Cholesky factor of the correlations
    unit: Floats  # the same, with each row divided by its diagonal entry
    limits: Floats  # (2, n, d), divided likewise
    tilt: Floats  # (n, d)
    u: Floats  # (d - 1, n, points): the lattice
    y: Floats  # (n, d - 1, points): each draw, less its tilt
    cuts: list[Floats]  # of each variable: (2, n, points)
    log_masses: list[Floats]  # between those cuts: (n, points)
    share: Floats  # (n, points): of each point in its row's sum


class _Adjoints(NamedTuple):
    """One variable's slopes at each point. Those in its two cuts are (2, n, points)."""

    total: Floats  # of the log integrand in the cuts
    of_mass: Floats  # of the variable's log mass in the cuts
    of_draw: Floats  # of its draw in the cuts
    by_draw: Floats  # of the log integrand in its draw: (n, points)


def derivatives(draws: Draws, order: int) -> list[Floats]:
    """Those of log p in the lower limits, the upper limits and the correlations."""
    adjoints, by_centre = _backward(draws)
    z = draws.y + draws.tilt[:, :-1, None]
    by_limit = np.stack([np.einsum("snp,np->sn", a.total, draws.share) for a in adjoints], axis=2)
    by_unit = np.zeros_like(draws.unit)
    by_unit[:, :, :-1] = (by_centre * draws.share[:, None]) @ z.swapaxes(1, 2)
    by_unit = np.tril(by_unit, -1)

    d, scale = len(adjoints), np.einsum("nii->ni", draws.factor)
    limits = np.where(np.isinf(draws.limits), 0, draws.limits)
    by_factor = by_unit.copy()
    by_factor[:, range(d), range(d)] = -(by_limit * limits).sum(0) - (by_unit * draws.unit).sum(2)
    inverse = np.linalg.inv(draws.factor).astype(float, copy=False)
    inner = np.tril(draws.factor.swapaxes(1, 2) @ (by_factor / scale[:, :, None]))
    by_pair = inverse.swapaxes(1, 2) @ (inner + np.tril(inner, -1).swapaxes(1, 2)) @ inverse
    gradient = np.hstack([*(by_limit / scale), by_pair[:, *np.triu_indices(d, 1)]])
    if order == 1:
        return [gradient]
    scaled = _scaled_derivatives(draws, adjoints, by_centre, z)
    return [gradient, _through_factor(draws, limits, inverse, by_pair, *scaled)]


def _backward(draws: Draws) -> tuple[list[_Adjoints], Floats]:
    """Each variable's adjoints, and the log integrand's slopes (n, d, points) in the centres."""
    (n, points), d = draws.share.shape, len(draws.cuts)
    by_centre, adjoints = np.empty((n, d, points)), []
    for k in reversed(range(d)):
        log_mass = draws.log_masses[k] + _LOG_ROOT_2PI
        of_mass = np.exp(-0.5 * draws.cuts[k] ** 2 - log_mass)
        of_draw, by_draw = np.zeros((2, 1, 1)), np.zeros((1, 1))
        if k < d - 1:
            of_draw = np.stack([1 - draws.u[k], draws.u[k]]) * of_mass
            of_draw *= np.exp(log_mass + 0.5 * draws.y[:, k] ** 2)
            by_draw = (draws.unit[:, None, k + 1 :, k] @ by_centre[:, k + 1 :])[:, 0]
            by_draw -= draws.tilt[:, k, None]
        of_mass[0] *= -1
        total = of_mass + by_draw * of_draw
        by_centre[:, k] = -(total[0] + total[1])
        adjoints.append(_Adjoints(total, of_mass, of_draw, by_draw))
    return adjoints[::-1], by_centre


def _scaled_derivatives(
    draws: Draws, adjoints: list[_Adjoints], by_centre: Floats, z: Floats
) -> tuple[Floats, Floats]:
    """The gradient and Hessian of log p in each variable's row of `unit` and limits, in turn."""
    share, (n, d, points) = draws.share, by_centre.shape
    width = d * (d + 3) // 2
    half, gradients = np.zeros((n, width, width)), np.empty((n, width, points))
    of_draws = np.zeros((n, d - 1, width, points))  # each draw's slopes in the coordinates
    for k, (total, of_mass, of_draw, by_draw) in enumerate(adjoints):
        start = k * (k + 3) // 2
        units, own = slice(start, start + k), slice(start + k, start + k + 2)
        gradients[:, units], gradients[:, own] = (
            by_centre[:, k, None] * z[:, :k],
            total.swapaxes(0, 1),
        )
        # The slopes of both cuts in all coordinates before this variable's own limits.
        earlier = of_draws[:, :k, :start].reshape(n, k, start * points)
        shift = np.empty((n, own.start, points))
        shift[:, :start] = (-draws.unit[:, None, k, :k] @ earlier).reshape(n, start, points)
        shift[:, units] = -z[:, :k]
        # The log integrand's curvature in the two cuts, with all later slopes held.
        bend = -of_mass[:, None] * of_mass
        if k < d - 1:
            bend = bend + by_draw * draws.y[:, k] * of_draw[:, None] * of_draw
            of_draws[:, k, : own.start] = of_draw.sum(axis=0)[:, None] * shift
            of_draws[:, k, own] = of_draw.swapaxes(0, 1)
        bend = bend * share
        bend[[0, 1], [0, 1]] -= np.where(np.isinf(draws.cuts[k]), 0, draws.cuts[k]) * total * share
        by_side = bend.sum(axis=0).swapaxes(0, 1)
        weighted = by_side.sum(axis=1, keepdims=True) / 2 * shift
        half[:, : own.stop, : own.start] += np.hstack([weighted, by_side]) @ shift.swapaxes(1, 2)
        half[:, own, own] += bend.sum(axis=3).transpose(2, 0, 1) / 2
        # A centre is the product of `unit` and the draws, and both move.
        pull = (share * by_centre[:, k])[:, None, :, None]
        half[:, units, :start] += (of_draws[:, :k, :start] @ pull)[..., 0]
    gradient = gradients @ share[:, :, None]
    gradients -= gradient
    spread = (gradients * share[:, None]) @ gradients.swapaxes(1, 2)
    return gradient[..., 0], half + half.swapaxes(1, 2) + spread


def _through_factor(
    draws: Draws,
    limits: Floats,
    inverse: Floats,
    by_pair: Floats,
    gradient: Floats,
    hessian: Floats,
) -> Floats:
    """The Hessian in limits and correlations, from `_scaled_derivatives`.

    With R = L L', a change dR moves L by L times the lower half of inv(L) dR inv(L)'.
    """
    (n, d, _), scale = inverse.shape, np.einsum("nii->ni", draws.factor)
    first, second = np.triu_indices(d, 1)
    columns = inverse.swapaxes(1, 2)
    turn = columns[:, first, :, None] * columns[:, second, None, :]
    lower_half = np.tri(d) - np.eye(d) / 2
    of_factor = draws.factor[:, None] @ ((turn + turn.swapaxes(2, 3)) * lower_half)
    of_log_scale = np.einsum("neii->nie", of_factor) / scale[:, :, None]

    # Coordinate c belongs to variable row[c]. It is unit[row, column], or past those a limit.
    row, column = np.nonzero(np.tri(d, d + 1, 1))
    is_unit, side = column < row, (column - row).clip(0)
    values = np.where(is_unit, draws.unit[:, row, column % d], limits[side, :, row].T)
    jacobian = np.zeros(hessian.shape)
    own = np.flatnonzero(~is_unit)
    jacobian[:, own, d * side[own] + row[own]] = 1
    jacobian[:, is_unit, 2 * d :] = of_factor[:, :, row[is_unit], column[is_unit]].swapaxes(1, 2)
    jacobian /= scale[:, row, None]
    jacobian[:, :, 2 * d :] -= values[:, :, None] * of_log_scale[:, row]

    total = jacobian.swapaxes(1, 2) @ hessian @ jacobian
    by_row = (gradient[:, None] * (row == np.arange(d)[:, None])) @ jacobian
    mixed = by_row.swapaxes(1, 2) @ of_log_scale
    total[:, :, 2 * d :] -= mixed
    total[:, 2 * d :] -= mixed.swapaxes(1, 2)
    pulled = (by_pair[:, None] @ of_factor).reshape(n, len(first), -1)
    total[:, 2 * d :, 2 * d :] -= of_factor.reshape(pulled.shape) @ pulled.swapaxes(1, 2)
    return np.asarray(total)
