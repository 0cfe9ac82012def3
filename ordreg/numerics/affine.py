"""Arrays that are affine in some parameters: the last axis runs over (1, *parameters)."""

import numpy as np

from ordreg.numerics.arrays import Floats


def affine_at(affine: Floats, point: Floats) -> Floats:
    """The array's value. `point` may go on to other parameters."""
    return affine[..., 0] + affine[..., 1:] @ point[: affine.shape[-1] - 1]


def lowest_eigenvalue(matrices: Floats) -> float:
    """The smallest over a stack of symmetric matrices; infinite for an empty stack."""
    return float(np.linalg.eigvalsh(matrices).min(initial=np.inf))
