"""A sandwich for binary fits in which few observations lie on one side of the cutpoint.

Those k observations give nearly all of the meat, and the fit makes their scores sum to zero. With p
parameters and k not far above p, some directions then have hardly any variance, and a Wald test
rejects far too often. Adding the share p / k of the model's own covariance restores them, as
Morel, Bokossa and Neerchal's (2003) correction does for few clusters.
"""

from dataclasses import replace

import numpy as np

from ordreg.numerics.arrays import Floats, sum_at
from ordreg.numerics.covariance import Covariance
from ordreg.regression.checks.proportionality.binary_fits import BinaryFits
from ordreg.regression.checks.proportionality.binary_likelihoods import block_diagonal
from ordreg.sampling.design import SamplingDesign

_ENOUGH = 10  # observations on the rarer side for each parameter, from which nothing is added


def steadied(covariance: Covariance, binary: BinaryFits, design: SamplingDesign) -> Covariance:
    """The joint covariance of the binary fits, with that addition where it is design-based."""
    if not design.variance.is_design_based:
        return covariance
    counts = sum_at(binary.y, design.frequency)
    own_roots = np.split(covariance.root, len(binary.fits))
    added = []
    for j, (fit, own) in enumerate(zip(binary.fits, own_roots, strict=True)):
        first, last = binary.family.dichotomy(j)
        rarer = min(counts[first : j + 1].sum(), counts[j + 1 : last + 1].sum())
        n_params = fit.root.shape[1]
        if rarer >= _ENOUGH * n_params:
            added.append(fit.root[:, :0])
        else:
            share = min(n_params / rarer, 1.0)
            added.append(fit.root * np.sqrt(share * _design_effect(own, fit.root)))
    return replace(covariance, root=np.hstack([covariance.root, block_diagonal(added)]))


def _design_effect(sandwich_root: Floats, model_root: Floats) -> float:
    """The mean ratio of the sandwich to the model's covariance, and at least 1."""
    units = np.linalg.norm(model_root, axis=1, keepdims=True).clip(1e-300)
    white = np.linalg.lstsq(model_root / units, sandwich_root / units, rcond=None)[0]
    return max(float(np.vdot(white, white)) / len(white), 1.0)
