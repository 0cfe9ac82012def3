"""The thresholds as the first one and the gaps between neighbours."""

import itertools

import numpy as np
import pandas as pd

from ordreg.numerics.matrix import Matrix
from ordreg.regression.estimate import Estimate
from ordreg.report.estimates import estimate_table, t_quantile


def increments(estimate: Estimate, alpha: float = 0.05) -> pd.DataFrame:
    """A gap's interval is symmetric in its logarithm, and so stays positive."""
    names = estimate.description.cutpoint_names
    at = np.arange(len(estimate.params) - len(names), len(estimate.params))
    signs = np.column_stack([np.ones(len(at)), -1.0 * (at > at[0])])
    places = np.column_stack([at, np.maximum(at - 1, at[0])])
    gradients = Matrix.from_entries(places, signs, len(estimate.params))
    value = gradients.dot(estimate.params)
    error, df = estimate.errors_of(gradients)
    margin = t_quantile(alpha, df) * error
    low, high = value - margin, value + margin
    # Non-parallel curves need not be in order where their terms are zero.
    if not estimate.description.predictors.w.names:
        factor = np.exp(margin[1:] / value[1:])
        low[1:], high[1:] = value[1:] / factor, value[1:] * factor
    labels = [names[0], *(f"{b} - {a}" for a, b in itertools.pairwise(names))]
    return estimate_table(value, error, labels, alpha, (low, high), df=df)
