"""The design matrices of some rows, and the changes to them that effects are made of."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.matrix import Matrix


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


class Direction(NamedTuple):
    """The derivatives of some rows' columns in one variable."""

    x: Patch
    w: Patch
    z: Patch
    offset: float
    step: Floats  # (n,): a change in the variable that suits a central difference
    random: Patch | None = None

    def take(self, rows: Ints) -> "Direction":
        x, w, z = (patch.take(rows) for patch in (self.x, self.w, self.z))
        random = None if self.random is None else self.random.take(rows)
        return Direction(x, w, z, self.offset, self.step[rows], random)


@dataclass(frozen=True, eq=False)
class Rows:
    """The predictors of some rows, on the user's scale."""

    x: Matrix  # parallel terms
    w: Matrix  # non-parallel terms
    z: Matrix  # terms of the latent log standard deviation
    offset: Floats | None = None
    random: Matrix | None = None  # the columns that have random slopes
    groups: Ints | None = None  # (n, groupings), for predictions within given groups

    @classmethod
    def parallel(cls, x: Matrix, offset: Floats | None = None) -> "Rows":
        return cls(x, Matrix.empty(x.n_rows), Matrix.empty(x.n_rows), offset)

    @classmethod
    def stacked(cls, parts: Sequence["Rows"]) -> "Rows":
        x, w, z = (Matrix.stacked([getattr(part, name) for part in parts]) for name in "xwz")
        offsets = [part.offset for part in parts if part.offset is not None]
        return cls(x, w, z, np.concatenate(offsets) if offsets else None)

    @classmethod
    def without_columns(cls, n_rows: int, offset: Floats | None = None) -> "Rows":
        return cls.parallel(Matrix.empty(n_rows), offset)

    @property
    def matrices(self) -> tuple[Matrix, Matrix, Matrix]:
        return self.x, self.w, self.z

    @property
    def mean_offset(self) -> float | None:
        return None if self.offset is None else float(self.offset.mean())

    def __len__(self) -> int:
        return self.x.n_rows

    @property
    def stored_width(self) -> int:
        return self.x.stored_width + self.w.stored_width + self.z.stored_width

    def take(self, rows: Ints | slice) -> "Rows":
        offset = None if self.offset is None else self.offset[rows]
        random = None if self.random is None else self.random.take(rows)
        groups = None if self.groups is None else self.groups[rows]
        return Rows(self.x.take(rows), self.w.take(rows), self.z.take(rows), offset, random, groups)

    def shifted(self, shift: Floats | float) -> "Rows":
        """The same rows with `shift` added to their offset."""
        return replace(
            self, offset=shift + (np.zeros(len(self)) if self.offset is None else self.offset)
        )

    def moved(self, direction: Direction, by: Floats) -> "Rows":
        """The rows after each has gone its own distance along the direction."""
        pairs = ((direction.x, self.x), (direction.w, self.w), (direction.z, self.z))
        x, w, z = (patch.times_rows(by).applied(matrix, add=True) for patch, matrix in pairs)
        random = self.random
        if random is not None and direction.random is not None:
            random = direction.random.times_rows(by).applied(random, add=True)
        rows = Rows(x, w, z, self.offset, random, self.groups)
        return rows.shifted(direction.offset * by) if direction.offset else rows


def covariate_patterns(rows: Rows, most: float) -> Ints | None:
    """A number for each distinct row of predictors, or None if there are more than `most`."""
    # Rows that are equal get equal sums, as each is added up in the same order.
    rng, random = np.random.default_rng(0), [] if rows.random is None else [rows.random]
    every = Matrix.side_by_side([*rows.matrices, *random])
    columns = [*every.dense, *([] if rows.offset is None else [rows.offset])]
    if rows.groups is not None:
        columns.extend(rows.groups.T)
    if every.sparse is not None:
        entries = every.sparse.sorted_indices()
        sizes = abs(entries).max(axis=0).toarray().ravel()
        columns.append(entries @ (rng.uniform(1, 2, len(sizes)) / np.where(sizes, sizes, 1)))
    pattern = np.zeros(len(rows), dtype=np.intp)
    for column in columns:
        values, codes = np.unique(column, return_inverse=True)
        if len(values) > most:
            return None
        found, pattern = np.unique(pattern * len(values) + codes, return_inverse=True)
        if len(found) > most:
            return None
    return pattern
