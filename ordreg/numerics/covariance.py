"""The covariance of the estimates, kept as a square root.

With a predictor near 1e9, a threshold's variance is 1e18 times a prediction's, and the product
g' V g would lose every digit. The square of g' root loses half as many.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse

from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Floats, chunks
from ordreg.numerics.information import Cholesky
from ordreg.numerics.matrix import Matrix

MAX_PARAMETERS = 12_000  # of a covariance matrix that is formed in full


def check_covariance_size(n_params: int) -> None:
    if n_params > MAX_PARAMETERS:
        raise OrdregError(
            f"The covariance matrix of {n_params:,} parameters is past the limit, "
            f"{MAX_PARAMETERS:,}. bse has their standard errors, and wald_test() tests any of them."
        )


class CovarianceOperator(ABC):
    """A covariance matrix V of P estimates, which need not be formed in order to be used."""

    @abstractmethod
    def of(self, gradients: Floats) -> Floats:
        """G V G', the covariance of the quantities with gradients G (k, P)."""

    @abstractmethod
    def diagonal(self, which: slice = slice(None)) -> Floats:
        """The variances of the estimates."""

    @abstractmethod
    def toarray(self) -> Floats:
        """The whole matrix."""

    def variances(self, gradients: Matrix | Floats) -> Floats:
        """The diagonal of G V G'."""
        return self.of(_as_matrix(gradients).toarray()).diagonal()

    def principal_axes(self, gradients: Floats) -> tuple[Floats, Floats]:
        """Eigenvalues and eigenvectors of G V G', with rounding error set to zero."""
        variances, axes = np.linalg.eigh(self.of(gradients))
        return np.where(variances > 1e-13 * variances.max(initial=0), variances, 0), axes


@dataclass(frozen=True, eq=False)
class DenseCovariance(CovarianceOperator):
    """A plain matrix, which is built on first use. NaN marks an estimate without a variance."""

    build_diagonal: Callable[[], Floats]
    build: Callable[[], Floats]

    @classmethod
    def from_matrix(cls, matrix: Floats) -> "DenseCovariance":
        return cls(matrix.diagonal, matrix.copy)

    @cached_property
    def _matrix(self) -> Floats:
        return self.build()

    @cached_property
    def _diagonal(self) -> Floats:
        return self.build_diagonal()

    def of(self, gradients: Floats) -> Floats:
        unknown, used = ~np.isfinite(self._matrix), gradients != 0
        known = gradients @ np.where(unknown, 0, self._matrix) @ gradients.T
        return np.where(used @ unknown @ used.T, np.nan, known) if unknown.any() else known

    def diagonal(self, which: slice = slice(None)) -> Floats:
        return self._diagonal[which]

    def toarray(self) -> Floats:
        return self._matrix.copy()


@dataclass(frozen=True, eq=False)
class MeanCovariance(CovarianceOperator):
    """The mean of some covariances, none of which need be formed."""

    parts: Sequence[CovarianceOperator]

    def of(self, gradients: Floats) -> Floats:
        return np.mean([part.of(gradients) for part in self.parts], axis=0)

    def diagonal(self, which: slice = slice(None)) -> Floats:
        return np.mean([part.diagonal(which) for part in self.parts], axis=0)

    def toarray(self) -> Floats:
        return np.mean([part.toarray() for part in self.parts], axis=0)


@dataclass(frozen=True, eq=False)
class Covariance(CovarianceOperator):
    """V = root @ root.T."""

    root: Floats  # (P, r)

    def of(self, gradients: Floats) -> Floats:
        half = gradients @ self.root
        return half @ half.T

    def dot(self, right: Floats) -> Floats:
        """V @ right."""
        return self.root @ (self.root.T @ right)

    def principal_axes(self, gradients: Floats) -> tuple[Floats, Floats]:
        """Eigenvalues and eigenvectors of G V G', accurate enough to tell small from zero."""
        axes, spreads, _ = np.linalg.svd(gradients @ self.root, full_matrices=False)
        return spreads**2, axes

    def variances(self, gradients: Matrix | Floats) -> Floats:
        half = _as_matrix(gradients).dot(self.root)
        return np.einsum("ir,ir->i", half, half)

    def diagonal(self, which: slice = slice(None)) -> Floats:
        return np.einsum("ir,ir->i", self.root[which], self.root[which])

    def toarray(self) -> Floats:
        return self.root @ self.root.T


@dataclass(frozen=True, eq=False)
class BandedCovariance(Covariance):
    """For many thresholds: V = root @ root.T + inv(T) in the thresholds' block, never formed.

    With a `meat` it is the sandwich V M V instead. The meat acts on the columns of
    [root' G'; inv(T) G'], since V G' is [root, thresholds' columns of the identity] times those.
    """

    tail: Cholesky
    meat: Callable[[Floats], Floats] | None = None

    def of(self, gradients: Floats) -> Floats:
        left, right = self._halves(gradients)
        return left.T @ right

    def principal_axes(self, gradients: Floats) -> tuple[Floats, Floats]:
        return CovarianceOperator.principal_axes(self, gradients)

    def variances(self, gradients: Matrix | Floats) -> Floats:
        gradients = _as_matrix(gradients)
        if self.meat is None and gradients.sparse is not None:
            cuts = gradients.tosparse()[:, self.root.shape[1] :]
            cuts.sort_indices()
            first, last = cuts.indptr[:-1], cuts.indptr[1:] - 1
            if (cuts.indices[last[first < last]] - cuts.indices[first[first < last]] <= 1).all():
                # Only neighbouring thresholds meet, so three bands of inv(T) are enough.
                diagonal, off_diagonal = self.tail.tail_inverse_bands()
                own = cuts.power(2) @ diagonal + 2 * (cuts[:, :-1] * cuts[:, 1:]) @ off_diagonal
                return super().variances(gradients) + own
        parts = chunks(gradients.n_rows, gradients.width)
        halves = (self._halves(gradients.take(rows).toarray()) for rows in parts)
        return np.concatenate([np.einsum("ri,ri->i", left, right) for left, right in halves])

    def diagonal(self, which: slice = slice(None)) -> Floats:
        if self.meat is None:
            own = np.concatenate([np.zeros(self.root.shape[1]), self.tail.tail_inverse_bands()[0]])
            return super().diagonal(which) + own[which]
        size = len(self.root)
        picks = sparse.eye_array(size, format="csr")[which]
        return self.variances(Matrix(picks.shape[0], (), picks, np.ones(size, dtype=bool)))

    def toarray(self) -> Floats:
        m = self.root.shape[1]
        identity = np.eye(len(self.root))
        if self.meat is not None:
            return self.dot(identity)
        full = super().toarray()
        full[m:, m:] += self.tail.tail_solve(identity[m:, m:])
        return full

    def dot(self, right: Floats) -> Floats:
        m, weighted = self.root.shape[1], self._halves(right.T)[1]
        product = self.root @ weighted[:m]
        product[m:] += self.tail.tail_solve(weighted[m:])
        return product

    def _halves(self, gradients: Floats) -> tuple[Floats, Floats]:
        head, cuts = (gradients @ self.root).T, gradients[:, self.root.shape[1] :].T
        solved = np.concatenate([head, self.tail.tail_solve(cuts)])
        return solved, np.concatenate([head, cuts]) if self.meat is None else self.meat(solved)


def _as_matrix(gradients: Matrix | Floats) -> Matrix:
    return gradients if isinstance(gradients, Matrix) else Matrix.from_array(gradients)
