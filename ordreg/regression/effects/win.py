"""The probability that a draw from one standardised arm beats an independent one from another."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordreg.errors import OrdregError, check_fraction
from ordreg.regression.effects.averages import averages, labelled
from ordreg.regression.effects.predict import bounded_limits, require_order
from ordreg.regression.effects.scenarios import read_scenarios, read_variables
from ordreg.regression.estimate import FittedModel
from ordreg.regression.families.totals import Totals
from ordreg.report.estimates import estimate_table, t_quantile


def win_probability(
    estimate: FittedModel, term: Any, at: Any, by: Any, alpha: float
) -> pd.DataFrame:
    """The interval, and the test against one half, are both on the log of the win odds."""
    check_fraction("alpha", alpha)
    require_order(estimate.description, "win_probability()")
    variables = read_variables(estimate.sample, [] if term is None else term)
    for name, values, _ in variables:
        if values is None:
            raise OrdregError(
                f"{name!r} is a number, so name the two values to compare, the reference first: "
                f"win_probability({{{name!r}: [low, high]}})."
            )
    scenarios = read_scenarios(estimate.sample, at, by)
    value, error, df = np.transpose(
        [
            _win(estimate, control, arm)
            for scenario in averages(estimate, scenarios, variables)
            for control, *arms in scenario
            for arm in arms
        ]
    )
    limits = bounded_limits(value, t_quantile(alpha, df) * error)
    table = estimate_table(value, error, alpha=alpha, limits=limits, df=df)
    with np.errstate(all="ignore"):
        test = estimate_table(special.logit(value), error / (value * (1 - value)), df=df)
    table[["statistic", "p_value"]] = test[["statistic", "p_value"]]
    contrasts = [(v.name, f"{label} > {v.labels[0]}") for v in variables for label in v.labels[1:]]
    return labelled(table, scenarios, contrasts, None)


def _win(estimate: FittedModel, control: Totals, arm: Totals) -> tuple[float, float, float]:
    """P(Y1 > Y0) + P(Y1 = Y0) / 2 with its error and df, from the two distribution functions."""
    f0, f1 = (np.concatenate([[0], one.value, [1]]) for one in (control, arm))
    value = np.diff(f1) @ (f0[:-1] + f0[1:]) / 2
    # Raising one arm's curve at a cutpoint counts against half of the other's two levels beside it.
    cuts = np.arange(len(arm.value))[None, :]
    gain = control.combined(cuts, (f1[None, 2:] - f1[:-2]) / 2)[1].toarray()
    loss = arm.combined(cuts, (f0[None, 2:] - f0[:-2]) / 2)[1].toarray()
    (error,), (df,) = estimate.errors_of(gain - loss)
    return float(value.clip(0, 1)), error, df
