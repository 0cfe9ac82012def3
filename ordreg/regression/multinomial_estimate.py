"""Fit a baseline-category logit model to a sample."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordreg.errors import DataError, plural
from ordreg.numerics.arrays import Bools, Floats
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.nesting import express_in
from ordreg.numerics.profile import profile_limits
from ordreg.regression.estimate import Estimate, TermParameters
from ordreg.regression.families.base import Rows
from ordreg.regression.families.multinomial import Multinomial
from ordreg.regression.families.multinomial_problem import (
    MultinomialProblem,
    by_level,
    with_intercepts,
)
from ordreg.regression.families.multinomial_start import quick_start
from ordreg.regression.sample import Description, Sample
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.solve import Solution, solve
from ordreg.sampling.resampling import refit_rows
from ordreg.sampling.sandwich import sandwich

MAX_PARAMETERS = 2_000


@dataclass(frozen=True, eq=False)
class MultinomialEstimate(Estimate):
    family: Multinomial

    @property
    def title(self) -> str:
        return "Multinomial logit model"

    @property
    def variant(self) -> str:
        return "multinomial"

    @property
    def is_ordered(self) -> bool:
        return False

    @property
    def predictor_names(self) -> tuple[str, ...]:
        return self.description.level_names[1:]

    @property
    def log_odds_ratios(self) -> slice:
        return slice(len(self.params) - len(self.predictor_names))

    @property
    def reading(self) -> str:
        if not self.terms:
            return ""
        return (
            "A positive coefficient makes the level after @ likelier relative to the baseline, "
            f"{self.description.level_names[0]}. Its exponential is the ratio of those odds."
        )

    @property
    def sections(self) -> dict[str, slice]:
        slopes = self.log_odds_ratios
        return {"Slopes": slopes, "Intercepts": slice(slopes.stop, len(self.params))}

    @property
    def facts(self) -> tuple[tuple[str, str], ...]:
        return (("Baseline", self.description.level_names[0]),)

    @cached_property
    def terms(self) -> tuple[TermParameters, ...]:
        k = self.family.n_levels - 1
        return tuple(
            TermParameters(
                term.label, term, False, (k * at[:, None] + np.arange(k)).ravel(), k * len(at)
            )
            for term, at in self.description.predictors.x.term_columns.items()
        )

    @cached_property
    def llnull(self) -> float:
        return self.sample.marginal_llf

    def profile(self, indices: Iterable[int], z: float) -> Iterator[tuple[float, float]]:
        (coordinates, rows, point), sample, indices = self._start, self.sample, list(indices)
        problem = MultinomialProblem.of(coordinates, rows, sample.y, sample.weighting.weights)
        limits = profile_limits(problem, point, indices, z)
        for index, (low, high) in zip(indices, limits, strict=True):
            yield (low, high) if index < self.log_odds_ratios.stop else (-high, -low)

    def refit(self, weights: Floats) -> Floats:
        coordinates, rows, point = self._start
        params = refit_rows(coordinates, point, rows, self.sample.y, weights, MultinomialProblem)
        return with_intercepts(params, self.family.n_levels)

    @cached_property
    def _start(self) -> tuple[Coordinates, Rows, Floats]:
        """The solver's view of the rows, and its point at these estimates."""
        sample, n_levels = self.sample, self.family.n_levels
        coordinates, rows = by_level(sample.rows.x, sample.moments[0], n_levels)
        return coordinates, rows, coordinates.point(with_intercepts(self.params, n_levels))

    def llf_without(self, dropped: Bools) -> float:
        keep = ~dropped[:: self.family.n_levels - 1][:-1]
        names = [name for name, gone in zip(self.names, dropped, strict=True) if not gone]
        return _solve(self.sample, keep, names).llf

    def subspace(self, smaller: Estimate) -> Floats | None:
        if not isinstance(smaller, MultinomialEstimate):
            return None
        columns = express_in(self.sample.rows.x, smaller.sample.rows.x)
        if columns is None:
            return None
        return np.kron(columns, np.eye(self.family.n_levels - 1)).astype(float)


def check_size(n_columns: int, n_levels: int) -> None:
    """Refuse a model with a slope for each column and level if it is too large."""
    size = (n_columns + 1) * (n_levels - 1)
    if size > MAX_PARAMETERS:
        raise DataError(
            f"A multinomial model with {plural(n_columns, 'column')} and {n_levels:,} levels has "
            f"{size:,} parameters; the limit is {MAX_PARAMETERS:,}. Merge levels with levels=, or "
            "use fewer terms."
        )


def fit_multinomial(sample: Sample) -> MultinomialEstimate:
    """Maximum likelihood."""
    description, rows = sample.description, sample.rows
    family = Multinomial(len(description.levels))
    check_size(rows.x.width, family.n_levels)
    names = _parameter_names(description)
    solution = _solve(sample, np.ones(rows.x.width, dtype=bool), names)
    params = with_intercepts(solution.params, family.n_levels)
    covariance = Covariance(with_intercepts(solution.covariance().root, family.n_levels))
    if sample.weighting.uses_sandwich:
        covariance = sandwich(
            covariance,
            lambda part: family.scores(params, rows.take(part), sample.y[part]),
            sample.weighting,
        )
    return MultinomialEstimate(
        description=description,
        in_memory=sample,
        family=family,
        params=params,
        names=names,
        covariance=covariance,
        llf=solution.llf,
        n_params=len(params),
        iterations=solution.iterations,
    )


def _solve(sample: Sample, keep: Bools, names: Sequence[str]) -> Solution:
    x, moments = sample.rows.x.select(keep), sample.moments[0].select(keep)
    coordinates, rows = by_level(x, moments, len(sample.description.levels))
    weights = sample.weighting.weights
    problem = MultinomialProblem.of(coordinates, rows, sample.y, weights)
    return solve(problem, quick_start(problem, rows, sample.y, weights), names)


def _parameter_names(description: Description) -> tuple[str, ...]:
    columns = description.predictors.x.names
    constant = "(Intercept)" if "Intercept" in columns else "Intercept"
    levels = description.level_names[1:]
    return tuple(f"{name} @ {level}" for name in (*columns, constant) for level in levels)
