"""What one ordinal variable's margin says of its latent normal variable."""

import numpy as np
from scipy import special

from ordreg.numerics.arrays import Floats
from ordreg.numerics.links import LINKS
from ordreg.numerics.normal.bivariate import padded


def marginal_thresholds(counts: Floats) -> Floats:
    """Normal quantiles (..., K - 1) of the cumulative shares of counts (..., K)."""
    below = np.cumsum(counts, axis=-1)[..., :-1]
    above = np.cumsum(counts[..., ::-1], axis=-1)[..., -2::-1]
    # From the nearer tail, so that a rare top level keeps its digits.
    return np.sign(above - below) * special.ndtri(np.minimum(below, above) / (below + above)) + 0.0


def level_means(cuts: Floats) -> tuple[Floats, Floats]:
    """The latent mean in each level (..., K), and the variance of those means (...)."""
    limits = padded(cuts)
    density, below = LINKS["probit"].pdf(limits), special.ndtr(limits)
    share = np.maximum(below[..., 1:] - below[..., :-1], 1e-16)
    means = (density[..., :-1] - density[..., 1:]) / share
    return means, (share * means**2).sum(axis=-1)
