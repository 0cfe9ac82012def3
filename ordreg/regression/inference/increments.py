"""The thresholds as the first one and the gaps between neighbours."""

import itertools

import numpy as np
import pandas as pd

from ordreg.numerics.matrix import Matrix
from ordreg.regression.estimate import Estimate
from ordreg.report.estimates import estimate_table, t_quantile


def increments(estimate: Estimate, alpha: float = 0.05) -> pd.DataFrame:
    """Where thresholds must increase, a gap's interval is symmetric in its logarithm."""
    names = estimate.names[1 - estimate.family.n_levels :]
    at = np.arange(len(estimate.params) - len(names), len(estimate.params))
    signs = np.column_stack([np.ones(len(at)), -1.0 * (at > at[0])])
    places = np.column_stack([at, np.maximum(at - 1, at[0])])
    gradients = Matrix.from_entries(places, signs, len(estimate.params))
    value = gradients.dot(estimate.params)
    error, df = estimate.errors_of(gradients)
    margin = t_quantile(alpha, df) * error
    low, high = value - margin, value + margin
    if estimate.independent.family.constants_increase:
        factor = np.exp(margin[1:] / value[1:])
        low[1:], high[1:] = value[1:] / factor, value[1:] * factor
    labels = [names[0], *(f"{b} - {a}" for a, b in itertools.pairwise(names))]
    return estimate_table(value, error, labels, alpha, (low, high), df=df)
