"""Non-parallel and scale fits, and the tests by term that point to them."""

import numpy as np
import pandas as pd
import pytest
from checks_support import draw, fitted, frozen_data, wine
from numpy.testing import assert_allclose
from support import LINKS, finite_differences, reference

import ordreg

FROZEN = reference("checks")
MODELS = {
    "nonparallel": {"nonparallel": "b"},
    "scale": {"scale": "b + anchor(x, 0)"},
    "both": {"nonparallel": "b", "scale": "anchor(x, 0)", "offset": "o", "freq_weights": "f"},
}


@pytest.mark.parametrize("link", FROZEN["fits"])
@pytest.mark.parametrize("model", MODELS)
def test_fits_match_clm(link, model):
    m, frozen = fitted(link=link, **MODELS[model]), FROZEN["fits"][link][model]
    assert_allclose(m.params, frozen["params"], atol=1e-7)
    assert_allclose(m.bse, frozen["bse"], rtol=1e-6)
    assert m.llf == pytest.approx(frozen["llf"], abs=1e-7)


@pytest.mark.parametrize(("model", "terms"), [("partial", "b + g"), ("full", True)])
def test_nonparallel_fits_match_vgam(model, terms):
    m, frozen = fitted(nonparallel=terms), FROZEN["vgam"][model]
    cutpoints = m.thresholds.index
    slopes = [
        [
            m.params.get(f"{name} @ {cut}", m.params.get(name))
            for name in ("x", "b", "g[T.q]", "g[T.r]")
        ]
        for cut in cutpoints
    ]
    assert_allclose(slopes, frozen["slopes"], atol=1e-6)
    assert_allclose(m.thresholds, frozen["thresholds"], atol=1e-6)
    assert_allclose(m.predict().iloc[:5], frozen["prob"], atol=1e-6)
    assert m.llf == pytest.approx(frozen["llf"], abs=1e-7)


@pytest.mark.parametrize("link", FROZEN["term_tests"])
@pytest.mark.parametrize("kind", ["nonparallel", "scale"])
def test_term_tests_match_clm(link, kind):
    table, frozen = getattr(fitted(link=link), f"{kind}_tests")(), FROZEN["term_tests"][link][kind]
    assert list(table.index) == ["x", "b", "g"]
    assert_allclose(table["statistic"], frozen["statistic"], atol=1e-6)
    assert table["df"].tolist() == frozen["df"]
    assert set(table["test"]) == {"likelihood ratio"}


@pytest.mark.parametrize(
    "options",
    [
        {"link": "cauchit"},
        {"thresholds": "equidistant"},
        {"thresholds": "symmetric", "offset": "o"},
        {"scale": "x", "freq_weights": "f"},
        {"cluster": "id", "sampling_weights": "w"},
    ],
)
@pytest.mark.parametrize("kind", ["nonparallel", "scale"])
def test_term_tests_equal_a_comparison_of_two_fits(options, kind):
    m = fitted(**options)
    larger = fitted(**{**options, kind: " + ".join(filter(None, [options.get(kind), "g"]))})
    row, expected = getattr(m, f"{kind}_tests")().loc["g"], ordreg.compare(m, larger).iloc[1]
    assert row["statistic"] == pytest.approx(expected["statistic"], rel=1e-6)
    assert (row["df"], row["test"]) == (expected["df"], expected["test"])


def test_a_separated_larger_model_is_tested_at_its_limit():
    table = wine().nonparallel_tests()
    assert_allclose(table["statistic"], FROZEN["wine"]["statistic"], atol=1e-6)
    assert "separated" in table.loc["temp", "note"]
    assert table.loc["contact", "note"] == ""


def test_rows_without_a_test_say_why():
    m = fitted(nonparallel="b", scale="x")
    assert "already non-parallel" in m.nonparallel_tests().loc["b", "note"]
    assert "already in the scale" in m.scale_tests().loc["x", "note"]
    data = draw(300)
    hollow = ordreg.fit("y ~ x + b", data[(data["b"] == 0) | (data["y"] != 1)])
    row = hollow.nonparallel_tests().loc["b"]
    assert np.isnan(row["p_value"])
    assert "separated" in row["note"]
    for m in (ordreg.fit("y ~ b", draw(300, [0])), ordreg.fit("y ~ b", data, nonparallel="b")):
        row = m.scale_tests().loc["b"]
        assert np.isnan(row["p_value"])
        assert "identif" in row["note"]


@pytest.mark.parametrize("seed", range(4))
def test_a_scale_that_the_slopes_can_mimic_is_refused(seed):
    with pytest.raises((ordreg.ConvergenceError, ordreg.SeparationError)):
        ordreg.fit("y ~ b", draw(300, seed=seed), nonparallel="b", scale="b")


def test_scale_tests_take_thousands_of_levels():
    data = draw(1500, np.linspace(-30, 30, 100_000), spread=0.5)
    m = ordreg.fit("y ~ x + b", data)
    expected = 2 * (ordreg.fit("y ~ x + b", data, scale="b").llf - m.llf)
    assert m.scale_tests().loc["b", "statistic"] == pytest.approx(expected)


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_score_test_matches_vgam(link):
    test = fitted(link=link).score_test()
    assert test.statistic == pytest.approx(FROZEN["score"][f"{link}link"], rel=1e-6)
    assert (test.df, test.table["df"].tolist()) == (12, [3, 3, 6])


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("design", [{}, {"cluster": "id"}])
def test_score_test_equals_its_definition_by_finite_differences(link, design):
    options = {"link": link, "scale": "x", "offset": "o", "freq_weights": "f", **design}
    data = frozen_data()
    m = fitted(nonparallel="b", **options)
    cdf, p = m._estimate.family.link.cdf, m.params
    x = np.column_stack([data["x"], data["b"], data["g"] == "q", data["g"] == "r"])

    from_mean = x[:, :1] - np.average(data["x"], weights=data["f"])

    def probabilities(theta):
        cuts = theta[:4] - x @ theta[4:20].reshape(4, 4) - data[["o"]].to_numpy()
        return np.diff(cdf(cuts / np.exp(theta[20] * from_mean)), prepend=0, append=1)

    slopes = [[p["x"]] * 4, p.filter(like="b @"), [p["g[T.q]"]] * 4, [p["g[T.r]"]] * 4]
    theta = np.concatenate([m.thresholds, *slopes, [p["scale: x"]]])
    shares, weights = probabilities(theta), data["f"].to_numpy()
    every = finite_differences(probabilities, theta) / shares[..., None]
    scores = every[np.arange(len(data)), data["y"] - 1] * weights[:, None]
    information = np.einsum("i,ik,ika,ikb->ab", weights, shares, every, every)
    steps = np.pad(np.kron(np.eye(4)[[0, 2, 3]], np.diff(np.eye(4), axis=0)), ((0, 0), (4, 1)))
    moves = steps @ np.linalg.inv(information)
    meat = 50 * np.cov(pd.DataFrame(scores).groupby(data["id"]).sum().T) if design else information
    gap = moves @ scores.sum(axis=0)
    test = m.score_test()
    chi_square = gap @ np.linalg.solve(moves @ meat @ moves.T, gap)
    assert test.statistic == pytest.approx(chi_square * (41 / (9 * 49) if design else 1), 1e-6)
    assert test.df == 9


def test_score_test_of_the_only_term_is_the_whole_test():
    test = fitted("y ~ g").score_test()
    assert test.table.loc["g", "statistic"] == pytest.approx(test.statistic)


def test_score_test_follows_the_threshold_structure():
    m = fitted(thresholds="equidistant")
    assert m.score_test().table["df"].tolist() == m.nonparallel_tests()["df"].tolist() == [1, 1, 2]
    assert_allclose(m.score_test().table["statistic"], m.nonparallel_tests()["statistic"], atol=0.2)


@pytest.mark.parametrize("call", ["score_test", "nonparallel_tests", "scale_tests"])
def test_other_kinds_of_fit_are_refused(call):
    with pytest.raises(ordreg.OrdregError, match="maximum-likelihood"):
        getattr(fitted(method="firth"), call)()
    with pytest.raises(ordreg.OrdregError, match="has none"):
        getattr(fitted("y ~ 1"), call)()


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("seed", range(4))
def test_an_unidentified_scale_is_never_called_separation(link, seed):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({"g": rng.choice(list("abc"), 200), "y": rng.integers(4, size=200)})
    for formula, free in (("y ~ g", "g"), ("I(y > 1) ~ g", None)):
        with pytest.raises(ordreg.ConvergenceError, match="scale terms are not identified"):
            ordreg.fit(formula, data, link=link, scale="g", nonparallel=free)


@pytest.mark.parametrize("levels", [[0, 3], [1, 2]])
def test_an_infinite_scale_is_not_called_unidentified(levels):
    data = pd.DataFrame({"g": [0] * 8 + [1] * 4, "y": [0, 1, 2, 3] * 2 + levels * 2})
    with pytest.raises(ordreg.OrdregError, match=r"'scale: g' (is infinite|are still moving)"):
        ordreg.fit("y ~ g", data, scale="g")
