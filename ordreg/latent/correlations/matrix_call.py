"""The correlation matrix of ordinal and continuous columns."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ordreg.errors import check_choice
from ordreg.latent.correlations.full_information import full_information
from ordreg.latent.correlations.matrix_result import CorrelationMatrix, MatrixEstimate
from ordreg.latent.correlations.pairwise import fit_pairwise
from ordreg.latent.correlations.pairwise_covariance import (
    count_parameters,
    pairwise_covariance,
    pairwise_errors,
    pairwise_variances,
)
from ordreg.latent.design_errors import variance_of_some
from ordreg.latent.items import ItemData, read_items
from ordreg.sampling.plan import SamplingPlan
from ordreg.sampling.sandwich import is_bias_reduced
from ordreg.sampling.survey import Survey


def correlations(
    data: Any,
    ordinal: Sequence[str] | bool | None = None,
    method: str = "pairwise",
    *,
    levels: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    missing: Any = None,
    freq_weights: str | None = None,
    survey: Survey | None = None,
    subpop: str | None = None,
    sampling_weights: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    robust: bool | str = False,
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
        survey: The sampling design, as an `ordreg.Survey`. Errors are then design-based, and tests
            use t and F on `df_design`.
        subpop: A column of True and False that marks the rows to analyse. The others stay in the
            design.
        sampling_weights: With `cluster` and `strata`, the short form of `survey`.
        cluster: The column of clusters.
        strata: The column of strata.
        robust: Sandwich errors, which do not assume normality. Pairwise errors never do.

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
    plan = SamplingPlan.of(
        survey,
        subpop,
        sampling_weights=sampling_weights,
        cluster=cluster,
        strata=strata,
        robust=robust,
    )
    items = read_items(data, ordinal, levels, freq_weights, missing, plan)
    return CorrelationMatrix(method, items, _METHODS[method](items))


def _pairwise(items: ItemData) -> MatrixEstimate:
    fit = fit_pairwise(items)
    covariance = partial(pairwise_covariance, fit)
    estimate = MatrixEstimate(
        fit.matrix, fit.se, fit.nobs, fit.cuts, covariance, fit.boundary_limits
    )
    if (design := items.design) is None:
        return estimate
    se, upper = np.zeros_like(fit.se), np.triu_indices(len(fit.se), 1)
    if is_bias_reduced(design.variance, count_parameters(fit)):
        errors, pairs = pairwise_errors(fit, design), slice(-len(upper[0]), None)
        variances = errors.covariance.diagonal()[pairs]
        variance = variance_of_some(errors.variance, pairs)
    else:
        variances, variance = pairwise_variances(fit, design), design.variance
    se[upper] = se.T[upper] = np.sqrt(variances)
    return replace(estimate, se=se, variance=variance)


_METHODS = {"pairwise": _pairwise, "fiml": full_information}
