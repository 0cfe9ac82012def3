"""The cumulative log-likelihood of a block of rows, with its gradient and information.

A row's log-likelihood depends on U and L, the distances from its location up to the threshold
above its level and up to the one below, and on its log scale s. Derivatives are taken in those
three and then summed into the parameters. For a censored row, U belongs to the last level of its
range and L to the first.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ordreg.numerics.arrays import Floats, sum_at
from ordreg.numerics.interval import interval
from ordreg.numerics.matrix import Matrix
from ordreg.regression.families.cumulative.model import CumulativeModel
from ordreg.regression.families.layout import Layout
from ordreg.regression.solving.blocks import Block, Sums


class RowDerivatives(NamedTuple):
    """Weighted derivatives of each row. "Curvature" is minus a second derivative."""

    value: float
    gradient: Floats  # (2, rows): in U and L
    shift: Floats  # (2, rows): curvature in U, and in L, with a shift of both
    mixed: Floats  # (rows,): curvature in U with L
    scale: Floats  # (4, rows): curvature of s with U, L and itself, and the gradient in s


def distances(block: Block, layout: Layout, params: Floats, end: float) -> tuple[Floats, Floats]:
    """L and U without the offset. Beyond the outer thresholds they are about -end and +end."""
    beta, gamma, _, tau = layout.split(params)
    location = block.rows.x.dot(beta)
    padded = np.concatenate([[-end], tau, [end]])
    lower = block.spread(padded[:-1])
    upper = block.spread(padded[1:]) if block.last is None else padded[1:][block.last]
    lower -= location
    upper -= location
    if len(gamma) and block.last is not None:
        padded_gamma = np.pad(gamma, ((0, 0), (1, 1)))
        lower -= np.einsum("qn,qn->n", block.rows.w.toarray().T, padded_gamma[:, block.levels()])
        upper -= np.einsum("qn,qn->n", block.rows.w.toarray().T, padded_gamma[:, block.last + 1])
    elif len(gamma):
        shifts, edges = block.rows.w.dot(gamma), block.edges
        for j in range(len(tau)):
            shift = shifts[edges[j] : edges[j + 2], j]
            upper[edges[j] : edges[j + 1]] -= shift[: block.counts[j]]
            lower[edges[j + 1] : edges[j + 2]] -= shift[block.counts[j] :]
    return lower, upper


def row_derivatives(model: CumulativeModel, params: Floats, block: Block) -> RowDerivatives:
    lower, upper = distances(block, model.layout, params, np.inf)
    if block.rows.offset is not None:
        lower -= block.rows.offset
        upper -= block.rows.offset
    return derivatives_at(model, params, block, lower, upper)[1]


def derivatives_at(
    model: CumulativeModel, params: Floats, block: Block, lower: Floats, upper: Floats
) -> tuple[Floats, RowDerivatives]:
    """Each row's weighted log p and derivatives, given L and U, which may be overwritten.

    L and U can be (nodes, rows), for the nodes of random effects.
    """
    if model.n_scale:
        precision = model.precision(params, block.rows)
        lower *= precision
        upper *= precision
    log_p, a, b, a_slope, b_slope = interval(model.link, lower, upper)
    gradient, shift = np.empty((2, 2, *a.shape))
    gradient[0] = a
    np.negative(b, out=gradient[1])
    mixed = a * gradient[1]
    # With many levels a and b are large and nearly equal: subtract before multiplying.
    np.multiply(gradient, a - b, out=shift)
    shift[0] -= a_slope
    shift[1] += b_slope
    scale = np.empty((4 if model.n_scale else 0, *a.shape))
    if model.n_scale:
        lower[..., : block.edges[1]] = upper[..., block.reach_top] = 0
        cuts, gap = np.array([upper, lower]), mixed * (upper - lower)
        scale[:2] = gradient - shift * cuts + [gap, -gap]
        scale[2:] = -(scale[:2] * cuts).sum(axis=0), -(gradient * cuts).sum(axis=0)
        for part in (gradient, shift, shift, mixed, mixed, scale[:2]):
            part *= precision
    if block.weights is not None:
        for part in (log_p, gradient, shift, mixed, scale):
            part *= block.weights
    return log_p, RowDerivatives(log_p.sum(), gradient, shift, mixed, scale)


def block_sums(model: CumulativeModel, params: Floats, block: Block) -> Sums:
    """One block's value, gradient, and the four parts of its information."""
    with np.errstate(all="ignore"):
        return sum_rows(model, block, row_derivatives(model, params, block))


def gradient_sums(model: CumulativeModel, params: Floats, block: Block) -> Sums:
    """One block's value and gradient."""
    with np.errstate(all="ignore"):
        row = row_derivatives(model, params, block)
        return np.asarray(row.value), _sum_gradients(model, block, row)


def _sum_gradients(model: CumulativeModel, block: Block, row: RowDerivatives) -> Floats:
    rows, at = block.rows, model.layout
    gradient = np.empty(at.size)
    gradient[at.beta] = -rows.x.transpose_dot(row.gradient[0] + row.gradient[1])
    gradient[at.tau] = to_cutpoints(block.sum_by_end(row.gradient))
    if model.n_nonparallel:
        gradient[at.gamma] = -to_cutpoints(block.dot_by_end(row.gradient, rows.w)).ravel()
    if model.n_scale:
        gradient[at.zeta] = rows.z.transpose_dot(row.scale[3])
    return gradient


def to_cutpoints(by_level: Floats) -> Floats:
    """From sums (2, ..., K) in U and in L to (..., K - 1): j is U for level j and L for j + 1."""
    return by_level[0, ..., :-1] + by_level[1, ..., 1:]


def sum_rows(model: CumulativeModel, block: Block, row: RowDerivatives) -> Sums:
    """From the rows' derivatives to those in the parameters."""
    if block.last is None:
        return _sum_with_neighbours(model, block, row)
    first, last = block.levels(), block.last
    far = np.flatnonzero((first > 0) & (first < last) & (last < model.n_levels - 1))
    neighbours = row._replace(mixed=np.where(first == last, row.mixed, 0))
    value, gradient, corner, border, diagonal, off_diagonal = _sum_with_neighbours(
        model, block, neighbours
    )
    # What is left of a wider range is a curvature in U - L, which links two far thresholds.
    below, above, curvature, k = first[far] - 1, last[far], -row.mixed[far], len(diagonal)
    diagonal += sum_at(below, curvature, k) + sum_at(above, curvature, k)
    spans = sparse.coo_array((-curvature, (below, above)), shape=(k, k))
    if model.n_nonparallel:
        ends, signs = np.column_stack([above, below]), np.tile([1.0, -1.0], (len(far), 1))
        widths = model.cut_gradient(np.zeros(len(gradient)), block.rows.take(far), ends, signs)
        of_corner, of_border = np.hsplit(widths.gram(curvature)[:-k], [-k])
        corner, border = corner + of_corner, border + of_border
    return value, gradient, corner, border, diagonal, off_diagonal, spans


def _sum_with_neighbours(model: CumulativeModel, block: Block, row: RowDerivatives) -> Sums:
    """The sums where U and L meet only in rows that lie between neighbouring thresholds."""
    x, z, at = block.rows.x, block.rows.z, model.layout
    m, k = at.tau.start, model.n_levels - 1
    upper = np.zeros((m, m + k))  # the corner and the border
    upper[at.beta, at.beta] = x.gram(row.shift[0] + row.shift[1])
    upper[at.beta, at.tau] = -to_cutpoints(block.dot_by_end(row.shift, x))
    off_diagonal = block.sum_by_level(row.mixed)
    diagonal = to_cutpoints(block.sum_by_end(row.shift) - off_diagonal)
    if model.n_scale:
        upper[at.zeta, at.zeta] = z.gram(row.scale[2])
        upper[at.zeta, at.tau] = to_cutpoints(block.dot_by_end(row.scale[:2], z))
        with_location = z.times_rows(row.scale[0] + row.scale[1])
        upper[at.beta, at.zeta] = -x.transpose_dot(with_location.toarray())
        upper[at.zeta, at.beta] = upper[at.beta, at.zeta].T
    if model.n_nonparallel:
        _sum_nonparallel(model, block, row, upper)
    gradient = _sum_gradients(model, block, row)
    return np.asarray(row.value), gradient, upper[:, :m], upper[:, m:], diagonal, off_diagonal[1:-1]


def _sum_nonparallel(
    model: CumulativeModel, block: Block, row: RowDerivatives, upper: Floats
) -> None:
    """Fill in gamma's part. Each column of w acts as thresholds do, with rows scaled by -w."""
    at, q, k = model.layout, model.n_nonparallel, model.n_levels - 1
    # Curvature of (U, U), (L, L) and (U, L), between each column of w and each of [w, -1].
    sums = _products_by_level(block, np.vstack([row.shift - row.mixed, row.mixed]))
    with_x = np.empty((q, model.n_parallel, k))
    with_z = np.empty((q, model.n_scale, k))
    bands = np.zeros((q, k, q + 1, k))
    j = np.arange(k)
    bands[:, j, :, j] = to_cutpoints(sums[:2]).transpose(2, 0, 1)
    bands[:, j[1:], :, j[:-1]] = bands[:, j[:-1], :, j[1:]] = sums[2, ..., 1:-1].transpose(2, 0, 1)
    for c, column in enumerate(
        block.rows.w.toarray().T if model.n_parallel + model.n_scale else ()
    ):
        if model.n_parallel:
            with_x[c] = to_cutpoints(block.dot_by_end(row.shift * column, block.rows.x))
        if model.n_scale:
            with_z[c] = -to_cutpoints(block.dot_by_end(row.scale[:2] * column, block.rows.z))
    upper[at.gamma, at.gamma] = bands[:, :, :q].reshape(q * k, q * k)
    upper[at.gamma, at.tau] = bands[:, :, q].reshape(q * k, k)
    for part, sums in ((at.beta, with_x), (at.zeta, with_z)):
        upper[part, at.gamma] = sums.transpose(1, 0, 2).reshape(sums.shape[1], q * k)
        upper[at.gamma, part] = upper[part, at.gamma].T


def _products_by_level(block: Block, weights: Floats) -> Floats:
    """w' diag(weights) [w, -1] within each level, for each of the weights: (3, q, q + 1, K)."""
    w, n_levels = block.rows.w, len(block.counts)
    both = Matrix.side_by_side([w, Matrix.from_array(-np.ones((w.n_rows, 1)))]).take(slice(None))
    if w.width <= n_levels or block.last is not None:
        return np.stack([block.dot_by_end(weights * c, both) for c in w.toarray().T], axis=1)
    # With more columns than levels, a product for each level is quicker, and can be sparse.
    sums = np.empty((3, w.width, w.width + 1, n_levels))
    for level, (a, b) in enumerate(pairwise(block.edges.tolist())):
        rows = both.take(slice(a, b))
        sums[..., level] = [gram[:-1] for gram in rows.grams(weights[:, a:b])]
    return sums
