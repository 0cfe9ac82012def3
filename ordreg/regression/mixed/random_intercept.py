"""The size of a random intercept, the test that it is zero, and each group's own."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd

from ordreg.core.compare import nested_test
from ordreg.errors import UnavailableError
from ordreg.regression.inference.summary import Summary, summarize
from ordreg.regression.mixed.estimate import MixedEstimate
from ordreg.report.document import Table, p_clause
from ordreg.report.estimates import critical_value, estimate_rows, estimate_table
from ordreg.report.hypothesis import HypothesisTest

# An interval this narrow, as a share of sigma, is symmetric in log sigma to the printed digits.
_NARROW = 0.015


def no_icc(estimate: MixedEstimate) -> str:
    """Why the latent error has no one variance; or an empty string."""
    model = estimate.family.given
    if math.isnan(model.link.variance):
        return f"with the {model.link.name} link, whose latent error has no variance"
    return "with scale terms, where it differs from row to row" if model.n_z else ""


def icc(estimate: MixedEstimate) -> float:
    if reason := no_icc(estimate):
        raise UnavailableError(f"There is no intraclass correlation {reason}. Use random_sd.")
    return estimate.sigma**2 / (estimate.sigma**2 + estimate.family.given.link.variance)


def sd_limits(estimate: MixedEstimate, alpha: float) -> tuple[float, float]:
    """The profile-likelihood interval. A sandwich widens it as it does the standard error."""
    z = critical_value(alpha)
    if alpha not in estimate.known_limits:
        estimate.known_limits[alpha] = _sd_limits(estimate, z)
    return estimate.known_limits[alpha]


def _sd_limits(estimate: MixedEstimate, z: float) -> tuple[float, float]:
    at, sigma, solution = estimate.family.at, estimate.sigma, estimate.solution
    error = float(estimate.std_errors[at])
    if z * error < _NARROW * sigma:
        return sigma * math.exp(-z * error / sigma), sigma * math.exp(z * error / sigma)
    if estimate.no_likelihood_ratio:
        if not sigma:
            return 0.0, math.nan
        by_model = estimate.problem().directions(solution.point, solution.root)[at]
        z *= error / float(np.linalg.norm(by_model))
    return next(estimate.profile([at], z))


def random_intercept(estimate: MixedEstimate, alpha: float) -> pd.DataFrame:
    """Sigma, its square and the intraclass correlation, which all share one interval."""
    sigma, error = estimate.sigma, estimate.std_errors[estimate.family.at] or math.nan
    ends = np.array([sigma, *sd_limits(estimate, alpha)])
    rows = {"sd": (error, *ends), "variance": (2 * sigma * error, *ends**2)}
    if not no_icc(estimate):
        latent = estimate.family.given.link.variance
        slope = 2 * sigma * latent / (sigma**2 + latent) ** 2
        rows["icc"] = (slope * error, *(1 - latent / (ends**2 + latent)))
    errors, values, low, high = np.array(list(rows.values())).T
    return estimate_table(values, errors, list(rows), alpha, (low, high), null=math.nan)


def random_test(estimate: MixedEstimate) -> HypothesisTest:
    statistic, df, pvalue, kind = nested_test(estimate.without, estimate)
    note = (
        "A variance cannot be negative, so the null distribution is an equal mixture of zero and "
        "chi-square on 1 df."
    )
    null = f"the intercept does not vary over {estimate.group_name}"
    return HypothesisTest(
        f"Test of the random intercept: {kind}", null, statistic, int(df), pvalue, note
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
    document, test = summarize(estimate, alpha).document, random_test(estimate)
    own = random_intercept(estimate, alpha).drop("variance").rename({"sd": estimate.sigma_name})
    kind = "Wald" if estimate.no_likelihood_ratio else "likelihood ratio"
    verdict = (
        f"Against no random intercept: {kind} {test.statistic:.2f}, {p_clause(test.pvalue)} "
        "(boundary-corrected)."
    )
    blocks = list(document.blocks)
    place, table = next((i, b) for i, b in enumerate(blocks) if isinstance(b, Table))
    at = table.rows.index(("Random intercept",)) + 1
    rows = (*table.rows[:at], *estimate_rows({"": own}, alpha).rows, *table.rows[at + 1 :])
    blocks[place : place + 1] = [replace(table, rows=rows), verdict]
    return Summary(replace(document, blocks=tuple(blocks)))
