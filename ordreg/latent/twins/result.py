"""The result of a twin model. Its methods only delegate."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd

from ordreg.core.compare import LikelihoodResult, Maximum
from ordreg.core.parameters import ParameterTable
from ordreg.core.roles import SLOPES, THRESHOLDS
from ordreg.errors import OrdregError, check_choice, check_fraction
from ordreg.latent.twins import assumptions, pictures
from ordreg.latent.twins.comparisons import compare_models
from ordreg.latent.twins.correlations import TwinCorrelations
from ordreg.latent.twins.estimate import TwinEstimate
from ordreg.latent.twins.identify import IdentifiedTwin, identify
from ordreg.latent.twins.parameters import MEANS
from ordreg.latent.twins.summary import pair_counts, twin_document
from ordreg.latent.twins.wald_tests import term_tests
from ordreg.report.document import Document
from ordreg.report.hypothesis import HypothesisTest

if TYPE_CHECKING:
    from ordreg.report.plots.canvas import Axes


@dataclass(frozen=True, repr=False, eq=False)
class TwinResult(LikelihoodResult):
    """A fitted twin model, from `ordreg.twin` or `ordreg.twin_table`.

    `params` has the shares, whatever else describes the covariances, the slopes, and the means or
    thresholds. Tables that differ by trait or by sex have that as the first level of their index,
    and a hypothesis names such a parameter as `smoking: A` or `F: A`. A term's name alone, such as
    `sex`, tests its slopes in all traits.
    """

    _estimate: TwinEstimate
    _alpha: float = 0.05
    _lacks: ClassVar[Mapping[str, str]] = {
        "cross_trait": "it needs two traits or more, as in twin('y1 + y2 ~ 1', ...).",
        "correlation_matrix": "it needs two traits or more, as in twin('y1 + y2 ~ 1', ...).",
        "components_at": "it needs moderator=.",
    }

    @property
    def model(self) -> str:
        """The model's components, such as `"ACE"`."""
        return self._estimate.spec.letters

    @property
    def components(self) -> pd.DataFrame:
        """The shares of the variance, which sum to one, as a table of estimates.

        Intervals are Wald's. For one trait on a boundary, they are by profile likelihood.
        """
        return self._estimate.components(self._alpha, self._estimate.profiled)

    @property
    def variances(self) -> pd.DataFrame:
        """The components in a continuous trait's own units. For an ordinal one they are shares."""
        return self._estimate.variances(self._alpha)

    @property
    def correlations(self) -> pd.DataFrame:
        """The correlation in each group of twins, and of siblings, free of the variance model."""
        return TwinCorrelations(self._estimate.models, self._estimate.spec).table(self._alpha)

    @property
    def implied_correlations(self) -> pd.Series:
        """The same correlations as the fitted components imply them."""
        return TwinCorrelations(self._estimate.models, self._estimate.spec).implied()

    @property
    def slopes(self) -> pd.Series:
        """The covariates' effects: on a liability, in the standard deviation that they leave."""
        return self._estimate.rows(SLOPES, self._alpha)["estimate"].rename("slope")

    @property
    def thresholds(self) -> pd.Series:
        """The ordinal traits' thresholds, where all covariates are zero."""
        rows = self._estimate.rows(THRESHOLDS, self._alpha, "threshold")
        return rows["estimate"].rename("threshold")

    @property
    def means(self) -> pd.Series:
        """The continuous traits' means, where all covariates are zero."""
        return self._estimate.rows(MEANS, self._alpha)["estimate"].rename("mean")

    @property
    def levels(self) -> tuple[Hashable, ...] | dict[str, tuple[Hashable, ...]]:
        """The trait's levels from low to high; for several traits, a dict of the ordinal ones'."""
        traits = self._estimate.sample.traits
        return (
            {t.name: t.levels for t in traits if t.levels} if len(traits) > 1 else traits[0].levels
        )

    @property
    def pairs(self) -> pd.DataFrame:
        """The numbers of complete and incomplete pairs in each group, and of any siblings."""
        return pair_counts(self._estimate.sample)

    @property
    def nobs(self) -> float:
        """The number of pairs or families, incomplete ones included."""
        nobs = self._estimate.nobs
        return int(nobs) if nobs.is_integer() else nobs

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
        return self._estimate.boundary

    def conf_int(self, alpha: float = 0.05, method: str | None = None) -> pd.DataFrame:
        """Intervals for the variance shares.

        Args:
            alpha: One minus the coverage.
            method: `"wald"` or `"profile"`; by default, as in `components`.
        """
        if method is not None:
            check_choice("method", method, ("wald", "profile"))
        if method == "profile":
            self._estimate.refuse_profiles()
        profile = self._estimate.profiled if method is None else method == "profile"
        return self._estimate.components(alpha, profile)[["conf_low", "conf_high"]]

    def compare(self) -> pd.DataFrame:
        """The ladder of models: the saturated one, the fullest of this kind, and its submodels.

        Each row has `llf`, `n_params`, `aic` and `bic`, and a likelihood-ratio test (`statistic`,
        `df`, `p_value`) against the model named in `against`. Where a dropped component cannot be
        negative, p-values come from the chi-square mixture. A model without a maximum has NaN.

        Under a design the tests are Wald's, and there is no saturated model, AIC or BIC. Under DWLS
        each row has its scaled test of fit, `chisq`, and the tests are scaled differences.
        """
        return compare_models(self._estimate.models, self._estimate.spec)

    def anova(self, trait: str | None = None) -> pd.DataFrame:
        """Wald tests of the covariates, term by term, in all traits together or in one."""
        estimate, names = self._estimate, self._estimate.sample.names
        if trait is not None:
            check_choice("trait", trait, names)
        if not estimate.sample.covariates.names:
            raise OrdregError("The model has no covariates to test.")
        traits = range(len(names)) if trait is None else [names.index(trait)]
        return term_tests(estimate.parameters, estimate.terms(estimate.parameters, traits))

    def threshold_test(self, across: str = "both") -> HypothesisTest:
        """Test that thresholds and means are equal across `"twins"`, `"zygosity"` or `"both"`."""
        return assumptions.threshold_test(self._estimate.models, self._estimate.spec, across)

    def twin_environment_test(self) -> HypothesisTest:
        """Test that twins share no environment T beyond what their siblings share with them."""
        return assumptions.twin_environment_test(self._estimate.models, self._estimate.spec)

    def identify(self, kind: str = "unit") -> IdentifiedTwin:
        """The same fit with the first two thresholds at 0 and 1, and a free mean and variance."""
        return identify(self._estimate, kind)

    def summary(self, alpha: float = 0.05) -> Self:
        """The printed page, with intervals of coverage 1 - alpha."""
        check_fraction("alpha", alpha)
        return replace(self, _alpha=alpha)

    def plot(
        self, ax: "Axes | None" = None, method: str | None = None, *, labels: Any = None
    ) -> "Axes":
        """Draw the variance shares with their intervals; `method` is as in `conf_int`."""
        table = self.conf_int(self._alpha, method)
        table["estimate"] = self._estimate.components(self._alpha, False)["estimate"]
        return pictures.shares(table, self._estimate.sample.names[0], self._alpha, ax, labels)

    def path_diagram(self, ax: "Axes | None" = None, *, labels: Any = None) -> "Axes":
        """Draw one twin's path diagram, with standardised paths."""
        return pictures.path_diagram(self._estimate, ax, labels)

    @property
    def _parameters(self) -> ParameterTable:
        return self._estimate.parameters

    @property
    def _maximum(self) -> Maximum:
        return self._estimate

    def _document(self) -> Document:
        return twin_document(self._estimate, self._alpha)
