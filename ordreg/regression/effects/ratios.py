"""Odds ratios and hazard ratios: the exponentials of changes in the linear predictor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError, check_choice, check_fraction
from ordreg.regression.effects.margins import effects_table, finished
from ordreg.regression.effects.quantities import read_quantity
from ordreg.regression.estimate import Estimate
from ordreg.regression.inference.intervals import LIMITS, conf_int
from ordreg.regression.parameter_words import check_has_ratios


@dataclass(frozen=True)
class Ratios:
    """A request for `"odds"` or `"hazard"` ratios: of the slopes, or of variables within groups."""

    kind: str
    terms: Any
    at: Any
    by: Any
    differences: Any

    @property
    def are_of_slopes(self) -> bool:
        return all(part is None for part in (self.terms, self.at, self.by, self.differences))

    def of(self, estimate: Estimate, alpha: float, method: str, adjust: str | None) -> pd.DataFrame:
        self.check(estimate, alpha, method)
        if not self.are_of_slopes:
            return self.from_logs(self.logs(estimate, alpha), estimate, alpha, adjust)
        tidy = estimate.parameters.tidy(alpha)
        logs = self.slopes_in(tidy, estimate)
        logs[LIMITS] = conf_int(estimate, tidy, np.arange(len(logs)), alpha, method).to_numpy()
        return self.from_logs(logs, estimate, alpha, adjust)

    def check(self, estimate: Estimate, alpha: Any, method: str) -> None:
        """Refuse a model whose slopes are no such log ratios, and arguments that do not agree."""
        check_has_ratios(estimate, self.kind)
        if isinstance(alpha, str | list | dict):
            raise OrdregError(f"Pass variables by name: {self.kind}_ratios(terms={alpha!r}).")
        check_fraction("alpha", alpha)
        check_choice("method", method, ("wald", "profile"))
        if method == "profile" and not self.are_of_slopes:
            raise OrdregError(
                "Profile intervals are for the slopes themselves. Leave out method=, or leave out "
                "terms=, at= and by=."
            )

    def slopes_in(self, tidy: pd.DataFrame, estimate: Estimate) -> pd.DataFrame:
        """The slopes' rows of a table of all the parameters."""
        return tidy.iloc[: estimate.independent.family.layout.gamma.stop].copy()

    def logs(self, estimate: Estimate, alpha: float) -> pd.DataFrame:
        """The variables' effects on the linear predictor, labelled as ratios."""
        quantity = read_quantity(estimate, "linpred", None)
        table = effects_table(quantity, self.terms, self.at, self.by, self.differences, "/", alpha)
        return table if estimate.predictor_names else table.drop(columns="level")

    def from_logs(
        self, logs: pd.DataFrame, estimate: Estimate, alpha: float, adjust: str | None
    ) -> pd.DataFrame:
        if self.kind == "hazard":  # a higher response is a later event, and so a lower hazard
            logs = logs.assign(
                estimate=-logs["estimate"],
                statistic=-logs["statistic"],
                conf_low=-logs["conf_high"],
                conf_high=-logs["conf_low"],
            )
        return finished(logs, estimate, alpha, f"{self.kind} ratio", adjust, ratios=True)
