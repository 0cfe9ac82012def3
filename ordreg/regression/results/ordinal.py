"""The result of `ordreg.fit`."""

import pandas as pd

from ordreg.regression.inference.increments import increments
from ordreg.regression.mixed import random_intercept
from ordreg.regression.mixed.estimate import as_mixed
from ordreg.regression.results.checks import Checks
from ordreg.regression.results.effects import Effects
from ordreg.regression.results.predictive import Predictive
from ordreg.report.hypothesis import HypothesisTest


class OrdinalFit(Effects, Checks, Predictive):
    """A fitted cumulative-link model."""

    @property
    def slopes(self) -> pd.Series:
        """The coefficients that are the same at every cutpoint."""
        width = len(self._estimate.description.predictors.x.names)
        return self._series(self._estimate.params, slice(width))

    @property
    def thresholds(self) -> pd.Series:
        """The cutpoints on the latent scale."""
        return self._series(self._estimate.params, slice(1 - len(self.levels), None))

    @property
    def increments(self) -> pd.DataFrame:
        """The first threshold and the gaps between neighbours, as a table of estimates."""
        return increments(self._estimate)

    @property
    def random_sd(self) -> float:
        """The standard deviation of the random intercept. `random_intercept()` has its interval."""
        return as_mixed(self._estimate, "random_sd").sigma

    @property
    def icc(self) -> float:
        """The random intercept's share of the latent variance that the predictors leave."""
        return random_intercept.icc(as_mixed(self._estimate, "icc"))

    def random_intercept(self, alpha: float = 0.05) -> pd.DataFrame:
        """Its `sd`, `variance` and `icc`, with profile-likelihood intervals."""
        estimate = as_mixed(self._estimate, "random_intercept()")
        return random_intercept.random_intercept(estimate, alpha)

    def random_test(self) -> HypothesisTest:
        """The boundary-corrected test against the same model without the random intercept."""
        return random_intercept.random_test(as_mixed(self._estimate, "random_test()"))

    def random_effects(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each group's intercept: its conditional mode, its spread as `std_error`, and `nobs`."""
        return random_intercept.random_effects(as_mixed(self._estimate, "random_effects()"), alpha)
