"""The methods of a pooled regression that predict, and that compare predictions."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from ordreg.core.pooled.result import Pooled, require_wald
from ordreg.data.frames import is_dask
from ordreg.errors import OrdregError, check_choice
from ordreg.regression.effects.predict import KINDS
from ordreg.regression.effects.quantiles import checked_share
from ordreg.regression.effects.ratios import Ratios
from ordreg.regression.mixed.result import MixedFit
from ordreg.regression.pooled.effects import EffectPooling


class PooledPredictions(Pooled[Any]):
    """Each is found in every imputation's fit, and then pooled."""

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

    def _ratios(self, asked: Ratios, alpha: float, method: str, adjust: str | None) -> pd.DataFrame:
        require_wald("method", method, "profile")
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
