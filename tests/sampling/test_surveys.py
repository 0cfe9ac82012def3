"""Survey designs, held to R's survey package and to what their definitions imply."""

import pickle
import runpy

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import ROOT, reference

import ordreg
from ordreg import DataError, OrdregError, OrdregWarning, Survey

FROZEN = reference("surveys")
STRAT, ONE, TWO = (pd.DataFrame(FROZEN["data"][name]) for name in ("strat", "one", "two"))
BAND = "band ~ meals + elementary"
STAGED = Survey("pw", cluster=["dnum", "snum"], fpc=["fpc1", "fpc2"])
LINEARIZED = {
    "strat": (BAND, STRAT, {"survey": Survey("pw", "stype", fpc="fpc")}),
    "one": (BAND, ONE, {"survey": Survey("pw", cluster="dnum", fpc="fpc")}),
    "two": (BAND, TWO, {"survey": STAGED}),
    "two_subpop": ("band ~ meals", TWO, {"survey": STAGED, "subpop": "elementary"}),
    **{
        way: (BAND, TWO, {"survey": Survey("pw", "zone", "dnum", lonely=way)})
        for way in ("certainty", "adjust", "average")
    },
}
REPLICATED = {
    "brr": {"method": "brr"},
    "fay": {"method": "fay", "rho": 0.3},
    "jkn": {"method": "jackknife", "scale": 0.5},
    "jackknife": {"method": "jackknife"},
    "bootstrap": {"method": "bootstrap"},
    "sdr": {"method": "sdr"},
}
FEW = runpy.run_path(str(ROOT / "validation" / "few_clusters.py"))


def replicated(name, **options):
    weights = pd.DataFrame(FROZEN[name]["factors"]).mul(STRAT["pw"], axis=0).add_prefix("r")
    options = {**REPLICATED[name], **options}
    return STRAT.join(weights), Survey("pw", replicates=weights.columns, **options)


def assert_as_in_r(m, name):
    assert_allclose(m.params, FROZEN[name]["params"], atol=1e-4)
    assert_allclose(m.bse, FROZEN[name]["bse"], atol=1e-4)
    assert m.df_design == FROZEN[name]["df"] or "subpop" in name or "nhanes" in name


@pytest.mark.parametrize("name", LINEARIZED)
def test_linearized_designs_agree_with_r(name):
    formula, data, options = LINEARIZED[name]
    assert_as_in_r(ordreg.fit(formula, data, **options), name)


@pytest.mark.parametrize("name", LINEARIZED)
def test_dask_takes_them(name):
    formula, data, options = LINEARIZED[name]
    ours, lazy = (ordreg.fit(formula, d, **options) for d in (data, dd.from_pandas(data, 3)))
    pd.testing.assert_frame_equal(ours.tidy(), lazy.tidy(), rtol=1e-7)


@pytest.mark.parametrize("name", REPLICATED)
def test_replicates_agree_with_r(name):
    data, survey = replicated(name)
    assert_as_in_r(ordreg.fit(BAND, data, survey=survey), name)


def test_subpopulations_of_nhanes_agree_with_r():
    data = pd.DataFrame(FROZEN["data"]["nhanes"])
    design = Survey("WTMEC2YR", "SDMVSTRA", "SDMVPSU")
    for name, terms, race in (("nhanes", "", 3), ("nhanes_missing", " + HI_CHOL", 4)):
        data["chosen"] = data["race"] == race
        m = ordreg.fit(f"agecat ~ RIAGENDR{terms}", data, survey=design, subpop="chosen")
        assert_as_in_r(m, name)


@pytest.mark.parametrize("entry", [ordreg.fit, ordreg.multinomial])
@pytest.mark.parametrize("design", [{}, {"strata": "stype"}, {"cluster": "dnum"}])
def test_every_way_to_lose_a_row_keeps_the_design(entry, design):
    data = TWO.assign(inside=TWO["dnum"] % 3 > 0)
    options = {"sampling_weights": "pw", **design}
    m = entry("band ~ meals", data, subpop="inside", **options)
    assert m.nobs == data["inside"].sum() and "inside" in str(m)
    for lost in ({"meals": data.meals.where(data.inside)}, {"pw": data.pw * data.inside}):
        assert_allclose(entry("band ~ meals", data.assign(**lost), **options).bse, m.bse)
    cut = entry("band ~ meals", data[data["inside"]], **options)
    assert_allclose(cut.params, m.params)
    assert not np.allclose(cut.bse, m.bse, rtol=1e-4)


def test_tests_and_intervals_use_the_designs_df():
    m = ordreg.fit(BAND, ONE, sampling_weights="pw", cluster="dnum")
    assert m.df_design == 14 and "14 df" in str(m)
    for table in (m.tidy(), m.marginal_effects(), m.contrast("meals - elementary")):
        assert (table["df"] == 14).all()
        assert_allclose(table["p_value"], 2 * stats.t.sf(table["statistic"].abs(), 14))
        width = (table["conf_high"] - table["estimate"]) / table["std_error"]
        assert_allclose(width, stats.t.isf(0.025, 14))
    for table in (m.predict_interval(), m.average_predictions(), m.win_probability("elementary")):
        assert (table["df"] == 14).all()
    assert m.wald_test("meals").pvalue == pytest.approx(m.pvalues["meals"])
    slopes, joint = m.slopes.to_numpy(), m.wald_test("meals, elementary")
    chi_square = slopes @ np.linalg.solve(m.cov_params().iloc[:2, :2], slopes)
    assert joint.statistic == pytest.approx(chi_square * 13 / 28) and "F(2, 13)" in str(joint)
    assert joint.pvalue == pytest.approx(stats.f.sf(joint.statistic, 2, 13))
    assert "F(2, 13)" in str(m.brant()) and "F(2, 13)" in str(m.score_test())


def test_replicates_reach_the_checks_and_pickle():
    data, survey = jackknifed()
    m = pickle.loads(pickle.dumps(ordreg.fit("y ~ x", data, survey=survey)))
    for test in (m.brant(), m.score_test(), m.goodness_of_fit().lipsitz):
        assert 0 < test.pvalue < 1 and test.df_denom == m.df_design - test.df + 1
    assert m.nonparallel_tests()["p_value"].notna().all() and str(m.diagnose())


def test_a_replicate_without_a_level_is_named():
    data, survey = replicated("brr")
    data.loc[data["meals"].idxmin(), "band"] = 3
    with pytest.warns(OrdregWarning, match=r"replicates \('r\d+'"):
        m = ordreg.fit(BAND, data, survey=survey)
    assert np.isfinite(m.bse).all() and "One Newton step" in " ".join(str(m).split())


def test_a_continuous_response_has_the_errors_of_the_dense_sandwich(monkeypatch):
    data = TWO.assign(band=TWO["band"] + np.random.default_rng(0).random(len(TWO)))
    banded = ordreg.fit(BAND, data, survey=STAGED)
    monkeypatch.setattr("ordreg.regression.solving.solve._MANY_CUTPOINTS", 1000)
    assert_allclose(banded.bse, ordreg.fit(BAND, data, survey=STAGED).bse, rtol=1e-6)


@pytest.mark.parametrize(
    ("change", "survey", "words"),
    [
        ({"fpc": 3}, Survey("pw", cluster="dnum", fpc="fpc"), "'fpc' gives a population of 3"),
        ({"fpc": ONE["snum"]}, Survey("pw", cluster="dnum", fpc="fpc"), "'fpc' varies"),
        ({"fpc": np.nan}, Survey("pw", fpc="fpc"), "'fpc' is missing"),
        ({}, Survey("pw", strata="dnum", cluster="dnum"), "subpop="),
    ],
)
def test_a_malformed_design_is_named(change, survey, words):
    with pytest.raises(DataError, match=words):
        ordreg.fit(BAND, ONE.assign(**change), survey=survey)


def test_malformed_replicates_are_named():
    data, survey = replicated("brr")
    for value, words in ((-1, "'r2' are negative"), (np.nan, "'r2' is missing")):
        with pytest.raises(DataError, match=words):
            ordreg.fit(BAND, data.assign(r2=data.r2.mask(data.index == 5, value)), survey=survey)
    with pytest.raises(DataError, match="must be full weights"):
        ordreg.fit(BAND, data.assign(pw=100 * data.pw), survey=survey)
    for name, options, words in (
        ("jkn", {"scale": None}, "stratified jackknife"),
        ("fay", {"method": "brr", "rho": None}, "lower weights to about 0.3"),
    ):
        data, survey = replicated(name, **options)
        with pytest.raises(DataError, match=words):
            ordreg.fit(BAND, data, survey=survey)


@pytest.mark.parametrize(
    "options",
    [
        {"replicates": ["a", "b"], "weights": "w"},
        {"replicates": ["a", "b"], "weights": "w", "method": "fay"},
        {"replicates": ["a", "b"], "weights": "w", "method": "brr", "strata": "h"},
        {"replicates": ["a", "b"], "weights": "w", "method": "brr", "scale": [1, 2, 3]},
        {"cluster": ["a", "b"], "fpc": "n"},
        {"method": "brr"},
        {"lonely": "drop"},
    ],
)
def test_a_contradictory_survey_is_refused(options):
    with pytest.raises(OrdregError):
        Survey(**options)


def test_alike_clusters_give_the_t_test_of_their_means():
    """With two levels and identical predictors, CR2 is the usual variance of cluster means."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"id": np.arange(8).repeat(400)})
    data["y"] = rng.random(len(data)) < 0.5
    m, means = ordreg.fit("y ~ 1", data, cluster="id"), data.groupby("id")["y"].mean()
    assert m.tidy()["df"].item() == pytest.approx(7, rel=1e-3)
    rate = means.mean() * (1 - means.mean())
    assert m.bse.item() == pytest.approx(means.sem() / rate, rel=1e-3)


@pytest.mark.parametrize(("n_clusters", "equal"), [(4, True), (6, False)])
def test_few_clusters_keep_the_size(n_clusters, equal):
    assert (FEW["rejections"](n_clusters, equal, 0.6, 300) < 0.09).all()


@pytest.mark.parametrize("n_clusters", [2, 6])
def test_one_treated_cluster_gives_no_test(n_clusters):
    data = FEW["simulate"](np.random.default_rng(1), [60] * n_clusters, 0.5)
    m = ordreg.fit("y ~ between + within", data.assign(between=data.id == 0), cluster="id")
    assert np.isnan(m.pvalues["between"]) and np.isnan(m.wald_test("between").pvalue)
    assert "There is no test or interval for 'between'" in " ".join(str(m).split())
    assert m.marginal_effects("between")["p_value"].isna().all()


def test_few_clusters_on_dask():
    data = FEW["simulate"](np.random.default_rng(1), [20, 30, 40, 50, 60, 70], 0.5)
    ours, lazy = (
        ordreg.fit("y ~ within", d, cluster="id") for d in (data, dd.from_pandas(data, 4))
    )
    pd.testing.assert_frame_equal(ours.tidy(), lazy.tidy(), rtol=1e-7)


def jackknifed():
    rng = np.random.default_rng(0)
    psu = np.arange(12).repeat(40)
    data = pd.DataFrame({"y": rng.integers(3, size=480), "x": rng.normal(size=480), "psu": psu})
    replicates = {f"r{k}": (psu != k) * 12 / 11 for k in range(12)}
    data = data.assign(w=1.0, some=psu < 5, one=psu == 0, **replicates)
    return data, Survey("w", replicates=np.array(list(replicates)), method="jackknife")


def test_a_subpopulation_has_the_df_of_its_own_clusters():
    data, jackknife = jackknifed()
    for survey in (jackknife, Survey("w", cluster="psu")):
        assert ordreg.fit("y ~ x", data, survey=survey).df_design == 11
        assert ordreg.fit("y ~ x", data, survey=survey, subpop="some").df_design == 4
        with pytest.raises(DataError, match="in one cluster"):
            ordreg.fit("y ~ x", data, survey=survey, subpop="one")


def test_a_replicate_without_a_group_is_named_whichever_is_the_reference():
    data, jackknife = jackknifed()
    errors = []
    for group in (data["one"], ~data["one"]):
        with pytest.warns(OrdregWarning, match="'r0'"):
            errors.append(ordreg.fit("y ~ x + g", data.assign(g=group), survey=jackknife).bse)
    assert_allclose(errors[0].iloc[:2], errors[1].iloc[:2], rtol=1e-5)


def test_a_missing_weight_is_a_zero_weight():
    data, survey = jackknifed()[0], Survey("w", cluster="psu")
    missing, zero = (
        ordreg.fit("y ~ x", data.assign(w=data["w"].where(data["some"], gap)), survey=survey).bse
        for gap in (np.nan, 0)
    )
    assert_allclose(missing, zero)


def test_corrections_that_imply_weights_or_a_census_are_refused():
    data, survey = jackknifed()[0], Survey(strata="psu", fpc="size")
    with pytest.raises(DataError, match="needs weights="):
        ordreg.fit("y ~ x", data.assign(size=100 + data["psu"]), survey=survey)
    with pytest.raises(DataError, match="whole population"):
        ordreg.fit("y ~ x", data.assign(size=40), survey=survey)


def test_another_identification_keeps_the_df_of_few_clusters():
    m = ordreg.fit("y ~ x + some", jackknifed()[0], cluster="psu")
    assert_allclose(m.identify("intercept").pvalues.iloc[:2], m.pvalues.iloc[:2])


def test_average_predictions_allow_for_the_sampling_of_the_predictors():
    data = ONE.assign(high=lambda d: d["band"] > 0)
    m = ordreg.fit("high ~ meals + elementary", data, sampling_weights="pw", cluster="dnum")
    # A logit fit's average prediction is the observed share.
    assert_allclose(m.average_predictions()["std_error"], FROZEN["share_error"], rtol=1e-6)


def test_errors_of_average_predictions_are_their_derivatives_in_the_clusters_weights():
    def margins(weights):
        m = ordreg.fit(BAND, ONE.assign(pw=weights), sampling_weights="pw", cluster="dnum")
        return m.average_predictions(at={"meals": [0.2, 0.6]}, by="stype")

    pushes = [1e-4 * ONE["pw"] * (ONE["dnum"] == one) for one in ONE["dnum"].unique()]
    slopes = [
        (margins(ONE["pw"] + push)["estimate"] - margins(ONE["pw"] - push)["estimate"]) / 2e-4
        for push in pushes
    ]
    errors = np.sqrt(len(slopes) * np.var(slopes, axis=0, ddof=1))
    assert_allclose(margins(ONE["pw"])["std_error"], errors, rtol=1e-4)
