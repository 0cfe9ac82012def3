"""The sandwich covariance that weights, clusters and strata call for."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import add
from typing import NamedTuple

import numpy as np

from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.covariance import BandedCovariance, Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.threads import ordered_map
from ordreg.sampling import few_clusters
from ordreg.sampling.design import SamplingDesign, Stage
from ordreg.sampling.few_clusters import BiasReduced
from ordreg.sampling.variance import VarianceMethod

Scores = Callable[[slice], Matrix]
"""The unweighted gradient of each row's log-likelihood, for a stretch of rows."""
Outcomes = Callable[[slice], Iterable[tuple[Matrix, Floats]]]
"""For each possible response: the scores that a stretch of rows would have, and its probability."""


class Influence(NamedTuple):
    """How the rows move a fit's estimates: each by `bread` @ its score, times its weight."""

    bread: Covariance
    scores: Scores
    # For a model whose parameters include predicted random effects: their derivatives in those
    # estimates.
    jacobian: Floats | None = None


def sandwich(
    bread: Covariance, scores: Scores, design: SamplingDesign, outcomes: Outcomes | None = None
) -> Covariance:
    """V M V, where V is `bread` and M the covariance of the total score under the design.

    Without a design to allow for, it is V itself. Under replicate weights M comes from the
    replicates' total scores, which is the same as taking one Newton step for each.
    """
    if not design.variance.is_design_based:
        return bread
    if isinstance(bread, BandedCovariance):
        assert design.replicates is None
        parts = tuple(BandedMeat.of(bread, scores, design, stage) for stage in design.stages)
        return replace(bread, meat=StageMeats(parts))
    if design.replicates is not None:
        deviations = replicate_steps(bread, scores, design)
        return Covariance(deviations.T * np.sqrt(design.replicates.multipliers))
    if design.cluster is not None and is_bias_reduced(design.variance, len(bread.root)):
        sums = cluster_products(bread, scores, design.cluster, design.frequency, outcomes)
        return BiasReduced.of_clusters(bread, *sums)
    meats = [stage_meat(stage, *unit_sums(bread, scores, design, stage)) for stage in design.stages]
    return with_meat(bread, np.sum(meats, axis=0))


def total_variances(values: Scores, width: int, design: SamplingDesign) -> Floats:
    """The design-based variance of each column's weighted total, without their covariances."""
    by_stage = [stage_variances(s, *unit_squares(width, values, design, s)) for s in design.stages]
    return np.sum(by_stage, axis=0)


def unit_squares(
    width: int, values: Scores, design: SamplingDesign, stage: Stage
) -> tuple[Floats, Floats]:
    """As `unit_sums`, with each column's squares in the place of all cross-products."""
    repeats, n_groups = _repeats(design, stage), len(stage.sizes)
    squares, totals = np.zeros(width), np.zeros((n_groups, width))
    for units, part in _unit_scores(values, design, stage, width):
        group = stage.group[units]
        squares += (repeats[units] * stage.factor[group]) @ part.toarray() ** 2
        totals += part.times_rows(repeats[units]).group_sums(group, n_groups).toarray()
    return squares, totals


def stage_variances(stage: Stage, squares: Floats, totals: Floats) -> Floats:
    """The diagonal of `stage_meat`, from the `unit_squares` of all the stage's units."""
    return squares - stage.centring @ totals**2


def is_bias_reduced(variance: VarianceMethod, n_params: int) -> bool:
    return variance.few_clusters and n_params <= few_clusters.MAX_PARAMETERS


def replicate_steps(bread: Covariance, scores: Scores, design: SamplingDesign) -> Floats:
    """How far one Newton step moves the estimates under each replicate: (replicates, P)."""
    assert design.replicates is not None and design.weights is not None
    changes = np.zeros((bread.root.shape[1], len(design.replicates.names)))
    for rows in chunks(design.n_rows, sum(changes.shape)):
        added = design.replicates.weights[:, rows] - design.weights[rows]
        changes += (added @ scores(rows).dot(bread.root)).T
    return (bread.root @ changes).T


def cluster_products(
    bread: Covariance,
    scores: Scores,
    cluster: Ints,
    frequency: Floats | None,
    outcomes: Outcomes | None = None,
) -> tuple[Floats, Floats]:
    """Each cluster's sum of scores @ bread.root, and their expected cross-products.

    Without `outcomes`, the observed cross-products stand in, which vary more.
    """
    count, rank = int(cluster.max()) + 1, bread.root.shape[1]
    totals, products = np.zeros((count, rank)), np.zeros((count, rank, rank))
    for rows in chunks(len(cluster), rank):
        observed, own = scores(rows), cluster[rows]
        repeats = np.ones(len(own)) if frequency is None else frequency[rows]
        totals += observed.times_rows(repeats).group_sums(own, count).dot(bread.root)
        members = {code: np.flatnonzero(own == code) for code in np.unique(own)}
        for possible, chance in outcomes(rows) if outcomes else [(observed, np.ones(1))]:
            white = possible.dot(bread.root) * np.sqrt(chance * repeats)[:, None]
            white[~np.isfinite(white)] = 0  # a response that cannot occur
            for code, which in members.items():
                products[code] += white[which].T @ white[which]
    return totals, products


def unit_sums(
    bread: Covariance, scores: Scores, design: SamplingDesign, stage: Stage
) -> tuple[Floats, Floats]:
    """The weighted cross-products of the units' whitened scores, and their totals by group.

    The sums of different units add up.
    """
    repeats, n_groups, rank = _repeats(design, stage), len(stage.sizes), bread.root.shape[1]
    products, totals = np.zeros((rank, rank)), np.zeros((n_groups, rank))
    for units, part in _unit_scores(scores, design, stage, len(bread.root)):
        # Whitening first keeps the cross-products accurate whatever the columns' units.
        white, group = Matrix.from_array(part.dot(bread.root)), stage.group[units]
        products += white.gram(repeats[units] * stage.factor[group])
        if n_groups == 1:
            totals += white.transpose_dot(repeats[units])
        else:
            totals += white.times_rows(repeats[units]).group_sums(group, n_groups).toarray()
    return products, totals


def stage_meat(stage: Stage, products: Floats, totals: Floats) -> Floats:
    """A stage's part of the covariance of the total, from the `unit_sums` of all its units."""
    return products - (totals.T * stage.centring) @ totals


def with_meat(bread: Covariance, meat: Floats) -> Covariance:
    """The sandwich, given the covariance of the total of scores @ bread.root."""
    values, vectors = np.linalg.eigh(meat)
    values[values < 1e-13 * values.max()] = 0  # with few clusters, the rest is rounding error
    return Covariance(bread.root @ (vectors * np.sqrt(values)))


def _repeats(design: SamplingDesign, stage: Stage) -> Floats:
    """How many identical units each unit in use stands for."""
    if stage.unit is None and design.frequency is not None:
        return design.frequency
    return np.ones(len(stage.group))


def _unit_scores(
    scores: Scores, design: SamplingDesign, stage: Stage, width: int
) -> Iterator[tuple[slice, Matrix]]:
    """Weighted scores of one copy of each unit, a stretch of units at a time."""
    if stage.unit is None:
        for rows in chunks(design.n_rows, width):
            yield rows, _weighted(scores, rows, design.sampling_weights)
        return
    totals = unit_totals(scores, width, design.weights, stage.unit, len(stage.group))
    for units in chunks(len(totals), width):
        yield units, Matrix.from_array(totals[units])


def unit_totals(
    scores: Scores, width: int, weights: Floats | None, unit: Ints, count: int
) -> Floats:
    """The weighted sum of the scores of each of `count` units, given each row's `unit`."""

    def sums(rows: slice) -> Floats:
        return _weighted(scores, rows, weights).group_sums(unit[rows], count).toarray()

    stretches = list(chunks(len(unit), width, max(2**19, count * width // 4)))
    return reduce(add, ordered_map(sums, stretches))


def _weighted(scores: Scores, rows: slice, weights: Floats | None) -> Matrix:
    return scores(rows) if weights is None else scores(rows).times_rows(weights[rows])


@dataclass(frozen=True, eq=False)
class StageMeats:
    """M as the sum of its parts from each stage of sampling."""

    stages: tuple["BandedMeat", ...]

    def __call__(self, vectors: Floats) -> Floats:
        return reduce(add, (meat(vectors) for meat in self.stages))


@dataclass(frozen=True, eq=False)
class BandedMeat:
    """M as an operator, with the scores of the thresholds kept sparse."""

    dense: Floats  # (m, m + k): products of the whitened scores with all scores
    left: Matrix  # the thresholds' block is left' right
    right: Matrix | None  # None for the identity
    totals: Matrix  # (groups, m + k): each group's total times the root of its centring

    @classmethod
    def of(
        cls, bread: BandedCovariance, scores: Scores, design: SamplingDesign, stage: Stage
    ) -> "BandedMeat":
        (size, m), repeats = bread.root.shape, _repeats(design, stage)
        weights = design.sampling_weights if stage.unit is None else design.weights
        units = _weighted(scores, slice(None), weights)
        if stage.unit is not None:
            units = units.group_sums(stage.unit, len(stage.group))
        white, cuts = units.dot(bread.root), units.select(np.arange(size) >= m)
        both = Matrix.side_by_side([Matrix.from_array(white), cuts])
        factor = repeats * stage.factor[stage.group]
        totals = both.times_rows(repeats * np.sqrt(stage.centring)[stage.group])
        totals = totals.group_sums(stage.group, len(stage.sizes))
        dense = both.transpose_dot(white * factor[:, None]).T
        if stage.unit is not None:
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
