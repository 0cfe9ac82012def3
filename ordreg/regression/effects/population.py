"""Errors of a survey's average predictions, which allow for the sampling of the predictors too.

A cluster sample can be far less sure of the predictors' distribution than of the coefficients. So
each row's influence on an average has two parts: through the estimates, and as one of the rows
averaged (Graubard and Korn 1999, "Predictive margins with survey data").
"""

from typing import TypeGuard

import numpy as np

from ordreg.data.formulas.altered import RowsWithVariables, Setter, Setting
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.regression.effects.scenarios import Scenarios
from ordreg.regression.estimate import FittedModel
from ordreg.regression.families.totals import Totals
from ordreg.regression.maximum_likelihood import FamilyEstimate
from ordreg.sampling.sandwich import sandwich

MAX_LEVELS = 200  # each average takes a pass over rows x levels^2


def describes_population(estimate: FittedModel) -> TypeGuard[FamilyEstimate]:
    """Whether averages over the fitted rows stand for those of a surveyed population."""
    return (
        isinstance(estimate, FamilyEstimate)
        and estimate.sample.design.sampling_weights is not None
        and estimate.family.n_levels <= MAX_LEVELS
    )


def population_errors(
    estimate: FamilyEstimate, scenarios: Scenarios, means: list[Totals], cuts: Ints, weights: Floats
) -> Floats:
    """The errors of each mean's `combined(cuts, weights)`: (means, quantities).

    `means` has the average of P(Y <= j) for each setting within each group.
    """
    hold = Setter.of(estimate.description.predictors, list(scenarios.at))
    bread, each = estimate.solution.covariance(allow_banded=False).root, iter(means)
    sample, family, params = estimate.sample, estimate.family, estimate.params

    def errors(share: Floats, setting: Setting, mean: Totals) -> Floats:
        value, gradient = mean.combined(cuts, weights)
        if not np.isfinite(value).all():
            return np.full(len(value), np.nan)
        by_score = bread @ gradient.dot(bread).T

        def influence(part: slice) -> Matrix:
            columns = {name: column.take(part) for name, column in sample.columns.items()}
            held = hold(RowsWithVariables(sample.rows.take(part), columns), setting)
            own = np.einsum("nis,is->ni", family.cumulative(params, held.rows)[:, cuts], weights)
            through_estimates = sample.scores(family, params, part).dot(by_score)
            return Matrix.from_array(through_estimates + share[part, None] * (own - value))

        return np.sqrt(
            sandwich(Covariance(np.eye(len(value))), influence, sample.design).diagonal()
        )

    found, row_weights = [], sample.design.weights
    assert row_weights is not None
    for group in scenarios.groups:
        member = np.zeros(len(sample.y))
        member[slice(None) if group is None else group] = 1
        share = member / (member @ row_weights)
        found += [errors(share, setting, next(each)) for setting in scenarios.settings]
    return np.array(found)
