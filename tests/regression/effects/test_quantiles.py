"""Quantiles and means of a continuous response."""

import runpy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pool_support import pooled
from support import ROOT, finite_differences, reference

import ordreg
from ordreg import OrdregError, OrdregWarning
from ordreg.numerics.linearized import Linearized
from ordreg.regression.effects.quantiles import InterpolatedQuantile

FROZEN = reference("contrasts")
AIR = pd.DataFrame(FROZEN["air"])  # R's airquality, from the New York State Dept. of Conservation
AT = {"Temp": [70, 80, 88], "Wind": 10}
NEW = pd.DataFrame(AT)


@pytest.fixture(scope="module")
def m():
    return ordreg.fit("Ozone ~ Temp + Wind", AIR)


@pytest.mark.parametrize("q", [0.25, 0.5, 0.9])
def test_quantiles_equal_rms(m, q):
    theirs = FROZEN["quantiles"][str(q)]
    assert m.predict(NEW, "quantile", q=q).tolist() == theirs["level"]
    averaged = m.average_predictions(AT, which="quantile", q=q)
    assert_allclose(averaged["estimate"], theirs["estimate"], rtol=1e-8)
    # rms interpolates its limits, and ours are levels: the two lie within two levels.
    ours = m.predict_interval(NEW, "quantile", q=q)
    assert ours["estimate"].tolist() == theirs["level"]
    places = np.searchsorted(m.levels, [ours["conf_low"], ours["conf_high"]])
    assert np.abs(places - np.searchsorted(m.levels, [theirs["low"], theirs["high"]])).max() <= 2


def test_means_and_their_errors_equal_rms(m):
    ours, theirs = m.predict_interval(NEW, "mean"), FROZEN["means"]
    assert_allclose(ours["estimate"], theirs["estimate"], rtol=1e-8)
    errors = np.subtract(theirs["high"], theirs["low"]) / (2 * 1.959963985)
    assert_allclose(ours["std_error"], errors, rtol=1e-6)


def test_differences_equal_rms_and_their_errors_are_near_its_bootstrap(m):
    asked = {"terms": {"Temp": [70, 88]}, "at": {"Wind": 10}}
    mean = m.marginal_effects(**asked, which="mean").iloc[0]
    median = m.marginal_effects(**asked, which="quantile", q=0.5).iloc[0]
    theirs = [FROZEN["means"]["estimate"], FROZEN["quantiles"]["0.5"]["estimate"]]
    assert_allclose([mean["estimate"], median["estimate"]], np.ptp(theirs, axis=1), rtol=1e-8)
    assert_allclose([mean["std_error"], median["std_error"]], FROZEN["bootstrap_errors"], rtol=0.2)


def test_the_quantile_of_one_half_is_the_median_and_quantiles_are_those_of_the_rows():
    wine = ordreg.datasets.load("wine")
    for fit in (ordreg.fit("rating ~ temp", wine), pooled()):
        assert fit.predict(which="quantile", q=0.5).equals(fit.predict(which="median"))
    ours = ordreg.fit("Ozone ~ 1", AIR).predict({"any": 0}, "quantile", q=0.8).item()
    assert ours == np.quantile(AIR["Ozone"], 0.8, method="inverted_cdf")


def test_an_averaged_quantile_is_that_of_the_mixture_and_not_the_rows_mean(m):
    ours = m.average_predictions(which="quantile", q=0.9)["estimate"].item()
    assert ours == pytest.approx(AIR["Ozone"].quantile(0.9), rel=0.03)


@pytest.mark.parametrize("q", [0.05, 0.3, 0.6])
def test_the_gradient_of_a_quantile_equals_finite_differences(q):
    scores, shares = np.array([0.0, 1, 3, 4, 9]), np.array([0.1, 0.4, 0.55, 0.9])
    quantile = InterpolatedQuantile(np.column_stack([scores, scores]), q, nobs=10**12)
    ours = quantile.of(Linearized.of_inputs(shares)).jacobian(4).toarray()
    theirs = finite_differences(lambda s: quantile.of(Linearized.of_inputs(s)).value, shares)
    assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)


def test_a_quantile_in_an_open_censored_level_is_not_given():
    data = AIR.assign(Ozone=AIR["Ozone"].astype(str).mask(AIR["Ozone"] < 20, "<20"))
    fit = ordreg.fit("Ozone ~ Temp + Wind", data)
    table = fit.predict_interval(NEW, "quantile", q=0.25)
    assert np.isnan(table["estimate"][0]) and table["conf_low"][0] == -np.inf
    assert table["conf_low"][2] < table["estimate"][2] < table["conf_high"][2]
    with pytest.warns(OrdregWarning, match="censored level"):
        averaged = fit.average_predictions(AT, which="quantile", q=0.25)
    assert averaged["estimate"].isna().tolist() == [True, False, False]


def test_pooled_intervals_for_identical_imputations_are_one_fits(m):
    new = NEW.assign(Wind=[10, None, 12])
    with pytest.warns(OrdregWarning, match="same estimates"):
        ours = ordreg.pool([m, m]).predict_interval(new, "quantile", q=0.75)
    pd.testing.assert_frame_equal(
        ours.drop(columns="df"), m.predict_interval(new, "quantile", q=0.75)
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"which": "quantile"}, "needs q="),
        ({"which": "quantile", "q": 75}, "between 0 and 1"),
        ({"which": "mean", "q": 0.5}, "goes with which='quantile'"),
    ],
)
def test_bad_quantiles_are_refused_in_words(m, arguments, message):
    for call in (m.predict, m.predict_interval, m.marginal_effects, m.average_predictions):
        with pytest.raises(OrdregError, match=message):
            call(**arguments)


def test_intervals_cover_in_a_short_simulation():
    script = runpy.run_path(str(ROOT / "validation" / "effects.py"))
    assert script["run"](script["continuous"], 15)["mean"].mean() > 0.9
