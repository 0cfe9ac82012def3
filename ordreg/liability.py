"""Liability-threshold models, and what treating ordinal data as continuous would give."""

from ordreg.latent.arithmetic.bias import BiasStudy, bias_study
from ordreg.latent.arithmetic.cells import (
    cell_probabilities,
    falconer,
    odds_ratio,
    pearson,
    thresholds_for,
)
from ordreg.latent.arithmetic.sum_scores import SumScores, sum_scores
from ordreg.latent.correlations.matrix_result import CorrelationMatrix
from ordreg.latent.correlations.pair_results import Polychoric, Polyserial
from ordreg.latent.pooled import PooledCorrelation, PooledMatrix, PooledTwin
from ordreg.latent.sem.efa_result import EfaResult
from ordreg.latent.sem.invariance import Invariance
from ordreg.latent.sem.pooled import PooledSem
from ordreg.latent.sem.result import SemResult
from ordreg.latent.twins.extended_results import ModeratedTwinResult, MultivariateTwinResult
from ordreg.latent.twins.identify import IdentifiedTwin
from ordreg.latent.twins.power import TwinPower
from ordreg.latent.twins.result import TwinResult

__all__ = [
    "BiasStudy",
    "CorrelationMatrix",
    "EfaResult",
    "IdentifiedTwin",
    "Invariance",
    "ModeratedTwinResult",
    "MultivariateTwinResult",
    "Polychoric",
    "Polyserial",
    "PooledCorrelation",
    "PooledMatrix",
    "PooledSem",
    "PooledTwin",
    "SemResult",
    "SumScores",
    "TwinPower",
    "TwinResult",
    "bias_study",
    "cell_probabilities",
    "falconer",
    "odds_ratio",
    "pearson",
    "sum_scores",
    "thresholds_for",
]
