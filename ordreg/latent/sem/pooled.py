"""The result of `ordreg.pool` for factor models."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from ordreg.core.pooled.result import Pooled
from ordreg.errors import DataError
from ordreg.latent.least_squares import ScaledTest
from ordreg.latent.sem import assessment
from ordreg.latent.sem.result import SemResult


@dataclass(frozen=True, repr=False, eq=False)
class PooledSem(Pooled[SemResult]):
    """A factor model, each parameter pooled as it is."""

    _lacks: ClassVar[Mapping[str, str]] = {
        **Pooled._lacks,
        "scan": "a scan's score tests are not pooled. Scan the fit to the incomplete data, which "
        "uses every answer that a row has.",
    }

    def __post_init__(self) -> None:
        super().__post_init__()
        first = self.fits[0].loadings
        for number, fit in enumerate(self.fits[1:], start=2):
            agreement = fit.loadings * first
            if isinstance(first.index, pd.MultiIndex):
                agreement = agreement.groupby(level=0).sum()
            else:
                agreement = agreement.sum().to_frame().T
            for factor in agreement.columns[(agreement < 0).any()]:
                raise DataError(
                    f"Fits 1 and {number} point {factor!r} in opposite directions, because its "
                    "first loading is near zero. List one of its strong items first, and fit again."
                )

    @property
    def nobs(self) -> float:
        """The number of rows in each fit, or their mean."""
        return float(np.mean([fit.nobs for fit in self.fits]))

    @property
    def loadings(self) -> pd.DataFrame:
        """The pooled loadings, as indicators by factors."""
        return sum(fit.loadings for fit in self.fits) / len(self.fits)

    @property
    def fit_indices(self) -> pd.Series:
        """From the fits' scaled tests, pooled by the D2 rule. `chisq` is its F times `df`."""
        return self._indices.copy()

    def standardized(self, alpha: float = 0.05) -> pd.DataFrame:
        """The standardised estimates, pooled."""
        return self._pooled([fit.standardized(alpha) for fit in self.fits], alpha)

    def reliability(self) -> pd.DataFrame:
        """The mean of the fits' reliabilities."""
        tables = [fit.reliability() for fit in self.fits]
        columns = ["ordinal_alpha", "omega", "categorical_omega"]
        tables[0][columns] = sum(table[columns] for table in tables) / len(tables)
        return tables[0]

    @cached_property
    def _indices(self) -> pd.Series:
        each = pd.DataFrame([fit.fit_indices for fit in self.fits])
        if each["chisq"].isna().any():
            return pd.Series(math.nan, assessment.INDICES)
        fits = [fit._estimate.least_squares for fit in self.fits]
        test, independence = _d2([f.test for f in fits]), _d2([f.independence_test for f in fits])
        sizes = np.mean([[group.nobs for group in f.statistics.groups] for f in fits], axis=0)
        return assessment.indices_of(test, independence, sizes, each["srmr"].mean())

    def _identity(self, fit: SemResult) -> dict[str, Any]:
        estimate, sample = fit._estimate, fit._estimate.sample
        entries = estimate.specification.entries
        return {
            **{f"levels of {column.name}": column.labels for column in sample.items.columns},
            "estimator": f"{fit.estimator} ({estimate.link.name}, robust={not sample.normal})",
            "fixed parameters": tuple(f"{e.name} at {e.fixed:g}" for e in entries if e.fixed),
            **super()._identity(fit),
            "constraints": tuple(estimate.specification.parameter.tolist()),
            "subpop=": sample.items.subpop or None,
            "number of observations": None if sample.items.subpop else fit.nobs,
        }

    def _notes_of(self, fit: SemResult) -> Sequence[str]:
        return fit.notes

    def _heading(self) -> tuple[str, Sequence[tuple[str, str]], str]:
        facts = self.fits[0]._facts()
        if self.fits[0].estimator != "ml":
            facts += assessment.index_facts(self._indices)
        return "Factor model", facts, self.fits[0]._reading()


def _d2(tests: Sequence[ScaledTest]) -> ScaledTest:
    """Li, Meng, Raghunathan and Rubin's (1991) pooling of chi-squares."""
    m, df = len(tests), tests[0].df
    statistics, unscaled = np.array([(test.statistic, test.unscaled) for test in tests]).T
    if not df:
        return tests[0]
    increase = max((1 + 1 / m) * np.sqrt(statistics).var(ddof=1), 1e-6)
    ratio = max((statistics.mean() / df - (m + 1) / (m - 1) * increase) / (1 + increase), 0.0)
    df_denom = df ** (-3 / m) * (m - 1) * (1 + 1 / increase) ** 2
    pvalue = float(special.fdtrc(df, min(df_denom, 1e9), ratio))
    return ScaledTest(ratio * df, df, pvalue, float(unscaled.mean()))
