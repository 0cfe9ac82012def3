"""Rows in cache-sized blocks of whole groups, for a model with a random intercept.

Its parameters are the cumulative model's, with the intercept's standard deviation, sigma, put in
before the thresholds.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array, csr_array

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.numerics.threads import ordered_map
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.solving.blocks import Block
from ordreg.regression.solving.coordinates import Coordinates

_BLOCK_ROWS = 2**12


class Grouped(NamedTuple):
    """Responses in groups. Levels and groups are numbered from 0, without gaps."""

    y: Ints
    group: Ints
    frequency: Floats | None  # of each row, inside its group
    group_weights: Floats  # of each group's whole likelihood

    def reweighted(self, kept: Ints, weights: Floats) -> "Grouped":
        """The rows of some whole groups, given the new weight of each kept row's group."""
        _, first, group = np.unique(self.group[kept], return_index=True, return_inverse=True)
        frequency = None if self.frequency is None else self.frequency[kept]
        return Grouped(self.y[kept], group, frequency, weights[first])


@dataclass(frozen=True, eq=False)
class GroupBlock:
    """Consecutive groups, with their rows in order of level."""

    block: Block
    group: Ints  # of each row, from 0 in this block
    group_weights: Floats
    members: csc_array  # (groups, rows): sums within groups
    to_scores: csc_array  # from the rows' gradients in U, L, both and s, to (groups x parameters)
    modes: Floats  # where the last search for each group's mode ended, and the next one starts

    def scores(self, in_cuts: Floats, in_scale: Floats | None) -> Floats:
        """Gradients (2, nodes, rows) in U and L, and in the log scale, as (groups, P, nodes).

        Sigma's place gets the gradient in the intercept itself.
        """
        _, n_nodes, n_rows = in_cuts.shape
        stacked = np.empty((3 + (in_scale is not None), n_rows, n_nodes))
        stacked[:2] = in_cuts.transpose(0, 2, 1)
        np.add(stacked[0], stacked[1], out=stacked[2])
        if in_scale is not None:
            stacked[3] = in_scale.T
        sums = self.to_scores @ stacked.reshape(-1, n_nodes)
        return sums.reshape(len(self.modes), -1, n_nodes)


def group_blocks(coordinates: Coordinates, rows: Rows, data: Grouped) -> tuple[GroupBlock, ...]:
    model = coordinates.family
    sizes = np.bincount(data.group)
    starts = np.concatenate([[0], sizes.cumsum()])
    by_group = data.group.argsort(kind="stable")
    edges = _block_edges(sizes + model.layout.size // 16)

    def build(index: int) -> GroupBlock:
        first, last = edges[index : index + 2]
        order = by_group[starts[first] : starts[last]]
        order = order[data.y[order].argsort(kind="stable")]
        counts = np.bincount(data.y[order], minlength=model.n_levels)
        weights = None if data.frequency is None else data.frequency[order]
        conditioned = coordinates.condition(rows, order)
        block = Block(conditioned, weights, counts, np.concatenate([[0], counts.cumsum()]))
        group, n = data.group[order] - first, len(order)
        members = csc_array((np.ones(n), group, np.arange(n + 1)), shape=(last - first, n))
        to_scores = _score_operator(model, block, group, last - first)
        own_weights = data.group_weights[first:last]
        return GroupBlock(block, group, own_weights, members, to_scores, np.zeros(last - first))

    return tuple(ordered_map(build, range(len(edges) - 1)))


def _block_edges(costs: Ints) -> list[int]:
    """Runs of groups of about equal cost. A group that would fill a block gets its own."""
    full = np.flatnonzero(np.diff(costs.cumsum() // _BLOCK_ROWS, prepend=0))
    large = np.flatnonzero(costs >= _BLOCK_ROWS)
    return np.unique(np.concatenate([[0, len(costs)], full + 1, large])).tolist()


def _score_operator(model: Cumulative, block: Block, group: Ints, n_groups: int) -> csc_array:
    """The chain rule and the sum within groups, as one sparse matrix that serves every node."""
    at, rows, n = model.layout, block.rows, len(group)
    size = at.tau.stop + 1
    cuts_only = replace(model, n_parallel=0, n_scale=0)
    bare, ones = Rows(Matrix.empty(n), rows.w, Matrix.empty(n)), np.ones((n, 1))
    levels, origin = block.levels()[:, None], np.zeros(cuts_only.layout.size)
    parts = [
        (cuts_only.cut_gradient(origin, bare, cut, ones), np.r_[at.gamma, at.tau.start + 1 : size])
        for cut in (np.minimum(levels, model.n_levels - 2), np.maximum(levels - 1, 0))
    ]
    location = Matrix.side_by_side([rows.x, Matrix.from_array(ones)]).times_rows(-ones[:, 0])
    parts.append((location, np.r_[at.beta, at.tau.start]))
    if model.n_scale:
        parts.append((rows.z, np.r_[at.zeta]))
    values, places, counts = [], [], [np.zeros(1, dtype=np.intp)]
    for matrix, columns in parts:
        entries: csr_array = matrix.tosparse()
        values.append(entries.data)
        counts.append(np.diff(entries.indptr))
        places.append(columns[entries.indices] + size * group.repeat(counts[-1]))
    narrow = np.int32 if sum(map(len, values)) + n_groups * size < 2**31 else np.int64
    pointers = np.concatenate(counts).cumsum().astype(narrow)
    layout = (np.concatenate(values), np.concatenate(places).astype(narrow), pointers)
    return csc_array(layout, shape=(n_groups * size, len(parts) * n))
