"""A test for each term."""

from functools import cache

import numpy as np
import pandas as pd

from ordreg.core.wald import name_of_test, wald_pvalue, wald_statistic
from ordreg.errors import check_choice
from ordreg.numerics.threads import serial_blas
from ordreg.regression.estimate import Estimate
from ordreg.regression.inference.submodels import Submodel
from ordreg.report.progress import progress
from ordreg.report.whole_table import WholeTable


@serial_blas
def anova(estimate: Estimate, test: str) -> pd.DataFrame:
    """Type II tests: each term given all others, but for the interactions that contain it."""
    check_choice("test", test, ("lr", "wald"))
    parameters, reason = estimate.parameters, estimate.no_likelihood_ratio
    if not reason and estimate.in_memory is None:
        reason = "rows not in memory"
    wald = test == "wald" or bool(reason)

    @cache
    def loss(labels: frozenset[str]) -> tuple[float, int]:
        """The chi-square statistic for dropping these terms together, and its df."""
        smaller = Submodel(estimate, [term for term in parameters.terms if term.label in labels])
        if not smaller.df_lost:
            return 0.0, 0
        if wald:
            return wald_statistic(parameters, smaller.restrictions())[0], smaller.df_lost
        return 2 * (estimate.llf - estimate.llf_with(*smaller.columns())), smaller.df_lost

    rows = []
    for term in progress(parameters.terms, "Testing terms"):
        above = frozenset(other.label for other in parameters.interactions_of(term))
        (both, df_both), (rest, df_rest) = loss(above | {term.label}), loss(above)
        statistic, df = np.maximum(both - rest, 0), df_both - df_rest
        rows.append((statistic, df, wald_pvalue(parameters.variance, statistic, df)))
    index = pd.Index([term.label for term in parameters.terms], name="term")
    table = pd.DataFrame(rows, index=index, columns=["statistic", "df", "p_value"])
    return WholeTable(table.assign(test=name_of_test(wald, reason if test == "lr" else "")))
