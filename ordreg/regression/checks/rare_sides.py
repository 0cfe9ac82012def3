"""A sandwich for testing slopes at a cutpoint that has few observations on one side.

Those k observations give nearly all of the meat, and the fit makes their scores sum to zero. With p
parameters at the cutpoint and k not far above p, some directions then have hardly any variance, and
a Wald test rejects far too often. Adding the share p / k of the model's own covariance restores
them, as Morel, Bokossa and Neerchal's (2003) correction does for few clusters.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.covariance import Covariance
from ordreg.regression.families.ordinal import OrdinalFamily

_ENOUGH = 10  # observations on the rarer side for each parameter, from which nothing is added


class AtCutpoint(NamedTuple):
    """Estimates that belong to one cutpoint."""

    positions: Ints
    model_root: Floats  # of their covariance without the design
    n_params: int  # all that the cutpoint has of its own


def steadied(
    covariance: Covariance, family: OrdinalFamily, counts: Floats, cutpoints: Iterable[AtCutpoint]
) -> Covariance:
    """A design-based covariance with that addition. `counts` are the levels' observations."""
    roots = [covariance.root]
    for j, (positions, model_root, n_params) in enumerate(cutpoints):
        first, last = family.dichotomy(j)
        rarer = min(counts[first : j + 1].sum(), counts[j + 1 : last + 1].sum())
        if rarer < _ENOUGH * n_params:
            share = min(n_params / rarer, 1.0)
            effect = _design_effect(covariance.root[positions], model_root)
            roots.append(np.zeros((len(covariance.root), model_root.shape[1])))
            roots[-1][positions] = model_root * np.sqrt(share * effect)
    return replace(covariance, root=np.hstack(roots))


def with_steady_slopes(
    covariance: Covariance, model_root: Floats, family: OrdinalFamily, counts: Floats
) -> Covariance:
    """`steadied` for a fit's non-parallel slopes, unless a threshold structure ties them."""
    if not family.n_nonparallel or family.structure.basis is not None:
        return covariance
    cutpoints = []
    for slopes in family.layout.by_column()[1].T:
        triangle = np.asarray(np.linalg.qr(model_root[slopes].T, mode="r"))
        cutpoints.append(AtCutpoint(slopes, triangle.T, len(slopes) + 1))
    return steadied(covariance, family, counts, cutpoints)


def _design_effect(sandwich_root: Floats, model_root: Floats) -> float:
    """The mean ratio of the sandwich to the model's covariance, and at least 1."""
    units = np.linalg.norm(model_root, axis=1, keepdims=True).clip(1e-300)
    white = np.linalg.lstsq(model_root / units, sandwich_root / units, rcond=None)[0]
    return max(float(np.vdot(white, white)) / len(white), 1.0)
