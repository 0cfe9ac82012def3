"""Predictions and effects over imputations. Each is found in every fit, and then pooled.

They are pooled as they are, so that probabilities sum to one and an effect is the difference of
two predictions. Limits are then formed as for one fit, with Student's t.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordreg.core.pooled.complete import CompleteData
from ordreg.core.pooled.tables import pool_tables
from ordreg.errors import DataError
from ordreg.regression.effects.predict import (
    bounded_limits,
    level_series,
    possible_range,
    require_order,
)
from ordreg.regression.effects.scenarios import read_scenarios
from ordreg.regression.estimate import Estimate
from ordreg.report.estimates import estimate_table, t_quantile


@dataclass(frozen=True, eq=False)
class EffectPooling:
    estimates: Sequence[Estimate]
    complete: CompleteData

    def shared(self, at: Any) -> Any:
        """`at=`, with one number in the place of each imputation's own `"mean"`."""
        if not isinstance(at, Mapping):
            return at
        read_scenarios(self.estimates[0].sample, at := _listed(at), None)
        return {name: self._values(name, values) for name, values in at.items()}

    def _values(self, name: str, values: Any) -> Any:
        listed = list(values) if pd.api.types.is_list_like(values) else [values]
        if not self.estimates[0].sample.columns[name].is_numeric or "mean" not in listed:
            return values
        means = [read_scenarios(e.sample, {name: "mean"}, None).at[name] for e in self.estimates]
        mean = float(np.mean(np.array(means, dtype=float)))
        return [mean if value == "mean" else value for value in listed]

    def effects(self, tables: Sequence[pd.DataFrame], alpha: float) -> pd.DataFrame:
        return pool_tables(tables, self.complete, alpha)

    def predictions(self, tables: Sequence[pd.DataFrame], which: str, alpha: float) -> pd.DataFrame:
        table = self.effects(tables, alpha)
        if which == "linpred":
            return table
        return _bounded(table, alpha, possible_range(self.estimates[0].description, which))

    def wins(self, tables: Sequence[pd.DataFrame], alpha: float) -> pd.DataFrame:
        """The test against one half is on the log of the win odds, like the interval."""
        table = _bounded(self.effects(tables, alpha), alpha, (0, 1))
        value, error, df = table[["estimate", "std_error", "df"]].to_numpy().T
        with np.errstate(all="ignore"):
            test = estimate_table(special.logit(value), error / (value * (1 - value)), df=df)
        return table.assign(statistic=test["statistic"], p_value=test["p_value"])

    def predict(self, which: str, by_fit: Callable[[int, str], Any]) -> pd.DataFrame | pd.Series:
        """The mean of the fits' predictions. A class or a median is that of the mean distribution.

        `by_fit` gives one kind of prediction from the fit at some place.
        """
        description, m = self.estimates[0].description, len(self.estimates)
        if which == "median":
            require_order(description, "which='median'")
        kind = "prob" if which in ("class", "median") else which
        mean = sum(by_fit(i, kind) for i in range(1, m)) + by_fit(0, kind)
        mean = mean / m
        if kind == which:
            return mean
        shares = mean.to_numpy()
        codes = (shares if which == "class" else shares.cumsum(axis=1) >= 0.5).argmax(axis=1)
        return level_series(description, np.where(np.isnan(shares[:, 0]), -1, codes), mean.index)

    def require_same_rows(self) -> None:
        first, *others = (estimate.sample.index for estimate in self.estimates)
        if not all(first.equals(index) for index in others):
            raise DataError(
                "The fits' rows have different labels, so predictions for them cannot be matched. "
                "Pass the rows to predict for, or give every imputation the same index."
            )


def _listed(at: Mapping[str, Any]) -> dict[str, Any]:
    """An iterator would be spent on the first fit."""
    return {name: list(v) if pd.api.types.is_iterator(v) else v for name, v in at.items()}


def _bounded(table: pd.DataFrame, alpha: float, span: tuple[float, float]) -> pd.DataFrame:
    value, error, df = table[["estimate", "std_error", "df"]].to_numpy().T
    low, high = bounded_limits(value, t_quantile(alpha, df) * error, *span)
    return table.assign(conf_low=low, conf_high=high)
