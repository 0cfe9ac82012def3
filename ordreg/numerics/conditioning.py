"""Find collinear columns, and put the others on a scale where Newton's method is accurate.

Both rest on a QR factor rather than on X'X, which squares the condition number and could not
tell `year**3` from a combination of `year` and `year**2`.
"""

from dataclasses import dataclass
from functools import cache, cached_property, reduce
from operator import add

import numpy as np
from scipy import sparse
from scipy.linalg import lapack, solve_triangular

from ordreg.numerics.arrays import Bools, Floats, Ints, chunks
from ordreg.numerics.matrix import Matrix

_ROUNDING = 1e-14  # the relative error of a value, after some arithmetic or a trip through text
_WELL_CONDITIONED = 1e-2  # with this much of each spread unexplained, centre and scale suffice
_SAMPLE_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Conditioner:
    """The map to conditioned columns: ((X - center) / scale) @ rotation.

    Only dense columns are centred or rotated. Coefficients map back by `natural`.
    """

    center: Floats
    scale: Floats
    rotation: Floats | None  # upper triangular, over the dense columns
    is_sparse: Bools

    def apply(self, matrix: Matrix, rows: Ints, out: Floats | None = None) -> Matrix:
        """A conditioned copy of some rows."""
        taken = matrix.take(rows, out)
        if not taken.width:
            return taken
        dense, entries = taken.packed(), taken.sparse
        center, factor = self._of_dense
        dense -= center
        dense *= factor
        if self.rotation is not None:
            dense[:] = self.rotation.T @ dense
        if entries is not None:
            entries.data /= self.scale[self.is_sparse][entries.indices]
        return taken

    @cached_property
    def _of_dense(self) -> tuple[Floats, Floats]:
        """The dense columns' centres and the reciprocals of their scales, each as a column."""
        dense = ~self.is_sparse
        return self.center[dense, None], 1 / self.scale[dense, None]

    def natural(self, coefficients: Floats) -> Floats:
        """Coefficients (first axis) of the conditioned columns, as those of the given ones."""
        if self.rotation is not None:
            coefficients = coefficients.copy()
            dense = coefficients[~self.is_sparse]
            coefficients[~self.is_sparse] = np.tensordot(self.rotation, dense, 1)
        return (coefficients.T / self.scale).T

    def conditioned(self, coefficients: Floats) -> Floats:
        """The inverse of `natural`, for a vector or a matrix."""
        scaled = (coefficients.T * self.scale).T
        if self.rotation is not None:
            scaled[~self.is_sparse] = solve_triangular(self.rotation, scaled[~self.is_sparse])
        return scaled


@dataclass(frozen=True, eq=False)
class Moments:
    """Second moments of a matrix's columns. Those of different rows add up."""

    n_rows: int
    mean: Floats  # of the dense columns
    root: Floats  # R, with R'R the cross-products of the centred dense columns
    sums: Floats  # of the sparse columns
    mixed: Floats  # sparse columns' products with the centred dense ones: (sparse, dense)
    gram: Floats  # sparse columns' products with each other
    is_sparse: Bools

    @classmethod
    def of(cls, matrix: Matrix) -> "Moments":
        """Moments of a sample of rows if that shows full rank clearly, and else of all rows."""
        if not matrix.width:
            return _no_columns()
        size = max(_SAMPLE_ROWS, 16 * matrix.width)
        if matrix.sparse is None and matrix.n_rows > 2 * size:
            sample = cls.exact(matrix.take(spread_sample(matrix.n_rows, size)))
            if sample.is_well_conditioned:
                return sample
        return cls.exact(matrix)

    @classmethod
    def exact(cls, matrix: Matrix) -> "Moments":
        """Moments of all rows, of which there must be some."""
        parts = chunks(
            matrix.n_rows, 1, max(2**15 if matrix.sparse is None else 2**17, 4 * matrix.width)
        )
        return reduce(add, (cls._of_chunk(matrix.take(rows)) for rows in parts))

    @classmethod
    def _of_chunk(cls, matrix: Matrix) -> "Moments":
        packed = matrix.packed()
        mean = packed.mean(axis=1)
        centred = (packed - mean[:, None]).T
        entries = matrix.sparse
        if entries is None:
            sums, mixed, gram = np.empty(0), np.empty((0, len(mean))), np.empty((0, 0))
        else:
            sums, mixed = entries.sum(axis=0), entries.T @ centred
            gram = sparse.csr_array(entries.T @ entries).toarray()
        return cls(matrix.n_rows, mean, _triangle(centred), sums, mixed, gram, matrix.is_sparse)

    def __add__(self, other: "Moments") -> "Moments":
        n_rows = self.n_rows + other.n_rows
        gap = other.mean - self.mean
        mean = self.mean + gap * (other.n_rows / n_rows)
        between = gap * np.sqrt(self.n_rows * other.n_rows / n_rows)
        root = _triangle(np.vstack([self.root, other.root, between]))
        mixed = [m.mixed + np.outer(m.sums, m.mean - mean) for m in (self, other)]
        sums, gram = self.sums + other.sums, self.gram + other.gram
        return Moments(n_rows, mean, root, sums, add(*mixed), gram, self.is_sparse)

    def select(self, keep: Bools) -> "Moments":
        """The moments of some columns."""
        if keep.all():
            return self
        if not keep.any():
            return _no_columns()
        return self._take(np.flatnonzero(keep))

    def _take(self, columns: Ints) -> "Moments":
        is_sparse = self.is_sparse[columns]
        place = np.where(self.is_sparse, self.is_sparse.cumsum(), (~self.is_sparse).cumsum()) - 1
        dense, wide = place[columns[~is_sparse]], place[columns[is_sparse]]
        return Moments(
            self.n_rows,
            self.mean[dense],
            _triangle(self.root[:, dense]),
            self.sums[wide],
            self.mixed[np.ix_(wide, dense)],
            self.gram[np.ix_(wide, wide)],
            is_sparse,
        )

    def independent(self, first: Bools | None = None) -> Bools:
        """Which columns are no combination of a constant and the columns before them.

        The columns in `first` count as standing before all others.
        """
        if not len(self.is_sparse):
            return self.is_sparse
        if first is not None and first.any():
            order = np.argsort(~first, kind="stable")
            return self._take(order).independent()[np.argsort(order)]
        keep = np.ones(len(self.is_sparse), dtype=bool)
        dense, moments = np.flatnonzero(~self.is_sparse), self
        while (collinear := np.abs(moments.root.diagonal()) <= moments._noise).any():
            keep[dense[keep[dense]][collinear.argmax()]] = False
            moments = self.select(keep)
        if self.is_sparse.any():
            keep[keep] = _independent_in_gram(moments._standard_gram())
        return keep

    def relations(self, independent: Bools) -> Floats:
        """(columns, dependent ones): each dependent column less its regression on the others."""
        relations = np.eye(len(independent))[:, ~independent]
        if not independent.any():
            return relations
        count = np.count_nonzero(independent)
        ordered = self._take(np.argsort(~independent, kind="stable"))
        if self.is_sparse.any():
            products = ordered._centred_products()
            size = np.sqrt(np.diag(products)[:count, None])
            standard = products[:count, :count] / size / size.T
            slopes = np.linalg.solve(standard, products[:count, count:] / size) / size
        else:
            slopes = solve_triangular(ordered.root[:count, :count], ordered.root[:count, count:])
        relations[independent] = -slopes
        return relations

    def means_and_deviations(self) -> tuple[Floats, Floats]:
        """Each column's mean and standard deviation."""
        means, squares = np.empty((2, len(self.is_sparse)))
        means[~self.is_sparse], means[self.is_sparse] = self.mean, self.sums / self.n_rows
        squares[~self.is_sparse] = self._spread**2
        squares[self.is_sparse] = np.diag(self.gram) - self.sums**2 / self.n_rows
        return means, np.sqrt(squares.clip(0) / self.n_rows)

    def _centred_products(self) -> Floats:
        dense, wide = np.flatnonzero(~self.is_sparse), np.flatnonzero(self.is_sparse)
        products = np.empty((len(self.is_sparse),) * 2)
        products[np.ix_(dense, dense)] = self.root.T @ self.root
        products[np.ix_(wide, wide)] = self.gram - np.outer(self.sums, self.sums) / self.n_rows
        products[np.ix_(wide, dense)], products[np.ix_(dense, wide)] = self.mixed, self.mixed.T
        return products

    def conditioner(self, center: bool = True) -> Conditioner:
        """The conditioning of independent columns."""
        if not len(self.is_sparse):
            return Conditioner(self.mean, self.mean, None, self.is_sparse)
        dense = ~self.is_sparse
        middle, scale = np.zeros(len(dense)), np.ones(len(dense))
        spread = self._spread
        scale[dense] = np.hypot(spread / np.sqrt(self.n_rows), 0 if center else self.mean)
        scale[self.is_sparse] = np.sqrt(self.gram.diagonal() / self.n_rows)
        rotation = None
        if center:
            middle[dense] = self.mean
        near_zero = center or (np.abs(self.mean) * np.sqrt(self.n_rows) <= 2 * spread).all()
        if near_zero and not self.is_well_conditioned:
            rotation = solve_triangular(self.root / spread, np.eye(len(spread)))
        return Conditioner(middle, scale, rotation, self.is_sparse)

    @cached_property
    def _spread(self) -> Floats:
        return np.hypot.reduce(self.root, axis=0, initial=0.0)

    @cached_property
    def _noise(self) -> Floats:
        """How much rounding alone leaves of each column after regression on the earlier ones.

        Entries after the first collinear column mean nothing.
        """
        size = np.hypot(self._spread, np.sqrt(self.n_rows) * self.mean)
        if len(size) < 2:
            return _ROUNDING * size
        with np.errstate(all="ignore"):
            regressions = lapack.dtrtri(self.root / self.root.diagonal()[:, None], unitdiag=1)[0]
            carried = np.where(_above_diagonal(len(size)), size[:, None] * np.abs(regressions), 0)
            return _ROUNDING * (size + carried.sum(axis=0))

    @cached_property
    def is_well_conditioned(self) -> bool:
        """Whether every dense column is clearly no combination of the others."""
        unexplained = np.abs(self.root.diagonal())
        return bool((unexplained > _WELL_CONDITIONED * self._spread + self._noise).all())

    def _standard_gram(self) -> Floats:
        """Centred cross-products, with the dense columns orthonormalised in their order."""
        size = np.sqrt(np.diag(self.gram))
        size[size == 0] = 1
        wide = np.flatnonzero(self.is_sparse)
        gram = np.eye(len(self.is_sparse))
        centred = self.gram - np.outer(self.sums, self.sums) / self.n_rows
        gram[np.ix_(wide, wide)] = centred / np.outer(size, size)
        if len(self.mean):
            mixed = solve_triangular(self.root, self.mixed.T, trans="T") / size
            dense = np.flatnonzero(~self.is_sparse)
            gram[np.ix_(dense, wide)], gram[np.ix_(wide, dense)] = mixed, mixed.T
        return gram


@cache
def _no_columns() -> Moments:
    """Most fits have no non-parallel or scale columns, and so share this."""
    return Moments.exact(Matrix.empty(1))


def spread_sample(n_rows: int, size: int) -> Ints:
    """One row from each of `size` equal stretches. The jitter defeats periodic row orders."""
    jitter = np.arange(size) * ((1 + 5**0.5) / 2) % 1
    return ((np.arange(size) + jitter) * (n_rows / size)).astype(np.intp)


def _triangle(matrix: Floats) -> Floats:
    """The square R of a QR factorisation."""
    width = matrix.shape[1]
    root = np.zeros((width, width))
    if matrix.size:
        root[: len(matrix)] = lapack.dgeqrf(matrix)[0][:width]
        root[_above_diagonal(width).T] = 0
    return root


def _above_diagonal(width: int) -> Bools:
    places = np.arange(width)
    return places[:, None] < places


def _independent_in_gram(gram: Floats) -> Bools:
    """Cholesky factorisation in column order, passing over each column whose pivot vanishes."""
    if len(gram) == 0:
        return np.empty(0, dtype=bool)
    factor, failed = lapack.dpotrf(gram, lower=1)
    if not failed and np.diag(factor).min() ** 2 > 1e-10:
        return np.ones(len(gram), dtype=bool)
    if len(gram) == 1:
        return np.zeros(1, dtype=bool)
    half = len(gram) // 2
    first = _independent_in_gram(gram[:half, :half])
    kept, rest = np.flatnonzero(first), gram[half:, half:]
    if kept.size:
        factor = np.linalg.cholesky(gram[np.ix_(kept, kept)])
        explained = solve_triangular(factor, gram[kept, half:], lower=True)
        rest = rest - explained.T @ explained
    return np.concatenate([first, _independent_in_gram(rest)])
