"""How well a fit predicts, on its own rows or on new ones."""

from dataclasses import dataclass
from functools import cached_property
from operator import add
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.summaries import Spread
from ordreg.numerics.arrays import Floats, Ints, chunks, sum_at
from ordreg.numerics.rows import Rows
from ordreg.regression.checks.prediction.concordance import ranks_of, somers_d, somers_d_by_ranges
from ordreg.regression.checks.prediction.observed import Observed, observed
from ordreg.regression.checks.prediction.scores import brier_scores, row_scores
from ordreg.regression.estimate import Estimate
from ordreg.regression.families.base import Shape
from ordreg.regression.families.response_model import ResponseModel
from ordreg.regression.sample import Sample

_NEED_ORDER = ["mean_absolute_error", "rps", "somers_d", "c_index"]


def metrics(estimate: Estimate, newdata: Any) -> pd.Series:
    if newdata is None and estimate.in_memory is None:
        values = {"nobs": estimate.nobs, **_over_partitions(estimate)}
    else:
        data = observed(estimate, newdata)
        forecasts = Forecasts.of(estimate.family, estimate.params, data.rows, data.y)
        null = _null_log_loss(estimate, None if newdata is None else data)
        values = {"nobs": data.design.nobs, **forecasts.measures(data.weights, null)}
    series = pd.Series(values, dtype=float, name="metrics")
    return series if estimate.description.ordered else series.drop(_NEED_ORDER)


@dataclass(frozen=True, eq=False)
class Forecasts:
    """What a model predicts for each of some rows, set against their observed levels."""

    y: Ints
    scores: Floats  # (5, n): log loss, ranked probability score, hit, Brier score, median's miss
    ranking: Floats  # a number that orders the rows' predictions from low to high
    latent: Floats  # (2, n): the location and the error's variance; NaN without a latent variable

    @classmethod
    def of(
        cls, model: ResponseModel, params: Floats, rows: Rows, y: Ints, by_level: bool = True
    ) -> "Forecasts":
        """Unless `by_level`, the scores that need every level's probability are NaN."""
        scores, latent = np.full((5, len(y)), np.nan), np.full((2, len(y)), np.nan)
        ranking = np.empty(len(y))
        if by_level and (quick := model.forecast_scores(params, rows, y)) is not None:
            scores[:4], by_level = quick, False
        needs_levels = by_level or not model.is_ordered_by_location
        for part in chunks(len(y), rows.stored_width + 4 * (model.n_levels if needs_levels else 2)):
            some, own = rows.take(part), y[part]
            p = model.probabilities(params, some) if needs_levels else np.empty((len(own), 0))
            if by_level:
                scores[:3, part] = row_scores(model, params, some, own, p)
                scores[3, part] = brier_scores(p, own)
            scores[4, part] = np.abs(model.quantile(params, some, np.full(len(own), 0.5)) - own)
            ranking[part] = model.ranking(params, some, p)
            if (moments := model.latent_moments(params, some)) is not None:
                latent[:, part] = moments
        return cls(y, scores, ranking, latent)

    @cached_property
    def rank(self) -> Ints:
        return ranks_of(self.ranking)

    def sums(self, weights: Floats, n_levels: int = 0) -> "ForecastSums":
        """Over the rows that have weight."""
        used = np.flatnonzero(weights)
        weights, (location, noise) = weights[used], self.latent.take(used, axis=1)
        return ForecastSums(
            sum_at(self.y[used], weights, n_levels),
            self.scores.take(used, axis=1) @ weights,
            Spread.of(location, weights),
            float(noise @ weights),
        )

    def measures(self, weights: Floats, null_log_loss: float) -> dict[str, float]:
        """The measures of `metrics`, over the rows that have weight."""
        used = np.flatnonzero(weights)
        d = somers_d(self.rank[used], self.y[used], weights[used] / weights.sum())
        return self.sums(weights).measures(d, null_log_loss)


@dataclass(frozen=True, eq=False)
class ForecastSums:
    """Weighted sums of `Forecasts`. Those of different rows add up."""

    by_level: Floats
    scores: Floats
    location: Spread
    noise: float

    def __add__(self, other: "ForecastSums") -> "ForecastSums":
        return ForecastSums(
            self.by_level + other.by_level,
            self.scores + other.scores,
            self.location + other.location,
            self.noise + other.noise,
        )

    def measures(self, d: float, null_log_loss: float) -> dict[str, float]:
        """The measures of `metrics`, given Somers' D, which is no sum over rows."""
        weight, explained = self.by_level.sum(), self.location.variance
        log_loss, rps, accuracy, brier, distance = self.scores / weight
        with np.errstate(over="ignore"):
            cox_snell = -np.expm1(2 * (log_loss - null_log_loss))
        return {
            "accuracy": accuracy,
            "relative_accuracy": accuracy * weight / self.by_level.max(),
            "mean_absolute_error": distance,
            "log_loss": log_loss,
            "rps": rps,
            "brier": brier,
            "somers_d": d,
            "c_index": (1 + d) / 2,
            "mcfadden_r2": 1 - log_loss / null_log_loss,
            "cox_snell_r2": cox_snell,
            "nagelkerke_r2": cox_snell / -np.expm1(-2 * null_log_loss),
            "mckelvey_zavoina_r2": explained / (explained + self.noise / weight),
        }


def _over_partitions(estimate: Estimate) -> dict[str, float]:
    """Of rows that stay on a cluster: one pass for the sums, and one to order the predictions."""
    rows, family, params = estimate.fitted_rows, estimate.family, estimate.params

    def sums(part: Sample) -> ForecastSums:
        weights = Observed(part.rows, part.y, part.design).weights
        return Forecasts.of(family, params, part.rows, part.y).sums(weights, family.n_levels)

    def ranked(part: Sample) -> Floats:
        forecasts = Forecasts.of(family, params, part.rows, part.y, by_level=False)
        weights = Observed(part.rows, part.y, part.design).weights
        return np.array([forecasts.ranking, part.y, weights])

    totals, d = rows.total(sums, add), np.nan
    if estimate.description.ordered:
        d = somers_d_by_ranges(rows.in_order(ranked), family.n_levels)
    return totals.measures(d, _null_log_loss(estimate, None))


def _null_log_loss(estimate: Estimate, new: Observed | None) -> float:
    """Of the model without predictors as fitted to the original rows, on them or on new ones."""
    # Rows are scored one by one, which a likelihood of whole groups cannot be set against.
    plain = estimate.independent
    if new is None:
        return -plain.llnull / plain.nobs
    constants, rows = plain.null_params, Rows.without_columns(len(new.y), new.rows.offset)
    null = plain.family.reshaped(Shape(len(constants) + 1))
    log_p = null.log_probabilities(constants, rows, new.y)
    return -float(np.average(log_p, weights=new.weights))
