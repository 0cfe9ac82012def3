"""A test for each term."""

from functools import cache

import numpy as np
import pandas as pd

from ordreg.core.wald import picks, wald_pvalue, wald_statistic
from ordreg.errors import check_choice
from ordreg.regression.estimate import Estimate
from ordreg.report.progress import progress
from ordreg.report.whole_table import WholeTable


def anova(estimate: Estimate, test: str) -> pd.DataFrame:
    """Type II tests: each term given all others, but for the interactions that contain it."""
    check_choice("test", test, ("lr", "wald"))
    reason = estimate.no_likelihood_ratio or (
        "rows not in memory" if estimate.in_memory is None else ""
    )
    wald = test == "wald" or bool(reason)

    @cache
    def loss(indices: tuple[int, ...]) -> float:
        """The chi-square statistic for dropping these parameters together."""
        if not indices:
            return 0.0
        if wald:
            return wald_statistic(estimate, picks(estimate, np.array(indices)))[0]
        return 2 * (
            estimate.llf - estimate.llf_without(np.isin(np.arange(len(estimate.params)), indices))
        )

    rows = []
    for term in progress(estimate.terms, "Testing terms"):
        above = [i for other in estimate.interactions_of(term) for i in other.indices]
        statistic = np.maximum(
            loss(tuple(sorted([*above, *term.indices]))) - loss(tuple(sorted(above))), 0
        )
        rows.append((statistic, term.df, wald_pvalue(estimate.description, statistic, term.df)))
    index = pd.Index([term.label for term in estimate.terms], name="term")
    table = pd.DataFrame(rows, index=index, columns=["statistic", "df", "p_value"])
    return WholeTable(table.assign(test=name_of_test(wald, reason if test == "lr" else "")))


def name_of_test(wald: bool, reason: str) -> str:
    return "likelihood ratio" if not wald else f"Wald ({reason})" if reason else "Wald"
