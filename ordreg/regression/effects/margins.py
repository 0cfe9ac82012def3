"""Average predictions and average marginal effects, with delta-method errors."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from ordreg.core.multiplicity import with_adjusted
from ordreg.data.formulas.altered import Mover
from ordreg.errors import OrdregError, check_flag, check_fraction
from ordreg.numerics.arrays import Ints
from ordreg.numerics.linearized import Linearized
from ordreg.regression.effects.averages import Average, Averages
from ordreg.regression.effects.comparisons import Groups
from ordreg.regression.effects.population import errors_of
from ordreg.regression.effects.predict import bounded_limits, possible_range
from ordreg.regression.effects.quantities import Quantity, read_quantity
from ordreg.regression.effects.scenarios import (
    Scenarios,
    Variable,
    read_scenarios,
    read_variables,
)
from ordreg.regression.estimate import FittedModel
from ordreg.report.estimates import estimate_table, exponentiated, t_quantile


def average_predictions(
    model: FittedModel,
    at: Any = None,
    by: Any = None,
    which: str = "prob",
    alpha: float = 0.05,
    *,
    q: float | None = None,
    differences: Any = None,
    adjust: str | None = None,
    ratios: bool = False,
    stand_ins: Ints | None = None,
) -> pd.DataFrame:
    """Intervals are symmetric on the logit scale of the quantity's range, as for single rows."""
    check_fraction("alpha", alpha)
    quantity = read_quantity(model, which, q)
    scenarios = read_scenarios(model.fitted_rows, at, by)
    _check_ratios(model, which, ratios)
    if ratios and differences is None:
        raise OrdregError("ratios=True compares groups, so it needs differences='reference' too.")
    groups = Groups.of(scenarios, differences, "/" if ratios else "-")
    groups.check_size(len(quantity.labels))
    averages = Averages(quantity.averaged, scenarios, [Average({})], stand_ins)
    predictions = quantity.of(averages.values)
    estimates = groups.from_scenarios(predictions.log() if ratios else predictions)
    bounded = differences is None and which != "linpred"
    span = possible_range(model.description, which) if bounded else None
    table = groups.labelled(wald_table(averages, estimates, alpha, span), [], quantity.labels)
    return finished(table, model, alpha, which, adjust, ratios)


def marginal_effects(
    model: FittedModel,
    terms: Any = None,
    at: Any = None,
    by: Any = None,
    which: str = "prob",
    alpha: float = 0.05,
    *,
    q: float | None = None,
    differences: Any = None,
    adjust: str | None = None,
    ratios: bool = False,
) -> pd.DataFrame:
    check_fraction("alpha", alpha)
    quantity = read_quantity(model, which, q)
    _check_ratios(model, which, ratios)
    sign = "/" if ratios else "-"
    table = effects_table(quantity, terms, at, by, differences, sign, alpha, of_logs=ratios)
    return finished(table, model, alpha, which, adjust, ratios)


def effects_table(
    quantity: Quantity,
    terms: Any,
    at: Any,
    by: Any,
    differences: Any,
    sign: str,
    alpha: float,
    *,
    of_logs: bool = False,
) -> pd.DataFrame:
    """The effects on a quantity or on its log, with `sign` between the values that they compare."""
    sample = quantity.averaged.model.fitted_rows
    variables, scenarios = read_variables(sample, terms), read_scenarios(sample, at, by)
    groups = Groups.of(scenarios, differences, sign)
    groups.check_size(len(quantity.labels) * sum(one.pairs.shape[1] for one in variables))
    averages, effects = _effects(quantity, scenarios, variables, of_logs)
    contrasts = [(one.name, label) for one in variables for label in one.contrasts(sign)]
    table = wald_table(averages, groups.from_scenarios(effects), alpha)
    return groups.labelled(table, contrasts, quantity.labels)


def wald_table(
    averages: Averages, estimates: Linearized, alpha: float, span: tuple[float, float] | None = None
) -> pd.DataFrame:
    """The table of some functions of the averages. Its limits stay within any `span`."""
    estimates = estimates.ravel()
    value, (error, df) = estimates.value, errors_of(averages, estimates)
    if span is None:
        return estimate_table(value, error, alpha=alpha, df=df)
    value = value.clip(*span)
    limits = bounded_limits(value, t_quantile(alpha, df) * error, *span)
    return estimate_table(value, error, alpha=alpha, limits=limits, df=df)


def finished(
    table: pd.DataFrame,
    model: FittedModel,
    alpha: float,
    quantity: str,
    adjust: str | None = None,
    ratios: bool = False,
) -> pd.DataFrame:
    """With any adjusted p-values, ratios in the place of their logs, and words for captions."""
    table = with_adjusted(exponentiated(table) if ratios else table, adjust)
    response = model.description.response
    table.attrs = {"response": response, "alpha": alpha, "quantity": quantity, "null": int(ratios)}
    return table


def _effects(
    quantity: Quantity, scenarios: Scenarios, variables: Sequence[Variable], of_logs: bool
) -> tuple[Averages, Linearized]:
    """The effects (contrasts, scenarios, levels) on a quantity or its log, with their averages."""
    wanted: list[Average] = []
    predictors = quantity.averaged.model.description.predictors
    for variable in variables:
        if variable.span is None:
            wanted += [Average(held) for held in variable.settings]
        else:
            wanted.append(Average({}, Mover.of(predictors, variable.name, variable.span)))
    has_slopes = any(variable.values is None for variable in variables)
    needs_plain = has_slopes and (of_logs or not quantity.is_linear)
    averages = Averages(
        quantity.averaged, scenarios, [*wanted, Average({})] if needs_plain else wanted
    )
    plain = averages.values[-1:] if needs_plain else None
    effects, start = [], 0
    for variable in variables:
        own = averages.values[start : start + max(len(variable.labels), 1)]
        start += len(own.value)
        if variable.values is None:
            slope = quantity.slope(own, plain)
            effects.append(slope / quantity.of(plain) if plain and of_logs else slope)
        else:
            held = quantity.of(own).log() if of_logs else quantity.of(own)
            later, earlier = variable.pairs
            effects.append(held[later] - held[earlier])
    return averages, Linearized.joined(effects)


def _check_ratios(model: FittedModel, which: str, ratios: bool) -> None:
    check_flag("ratios", ratios)
    if ratios and which == "linpred":
        raise OrdregError("The linear predictor has no zero, and so no ratios. Use odds_ratios().")
    if ratios and possible_range(model.description, which)[0] < 0:
        raise OrdregError(
            f"A ratio has no meaning for {model.description.response!r}, which can be negative. "
            "Leave out ratios=, for differences."
        )
