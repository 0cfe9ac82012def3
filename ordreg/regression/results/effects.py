"""Methods that turn a fit into the numbers that a paper reports."""

from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from ordreg.regression.effects import margins, win
from ordreg.regression.effects.ratios import Ratios
from ordreg.regression.inference import bootstrap
from ordreg.regression.results.base import Fit


class Effects(Fit):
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
        """The factor on the odds of a higher level. For the logit link only.

        By default these are the exponentials of the slopes. With `terms`, `at` or `by` they are
        those of the data's variables, through every term that they enter: the odds ratio of an
        arm at month 5, or within each country. Where one differs between rows, its logarithm is
        averaged.

        Args:
            alpha: One less the coverage of the intervals.
            method: `"wald"`; or `"profile"`, for the slopes themselves.
            terms: As for `marginal_effects`.
            at: As for `marginal_effects`.
            by: As for `marginal_effects`.
            differences: As for `marginal_effects`. It gives ratios of odds ratios.
            adjust: As for `marginal_effects`.

        Examples:
            >>> import ordreg
            >>> m = ordreg.fit("rating ~ temp * contact", ordreg.datasets.load("wine"))
            >>> m.odds_ratios(terms="temp", by="contact").iloc[:, :4].round(1)
               term     contrast contact  estimate
            0  temp  warm / cold      no      10.2
            1  temp  warm / cold     yes      14.6
        """
        return Ratios("odds", terms, at, by, differences).of(self._estimate, alpha, method, adjust)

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
        """exp(-slope): the factor on the hazard of stopping at a level. For the cloglog link only.

        Where the response is a time, these are the hazard ratios of Cox's model, so a ratio above
        1 means a lower response. The arguments are those of `odds_ratios`.
        """
        return Ratios("hazard", terms, at, by, differences).of(
            self._estimate, alpha, method, adjust
        )

    def marginal_effects(
        self,
        terms: str | Sequence[str] | Mapping[str, Any] | None = None,
        at: Mapping[str, Any] | str | None = None,
        by: str | Sequence[str] | None = None,
        which: str = "prob",
        alpha: float = 0.05,
        *,
        q: float | None = None,
        differences: str | Mapping[str, str] | None = None,
        adjust: str | None = None,
        ratios: bool = False,
    ) -> pd.DataFrame:
        """Average marginal effects of the data's variables, with delta-method errors.

        A number gets its derivative, through every term that it enters. A factor or a 0/1 column
        gets the difference of each level from the reference. Averages use the fit's weights.

        Args:
            terms: Variables of the model; all by default. A dict says what to compare: values
                with the first of them, as in `{"age": [30, 50]}`; a factor's levels, by
                `"pairwise"`, `"sequential"` or `"reference"`; or `"sd"`, for a number's change
                by one standard deviation around its mean.
            at: Values to hold variables at, such as `{"age": [20, 40]}`; all combinations are used.
                `"mean"` stands for a number's weighted mean, or for the shares of a factor's
                levels. `at="mean"` holds every variable so, and `{".": "mean"}` all that the
                dict does not name, at the means of each group of `by`.
            by: Columns of the data, within whose groups to average.
            which: `"prob"`, `"exceedance"` (P(Y >= j)), `"cumprob"` (P(Y <= j)), `"mean"`,
                `"quantile"` (of the averaged distribution) or `"linpred"` (the latent scale).
            alpha: One less the coverage of the intervals.
            q: The quantile, such as 0.75.
            differences: `"reference"`, `"sequential"` or `"pairwise"`, to compare the groups of
                `by` and `at`. A dict such as `{"country": "pairwise"}` compares one column's
                groups within those of the others.
            adjust: `"holm"`, `"bonferroni"`, `"fdr_bh"` or `"fdr_by"`. It adds `p_adjusted`, for
                all rows of the table as one family.
            ratios: Whether to divide and not subtract. Tests and limits then use the logarithm.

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
        return margins.marginal_effects(
            self._estimate,
            terms,
            at,
            by,
            which,
            alpha,
            q=q,
            differences=differences,
            adjust=adjust,
            ratios=ratios,
        )

    def average_predictions(
        self,
        at: Mapping[str, Any] | str | None = None,
        by: str | Sequence[str] | None = None,
        which: str = "prob",
        alpha: float = 0.05,
        *,
        q: float | None = None,
        differences: str | Mapping[str, str] | None = None,
        adjust: str | None = None,
        ratios: bool = False,
    ) -> pd.DataFrame:
        """Predictions averaged over the fitted rows, with the variables in `at` held.

        The arguments are those of `marginal_effects`. Limits stay within the possible range.

        Returns:
            A long table: the columns of `by` and `at`, `level`, and estimates.
        """
        return margins.average_predictions(
            self._estimate,
            at,
            by,
            which,
            alpha,
            q=q,
            differences=differences,
            adjust=adjust,
            ratios=ratios,
        )

    def win_probability(
        self,
        term: str | Mapping[str, Any],
        at: Mapping[str, Any] | str | None = None,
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
