"""Liability-threshold models, and what treating ordinal data as continuous would give."""

from ordreg.latent.arithmetic.bias import BiasStudy, bias_study
from ordreg.latent.arithmetic.cells import (
    cell_probabilities,
    falconer,
    odds_ratio,
    pearson,
    thresholds_for,
)
from ordreg.latent.correlations.matrix_result import CorrelationMatrix
from ordreg.latent.correlations.pair_results import Polychoric, Polyserial
from ordreg.latent.pooled import PooledCorrelation, PooledMatrix, PooledTwin
from ordreg.latent.twins.result import TwinResult

__all__ = [
    "BiasStudy",
    "CorrelationMatrix",
    "Polychoric",
    "Polyserial",
    "PooledCorrelation",
    "PooledMatrix",
    "PooledTwin",
    "TwinResult",
    "bias_study",
    "cell_probabilities",
    "falconer",
    "odds_ratio",
    "pearson",
    "thresholds_for",
]
