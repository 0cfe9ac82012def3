"""The result of `ordreg.fit` with random terms."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import pandas as pd

from ordreg.data.frames import new_frame
from ordreg.errors import check_choice
from ordreg.regression.checks.diagnosis import diagnose
from ordreg.regression.checks.diagnosis.diagnose import Diagnosis
from ordreg.regression.checks.prediction.residuals import residuals
from ordreg.regression.effects import margins, predict
from ordreg.regression.inference.summary import Summary
from ordreg.regression.mixed import checks, components
from ordreg.regression.mixed.conditional import seen_as, simulate_groups
from ordreg.regression.mixed.estimate import MixedEstimate
from ordreg.regression.results.base import predict_any
from ordreg.regression.results.ordinal import CHECKS, CumulativeFit
from ordreg.regression.results.plots import Plots
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.plots import groups as group_plots
from ordreg.report.words import Words

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class MixedPlots(Plots):
    """The `plot` of a fit with random terms. Curves and effects average over groups."""

    _estimate: MixedEstimate

    def random_effects(
        self,
        group: str | None = None,
        effect: str | None = None,
        *,
        alpha: float = 0.05,
        labels: Mapping[str, Any] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """Each group's effects with their intervals, in a panel for each effect.

        Args:
            group: One grouping to show; all by default.
            effect: One effect to show, such as `"Intercept"` or `"time"`; all by default.
            alpha: The intervals have coverage 1 - alpha.
            labels: Words for variables and for the groups, as in `ordreg.table`.
            ax: Axes to draw on, for a single panel.
        """
        estimate, groupings = self._estimate, self._estimate.random.groupings
        asked = (
            range(len(groupings)) if group is None else [components.grouping_named(estimate, group)]
        )
        tables = {groupings[k].name: components.effect_tables(estimate, k, alpha) for k in asked}
        if effect is not None:
            check_choice("effect", effect, {name: None for own in tables.values() for name in own})
            tables = {name: {effect: own[effect]} for name, own in tables.items() if effect in own}
        return group_plots.caterpillars(tables, alpha, Words.of(labels), ax)


class MixedFit(CumulativeFit):
    """A fitted model with normal random intercepts or slopes.

    `params` has their standard deviations and correlations before the thresholds, with labels such
    as `sd: id`, `sd: time | id` and `cor: Intercept, time | id`. Those have profile intervals and
    no z test. Coefficients and odds ratios are for given groups. Predictions, marginal effects
    and residuals take `conditional=`:

    - False, the default, averages over the population of groups, as suits a new group.
    - True uses each row's own groups, and zero for a group that the fit did not see.
    - `"typical"` sets every random effect to zero.

    Examples:
        >>> import ordreg
        >>> m = ordreg.fit("rating ~ temp + contact + (1 | judge)", ordreg.datasets.load("wine"))
        >>> round(m.random_sd, 3), round(m.icc, 3)
        (1.135, 0.281)
    """

    _estimate: MixedEstimate

    _lacks = dict.fromkeys(
        set(CHECKS) - {"nonparallel_tests", "scale_tests"},
        "it needs independent rows. Use the fit with cluster= in place of random effects.",
    ) | dict.fromkeys(
        ("brant", "score_test"),
        "it needs independent rows. With a random intercept or slope, use nonparallel_tests().",
    )

    @property
    def tvalues(self) -> pd.Series:
        """The column `statistic` of `tidy()`."""
        return self._without_profiles()["statistic"].rename(None)

    @property
    def pvalues(self) -> pd.Series:
        """The column `p_value` of `tidy()`."""
        return self._without_profiles()["p_value"].rename(None)

    def _without_profiles(self) -> pd.DataFrame:
        """`tidy()` without the intervals that take refits."""
        return replace(self._parameters, own_limits=None).tidy()

    @property
    def random_sd(self) -> float | pd.Series:
        """The standard deviation of the one random effect, or a Series of several."""
        return components.deviations(self._estimate, self._estimate.params)

    @property
    def icc(self) -> float | pd.Series:
        """The latent correlation of two rows of one group; with several groupings, a Series.

        An inner grouping's includes the variance of those around it. With slopes, the variances
        are averaged over the fitted rows.
        """
        return components.icc(self._estimate, self._estimate.params)

    def variance_components(self, alpha: float = 0.05) -> pd.DataFrame:
        """The random effects' standard deviations and correlations, with profile intervals."""
        return components.variance_components(self._estimate, self.tidy(alpha))

    def random_intercept(self, alpha: float = 0.05) -> pd.DataFrame:
        """The `sd`, `variance` and `icc` of a lone random intercept, with profile intervals."""
        return components.random_intercept(self._estimate, alpha)

    def random_test(self) -> HypothesisTest:
        """The boundary-corrected test against the same model without any random terms."""
        return components.random_test(self._estimate)

    def random_tests(self) -> pd.DataFrame:
        """Test each random effect against the fit without it, allowing for the boundary.

        A slope goes with its correlations. An intercept that is correlated with slopes is not
        tested, since it depends on their origin.
        """
        return components.random_tests(self._estimate)

    def random_slope_tests(self) -> pd.DataFrame:
        """Test each term that varies within groups against the fit that gives it a random slope."""
        return checks.random_slope_tests(self._estimate)

    def random_effects(self, group: str | None = None, alpha: float = 0.05) -> pd.DataFrame:
        """Each group's effects: the conditional mode, its spread as `std_error`, and `nobs`.

        With slopes, the index begins with the effect, as in `random_effects().loc["time"]`. With
        several groupings it begins with the grouping and the effect, unless `group` names one.
        """
        return components.random_effects(self._estimate, group, alpha)

    def nonparallel_tests(self) -> pd.DataFrame:
        """Test each term against the mixed fit that gives it a slope at each cutpoint."""
        return checks.nonparallel_tests(self._estimate)

    def scale_tests(self) -> pd.DataFrame:
        """Test each term against the mixed fit that also has it in `scale=`."""
        return checks.scale_tests(self._estimate)

    def diagnose(self) -> Diagnosis:
        """Test proportional odds, equal spread and missing random slopes, and report in words."""
        return diagnose.diagnose(self._estimate, checks.diagnostic_checks(self._estimate))

    @property
    def plot(self) -> MixedPlots:
        """The pictures of any fit, and `random_effects()`."""
        return MixedPlots(self._estimate)

    def summary(
        self, alpha: float = 0.05, *, odds_ratios: bool = False, labels: Any = None
    ) -> Summary:
        """The report that `print` shows, with the options of any fit's."""
        return components.mixed_summary(self._estimate, alpha, odds_ratios, labels)

    def residuals(
        self, kind: str = "surrogate", seed: Any = 0, conditional: bool | str = False
    ) -> pd.Series:
        """Residuals as for any fit: from the population's prediction, unless `conditional`."""
        return residuals(seen_as(self._estimate, conditional), kind, seed)

    def predict(
        self,
        newdata: Any = None,
        which: str = "prob",
        conditional: bool | str = False,
        *,
        q: float | None = None,
        missing: Any = None,
    ) -> pd.DataFrame | pd.Series:
        """Predict as for any fit. `"linpred"` has the random effects only if `conditional`."""
        return predict_any(seen_as(self._estimate, conditional), newdata, which, missing, q)

    def predict_interval(
        self,
        newdata: Any = None,
        which: str = "prob",
        alpha: float = 0.05,
        conditional: bool | str = False,
        *,
        q: float | None = None,
        missing: Any = None,
    ) -> pd.DataFrame:
        """Predictions with errors. For a known group they allow for its uncertain effects."""
        model = seen_as(self._estimate, conditional)
        return predict.predict_interval(model, new_frame(newdata, missing), which, alpha, q)

    def marginal_effects(
        self,
        terms: str | Sequence[str] | Mapping[str, Any] | None = None,
        at: Mapping[str, Any] | str | None = None,
        by: str | Sequence[str] | None = None,
        which: str = "prob",
        alpha: float = 0.05,
        conditional: bool | str = False,
        *,
        q: float | None = None,
        differences: str | Mapping[str, str] | None = None,
        adjust: str | None = None,
        ratios: bool = False,
    ) -> pd.DataFrame:
        """Average marginal effects as for any fit, in the population unless `conditional`."""
        model = seen_as(self._estimate, conditional)
        return margins.marginal_effects(
            model,
            terms,
            at,
            by,
            which,
            alpha,
            q=q,
            differences=differences,
            adjust=adjust,
            ratios=ratios,
        )

    def average_predictions(
        self,
        at: Mapping[str, Any] | str | None = None,
        by: str | Sequence[str] | None = None,
        which: str = "prob",
        alpha: float = 0.05,
        conditional: bool | str = False,
        *,
        q: float | None = None,
        differences: str | Mapping[str, str] | None = None,
        adjust: str | None = None,
        ratios: bool = False,
    ) -> pd.DataFrame:
        """Average predictions as for any fit, in the population unless `conditional`."""
        model = seen_as(self._estimate, conditional)
        return margins.average_predictions(
            model, at, by, which, alpha, q=q, differences=differences, adjust=adjust, ratios=ratios
        )

    def simulate(self, newdata: Any = None, seed: Any = 0, *, missing: Any = None) -> pd.Series:
        """Draw fresh effects for each group, and then a response for each row."""
        return simulate_groups(self._estimate, new_frame(newdata, missing), seed)
