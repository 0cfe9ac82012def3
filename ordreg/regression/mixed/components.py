"""The size of a fit's random effects, the tests that they are zero, and each group's own."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordreg.core.compare import NestedTest
from ordreg.core.wald import with_denominators
from ordreg.data.groups import group_names
from ordreg.errors import (
    ConvergenceError,
    SeparationError,
    UnavailableError,
    check_choice,
    check_fraction,
    in_words,
)
from ordreg.numerics.arrays import Floats
from ordreg.numerics.threads import serial_blas
from ordreg.regression.inference.summary import Summary, summarize
from ordreg.regression.mixed import nested_tests
from ordreg.regression.mixed.estimate import DEVIATION, MixedEstimate
from ordreg.regression.mixed.problem import MixedProblem
from ordreg.regression.mixed.random_terms import INTERCEPT, Effect, positions_by_name
from ordreg.report.document import p_clause
from ordreg.report.estimates import estimate_table
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.progress import progress
from ordreg.report.whole_table import WholeTable
from ordreg.report.words import Words


def variance_components(estimate: MixedEstimate, tidy: pd.DataFrame) -> pd.DataFrame:
    """The rows of the random terms, from a table of all parameters."""
    return tidy.iloc[estimate.random.span].copy()


def deviations(estimate: MixedEstimate, params: Floats) -> float | pd.Series:
    random = estimate.random
    count = len(random.effects)
    values = params[random.span][:count]
    return float(values[0]) if count == 1 else pd.Series(values, list(random.names[:count]))


def no_icc(estimate: MixedEstimate) -> str:
    """Why the latent error has no one variance; or an empty string."""
    family = estimate.family.given
    if not family.has_latent_variable:
        return f"with family={family.name!r}, which has no one latent variable"
    if math.isnan(family.link.variance):
        return f"with the {family.link.name} link, whose latent error has no variance"
    return "with scale terms, where it differs from row to row" if family.n_scale else ""


def icc(estimate: MixedEstimate, params: Floats) -> float | pd.Series:
    """For each grouping, the share of the latent variance that is common to a group's rows.

    That takes in the groupings around it. With slopes, a grouping's variance is its mean over the
    rows (Johnson 2014, "Extension of Nakagawa and Schielzeth's R2 to random slopes models").
    """
    if reason := no_icc(estimate):
        raise UnavailableError(f"There is no intraclass correlation {reason}. Use random_sd.")
    random = estimate.random
    by_effect = (random.covariance(params) * estimate.effect_products).sum(axis=1)
    variances = np.bincount(random.grouping_of, by_effect)
    shares = estimate.nesting @ variances / (variances.sum() + estimate.family.given.link.variance)
    if len(shares) == 1:
        return float(shares[0])
    return pd.Series(shares, [grouping.name for grouping in random.groupings], name="icc")


def random_intercept(estimate: MixedEstimate, alpha: float) -> pd.DataFrame:
    """Sigma, its square and the intraclass correlation, which all share one interval."""
    if not estimate.random.is_one_intercept:
        raise UnavailableError(
            "random_intercept() describes a fit with one random intercept and nothing more. Use "
            "variance_components() and icc."
        )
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
    random = estimate.random
    names = in_words(grouping.name for grouping in random.groupings)
    if random.size == 1:
        full = "chi-square on 1 df" if df_denom is None else "this F"
        note = (
            "A variance cannot be negative, so the null distribution is an equal mixture of zero "
            f"and {full}."
        )
    else:
        note = (
            "Variances cannot be negative, and the p-value is the largest that allows for that. "
            "random_tests() tests each effect."
        )
    what, null = "random effects", f"no effect varies over {names}"
    if random.is_one_intercept:
        what, null = "random intercept", f"the intercept does not vary over {names}"
    return HypothesisTest(
        f"Test of the {what}: {kind}", null, statistic, int(df), pvalue, note, df_denom=df_denom
    )


@serial_blas
def random_tests(estimate: MixedEstimate) -> pd.DataFrame:
    """Each random term's slopes are tested, and an intercept where its grouping has no slope."""
    predictors, dropped = estimate.description.predictors, dict[str, tuple[int, list[Effect]]]()
    terms = () if predictors.random is None else predictors.random.column_terms
    for k, grouping in enumerate(estimate.random.groupings):
        for effect in grouping.effects:
            if effect.column is not None:
                label = grouping.label(Effect(terms[effect.column].label, effect.column))
                dropped.setdefault(label, (k, []))[1].append(effect)
        if (INTERCEPT,) in grouping.sets:
            dropped[grouping.name] = k, [INTERCEPT]
    tests = {
        label: _test_without(estimate, estimate.problem.without(*dropped[label]))
        for label in progress(dropped, "Testing random effects")
    }
    return tests_table(tests, "effect")


def tests_table(tests: dict[str, NestedTest], index_name: str) -> pd.DataFrame:
    rows, index = [test[:4] for test in tests.values()], pd.Index(list(tests), name=index_name)
    table = WholeTable(rows, index=index, columns=["statistic", "df", "p_value", "test"])
    return with_denominators(table, [test.df_denom for test in tests.values()])


def _test_without(estimate: MixedEstimate, smaller: MixedProblem | None) -> NestedTest:
    lost = nested_tests.lost_parameters(estimate.problem, smaller)
    none = np.empty((0, len(estimate.params)))
    assert lost is not None
    if estimate.no_likelihood_ratio:
        return nested_tests.wald_test(estimate, none, lost)
    if smaller is None:
        return nested_tests.ratio_test(estimate, estimate.without.llf, none, lost)
    if estimate.solution.nodes == 1:
        smaller = replace(smaller, quadrature=1)
    try:
        llf = smaller.solve(estimate.without.solution).llf
    except (ConvergenceError, SeparationError):
        return NestedTest.none("the smaller model has no maximum")
    return nested_tests.ratio_test(estimate, llf, none, lost)


def grouping_named(estimate: MixedEstimate, name: str) -> int:
    """The position of a grouping."""
    groupings = estimate.random.groupings
    known = positions_by_name(groupings, range(len(groupings)))
    check_choice("grouping", name, known)
    return known[name]


def effect_tables(estimate: MixedEstimate, k: int, alpha: float) -> dict[str, pd.DataFrame]:
    """For each effect of a grouping, the table of its groups."""
    check_fraction("alpha", alpha)
    posterior, group, tables = estimate.posterior, estimate.labelled_groups[k], {}
    index = pd.Index(group_names(group), name=group.name, tupleize_cols=False)
    nobs = estimate.group_sizes(k)
    for effect in np.flatnonzero(estimate.random.grouping_of == k):
        own = posterior.places.of_effect(effect)
        modes, spreads = posterior.modes[own][:-1], posterior.spreads[own][:-1]
        table = estimate_table(modes, spreads, index, alpha, null=math.nan)
        tables[estimate.random.effects[effect].name] = table.assign(nobs=nobs)
    return tables


def random_effects(estimate: MixedEstimate, group: str | None, alpha: float) -> pd.DataFrame:
    """The index names the grouping and the effect only where there are several."""
    groupings = estimate.random.groupings
    if group is None and len(groupings) > 1:
        parts = {
            (grouping.name, effect): table
            for k, grouping in enumerate(groupings)
            for effect, table in effect_tables(estimate, k, alpha).items()
        }
        return pd.concat(parts, names=["grouping", "effect", "group"])
    tables = effect_tables(estimate, 0 if group is None else grouping_named(estimate, group), alpha)
    return next(iter(tables.values())) if len(tables) == 1 else pd.concat(tables, names=["effect"])


def mixed_summary(estimate: MixedEstimate, alpha: float, odds_ratios: bool, labels: Any) -> Summary:
    """The usual summary, with the intraclass correlations and the test of the random terms."""
    test, below = random_test(estimate), {}
    kind = "Wald F" if estimate.no_likelihood_ratio else "likelihood ratio"
    what = "intercept" if estimate.random.is_one_intercept else "effects"
    remark = (
        f"Against no random {what}: {kind} {test.statistic:.2f}, {p_clause(test.pvalue)} "
        "(boundary-corrected)."
    )
    if estimate.random.is_one_intercept:
        below[DEVIATION] = random_intercept(estimate, alpha).drop(["sd", "variance"])
    elif not no_icc(estimate):
        shares = np.atleast_1d(icc(estimate, estimate.params))
        each = zip(estimate.random.groupings, shares, strict=True)
        mean = "" if estimate.description.predictors.random is None else ", averaged over the rows"
        name_of = str if labels is None else Words.of(labels).label
        listed = ", ".join(f"{share:.3f} within {name_of(g.name)}" for g, share in each)
        remark += f" Intraclass correlation{mean}: {listed}."
    return summarize(estimate, alpha, below, remark, odds_ratios=odds_ratios, labels=labels)
