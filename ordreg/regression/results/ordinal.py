"""The result of `ordreg.fit`."""

from typing import Any, Self

import pandas as pd

from ordreg.regression.checks import goodness, influence
from ordreg.regression.checks.diagnosis import diagnose
from ordreg.regression.checks.diagnosis.diagnose import Diagnosis
from ordreg.regression.checks.goodness import GoodnessOfFit
from ordreg.regression.checks.prediction.comparison import (
    MultinomialComparison,
    compare_multinomial,
)
from ordreg.regression.checks.proportionality import brant, score_test, term_tests
from ordreg.regression.checks.proportionality.brant import BrantTest, TermwiseTest
from ordreg.regression.inference import identify, selection
from ordreg.regression.inference.increments import increments
from ordreg.regression.maximum_likelihood import CumulativeEstimate
from ordreg.regression.results.effects import Effects
from ordreg.regression.results.plots import OrdinalPlots
from ordreg.regression.results.predictive import Predictive

RANDOM_MEMBERS = (
    "random_sd",
    "icc",
    "random_intercept",
    "random_test",
    "random_tests",
    "random_slope_tests",
    "random_effects",
    "variance_components",
)
# What rests on the cumulative likelihood of independent rows.
CHECKS = (
    "brant",
    "score_test",
    "nonparallel_tests",
    "scale_tests",
    "goodness_of_fit",
    "influence",
    "compare_multinomial",
    "identify",
)


class CumulativeFit(Effects, Predictive):
    """What cumulative-link fits share, with random effects or without."""

    @property
    def slopes(self) -> pd.Series:
        """The coefficients that are the same at every cutpoint."""
        width = len(self._estimate.description.predictors.x.names)
        return self._parameters.series(self._estimate.params, slice(width))

    @property
    def thresholds(self) -> pd.Series:
        """The cutpoints on the latent scale."""
        return self._parameters.series(self._estimate.params, slice(1 - len(self.levels), None))

    @property
    def increments(self) -> pd.DataFrame:
        """The first threshold and the gaps between neighbours, as a table of estimates."""
        return increments(self._estimate)

    @property
    def selection(self) -> pd.DataFrame:
        """The steps of `select_nonparallel()` in order: each term's last test, and its `slopes`."""
        return selection.selection_table(self._estimate.description)

    def select_nonparallel(self, alpha: float = 0.05, *, columns: bool = False) -> Self:
        """The partial proportional-odds fit that stepwise Wald tests arrive at.

        As in the autofit of Stata's gologit2, all terms start non-parallel. The one with the
        largest p-value for equal slopes is made parallel, until all that are left have p < alpha.
        The result's summary and its `selection` show the steps. Its p-values ignore them.

        Args:
            alpha: The level of each test.
            columns: Whether to decide on each column of a factor by itself, as gologit2 does, and
                not on the whole term. The result then depends on the reference level.
        """
        tester = selection.one_fits_tests
        [chosen] = selection.select_nonparallel([self._estimate], tester, alpha, columns)
        return type(self)(chosen)

    def diagnose(self) -> Diagnosis:
        """Run all the checks, and report what they find in words, the most important first.

        Each finding comes with a call to try next. A check that does not apply is named and
        skipped. The tests share one 5% level, so a true model seldom gets a finding from them.

        Examples:
            >>> import ordreg
            >>> m = ordreg.fit("rating ~ temp + contact", ordreg.datasets.load("wine"))
            >>> m.diagnose().findings
            ()
        """
        return diagnose.diagnose(self._estimate)


class OrdinalFit(CumulativeFit):
    """A fitted cumulative-link model."""

    _estimate: CumulativeEstimate
    _lacks = dict.fromkeys(
        RANDOM_MEMBERS, "it needs a random intercept. Add + (1 | group) to the formula."
    )

    @property
    def plot(self) -> OrdinalPlots:
        """The pictures of any fit, and `latent()`."""
        return OrdinalPlots(self._estimate)

    def brant(self, alpha: float = 0.05) -> BrantTest:
        """Test proportional odds, or its like for another link, by Brant's method.

        It fits a binary regression at each cutpoint, with the fit's weights, offset and clusters,
        and tests that their slopes agree. The result has the overall test, a `table` by term,
        each binary fit's slopes in `cutpoints`, and `plot()`. Terms that are already non-parallel
        are shown but not tested, and so are slopes that a binary fit cannot estimate.

        Args:
            alpha: The intervals in `cutpoints` and the plot have coverage 1 - alpha.

        Examples:
            >>> import ordreg
            >>> housing = ordreg.datasets.load("housing")
            >>> m = ordreg.fit("Sat ~ Infl + Type + Cont", housing, freq_weights="Freq")
            >>> m.brant().table["df"].to_dict()
            {'Infl': 2, 'Type': 3, 'Cont': 1}
        """
        return brant.brant(self._estimate, alpha)

    def score_test(self) -> TermwiseTest:
        """Test the same hypothesis as `brant()` from the fit alone, without any refit.

        It therefore works where binary fits are separated, and with scale terms. Its `table`
        tests each term while the others stay parallel.
        """
        return score_test.score_test(self._estimate)

    def nonparallel_tests(self) -> pd.DataFrame:
        """Test each term against the fit that gives it a slope at each cutpoint.

        The column `test` says whether by likelihood ratio or, with sampling weights, clusters or
        robust errors, by Wald. The column `note` says why a row has no test, or what limits it.
        """
        return term_tests.nonparallel_tests(self._estimate)

    def scale_tests(self) -> pd.DataFrame:
        """Test each term against the fit that also has it in `scale=`.

        The table is like that of `nonparallel_tests()`.
        """
        return term_tests.scale_tests(self._estimate)

    def goodness_of_fit(self, groups: int | None = None) -> GoodnessOfFit:
        """The Lipsitz, ordinal Hosmer-Lemeshow, Pearson and deviance tests.

        Args:
            groups: The number of groups of fitted scores in the first two tests. By default 10,
                or as few as 6 in a small sample.
        """
        return goodness.goodness_of_fit(self._estimate, groups)

    def influence(self, standardized: bool = False) -> pd.DataFrame:
        """Each estimate less what it would be without each row, by one Newton step (DFBETA).

        For a row with a frequency weight, it is the change from one of its observations. A row
        that alone identifies a parameter has NaN. Past 101 levels, thresholds are left out.

        Args:
            standardized: Whether to give the changes in standard errors (DFBETAS).
        """
        return influence.influence(self._estimate, standardized)

    def compare_multinomial(self, folds: int = 10, seed: Any = 0) -> MultinomialComparison:
        """Compare the ways to treat the outcome: as a number, as ordinal, and as nominal.

        The result has a `table`, a `test` and a `plot()`.

        Args:
            folds: The folds of the cross-validation. They keep clusters whole.
            seed: For the split into folds.

        Examples:
            >>> import ordreg
            >>> m = ordreg.fit("rating ~ temp + contact", ordreg.datasets.load("wine"))
            >>> m.compare_multinomial().table["aic"].round(1).to_dict()["ordinal"]
            185.0
        """
        return compare_multinomial(self._estimate, folds, seed)

    def identify(self, kind: str) -> identify.Identified:
        """The same fit with another origin and unit for the latent variable.

        Args:
            kind: `"intercept"` puts the first threshold at 0 and frees an intercept. `"unit"` puts
                the first two at 0 and 1, and also frees the error's scale. `"standardized"` gives
                the latent variable a variance of 1 over the fitted rows.
        """
        return identify.identify(self._estimate, kind)
