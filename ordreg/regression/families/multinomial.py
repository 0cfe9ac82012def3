"""The baseline-category logit model on the natural scale.

    log(P(Y = j) / P(Y = 0)) = x'beta_j + alpha_j

Parameters run over the levels 1 to K - 1 within each column, and the intercepts come last.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations_with_replacement, pairwise
from typing import Self

import numpy as np
from scipy import sparse

from ordreg.core.roles import SLOPES, Role
from ordreg.errors import DataError, plural
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.families.base import Family, Shape, Wording, dense_sums
from ordreg.regression.families.layout import Layout
from ordreg.regression.families.response_model import Labels
from ordreg.regression.solving.blocks import Block, Sums

MAX_PARAMETERS = 2_000


@dataclass(frozen=True)
class Multinomial(Family):
    """A number of levels, and of columns of x."""

    n_levels: int
    n_columns: int

    constant_sign = 1

    @classmethod
    def shaped(cls, shape: Shape) -> Self:
        return cls(shape.n_levels, shape.x)

    def reshaped(self, shape: Shape) -> Self:
        return self.shaped(shape)

    @property
    def is_ordered(self) -> bool:
        return False

    @cached_property
    def layout(self) -> Layout:
        return Layout.of(self.n_columns, 0, 0, self.n_levels - 1, x_by_level=True)

    def parameter_names(self, labels: Labels) -> tuple[str, ...]:
        constant = "(Intercept)" if "Intercept" in labels.x else "Intercept"
        levels = self.predictor_names(labels)
        return tuple(f"{name} @ {level}" for name in (*labels.x, constant) for level in levels)

    def predictor_names(self, labels: Labels) -> tuple[str, ...]:
        return labels.levels[1:]

    @property
    def roles(self) -> dict[Role, int]:
        return {SLOPES: self.layout.n_coefficients, Role("Intercepts"): self.n_levels - 1}

    def wording(self, labels: Labels) -> Wording:
        baseline, reading = labels.levels[0], ""
        if self.n_columns:
            reading = (
                "A positive coefficient makes the level after @ likelier relative to the baseline, "
                f"{baseline}. Its exponential is the ratio of those odds."
            )
        facts = (("Baseline", baseline),)
        return Wording("Multinomial logit model", "multinomial", reading, facts=facts)

    def check_size(self) -> None:
        if self.layout.size > MAX_PARAMETERS:
            raise DataError(
                f"A multinomial model with {plural(self.n_columns, 'column')} and "
                f"{self.n_levels:,} levels has {self.layout.size:,} parameters; the limit is "
                f"{MAX_PARAMETERS:,}. Merge levels with levels=, or use fewer terms."
            )

    def linear_predictor(self, params: Floats, rows: Rows) -> Floats:
        return self._logits(params, rows)[1:].T

    def probabilities(self, params: Floats, rows: Rows) -> Floats:
        return softmax(self._logits(params, rows))[0].T

    def log_probabilities(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        logits = self._logits(params, rows)
        return logits[y, np.arange(len(y))] - softmax(logits)[1]

    def gradient(self, params: Floats, rows: Rows, cuts: Ints, weights: Floats) -> Matrix:
        p = self.probabilities(params, rows)
        # The quantity is the mean, under p, of a value for each level.
        steps = Matrix.from_entries(cuts, weights, self.n_levels).toarray()
        values = steps[:, ::-1].cumsum(axis=1)[:, ::-1]
        # Measured from the likeliest level, the deviations keep their digits when p is near 1.
        values = values - np.take_along_axis(values, p.argmax(axis=1)[:, None], axis=1)
        values -= np.einsum("ij,ij->i", p, values)[:, None]
        return logit_gradient(rows.x, (p * values)[:, 1:])

    def predictor_gradient(self, rows: Rows, which: Ints) -> Matrix:
        return logit_gradient(rows.x, np.eye(self.n_levels - 1)[which])

    def scores(self, params: Floats, rows: Rows, y: Ints) -> Matrix:
        residuals = -self.probabilities(params, rows)
        residuals[np.arange(len(y)), y] += 1
        return logit_gradient(rows.x, residuals[:, 1:])

    def start(self, level_weights: Floats) -> Floats:
        return np.log(level_weights[1:] / level_weights[0])

    def block_sums(self, params: Floats, block: Block) -> Sums:
        value, gradient, p = self._first_order(params, block)
        x = block.rows.x
        information = _dense_information if x.sparse is None else _sparse_information
        return dense_sums(float(value), gradient, information(x, p[1:], block.weights))

    @property
    def gradient_sums(self) -> Callable[[Floats, Block], Sums]:
        return lambda params, block: self._first_order(params, block)[:2]

    def margin_total(self, block: Block) -> Sums:
        """The margins are the logit of a row's own level less that of each other level."""
        own = np.arange(self.n_levels)[:, None] == block.levels()
        return (_sum_over_rows(block, self.n_levels * own - 1.0),)

    def violated_margins(self, direction: Floats, block: Block) -> list[sparse.csr_array]:
        logits, levels = self._logits(direction, block.rows), block.levels()
        margins = logits[levels, np.arange(len(levels))] - logits
        identity, found = np.eye(self.n_levels)[:, 1:], []
        for rival, margin in enumerate(margins):
            rows = block.worst_rows(margin)
            weights = identity[levels[rows]] - identity[rival]
            found.append(logit_gradient(block.rows.x.take(rows), weights).tosparse())
        return found

    def _logits(self, params: Floats, rows: Rows) -> Floats:
        """(K, n), with zeros for the baseline. Each level's values lie together."""
        (slopes, _, _, intercepts), x = self.layout.split(params), rows.x
        logits = np.zeros((self.n_levels, x.n_rows))
        products = slopes.T @ x.packed() if x.sparse is None else x.dot(slopes).T
        np.add(products, intercepts[:, None], out=logits[1:])
        return logits

    def _first_order(self, params: Floats, block: Block) -> Sums:
        """The block's log-likelihood, its gradient, and the rows' probabilities."""
        with np.errstate(all="ignore"):
            logits = self._logits(params, block.rows)
            p, log_total = softmax(logits)
            log_p, residuals = -log_total, -p
            for level, (a, b) in enumerate(pairwise(block.edges.tolist())):
                log_p[a:b] += logits[level, a:b]
                residuals[level, a:b] += 1
            if block.weights is not None:
                log_p *= block.weights
                residuals *= block.weights
            return np.asarray(log_p.sum()), _sum_over_rows(block, residuals), p


def softmax(logits: Floats) -> tuple[Floats, Floats]:
    """The probabilities (K, n), and the log of each row's normalising sum."""
    # The baseline's logit is zero, so a sum cannot underflow, and only large logits need a shift.
    top = logits.max(axis=0) if logits.max(initial=0) > 30 else None
    p = np.exp(logits if top is None else logits - top)
    total = p.sum(axis=0)
    p *= 1 / total
    return p, np.log(total) if top is None else top + np.log(total)


def logit_gradient(x: Matrix, weights: Floats) -> Matrix:
    """Each row's gradient (n, P) of the sum of its logits times weights (n, K - 1)."""
    (n, k), dense = weights.shape, x.packed()
    products = np.empty((len(dense) + 1, k, n))
    products[-1] = weights.T
    np.multiply(dense[:, None], products[-1], out=products[:-1])
    entries = x.sparse
    if entries is not None:
        row = np.arange(n).repeat(np.diff(entries.indptr))
        data = (entries.data[:, None] * weights[row]).ravel()
        columns = (k * entries.indices[:, None] + np.arange(k)).ravel()
        entries = type(entries)((data, columns, k * entries.indptr), (n, k * entries.shape[1]))
    is_sparse = np.append(x.is_sparse, False).repeat(k)
    return Matrix(n, products.reshape(k * len(products), n), entries, is_sparse)


def _sum_over_rows(block: Block, by_logit: Floats) -> Floats:
    """From derivatives (K, rows) in the logits to their total in the parameters."""
    return np.append(block.rows.x.transpose_dot(by_logit[1:].T), by_logit[1:].sum(axis=1))


def _dense_information(x: Matrix, p: Floats, weights: Floats | None) -> Floats:
    """The sum of (x x') kron (diag(p) - p p'), from one symmetric product a stretch of rows."""
    k, q = len(p), x.width + 1
    columns = np.empty((q, x.n_rows))
    columns[:-1], columns[-1] = x.packed(), 1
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


def _sparse_information(x: Matrix, p: Floats, weights: Floats | None) -> Floats:
    """The same by pairs of levels, which leaves a wide factor sparse."""
    k, q = len(p), x.width + 1
    x = Matrix.side_by_side([x, Matrix.from_array(np.ones((x.n_rows, 1)))]).take(slice(None))
    weighted = p if weights is None else p * weights
    total = np.empty((q, k, q, k))
    for i, j in combinations_with_replacement(range(k), 2):
        gram = x.gram(weighted[i] * (1 - p[i])) if i == j else -x.gram(weighted[i] * p[j])
        total[:, i, :, j] = total[:, j, :, i] = gram
    return total.reshape(q * k, q * k)
