"""What every fitted result offers, under statsmodels' names."""

import os
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar

import pandas as pd

from ordreg.core import wald
from ordreg.core.parameters import ParameterTable
from ordreg.errors import UnavailableError
from ordreg.numerics.covariance import check_covariance_size
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.printable import Printable


class Explained:
    """An object that says why it lacks a member which others of its sort have."""

    _lacks: ClassVar[Mapping[str, str]] = {}  # the reason, by the member's name

    def __getattr__(self, name: str) -> Any:
        if name in self._lacks:
            raise UnavailableError(f"There is no {name} here: {self._lacks[name]}")
        # Python also comes here when a property has raised an UnavailableError. This raises it.
        return object.__getattribute__(self, name)


class Result(Explained, Printable):
    """Estimates with a covariance. It cannot be changed, and each table that it gives is new."""

    @property
    @abstractmethod
    def _parameters(self) -> ParameterTable: ...

    @property
    def params(self) -> pd.Series:
        """The estimates, on their natural scale."""
        return self._parameters.series(self._parameters.values)

    @property
    def bse(self) -> pd.Series:
        """The standard errors. NaN for an estimate on a boundary."""
        return self._parameters.series(self._parameters.std_errors)

    @property
    def tvalues(self) -> pd.Series:
        """The column `statistic` of `tidy()`: usually each estimate over its standard error."""
        return self.tidy()["statistic"].rename(None)

    @property
    def pvalues(self) -> pd.Series:
        """The column `p_value` of `tidy()`."""
        return self.tidy()["p_value"].rename(None)

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of `params`."""
        table = self._parameters
        check_covariance_size(len(table))
        labels = table.labels.copy()
        return pd.DataFrame(table.covariance.toarray(), labels, labels, copy=False)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each parameter's estimate, standard error, z statistic, p-value and interval."""
        return self._parameters.tidy(alpha)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence intervals with coverage 1 - alpha, as `conf_low` and `conf_high`."""
        return self.tidy(alpha)[["conf_low", "conf_high"]]

    def wald_test(self, hypothesis: str | Sequence[str]) -> HypothesisTest:
        """Test linear equations in the labels of `params`: `"age = ed"`, `"age = 0, ed = 0.1"`.

        A term's name alone tests it together with the interactions that contain it.
        """
        return wald.wald_test(self._parameters, hypothesis)

    def contrast(
        self, combinations: str | Sequence[str] | Callable[[pd.Series], Any], alpha: float = 0.05
    ) -> pd.DataFrame:
        """A table of estimates for combinations of the parameters, by the delta method.

        Args:
            combinations: A linear combination such as `"arm + 5 * arm:time"`, or a list of them;
                or a function of the `params` Series that gives a number, a dict or a Series.
            alpha: One less the coverage of the intervals.

        Examples:
            >>> import ordreg
            >>> m = ordreg.fit("rating ~ temp + contact", ordreg.datasets.load("wine"))
            >>> m.contrast("temp - contact")[["estimate", "std_error"]].round(3).to_numpy()
            array([[0.975, 0.641]])
        """
        return wald.contrast(self._parameters, combinations, alpha)

    def save(self, path: str | os.PathLike[str], *, random_effects: bool = False) -> None:
        """Write the fit, without its rows, as JSON that `ordreg.load` reads in every later release.

        The file names the levels of the response and of each factor. Where most rows have a level
        of their own, as with a continuous response, round it before you share the fit.

        Args:
            path: The file to write. One that exists is replaced whole, or not at all.
            random_effects: Whether a mixed fit also stores each group's label, size and effects.
                `random_effects()` and `conditional=True` need them. Groups are often people.

        Raises:
            OrdregError: The formula holds code that a saved one may not, or the fit is too large.
        """
        from ordreg.store.files import save

        save(self, path, random_effects)
