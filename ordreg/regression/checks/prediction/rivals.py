"""A model in a comparison: fitted to all rows, and ready to be refitted without a fold."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ordreg.core.objective import Objective, Penalized, WithQuadraticRest
from ordreg.errors import ConvergenceError
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.conditioning import Conditioner
from ordreg.numerics.information import Cholesky
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.newton import Evaluation, Optimum, advance
from ordreg.numerics.rows import Rows
from ordreg.regression.families.base import Family
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.solve import Solution

RIDGE = 0.01  # a prior standard deviation of 10 for the slope of each standardised column
_SHORT_STEP = 0.05  # on the latent scale
_NEAR = 1e-4  # the squared distance to a maximum, in standard errors, that a last step may cover
_MOST_GRADIENT_STEPS = 8
_MOST_STEPS = 200
_LONG_DATA = 10_000  # rows; a pass over fewer costs little more than one over a rare group
_RARE = 0.2  # a share of the rows


class RivalFit(NamedTuple):
    """A rival's parameters on the natural scale."""

    params: Floats
    finite: bool = True  # whether the likelihood has a single, finite maximum


@dataclass(frozen=True, eq=False)
class Rival(ABC):
    """A model with all the rows. `family` predicts for `rows` from the fitted parameters."""

    family: Family
    rows: Rows
    n_params: int
    weights: Floats

    @property
    @abstractmethod
    def full(self) -> RivalFit:
        """The fit to every row. Under separation, the probabilities have reached their limits."""

    @abstractmethod
    def refit(self, kept: Floats, held: Floats) -> RivalFit:
        """The fit to what a fold keeps, which has every level.

        `kept` and `held` are weights for all rows, which add up to those of the full fit.
        """


@dataclass(frozen=True, eq=False)
class LikelihoodRival(Rival):
    likelihood: Likelihood
    start: Floats

    @cached_property
    def _climbed(self) -> Optimum:
        """Kept even if it failed, since a failed climb is the longest to repeat."""
        return self._maximize(self.likelihood, self.weights, self.start, 1e-9)

    @property
    def _top(self) -> Optimum:
        optimum = self._climbed
        if not np.isfinite(optimum.value) or optimum.iterations == _MOST_STEPS:
            raise ConvergenceError("its fit did not converge")
        return optimum

    @cached_property
    def full(self) -> RivalFit:
        return self._at(self._top.point, _is_finite(self._top))

    @cached_property
    def solution(self) -> Solution:
        """The fit to every row, with a weak ridge penalty if it would not be finite without."""
        likelihood, optimum = self.likelihood, self._top
        if not self.full.finite:
            # The penalty brings separated slopes straight back, but not a stereotype's scores.
            start = likelihood.marginal_start() if self.family.layout.n_scores else optimum.point
            optimum = self._with_ridge(likelihood, self.weights, start, likelihood.tolerance)
        return Solution.at(likelihood.coordinates, optimum)

    def refit(self, kept: Floats, held: Floats) -> RivalFit:
        point, arrived = self._steps_from_top(held) if self.full.finite else (None, False)
        if point is not None and arrived:
            return self._at(point)
        likelihood = self.likelihood.reweighted(kept)
        if point is not None:
            optimum = likelihood.maximize(point, _NEAR, 3)
            if not optimum.converged:
                optimum = likelihood.maximize(optimum.point, 1e-9, 8)
            if _is_finite(optimum):
                return self._at(optimum.point)
        # The penalty leaves nothing of the start, which has seen the rows held out.
        optimum = self._with_ridge(likelihood, kept, self.solution.point, _NEAR / 100)
        return self._at(optimum.point, finite=False)

    def _steps_from_top(self, held: Floats) -> tuple[Floats, bool]:
        """A point on the way to a fold's maximum, and whether it is as good as there.

        The fold's information at the full fit costs only the rows held out. It serves every step,
        so that the later ones need just a gradient, which on wide data is many times cheaper.
        """
        top, lost_rows = self._top, self.likelihood.reweighted(held)
        lost, ordered = lost_rows.evaluate(top.point), self.likelihood.ordered
        cholesky = (top.information - lost.information).cholesky()
        if cholesky is None or not _has_information(cholesky):
            return top.point, False
        step = -cholesky.solve(lost.gradient)
        first = point = advance(top.point, step, ordered)
        # Newton's error is of the order of the step's square, so a short one is enough.
        if self._moves(top.point, point, np.flatnonzero(held > 0)).max() < _SHORT_STEP:
            return point, True
        previous = -float(lost.gradient @ step)
        for _ in range(_MOST_GRADIENT_STEPS):
            value, gradient = self.likelihood.value_and_gradient(point)
            gradient -= lost_rows.value_and_gradient(point)[1]
            step = cholesky.solve(gradient)
            decrement = float(gradient @ step)
            if not (np.isfinite(value) and decrement < previous / 8):
                break  # the information has changed too much to serve
            point, previous = advance(point, step, ordered), decrement
            if decrement < _NEAR / 10 and np.abs(step).max() < 0.01:
                return point, True
        return first, False

    def _with_ridge(
        self, likelihood: Likelihood, kept: Floats, start: Floats, tolerance: float
    ) -> Optimum:
        ridge = np.full(likelihood.coordinates.layout.n_coefficients, RIDGE)
        optimum = self._maximize(Penalized(likelihood, ridge), kept, start, tolerance)
        if not optimum.converged:
            raise ConvergenceError("its fit to one of the folds did not converge")
        return optimum

    def _maximize(
        self, objective: Objective, kept: Floats, start: Floats, tolerance: float
    ) -> Optimum:
        """Maximise the likelihood of the rows with weights `kept`, with any penalty.

        A rare group that lacks a level takes a dozen steps after the other rows have settled.
        Those steps pass over the group's rows alone, and then all rows confirm the maximum.
        """
        point, n_rows = start, len(self.rows)
        for _ in range(3 if n_rows >= _LONG_DATA else 0):
            optimum = objective.maximize(point, tolerance, 2)
            if optimum.converged or not np.isfinite(optimum.value):
                return optimum
            point = optimum.point
            moving = self._moves(point - optimum.step, point, np.arange(n_rows)) > _SHORT_STEP
            if moving.mean() < _RARE:
                weights = moving * kept
                if weights.any():
                    point = _climb_on(
                        self.likelihood.reweighted(weights), objective, optimum, tolerance
                    )
                break
        return objective.maximize(point, tolerance, _MOST_STEPS)

    def _moves(self, start: Floats, end: Floats, which: Ints) -> Floats:
        """For each of some rows, the largest move of a cut or a logit between two points."""
        before, after, moves = self._at(start).params, self._at(end).params, []
        latent = self.family.link_scale
        for part in chunks(len(which), self.rows.stored_width + 2 * self.family.n_levels):
            rows = self.rows.take(which[part])
            moves.append(np.abs(latent(after, rows) - latent(before, rows)).max(axis=1))
        return np.concatenate(moves)

    def _at(self, point: Floats, finite: bool = True) -> RivalFit:
        return RivalFit(self.likelihood.coordinates.natural(point), finite)


def _climb_on(few: Likelihood, whole: Objective, stopped: Optimum, tolerance: float) -> Floats:
    """Continue a climb with only a few rows exact. The result is kept if it is truly higher."""
    gradient = whole.value_and_gradient(stopped.point)[1]
    here = Evaluation(stopped.value, gradient, stopped.information)
    point = WithQuadraticRest(few, stopped.point, here).maximize(stopped.point, tolerance, 40).point
    return point if whole.value_and_gradient(point)[0] > stopped.value else stopped.point


def _is_finite(optimum: Optimum) -> bool:
    short = bool(np.abs(optimum.step).max() < 0.1)
    return optimum.cholesky is not None and _has_information(optimum.cholesky) and short


def _has_information(cholesky: Cholesky) -> bool:
    """Whether some is left in every direction, as none is on the way to infinity."""
    return bool(np.append(np.diag(cholesky.schur), cholesky.band[0]).min() ** 2 > 1e-4)


@dataclass(frozen=True, eq=False)
class LeastSquaresRival(Rival):
    """A normal regression cut midway between scores, which is a probit model with fixed cuts."""

    y: Ints
    conditioner: Conditioner
    scores: Floats  # standardised

    @cached_property
    def _full_gram(self) -> Floats:
        return self._gram(self.weights)

    @cached_property
    def full(self) -> RivalFit:
        return self._solve(self._full_gram)

    def refit(self, kept: Floats, held: Floats) -> RivalFit:
        return self._solve(self._full_gram - self._gram(held))

    def _gram(self, weights: Floats) -> Floats:
        """The cross-products of the conditioned columns, a constant and the scores."""
        kept = np.flatnonzero(weights > 0)
        conditioner, x, scores = self.conditioner, self.rows.x, self.scores
        gram = np.zeros((x.width + 2,) * 2)
        for part in chunks(len(kept), x.stored_width + 2):
            rows = kept[part]
            ends = Matrix.from_array(np.array([np.ones(len(rows)), scores[self.y[rows]]]).T)
            gram += Matrix.side_by_side([conditioner.apply(x, rows), ends]).gram(weights[rows])
        return gram

    def _solve(self, gram: Floats) -> RivalFit:
        conditioner, scores = self.conditioner, self.scores
        # A column that a fold makes constant gets no slope.
        total, means = gram[-2, -2], gram[-2] / gram[-2, -2]
        centred = gram / total - np.outer(means, means)
        b = np.linalg.solve(centred[:-2, :-2] + 1e-10 * np.eye(len(gram) - 2), centred[:-2, -1])
        sd = math.sqrt(max(centred[-1, -1] - b @ centred[:-2, -1], 1e-16))
        slopes = conditioner.natural(b)
        intercept = means[-1] - b @ means[:-2] - conditioner.center @ slopes
        return RivalFit(np.append(slopes, (scores[1:] + scores[:-1]) / 2 - intercept) / sd)
