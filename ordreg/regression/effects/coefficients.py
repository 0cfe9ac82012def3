"""The coefficients of some terms, for drawing."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError, check_choice
from ordreg.regression.estimate import Estimate
from ordreg.report.estimates import estimate_table


def coefficient_table(
    estimate: Estimate, terms: str | Sequence[str] | None, ratios: bool, alpha: float
) -> pd.DataFrame:
    """A table of estimates, with `shade`: a slope's cutpoint or level, or -1 if it has none."""
    known = estimate.terms_by_name
    if not known:
        raise OrdregError("The model has no predictors, and so no coefficients to draw.")
    if ratios and isinstance(reason := estimate.log_odds_ratios, str):
        raise OrdregError(f"There are no odds ratios {reason}.")
    chosen = list(terms) if isinstance(terms, list | tuple) and terms else [str(terms)]
    predictors, k = estimate.description.predictors, estimate.family.n_levels - 1
    indices, shades = [], []
    for label in [term.label for term in estimate.terms] if terms is None else chosen:
        check_choice("term", label, known)
        term = known[label]
        by_level = not estimate.is_ordered or term.term in predictors.w.term_columns
        indices += list(term.indices)
        shades += [
            i % k if by_level and not term.in_scale else -1 for i in range(len(term.indices))
        ]
    errors = np.sqrt(estimate.covariance.diagonal(slice(max(indices) + 1)))[indices]
    names = [estimate.names[i] for i in indices]
    table = estimate_table(estimate.params[indices], errors, names, alpha)
    table = table[["estimate", "conf_low", "conf_high"]]
    return (np.exp(table.clip(-230, 230)) if ratios else table).assign(shade=shades)
