"""What is done with a fitted factor model: scores, reliability, groups, designs, pools, plots."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from numpy.testing import assert_allclose
from sem_support import simulated

import ordreg

WORRY = "worry =~ q1 + q2 + q3 + q4"
MOOD = "mood =~ q5 + q6 + q7 + q8"
BOTH = f"{WORRY}\n{MOOD}"


@cache
def answers():
    return ordreg.datasets.simulate_scale(800).set_axis(np.arange(800) * 2 + 7)


@cache
def both():
    return ordreg.sem(BOTH, answers())


@cache
def large():
    return simulated([0.8, 0.7, -0.7, 0.6], 20_000)


@pytest.mark.parametrize("method", ["map", "eap"])
def test_scores_errors_are_their_spread_around_the_factor(method):
    data, factor = large()
    scores = ordreg.sem(WORRY, data).scores(data.head(5000).drop(columns="q2"), method=method)
    z = (scores["worry"] - factor[:5000, 0]) / scores["worry_se"]
    assert abs(z.std() - 1) < 0.03 and abs(z.mean()) < 0.04


def test_scores_allow_for_correlated_residuals():
    data, factor = simulated([[0.6, 0.7], [0.6, 0.7], [0.7, 0], [0.7, 0]], 5000)
    scores = ordreg.sem(WORRY + "\nq1 ~~ q2", data).scores()
    assert abs(((scores["worry"] - factor[:, 0]) / scores["worry_se"]).std() - 1) < 0.04


def test_scores_of_new_and_incomplete_rows():
    data = answers().assign(age=lambda d: d.age.where(d.index > 9))
    fit = ordreg.sem(
        WORRY + "\nworry ~ age",
        data,
        group="gender",
        equal=["thresholds", "loadings", "intercepts"],
    )
    scores = fit.scores()
    assert scores.index.equals(data.index) and scores["worry"].isna().tolist()[:3] == [
        True,
        True,
        False,
    ]
    assert_allclose(fit.scores(data.iloc[::-1]).loc[data.index], scores)
    blank = both().scores({"q1": [np.nan, 9]}, missing=[9])
    assert_allclose(blank, [[0, 0, 1, 1]] * 2, atol=1e-12)
    with pytest.raises(ordreg.DataError, match="'q1' holds 9"):
        both().scores({"q1": [1, 9]})
    with pytest.raises(ordreg.DataError, match="no column 'q1'"):
        both().scores({"Q1": [1]})


@pytest.mark.parametrize("options", [{}, {"estimator": "ml", "link": "logit"}])
def test_categorical_omega_is_the_correlation_of_parallel_sums(options):
    data, factor = large()
    rng, loadings = np.random.default_rng(5), np.array([0.8, 0.7, -0.7, 0.6])
    latent = factor * loadings + np.sqrt(1 - loadings**2) * rng.standard_normal((20_000, 4))
    sums = [x @ np.sign(loadings) for x in (data.to_numpy(), np.digitize(latent, (-0.8, 0.0, 0.9)))]
    row = ordreg.sem(WORRY, data, **options).reliability().loc["worry"]
    assert abs(row["categorical_omega"] - np.corrcoef(sums)[0, 1]) < 0.012
    assert row["reversed"] == "q3" and row["omega"] > row["categorical_omega"]


def test_omega_of_a_second_order_factor_counts_its_variance_alone():
    fit = ordreg.sem(BOTH + "\ng =~ a*worry + a*mood", answers())
    table, first = fit.reliability(), both().reliability()
    assert_allclose(table.loc[["worry", "mood"], "omega"], first["omega"], atol=1e-5)
    signs = np.sign(both().loadings.sum(axis=1))
    total = (
        signs @ (ordreg.correlations(answers()[signs.index]).matrix - both().residuals()) @ signs
    )
    general = both().loadings.abs().to_numpy().sum() ** 2 * both().params["worry ~~ mood"]
    assert_allclose(table.loc["g", "omega"], general / total, atol=1e-5)


def test_information_does_not_depend_on_the_parameterization():
    theta = ordreg.sem(BOTH, answers(), parameterization="theta")
    assert_allclose(theta.information(), both().information(), rtol=1e-3)


def test_information_of_items_whose_residuals_covary():
    data = simulated([[0.6, 0.5], [0.6, 0.5]], 2000)[0]
    fit = ordreg.sem("f =~ 0.6*q1 + 0.6*q2\nq1 ~~ q2", data)
    cuts = [fit.params.filter(like=f"{item} |").to_numpy() for item in ("q1", "q2")]

    def cells(value):
        standard = [(own - 0.6 * value) / 0.8 for own in cuts]
        return np.array(
            ordreg.liability.cell_probabilities(fit.params["q1 ~~ q2"] / 0.64, *standard)
        )

    exact = [
        (((cells(v + 1e-4) - cells(v - 1e-4)) / 2e-4) ** 2 / cells(v)).sum() for v in (-1, 0, 2)
    ]
    table = fit.information([-1, 0, 2])
    assert_allclose(table["test"], exact, rtol=0.02)
    assert (table["q1"] + table["q2"] > 1.2 * table["test"]).all()


def test_modification_indices_foretell_the_difference_test():
    small = ordreg.sem(BOTH + "\nworry ~~ 0.4*mood", answers())
    table = small.modification_indices()
    assert table.loc["worry ~~ mood", "constraint"] == "fixed"
    test = ordreg.compare(small, both()).iloc[1]
    assert_allclose(table.loc["worry ~~ mood", "statistic"], test["statistic"], rtol=0.1)


def test_compare_knows_what_is_nested_and_comparable():
    other = ordreg.sem("a =~ q1 + q2 + q3 + q8\nb =~ q5 + q6 + q7 + q4\nq1 ~~ q2", answers())
    assert ordreg.compare(both(), other)["test"].iloc[1] == "none: not nested"
    one = ordreg.sem("f =~ q1 + q2 + q3 + q4 + q5 + q6 + q7 + q8", answers())
    assert ordreg.compare(one, both())["p_value"].iloc[1] < 1e-10
    extra = ordreg.sem(one._estimate.label + "\ns =~ q5 + q6 + q7 + q8", answers(), orthogonal=True)
    assert "may be absent" in ordreg.compare(one, extra)["test"].iloc[1]
    for fit, message in (
        (ordreg.sem(WORRY, answers()), "different variables"),
        (ordreg.sem(BOTH, answers().head(700)), "different rows"),
        (ordreg.sem(BOTH, answers(), "uls"), "different estimators"),
    ):
        with pytest.raises(ordreg.DataError, match=message):
            ordreg.compare(both(), fit)


@pytest.mark.parametrize("estimator", ["dwls", "ml"])
def test_invariance_finds_the_biased_item_and_partial_frees_it(estimator):
    found = ordreg.invariance(MOOD, answers(), "gender", estimator=estimator)
    assert (found.table["p_value"][1:] < 0.001).tolist() == [False, False, True]
    assert found.differences("intercepts").index[0] == "q6 ~ 1 [Women]"
    assert "q6 ~ 1" in " ".join(repr(found).split())
    partial = ordreg.invariance(MOOD, answers(), "gender", estimator=estimator, partial="q6 ~ 1")
    assert partial.table.loc["intercepts", "p_value"] > 0.01
    row = partial.fits["intercepts"].tidy().loc["q6 ~ 1 [Women]"]
    assert row["conf_low"] < 0.4 * (1 if estimator == "dwls" else 1.4) < row["conf_high"]


def test_binary_items_have_only_the_last_step():
    data = answers().assign(**{f"q{j}": answers()[f"q{j}"] > 3 for j in range(1, 5)})
    found = ordreg.invariance(WORRY, data, "gender")
    assert found.table["model_df"].tolist() == [4, 4, 4, 6]
    assert_allclose(found.table["chisq"][:3], found.table["chisq"].iloc[0], rtol=1e-3)
    assert "restrict nothing" in " ".join(repr(found).split())


def test_strict_invariance_and_three_groups():
    data = answers().assign(third=np.arange(800) % 3)
    steps = ["thresholds", "loadings", "intercepts", "residuals"]
    table = ordreg.invariance(WORRY, data, "third", steps=steps).table
    assert table["df"][1:].tolist() == [16, 6, 6, 8]
    with pytest.raises(TypeError, match="equal"):
        ordreg.invariance(WORRY, data, "third", equal="loadings")


@pytest.mark.parametrize("estimator", ["dwls", "ml"])
def test_rows_that_repeat_within_clusters_add_nothing(estimator):
    data = answers().head(300).assign(person=np.arange(300))
    once = ordreg.sem(WORRY, data, estimator, robust=True)
    twice = ordreg.sem(WORRY, pd.concat([data, data]), estimator, cluster="person")
    assert_allclose(twice.params, once.params, atol=1e-4)
    assert_allclose(twice.bse, once.bse, rtol=1e-3)
    assert twice.df_design == 299
    if estimator == "dwls":
        assert_allclose(twice.fit_indices["chisq"], once.fit_indices["chisq"], rtol=0.02)


@pytest.mark.parametrize("design", ["strata", "replicates", "few"])
def test_a_saturated_model_has_the_matrixs_design_based_errors(design):
    data = answers().assign(school=np.arange(800) % 20, w=1 + answers().age / 30)
    options = {"cluster": "school"}
    if design == "strata":
        data = data.assign(region=data.school % 4, adult=data.age > 25)
        options |= {"sampling_weights": "w", "strata": "region", "subpop": "adult"}
    if design == "replicates":
        kept = {f"r{k}": data.w * (data.school != k) * 20 / 19 for k in range(20)}
        data = data.assign(**kept)
        options = {"survey": ordreg.Survey("w", replicates=list(kept), method="jackknife")}
    fit = ordreg.sem("q1 ~~ q2", data, **options)
    used = [
        c
        for c in data
        if c in ("q1", "q2", *options.values()) or (design == "replicates" and c[0] in "rw")
    ]
    matrix = ordreg.correlations(data[used], **options)
    assert_allclose(fit.params["q1 ~~ q2"], matrix.params, atol=1e-7)
    assert_allclose(fit.bse["q1 ~~ q2"], matrix.bse, rtol=1e-3)
    assert_allclose(fit.tidy()["df"].iloc[0], matrix.tidy()["df"], rtol=1e-3)


def test_clusters_that_span_groups_link_their_estimates():
    data = answers().head(300).assign(person=np.arange(300))
    twins = pd.concat([data.assign(copy=0), data.assign(copy=1)])
    fit = ordreg.sem(WORRY, twins, group="copy", cluster="person")
    assert fit.contrast("worry =~ q1 [0] - worry =~ q1 [1]")["std_error"].iloc[0] < 1e-6


def test_pooling():
    rng = np.random.default_rng(0)
    frames = [
        answers().assign(
            q1=answers().q1.mask(
                answers().index < 100, answers().q2.sample(frac=1, random_state=rng).to_numpy()
            )
        )
        for _ in range(4)
    ]
    fits = [ordreg.sem(BOTH, frame) for frame in frames]
    pooled, each = ordreg.pool(fits), pd.DataFrame([fit.params for fit in fits])
    total = np.mean([fit.bse**2 for fit in fits], axis=0) + 1.25 * each.var()
    assert_allclose(pooled.params, each.mean())
    assert_allclose(pooled.bse, np.sqrt(total))
    assert_allclose(pooled.loadings.loc["q1", "worry"], pooled.standardized().iloc[0, 0])
    assert pooled.wald_test("worry =~ q1 = worry =~ q2").df == 1
    assert pooled.fit_indices["chisq"] < np.mean([fit.fit_indices["chisq"] for fit in fits])
    assert "pooled over 4" in repr(pooled) and len(pooled.reliability()) == 2
    with pytest.raises(ordreg.OrdregError, match="not pooled"):
        pooled.scan(["age"])
    with pytest.warns(ordreg.OrdregWarning, match="same estimates"):
        assert_allclose(ordreg.pool(fits[:1] * 2).fit_indices, fits[0].fit_indices, rtol=1e-3)
    with pytest.raises(ordreg.DataError, match="differ in their estimator"):
        ordreg.pool([fits[0], ordreg.sem(BOTH, frames[1], "uls")])


def test_only_the_sandwich_is_right_when_people_differ_in_their_use_of_the_extremes():
    """A quick form of validation/factor_models.py, with each sample as a group of one fit."""
    rng = np.random.default_rng(0)
    latent = 0.7 * rng.standard_normal((30_000, 1)) + 0.7 * rng.standard_normal((30_000, 2))
    latent /= np.sqrt(rng.chisquare(2, (30_000, 1)) / 2)
    data = pd.DataFrame(np.digitize(latent, [-2.5, -0.5, 0.5, 2.5]), columns=["a", "b"])
    data["sample"] = np.arange(30_000) % 50
    fits = [ordreg.sem("a ~~ b", data, group="sample", robust=robust) for robust in (None, False)]
    sandwich, normal = (fit.bse[:50].mean() / fit.params[:50].std() for fit in fits)
    assert abs(sandwich - 1) < 0.2 and normal < 0.8


def test_plots():
    ax = both().plot()
    assert_allclose(np.nan_to_num(ax.images[0].get_array().filled(0)), both().loadings)
    figure = both().plot("curves", factor="mood", labels={"q5": "I feel $low$"})
    assert [ax.get_title() for ax in figure.axes] == [r"I feel \$low\$", "q6", "q7", "q8"]
    assert_allclose(np.sum([line.get_ydata() for line in figure.axes[0].lines], axis=0), 1)
    line = both().plot("information", factor="mood").lines[0]
    assert_allclose(line.get_ydata(), both().information().loc["mood", "test"])
    explored = ordreg.efa(answers().filter(like="q"))
    assert_allclose(explored.plot("scree").lines[0].get_ydata(), explored.eigenvalues["observed"])
    assert explored.plot().images[0].get_array().shape == (8, 2)
    grouped = ordreg.sem(WORRY, answers(), group="gender")
    assert grouped.plot("information", group="Women").get_title() == "gender: Women"
    with pytest.raises(ordreg.OrdregError, match="Unknown item 'q1'"):
        both().plot("curves", factor="mood", items=["q1"])


def test_sum_scores_against_simulation():
    loadings, cuts = [0.8, 0.7, -0.6], [0.2, 1.0]
    data, factor = simulated(loadings, 200_000, cuts=cuts)
    sums, found = data.sum(axis=1) - 3, ordreg.liability.sum_scores(loadings, [cuts] * 3)
    assert_allclose(found.table["share"], np.bincount(sums) / len(sums), atol=0.003)
    expected = sums.mean(), sums.skew(), np.corrcoef(sums, factor[:, 0])[0, 1]
    assert_allclose([found.mean, found.skewness, found.correlation], expected, atol=0.012)
    rare = ordreg.liability.sum_scores(0.7, [1.0] * 10)
    assert rare.table["share"].is_monotonic_decreasing and len(rare.plot().patches) == 11
    with pytest.raises(ordreg.OrdregError, match="one number or 3"):
        ordreg.liability.sum_scores([0.7, 0.7], [0, 0, 0])


def test_scan_agrees_with_the_candidate_as_a_covariate(tmp_path):
    rng = np.random.default_rng(0)
    genotypes = rng.binomial(2, 0.3, (1500, 300)).astype(float)
    data = simulated([0.8, 0.7, -0.7, 0.6], 1500, shift=0.2 * genotypes[:, :1])[0]
    data = data.assign(g=genotypes[:, 0], age=rng.normal(size=1500), person=np.arange(1500))
    data.loc[:9, "age"] = np.nan
    fit = ordreg.sem(WORRY + "\nworry ~ age", data)
    table = fit.scan(genotypes, on="worry")
    full = ordreg.sem(WORRY + "\nworry ~ age + g", data, "ml").tidy().loc["worry ~ g"]
    columns = ["estimate", "statistic"]
    assert_allclose(table.iloc[0][columns].astype(float), full[columns], rtol=0.08)
    assert abs(table["statistic"].iloc[1:].std() - 1) < 0.1
    assert_allclose(fit.scan(["g"])["p_value"], table["p_value"].iloc[0], rtol=1e-4)
    to_bed(
        tmp_path / "study.bed", genotypes[::-1].copy(), {"iid": data["person"][::-1].astype(str)}
    )
    assert_allclose(
        fit.scan(tmp_path / "study.bed", id="person")["p_value"], table["p_value"], rtol=1e-3
    )
    doubled = ordreg.sem(
        WORRY + "\nworry ~ age", pd.concat([data, data], ignore_index=True), cluster="person"
    )
    assert_allclose(doubled.scan(["g"])["statistic"], table["statistic"].iloc[0], rtol=0.05)
    with pytest.raises(ordreg.OrdregError, match="Name the factor"):
        both().scan(["age"])


def test_what_needs_a_factor_refuses_a_path_model():
    answers = ordreg.datasets.simulate_scale()
    paths = ordreg.sem("q1 ~ q2; q2 ~~ q3", answers)
    for call in (paths.reliability, lambda: paths.scan(answers[["q4"]], on="q1")):
        with pytest.raises(ordreg.OrdregError, match="has no factor"):
            call()
