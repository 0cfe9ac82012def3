"""From covariances to correlations."""

import numpy as np

from ordreg.numerics.arrays import Floats


def correlations_of(covariances: Floats) -> Floats:
    """Matrices (..., p, p) scaled to a unit diagonal. They may be complex."""
    sd = np.sqrt(np.einsum("...ii->...i", covariances))
    return np.asarray(covariances / (sd[..., :, None] * sd[..., None, :]))
