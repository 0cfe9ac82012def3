import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from checks_support import FORMULA, draw, fitted, frozen_data, housing, repeated, wine
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats
from support import LINKS, reference

import ordreg
from ordreg.regression.checks.proportionality import binary_fits

FROZEN = reference("checks")


def test_survey(survey):
    test = ordreg.fit("warm ~ yr89 + male + white + age + ed + prst", survey).brant()
    assert (round(test.statistic, 3), test.df) == (49.181, 12)
    assert test.table["statistic"].round(2).tolist() == [13.01, 22.24, 1.27, 7.38, 4.31, 4.33]
    test = ordreg.fit("warm ~ male + white + age + ed", survey).brant()
    assert (round(test.statistic, 3), test.df) == (31.715, 8)
    assert test.table["statistic"].round(2).tolist() == [21.63, 1.84, 6.24, 2.68]


@pytest.mark.parametrize("link", ["logit", "probit"])
def test_equals_the_formula_on_statsmodels_fits(link):
    data = draw(2000)
    x = sm.add_constant(data[["x", "b"]].to_numpy())
    model, law = (sm.Logit, stats.logistic) if link == "logit" else (sm.Probit, stats.norm)
    b = np.array([model(data["y"] > j, x).fit(disp=0, tol=1e-12).params for j in range(3)])
    p = law.cdf(b @ x.T)
    gain = law.pdf(b @ x.T) / (p * (1 - p))

    def product(j, k):
        return (x.T * gain[j] * gain[k] * (p[max(j, k)] - p[j] * p[k])) @ x

    inverse = [np.linalg.inv(product(j, j)) for j in range(3)]
    joint = np.block(
        [[inverse[j] @ product(j, k) @ inverse[k] for k in range(3)] for j in range(3)]
    )
    steps = np.kron(np.diff(np.eye(3), axis=0), np.eye(3)[1:])
    gap = steps @ b.ravel()
    test = ordreg.fit("y ~ x + b", data, link=link).brant()
    assert test.statistic == pytest.approx(gap @ np.linalg.solve(steps @ joint @ steps.T, gap))
    assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, 4))


@pytest.mark.parametrize("link", FROZEN["binary"])
def test_binary_slopes_match_glm(link):
    table = fitted(link=link, offset="o", freq_weights="f").brant().cutpoints
    assert_allclose(table["estimate"], np.ravel(FROZEN["binary"][link], "F"), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("clusters", {"cluster": "id"}),
        ("weights", {"sampling_weights": "w"}),
        ("all", {"cluster": "id", "strata": "s", "sampling_weights": "w"}),
    ],
)
def test_design_based_statistics_match_survey(name, options):
    test, frozen = fitted(**options).brant(), FROZEN["designs"][name]
    d, q = {"clusters": 49, "weights": 499, "all": 45}[name], np.array([12, *test.table["df"]])
    expected = np.array(list(frozen.values())) * (d - q + 1) / (q * d)
    assert_allclose([test.statistic, *test.table["statistic"]], expected, rtol=1e-6)
    assert test.pvalue == pytest.approx(stats.f.sf(test.statistic, 12, d - 11))


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("design", [{}, {"cluster": "id", "sampling_weights": "w"}])
def test_cutpoints_are_the_fits_to_each_dichotomy(link, design):
    m = fitted(link=link, offset="o", **design)
    alone = fitted(link=link, offset="o", levels=[(1, 2), (3, 4, 5)], **design)
    table = m.brant(alpha=0.1).cutpoints.query("cutpoint == '2|3'").set_index("coefficient")
    expected = alone.tidy(0.1).iloc[:-1]
    assert_allclose(table[expected.columns], expected, rtol=1e-6, atol=1e-9)
    assert_allclose(table["ordinal"], m.slopes)
    assert_allclose(table["precision_lost"], 1 - (m.bse / alone.bse)[table.index] ** 2, rtol=1e-5)


def every_statistic(m):
    fit = m.goodness_of_fit()
    tables = [m.brant().table, m.score_test().table, m.nonparallel_tests(), m.scale_tests()]
    wholes = [m.brant(), m.score_test(), fit.lipsitz, fit.hosmer_lemeshow]
    return np.concatenate([*(t["statistic"] for t in tables), [t.statistic for t in wholes]])


@pytest.mark.parametrize("design", [{}, {"cluster": "id"}, {"robust": True}])
def test_frequency_weights_are_repeats(design):
    weighted = every_statistic(fitted(freq_weights="f", **design))
    assert_allclose(weighted, every_statistic(fitted(data=repeated(frozen_data()), **design)), 1e-6)


def test_row_order_units_coding_and_missing_rows_do_not_matter():
    data = frozen_data().sample(frac=1, random_state=0)
    data = data.assign(x=1e6 + 1e3 * data["x"], b=1e-9 * data["b"], g=data["g"].replace("p", "z"))
    data = pd.concat([data.iloc[:7].assign(x=np.nan), data])
    expected = every_statistic(fitted(cluster="id"))
    assert_allclose(every_statistic(fitted(data=data, cluster="id")), expected, rtol=1e-6)


@pytest.mark.parametrize("family", ["cumulative", "continuation"])
def test_cutpoints_fitted_one_by_one_give_what_one_climb_does(monkeypatch, family):
    data = draw(500).assign(o=np.linspace(0, 2, 500), n=1 + np.arange(500) % 3)
    m = ordreg.fit("y ~ x + b", data, family=family, link="cloglog", offset="o", freq_weights="n")
    together = m.brant()
    monkeypatch.setattr(binary_fits, "_TOGETHER", 0)
    pd.testing.assert_frame_equal(m.brant().cutpoints, together.cutpoints, rtol=1e-6)
    assert_allclose(m.brant().statistic, together.statistic, rtol=1e-8)


def test_reversed_levels_mirror_the_link():
    mirrored = fitted(link="loglog", levels=[5, 4, 3, 2, 1])
    assert_allclose(every_statistic(mirrored), every_statistic(fitted(link="cloglog")), rtol=1e-6)


def test_uncentred_polynomials_lose_nothing():
    data = frozen_data().assign(year=lambda d: 2000 + 5 * d["x"])
    raw, centred = (fitted(f"y ~ {x} + I({x}**2) + I({x}**3)", data) for x in ("year", "x"))
    for call in ("brant", "score_test"):
        a, b = getattr(raw, call)(), getattr(centred, call)()
        assert (a.statistic, a.df) == (pytest.approx(b.statistic, rel=1e-5), b.df)


def test_sparse_columns_give_what_dense_ones_do():
    data = draw(1200).assign(g=np.arange(1200) % 40)
    data = data.join(pd.get_dummies(data["g"], prefix="d", dtype=float).iloc[:, 1:])
    data.loc[(data["g"] == 7) & (data["y"] == 0), "y"] = 1
    wide = ordreg.fit("y ~ x + C(g)", data)
    dense = ordreg.fit("y ~ x + " + " + ".join(data.filter(like="d_")), data)
    assert wide._estimate.sample.rows.x.sparse is not None
    for call in ("brant", "score_test"):
        a, b = getattr(wide, call)(), getattr(dense, call)()
        assert (a.statistic, a.df) == (pytest.approx(b.statistic, rel=1e-6), b.df)
    assert_allclose(wide.influence(), dense.influence(), atol=1e-8)


def test_nonparallel_terms_are_shown_but_not_tested():
    test, plain = fitted(nonparallel="b").brant(), fitted().brant()
    assert_allclose(test.table["statistic"], plain.table["statistic"].drop("b"), rtol=1e-7)
    assert test.df == 9
    assert test.cutpoints.query("term == 'b'")["ordinal"].nunique() == 4


def test_a_firth_fit_has_the_same_binary_fits():
    assert fitted(method="firth").brant().statistic == pytest.approx(fitted().brant().statistic)


def test_separated_slopes_are_named_and_the_rest_tested():
    test, data = wine().brant(), ordreg.datasets.load("wine")
    assert (test.df, test.table["df"].tolist()) == (4, [1, 3])
    assert "'temp[T.warm]' at 1|2" in test.note
    assert "4|5" in test.table.loc["temp", "note"]
    assert test.table.loc["contact", "note"] == ""
    table = test.cutpoints.set_index(["term", "cutpoint"])
    assert table.loc["temp", "estimate"].isna().tolist() == [True, False, False, True]
    cold = data[data["temp"] == "cold"]
    alone = ordreg.fit("rating ~ contact", cold, levels=[1, (2, 3, 4)]).tidy().iloc[0]
    assert_allclose(table.loc[("contact", "1|2"), alone.index].astype(float), alone, rtol=1e-6)


@pytest.mark.parametrize("design", [{}, {"cluster": "id"}])
def test_a_separated_reference_group_costs_no_more_than_another(design):
    data = frozen_data().query("g != 'p' or y > 1")
    first, last = (
        fitted(data=part, **design).brant() for part in (data, data.replace({"g": {"p": "z"}}))
    )
    assert first.df == last.df == 11
    assert first.statistic == pytest.approx(last.statistic, rel=1e-6)
    assert_allclose(first.table["statistic"], last.table["statistic"], rtol=1e-6)


def test_a_completely_separated_cutpoint_is_left_out():
    data = draw(400)
    data.loc[data["x"] > 1.8, "y"] = 4
    test = ordreg.fit("y ~ x + b", data).brant()
    without = ordreg.fit("y ~ x + b", data, levels=[0, 1, 2, (3, 4)]).brant()
    assert (test.statistic, test.df) == (pytest.approx(without.statistic), 4)
    assert "3|4" in test.note


def test_too_few_clusters_leave_the_terms_that_can_be_tested():
    test = fitted(cluster="s").brant()
    assert np.isnan(test.pvalue)
    assert "too few clusters" in test.note
    assert test.table["p_value"].isna().tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("formula", "options", "words"),
    [
        ("b ~ x", {}, "at least three levels"),
        ("x ~ b", {}, "at most 30 levels"),
        ("y ~ 1", {}, "has none"),
        ("y ~ x", {"nonparallel": True}, "has none"),
        (FORMULA, {"scale": "b"}, "score_test"),
        (FORMULA + " + (1 | id)", {}, "There is no .* here: it"),
    ],
)
def test_refusals(formula, options, words):
    with pytest.raises(ordreg.OrdregError, match=words):
        fitted(formula, **options).brant()


def test_the_result_cannot_be_changed_and_escapes_labels():
    data = frozen_data().replace({"g": {"q": "q<b>", "r": "r$1$"}})
    test = fitted(data=data).brant()
    table, cutpoints = test.table, test.cutpoints
    table.iloc[0, 0] = cutpoints.iloc[0, 3] = -1.0
    assert test.table.iloc[0, 0] > 0
    assert test.cutpoints.iloc[0, 3] > 0
    assert "q<b>" in str(test)
    assert "q&lt;b&gt;" in test.as_html()
    legend = test.plot().axes[2].get_legend()
    assert [text.get_text() for text in legend.get_texts()] == ["q<b>", r"r\$1\$"]
    pyplot.close("all")


def test_plot_has_a_panel_a_term():
    test = housing().brant()
    axes = test.plot().axes
    assert [ax.get_title().split(" (")[0] for ax in axes] == ["Infl", "Type", "Cont: High"]
    common, points = axes[2].lines[:2]
    own = test.cutpoints.query("term == 'Cont'")
    assert_allclose([common.get_ydata(), points.get_ydata()], own[["ordinal", "estimate"]].T)
    figure, ax = pyplot.subplots()
    assert test.plot("Type", ax=ax) is figure
    with pytest.raises(ordreg.OrdregError, match="one panel"):
        test.plot(ax=ax)
    with pytest.raises(ordreg.OrdregError, match="Choose from"):
        test.plot("type")
    pyplot.close("all")


def test_the_legend_shows_labels_as_typed():
    rng = np.random.default_rng(0)
    groups = pd.Categorical.from_codes(rng.integers(3, size=300), ["a", "_x", "$10k-$20k"])
    m = ordreg.fit("y ~ g", {"g": groups, "y": rng.integers(3, size=300)})
    figure = m.brant().plot().figure
    texts = [text.get_text() for text in figure.axes[0].get_legend().get_texts()]
    assert texts == ["_x", r"\$10k-\$20k"]
    pyplot.close(figure)
