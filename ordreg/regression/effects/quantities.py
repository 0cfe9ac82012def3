"""What `which=` asks for, as a function of some averages."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError, check_choice, warn
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.linearized import Linearized
from ordreg.regression.effects.averages import Cumulatives, LinearPredictors
from ordreg.regression.effects.predict import (
    WITH_INTERVALS,
    cutpoint_weights,
    level_series,
    quantity_name,
    require_order,
)
from ordreg.regression.effects.quantiles import InterpolatedQuantile, checked_share, level_limits
from ordreg.regression.estimate import FittedModel


@dataclass(frozen=True, eq=False)
class Quantity(ABC):
    """One or more numbers that summarise a distribution, such as each level's probability."""

    averaged: Cumulatives
    labels: pd.Series

    @abstractmethod
    def of(self, averages: Linearized) -> Linearized:
        """From averages (..., width) to the numbers (..., labels)."""

    @abstractmethod
    def slope(self, changes: Linearized, averages: Linearized | None) -> Linearized:
        """From the averages' derivatives to the numbers'. A linear one needs no `averages`."""

    @property
    def is_linear(self) -> bool:
        return True


@dataclass(frozen=True, eq=False)
class _WeightedSum(Quantity):
    constant: Floats
    places: Ints  # (labels, s): the averages that each number adds up
    weights: Floats

    def of(self, averages: Linearized) -> Linearized:
        sums = self.slope(averages, None)
        return sums.mapped(sums.value + self.constant, 1.0)

    def slope(self, changes: Linearized, averages: Linearized | None) -> Linearized:
        value = (changes.value[..., self.places] * self.weights).sum(axis=-1)
        return changes.reduced(value, self.places, self.weights)


@dataclass(frozen=True, eq=False)
class _Quantile(Quantity):
    quantile: InterpolatedQuantile

    def of(self, averages: Linearized) -> Linearized:
        return self._with_warning(self.quantile.of(averages), averages)

    def slope(self, changes: Linearized, averages: Linearized | None) -> Linearized:
        assert averages is not None
        return self._with_warning(self.quantile.slope(averages, changes), changes)

    @property
    def is_linear(self) -> bool:
        return False

    def _with_warning(self, found: Linearized, averages: Linearized) -> Linearized:
        if (np.isnan(found.value) & ~np.isnan(averages.value[..., :1])).any():
            warn(
                "Some of these quantiles lie in or beside a censored level with an open end, and "
                "are NaN. Choose a q= further from that end."
            )
        return found


def read_quantity(model: FittedModel, which: str, q: float | None) -> Quantity:
    check_choice("kind of prediction", which, WITH_INTERVALS)
    description, share = model.description, checked_share(which, q)
    name = pd.Series([quantity_name(description, which, share)])
    if which == "linpred":
        labels = pd.Series(model.predictor_names) if model.predictor_names else name
        each = np.arange(len(labels))[:, None]
        return _WeightedSum(LinearPredictors(model), labels, np.zeros(1), each, np.ones(each.shape))
    if which != "prob":
        require_order(description, f"which={which!r}")
    averaged, top = Cumulatives(model), model.family.n_levels - 1
    if which == "quantile":
        if top == 1:
            raise OrdregError(
                "A response with two levels has no quantiles between them. Use which='prob'."
            )
        quantile = InterpolatedQuantile(level_limits(description), share, description.nobs)
        return _Quantile(averaged, name, quantile)
    if which == "mean":
        weights = cutpoint_weights(description, which, np.zeros(1, dtype=int))
        return _WeightedSum(averaged, name, description.require_scores()[-1:], *weights)
    # P(Y >= lowest) and P(Y <= highest) are 1 whatever the model, and are left out.
    levels = np.arange(int(which == "exceedance"), top + (which != "cumprob"))
    constant = 1.0 * ((levels == top) | (which == "exceedance"))
    labels = level_series(description, levels, pd.RangeIndex(len(levels)))
    return _WeightedSum(averaged, labels, constant, *cutpoint_weights(description, which, levels))
