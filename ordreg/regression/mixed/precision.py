"""The precision matrix H = I + A' W A of a block's variables, given the responses.

Row i of A holds the row's loadings a_i on its own variables, and W the rows' curvatures. The
chain's variables are eliminated from the innermost outward, for all groups at once and without
fill. That gives a sparse triangular R with R R' the inverse of the chain's part of H. Crossed
variables leave a dense Schur complement.

A group with weight w counts as w copies of itself.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.linalg import lapack
from scipy.sparse import csr_array

from ordreg.numerics.arrays import Floats, chunks, sum_at
from ordreg.regression.mixed.blocks import GroupBlock, with_data

_LEAST_PIVOT = 0.25  # only the cauchit link can go below 1
_SPARSE_SHARE = 0.12  # of a row's entries; past it, a plain product beats picking out pairs


class Precision:
    """The factor of H where all groupings are in the chain.

    Attributes:
        cell_roots: R among each cell's own variables: (depth, depth, cells).
        log_determinant: Of H.
    """

    def __init__(self, part: GroupBlock, loadings: Floats, curvature: Floats) -> None:
        self.part, self.loadings = part, loadings
        self.cell_roots, self.log_determinant = _eliminate_chain(part, loadings, curvature)
        pattern, transposed = part.root_pattern
        values = self.cell_roots.take(pattern.data)
        self._root, self._transposed = with_data(pattern, values), with_data(transposed, values)

    @cached_property
    def row_roots(self) -> Floats:
        return self.cell_roots.take(self.part.cell, axis=2)

    @cached_property
    def whitened(self) -> Floats:
        """R' a_i (depth, rows): the loadings on variables whose precision is the identity."""
        return np.einsum("djn,dn->jn", self.row_roots, self.loadings[: self.part.depth])

    def solve(self, right: Floats) -> Floats:
        """inv(H) @ right, for a vector or a matrix."""
        return self._root @ ((self._transposed @ right).T / self.part.variable_weights).T

    def solve_rows(self) -> Floats:
        """inv(H) a_i at each row's own variables (effects, rows), without the groups' weights."""
        return np.einsum("djn,jn->dn", self.row_roots, self.whitened)

    def covariance(self) -> "VariableCovariance":
        return VariableCovariance(self._root, None, None)


class CrossedPrecision(Precision):
    """With the chain whitened, H is [[I, C], [C', B]], and the Schur complement is S = B - C' C.

    Weights are the same throughout each independent unit here, and so stay out of the factor.
    """

    def __init__(self, part: GroupBlock, loadings: Floats, curvature: Floats) -> None:
        super().__init__(part, loadings, curvature)
        pattern, entries = part.coupling_pattern
        n_chain, width = pattern.shape
        self._curvature, self._own = curvature, part.variables[part.depth :] - n_chain
        weighted = loadings[part.depth :] * curvature
        values = sum_at(entries.ravel(), (self.whitened[:, None] * weighted).ravel(), pattern.nnz)
        self._coupling = with_data(pattern, values)
        schur = (self._coupling.T.tocsr() @ with_data(pattern, -values)).toarray()
        schur.flat[:: width + 1] += 1
        for own, left in zip(self._own, weighted, strict=True):
            for other, right in zip(self._own, loadings[part.depth :], strict=True):
                np.add.at(schur.reshape(-1), own * width + other, left * right)
        self._factor, failed = lapack.dpotrf(schur.T, lower=1, overwrite_a=1)
        if failed:
            raise np.linalg.LinAlgError
        weights = part.variable_weights[n_chain:]
        self.log_determinant += 2 * float(weights @ np.log(self._factor.diagonal()))

    def solve(self, right: Floats) -> Floats:
        chain, crossed = np.split((right.T / self.part.variable_weights).T, self._root.shape[:1])
        chain = self._transposed @ chain
        crossed = lapack.dpotrs(self._factor, crossed - self._coupling.T @ chain, lower=1)[0]
        return np.concatenate([self._root @ (chain - self._coupling @ crossed), crossed])

    def solve_rows(self) -> Floats:
        """The inverse is [[I + E C', -E], [-E', inv(S)]], with E = C inv(S).

        A row needs E only where C has entries.
        """
        part, whitened, crossed = self.part, self.whitened, self.loadings[self.part.depth :]
        inverse = self._inverse()
        between = product_on_pattern(self._coupling, inverse)[part.coupling_pattern[1]]
        pulled = np.einsum("drn,rn->dn", between, crossed)
        of_chain = whitened - pulled
        for inner, variables in enumerate(part.variables[: part.depth]):
            weighted = self._curvature * whitened[inner]
            for outer in range(inner + 1):
                entry = sum_at(variables, weighted * pulled[outer])[variables]  # of E C'
                of_chain[inner] += entry * whitened[outer]
                if outer < inner:
                    of_chain[outer] += entry * whitened[inner]
        of_crossed = np.array([(inverse[own, self._own] * crossed).sum(0) for own in self._own])
        of_crossed -= np.einsum("drn,dn->rn", between, whitened)
        return np.vstack([np.einsum("djn,jn->dn", self.row_roots, of_chain), of_crossed])

    def covariance(self) -> "VariableCovariance":
        return VariableCovariance(self._root, self._coupling, self._inverse())

    def _inverse(self) -> Floats:
        lower = lapack.dpotri(self._factor, lower=1)[0]
        inverse = np.add(lower, lower.T, order="C")
        inverse.flat[:: len(inverse) + 1] /= 2
        return inverse


def factorize(part: GroupBlock, loadings: Floats, curvature: Floats) -> Precision:
    if not part.is_crossed:
        return Precision(part, loadings, curvature)
    try:
        return CrossedPrecision(part, loadings, curvature)
    except np.linalg.LinAlgError:  # away from the mode, with a link that is not log-concave
        return CrossedPrecision(part, loadings, curvature.clip(0))


@dataclass(frozen=True, eq=False)
class VariableCovariance:
    """inv(H), to be used on sparse combinations of the variables."""

    root: csr_array  # R
    coupling: csr_array | None  # C, if there are crossed variables
    inverse: Floats | None  # inv(S)

    @classmethod
    def joined(cls, n_free: int, parts: Sequence["VariableCovariance"]) -> "VariableCovariance":
        """That of some standard normal variables, and then of each block's."""
        root = sparse.block_diag([sparse.eye_array(n_free), *(p.root for p in parts)], format="csr")
        coupling = parts[0].coupling  # a crossed block is the only one
        if coupling is not None:
            coupling = sparse.vstack(
                [csr_array((n_free, coupling.shape[1])), coupling], format="csr"
            )
        return cls(root, coupling, parts[0].inverse)

    def variances(self, combinations: csr_array) -> Floats:
        chain, crossed = self._whitened(combinations)
        variances = chain.power(2).sum(axis=1)
        if crossed is None or self.inverse is None:
            return variances
        products = crossed.data * product_on_pattern(crossed, self.inverse)
        return variances + with_data(crossed, products).sum(axis=1)

    def of(self, combinations: csr_array) -> Floats:
        chain, crossed = self._whitened(combinations)
        covariance = (chain @ chain.T).toarray()
        return covariance if crossed is None else covariance + crossed @ (crossed @ self.inverse).T

    def _whitened(self, combinations: csr_array) -> tuple[csr_array, csr_array | None]:
        if self.coupling is None:
            return combinations @ self.root, None
        n_chain = self.root.shape[0]
        chain = combinations[:, :n_chain] @ self.root
        return chain, combinations[:, n_chain:] - chain @ self.coupling


def product_on_pattern(matrix: csr_array, dense: Floats) -> Floats:
    """The entries of matrix @ dense where the matrix has its own, in the order of its data."""
    sizes, width, found = np.diff(matrix.indptr), len(dense), np.empty(matrix.nnz)
    for size in np.unique(sizes[sizes > 0]).tolist():
        alike, is_full = np.flatnonzero(sizes == size), size > _SPARSE_SHARE * width
        for some in chunks(len(alike), width if is_full else size**2, 2**17):
            at = matrix.indptr[alike[some], None] + np.arange(size)
            columns = matrix.indices[at].astype(np.intp)
            if is_full:
                found[at] = np.take_along_axis(matrix[alike[some]] @ dense, columns, axis=1)
            else:
                pairs = dense.take((columns * width)[:, :, None] + columns[:, None])
                found[at] = (pairs @ matrix.data[at][:, :, None])[:, :, 0]
    return found


def _eliminate_chain(part: GroupBlock, loadings: Floats, curvature: Floats) -> tuple[Floats, float]:
    """Each variable is regressed on those before it, with a residual variance of 1 / pivot."""
    depth, n_cells = part.cell_variables.shape
    sums, roots = np.empty((depth, depth, n_cells)), np.zeros((depth, depth, n_cells))
    for d in range(depth):
        weighted = curvature * loadings[d]
        for j in range(d + 1):
            sums[d, j] = sums[j, d] = sum_at(part.cell, weighted * loadings[j], n_cells)
    log_determinant = 0.0
    for level in reversed(part.levels):
        for d in reversed(level.effects):
            pivot = np.maximum(1 + sums[d, d], _LEAST_PIVOT)
            log_determinant += level.weights @ np.log(pivot)
            roots[d, d] = (pivot**-0.5)[level.of_cell]
            if d:
                slopes = -sums[d, :d] / pivot
                roots[d, :d] = slopes[:, level.of_cell]
                sums = sums[:d, :d] + sums[d, :d, None] * slopes
        if level.to_parent is not None:
            size = len(sums)
            sums = (level.to_parent @ sums.reshape(size * size, -1).T).T.reshape(size, size, -1)
    for d in range(1, depth):
        roots[d, :d] = np.einsum("jc,jkc->kc", roots[d, :d], roots[:d, :d])
    return roots, float(log_determinant)
