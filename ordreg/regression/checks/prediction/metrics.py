"""How well a fit predicts, on its own rows or on new ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.rows import Rows
from ordreg.regression.checks.prediction.concordance import ranks_of, somers_d
from ordreg.regression.checks.prediction.observed import Observed, observed
from ordreg.regression.checks.prediction.scores import brier_scores, row_scores
from ordreg.regression.estimate import Estimate
from ordreg.regression.families.base import Shape
from ordreg.regression.families.response_model import ResponseModel

_NEED_ORDER = ["mean_absolute_error", "rps", "somers_d", "c_index"]


def metrics(estimate: Estimate, newdata: Any) -> pd.Series:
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
    rank: Ints  # of each row's prediction, from low to high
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
        return cls(y, scores, ranks_of(ranking), latent)

    def measures(self, weights: Floats, null_log_loss: float) -> dict[str, float]:
        """The measures of `metrics`, over the rows that have weight."""
        used = np.flatnonzero(weights)
        y, shares, (location, noise) = self.y[used], weights[used] / weights.sum(), self.latent
        log_loss, rps, accuracy, brier, distance = self.scores.take(used, axis=1) @ shares
        d = somers_d(self.rank[used], y, shares)
        with np.errstate(over="ignore"):
            cox_snell = -np.expm1(2 * (log_loss - null_log_loss))
        explained = shares @ (location[used] - shares @ location[used]) ** 2
        return {
            "accuracy": accuracy,
            "relative_accuracy": accuracy / np.bincount(y, shares).max(),
            "mean_absolute_error": distance,
            "log_loss": log_loss,
            "rps": rps,
            "brier": brier,
            "somers_d": d,
            "c_index": (1 + d) / 2,
            "mcfadden_r2": 1 - log_loss / null_log_loss,
            "cox_snell_r2": cox_snell,
            "nagelkerke_r2": cox_snell / -np.expm1(-2 * null_log_loss),
            "mckelvey_zavoina_r2": explained / (explained + shares @ noise[used]),
        }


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
