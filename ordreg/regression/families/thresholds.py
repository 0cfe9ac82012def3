"""Threshold structures: all cutpoints as a linear function of a few of them.

The free parameters are themselves cutpoints, so keeping them in order keeps all in order.
"""

from dataclasses import dataclass

import numpy as np

from ordreg.numerics.arrays import Floats, Ints

STRUCTURES = ("flexible", "equidistant", "symmetric")


@dataclass(frozen=True, eq=False)
class ThresholdStructure:
    """cutpoints = basis @ cutpoints[free]. Each row of the basis sums to one."""

    free: Ints
    basis: Floats | None  # None where every cutpoint is free

    @classmethod
    def named(cls, name: str, n_cuts: int) -> "ThresholdStructure":
        if name == "flexible" or n_cuts <= 2:
            return cls(np.arange(n_cuts), None)
        if name == "equidistant":
            along = np.linspace(0, 1, n_cuts)
            return cls(np.array([0, n_cuts - 1]), np.column_stack([1 - along, along]))
        # The middle one or two cutpoints and those above them; the rest are their mirror images.
        free = np.arange((n_cuts - 1) // 2, n_cuts)
        upper = np.eye(len(free))
        middle = 2 - n_cuts % 2
        mirrored = 2 * upper[:middle].mean(axis=0) - upper[: middle - 1 : -1]
        return cls(free, np.vstack([mirrored, upper]))
