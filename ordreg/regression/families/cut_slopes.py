"""The derivatives of P(Y <= j) in every cut, in a form whose size is linear in the levels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordreg.numerics.arrays import Floats, running_sums, sums_from_top


@dataclass(frozen=True, eq=False)
class CutSlopes:
    """Arrays are (cuts, rows). The derivative of P(Y <= j) in the cut k is

    above[j] * earlier[k] for k < j, own[j] for k = j, and below[j] * later[k] for k > j.
    """

    below: Floats  # P(Y <= j)
    above: Floats  # P(Y > j)
    earlier: Floats
    own: Floats
    later: Floats
    loadings: Floats  # how fast each cut falls with x'beta

    @cached_property
    def in_location(self) -> Floats:
        """The derivative of each P(Y <= j) in x'beta."""
        loadings = -self.loadings[:, None]
        slopes = self.own * loadings
        slopes[1:] += self.above[1:] * running_sums(self.earlier[:-1] * loadings[:-1])
        slopes[:-1] += self.below[:-1] * sums_from_top(self.later[1:] * loadings[1:])
        return slopes

    def of_cutpoint(self, j: int) -> Floats:
        """The derivatives of one P(Y <= j)."""
        earlier, later = self.above[j] * self.earlier[:j], self.below[j] * self.later[j + 1 :]
        return np.vstack([earlier, self.own[j], later])

    def total(self, weights: Floats) -> Floats:
        """The weighted sum over rows: (j, k)."""
        earlier = np.tril((self.above * weights) @ self.earlier.T, -1)
        later = np.triu((self.below * weights) @ self.later.T, 1)
        return earlier + np.diag(self.own @ weights) + later
