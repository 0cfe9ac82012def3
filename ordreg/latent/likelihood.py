"""The full-information likelihood of a moment model: every observed value counts.

Up to four ordinal answers a row it is exact. Beyond, a lattice rule integrates, with few points for
the information, more for the gradient and most for the value that is reported.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from ordreg.core.objective import Objective, Secant
from ordreg.latent.boxes import standard_boxes
from ordreg.latent.jacobians import Jacobians
from ordreg.latent.moment_model import MomentModel, NormalMoments
from ordreg.latent.observations import Observations
from ordreg.latent.row_terms import RowLikelihoods, RowMoments
from ordreg.numerics.arrays import Floats, Ints, add_up, chunks
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation, Optimum
from ordreg.numerics.normal.bivariate import rectangle
from ordreg.numerics.normal.rectangle import LARGEST_EXACT, plan_rectangles
from ordreg.numerics.normal.rectangle_lattice import Plan

_PRIMES = np.array([7, 13, 31, 61, 127, 251, 509, 1021, 2039, 4093, 8191, 16381, 32749, 65521])
# Lattice points for a row seen once. The errors of different rows cancel, so these leave the
# estimates and their errors good to about a hundredth of a standard error.
_FOR_HESSIAN, _FOR_GRADIENT, _FOR_VALUE = 31, 251, 1021
# Small samples get more points and large ones down to a quarter, toward the work of so many rows.
_FEWEST_ROWS, _MOST_ROWS = 400, 8000
# In squared standard errors: how far a correction reaches, and a Newton step that ends well within.
_NEARBY, _LAST_STEP = 1.0, 4.0
_FEW_ANSWERS = 6  # up to which half the points are enough


@dataclass(frozen=True, eq=False)
class FullInformation(Objective):
    """The log-likelihood of some rows, less that of any regions which they were sampled from.

    Attributes:
        effort: Multiplies the lattice points.
        tick: Hears of each share of a pass over the rows.
        plan: The lattice rule's choices for the rows, while they are held.
        tilt: Multiples of the moments to add, which correct a coarse lattice.
    """

    model: MomentModel
    rows: Observations
    regions: tuple[Observations, ...] = ()
    effort: float = 1.0
    tick: Callable[[float], object] = float
    plan: Plan | None = None
    tilt: NormalMoments | None = None
    _laid_out: list[Any] = field(default_factory=lambda: [None, None], init=False)

    @property
    def ordered(self) -> list[slice]:
        return self.model.ordered

    @cached_property
    def exact(self) -> bool:
        """Whether no row needs the lattice rule."""
        few = len(self.rows.levels) <= LARGEST_EXACT
        return few or bool(self.rows.bounded.sum(axis=1).max() <= LARGEST_EXACT)

    def evaluate(self, point: Floats) -> Evaluation:
        value, gradient, hessian = self.sums(point, 2)
        if not np.isfinite(value + hessian.sum()):
            return OUTSIDE
        return Evaluation(float(value), gradient, Information.dense(-hessian))

    def climb(
        self,
        start: Floats,
        tolerance: float = 1e-14,
        max_iterations: int = 100,
        other_starts: Sequence[Floats] = (),
        find_rivals: Callable[[Sequence[Optimum]], Sequence[Floats]] | None = None,
    ) -> Optimum:
        """The highest maximum from the starts, or from those that `find_rivals` adds at their ends.

        On a lattice the coarsest does the climbing, and a finer one corrects where it ends. All
        starts share one plan, so that the lattice's error cancels between their maxima.
        """
        climbed, limits = self, (tolerance, max_iterations)
        if not self.exact and _is_positive_definite(self.model.moments(start).covariance):
            # Without rivals to compare, it is enough to come near.
            coarse_tolerance = _LAST_STEP if find_rivals is None else 0.3
            climbed, limits = self.planned(start), (coarse_tolerance, max_iterations // 2)
        tops = [climbed.maximize(each, *limits) for each in (start, *other_starts)]
        if find_rivals is not None:
            tops += [climbed.maximize(rival, *limits) for rival in find_rivals(tops)]
        top = max(tops, key=lambda found: found.value + 1e-4 * found.converged)
        if self.exact or not top.converged:
            return top
        for _ in range(3):
            center = top.point
            top = self.around(center).maximize(center, 1e-4, max_iterations // 2)
            if (top.point - center) @ top.information.corner @ (top.point - center) < _NEARBY:
                break
        return replace(top, value=self.value(top.point))

    def around(self, point: Floats) -> Self:
        """The coarse lattice, tilted so that it has a finer one's slopes at a point.

        Its derivatives are exact, and what is left of its error is of the second order in the
        distance from that point.
        """
        if self.exact:
            return self
        planned, moments = self.planned(point), self.model.moments(point)
        jacobians = self._jacobians(self.model.jacobian(point))
        fine, coarse = (
            planned._totals(moments, jacobians, 1, points, in_moments=True)[1:]
            for points in (_FOR_GRADIENT, _FOR_HESSIAN)
        )
        return replace(planned, tilt=NormalMoments(*map(np.subtract, fine, coarse)))

    def near(self, start: Floats) -> Objective:
        """The objective to climb from `start`.

        On a lattice it holds one plan, so that it is smooth. Its costly information is found once,
        and then updated.
        """
        if self.exact:
            return self
        planned = self.planned(start)

        def value_and_gradient(point: Floats) -> tuple[float, Floats]:
            value, gradient = planned.sums(point, 1)
            return float(value), gradient

        return Secant(value_and_gradient, planned.information(start), self.ordered)

    def planned(self, point: Floats) -> Self:
        """With the lattice rule's choices held as they are at this point."""
        given = RowMoments(self.rows, slice(None), self.model.moments(point))
        return replace(self, plan=plan_rectangles(*standard_boxes(given.limits, given.covariance)))

    def value(self, point: Floats) -> float:
        return float(self.sums(point, 0)[0])

    def information(self, point: Floats) -> Floats:
        """The observed information, at a point inside the domain."""
        return -self.sums(point, 2)[2]

    def scores(self, point: Floats) -> tuple[Floats, Floats]:
        """Each row's unweighted log-likelihood (n,), and its gradient (n, parameters)."""
        moments, jacobians = self.model.moments(point), self._jacobians(self.model.jacobian(point))
        with np.errstate(all="ignore"):
            pieces = self._terms(self.rows, moments, jacobians, 1, _FOR_GRADIENT)
            log_p, scores = zip(*((t.log_p, t.scores()) for t, _ in pieces), strict=True)
        return np.concatenate(log_p), np.vstack(scores)

    def sums(self, point: Floats, order: int, points: int | None = None) -> list[Floats]:
        """The log-likelihood and its derivatives up to `order`.

        `points` is the size of the lattice for a row seen once; by default it suits the order.
        """
        points = points or (_FOR_VALUE, _FOR_GRADIENT, _FOR_HESSIAN)[order]
        moments = self.model.moments(point)
        outside = [np.array(-np.inf), *[np.zeros(0)] * order]
        if not _is_positive_definite(moments.covariance):
            return outside
        jacobian = self.model.jacobian(point)
        jacobians = self._jacobians(jacobian)
        in_moments = bool(self.rows.values.shape[1] or self.tilt) or not self.model.is_affine
        value, *totals = self._totals(moments, jacobians, order, points, in_moments)
        if not np.isfinite(value):
            return outside
        if order == 0 or not in_moments:
            return [value, *totals]
        slopes, hessians = NormalMoments(*totals[:4]), totals[4:]
        if self.tilt is not None:
            for tilt, part in zip(self.tilt, moments, strict=True):
                value = value + np.vdot(tilt, np.where(np.isinf(part), 0, part))
            slopes = NormalMoments(*map(np.add, slopes, self.tilt))
        if order == 2 and not self.model.is_affine:
            hessians = [hessians[0] + self.model.curvature(point, slopes)]
        return [value, slopes.pulled_back(jacobian), *hessians]

    def _totals(
        self,
        moments: NormalMoments,
        jacobians: Jacobians,
        order: int,
        points: int,
        in_moments: bool,
    ) -> list[Floats]:
        """The `_sums` of all rows and regions."""
        with np.errstate(all="ignore"):
            value, *derivatives = add_up(
                _sums(terms, weight, data.n_boxes, order, in_moments)
                for data in (self.rows.condensed, *self.regions)
                for terms, weight in self._terms(data, moments, jacobians, order, points)
            )
        return [value + sum(region.constant for region in self.regions), *derivatives]

    def pair_probabilities(self, data: Observations, point: Floats, rho: Floats | float) -> Floats:
        """For two standard variables, each row's probability at correlations that may be +-1."""
        low_x, low_y, high_x, high_y = RowMoments(
            data, slice(None), self.model.moments(point)
        ).limits.T
        return rectangle(low_x, high_x, low_y, high_y, rho).reshape(-1, data.n_boxes).sum(axis=1)

    def _jacobians(self, jacobian: NormalMoments) -> Jacobians:
        """An affine model gives the same Jacobian each time, and it is laid out only once."""
        if self._laid_out[0] is not jacobian:
            self._laid_out[:] = jacobian, Jacobians.of(jacobian)
        laid_out: Jacobians = self._laid_out[1]
        return laid_out

    def _terms(
        self,
        data: Observations,
        moments: NormalMoments,
        jacobians: Jacobians,
        order: int,
        single: int,
    ) -> Iterator[tuple[RowLikelihoods, Floats]]:
        """The rows in pieces that fit in cache, with their weights."""
        n, each = len(data.weight), data.n_boxes
        points = None if self.exact or data is not self.rows else self._points(single)
        # Each piece also costs a few passes over the whole Hessian.
        cells = max(2**20, 32 * jacobians.thresholds.matrices.shape[2] ** 2)
        for piece in chunks(n // each, each * _width(data, jacobians), min(cells, 2**24)):
            rows = slice(piece.start * each, piece.stop * each)
            plan = self.plan.take(rows) if self.plan and points is not None else None
            own = None if points is None else points[rows]
            yield (
                RowLikelihoods(data, rows, moments, jacobians, order, plan, own),
                data.weight[rows],
            )
            if data not in self.regions:
                self.tick((rows.stop - rows.start) / n)

    def _points(self, single: int) -> Ints:
        """A row's error counts once for each of its repeats, so common rows get more points."""
        root = np.sqrt(self.rows.weight)
        work = np.clip(root.sum(), _FEWEST_ROWS, _MOST_ROWS)
        effort = self.effort * np.where(self.rows.bounded.sum(axis=1) <= _FEW_ANSWERS, 0.5, 1)
        wanted = effort * single * np.maximum(root * work / root.sum(), 1 / 4)
        return _PRIMES[np.searchsorted(np.sqrt(_PRIMES[1:] * _PRIMES[:-1]), wanted)]


def _is_positive_definite(matrices: Floats) -> bool:
    if matrices.shape[1] == 2:  # by far the commonest size, for which LAPACK is slow
        (first, both), (_, second) = matrices.transpose(1, 2, 0)
        return bool(((first > 0) & (first * second > both * both)).all())
    return bool(np.isfinite(matrices).all() and np.linalg.eigvalsh(matrices).min() > 0)


def _width(data: Observations, jacobians: Jacobians) -> int:
    """About how many numbers the derivatives of one row take."""
    d, q = len(data.levels), data.design.shape[1]
    n_groups, squares, m = jacobians.covariance.matrices.shape
    coordinates = d * (d + 5) // 2
    width = 2 * coordinates * max(m, coordinates)
    if data.values.shape[1]:
        width += squares * (1 + coordinates // 4) + (squares * m + q * q) * n_groups // len(data.x)
    return width + q * (d + data.values.shape[1])


def _sums(
    terms: RowLikelihoods, weight: Floats, n_boxes: int, order: int, in_moments: bool
) -> list[Floats]:
    """The value; the gradient, in the parameters or in each kind of moment; and the Hessian."""
    log_p, by_box = terms.log_p, weight
    if n_boxes > 1:
        boxes, weight = log_p.reshape(-1, n_boxes), weight[::n_boxes]
        log_p = np.logaddexp.reduce(boxes, axis=1)
        shares = np.exp(boxes - log_p[:, None])
        by_box = by_box * shares.ravel()
    sums = [weight @ log_p]
    if order > 0:
        sums += terms.moment_slopes(by_box) if in_moments else [terms.gradient(by_box)]
    if order == 2:
        sums.append(terms.hessian(by_box))
    if order == 2 and n_boxes > 1:
        # The log of a sum has its boxes' mean Hessian, plus the covariance of their gradients.
        scores = terms.scores()
        means = shares[:, None] @ scores.reshape(*shares.shape, scores.shape[1])
        centred = scores - means[:, 0].repeat(n_boxes, axis=0)
        sums[-1] += centred.T @ (by_box[:, None] * centred)
    return sums
