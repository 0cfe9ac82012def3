"""The binary regression at each cutpoint of an ordered response, and their joint covariance.

Under separation the likelihood's supremum predicts some rows perfectly. Those rows then carry no
information, and the others give finite estimates of whatever they identify.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations
from operator import add

import numpy as np

from ordreg.errors import ConvergenceError, SeparationError
from ordreg.numerics.arrays import Bools, Floats, Ints, chunks, sum_at
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.information import Cholesky
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.numerics.threads import ordered_map
from ordreg.regression.checks.proportionality.binary_likelihoods import (
    BinaryLikelihoods,
    block_diagonal,
)
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.ordinal import OrdinalFamily
from ordreg.regression.solving.blocks import MemoryBlocks
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Likelihood, is_regular
from ordreg.regression.solving.separation import separating_direction
from ordreg.regression.solving.solve import Solution, climb, solve
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.sandwich import sandwich, with_meat

_ZERO = 1e-7  # in units of a column's spread
_TOGETHER = 2**18  # rows times parameters; below that, one climb for all cutpoints is quicker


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

    @cached_property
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

    @cached_property
    def finite(self) -> Bools:
        """(K - 1, p): which slopes have an estimate."""
        return np.array([fit.finite for fit in self.fits])

    @cached_property
    def root(self) -> Floats:
        """The fits' own roots along a diagonal, as if their estimates were independent."""
        return block_diagonal([fit.root for fit in self.fits])


def fit_cutpoints(
    family: OrdinalFamily,
    rows: Rows,
    moments: Sequence[Moments],
    y: Ints,
    weights: Floats | None,
    starts: Floats,
) -> BinaryFits:
    """Fit Y > j for each j, among the rows that the family's cutpoint j divides.

    The rows' columns are all parallel. `starts` (K - 1, p + 1) is on the natural scale.
    """
    link, width = family.binary_link, rows.x.width
    binary = Coordinates.from_moments(Cumulative.of(link, 2, rows), moments, rows.mean_offset)
    ordinal = replace(binary, family=Cumulative.of(link, family.n_levels, rows))
    blocks, totals = MemoryBlocks.of(ordinal, rows, y, weights), sum_at(y, weights)
    ends = map(family.dichotomy, range(len(starts)))
    bounds = np.array([(first, j + 1, last + 1) for j, (first, last) in enumerate(ends)])
    points = _points(binary, starts)

    def divided(j: int) -> Bools:
        return (bounds[j, 0] <= y) & (y < bounds[j, 2])

    def regular_fits(cutpoints: list[int]) -> list[BinaryFit]:
        """Their fits, from one climb; or none, unless all of them have a clear maximum."""
        own = bounds[cutpoints]
        lightest = min((totals[first:end] for first, _, end in own), key=np.ndarray.sum)
        likelihoods = BinaryLikelihoods(binary, blocks, lightest, own)
        optimum = climb(likelihoods, points[cutpoints].ravel(), good_start=True)
        if optimum.cholesky is None or not is_regular(optimum):
            return []
        uses_all_rows = len(lightest) == len(totals)
        if not uses_all_rows and optimum.cholesky.is_nearly_singular:  # a group has no rows here
            return []
        informative = [None if uses_all_rows else divided(j) for j in cutpoints]
        return _at_maximum(binary, optimum.point, optimum.cholesky, informative)

    def fit_alone(j: int) -> BinaryFit:
        if regular := regular_fits([j]):
            return regular[0]
        try:
            above = (y > j).astype(np.intp)
            return _fit_limit(binary, rows, above, weights, np.flatnonzero(divided(j)))
        except (ConvergenceError, SeparationError):
            return BinaryFit.unknown(len(y), width, converged=False)

    every = list(range(len(starts)))
    fits = regular_fits(every) if starts.size * max(len(y), starts.size) <= _TOGETHER else []
    return BinaryFits(family, binary, rows, y, tuple(fits or map(fit_alone, every)))


def _at_maximum(
    binary: Coordinates, point: Floats, cholesky: Cholesky, informative: list[Bools | None]
) -> list[BinaryFit]:
    """The fits whose points lie end to end, and whose informations have this factor."""
    count, size = len(informative), binary.size
    params = binary.natural(point.reshape(count, size).T).T
    whole = cholesky.backward(np.eye(len(point))).reshape(count, size, count, size)
    roots = binary.directions(point[:size], np.hstack([whole[j, :, j] for j in range(count)]))
    return [
        BinaryFit(params[j], roots[:, j * size : (j + 1) * size], np.empty((size - 1, 0)), rows)
        for j, rows in enumerate(informative)
    ]


def _conditioned(binary: Coordinates, moves: Floats) -> Floats:
    """Changes (p + 1, r) in a binary fit's slopes and threshold, in the solver's coordinates."""
    slopes, threshold = moves[:-1], moves[-1]
    return np.vstack([binary.x.conditioned(slopes), threshold - binary.x.center @ slopes])


def _points(binary: Coordinates, params: Floats) -> Floats:
    """The points of several binary fits' parameters (fits, p + 1)."""
    points = _conditioned(binary, params.T).T
    points[:, -1] -= binary.offset_center
    return points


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


def joint_covariance(binary: BinaryFits, design: SamplingDesign) -> Covariance:
    """Of all the fits' parameters, end to end: design-based, or else Brant's, for any link."""
    if not design.variance.is_design_based:
        return _model_covariance(binary, design.weights)
    model = binary.coordinates.family

    def scores(part: slice) -> Matrix:
        rows, y, each = binary.rows.take(part), binary.y[part], []
        columns = with_threshold(rows.x)
        for j, fit in enumerate(binary.fits):
            own = model.observed(fit.params, rows, (y > j).astype(np.intp))
            residual = own.lower - own.upper
            if fit.informative is not None:
                residual = np.where(fit.informative[part], residual, 0)
            each.append(columns.times_rows(residual))
        return Matrix.side_by_side(each)

    return sandwich(Covariance(binary.root), scores, design)


def _model_covariance(binary: BinaryFits, weights: Floats | None) -> Covariance:
    """inv(E_j) C_jl inv(E_l), where C is the covariance of the scores and E_j = C_jj."""
    coordinates, roots = binary.coordinates, [fit.root for fit in binary.fits]
    white = block_diagonal([_conditioned(coordinates, root) for root in roots])
    products = _score_covariance(binary, weights).swapaxes(1, 2).reshape(len(white), len(white))
    meat = white.T @ products @ white
    owner = np.arange(len(roots)).repeat([root.shape[1] for root in roots])
    expected = np.where(owner[:, None] == owner, meat, 0)
    bread: np.ndarray = np.linalg.solve(expected, binary.root.T).T
    return with_meat(Covariance(bread), meat)


def _score_covariance(binary: BinaryFits, weights: Floats | None) -> Floats:
    """(K - 1, K - 1, p + 1, p + 1), for conditioned columns."""
    coordinates, count = binary.coordinates, len(binary.fits)
    link = coordinates.family.link
    points = _points(coordinates, np.array([fit.params for fit in binary.fits])).T

    def of_rows(part: slice) -> Floats:
        total = np.zeros((count, count, len(points), len(points)))
        rows = coordinates.condition(binary.rows, np.arange(part.start, part.stop))
        design = with_threshold(rows.x).take(slice(None))
        cuts = -np.ascontiguousarray(design.dot(points).T)
        if rows.offset is not None:
            cuts -= rows.offset
        below, above = link.cdf(cuts), link.sf(cuts)
        variance = below * above
        gain = np.divide(link.pdf(cuts), variance, np.zeros_like(cuts), where=variance > 1e-290)
        for j, fit in enumerate(binary.fits):
            if fit.informative is not None:
                gain[j] *= fit.informative[part]
        if weights is not None:
            gain *= np.sqrt(weights[part])
        for j in range(count):
            total[j, j] = design.gram(variance[j] * gain[j] ** 2)
        for j, k, shared in binary.family.residual_covariances(below, above, binary.y[part]):
            total[j, k] = design.gram(shared * gain[j] * gain[k])
        return total

    parts = list(chunks(len(binary.y), binary.rows.stored_width + count, 2**17))
    total = reduce(add, ordered_map(of_rows, parts))
    for j, k in combinations(range(count), 2):
        total[k, j] = total[j, k]
    return total
