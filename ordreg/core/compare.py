"""Fits by maximum likelihood to the same data, side by side."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple

import pandas as pd

from ordreg.core.result import Result
from ordreg.core.wald import with_denominators
from ordreg.errors import DataError, OrdregError
from ordreg.numerics.threads import serial_blas
from ordreg.report.whole_table import WholeTable


class NestedTest(NamedTuple):
    """One fit's test against a larger one. `name` says which test it is, or why there is none."""

    statistic: float
    df: float
    pvalue: float
    name: str
    df_denom: float | None = None  # of an F test

    @classmethod
    def none(cls, why: str) -> "NestedTest":
        return cls(math.nan, math.nan, math.nan, f"none: {why}" if why else "")


class Maximum(ABC):
    """A maximised likelihood, which can be compared with others of its kind."""

    llf: float
    n_params: int  # free parameters
    kind: ClassVar[str]  # such as "regression"

    @property
    @abstractmethod
    def nobs(self) -> float:
        """The sample size that BIC counts."""

    @property
    @abstractmethod
    def label(self) -> str:
        """The model in short, such as its formula."""

    @property
    @abstractmethod
    def variant(self) -> str:
        """A few words on all that the label does not say, to tell fits apart."""

    @abstractmethod
    def difference_in_data(self, other: Any) -> str:
        """How the data of a fit of the same kind differ, as "use different rows"; or nothing."""

    @abstractmethod
    def test_of(self, smaller: Any) -> NestedTest:
        """The test of a fit of the same kind, to the same data, that has fewer parameters."""

    @property
    def no_aic(self) -> str:
        """What makes AIC and BIC invalid, such as "clusters"; or an empty string."""
        return ""

    def figures(self) -> dict[str, float]:
        """The fit's own columns in the table of `compare`."""
        return {"n_params": self.n_params, "llf": self.llf, "aic": self.aic, "bic": self.bic}

    def criteria(self, llf: Any, n_params: Any) -> tuple[Any, Any]:
        """AIC and BIC of any models of these data."""
        deviance = -2 * llf * (math.nan if self.no_aic else 1)
        return deviance + 2 * n_params, deviance + math.log(self.nobs) * n_params

    @property
    def aic(self) -> float:
        return self.criteria(self.llf, self.n_params)[0]

    @property
    def bic(self) -> float:
        return self.criteria(self.llf, self.n_params)[1]


class LikelihoodResult(Result):
    """A result that has a likelihood, and so can be passed to `compare`."""

    @property
    @abstractmethod
    def _maximum(self) -> Maximum: ...

    @property
    def llf(self) -> float:
        """The log-likelihood. Sampling weights are scaled to sum to `nobs`."""
        return float(self._maximum.llf)

    @property
    def aic(self) -> float:
        """Akaike's criterion. NaN with sampling weights or clusters; the summary says why."""
        return self._maximum.aic

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with `nobs` as the sample size. NaN where `aic` is."""
        return self._maximum.bic


@serial_blas
def compare(*fits: LikelihoodResult) -> pd.DataFrame:
    """Compare regressions, factor models or twin models that were fitted to the same data.

    Each row has a fit's log-likelihood, AIC and BIC, and its test against the fit before it if
    one of the two contains the other. The test is a likelihood ratio, or a Wald test where
    sampling weights, clusters or robust errors call for one; the column `test` says which.
    Factor models by least squares have their `chisq` instead, and a scaled difference test.

    Examples:
        >>> import ordreg
        >>> wine = ordreg.datasets.load("wine")
        >>> small = ordreg.fit("rating ~ temp", wine)
        >>> big = ordreg.fit("rating ~ temp + contact", wine)
        >>> ordreg.compare(small, big)["statistic"].round(3).tolist()
        [nan, 11.043]
    """
    for one in fits:
        if isinstance(one, Result) and "llf" in one._lacks:
            raise OrdregError(f"These fits cannot be compared: {one._lacks['llf']}")
    if len(fits) < 2 or not all(isinstance(one, LikelihoodResult) for one in fits):
        raise OrdregError(
            "compare takes two or more fitted regressions, factor models or twin models, as in "
            "compare(m1, m2)."
        )
    maxima = [one._maximum for one in fits]
    for number, other in enumerate(maxima[1:], start=2):
        _refuse_other_data(maxima[0], other, number)
    tests = [NestedTest.none(""), *(_test_between(*pair) for pair in pairwise(maxima))]
    rows = [(*m.figures().values(), *test[:4]) for m, test in zip(maxima, tests, strict=True)]
    columns = [*maxima[0].figures(), "statistic", "df", "p_value", "test"]
    table = WholeTable(rows, index=pd.Index(_labels(maxima), name="model"), columns=columns)
    table = with_denominators(table, [test.df_denom for test in tests])
    if any(m.no_aic for m in maxima):
        table["note"] = [f"no AIC or BIC with {m.no_aic}" if m.no_aic else "" for m in maxima]
    return table


def _refuse_other_data(first: Maximum, other: Maximum, number: int) -> None:
    if first.kind != other.kind:
        raise OrdregError(
            f"Fit 1 is a {first.kind} and fit {number} a {other.kind}, so their likelihoods cannot "
            "be compared."
        )
    if difference := first.difference_in_data(other):
        raise DataError(
            f"Fits 1 and {number} {difference}, so they cannot be compared. Fit "
            "all to the same data in the same way, dropping first the rows that any model lacks."
        )


def _test_between(first: Maximum, second: Maximum) -> NestedTest:
    if first.n_params == second.n_params:
        return NestedTest.none("as many parameters")
    small, big = sorted((first, second), key=lambda maximum: maximum.n_params)
    return big.test_of(small)


def _labels(maxima: Sequence[Maximum]) -> list[str]:
    """Each label, with whatever else tells the fits apart."""
    labels = [maximum.label for maximum in maxima]
    if len({maximum.variant for maximum in maxima}) > 1:
        labels = [f"{m.label} [{m.variant}]" if m.variant else m.label for m in maxima]
    if len(set(labels)) < len(labels):
        labels = [f"{number}. {label}" for number, label in enumerate(labels, start=1)]
    return labels
