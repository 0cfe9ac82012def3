"""Comparisons of groups, ratios and errors under survey designs, against R and by definition."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pool_support import DESIGN, pooled
from support import anes, reference

import ordreg
from ordreg import OrdregError, Survey
from ordreg.regression.effects.curves import curves

FROZEN = reference("contrasts")
ANES = anes()
FORMULA = "y ~ party * school + party * age + I((age / 50)**2) + income"
ESTIMATES = ["estimate", "std_error"]


@pytest.fixture(scope="module")
def m():
    return ordreg.fit(FORMULA, ANES)


def as_logs(ratios):
    return ratios.assign(
        estimate=np.log(ratios["estimate"]), std_error=ratios["std_error"] / ratios["estimate"]
    )


def assert_as_in_r(ours, frozen, tolerance=1e-3):
    """R's tables run through the contrasts within each level, and ours through the levels."""
    ours = ours.sort_values("level", kind="stable") if "level" in ours else ours
    gaps = (ours["estimate"] - frozen["estimate"]) / ours["std_error"]
    assert_allclose(gaps, 0, atol=tolerance / 10)
    assert_allclose(ours["std_error"], frozen["std.error"], rtol=tolerance)


@pytest.mark.parametrize("kind", ["pairwise", "sequential"])
def test_pairs_of_levels_equal_marginaleffects(m, kind):
    ours = m.marginal_effects({"school": kind})
    assert_as_in_r(ours, FROZEN[kind])
    assert list(ours["contrast"].unique()) == list(dict.fromkeys(FROZEN[kind]["contrast"]))


def test_a_standard_deviation_equals_marginaleffects(m):
    ours = m.marginal_effects({"age": "sd"})
    assert_as_in_r(ours, FROZEN["sd"])
    assert set(ours["contrast"]) == {"+1 SD"}


def test_ratios_equal_marginaleffects(m):
    ours = m.marginal_effects("school", ratios=True)
    assert_as_in_r(as_logs(ours), FROZEN["log_ratios"])
    assert_allclose(ours["conf_low"] * ours["conf_high"], ours["estimate"] ** 2)
    same = m.average_predictions({"school": list("abc")}, differences="reference", ratios=True)
    assert list(same["school"].unique()) == list(ours["contrast"].unique()) == ["b / a", "c / a"]
    assert_allclose(same.loc[:, "estimate":], ours.loc[:, "estimate":])


def test_a_numbers_ratio_is_that_of_a_short_step(m):
    at = {"age": 40}
    step = m.marginal_effects({"age": [39.999, 40.001]}, ratios=True)
    ours = m.marginal_effects("age", at, ratios=True)
    assert_allclose(as_logs(ours)[ESTIMATES], as_logs(step)[ESTIMATES] / 0.002, rtol=1e-5)


def test_second_differences_equal_marginaleffects(m):
    ours = m.marginal_effects("party", by="school", differences="pairwise")
    assert_as_in_r(ours, FROZEN["second"])
    assert list(ours["school"].unique()) == ["b - a", "c - a", "c - b"]
    slopes = m.marginal_effects("age", by="school", differences="reference")
    assert_as_in_r(slopes, FROZEN["second_slopes"])
    gaps = m.average_predictions(by="school", differences="sequential")
    assert_as_in_r(gaps, FROZEN["group_gaps"])


def test_odds_ratios_within_groups_and_their_ratios_equal_emmeans(m):
    asked = {"terms": "party", "at": {"school": list("abc"), "age": 60}}
    within = m.odds_ratios(**asked)
    assert_as_in_r(as_logs(within), FROZEN["within"], 1e-6)
    assert list(within.columns[:5]) == ["term", "contrast", "school", "age", "estimate"]
    in_b = m.contrast("party + party[T.Dole]:school[T.b] + 60 * party:age")
    assert_as_in_r(in_b, {name: values[1] for name, values in FROZEN["within"].items()}, 1e-6)
    between = m.odds_ratios(**asked, differences="pairwise")
    assert_as_in_r(as_logs(between), FROZEN["between"], 1e-6)
    assert_allclose(between["p_value"], FROZEN["between"]["p.value"], rtol=1e-6)
    assert list(between["age"]) == [60] * 3


def test_latent_effects_equal_emmeans(m):
    ours = m.marginal_effects({"school": "pairwise"}, which="linpred")
    assert_as_in_r(ours, FROZEN["latent_pairs"], 1e-6)


def test_odds_ratios_of_variables_are_those_of_their_slopes():
    for fit in (
        ordreg.fit("y ~ party + age", ANES, nonparallel=True, sampling_weights="w"),
        ordreg.multinomial("y ~ party + age", ANES),
    ):
        ours = fit.odds_ratios(terms=["party", "age"])
        assert_allclose(ours.loc[:, "estimate":], fit.odds_ratios(), rtol=1e-7)
        assert list(ours["contrast"].unique()) == ["Dole / Clinton", "per unit"]
        assert list(ours["level"]) == [name.split(" @ ")[1] for name in fit.params.index[:6]]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("holm", "holm"), ("bonferroni", "bonferroni"), ("fdr_bh", "fdr"), ("fdr_by", "BY")],
)
def test_adjusted_p_values_equal_emmeans(ours, theirs):
    fit = ordreg.fit("y ~ C(educ) + age", ANES)
    table = fit.marginal_effects({"educ": "pairwise"}, which="linpred", adjust=ours)
    assert_allclose(np.sort(table["p_adjusted"]), FROZEN["adjusted"][theirs], rtol=1e-6)


def test_hazard_ratios_equal_emmeans_and_the_ratio_of_log_survivals():
    fit = ordreg.fit("y ~ party * school + age", ANES, link="cloglog")
    ours = fit.hazard_ratios(terms="party", by="school")
    assert_as_in_r(as_logs(ours).eval("estimate = -estimate"), FROZEN["hazards"], 1e-6)
    rows = {"party": ["Clinton", "Dole"], "school": "a", "age": 50}
    logs = np.log(fit.predict(pd.DataFrame(rows), "exceedance").iloc[:, 1:])
    assert_allclose(logs.iloc[1] / logs.iloc[0], ours["estimate"][0])
    assert_allclose(fit.hazard_ratios().iloc[0], ours.loc[0, "estimate":].astype(float))
    with pytest.raises(OrdregError, match=r"Use hazard_ratios\(\)"):
        fit.odds_ratios()


def test_at_the_means_equals_emmeans(m):
    assert_as_in_r(m.average_predictions("mean", which="cumprob"), FROZEN["at_means"], 1e-6)


def test_at_the_means_is_the_row_of_each_groups_mean_indicators():
    data = ANES.assign(b=1.0 * (ANES["school"] == "b"), c=1.0 * (ANES["school"] == "c"))
    by_hand = ordreg.fit("y ~ (b + c) * age + party", data, freq_weights="n")
    fit = ordreg.fit("y ~ school * age + party", data, freq_weights="n")
    ours = fit.marginal_effects("age", {"age": 30, ".": "mean"}, by="party").set_index("party")
    for party, rows in data.groupby("party", observed=True):
        means = {name: np.average(rows[name], weights=rows["n"]) for name in "bc"}
        theirs = by_hand.marginal_effects("age", {**means, "age": 30, "party": party})
        assert_allclose(ours.loc[party, ESTIMATES], theirs[ESTIMATES], rtol=1e-7)
    one = fit.average_predictions({"school": ["a", "mean"]})
    theirs = by_hand.average_predictions({"b": "mean", "c": "mean"})
    assert_allclose(one.loc[one["school"] == "mean", ESTIMATES], theirs[ESTIMATES], rtol=1e-7)


def test_a_wide_factor_at_its_mean_gives_the_mean_linear_predictor():
    fit = ordreg.fit("y ~ C(income) + age", ANES)
    assert fit._estimate.sample.rows.x.sparse is not None
    for at in ("mean", {"income": "mean"}):
        ours = fit.average_predictions(at, which="linpred")["estimate"].item()
        assert ours == pytest.approx(fit.predict(which="linpred").mean())


def test_a_dict_compares_one_column_within_the_others(m):
    at = {"party": ["Clinton", "Dole"], "age": [30, 60]}
    within = m.average_predictions(at, differences={"party": "reference"})
    assert_allclose(within[ESTIMATES], m.marginal_effects("party", {"age": [30, 60]})[ESTIMATES])
    twice = m.average_predictions(at, differences={"party": "reference", "age": "reference"})
    second = m.marginal_effects("party", {"age": [30, 60]}, differences="reference")
    assert_allclose(twice[ESTIMATES], second[ESTIMATES])
    assert twice.loc[0, ["party", "age"]].tolist() == ["Dole - Clinton", "60 - 30"]
    every = m.average_predictions(at, which="mean", differences="reference")
    assert every["age"].tolist() == ["60 - 30", "30", "60 - 30"]


def test_groups_are_compared_with_the_models_own_reference():
    fit = ordreg.fit("y ~ age * C(school, Treatment('b'))", ANES)
    table = fit.marginal_effects("age", by="school", which="linpred", differences="reference")
    assert table["school"].tolist() == ["a - b", "c - b"]
    assert_allclose(table[ESTIMATES], fit.tidy().iloc[3:5][ESTIMATES], rtol=1e-8)


SURVEY_CALLS = [
    lambda m: m.marginal_effects(["age", "school"], by="party", differences="reference"),
    lambda m: m.marginal_effects(["age", "party"], which="mean", ratios=True),
    lambda m: m.odds_ratios(terms="age"),
    lambda m: m.win_probability("party"),
]


@pytest.mark.parametrize("entry", [ordreg.fit, ordreg.multinomial])
def test_survey_errors_are_the_derivatives_in_the_clusters_weights(entry):
    data = ANES.assign(band=ANES["income"] // 5)

    def tables(weights):
        fit = entry(FORMULA, data.assign(w=weights), sampling_weights="w", cluster="band")
        return pd.concat([call(fit)[ESTIMATES] for call in SURVEY_CALLS])

    pushes = [1e-4 * data["w"] * (data["band"] == one) for one in data["band"].unique()]
    slopes = [(tables(data["w"] + h) - tables(data["w"] - h))["estimate"] / 2e-4 for h in pushes]
    errors = np.sqrt(len(slopes) * np.var(slopes, axis=0, ddof=1))
    assert_allclose(tables(data["w"])["std_error"], errors, rtol=1e-4)


def test_survey_errors_with_many_levels_are_the_derivatives_in_the_weights():
    data = ANES[:300].assign(fine=lambda d: d["popul"] + d["age"] / 100, band=lambda d: d["educ"])

    def effect(weights):
        fit = ordreg.fit("fine ~ age", data.assign(w=weights), survey=Survey("w", cluster="band"))
        return fit.marginal_effects(which="mean").iloc[0]

    pushes = [1e-4 * data["w"] * (data["band"] == one) for one in data["band"].unique()]
    slopes = [
        (effect(data["w"] + h)["estimate"] - effect(data["w"] - h)["estimate"]) / 2e-4
        for h in pushes
    ]
    error = np.sqrt(len(slopes) * np.var(slopes, ddof=1))
    assert data["fine"].nunique() > 200
    assert effect(data["w"])["std_error"] == pytest.approx(error, rel=1e-4)


def test_a_surveys_curve_with_many_levels_keeps_the_errors_of_all_its_rows():
    rng, cluster = np.random.default_rng(0), np.arange(1200) % 20
    x, z = rng.normal(size=1200), rng.normal(size=20)[cluster] + rng.normal(size=1200)
    data = {"x": x, "z": z, "y": (x + z + rng.logistic(size=1200)).round(2), "psu": cluster}
    fit = ordreg.fit("y ~ x + z", data | {"w": 1 + cluster % 3}, survey=Survey("w", cluster="psu"))
    at = {"x": [-1, 1]}
    drawn = curves([fit._estimate], "x", None, at, "mean", 0.05).table[ESTIMATES]
    exact = fit.average_predictions(at, which="mean")[ESTIMATES]
    assert not drawn.equals(exact)
    assert_allclose(drawn, exact, atol=0.01 * exact["std_error"].min())


def test_errors_from_replicates_are_near_those_of_the_survey_package():
    """R averages again under each replicate's weights, where ours are linear in the estimates."""
    psu = np.searchsorted([14, 18, 21], ANES["income"], side="right")
    replicates = {
        f"r{h}{j}": ANES["w"] * np.where(ANES["stratum"] == h, (psu != j) * 4 / 3, 1)
        for h in range(5)
        for j in range(4)
    }
    survey = Survey("w", replicates=list(replicates), method="jackknife", scale=0.75)
    fit = ordreg.fit("vote ~ school + income + selfLR", ANES.assign(**replicates), survey=survey)
    ours = fit.marginal_effects("school", which="exceedance")
    assert_allclose(ours["estimate"], FROZEN["jackknife"]["estimate"], rtol=1e-7)
    assert_allclose(ours["std_error"], FROZEN["jackknife"]["std.error"], rtol=0.02)
    assert_allclose(fit.odds_ratios(terms="school")[ESTIMATES], fit.odds_ratios()[ESTIMATES][:2])


def test_pooled_ratios_follow_rubins_rules_on_their_logs():
    p = pooled("y ~ age * school + selfLR", **DESIGN)
    asked = {"terms": {"age": "sd"}, "at": "mean", "by": "school", "differences": "pairwise"}
    for call in (
        lambda fit, **more: fit.marginal_effects(**asked, ratios=True, **more),
        lambda fit, **more: fit.odds_ratios(**asked, **more),
    ):
        each = np.array([as_logs(call(fit))[ESTIMATES] for fit in p.fits])
        between = (1 + 1 / len(each)) * each[..., 0].var(axis=0, ddof=1)
        error = np.sqrt((each[..., 1] ** 2).mean(axis=0) + between)
        ours = call(p, adjust="bonferroni")
        assert_allclose(as_logs(ours)[ESTIMATES].T, [each[..., 0].mean(axis=0), error])
        assert_allclose(ours["p_adjusted"], np.minimum(ours["p_value"] * len(ours), 1))
    gaps = p.average_predictions({"school": ["a", "c"]}, differences="reference")
    effects = p.marginal_effects({"school": ["a", "c"]})
    assert_allclose(gaps.loc[:, "estimate":], effects.loc[:, "estimate":])


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("marginal_effects", {"differences": "pairwise"}, "two or more"),
        ("marginal_effects", {"by": "school", "differences": "all"}, "Choose from 'reference'"),
        ("marginal_effects", {"by": "school", "differences": {"age": "pairwise"}}, "'school'"),
        ("marginal_effects", {"adjust": "tukey"}, "'holm'"),
        ("marginal_effects", {"terms": {"age": "pairwise"}}, "is a number"),
        ("marginal_effects", {"terms": {"school": "sd"}}, "is a factor"),
        ("marginal_effects", {"terms": {"school": "pairs"}}, "Choose from 'reference'"),
        ("marginal_effects", {"at": "median"}, "or 'mean'"),
        ("marginal_effects", {"at": {".": 0}}, "takes 'mean'"),
        ("marginal_effects", {"which": "linpred", "ratios": True}, "odds_ratios"),
        ("marginal_effects", {"ratios": "yes"}, "True or False"),
        ("average_predictions", {"ratios": True}, "needs differences="),
        ("average_predictions", {"at": {"age": range(2000)}, "differences": "pairwise"}, "limit"),
        ("odds_ratios", {"alpha": "party"}, r"terms='party'"),
        ("odds_ratios", {"terms": "age", "method": "profile"}, "slopes themselves"),
        ("hazard_ratios", {}, "without the cloglog link"),
    ],
)
def test_bad_arguments_are_refused_in_words(m, call, arguments, message):
    with pytest.raises(OrdregError, match=message):
        getattr(m, call)(**arguments)


def test_a_term_with_several_coefficients_in_a_sum_lists_them():
    m = ordreg.fit("pain ~ arm * C(visit)", ordreg.datasets.simulate_trial(60))
    with pytest.raises(ordreg.OrdregError, match=r"name one .*arm\[T.treated\]:C\(visit\)\[T.4\]"):
        m.contrast("arm + arm:visit")


def test_a_boolean_at_its_mean_is_the_shares_of_its_two_values():
    trial = ordreg.datasets.simulate_trial(60)
    frames = [trial.assign(old=trial["age"] > cut) for cut in (50, 55)]
    fits = [ordreg.fit("pain ~ arm * old", data) for data in frames]
    as_factor = ordreg.fit("pain ~ arm * C(old)", frames[0])
    plain, coded = (m.average_predictions({"old": "mean"}) for m in (fits[0], as_factor))
    assert_allclose(plain["estimate"], coded["estimate"])
    pooled = ordreg.pool(fits).average_predictions({"old": "mean"})
    assert_allclose(pooled["old"], np.mean([data["old"] for data in frames]))
