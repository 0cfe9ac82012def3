"""The probability that a draw from one standardised arm beats an independent one from another."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordreg.errors import OrdregError, check_fraction
from ordreg.numerics.arrays import Floats
from ordreg.numerics.linearized import Linearized
from ordreg.regression.effects.averages import Average, Averages, Cumulatives
from ordreg.regression.effects.comparisons import Groups
from ordreg.regression.effects.margins import finished, wald_table
from ordreg.regression.effects.predict import require_order
from ordreg.regression.effects.scenarios import read_scenarios, read_variables
from ordreg.regression.estimate import FittedModel
from ordreg.report.estimates import estimate_table


def win_probability(model: FittedModel, term: Any, at: Any, by: Any, alpha: float) -> pd.DataFrame:
    """The interval, and the test against one half, are both on the log of the win odds."""
    check_fraction("alpha", alpha)
    require_order(model.description, "win_probability()")
    variables = read_variables(model.fitted_rows, [] if term is None else term)
    for variable in variables:
        if variable.values is None:
            raise OrdregError(
                f"{variable.name!r} is a number, so name the two values to compare, the reference "
                f"first: win_probability({{{variable.name!r}: [low, high]}})."
            )
    scenarios = read_scenarios(model.fitted_rows, at, by)
    wanted = [Average(held) for variable in variables for held in variable.settings]
    averages = Averages(Cumulatives(model), scenarios, wanted)
    starts = np.cumsum([0, *(len(variable.labels) for variable in variables)])
    arm, control = np.hstack([start + v.pairs for start, v in zip(starts, variables, strict=False)])
    wins = _wins(averages.values[arm], averages.values[control])
    table = against_one_half(wald_table(averages, wins, alpha, (0, 1)))
    contrasts = [(one.name, label) for one in variables for label in one.contrasts(">")]
    table = Groups.of(scenarios).labelled(table, contrasts, None)
    table = finished(table, model, alpha, "win probability")
    table.attrs["null"] = 0.5
    return table


def against_one_half(table: pd.DataFrame) -> pd.DataFrame:
    """A table of probabilities, with tests that their log odds are zero."""
    value, error = table[["estimate", "std_error"]].to_numpy().T
    df = table["df"].to_numpy() if "df" in table else np.inf
    with np.errstate(all="ignore"):
        test = estimate_table(special.logit(value), error / (value * (1 - value)), df=df)
    return table.assign(statistic=test["statistic"], p_value=test["p_value"])


def _wins(arm: Linearized, control: Linearized) -> Linearized:
    """P(Y1 > Y0) + P(Y1 = Y0) / 2, from the two distribution functions: (..., 1)."""
    f0, f1 = _with_ends(control.value), _with_ends(arm.value)
    value = (np.diff(f1) * (f0[..., :-1] + f0[..., 1:]) / 2).sum(axis=-1, keepdims=True)
    # Raising one arm's curve at a cutpoint counts against half of the other's two levels beside it.
    cuts = np.arange(arm.value.shape[-1])[None, :]
    gain = control.reduced(value, cuts, (f1[..., None, 2:] - f1[..., None, :-2]) / 2)
    loss = arm.reduced(0 * value, cuts, (f0[..., None, 2:] - f0[..., None, :-2]) / 2)
    return gain - loss


def _with_ends(cumulative: Floats) -> Floats:
    zero = np.zeros((*cumulative.shape[:-1], 1))
    return np.concatenate([zero, cumulative, zero + 1], axis=-1)
