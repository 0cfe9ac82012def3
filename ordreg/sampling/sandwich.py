"""The sandwich covariance that weights, clusters and strata call for."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ordreg.numerics.arrays import Floats, chunks, sum_at
from ordreg.numerics.covariance import BandedCovariance, Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.sampling.design import SamplingDesign

Scores = Callable[[slice], Matrix]
"""The unweighted gradient of each row's log-likelihood, for a stretch of rows."""


def sandwich(bread: Covariance, scores: Scores, design: SamplingDesign) -> Covariance:
    """V M V, where V is `bread` and M the covariance of the total score under the design.

    M sums G / (G - 1) times the centred cross-products of the G units' scores in each stratum.
    Without a design to allow for, it is V itself.
    """
    if not design.variance.is_design_based:
        return bread
    if isinstance(bread, BandedCovariance):
        return replace(bread, meat=_BandedMeat.of(bread, scores, design))
    sizes = sum_at(*design.units())
    return from_unit_sums(bread, *unit_sums(bread, scores, design, sizes), sizes)


def unit_sums(
    bread: Covariance, scores: Scores, design: SamplingDesign, sizes: Floats
) -> tuple[Floats, Floats]:
    """Cross-products of the units' whitened scores, and their totals by stratum.

    `sizes` counts each stratum's units in all the data. The sums of different units add up.
    """
    strata, repeats = design.units()
    factor = sizes / (sizes - 1)
    rank = bread.root.shape[1]
    meat, totals = np.zeros((rank, rank)), np.zeros((len(sizes), rank))
    for units, part in _unit_scores(scores, design, len(bread.root)):
        # Whitening first keeps the cross-products accurate whatever the columns' units.
        white = Matrix.from_array(part.dot(bread.root))
        meat += white.gram(repeats[units] * factor[strata[units]])
        if len(sizes) == 1:
            totals += white.transpose_dot(repeats[units])
        else:
            totals += (
                white.times_rows(repeats[units]).group_sums(strata[units], len(sizes)).toarray()
            )
    return meat, totals


def from_unit_sums(bread: Covariance, meat: Floats, totals: Floats, sizes: Floats) -> Covariance:
    """The sandwich, from the `unit_sums` of all units."""
    return with_meat(bread, meat - (totals.T / (sizes - 1)) @ totals)


def with_meat(bread: Covariance, meat: Floats) -> Covariance:
    """The sandwich, given the covariance of the total of scores @ bread.root."""
    values, vectors = np.linalg.eigh(meat)
    values[values < 1e-13 * values.max()] = 0  # with few clusters, the rest is rounding error
    return Covariance(bread.root @ (vectors * np.sqrt(values)))


def _unit_scores(
    scores: Scores, design: SamplingDesign, width: int
) -> Iterator[tuple[slice, Matrix]]:
    """Weighted scores of one copy of each unit, a stretch of units at a time."""
    cluster, count = design.cluster, design.n_clusters or 0
    if cluster is None:
        for rows in chunks(design.n_rows, width):
            yield rows, _weighted(scores, rows, design.sampling_weights)
        return
    totals = np.zeros((count, width))
    for rows in chunks(design.n_rows, width, max(2**19, count * width // 4)):
        totals += _weighted(scores, rows, design.weights).group_sums(cluster[rows], count).toarray()
    for units in chunks(count, width):
        yield units, Matrix.from_array(totals[units])


def _weighted(scores: Scores, rows: slice, weights: Floats | None) -> Matrix:
    return scores(rows) if weights is None else scores(rows).times_rows(weights[rows])


@dataclass(frozen=True, eq=False)
class _BandedMeat:
    """M as an operator, with the scores of the thresholds kept sparse."""

    dense: Floats  # (m, m + k): products of the whitened scores with all scores
    left: Matrix  # the thresholds' block is left' right
    right: Matrix | None  # None for the identity
    totals: Matrix  # (strata, m + k): each stratum's total over the root of G - 1

    @classmethod
    def of(cls, bread: BandedCovariance, scores: Scores, design: SamplingDesign) -> "_BandedMeat":
        size, m = bread.root.shape
        strata, repeats = design.units()
        sizes = sum_at(strata, repeats)
        weights = design.sampling_weights if design.cluster is None else design.weights
        units = _weighted(scores, slice(None), weights)
        if design.cluster is not None:
            units = units.group_sums(design.cluster, len(strata))
        white, cuts = units.dot(bread.root), units.select(np.arange(size) >= m)
        both = Matrix.side_by_side([Matrix.from_array(white), cuts])
        factor = repeats * (sizes / (sizes - 1))[strata]
        totals = both.times_rows(repeats / np.sqrt(sizes - 1)[strata]).group_sums(
            strata, len(sizes)
        )
        dense = both.transpose_dot(white * factor[:, None]).T
        if design.cluster is not None:
            return cls(dense, cuts.times_rows(factor), cuts, totals)
        # A row touches two thresholds, so this product is tridiagonal and smaller than its factors.
        product = (cuts.times_rows(factor).tosparse().T @ cuts.tosparse()).tocsr()
        return cls(dense, Matrix(size - m, (), product, cuts.is_sparse), None, totals)

    def __call__(self, vectors: Floats) -> Floats:
        m = len(self.dense)
        tail = vectors[m:] if self.right is None else self.right.dot(vectors[m:])
        lower = self.dense[:, m:].T @ vectors[:m] + self.left.transpose_dot(tail)
        centring = self.totals.transpose_dot(self.totals.dot(vectors))
        return np.concatenate([self.dense @ vectors, lower]) - centring
