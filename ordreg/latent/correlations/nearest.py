"""The nearest positive definite correlation matrix."""

import numpy as np

from ordreg.errors import ConvergenceError
from ordreg.numerics.arrays import Floats


def nearest_correlation(matrix: Floats, floor: float) -> Floats:
    """The nearest matrix, in sum of squares, with unit diagonal and eigenvalues of `floor` or more.

    This solves the dual problem: find the shift of the diagonal after which raising the low
    eigenvalues leaves ones on the diagonal. The dual is smooth and convex, with one unknown a row.
    """
    from scipy.optimize import minimize

    if np.linalg.eigvalsh(matrix)[0] >= floor:
        return matrix.copy()
    identity = np.eye(len(matrix))

    def root(shift: Floats) -> Floats:
        values, vectors = np.linalg.eigh(matrix + np.diag(shift - floor))
        return vectors * np.sqrt(np.maximum(values, 0))

    def dual(shift: Floats) -> tuple[float, Floats]:
        squares = root(shift) ** 2
        value = (squares.sum(0) ** 2).sum() / 2 - (1 - floor) * shift.sum()
        return value, squares.sum(1) - (1 - floor)

    options = {"gtol": 1e-10, "ftol": 0.0, "maxiter": 1000}
    found = minimize(dual, np.zeros(len(matrix)), jac=True, method="L-BFGS-B", options=options)
    if np.abs(found.jac).max() > 1e-4:
        raise ConvergenceError("The search for the nearest correlation matrix did not converge.")
    # Rows of exactly unit length make the diagonal and the floor exact, whatever error is left.
    rows = root(found.x)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    return np.where(identity > 0, 1.0, (1 - floor) * (rows @ rows.T))
