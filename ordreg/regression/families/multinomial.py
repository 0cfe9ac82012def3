"""The baseline-category logit model on the natural scale.

    log(P(Y = j) / P(Y = 0)) = x'beta_j + alpha_j

Parameters run over the levels 1 to K - 1 within each column, and the intercepts come last.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from ordreg.core.roles import SLOPES, Role
from ordreg.errors import DataError, plural
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.nesting import express_in
from ordreg.numerics.rows import Rows
from ordreg.regression.families.base import Family, Shape, Wording, dense_sums
from ordreg.regression.families.layout import Layout
from ordreg.regression.families.logits import first_order, level_information, mean_slopes, softmax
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
    def arguments(self) -> dict[str, Any]:
        return {"family": "multinomial"}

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

    def contains(self, rows: Rows, smaller: Family, smaller_rows: Rows) -> bool:
        if not smaller.within_multinomial or smaller_rows.offset is not None:
            return False
        return express_in(rows.x, Matrix.side_by_side(smaller_rows.matrices)) is not None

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
        return logit_gradient(rows.x, mean_slopes(p.T, values.T)[1:].T)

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
        information = level_information(block.rows.x, p[1:], block.weights)
        return dense_sums(float(value), gradient, information)

    def gradient_sums(self, params: Floats, block: Block) -> Sums:
        return self._first_order(params, block)[:2]

    @property
    def has_costly_information(self) -> bool:
        return True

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
        value, residuals, p = first_order(self._logits(params, block.rows), block)
        return np.asarray(value), _sum_over_rows(block, residuals), p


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
