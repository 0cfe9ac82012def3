"""Normal rectangles in any dimension, by conditioning on one variable after another.

Genz's separation of variables turns the rectangle into a smooth integral over a unit cube, which
a fixed lattice of points evaluates. Botev's tilt moves the points to where the rectangle's mass
lies, so the error is relative even for tiny probabilities. The derivatives are those of the
lattice sum itself, so an optimiser sees a value and slopes that agree to rounding.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import log_ndtr, ndtr, ndtri, ndtri_exp

from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.interval import interval
from ordreg.numerics.links import LINKS
from ordreg.numerics.normal.lattice_derivatives import Draws, derivatives
from ordreg.numerics.threads import ordered_map

_QUICK_LIMIT = 1e-4  # a smaller difference of two probabilities near one has lost digits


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
    powers = next(filter(_is_permutation, (_powers(root, points) for root in range(2, points))))
    kernel = 2 * np.pi**2 * ((powers / points - 0.5) ** 2 - 1 / 12)
    product, vector = np.ones(points - 1), []
    for k in range(size):
        error = np.fft.irfft(np.fft.rfft(kernel) * np.fft.rfft(product).conj(), points - 1)
        # Equivalent lattices tie; rounding must not choose between them.
        best = int(np.argmax(error <= error.min() + 1e-9))
        vector.append(powers[best])
        product = product * (1 + 0.1 * 0.85**k * np.roll(kernel, -best))
    return np.outer(vector, np.arange(points)) % points / points


def _powers(root: int, prime: int) -> Ints:
    """The first `prime - 1` powers of a root, modulo the prime."""
    powers = np.ones(1, dtype=np.int64)
    while len(powers) < prime - 1:
        powers = np.append(powers, powers * pow(root, len(powers), prime) % prime)
    return powers[: prime - 1]


def _is_permutation(powers: Ints) -> bool:
    """Powers repeat from where they first return to one."""
    return not (powers[1:] == 1).any()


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

    def integrate(rows: slice) -> list[Floats]:
        arguments = lower[rows], upper[rows], correlation[rows], plan.take(rows)
        with np.errstate(all="ignore"):
            return _integrate(*arguments, _nodes(plan.shift[rows, : d - 1], points), order)

    runs = list(chunks(n, points * (d if order == 2 else 1), 2**15 if order == 2 else 2**14))
    pieces = ordered_map(integrate, runs, least=2)
    return [np.concatenate(part) for part in zip(*pieces, strict=True)]


def _integrate(
    lower: Floats,
    upper: Floats,
    correlation: Floats,
    plan: Plan,
    nodes: tuple[Floats, Floats],
    order: int,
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
    log_weight, all_cuts, log_masses = np.zeros_like(weight), [], []
    for k in range(d):
        cuts = centred[:, :, k, None]
        if k:
            cuts = cuts - (unit[:, None, k, :k] @ y[:, :k])[:, 0]
        if k < d - 1:
            log_mass, y[:, k] = _draw(cuts, u[k])
        else:
            log_mass, _ = _draw(cuts, None)
        log_weight += log_mass
        all_cuts.append(cuts)
        log_masses.append(log_mass)
    log_weight -= (tilt[:, None, :-1] @ y)[:, 0]
    peak = log_weight.max(axis=1, keepdims=True)
    share = weight * np.exp(log_weight - peak)
    total = share.sum(axis=1, keepdims=True)
    log_p = (peak + np.log(total))[:, 0] - (tilt**2).sum(axis=1) / 2
    if order == 0:
        return [log_p]
    draws = Draws(factor, unit, limits, tilt, u, y, all_cuts, log_masses, share / total)
    return [log_p, *_reflected_back(derivatives(draws, order), plan.sign)]


def _reflected_back(slopes: list[Floats], sign: Floats) -> list[Floats]:
    """A reflected variable's limits swap their places, and all its coordinates their signs."""
    (n, d), (first, second) = sign.shape, np.triu_indices(sign.shape[1], 1)
    signs = np.hstack([sign, sign, sign[:, first] * sign[:, second]])
    place, rows = np.tile(np.arange(signs.shape[1]), (n, 1)), np.arange(n)[:, None]
    place[:, : 2 * d] = (place[:, : 2 * d] + d * (signs[:, : 2 * d] < 0)) % (2 * d)
    result = [signs * slopes[0][rows, place]]
    for hessian in slopes[1:]:
        moved = hessian[rows[:, :, None], place[:, :, None], place[:, None]]
        result.append(signs[:, :, None] * signs[:, None] * moved)
    return result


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
