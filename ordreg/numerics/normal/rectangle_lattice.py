"""Normal rectangles in any dimension, by conditioning on one variable after another.

Genz's separation of variables turns the rectangle into a smooth integral over a unit cube, which
a fixed lattice of points evaluates. Botev's tilt moves the points to where the rectangle's mass
lies, so the error is relative even for tiny probabilities. The gradient is that of the lattice
sum itself, by one backward pass, so an optimiser sees a value and slopes that agree to rounding.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.interval import interval
from ordreg.numerics.links import LINKS

_LOG_ROOT_2PI = np.log(2 * np.pi) / 2
_QUICK_LIMIT = 1e-4  # a smaller difference of two probabilities near one has lost digits
_STEP = 1e-6  # of the differences that give the Hessian


class Plan(NamedTuple):
    """Each row's choices, all (n, d). Any plan is valid; one made nearby is more accurate."""

    order: Ints  # the variables in the order of conditioning, the unbounded ones last
    sign: Floats  # -1 reflects a variable into the lower tail, where ndtr keeps its digits
    tilt: Floats
    shift: Floats  # of the lattice: it differs by row, so that the rows' errors cancel in a sum

    def take(self, rows: Ints | slice, size: int | None = None) -> "Plan":
        """The plan of some rows, for their first `size` variables."""
        return Plan(*(part[rows, :size] for part in self))  # type: ignore[arg-type]


def make_plan(lower: Floats, upper: Floats, correlation: Floats) -> Plan:
    """Order, reflect and tilt the variables of each row, for correlations (n, d, d)."""
    n, d = lower.shape
    order = _tightest_first(lower, upper, correlation)
    rows = np.arange(n)[:, None]
    factor = np.linalg.cholesky(submatrices(correlation, order))
    scale = np.diagonal(factor, axis1=1, axis2=2)
    unit = factor / scale[:, :, None]
    means = _saddle_point(lower[rows, order] / scale, upper[rows, order] / scale, unit)
    sign = np.where(means > 0, -1.0, 1.0)
    tilt = np.einsum("nkj,nk->nj", unit, means) - means
    # Fractional parts of multiples of e^(1/k) fill the cube evenly.
    shift = (rows + 1.0) * np.exp(1 / np.arange(1, d + 1)) % 1
    return Plan(order, sign, sign * tilt, shift)


def submatrices(matrices: Floats, order: Ints) -> Floats:
    """Rows and columns `order[i]` of each `matrices[i]`."""
    return matrices[np.arange(len(order))[:, None, None], order[:, :, None], order[:, None, :]]


def _truncated(lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    """Log probability, mean and variance of a standard normal between limits."""
    cell = interval(LINKS["probit"], lower, upper)
    mean = cell.lower - cell.upper
    return cell.log_p, mean, 1 + cell.upper_slope - cell.lower_slope - mean**2


def _tightest_first(lower: Floats, upper: Floats, correlation: Floats) -> Ints:
    """Take next the least probable interval, given the expected values of those before it."""
    n, d = lower.shape
    rows, order = np.arange(n), np.empty((n, d), dtype=np.intp)
    centre, covariance = np.zeros((n, d)), correlation.copy()
    rank = np.where(np.isinf(lower) & np.isinf(upper), 1.0, 0.0)
    for k in range(d):
        spread = np.sqrt(np.where(rank < 2, np.diagonal(covariance, axis1=1, axis2=2), 1))
        log_p, mean, _ = _truncated((lower - centre) / spread, (upper - centre) / spread)
        order[:, k] = best = np.where(rank > 0, rank, log_p).argmin(axis=1)
        column = covariance[rows, best] / spread[rows, best, None]
        centre += column * mean[rows, best, None]
        covariance -= column[:, :, None] * column[:, None, :]
        rank[rows, best] = 2
    return order


def _saddle_point(lower: Floats, upper: Floats, unit: Floats) -> Floats:
    """The truncated means at the minimax tilt: the root of a small system for each row."""
    eye = np.eye(lower.shape[1])
    coupling = unit @ unit.transpose(0, 2, 1) - eye
    means = np.zeros_like(lower)
    for _ in range(30):
        centre = np.einsum("nij,nj->ni", coupling, means)
        _, target, variance = _truncated(lower - centre, upper - centre)
        slope = eye + np.clip(1 - variance, 0, 1)[:, :, None] * coupling
        step = np.linalg.solve(slope, (target - means)[:, :, None])[:, :, 0]
        means += step
        if not (np.abs(step) > 1e-6).any():
            break
    return means


@cache
def _lattice(points: int, size: int) -> Floats:
    """A rank-1 lattice (size, points) for a prime count, built one component at a time.

    Each component minimises the worst-case error for periodic integrands. Ordering the
    candidates by powers of a primitive root makes that search one circular convolution.
    """
    for root in range(2, points):
        powers = np.array([pow(root, k, points) for k in range(points - 1)])
        if len(set(powers.tolist())) == points - 1:
            break
    kernel = 2 * np.pi**2 * ((powers / points - 0.5) ** 2 - 1 / 12)
    product, vector = np.ones(points - 1), []
    for k in range(size):
        error = np.fft.irfft(np.fft.rfft(kernel) * np.fft.rfft(product).conj(), points - 1)
        # Equivalent lattices tie; rounding must not choose between them.
        best = int(np.argmax(error <= error.min() + 1e-9))
        vector.append(powers[best])
        product = product * (1 + 0.1 * 0.85**k * np.roll(kernel, -best))
    return np.outer(vector, np.arange(points)) % points / points


def _nodes(shift: Floats, points: int) -> tuple[Floats, Floats]:
    """Points (size, n, points) of the unit cube, and their weights (n, points)."""
    size = shift.shape[1]
    u = _lattice(points, size)[:, None, :] + shift.T[:, :, None]
    u -= np.floor(u)
    if points < 2 * 6**size:
        u, weight = np.abs(2 * u - 1), np.ones(u.shape[1:])
    else:
        # With many points a dimension it pays to flatten the integrand at the cube's faces.
        u, weight = u * u * u * (10 + u * (6 * u - 15)), np.prod(u * (1 - u), axis=0) ** 2
    # A face itself would be a draw at infinity.
    return np.clip(u, 1e-10, 1 - 1e-10), weight / weight.sum(axis=1, keepdims=True)


def lattice_rectangle(
    lower: Floats, upper: Floats, correlation: Floats, plan: Plan, order: int, points: int
) -> list[Floats]:
    """log p and its derivatives up to `order`, for variables already in the plan's order."""
    n, d = lower.shape
    pieces = []
    for rows in chunks(n, points, 2**13):
        arguments = lower[rows], upper[rows], correlation[rows], plan.take(rows)
        pieces.append(_integrate(*arguments, _nodes(plan.shift[rows, : d - 1], points), order > 0))
    result = [np.concatenate(part) for part in zip(*pieces, strict=True)]
    if order == 2:
        result.append(_hessian(lower, upper, correlation, plan, points, result[1]))
    return result


def _hessian(
    lower: Floats, upper: Floats, correlation: Floats, plan: Plan, points: int, gradient: Floats
) -> Floats:
    """Forward differences of the exact gradient."""
    d = lower.shape[1]
    # The step must stay well inside the positive definite matrices, and inside each interval.
    room = np.minimum(np.linalg.eigvalsh(correlation)[:, :1], (upper - lower).min(1, keepdims=True))
    step, columns = np.minimum(_STEP, 1e-3 * room), []
    for move in np.eye(gradient.shape[1]):
        turn = np.zeros((d, d))
        turn[np.triu_indices(d, 1)] = move[2 * d :]
        limits = lower + step * move[:d], upper + step * move[d : 2 * d]
        turned = correlation + step[:, :, None] * (turn + turn.T)
        columns.append((lattice_rectangle(*limits, turned, plan, 1, points)[1] - gradient) / step)
    hessian = np.stack(columns, axis=1)
    return (hessian + hessian.transpose(0, 2, 1)) / 2


def _integrate(
    lower: Floats,
    upper: Floats,
    correlation: Floats,
    plan: Plan,
    nodes: tuple[Floats, Floats],
    slopes: bool,
) -> list[Floats]:
    (n, d), (u, weight), tilt = lower.shape, nodes, plan.tilt
    flipped, signs = plan.sign < 0, plan.sign[:, :, None] * plan.sign[:, None, :]
    factor: Floats = np.linalg.cholesky(correlation * signs).astype(float, copy=False)
    scale = np.diagonal(factor, axis1=1, axis2=2)
    unit = factor / scale[:, :, None]
    limits = np.where(flipped, [-upper, -lower], [lower, upper]) / scale
    # A draw is its tilt plus y, so the tilts move the limits once and for all.
    centred = limits - np.einsum("nkj,nj->nk", unit, tilt)
    y = np.empty((n, d - 1, weight.shape[1]))
    log_weight, saved = np.zeros_like(weight), []
    for k in range(d):
        cuts = centred[:, :, k, None]
        if k:
            cuts = cuts - (unit[:, None, k, :k] @ y[:, :k])[:, 0]
        if k < d - 1:
            log_mass, y[:, k] = _draw(cuts, u[k])
        else:
            log_mass, _ = _draw(cuts, None)
        log_weight += log_mass
        saved.append((cuts, log_mass))
    log_weight -= (tilt[:, None, :-1] @ y)[:, 0]
    peak = log_weight.max(axis=1, keepdims=True)
    share = weight * np.exp(log_weight - peak)
    total = share.sum(axis=1, keepdims=True)
    log_p = (peak + np.log(total))[:, 0] - (tilt**2).sum(axis=1) / 2
    if not slopes:
        return [log_p]
    by_limit, by_unit = _backward(share / total, saved, y, u, unit, tilt)
    by_scale = -(by_limit * np.where(np.isinf(limits), 0, limits)).sum(axis=0)
    by_factor = by_unit.copy()
    by_factor[:, range(d), range(d)] = by_scale - (by_unit * unit).sum(axis=2)
    by_pair = _through_cholesky(factor, by_factor / scale[:, :, None]) * signs
    by_lower, by_upper = np.where(flipped, -by_limit[::-1], by_limit) / scale
    return [log_p, np.hstack([by_lower, by_upper, by_pair[:, *np.triu_indices(d, 1)]])]


def _draw(cuts: Floats, u: Floats | None) -> tuple[Floats, Floats]:
    """The log normal mass between cuts (2, ...), and its quantiles `u` if there are any."""
    below, mass = ndtr(cuts)
    mass -= below
    log_mass, y = np.log(mass), mass if u is None else ndtri(below + u * mass)
    if mass.min() < _QUICK_LIMIT:
        # Log space, for just the points whose mass cancelled or underflowed.
        lost = np.broadcast_to(mass < _QUICK_LIMIT * below + 1e-250, y.shape)
        lower, upper = np.broadcast_to(cuts, (2, *y.shape))[:, lost]
        flipped = lower > 0
        far, near = log_ndtr(np.where(flipped, [-upper, -lower], [lower, upper]))
        share = -np.expm1(far - near)
        log_mass = np.broadcast_to(log_mass, y.shape).copy()
        log_mass[lost] = near + np.log(share)
        if u is not None:
            depth = ndtri_exp(near + np.log1p(-share * np.where(flipped, u[lost], 1 - u[lost])))
            y[lost] = np.where(flipped, -depth, depth)
    return log_mass, y


def _backward(
    share: Floats,
    saved: list[tuple[Floats, Floats]],
    y: Floats,
    u: Floats,
    unit: Floats,
    tilt: Floats,
) -> tuple[Floats, Floats]:
    """Slopes of log p in the scaled limits (2, n, d) and in `unit` below its diagonal."""
    n, d = tilt.shape
    by_limit, by_centre = np.empty((2, n, d)), np.empty((n, d, share.shape[1]))
    for k in reversed(range(d)):
        cuts, log_mass = saved[k]
        by_lower, by_upper = -share, share.copy()
        if k < d - 1:
            by_y = (unit[:, None, k + 1 :, k] @ by_centre[:, k + 1 :])[:, 0]
            by_y -= tilt[:, k, None] * share
            by_y *= np.exp(log_mass + _LOG_ROOT_2PI + 0.5 * y[:, k] ** 2)
            by_upper += by_y * u[k]
            by_lower += by_y * (1 - u[k])
        density = np.exp(-0.5 * cuts**2 - (log_mass + _LOG_ROOT_2PI))
        by_lower *= density[0]
        by_upper *= density[1]
        by_limit[:, :, k] = by_lower.sum(axis=1), by_upper.sum(axis=1)
        by_centre[:, k] = -(by_lower + by_upper)
    by_unit = -by_limit.sum(axis=0)[:, :, None] * tilt[:, None, :]
    by_unit[:, :, :-1] += by_centre @ y.transpose(0, 2, 1)
    return by_limit, np.tril(by_unit, -1)


def _through_cholesky(factor: Floats, by_factor: Floats) -> Floats:
    """Slopes in a matrix's off-diagonal pairs, from those in its Cholesky factor."""
    inner = np.tril(factor.transpose(0, 2, 1) @ by_factor)
    inner += np.tril(inner, -1).transpose(0, 2, 1)
    inverse = np.linalg.inv(factor)
    return inverse.transpose(0, 2, 1) @ inner @ inverse
