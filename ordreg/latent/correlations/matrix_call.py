"""The correlation matrix of ordinal and continuous columns."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from ordreg.errors import check_choice
from ordreg.latent.correlations.full_information import full_information
from ordreg.latent.correlations.matrix_result import CorrelationMatrix, MatrixEstimate
from ordreg.latent.correlations.pairwise import fit_pairwise
from ordreg.latent.correlations.pairwise_covariance import pairwise_covariance
from ordreg.latent.items import ItemData, read_items


def correlations(
    data: Any,
    ordinal: Sequence[str] | bool | None = None,
    method: str = "pairwise",
    *,
    levels: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    missing: Any = None,
    freq_weights: str | None = None,
) -> CorrelationMatrix:
    """Polychoric, polyserial and Pearson correlations of all columns, with standard errors.

    Args:
        data: A pandas, polars or pyarrow frame, a dict of columns, or a 2-D array.
        ordinal: The ordinal columns, or True for all; the rest are continuous. By default these
            are text, categories, anything with two values, and whole numbers that have at most 12
            values or are piled on a few.
        method: `"pairwise"` takes each column's thresholds from all of its values, then each
            correlation from the rows that have both. `"fiml"` maximises one likelihood of all
            observed values, for up to 12 ordinal columns. It stays unbiased when the other
            answers decide what is missing, and its matrix is positive definite.
        levels: The order from low to high: one list, for every ordinal column that holds any of
            its labels, or a dict of lists by column. A tuple in a list merges levels.
        missing: Values to treat as missing: one list, or a dict of lists by column.
        freq_weights: The column that counts identical rows.

    Returns:
        The matrix, with its errors, thresholds and plots.

    Examples:
        >>> import ordreg
        >>> data = {"a": [1, 1, 2, 2], "b": [1, 2, 1, 2], "n": [508, 48, 35, 34]}
        >>> ordreg.correlations(data, freq_weights="n").matrix.round(3)
               a      b
        a  1.000  0.652
        b  0.652  1.000
    """
    check_choice("method", method, _METHODS)
    items = read_items(data, ordinal, levels, freq_weights, missing)
    return CorrelationMatrix(method, items, _METHODS[method](items))


def _pairwise(items: ItemData) -> MatrixEstimate:
    fit = fit_pairwise(items)
    covariance = partial(pairwise_covariance, fit)
    return MatrixEstimate(fit.matrix, fit.se, fit.nobs, fit.cuts, covariance, fit.boundary_limits)


_METHODS = {"pairwise": _pairwise, "fiml": full_information}
