"""The baseline-category logit model on the natural scale.

    log(P(Y = j) / P(Y = 0)) = x'beta_j + alpha_j

Parameters run over the levels 1 to K - 1 within each column, and the intercepts come last.
"""

from dataclasses import dataclass

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.matrix import Matrix
from ordreg.regression.families.base import Family, Rows


@dataclass(frozen=True, eq=False)
class Multinomial(Family):
    """A number of levels. The columns are the rows' x."""

    n_levels: int

    def linear_predictor(self, params: Floats, rows: Rows) -> Floats:
        return self._logits(params, rows)[1:].T

    def probabilities(self, params: Floats, rows: Rows) -> Floats:
        return softmax(self._logits(params, rows))[0].T

    def log_likelihoods(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        """log P(Y = y) of each row, finite however small the probability."""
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
        """Each row's gradient (n, P) of its own one of the K - 1 linear predictors."""
        return logit_gradient(rows.x, np.eye(self.n_levels - 1)[which])

    def scores(self, params: Floats, rows: Rows, y: Ints) -> Matrix:
        """Each row's gradient (n, P) of its unweighted log-likelihood."""
        residuals = -self.probabilities(params, rows)
        residuals[np.arange(len(y)), y] += 1
        return logit_gradient(rows.x, residuals[:, 1:])

    def _logits(self, params: Floats, rows: Rows) -> Floats:
        table = params.reshape(-1, self.n_levels - 1)
        return level_logits(rows.x, table[:-1], table[-1])


def level_logits(x: Matrix, slopes: Floats, intercepts: Floats) -> Floats:
    """The logits (K, n), with zeros for the baseline. Each level's values lie together."""
    logits = np.zeros((len(intercepts) + 1, x.n_rows))
    products = slopes.T @ x.packed() if x.sparse is None else x.dot(slopes).T
    np.add(products, intercepts[:, None], out=logits[1:])
    return logits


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
