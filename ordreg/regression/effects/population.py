"""Errors of whatever is computed from averages. A survey's allow for the sampled predictors too.

A cluster sample can be far less sure of the predictors' distribution than of the coefficients. So
each row's influence on an average has two parts: through the estimates, and as one of the rows
averaged (Graubard and Korn 1999, "Predictive margins with survey data").
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csc_array

from ordreg.numerics.arrays import Floats, Ints, chunks, sum_at
from ordreg.numerics.linearized import Linearized
from ordreg.numerics.matrix import Matrix
from ordreg.regression.effects.averages import Averages
from ordreg.regression.estimate import FittedModel
from ordreg.sampling.sandwich import total_variances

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


@dataclass(frozen=True, eq=False)
class _InPopulation:
    """Some functions of averages, as estimates of their values in the population."""

    averages: Averages
    quantities: Linearized

    def variances(self) -> Floats:
        model, gradients = self.averages.model, self.averages.gradient(self.quantities)
        design, influence = model.sample.design, model.influence
        if design.replicates is not None:
            return self._by_replicates(gradients)
        assert influence is not None
        jacobian = influence.jacobian
        in_estimates = gradients.toarray() if jacobian is None else gradients.dot(jacobian)
        by_score = influence.bread.dot(in_estimates.T)

        def of_rows(rows: slice) -> Matrix:
            parts = self._stretches(rows)
            both = [influence.scores(part).dot(by_score).T + self._as_rows(part) for part in parts]
            return Matrix.from_array(np.concatenate(both, axis=1).T)

        variances = total_variances(of_rows, gradients.n_rows, design)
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
        for part in self._stretches(slice(0, len(weights))):
            moves += self._as_rows(part) @ (replicates.weights[:, part] - weights[part]).T
        moves *= np.sqrt(replicates.multipliers)
        with_estimates = moves * (moves + 2 * gradients.dot(model.covariance.root))
        return model.covariance.variances(gradients) + with_estimates.sum(axis=1)

    def _as_rows(self, part: slice) -> Floats:
        """Each row's influence as one of those averaged, per unit of weight: (quantities, n)."""
        stand_ins = self.averages.stand_ins
        if stand_ins is None:
            return self._own_influence(np.arange(part.start, part.stop))
        return self._of_stand_ins[:, self.averages.standing_in.searchsorted(stand_ins[part])]

    @cached_property
    def _of_stand_ins(self) -> Floats:
        rows = self.averages.standing_in
        parts = self._stretches(slice(0, len(rows)))
        return np.hstack([self._own_influence(rows[part]) for part in parts])

    def _own_influence(self, rows: Ints) -> Floats:
        averages, groups = self.averages, self._group_of_row[rows]
        n_settings, means = len(averages.scenarios.settings), averages.values.value
        influence = np.zeros((len(self.quantities.value), len(groups)))
        for scenario, uses in self._uses.items():
            group, setting = divmod(scenario, n_settings)
            members = np.flatnonzero(groups == group)
            if not len(members):
                continue
            stretch = averages.held(rows[members], group, setting)
            by_average = averages.of_rows(stretch, [which for which, _, _ in uses])
            for (which, users, derivatives), of_rows in zip(uses, by_average, strict=True):
                deviations = of_rows - means[which, scenario]
                # Whole rows are far quicker to add to than a grid of places.
                places = users if len(members) == len(rows) else np.ix_(users, members)
                influence[places] += derivatives @ deviations.T / self._group_weights[group]
        return influence

    @cached_property
    def _uses(self) -> dict[int, list[tuple[int, Ints, csc_array]]]:
        """By scenario: each average in use, the quantities that use it, and their derivatives."""
        means = self.averages.values.value
        _, n_scenarios, width = means.shape
        jacobian = self.quantities.jacobian(means.size).tocsc()
        uses: dict[int, list[tuple[int, Ints, csc_array]]] = {}
        for place in np.unique(self.quantities.inputs // width).tolist():
            which, scenario = divmod(place, n_scenarios)
            block = jacobian[:, place * width : (place + 1) * width]
            users = np.unique(block.indices)
            uses.setdefault(scenario, []).append((which, users, block[users]))
        return uses

    @cached_property
    def _group_of_row(self) -> Ints:
        return self.averages.scenarios.group_of_row(self.averages.model.sample.n_rows)

    @cached_property
    def _group_weights(self) -> Floats:
        return sum_at(self._group_of_row + 1, self.averages.model.sample.design.weights)[1:]

    def _stretches(self, rows: slice) -> list[slice]:
        parts = chunks(rows.stop - rows.start, 1, self.averages.stretch_size)
        return [slice(rows.start + part.start, rows.start + part.stop) for part in parts]
