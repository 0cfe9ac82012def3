"""Weighted sums of predictions over rows, with their gradients in the parameters."""

from dataclasses import dataclass

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.matrix import Matrix


@dataclass(frozen=True, eq=False)
class Totals:
    """A sum over rows for each of k cutpoints, with its gradient in the P parameters.

    Where each sum depends on no threshold but its own, `own` holds those derivatives and `head`
    stops short of the thresholds, so that memory stays linear in the number of levels.
    """

    value: Floats  # (k,)
    head: Floats  # (k, P), or (k, P - k) beside `own`
    own: Floats  # (0,) or (k,)

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(self.value + other.value, self.head + other.head, self.own + other.own)

    def __sub__(self, other: "Totals") -> "Totals":
        return Totals(self.value - other.value, self.head - other.head, self.own - other.own)

    def __mul__(self, factor: float) -> "Totals":
        return Totals(self.value * factor, self.head * factor, self.own * factor)

    def combined(self, cuts: Ints, weights: Floats) -> tuple[Floats, Matrix]:
        """For each i, the sum over s of weights[i, s] * total[cuts[i, s]], and its gradient."""
        gradient = [Matrix.from_array(np.einsum("is,isp->ip", weights, self.head[cuts]))]
        if len(self.own):
            gradient.append(Matrix.from_entries(cuts, weights * self.own[cuts], len(self.own)))
        return np.einsum("is,is->i", weights, self.value[cuts]), Matrix.side_by_side(gradient)
