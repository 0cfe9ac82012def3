"""Fit any family to rows that stay in their partitions."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add

import numpy as np
import pandas as pd

from ordreg.data.distributed.partitions import Partitions, add_each, cluster_memory
from ordreg.data.frames import Frame
from ordreg.errors import DataError
from ordreg.numerics.arrays import Floats, add_up, chunks
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.distributed.census import add_groups, groups_of
from ordreg.regression.distributed.sample import PartitionedSample, PartitionRows
from ordreg.regression.families.base import Family, Shape
from ordreg.regression.maximum_likelihood import FamilyEstimate, checked_family
from ordreg.regression.solving.blocks import Block, Blocks, MemoryBlocks, Sums, Value
from ordreg.regression.solving.coordinates import Coordinates, F, G
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.solve import Solution, solve, solve_globally
from ordreg.sampling.design import Stage
from ordreg.sampling.few_clusters import BiasReduced
from ordreg.sampling.sandwich import (
    cluster_products,
    is_bias_reduced,
    sandwich,
    stage_meat,
    unit_sums,
    with_meat,
)

MAX_SANDWICH_LEVELS = 1_000
MAX_GROUP_CELLS = 10**8  # clusters or strata x parameters

# Workers spill from 60% of their limit, which the interpreter and the partition being read use too.
# Each pass would then write every block to disk as well as read it.
_KEPT_SHARE = 0.25

Reading = Callable[[Frame], PartitionRows | None]


@dataclass(frozen=True, eq=False)
class PartitionedEstimate(FamilyEstimate[F]):
    """It holds no rows and no reference to a cluster, so what needs them is computed at the fit."""

    null_solution: Solution[F]
    crossed_rows: int

    @cached_property
    def null(self) -> Solution[F]:
        return self.null_solution

    @cached_property
    def n_crossed(self) -> int:
        return self.crossed_rows


@dataclass(frozen=True, eq=False)
class _Stored:
    """One partition's blocks. They run in turn, since Dask has a thread for each core already."""

    blocks: tuple[Block, ...]

    def __sizeof__(self) -> int:
        """Dask schedules and spills by this."""
        return sum(8 * len(block.rows) * (block.rows.stored_width + 1) for block in self.blocks)

    def map(self, function: Callable[[Block], Value]) -> list[Value]:
        return [function(block) for block in self.blocks]

    def total(self, function: Callable[[Block], Sums]) -> Sums:
        return add_up(map(function, self.blocks))

    def changed(self, function: Callable[[Block], Block]) -> "_Stored":
        return _Stored(tuple(self.map(function)))


@dataclass(frozen=True, eq=False)
class PartitionedBlocks(Blocks):
    partitions: Partitions  # of `_Stored`
    n_rows: int
    least_subsample = 500_000

    def map(self, function: Callable[[Block], Value]) -> Iterable[Value]:
        return self.partitions.total(partial(_Stored.map, function=function), add)

    def total(self, function: Callable[[Block], Sums]) -> Sums:
        return tuple(self.partitions.total(partial(_Stored.total, function=function), add_each))

    def changed(self, function: Callable[[Block], Block]) -> "PartitionedBlocks":
        changed = self.partitions.then(partial(_Stored.changed, function=function))
        return replace(self, partitions=changed)

    def thinned(self, stride: int) -> "PartitionedBlocks":
        some = self.changed(partial(Block.thinned, stride=stride))
        return replace(some, n_rows=self.n_rows // stride).kept()

    def kept(self, share: float = 1.0) -> "PartitionedBlocks":
        count = int(share * len(self.partitions.pieces))
        return replace(self, partitions=self.partitions.kept(count))


def fit_partitioned(
    sample: PartitionedSample, make_family: Callable[[Shape], F]
) -> PartitionedEstimate[F]:
    """Maximum likelihood. Each Newton step is one pass, in which partitions return their sums."""
    description = sample.description
    family = checked_family(make_family, description)
    names = family.parameter_names(description.labels)
    _refuse_large_sandwich(sample, len(names))
    coordinates = Coordinates.from_moments(family, sample.moments, sample.mean_offset)
    read = partial(sample.reader.part, description.predictors)
    blocks = PartitionedBlocks(
        sample.frames.then(partial(_store, read, coordinates)), description.n_rows
    )
    # A sparse factor stores about one value a row, however wide it is.
    width = 2 + sum(len(m.mean) + 2 * m.is_sparse.any() for m in sample.moments)
    share = min(1.0, _KEPT_SHARE * cluster_memory() / (8 * width * description.n_rows))
    likelihood = Likelihood(coordinates, blocks := blocks.kept(share), sample.level_weights)
    solution = solve_globally(likelihood, None, names)
    crossed = partial(_crossed, family, coordinates.expand(solution.point))
    return PartitionedEstimate(
        description=description,
        in_memory=None,
        family=family,
        params=solution.params,
        covariance=_covariance(sample, read, solution),
        llf=solution.llf,
        n_params=coordinates.size,
        iterations=solution.iterations,
        solution=solution,
        null_solution=_fit_null(sample, family, blocks),
        crossed_rows=int(blocks.total(crossed)[0]) if description.shape.w else 0,
    )


def _store(read: Reading, coordinates: Coordinates, frame: Frame) -> _Stored | None:
    if (part := read(frame)) is None:
        return None
    return _Stored(MemoryBlocks.of(coordinates, part.rows, part.y, part.design.weights).blocks)


def _crossed(model: Family, params: Floats, block: Block) -> Sums:
    return (np.array(model.crossed(params, block.rows), dtype=float),)


def _fit_null(sample: PartitionedSample, family: G, blocks: PartitionedBlocks) -> Solution[G]:
    totals = sample.level_weights
    one_for_each_level = Rows.without_columns(len(totals))
    moments = list(map(Moments.of, one_for_each_level.matrices))
    null = family.reshaped(Shape(len(totals)))
    coordinates = Coordinates.from_moments(null, moments, sample.mean_offset)
    if sample.mean_offset is None:  # the rows of a level are then all alike
        return solve(Likelihood.of(coordinates, one_for_each_level, np.arange(len(totals)), totals))
    return solve(Likelihood(coordinates, blocks.changed(_without_columns), totals))


def _without_columns(block: Block) -> Block:
    return replace(block, rows=Rows.without_columns(len(block.rows), block.rows.offset))


def _refuse_large_sandwich(sample: PartitionedSample, n_params: int) -> None:
    description = sample.description
    reason, n_levels = description.variance.reason, len(description.levels)
    if reason and n_levels > MAX_SANDWICH_LEVELS:
        raise DataError(
            f"A fit to a Dask frame with {reason} takes at most {MAX_SANDWICH_LEVELS:,} levels, "
            f"and the response has {n_levels:,}. Merge levels with levels=, or round the response."
        )
    if sample.design.n_rows * n_params > MAX_GROUP_CELLS:
        raise DataError(
            f"{sample.design.n_rows:,} clusters or strata with {n_params:,} parameters are past "
            f"the limit for a Dask frame, {MAX_GROUP_CELLS:,} sums. Use larger groups."
        )


def _covariance(sample: PartitionedSample, read: Reading, solution: Solution) -> Covariance:
    if not sample.description.variance.reason:
        return solution.covariance()
    # The banded form for many levels keeps every row's scores, so the root is made in full.
    bread, design = solution.covariance(allow_banded=False), sample.design
    scorer = _Scorer(read, solution.coordinates.family, solution.params)
    stage = design.stages[0]
    if stage.unit is None:
        by_row = partial(scorer.row_sums, bread, sample.groups, stage)
        return with_meat(bread, stage_meat(stage, *sample.frames.total(by_row, add_each)))
    # A cluster may span partitions, so its sums are complete only after the last of them.
    if is_bias_reduced(design.variance, len(bread.root)):
        frame = sample.frames.total(partial(scorer.cluster_products, bread), add_groups)
        sums, rank = frame.reindex(sample.groups).to_numpy(), bread.root.shape[1]
        # A further stage without a correction only divides the clusters.
        sums = Matrix.from_array(sums).group_sums(stage.unit, len(stage.group)).toarray()
        return BiasReduced.of_clusters(
            bread, sums[:, :rank], sums[:, rank:].reshape(-1, rank, rank)
        )
    totals = (
        sample.frames.total(scorer.cluster_totals, add_groups).reindex(sample.groups).to_numpy()
    )
    return sandwich(bread, Matrix.from_array(totals).take, replace(design, frequency=None))


@dataclass(frozen=True, eq=False)
class _Scorer:
    """A partition's share of the sandwich."""

    read: Reading
    model: Family
    params: Floats

    def scores(self, part: PartitionRows, rows: slice) -> Matrix:
        return self.model.scores(self.params, part.rows.take(rows), part.y[rows])

    def outcomes(self, part: PartitionRows, rows: slice) -> Iterator[tuple[Matrix, Floats]]:
        return self.model.outcomes(self.params, part.rows.take(rows), part.y[rows])

    def row_sums(
        self, bread: Covariance, groups: pd.MultiIndex, stage: Stage, frame: Frame
    ) -> tuple[Floats, Floats] | None:
        """`stage` has a unit for each of `groups`, where the partition has one for each row."""
        if (part := self.read(frame)) is None:
            return None
        codes, labels = groups_of(part.roles, len(part.y))
        own = stage._replace(group=stage.group[groups.get_indexer(labels)][codes])
        return unit_sums(bread, partial(self.scores, part), part.design, own)

    def cluster_products(self, bread: Covariance, frame: Frame) -> pd.DataFrame | None:
        if (part := self.read(frame)) is None:
            return None
        codes, labels = groups_of(part.roles, len(part.y))
        scores, outcomes = partial(self.scores, part), partial(self.outcomes, part)
        totals, products = cluster_products(bread, scores, codes, part.design.frequency, outcomes)
        return pd.DataFrame(np.hstack([totals, products.reshape(len(labels), -1)]), labels)

    def cluster_totals(self, frame: Frame) -> pd.DataFrame | None:
        if (part := self.read(frame)) is None:
            return None
        (codes, labels), weights = groups_of(part.roles, len(part.y)), part.design.weights
        totals = np.zeros((len(labels), len(self.params)))
        for rows in chunks(len(codes), len(self.params), max(2**19, totals.size // 4)):
            scores = self.scores(part, rows)
            scores = scores if weights is None else scores.times_rows(weights[rows])
            totals += scores.group_sums(codes[rows], len(labels)).toarray()
        return pd.DataFrame(totals, labels, copy=False)
