"""The point at which the latent scale is 1, which is the unit of every slope and threshold.

At zero, a scale term such as the year would measure the slopes in the units of the year 0, and
their tests would depend on where the variable's origin happens to be. So each numeric column of
a scale term is measured from its mean, or from the lower value if it has only two.
"""

from dataclasses import dataclass

import numpy as np

from ordreg.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Anchor:
    """What some rows say of one column's anchor. Those of different rows add up."""

    total: float
    count: float
    values: frozenset[float]  # all of them if there are at most two, and else some three or more

    @classmethod
    def of(cls, values: Floats, frequency: Floats | None) -> "Anchor":
        low, high = float(values.min()), float(values.max())
        between = values[((values != low) & (values != high)).argmax()]
        distinct = frozenset([low, high, float(between)])
        if frequency is None:
            return cls(float(values.sum()), len(values), distinct)
        return cls(float(values @ frequency), float(np.sum(frequency)), distinct)

    def __add__(self, other: "Anchor") -> "Anchor":
        return Anchor(
            self.total + other.total, self.count + other.count, self.values | other.values
        )

    @property
    def value(self) -> float:
        return min(self.values) if len(self.values) <= 2 else self.total / self.count
