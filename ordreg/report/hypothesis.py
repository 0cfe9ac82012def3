"""The result of a hypothesis test."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from ordreg.report.document import Document, degrees, p_clause
from ordreg.report.printable import Printable


def chi_square_pvalue(statistic: float, df: float) -> float:
    """The upper tail of chi-square; NaN where there are no degrees of freedom."""
    return float(special.chdtrc(df, max(statistic, 0.0))) if df > 0 else math.nan


@dataclass(frozen=True, repr=False, eq=False)
class HypothesisTest(Printable):
    """A test with its null hypothesis.

    Attributes:
        name: Which test this is.
        null: The null hypothesis, in words.
        statistic: The test statistic.
        df: Its degrees of freedom.
        pvalue: The p-value, or NaN where there is no test.
        note: What limits the test, or why there is none.
        df_denom: The denominator's degrees of freedom, if `statistic` is an F; otherwise None.
    """

    name: str
    null: str
    statistic: float
    df: int
    pvalue: float
    note: str = ""
    df_denom: float | None = field(default=None, kw_only=True)

    @staticmethod
    def chi_square(
        name: str, null: str, statistic: float, df: int, note: str = ""
    ) -> "HypothesisTest":
        """A test whose statistic is chi-square under the null."""
        pvalue = chi_square_pvalue(statistic, df)
        return HypothesisTest(name, null, float(statistic), int(df), pvalue, note)

    @staticmethod
    def f_test(
        name: str, null: str, statistic: float, df: int, df_denom: float, note: str = ""
    ) -> "HypothesisTest":
        """A test whose statistic is F under the null."""
        pvalue = float(special.fdtrc(df, df_denom, np.maximum(statistic, 0.0)))
        return HypothesisTest(
            name, null, float(statistic), int(df), pvalue, note, df_denom=float(df_denom)
        )

    @property
    def outcome(self) -> str:
        """The figures in one clause."""
        if math.isnan(self.pvalue):
            return "no test"
        if self.df_denom is not None:
            name = f"F({self.df}, {degrees(self.df_denom).replace(',', '')})"
            return f"{name} = {self.statistic:.3f}, {p_clause(self.pvalue)}"
        return f"chi-square = {self.statistic:.3f} on {self.df} df, {p_clause(self.pvalue)}"

    def _document(self) -> Document:
        lines = (f"Null hypothesis: {self.null}.", f"Result: {self.outcome}.", self.note)
        return Document(self.name, lines)
