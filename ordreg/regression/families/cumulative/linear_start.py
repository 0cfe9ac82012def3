"""A start from least squares, which saves a small fit one or two of its five passes."""

import math

import numpy as np
from scipy.linalg import lapack

from ordreg.numerics.arrays import Floats
from ordreg.numerics.links import Link
from ordreg.regression.solving.likelihood import Likelihood

_MOST_EXPLAINED = 0.8  # share of the scores' variance; beyond it the correction overshoots


def linear_start(likelihood: Likelihood, link: Link) -> Floats:
    """The step of Fisher scoring from no effects, stretched for what the predictors explain.

    That step is the regression of the levels' scores on x. Its slopes and thresholds are in units
    of the whole latent spread, and the model's are in units of the error's, which is smaller.
    """
    point, layout = likelihood.marginal_start(), likelihood.coordinates.layout
    shares = likelihood.level_weights / likelihood.level_weights.sum()
    density = np.concatenate([[0], link.terms(point[layout.tau])[1], [0]])
    scores = (density[:-1] - density[1:]) / shares
    mean, by_level, covariance = likelihood.level_moments()
    with_scores, variance = by_level @ scores, shares @ scores**2
    _, slopes, failed = lapack.dposv(covariance, with_scores / variance)
    explained = float(slopes @ with_scores)
    if failed or not 0 <= explained <= 1:  # the weights leave a column constant, or nearly so
        return point
    stretch = 1 / math.sqrt(1 - min(explained, _MOST_EXPLAINED))
    point[layout.beta] = slopes
    point[layout.tau] += mean @ slopes
    return stretch * point
