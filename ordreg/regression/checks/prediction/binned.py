"""Calibration and residuals as means within bins, which stay legible with any number of rows."""

from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.errors import DataError, OrdregError, check_count
from ordreg.numerics.arrays import Floats, Ints, sum_at
from ordreg.numerics.conditioning import spread_sample
from ordreg.regression.checks.grouping import quantile_groups
from ordreg.regression.checks.prediction.observed import observed
from ordreg.regression.checks.prediction.residuals import center, residuals_of
from ordreg.regression.effects.predict import row_chunks
from ordreg.regression.estimate import Estimate
from ordreg.regression.parameter_words import level_words
from ordreg.report.estimates import t_quantile
from ordreg.report.plots.canvas import evenly
from ordreg.report.plots.fit import Binned, ResidualView
from ordreg.report.words import Words
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.domains import wilson_limits
from ordreg.sampling.resampling import random_generator

_POINTS = 3_000
_MOST_BINS = 200
_MOST_DRAWS = 200_000


def calibration(
    estimate: Estimate, newdata: Any, bins: int | None, alpha: float, words: Words
) -> dict[str, Binned]:
    """The observed share above each cutpoint against the predicted; by level if unordered."""
    data, description = observed(estimate, newdata), estimate.description
    z = t_quantile(alpha, data.design.variance.df)
    family, names, ordered = estimate.family, level_words(description, words), description.ordered
    bins = bin_count(bins, data.design.nobs)
    shown = _shown(description.counts, ordered)
    predict = family.exceedance if ordered else family.probabilities
    predicted = np.empty((len(shown), len(data.y)))
    for part, rows in row_chunks(estimate, data.rows):
        predicted[:, part] = predict(estimate.params, rows).T[shown]
    found = {}
    for j, p in zip(shown, predicted, strict=True):
        groups = quantile_groups(p, data.design.weights, bins)
        event = data.y > j if ordered else data.y == j
        share, variance, size = _means(groups, event.astype(float), data.design)
        if not data.design.variance.is_design_based:
            variance = share * (1 - share) / size
        title = f"{words.expression(description.response)} {'>' if ordered else '='} {names[j]}"
        x = _bin_means(groups, p, data.weights)
        found[title] = Binned(x, share, *wilson_limits(share, variance, size, z))
    return found


def bin_count(bins: int | None, nobs: int) -> int:
    """The caller's number of bins; by default from 3 to 20, growing with the observations."""
    if bins is None:
        return int(np.clip(round(nobs ** (1 / 3) * 0.75), 3, 20))
    check_count("bins", bins)
    if bins > _MOST_BINS:
        raise OrdregError(f"bins is {bins:,}, and the limit is {_MOST_BINS}.")
    return bins


def _shown(counts: Floats, ordered: bool) -> Ints:
    """Every cutpoint; or of very many, those nearest to even shares of the rows."""
    every = evenly(len(counts) - ordered)
    if not ordered or len(every) == len(counts) - 1:
        return every
    targets = np.arange(1, len(every) + 1) / (len(every) + 1) * counts.sum()
    return np.unique(counts.cumsum().searchsorted(targets).clip(max=len(counts) - 2))


def residual_view(
    estimate: Estimate, against: str | None, kind: str, seed: Any, words: Words
) -> ResidualView:
    sample, rng = estimate.sample, random_generator(seed)
    column = predictor_column(estimate, words) if against is None else sample.column(against)
    kept, design = _observations(sample.design, column, rng)
    rows = sample.rows if kept is None else sample.rows.take(kept)
    y, column = (sample.y, column) if kept is None else (sample.y[kept], column.take(kept))
    values = residuals_of(estimate, kind, rows, y, rng)
    weights = design.weights_or_ones
    if column.is_numeric:
        x, ticks = column.values, None
        groups = quantile_groups(x, design.weights, int(np.clip(len(y) ** (1 / 3), 4, 30)))
    else:
        column = column.without_unused()
        groups, x = column.values, column.values.astype(float)
        ticks = [words.level(column.name, label) for label in column.labels]
    link, trend = estimate.family.error_link, None
    if kind != "surrogate" or not np.isnan(link.mean):
        mean, variance, _ = _means(groups, values, design)
        error = np.sqrt(np.where(variance > 0, variance, np.nan))
        half = t_quantile(0.05, design.variance.df) * error
        trend = Binned(_bin_means(groups, x, weights), mean, mean - half, mean + half)
    quantiles = None
    if kind == "surrogate" and against is None:
        ranked, shares = _ranked(values, design.weights)
        quantiles = link.ppf(shares) - center(link), ranked
    drawn = spread_sample(len(y), _POINTS) if len(y) > _POINTS else np.arange(len(y))
    points = x[drawn], values[drawn]
    name = words.variable(column.name)
    return ResidualView(kind, name, ticks, points, len(y), trend, link.name, quantiles)


def predictor_column(estimate: Estimate, words: Words) -> Column:
    """The linear predictor; where there are several, the expected level."""
    family, params, values = estimate.family, estimate.params, np.empty(estimate.sample.n_rows)
    name = "Linear predictor"
    for part, rows in row_chunks(estimate, estimate.sample.rows):
        predictor = family.linear_predictor(params, rows)
        if predictor.ndim > 1:
            scores = estimate.description.scores
            response = words.expression(estimate.description.response)
            name = f"Predicted {scores.mean_name} of {response}"
            predictor = family.probabilities(params, rows) @ scores.values
        values[part] = predictor
    return Column(name, "number", values)


def _observations(
    design: SamplingDesign, column: Column, rng: np.random.Generator
) -> tuple[Ints | None, SamplingDesign]:
    """The rows with a value in the column, each as often as it counts; None for all, once."""
    if design.frequency is None and column.is_complete:
        return None, design
    kept = np.flatnonzero(np.isfinite(column.values) & ~column.missing())
    if not len(kept):
        raise DataError(f"{column.name!r} is missing in every fitted row.")
    if design.frequency is not None:
        counts = design.frequency[kept].astype(np.int64)
        if counts.sum() > (most := max(_MOST_DRAWS, len(kept))):
            counts = rng.binomial(counts, most / counts.sum())
        kept = kept.repeat(counts)
    sampling = None if design.sampling_weights is None else design.sampling_weights[kept]
    cluster = None if design.cluster is None else design.cluster[kept]
    return kept, SamplingDesign(len(kept), None, sampling, cluster)


def _ranked(values: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Some order statistics, with every one of the extremes, and the share that lies below each."""
    n = len(values)
    if weights is None:
        ranked, shares = np.sort(values), (np.arange(n) + 0.5) / n
    else:
        order = values.argsort()
        ranked, weights = values[order], weights[order]
        shares = (weights.cumsum() - weights / 2) / weights.sum()
    tail = np.geomspace(1, n, 400).astype(np.intp).clip(1, n)
    shown = np.unique(np.concatenate([tail - 1, n - tail, spread_sample(n, min(n, 300))]))
    return ranked[shown], shares[shown]


def _bin_means(groups: Ints, values: Floats, weights: Floats) -> Floats:
    return np.bincount(groups, weights * values) / np.bincount(groups, weights)


def _means(groups: Ints, values: Floats, design: SamplingDesign) -> tuple[Floats, Floats, Floats]:
    """Each bin's mean, the variance of that over rows or clusters, and its effective size."""
    weights, repeats = design.weights_or_ones, design.repeats
    totals, means = np.bincount(groups, weights), _bin_means(groups, values, weights)
    deviations = weights * (values - means[groups])
    if design.cluster is None:
        squares = np.bincount(groups, deviations**2 / repeats)
    else:
        cell, keys = pd.factorize(design.cluster.astype(np.intp) * len(totals) + groups)
        squares = np.bincount(keys % len(totals), sum_at(cell, deviations, len(keys)) ** 2)
    return means, squares / totals**2, totals**2 / np.bincount(groups, weights**2 / repeats)
