"""The result of a twin model. Its methods only delegate."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import pandas as pd

from ordreg.core.compare import LikelihoodResult, Maximum
from ordreg.core.parameters import ParameterTable
from ordreg.core.roles import SLOPES, THRESHOLDS
from ordreg.errors import OrdregError, UnavailableError, check_choice, check_fraction
from ordreg.latent.design_errors import invalid
from ordreg.latent.twins.estimate import TwinEstimate
from ordreg.latent.twins.likelihood_ratios import compare_models, threshold_test
from ordreg.latent.twins.summary import COMPONENT_NAMES, pair_counts, twin_document
from ordreg.latent.twins.wald_tests import compare_by_wald, thresholds_by_wald
from ordreg.report.document import Document
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.plots.shares import plot_shares

if TYPE_CHECKING:
    from ordreg.report.plots.canvas import Axes


@dataclass(frozen=True, repr=False, eq=False)
class TwinResult(LikelihoodResult):
    """A fitted twin model, from `ordreg.twin` or `ordreg.twin_table`.

    `params` has the shares, the slopes and the thresholds. With two traits, tables that differ by
    trait have the trait as the first level of their index, and a hypothesis names a parameter as
    `smoking: A`, and a covariate by its column, such as `sex[T.M]`.
    """

    _estimate: TwinEstimate
    _alpha: float = 0.05

    @property
    def model(self) -> str:
        """The model's components, such as `"ACE"`."""
        return self._estimate.structure.letters

    @property
    def components(self) -> pd.DataFrame:
        """The shares of the liability's variance, which sum to one, as a table of estimates.

        Intervals are Wald's. For one trait on a boundary, they are by profile likelihood.
        """
        return self._estimate.components(self._alpha, self._estimate.profiled)

    @property
    def correlations(self) -> pd.DataFrame:
        """MZ and DZ correlations of the liabilities, free of the variance model."""
        return self._estimate.correlations(self._alpha)

    @property
    def implied_correlations(self) -> pd.Series:
        """The same correlations as the fitted components imply them."""
        return self._estimate.implied_correlations()

    @property
    def cross_trait(self) -> pd.DataFrame:
        """Each component's correlation between two traits, as a table of estimates.

        `contribution` is the component's part of the liabilities' correlation, with its standard
        error in `contribution_error`, and `share` is that part as a proportion. `note` says why a
        correlation is NaN, or is not inside (-1, 1).
        """
        if len(self._estimate.traits) == 1:
            raise UnavailableError("cross_trait needs two traits, as in twin('y1 + y2 ~ 1', ...).")
        return self._estimate.cross_trait(self._alpha)

    @property
    def slopes(self) -> pd.Series:
        """The covariates' effects, in standard deviations of the liability that they leave."""
        return self._estimate.rows(SLOPES, self._alpha, "term")["estimate"].rename("slope")

    @property
    def thresholds(self) -> pd.Series:
        """The thresholds, where all covariates are zero."""
        return self._estimate.rows(THRESHOLDS, self._alpha, "threshold")["estimate"].rename(
            "threshold"
        )

    @property
    def levels(self) -> tuple[Hashable, ...] | dict[str, tuple[Hashable, ...]]:
        """The trait's levels from low to high; for two traits, a dict of them."""
        sample = self._estimate.models.sample
        by_trait = dict(zip(sample.traits, sample.levels, strict=True))
        return by_trait if len(by_trait) > 1 else sample.levels[0]

    @property
    def pairs(self) -> pd.DataFrame:
        """The numbers of complete and incomplete pairs, by zygosity."""
        return pair_counts(self._estimate.models.sample)

    @property
    def nobs(self) -> float:
        """The number of pairs, incomplete ones included."""
        return self.pairs.to_numpy().sum().item()

    @property
    def n_params(self) -> int:
        """The number of free parameters."""
        return self._estimate.n_params

    @property
    def df_design(self) -> float:
        """The design's degrees of freedom, for t and F tests. Infinite without a design."""
        return self._estimate.fit.variance.df

    @property
    def boundary(self) -> bool:
        """Whether a correlation has reached +1 or -1, or a bounded component its bound."""
        return self._estimate.fit.singular or self._estimate.fit.on_bound

    def conf_int(self, alpha: float = 0.05, method: str | None = None) -> pd.DataFrame:
        """Intervals for the variance shares.

        Args:
            alpha: One minus the coverage.
            method: `"wald"` or `"profile"`; by default, as in `components`.
        """
        if method is not None:
            check_choice("method", method, ("wald", "profile"))
        if method == "profile" and self._estimate.design_based:
            why = invalid("a profile interval", self._estimate.fit.variance)
            raise OrdregError(f'{why} Use method="wald".')
        profile = self._estimate.profiled if method is None else method == "profile"
        return self._estimate.components(alpha, profile)[["conf_low", "conf_high"]]

    def compare(self) -> pd.DataFrame:
        """The saturated model, the full model (ACE or ADE) and its submodels.

        Each row has `llf`, `n_params`, `aic` and `bic`, and a likelihood-ratio test (`statistic`,
        `df`, `p_value`) against the model named in `against`. After `bounded=True`, the submodels'
        p-values come from the chi-square mixture. A model without a maximum has NaN.

        Under a design, the submodels have Wald F tests, with `df_denom`. There is then no saturated
        model, AIC or BIC.
        """
        if self._estimate.design_based:
            return compare_by_wald(self._estimate.models, self.model)
        return compare_models(self._estimate.models, self.model, self._estimate.structure.bounded)

    def threshold_test(self, across: str = "both") -> HypothesisTest:
        """Test that the thresholds are equal across `"twins"`, `"zygosity"` or `"both"`."""
        test = thresholds_by_wald if self._estimate.design_based else threshold_test
        return test(self._estimate.models, across)

    def summary(self, alpha: float = 0.05) -> "TwinResult":
        """The printed page, with intervals of coverage 1 - alpha."""
        check_fraction("alpha", alpha)
        return replace(self, _alpha=alpha)

    def plot(self, ax: "Axes | None" = None, method: str | None = None) -> "Axes":
        """Draw the variance shares with their intervals; `method` is as in `conf_int`."""
        table = self.conf_int(self._alpha, method)
        table["estimate"] = self._estimate.components(self._alpha, False)["estimate"]
        traits = self._estimate.traits
        tables = {name: table.loc[name] if len(traits) > 1 else table for name in traits}
        return plot_shares(tables, COMPONENT_NAMES, self._alpha, ax)

    @property
    def _parameters(self) -> ParameterTable:
        return self._estimate.parameters

    @property
    def _maximum(self) -> Maximum:
        return self._estimate

    def _document(self) -> Document:
        return twin_document(self._estimate, self._alpha)
