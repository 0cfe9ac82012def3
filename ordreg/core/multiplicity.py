"""P-values adjusted for the number of tests."""

import numpy as np
import pandas as pd

from ordreg.errors import check_choice
from ordreg.numerics.arrays import Floats

ADJUSTMENTS = {
    "fdr_bh": "Benjamini and Hochberg's false discovery rate",
    "fdr_by": "Benjamini and Yekutieli's false discovery rate",
    "holm": "Holm's family-wise error rate",
    "bonferroni": "Bonferroni's family-wise error rate",
}


def adjusted_p_values(p_values: Floats, method: str) -> Floats:
    """One of `ADJUSTMENTS`. A NaN stays, and does not count as a test."""
    count = np.count_nonzero(~np.isnan(p_values))
    order, rank = np.argsort(p_values)[:count], np.arange(1, count + 1)
    p = p_values[order]
    if method == "bonferroni":
        p = p * count
    elif method == "holm":
        p = np.maximum.accumulate(p * rank[::-1])
    else:
        factor = (1 / rank).sum() if method == "fdr_by" else 1.0
        p = np.minimum.accumulate((factor * p * count / rank)[::-1])[::-1]
    adjusted = np.full(len(p_values), np.nan)
    adjusted[order] = np.minimum(p, 1)
    return adjusted


def with_adjusted(table: pd.DataFrame, method: str | None) -> pd.DataFrame:
    """A table of estimates with `p_adjusted`, for all of its rows as one family of tests."""
    if method is None:
        return table
    check_choice("adjustment", method, ADJUSTMENTS)
    return table.assign(p_adjusted=adjusted_p_values(table["p_value"].to_numpy(), method))
