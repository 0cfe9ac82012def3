"""The binary regression at each cutpoint of an ordered response, even where it is separated.

Under separation the likelihood's supremum predicts some rows perfectly. Those rows then carry no
information, and the others give finite estimates of whatever they identify.
"""

from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from ordreg.errors import ConvergenceError, SeparationError
from ordreg.numerics.arrays import Bools, Floats, Ints, sum_at
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.links import Link
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.families.cumulative.family import Cumulative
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
    informative: Bools | None = None  # the rows not predicted perfectly; None for all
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
    coordinates: Coordinates  # of a binary model in all the columns
    rows: Rows
    y: Ints  # the ordered response
    fits: tuple[BinaryFit, ...]


def fit_cutpoints(
    link: Link, rows: Rows, y: Ints, weights: Floats | None, starts: Floats
) -> BinaryFits:
    """Fit Y > j on parallel rows for each j. `starts` (K - 1, p + 1) is on the natural scale."""
    ordinal = Coordinates.of(Cumulative.of(link, len(starts) + 1, rows), rows)
    binary = replace(ordinal, family=Cumulative.of(link, 2, rows))
    # Rows in order of level are in order for every dichotomy too, so one copy serves all.
    blocks = MemoryBlocks.of(ordinal, rows, y, weights).blocks
    totals = sum_at(y, weights)

    def fit(j: int) -> BinaryFit:
        halves = MemoryBlocks(tuple(_dichotomised(block, j) for block in blocks), len(y))
        likelihood = Likelihood(binary, halves, np.add.reduceat(totals, [0, j + 1]))
        with suppress(ConvergenceError, SeparationError):
            solution = solve(likelihood, binary.point(starts[j]), good_start=True)
            root = solution.covariance().root
            return BinaryFit(solution.params, root, np.empty((rows.x.width, 0)))
        try:
            return _fit_limit(binary, rows, (y > j).astype(np.intp), weights)
        except (ConvergenceError, SeparationError):
            return BinaryFit.unknown(len(y), rows.x.width, converged=False)

    return BinaryFits(binary, rows, y, tuple(map(fit, range(len(starts)))))


def _dichotomised(block: Block, j: int) -> Block:
    edges = block.edges[[0, j + 1, -1]]
    return replace(block, counts=np.diff(edges), edges=edges)


def _fit_limit(binary: Coordinates, rows: Rows, y: Ints, weights: Floats | None) -> BinaryFit:
    """Set aside the rows that a separating direction predicts, until there is no such direction."""
    left, width = np.arange(len(y)), rows.x.width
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
