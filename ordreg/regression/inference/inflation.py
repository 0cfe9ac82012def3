"""Generalised variance inflation factors (Fox and Monette 1992)."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ordreg.core.parameters import TermParameters
from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Floats
from ordreg.regression.estimate import Estimate


def variance_inflation(estimates: Sequence[Estimate]) -> pd.DataFrame:
    """Of one fit, or the geometric mean over the fits to several imputations."""
    terms = estimates[0].parameters.terms
    if not terms:
        raise OrdregError("The model has no predictors, and so no variance inflation.")
    logs = np.mean([_log_factors(estimate) for estimate in estimates], axis=0)
    df = np.array([term.df for term in terms])
    with np.errstate(over="ignore"):
        columns = {"gvif": np.exp(logs), "df": df, "error_factor": np.exp(logs / (2 * df))}
    return pd.DataFrame(columns, pd.Index([term.label for term in terms], name="term"))


def _log_factors(estimate: Estimate) -> list[float]:
    """Each term against the others on its side of the model: the location's, or the scale's."""
    terms, root = estimate.parameters.terms, estimate.covariance.root
    if estimate.description.variance.is_design_based:
        # Collinearity belongs to the weighted columns. A sandwich would add its own noise, and
        # with few clusters it is singular.
        root = estimate.independent.model_root
    found: dict[str, float] = {}
    for in_scale in {term.in_scale for term in terms}:
        found |= _among(root, [term for term in terms if term.in_scale == in_scale])
    return [found[term.label] for term in terms]


def _among(root: Floats, terms: Sequence[TermParameters]) -> dict[str, float]:
    """The logs of det(V_tt) det(inv(V)_tt), from a root of the covariance V.

    Each term's coefficients are first made uncorrelated with unit variances, so that the first
    determinant is 1, and those that a threshold structure ties together count once.
    """
    bases = []
    for term in terms:
        rows = root[term.indices] / np.linalg.norm(root[term.indices], axis=1, keepdims=True)
        bases.append(np.linalg.svd(rows, full_matrices=False)[2][: term.df])
    inverse_root = np.linalg.inv(np.linalg.qr(np.vstack(bases).T, mode="r"))
    own_rows = np.split(inverse_root, np.cumsum([term.df for term in terms])[:-1])
    return {
        term.label: max(2 * float(np.log(np.linalg.svd(rows, compute_uv=False)).sum()), 0.0)
        for term, rows in zip(terms, own_rows, strict=True)
    }
