"""Fit any family to rows that stay in their partitions."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import add
from typing import Any

import numpy as np

from ordreg.data.distributed.partitions import Partitions, add_each, cluster_memory
from ordreg.errors import DataError, OrdregError
from ordreg.numerics.arrays import Floats, add_up
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.rows import Rows
from ordreg.regression.distributed.rows import FEW_PARTITIONS, Part, PartitionedSample
from ordreg.regression.distributed.start import start_by_stages
from ordreg.regression.families.base import Family, Shape
from ordreg.regression.fitted_rows import FittedRows
from ordreg.regression.maximum_likelihood import FamilyEstimate, checked_family, design_covariance
from ordreg.regression.solving.blocks import Block, Blocks, MemoryBlocks, Sums, Value
from ordreg.regression.solving.coordinates import Coordinates, F, G
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.solve import Solution, solve, solve_globally

MAX_SANDWICH_LEVELS = 1_000

# Workers spill from 60% of their limit, which the interpreter and the partition being read use too.
# Each pass would then write every block to disk as well as read it.
_KEPT_SHARE = 0.25
_ALIKE = 0.02  # the sum of the differences between two sets of levels' shares


@dataclass(frozen=True, eq=False)
class PartitionedEstimate(FamilyEstimate[F]):
    """What a summary needs of the rows is computed at the fit, so that it prints without them."""

    null_solution: Solution[F]
    crossed_rows: int
    partitioned: PartitionedSample | None  # not kept in a pickle

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "partitioned": None}

    @property
    def fitted_rows(self) -> FittedRows:
        if self.partitioned is None:
            raise OrdregError(
                "This reads the Dask frame again, and a pickled fit does not keep it. Use the "
                "original fit, or fit again."
            )
        return self.partitioned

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
    level_shares: Floats
    least_subsample = 500_000

    def map(self, function: Callable[[Block], Value]) -> Iterable[Value]:
        return self.partitions.total(partial(_Stored.map, function=function), add) or []

    def total(self, function: Callable[[Block], Sums]) -> Sums:
        sums = self.partitions.total(partial(_Stored.total, function=function), add_each)
        return tuple(sums or ())

    def changed(self, function: Callable[[Block], Block]) -> "PartitionedBlocks":
        changed = self.partitions.then(partial(_Stored.changed, function=function))
        return replace(self, partitions=changed)

    def thinned(self, stride: int) -> "PartitionedBlocks":
        """From a few partitions, which saves a pass, unless their levels differ from the rest's."""
        count = max(FEW_PARTITIONS, -(-len(self.partitions) // stride))
        if len(self.partitions) > 2 * count:
            few = self._thinned(self.partitions.some(count), stride)
            weights = few.level_weights()
            if np.abs(weights - self.level_shares * weights.sum()).sum() < _ALIKE * weights.sum():
                return few
        return self._thinned(self.partitions, stride)

    def _thinned(self, partitions: Partitions, stride: int) -> "PartitionedBlocks":
        own_stride = max(1, stride * len(partitions) // len(self.partitions))
        some = replace(self, partitions=partitions, n_rows=self.n_rows // stride)
        return some.changed(partial(Block.thinned, stride=own_stride)).kept()

    def stages(self) -> Iterator["PartitionedBlocks"]:
        return (replace(self, partitions=some) for some in self.partitions.stages(FEW_PARTITIONS))

    def kept(self, share: float = 1.0) -> "PartitionedBlocks":
        count = int(share * len(self.partitions))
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
    stored = sample.parts().then(partial(_store, coordinates))
    blocks = PartitionedBlocks(stored, description.n_rows, sample.level_weights / sample.weight)
    # A sparse factor stores about one value a row, however wide it is.
    width = 2 + sum(len(m.mean) + 2 * m.is_sparse.any() for m in sample.moments)
    share = min(1.0, _KEPT_SHARE * cluster_memory() / (8 * width * description.n_rows))
    likelihood = Likelihood(coordinates, blocks := blocks.kept(share), sample.level_weights)
    start = start_by_stages(likelihood, blocks.stages())
    solution = solve_globally(likelihood, start, names)
    crossed = partial(_crossed, family, coordinates.expand(solution.point))
    return PartitionedEstimate(
        description=description,
        in_memory=None,
        family=family,
        params=solution.params,
        covariance=_covariance(sample, solution),
        llf=solution.llf,
        n_params=coordinates.size,
        iterations=solution.iterations,
        solution=solution,
        null_solution=_fit_null(sample, family, blocks),
        crossed_rows=int(blocks.total(crossed)[0]) if description.shape.w else 0,
        partitioned=sample,
    )


def _store(coordinates: Coordinates, part: Part) -> _Stored:
    own = part.sample
    return _Stored(MemoryBlocks.of(coordinates, own.rows, own.y, own.design.weights).blocks)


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
    sample.check_size(n_params)


def _covariance(sample: PartitionedSample, solution: Solution) -> Covariance:
    if not sample.description.variance.reason:
        return solution.covariance()
    # The banded form for many levels keeps every row's scores, so the root is made in full.
    return design_covariance(sample, solution, solution.covariance(allow_banded=False))
