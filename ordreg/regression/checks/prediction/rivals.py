"""The ways to treat an ordinal outcome, each ready to be refitted with other row weights."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ordreg.core.objective import Penalized
from ordreg.errors import ConvergenceError
from ordreg.numerics.arrays import Bools, Floats, Ints, chunks
from ordreg.numerics.conditioning import Conditioner, Moments
from ordreg.numerics.information import Cholesky
from ordreg.numerics.links import LINKS
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.newton import Optimum, advance
from ordreg.numerics.rows import Rows
from ordreg.regression.families.base import Family, Shape
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.multinomial import Multinomial
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.regression.sample import Sample
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.start import subsample_start

MODELS = ("null", "linear", "ordinal", "nonparallel", "multinomial")
RIDGE = 0.01  # a prior standard deviation of 10 for the slope of each standardised column
_SHORT_STEP = 0.05  # on the latent scale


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
class _ByLikelihood(Rival):
    likelihood: Likelihood
    start: Floats | None = None

    @cached_property
    def _top(self) -> Optimum:
        start = subsample_start(self.likelihood) if self.start is None else self.start
        start = self.likelihood.marginal_start() if start is None else start
        optimum = self.likelihood.maximize(start, 1e-9, 100)
        if not np.isfinite(optimum.value) or optimum.iterations == 100:
            raise ConvergenceError("its fit did not converge")
        return optimum

    @cached_property
    def full(self) -> RivalFit:
        return self._at(self._top.point, _is_finite(self._top))

    def refit(self, kept: Floats, held: Floats) -> RivalFit:
        start = self._first_step(held) if self.full.finite else None
        # Newton's error is of the order of the step's square, so a short one is enough.
        if start is not None and self._largest_move(start, held) < _SHORT_STEP:
            return self._at(start)
        likelihood = self.likelihood.reweighted(kept)
        if self.full.finite:
            # The last step is taken, which leaves far less than this hundredth of an error.
            optimum = likelihood.maximize(self._top.point if start is None else start, 1e-4, 3)
            if not optimum.converged:
                optimum = likelihood.maximize(optimum.point, 1e-9, 8)
            if _is_finite(optimum):
                return self._at(optimum.point)
        # Start afresh: the full fit has seen the rows held out.
        ridge = np.full(likelihood.coordinates.layout.n_coefficients, RIDGE)
        penalized = Penalized(likelihood, ridge)
        optimum = penalized.maximize(likelihood.marginal_start(), likelihood.tolerance, 200)
        if not optimum.converged:
            raise ConvergenceError("its fit to one of the folds did not converge")
        return self._at(optimum.point, finite=False)

    def _first_step(self, held: Floats) -> Floats | None:
        """Newton's step from the full fit, at the cost of the rows held out; None if singular."""
        lost = self.likelihood.reweighted(held).evaluate(self._top.point)
        cholesky = (self._top.information - lost.information).cholesky()
        if cholesky is None or not _has_information(cholesky):
            return None
        return advance(self._top.point, -cholesky.solve(lost.gradient), self.likelihood.ordered)

    def _largest_move(self, point: Floats, held: Floats) -> float:
        """From the full fit to a point, in any cut or logit of the rows held out."""
        which, moves = np.flatnonzero(held > 0), []
        before, after, latent = self.full.params, self._at(point).params, self.family.link_scale
        for part in chunks(len(which), self.rows.stored_width + 2 * self.family.n_levels):
            rows = self.rows.take(which[part])
            moves.append(np.abs(latent(after, rows) - latent(before, rows)).max())
        return float(np.max(moves))

    def _at(self, point: Floats, finite: bool = True) -> RivalFit:
        return RivalFit(self.likelihood.coordinates.natural(point), finite)


def _is_finite(optimum: Optimum) -> bool:
    short = bool(np.abs(optimum.step).max() < 0.1)
    return optimum.cholesky is not None and _has_information(optimum.cholesky) and short


def _has_information(cholesky: Cholesky) -> bool:
    """Whether some is left in every direction, as none is on the way to infinity."""
    return bool(np.append(np.diag(cholesky.schur), cholesky.band[0]).min() ** 2 > 1e-4)


@dataclass(frozen=True, eq=False)
class _LeastSquares(Rival):
    """A normal regression cut midway between scores, which is a probit model with fixed cuts."""

    y: Ints
    weights: Floats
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


def rivals_of(estimate: OrdinalEstimate, models: Sequence[str]) -> dict[str, Rival]:
    """Some of `MODELS`. The rivals get every column of the fit, those of its scale too."""
    sample, fitted = estimate.sample, estimate.family
    offset, n_levels, weights = sample.rows.offset, fitted.n_levels, sample.design.weights
    location, of_location = _independent(list(sample.rows.matrices), sample)
    # Where there is no latent scale for an offset to be on, it gets coefficients of its own.
    x, of_x = location, of_location
    if offset is not None:
        x, of_x = _independent([x, Matrix.from_array(offset[:, None])], None)
    multinomial, (none, of_none) = Multinomial(n_levels, x.width), sample.without_columns()
    if {"nonparallel", "multinomial"} & {*models}:
        multinomial.check_size()

    def by_likelihood(
        family: Family, rows: Rows, moments: Sequence[Moments], start: Floats | None = None
    ) -> Rival:
        coordinates = Coordinates.from_moments(family, moments, rows.mean_offset)
        likelihood = Likelihood.of(coordinates, rows, sample.y, weights)
        return _ByLikelihood(family, rows, coordinates.size, likelihood, start)

    def build(name: str) -> Rival:
        match name:
            case "null":
                return by_likelihood(fitted.reshaped(Shape(n_levels)), none, of_none)
            case "ordinal":
                return by_likelihood(fitted, sample.rows, sample.moments, estimate.solution.point)
            case "nonparallel":
                rows = replace(none, w=location)
                family = Cumulative.of(fitted.link, n_levels, rows)
                return by_likelihood(family, rows, [of_none[0], of_location, of_none[2]])
            case "multinomial":
                return by_likelihood(multinomial, Rows.parallel(x), [of_x, *of_none[1:]])
        return _LeastSquares(
            Cumulative(LINKS["probit"], n_levels, x.width),
            Rows.parallel(x),
            x.width + 2,
            sample.y,
            np.ones(len(sample.y)) if weights is None else weights,
            of_x.conditioner(),
            _scores(sample),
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
