"""The result of `ordreg.pool` for regressions."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ordreg.core.pooled.result import NO_LIKELIHOOD, require_wald
from ordreg.errors import UnavailableError, listing
from ordreg.numerics.arrays import Floats
from ordreg.regression.checks.prediction.validation import validate
from ordreg.regression.checks.proportionality.brant import BrantTest
from ordreg.regression.estimate import Estimate
from ordreg.regression.inference import inflation, null_test, selection
from ordreg.regression.inference.intervals import LIMITS
from ordreg.regression.inference.summary import design_notes, model_facts, reading_of, view_of
from ordreg.regression.mixed import components
from ordreg.regression.mixed.estimate import MixedEstimate
from ordreg.regression.mixed.result import MixedFit
from ordreg.regression.pooled import matching
from ordreg.regression.pooled.anova import pooled_anova, pooled_test
from ordreg.regression.pooled.brant import pooled_brant
from ordreg.regression.pooled.plots import PooledPlots
from ordreg.regression.pooled.predictions import PooledPredictions
from ordreg.regression.results.base import ModelNames
from ordreg.report.hypothesis import HypothesisTest
from ordreg.sampling.resampling import random_generator


@dataclass(frozen=True, repr=False, eq=False)
class PooledFit(PooledPredictions):
    """Ordinal, multinomial or mixed fits to several imputations, combined by Rubin's rules.

    The methods take the arguments of one fit's. `conditional=` is for fits with a random intercept.
    """

    _lacks: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("llf", "aic", "bic", "llnull", "prsquared"), NO_LIKELIHOOD
    ) | {"llr": "a pooled result has no likelihood. null_test() gives the Wald test in its place."}

    def __post_init__(self) -> None:
        matching.refuse_other_support([fit._estimate for fit in self.fits])
        super().__post_init__()

    @property
    def levels(self) -> list[Hashable]:
        """The levels of the response, lowest first."""
        return self.fits[0].levels

    @property
    def nobs(self) -> int:
        """The observations in each fit; their mean, if a subpopulation varies in size."""
        return round(float(np.mean([fit.nobs for fit in self.fits])))

    @property
    def slopes(self) -> pd.Series | pd.DataFrame:
        """The pooled slopes, laid out as in one fit."""
        return self._mean_of("slopes")

    @property
    def thresholds(self) -> pd.Series:
        """The pooled cutpoints of an ordinal model."""
        return self._mean_of("thresholds")

    @property
    def intercepts(self) -> pd.Series:
        """The pooled intercepts of a multinomial model."""
        return self._mean_of("intercepts")

    @property
    def random_sd(self) -> float | pd.Series:
        """The pooled standard deviation of the one random effect, or a Series of several."""
        return components.deviations(self._mixed(), self._parameters.values)

    @property
    def icc(self) -> float | pd.Series:
        """The intraclass correlation, or one for each grouping, at the pooled estimates."""
        return components.icc(self._mixed(), self._parameters.values)

    @property
    def model(self) -> ModelNames:
        """The names of the response and the parameters, for statsmodels' `summary_col`."""
        return self.fits[0].model

    @property
    def plot(self) -> PooledPlots:
        """Pictures: `coefficients`, `probabilities`, `effects`, `odds_ratios` and `comparison`."""
        return PooledPlots(self.fits[0]._estimate, self)

    def summary(
        self, alpha: float = 0.05, *, odds_ratios: bool = False, labels: Any = None
    ) -> "PooledFit":
        """The printed page, with the options of one fit's."""
        view = view_of(self.fits[0]._estimate, self._parameters, odds_ratios, labels)
        return replace(super().summary(alpha), _view=view)

    def conf_int(
        self, alpha: float = 0.05, method: str = "wald", terms: str | Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Intervals by Student's t, for all parameters or for `terms`. There are no profiles."""
        require_wald("method", method, "profile")
        return self.tidy(alpha).iloc[self._parameters.positions(terms)][LIMITS]

    def anova(self, test: str = "wald") -> pd.DataFrame:
        """Test each term given the others, leaving out interactions that contain it (type II).

        Each `statistic` is the F of the D1 test, on `df` and `df_denom` degrees of freedom.
        """
        require_wald("test", test, "lr")
        return pooled_anova(self._pooling.estimates, self._parameters)

    def null_test(self) -> HypothesisTest:
        """The D1 test against the model without predictors."""
        restrictions = null_test.all_terms(self._parameters)
        test = pooled_test(self._pooling.estimates, self._parameters, restrictions)
        return replace(test, name=f"Wald test, {self._pooled_by} (D1)", null=null_test.NULL)

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `null_test()`."""
        return self.null_test().pvalue

    def vif(self) -> pd.DataFrame:
        """The geometric mean of the fits' generalised variance inflation factors."""
        return inflation.variance_inflation(self._pooling.estimates)

    def validate(self, n: int = 200, seed: Any = 0) -> pd.DataFrame:
        """The mean of the fits' own tables, each from `n` resamples of its completed data."""
        rng = random_generator(seed)
        return sum(validate(one, n, rng) for one in self._pooling.estimates) / self.n_imputations

    def select_nonparallel(self, alpha: float = 0.05, *, columns: bool = False) -> Self:
        """As for one fit, by D1 tests, so that every imputation gets the same model."""
        self._require_of_fits("select_nonparallel")
        chosen = selection.select_nonparallel(self._pooling.estimates, self._tests, alpha, columns)
        return self._of(chosen)

    @property
    def selection(self) -> pd.DataFrame:
        """The steps of `select_nonparallel()`."""
        return self.fits[0].selection

    def brant(self, alpha: float = 0.05) -> BrantTest:
        """Brant's test by D1, with a `table` by term, the pooled `cutpoints` and `plot()`.

        A slope is tested at the cutpoints where every imputation's binary fit has it.
        """
        self._require_of_fits("brant")
        estimates = [fit._estimate for fit in self.fits]
        return pooled_brant(
            estimates, self._parameters, f"Brant test, {self._pooled_by} (D1)", alpha
        )

    def variance_components(self, alpha: float = 0.05) -> pd.DataFrame:
        """The random standard deviations and correlations, pooled as logs and Fisher's z."""
        return components.variance_components(self._mixed(), self.tidy(alpha))

    def random_intercept(self, alpha: float = 0.05) -> pd.DataFrame:
        """Its `sd`, `variance` and `icc`, which share one interval, on the log of the `sd`."""
        tables = [fit.random_intercept(alpha) for fit in self.fits]
        return self._pooled(tables, alpha, ["log", "log", "logit"][: len(tables[0])])

    def _require_of_fits(self, name: str) -> None:
        if name in (lacks := self.fits[0]._lacks):
            raise UnavailableError(f"There is no {name} here: {lacks[name]}")

    def _of(self, estimates: Sequence[Estimate]) -> Self:
        """The pooled result of another model for the same imputations."""
        return replace(self, fits=tuple(map(type(self.fits[0]), estimates)))

    def _tests(self, estimates: Sequence[Estimate]) -> Callable[[Floats], HypothesisTest]:
        return partial(pooled_test, estimates, self._of(estimates)._parameters)

    def _mixed(self) -> MixedEstimate:
        if not isinstance(self.fits[0], MixedFit):
            raise UnavailableError("These fits have no random intercept.")
        return self.fits[0]._estimate

    def _mean_of(self, name: str) -> Any:
        if not hasattr(type(self.fits[0]), name):
            raise UnavailableError(f"These fits have no {name}. params has all their parameters.")
        return sum(getattr(fit, name) for fit in self.fits) / self.n_imputations

    def _identity(self, fit: Any) -> dict[str, Any]:
        return matching.identity(fit._estimate) | super()._identity(fit)

    def _notes_of(self, fit: Any) -> Sequence[str]:
        return fit._estimate.notes

    @property
    def _cautions(self) -> tuple[str, ...]:
        bases = [factor.label for factor in self._relearned if len(factor.names) > 1]
        caution = (
            f"The knots or the basis of {listing(bases)} differ between imputations, so the pooled "
            "coefficients and their tests mix different columns. Predictions and effects hold. "
            "Give knots and bounds as numbers, or use poly(..., raw=True)."
        )
        return (*super()._cautions, *([caution] if bases else []))

    def _own_notes(self) -> list[str]:
        notes, sizes = super()._own_notes(), [fit.nobs for fit in self.fits]
        if moved := [factor.label for factor in self._relearned if len(factor.names) == 1]:
            notes.append(
                f"Each imputation has its own centre, scale or anchor for {listing(moved)}, which "
                "adds a little to the errors. Write the numbers in the formula to avoid that."
            )
        if min(sizes) < max(sizes):
            notes.append(
                f"The subpopulation has {min(sizes):,} to {max(sizes):,} observations, depending "
                "on the imputation. The counts above are those of the first."
            )
        return notes + design_notes(self.fits[0]._estimate)

    @property
    def _relearned(self) -> list[Any]:
        return matching.relearned([fit._estimate.description for fit in self.fits])

    def _heading(self) -> tuple[str, Sequence[tuple[str, str]], str]:
        estimate = self.fits[0]._estimate
        facts = model_facts(estimate, self._view.words, pooled=True)
        if 0 < estimate.df_model <= null_test.MOST_IN_SUMMARY:
            facts.append(("Wald test of all terms", self.null_test().outcome))
        return estimate.wording.title, facts, reading_of(estimate, self._view)
