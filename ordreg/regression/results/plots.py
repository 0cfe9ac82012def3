"""The pictures of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from ordreg.core.parameters import ParameterTable
from ordreg.core.result import Explained
from ordreg.data.frames import new_frame
from ordreg.data.labels import positions_in
from ordreg.errors import OrdregError, check_flag, listing
from ordreg.regression.checks.prediction import binned
from ordreg.regression.checks.prediction.against_shares import against_shares
from ordreg.regression.effects.coefficients import coefficient_table
from ordreg.regression.effects.curves import Curves, curves
from ordreg.regression.effects.latent import latent
from ordreg.regression.effects.margins import marginal_effects
from ordreg.regression.effects.ratios import Ratios
from ordreg.regression.estimate import Estimate
from ordreg.regression.maximum_likelihood import CumulativeEstimate
from ordreg.regression.parameter_words import level_values
from ordreg.report.plots import fit as fit_plots
from ordreg.report.plots.canvas import MOST_PANELS
from ordreg.report.plots.comparison import models_and_shares
from ordreg.report.plots.effects import effect_chart, prediction_chart
from ordreg.report.plots.latent import latent_density
from ordreg.report.plots.series import draw_chart
from ordreg.report.words import RowWords, Words

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class EstimatePlots(Explained):
    """The pictures that need only estimates and their intervals, pooled or not."""

    _estimate: Estimate

    @property
    def _choices(self) -> str:
        return ", ".join(f"{name}()" for name in dir(self) if not name.startswith("_"))

    def __repr__(self) -> str:
        return f"Plots of a fit: {self._choices}"

    def __call__(self, *args: Any, **options: Any) -> None:
        raise OrdregError(f"Choose a plot: plot.{self._choices}.")

    def coefficients(
        self,
        terms: str | Sequence[str] | None = None,
        *,
        odds_ratios: bool = False,
        alpha: float = 0.05,
        labels: Mapping[Any, Any] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The coefficients of all terms or of `terms`, with Wald intervals.

        A factor's levels stand under its name, with the reference among them. Here as in every
        plot, `labels` gives words for variables and levels, as in `ordreg.table`.
        """
        check_flag("odds_ratios", odds_ratios)
        table = coefficient_table(
            self._estimate, self._parameters, terms, odds_ratios, alpha, Words.of(labels)
        )
        return fit_plots.coefficients(table, odds_ratios, alpha, ax)

    def probabilities(
        self,
        variable: str,
        by: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        which: str | None = None,
        q: float | None = None,
        levels: Any = None,
        overlay: bool = False,
        alpha: float = 0.05,
        labels: Mapping[Any, Any] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """`average_predictions` along a variable, with pointwise confidence bands.

        Args:
            variable: A column that the model uses. A factor gets points with intervals.
            by: Columns whose groups of rows each get a panel.
            at: Values to hold other variables at, a panel each; or those of `variable` to show.
            which: As in `average_predictions`. The default is `"prob"`, and `"mean"` past 12
                levels or 25 values of a factor.
            q: Which quantile, for `which="quantile"`.
            levels: The level of the response to show, or a list of them; all by default.
            overlay: Whether the groups share a panel, as arms over time do. Each level then has
                a panel of its own.
            alpha: One less the coverage of the bands.
            labels: Words for variables and levels.
            ax: Where to draw a single panel.
        """
        check_flag("overlay", overlay)
        words = Words.of(labels)
        table, across, which = self._curves(variable, by, at, which, alpha, q)
        table, ordered = _at_levels(table, levels), self._estimate.description.ordered
        chart = prediction_chart(table, across, which, overlay, RowWords.of(table, words), ordered)
        return draw_chart(table, chart, ax)

    def effects(
        self,
        terms: str | Sequence[str] | Mapping[str, Any] | None = None,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        which: str | None = None,
        alpha: float = 0.05,
        *,
        q: float | None = None,
        differences: str | Mapping[str, str] | None = None,
        ratios: bool = False,
        levels: Any = None,
        along: str | None = None,
        overlay: bool = False,
        labels: Mapping[Any, Any] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """`marginal_effects` with their intervals, a panel for each contrast.

        Args:
            terms: As in `marginal_effects`, like the others up to `ratios`.
            which: By default `"prob"`; but `"exceedance"` for over 12 ordered levels, each of
                which is too rare for its own probability to be more than noise.
            levels: The level of the response to show, or a list of them; all by default.
            along: The variable of `at` or `by` on the x axis. By default it is a number that has
                four or more values; or else the levels are, if there are several.
            overlay: Whether a term's contrasts and groups share a panel. Along a variable, each
                level then has a panel of its own.
            labels: Words for variables and levels.
            ax: Where to draw a single panel.
        """
        if which is None:
            description = self._estimate.description
            has_many = description.ordered and len(description.levels) > MOST_PANELS
            which = "exceedance" if has_many else "prob"
        table = self._effects(
            terms, at, by, which, alpha, q=q, differences=differences, ratios=ratios
        )
        table.attrs["is_compared"] = differences is not None
        return self._draw_effects(_at_levels(table, levels), along, overlay, labels, ax)

    def odds_ratios(
        self,
        terms: str | Sequence[str] | Mapping[str, Any],
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        *,
        alpha: float = 0.05,
        along: str | None = None,
        overlay: bool = False,
        labels: Mapping[Any, Any] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """The `odds_ratios` of variables within groups, such as an arm's at each visit.

        The arguments are those of `effects`. The y axis is logarithmic.
        """
        if terms is None:
            raise OrdregError("Name a variable, or use plot.coefficients(odds_ratios=True).")
        table = self._ratios("odds", terms, at, by, alpha)
        return self._draw_effects(table, along, overlay, labels, ax)

    def hazard_ratios(
        self,
        terms: str | Sequence[str] | Mapping[str, Any],
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        *,
        alpha: float = 0.05,
        along: str | None = None,
        overlay: bool = False,
        labels: Mapping[Any, Any] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """The `hazard_ratios` of variables under the cloglog link, drawn as `odds_ratios` are."""
        if terms is None:
            raise OrdregError("Name a variable, as in plot.hazard_ratios('arm').")
        table = self._ratios("hazard", terms, at, by, alpha)
        return self._draw_effects(table, along, overlay, labels, ax)

    def comparison(
        self,
        against: str | None = None,
        *,
        bins: int | None = None,
        alpha: float = 0.05,
        labels: Mapping[Any, Any] | None = None,
    ) -> "Figure":
        """The fit against the observed shares and the multinomial model, a panel for each level.

        Each is an average over the rows in a bin. Where the multinomial follows the shares and the
        fit does not, the assumption of one slope for all levels is at fault. Where both miss them,
        a term is. Over 12 ordered levels are merged into six bands, and have no multinomial.

        Args:
            against: Any column of the data. By default it is the linear predictor.
            bins: How many bins of equal weight a number is cut into; by default from 3 to 20.
            alpha: One less the coverage of the shares' intervals, which allow for the design.
            labels: Words for variables and levels.
        """
        words = Words.of(labels)
        return models_and_shares(against_shares(self._estimates, against, bins, alpha, words))

    @property
    def _estimates(self) -> Sequence[Estimate]:
        """The fit's own; or each imputation's, if it is pooled."""
        return [self._estimate]

    @property
    def _parameters(self) -> ParameterTable:
        return self._estimate.parameters

    def _effects(self, *arguments: Any, **options: Any) -> pd.DataFrame:
        return marginal_effects(self._estimate, *arguments, **options)

    def _ratios(self, kind: str, terms: Any, at: Any, by: Any, alpha: float) -> pd.DataFrame:
        return Ratios(kind, terms, at, by, None).of(self._estimate, alpha, "wald", None)

    def _curves(
        self, variable: str, by: Any, at: Any, which: str | None, alpha: float, q: float | None
    ) -> Curves:
        return curves(self._estimates, variable, by, at, which, alpha, q)

    def _draw_effects(
        self, table: pd.DataFrame, along: str | None, overlay: bool, labels: Any, ax: "Axes | None"
    ) -> "Axes | Figure":
        check_flag("overlay", overlay)
        values = level_values(self._estimate.description)
        chart = effect_chart(table, along, overlay, RowWords.of(table, Words.of(labels)), values)
        return draw_chart(table, chart, ax)


def _at_levels(table: pd.DataFrame, levels: Any) -> pd.DataFrame:
    """The rows of the levels that the caller chose."""
    if levels is None:
        return table
    known = table["level"].unique().tolist() if "level" in table else []
    wanted = list(levels) if pd.api.types.is_list_like(levels) else [levels]
    places = positions_in(known, wanted)
    if min(places, default=-1) < 0:
        raise OrdregError(f"levels= takes some of {listing(known, 20)} here, not {levels!r}.")
    return table[table["level"].isin([known[i] for i in places])]


class Plots(EstimatePlots):
    """A fit's `plot`. Each method returns its Axes, or the Figure if it made several panels."""

    _lacks: ClassVar[Mapping[str, str]] = {
        "latent": "it needs a cumulative-link fit without a random intercept.",
        "random_effects": "it needs a random intercept.",
    }

    def calibration(
        self,
        newdata: Any = None,
        *,
        missing: Any = None,
        bins: int | None = None,
        alpha: float = 0.05,
        labels: Mapping[Any, Any] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """Observed against predicted shares above each cutpoint, in bins of equal weight.

        Each cutpoint gets a panel, unless `ax` is given to hold them all. By default the number
        of bins grows with the rows, from 3 to 20.
        """
        newdata = new_frame(newdata, missing)
        events = binned.calibration(self._estimate, newdata, bins, alpha, Words.of(labels))
        return fit_plots.calibration(events, ax)

    def residuals(
        self,
        against: str | None = None,
        *,
        kind: str = "surrogate",
        seed: Any = 0,
        labels: Mapping[Any, Any] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """Residuals and their means in bins, against any column of the data.

        By default they are against the linear predictor, and surrogate residuals get a quantile
        plot beside that unless `ax` is given.
        """
        view = binned.residual_view(self._estimate, against, kind, seed, Words.of(labels))
        return fit_plots.residuals(view, ax)


class OrdinalPlots(Plots):
    """The `plot` of a cumulative-link fit."""

    _estimate: CumulativeEstimate
    _lacks: ClassVar[Mapping[str, str]] = {"random_effects": "it needs a random intercept."}

    def latent(
        self,
        newdata: Any = None,
        by: str | Sequence[str] | None = None,
        *,
        missing: Any = None,
        labels: Mapping[Any, Any] | None = None,
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The latent density, cut into levels by the thresholds.

        It is drawn at the means of the predictors, at their means in each group of `by`, or for
        each row of `newdata`.
        """
        newdata = new_frame(newdata, missing)
        return latent_density(latent(self._estimate, newdata, by, Words.of(labels)), ax)
