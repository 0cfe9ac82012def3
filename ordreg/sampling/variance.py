"""How a fit's covariance was found, and the reference distributions that follow from it."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import CovarianceOperator
from ordreg.numerics.matrix import Matrix
from ordreg.sampling.few_clusters import EstimatedCovariance


@dataclass(frozen=True)
class VarianceMethod:
    """Whether a covariance is the inverse information or is design-based, and its df.

    Attributes:
        reason: What calls for a design-based covariance, such as "clusters". It also rules out
            likelihood-ratio tests. It is empty for the inverse information.
        df: The design's degrees of freedom: the highest rank that its covariance can have.
        text: The design in a line, for a summary.
        few_clusters: Whether each quantity gets its own df, where the model allows: by the
            bias-reduced sandwich, or from the few groups of a mixed model.
    """

    reason: str = ""
    df: float = math.inf
    n_clusters: int | None = None
    n_strata: int | None = None
    text: str = ""
    few_clusters: bool = False

    @property
    def is_design_based(self) -> bool:
        return bool(self.reason)

    @property
    def has_likelihood(self) -> bool:
        """False where the objective is only a pseudo-likelihood, without AIC or BIC."""
        return self.reason not in ("sampling weights", "clusters")

    @property
    def note(self) -> str:
        """What a test says of its covariance."""
        return (
            f"Because of the {self.reason.removeprefix('a ')}, the covariance is design-based."
            if self.reason
            else ""
        )

    def t_df(self, covariance: CovarianceOperator, gradients: Matrix | Floats) -> Floats:
        """The df of each quantity with these gradients; NaN where the clusters give no test."""
        gradients = gradients if isinstance(gradients, Matrix) else Matrix.from_array(gradients)
        if isinstance(covariance, EstimatedCovariance):
            return covariance.satterthwaite(gradients)
        return np.full(gradients.n_rows, self.df)

    def joint_df(self, covariance: CovarianceOperator, gradients: Floats) -> float:
        """The df with which the covariance of several quantities is estimated."""
        return (
            covariance.wishart_df(gradients)
            if isinstance(covariance, EstimatedCovariance)
            else self.df
        )


class Verdict(NamedTuple):
    """A Wald or score test: chi-square, or F if it has `df_denom`."""

    statistic: float
    df: int
    pvalue: float
    df_denom: float | None = None

    @classmethod
    def of(cls, chi_square: float, df: int, covariance_df: float = math.inf) -> "Verdict":
        """Hotelling's F where the covariance is itself estimated (Korn and Graubard 1990).

        With a few dozen clusters and a dozen restrictions, chi-square would reject several times
        too often. With more restrictions than the covariance has df, there is no test.
        """
        chi_square = float(np.maximum(chi_square, 0.0)) if df > 0 else math.nan
        if math.isinf(covariance_df):
            return cls(chi_square, df, float(special.chdtrc(max(df, 1), chi_square)))
        df_denom = covariance_df - df + 1
        if not (df > 0 and df_denom > 0.5):
            return cls(math.nan, df, math.nan, math.nan)
        statistic = chi_square * df_denom / (covariance_df * df)
        return cls(statistic, df, float(special.fdtrc(df, df_denom, statistic)), df_denom)
