"""How the rows were sampled, and what that means for variances and tests."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from ordreg.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class VarianceMethod:
    """Whether a covariance is the inverse information or is design-based, and its df.

    Attributes:
        reason: What calls for a design-based covariance, such as "clusters". It also rules out
            likelihood-ratio tests. It is empty for the inverse information.
    """

    reason: str = ""
    nobs: int = 0
    n_clusters: int | None = None
    n_strata: int | None = None

    @property
    def is_design_based(self) -> bool:
        return bool(self.reason)

    @property
    def has_likelihood(self) -> bool:
        """False where the objective is only a pseudo-likelihood, without AIC or BIC."""
        return self.reason not in ("sampling weights", "clusters")

    @property
    def df(self) -> int:
        """Units less strata: the highest rank that a design-based covariance can have."""
        return (self.n_clusters or self.nobs) - (self.n_strata or 1)

    def can_test(self, n_restrictions: int, share: float = 1.0) -> bool:
        """Whether there are enough units. `share` is the part of the df that counts."""
        return not self.is_design_based or n_restrictions <= share * self.df

    def joint_pvalue(self, statistic: float, df: int, share: float = 1.0) -> float:
        """The p-value of a Wald or score statistic: chi-square, or Hotelling's T-square.

        A design-based covariance is itself estimated. With a few dozen clusters and a dozen
        restrictions, chi-square would reject several times too often.
        """
        if df <= 0:
            return math.nan
        if not self.is_design_based:
            return float(special.chdtrc(df, np.maximum(statistic, 0.0)))
        units = share * self.df
        rest = units - df + 1
        return float(special.fdtrc(df, rest, statistic * rest / (units * df)))

    @property
    def note(self) -> str:
        """What a joint test says of its p-value."""
        if not self.is_design_based:
            return ""
        return (
            f"Because of the {self.reason}, the covariance is design-based, and p-values come from "
            f"the F distribution that allows for its {self.df:,} degrees of freedom."
        )


@dataclass(frozen=True, eq=False)
class SamplingDesign:
    """How the rows were sampled. Clusters are numbered across strata, both from 0 without gaps."""

    n_rows: int
    frequency: Floats | None = None
    sampling_weights: Floats | None = None  # scaled so that the mean over observations is 1
    cluster: Ints | None = None
    strata: Ints | None = None
    robust: bool = False

    @cached_property
    def weights(self) -> Floats | None:
        """Each row's weight in the likelihood. They sum to `nobs`."""
        if self.frequency is None or self.sampling_weights is None:
            return self.sampling_weights if self.frequency is None else self.frequency
        return self.frequency * self.sampling_weights

    @property
    def nobs(self) -> int:
        return self.n_rows if self.frequency is None else round(self.frequency.sum())

    @property
    def n_clusters(self) -> int | None:
        return None if self.cluster is None else int(self.cluster.max()) + 1

    @cached_property
    def variance(self) -> VarianceMethod:
        """How this design has the variances of estimates found, and on how many df."""
        n_strata = None if self.strata is None else int(self.strata.max()) + 1
        causes = {
            "sampling weights": self.sampling_weights is not None,
            "clusters": self.cluster is not None,
            "strata": self.strata is not None,
            "robust errors": self.robust,
        }
        reason = next((cause for cause, holds in causes.items() if holds), "")
        return VarianceMethod(reason, self.nobs, self.n_clusters, n_strata)

    def units(self) -> tuple[Ints, Floats]:
        """The stratum of each independent unit (a cluster, or else a row), and its repeats."""
        strata = np.zeros(self.n_rows, dtype=np.intp) if self.strata is None else self.strata
        if self.cluster is None:
            return strata, np.ones(self.n_rows) if self.frequency is None else self.frequency
        of_cluster = np.zeros(self.n_clusters or 0, dtype=np.intp)
        of_cluster[self.cluster] = strata
        return of_cluster, np.ones(len(of_cluster))
