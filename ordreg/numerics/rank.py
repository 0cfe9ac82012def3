"""Information matrices that may be singular, whatever the units of their parameters."""

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.information import Information

_SINGULAR = 1e-11  # an eigenvalue of an information matrix that is scaled to a unit diagonal


def scaled_inverse(information: Floats) -> tuple[Floats, int]:
    """A generalised inverse and the rank."""
    scale = _unit_scale(information)
    scaled = information / scale
    factor = Information.dense(scaled).cholesky()
    if factor is not None and factor.schur.diagonal().min(initial=1) > 1e-4:
        return factor.inverse() / scale, len(information)
    sizes, axes = np.linalg.eigh(scaled)
    kept = sizes > _SINGULAR
    return (axes[:, kept] / sizes[kept]) @ axes[:, kept].T / scale, int(kept.sum())


def undetermined(information: Floats) -> Ints:
    """The positions of the parameters that can change without any change in the fit."""
    sizes, axes = np.linalg.eigh(information / _unit_scale(information))
    return np.flatnonzero((axes[:, sizes <= _SINGULAR] ** 2).sum(axis=1) > 1e-6)


def _unit_scale(information: Floats) -> Floats:
    root = np.sqrt(np.abs(information.diagonal()))
    root[root == 0] = 1
    return np.outer(root, root)
