"""How well a fit predicts, on its own rows or on new ones."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ordreg.numerics.arrays import Floats
from ordreg.numerics.rows import Rows
from ordreg.regression.checks.prediction.concordance import somers_d
from ordreg.regression.checks.prediction.observed import Observed, observed
from ordreg.regression.checks.prediction.scores import row_scores
from ordreg.regression.effects.predict import row_chunks
from ordreg.regression.estimate import Estimate

_NEED_ORDER = ["mean_absolute_error", "rps", "somers_d", "c_index"]


def metrics(estimate: Estimate, newdata: Any) -> pd.Series:
    data = observed(estimate, newdata)
    shares = data.weights / data.weights.sum()
    means, ranking = _mean_scores(estimate, data, shares)
    log_loss, rps, accuracy, brier, distance = means
    null = _null_log_loss(estimate, None if newdata is None else data)
    d = somers_d(ranking, data.y, shares)
    with np.errstate(over="ignore"):
        cox_snell = -np.expm1(2 * (log_loss - null))
    values = {
        "nobs": data.design.nobs,
        "accuracy": accuracy,
        "relative_accuracy": accuracy / np.bincount(data.y, shares).max(),
        "mean_absolute_error": distance,
        "log_loss": log_loss,
        "rps": rps,
        "brier": brier,
        "somers_d": d,
        "c_index": (1 + d) / 2,
        "mcfadden_r2": 1 - log_loss / null,
        "cox_snell_r2": cox_snell,
        "nagelkerke_r2": cox_snell / -np.expm1(-2 * null),
        "mckelvey_zavoina_r2": _latent_r2(estimate, data.rows, shares),
    }
    series = pd.Series(values, dtype=float, name="metrics")
    return series if estimate.description.ordered else series.drop(_NEED_ORDER)


def _mean_scores(estimate: Estimate, data: Observed, shares: Floats) -> tuple[Floats, Floats]:
    """The means of the rows' scores, and a number for each row that ranks its prediction."""
    family, params = estimate.family, estimate.params
    means, ranking = np.zeros(5), np.empty(len(shares))
    for part, rows in row_chunks(estimate, data.rows):
        p, y = family.probabilities(params, rows), data.y[part]
        brier = 1 + np.einsum("ij,ij->i", p, p) - 2 * p[np.arange(len(y)), y]
        distance = np.abs(family.quantile(params, rows, np.full(len(y), 0.5)) - y)
        means += np.vstack([row_scores(family, params, rows, y, p), brier, distance]) @ shares[part]
        ranking[part] = family.ranking(params, rows, p)
    return means, ranking


def _null_log_loss(estimate: Estimate, new: Observed | None) -> float:
    """Of the model without predictors as fitted to the original rows, on them or on new ones."""
    # Rows are scored one by one, which a likelihood of whole groups cannot be set against.
    plain = estimate.independent
    if new is None:
        return -plain.llnull / plain.nobs
    null, rows = plain.null, Rows.without_columns(len(new.y), new.rows.offset)
    log_p = null.coordinates.family.log_probabilities(null.params, rows, new.y)
    return -float(np.average(log_p, weights=new.weights))


def _latent_r2(estimate: Estimate, rows: Rows, shares: Floats) -> float:
    """The explained share of the latent variance, where there is one latent variable."""
    location, noise = np.empty(len(rows)), 0.0
    for part, some in row_chunks(estimate, rows):
        if (moments := estimate.family.latent_moments(estimate.params, some)) is None:
            return math.nan
        location[part] = moments[0]
        noise += float(shares[part] @ moments[1])
    explained = shares @ (location - shares @ location) ** 2
    return float(explained / (explained + noise))
