"""The result of `ordreg.pool` for regressions."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from ordreg.core.pooled.result import NO_LIKELIHOOD, Pooled
from ordreg.data.frames import is_dask
from ordreg.errors import OrdregError, UnavailableError, check_choice, listing
from ordreg.numerics.arrays import Floats
from ordreg.regression.checks.prediction.validation import validate
from ordreg.regression.checks.proportionality.brant import BrantTest
from ordreg.regression.effects.predict import KINDS
from ordreg.regression.effects.quantiles import checked_share
from ordreg.regression.effects.ratios import Ratios
from ordreg.regression.estimate import Estimate
from ordreg.regression.inference import inflation, null_test, selection
from ordreg.regression.inference.intervals import LIMITS
from ordreg.regression.inference.summary import reading_of, summarize, view_of
from ordreg.regression.mixed import components
from ordreg.regression.mixed.estimate import MixedEstimate
from ordreg.regression.mixed.result import MixedFit
from ordreg.regression.pooled import matching
from ordreg.regression.pooled.anova import pooled_anova, pooled_test
from ordreg.regression.pooled.brant import pooled_brant
from ordreg.regression.pooled.effects import EffectPooling
from ordreg.regression.pooled.plots import PooledPlots
from ordreg.regression.results.base import ModelNames
from ordreg.report.document import Document, Facts, Items
from ordreg.report.hypothesis import HypothesisTest
from ordreg.sampling.resampling import random_generator

_OF_ONE_FIT = (
    "Log",
    "AIC",
    "Likelihood ratio",
    "Wald test",
    "Integration",
    "Scale anchored",
)  # how such facts' names begin
_MOST_LEVELS = 12


@dataclass(frozen=True, repr=False, eq=False)
class PooledFit(Pooled[Any]):
    """Ordinal, multinomial or mixed fits to several imputations, combined by Rubin's rules.

    The methods take the arguments of one fit's. `conditional=` is for fits with a random intercept.
    """

    _lacks: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("llf", "aic", "bic", "llnull", "prsquared"), NO_LIKELIHOOD
    ) | {"llr": "a pooled result has no likelihood. null_test() gives the Wald test in its place."}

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
        _require_wald("method", method, "profile")
        return self.tidy(alpha).iloc[self._parameters.positions(terms)][LIMITS]

    def odds_ratios(
        self,
        alpha: float = 0.05,
        method: str = "wald",
        *,
        terms: str | Sequence[str] | Mapping[str, Any] | None = None,
        at: Mapping[str, Any] | str | None = None,
        by: str | Sequence[str] | None = None,
        differences: str | Mapping[str, str] | None = None,
        adjust: str | None = None,
    ) -> pd.DataFrame:
        """Odds ratios as for one fit, pooled as their logarithms. For the logit link only."""
        return self._ratios(Ratios("odds", terms, at, by, differences), alpha, method, adjust)

    def hazard_ratios(
        self,
        alpha: float = 0.05,
        method: str = "wald",
        *,
        terms: str | Sequence[str] | Mapping[str, Any] | None = None,
        at: Mapping[str, Any] | str | None = None,
        by: str | Sequence[str] | None = None,
        differences: str | Mapping[str, str] | None = None,
        adjust: str | None = None,
    ) -> pd.DataFrame:
        """Hazard ratios as for one fit, pooled as their logarithms. For the cloglog link only."""
        return self._ratios(Ratios("hazard", terms, at, by, differences), alpha, method, adjust)

    def anova(self, test: str = "wald") -> pd.DataFrame:
        """Test each term given the others, leaving out interactions that contain it (type II).

        Each `statistic` is the F of the D1 test, on `df` and `df_denom` degrees of freedom.
        """
        _require_wald("test", test, "lr")
        return pooled_anova(self._pooling.estimates, self._parameters)

    def null_test(self) -> HypothesisTest:
        """The D1 test against the model without predictors."""
        test = self._tests(self._pooling.estimates)(null_test.all_terms(self._parameters))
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

    def predict(
        self,
        newdata: Any = None,
        which: str = "prob",
        conditional: bool | str = False,
        *,
        q: float | None = None,
        missing: Any = None,
    ) -> pd.DataFrame | pd.Series:
        """The mean of the fits' predictions, for new rows or for each imputation's own.

        `"class"`, `"median"` and `"quantile"` are those of the mean probabilities.
        """
        check_choice("kind of prediction", which, KINDS)
        options = self._for_rows(newdata, conditional, missing)
        return self._pooling.predict(
            which,
            checked_share(which, q),
            lambda i, kind: self.fits[i].predict(newdata, kind, **options),
        )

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
        """Pooled predictions with errors, as a long table. Limits stay in the possible range."""
        options, share = self._for_rows(newdata, conditional, missing), checked_share(which, q)
        kind = "cumprob" if which == "quantile" else which
        tables = [fit.predict_interval(newdata, kind, alpha, **options) for fit in self.fits]
        pooled = self._pooling.predictions(tables, kind, alpha)
        return self._pooling.quantiles(pooled, share, alpha) if which == "quantile" else pooled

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
        """Average marginal effects, each averaged over its own imputation's rows and then pooled.

        A named number's `"mean"` in `at` is its mean over all imputations.
        """
        at, options = self._pooling.shared(at), self._seen_as(conditional)
        options |= {"q": q, "differences": differences, "ratios": ratios}
        tables = [fit.marginal_effects(terms, at, by, which, alpha, **options) for fit in self.fits]
        return self._pooling.effects(tables, alpha, adjust)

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
        """Predictions averaged over each imputation's rows, and then pooled."""
        at, options = self._pooling.shared(at), self._seen_as(conditional)
        options |= {"q": q, "differences": differences, "ratios": ratios}
        tables = [fit.average_predictions(at, by, which, alpha, **options) for fit in self.fits]
        if differences is not None:
            return self._pooling.effects(tables, alpha, adjust)
        return self._pooling.predictions(tables, which, alpha, adjust)

    def win_probability(
        self,
        term: str | Mapping[str, Any],
        at: Mapping[str, Any] | str | None = None,
        by: str | Sequence[str] | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """The pooled P(Y1 > Y0) + P(Y1 = Y0) / 2, tested against one half."""
        at = self._pooling.shared(at)
        tables = [fit.win_probability(term, at, by, alpha) for fit in self.fits]
        return self._pooling.wins(tables, alpha)

    def _require_of_fits(self, name: str) -> None:
        if name in (lacks := self.fits[0]._lacks):
            raise UnavailableError(f"There is no {name} here: {lacks[name]}")

    def _of(self, estimates: Sequence[Estimate]) -> Self:
        """The pooled result of another model for the same imputations."""
        return replace(self, fits=tuple(map(type(self.fits[0]), estimates)))

    def _tests(self, estimates: Sequence[Estimate]) -> Callable[[Floats], HypothesisTest]:
        return partial(pooled_test, estimates, self._of(estimates)._parameters)

    def _ratios(self, asked: Ratios, alpha: float, method: str, adjust: str | None) -> pd.DataFrame:
        _require_wald("method", method, "profile")
        first = self.fits[0]._estimate
        asked.check(first, alpha, method)
        if asked.are_of_slopes:
            logs = asked.slopes_in(self.tidy(alpha), first)
        else:
            asked = replace(asked, at=self._pooling.shared(asked.at))
            tables = [asked.logs(estimate, alpha) for estimate in self._pooling.estimates]
            logs = self._pooling.effects(tables, alpha)
        return asked.from_logs(logs, first, alpha, adjust)

    @property
    def _pooling(self) -> EffectPooling:
        return EffectPooling([fit._estimate for fit in self.fits], self._complete)

    def _mixed(self) -> MixedEstimate:
        if not isinstance(self.fits[0], MixedFit):
            raise UnavailableError("These fits have no random intercept.")
        return self.fits[0]._estimate

    def _mean_of(self, name: str) -> Any:
        if not hasattr(type(self.fits[0]), name):
            raise UnavailableError(f"These fits have no {name}. params has all their parameters.")
        return sum(getattr(fit, name) for fit in self.fits) / self.n_imputations

    def _seen_as(self, conditional: bool | str) -> dict[str, Any]:
        if isinstance(self.fits[0], MixedFit):
            return {"conditional": conditional}
        if conditional is not False:
            raise OrdregError("conditional= needs fits with a random intercept.")
        return {}

    def _for_rows(self, newdata: Any, conditional: bool | str, missing: Any) -> dict[str, Any]:
        if is_dask(newdata):
            raise OrdregError("A pooled fit predicts for rows in memory, and not for a Dask frame.")
        if newdata is None:
            self._pooling.require_same_rows()
        return {"missing": missing, **self._seen_as(conditional)}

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
        [printed] = (block.items for block in self._first_page.blocks if isinstance(block, Items))
        return notes + [note for note in printed if note not in self._notes_of(self.fits[0])]

    @cached_property
    def _first_page(self) -> Document:
        """The first fit's summary, for what it says of the model and the design."""
        return summarize(self.fits[0]._estimate, self._alpha).document

    @property
    def _relearned(self) -> list[Any]:
        return matching.relearned([fit._estimate.description for fit in self.fits])

    def _heading(self) -> tuple[str, Sequence[tuple[str, str]], str]:
        estimate, blocks = self.fits[0]._estimate, self._first_page.blocks
        facts = dict(next(block for block in blocks if isinstance(block, Facts)).pairs)
        if len(names := estimate.description.level_names) <= _MOST_LEVELS:  # without their counts
            facts["Levels"] = (" < " if estimate.family.is_ordered else ", ").join(names)
        kept = [pair for pair in facts.items() if not pair[0].startswith(_OF_ONE_FIT)]
        return estimate.wording.title, kept, reading_of(estimate, self._view)


def _require_wald(what: str, value: str, by_likelihood: str) -> None:
    check_choice(what, value, ("wald", by_likelihood))
    if value != "wald":
        raise OrdregError(f"A pooled result has no likelihood, so it takes only {what}='wald'.")
