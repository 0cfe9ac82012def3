"""Liability-threshold models, and what treating ordinal data as continuous would give."""

from ordreg.latent.arithmetic.bias import bias_study
from ordreg.latent.arithmetic.cells import (
    cell_probabilities,
    falconer,
    odds_ratio,
    pearson,
    thresholds_for,
)

__all__ = [
    "bias_study",
    "cell_probabilities",
    "falconer",
    "odds_ratio",
    "pearson",
    "thresholds_for",
]
