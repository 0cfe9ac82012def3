"""The size of a random intercept, the test that it is zero, and each group's own."""

import math

import numpy as np
import pandas as pd

from ordreg.errors import UnavailableError
from ordreg.regression.inference.summary import Summary, summarize
from ordreg.regression.mixed.estimate import DEVIATION, MixedEstimate
from ordreg.report.document import p_clause
from ordreg.report.estimates import critical_value, estimate_table
from ordreg.report.hypothesis import HypothesisTest


def no_icc(estimate: MixedEstimate) -> str:
    """Why the latent error has no one variance; or an empty string."""
    model = estimate.family.given
    if math.isnan(model.link.variance):
        return f"with the {model.link.name} link, whose latent error has no variance"
    return "with scale terms, where it differs from row to row" if model.n_scale else ""


def icc(estimate: MixedEstimate) -> float:
    if reason := no_icc(estimate):
        raise UnavailableError(f"There is no intraclass correlation {reason}. Use random_sd.")
    return estimate.sigma**2 / (estimate.sigma**2 + estimate.family.given.link.variance)


def random_intercept(estimate: MixedEstimate, alpha: float) -> pd.DataFrame:
    """Sigma, its square and the intraclass correlation, which all share one interval."""
    own = estimate.parameters.rows(DEVIATION, alpha).iloc[0]
    sigma, error = own["estimate"], own["std_error"]
    ends = own[["estimate", "conf_low", "conf_high"]].to_numpy()
    rows = {"sd": (error, *ends), "variance": (2 * sigma * error, *ends**2)}
    if not no_icc(estimate):
        latent = estimate.family.given.link.variance
        slope = 2 * sigma * latent / (sigma**2 + latent) ** 2
        rows["icc"] = (slope * error, *(1 - latent / (ends**2 + latent)))
    errors, values, low, high = np.array(list(rows.values())).T
    return estimate_table(
        values, errors, list(rows), alpha, (low, high), math.nan, estimate.description.variance.df
    )


def random_test(estimate: MixedEstimate) -> HypothesisTest:
    statistic, df, pvalue, kind, df_denom = estimate.test_of(estimate.without)
    note = (
        "A variance cannot be negative, so the null distribution is an equal mixture of zero and "
        f"{'chi-square on 1 df' if df_denom is None else 'this F'}."
    )
    null = f"the intercept does not vary over {estimate.group_name}"
    return HypothesisTest(
        f"Test of the random intercept: {kind}",
        null,
        statistic,
        int(df),
        pvalue,
        note,
        df_denom=df_denom,
    )


def random_effects(estimate: MixedEstimate, alpha: float) -> pd.DataFrame:
    critical_value(alpha)
    modes, spreads, _ = estimate.intercepts
    group, data = estimate.sample.group, estimate.data
    assert group is not None
    index = pd.Index(group.labels, name=group.name, tupleize_cols=False)
    table = estimate_table(modes, spreads, index, alpha, null=math.nan)
    return table.assign(nobs=np.rint(np.bincount(data.group, data.frequency)).astype(int))


def mixed_summary(estimate: MixedEstimate, alpha: float) -> Summary:
    """The usual summary, with the random intercept's own interval and test."""
    test, icc_row = (
        random_test(estimate),
        random_intercept(estimate, alpha).drop(["sd", "variance"]),
    )
    kind = "Wald F" if estimate.no_likelihood_ratio else "likelihood ratio"
    verdict = (
        f"Against no random intercept: {kind} {test.statistic:.2f}, {p_clause(test.pvalue)} "
        "(boundary-corrected)."
    )
    return summarize(estimate, alpha, {DEVIATION: icc_row}, verdict)
