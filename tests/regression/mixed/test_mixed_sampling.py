"""Weights at each level, sandwich errors, and tests with few groups."""

import numpy as np
import pandas as pd
import pytest
from mixed_support import PANEL, nested_logliks, panel
from numpy.testing import assert_allclose
from scipy import stats
from support import finite_differences

import ordreg

NESTED = "y ~ t + arm + (1 | site/id)"
WEIGHTED = PANEL.assign(
    w1=lambda d: 1 + (d["y"] > 1) + d["t"] / 4,
    w2=lambda d: 1.0 + d["id"] % 3,
    w3=lambda d: 10.0 + 5 * (d["site"] % 4),
)
LEVELS = {"sampling_weights": "w1", "group_weights": {"site": "w3", "id": "w2"}}


def test_the_pseudo_likelihood_and_its_sandwich():
    m, patients = ordreg.fit(NESTED, WEIGHTED, **LEVELS), WEIGHTED.groupby("id").first()
    w1 = (WEIGHTED["w1"] / WEIGHTED.groupby("id")["w1"].transform("mean")).to_numpy()
    w2 = (patients["w2"] / patients.groupby("site")["w2"].transform("mean")).to_numpy()
    w3 = patients.groupby("site")["w3"].first().to_numpy()

    def sites(p):
        return w3 / w3.mean() * nested_logliks(p, WEIGHTED, w1, w2, nodes=25)

    p = m.params.to_numpy()
    scores = finite_differences(sites, p)
    assert m.llf == pytest.approx(sites(p).sum(), abs=5e-3)
    assert np.abs(scores.sum(axis=0) * m.bse).max() < 5e-3
    half = scores @ np.linalg.inv(
        finite_differences(lambda q: finite_differences(sites, q).sum(0), p, 1e-3)
    )
    assert_allclose(m.bse, np.sqrt(15 / 14 * (half**2).sum(axis=0)), rtol=5e-3)
    assert "scaled to sum to the number of its members" in " ".join(str(m).split())
    assert np.isnan(m.aic)


def test_the_scale_of_the_weights_within_a_group_does_not_matter():
    m = ordreg.fit(NESTED, WEIGHTED, **LEVELS)
    overall = WEIGHTED.eval("w2 = w2 * w3").eval("w1 = w1 * w2").eval("w3 = w3 / 7")
    assert_allclose(ordreg.fit(NESTED, overall, **LEVELS).tidy(), m.tidy(), atol=1e-5)


def test_a_group_without_a_weight_takes_its_members_mean():
    data = WEIGHTED.assign(mean=WEIGHTED.groupby("id")["w1"].transform("mean"))
    m = ordreg.fit("y ~ t + (t | id)", data, sampling_weights="w1")
    given = ordreg.fit(
        "y ~ t + (t | id)", data, sampling_weights="w1", group_weights={"id": "mean"}
    )
    assert_allclose(m.params, given.params, atol=1e-8)
    assert "takes the mean" in " ".join(str(m).split())


@pytest.mark.parametrize(
    "random", ["(t | id) + (1 | site)", "(1 | site) + (1 | id) + (1 | site:item)"]
)
def test_a_weight_of_two_is_a_second_copy_of_the_group(random):
    data = PANEL.assign(w=1 + (PANEL["site"] < 5))
    copies = pd.concat([data, data[data["w"] == 2].eval("site = site + 100").eval("id = id + 100")])
    formula = f"y ~ t + {random}"
    m = ordreg.fit(formula, data, group_weights={"site": "w"}, quadrature=1)
    assert_allclose(m.params, ordreg.fit(formula, copies, quadrature=1).params, atol=2e-3)


def test_the_sandwich_of_crossed_groups_sums_each_clusters_gradient():
    data, formula = PANEL.eval("item = item + 6 * site"), "y ~ t + (1 | id) + (1 | item)"
    m, plain = ordreg.fit(formula, data, cluster="site"), ordreg.fit(formula, data)
    estimate, point = plain._estimate, plain._estimate.solution.point
    scores = []
    for site in range(15):
        problem = estimate.problem.resampled(1.0 * (data["site"] == site).to_numpy())
        own = problem.likelihood(estimate.solution.coordinates, 1)
        scores.append(own.exactly(point)[1])
    half = np.array(scores) @ estimate.solution.root @ estimate.covariance.root.T
    assert_allclose(m.bse, np.sqrt(15 / 14 * (half**2).sum(axis=0)), rtol=1e-5)


def test_groups_without_a_weight_are_left_out():
    data = WEIGHTED.assign(
        w3=WEIGHTED["w3"].mask(WEIGHTED["site"] == 0, 0).mask(WEIGHTED["site"] == 1)
    )
    m = ordreg.fit(NESTED, data, **LEVELS)
    assert_allclose(m.params, ordreg.fit(NESTED, data[data["site"] > 1], **LEVELS).params)


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("y ~ t", {"group_weights": {"id": "w2"}}, "the formula has none"),
        (NESTED, {"group_weights": "w2"}, "takes a dict"),
        (NESTED, {"group_weights": {"school": "w2"}}, "'site', 'site:id'"),
        (NESTED, {"group_weights": {"site": "w4"}}, "no column 'w4'"),
        (NESTED, {"group_weights": {"site": "w2"}}, "varies within the groups .* of 'site'"),
        ("y ~ (1 | id) + (1 | item)", {"sampling_weights": "w1"}, "are crossed"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(ordreg.OrdregError, match=words):
        ordreg.fit(formula, WEIGHTED, **options)


def countries(seed, n=15, size=60):
    rng = np.random.default_rng(seed)
    group, x = np.arange(n).repeat(size), rng.normal(size=n * size)
    own = dict(zip("abc", rng.normal(size=(3, n))[:, group], strict=True))
    latent = 0.5 * x + rng.normal(size=n)[group] + rng.logistic(size=len(x))
    return pd.DataFrame({"y": np.digitize(latent, [-1, 0, 1]), "x": x, "g": group, **own})


def test_group_level_terms_get_the_exact_tests_of_a_balanced_design():
    """With large groups, the fit is a regression of the 15 groups' intercepts on 4 columns."""
    data = countries(0, size=600)
    m = ordreg.fit("y ~ x + a + b + c + (1 | g)", data)
    critical = (m.conf_int()["conf_high"] - m.params) / m.bse
    exact = np.sqrt(15 / 11) * stats.t.ppf(0.975, 11)
    assert_allclose(critical[["a", "b", "c"]], exact, rtol=2e-3)
    assert critical["x"] == pytest.approx(stats.norm.ppf(0.975))
    low, high = m.conf_int(method="profile", terms="a").iloc[0]
    assert (high - low) / 2 / m.bse["a"] == pytest.approx(exact, rel=5e-3)
    for conditional in (True, "typical"):
        effect = m.marginal_effects("a", which="linpred", conditional=conditional)
        assert effect["p_value"].item() == pytest.approx(m.pvalues["a"])
    assert m.predict_interval(data[:1], conditional=True).get("df", pd.Series(np.inf)).min() > 100
    chi_square = m.tvalues["a"] ** 2
    row = m.anova().loc["a"]
    assert row["p_value"] == pytest.approx(stats.f.sf(chi_square * 11 / 15, 1, 11), rel=0.02)
    assert row["test"] == "likelihood ratio, corrected for few groups"
    smaller = ordreg.fit("y ~ x + b + c + (1 | g)", data)
    assert ordreg.compare(smaller, m)["p_value"].iloc[1] == pytest.approx(row["p_value"])
    joint = m.wald_test("a = 0, b = 0")
    wald = m.params[["a", "b"]] @ np.linalg.solve(
        m.cov_params().loc[["a", "b"], ["a", "b"]], m.params[["a", "b"]]
    )
    at_five_percent = stats.f.isf(0.05, 2, joint.df_denom) * wald / joint.statistic
    assert at_five_percent == pytest.approx(2 * 15 / 11 * stats.f.isf(0.05, 2, 11), rel=5e-3)


@pytest.mark.parametrize("options", [{}, {"robust": True}])
def test_tests_hold_their_size_with_ten_groups(options):
    """A quick version of validation/mixed.py. By the normal, about 16 of these would reject."""
    fits = (
        ordreg.fit("y ~ a + b + c + (1 | g)", countries(s, 10, 20), **options) for s in range(30)
    )
    tests = (m.contrast(["a", "b", "c"])["p_value"] for m in fits)
    assert sum((p < 0.05).sum() for p in tests) <= 8


def test_many_groups_keep_the_normal():
    assert "df" not in ordreg.fit("y ~ arm + (1 | id)", panel(100, 3)).tidy()


def test_conditional_averages_of_a_survey_allow_for_the_sampled_groups():
    """Their mean is nearly the observed one, and so must have nearly its error."""
    data = countries(0, 60, 20).assign(w=1.0)
    design = {"sampling_weights": "w", "cluster": "g"}
    m = ordreg.fit("y ~ x + (1 | g)", data, **design)
    average = m.average_predictions(which="mean", conditional=True)
    assert_allclose(average["std_error"], data.groupby("g")["y"].mean().sem(), rtol=0.05)
    # One group's rows are all there are of it, and its effect is still uncertain.
    own = m.average_predictions(by="g", which="linpred", conditional=True)
    assert (own["std_error"].to_numpy() > m.random_effects()["std_error"].to_numpy()).all()
