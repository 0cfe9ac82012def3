"""The multinomial likelihood, as a function for the Newton solver.

A multinomial model has the parameters of a fully non-parallel cumulative one: K - 1 slopes a
column, and K - 1 constants. So it borrows that model's coordinates, blocks and solver, with the
columns as w and with minus the intercepts in the place of the thresholds.
"""

from dataclasses import dataclass
from functools import partial
from itertools import combinations_with_replacement, pairwise

import numpy as np

from ordreg.numerics.arrays import Floats, chunks
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.information import Information
from ordreg.numerics.links import LINKS, Link
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.newton import Evaluation
from ordreg.regression.families.base import Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.multinomial import level_logits, softmax
from ordreg.regression.solving.blocks import Block, Sums
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Problem


@dataclass(frozen=True, eq=False)
class MultinomialProblem(Problem):
    remedy = "Fit an ordinal model, if the levels have an order; or merge"

    @property
    def ordered(self) -> list[slice]:
        return []

    def evaluate(self, point: Floats) -> Evaluation:
        value, gradient, information = self.blocks.total(partial(_block_sums, point))
        return Evaluation(float(value), gradient, Information.dense(information))

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        value, gradient = self.blocks.total(lambda block: _first_order(point, block)[:2])
        return float(value), gradient

    def marginal_start(self) -> Floats:
        point = np.zeros(self.coordinates.size)
        point[self.coordinates.layout.tau] = np.log(self.level_weights[0] / self.level_weights[1:])
        return point


def by_level(
    x: Matrix,
    moments: Moments,
    n_levels: int,
    link: Link = LINKS["logit"],
    offset: Floats | None = None,
) -> tuple[Coordinates, Rows]:
    """The coordinates and rows of a model in which every column has K - 1 slopes."""
    none, of_none = Matrix.empty(x.n_rows), moments.select(np.zeros(x.width, dtype=bool))
    rows = Rows(none, x, none, offset)
    center = None if offset is None else float(offset.mean())
    model = Cumulative.of(link, n_levels, rows)
    return Coordinates.from_moments(model, of_none, moments, of_none, center), rows


def with_intercepts(values: Floats, n_levels: int) -> Floats:
    """From thresholds to intercepts, along the first axis."""
    return np.concatenate([values[: 1 - n_levels], -values[1 - n_levels :]])


def block_logits(point: Floats, block: Block) -> Floats:
    """The logits (K, rows) at a point."""
    table = point.reshape(-1, len(block.counts) - 1)
    return level_logits(block.rows.w, table[:-1], -table[-1])


def to_point(block: Block, by_logit: Floats) -> Floats:
    """The sum over rows of derivatives (K, rows) in the logits, as a gradient in the point."""
    slopes = block.rows.w.transpose_dot(by_logit[1:].T)
    return np.append(slopes, -by_logit[1:].sum(axis=1))


def _block_sums(point: Floats, block: Block) -> Sums:
    value, gradient, p = _first_order(point, block)
    x = block.rows.w
    return value, gradient, (_dense if x.sparse is None else _sparse)(x, p[1:], block.weights)


def _first_order(point: Floats, block: Block) -> Sums:
    """The block's log-likelihood, its gradient, and the rows' probabilities."""
    with np.errstate(all="ignore"):
        logits = block_logits(point, block)
        p, log_total = softmax(logits)
        log_p, residuals = -log_total, -p
        for level, (a, b) in enumerate(pairwise(block.edges.tolist())):
            log_p[a:b] += logits[level, a:b]
            residuals[level, a:b] += 1
        if block.weights is not None:
            log_p *= block.weights
            residuals *= block.weights
        return np.asarray(log_p.sum()), to_point(block, residuals), p


def _dense(x: Matrix, p: Floats, weights: Floats | None) -> Floats:
    """The sum of (x x') kron (diag(p) - p p'), from one symmetric product a stretch of rows."""
    k, q = len(p), x.width + 1
    columns = np.empty((q, x.n_rows))
    columns[:-1], columns[-1] = x.packed(), -1
    if weights is not None:
        columns *= np.sqrt(weights)
    total, own = np.zeros((q * k, q * k)), np.zeros((q * k, q))
    for rows in chunks(x.n_rows, q * k, max(2**16, 1024 * q * k)):
        spread = (columns[:, None, rows] * p[:, rows]).reshape(q * k, -1)
        total -= spread @ spread.T
        own += spread @ columns[:, rows].T
    level = np.arange(k)
    total.reshape(q, k, q, k)[:, level, :, level] += own.reshape(q, k, q).transpose(1, 0, 2)
    return total


def _sparse(x: Matrix, p: Floats, weights: Floats | None) -> Floats:
    """The same by pairs of levels, which leaves a wide factor sparse."""
    k, q = len(p), x.width + 1
    x = Matrix.side_by_side([x, Matrix.from_array(-np.ones((x.n_rows, 1)))]).take(slice(None))
    weighted = p if weights is None else p * weights
    total = np.empty((q, k, q, k))
    for i, j in combinations_with_replacement(range(k), 2):
        gram = x.gram(weighted[i] * (1 - p[i])) if i == j else -x.gram(weighted[i] * p[j])
        total[:, i, :, j] = total[:, j, :, i] = gram
    return total.reshape(q * k, q * k)
