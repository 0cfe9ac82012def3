"""Average predictions and average marginal effects, with delta-method errors."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.errors import check_choice, check_fraction
from ordreg.numerics.arrays import Floats, Ints
from ordreg.regression.effects.averages import averages, labelled
from ordreg.regression.effects.population import describes_population, population_errors
from ordreg.regression.effects.predict import (
    BY_LEVEL,
    bounded_limits,
    cutpoint_weights,
    level_series,
    possible_range,
    quantity_name,
    require_order,
)
from ordreg.regression.effects.scenarios import read_scenarios, read_variables
from ordreg.regression.estimate import FittedModel
from ordreg.regression.families.totals import Totals
from ordreg.report.estimates import estimate_table, t_quantile


class _Quantities(NamedTuple):
    """What to report, each as a constant plus a weighted sum of P(Y <= j)."""

    labels: pd.Series
    constant: Floats
    cuts: Ints
    weights: Floats

    @classmethod
    def of(cls, estimate: FittedModel, which: str) -> "_Quantities":
        check_choice("kind of prediction", which, (*BY_LEVEL, "mean"))
        if which != "prob":
            require_order(estimate.description, f"which={which!r}")
        description, top = estimate.description, estimate.family.n_levels - 1
        if which == "mean":
            terms = cutpoint_weights(description, which, np.zeros(1, dtype=int))
            name = pd.Series([quantity_name(description, which)])
            return cls(name, description.require_scores()[-1:], *terms)
        # P(Y >= lowest) and P(Y <= highest) are 1 whatever the model, and are left out.
        levels = np.arange(int(which == "exceedance"), top + (which != "cumprob"))
        constant = 1.0 * ((levels == top) | (which == "exceedance"))
        labels = level_series(description, levels, pd.RangeIndex(len(levels)))
        return cls(labels, constant, *cutpoint_weights(description, which, levels))

    def measure(self, estimate: FittedModel, totals: Iterable[Totals]) -> Floats:
        """Values without the constant, their standard errors and df: (3, totals, quantities)."""
        combined = (total.combined(self.cuts, self.weights) for total in totals)
        found = [(value, *estimate.errors_of(gradient)) for value, gradient in combined]
        return np.swapaxes(found, 0, 1)


def average_predictions(
    estimate: FittedModel, at: Any = None, by: Any = None, which: str = "prob", alpha: float = 0.05
) -> pd.DataFrame:
    """Intervals are symmetric on the logit scale of the quantity's range, as for single rows."""
    check_fraction("alpha", alpha)
    quantities = _Quantities.of(estimate, which)
    scenarios = read_scenarios(estimate.sample, at, by)
    means = (one for [[one]] in averages(estimate, scenarios))
    if describes_population(estimate):
        kept = list(means)
        value, _, df = quantities.measure(estimate, kept)
        error = population_errors(estimate, scenarios, kept, quantities.cuts, quantities.weights)
    else:
        value, error, df = quantities.measure(estimate, means)
    span = possible_range(estimate.description, which)
    value, error, df = (value + quantities.constant).ravel().clip(*span), error.ravel(), df.ravel()
    limits = bounded_limits(value, t_quantile(alpha, df) * error, *span)
    table = estimate_table(value, error, alpha=alpha, limits=limits, df=df)
    return labelled(table, scenarios, [], quantities.labels)


def marginal_effects(
    estimate: FittedModel,
    terms: Any = None,
    at: Any = None,
    by: Any = None,
    which: str = "prob",
    alpha: float = 0.05,
) -> pd.DataFrame:
    check_fraction("alpha", alpha)
    quantities, variables = _Quantities.of(estimate, which), read_variables(estimate.sample, terms)
    scenarios = read_scenarios(estimate.sample, at, by)
    effects = (
        effect
        for scenario in averages(estimate, scenarios, variables)
        for first, *others in scenario
        for effect in [other - first for other in others] or [first]
    )
    value, error, df = quantities.measure(estimate, effects)
    contrasts = [(variable.name, label) for variable in variables for label in variable.contrasts]
    table = estimate_table(value.ravel(), error.ravel(), alpha=alpha, df=df.ravel())
    return labelled(table, scenarios, contrasts, quantities.labels)
