"""`pool` with every kind of fit, its refusals, and its printed and drawn output."""

import pickle
from dataclasses import FrozenInstanceError
from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pool_support import DESIGN, FORMULA, fits, imputations, pooled

import ordreg
from ordreg import DataError, OrdregError, OrdregWarning
from ordreg.pooling import pool

SHORT = "y ~ income + school"
ITEMS = ["y", "school", "income"]


def twin_sets(n=500, **options):
    data, rng = ordreg.datasets.simulate_twins(n, **options), np.random.default_rng(0)
    return [data.assign(age=data["age"] + 4 * rng.standard_normal(len(data))) for _ in range(3)]


def twin(formula, data, **options):
    return ordreg.twin(formula, data, pair="pair", zygosity="zygosity", **options)


def ordered(data):
    return data.assign(school=data["school"].cat.as_ordered())


def with_replicates(data):
    return data.assign(**{f"r{k}": data["w"] * (data["stratum"] != k) * 15 / 14 for k in range(15)})


JACKKNIFE = ordreg.Survey("w", replicates=[f"r{k}" for k in range(15)], method="jackknife")
REGRESSIONS = {
    "ordinal": lambda d: ordreg.fit(SHORT, d),
    "probit": lambda d: ordreg.fit(SHORT, d, link="probit"),
    "nonparallel": lambda d: ordreg.fit(SHORT, d, nonparallel="school"),
    "scale": lambda d: ordreg.fit(SHORT, d, scale="income"),
    "firth": lambda d: ordreg.fit(SHORT, d, method="firth"),
    "survey": lambda d: ordreg.fit(SHORT, d, **DESIGN),
    "few clusters": lambda d: ordreg.fit(SHORT, d, cluster="stratum"),
    "replicates": lambda d: ordreg.fit(SHORT, with_replicates(d), survey=JACKKNIFE),
    "robust": lambda d: ordreg.fit(SHORT, d, robust=True),
    "multinomial": lambda d: ordreg.multinomial(SHORT, d),
    "mixed": lambda d: ordreg.fit(SHORT + " + (1 | ClinLR)", d),
}
OTHERS = {
    "polychoric": lambda d: ordreg.polychoric(d["y"], ordered(d)["school"]),
    "polyserial": lambda d: ordreg.polyserial(d["income"], d["y"]),
    "matrix": lambda d: ordreg.correlations(ordered(d)[ITEMS]),
    "fiml": lambda d: ordreg.correlations(ordered(d)[ITEMS[:2]], method="fiml"),
}
TWINS = {
    "twin": lambda d: twin("smoking ~ age", d),
    "bounded": lambda d: twin("smoking ~ age", d, bounded=True),
    "two traits": lambda d: twin("smoking + drinking ~ age", d),
}
KINDS = REGRESSIONS | OTHERS | TWINS


@cache
def of_kind(kind):
    return pool(map(KINDS[kind], twin_sets() if kind in TWINS else imputations()[:3]))


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_has_the_shared_interface(kind):
    p = of_kind(kind)
    tidy, name = p.tidy(), p._parameters.names[0]
    assert tidy.index.equals(p.fits[0].params.index)
    assert list(tidy.columns[-2:]) == ["df", "missing_information"]
    assert tidy["missing_information"].between(0, 1).all()
    assert_allclose(np.sqrt(np.diag(p.cov_params())), p.bse)
    assert_allclose(p.contrast(f"`{name}`").iloc[0], tidy.iloc[0])
    if kind != "bounded":  # whose table has one-sided tests
        assert p.wald_test(f"`{name}` = 0").pvalue == pytest.approx(tidy["p_value"].iloc[0])
    assert "pooled over 3 imputations" in repr(p) and "5%" in repr(p.summary(0.1))
    assert all("missing" in text for text in (p.as_html(), p.as_latex(), p.as_markdown()))
    assert repr(pickle.loads(pickle.dumps(p))) == repr(p)
    with pytest.raises(FrozenInstanceError):
        p.anything = 1
    tidy.iloc[:] = 0
    assert p.tidy()["std_error"].all()
    with pytest.raises(OrdregError, match="no likelihood"):
        _ = p.aic


@pytest.mark.parametrize("kind", REGRESSIONS)
def test_every_regression_predicts_and_draws(kind):
    p = of_kind(kind)
    assert_allclose(p.predict().sum(axis=1), 1)
    assert p.anova()["p_value"].between(0, 1).all()
    each = p.average_predictions({"school": ["a", "c"]})["estimate"].to_numpy().reshape(2, -1)
    assert_allclose(p.marginal_effects({"school": ["a", "c"]})["estimate"], each[1] - each[0])
    assert p.plot.coefficients().get_yticklabels()
    legend = p.plot.effects("income", by="school").get_legend()
    assert (legend.get_title().get_text(), legend.texts[0].get_text()) == ("school", "a")
    assert len(p.plot.comparison("income").axes) == len(p.levels)
    assert f"{p.params.iloc[0]:.3f}" in str(ordreg.table(p, digits=3))
    assert p.plot.probabilities("school").get_xlabel() == "school"
    if kind in ("scale", "multinomial", "mixed"):
        with pytest.raises(OrdregError, match="brant"):
            p.brant()
    else:
        assert "F(" in repr(p.brant()) and p.brant().plot().axes


def test_a_long_run_of_thresholds_is_shortened():
    text = repr(pooled("age ~ income"))
    assert text.index("21|22") < text.index("... 64 more") < text.index("87|88")


def test_bands_are_the_pooled_averages():
    p, at = pooled(**DESIGN), {"income": [5, 20], "selfLR": "mean"}
    table = p.plot._curves("income", None, at, "mean", 0.05, None).table
    bands = table[["estimate", "conf_low", "conf_high"]]
    table = p.average_predictions(at, which="mean")
    assert_allclose(bands, table[["estimate", "conf_low", "conf_high"]])
    every = pd.concat(imputations())
    assert_allclose(table["selfLR"], np.average(every["selfLR"], weights=every["w"]))


def test_mixed_fits_take_conditional():
    p = of_kind("mixed")
    expected = sum(m.predict(conditional=True) for m in p.fits) / 3
    assert_allclose(p.predict(conditional=True), expected)
    typical = p.marginal_effects("income", conditional="typical")["estimate"]
    assert not np.allclose(typical, p.marginal_effects("income")["estimate"])
    with pytest.raises(OrdregError, match="random intercept"):
        pooled().predict(conditional=True)
    assert not hasattr(pooled(), "random_sd")


def test_new_rows_keep_their_index_and_gaps():
    new = pd.DataFrame({"income": [3, np.nan], "school": "a"}, index=["u", "v"])
    p = of_kind("ordinal")
    for which in ("class", "median", "mean"):
        assert p.predict(new, which).isna().to_dict() == {"u": False, "v": True}
    assert p.predict_interval(new, "mean")["conf_low"].isna().tolist() == [False, True]


def test_fits_to_dask_frames_pool():
    dask = pytest.importorskip("dask.dataframe")
    p = pool(ordreg.fit(SHORT, dask.from_pandas(d, npartitions=2)) for d in imputations()[:3])
    assert_allclose(p.tidy(), of_kind("ordinal").tidy(), rtol=1e-4)
    assert_allclose(p.anova()["statistic"], of_kind("ordinal").anova()["statistic"], rtol=1e-5)
    assert "pooled" in repr(p)


def test_a_matrix_agrees_with_its_pairs():
    p = of_kind("matrix")
    pair = pool(
        ordreg.polychoric(d["y"], ordered(d)["school"], method="two-step")
        for d in imputations()[:3]
    )
    assert p.matrix.loc["school", "y"] == pytest.approx(pair.rho, abs=1e-6)
    assert_allclose(p.nearest_positive_definite(), p.matrix, atol=1e-9)
    assert p.se.loc["y", "school"] == p.bse["y ~~ school"] and p.plot().images
    z = np.arctanh([m.params.iloc[:2] for m in p.fits]) @ [1, -1]
    rates = [[1, -1, 0] / (1 - m.params**2) for m in p.fits]
    within = np.mean([g @ m.cov_params() @ g for g, m in zip(rates, p.fits, strict=True)])
    test = p.wald_test("y ~~ school = y ~~ income")
    assert test.statistic == pytest.approx(z.mean() ** 2 / (within + 4 / 3 * z.var(ddof=1)))


def test_a_correlation_of_complete_columns_keeps_its_scale_in_a_contrast():
    p = pool(ordreg.correlations(d[["y", "age", "income"]]) for d in imputations()[:2])
    assert_allclose(p.contrast("y ~~ age").iloc[0], p.tidy().loc["y ~~ age"])
    assert p.tidy().loc["y ~~ age", "missing_information"] == 0


def test_twin_shares_sum_to_one():
    p = of_kind("twin")
    assert p.components["estimate"].sum() == pytest.approx(1)
    z = np.arctanh([m.correlations["estimate"] for m in p.fits]).mean(axis=0)
    assert_allclose(p.correlations["estimate"], np.tanh(z))
    two = of_kind("two traits")
    assert list(two.cross_trait.index) == list("ACE") and two.plot() and p.plot()
    assert two.components.index.names == ["trait", "component"]


def test_shares_on_a_bound_keep_an_interval_but_have_no_test():
    p = pool(twin("smoking ~ age", d, bounded=True) for d in twin_sets(a=0.7, c=0, seed=4))
    assert any(m.boundary for m in p.fits) and "boundary" in repr(p)
    assert p.components.loc["C", "conf_low"] == 0 and p.components["p_value"].isna().all()
    with pytest.raises(OrdregError, match="Read their intervals"):
        p.wald_test("C = 0")


def test_a_correlation_at_one_has_no_pooled_error():
    p = pool(ordreg.polychoric_table([[30 - k, k], [8, 20]]) for k in (0, 2, 3))
    assert p.rho == pytest.approx(np.mean([m.rho for m in p.fits])) and np.isnan(p.se)
    assert "no pooled standard error for 'rho'" in repr(p)


def test_a_deviation_of_zero_leaves_the_slopes_their_errors():
    p = pooled(SHORT + " + (1 | psu)")
    assert min(m.random_sd for m in p.fits) == 0
    assert p.bse.isna().tolist() == [False] * 3 + [True] + [False] * 3
    assert p.anova()["p_value"].notna().all() and "1 | psu" in repr(p)
    assert np.isnan(p.random_intercept()["conf_low"]).all()


def test_brant_leaves_out_a_slope_that_any_imputation_separates():
    sets = imputations()
    rare = (sets[0]["age"] > 80) & (sets[0]["y"] < 4)
    each = [
        d.assign(rare=rare | (d.index == d["y"].idxmax()) & (i > 0)) for i, d in enumerate(sets)
    ]
    test = pool(ordreg.fit("y ~ income + rare", d) for d in each).brant()
    assert test.table["df"].tolist() == [2, 1] and "at 3|4" in test.note
    assert test.cutpoints["estimate"].isna().sum() == 1


def test_imputed_values_may_define_a_subpopulation():
    sets = [d.assign(poor=d["income"] < 15) for d in imputations()]
    p = pool(ordreg.fit("y ~ age", d, subpop="poor", **DESIGN) for d in sets)
    assert len({m.nobs for m in p.fits}) > 1 and p.df_design == 30
    assert "depending on the imputation" in " ".join(p.notes) and "poor" in repr(p)
    assert p.marginal_effects()["df"].between(1, 30).all()


def test_correlations_and_twins_pool_under_a_design():
    sets = [ordered(d).assign(poor=d["income"] < 15) for d in imputations()[:3]]
    p = pool(
        ordreg.correlations(d[[*ITEMS, *DESIGN.values(), "poor"]], subpop="poor", **DESIGN)
        for d in sets
    )
    assert p.tidy()["df"].between(0, 30).all() and "poor" in repr(p) and "30 df" in repr(p)
    assert p.wald_test("y ~~ school = 0, y ~~ income = 0").df_denom < 29
    with pytest.raises(DataError, match="observations"):
        pool(ordreg.polyserial(d["age"], d["y"], robust=True) for d in (sets[0], sets[1][5:]))
    villages = [d.assign(village=d["pair"] % 60) for d in twin_sets()]
    p = pool(twin("smoking ~ age", d, cluster="village") for d in villages)
    assert p.df_design == 59 and (p.components["df"] < 59).all()
    assert (p.correlations["df"] < 59).all()


def test_few_clusters_keep_their_own_df():
    m = fits(SHORT, cluster="stratum")[0]
    with pytest.warns(OrdregWarning, match="same estimates"):
        p = pool([m, m])
    for call in (lambda r: r.tidy(), lambda r: r.marginal_effects(), lambda r: r.brant().cutpoints):
        df = call(m)["df"]
        assert_allclose(call(p)["df"], df * (df + 1) / (df + 3))
    for call in (lambda r: r.anova(), lambda r: r.brant().table):
        df = call(m)["df_denom"] + call(m)["df"] - 1
        assert_allclose(call(p)["statistic"], call(m)["statistic"])
        assert_allclose(call(p)["df_denom"], call(m)["df_denom"] * (df + 1) / (df + 3))


def test_too_few_clusters_give_no_joint_test():
    p = pooled(cluster="psu")
    assert np.isnan(p.brant().pvalue) and "too few clusters" in p.brant().note
    assert "too few clusters" in p.wald_test("age, income, selfLR").note


@pytest.mark.parametrize(
    ("other", "message"),
    [
        (lambda d: ordreg.fit("y ~ income", d), "only fit 1 has 'age'"),
        (lambda d: ordreg.fit("y ~ income + age + selfLR + school", d), "another order"),
        (lambda d: ordreg.fit(FORMULA, d, link="probit"), "model.*probit"),
        (lambda d: ordreg.fit(FORMULA, d, method="firth"), "model"),
        (lambda d: ordreg.fit(FORMULA, d[d["y"] < 4]), "levels: only fit 1 has 4"),
        (lambda d: ordreg.fit(FORMULA, d, levels=[4, 3, 2, 1]), "levels"),
        (lambda d: ordreg.fit(FORMULA, d[1:]), "observations: 944 and 943"),
        (lambda d: ordreg.fit(FORMULA, d, sampling_weights="w"), "survey design"),
        (lambda d: ordreg.fit(FORMULA, d, robust=True), "design"),
        (lambda d: ordreg.fit(FORMULA, d, offset="w"), "offset="),
        (lambda d: ordreg.fit(FORMULA, d, scores=[0, 1, 2, 9]), "scores"),
        (lambda d: ordreg.multinomial(FORMULA, d), "different kinds"),
        (lambda d: ordreg.polychoric(d["y"], d["selfLR"]), "different kinds"),
        (lambda d: d, "item 2 is of type DataFrame"),
        (lambda d: pooled(), "item 2 is of type PooledFit"),
    ],
)
def test_regressions_that_do_not_match_are_refused(other, message):
    with pytest.raises(OrdregError, match=message):
        pool([fits()[0], other(imputations()[1])])


def test_other_fits_that_do_not_match_are_refused():
    d, t = imputations()[0], twin_sets()[0]
    pairs = {
        "variables": [ordreg.polychoric(d["y"], d[x]) for x in ("selfLR", "ClinLR")],
        "method": [ordreg.polychoric(d["y"], d["selfLR"], method=m) for m in ("ml", "two-step")],
        "observations": [ordreg.polyserial(x["age"], x["y"]) for x in (d, d[5:])],
        "columns": [ordreg.correlations(d[["y", x]]) for x in ("age", "income")],
        "model": [twin("smoking ~ 1", t, model=model) for model in ("ACE", "AE")],
        "traits": [twin(f"{trait} ~ 1", t) for trait in ("smoking", "drinking")],
    }
    for aspect, pair in pairs.items():
        with pytest.raises(DataError, match=f"differ in their.* {aspect}"):
            pool(pair)


def test_bad_input():
    for given in (fits()[0], imputations()[0], "fits", None):
        with pytest.raises(OrdregError, match="list of fits"):
            pool(given)
    for given in ([], fits()[:1]):
        with pytest.raises(OrdregError, match="two or more"):
            pool(given)
    for df in (0, -1, np.nan, "30", True):
        with pytest.raises(OrdregError, match="positive number"):
            pool(fits(), df_complete=df)
    p = pool(dict(enumerate(fits())))
    calls = {
        "no likelihood": lambda: p.anova("lr"),
        "only method='wald'": lambda: p.conf_int(method="profile"),
        "each of .fits": lambda: p.residuals(),
        "any of .fits": lambda: p.plot.calibration(),
        "Unknown parameter": lambda: p.wald_test("wealth = 0"),
        "Unknown variable": lambda: p.marginal_effects(at={"wealth": "mean"}),
        "Unknown kind": lambda: p.predict(which="odds"),
        "alpha": lambda: p.tidy(5),
        "probit": lambda: of_kind("probit").odds_ratios(),
    }
    for message, call in calls.items():
        with pytest.raises(OrdregError, match=message):
            call()


def test_rows_that_differ_between_imputations_are_refused():
    sets = [d.assign(batch=i).set_axis(d.index + 1000 * i) for i, d in enumerate(imputations())]
    p = pool(ordreg.fit(SHORT, d) for d in sets)
    with pytest.raises(DataError, match="Only one has the row for batch = 0"):
        p.average_predictions(by="batch")
    with pytest.raises(DataError, match="same index"):
        p.predict()


def test_transforms_that_learn_from_imputed_values_are_named():
    with pytest.warns(OrdregWarning, match=r"knots or the basis of 'poly\(income, 2\)'"):
        pooled("y ~ poly(income, 2)")
    assert "'center(income)'" in repr(pooled("y ~ center(income)").notes)
    fixed = "y ~ rcs(income, [5, 14, 22]) + ns(age, 3) + poly(selfLR, 2, raw=True)"
    assert not any("knots" in note or "centre" in note for note in pooled(fixed).notes)
