"""The coefficients of some terms, for drawing."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ordreg.core.parameters import ParameterTable
from ordreg.errors import OrdregError, check_choice
from ordreg.regression.estimate import Estimate
from ordreg.regression.parameter_words import count_of_ratios, named_parameters
from ordreg.report.words import Name, Words

_FIGURES = ["estimate", "conf_low", "conf_high"]
_LARGEST_LOG = 230  # an axis can still hold the exponential of this


def coefficient_table(
    estimate: Estimate,
    parameters: ParameterTable,
    terms: str | Sequence[str] | None,
    ratios: bool,
    alpha: float,
    words: Words,
) -> pd.DataFrame:
    """Estimates and limits, which are NaN for a reference level, with each row's `name`.

    `shade` is a slope's cutpoint or level, or -1 if it has none. `parameters` are the estimate's
    own, or others of the same model.
    """
    if not parameters.terms:
        raise OrdregError("The model has no predictors, and so no coefficients to draw.")
    if ratios:
        count_of_ratios(estimate)
    if terms is None:
        labels = [term.label for term in parameters.terms]
    else:
        labels = list(terms) if isinstance(terms, list | tuple) and terms else [str(terms)]
    named, rows = named_parameters(estimate, parameters, words), []
    for label in dict.fromkeys(labels):
        check_choice("term", label, parameters.terms_by_name)
        term = parameters.terms_by_name[label]
        positions = set(term.indices.tolist())
        own = [one for one in named if one.position in positions]
        has_several = any(one.at for one in own)
        for one in own:
            # A reference level under its heading is clear; among rows for each cutpoint it is not.
            if not (one.is_reference and has_several):
                heading, entry = one.in_rows
                rows.append(
                    (Name(f"Log scale: {heading}" if term.in_scale else heading, entry), one)
                )
    last = max(one.position for _, one in rows)
    roles = [
        role for role, span in parameters.spans.items() if span.start < min(span.stop, last + 1)
    ]
    figures = pd.concat([parameters.rows(role, alpha) for role in roles])[_FIGURES]
    table = figures.iloc[[one.position for _, one in rows]].copy()
    table.loc[[one.is_reference for _, one in rows]] = np.nan
    if ratios:
        table = np.exp(table.clip(-_LARGEST_LOG, _LARGEST_LOG))
    return table.assign(name=[name for name, _ in rows], shade=[one.at_number for _, one in rows])
