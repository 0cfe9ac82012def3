"""Where adaptive quadrature puts its nodes.

Each row's Gauss-Hermite nodes are centred and scaled as its posterior is (Liu and Pierce 1994).
Rows with the same covariates and nearly the same posterior form a cell, and share nodes. An
answer's probabilities are then computed once for its cell.

Given the outer dimensions, blocks of items are independent, and each has at most one inner
dimension of its own. A bifactor model so needs two-dimensional integrals, however many specific
factors it has (Gibbons and Hedeker 1992).
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import special
from scipy.sparse import csr_array

from ordreg.latent.sem.measurement import FactorPosterior, Measurement
from ordreg.latent.sem.sample import Answers
from ordreg.numerics.arrays import Bools, Floats, Ints, chunks, sum_at

# The rows of a cell have log posterior deviations within this of each other, and modes within one
# posterior deviation.
_SPREAD_STEP = 0.25
_FARTHEST_NODE = 10.0  # posterior deviations
_BATCH = 2**21  # answers times nodes


@dataclass(frozen=True)
class Dimensions:
    """Which of the dimensions of z are outer, and each block's items and inner dimension."""

    outer: tuple[int, ...]
    blocks: tuple[tuple[tuple[int, ...], tuple[int, ...]], ...]

    @classmethod
    def of(cls, loads: Bools) -> "Dimensions":
        """From which item (p, d) loads on which. Those with the fewest items become inner."""
        taken, outer, blocks = np.zeros(len(loads), dtype=bool), [], []
        for k in np.argsort(loads.sum(axis=0), kind="stable").tolist():
            if (loads[:, k] & taken).any():
                outer.append(k)
            elif loads[:, k].any():
                blocks.append((tuple(np.flatnonzero(loads[:, k]).tolist()), (k,)))
                taken |= loads[:, k]
        rest = [] if taken.all() else [(tuple(np.flatnonzero(~taken).tolist()), ())]
        return cls(tuple(sorted(outer)), (*blocks, *rest))

    @property
    def depth(self) -> int:
        """The dimension of the integrals."""
        return len(self.outer) + 1

    def work(self, n_nodes: int) -> int:
        """The probabilities that a row needs, with so many nodes in each dimension."""
        count = len(_rule(n_nodes)[0])
        return sum(len(items) * count ** len(self.outer + inner) for items, inner in self.blocks)


class Bundle(NamedTuple):
    """Items of one block with one number of levels, and the distinct answers to them by cell."""

    items: Ints  # (J,)
    n_levels: int  # 0 for continuous items
    item: Ints  # (U,): each answer's, as a position in `items`
    cell: Ints  # (U,)
    value: np.ndarray  # (U,): its level or number
    answer: Ints  # (n, J): each row's; U where it is missing
    incidence: csr_array  # (n, U): the same


class ItemBlock(NamedTuple):
    """Items that share nodes. Those run over the outer grid, and within that over the inner one."""

    dimensions: tuple[int, ...]  # the outer ones, then the inner one if there is any
    grid: Floats  # (Q, 1 + k): a one, and the standard nodes
    basis: Floats  # (cells, q + k, 1 + k): from `grid` to the covariates and z
    inner_weights: Floats  # (inner nodes,): see `log_weights`
    bundles: list[Bundle]


class RowBatch(NamedTuple):
    """Some rows that are integrated together."""

    rows: Ints
    cell: Ints  # (n,)
    outer_log_weights: Floats  # (cells, outer nodes)
    blocks: list[ItemBlock]


def log_weights(basis: Floats, grid: Floats, standard: Floats, last: int) -> Floats:
    """(cells, nodes): the weights for a normal density in the `last` dimensions of a basis."""
    total = np.tile(standard, (len(basis), len(grid) // len(standard)))
    for k in range(-last, 0):
        total += np.log(basis[:, k, k, None]) - (basis[:, k] @ grid.T) ** 2 / 2
    return total


def place_nodes(
    measurement: Measurement,
    answers: Answers,
    at: FactorPosterior,
    dimensions: Dimensions,
    n_nodes: int,
) -> list[RowBatch]:
    """The rows in batches, each with the nodes that suit its rows' posteriors."""
    covariance = np.asarray(np.linalg.inv(at.precision), dtype=float)
    cell = _cells(answers.x, at.mode, np.sqrt(np.einsum("nii->ni", covariance)))
    order, found = np.argsort(cell, kind="stable"), []
    for part in chunks(len(order), dimensions.work(n_nodes), _BATCH):
        rows = order[part]
        own = cell[rows] - cell[rows[0]]
        x, mode, spread = (_cell_means(own, a[rows]) for a in (answers.x, at.mode, covariance))
        grid, standard = _grid(n_nodes, len(dimensions.outer))
        outer = _basis(x, mode, spread, dimensions.outer)
        blocks = [
            ItemBlock(
                dimensions.outer + inner,
                _grid(n_nodes, len(dimensions.outer + inner))[0],
                _basis(x, mode, spread, dimensions.outer + inner),
                _grid(n_nodes, len(inner))[1],
                list(_bundles(np.array(items), measurement.levels, answers.take(rows), own)),
            )
            for items, inner in dimensions.blocks
        ]
        weights = log_weights(outer, grid, standard, len(dimensions.outer))
        found.append(RowBatch(rows, own, weights, blocks))
    return found


def _cells(x: Floats, mode: Floats, deviation: Floats) -> Ints:
    spread = np.rint(np.log(deviation) / _SPREAD_STEP)
    cell = np.zeros(len(x), dtype=np.intp)
    for key in np.hstack([x, spread, np.rint(mode / np.exp(spread * _SPREAD_STEP))]).T:
        cell = pd.factorize(cell * len(x) + pd.factorize(key + 0.0)[0])[0]
    return cell


def _cell_means(cell: Ints, values: Floats) -> Floats:
    """For rows that are sorted by cell."""
    counts = sum_at(cell, None)
    starts = (np.cumsum(counts) - counts).astype(np.intp)
    return np.asarray((np.add.reduceat(values, starts).T / counts).T)


@cache
def _rule(n_nodes: int) -> tuple[Floats, Floats]:
    """Gauss-Hermite nodes, but for the far ones; and their log weights over the normal density."""
    nodes, weights = special.roots_hermitenorm(n_nodes)
    near = np.abs(nodes) < _FARTHEST_NODE
    return nodes[near], np.log(weights[near] / weights.sum()) + nodes[near] ** 2 / 2


def _grid(n_nodes: int, size: int) -> tuple[Floats, Floats]:
    """A product rule's nodes after a one, and their log weights over the normal density."""
    nodes, logs = _rule(n_nodes)
    which = np.indices([len(nodes)] * size).reshape(size, len(nodes) ** size).T
    return np.column_stack([np.ones(len(which)), nodes[which]]), logs[which].sum(axis=1)


def _basis(x: Floats, mode: Floats, covariance: Floats, dimensions: tuple[int, ...]) -> Floats:
    """The Cholesky factor is lower triangular, so all blocks have the same outer nodes."""
    own, n_covariates = np.array(dimensions, dtype=int), x.shape[1]
    basis = np.zeros((len(x), n_covariates + len(own), 1 + len(own)))
    basis[:, :, 0] = np.hstack([x, mode[:, own]])
    basis[:, n_covariates:, 1:] = np.linalg.cholesky(covariance[:, own[:, None], own])
    return basis


def _bundles(
    items: Ints, levels: tuple[int, ...], answers: Answers, cell: Ints
) -> Iterator[Bundle]:
    counts = np.array([levels[j] if j < len(levels) else 0 for j in items])
    for n_levels in np.unique(counts).tolist():
        own = items[counts == n_levels]
        cells: Ints
        value: np.ndarray
        if n_levels:
            seen = answers.codes[:, own] >= 0
            key = ((cell[:, None] * len(own) + np.arange(len(own))) * n_levels)[seen]
            key += answers.codes[:, own][seen]
            occurs = np.bincount(key) > 0
            distinct = (np.cumsum(occurs) - 1)[key]
            shape = cell[-1] + 1, len(own), n_levels
            cells, item, value = np.unravel_index(np.flatnonzero(occurs), shape)
        else:
            values = answers.values[:, own - len(levels)]
            seen = ~np.isnan(values)
            (row, item), value = np.nonzero(seen), values[seen]
            cells, distinct = cell[row], np.arange(len(row))
        answer = np.full(seen.shape, len(item))
        answer[seen] = distinct
        starts = np.concatenate([[0], np.cumsum(seen.sum(axis=1))])
        incidence = csr_array((np.ones(len(distinct)), distinct, starts), (len(cell), len(item)))
        yield Bundle(own, n_levels, item, cells, value, answer, incidence)
