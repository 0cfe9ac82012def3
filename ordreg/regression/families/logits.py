"""The multinomial likelihood, of which the adjacent-category and stereotype models are cases.

    log(P(Y = j) / P(Y = 0)) = score_j * x'beta + w'gamma_j + alpha_j

Arrays are (levels, rows). Logits include the baseline's, which is zero.
"""

from abc import abstractmethod
from itertools import combinations_with_replacement, pairwise

import numpy as np

from ordreg.numerics.arrays import Floats, Ints, add_up, chunks
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.numerics.threads import ordered_map
from ordreg.regression.families.all_cuts import AllCuts
from ordreg.regression.solving.blocks import Block, Sums

# Parameters. Fewer do not pay for threads, and with more the threads' products fill the memory.
_SHARED_SIZES = range(100, 1_500)


class LogitCuts(AllCuts):
    """A family whose logits are a fixed linear function of its cuts."""

    within_multinomial = True

    @abstractmethod
    def logits(self, cuts: Floats) -> Floats:
        """From cuts (K - 1, ...) to logits (K, ...)."""

    @abstractmethod
    def to_cuts(self, by_logit: Floats) -> Floats:
        """From derivatives in the logits (K, ...) to those in the cuts (K - 1, ...)."""

    def level_probabilities(self, cuts: Floats) -> Floats:
        return softmax(self.logits(cuts))[0]

    def log_probabilities(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        logits = self.logits(self.cuts(params, rows).T)
        return logits[y, np.arange(len(y))] - softmax(logits)[1]

    def mean_slopes(self, cuts: Floats, p: Floats, values: Floats) -> Floats:
        return self.to_cuts(mean_slopes(p, values))

    def gradient_sums(self, params: Floats, block: Block) -> Sums:
        return self.sums_and_probabilities(params, block)[:2]

    def sums_and_probabilities(self, params: Floats, block: Block) -> Sums:
        """A block's log-likelihood, its gradient, and the rows' probabilities."""
        value, residuals, p = first_order(self.logits(self.cuts(params, block.rows).T), block)
        gradient = self.total_gradient(params, block.rows, self.to_cuts(residuals))
        return np.asarray(value), gradient, p

    def cut_scores(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        residuals = -self.probabilities(params, rows).T
        residuals[y, np.arange(len(y))] += 1
        return self.to_cuts(residuals)


def softmax(logits: Floats) -> tuple[Floats, Floats]:
    """The probabilities (K, ...), and the log of each row's normalising sum."""
    # The baseline's logit is zero, so a sum cannot underflow, and only large logits need a shift.
    top = logits.max(axis=0) if logits.max(initial=0) > 30 else None
    p = np.exp(logits if top is None else logits - top)
    total = p.sum(axis=0)
    p *= 1 / total
    return p, np.log(total) if top is None else top + np.log(total)


def mean_slopes(p: Floats, values: Floats) -> Floats:
    """The derivatives in the logits of the mean, under p, of values that broadcast to p."""
    deviations = values - (p * values).sum(axis=0)
    # A second centring restores the digits that the first loses when some p is near 1.
    deviations -= np.einsum("j...,j...->...", p, deviations)
    deviations *= p
    return deviations


def block_terms(logits: Floats, block: Block) -> tuple[Floats, Floats, Floats]:
    """Each row's unweighted log-likelihood, its derivatives in the logits, and its p."""
    p, log_total = softmax(logits)
    log_p, residuals = -log_total, -p
    for level, (a, b) in enumerate(pairwise(block.edges.tolist())):
        log_p[..., a:b] += logits[level, ..., a:b]
        residuals[level, ..., a:b] += 1
    return log_p, residuals, p


def first_order(logits: Floats, block: Block) -> tuple[float, Floats, Floats]:
    """The block's log-likelihood, its rows' weighted derivatives in the logits, and their p."""
    with np.errstate(all="ignore"):
        log_p, residuals, p = block_terms(logits, block)
        if block.weights is not None:
            log_p *= block.weights
            residuals *= block.weights
        return float(log_p.sum()), residuals, p


def scored_information(
    x: Matrix, w: Matrix, scores: Floats, p: Floats, weights: Floats | None
) -> Floats:
    """The information in beta, then in gamma by column, and then in alpha."""
    by_level = level_information(w, p[1:], weights)
    if not x.width:
        return by_level
    deviations = scores[:, None] - scores @ p
    covariances = deviations * (p if weights is None else p * weights)  # of score and each level
    corner = x.gram(np.einsum("ji,ji->i", covariances, deviations))
    with_w = [x.transpose_dot((covariances[1:] * column).T) for column in w.toarray().T]
    border = np.hstack([*with_w, x.transpose_dot(covariances[1:].T)])
    return np.block([[corner, border], [border.T, by_level]])


def level_information(w: Matrix, p: Floats, weights: Floats | None) -> Floats:
    """The sum of (v v') kron (diag(p) - p p') for v = [w, 1], where p omits the baseline."""
    return (_dense_information if w.sparse is None else _sparse_information)(w, p, weights)


def _dense_information(x: Matrix, p: Floats, weights: Floats | None) -> Floats:
    """By one symmetric product for each stretch of rows."""
    k, q = len(p), x.width + 1
    columns = np.empty((q, x.n_rows))
    columns[:-1], columns[-1] = x.packed(), 1
    if weights is not None:
        columns *= np.sqrt(weights)

    def products(rows: slice) -> Sums:
        spread = (columns[:, None, rows] * p[:, rows]).reshape(q * k, -1)
        return spread @ spread.T, spread @ columns[:, rows].T

    stretches = list(chunks(x.n_rows, q * k, max(2**16, 1024 * q * k)))
    each = ordered_map if q * k in _SHARED_SIZES else map
    total, own = add_up(each(products, stretches))
    np.negative(total, out=total)
    level = np.arange(k)
    total.reshape(q, k, q, k)[:, level, :, level] += own.reshape(q, k, q).transpose(1, 0, 2)
    return total


def _sparse_information(x: Matrix, p: Floats, weights: Floats | None) -> Floats:
    """By pairs of levels, which leaves a wide factor sparse."""
    k, q = len(p), x.width + 1
    x = Matrix.side_by_side([x, Matrix.from_array(np.ones((x.n_rows, 1)))]).take(slice(None))
    weighted = p if weights is None else p * weights
    total = np.empty((q, k, q, k))
    pairs = list(combinations_with_replacement(range(k), 2))
    sizes = (weighted[i] * (1 - p[i] if i == j else p[j]) for i, j in pairs)
    for (i, j), gram in zip(pairs, x.grams(sizes), strict=True):
        total[:, i, :, j] = total[:, j, :, i] = gram if i == j else -gram
    return total.reshape(q * k, q * k)
