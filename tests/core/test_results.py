"""The contract that every fitted result keeps, whatever its model."""

import pickle
import re
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import ROOT

import ordreg
from ordreg.datasets import load, simulate_twins

WINE, ANES, TWINS = load("wine"), load("anes96"), simulate_twins(1500, seed=3)
MZ, DZ = [[508, 48], [35, 34]], [[497, 59], [49, 20]]


def twin(formula="smoking ~ age", *model, data=TWINS, **options):
    return ordreg.twin(formula, data, "pair", "zygosity", *model, **options)


KINDS = {
    "ordinal": lambda: ordreg.fit("rating ~ temp + contact", WINE),
    "mixed": lambda: ordreg.fit("rating ~ temp + contact + (1 | judge)", WINE),
    "multinomial": lambda: ordreg.multinomial("PID ~ age", ANES),
    "bootstrap": lambda: result("ordinal").bootstrap(50),
    "identified": lambda: result("ordinal").identify("unit"),
    "polychoric": lambda: ordreg.polychoric(ANES.PID, ANES.selfLR),
    "polyserial": lambda: ordreg.polyserial(ANES.age, ANES.TVnews),
    "matrix": lambda: ordreg.correlations(ANES[["PID", "selfLR", "age"]]),
    "fiml": lambda: ordreg.correlations(ANES[["vote", "selfLR", "age"]], method="fiml"),
    "twin": twin,
    "two traits": lambda: twin("smoking + drinking ~ age", "AE"),
}


@cache
def result(kind):
    return KINDS[kind]()


@pytest.mark.parametrize("kind", KINDS)
def test_the_views_agree(kind):
    m = pickle.loads(pickle.dumps(result(kind)))
    table, covariance = m.tidy(), m.cov_params()
    assert table.index.equals(m.params.index) and covariance.index.equals(m.params.index)
    assert_allclose(table["estimate"], m.params)
    assert_allclose(table["std_error"], m.bse)
    finite = np.isfinite(m.bse)
    assert_allclose(np.diag(covariance)[finite], m.bse[finite] ** 2, rtol=1e-7, atol=1e-20)
    assert_allclose(table["p_value"], m.pvalues)


@pytest.mark.parametrize("kind", KINDS)
def test_contrasts_and_tests_use_the_covariance(kind):
    m = result(kind)
    a, b = (x if isinstance(x, str) else ": ".join(x) for x in m.params.index[:2])
    weights, covariance = np.array([1, -2]), m.cov_params().to_numpy()[:2, :2]
    expected = [weights @ m.params.iloc[:2] + 1, np.sqrt(weights @ covariance @ weights)]
    assert_allclose(m.contrast(f"`{a}` - 2 * `{b}` + 1").iloc[0, :2], expected)
    assert_allclose(m.contrast(lambda p: p.iloc[0] - 2 * p.iloc[1] + 1).iloc[0, :2], expected, 1e-6)
    test = m.wald_test(f"`{a}` + 1 = 2 * `{b}`")
    assert test.statistic == pytest.approx((expected[0] / expected[1]) ** 2) and test.df == 1


def test_a_function_gets_the_delta_method():
    m = result("ordinal")
    table = m.contrast(lambda p: {"ratio": p.iloc[0] / p.iloc[1], "odds": np.exp(p.iloc[0])})
    (a, b), covariance = m.slopes, m.cov_params().to_numpy()[:2, :2]
    gradient = np.array([1 / b, -a / b**2])
    assert table.loc["ratio", "std_error"] == pytest.approx(
        np.sqrt(gradient @ covariance @ gradient)
    )
    assert table.loc["odds", "std_error"] == pytest.approx(m.odds_ratios()["std_error"].iloc[0])


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("temp = contact", "one sum"),
        ("temp * contact", "linear"),
        ("tmp", "Did you mean"),
        (3, "as text"),
        (lambda p: None, "must give a number"),
        (lambda p: p["tmp"], "asks for the parameter"),
    ],
)
def test_bad_contrasts(given, words):
    with pytest.raises(ordreg.OrdregError, match=words):
        result("ordinal").contrast(given)


def test_an_estimate_on_a_boundary_has_no_wald_test():
    with pytest.raises(ordreg.OrdregError, match="boundary"):
        ordreg.polychoric_table([[280, 9], [11, 0]]).wald_test("rho = 0")


def test_a_correlation_is_tested_on_fishers_z():
    m = ordreg.polychoric_table([[12, 2], [1, 9]])
    assert m.wald_test("rho").pvalue == pytest.approx(m.pvalues["rho"])
    assert m.wald_test(f"rho = {m.conf_int().conf_low}").pvalue == pytest.approx(0.05)
    assert_allclose(m.contrast("rho").iloc[0], m.tidy().loc["rho"])


def test_a_deviation_of_zero_is_not_certain():
    m = ordreg.fit("rating ~ temp + (1 | g)", pd.concat([WINE.assign(g=g) for g in range(4)]))
    assert m.random_sd == 0 and m.contrast("sd: g")["conf_high"].item() > 0
    for combination in ("2 * `sd: g`", lambda p: p["sd: g"] ** 2):
        assert m.contrast(combination)["std_error"].isna().all()


def test_shares_sum_to_one_without_error():
    assert_allclose(result("twin").contrast("A + C + E").iloc[0, :2], [1, 0], atol=1e-7)


@pytest.mark.parametrize(
    ("kind", "name", "why"),
    [
        ("ordinal", "icc", "needs a random intercept"),
        ("mixed", "brant", "needs independent rows"),
        ("multinomial", "thresholds", "ordinal model"),
        ("twin", "cross_trait", "two traits"),
    ],
)
def test_a_missing_member_says_why(kind, name, why):
    assert not hasattr(result(kind), name)
    with pytest.raises(ordreg.OrdregError, match=why):
        getattr(result(kind), name)


@pytest.mark.parametrize("bounded", [False, True])
def test_compare_gives_a_twin_fits_own_tests(bounded):
    small, big = (ordreg.twin_table(MZ, DZ, model, bounded=bounded) for model in ("CE", "ACE"))
    columns = ["statistic", "df", "p_value"]
    expected = big.compare().loc["CE", columns].astype(float)
    assert_allclose(ordreg.compare(small, big)[columns].iloc[1], expected, rtol=1e-6)


def test_compare_tests_a_twin_models_covariates():
    small, big = twin("smoking ~ age"), twin("smoking ~ sex + age")
    row = ordreg.compare(small, big).iloc[1]
    assert row["p_value"] == pytest.approx(stats.chi2.sf(2 * (big.llf - small.llf), 1))
    other = twin("smoking ~ sex + age", data=TWINS.assign(age=TWINS.age**2))
    assert "lacks the other's" in ordreg.compare(small, other)["test"].iloc[1]
    assert ordreg.compare(twin("smoking ~ 1", "CE"), twin("smoking ~ 1", "ADE")).test.iloc[1] == (
        "none: not nested"
    )


def test_compare_refuses_other_data():
    with pytest.raises(ordreg.DataError, match="different pairs"):
        ordreg.compare(twin(), twin(data=TWINS[10:]))
    with pytest.raises(ordreg.OrdregError, match="a regression and fit 2 a twin model"):
        ordreg.compare(result("ordinal"), twin())


def test_the_reference_shows_only_public_names():
    pages = (ROOT / "docs" / "reference").glob("*.md")
    paths = [path for page in pages for path in re.findall(r"::: (\S+)", page.read_text())]
    for path in paths:
        assert re.fullmatch(r"ordreg(\.(liability|datasets|sklearn))?(\.\w+)?", path)
        assert eval(path)
