"""A result that is a vector of estimates with a covariance, under statsmodels' names."""

from abc import abstractmethod

import pandas as pd

from ordreg.report.printable import Printable


class Parameters(Printable):
    """The views of a table of estimates."""

    @abstractmethod
    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each parameter's estimate, standard error, z statistic, p-value and interval."""

    @property
    def params(self) -> pd.Series:
        """The estimates."""
        return self._column("estimate")

    @property
    def bse(self) -> pd.Series:
        """The standard errors."""
        return self._column("std_error")

    @property
    def tvalues(self) -> pd.Series:
        """Each estimate over its standard error."""
        return self._column("statistic")

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values from the normal distribution."""
        return self._column("p_value")

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence intervals with coverage 1 - alpha, as `conf_low` and `conf_high`."""
        return self.tidy(alpha)[["conf_low", "conf_high"]]

    def _column(self, name: str) -> pd.Series:
        return self.tidy()[name].rename(None)
