"""The coefficients of some terms, for drawing."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ordreg.core.parameters import ParameterTable
from ordreg.errors import OrdregError, check_choice
from ordreg.regression.estimate import Estimate


def coefficient_table(
    estimate: Estimate,
    parameters: ParameterTable,
    terms: str | Sequence[str] | None,
    ratios: bool,
    alpha: float,
) -> pd.DataFrame:
    """A table of estimates, with `shade`: a slope's cutpoint or level, or -1 if it has none.

    `parameters` are the estimate's own, or others of the same model.
    """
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
    roles = [role for role, span in parameters.spans.items() if span.start <= max(indices)]
    table = pd.concat([parameters.rows(role, alpha) for role in roles if parameters.roles[role]])
    table = table.iloc[indices][["estimate", "conf_low", "conf_high"]]
    return (np.exp(table.clip(-230, 230)) if ratios else table).assign(shade=shades[indices])
