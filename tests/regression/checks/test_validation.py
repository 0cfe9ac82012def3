"""The bootstrap's estimate of optimism, and the calibration slope."""

import runpy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pool_support import pooled
from support import ROOT, anes, reference

import ordreg
from ordreg import OrdregWarning, Survey
from ordreg.regression.checks.prediction.validation import validate_on

FROZEN = reference("contrasts")["validate"]
COUNTS = np.array(FROZEN["counts"], dtype=float)
SMALL = anes()[:150]
FORMULA = "y ~ age + income + educ + TVnews + selfLR"


def test_the_same_resamples_give_the_figures_of_rms():
    table = validate_on(ordreg.fit(FORMULA, SMALL)._estimate, iter(COUNTS), len(COUNTS))
    # rms rounds the predictions before it ranks them.
    assert_allclose(table.loc["somers_d"], FROZEN["dxy"], atol=2e-4)
    assert_allclose(table.loc["calibration_slope"], FROZEN["slope"], atol=2e-4)


@pytest.mark.parametrize(
    ("entry", "options"),
    [
        (ordreg.fit, {"offset": "w", "link": "probit"}),
        (ordreg.fit, {"scale": "anchor(age, 50)", "thresholds": "equidistant"}),
        (ordreg.fit, {"family": "continuation", "nonparallel": "age"}),
        (ordreg.multinomial, {}),
    ],
)
def test_optimism_is_the_gap_between_the_metrics_of_refits(entry, options):
    gaps = []
    for counts in COUNTS[:2]:
        refit = entry(FORMULA, SMALL.assign(k=counts), freq_weights="k", **options)
        gaps.append(refit.metrics() - refit.metrics(SMALL))
    m = entry(FORMULA, SMALL, **options)
    table = validate_on(m._estimate, iter(COUNTS), 2).drop(index="calibration_slope")
    assert_allclose(table["optimism"], ((gaps[0] + gaps[1]) / 2).drop("nobs"), atol=1e-7)
    assert_allclose(table["apparent"], m.metrics().drop("nobs"))


def test_rows_with_the_same_predictors_are_scored_as_separate_rows_are():
    formula = "y ~ vote + I(age > 45)"
    refit = ordreg.fit(formula, SMALL.assign(k=COUNTS[0]), freq_weights="k")
    table = validate_on(ordreg.fit(formula, SMALL)._estimate, iter(COUNTS[[0, 0]]), 2)
    gap = (refit.metrics() - refit.metrics(SMALL)).drop("nobs")
    assert_allclose(table["optimism"].drop("calibration_slope"), gap, atol=1e-7)


def test_the_slope_of_two_levels_is_the_same_for_the_multinomial():
    fits = [entry("vote ~ age + selfLR", SMALL) for entry in (ordreg.fit, ordreg.multinomial)]
    ordinal, nominal = (m.validate(10, seed=3).loc["calibration_slope"] for m in fits)
    assert_allclose(ordinal, nominal, atol=1e-6)
    assert ordinal["apparent"] == pytest.approx(1) and ordinal["optimism"] != 0


def test_corrected_measures_are_near_those_on_new_rows():
    script = runpy.run_path(str(ROOT / "validation" / "effects.py"))
    found = script["run"](script["optimism"], 6)["mean"]
    assert found["apparent log loss, error"] < -0.06
    assert abs(found["corrected log loss, error"]) < 0.04


def test_a_continuous_response_has_no_log_loss_on_rows_of_unseen_values():
    table = ordreg.fit("Ozone ~ Temp + Wind", reference("contrasts")["air"]).validate(10)
    assert np.isnan(table.loc["log_loss", "corrected"])
    assert table.loc[["rps", "somers_d", "calibration_slope"]].notna().all(axis=None)


def test_a_rare_level_is_warned_of():
    data = SMALL.assign(y=np.where(SMALL.index < 2, 5, SMALL["y"]))
    with pytest.warns(OrdregWarning, match="optimism of 'log_loss'"):
        assert ordreg.fit("y ~ selfLR", data).validate(40).notna().all(axis=None)


def test_a_finite_population_and_a_lonely_cluster_are_resampled():
    data = SMALL.assign(psu=np.where(SMALL["stratum"] == 0, 0, SMALL.index), size=1000)
    survey = Survey("w", "stratum", "psu", fpc="size", lonely="adjust")
    m = ordreg.fit(FORMULA, data, survey=survey)
    pd.testing.assert_frame_equal(table := m.validate(10), m.validate(10))
    assert table.notna().all(axis=None) and table.loc["log_loss", "optimism"] < 0


def test_replicate_weights_give_the_optimism_of_the_clusters_that_they_hide():
    """The optimism of the log loss is trace(information @ covariance) / n, as in Takeuchi's AIC."""
    data = anes().assign(psu=lambda d: d.index % 30)
    replicates = {f"r{j}": data["w"] * (data["psu"] != j) * 30 / 29 for j in range(30)}
    survey = Survey("w", replicates=list(replicates), method="jackknife")
    m = ordreg.fit(FORMULA, data.assign(**replicates), survey=survey)
    by_model = m._estimate.solution.covariance().toarray()
    expected = np.trace(np.linalg.solve(by_model, m.cov_params())) / len(data)
    assert -m.validate(100).loc["log_loss", "optimism"] == pytest.approx(expected, rel=0.2)


def test_a_pooled_fit_averages_its_imputations():
    p = pooled()
    expected = np.mean([fit.metrics()["somers_d"] for fit in p.fits])
    assert p.validate(3).loc["somers_d", "apparent"] == pytest.approx(expected)
