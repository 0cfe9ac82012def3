"""The result of `ordreg.fit` with a random intercept."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordreg.data.frames import new_frame
from ordreg.errors import OrdregError
from ordreg.regression.inference.summary import Summary
from ordreg.regression.mixed import random_intercept
from ordreg.regression.mixed.conditional import seen_as, simulate_groups
from ordreg.regression.mixed.estimate import MixedEstimate
from ordreg.regression.results.ordinal import OrdinalFit
from ordreg.regression.results.plots import Plots
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.plots import groups as group_plots

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class MixedPlots(Plots):
    """The `plot` of a fit with a random intercept. Curves and effects average over groups."""

    _estimate: MixedEstimate

    def random_effects(self, *, alpha: float = 0.05, ax: "Axes | None" = None) -> "Axes":
        """Each group's intercept with its interval, largest first."""
        table = random_intercept.random_effects(self._estimate, alpha)
        return group_plots.intercepts(table, alpha, ax)


class MixedFit(OrdinalFit):
    """A fitted cumulative-link model with a normal random intercept.

    `params` has the intercept's standard deviation, as `sd: group`, before the thresholds.
    Coefficients and odds ratios are for a given group. Predictions and marginal effects take
    `conditional=`:

    - False, the default, averages over the population of groups, as suits a new group.
    - True uses each row's own group, and zero for a group that the fit did not see.
    - `"typical"` sets every intercept to zero.

    Examples:
        >>> import ordreg
        >>> m = ordreg.fit("rating ~ temp + contact + (1 | judge)", ordreg.datasets.load("wine"))
        >>> round(m.random_sd, 3), round(m.icc, 3)
        (1.135, 0.281)
    """

    _estimate: MixedEstimate

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """As for any fit, but the standard deviation has a profile interval and no z test."""
        table = super().tidy(alpha)
        table.iloc[self._estimate.family.at] = self.random_intercept(alpha).loc["sd"]
        return table

    @property
    def bse(self) -> pd.Series:
        """The standard errors. That of a standard deviation of zero is NaN."""
        errors = super().bse
        if not self.random_sd:
            errors.iloc[self._estimate.family.at] = np.nan
        return errors

    @property
    def plot(self) -> MixedPlots:
        """The pictures of any fit, and `random_effects()`."""
        return MixedPlots(self._estimate)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The report that `print` shows."""
        return random_intercept.mixed_summary(self._estimate, alpha)

    def wald_test(self, hypothesis: str | Sequence[str]) -> HypothesisTest:
        """Test linear equations in the coefficients and thresholds, or a term's name."""
        if self._estimate.sigma_name in str(hypothesis):
            raise OrdregError(
                "A Wald test of a standard deviation is unreliable, and invalid at zero. Use "
                "random_test(), or the interval of random_intercept()."
            )
        return super().wald_test(hypothesis)

    def predict(
        self,
        newdata: Any = None,
        which: str = "prob",
        conditional: bool | str = False,
        *,
        missing: Any = None,
    ) -> pd.DataFrame | pd.Series:
        """Predict as for any fit. `"linpred"` has the intercept only if `conditional` is True."""
        return self._seen_as(conditional).predict(newdata, which, missing=missing)

    def predict_interval(
        self,
        newdata: Any = None,
        which: str = "prob",
        alpha: float = 0.05,
        conditional: bool | str = False,
        *,
        missing: Any = None,
    ) -> pd.DataFrame:
        """Predictions with errors. For a known group they allow for its uncertain intercept."""
        seen = self._seen_as(conditional)
        if not conditional and isinstance(which, str) and which == "linpred":
            seen = self._seen_as("typical")
        return seen.predict_interval(newdata, which, alpha, missing=missing)

    def marginal_effects(
        self,
        terms: str | Sequence[str] | Mapping[str, Any] | None = None,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        which: str = "prob",
        alpha: float = 0.05,
        conditional: bool | str = False,
    ) -> pd.DataFrame:
        """Average marginal effects as for any fit, in the population unless `conditional`."""
        return self._seen_as(conditional).marginal_effects(terms, at, by, which, alpha)

    def average_predictions(
        self,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        which: str = "prob",
        alpha: float = 0.05,
        conditional: bool | str = False,
    ) -> pd.DataFrame:
        """Average predictions as for any fit, in the population unless `conditional`."""
        return self._seen_as(conditional).average_predictions(at, by, which, alpha)

    def simulate(self, newdata: Any = None, seed: Any = 0, *, missing: Any = None) -> pd.Series:
        """Draw a fresh intercept for each group, and then a response for each row."""
        return simulate_groups(self._estimate, new_frame(newdata, missing), seed)

    def _seen_as(self, conditional: bool | str) -> OrdinalFit:
        return OrdinalFit(seen_as(self._estimate, conditional))
