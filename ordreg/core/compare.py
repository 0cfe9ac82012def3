"""Several fits to the same rows, side by side."""

import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from ordreg.core.wald import wald_pvalue, wald_statistic
from ordreg.errors import DataError
from ordreg.numerics.chi_bar import mixture_pvalue
from ordreg.numerics.threads import serial_blas
from ordreg.regression.estimate import Estimate
from ordreg.regression.inference.anova import name_of_test
from ordreg.report.whole_table import WholeTable

_NO_TEST = (math.nan, math.nan, math.nan)


@serial_blas
def compare(estimates: Sequence[Estimate]) -> pd.DataFrame:
    """Each fit's figures, and its test against the fit before it where one contains the other."""
    for number, other in enumerate(estimates[1:], start=2):
        if difference := _difference(estimates[0], other):
            raise DataError(
                f"Fits 1 and {number} {difference}, so their likelihoods cannot be compared. Fit "
                "all to the same rows, dropping first those that any model's columns lack."
            )
    tests = [(*_NO_TEST, ""), *(nested_test(*pair) for pair in pairwise(estimates))]
    rows = [
        (e.n_params, e.llf, e.aic, e.bic, *test) for e, test in zip(estimates, tests, strict=True)
    ]
    columns = ["n_params", "llf", "aic", "bic", "statistic", "df", "p_value", "test"]
    table = WholeTable(rows, index=pd.Index(_labels(estimates), name="model"), columns=columns)
    if any(e.no_aic for e in estimates):
        table["note"] = [f"no AIC or BIC with {e.no_aic}" if e.no_aic else "" for e in estimates]
    return table


def nested_test(first: Estimate, second: Estimate) -> tuple[float, float, float, str]:
    """The statistic, its degrees of freedom, the p-value and the name of the test."""
    small, big = sorted((first, second), key=lambda estimate: estimate.n_params)
    df = big.n_params - small.n_params
    obstacle = _obstacle(small, big) if df else "as many parameters"
    subspace = None if obstacle else big.subspace(small)
    if subspace is None:
        return *_NO_TEST, f"none: {obstacle or 'not nested'}"
    reason = big.no_likelihood_ratio
    sigma = big.boundary(small)
    if reason:
        # In units of standard errors, the null space is accurate whatever the columns' units.
        errors = np.sqrt(big.covariance.diagonal(slice(len(subspace))))
        errors[errors == 0] = 1
        spanning = subspace / errors[:, None]
        spanning /= np.linalg.norm(spanning, axis=0)
        # SciPy before 1.14 cannot factor an empty matrix.
        outside = (null_space(spanning.T).T if spanning.size else np.eye(len(errors))) / errors
        padding = ((0, 0), (0, len(big.params) - len(subspace)))
        # It is the variance that is normal near zero, and its z is half the standard deviation's.
        values = 0.0 if sigma is None else outside[:, sigma] * big.params[sigma] / 2
        statistic = wald_statistic(big, np.pad(outside, padding), values)[0]
    else:
        statistic = max(2 * (big.llf - small.llf), 0.0)
    name = name_of_test(bool(reason), reason)
    if sigma is not None:
        return statistic, df, mixture_pvalue(statistic, df, None), f"{name}, boundary-corrected"
    return statistic, df, wald_pvalue(big.description, statistic, df), name


def _obstacle(small: Estimate, big: Estimate) -> str:
    """What rules out a test whatever the two fits' columns are; or an empty string."""
    if small.is_ordered and big.is_ordered and not np.array_equal(small.sample.y, big.sample.y):
        return "levels in another order"
    if (small.method == "firth") != (big.method == "firth"):
        return "different methods"
    # A Wald test uses the larger fit's covariance, which would not allow for it.
    if small.no_likelihood_ratio and not big.no_likelihood_ratio:
        return f"only the smaller fit has {small.no_likelihood_ratio}"
    return ""


def _difference(first: Estimate, second: Estimate) -> str:
    a, b = first.sample, second.sample
    if len(a.y) != len(b.y):
        return f"use different rows ({len(a.y):,} and {len(b.y):,})"
    if not a.index.equals(b.index):
        return "use different rows"
    # The same partition of the rows is the same response, whatever the levels' order or names.
    n_levels = len(a.description.levels)
    pairing = np.zeros(n_levels, dtype=np.intp)
    pairing[a.y] = b.y
    if n_levels != len(b.description.levels) or not np.array_equal(pairing[a.y], b.y):
        return "have different responses or levels"
    u, v = (np.ones(1) if s.weighting.weights is None else s.weighting.weights for s in (a, b))
    return "" if np.allclose(u, v, rtol=1e-10, atol=0) else "have different weights"


def _labels(estimates: Sequence[Estimate]) -> list[str]:
    """Each formula, with whatever else tells the fits apart."""
    labels = [estimate.description.specification.formula.text for estimate in estimates]
    if len({estimate.variant for estimate in estimates}) > 1:
        labels = [f"{x} [{e.variant}]" for x, e in zip(labels, estimates, strict=True)]
    if len(set(labels)) < len(labels):
        labels = [f"{number}. {label}" for number, label in enumerate(labels, start=1)]
    return labels
