"""The largest squared singular value of a matrix of independent standard normal numbers."""

import math

from scipy import special

# The gamma distribution that stands for Tracy and Widom's, with the shift of its origin.
_SHAPE, _SCALE, _SHIFT = 46.446, 0.186054, 9.84801


def largest_root_pvalue(statistic: float, n_rows: int, n_columns: int) -> float:
    """The upper tail, by the approximation of Chiani (2014, J. Multivariate Analysis 129).

    Where the true tail is 5%, it gives 5% to 6%. For a single row or column it is exact.
    """
    if min(n_rows, n_columns) == 1:
        return float(special.chdtrc(n_rows * n_columns, max(statistic, 0)))
    a, b = math.sqrt(n_rows - 0.5), math.sqrt(n_columns - 0.5)
    standardized = (statistic - (a + b) ** 2) / ((a + b) * (1 / a + 1 / b) ** (1 / 3))
    return float(special.gammaincc(_SHAPE, max(standardized + _SHIFT, 0) / _SCALE))
