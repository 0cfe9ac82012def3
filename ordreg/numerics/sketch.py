"""A few weighted points with the same range and the same low moments as a long column."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import eigh_tridiagonal

from ordreg.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Sketch:
    """The column's Gauss rule: `size` nodes that reproduce its sums of powers below 2 * size.

    Raw sums of powers would lose their digits far from zero. Sketches of different rows add up.
    """

    origin: float
    nodes: Floats  # measured from the origin
    weights: Floats
    low: float
    high: float
    size: int

    @classmethod
    def of(cls, values: Floats, size: int, counts: Floats | None = None) -> "Sketch":
        origin, ends = float(values[0]), (float(values.min()), float(values.max()))
        counts = np.ones(len(values)) if counts is None else counts
        return cls(origin, values - origin, counts, *ends, size)._reduced()

    def __add__(self, other: "Sketch") -> "Sketch":
        nodes = np.concatenate([self.nodes, other.nodes + (other.origin - self.origin)])
        weights = np.concatenate([self.weights, other.weights])
        ends = min(self.low, other.low), max(self.high, other.high)
        return Sketch(self.origin, nodes, weights, *ends, self.size)._reduced()

    @property
    def mean(self) -> float:
        return self.origin + float(np.average(self.nodes, weights=self.weights))

    def recurrence(self) -> tuple[Floats, Floats]:
        """The shifts and squared norms of the column's monic orthogonal polynomials."""
        diagonal, off_diagonal = self._jacobi()
        return self.origin + diagonal, np.cumprod([self.weights.sum(), *off_diagonal**2])

    def _jacobi(self) -> tuple[Floats, Floats]:
        """Lanczos' iteration, which ends early if there are fewer distinct values than `size`."""
        basis, diagonal = [np.sqrt(self.weights / self.weights.sum())], []
        off_diagonal: list[float] = []
        while True:
            vector = self.nodes * basis[-1]
            diagonal.append(vector @ basis[-1])
            for earlier in basis + basis:  # twice, since once leaves rounding error behind
                vector -= (vector @ earlier) * earlier
            length = float(np.linalg.norm(vector))
            if len(basis) == self.size or length <= 1e-12 * np.abs(self.nodes).max():
                return np.array(diagonal), np.array(off_diagonal)
            off_diagonal.append(length)
            basis.append(vector / length)

    def _reduced(self) -> "Sketch":
        diagonal, off_diagonal = self._jacobi()
        nodes, vectors = diagonal, np.ones((1, 1))
        if len(off_diagonal):
            nodes, vectors = eigh_tridiagonal(diagonal, off_diagonal)
        weights = self.weights.sum() * vectors[0] ** 2
        return Sketch(self.origin, nodes, weights, self.low, self.high, self.size)
