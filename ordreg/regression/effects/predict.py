"""Predictions for each row, and their delta-method intervals."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordreg.data.formulas.predictors import NewRows
from ordreg.errors import DataError, OrdregError, check_choice, check_fraction, warn
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.rows import Rows
from ordreg.numerics.threads import ordered_map, serial_blas
from ordreg.regression.effects.coarse_mean import CoarseMean
from ordreg.regression.effects.quantiles import (
    checked_share,
    level_limits,
    level_values,
    quantile_intervals,
)
from ordreg.regression.estimate import FittedModel, count_crossed, crossing_note
from ordreg.regression.sample import Description
from ordreg.report.estimates import figures_table, t_quantile, wald_figures

BY_LEVEL = ("prob", "cumprob", "exceedance")
KINDS = (*BY_LEVEL, "class", "median", "quantile", "mean", "linpred")
WITH_INTERVALS = (*BY_LEVEL, "quantile", "mean", "linpred")
AS_LEVELS = ("class", "median", "quantile")
MAX_CELLS = 10**9  # rows x levels of one table
MAX_INTERVALS = 10**8


def new_rows(estimate: FittedModel, newdata: Any) -> NewRows:
    """The rows of `newdata`, or the fitted rows for None."""
    if newdata is None:
        return estimate.sample.as_new_rows()
    new = estimate.description.predictors.read(newdata)
    if crossed := count_crossed(estimate.family, estimate.params, new.rows):
        warn(crossing_note(crossed))
    return new


def row_chunks(estimate: FittedModel, rows: Rows) -> Iterator[tuple[slice, Rows]]:
    """Stretches of rows whose predictions at every level fit in cache."""
    for part in _stretches(estimate, rows, None):
        yield part, rows.take(part)


def _stretches(estimate: FittedModel, rows: Rows, mean: CoarseMean | None) -> Iterator[slice]:
    family = estimate.family if mean is None else mean.coarse.family
    return chunks(len(rows), rows.stored_width + 4 * family.n_levels)


def require_order(description: Description, what: str) -> None:
    if not description.ordered:
        raise OrdregError(
            f"{what} needs ordered levels, and those of {description.response!r} have no known "
            "order. If they have one, fit with levels=."
        )


def predicted(
    estimate: FittedModel, params: Floats, rows: Rows, which: str, q: float = 0.5
) -> np.ndarray:
    """One of `KINDS` at any parameters: (n, K) for `BY_LEVEL`, and levels as codes."""
    family = estimate.family
    if which not in ("prob", "class", "linpred"):
        require_order(estimate.description, f"which={which!r}")
    match which:
        case "prob":
            return family.probabilities(params, rows)
        case "cumprob":
            return np.column_stack([family.cumulative(params, rows), np.ones(len(rows))])
        case "exceedance":
            return np.column_stack([np.ones(len(rows)), family.exceedance(params, rows)])
        case "class":
            return family.probabilities(params, rows).argmax(axis=1)
        case "median" | "quantile":
            return family.quantile(params, rows, np.full(len(rows), q))
        case "mean":
            scores = estimate.description.require_scores()
            return scores[0] + family.exceedance(params, rows) @ np.diff(scores)
    return family.linear_predictor(params, rows)


@serial_blas
def predict(
    estimate: FittedModel, newdata: Any, which: str, q: float | None = None
) -> pd.DataFrame | pd.Series:
    check_choice("kind of prediction", which, KINDS)
    share = checked_share(which, q)
    new, description = new_rows(estimate, newdata), estimate.description
    if which in BY_LEVEL:
        _check_size(new, len(description.levels), MAX_CELLS)
    if mean := CoarseMean.of(estimate, new.rows) if which == "mean" else None:
        values = _by_chunks(estimate, new, mean.values, mean)
    else:
        values = _by_chunks(
            estimate, new, lambda rows: predicted(estimate, estimate.params, rows, which, share)
        )
    if which in AS_LEVELS:
        return level_series(description, values, new.index)
    if values.ndim == 1:
        return pd.Series(
            values, index=new.index, name=quantity_name(description, which), copy=False
        )
    columns = level_index(description) if which in BY_LEVEL else pd.Index(estimate.predictor_names)
    return pd.DataFrame(values, index=new.index, columns=columns, copy=False)


@serial_blas
def predict_interval(
    estimate: FittedModel, newdata: Any, which: str, alpha: float, q: float | None = None
) -> pd.DataFrame:
    """Intervals are symmetric on the logit scale of the quantity's range, and so stay inside it."""
    check_choice("kind of prediction with an interval", which, WITH_INTERVALS)
    check_fraction("alpha", alpha)
    new, description = new_rows(estimate, newdata), estimate.description
    share = checked_share(which, q)
    if which == "quantile":
        return _quantile_intervals(estimate, new, share, alpha)
    labels = pd.Index([quantity_name(description, which)])
    if which in BY_LEVEL:
        labels = level_index(description)
    if which == "linpred" and estimate.predictor_names:
        labels = pd.Index(estimate.predictor_names)
    _check_size(new, len(labels), MAX_INTERVALS)
    mean = CoarseMean.of(estimate, new.rows) if which == "mean" else None

    def figures_and_df(rows: Rows) -> Floats:
        if mean is None:
            value = predicted(estimate, estimate.params, rows, which).ravel()
            error, df = _errors(estimate, rows, which, len(labels))
        else:
            value, error = mean.values(rows), mean.errors(rows)
            df = np.full(len(rows), description.variance.df)
        limits = None
        if which != "linpred":
            margin = t_quantile(alpha, df) * error
            limits = bounded_limits(value, margin, *possible_range(description, which))
        columns = [*wald_figures(value, error, alpha, limits, df=df), df]
        return np.column_stack(columns).reshape(len(rows), len(labels), len(columns))

    found = _by_chunks(estimate, new, figures_and_df, mean)
    figures, df = np.split(found.reshape(-1, found.shape[-1]).T, [-1])
    has_df = description.variance.is_design_based or np.isfinite(df).any()
    table = figures_table(figures, None, df[0] if has_df else math.inf)
    codes = np.tile(np.arange(len(labels), dtype=np.int32), len(new.index))
    levels = level_series(description, codes, table.index) if which in BY_LEVEL else labels[codes]
    row = new.index.to_flat_index().repeat(len(labels))
    # Unlike an array, a Series goes into a table without a copy.
    table.insert(0, "row", pd.Series(row, copy=False))
    table.insert(1, "level", levels)
    return table


def _quantile_intervals(
    estimate: FittedModel, new: NewRows, q: float, alpha: float
) -> pd.DataFrame:
    description, family, params = estimate.description, estimate.family, estimate.params
    require_order(description, "which='quantile'")
    limits = level_limits(description)

    def intervals(rows: Rows) -> Floats:
        def errors_at(cuts: Ints) -> Floats:
            gradient = family.gradient(params, rows, cuts[:, None], np.ones((len(rows), 1)))
            return np.array(estimate.errors_of(gradient))

        return quantile_intervals(limits, family.cumulative(params, rows), errors_at, q, alpha)

    table = quantile_table(description, _by_chunks(estimate, new, intervals), new.index, q)
    return table if description.variance.is_design_based else table.drop(columns="df")


def quantile_table(
    description: Description, intervals: Floats, index: pd.Index, q: float
) -> pd.DataFrame:
    """The table of some rows' `quantile_intervals`. A quantile has no test against zero."""
    value, error, low, high, df = intervals.T
    untested = np.full(len(value), np.nan)
    table = figures_table(np.array([value, error, untested, untested, low, high]), None)
    table.insert(0, "row", index.to_flat_index())
    table.insert(1, "level", quantity_name(description, "quantile", q))
    return table.assign(df=df)


def possible_range(description: Description, which: str) -> tuple[float, float]:
    if which == "mean":
        values = description.require_scores()
    elif which == "quantile":
        values = level_values(level_limits(description))
    else:
        return 0.0, 1.0
    return values.min(), values.max()


def quantity_name(description: Description, which: str, q: float | None = None) -> str:
    """What output calls a prediction. Levels that are not numbers count as their ranks."""
    if which == "quantile":
        in_ranks = description.scores.are_ranks and description.censoring is None
        return f"{q:g} quantile of the rank" if in_ranks else f"{q:g} quantile"
    return description.scores.mean_name if which == "mean" else which


def bounded_limits(
    value: Floats, margin: Floats, low: float = 0.0, high: float = 1.0
) -> tuple[Floats, Floats]:
    """value +- margin, carried to the logit scale of (low, high) and back."""
    share = (value - low) / (high - low)
    inside = (share > 0) & (share < 1)
    with np.errstate(all="ignore"):
        center, half = special.logit(share), margin / (high - low) / (share * (1 - share))
        lower, upper = (low + (high - low) * special.expit(center + s * half) for s in (-1, 1))
    return np.where(inside, lower, value), np.where(inside, upper, value)


def cutpoint_weights(description: Description, which: str, levels: Ints) -> tuple[Ints, Floats]:
    """A quantity at each of `levels`, as a constant plus a weighted sum of P(Y <= j)."""
    last = len(description.levels) - 2
    if which == "mean":
        each = (len(levels), 1)
        return np.tile(np.arange(last + 1), each), np.tile(
            -np.diff(description.require_scores()), each
        )
    sides = {"prob": [0, 1], "cumprob": [1], "exceedance": [0]}[which]
    cuts = np.array([np.maximum(levels - 1, 0), np.minimum(levels, last)])
    weights = np.array([-1.0 * (levels > 0), 1.0 * (levels <= last)])
    return cuts[sides].T, weights[sides].T


def level_index(description: Description) -> pd.Index:
    return description.level_index.view()


def level_series(description: Description, codes: Ints, index: pd.Index) -> pd.Series:
    """Codes (-1 for missing) as numbers where the levels are numbers, else as a Categorical."""
    levels = level_index(description).rename(None)
    if description.numeric_levels:
        values = pd.api.extensions.take(levels.to_numpy(), codes, allow_fill=True)
    else:
        values = pd.Categorical.from_codes(codes, levels, ordered=description.ordered)
    return pd.Series(values, index=index, name=description.response, copy=False)


def _errors(estimate: FittedModel, rows: Rows, which: str, each: int) -> Floats:
    """The standard errors and df (2, n) of `each` quantities for every row, row by row."""
    family, params = estimate.family, estimate.params
    wide = which == "mean" or len(params) < 200 or estimate.description.predictors.w.names
    parts = []
    for part in chunks(
        len(rows) * each, len(params) if wide else 2 * estimate.covariance.root.shape[1]
    ):
        row, level = np.divmod(np.arange(part.start, part.stop), each)
        if which != "linpred":
            weights = cutpoint_weights(estimate.description, which, level)
            gradient = family.gradient(params, rows.take(row), *weights)
        else:
            gradient = family.predictor_gradient(rows.take(row), level)
        parts.append(estimate.errors_of(gradient))
    return np.hstack(parts)


def _by_chunks(
    estimate: FittedModel,
    new: NewRows,
    function: Callable[[Rows], np.ndarray],
    mean: CoarseMean | None = None,
) -> np.ndarray:
    """The function's values, with NaN (or the code -1) in the place of each incomplete row."""
    first, *others = _stretches(estimate, new.rows, mean)
    value = function(new.rows.take(first))
    values = np.empty((len(new.index), *value.shape[1:]), dtype=value.dtype)
    if new.complete is not None:
        values.fill(np.nan if value.dtype.kind == "f" else -1)

    def put(part: slice, value: np.ndarray) -> None:
        values[part if new.complete is None else new.complete[part]] = value

    put(first, value)
    list(ordered_map(lambda part: put(part, function(new.rows.take(part))), others))
    return values


def _check_size(new: NewRows, columns: int, limit: int) -> None:
    if len(new.index) * columns > limit:
        raise DataError(
            f"{len(new.index):,} rows at {columns:,} levels are past the limit, {limit:,} values. "
            "Pass fewer rows at a time, or ask for which='mean' or 'quantile'."
        )
