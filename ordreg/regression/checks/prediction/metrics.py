"""How well a fit predicts, on its own rows or on new ones."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ordreg.numerics.arrays import Floats
from ordreg.numerics.matrix import Matrix
from ordreg.regression.checks.prediction.concordance import somers_d
from ordreg.regression.checks.prediction.observed import Observed, observed
from ordreg.regression.checks.prediction.scores import row_scores
from ordreg.regression.effects.predict import row_chunks
from ordreg.regression.estimate import Estimate
from ordreg.regression.families.base import Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.maximum_likelihood import CumulativeEstimate
from ordreg.regression.mixed.estimate import MixedEstimate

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
        "nobs": data.weighting.nobs,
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
    # Where one linear predictor orders all rows, it does so even after probabilities round to 1.
    by_location = isinstance(family, Cumulative) and not family.n_w + family.n_z
    for part, rows in row_chunks(estimate, data.rows):
        p, y = family.probabilities(params, rows), data.y[part]
        brier = 1 + np.einsum("ij,ij->i", p, p) - 2 * p[np.arange(len(y)), y]
        distance = np.abs(family.quantile(params, rows, np.full(len(y), 0.5)) - y)
        means += np.vstack([row_scores(family, params, rows, y, p), brier, distance]) @ shares[part]
        ranking[part] = (
            family.linear_predictor(params, rows) if by_location else p @ np.arange(p.shape[1])
        )
    return means, ranking


def _null_log_loss(estimate: Estimate, new: Observed | None) -> float:
    """Of the model without predictors as fitted to the original rows, on them or on new ones."""
    # Rows are scored one by one, which a likelihood of whole groups cannot be set against.
    plain = estimate.without if isinstance(estimate, MixedEstimate) else estimate
    if new is None:
        return -plain.llnull / plain.description.nobs
    if isinstance(plain, CumulativeEstimate):
        null = Cumulative(plain.family.link, plain.family.n_levels, 0)
        rows = Rows.parallel(Matrix.empty(len(new.y)), new.rows.offset)
        log_p = null.observed(plain.null_thresholds, rows, new.y).log_p
    else:
        totals = np.bincount(plain.sample.y, plain.sample.weighting.weights)
        log_p = np.log(totals / totals.sum())[new.y]
    return -float(np.average(log_p, weights=new.weights))


def _latent_r2(estimate: Estimate, rows: Rows, shares: Floats) -> float:
    """The explained share of the latent variance, where there is one latent variable."""
    family = estimate.family
    if not isinstance(family, Cumulative) or family.n_w:
        return math.nan
    location, noise = np.empty(len(rows)), 0.0
    for part, some in row_chunks(estimate, rows):
        location[part] = family.location(estimate.params, some)
        noise += float(shares[part] @ family.precision(estimate.params, some) ** -2)
    explained = shares @ (location - shares @ location) ** 2
    return float(explained / (explained + family.link.variance * noise))
