"""Derivatives by complex steps, which are exact to rounding.

Each function to differentiate must take a stack of arguments, and use only arithmetic that complex
numbers have: no absolute values or comparisons.
"""

from collections.abc import Callable
from functools import cache

import numpy as np

from ordreg.numerics.arrays import Floats, Ints, chunks

_STEP = 1e-30  # along the imaginary axis, where no difference is taken and nothing cancels
_REAL_STEP = 1e-5


def slopes_along(function: Callable[[Floats], Floats], at: Floats, directions: Floats) -> Floats:
    """The exact slopes (..., k) of a function along k directions, by complex steps."""
    slopes = function(at + 1j * _STEP * directions).imag / _STEP
    return slopes.transpose(*range(1, slopes.ndim), 0)


def parameter_axes(point: Floats) -> Floats:
    """The direction (k, ..., k) of each parameter, which broadcasts against points (..., k)."""
    size = point.shape[-1]
    return np.eye(size).reshape(size, *[1] * (point.ndim - 1), size)


def hessian_of(function: Callable[[Floats], Floats], point: Floats) -> Floats:
    """A function's Hessians (..., k, k) at points (..., k), by differences of its exact slopes."""
    along = parameter_axes(point)
    first, second, place = _triangle(len(along))
    changes = []
    for part in chunks(len(first), point.size, 2**16):
        steps, tilted = _REAL_STEP * along[second[part]], point + 1j * _STEP * along[first[part]]
        ahead, behind = function(tilted + np.array([steps, -steps])).imag
        changes.append(ahead - behind)
    return np.moveaxis(np.concatenate(changes), 0, -1)[..., place] / (2 * _REAL_STEP * _STEP)


@cache
def _triangle(size: int) -> tuple[Ints, Ints, Ints]:
    """The rows and columns of a symmetric matrix's upper triangle, and each entry's place in it."""
    (first, second), place = np.triu_indices(size), np.empty((size, size), dtype=np.intp)
    place[first, second] = place[second, first] = np.arange(len(first))
    return first, second, place
