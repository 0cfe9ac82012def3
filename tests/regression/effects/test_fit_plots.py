import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy import integrate
from statsmodels.stats.proportion import proportion_confint

import ordreg
from ordreg.regression.checks.prediction.binned import calibration, residual_view
from ordreg.regression.effects.curves import curves
from ordreg.regression.effects.latent import latent
from ordreg.report.words import Words

WARM = "warm ~ male + age + ed"


@pytest.fixture(autouse=True)
def close_figures():
    yield
    pyplot.close("all")


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(8)
    return ordreg.datasets.simulate_warm(600).assign(
        f=rng.integers(1, 4, 600), w=rng.uniform(0.5, 2, 600), g=np.arange(600) % 40
    )


@pytest.fixture(scope="module")
def m(data):
    return ordreg.fit(WARM, data)


def test_coefficients_draw_the_intervals(m):
    ax = m.plot.coefficients(["age", "male"], odds_ratios=True, alpha=0.1)
    table = m.odds_ratios(0.1).loc[["age", "male[T.Women]"]]
    assert [text.get_text() for text in ax.get_yticklabels()] == [
        "age",
        "Men (ref.)",
        "Women",
        "male",
    ]
    bars, points = ax.collections
    assert_allclose(np.array(bars.get_segments())[..., 0], table[["conf_low", "conf_high"]])
    assert_allclose(points.get_offsets()[:, 0], table["estimate"])


def test_curves_are_the_average_predictions(m):
    figure = m.plot.probabilities("age", by="male", at={"ed": [8, 16]}, which="exceedance")
    assert figure.axes[2].get_title() == "male: Women, ed: 8"
    line = figure.axes[2].lines[1]
    table = m.average_predictions({"ed": 8, "age": line.get_xdata()}, "male", "exceedance")
    assert line.get_label() == "A"
    assert_allclose(line.get_ydata(), table.query("male == 'Women' and level == 'A'")["estimate"])


def test_a_factor_gets_points(m):
    ax = m.plot.probabilities("male")
    assert [text.get_text() for text in ax.get_xticklabels()] == ["Men", "Women"]
    table = m.average_predictions({"male": ["Men", "Women"]})
    assert_allclose(ax.lines[0].get_ydata(), table.query("level == 'SD'")["estimate"])


@pytest.mark.parametrize("options", [{}, {"freq_weights": "w"}, {"sampling_weights": "w"}])
def test_large_samples_are_thinned_without_a_visible_change(options):
    big = ordreg.datasets.simulate_warm(30_000)
    big["w"] = np.where(big["ed"] > 12, 3.0, 1.0)
    m, at = ordreg.fit(WARM, big, **options), {"age": [20, 80]}
    figures = ["estimate", "conf_low", "conf_high"]
    drawn = curves([m._estimate], "age", "white", at, None, 0.05).table[figures]
    exact = m.average_predictions(at, "white")[figures]
    assert_allclose(drawn, exact, atol=1e-4)
    view = residual_view(m._estimate, "ed", "probability", 0, Words())
    assert len(view.points[0]) == 3000 and view.total == m.nobs


@pytest.mark.parametrize("options", [{"link": "cloglog", "scale": "male"}, {"nonparallel": "male"}])
def test_latent_areas_are_the_probabilities(data, options):
    m = ordreg.fit("warm ~ male + age", data, sampling_weights="w", **options)
    view = latent(m._estimate, None, "male", Words())
    ages = [np.average(part["age"], weights=part["w"]) for _, part in data.groupby("male")]
    expected = m.predict({"male": ["Men", "Women"], "age": ages}, "cumprob").iloc[:, :-1]
    for density, cuts, below in zip(
        view.density, view.thresholds, expected.to_numpy(), strict=True
    ):
        areas = integrate.cumulative_trapezoid(density, view.x, initial=0)
        assert_allclose(np.interp(cuts, view.x, areas), below, atol=2e-3)


def test_calibration_by_hand(data):
    m = ordreg.fit("warm ~ male", data, freq_weights="f")
    bins = calibration(m._estimate, None, None, 0.05, Words())["warm > D"]
    total = data.groupby("male")["f"].sum()
    above = data[data["warm"].isin(["A", "SA"])].groupby("male")["f"].sum()
    assert_allclose(bins.x, m.predict({"male": ["Men", "Women"]}, "exceedance")["A"])
    assert_allclose(bins.y, above / total)
    assert_allclose([bins.low, bins.high], proportion_confint(above, total, method="wilson"))


def test_copies_in_a_cluster_do_not_narrow_the_intervals(data):
    once, thrice = (
        calibration(ordreg.fit(WARM, d, cluster="g")._estimate, None, 4, 0.05, Words())["warm > D"]
        for d in (data, pd.concat([data] * 3))
    )
    assert_allclose(once, thrice, atol=1e-8)


def test_residual_means_are_those_of_the_residuals(m, data):
    view = residual_view(m._estimate, "white", "surrogate", 3, Words())
    assert_allclose(view.trend.y, m.residuals(seed=3).groupby(data["white"]).mean())


def every_plot(m, variable, **options):
    others = (m.plot.coefficients, m.plot.latent, m.plot.calibration, m.plot.residuals)
    return [m.plot.probabilities(variable, **options), *(plot(**options) for plot in others)]


def test_each_plot_takes_axes_or_makes_its_own(m):
    ax = pyplot.subplots()[1]
    assert all(drawn is ax for drawn in every_plot(m, "age", ax=ax))
    assert len(pyplot.get_fignums()) == 1
    assert [type(one) for one in every_plot(m, "age")] == [Axes, Axes, Axes, Figure, Figure]


def test_labels_stay_text(data):
    labels = {"SD": "$\\bad{$", "D": "_hidden", "A": "$10k-$20k", "SA": "<b>"}
    odd = pd.DataFrame({"$y^^$": data["warm"].map(labels), "g": data["male"] + "$^^$"})
    m = ordreg.fit("`$y^^$` ~ g", odd, levels=list(labels.values()))
    drawn = every_plot(m, "g")
    assert len(drawn[0].get_legend().get_texts()) == 4
    for one in [*drawn, m.plot.residuals("g"), m.compare_multinomial(2).plot()]:
        one.figure.draw_without_rendering()


def test_hundreds_of_levels_stay_legible(data):
    m = ordreg.fit("y ~ age", data.assign(y=data["w"] + data["age"] / 50), link="cauchit")
    curve, _, density, panels, _ = every_plot(m, "age")
    assert curve.get_ylabel() == "Mean of y" and len(panels.axes) == 12
    assert len(density.collections) < 50


def test_refusals(m):
    for call, words in [
        (lambda: m.plot.probabilities("agee"), "'male', 'age', 'ed'"),
        (lambda: m.plot.probabilities("age", by="prst"), "limit is 12"),
        (lambda: m.plot.probabilities("age", by="male", ax=pyplot.gca()), "one panel"),
        (lambda: m.plot.coefficients("sex"), "Unknown term"),
        (lambda: m.plot.residuals("agee"), "no column"),
        (lambda: m.plot.calibration(bins=0), "whole number"),
        (lambda: m.plot.latent({"male": "Men", "age": np.nan, "ed": 3}), "missing"),
        (m.plot, "Choose a plot"),
    ]:
        with pytest.raises(ordreg.OrdregError, match=words):
            call()
