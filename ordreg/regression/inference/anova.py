"""A test for each term."""

from functools import cache

import numpy as np
import pandas as pd
from scipy.linalg import null_space

from ordreg.core.wald import name_of_test, wald_statistic, with_denominators
from ordreg.errors import check_choice
from ordreg.numerics.arrays import Floats
from ordreg.numerics.threads import serial_blas
from ordreg.regression.estimate import Estimate
from ordreg.regression.inference.submodels import Submodel
from ordreg.report.progress import progress
from ordreg.report.whole_table import WholeTable
from ordreg.sampling.variance import Verdict


@serial_blas
def anova(estimate: Estimate, test: str) -> pd.DataFrame:
    """Type II tests: each term given all others, but for the interactions that contain it."""
    check_choice("test", test, ("lr", "wald"))
    parameters, reason = estimate.parameters, estimate.no_likelihood_ratio
    if not reason and estimate.in_memory is None:
        reason = "rows not in memory"
    wald, few_clusters = test == "wald" or bool(reason), parameters.variance.few_clusters
    if not wald:
        estimate.refuse_if_loaded("Use anova(test='wald'), which refits nothing.")

    @cache
    def loss(labels: frozenset[str]) -> tuple[float, int, Floats]:
        """For dropping these terms together: chi-square, its df, and a Wald test's restrictions."""
        smaller = Submodel(estimate, [term for term in parameters.terms if term.label in labels])
        none = np.empty((0, len(parameters)))
        if not smaller.df_lost:
            return 0.0, 0, none
        restrictions = smaller.restrictions() if wald or few_clusters else none
        if wald:
            return wald_statistic(parameters, restrictions)[0], smaller.df_lost, restrictions
        ratio = 2 * (estimate.llf - estimate.llf_with(*smaller.columns()))
        return ratio, smaller.df_lost, restrictions

    verdicts, names = [], []
    for term in progress(parameters.terms, "Testing terms"):
        above = frozenset(other.label for other in parameters.interactions_of(term))
        (both, df_both, own), (rest, df_rest, given) = loss(above | {term.label}), loss(above)
        statistic, df, covariance_df = both - rest, df_both - df_rest, parameters.variance.df
        if few_clusters and df > 0:
            if len(given):  # the term's own restrictions are those uncorrelated with the others
                covariance = parameters.covariance.of(np.vstack([own, given]))
                own = null_space(covariance[len(own) :, : len(own)]).T @ own
            covariance_df = parameters.variance.joint_df(parameters.covariance, own)
        verdict = Verdict.of(statistic, df, covariance_df)
        name = name_of_test(True, reason if test == "lr" else "")
        if not wald:
            verdict, name = estimate.ratio_test(statistic, df, own)
        verdicts.append(verdict)
        names.append(name)
    index = pd.Index([term.label for term in parameters.terms], name="term")
    table = pd.DataFrame([v[:3] for v in verdicts], index, ["statistic", "df", "p_value"])
    table = with_denominators(table, [verdict.df_denom for verdict in verdicts])
    return WholeTable(table.assign(test=names))
