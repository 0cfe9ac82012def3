"""The marginal likelihood of a `Measurement` at fixed nodes, with derivatives in its table.

The gradient is the posterior mean of the score given z. The information is the posterior mean of
the information given z, less the posterior covariance of that score (Louis 1982).
"""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from ordreg.latent.sem.measurement import Measurement, answer_terms
from ordreg.latent.sem.nodes import Bundle, ItemBlock, RowBatch, log_weights
from ordreg.numerics.arrays import Floats, Ints, chunks

_CACHED = 2**18  # scores at a time


class _AnswersAtNodes:
    """A bundle's distinct answers (U) at its block's nodes (Q), with W parameters to an item."""

    def __init__(self, measurement: Measurement, block: ItemBlock, bundle: Bundle) -> None:
        self.bundle, self.grid = bundle, block.grid
        n_own, first_loading = max(bundle.n_levels - 1, 0) or 2, measurement.n_covariates
        linear = [*range(first_loading), *(first_loading + k for k in block.dimensions)]
        columns = np.array([*range(n_own), *(measurement.n_own + k for k in linear)])
        self.places: Ints = bundle.items[:, None] * measurement.table.shape[1] + columns  # (J, W)
        # Each of an answer's two coordinates is parameters @ design @ grid + constant.
        every, basis = np.arange(len(bundle.item)), block.basis[bundle.cell]
        design = np.zeros((len(every), len(columns), 2, self.grid.shape[1]))
        constant = np.zeros((2, len(every), 1))
        if bundle.n_levels:
            design[:, n_own:] = -basis[:, :, None]
            for side, cut, far in ((0, bundle.value - 1, -np.inf), (1, bundle.value, np.inf)):
                is_finite = (cut >= 0) & (cut < n_own)
                design[every[is_finite], cut[is_finite], side, 0] = 1
                constant[side, ~is_finite] = far
        else:
            design[:, n_own:, 0], constant[0, :, 0] = basis, -bundle.value
            design[:, 0, 0, 0] = design[:, 1, 1, 0] = 1
        parameters = measurement.table.ravel()[self.places][bundle.item]
        one, other = np.einsum("uw,uwck->cuk", parameters, design) @ self.grid.T + constant
        self.design = design.reshape(len(every), len(columns), 2 * self.grid.shape[1])
        self.terms = answer_terms(measurement.link, bool(bundle.n_levels), one, other)

    def _by_item(self, values: Floats) -> Floats:
        count, shape = len(values), values.shape[1:]
        entries = np.ones(count), (self.bundle.item, np.arange(count))
        sums = csr_array(entries, (len(self.places), count))
        return np.asarray(sums @ values.reshape(count, np.prod(shape))).reshape(-1, *shape)

    def gradient(self, counts: Floats) -> Floats:
        """(J, W), from the expected count (U, Q) of each answer at each node."""
        moments = np.hstack([counts * slope @ self.grid for slope in self.terms.first])
        return self._by_item(np.einsum("uwk,uk->uw", self.design, moments))

    def hessian(self, counts: Floats) -> Floats:
        """(J, W, W), given z."""
        size = self.grid.shape[1]
        squares = (self.grid[:, :, None] * self.grid[:, None]).reshape(-1, size**2)
        aa, ab, bb = (
            (counts * part @ squares).reshape(-1, size, size) for part in self.terms.second
        )
        return self._by_item(
            self.design @ np.block([[aa, ab], [ab, bb]]) @ self.design.swapaxes(1, 2)
        )

    @cached_property
    def _scores(self) -> Floats:
        """((U + 1) * Q, W). The last answer is the missing one."""
        (count, width, _), (n_nodes, size) = self.design.shape, self.grid.shape
        slopes = np.stack(self.terms.first, axis=2)[..., None] * self.grid[:, None]
        scores = np.zeros((count + 1, n_nodes, width))
        slopes = slopes.reshape(count, n_nodes, 2 * size)
        np.matmul(slopes, self.design.swapaxes(1, 2), out=scores[:-1])
        return scores.reshape(-1, width)

    def scores(self, rows: slice) -> Floats:
        """(rows, Q, J * W), given z."""
        n_nodes = len(self.grid)
        where = self.bundle.answer[rows, None] * n_nodes + np.arange(n_nodes)[:, None]
        return self._scores.take(where, axis=0).reshape(len(where), n_nodes, -1)


class BatchIntegral:
    """A batch's rows at one point.

    Attributes:
        log_likelihood: Of each row.
        outer: The posterior (n, outer nodes).
        inner: Each block's posterior given the outer nodes: (n, outer nodes, inner nodes).
    """

    def __init__(self, measurement: Measurement, batch: RowBatch) -> None:
        self.batch, self.size = batch, measurement.table.size
        self.answers = [
            [_AnswersAtNodes(measurement, block, bundle) for bundle in block.bundles]
            for block in batch.blocks
        ]
        total, self.inner = batch.outer_log_weights[batch.cell], list[Floats]()
        for block, bundles in zip(batch.blocks, self.answers, strict=True):
            n_inner = int(len(block.inner_weights) > 1)
            logs = log_weights(block.basis, block.grid, block.inner_weights, n_inner)[batch.cell]
            for one in bundles:
                logs += one.bundle.incidence @ one.terms.log_p
            log_sum, posterior = _normalized(logs.reshape(*total.shape, -1))
            total += log_sum
            self.inner.append(posterior)
        self.log_likelihood, self.outer = _normalized(total)

    def _counts(self, weights: Floats) -> list[tuple[_AnswersAtNodes, Floats]]:
        found = []
        for bundles, inner in zip(self.answers, self.inner, strict=True):
            joint = (inner * (self.outer * weights[:, None])[..., None]).reshape(len(weights), -1)
            found += [(one, one.bundle.incidence.T @ joint) for one in bundles]
        return found

    def gradient(self, weights: Floats) -> Floats:
        gradient = np.zeros(self.size)
        for one, counts in self._counts(weights):
            gradient[one.places] = one.gradient(counts)
        return gradient

    @cached_property
    def _places(self) -> list[Ints]:
        return [np.concatenate([one.places.ravel() for one in own]) for own in self.answers]

    def _scores(self, block: int, rows: slice) -> tuple[Floats, Floats]:
        """A block's scores at all nodes (n, outer, inner, P), and their means over the inner."""
        each, inner = [one.scores(rows) for one in self.answers[block]], self.inner[block][rows]
        scores = each[0] if len(each) == 1 else np.concatenate(each, axis=2)
        scores = scores.reshape(*inner.shape, -1)
        return scores, (inner[:, :, None] @ scores)[:, :, 0]

    def _row_chunks(self) -> list[slice]:
        blocks = zip(self.batch.blocks, self._places, strict=True)
        width = max(len(block.grid) * len(places) for block, places in blocks)
        return list(chunks(len(self.outer), width, _CACHED))

    def row_scores(self) -> Floats:
        """(n, entries of the table): the gradient of each row's log-likelihood."""
        scores = np.zeros((len(self.outer), self.size))
        for rows in self._row_chunks():
            for block, places in enumerate(self._places):
                means = self._scores(block, rows)[1]
                scores[rows, places] = np.einsum("no,nop->np", self.outer[rows], means)
        return scores

    def information(self, weights: Floats) -> Floats:
        """The score's covariance is that within outer nodes, by block, plus that between them."""
        every = np.concatenate(self._places)
        within = [np.zeros((len(places),) * 2) for places in self._places]
        between = np.zeros((len(every),) * 2)
        for rows in self._row_chunks():
            outer, given_outer = self.outer[rows] * weights[rows, None], []
            for block, total in enumerate(within):
                scores, means = self._scores(block, rows)
                given_outer.append(means)
                if scores.shape[2] > 1:
                    total += _products(scores, outer[..., None] * self.inner[block][rows])
                    total -= _products(means.copy(), outer)
            if outer.shape[1] > 1:
                means = np.concatenate(given_outer, axis=2)
                between += _products(means - self.outer[rows, None] @ means, outer)
        information = np.zeros((self.size, self.size))
        information[np.ix_(every, every)] = -between
        for places, total in zip(self._places, within, strict=True):
            information[np.ix_(places, places)] -= total
        for one, counts in self._counts(weights):
            information[one.places[:, :, None], one.places[:, None]] -= one.hessian(counts)
        return information

    def moments(self, combinations: Floats) -> tuple[Floats, Floats]:
        """The posterior means and variances (n, m) of combinations (m, d) of z."""
        cell, n_outer = self.batch.cell, self.outer.shape[1]
        mean = np.zeros((*self.outer.shape, len(combinations), combinations.shape[1]))
        variance = np.ones((*self.outer.shape, combinations.shape[1]))  # where no item loads
        for block, inner in zip(self.batch.blocks, self.inner, strict=True):
            for back, k in enumerate(reversed(block.dimensions), start=1):
                z = (block.basis[:, -back] @ block.grid.T)[cell].reshape(len(cell), n_outer, -1)
                own = (inner * z).sum(axis=2)
                mean[..., k] = own[..., None] * combinations[:, k]
                variance[..., k] = (inner * (z - own[..., None]) ** 2).sum(axis=2)
        given_outer = mean.sum(axis=3)
        overall = np.einsum("no,nom->nm", self.outer, given_outer)
        spread = (given_outer - overall[:, None]) ** 2 + variance @ combinations.T**2
        return overall, np.einsum("no,nom->nm", self.outer, spread)


def _normalized(logs: Floats) -> tuple[Floats, Floats]:
    """The log of the sum of exponentials along the last axis, and each one's share in it."""
    top = logs.max(axis=-1, keepdims=True)
    shares = np.exp(logs - top)
    total = shares.sum(axis=-1, keepdims=True)
    shares /= total
    return (top + np.log(total))[..., 0], shares


def _products(values: Floats, weights: Floats) -> Floats:
    """The weighted cross-products along the last axis. `values` is overwritten."""
    values *= np.sqrt(weights)[..., None]
    flat = values.reshape(-1, values.shape[-1])
    return np.dot(flat.T, flat)
