"""Continuous traits, sex limitation, siblings, moderation and pathways, beside frozen OpenMx."""

import runpy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from support import ROOT, finite_differences, reference
from twin_support import ace, common_pathway, simulate_families, wide_fit

import ordreg

FROZEN = reference("twin_families")
DATA = pd.DataFrame(FROZEN["data"])
DATA = DATA.assign(
    sex_1=np.where(DATA["zygosity"].isin(["MZF", "DZF"]), "F", "M"),
    sex_2=np.where(DATA["zygosity"].isin(["MZM", "DZM"]), "M", "F"),
)
THREE, FOUR = [-0.3, 0.8], "p + q + r + s ~ 1"


def limited(kind):
    return {"sex": "sex", "sex_limitation": kind}


# Each has its formula, the thresholds that make traits ordinal, and its options.
CASES = {
    "continuous": ("p ~ m", {}, {}),
    "information": ("score ~ 1", {}, {"information": "information"}),
    "mixed": ("p + q ~ m", {"q": THREE}, {}),
    "siblings": ("siblings ~ 1", {}, {"people": 6, "model": "ACTE"}),
    "ordinal_siblings": ("siblings ~ 1", {"siblings": THREE}, {"people": 4, "model": "ACTE"}),
    "scalar": ("limited ~ 1", {}, limited("scalar")),
    "quantitative": ("limited ~ 1", {}, limited("quantitative")),
    "qualitative": ("limited ~ 1", {}, limited("qualitative")),
    "ordinal_quantitative": ("limited ~ 1", {"limited": THREE}, limited("quantitative")),
    "ordinal_qualitative": ("limited ~ 1", {"limited": THREE}, limited("qualitative")),
    "moderated": ("moderated ~ 1", {}, {"moderator": "m"}),
    "ordinal_moderated": ("moderated ~ 1", {"moderated": THREE}, {"moderator": "m"}),
    "binary_moderated": ("moderated ~ 1", {"moderated": [0.2]}, {"moderator": "m"}),
    "correlated": (FOUR, {}, {}),
    "common": (FOUR, {}, {"structure": "common"}),
    "independent": (FOUR, {}, {"structure": "independent"}),
    "dwls": ("r + s ~ 1", dict.fromkeys("rs", THREE), {"estimator": "dwls"}),
    "three_ordinal": ("p + r + s ~ 1", {name: [0] for name in "prs"}, {}),
}
ROUGH = {"ordinal_siblings": 3e-3}  # OpenMx integrates numerically there


def refit(case, data=DATA, **more):
    formula, cuts, options = CASES[case]
    data = data.copy()
    for name, own in cuts.items():
        for column in data.filter(regex=f"^{name}_"):
            codes = np.searchsorted(own, data[column].astype(float), side="right")
            data[column] = np.where(data[column].isna(), np.nan, codes)
    continuous = [name for name in formula.split(" ~")[0].split(" + ") if name not in cuts]
    return wide_fit(formula, data, continuous=continuous, **options | more)


fitted = cache(refit)


@pytest.mark.parametrize("case", [case for case in CASES if case != "three_ordinal"])
def test_openmx(case):
    m, frozen = fitted(case), FROZEN[case]
    table = m.components[m.components.index.get_level_values(-1).isin(["A", "C"])]
    tolerance = 5e-3 if case == "dwls" else ROUGH.get(case, 2e-4)  # OpenMx weights otherwise
    assert_allclose(table["estimate"], np.ravel(frozen["shares"]), atol=tolerance)
    assert m.n_params == frozen["n_params"]
    if case != "dwls":
        assert -2 * m.llf == pytest.approx(frozen["minus2ll"], abs=10 * ROUGH.get(case, 1e-5))
    if case not in ROUGH and not m.boundary:  # OpenMx's errors take a path on its bound as free
        rtol = 0.07 if case == "dwls" else 0.02
        assert_allclose(table["std_error"], np.ravel(frozen["errors"]), rtol=rtol)


def test_three_ordinal_traits_have_openmxs_likelihood_and_a_higher_maximum():
    estimate, frozen = fitted("three_ordinal")._estimate, FROZEN["three_ordinal"]
    likelihood = estimate.models.likelihood(estimate.spec)
    structure = likelihood.structure
    matrices = structure.spread(np.array(frozen["components"])[..., None])[..., 0]
    point = np.concatenate([structure.nearest(matrices), frozen["thresholds"]])
    assert -2 * likelihood.value(point) == pytest.approx(frozen["minus2ll"], abs=0.1)
    gradient = likelihood.sums(estimate.fit.point, 1, 1021)[1]
    assert gradient @ estimate.fit.covariance @ gradient < 0.01


def test_what_else_openmx_reports():
    assert_allclose(
        fitted("correlated").correlation_matrix(), FROZEN["correlated"]["rA"], atol=1e-3
    )
    r = fitted("qualitative").params["genetic correlation"]
    assert r == pytest.approx(FROZEN["qualitative"]["params"]["top.rg[1,1]"], abs=1e-3)
    m, frozen = fitted("moderated"), FROZEN["moderated"]
    paths = [[m.params[f"{kind}: {letter}"] for letter in "ACE"] for kind in ("path", "m")]
    assert_allclose(paths, frozen["paths"], atol=1e-4)
    at_two = (np.array([1, 2]) @ frozen["paths"]) ** 2
    assert_allclose(m.components_at(2, standardized=False)["estimate"], at_two, atol=1e-3)
    assert_allclose(m.components_at([-1, 2]).loc[2, "estimate"], at_two / at_two.sum(), atol=1e-3)
    slopes = [frozen["params"][f"{x}_on_moderated"] for x in ("m", "other", "m_dz", "other_dz")]
    assert_allclose(m.slopes, slopes, atol=1e-4)
    m, frozen = fitted("continuous"), FROZEN["continuous"]["params"]
    assert_allclose([*m.slopes, *m.means], [frozen["m_on_p"], frozen["mean_p_1"]], atol=1e-5)
    assert m.variances.loc["A", "estimate"] == pytest.approx(frozen["top.A[1,1]"], abs=1e-4)
    m, frozen = fitted("common"), FROZEN["common"]["params"]
    assert m.params["factor", "A"] == pytest.approx(frozen["top.f[1,1]"] ** 2, abs=1e-4)
    loading = frozen["top.l[2,1]"] / frozen["top.V[2,1]"] ** 0.5
    assert m.params["q", "loading"] == pytest.approx(loading, abs=1e-4)


def test_each_label_has_its_correlation_and_its_place_in_the_saturated_model():
    m, frozen = wide_fit("limited ~ 1", DATA, continuous=True), FROZEN["saturated"]
    assert m.correlations["estimate"].to_dict() == pytest.approx(frozen["correlations"], abs=1e-5)
    assert -2 * m.compare().loc["saturated", "llf"] == pytest.approx(frozen["minus2ll"], abs=1e-4)
    assert m.compare().loc["saturated", "n_params"] == 25


def test_profile_limits_of_a_genetic_correlation_lower_the_likelihood_by_the_quantile():
    data = simulate_families(2000, common_pathway([0.7, 0.6]))
    m = wide_fit("y0 + y1 ~ 1", data, "AE", continuous=True)
    likelihood, top = m._estimate.models.likelihood(m._estimate.spec), m._estimate.fit
    for r in m.conf_int(method="profile", cross_trait="A").loc["A"]:

        def loss(x, r=r):
            return top.value - likelihood.value(np.insert(x, 1, r * np.sqrt(x[0] * x[1])))

        bounds = [(x - 0.08, x + 0.08) for x in np.delete(top.point, 1)]
        best = optimize.minimize(loss, np.delete(top.point, 1), bounds=bounds)
        assert 2 * best.fun == pytest.approx(stats.chi2.isf(0.05, 1), abs=0.01)


def test_ladders_test_each_model_against_the_right_one():
    table = fitted("quantitative").compare()
    rungs = ["qualitative", "quantitative", "scalar"]
    assert table.index[:5].tolist() == ["saturated", *rungs, "no sex differences"]
    assert_allclose(-2 * table.loc[rungs, "llf"], [FROZEN[k]["minus2ll"] for k in rungs], atol=1e-4)
    assert table["df"].iloc[2:5].tolist() == [1, 2, 1]
    row = ordreg.compare(fitted("quantitative"), fitted("qualitative")).iloc[1]
    assert row["p_value"] == pytest.approx(table.loc["quantitative", "p_value"], rel=1e-4)
    table = fitted("moderated").compare()
    assert table.loc[["A not moderated", "no moderation"], "df"].tolist() == [1, 3]
    assert fitted("binary_moderated").compare().loc["no moderation", "df"] == 2
    table = ordreg.compare(*map(fitted, ("common", "independent", "correlated")))
    assert table["df"].iloc[1:].tolist() == [6, 6]
    m = refit("siblings", model="ACE")
    test = m.twin_environment_test()
    assert (test.statistic, test.df) == (pytest.approx(2 * (fitted("siblings").llf - m.llf)), 1)
    assert m.compare().loc["ACE", "statistic"] == pytest.approx(test.statistic)


@pytest.mark.parametrize(
    "case", ["scalar", "ordinal_qualitative", "binary_moderated", "common", "independent", "dwls"]
)
def test_derivatives(case):
    estimate = fitted(case)._estimate
    objective, point = estimate.models.likelihood(estimate.spec), 0.95 * estimate.fit.point + 0.01
    if case == "dwls":
        fit = refit("common", estimator="dwls")._estimate.fit
        objective, point = fit.least_squares.discrepancy, fit.point
    way = np.cos(np.arange(len(point)))

    def along(step):
        there = objective.evaluate(point + step * way)
        return np.append(there.value, there.gradient)

    here, slopes = objective.evaluate(point), finite_differences(along, np.zeros(1))[:, 0]
    assert here.gradient @ way == pytest.approx(slopes[0], rel=1e-6, abs=1e-4)
    assert_allclose(-here.information.corner @ way, slopes[1:], rtol=1e-5, atol=1e-3)


@pytest.mark.parametrize("case", ["mixed", "ordinal_qualitative", "moderated", "common", "dwls"])
def test_designs_and_repeats(case):
    """Sampling weights give the estimates of repeats, and robust errors lie near the usual ones."""
    data = DATA.assign(n=1 + DATA.index % 7 % 2)
    repeated = refit(case, data.loc[data.index.repeat(data["n"])].sample(frac=1, random_state=0))
    assert_allclose(refit(case, data, freq_weights="n").tidy(), repeated.tidy(), atol=1e-4)
    weighted = refit(case, data, sampling_weights="n")
    ours, theirs = (
        m.components_at(1)["estimate"] if case == "moderated" else m.params
        for m in (weighted, repeated)
    )
    assert_allclose(ours, theirs, atol=5e-3 if case == "dwls" else 1e-4)
    robust, plain = refit(case, robust=True), fitted(case)
    assert_allclose(robust.components["std_error"], plain.components["std_error"], rtol=0.3)
    assert robust.compare()["p_value"].iloc[-1] < 1e-6
    assert "twin model" in str(robust)


def test_wald_tests_of_paths_are_near_likelihood_ratios():
    data = simulate_families(3000, ace(0.4, 0.3), 1, rg=0.5)
    options = {"continuous": True, **limited("qualitative")}
    ratio, wald = (wide_fit("y ~ 1", data, robust=r, **options).compare() for r in (False, True))
    row = wald.loc["quantitative"]
    assert row["statistic"] == pytest.approx(ratio.loc["quantitative", "statistic"], rel=0.2)
    assert wald["df"].iloc[1:4].tolist() == [1, 2, 1]


def test_units_and_origins_do_not_matter():
    names = ["moderated_1", "moderated_2", "m_1", "m_2"]
    moved = DATA.assign(**{k: 1e4 + 50 * DATA[k] * (1 if k[1] == "_" else -2) for k in names})
    ours, theirs = fitted("moderated"), refit("moderated", moved)
    assert_allclose(theirs.components_at(1e4 + 50), ours.components_at(1), atol=1e-5)
    assert_allclose(theirs.variances["estimate"], 1e4 * ours.variances["estimate"], rtol=1e-5)
    assert theirs.params["m: A"] == pytest.approx(2 * ours.params["m: A"], rel=1e-5)
    assert theirs.llf == pytest.approx(ours.llf - 1000 * np.log(100))


def test_a_component_that_both_sexes_lack_is_on_its_bound():
    data = simulate_families(1500, {"A": 0.8, "E": 0.6}, 0, cuts=[[0.3]])
    unrelated = data["zygosity"].str.startswith("D") & (data.index % 7 < 3)
    data.loc[unrelated, "y_2"] = np.roll(data.loc[unrelated, "y_2"], 1)
    m, ae = (wide_fit("y ~ 1", data, model, **limited("qualitative")) for model in ("ACE", "AE"))
    assert m.boundary
    assert m.llf == pytest.approx(ae.llf, abs=1e-6)
    c = m.components.xs("C", level=1)
    assert (c[["estimate", "conf_low"]] == 0).all(axis=None)
    assert c["conf_high"].between(0.02, 0.4).all()


def test_a_moderator_that_differs_in_one_pair_counts_as_shared():
    data = DATA.assign(m_2=DATA["m_1"] + 0.1 * (DATA.index == 0))
    assert refit("binary_moderated", data).slopes.index.tolist() == ["m"]


def test_pooling():
    random, gaps = np.random.default_rng(0), DATA.index % 9 == 0
    sets = [DATA.assign(m_1=DATA["m_1"] + gaps * random.normal(size=len(DATA))) for _ in range(2)]
    fits = [refit("moderated", data) for data in sets]
    mean = sum(fit.components_at(1)["estimate"] for fit in fits) / 2
    assert_allclose(ordreg.pool(fits).components_at(1)["estimate"], mean)
    options = {"continuous": True, **limited("qualitative")}
    pooled = ordreg.pool(wide_fit("limited ~ m", data, **options) for data in sets)
    assert pooled.components.loc["F", "estimate"].sum() == pytest.approx(1)
    assert pooled.wald_test("F: A = M: A").df == 1


def test_twenty_traits_by_least_squares():
    loadings = np.linspace(0.8, 0.5, 20)
    data = simulate_families(2000, common_pathway(loadings), cuts=[[0, 1]] * 20)
    m = wide_fit(" + ".join(f"y{t}" for t in range(20)) + " ~ 1", data, structure="common")
    table = m.tidy().xs("loading", level=1)
    assert (abs(table["estimate"] - loadings) < 3.5 * table["std_error"]).all()
    assert np.isnan([m.llf, m.aic]).all()
    assert m.cross_trait.loc["A"].shape[0] == 190


def test_least_squares_with_covariates_is_near_full_information():
    formula, options = "p + q + r ~ m + age", {"continuous": True, "sex": "sex"}
    data = DATA.assign(age=DATA.index % 11)
    full, least = (wide_fit(formula, data, estimator=e, **options).tidy() for e in ("fiml", "dwls"))
    assert (abs(least["estimate"] - full["estimate"]) < 2 * least["std_error"]).all()


def test_plots():
    m = fitted("moderated")
    lines = m.plot(labels={"m": "Income"}).lines
    x, y = lines[0].get_data()
    assert lines[0].axes.get_xlabel() == "Income"
    assert y[0] == pytest.approx(m.components_at(x[0])["estimate"].iloc[0])
    m = fitted("common")
    texts = [text.get_text() for text in m.path_diagram().texts]
    assert f"{m.params['q', 'loading']:.2f}" in texts
    assert f"{m.params['factor', 'A'] ** 0.5:.2f}" in texts
    assert [tick.get_text() for tick in m.plot().get_yticklabels()] == list("pqrs")
    m = fitted("mixed")
    texts = [text.get_text() for text in m.path_diagram().texts]
    assert f"{m.cross_trait.loc['A', 'estimate']:.2f}" in texts


def test_known_errors_remove_a_false_interaction():
    study = runpy.run_path(str(ROOT / "validation" / "twin_families.py"))
    data, found = study["scored"](0, 2000), study["_finds_moderation"]
    assert found("sum ~ m", data, "m", continuous=True)
    assert not found("score ~ m", data, "m", continuous=True, information="information")


def test_moderated_intervals_stay_wide_where_a_path_nears_zero():
    paths = {"A": lambda _, m: 0.65 + 0.15 * m, "C": lambda _, m: 0.5 - 0.25 * m, "E": 0.55}
    m = wide_fit("y ~ 1", simulate_families(1000, paths), moderator="m", continuous=True)
    mean = m._estimate.sample.moderator.reference
    zero = -m.params["path: C"] / m.params["m: C"]
    path = m.contrast(lambda p: p["path: C"] + zero * p["m: C"]).iloc[0]
    c = m.components_at(mean + zero, standardized=False).iloc[1]
    assert c["conf_low"] == 0
    assert c["conf_high"] == pytest.approx(path["conf_high"] ** 2, rel=0.01)
    assert_allclose(m.components_at(mean).iloc[:, 4:], m.conf_int(), atol=1e-9)
    assert_allclose(m.tidy().iloc[:3, 4:], m.conf_int(), atol=1e-9)
    assert_allclose(m.conf_int(), m.conf_int(method="profile"), atol=0.03)
