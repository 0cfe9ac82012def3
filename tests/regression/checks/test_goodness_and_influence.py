import numpy as np
import pytest
from checks_support import draw, fitted, frozen_data, housing, repeated, wine
from numpy.testing import assert_allclose
from support import LINKS, finite_differences, reference

import ordreg
from ordreg.regression.checks import influence

FROZEN = reference("checks")["goodness"]


def test_grouped_tests_match_r():
    found = fitted().goodness_of_fit()
    assert found.lipsitz.statistic == pytest.approx(FROZEN["lipsitz"])
    assert found.hosmer_lemeshow.statistic == pytest.approx(FROZEN["hosmer_lemeshow"])
    assert (found.groups, found.lipsitz.df, found.hosmer_lemeshow.df) == (10, 9, 35)
    assert_allclose(found.observed.sum(axis=1), found.expected.sum(axis=1))
    assert np.isnan(found.pearson.pvalue)
    assert "repeat too little" in found.table.loc["deviance", "note"]


def test_pattern_tests_match_vgam():
    found = housing().goodness_of_fit()
    assert found.pearson.statistic == pytest.approx(FROZEN["pearson"])
    assert found.deviance.statistic == pytest.approx(FROZEN["deviance"])
    assert found.pearson.df == found.deviance.df == FROZEN["df"]


def test_patterns_are_those_of_the_design_and_its_offset():
    assert fitted("y ~ I(x > 0) + b").goodness_of_fit().pearson.df == 4 * 4 - 6
    data = frozen_data().assign(o=lambda d: d["b"] / 2)
    assert fitted("y ~ g", data, offset="o").goodness_of_fit().pearson.df == 6 * 4 - 6
    wide = draw(3000).assign(g=np.arange(3000) % 40)
    assert ordreg.fit("y ~ C(g) + b", wide).goodness_of_fit().pearson.df == 80 * 3 - 43


@pytest.mark.parametrize("options", [{}, {"scale": "b"}, {"thresholds": "equidistant"}])
def test_hosmer_lemeshow_is_pearson_where_the_groups_are_the_patterns(options):
    found = fitted("y ~ b + I(x > 0)", **options).goodness_of_fit()
    assert found.hosmer_lemeshow.statistic == pytest.approx(found.pearson.statistic)
    assert found.hosmer_lemeshow.df == found.pearson.df


def test_an_omitted_square_is_found():
    data = draw(2000, curve=0.5)
    assert ordreg.fit("y ~ x + b", data).goodness_of_fit().lipsitz.pvalue < 1e-6
    assert ordreg.fit("y ~ x + I(x**2) + b", data).goodness_of_fit().lipsitz.pvalue > 0.05


def test_the_deviance_is_withheld_over_many_small_cells():
    data = draw(4000).assign(x=lambda d: d["x"].rank() // 26)
    found = ordreg.fit("y ~ x + b", data).goodness_of_fit()
    assert found.pearson.pvalue >= 0
    assert np.isnan(found.deviance.pvalue)
    assert "too small" in found.deviance.note


@pytest.mark.parametrize(
    ("formula", "options", "tested"),
    [
        ("y ~ 1", {}, []),
        ("y ~ b", {"nonparallel": True}, []),
        ("x ~ b + o", {}, ["lipsitz"]),
        ("b ~ x", {}, ["lipsitz", "hosmer_lemeshow"]),
        ("y ~ b + g", {"cluster": "id"}, ["lipsitz", "hosmer_lemeshow"]),
    ],
)
def test_tests_that_do_not_apply_say_why(formula, options, tested):
    found = fitted(formula, **options).goodness_of_fit()
    table = found.table
    assert list(table["p_value"].dropna().index) == tested
    assert all(table.drop(tested)["note"])
    assert "Notes" in str(found)


@pytest.mark.parametrize("groups", [2, 101, 7.5, "10"])
def test_bad_groups(groups):
    with pytest.raises(ordreg.OrdregError, match="groups must be"):
        wine().goodness_of_fit(groups)


def one_step(m, row):
    """A Newton step on the other rows' likelihood, by finite differences."""
    estimate = m._estimate
    sample, weights = estimate.sample, estimate.sample.design.weights
    weights = np.ones(len(sample.y)) if weights is None else weights.copy()
    weights[row] = 0

    def gradient(params):
        return estimate.family.scores(params, sample.rows, sample.y).transpose_dot(weights)

    hessian = finite_differences(gradient, estimate.params, 1e-6)
    return np.linalg.solve(hessian, gradient(estimate.params))


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("options", [{}, {"nonparallel": "b", "sampling_weights": "w"}])
def test_influence_is_one_newton_step(link, options):
    m = fitted(link=link, offset="o", **options)
    table, y = m.influence(), frozen_data()["y"]
    for row in (y.idxmin(), y.idxmax(), (y == 3).idxmax()):
        assert_allclose(table.loc[row], one_step(m, row), atol=1e-8)


def test_influence_with_hundreds_of_levels_has_the_slopes():
    m = fitted("x ~ b + o")
    table = m.influence()
    assert list(table.columns) == ["b", "o"]
    for row in (0, frozen_data()["x"].idxmin(), frozen_data()["x"].idxmax()):
        assert_allclose(table.loc[row], one_step(m, row)[:2], atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"scale": "b"}, {"thresholds": "symmetric"}])
def test_influence_is_close_to_a_refit(options):
    data, m = frozen_data(), fitted(**options)
    table = m.influence()
    row = table["x"].abs().idxmax()
    exact = m.params - fitted(data=data.drop(index=row), **options).params
    assert_allclose(table.loc[row], exact, atol=0.03 * exact.abs().max())
    assert_allclose(m.influence(standardized=True), table / m.bse)


@pytest.mark.parametrize("n", [80, 400])
def test_influence_with_a_continuous_response_is_close_to_a_refit(n):
    rng = np.random.default_rng(0)
    x = rng.normal(size=n)
    y = x + rng.logistic(size=n)
    m = ordreg.fit("y ~ x", {"x": x, "y": y})
    rows = [*range(8), y.argmin(), y.argmax()]
    without = [ordreg.fit("y ~ x", {"x": np.delete(x, i), "y": np.delete(y, i)}) for i in rows]
    exact = [m.params["x"] - other.params["x"] for other in without]
    assert_allclose(m.influence()["x"].iloc[rows], exact, atol=0.03 * m.bse["x"])


def test_influence_keeps_the_index_and_treats_weights_as_repeats():
    data = frozen_data()
    table = fitted(data=data.set_axis(data.index + 1000), freq_weights="f").influence()
    assert_allclose(
        table.to_numpy().repeat(data["f"], 0), fitted(data=repeated(data)).influence(), atol=1e-9
    )
    assert table.index[0] == 1000
    data.loc[3, "x"] = np.nan
    assert 3 not in fitted(data=data).influence().index


def test_a_row_that_alone_identifies_a_slope_has_no_step():
    data = frozen_data()
    row = (data["y"] == 3).idxmax()
    data.loc[row, "g"] = "z"
    assert list(fitted(data=data).influence().isna().any(axis=1).loc[lambda s: s].index) == [row]


def test_influence_refuses_a_table_past_its_limit(monkeypatch):
    monkeypatch.setattr(influence, "MAX_CELLS", 100)
    with pytest.raises(ordreg.OrdregError, match="limit"):
        wine().influence()
