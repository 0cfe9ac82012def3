"""Errors of whatever is computed from averages. A survey's allow for the sampled predictors too.

A cluster sample can be far less sure of the predictors' distribution than of the coefficients. So
each row's influence on an average has two parts: through the estimates, and as one of the rows
averaged (Graubard and Korn 1999, "Predictive margins with survey data").
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.linearized import Linearized
from ordreg.numerics.matrix import Matrix
from ordreg.regression.effects.averages import Averages
from ordreg.regression.estimate import FittedModel
from ordreg.regression.sample import Sample
from ordreg.sampling.sandwich import Scores

_AT_ONCE = 512  # quantities that share one pass over the rows


def describes_population(model: FittedModel) -> bool:
    """Whether averages over the fitted rows stand for those of a surveyed population."""
    return model.description.options.plan.is_survey and model.influence is not None


def errors_of(averages: Averages, quantities: Linearized) -> tuple[Floats, Floats]:
    """The standard errors of a vector of functions of the averages, and the df of their t."""
    model = averages.model
    if averages.is_of_one_row or not describes_population(model):
        parts = chunks(len(quantities.value), len(model.params), 2**23)
        errors, df = np.hstack([model.errors_of(averages.gradient(quantities[p])) for p in parts])
        return errors, df
    parts = chunks(len(quantities.value), 1, _AT_ONCE)
    variances = [_InPopulation(averages, quantities[part]).variances() for part in parts]
    errors = np.sqrt(np.concatenate(variances).clip(0))
    return errors, np.full(len(errors), model.description.variance.df)


class _Use(NamedTuple):
    """How some quantities depend on a row's part in one average, per unit of the row's weight."""

    which: int  # the average
    users: Ints  # the quantities
    derivatives: csc_array | Floats
    at_mean: Floats  # their product with the average itself


@dataclass(frozen=True, eq=False)
class _InPopulation:
    """Some functions of averages, as estimates of their values in the population."""

    averages: Averages
    quantities: Linearized

    def variances(self) -> Floats:
        model, gradients = self.averages.model, self.averages.gradient(self.quantities)
        if model.description.options.plan.survey.replicates is not None:
            return self._by_replicates(gradients)
        influence = model.influence
        assert influence is not None
        jacobian = influence.jacobian
        in_estimates = gradients.toarray() if jacobian is None else gradients.dot(jacobian)
        by_score = influence.bread.dot(in_estimates.T)

        def influences(part: Sample) -> Scores:
            scores, averaged = model.scores_in(part), _AsAveraged(self, part)

            def of_rows(rows: slice) -> Matrix:
                stretches = averaged.stretches(rows)
                both = [scores(some).dot(by_score).T + averaged.of(some) for some in stretches]
                return Matrix.from_array(np.concatenate(both, axis=1).T)

            return of_rows

        by = list(self.averages.scenarios.by)
        variances = model.fitted_rows.total_variances(influences, gradients.n_rows, by)
        if jacobian is None:
            return variances
        # The errors of predicted random effects show as variation between clusters, but only in an
        # average over many. That over one group still has all the uncertainty of its effects.
        return np.maximum(variances, model.covariance.variances(gradients))

    def _by_replicates(self, gradients: Matrix) -> Floats:
        """Each replicate moves the estimates, as the covariance's root records, and the rows."""
        model = self.averages.model
        replicates, weights = model.sample.design.replicates, model.sample.design.weights
        assert replicates is not None and weights is not None
        moves = np.zeros((gradients.n_rows, len(replicates.names)))
        averaged = _AsAveraged(self, model.sample)
        for rows in averaged.stretches(slice(0, len(weights))):
            moves += averaged.of(rows) @ (replicates.weights[:, rows] - weights[rows]).T
        moves *= np.sqrt(replicates.multipliers)
        with_estimates = moves * (moves + 2 * gradients.dot(model.covariance.root))
        return model.covariance.variances(gradients) + with_estimates.sum(axis=1)

    @cached_property
    def uses(self) -> dict[int, list[_Use]]:
        """By scenario."""
        means, basis = self.averages.values.value, self.averages.coarse.basis
        _, n_scenarios, width = means.shape
        jacobian, uses = self.quantities.jacobian(means.size).tocsc(), dict[int, list[_Use]]()
        for place in np.unique(self.quantities.inputs // width).tolist():
            which, scenario = divmod(place, n_scenarios)
            block = jacobian[:, place * width : (place + 1) * width]
            users = np.unique(block.indices)
            share = 1 / self.averages.scenarios.groups.weights[self._group_of(scenario)]
            derivatives = block[users] * share
            at_mean = derivatives @ means[which, scenario]
            derivatives = derivatives if basis is None else derivatives @ basis
            if 8 * derivatives.nnz > np.prod(derivatives.shape):
                derivatives = derivatives.toarray()
            uses.setdefault(scenario, []).append(_Use(which, users, derivatives, at_mean[:, None]))
        return uses

    def _group_of(self, scenario: int) -> int:
        return scenario // len(self.averages.scenarios.settings)


@dataclass(frozen=True, eq=False)
class _AsAveraged:
    """The influence that each row of a part has as one of those averaged, per unit of weight."""

    population: _InPopulation
    part: Sample

    def of(self, rows: slice) -> Floats:
        """(quantities, n), for one of the `stretches`."""
        averages = self.population.averages
        if averages.stand_ins is None:
            return self._own(np.arange(rows.start, rows.stop))
        return self._of_stand_ins[:, averages.standing_in.searchsorted(averages.stand_ins[rows])]

    def stretches(self, rows: slice) -> list[slice]:
        averages = self.population.averages
        size = averages.stretch_size(self.part)
        parts = chunks(rows.stop - rows.start, 1, size)
        return [slice(rows.start + some.start, rows.start + some.stop) for some in parts]

    @cached_property
    def _of_stand_ins(self) -> Floats:
        rows = self.population.averages.standing_in
        return np.hstack([self._own(rows[some]) for some in self.stretches(slice(0, len(rows)))])

    def _own(self, rows: Ints) -> Floats:
        averages, groups = self.population.averages, self._group_of_row[rows]
        influence = np.zeros((len(self.population.quantities.value), len(groups)))
        for scenario, uses in self.population.uses.items():
            group, setting = divmod(scenario, len(averages.scenarios.settings))
            members = np.flatnonzero(groups == group)
            if not len(members):
                continue
            stretch = averages.held(self.part, rows[members], group, setting)
            by_average = averages.of_rows(stretch, [use.which for use in uses])
            for use, of_rows in zip(uses, by_average, strict=True):
                deviations = use.derivatives @ of_rows.T - use.at_mean
                if len(members) < len(rows):
                    influence[np.ix_(use.users, members)] += deviations
                    continue
                # Whole rows are far quicker to add to, one by one, than a grid of places.
                for user, values in zip(use.users, deviations, strict=True):
                    influence[user] += values
        return influence

    @cached_property
    def _group_of_row(self) -> Ints:
        return self.population.averages.scenarios.groups.of_rows(self.part)
