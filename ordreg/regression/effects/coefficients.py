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
    parameters = estimate.parameters
    if not parameters.terms:
        raise OrdregError("The model has no predictors, and so no coefficients to draw.")
    if ratios and (reason := estimate.wording.no_odds_ratios):
        raise OrdregError(f"There are no odds ratios {reason}.")
    chosen = list(terms) if isinstance(terms, list | tuple) and terms else [str(terms)]
    indices = []
    for label in [term.label for term in parameters.terms] if terms is None else chosen:
        check_choice("term", label, parameters.terms_by_name)
        indices += list(parameters.terms_by_name[label].indices)
    layout = estimate.independent.family.layout
    shades = np.full(layout.n_coefficients, -1)
    for positions in layout.by_column():
        if positions.shape[1] > 1:
            shades[positions] = np.arange(positions.shape[1])
    errors = np.sqrt(estimate.covariance.diagonal(slice(max(indices) + 1)))[indices]
    table = estimate_table(estimate.params[indices], errors, parameters.labels[indices], alpha)
    table = table[["estimate", "conf_low", "conf_high"]]
    return (np.exp(table.clip(-230, 230)) if ratios else table).assign(shade=shades[indices])
