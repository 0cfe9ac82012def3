"""Whether one design's columns are combinations of another's."""

import numpy as np
from scipy.linalg import solve

from ordreg.numerics.arrays import Floats, chunks
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.matrix import Matrix


def express_in(big: Matrix, small: Matrix) -> Floats | None:
    """Coefficients (big.width, small.width) that give small's span, up to constants, or None.

    Each matrix must have independent columns.
    """
    if small.width == 0 or small.width > big.width:
        return None if small.width else np.empty((big.width, 0))
    of_big, of_small = (Moments.of(matrix).conditioner() for matrix in (big, small))
    known = 1 + big.width
    gram = np.zeros((known + small.width,) * 2)
    for part in chunks(big.n_rows, 1, 2**16):
        rows = np.arange(part.start, part.stop)
        ones = np.ones((len(rows), 1))
        parts = [Matrix.from_array(ones), of_big.apply(big, rows), of_small.apply(small, rows)]
        gram += Matrix.side_by_side(parts).gram(ones[:, 0])
    coefficients = solve(gram[:known, :known], gram[:known, known:], assume_a="pos")
    totals = np.diag(gram)[known:]
    unexplained = totals - np.einsum("ij,ij->j", coefficients, gram[:known, known:])
    return None if (unexplained > 1e-9 * totals).any() else of_big.natural(coefficients[1:])
