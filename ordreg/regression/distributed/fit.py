"""Fit a cumulative-link model to rows that stay in their partitions."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add

import numpy as np
import pandas as pd

from ordreg.data.distributed.partitions import Partitions, add_each, cluster_memory
from ordreg.data.frames import Frame
from ordreg.errors import DataError, OrdregError
from ordreg.numerics.arrays import Floats, chunks, sum_at
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.links import Link
from ordreg.numerics.matrix import Matrix
from ordreg.regression.distributed.census import add_groups, groups_of
from ordreg.regression.distributed.sample import Part, PartitionedSample
from ordreg.regression.families.base import Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.maximum_likelihood import (
    CumulativeEstimate,
    cumulative_model,
    parameter_names,
)
from ordreg.regression.solving.blocks import Block, Blocks, MemoryBlocks, Sums, Value, add_up
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Problem
from ordreg.regression.solving.solve import Solution, highest_peak, solve
from ordreg.sampling.sandwich import from_unit_sums, sandwich, unit_sums

MAX_SANDWICH_LEVELS = 1_000
MAX_GROUP_CELLS = 10**8  # clusters or strata x parameters

# Workers spill from 60% of their limit, which the interpreter and the partition being read use too.
# Each pass would then write every block to disk as well as read it.
_KEPT_SHARE = 0.25
_START_ROWS = 500_000
_LEAST_STRIDE = 8

Reading = Callable[[Frame], Part | None]


@dataclass(frozen=True, eq=False)
class PartitionedEstimate(CumulativeEstimate):
    """It holds no rows and no reference to a cluster, so what needs them is computed at the fit."""

    null: Solution  # of the model without predictors
    crossed_rows: int

    @cached_property
    def llnull(self) -> float:
        return self.null.llf

    @cached_property
    def null_thresholds(self) -> Floats:
        return self.null.params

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

    def map(self, function: Callable[[Block], Value]) -> Iterable[Value]:
        return self.partitions.total(partial(_Stored.map, function=function), add)

    def total(self, function: Callable[[Block], Sums]) -> Sums:
        return tuple(self.partitions.total(partial(_Stored.total, function=function), add_each))

    def changed(self, function: Callable[[Block], Block]) -> "PartitionedBlocks":
        changed = self.partitions.then(partial(_Stored.changed, function=function))
        return replace(self, partitions=changed)

    def kept(self, share: float = 1.0) -> "PartitionedBlocks":
        count = int(share * len(self.partitions.pieces))
        return replace(self, partitions=self.partitions.kept(count))


def fit_partitioned(sample: PartitionedSample, link: Link, thresholds: str) -> PartitionedEstimate:
    """Maximum likelihood. Each Newton step is one pass, in which partitions return their sums."""
    description = sample.description
    model, names = cumulative_model(description, link, thresholds), parameter_names(description)
    _refuse_large_sandwich(sample, len(names))
    coordinates = Coordinates.from_moments(model, *sample.moments, sample.mean_offset)
    read = partial(sample.reader.part, description.predictors)
    blocks = PartitionedBlocks(
        sample.frames.then(partial(_store, read, coordinates)), description.n_rows
    )
    # A sparse factor stores about one value a row, however wide it is.
    width = 2 + sum(len(m.mean) + 2 * m.is_sparse.any() for m in sample.moments)
    share = min(1.0, _KEPT_SHARE * cluster_memory() / (8 * width * description.n_rows))
    problem = Problem(coordinates, blocks := blocks.kept(share), sample.level_weights)
    solution = solve(problem, _start(coordinates, blocks, description.n_rows), names)
    solution = highest_peak(problem, solution)
    crossed = partial(_crossed, model, coordinates.expand(solution.point))
    return PartitionedEstimate(
        description=description,
        in_memory=None,
        family=model,
        params=solution.params,
        names=names,
        covariance=_covariance(sample, read, solution),
        llf=solution.llf,
        n_params=coordinates.size,
        iterations=solution.iterations,
        solution=solution,
        null=_fit_null(sample, coordinates, blocks),
        crossed_rows=int(blocks.total(crossed)[0]) if model.n_w else 0,
    )


def _store(read: Reading, coordinates: Coordinates, frame: Frame) -> _Stored | None:
    if (part := read(frame)) is None:
        return None
    return _Stored(MemoryBlocks.of(coordinates, part.rows, part.y, part.weighting.weights).blocks)


def _start(coordinates: Coordinates, blocks: PartitionedBlocks, n_rows: int) -> Floats | None:
    """The fit to a sample that the workers keep, which saves about half of the passes."""
    stride = n_rows // max(_START_ROWS, 40 * coordinates.size)
    if stride < _LEAST_STRIDE:
        return None
    some = blocks.changed(partial(Block.thinned, stride=stride)).kept()
    level_weights = np.sum(list(some.map(Block.level_weights)), axis=0)
    try:
        return (
            solve(Problem(coordinates, some, level_weights)).point if level_weights.all() else None
        )
    except OrdregError:  # a sample may be separated where the data are not
        return None


def _crossed(model: Cumulative, params: Floats, block: Block) -> Sums:
    return (np.array(model.crossed(params, block.rows), dtype=float),)


def _fit_null(sample: PartitionedSample, full: Coordinates, blocks: PartitionedBlocks) -> Solution:
    totals = sample.level_weights
    x, w, z = (m.select(np.zeros(len(m.is_sparse), dtype=bool)) for m in sample.moments)
    model = replace(full.model, n_x=0, n_w=0, n_z=0)
    coordinates = Coordinates.from_moments(model, x, w, z, sample.mean_offset)
    if sample.mean_offset is None:  # the rows of a level are then all alike
        levels = np.arange(len(totals))
        return solve(
            Problem.of(coordinates, Rows.parallel(Matrix.empty(len(totals))), levels, totals)
        )
    return solve(Problem(coordinates, blocks.changed(_without_columns), totals))


def _without_columns(block: Block) -> Block:
    return replace(block, rows=Rows.parallel(Matrix.empty(len(block.rows)), block.rows.offset))


def _refuse_large_sandwich(sample: PartitionedSample, n_params: int) -> None:
    description = sample.description
    reason, n_levels = description.options.sandwich_reason, len(description.levels)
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
    if not sample.description.options.sandwich_reason:
        return solution.covariance()
    # The banded form for many levels keeps every row's scores, so the root is made in full.
    root = solution.cholesky.backward(np.eye(solution.cholesky.size))
    bread, design = Covariance(solution.coordinates.directions(solution.point, root)), sample.design
    scorer = _Scorer(read, solution.coordinates.model, solution.params)
    if design.cluster is None:
        sizes = sum_at(*design.units())
        by_row = partial(scorer.row_sums, bread, sample.groups, sizes)
        meat, totals = sample.frames.total(by_row, add_each)
        return from_unit_sums(bread, meat, totals, sizes)
    # A cluster may span partitions, so its total is complete only after the last of them.
    totals = (
        sample.frames.total(scorer.cluster_totals, add_groups).reindex(sample.groups).to_numpy()
    )
    clusters = replace(design, frequency=None)
    return sandwich(bread, lambda rows: Matrix.from_array(totals[rows]), clusters)


@dataclass(frozen=True, eq=False)
class _Scorer:
    """A partition's share of the sandwich."""

    read: Reading
    model: Cumulative
    params: Floats

    def scores(self, part: Part, rows: slice) -> Matrix:
        return self.model.scores(self.params, part.rows.take(rows), part.y[rows])

    def row_sums(
        self, bread: Covariance, strata: pd.MultiIndex | None, sizes: Floats, frame: Frame
    ) -> tuple[Floats, Floats] | None:
        if (part := self.read(frame)) is None:
            return None
        weighting = part.weighting
        if strata is not None:
            codes, labels = groups_of(part.roles)
            position = strata.get_level_values(0).get_indexer(labels.get_level_values(0))
            weighting = replace(weighting, strata=position[codes])
        return unit_sums(bread, partial(self.scores, part), weighting, sizes)

    def cluster_totals(self, frame: Frame) -> pd.DataFrame | None:
        if (part := self.read(frame)) is None:
            return None
        (codes, labels), weights = groups_of(part.roles), part.weighting.weights
        totals = np.zeros((len(labels), len(self.params)))
        for rows in chunks(len(codes), len(self.params), max(2**19, totals.size // 4)):
            scores = self.scores(part, rows)
            scores = scores if weights is None else scores.times_rows(weights[rows])
            totals += scores.group_sums(codes[rows], len(labels)).toarray()
        return pd.DataFrame(totals, labels, copy=False)
