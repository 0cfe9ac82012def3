"""The polychoric correlation, from two columns or from a table of counts."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.labels import fold, number_in
from ordreg.data.scales import scale_ranks
from ordreg.data.screening import in_response, refuse_suspects
from ordreg.errors import ConvergenceError, DataError, check_choice, check_flag, listing, plural
from ordreg.latent.correlations.one_correlation import PairFit
from ordreg.latent.correlations.pair_results import METHODS, Polychoric
from ordreg.latent.correlations.polychoric import (
    TableModel,
    fit_table,
    fit_table_in_two_steps,
    table_errors,
    two_step_errors,
)
from ordreg.latent.design_columns import one_column
from ordreg.latent.item_levels import level_orders, on_shared_scales
from ordreg.latent.items import (
    empty_level_note,
    missing_notes,
    read_pair,
    refuse_uninformative,
    sampled_items,
)
from ordreg.latent.tables import FIX_THRESHOLDS, CountTable, read_table, read_thresholds
from ordreg.numerics.arrays import Floats, sum_at
from ordreg.numerics.threads import serial_blas
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.plan import SamplingPlan
from ordreg.sampling.survey import Survey

# A threshold with a larger standard error could be at any prevalence at all.
_VAGUEST_THRESHOLD = 5.0
_UNIDENTIFIED = "The sampled cells do not identify the model"


def polychoric(
    x: Any,
    y: Any,
    method: str = "ml",
    freq_weights: Any = None,
    equal_thresholds: bool = False,
    *,
    thresholds: Any = None,
    levels: Any = None,
    missing: Any = None,
    survey: Survey | None = None,
    subpop: Any = None,
    sampling_weights: Any = None,
    cluster: Any = None,
    strata: Any = None,
    robust: bool | str = False,
) -> Polychoric:
    """The correlation of the normal variables behind two ordinal ones; tetrachoric for binary ones.

    Args:
        x: One column: a Series of any library, an array or a list.
        y: The other, of the same length.
        method: `"ml"` estimates thresholds and correlation together, and a pair with one value
            missing counts toward the other's thresholds. `"two-step"` uses complete pairs, and
            takes the thresholds from their margins.
        freq_weights: How many identical pairs each row stands for.
        equal_thresholds: Give both variables the same thresholds, as for twins or raters.
        thresholds: Fix them, as normal scores: one list for both variables, or a pair of lists.
        levels: The order from low to high: one list for both, a pair of lists, or a dict of lists
            by name. A tuple in a list merges levels.
        missing: Values to treat as missing: one list for both, or a dict of lists by name.
        survey: The sampling design, as an `ordreg.Survey` that holds the columns themselves.
            Errors are then design-based, and tests use t and F on `df_design`.
        subpop: True for the rows to analyse. The others stay in the design.
        sampling_weights: With `cluster` and `strata`, the short form of `survey`.
        cluster: Each row's cluster.
        strata: Each row's stratum.
        robust: Sandwich errors, which do not assume normality. Two-step errors never do.

    Returns:
        The estimate, with its error, thresholds, expected counts and test of fit.

    Examples:
        >>> import ordreg
        >>> fit = ordreg.polychoric([0, 0, 1, 1], [0, 1, 0, 1], freq_weights=[508, 48, 35, 34])
        >>> round(fit.rho, 3), round(fit.se, 3)
        (0.652, 0.063)
    """
    _check_options(method, equal_thresholds)
    plan = SamplingPlan.of(
        survey,
        subpop,
        sampling_weights=sampling_weights,
        cluster=one_column(cluster),
        strata=strata,
        robust=robust,
    )
    first, second, weights, declared, sampling = read_pair(
        x, y, ("x", "y"), freq_weights, missing, plan
    )
    orders = _two_orders(levels, first, second)
    suspects = [in_response(first, weights, orders[0]), in_response(second, weights, orders[1])]
    refuse_suspects(suspects, declared, [first.name, second.name])
    pair = on_shared_scales([first, second], orders)
    items = sampled_items(pair, weights, sampling, keep_levels=True, complete=method != "ml")
    first, second = items.columns
    refuse_uninformative(first, second)
    if equal_thresholds:
        first, second = _on_one_scale(first, second)
    shape = len(first.labels) + 1, len(second.labels) + 1
    cells = (first.values.astype(np.intp) + 1) * shape[1] + second.values + 1
    counts = sum_at(cells, items.weights, shape[0] * shape[1]).reshape(shape)
    table = CountTable(counts[1:, 1:], first.labels, second.labels, (first.name, second.name))
    only_x, only_y = counts[1:, 0], counts[0, 1:]
    rows = (
        counts if items.design is None else sum_at(cells, items.repeats, counts.size).reshape(shape)
    )
    notes = [
        *items.notes,
        *missing_notes(method, rows[1:, 0].sum() + rows[0, 1:].sum(), rows[0, 0]),
    ]
    lone = (only_x, only_y) if method == "ml" else (0 * only_x, 0 * only_y)
    result = _fit(table, lone, method, equal_thresholds, thresholds, notes)
    if items.design is not None:
        fit = _with_design(result, first, second, items.design)
        result = replace(result, nobs=int(rows[1:, 1:].sum()), _fit=fit)
    return replace(result, _subpop=items.subpop)


@serial_blas
def _with_design(result: Polychoric, x: Column, y: Column, design: SamplingDesign) -> PairFit:
    table, model = result._table, result._model
    # The table may have lost levels that have no rows.
    codes = [
        column.recode([kept.index(a) if a in kept else -1 for a in column.labels], kept).values
        for column, kept in ((x, table.rows), (y, table.columns))
    ]
    errors = two_step_errors if result.method == "two-step" and not model.fixed else table_errors
    return result._fit.with_errors(errors(model, result._fit, np.column_stack(codes), design))


def polychoric_table(
    counts: Any, method: str = "ml", equal_thresholds: bool = False, thresholds: Any = None
) -> Polychoric:
    """The polychoric correlation of a table of counts, which may be an ascertained sample.

    Args:
        counts: Nested lists, an array or a frame, with levels from low to high. A NaN cell could
            not have been sampled, and the likelihood is divided by the probability of the rest.
        method: `"ml"`, or `"two-step"` to take the thresholds from the margins.
        equal_thresholds: Give rows and columns the same thresholds.
        thresholds: Fix them, as normal scores: one list for both variables, or a pair of lists.

    Returns:
        The estimate, with its error, thresholds, expected counts and test of fit.

    Examples:
        Twins sampled through one affected twin, for a trait with a prevalence of 1%:

        >>> import ordreg
        >>> from math import nan
        >>> round(ordreg.polychoric_table([[nan, 11], [nan, 13]], thresholds=[2.326]).rho, 3)
        0.9
    """
    _check_options(method, equal_thresholds)
    table, notes = read_table(counts), []
    if table.ascertained:
        hidden = plural(np.isnan(table.counts).sum(), "cell")
        notes.append(f"The likelihood allows for {hidden} that could not have been sampled.")
    notes += table.notes
    lone = np.zeros(len(table.rows)), np.zeros(len(table.columns))
    return _fit(table, lone, method, equal_thresholds, thresholds, notes)


def _check_options(method: str, equal_thresholds: bool) -> None:
    check_choice("method", method, METHODS)
    check_flag("equal_thresholds", equal_thresholds)


@serial_blas
def _fit(
    table: CountTable,
    lone: tuple[Floats, Floats],
    method: str,
    equal: bool,
    thresholds: Any,
    notes: list[str],
) -> Polychoric:
    if table.names[0] == table.names[1]:
        table = replace(table, names=(f"{table.names[0]} (1)", f"{table.names[1]} (2)"))
    if equal:
        _refuse_unlike(table)
    fixed = read_thresholds(thresholds, table.counts.shape)
    if not (fixed and table.ascertained):
        _refuse_constant(table)
    if fixed is None:
        table, lone = _without_empty_levels(table, lone, equal, notes)
    elif equal and not np.array_equal(*fixed):
        raise DataError("thresholds= gives two different lists, against equal_thresholds=True.")
    model = TableModel(table.counts, *lone, bool(equal), fixed)
    if table.ascertained:
        _refuse_unidentified(model, method)
    in_two_steps = method == "two-step" and not fixed  # fixed thresholds leave only the second
    fit = fit_table_in_two_steps(model) if in_two_steps else fit_table(model)
    if table.ascertained and not fixed:
        variances = np.inf if fit is None else fit.covariance.diagonal()[1:].max()
        if not variances < _VAGUEST_THRESHOLD**2:
            raise DataError(f"{_UNIDENTIFIED}. {FIX_THRESHOLDS}")
    if fit is None:
        raise ConvergenceError("The search for the polychoric correlation did not converge.")
    nobs = int(table.total) if table.total.is_integer() else table.total
    return Polychoric(method, nobs, tuple(notes), fit, table, model)


def _refuse_constant(table: CountTable) -> None:
    for name, axis in zip(table.names, (1, 0), strict=True):
        if (table.counts > 0).any(axis).sum() > 1:
            continue
        if table.ascertained:
            raise DataError(f"{_UNIDENTIFIED}, since {name!r} is constant. {FIX_THRESHOLDS}")
        raise DataError(
            f"{name!r} is constant in this table, so it has no correlation. If its other levels "
            "could not have been sampled, write NaN for them."
        )


def _refuse_unidentified(model: TableModel, method: str) -> None:
    if not model.is_identified():
        remedy = "They say nothing of the correlation." if model.fixed else FIX_THRESHOLDS
        raise DataError(f"{_UNIDENTIFIED}. {remedy}")
    if method == "two-step" and not model.fixed:
        raise DataError(
            "The margins of an ascertained sample are not the population's, so they give no "
            f'thresholds for two steps. Use method="ml". Or else: {FIX_THRESHOLDS}'
        )


def _without_empty_levels(
    table: CountTable, lone: tuple[Floats, Floats], equal: bool, notes: list[str]
) -> tuple[CountTable, tuple[Floats, Floats]]:
    """A level without pairs has no threshold of its own to estimate."""
    seen, hidden = table.counts > 0, np.isnan(table.counts)
    rows = seen.any(1) | hidden.any(1) | (lone[0] > 0)
    columns = seen.any(0) | hidden.any(0) | (lone[1] > 0)
    if equal:
        rows = columns = rows | columns
    sides = zip(table.names, (table.rows, table.columns), (rows, columns), strict=True)
    for name, labels, kept in sides:
        if not kept.all():
            notes.append(empty_level_note(name, [labels[i] for i in np.flatnonzero(~kept)]))
    return table.keep(rows, columns), (lone[0][rows], lone[1][columns])


def _refuse_unlike(table: CountTable) -> None:
    rows, columns = table.rows, table.columns
    shifted = set(rows) & set(columns) and rows != columns
    if len(rows) != len(columns) or shifted:
        raise DataError(
            f"Equal thresholds need the same levels for both variables, but they have "
            f"{listing(rows)} and {listing(columns)}. Give a level that one lacks a count of 0."
        )


def _two_orders(levels: Any, *columns: Column) -> list[Any]:
    """Here `levels=` may also be a pair of lists."""
    lists = isinstance(levels, tuple | list) and all(isinstance(x, list | None) for x in levels)
    return list(levels) if lists and len(levels) == 2 else level_orders(levels, columns, "column")


def _on_one_scale(x: Column, y: Column) -> tuple[Column, Column]:
    """Both columns with the levels of either, since one may happen to lack some."""
    keys = [[fold(label) for label in column.labels] for column in (x, y)]
    labels = dict(zip([*keys[1], *keys[0]], [*y.labels, *x.labels], strict=True))
    numbers = all(type(label) in (int, float) for label in labels.values())
    parallel = not numbers and len(keys[0]) == len(keys[1]) == len(labels) / 2
    if x.labels == y.labels or parallel:
        return x, y
    ranks: Sequence[Any] = [number_in(label) for label in labels.values()]
    if None in ranks:
        ranks = scale_ranks(list(labels)) or ranks
    order = max(keys, key=len)
    if len(order) < len(labels) and None not in ranks:
        order = [key for _, key in sorted(zip(ranks, labels, strict=True))]
    if any([key for key in order if key in own] != own for own in keys):
        raise DataError(
            f"Equal thresholds need one scale, but {x.name!r} has the levels {listing(x.labels)} "
            f"and {y.name!r} has {listing(y.labels)}. Give them all in order with levels=."
        )
    x, y = (
        column.recode([order.index(key) for key in own], map(labels.get, order))
        for column, own in zip((x, y), keys, strict=True)
    )
    return x, y
