"""Methods that turn a fit into the numbers that a paper reports."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ordreg.regression.effects import margins, win
from ordreg.regression.inference import bootstrap, intervals
from ordreg.regression.results.base import Fit


class Effects(Fit):
    def odds_ratios(self, alpha: float = 0.05, method: str = "wald") -> pd.DataFrame:
        """exp(slope): the factor on the odds of a higher level. For the logit link only.

        `method` is that of `conf_int`: `"wald"` or `"profile"`.
        """
        return intervals.odds_ratios(self._estimate, alpha, method)

    def marginal_effects(
        self,
        terms: str | Sequence[str] | Mapping[str, Any] | None = None,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        which: str = "prob",
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Average marginal effects of the data's variables, with delta-method errors.

        A number gets its derivative, through every term that it enters. A factor or a 0/1 column
        gets the difference of each level from the reference. Averages use the fit's weights.

        Args:
            terms: Variables of the model; all by default. A dict such as `{"age": [30, 50]}`
                compares the later values with the first.
            at: Values to hold variables at, such as `{"age": [20, 40]}`; all combinations are used.
                `"mean"` stands for a number's weighted mean.
            by: Columns of the data, within whose groups to average.
            which: `"prob"`, `"exceedance"` (P(Y >= j)), `"cumprob"` (P(Y <= j)) or `"mean"`.
            alpha: One less the coverage of the intervals.

        Returns:
            A long table: `term`, `contrast`, the columns of `by` and `at`, `level`, and estimates.

        Examples:
            >>> import ordreg
            >>> m = ordreg.fit("rating ~ temp + contact", ordreg.datasets.load("wine"))
            >>> m.marginal_effects(which="mean").iloc[:, :5].round(3)
                  term     contrast level  estimate  std_error
            0     temp  warm - cold  mean     1.117      0.196
            1  contact     yes - no  mean     0.679      0.196
        """
        return margins.marginal_effects(self._estimate, terms, at, by, which, alpha)

    def average_predictions(
        self,
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        which: str = "prob",
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """Predictions averaged over the fitted rows, with the variables in `at` held.

        The arguments are those of `marginal_effects`. Limits stay within the possible range.

        Returns:
            A long table: the columns of `by` and `at`, `level`, and estimates.
        """
        return margins.average_predictions(self._estimate, at, by, which, alpha)

    def win_probability(
        self,
        term: str | Mapping[str, Any],
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        alpha: float = 0.05,
    ) -> pd.DataFrame:
        """P(Y1 > Y0) + P(Y1 = Y0) / 2, for independent draws from two standardised arms.

        Each arm is the whole sample with `term` held at one value. This is the covariate-adjusted
        Mann-Whitney probability, and its test is against one half.

        Args:
            term: A factor or 0/1 column, each of whose levels meets the reference; or values to
                compare with the first, as in `{"dose": [0, 10]}`.
            at: As for `marginal_effects`.
            by: As for `marginal_effects`.
            alpha: One less the coverage of the interval.

        Returns:
            A row for each comparison: `term`, `contrast`, any `by` and `at`, and estimates.
        """
        return win.win_probability(self._estimate, term, at, by, alpha)

    def bootstrap(self, n: int = 1000, seed: Any = 0) -> bootstrap.Bootstrap:
        """Refit to `n` resamples of the observations, or of the clusters, within any strata.

        The result has `bse`, `conf_int()` (percentile), `tidy()`, `cov_params()` and `replicates`.
        Resamples that cannot be fitted are left out, and counted in `n_failed` and `failures`.
        """
        return bootstrap.bootstrap(self._estimate, n, seed)
