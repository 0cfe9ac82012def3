"""The degrees of freedom that complete data would have had, and joint tests that allow for them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ordreg.core.pooled.rules import d1
from ordreg.core.wald import TOO_FEW_CLUSTERS
from ordreg.numerics.arrays import Floats
from ordreg.report.hypothesis import HypothesisTest, chi_square_pvalue
from ordreg.sampling.variance import VarianceMethod


class OwnTest(NamedTuple):
    """What matters here of the test that one imputation gives by itself."""

    df: float
    df_denom: float | None
    pvalue: float

    @classmethod
    def of(cls, test: HypothesisTest) -> Self:
        return cls(test.df, test.df_denom, test.pvalue)

    @classmethod
    def in_row(cls, row: pd.Series) -> Self:
        return cls(row["df"], row.get("df_denom"), row["p_value"])


@dataclass(frozen=True)
class CompleteData:
    """Where the degrees of freedom of complete data come from.

    Attributes:
        df: The design's, or the caller's own; infinite where a fit's tests are z tests.
        is_estimated: Whether the fits' covariances have df: by a design, or from few groups.
        is_given: Whether the caller chose `df`. If not, an estimate's or a test's own prevail.
    """

    df: float
    is_estimated: bool
    is_given: bool

    @classmethod
    def of(cls, variances: Sequence[VarianceMethod], given: float | None) -> Self:
        df = min(variance.df for variance in variances) if given is None else given
        is_estimated = variances[0].is_design_based or variances[0].few_clusters
        return cls(float(df), is_estimated, given is not None)

    def of_rows(self, tables: Sequence[pd.DataFrame]) -> Floats | float:
        """The df of each row of a table of estimates that every imputation gives."""
        if self.is_given or not all("df" in table for table in tables):
            return self.df
        return np.mean([table["df"].to_numpy(dtype=float) for table in tables], axis=0)

    def test(
        self, name: str, null: str, statistics: Sequence[float], df: int, own: Sequence[OwnTest]
    ) -> HypothesisTest:
        """The D1 test.

        Args:
            name: The test's name.
            null: Its hypothesis.
            statistics: The Wald statistic of the pooled estimates, and then of each imputation's,
                all with the mean of the imputations' covariances.
            df: The number of restrictions.
            own: Each imputation's test by itself.
        """
        units = self._units(own)
        if not df:
            return _no_test(name, null, df, "The data leave nothing to test.")
        if self.is_estimated and not (units > df - 1 and all(t.pvalue >= 0 for t in own)):
            return _no_test(name, null, df, TOO_FEW_CLUSTERS)
        found = d1(statistics[0], statistics[1:], df, units, self.is_estimated)
        test = HypothesisTest.f_test(name, null, found.statistic, df, found.df_denom)
        if math.isinf(found.df_denom):
            return replace(test, pvalue=chi_square_pvalue(df * found.statistic, df))
        return test

    def _units(self, own: Sequence[OwnTest]) -> float:
        """The df of the covariance. Hotelling's F has one less for each further restriction."""
        found = [t.df_denom + t.df - 1 for t in own if t.df_denom is not None and t.df_denom > 0]
        return float(np.mean(found)) if found and not self.is_given else self.df


def _no_test(name: str, null: str, df: int, why: str) -> HypothesisTest:
    return HypothesisTest(name, null, math.nan, df, math.nan, why, df_denom=math.nan)
