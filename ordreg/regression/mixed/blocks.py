"""The rows of a mixed model in cache-sized blocks that share no group.

Groupings that lie one inside the next form a chain. They are its levels, in the multilevel sense,
and its innermost groups are called cells. Any other groupings are crossed with the chain, and then
all rows make one block.

A block has one standard normal variable for each effect of each group. Its effects are numbered
down the chain, outermost first, and then through the crossed groupings.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, TypeVar

import numpy as np
from scipy.sparse import csc_array, csr_array

from ordreg.numerics.arrays import Floats, Ints, is_nested, sum_at
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.numerics.threads import ordered_map
from ordreg.regression.families.location import LocationFamily
from ordreg.regression.mixed.coordinates import MixedCoordinates
from ordreg.regression.mixed.random_terms import Grouping
from ordreg.regression.solving.blocks import Block

Sparse = TypeVar("Sparse", csr_array, csc_array)


class Grouped(NamedTuple):
    """Responses in groups. Levels and groups are numbered from 0, without gaps."""

    y: Ints
    groups: Ints  # (groupings, n)
    weights: Floats | None  # of each row, inside its groups
    group_weights: Floats | None  # (groupings, n): of each row's group, times those around that

    @property
    def n_groups(self) -> Ints:
        return self.groups.max(axis=1) + 1

    def take(self, rows: Ints) -> "Grouped":
        groups = [_without_gaps(codes[rows]) for codes in self.groups]
        return Grouped(
            self.y[rows],
            np.array(groups),
            None if self.weights is None else self.weights[rows],
            None if self.group_weights is None else self.group_weights[:, rows],
        )

    def times(self, factors: Floats) -> "Grouped":
        """With the weights of whole independent units multiplied by each of their rows' factor."""
        weights = np.ones(self.groups.shape) if self.group_weights is None else self.group_weights
        return self._replace(group_weights=weights * factors)


def _without_gaps(codes: Ints) -> Ints:
    codes = codes - codes.min()
    return (np.cumsum(np.bincount(codes) > 0) - 1)[codes]


class Nesting(NamedTuple):
    """Which groupings form the chain, from the outermost inward, and which are crossed with it."""

    chain: tuple[int, ...]
    crossed: tuple[int, ...]

    @classmethod
    def of(cls, groupings: Sequence[Grouping], groups: Ints) -> "Nesting":
        """The chain that leaves the fewest crossed effects, since those need dense algebra."""
        counts = groups.max(axis=1) + 1
        finest_first = np.argsort(-counts, kind="stable").tolist()

        def from_innermost(first: int) -> "Nesting":
            chain = [first]
            for other in finest_first:
                if other not in chain and is_nested(groups[chain[0]], groups[other]):
                    chain.insert(0, other)
            return cls(tuple(chain), tuple(k for k in finest_first if k not in chain))

        candidates = map(from_innermost, finest_first)
        return min(candidates, key=lambda nesting: nesting.n_crossed(groupings, counts))

    def n_crossed(self, groupings: Sequence[Grouping], n_groups: Ints) -> int:
        """The number of variables outside the chain."""
        return sum(int(n_groups[k]) * len(groupings[k].effects) for k in self.crossed)


class Level(NamedTuple):
    """One grouping of the chain."""

    effects: range
    of_cell: Ints  # each cell's group
    first_cell: Ints  # of each group
    weights: Floats  # of each group
    parent: Ints | None  # each group's own group in the level before
    to_parent: csr_array | None  # sums groups into those, by their weights within them


@dataclass(frozen=True, eq=False)
class GroupBlock:
    """Rows in order of their response, with their groups."""

    family: LocationFamily
    block: Block
    order: Ints  # of the model's effects in the block's
    entries: tuple[Ints, Ints]  # the places of the Cholesky factor's parameters, in that order
    columns: Floats  # (effects, rows), conditioned
    variables: Ints  # (effects, rows): the variable that each column multiplies
    cell: Ints  # of each row
    levels: tuple[Level, ...]
    row_weights: Floats  # those of the rows' cells
    variable_weights: Floats
    modes: Floats  # where the last search for the variables' mode ended, and the next one starts

    @property
    def depth(self) -> int:
        """The number of effects in the chain."""
        return self.levels[-1].effects.stop

    @property
    def is_crossed(self) -> bool:
        return self.depth < len(self.columns)

    @cached_property
    def cell_variables(self) -> Ints:
        """The chain's variables (depth, cells)."""
        variables = np.empty((self.depth, len(self.levels[-1].weights)), dtype=np.intp)
        variables[:, self.cell] = self.variables[: self.depth]
        return variables

    @cached_property
    def units(self) -> tuple[Ints, Ints]:
        """For each row and each variable, the part of the block that is independent of the rest."""
        of_row = self.levels[0].of_cell[self.cell] * (not self.is_crossed)
        of_variable = np.empty(len(self.modes), dtype=np.intp)
        of_variable[self.variables] = of_row
        return of_row, of_variable

    @cached_property
    def cutpoints(self) -> Ints:
        return self.family.cutpoints_of(self.block)

    def rotated(self, rotation: Floats) -> "GroupBlock":
        """The block in coordinates whose basis is this one's times `rotation`."""
        columns = rotation[np.ix_(self.order, self.order)].T @ self.columns
        return replace(self, columns=columns, modes=np.zeros(len(self.modes)))

    def in_shift(self, derivatives: Floats) -> Floats:
        """From derivatives in a row's distances and log scale to the one in its shift."""
        return -derivatives[: len(self.cutpoints)].sum(axis=0)

    def to_variables(self, values: Floats) -> Floats:
        """The weighted sum of values (effects, rows) for each variable."""
        return sum_at(self.variables.ravel(), (values * self.row_weights).ravel(), len(self.modes))

    def row_gradients(self, derivatives: Floats) -> Matrix:
        """From derivatives in each row's distances and log scale to those in the parameters."""
        rows, count = self.block.rows, len(self.cutpoints)
        by_cutpoint = Matrix.from_entries(
            self.cutpoints.T, derivatives[:count].T, self.family.n_levels - 1
        )
        parts = [rows.x.times_rows(self.in_shift(derivatives))]
        parts += [by_cutpoint.times_rows(-column) for column in rows.w.toarray().T]
        if rows.z.width:
            parts.append(rows.z.times_rows(derivatives[count]))
        return Matrix.side_by_side([*parts, by_cutpoint])

    @cached_property
    def members(self) -> csc_array:
        """Sums rows within cells."""
        n = len(self.cell)
        shape = (len(self.levels[-1].weights), n)
        return csc_array((np.ones(n), self.cell, np.arange(n + 1)), shape=shape)

    def cell_gradients(self, derivatives: Floats) -> Floats:
        """From derivatives (distances, nodes, rows) to each cell's (cells, parameters, nodes).

        An entry of the Cholesky factor gets the derivative in the effect of its row.
        """
        count, n_nodes, n_rows = derivatives.shape
        stacked = np.empty((count + 1, n_rows, n_nodes))
        stacked[:count] = derivatives.transpose(0, 2, 1)
        np.sum(stacked[: len(self.cutpoints)], axis=0, out=stacked[count])
        sums = self._chain_rule @ stacked.reshape(-1, n_nodes)
        return sums.reshape(len(self.levels[-1].weights), -1, n_nodes)

    @cached_property
    def _chain_rule(self) -> csc_array:
        """The chain rule and the sum within cells, as one sparse matrix that serves every node."""
        layout, rows, n = self.family.layout, self.block.rows, len(self.cell)
        n_cuts, size = self.family.n_levels - 1, layout.size + len(self.entries[0])
        by_cutpoint = np.column_stack([-rows.w.toarray(), np.ones(n)])
        firsts = np.r_[layout.gamma.start : layout.gamma.stop : n_cuts, layout.tau.start]
        each = np.full(n, len(firsts))
        parts = [(by_cutpoint, firsts + cut[:, None], each) for cut in self.cutpoints]
        if rows.z.width:
            parts.append(_stored(rows.z, np.r_[layout.zeta]))
        in_shift = Matrix.side_by_side([rows.x, Matrix.from_array(self.columns[self.entries[0]].T)])
        values, places, counts = _stored(in_shift, np.r_[layout.beta, layout.size : size])
        parts.append((-values, places, counts))
        values, places, counts = (np.concatenate([p[k].ravel() for p in parts]) for k in range(3))
        places += size * np.tile(self.cell, len(parts)).repeat(counts)
        shape = (len(self.levels[-1].weights) * size, len(counts))
        narrow = np.int32 if len(values) + shape[0] < 2**31 else np.int64
        pointers = np.append(0, counts.cumsum()).astype(narrow)
        return csc_array((values, places.astype(narrow), pointers), shape=shape)

    @cached_property
    def root_pattern(self) -> tuple[csr_array, csc_array]:
        """The chain's lower triangle and its transpose, as positions in (depth, depth, cells)."""
        depth, n_cells = self.cell_variables.shape
        places, columns, counts = [], [], []
        for level in self.levels:
            for effect in level.effects:
                before = np.arange(effect + 1)
                places.append((effect * depth + before) * n_cells + level.first_cell[:, None])
                columns.append(self.cell_variables[: effect + 1, level.first_cell].T)
                counts.append(np.full(len(level.first_cell), effect + 1))
        data, indices = (np.concatenate([a.ravel() for a in part]) for part in (places, columns))
        pointers = np.append(0, np.concatenate(counts).cumsum())
        pattern = csr_array((data, indices, pointers), shape=(len(pointers) - 1,) * 2)
        return pattern, pattern.T

    @cached_property
    def coupling_pattern(self) -> tuple[csr_array, Ints]:
        """Which chain and crossed variables meet, and each row's entries (depth, crossed, rows)."""
        n_chain = int(self.cell_variables.max()) + 1
        width = len(self.modes) - n_chain
        keys = self.variables[: self.depth, None] * width + self.variables[self.depth :] - n_chain
        distinct, entries = np.unique(keys, return_inverse=True)
        rows, columns = np.divmod(distinct, width)
        pointers = rows.searchsorted(np.arange(n_chain + 1))
        layout = (np.zeros(len(rows)), columns.astype(np.int32), pointers.astype(np.int32))
        return csr_array(layout, shape=(n_chain, width)), entries.reshape(keys.shape)


def with_data(pattern: Sparse, data: Floats) -> Sparse:
    """A sparse matrix with other values. SciPy's constructor would check the pattern again."""
    matrix = copy.copy(pattern)
    matrix.data = data
    return matrix


def _stored(matrix: Matrix, places: Ints) -> tuple[Floats, Ints, Ints]:
    """Row by row, the values, their places, and how many each row has."""
    if matrix.sparse is None:
        n_rows = matrix.n_rows
        return matrix.toarray(), np.tile(places, n_rows), np.full(n_rows, matrix.width)
    entries = matrix.tosparse()
    return entries.data, places[entries.indices], np.diff(entries.indptr)


def unit_costs(data: Grouped, nesting: Nesting, n_params: int) -> Ints:
    """The memory that each outermost group takes at one node, counted in rows."""
    outer, cell = data.groups[nesting.chain[0]], data.groups[nesting.chain[-1]]
    of_cell = np.empty(cell.max() + 1, dtype=np.intp)
    of_cell[cell] = outer
    return np.bincount(outer) + np.bincount(of_cell) * (n_params // 16)


def group_blocks(
    coordinates: MixedCoordinates, rows: Rows, data: Grouped, nesting: Nesting, size: int
) -> tuple[GroupBlock, ...]:
    """Blocks of about `size` rows."""
    unit = data.groups[nesting.chain[0]]
    by_unit, starts = unit.argsort(kind="stable"), np.append(0, np.bincount(unit).cumsum())
    edges = [0, len(starts) - 1]
    if not nesting.crossed:
        edges = _block_edges(unit_costs(data, nesting, coordinates.size), size)

    def build(index: int) -> GroupBlock:
        positions = by_unit[starts[edges[index]] : starts[edges[index + 1]]]
        positions = positions[data.y[positions].argsort(kind="stable")]
        return _group_block(coordinates, rows, data.take(positions), nesting, positions)

    return tuple(ordered_map(build, range(len(edges) - 1)))


def _block_edges(costs: Ints, size: int) -> list[int]:
    """Runs of groups of about equal cost. A group that would fill a block gets its own."""
    if costs.sum() < 1.5 * size:
        return [0, len(costs)]
    full = np.flatnonzero(np.diff(costs.cumsum() // size, prepend=0))
    large = np.flatnonzero(costs >= size)
    return np.unique(np.concatenate([[0, len(costs)], full + 1, large])).tolist()


def _group_block(
    coordinates: MixedCoordinates, rows: Rows, data: Grouped, nesting: Nesting, positions: Ints
) -> GroupBlock:
    """`data` are those of the block's own rows, which have these positions in `rows`."""
    family, random = coordinates.family, coordinates.random
    counts = np.bincount(data.y, minlength=family.n_levels)
    conditioned = coordinates.fixed.condition(rows, positions)
    block = Block(conditioned, data.weights, counts, np.append(0, counts.cumsum()), positions)
    slopes = None if rows.random is None else rows.random.take(positions)
    columns = coordinates.basis.T @ random.columns(replace(conditioned, random=slopes))
    in_turn = (*nesting.chain, *nesting.crossed)
    order = np.concatenate([np.flatnonzero(random.grouping_of == k) for k in in_turn])
    place, grouping_of = order.argsort(), random.grouping_of[order]
    sizes = data.n_groups[grouping_of]
    variables = data.groups[grouping_of] + (sizes.cumsum() - sizes)[:, None]
    weights = np.ones(data.groups.shape) if data.group_weights is None else data.group_weights
    variable_weights = np.empty(sizes.sum())
    variable_weights[variables] = weights[grouping_of]
    cell, levels = data.groups[nesting.chain[-1]], list[Level]()
    for k in nesting.chain:
        first = levels[-1].effects.stop if levels else 0
        effects = range(first, first + len(random.groupings[k].effects))
        levels.append(_level(effects, data.groups[k], cell, weights[k], levels[-1:]))
    return GroupBlock(
        family=family,
        block=block,
        order=order,
        entries=(place[random.entries[0]], place[random.entries[1]]),
        columns=columns[order],
        variables=variables,
        cell=cell,
        levels=tuple(levels),
        row_weights=weights[nesting.chain[-1]],
        variable_weights=variable_weights,
        modes=np.zeros(sizes.sum()),
    )


def _level(effects: range, group: Ints, cell: Ints, by_row: Floats, before: list[Level]) -> Level:
    count = int(group.max()) + 1
    of_cell, first_cell = np.empty(cell.max() + 1, dtype=np.intp), np.empty(count, dtype=np.intp)
    weights = np.empty(count)
    of_cell[cell], first_cell[group], weights[group] = group, cell, by_row
    if not before:
        return Level(effects, of_cell, first_cell, weights, None, None)
    parent = before[0].of_cell[first_cell]
    to_parent = csr_array((weights / before[0].weights[parent], (parent, np.arange(count))))
    return Level(effects, of_cell, first_cell, weights, parent, to_parent)
