"""Latent models under sampling designs, held to R's survey, to refits and to repeated rows."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import reference

import ordreg
from ordreg import DataError, OrdregError, Survey
from ordreg.pooling import pool

FROZEN = reference("latent_surveys")
STRAT, ONE, TWO = (pd.DataFrame(FROZEN["data"][name]) for name in ("strat", "one", "two"))
DESIGNS = {
    "strat": (STRAT, lambda c: {"survey": Survey(c("pw"), c("stype"), fpc=c("fpc"))}),
    "one": (ONE, lambda c: {"survey": Survey(c("pw"), cluster=c("dnum"), fpc=c("fpc"))}),
    "two": (TWO, lambda c: {"survey": staged(c)}),
    "subpop": (TWO, lambda c: {"survey": staged(c), "subpop": c("large")}),
    "jackknife": (
        ONE.assign(**{f"r{d}": ONE["pw"] * (ONE["dnum"] != d) * 15 / 14 for d in set(ONE["dnum"])}),
        lambda c: {
            "survey": Survey(
                c("pw"), replicates=[c(f"r{d}") for d in set(ONE["dnum"])], method="jackknife"
            )
        },
    ),
}


def staged(c):
    return Survey(c("pw"), cluster=[c("dnum"), c("snum")], fpc=[c("fpc1"), c("fpc2")])


def simulated(n=600, seed=0):
    """Items that are not normal, with gaps; 12 clusters `g` and weights `w`."""
    rng = np.random.default_rng(seed)
    g = np.arange(n) % 12
    z = rng.standard_t(7, (n, 7)) + rng.standard_t(7, (n, 1)) + 0.4 * rng.normal(size=(12, 7))[g]
    data = pd.DataFrame(np.digitize(z[:, :5], [-0.6, 0.8]), columns=list("abcde"))
    data = data.assign(u=z[:, 5], v=z[:, 6]).mask(rng.random((n, 7)) < 0.1)
    return data.assign(g=g, w=rng.integers(1, 4, n), part=g < 8)


def simulated_twins():
    twins = ordreg.datasets.simulate_twins(600, seed=3)
    pair = twins["pair"]
    return twins.assign(g=pair // 2 % 12, w=1 + pair % 7 % 3, part=pair // 2 % 12 < 8).iloc[:-1]


ITEMS, TWINS = simulated(), simulated_twins()


def of_pair(function, x, y, **fixed):
    def call(data, **options):
        columns = {k: data[v] if k != "robust" else v for k, v in options.items()}
        return function(data[x], data[y], **fixed, **columns)

    return call, ITEMS


def of_matrix(names, method):
    def call(data, **options):
        roles = [v for k, v in options.items() if k != "robust"]
        return ordreg.correlations(data[[*names, *roles]], method=method, **options)

    return call, ITEMS


def twin(data, formula="smoking ~ age", **options):
    return ordreg.twin(formula, data, "pair", "zygosity", **options)


KINDS = {
    "polychoric": of_pair(ordreg.polychoric, "a", "b"),
    "equal": of_pair(ordreg.polychoric, "a", "b", equal_thresholds=True),
    "fixed": of_pair(ordreg.polychoric, "a", "b", method="two-step", thresholds=[-0.4, 0.5]),
    "two-step": of_pair(ordreg.polychoric, "a", "b", method="two-step"),
    "two-step equal": of_pair(
        ordreg.polychoric, "a", "b", method="two-step", equal_thresholds=True
    ),
    "polyserial": of_pair(ordreg.polyserial, "u", "a"),
    "two-step polyserial": of_pair(ordreg.polyserial, "u", "a", method="two-step"),
    "pairwise": of_matrix("auvb", "pairwise"),
    "fiml": of_matrix("auvb", "fiml"),
    "twin": (twin, TWINS),
    "two traits": (lambda data, **o: twin(data, "smoking + drinking ~ 1", **o), TWINS),
}
each_kind = pytest.mark.parametrize(("call", "data"), KINDS.values(), ids=KINDS)


@pytest.mark.parametrize("name", DESIGNS)
def test_errors_match_survey(name):
    (data, options), frozen = DESIGNS[name], FROZEN[name]
    for method in ("ml", "two-step"):
        fit = ordreg.polychoric(data["high"], data["poor"], method, **options(data.get))
        assert_allclose(fit.params, frozen["tetrachoric"]["params"], atol=1e-6)
        assert_allclose(fit.bse, frozen["tetrachoric"]["bse"], rtol=1e-5)
    roles = []
    named = options(lambda column: roles.append(column) or column)
    for method in ("pairwise", "fiml"):
        for pair, kind in ((["high", "poor"], "tetrachoric"), (["meals", "ell"], "pearson")):
            m = ordreg.correlations(data[pair + roles], kind != "pearson", method, **named)
            assert_allclose(m.params, np.ravel(frozen[kind]["params"])[0], atol=1e-6)
            assert_allclose(m.bse, np.ravel(frozen[kind]["bse"])[0], rtol=1e-5)
            assert m.df_design == fit.df_design
    assert name == "subpop" or fit.df_design == frozen["df"]


@each_kind
def test_the_covariance_is_that_of_refits_with_each_cluster_reweighted(call, data):
    fit, step = call(data, sampling_weights="w", cluster="g"), 0.01

    def refit(g, factor):
        weights = data["w"] * np.where(data["g"] == g, factor, 1)
        return call(data.assign(w=weights), sampling_weights="w").params.to_numpy()

    slopes = np.array([refit(g, 1 + step) - refit(g, 1 - step) for g in range(12)]) / (2 * step)
    expected = 12 / 11 * slopes.T @ slopes
    assert_allclose(fit.cov_params(), expected, atol=1e-3 * expected.max())
    assert_allclose(fit.bse, np.sqrt(expected.diagonal()), rtol=1e-3)


@each_kind
def test_weights_act_as_repeats(call, data):
    weighted, counted = call(data, sampling_weights="w"), call(data, freq_weights="w")
    assert_allclose(weighted.params, counted.params, atol=1e-6)
    assert np.all(weighted.nobs == call(data).nobs)
    copies = pd.concat([data[data["w"] > k].assign(copy=k) for k in range(3)], ignore_index=True)
    if "pair" in copies:
        copies["pair"] = 3 * copies["pair"] + copies["copy"]
    for options in ({"robust": True}, {"cluster": "g"}, {"strata": "g"}):
        short, long = call(data, freq_weights="w", **options), call(copies, **options)
        assert short.df_design == long.df_design
        assert_allclose(short.tidy()[["std_error", "df"]], long.tidy()[["std_error", "df"]], 1e-5)


@each_kind
def test_a_subpopulation_keeps_its_emptied_clusters(call, data):
    options = {"sampling_weights": "w", "cluster": "g"}
    part, cut = call(data, subpop="part", **options), call(data[data["part"]], **options)
    assert_allclose(part.params, cut.params, atol=1e-7)
    assert_allclose(part.bse**2 * 11 / 12, cut.bse**2 * 7 / 8, rtol=1e-5)
    assert np.all(part.nobs == cut.nobs)
    assert "Subpopulation" in str(part)
    assert "12 clusters in g" in str(part)
    alone = call(data, subpop="part")
    assert_allclose(alone.bse, call(data[data["part"]]).bse, rtol=1e-6)
    assert alone.df_design == np.inf
    with pytest.raises(DataError, match="subpopulation has no rows"):
        call(data.assign(part=False), subpop="part")


@each_kind
def test_tests_use_the_designs_df(call, data):
    fit = call(data, sampling_weights="w", cluster="g")
    row = fit.tidy().iloc[0]
    assert fit.df_design == row["df"] == 11
    assert_allclose(row["p_value"], 2 * stats.t.sf(abs(row["statistic"]), 11))
    test = fit.wald_test(f"{fit._parameters.names[0]} = 0")
    assert_allclose([test.df_denom, test.pvalue], [11, row["p_value"]])


@each_kind
def test_few_clusters_get_the_bias_reduced_sandwich(call, data):
    fit, plain = call(data, cluster="g"), call(data, cluster="g", robust="cr1")
    table, names = fit.tidy(), fit._parameters.names
    assert table["df"].between(7, 11).all()
    assert_allclose(fit.bse, plain.bse, rtol=0.1)
    assert "Satterthwaite" in str(fit)
    assert "Satterthwaite" not in str(plain)
    assert_allclose(fit.wald_test(f"{names[0]} = 0").df_denom, table["df"].iloc[0])
    if len(names) > 1:
        assert 6 < fit.wald_test(f"{names[0]} = 0, {names[1]} = 0").df_denom < 10.01
    assert str(pickle.loads(pickle.dumps(fit))) == str(fit)


@pytest.mark.parametrize("name", list(KINDS)[:-2])
def test_clusters_of_one_size_need_only_the_usual_correction(name):
    data = ITEMS.dropna().groupby("g").head(15)
    fit, plain = (KINDS[name][0](data, cluster="g", robust=r) for r in (False, "cr1"))
    assert_allclose(fit.tidy()[["std_error", "df"]], plain.tidy()[["std_error", "df"]], rtol=1e-5)


@each_kind
@pytest.mark.filterwarnings("ignore:Every fit has the same estimates")
@pytest.mark.parametrize("options", [{"cluster": "g"}, {"cluster": "g", "sampling_weights": "w"}])
def test_pooling_keeps_the_designs_errors(call, data, options):
    fit = call(data, **options)
    pooled = pool([fit, call(data, **options)])
    assert_allclose(pooled.bse, fit.bse, rtol=1e-4)
    assert (pooled.tidy()["df"] <= fit.tidy()["df"] + 1e-6).all()
    assert "12 clusters in g" in " ".join(str(pooled).split())


def test_a_pair_has_the_same_errors_in_a_matrix():
    data = ITEMS.dropna()
    row = ordreg.correlations(data[[*"abcu", "g"]], cluster="g").tidy().loc["a ~~ b"]
    alone = ordreg.polychoric(data["a"], data["b"], "two-step", cluster=data["g"]).tidy().iloc[0]
    assert_allclose(row[alone.index].astype(float), alone, rtol=1e-5)


def test_scores_by_the_lattice_rule_give_errors_near_the_pairwise_ones():
    data = ITEMS.dropna()[[*"abcde", "w"]]
    joint, pairs = (
        ordreg.correlations(data, method=m, sampling_weights="w") for m in ("fiml", "pairwise")
    )
    assert_allclose(joint.bse, pairs.bse, rtol=0.03)


def test_columns_may_be_of_any_kind_and_levels_may_be_empty():
    x, y, g, w = (ITEMS[name] for name in "abgw")
    expected = ordreg.polychoric(x, y, sampling_weights=w, cluster=g).bse.to_numpy()
    for convert in (list, np.array, lambda s: pl.Series(s.to_numpy())):
        options = {"sampling_weights": convert(w), "cluster": convert(g)}
        assert_allclose(ordreg.polychoric(x, y, levels=[-1, 0, 1, 2], **options).bse, expected)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cluster": "g"}, "the column itself"),
        ({"strata": ITEMS["g"][:5]}, "has 5 values"),
        ({"sampling_weights": ITEMS["w"][::-1]}, "not in the same rows"),
        ({"sampling_weights": -ITEMS["w"]}, "'w' are negative"),
        ({"survey": Survey(cluster=[1, 2])}, "one column for each stage"),
        (
            {"cluster": ITEMS["g"].where(ITEMS["a"].notna() & ITEMS["b"].notna(), 99) == 99},
            "one cl",
        ),
    ],
)
def test_bad_design_columns_are_refused(options, words):
    with pytest.raises(DataError, match=words):
        ordreg.polychoric(ITEMS["a"], ITEMS["b"], **options)


@pytest.mark.parametrize("options", [{"cluster": "g"}, {"sampling_weights": "w"}])
def test_a_boundary_has_no_error_or_interval(options):
    data = ITEMS.dropna().assign(b=lambda d: d["a"] > 0)
    for name in ("polychoric", "two-step", "pairwise", "fiml"):
        with pytest.warns(ordreg.OrdregWarning) if name == "fiml" else np.errstate():
            fit = KINDS[name][0](data, **options)
        row = fit.tidy().loc["a ~~ b" if name in ("pairwise", "fiml") else "rho"]
        assert row[["std_error", "p_value", "conf_low"]].isna().all()
        assert "boundary" in str(fit)
        assert name != "pairwise" or fit.bse.notna().sum() == 5
    same = TWINS.groupby("pair")["drinking"].transform("first")
    twins = TWINS.assign(y=same.where(TWINS["zygosity"] == "MZ", TWINS["drinking"]))
    fit = twin(twins, "y ~ 1", **options)
    assert fit.components[["std_error", "conf_low"]].isna().all(axis=None)
    assert fit.compare()["p_value"].isna().all()
    assert "no standard errors" in " ".join(str(fit).split())


def test_what_rests_on_the_likelihood_is_refused():
    pair, twins = KINDS["polychoric"][0](ITEMS, cluster="g"), twin(TWINS, cluster="g")
    assert np.isnan([pair.gof.pvalue, twins.aic, twins.bic]).all()
    assert "clusters" in pair.gof.note
    for fit in (pair, twins):
        with pytest.raises(OrdregError, match="profile interval would be invalid"):
            fit.conf_int(method="profile")
    for options in ({"bounded": True}, {"ascertainment": "single"}):
        with pytest.raises(OrdregError, match="cannot be combined with clusters"):
            twin(TWINS, cluster="g", **options)
    with pytest.raises(DataError, match="different sampling designs"):
        ordreg.compare(twins, twin(TWINS, model="AE"))


def test_the_pair_is_the_unit_of_a_twin_design():
    assert twin(TWINS, robust=True).df_design == 599
    assert_allclose(twin(TWINS, robust=True).bse, twin(TWINS, cluster="pair").bse)
    with pytest.raises(DataError, match="differ in 'twin', though a design takes the pair"):
        twin(TWINS, sampling_weights="twin")
    with pytest.raises(DataError, match="MZ pairs lie in only one cluster"):
        twin(TWINS, cluster="zygosity")
    lost = twin(
        TWINS.assign(w=TWINS["w"].mask(TWINS["pair"] == 1) * (TWINS["pair"] != 2)),
        sampling_weights="w",
    )
    assert lost.nobs == 598


@pytest.mark.parametrize("options", [{"cluster": "g"}, {"sampling_weights": "w", "cluster": "g"}])
def test_twin_models_are_compared_by_wald_tests(options):
    big = twin(TWINS, "smoking ~ age + sex", **options)
    table = big.compare()
    for model, null in (("AE", "C = 0"), ("CE", "A = 0"), ("E", "A = 0, C = 0")):
        assert_allclose(table.loc[model, "p_value"], big.wald_test(null).pvalue)
    row = ordreg.compare(twin(TWINS, "smoking ~ sex", model="AE", **options), big).iloc[1]
    assert_allclose(row["p_value"], big.wald_test("C = 0, age = 0").pvalue)
    assert row["test"].startswith("Wald")
    assert "df" in big.correlations
    assert "df" in twin(TWINS, "smoking + drinking ~ 1", **options).cross_trait
    assert "E twin model" in str(twin(TWINS, model="E", **options))


def test_robust_wald_tests_of_thresholds_are_near_the_likelihood_ratios():
    twins = ordreg.datasets.simulate_twins(10_000)
    plain, robust = (twin(twins, "smoking + drinking ~ sex", robust=r) for r in (False, True))
    for across in ("twins", "zygosity", "both"):
        ratio, wald = plain.threshold_test(across), robust.threshold_test(across)
        assert wald.df == ratio.df
        assert_allclose(wald.statistic * wald.df, ratio.statistic, rtol=0.03)


@pytest.mark.parametrize("kind", ["ml", "two-step", "polyserial", "pairwise", "fiml"])
@pytest.mark.parametrize("n_clusters", [2, 20])
def test_a_variable_that_one_cluster_alone_has_gets_no_test(kind, n_clusters):
    rng, cluster = np.random.default_rng(0), np.arange(n_clusters).repeat(800 // n_clusters)
    y = np.digitize(rng.normal(0, 0.5, 20)[cluster] + rng.normal(size=800), [-0.6, 0.6])
    data = pd.DataFrame({"treated": 1 * (cluster == 0), "y": y, "id": cluster})
    if kind in ("ml", "two-step"):
        r = ordreg.polychoric(data["treated"], y, cluster=cluster, method=kind)
    elif kind == "polyserial":
        r = ordreg.polyserial(data["treated"], y, cluster=cluster)
    else:
        r = ordreg.correlations(data, cluster="id", method=kind)
    assert np.isnan(r.tidy()["p_value"].iloc[0])
    assert "one cluster alone informs" in " ".join(str(r).split())
