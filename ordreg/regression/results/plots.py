"""The pictures of a fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import pandas as pd

from ordreg.core.parameters import ParameterTable
from ordreg.core.result import Explained
from ordreg.data.frames import new_frame
from ordreg.errors import OrdregError
from ordreg.regression.checks.prediction import binned
from ordreg.regression.effects.coefficients import coefficient_table
from ordreg.regression.effects.curves import curves
from ordreg.regression.effects.latent import latent
from ordreg.regression.effects.margins import marginal_effects
from ordreg.regression.effects.predict import quantity_name
from ordreg.regression.estimate import Estimate
from ordreg.regression.maximum_likelihood import CumulativeEstimate
from ordreg.report.plots import curves as curve_plots
from ordreg.report.plots import effects as effect_plots
from ordreg.report.plots import fit as fit_plots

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
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The coefficients of all terms or of `terms`, with Wald intervals."""
        table = coefficient_table(self._estimate, self._parameters, terms, odds_ratios, alpha)
        return fit_plots.coefficients(table, odds_ratios, alpha, ax)

    def probabilities(
        self,
        variable: str,
        by: str | Sequence[str] | None = None,
        *,
        at: Mapping[str, Any] | None = None,
        which: str | None = None,
        alpha: float = 0.05,
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """`average_predictions` along a variable, with pointwise confidence bands.

        Args:
            variable: A column that the model uses. A factor gets points with intervals.
            by: Columns whose groups of rows each get a panel.
            at: Values to hold other variables at, a panel each; or those of `variable` to show.
            which: `"prob"`, `"cumprob"`, `"exceedance"` or `"mean"`. The default is `"prob"`, and
                `"mean"` past 12 levels or 25 values of a factor.
            alpha: One less the coverage of the bands.
            ax: Where to draw a single panel.
        """
        return curve_plots.probabilities(self._curves(variable, by, at, which, alpha), ax)

    def effects(
        self,
        terms: str | Sequence[str] | Mapping[str, Any] | None = None,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        which: str = "prob",
        alpha: float = 0.05,
        *,
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """`marginal_effects` with their intervals, a panel for each contrast.

        A number with four or more values in `at` or `by` becomes the x axis.
        """
        table = self._effects(terms, at, by, which, alpha)
        description = self._estimate.description
        quantity = quantity_name(description, which)
        return effect_plots.effects(table, description.response, quantity, ax)

    @property
    def _parameters(self) -> ParameterTable:
        return self._estimate.parameters

    def _curves(
        self, variable: str, by: Any, at: Any, which: str | None, alpha: float
    ) -> curve_plots.Curves:
        return curves(self._estimate, variable, by, at, which, alpha)

    def _effects(self, terms: Any, at: Any, by: Any, which: str, alpha: float) -> pd.DataFrame:
        return marginal_effects(self._estimate, terms, at, by, which, alpha)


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
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """Observed against predicted shares above each cutpoint, in bins of equal weight.

        Each cutpoint gets a panel, unless `ax` is given to hold them all. By default the number
        of bins grows with the rows, from 3 to 20.
        """
        newdata = new_frame(newdata, missing)
        return fit_plots.calibration(binned.calibration(self._estimate, newdata, bins, alpha), ax)

    def residuals(
        self,
        against: str | None = None,
        *,
        kind: str = "surrogate",
        seed: Any = 0,
        ax: "Axes | None" = None,
    ) -> "Axes | Figure":
        """Residuals and their means in bins, against any column of the data.

        By default they are against the linear predictor, and surrogate residuals get a quantile
        plot beside that unless `ax` is given.
        """
        return fit_plots.residuals(binned.residual_view(self._estimate, against, kind, seed), ax)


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
        ax: "Axes | None" = None,
    ) -> "Axes":
        """The latent density, cut into levels by the thresholds.

        It is drawn at the means of the predictors, at their means in each group of `by`, or for
        each row of `newdata`.
        """
        newdata = new_frame(newdata, missing)
        return curve_plots.latent_density(latent(self._estimate, newdata, by), ax)
