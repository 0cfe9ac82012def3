"""The result of `ordreg.fit` with a random intercept."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import pandas as pd

from ordreg.data.frames import new_frame
from ordreg.regression.effects import margins, predict
from ordreg.regression.inference.summary import Summary
from ordreg.regression.mixed import random_intercept
from ordreg.regression.mixed.conditional import seen_as, simulate_groups
from ordreg.regression.mixed.estimate import MixedEstimate
from ordreg.regression.results.base import predict_any
from ordreg.regression.results.ordinal import CHECKS, CumulativeFit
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


class MixedFit(CumulativeFit):
    """A fitted cumulative-link model with a normal random intercept.

    `params` has the intercept's standard deviation, as `sd: group`, before the thresholds. It has
    a profile interval and no z test.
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

    _lacks = dict.fromkeys(
        CHECKS,
        "it needs independent rows. Use the fit with cluster= in place of the random intercept.",
    )

    @property
    def random_sd(self) -> float:
        """The standard deviation of the random intercept. `random_intercept()` has its interval."""
        return self._estimate.sigma

    @property
    def icc(self) -> float:
        """The random intercept's share of the latent variance that the predictors leave."""
        return random_intercept.icc(self._estimate)

    def random_intercept(self, alpha: float = 0.05) -> pd.DataFrame:
        """Its `sd`, `variance` and `icc`, with profile-likelihood intervals."""
        return random_intercept.random_intercept(self._estimate, alpha)

    def random_test(self) -> HypothesisTest:
        """The boundary-corrected test against the same model without the random intercept."""
        return random_intercept.random_test(self._estimate)

    def random_effects(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each group's intercept: its conditional mode, its spread as `std_error`, and `nobs`."""
        return random_intercept.random_effects(self._estimate, alpha)

    @property
    def plot(self) -> MixedPlots:
        """The pictures of any fit, and `random_effects()`."""
        return MixedPlots(self._estimate)

    def summary(self, alpha: float = 0.05) -> Summary:
        """The report that `print` shows."""
        return random_intercept.mixed_summary(self._estimate, alpha)

    def predict(
        self,
        newdata: Any = None,
        which: str = "prob",
        conditional: bool | str = False,
        *,
        missing: Any = None,
    ) -> pd.DataFrame | pd.Series:
        """Predict as for any fit. `"linpred"` has the intercept only if `conditional` is True."""
        return predict_any(seen_as(self._estimate, conditional), newdata, which, missing)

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
        model = seen_as(self._estimate, conditional)
        return predict.predict_interval(model, new_frame(newdata, missing), which, alpha)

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
        return margins.marginal_effects(
            seen_as(self._estimate, conditional), terms, at, by, which, alpha
        )

    def average_predictions(
        self,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        which: str = "prob",
        alpha: float = 0.05,
        conditional: bool | str = False,
    ) -> pd.DataFrame:
        """Average predictions as for any fit, in the population unless `conditional`."""
        return margins.average_predictions(
            seen_as(self._estimate, conditional), at, by, which, alpha
        )

    def simulate(self, newdata: Any = None, seed: Any = 0, *, missing: Any = None) -> pd.Series:
        """Draw a fresh intercept for each group, and then a response for each row."""
        return simulate_groups(self._estimate, new_frame(newdata, missing), seed)
