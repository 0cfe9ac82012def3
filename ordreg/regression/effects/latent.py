"""The latent distribution of a few rows or groups, for drawing."""

from typing import Any

import numpy as np

from ordreg.errors import DataError, OrdregError
from ordreg.numerics.arrays import chunks
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.effects.by_groups import ByGroups
from ordreg.regression.effects.predict import new_rows
from ordreg.regression.maximum_likelihood import CumulativeEstimate
from ordreg.regression.parameter_words import level_words
from ordreg.report.plots.canvas import MOST_PANELS
from ordreg.report.plots.latent import Latent
from ordreg.report.words import Words


def latent(estimate: CumulativeEstimate, newdata: Any, by: Any, words: Words) -> Latent:
    estimate.family.require_latent_variable("plot.latent()")
    if newdata is not None and by is not None:
        raise OrdregError("Give either new rows or by=, not both.")
    rows, titles = (
        _average_rows(estimate, by, words) if newdata is None else _given(estimate, newdata)
    )
    model, params = estimate.family, estimate.params
    location, scale = model.location(params, rows), 1 / model.precision(params, rows)
    if model.n_nonparallel:
        # The mean of a term's slopes moves the density, and the rest moves the thresholds.
        shift = rows.w.dot(model.layout.split(params)[1]).mean(axis=1)
        location = location + shift
    thresholds = location[:, None] + scale[:, None] * model.sorted_cuts(params, rows)
    low, high = model.link.ppf(np.array([0.001, 0.999])).clip(-8, 8)
    margin = 0.15 * (high - low) * scale.max()
    # The outer thresholds of very many levels lie where there is nothing to see.
    seen = thresholds if model.n_levels <= MOST_PANELS else location
    ends = (
        min((location + low * scale).min(), seen.min() - margin),
        max((location + high * scale).max(), seen.max() + margin),
    )
    x = np.linspace(*ends, 601)
    density = model.link.pdf((x - location[:, None]) / scale[:, None]) / scale[:, None]
    description, shares = estimate.description, model.probabilities(params, rows)
    response, levels = words.expression(description.response), level_words(description, words)
    return Latent(response, levels, titles, x, density, thresholds, shares)


def _given(estimate: CumulativeEstimate, newdata: Any) -> tuple[Rows, list[str]]:
    new = new_rows(estimate, newdata)
    if new.complete is not None or not len(new.rows):
        raise DataError("The rows to draw must be one or more, without missing values.")
    _check_count(len(new.rows))
    return new.rows, [""] if list(new.index) == [0] else list(map(str, new.index))


def _average_rows(estimate: CumulativeEstimate, by: Any, words: Words) -> tuple[Rows, list[str]]:
    """For each group, a row that holds the weighted mean of each column."""
    sample = estimate.sample
    groups, n_rows = ByGroups.of(sample, by), sample.n_rows
    _check_count(len(groups))
    weights = sample.design.weights_or_ones
    group, count, rows = groups.of_rows(sample), len(groups), sample.rows
    offset = np.empty((n_rows, 0)) if rows.offset is None else rows.offset[:, None]
    every = Matrix.side_by_side([rows.x, rows.w, rows.z, Matrix.from_array(offset)])
    sums = np.zeros((every.width, count))
    for part in chunks(n_rows, every.stored_width + count):
        shares = weights[part, None] * (group[part, None] == np.arange(count))
        sums += every.take(part).transpose_dot(shares)
    means = sums / groups.weights
    *parts, rest = np.split(means, np.cumsum([rows.x.width, rows.w.width, rows.z.width]))
    x, w, z = (Matrix.from_array(part.T) for part in parts)
    titles = [words.group({k: v[i] for k, v in groups.values.items()}) for i in range(count)]
    return Rows(x, w, z, rest[0] if len(rest) else None), titles


def _check_count(count: int) -> None:
    if count > MOST_PANELS:
        raise OrdregError(f"A plot shows at most {MOST_PANELS} rows or groups, not {count:,}.")
