"""Fit a cumulative-link model to a sample with reduced bias."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from ordreg.errors import DataError, OrdregError
from ordreg.numerics.arrays import Floats
from ordreg.numerics.links import Link
from ordreg.regression.maximum_likelihood import (
    CumulativeEstimate,
    cumulative_model,
    sample_coordinates,
)
from ordreg.regression.sample import Sample
from ordreg.regression.solving.firth import solve_reduced_bias
from ordreg.regression.solving.likelihood import Problem

MAX_LEVELS = 100


@dataclass(frozen=True, eq=False)
class FirthEstimate(CumulativeEstimate):
    """`llf` is the ordinary log-likelihood at these estimates, a little below its maximum."""

    method: ClassVar[str] = "firth"

    @property
    def title(self) -> str:
        return f"{super().title} with reduced bias"

    @property
    def facts(self) -> tuple[tuple[str, str], ...]:
        return (("Method", "Firth's adjustment, with errors from the expected information"),)

    @property
    def variant(self) -> str:
        return f"{super().variant}, firth"

    @property
    def no_likelihood_ratio(self) -> str:
        return "reduced-bias estimates"

    def refit(self, weights: Floats) -> Floats:
        kept, sample = np.flatnonzero(weights), self.sample
        problem = Problem.of(
            self.solution.coordinates, sample.rows.take(kept), sample.y[kept], weights[kept]
        )
        return solve_reduced_bias(problem, self.solution.point).params


def fit_firth(sample: Sample, link: Link, thresholds: str) -> FirthEstimate:
    description = sample.description
    model = cumulative_model(description, link, thresholds)
    if reason := description.options.sandwich_reason:
        raise OrdregError(
            f"method='firth' does not combine with {reason}: its adjustment assumes independent "
            "rows from the model, and under separation a sandwich shrinks toward zero."
        )
    if model.n_z:
        raise OrdregError("method='firth' does not combine with scale=; it would not stay finite.")
    if model.n_levels > MAX_LEVELS:
        raise DataError(
            f"method='firth' takes at most {MAX_LEVELS} levels, and the response has "
            f"{model.n_levels:,}. Merge levels with levels=, or round the response."
        )
    coordinates = sample_coordinates(sample, model)
    problem = Problem.of(coordinates, sample.rows, sample.y, sample.weighting.weights)
    return FirthEstimate.of(sample, solve_reduced_bias(problem))
