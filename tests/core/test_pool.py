"""Pooled regressions against mice, mitools and mitml, on the imputations that mice drew."""

import math

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pool_support import DESIGN, fits, imputations, pooled
from scipy import special, stats
from support import reference

import ordreg
from ordreg.core.pooled.complete import CompleteData, OwnTest
from ordreg.core.pooled.rules import d1
from ordreg.core.pooled.tables import pool_tables
from ordreg.pooling import pool
from ordreg.report.estimates import estimate_table

R = reference("pool")
NEW = {"age": 40, "income": 12, "selfLR": 5, "school": "b"}


def assert_table(table, frozen, rtol=1e-5):
    for name, values in frozen.items():
        assert_allclose(table[name], values, rtol=rtol, err_msg=name)


def assert_test(test, frozen, rtol=1e-5):
    for name, value in frozen.items():
        assert getattr(test, name) == pytest.approx(value, rel=rtol), name


def test_estimates_agree_with_mice():
    each = fits()
    p = pool(each, df_complete=each[0].df_resid)
    assert list(p.tidy().columns) == list(R["mice"])
    assert_table(p.tidy(), R["mice"])
    test = p.wald_test("income, school")
    assert_allclose([test.statistic, test.df, test.df_denom, test.pvalue], R["mice_d1"], rtol=1e-5)


def test_estimates_agree_with_mitools():
    p, frozen = pooled(), R["mitools"]
    assert_allclose(p.cov_params(), frozen["cov"], rtol=1e-5)
    assert_allclose(p.bse**2, np.diag(p.cov_params()))
    columns = {"estimate": "estimate", "df": "df", "missing_information": "fmi"}
    assert_table(p.tidy(), {ours: frozen[theirs] for ours, theirs in columns.items()})


def test_joint_tests_agree_with_mitml():
    p, frozen = pooled(), R["d1"]
    assert_test(p.wald_test("school"), frozen["school"])
    equations = "age = income, school[T.b] = school[T.c], income = 0"
    assert_test(p.wald_test(equations), frozen["equations"])
    assert_test(pool(fits(), df_complete=25).wald_test("income, school"), frozen["small_df"])
    assert_test(pool(fits()[:3]).wald_test("school"), frozen["three_fits"])
    row = p.anova().loc["school"].rename({"p_value": "pvalue"})
    assert_allclose(list(row[list(frozen["school"])]), list(frozen["school"].values()), rtol=1e-5)


def test_a_survey_agrees_with_svyolr_and_mitools():
    p, frozen = pooled(**DESIGN), R["survey"]
    assert p.df_complete == 30
    assert_allclose(p.bse, np.sqrt(np.diag(frozen["mitools"]["cov"])), rtol=1e-4)
    assert_table(p.tidy(), frozen["mice"], 1e-4)
    test, school = p.wald_test("school"), frozen["school"]
    assert test.statistic == pytest.approx(school["statistic"], rel=1e-4)
    assert test.df_denom == pytest.approx(school["df_denom"] * 29 / 30, rel=1e-4)
    assert p.anova().loc["school", "p_value"] == pytest.approx(test.pvalue)
    assert (p.marginal_effects("income")["df"] < 30).all()
    assert p.brant().df_denom < 30 - 10 + 1


def test_contrasts_predictions_and_effects_agree_with_r():
    p = pooled()
    assert_table(p.contrast(lambda b: b["income"] / b["selfLR"]), R["ratio"])
    assert_table(p.average_predictions({"school": "c"}), R["averages"])
    assert_table(p.marginal_effects({"school": ["a", "b"]}), R["effects"])
    assert_table(p.predict_interval(NEW), R["prediction"])
    assert_allclose(p.predict(NEW).iloc[0], R["prediction"]["estimate"], rtol=1e-6)


def test_brant_agrees_with_r():
    test, frozen = pooled().brant(), R["brant"]
    assert_test(test, frozen["all"])
    for term in ("income", "school"):
        row = test.table.loc[term, ["statistic", "df", "df_denom", "p_value"]]
        assert_allclose(list(row), list(frozen[term].values()), rtol=1e-5)
    slopes = {k: np.reshape(v, (3, 6))[:, 1:].T.ravel() for k, v in frozen["slopes"].items()}
    assert_table(test.cutpoints, slopes)


def test_a_multinomial_agrees_with_mitools():
    p = pool(ordreg.multinomial("y ~ income + selfLR", data) for data in imputations())
    frozen = R["multinomial"]
    names = [
        " @ ".join(x.replace("(Intercept)", "Intercept").split(":")[::-1]) for x in frozen["names"]
    ]
    assert_allclose(p.params[names], frozen["estimate"], rtol=1e-4)
    assert_allclose(p.bse[names], np.sqrt(np.diag(frozen["cov"])), rtol=1e-4)
    assert p.slopes.loc["income", 3] == pytest.approx(p.params["income @ 3"])
    assert p.intercepts[2] == pytest.approx(p.params["Intercept @ 2"])


def test_a_correlation_is_pooled_on_fishers_z():
    p = pool(ordreg.polychoric(data["y"], data["school"]) for data in imputations())
    z, error, df = (R["polychoric"][name][0] for name in ("estimate", "std_error", "df"))
    assert_allclose([p.rho, p.se], [np.tanh(z), error / np.cosh(z) ** 2], atol=1e-5)
    limits = np.tanh(z + stats.t.ppf([0.025, 0.975], df) * error)
    assert_allclose(p.conf_int().loc["rho"], limits, atol=1e-4)


def test_a_standard_deviation_is_pooled_on_the_log_scale():
    p = pooled("y ~ I(selfLR - 4) + school + (1 | ClinLR)")
    estimate, error = (np.array(R["mixed"][name]) for name in ("estimate", "std_error"))
    estimate[3] = np.exp(estimate[3])
    error[3] *= estimate[3]
    assert_allclose(p.params, estimate, atol=1e-4)
    assert_allclose(p.bse, error, atol=1e-4)
    own = p.random_intercept()
    pd.testing.assert_series_equal(own.loc["sd"], p.tidy().iloc[3], check_names=False)
    assert_allclose(own.loc["sd", ["conf_low", "conf_high"]].prod(), p.random_sd**2)
    ends = own.loc["variance", ["estimate", "conf_low", "conf_high"]]
    assert_allclose(own.loc["icc", ends.index], ends / (ends + math.pi**2 / 3))
    assert p.icc == pytest.approx(own.loc["icc", "estimate"])


@pytest.mark.parametrize("options", [{}, DESIGN], ids=["plain", "survey"])
def test_one_restriction_has_the_p_value_of_the_table(options):
    p = pooled(**options)
    expected = p.pvalues["income"]
    assert p.wald_test("income").pvalue == pytest.approx(expected)
    assert p.anova().loc["income", "p_value"] == pytest.approx(expected)
    assert p.odds_ratios().loc["income", "p_value"] == expected
    difference = p.contrast("age - income")["p_value"].item()
    assert p.wald_test("age = income").pvalue == pytest.approx(difference)


def test_without_missing_information_all_is_as_for_one_fit():
    m = fits("y ~ age * school + income")[0]
    with pytest.warns(ordreg.OrdregWarning, match="must draw at random"):
        p = pool([m] * 3)
    calls = [
        lambda r: r.tidy(0.1),
        lambda r: r.odds_ratios(),
        lambda r: r.marginal_effects(by="school", at={"income": "mean"}),
        lambda r: r.average_predictions(which="mean"),
        lambda r: r.win_probability("school"),
        lambda r: r.predict_interval(which="cumprob"),
        lambda r: r.predict_interval(which="linpred"),
        lambda r: r.brant().cutpoints,
    ]
    for call in calls:
        ours = call(p)
        pd.testing.assert_frame_equal(ours.drop(columns=["df", "missing_information"]), call(m))
        assert (ours["df"] == math.inf).all()
    for which in ("class", "median", "mean"):
        pd.testing.assert_series_equal(p.predict(which=which), m.predict(which=which))
    assert_allclose(p.anova()["p_value"], m.anova("wald")["p_value"])
    assert p.brant().pvalue == pytest.approx(m.brant().pvalue)


def test_limits_of_predictions_use_t_on_the_logit_scale():
    row = pooled(**DESIGN).predict_interval(NEW, alpha=0.1).iloc[3]
    half = stats.t.ppf(0.95, row.df) * row.std_error / (row.estimate * (1 - row.estimate))
    assert row.conf_high == pytest.approx(special.expit(special.logit(row.estimate) + half))


def test_the_tables_own_df_prevail_unless_the_caller_gives_some():
    tables = [estimate_table(np.ones(2), np.ones(2), df=np.array([5.0, 9.0]))] * 2
    own = pool_tables(tables, CompleteData(30, True, False), 0.05)
    assert_allclose(own["df"], [5 * 6 / 8, 9 * 10 / 12])
    assert_allclose(pool_tables(tables, CompleteData(30, True, True), 0.05)["df"], 30 * 31 / 33)
    test = CompleteData(30, True, False).test("", "", [6.0] * 4, 2, [OwnTest(2, 9.0, 0.1)] * 3)
    assert (test.statistic, test.df_denom) == pytest.approx((3 * 9 / 10, 9 * 11 / 13))


@pytest.mark.parametrize(("m", "k", "df"), [(10, 3, 15), (10, 10, 15), (3, 2, 8), (20, 4, 6)])
def test_the_joint_test_holds_its_size_with_few_design_df(m, k, df):
    """Normal estimates that lack a fifth of their information, with one Wishart covariance.

    That is the worst case: a mean of covariances that differ is steadier.
    """
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(2000):
        estimates = 1.25**0.5 * rng.standard_normal(k) + 0.5 * rng.standard_normal((m, k))
        units = rng.standard_normal((df, k))
        precision = np.linalg.inv(units.T @ units / df)
        forms = [q @ precision @ q for q in (estimates.mean(axis=0), *estimates)]
        test = d1(forms[0], forms[1:], k, df, estimated=True)
        rejected += special.fdtrc(k, test.df_denom, test.statistic) < 0.05
    assert rejected / 2000 < 0.05
