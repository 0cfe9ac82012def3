"""A design matrix whose wide factors stay sparse and whose plain columns are not copied."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from itertools import compress
from operator import add

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack, vstack

from ordreg.numerics.arrays import Bools, Floats, Ints, chunks, sum_at

_GRAM_CELLS = 2**17
_FEW_COLUMNS = 8  # columns, up to which a whole product is quicker than one triangle


@dataclass(frozen=True, eq=False)
class Matrix:
    """An (n_rows, width) matrix.

    `dense` holds the dense columns, either as separate vectors or packed as the rows of one
    array. Products pack them first, so on long matrices `take` chunks of rows and work on those.
    """

    n_rows: int
    dense: Sequence[Floats] | Floats
    sparse: csr_array | None
    is_sparse: Bools  # (width,): which columns are in `sparse`

    @classmethod
    def from_array(cls, array: Floats) -> "Matrix":
        """Wrap an (n_rows, width) array, without copying it."""
        return cls(len(array), array.T, None, np.zeros(array.shape[1], dtype=bool))

    @classmethod
    def empty(cls, n_rows: int) -> "Matrix":
        return cls(n_rows, np.empty((0, n_rows)), None, np.empty(0, dtype=bool))

    @classmethod
    def from_columns(cls, n_rows: int, columns: Sequence[Floats]) -> "Matrix":
        """Wrap separate dense columns, without copying them."""
        return cls(n_rows, tuple(columns), None, np.zeros(len(columns), dtype=bool))

    @classmethod
    def from_entries(cls, columns: Ints, values: Floats, width: int) -> "Matrix":
        """Row i has values[i, s] in column columns[i, s]. Entries in the same place add up."""
        n_rows, each = values.shape
        if width <= 8 * each:
            places = columns.astype(np.intp) * n_rows + np.arange(n_rows)[:, None]
            packed = sum_at(places.ravel(), values.ravel(), width * n_rows)
            return cls.from_array(packed.reshape(width, n_rows).T)
        parts = (values.flatten(), columns.flatten(), each * np.arange(n_rows + 1))
        entries = csr_array(parts, shape=(n_rows, width))
        entries.eliminate_zeros()
        entries.sum_duplicates()
        return cls(n_rows, (), entries, np.ones(width, dtype=bool))

    @classmethod
    def side_by_side(cls, parts: Sequence["Matrix"]) -> "Matrix":
        """Join one or more matrices with the same rows."""
        wide = [part for part in parts if part.width] or [parts[0]]
        if len(wide) == 1:
            return wide[0]
        entries = [part.sparse for part in wide if part.sparse is not None]
        return cls(
            wide[0].n_rows,
            tuple(column for part in wide for column in part.dense),
            hstack(entries, format="csr") if entries else None,
            np.concatenate([part.is_sparse for part in wide]),
        )

    @classmethod
    def stacked(cls, parts: Sequence["Matrix"]) -> "Matrix":
        """The rows of one or more matrices with the same columns."""
        dense = np.concatenate([part.packed() for part in parts], axis=1)
        entries = [part.sparse for part in parts if part.sparse is not None]
        joined = vstack(entries, format="csr") if entries else None
        return cls(dense.shape[1], dense, joined, parts[0].is_sparse)

    @property
    def width(self) -> int:
        return len(self.is_sparse)

    @property
    def stored_width(self) -> int:
        """About how many values a row stores."""
        return len(self.dense) + (
            0 if self.sparse is None else self.sparse.nnz // (self.n_rows or 1)
        )

    def packed(self) -> Floats:
        """The dense columns as the rows of one array."""
        if isinstance(self.dense, np.ndarray):
            return self.dense
        return np.array(self.dense).reshape(len(self.dense), self.n_rows)

    def take(self, rows: Ints | slice, out: Floats | None = None) -> "Matrix":
        """Some rows, packed. Positions give a copy, in `out` if given; a slice may not copy."""
        n_rows = len(range(self.n_rows)[rows]) if isinstance(rows, slice) else len(rows)
        if not self.width:
            return Matrix.empty(n_rows)
        if not isinstance(rows, slice):
            dense = np.empty((len(self.dense), n_rows)) if out is None else out
            for source, target in zip(self.dense, dense, strict=True):
                if source.flags.contiguous:
                    source.take(rows, out=target, mode="wrap")  # the default mode buffers `out`
                else:
                    target[:] = source[rows]  # take would first copy the whole column
        elif isinstance(self.dense, np.ndarray):
            dense = self.dense[:, rows]
        else:
            dense = np.array([column[rows] for column in self.dense]).reshape(
                len(self.dense), n_rows
            )
        return Matrix(
            n_rows, dense, None if self.sparse is None else self.sparse[rows], self.is_sparse
        )

    def select(self, keep: Bools) -> "Matrix":
        """Some columns."""
        if keep.all():
            return self
        if not keep.any():
            return Matrix.empty(self.n_rows)
        kept = np.flatnonzero(keep[self.is_sparse])
        entries = self.sparse[:, kept] if self.sparse is not None and kept.size else None
        dense = tuple(compress(self.dense, keep[~self.is_sparse]))
        return Matrix(self.n_rows, dense, entries, self.is_sparse[keep])

    def times_rows(self, factors: Floats) -> "Matrix":
        """Each row times its factor."""
        entries = self.sparse
        if entries is not None:
            data = entries.data * np.repeat(factors, np.diff(entries.indptr))
            entries = csr_array((data, entries.indices, entries.indptr), shape=entries.shape)
        return replace(self, dense=self.packed() * factors, sparse=entries)

    def toarray(self) -> Floats:
        if self.sparse is None:
            return self.packed().T
        return self.merge(self.packed(), self.sparse.T.toarray()).T

    def tosparse(self) -> csr_array:
        parts = [csr_array(self.packed().T), *([] if self.sparse is None else [self.sparse])]
        order = np.argsort(np.argsort(self.is_sparse, kind="stable"))
        return hstack(parts, format="csr")[:, order]

    def dot(self, right: Floats) -> Floats:
        """The matrix times a vector (width,) or a matrix (width, k)."""
        if self.sparse is None:
            return self.packed().T @ right
        return self.packed().T @ right[~self.is_sparse] + self.sparse @ right[self.is_sparse]

    def transpose_dot(self, right: Floats) -> Floats:
        """The transpose times a vector (n_rows,) or a matrix (n_rows, k)."""
        packed = self.packed()
        # With so small a result, @ holds the GIL. np.dot does not, but would copy a slice of rows.
        product = np.dot(packed, right) if packed.flags.forc else packed @ right
        return product if self.sparse is None else self.merge(product, self.sparse.T @ right)

    def gram(self, weights: Floats) -> Floats:
        """X' diag(weights) X."""
        if self.sparse is None:
            return _dense_gram(self.packed(), weights)
        return next(self.grams([weights]))

    def grams(self, weightings: Iterable[Floats]) -> Iterator[Floats]:
        """`gram` for each of several weights, which share the work of laying out sparse columns."""
        if (entries := self.sparse) is None:
            yield from map(self.gram, weightings)
            return
        # In an interaction of factors, most rows have no entry at all.
        counts, width, packed = np.diff(entries.indptr), entries.shape[1], self.packed()
        used = np.flatnonzero(counts)
        row, starts = used.repeat(counts[used]), entries.indptr[np.append(used, self.n_rows)]
        beside = np.ascontiguousarray(packed.T if len(used) == self.n_rows else packed.T[used])

        def transposed(values: Floats) -> csc_array:
            return csc_array((values, entries.indices, starts), shape=(width, len(used)))

        # With one entry a row, as one factor has, no two sparse columns meet.
        right = None if len(row) == len(used) else transposed(entries.data).T.tocsc()
        for weights in weightings:
            weighted = transposed(entries.data * weights[row])
            if right is None:
                wide = np.diag(sum_at(entries.indices, weighted.data * entries.data, width))
            else:
                wide = (weighted @ right).toarray()
            mixed = weighted @ beside
            upper = self.merge(_dense_gram(packed, weights), mixed).T
            yield self.merge(upper, self.merge(mixed.T, wide).T)

    def group_sums(self, groups: Ints, n_groups: int) -> "Matrix":
        """The sum of the rows of each group."""
        dense = tuple(sum_at(groups, column, n_groups) for column in self.dense)
        entries = self.sparse
        if entries is not None:
            places = (np.repeat(groups, np.diff(entries.indptr)), entries.indices)
            entries = csr_array((entries.data, places), shape=(n_groups, entries.shape[1]))
        return Matrix(n_groups, dense, entries, self.is_sparse)

    def merge(self, of_dense: Floats, of_sparse: Floats) -> Floats:
        """Put results for the dense and the sparse columns (first axis) in column order."""
        merged = np.empty((self.width, *of_dense.shape[1:]))
        merged[~self.is_sparse], merged[self.is_sparse] = of_dense, of_sparse
        return merged


def _dense_gram(packed: Floats, weights: Floats) -> Floats:
    """Long columns go in stretches, whose weighted copies stay in the cache."""
    width = len(packed)
    cells = max(_GRAM_CELLS, 16 * width**2)
    if packed.size <= cells:
        return _gram_at_once(packed, weights)
    stretches = chunks(len(weights), width, cells)
    return reduce(add, (_gram_at_once(packed[:, rows], weights[rows]) for rows in stretches))


def _gram_at_once(packed: Floats, weights: Floats) -> Floats:
    if len(packed) > _FEW_COLUMNS and weights.min(initial=0) >= 0:
        scaled = packed * np.sqrt(weights)
        # BLAS computes one triangle of this form. Unlike @, np.dot lets other threads run even
        # when its result is small.
        return np.dot(scaled, scaled.T)
    return np.dot(packed * weights, packed.T)
