"""What every fitted regression offers."""

from collections.abc import Hashable, Sequence
from dataclasses import FrozenInstanceError
from typing import Any, NamedTuple

import pandas as pd

from ordreg.core.compare import LikelihoodResult, Maximum
from ordreg.core.parameters import ParameterTable
from ordreg.data.frames import is_dask, new_frame
from ordreg.regression.distributed.predict import lazy_predict
from ordreg.regression.effects import predict, simulate
from ordreg.regression.estimate import Estimate, FittedModel
from ordreg.regression.inference import anova, inflation, intervals, null_test, summary
from ordreg.report.document import Document
from ordreg.report.hypothesis import HypothesisTest


class ModelNames(NamedTuple):
    """The names that statsmodels' tools read from a result's `model`."""

    endog_names: str
    exog_names: list[str]
    formula: str


class Fit(LikelihoodResult):
    """A fitted regression. Slopes come first in `params`, and thresholds or intercepts last."""

    _estimate: Estimate

    def __init__(self, estimate: Estimate) -> None:
        self.__dict__["_estimate"] = estimate

    def __setattr__(self, name: str, value: object) -> None:
        raise FrozenInstanceError(f"A fit cannot be changed, so {name!r} cannot be set.")

    @property
    def levels(self) -> list[Hashable]:
        """The levels of the response, lowest first."""
        return list(self._estimate.description.levels)

    @property
    def nobs(self) -> int:
        """The rows used, or the sum of their frequency weights."""
        return self._estimate.description.nobs

    @property
    def llnull(self) -> float:
        """The log-likelihood without predictors, with the same offset and threshold structure."""
        return self._estimate.llnull

    @property
    def prsquared(self) -> float:
        """McFadden's pseudo R-squared, 1 - llf / llnull."""
        return 1 - self.llf / self.llnull

    @property
    def llr(self) -> float:
        """The likelihood-ratio statistic against no predictors, 2 (llf - llnull), if valid."""
        return null_test.likelihood_ratio(self._estimate)

    @property
    def llr_pvalue(self) -> float:
        """The p-value of `null_test()`."""
        return self.null_test().pvalue

    @property
    def df_model(self) -> int:
        """The number of free coefficients, thresholds apart."""
        return self._estimate.df_model

    @property
    def df_resid(self) -> int:
        """`nobs` less the number of free parameters."""
        return self.nobs - self._estimate.n_params

    @property
    def df_design(self) -> float:
        """The design's degrees of freedom, for t and F tests. Infinite without a design."""
        return self._estimate.description.variance.df

    @property
    def model(self) -> ModelNames:
        """The names of the response and the parameters, for statsmodels' `summary_col`."""
        description = self._estimate.description
        formula = description.specification.formula.text
        return ModelNames(description.response, list(self._estimate.names), formula)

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
        indices = self._parameters.positions(terms)
        return intervals.conf_int(self._estimate, self.tidy(alpha), indices, alpha, method)

    def summary(
        self, alpha: float = 0.05, *, odds_ratios: bool = False, labels: Any = None
    ) -> summary.Summary:
        """The report that `print` shows.

        Args:
            alpha: One less the coverage of the intervals.
            odds_ratios: Whether to show the slopes as their exponentials, in rows named in words.
            labels: Words for the rows, as in `ordreg.table`. With `{}`, they say `country: Norway`.
        """
        return summary.summarize(self._estimate, alpha, odds_ratios=odds_ratios, labels=labels)

    def predict(
        self,
        newdata: Any = None,
        which: str = "prob",
        *,
        q: float | None = None,
        missing: Any = None,
    ) -> pd.DataFrame | pd.Series:
        """Predict for new rows, or for the fitted ones.

        Args:
            newdata: A frame, a dict of columns, or a dict of scalars for one row. A row with a
                missing value gives NaN in its place. A Dask frame gives a lazy Dask result.
            which: `"prob"`, `"cumprob"` (P(Y <= j)) or `"exceedance"` (P(Y >= j)) for a table of
                rows by levels; `"class"` for the most probable level; `"median"` for the level
                where the latent median falls; `"quantile"` for the lowest level at which
                P(Y <= j) reaches `q`; `"mean"` for the expected score, which is the mean rank if
                the levels are text; `"linpred"` for x'beta plus the offset, with a column for
                each cutpoint where there are non-parallel terms.
            q: The quantile, such as 0.75.
            missing: Values of `newdata` to treat as missing, beside those that the fit was given.
        """
        return predict_any(self._estimate, newdata, which, missing, q)

    def predict_interval(
        self,
        newdata: Any = None,
        which: str = "prob",
        alpha: float = 0.05,
        *,
        q: float | None = None,
        missing: Any = None,
    ) -> pd.DataFrame:
        """Predictions with delta-method errors, as a long table with `row` and `level`.

        `which` is any kind but `"class"` and `"median"`, which is `"quantile"` with `q=0.5`.
        Limits stay within the possible range. A quantile and its limits are levels, as scores.
        """
        newdata = new_frame(newdata, missing)
        return predict.predict_interval(self._estimate, newdata, which, alpha, q)

    def simulate(self, newdata: Any = None, seed: Any = 0, *, missing: Any = None) -> pd.Series:
        """Draw a response for each row. A fitted row is drawn as often as its frequency weight."""
        return simulate.simulate(self._estimate, new_frame(newdata, missing), seed)

    def anova(self, test: str = "lr") -> pd.DataFrame:
        """Test each term given the others, leaving out interactions that contain it (type II).

        Args:
            test: `"lr"` refits without each term. `"wald"` needs no refit, and is used whenever
                likelihood ratios are invalid. The column `test` says which was done.
        """
        return anova.anova(self._estimate, test)

    def null_test(self) -> HypothesisTest:
        """Test the model against the one without predictors, which keeps any random terms.

        The test is by likelihood ratio, or by Wald where a design or `method=` rules that out.
        """
        return null_test.null_test(self._estimate)

    def vif(self) -> pd.DataFrame:
        """Each term's generalised variance inflation factor, `gvif`, as in R's car.

        It is the ordinary factor for a term with one coefficient, and does not depend on how a
        factor is coded. `error_factor` is gvif ** (1 / (2 df)): about how many times wider the
        term's intervals are than they would be if it were unrelated to the other terms.

        Examples:
            >>> import ordreg
            >>> m = ordreg.fit("PID ~ age + educ + income", ordreg.datasets.load("anes96"))
            >>> m.vif()["gvif"].round(2).to_dict()
            {'age': 1.02, 'educ': 1.16, 'income': 1.14}
        """
        return inflation.variance_inflation([self._estimate])

    def _document(self) -> Document:
        return self.summary().document

    @property
    def _parameters(self) -> ParameterTable:
        return self._estimate.parameters

    @property
    def _maximum(self) -> Maximum:
        return self._estimate


def predict_any(
    model: FittedModel, newdata: Any, which: str, missing: Any, q: float | None = None
) -> Any:
    """Predictions for the fitted rows, for a frame in memory, or lazily for a Dask frame."""
    if is_dask(newdata):
        return lazy_predict(model, newdata, which, missing, q)
    return predict.predict(model, new_frame(newdata, missing), which, q)
