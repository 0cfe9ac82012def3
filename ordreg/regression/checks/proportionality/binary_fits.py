"""The binary regression at each cutpoint of an ordered response, even where it is separated.

Under separation the likelihood's supremum predicts some rows perfectly. Those rows then carry no
information, and the others give finite estimates of whatever they identify.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordreg.errors import ConvergenceError, SeparationError
from ordreg.numerics.arrays import Bools, Floats, Ints, sum_at
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.ordinal import OrdinalFamily
from ordreg.regression.solving.blocks import Block, MemoryBlocks
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.separation import separating_direction
from ordreg.regression.solving.solve import Solution, solve

_ZERO = 1e-7  # in units of a column's spread


@dataclass(frozen=True, eq=False)
class BinaryFit:
    """Slopes and then the threshold. Only functions orthogonal to `lost` have meaning."""

    params: Floats  # (p + 1,)
    root: Floats  # (p + 1, r): a square root of the inverse observed information
    lost: Floats  # (p, d): directions of the slopes, times their columns' spreads, left unknown
    informative: Bools | None = None  # its rows that are not predicted perfectly; None for all
    converged: bool = True

    @classmethod
    def unknown(cls, n_rows: int, width: int, converged: bool) -> "BinaryFit":
        none = np.zeros(n_rows, dtype=bool)
        return cls(np.zeros(width + 1), np.empty((width + 1, 0)), np.eye(width), none, converged)

    @property
    def finite(self) -> Bools:
        """Which slopes have an estimate."""
        return np.count_nonzero(self.lost, axis=1) == 0


@dataclass(frozen=True, eq=False)
class BinaryFits:
    family: OrdinalFamily  # whose cutpoints these are
    coordinates: Coordinates  # of a binary model in all the columns
    rows: Rows
    y: Ints  # the ordered response
    fits: tuple[BinaryFit, ...]


def fit_cutpoints(
    family: OrdinalFamily, rows: Rows, y: Ints, weights: Floats | None, starts: Floats
) -> BinaryFits:
    """Fit Y > j for each j, among the rows that the family's cutpoint j divides.

    The rows' columns are all parallel. `starts` (K - 1, p + 1) is on the natural scale.
    """
    link = family.binary_link
    ordinal = Coordinates.of(Cumulative.of(link, family.n_levels, rows), rows)
    binary = replace(ordinal, family=Cumulative.of(link, 2, rows))
    # Rows in order of level are in order for every dichotomy too, so one copy serves all.
    blocks = MemoryBlocks.of(ordinal, rows, y, weights)
    totals = sum_at(y, weights)

    def fit(j: int) -> BinaryFit:
        first, last = family.dichotomy(j)
        halves = blocks.changed(partial(_dichotomised, bounds=[first, j + 1, last + 1]))
        sides = np.array([totals[first : j + 1].sum(), totals[j + 1 : last + 1].sum()])
        divided = (first <= y) & (y <= last)
        with suppress(ConvergenceError, SeparationError):
            likelihood = Likelihood(binary, halves, sides)
            solution = solve(likelihood, binary.point(starts[j]), good_start=True)
            root, none_lost = solution.covariance().root, np.empty((rows.x.width, 0))
            if divided.all():
                return BinaryFit(solution.params, root, none_lost)
            if not solution.cholesky.is_nearly_singular:  # as it is if a group has no rows here
                return BinaryFit(solution.params, root, none_lost, divided)
        try:
            above = (y > j).astype(np.intp)
            return _fit_limit(binary, rows, above, weights, np.flatnonzero(divided))
        except (ConvergenceError, SeparationError):
            return BinaryFit.unknown(len(y), rows.x.width, converged=False)

    return BinaryFits(family, binary, rows, y, tuple(map(fit, range(len(starts)))))


def _dichotomised(block: Block, bounds: list[int]) -> Block:
    """The rows of the levels from bounds[0] to before bounds[2], divided before bounds[1]."""
    edges = block.edges[bounds]
    rows = slice(edges[0], edges[2])
    weights = None if block.weights is None else block.weights[rows]
    return Block(block.rows.take(rows), weights, np.diff(edges), edges - edges[0])


def _fit_limit(
    binary: Coordinates, rows: Rows, y: Ints, weights: Floats | None, left: Ints
) -> BinaryFit:
    """From the rows `left`, set aside those that a separating direction predicts, until none is."""
    width = rows.x.width
    while 0 < y[left].sum() < len(left):
        part = rows.take(left)
        keep = Moments.exact(part.x).independent()
        reduced = Rows.parallel(part.x.select(keep), part.offset)
        coordinates = Coordinates.of(Cumulative.of(binary.family.link, 2, reduced), reduced)
        likelihood = Likelihood.of(
            coordinates, reduced, y[left], None if weights is None else weights[left]
        )
        design = with_threshold(coordinates.x.apply(reduced.x, np.arange(len(left))))
        direction = separating_direction(likelihood)
        if direction is None:
            lost = _unknown_directions(coordinates, design, part.x, keep, binary.x.scale)
            informative = np.bincount(left, minlength=len(y)) > 0
            return _padded(solve(likelihood), keep, lost, informative)
        undecided = np.abs(design.dot(direction)) < _ZERO
        if undecided.all():
            raise ConvergenceError("The separated rows cannot be told from the others.")
        left = left[undecided]
    return BinaryFit.unknown(len(y), width, converged=True)


def with_threshold(x: Matrix) -> Matrix:
    """[x, -1], whose product with the slopes and threshold is minus the cut."""
    return Matrix.side_by_side([x, Matrix.from_array(-np.ones((x.n_rows, 1)))])


def _unknown_directions(
    coordinates: Coordinates, design: Matrix, x: Matrix, keep: Bools, spreads: Floats
) -> Floats:
    """Each dropped column less the combination of kept ones that equals it on these rows."""
    lost = np.eye(len(keep))[:, ~keep]
    gram = design.gram(np.ones(x.n_rows))
    combinations: np.ndarray = np.linalg.solve(
        gram, design.transpose_dot(x.select(~keep).toarray())
    )
    lost[keep] = -coordinates.x.natural(combinations[:-1])
    lost *= spreads[:, None] / spreads[~keep]
    return np.where(np.abs(lost) > _ZERO, lost, 0)


def _padded(solution: Solution, keep: Bools, lost: Floats, informative: Bools) -> BinaryFit:
    place = np.eye(len(keep) + 1)[:, np.append(keep, True)]
    return BinaryFit(place @ solution.params, place @ solution.covariance().root, lost, informative)
