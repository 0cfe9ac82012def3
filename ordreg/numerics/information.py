"""The information matrix (minus the Hessian) and its Cholesky factor.

Thresholds touch only their neighbours, so the matrix of a cumulative model is

    [ corner   border ]
    [ border'  T      ]      with T tridiagonal,

and a solve by the Schur complement of T costs time linear in the number of thresholds.
A model without that structure has a corner only. A censored response that spans several levels
links the thresholds at its two ends, and T is then sparse, and is factored as a wider band.
"""

import math
from dataclasses import dataclass, replace
from itertools import takewhile

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from ordreg.numerics.arrays import Bools, Floats, Ints, sum_at
from ordreg.numerics.banded import inverse_entries, narrow_band

# Dampings, as shares of the diagonal
_TRACE, _USUAL = 1e-8, 0.1
_SMALLER, _LARGER = 10.0 ** np.arange(-2, -8, -1), 10.0 ** np.arange(13)


@dataclass(frozen=True)
class Information:
    """A symmetric matrix with a dense corner (m, m) and a tridiagonal tail of size k."""

    corner: Floats
    border: Floats  # (m, k)
    diagonal: Floats  # (k,)
    off_diagonal: Floats  # (k - 1,)
    spans: sparse.coo_array | None = None  # the tail's other entries above the diagonal

    @classmethod
    def dense(cls, matrix: Floats) -> "Information":
        """Wrap a matrix that has no special structure."""
        return cls(matrix, np.empty((len(matrix), 0)), np.empty(0), np.empty(0))

    @property
    def loose(self) -> Bools:
        """The gaps between neighbouring thresholds that no row keeps open; see `ties`."""
        return (self.off_diagonal == 0) & (self.spans is not None)

    def dot(self, right: Floats) -> Floats:
        """The matrix times a matrix."""
        head, tail = np.split(right, [len(self.corner)])
        lower = self.border.T @ head + self.diagonal[:, None] * tail
        lower[1:] += self.off_diagonal[:, None] * tail[:-1]
        lower[:-1] += self.off_diagonal[:, None] * tail[1:]
        if self.spans is not None:
            lower += self.spans @ tail + self.spans.T @ tail
        return np.concatenate([self.corner @ head + self.border @ tail, lower])

    def holding(self, positions: Ints) -> "Information":
        """The matrix with the identity's rows and columns at some positions of its corner."""
        corner, border = self.corner.copy(), self.border.copy()
        corner[positions] = corner[:, positions] = border[positions] = 0
        corner[positions, positions] = 1
        return replace(self, corner=corner, border=border)

    def __sub__(self, other: "Information") -> "Information":
        return Information(
            self.corner - other.corner,
            self.border - other.border,
            self.diagonal - other.diagonal,
            self.off_diagonal - other.off_diagonal,
        )

    def toarray(self) -> Floats:
        """The whole matrix."""
        m, k = self.border.shape
        full = np.zeros((m + k, m + k))
        full[:m, :m], full[:m, m:], full[m:, :m] = self.corner, self.border, self.border.T
        at = np.arange(m, m + k)
        full[at, at] = self.diagonal
        full[at[1:], at[:-1]] = full[at[:-1], at[1:]] = self.off_diagonal
        if self.spans is not None:
            full[m:, m:] += (self.spans + self.spans.T).toarray()
        return full

    def damped_cholesky(self, tied: Bools | None = None) -> "tuple[Cholesky | None, bool]":
        """A factor with as much damping as it needs, and whether it needed none."""
        if exact := self.cholesky(0.0, tied):
            return exact, True

        def works(damping: float) -> bool:
            return self.cholesky(damping, tied) is not None

        # A matrix that is only singular needs just a trace. An indefinite one usually needs a good
        # share of its diagonal, so the search for the least damping goes down or up from there.
        least: float | None
        if works(_TRACE):
            least = _TRACE
        elif works(_USUAL):
            least = min(takewhile(works, _SMALLER), default=_USUAL)
        else:
            least = next(filter(works, _LARGER), None)
        # The least damping that works leaves a matrix so near singular that steps are huge.
        return None if least is None else self.cholesky(2 * least, tied), False

    def cholesky(self, damping: float = 0.0, tied: Bools | None = None) -> "Cholesky | None":
        """Factor the matrix, or return None if it is not positive definite.

        `damping` adds that share of each diagonal entry's size to it. Thresholds on the two sides
        of a gap that is `tied` count as one parameter.
        """
        # One copy, in LAPACK's order, becomes the Schur complement and then its factor.
        schur, diagonal = np.array(self.corner, dtype=float, order="F"), self.diagonal
        if damping:
            size = np.abs(np.concatenate([schur.diagonal(), diagonal]))
            # The floor lets damping reach a parameter that has no curvature of its own.
            extra = damping * np.maximum(size, 1e-4 * size.mean() or 1.0)
            np.fill_diagonal(schur, schur.diagonal() + extra[: len(schur)])
            diagonal = diagonal + extra[len(schur) :]
        band, places = self._tail_as_band(diagonal, tied)
        if len(diagonal):
            band, failed = lapack.dpbtrf(band, lower=1)
            if failed:
                return None
        coupling = _band_solve(band, _gathered(self.border.T, places), "N")
        if len(coupling):
            schur -= (coupling.T @ coupling).T
        if len(schur):
            schur, failed = lapack.dpotrf(schur, lower=1, overwrite_a=1)
            if failed:
                return None
        if not math.isfinite(schur.trace() + band[0].sum()):
            return None
        return Cholesky(band, coupling, schur, places)

    def _tail_as_band(self, diagonal: Floats, tied: Bools | None) -> tuple[Floats, Ints | None]:
        """T with this diagonal, and each threshold's place in the band unless that is its own."""
        if self.spans is None:
            band = np.zeros((2, len(diagonal)))
            band[0], band[1, :-1] = diagonal, self.off_diagonal
            return band, None
        group = np.arange(len(diagonal)) if tied is None else np.append(0, np.cumsum(~tied))
        first = np.append(group[:-1], group[self.spans.row])
        second = np.append(group[1:], group[self.spans.col])
        values = np.append(self.off_diagonal, self.spans.data)
        # An entry between two tied thresholds stands twice in the sum that is their diagonal.
        values[first == second] *= 2
        band, places = narrow_band(sum_at(group, diagonal), first, second, values)
        return band, places[group]


def _gathered(right: Floats, places: Ints | None) -> Floats:
    """Rows for the thresholds, summed into their places in a band."""
    if places is None:
        return right
    return sparse.csr_array((np.ones(len(places)), (places, np.arange(len(places))))) @ right


def _band_solve(band: Floats, right: Floats, trans: str) -> Floats:
    return lapack.dtbtrs(band, right, uplo="L", trans=trans)[0] if right.size else right


def _triangular_solve(lower: Floats, right: Floats, trans: int) -> Floats:
    return lapack.dtrtrs(lower, right, lower=1, trans=trans)[0] if right.size else right


@dataclass(frozen=True)
class Cholesky:
    """L with L L' = information, the tail eliminated first."""

    band: Floats  # the factor of T, which is bidiagonal (2, k) unless there are `places`
    coupling: Floats  # (k, m): that factor's inverse times border'
    schur: Floats  # (m, m): the factor of the Schur complement
    places: Ints | None = None  # of the thresholds in the band; tied ones share a place

    @property
    def size(self) -> int:
        return sum(self.coupling.shape)

    @property
    def is_nearly_singular(self) -> bool:
        """Whether some pivot of the corner is rounding error beside the largest information."""
        pivots = np.abs(self.schur.diagonal())
        return bool((pivots < 1e-6 * max(pivots.max(initial=0), self.band[0].max(initial=0))).any())

    @property
    def tail_pivots(self) -> Floats:
        """The diagonal of T's factor, in the order of the thresholds."""
        return self._scattered(self.band[0])

    def _scattered(self, by_place: Floats) -> Floats:
        return by_place if self.places is None else by_place[self.places]

    def forward(self, right: Floats) -> Floats:
        """inv(L) @ right, for a vector or a matrix."""
        m = len(self.schur)
        tail = _band_solve(self.band, _gathered(right[m:], self.places), "N")
        head = _triangular_solve(self.schur, right[:m] - self.coupling.T @ tail, 0)
        return np.concatenate([head, tail])

    def backward(self, right: Floats) -> Floats:
        """inv(L') @ right. For the identity, that is a square root of the inverse information."""
        m = len(self.schur)
        head = _triangular_solve(self.schur, right[:m], 1)
        tail = _band_solve(self.band, right[m:] - self.coupling @ head, "T")
        return np.concatenate([head, self._scattered(tail)])

    def solve(self, right: Floats) -> Floats:
        """inv(information) @ right."""
        return self.backward(self.forward(right))

    def inverse(self) -> Floats:
        """The whole inverse of the information."""
        return self.solve(np.eye(self.size))

    def tail_solve(self, right: Floats) -> Floats:
        """inv(T) @ right."""
        half = _band_solve(self.band, _gathered(right, self.places), "N")
        return self._scattered(_band_solve(self.band, half, "T"))

    def tail_inverse_bands(self) -> tuple[Floats, Floats]:
        """The diagonal and first off-diagonal of inv(T), by Takahashi's recurrence."""
        if (places := self.places) is not None:
            pairs = np.append(places, places[:-1]), np.append(places, places[1:])
            entries = inverse_entries(self.band, *pairs)
            return entries[: len(places)], entries[len(places) :]
        ratio = self.band[1] / self.band[0]
        recurrence = np.stack([np.ones_like(ratio), -(ratio**2)])
        diagonal = _band_solve(recurrence, self.band[0] ** -2, "T")
        return diagonal, -ratio[:-1] * diagonal[1:]
