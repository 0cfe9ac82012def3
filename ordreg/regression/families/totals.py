"""Weighted sums of predictions over rows, with their gradients in the parameters."""

from dataclasses import dataclass

from scipy.sparse import csr_array

from ordreg.numerics.arrays import Floats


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

    def interpolated(self, basis: csr_array) -> "Totals":
        """At other thresholds, by weights (thresholds, k). `own` must not be empty."""
        return Totals(basis @ self.value, basis @ self.head, basis @ self.own)
