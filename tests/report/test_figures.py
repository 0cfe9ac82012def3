"""Figures for print: words for people, groups in one panel, and a fit against the data."""

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgb
from numpy.testing import assert_allclose

import ordreg

TRIAL = ordreg.datasets.simulate_trial(150, seed=2).assign(
    month=lambda d: d["visit"].map({1: 0, 2: 1, 3: 3, 4: 12}),
    site=lambda d: np.array(["north", "south", "west"])[d["id"] % 3],
    w=lambda d: 1.0 + d["id"] % 2,
)
FORMULA = "pain ~ arm * C(month) + C(site, Treatment('west')) + age"
FIT = ordreg.fit(FORMULA, TRIAL)
ARMS, MONTHS = {"arm": ["control", "treated"]}, {"month": [0, 1, 3, 12]}
LABELS = {"pain": ("Ache", {"mild": "Slight"}), "arm": ("Group", {"treated": "Drug"})}
LABELS |= {"site": "Centre", "age": "Years", "month": "Time"}
PLOTS = {
    "coefficients": lambda **more: FIT.plot.coefficients(odds_ratios=True, **more),
    "probabilities": lambda **more: FIT.plot.probabilities("age", by="arm", **more),
    "overlay": lambda **more: FIT.plot.probabilities("site", at=ARMS, overlay=True, **more),
    "effects": lambda **more: FIT.plot.effects(["arm", "site"], **more),
    "odds ratios": lambda **more: FIT.plot.odds_ratios("arm", MONTHS, "site", **more),
    "comparison": lambda **more: FIT.plot.comparison("arm", **more),
    "latent": lambda **more: FIT.plot.latent(by="arm", **more),
    "calibration": lambda **more: FIT.plot.calibration(**more),
    "residuals": lambda **more: FIT.plot.residuals("arm", **more),
    "shares": lambda **more: ordreg.shares(TRIAL, "pain", ["site", "arm"]).plot(**more),
    "polychoric": lambda **more: ordreg.polychoric(TRIAL["pain"], TRIAL["month"]).plot(**more),
    "multinomial": lambda **more: FIT.compare_multinomial(2).plot(**more),
    "brant": lambda **more: FIT.brant().plot(["arm", "C(site, Treatment('west'))"], **more),
}


def texts_of(figure):
    found = figure.findobj(lambda artist: hasattr(artist, "get_text") and artist.get_visible())
    return " ".join(text.get_text() for text in found)


@pytest.mark.parametrize("name", PLOTS)
def test_every_plot_is_in_words_and_reads_in_greyscale(name):
    figure = PLOTS[name](labels=LABELS).figure
    text = texts_of(figure)
    assert not any(raw in text for raw in ("[T.", "C(", "pain", "mild", "arm", "treated", "site"))
    first = figure.axes[0]
    assert first.get_xlabel() or figure.get_supxlabel()
    assert first.get_ylabel() or figure.get_supylabel()
    for legend in filter(None, [*figure.legends, *(ax.get_legend() for ax in figure.axes)]):
        looks = [look_in_grey(handle) for handle in legend.legend_handles]
        assert len(set(looks)) == len(looks)


def test_a_heat_map_has_axis_titles():
    ax = ordreg.correlations(TRIAL[["pain", "month"]]).plot()
    assert ax.get_xlabel() == ax.get_ylabel() == "Variable"


def look_in_grey(handle):
    if hasattr(handle, "get_marker"):
        return handle.get_marker(), str(handle._unscaled_dash_pattern)
    return round(6 * np.dot(to_rgb(handle.get_facecolor()), [0.299, 0.587, 0.114]))


def test_a_factor_stands_under_its_heading_with_its_reference():
    ax = FIT.plot.coefficients("site", labels=LABELS)
    ticks = sorted(zip(ax.get_yticks(), ax.get_yticklabels(), strict=True))
    assert [text.get_text() for _, text in ticks] == ["Centre", "north", "south", "west (ref.)"]
    values, places = ax.collections[1].get_offsets().T
    assert_allclose(values, FIT.params.filter(like="site"))
    assert_allclose(places, [place for place, _ in ticks[1:3]])


def test_arms_over_time_share_a_panel():
    ax = FIT.plot.probabilities("month", at=ARMS, which="exceedance", levels="severe", overlay=True)
    table = FIT.average_predictions(ARMS | MONTHS, which="exceedance").query("level == 'severe'")
    assert_allclose(np.ravel([line.get_ydata() for line in ax.lines]), table["estimate"])
    assert_allclose(np.mean([line.get_xdata() for line in ax.lines], axis=0), MONTHS["month"])
    assert [text.get_text() for text in ax.get_legend().texts] == ARMS["arm"]
    assert ax.get_ylabel() == "P(pain \N{GREATER-THAN OR EQUAL TO} severe)"


def test_contrasts_share_a_panel_along_a_factor():
    figure = FIT.plot.effects("site", ARMS, overlay=True, along="arm", levels=["none", "severe"])
    table = FIT.marginal_effects("site", ARMS).query("level == 'severe'")
    drawn = [line.get_ydata() for line in figure.axes[1].lines[:2]]
    assert_allclose(np.ravel(drawn), table["estimate"])
    assert [text.get_text() for text in figure.legends[0].texts] == ["north - west", "south - west"]


def test_a_value_that_is_held_stands_in_the_title():
    ax = FIT.plot.effects("arm", {"age": 40}, which="mean")
    assert ax.get_title() == "age: 40" and ax.get_xlabel() == "arm"


def test_odds_ratios_over_time():
    ax, table = FIT.plot.odds_ratios("arm", MONTHS), FIT.odds_ratios(terms="arm", at=MONTHS)
    assert_allclose(ax.lines[0].get_xydata(), table[["month", "estimate"]])
    limits = np.array(ax.collections[0].get_segments())[..., 1]
    assert_allclose(limits, table[["conf_low", "conf_high"]])
    assert ax.get_yscale() == "log" and ax.lines[1].get_ydata()[0] == 1


def test_a_measurement_is_spaced_by_value():
    dose = np.round(np.exp(np.random.default_rng(0).integers(15, size=len(TRIAL)) / 3), 1)
    m = ordreg.fit("dose ~ arm", TRIAL.assign(dose=dose))
    values = np.unique(dose)
    assert_allclose(m.plot.effects("arm", which="exceedance").lines[0].get_xdata(), values[1:])
    drawn = m.plot.effects("arm").lines[0].get_ydata()
    assert_allclose(drawn, m.marginal_effects("arm", which="exceedance")["estimate"])
    assert_allclose(m.brant().plot().axes[0].lines[1].get_xdata(), (values[1:] + values[:-1]) / 2)


def drawn_comparison(figure):
    """(the fit, the multinomial and the shares; levels; bins)"""
    return np.array([[line.get_ydata() for line in ax.lines] for ax in figure.axes]).swapaxes(0, 1)


def test_comparison_has_both_models_and_the_shares():
    design = {"sampling_weights": "w", "cluster": "id"}
    fits = [entry(FORMULA, TRIAL, **design) for entry in (ordreg.fit, ordreg.multinomial)]
    figure = fits[0].plot.comparison("visit")
    *models, observed = drawn_comparison(figure)
    for m, curves in zip(fits, models, strict=True):
        assert_allclose(curves.T.ravel(), m.average_predictions(by="visit")["estimate"], atol=1e-6)
    shares = ordreg.shares(TRIAL, "pain", "visit", **design).table
    assert_allclose(observed.T.ravel(), shares["estimate"])
    limits = np.array(figure.axes[0].collections[0].get_segments())[..., 1]
    assert_allclose(limits, shares.query("level == 'none'")[["conf_low", "conf_high"]])


def test_comparison_counts_a_patient_once():
    figure = ordreg.fit("pain ~ arm + (1 | id)", TRIAL).plot.comparison("w")
    limits = np.array(figure.axes[0].collections[0].get_segments())[..., 1]
    shares = ordreg.shares(TRIAL, "pain", "w", cluster="id").table.query("level == 'none'")
    assert_allclose(limits, shares[["conf_low", "conf_high"]])


def test_comparison_of_a_pooled_fit_and_rows_without_a_bin():
    holed = TRIAL.assign(visit=TRIAL["visit"].mask(TRIAL["id"] > 140))
    frames = [holed.assign(pain=holed["pain"].mask(holed["id"] < 9, x)) for x in ("none", "severe")]
    figure = ordreg.pool(ordreg.fit("pain ~ age", x) for x in frames).plot.comparison("visit")
    shares = ordreg.shares(frames, "pain", "visit").table
    assert_allclose(drawn_comparison(figure)[2].T.ravel(), shares["estimate"])
    limits = np.array(figure.axes[3].collections[0].get_segments())[..., 1]
    assert_allclose(limits, shares.query("level == 'severe'")[["conf_low", "conf_high"]])


def test_summary_of_odds_ratios():
    frames = [TRIAL.assign(age=TRIAL["age"].mask(TRIAL["id"] < 9, age)) for age in (30, 70)]
    fits = [FIT, ordreg.fit("pain ~ arm + (1 | id)", TRIAL)]
    fits.append(ordreg.pool(ordreg.fit("pain ~ arm + age", data) for data in frames))
    for m in fits:
        lines = str(m.summary(0.1, odds_ratios=True, labels=LABELS)).splitlines()
        [row] = (line.split()[2:] for line in lines if line.startswith("Group: Drug  "))
        shown = pd.to_numeric(pd.Series(row), errors="coerce")
        expected = m.odds_ratios(0.1).iloc[0]
        for name in ("estimate", "std_error", "conf_low", "conf_high"):
            assert np.isclose(shown, expected[name], atol=5e-4).any()
        assert any(
            line.startswith("none | Slight") and f"{m.params['none|mild']:.3f}" in line
            for line in lines
        )
        assert any(line.startswith("Levels") and "< Slight" in line for line in lines)
        assert any(line.startswith("Reference") and "Group = control" in line for line in lines)
        assert "arm[T.treated]" in str(m)
    with pytest.raises(ordreg.OrdregError, match="probit"):
        ordreg.fit("pain ~ arm", TRIAL, link="probit").summary(odds_ratios=True)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: FIT.plot.probabilities("age", levels="awful"), "levels= takes some of 'none'"),
        (lambda: FIT.plot.effects("arm", MONTHS, along="age"), "Choose from 'month'"),
        (lambda: FIT.plot.effects("arm", along="age"), "neither is given"),
        (lambda: FIT.plot.probabilities("age", overlay="arm"), "True or False"),
        (lambda: FIT.plot.comparison("agee"), "no column"),
        (lambda: FIT.plot.coefficients(labels="Age"), "takes a dict"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(ordreg.OrdregError, match=words):
        call()


def ticks_of(ax):
    ax.figure.canvas.draw()
    return [tick for tick in ax.get_xticklabels() if tick.get_text()]


def test_uneven_visits_get_ticks_that_can_be_read():
    words = {"month": {0: "At baseline", 1: "First month", 3: "A quarter", 12: "A year"}}
    named = FIT.plot.odds_ratios("arm", MONTHS, labels=words)
    assert [tick.get_text() for tick in ticks_of(named)] == list(words["month"].values())
    assert named.get_xticks().tolist() == [0, 1, 2, 3]
    assert FIT.plot.odds_ratios("arm", MONTHS).get_xticks().tolist() == MONTHS["month"]
    numbers = FIT.plot.effects("arm", {"age": [40, 40.25, 40.5, 70]}, which="mean")
    assert np.ptp(np.diff(numbers.get_xticks())) == 0 and numbers.get_xlim()[1] > 70


def test_codes_with_words_are_groups():
    figure = FIT.plot.comparison("w", labels={"w": {1: "Light", 2: "Heavy"}})
    assert [tick.get_text() for tick in ticks_of(figure.axes[0])] == ["Light", "Heavy"]
    nested = ordreg.fit("pain ~ arm + (1 | site/w)", TRIAL, quadrature=1)
    ax = nested.plot.random_effects("w", labels={"site": {"west": "W"}, "w": {2: "Heavy"}})
    assert "W:Heavy" in texts_of(ax.figure)


def test_hazard_ratios_are_drawn():
    frames = [TRIAL, TRIAL.assign(age=TRIAL["age"][::-1].to_numpy())]
    fits = [ordreg.fit(FORMULA, frame, link="cloglog") for frame in frames]
    for m in (fits[0], ordreg.pool(fits)):
        ax = m.plot.hazard_ratios("arm", MONTHS)
        assert_allclose(
            ax.lines[0].get_ydata(), m.hazard_ratios(terms="arm", at=MONTHS)["estimate"]
        )
        assert ax.get_ylabel() == "Hazard ratio" and ax.get_yscale() == "log"
    with pytest.raises(ordreg.OrdregError, match="Use hazard_ratios"):
        fits[0].plot.coefficients(odds_ratios=True)


def test_a_summarys_prose_is_in_words(tmp_path):
    labels = {"pain": ("Ache", {TRIAL["pain"].max(): "Worst"}), "id": "Patient"}
    m = ordreg.fit("pain ~ arm + (1 | id)", TRIAL)
    m.save(tmp_path / "fit.json")
    for fit in (m, ordreg.load(tmp_path / "fit.json")):
        text = " ".join(str(fit.summary(labels=labels)).split())
        assert "moves Ache up, toward Worst." in text and "for a given Patient;" in text


def test_no_line_joins_the_effects_in_two_coded_groups():
    m = ordreg.fit("pain ~ arm * odd", TRIAL.assign(odd=TRIAL["id"] % 2))
    assert m.plot.odds_ratios("arm", by="odd").lines[0].get_linestyle() == "None"
