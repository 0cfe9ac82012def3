"""Rows in cache-sized blocks, each conditioned and sorted by level. Sums over blocks add up."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from itertools import pairwise
from operator import add
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from ordreg.numerics import ranges
from ordreg.numerics.arrays import Bools, Floats, Ints, add_up, sum_at
from ordreg.numerics.conditioning import spread_sample
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.numerics.threads import FEWEST_SHARED, ordered_map

if TYPE_CHECKING:
    from ordreg.regression.solving.coordinates import Coordinates

Value = TypeVar("Value")
Sums = tuple[Floats, ...]

_FEW_LEVELS = 40
_LONG_LEVEL = 2_000  # rows
_VIOLATION = 1e-9
_BLOCK_ROWS = 2**15
_LEAST_ROWS = 2_500
_BLOCK_PRODUCTS = 2**31  # of two dense columns' values


@dataclass(frozen=True, eq=False)
class Block:
    """Conditioned rows in order of level. Level j has the rows edges[j]:edges[j + 1].

    Where responses are censored, that level is the first of a row's range, which runs to `last`.
    """

    rows: Rows
    weights: Floats | None
    counts: Ints
    edges: Ints
    positions: Ints | None = None  # of its rows in the sample
    last: Ints | None = None

    @classmethod
    def joined(cls, blocks: Sequence["Block"]) -> "Block":
        """One block with the rows of all."""
        order = np.concatenate([block.levels() for block in blocks]).argsort(kind="stable")
        weights = [block.weights for block in blocks if block.weights is not None]
        lasts = [block.last for block in blocks if block.last is not None]
        counts = np.sum([block.counts for block in blocks], axis=0)
        return cls(
            Rows.stacked([block.rows for block in blocks]).take(order),
            np.concatenate(weights)[order] if weights else None,
            counts,
            np.append(0, counts.cumsum()),
            last=np.concatenate(lasts)[order] if lasts else None,
        )

    def _take(self, rows: Ints, weights: Floats | None) -> "Block":
        """Some rows, in order, with these weights."""
        edges, last = rows.searchsorted(self.edges), None if self.last is None else self.last[rows]
        return Block(self.rows.take(rows), weights, np.diff(edges), edges, last=last)

    def thinned(self, stride: int) -> "Block":
        """One row from each run of about `stride`."""
        rows = spread_sample(len(self.rows), max(1, round(len(self.rows) / stride)))
        return self._take(rows, None if self.weights is None else self.weights[rows])

    def reweighted(self, weights: Floats) -> "Block":
        """With new weights for all rows of the sample. Rows without weight are left out."""
        own = weights[self.positions]
        if own.all():
            return replace(self, weights=own)
        kept = np.flatnonzero(own > 0)
        return self._take(kept, None if (own[kept] == 1).all() else own[kept])

    def with_levels(self, present: Bools) -> "Block":
        """Without some levels, which must be no row's only ones."""
        counts, last = self.counts[present], None
        if self.last is not None:
            first, last = ranges.among(present, self.levels(), self.last)
            counts = np.bincount(first, minlength=len(counts))
        return replace(self, counts=counts, edges=np.append(0, counts.cumsum()), last=last)

    def worst_rows(self, margin: Floats) -> Ints:
        """The rows with the most negative margins: overall, by level and by wide factor."""
        bad = np.flatnonzero(margin < -_VIOLATION)
        bad = bad[np.argsort(margin[bad])]
        keys = (self.levels(), self._sparse_groups())
        worst = [bad[np.unique(key[bad], return_index=True)[1]] for key in keys]
        return np.unique(np.concatenate([bad[: 2 * self.rows.stored_width], *worst]))

    def _sparse_groups(self) -> Ints:
        """A number that tells apart the rows of different levels of a wide factor."""
        group = np.zeros(len(self.rows), dtype=int)
        for entries in (self.rows.x.sparse, self.rows.w.sparse):
            if entries is not None:
                group = group * (entries.shape[1] + 1)
                group += (entries != 0) @ np.arange(1, entries.shape[1] + 1)
        return group

    def level_weights(self) -> Floats:
        """A range's weight is shared among those of its levels that can have mass."""
        if self.last is not None:
            possible = ranges.possible_levels(self.levels(), self.last, len(self.counts))
            return ranges.shared_out(possible, self.levels(), self.last, self.weights)
        return (
            self.counts.astype(float) if self.weights is None else self.sum_by_level(self.weights)
        )

    def level_moments(self) -> Sums:
        """The weighted sums of x within each level, and its weighted cross-products."""
        weights = np.ones(len(self.rows)) if self.weights is None else self.weights
        return self.dot_by_level(weights[None], self.rows.x)[0], self.rows.x.gram(weights)

    def spread(self, by_level: Floats) -> Floats:
        """One value a level (last axis), as one a row."""
        if len(self.rows) < _LONG_LEVEL * len(self.counts):
            return by_level.repeat(self.counts, axis=-1)
        # Filling long runs is several times quicker than repeat, and lets other threads run.
        by_row = np.empty((*by_level.shape[:-1], len(self.rows)), by_level.dtype)
        for level, (a, b) in enumerate(pairwise(self.edges.tolist())):
            by_row[..., a:b] = by_level[..., level, None]
        return by_row

    def levels(self) -> Ints:
        """Each row's level."""
        return np.arange(len(self.counts)).repeat(self.counts)

    @property
    def reach_top(self) -> slice | Bools:
        """The rows with no threshold above them."""
        return (
            slice(self.edges[-2], None) if self.last is None else self.last == len(self.counts) - 1
        )

    def sum_by_end(self, values: Floats) -> Floats:
        """As `sum_by_level`, but values[0], which are for the upper cut, go to the last level."""
        sums = self.sum_by_level(values)
        if self.last is not None:
            sums[0] = sum_at(self.last, values[0], len(self.counts))
        return sums

    def dot_by_end(self, vectors: Floats, matrix: Matrix) -> Floats:
        """As `dot_by_level`, with the same difference."""
        sums = self.dot_by_level(vectors, matrix)
        if self.last is not None:
            upper = matrix.times_rows(vectors[0]).group_sums(self.last, len(self.counts))
            sums[0] = upper.toarray().T
        return sums

    @cached_property
    def _has_every_level(self) -> bool:
        return bool(self.counts.all())

    def sum_by_level(self, values: Floats) -> Floats:
        """Sum (..., rows) within levels: (..., K)."""
        if self._has_every_level:
            return np.add.reduceat(values, self.edges[:-1], axis=-1)
        sums = np.zeros((*values.shape[:-1], len(self.counts)))
        present = np.flatnonzero(self.counts)
        sums[..., present] = np.add.reduceat(values, self.edges[present], axis=-1)
        return sums

    def dot_by_level(self, vectors: Floats, matrix: Matrix) -> Floats:
        """vectors (v, rows) @ matrix within each level: (v, width, K)."""
        dense, n_levels = matrix.packed(), len(self.counts)
        if n_levels <= _FEW_LEVELS:
            sums = np.empty((n_levels, len(vectors), len(dense), 1))
            for out, (a, b) in zip(sums, pairwise(self.edges.tolist()), strict=True):
                # A product for each vector is quicker than one product with so few columns.
                np.matmul(dense[:, a:b], vectors[:, a:b, None], out=out)
            sums = sums[..., 0].transpose(1, 2, 0)
        else:
            sums = np.array([self.sum_by_level(dense * vector) for vector in vectors])
        if (entries := matrix.sparse) is None:
            return sums
        row = np.arange(matrix.n_rows).repeat(np.diff(entries.indptr))
        place = entries.indices.astype(np.intp) * n_levels + self.levels()[row]
        size = entries.shape[1] * n_levels
        wide = [sum_at(place, entries.data * vector[row], size) for vector in vectors]
        return np.array(
            [matrix.merge(a, b.reshape(-1, n_levels)) for a, b in zip(sums, wide, strict=True)]
        )


class Blocks(ABC):
    """All the rows of a fit, wherever they are kept."""

    n_rows: int
    least_subsample = 2_000  # rows; a pass over fewer would be no quicker

    @property
    def is_plain(self) -> bool:
        """Whether the rows are in memory, with one level each and no offset."""
        return False

    @abstractmethod
    def changed(self, function: Callable[[Block], Block]) -> "Blocks":
        """The blocks that a function makes of these."""

    def thinned(self, stride: int) -> "Blocks":
        """One row from each run of about `stride`, ready for repeated passes."""
        return self.gathered(stride)

    def gathered(self, stride: int) -> "MemoryBlocks":
        """One row from each run of about `stride`, in one block in this process."""
        block = Block.joined(list(self.map(partial(Block.thinned, stride=stride))))
        return MemoryBlocks((block,), len(block.rows))

    @abstractmethod
    def map(self, function: Callable[[Block], Value]) -> Iterable[Value]:
        """The function's value on each block, in a fixed order."""

    def level_weights(self) -> Floats:
        """The total weight of each level."""
        return np.sum(list(self.map(Block.level_weights)), axis=0)

    def start_weights(self, level_weights: Floats) -> Floats:
        """The levels' weights in the distribution that a climb starts from."""
        return level_weights

    def total(self, function: Callable[[Block], Sums]) -> Sums:
        """The sum over blocks of each array that the function returns."""
        return add_up(self.map(function))


@dataclass(frozen=True, eq=False)
class MemoryBlocks(Blocks):
    blocks: tuple[Block, ...]
    n_rows: int

    @classmethod
    def of(
        cls, coordinates: "Coordinates", rows: Rows, y: Ints, weights: Floats | None
    ) -> "MemoryBlocks":
        """Sort within blocks, not across them, so that the data are read once and in order.

        Censored responses (n, 2) stay in one block, since all rows decide which levels count.
        """
        n_levels = coordinates.family.n_levels
        width = rows.x.width + rows.w.width + rows.z.width
        # A block's sums cost levels x width and width x width, which its rows must outweigh.
        size = max(_BLOCK_ROWS, 4 * n_levels, min(width**2 // 2, 2**27 // (rows.stored_width + 16)))
        # Hundreds of dense columns outweigh them much sooner, and more blocks let threads share.
        n_dense = len(rows.x.dense)
        size = min(size, max(_LEAST_ROWS, 4 * n_levels, _BLOCK_PRODUCTS // max(n_dense, 1) ** 2))
        size = min(size, coordinates.family.most_block_rows or size)
        count, last = -(-len(y) // size), None
        if y.ndim == 2:
            count, (y, last) = 1, ranges.first_and_last(y)
        narrow = np.min_scalar_type(n_levels)  # NumPy's stable sort is a radix sort up to 16 bits
        # One large allocation gets huge pages, which are several times quicker to touch first.
        storage = np.empty(n_dense * len(y))

        def build(index: int) -> Block:
            start, stop = len(y) * index // count, len(y) * (index + 1) // count
            order = start + y[start:stop].astype(narrow).argsort(kind="stable")
            counts = np.bincount(y[start:stop], minlength=n_levels)
            edges = np.concatenate([[0], counts.cumsum()])
            block_weights = None if weights is None else weights[order]
            out = storage[n_dense * start : n_dense * stop].reshape(n_dense, stop - start)
            conditioned = coordinates.condition(rows, order, out)
            own_last = None if last is None else last[order]
            return Block(conditioned, block_weights, counts, edges, order, own_last)

        return cls(tuple(ordered_map(build, range(count))), len(y))

    @property
    def is_plain(self) -> bool:
        return self.blocks[0].last is None and self.blocks[0].rows.offset is None

    def map(self, function: Callable[[Block], Value]) -> Iterable[Value]:
        return ordered_map(function, self.blocks)

    def thinned(self, stride: int) -> "MemoryBlocks":
        """A long subsample has blocks of its own, which stay in the cache and share the threads."""
        count = len(self.blocks)
        n_groups = math.ceil(2 * count / stride)
        if n_groups < FEWEST_SHARED:
            return self.gathered(stride)

        def build(index: int) -> Block:
            group = self.blocks[count * index // n_groups : count * (index + 1) // n_groups]
            return Block.joined([block.thinned(stride) for block in group])

        blocks = tuple(ordered_map(build, range(n_groups)))
        return MemoryBlocks(blocks, sum(len(block.rows) for block in blocks))

    def level_weights(self) -> Floats:
        """The same totals, summed in one thread because they are so little work."""
        return reduce(add, map(Block.level_weights, self.blocks))

    def start_weights(self, level_weights: Floats) -> Floats:
        """Few of the levels that ranges allow end up with mass, so start from the fewest."""
        block = self.blocks[0]
        if block.last is None:
            return level_weights
        fewest = ranges.fewest_levels(block.levels(), block.last, len(level_weights))
        return ranges.shared_out(fewest, block.levels(), block.last, block.weights)

    def changed(self, function: Callable[[Block], Block]) -> "MemoryBlocks":
        blocks = tuple(block for block in self.map(function) if len(block.rows))
        return MemoryBlocks(blocks, sum(len(block.rows) for block in blocks))
