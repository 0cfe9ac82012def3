"""Predictions and effects over imputations. Each is found in every fit, and then pooled.

They are pooled as they are, so that probabilities sum to one and an effect is the difference of
two predictions. Limits are then formed as for one fit, with Student's t.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordreg.core.multiplicity import with_adjusted
from ordreg.core.pooled.complete import CompleteData
from ordreg.core.pooled.tables import pool_tables
from ordreg.data.formulas.altered import has_shares
from ordreg.errors import DataError
from ordreg.numerics.arrays import Floats, Ints
from ordreg.regression.effects.predict import (
    AS_LEVELS,
    bounded_limits,
    level_series,
    possible_range,
    quantile_table,
    require_order,
)
from ordreg.regression.effects.quantiles import level_limits, quantile_intervals
from ordreg.regression.effects.scenarios import as_dict, read_scenarios
from ordreg.regression.effects.win import against_one_half
from ordreg.regression.estimate import Estimate
from ordreg.report.estimates import t_quantile


@dataclass(frozen=True, eq=False)
class EffectPooling:
    estimates: Sequence[Estimate]
    complete: CompleteData

    def shared(self, at: Any) -> dict[str, Any]:
        """`at=`, with one number in the place of each imputation's own `"mean"` of a number."""
        at = as_dict(at)
        named = [name for name in at if name in self.estimates[0].description.predictors.variables]
        return at | {name: self._values(name, at[name]) for name in named}

    def _values(self, name: str, values: Any) -> Any:
        listed = list(values) if pd.api.types.is_list_like(values) else [values]
        if has_shares(self.estimates[0].description.predictors, name) or "mean" not in listed:
            return values
        means = [
            read_scenarios(e.fitted_rows, {name: "mean"}, None).at[name] for e in self.estimates
        ]
        mean = float(np.mean(np.array(means, dtype=float)))
        return [mean if value == "mean" else value for value in listed]

    def effects(
        self, tables: Sequence[pd.DataFrame], alpha: float, adjust: str | None = None
    ) -> pd.DataFrame:
        """Ratios are pooled as their logarithms, and p-values are adjusted once they are pooled."""
        attrs = tables[0].attrs
        scale = "log" if attrs.get("null") == 1 else "linear"
        table = pool_tables(tables, self.complete, alpha, scale)
        table.attrs = dict(attrs)
        return with_adjusted(table, adjust)

    def predictions(
        self, tables: Sequence[pd.DataFrame], which: str, alpha: float, adjust: str | None = None
    ) -> pd.DataFrame:
        table = self.effects(tables, alpha, adjust)
        if which == "linpred":
            return table
        return _bounded(table, alpha, possible_range(self.estimates[0].description, which))

    def wins(self, tables: Sequence[pd.DataFrame], alpha: float) -> pd.DataFrame:
        """The test against one half is on the log of the win odds, like the interval."""
        return against_one_half(_bounded(self.effects(tables, alpha), alpha, (0, 1)))

    def quantiles(self, cumulative: pd.DataFrame, q: float, alpha: float) -> pd.DataFrame:
        """Each row's quantile with its interval, from the pooled table of P(Y <= j)."""
        description = self.estimates[0].description
        n_levels = len(description.levels)
        figures = cumulative[["estimate", "std_error", "df"]].to_numpy().T
        shares, *errors = figures.reshape(3, -1, n_levels)[:, :, :-1]

        def errors_at(cuts: Ints) -> Floats:
            return np.array([part[np.arange(len(cuts)), cuts] for part in errors])

        intervals = quantile_intervals(level_limits(description), shares, errors_at, q, alpha)
        intervals[np.isnan(shares[:, 0])] = np.nan
        return quantile_table(description, intervals, pd.Index(cumulative["row"][::n_levels]), q)

    def predict(
        self, which: str, q: float, by_fit: Callable[[int, str], Any]
    ) -> pd.DataFrame | pd.Series:
        """The mean of the fits' predictions. A level is that of the mean distribution.

        `by_fit` gives one kind of prediction from the fit at some place.
        """
        description, m = self.estimates[0].description, len(self.estimates)
        if which in ("median", "quantile"):
            require_order(description, f"which={which!r}")
        kind = "prob" if which in AS_LEVELS else which
        mean = sum(by_fit(i, kind) for i in range(1, m)) + by_fit(0, kind)
        mean = mean / m
        if kind == which:
            return mean
        shares = mean.to_numpy()
        below = shares[:, :-1].cumsum(axis=1)
        codes = shares.argmax(axis=1) if which == "class" else (below < q).sum(axis=1)
        return level_series(description, np.where(np.isnan(shares[:, 0]), -1, codes), mean.index)

    def require_same_rows(self) -> None:
        first, *others = (estimate.sample.index for estimate in self.estimates)
        if not all(first.equals(index) for index in others):
            raise DataError(
                "The fits' rows have different labels, so predictions for them cannot be matched. "
                "Pass the rows to predict for, or give every imputation the same index."
            )


def _bounded(table: pd.DataFrame, alpha: float, span: tuple[float, float]) -> pd.DataFrame:
    value, error, df = table[["estimate", "std_error", "df"]].to_numpy().T
    low, high = bounded_limits(value, t_quantile(alpha, df) * error, *span)
    return table.assign(conf_low=low, conf_high=high)
