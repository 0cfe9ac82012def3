"""What every fitted regression offers."""

from collections.abc import Hashable, Sequence
from dataclasses import FrozenInstanceError
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from ordreg.core import wald
from ordreg.data.frames import is_dask, new_frame
from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import check_covariance_size
from ordreg.regression.distributed.predict import lazy_predict
from ordreg.regression.effects import predict, simulate
from ordreg.regression.estimate import Estimate
from ordreg.regression.inference import anova, summary
from ordreg.regression.inference import intervals as profile
from ordreg.report.document import Document
from ordreg.report.estimates import estimate_table
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.printable import Printable


class ModelNames(NamedTuple):
    """The names that statsmodels' tools read from a result's `model`."""

    endog_names: str
    exog_names: list[str]
    formula: str


class Fit(Printable):
    """A fitted regression. It cannot be changed, and each table that it gives is a new copy."""

    _estimate: Estimate

    def __init__(self, estimate: Estimate) -> None:
        self.__dict__["_estimate"] = estimate

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"A fit cannot be changed, so {name!r} cannot be set.")

    @property
    def params(self) -> pd.Series:
        """The estimates on their natural scale: slopes first, thresholds last."""
        return self._series(self._estimate.params)

    @property
    def bse(self) -> pd.Series:
        """The standard errors."""
        return self._series(self._estimate.std_errors)

    @property
    def tvalues(self) -> pd.Series:
        """Each estimate over its standard error."""
        return self.tidy()["statistic"].rename(None)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values from the normal distribution."""
        return self.tidy()["p_value"].rename(None)

    @property
    def levels(self) -> list[Hashable]:
        """The levels of the response, lowest first."""
        return list(self._estimate.description.levels)

    @property
    def nobs(self) -> int:
        """The rows used, or the sum of their frequency weights."""
        return self._estimate.description.nobs

    @property
    def llf(self) -> float:
        """The log-likelihood. Sampling weights are scaled to sum to `nobs`."""
        return self._estimate.llf

    @property
    def llnull(self) -> float:
        """The log-likelihood without predictors, with the same offset and threshold structure."""
        return self._estimate.llnull

    @property
    def aic(self) -> float:
        """Akaike's criterion. NaN with sampling weights or clusters; the summary says why."""
        return self._estimate.aic

    @property
    def bic(self) -> float:
        """Schwarz's criterion. NaN where `aic` is."""
        return self._estimate.bic

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared, 1 - llf / llnull."""
        return 1 - self.llf / self.llnull

    @property
    def df_model(self) -> int:
        """The number of free coefficients, thresholds apart."""
        return self._estimate.df_model

    @property
    def df_resid(self) -> int:
        """`nobs` less the number of free parameters."""
        return self.nobs - self._estimate.n_params

    @property
    def model(self) -> ModelNames:
        """The names of the response and the parameters, for statsmodels' `summary_col`."""
        description = self._estimate.description
        formula = description.specification.formula.text
        return ModelNames(description.response, list(self._estimate.names), formula)

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of `params`."""
        names = list(self._estimate.names)
        check_covariance_size(len(names))
        return pd.DataFrame(self._estimate.covariance.toarray(), names, names, copy=False)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each parameter's estimate, standard error, z statistic, p-value and Wald interval."""
        estimate = self._estimate
        return estimate_table(estimate.params, estimate.std_errors, list(estimate.names), alpha)

    def conf_int(
        self, alpha: float = 0.05, method: str = "wald", terms: str | Sequence[str] | None = None
    ) -> pd.DataFrame:
        """Confidence intervals with coverage 1 - alpha, as `conf_low` and `conf_high`.

        Args:
            alpha: One less the coverage.
            method: `"wald"`, or `"profile"` for the values that a likelihood-ratio test accepts.
                A fit with sandwich errors has no such test, and gives Wald limits with a warning.
            terms: Labels of parameters or of whole terms; all by default.
        """
        indices = profile.named_parameters(self._estimate, terms)
        return profile.conf_int(self._estimate, self.tidy(alpha), indices, alpha, method)

    def summary(self, alpha: float = 0.05) -> summary.Summary:
        """The report that `print` shows."""
        return summary.summarize(self._estimate, alpha)

    def predict(
        self, newdata: Any = None, which: str = "prob", *, missing: Any = None
    ) -> pd.DataFrame | pd.Series:
        """Predict for new rows, or for the fitted ones.

        Args:
            newdata: A frame, a dict of columns, or a dict of scalars for one row. A row with a
                missing value gives NaN in its place. A Dask frame gives a lazy Dask result.
            which: `"prob"`, `"cumprob"` (P(Y <= j)) or `"exceedance"` (P(Y >= j)) for a table of
                rows by levels; `"class"` for the most probable level; `"median"` for the level
                where the latent median falls; `"mean"` for the expected score, which is the mean
                rank if the levels are text; `"linpred"` for x'beta plus the offset, with a column
                for each cutpoint where there are non-parallel terms.
            missing: Values of `newdata` to treat as missing, beside those that the fit was given.
        """
        if is_dask(newdata):
            return lazy_predict(self._estimate, newdata, which, missing)
        return predict.predict(self._estimate, new_frame(newdata, missing), which)

    def predict_interval(
        self, newdata: Any = None, which: str = "prob", alpha: float = 0.05, *, missing: Any = None
    ) -> pd.DataFrame:
        """Predictions with delta-method errors, as a long table with `row` and `level`.

        `which` is any kind but `"class"` and `"median"`. Limits stay within the possible range.
        """
        return predict.predict_interval(self._estimate, new_frame(newdata, missing), which, alpha)

    def simulate(self, newdata: Any = None, seed: Any = 0, *, missing: Any = None) -> pd.Series:
        """Draw a response for each row. A fitted row is drawn as often as its frequency weight."""
        return simulate.simulate(self._estimate, new_frame(newdata, missing), seed)

    def wald_test(self, hypothesis: str | Sequence[str]) -> HypothesisTest:
        """Test linear equations such as `"age = ed"` or `"age = 0, ed = 0.1"`.

        A term's name alone tests it together with the interactions that contain it.
        """
        return wald.wald_test(self._estimate, hypothesis)

    def anova(self, test: str = "lr") -> pd.DataFrame:
        """Test each term given the others, leaving out interactions that contain it (type II).

        Args:
            test: `"lr"` refits without each term. `"wald"` needs no refit, and is used whenever
                likelihood ratios are invalid. The column `test` says which was done.
        """
        return anova.anova(self._estimate, test)

    def _document(self) -> Document:
        return self.summary().document

    def _series(self, values: Floats, part: slice = slice(None)) -> pd.Series:
        return pd.Series(values[part], index=self._labels[part], copy=True)

    @cached_property
    def _labels(self) -> pd.Index:
        return pd.Index(self._estimate.names)
