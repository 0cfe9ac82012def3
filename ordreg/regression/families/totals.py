"""Weighted sums of predictions over rows, and the changes to rows that effects are made of."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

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


class Patch(NamedTuple):
    """Values for a few columns of a matrix. Those given for the same column add up."""

    columns: Ints
    values: Matrix

    def dot(self, right: Floats) -> Floats:
        return self.values.dot(right[self.columns])

    def take(self, rows: Ints) -> "Patch":
        return Patch(self.columns, self.values.take(rows))

    def times_rows(self, factors: Floats) -> "Patch":
        return Patch(self.columns, self.values.times_rows(factors))

    def applied(self, matrix: Matrix, *, add: bool) -> Matrix:
        """A copy of the matrix with the values added to its columns, or put in their place."""
        if not len(self.columns):
            return matrix
        wide = self.values.is_sparse
        place = np.where(matrix.is_sparse, matrix.is_sparse.cumsum(), (~matrix.is_sparse).cumsum())
        place = place[self.columns] - 1
        dense, entries = matrix.packed().copy(), matrix.sparse
        if not add:
            dense[place[~wide]] = 0
        for at, column in zip(place[~wide], self.values.dense, strict=True):
            dense[at] += column
        if entries is not None and (new := self.values.sparse) is not None:
            if not add:
                data = entries.data * np.isin(entries.indices, place[wide], invert=True)
                entries = csr_array((data, entries.indices, entries.indptr), entries.shape)
            entries = entries + csr_array(
                (new.data, place[wide][new.indices], new.indptr), entries.shape
            )
        return replace(matrix, dense=dense, sparse=entries)


class Motion(NamedTuple):
    """The derivatives of some rows' columns in one variable."""

    x: Patch
    w: Patch
    z: Patch
    offset: float
    step: Floats  # (n,): a change in the variable that suits a central difference

    def take(self, rows: Ints) -> "Motion":
        x, w, z = (patch.take(rows) for patch in (self.x, self.w, self.z))
        return Motion(x, w, z, self.offset, self.step[rows])
