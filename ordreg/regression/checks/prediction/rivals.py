"""The ways to treat an ordinal outcome, each ready to be refitted with other row weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ordreg.errors import ConvergenceError
from ordreg.numerics.arrays import Bools, Floats, Ints, chunks
from ordreg.numerics.conditioning import Conditioner, Moments
from ordreg.numerics.information import Cholesky, Information
from ordreg.numerics.links import LINKS
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.newton import Optimum, advance, maximize
from ordreg.regression.families.base import Family, Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.multinomial import Multinomial
from ordreg.regression.families.multinomial_problem import (
    MultinomialProblem,
    by_level,
    with_intercepts,
)
from ordreg.regression.families.multinomial_start import quick_start
from ordreg.regression.maximum_likelihood import CumulativeEstimate
from ordreg.regression.multinomial_estimate import check_size
from ordreg.regression.sample import Sample
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Problem
from ordreg.regression.solving.ridge import maximize_with_ridge

MODELS = ("null", "linear", "ordinal", "nonparallel", "multinomial")
RIDGE = 0.01  # a prior standard deviation of 10 for the slope of each standardised column
_SHORT_STEP = 0.05  # on the latent scale


class Fitted(NamedTuple):
    """A candidate's parameters on the natural scale."""

    params: Floats
    finite: bool = True  # whether the likelihood has a single, finite maximum
    optimum: Optimum | None = None  # of a likelihood
    gram: Floats | None = None  # of least squares


class Part(NamedTuple):
    """The positions of some rows, with the weights that they have there."""

    rows: Ints
    weights: Floats | None


@dataclass(frozen=True, eq=False)
class Candidate(ABC):
    """A model with all the rows. `family` predicts for `rows` from the fitted parameters."""

    family: Family
    rows: Rows
    y: Ints
    n_params: int

    @abstractmethod
    def fit(self, weights: Floats | None) -> Fitted:
        """Fit every row. Under separation, go on until the probabilities reach their limits."""

    @abstractmethod
    def refit(self, kept: Part, held: Part, full: Fitted) -> Fitted:
        """Fit what is kept, which has every level. With what is held out it makes up all rows."""


@dataclass(frozen=True, eq=False)
class _ByLikelihood(Candidate):
    coordinates: Coordinates
    fitted_rows: Rows
    start: Floats | None = None

    def fit(self, weights: Floats | None) -> Fitted:
        problem = self._problem(self.fitted_rows, self.y, weights)
        start = self.start
        if isinstance(problem, MultinomialProblem):
            start = quick_start(problem, self.fitted_rows, self.y, weights)
        optimum = _climb(problem, problem.marginal_start() if start is None else start, 1e-9, 100)
        if not np.isfinite(optimum.value) or optimum.iterations == 100:
            raise ConvergenceError("its fit did not converge")
        return self._fitted(optimum.point, _is_finite(optimum))._replace(optimum=optimum)

    def refit(self, kept: Part, held: Part, full: Fitted) -> Fitted:
        assert full.optimum is not None
        start = self._first_step(held, full.optimum) if full.finite else None
        if start is not None:
            fitted = self._fitted(start, True)
            # Newton's error is of the order of the step's square, so a short one is enough.
            if self._largest_move(full.params, fitted.params, held.rows) < _SHORT_STEP:
                return fitted
        problem = self._problem_of(kept)
        if full.finite:
            # The last step is taken, which leaves far less than this hundredth of an error.
            optimum = _climb(problem, full.optimum.point if start is None else start, 1e-4, 3)
            if not optimum.converged:
                optimum = _climb(problem, optimum.point, 1e-9, 8)
            if _is_finite(optimum):
                return self._fitted(optimum.point, True)
        # Start afresh: the full fit has seen the rows held out.
        penalty = RIDGE * np.eye(self.coordinates.layout.tau.start)
        optimum = maximize_with_ridge(problem, penalty)
        if not optimum.converged:
            raise ConvergenceError("its fit to one of the folds did not converge")
        return self._fitted(optimum.point, False)

    def _first_step(self, held: Part, full: Optimum) -> Floats | None:
        """Newton's step from the full fit, at the cost of the rows held out; None if singular."""
        problem = self._problem_of(held)
        lost = problem.evaluate(full.point)
        whole, part = (vars(one.information).values() for one in (full, lost))
        cholesky = Information(*map(np.subtract, whole, part)).cholesky()
        if cholesky is None or not _has_information(cholesky):
            return None
        return advance(full.point, -cholesky.solve(lost.gradient), problem.ordered)

    def _largest_move(self, before: Floats, after: Floats, which: Ints) -> float:
        """Of any cut or logit of these rows."""
        family, moves = self.family, []
        latent = family.cuts if isinstance(family, Cumulative) else family.linear_predictor
        for part in chunks(len(which), self.rows.stored_width + 2 * family.n_levels):
            rows = self.rows.take(which[part])
            moves.append(np.abs(latent(after, rows) - latent(before, rows)).max())
        return float(np.max(moves))

    def _problem_of(self, part: Part) -> Problem:
        return self._problem(self.fitted_rows.take(part.rows), self.y[part.rows], part.weights)

    def _problem(self, rows: Rows, y: Ints, weights: Floats | None) -> Problem:
        kind = MultinomialProblem if isinstance(self.family, Multinomial) else Problem
        return kind.of(self.coordinates, rows, y, weights)

    def _fitted(self, point: Floats, finite: bool) -> Fitted:
        params = self.coordinates.natural(point)
        if isinstance(self.family, Multinomial):
            params = with_intercepts(params, self.family.n_levels)
        return Fitted(params, finite)


def _climb(problem: Problem, start: Floats, tolerance: float, steps: int) -> Optimum:
    return maximize(
        problem.evaluate, start, ordered=problem.ordered, tolerance=tolerance, max_iterations=steps
    )


def _is_finite(optimum: Optimum) -> bool:
    short = bool(np.abs(optimum.step).max() < 0.1)
    return optimum.cholesky is not None and _has_information(optimum.cholesky) and short


def _has_information(cholesky: Cholesky) -> bool:
    """Whether some is left in every direction, as none is on the way to infinity."""
    return bool(np.append(np.diag(cholesky.schur), cholesky.band[0]).min() ** 2 > 1e-4)


@dataclass(frozen=True, eq=False)
class _LeastSquares(Candidate):
    """A normal regression cut midway between scores, which is a probit model with fixed cuts."""

    conditioner: Conditioner
    scores: Floats  # standardised

    def fit(self, weights: Floats | None) -> Fitted:
        return self._solve(self._gram(np.arange(len(self.y)), weights))

    def refit(self, kept: Part, held: Part, full: Fitted) -> Fitted:
        assert full.gram is not None
        return self._solve(full.gram - self._gram(*held))

    def _gram(self, kept: Ints, weights: Floats | None) -> Floats:
        """The cross-products of the conditioned columns, a constant and the scores."""
        conditioner, x, scores = self.conditioner, self.rows.x, self.scores
        weights = np.ones(len(kept)) if weights is None else weights
        gram = np.zeros((x.width + 2,) * 2)
        for part in chunks(len(kept), x.stored_width + 2):
            rows = kept[part]
            ends = Matrix.from_array(np.array([np.ones(len(rows)), scores[self.y[rows]]]).T)
            gram += Matrix.side_by_side([conditioner.apply(x, rows), ends]).gram(weights[part])
        return gram

    def _solve(self, gram: Floats) -> Fitted:
        conditioner, scores = self.conditioner, self.scores
        # A column that a fold makes constant gets no slope.
        total, means = gram[-2, -2], gram[-2] / gram[-2, -2]
        centred = gram / total - np.outer(means, means)
        b = np.linalg.solve(centred[:-2, :-2] + 1e-10 * np.eye(len(gram) - 2), centred[:-2, -1])
        sd = math.sqrt(max(centred[-1, -1] - b @ centred[:-2, -1], 1e-16))
        slopes = conditioner.natural(b)
        intercept = means[-1] - b @ means[:-2] - conditioner.center @ slopes
        return Fitted(np.append(slopes, (scores[1:] + scores[:-1]) / 2 - intercept) / sd, gram=gram)


def candidates(estimate: CumulativeEstimate, models: Sequence[str]) -> dict[str, Candidate]:
    """Some of `MODELS`. The rivals get every column of the fit, those of its scale too."""
    sample, model = estimate.sample, estimate.family
    offset, n_levels = sample.rows.offset, model.n_levels
    location = _independent([sample.rows.x, sample.rows.w, sample.rows.z], sample)
    # Where there is no latent scale for an offset to be on, it gets coefficients of its own.
    x, moments = location
    if offset is not None:
        x, moments = _independent([x, Matrix.from_array(offset[:, None])], None)
    if {"nonparallel", "multinomial"} & {*models}:
        check_size(x.width, n_levels)

    def build(name: str) -> Candidate:
        if name == "linear":
            probit, scores = Cumulative(LINKS["probit"], n_levels, x.width), _scores(sample)
            size, conditioner = x.width + 2, moments.conditioner()
            return _LeastSquares(probit, Rows.parallel(x), sample.y, size, conditioner, scores)
        start = None
        if name == "ordinal":
            coordinates, rows = estimate.solution.coordinates, sample.rows
            start = coordinates.point(estimate.params)
        elif name == "null":
            rows = Rows.parallel(Matrix.empty(len(sample.y)), offset)
            null = Cumulative.of(model.link, n_levels, rows, model.thresholds)
            coordinates = Coordinates.of(null, rows)
        elif name == "nonparallel":
            coordinates, rows = by_level(*location, n_levels, model.link, offset)
        else:
            coordinates, rows = by_level(x, moments, n_levels)
            family, size = Multinomial(n_levels), coordinates.size
            return _ByLikelihood(family, Rows.parallel(x), sample.y, size, coordinates, rows)
        return _ByLikelihood(
            coordinates.model, rows, sample.y, coordinates.size, coordinates, rows, start
        )

    return {name: build(name) for name in models}


def _independent(parts: list[Matrix], sample: Sample | None) -> tuple[Matrix, Moments]:
    matrix = Matrix.side_by_side(parts)
    if sample is not None and matrix.width == sample.rows.x.width:
        return matrix, sample.moments[0]
    moments = Moments.of(matrix)
    keep: Bools = moments.independent()
    return matrix.select(keep), moments.select(keep)


def _scores(sample: Sample) -> Floats:
    """The levels' own numbers if they run one way, and else even steps."""
    scores = sample.description.scores.values
    scores = scores * np.sign(scores[-1] - scores[0])
    if not (np.diff(scores) > 0).all():
        scores = np.arange(len(scores), dtype=float)
    return (scores - scores.mean()) / scores.std()
