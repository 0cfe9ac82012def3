"""Predictions, effects and draws from a fit with a random intercept."""

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import integrate, special, stats
from support import LINKS, finite_differences

import ordreg
from ordreg.datasets import simulate_trial

TRIAL = simulate_trial(60, seed=4, visits=6)
PAIN = "pain ~ arm + visit + (1 | id)"


@pytest.fixture(scope="module")
def m():
    return ordreg.fit(PAIN, TRIAL)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("sigma", [0.0, 0.7, 9.0])
def test_averages_over_groups_are_the_integral(link, sigma):
    estimate = ordreg.fit(PAIN, TRIAL, link=link, scale="visit", nonparallel="arm")._estimate
    family, rows = estimate.family, estimate.sample.rows.take(np.array([0, 9, 100]))
    params = np.where(
        np.arange(len(estimate.params)) == family.random.start, sigma, estimate.params
    )

    def given(v):
        shifted = rows.shifted(sigma * v)
        return family.given.probabilities(family.fixed(params), shifted) * np.exp(-v * v / 2)

    expected = integrate.quad_vec(given, -9, 9, epsabs=1e-11)[0] / np.sqrt(2 * np.pi)
    assert_allclose(family.probabilities(params, rows), expected, atol=1e-8)
    assert_allclose(family.cumulative(params, rows), expected.cumsum(axis=1)[:, :-1], atol=1e-8)
    assert_allclose(
        family.exceedance(params, rows), 1 - family.cumulative(params, rows), atol=1e-12
    )
    cuts, weights = np.tile([0, 2], (3, 1)), np.tile([1.0, -2.0], (3, 1))
    numeric = finite_differences(lambda p: family.cumulative(p, rows)[:, [0, 2]] @ [1, -2], params)
    assert_allclose(family.gradient(params, rows, cuts, weights).toarray(), numeric, atol=1e-6)


def test_the_probit_average_has_its_closed_form():
    m = ordreg.fit(PAIN, TRIAL, link="probit")
    cuts = m.thresholds.to_numpy() - m.predict(which="linpred").to_numpy()[:, None]
    cuts /= np.hypot(1, m.random_sd)
    assert_allclose(m.predict(which="cumprob").iloc[:, :-1], special.ndtr(cuts), atol=1e-10)
    slope = stats.norm.pdf(cuts).mean(axis=0) * m.slopes["visit"] / np.hypot(1, m.random_sd)
    assert_allclose(m.marginal_effects("visit", which="exceedance")["estimate"], slope, atol=1e-8)


def test_conditional_predictions_for_known_new_and_missing_groups(m):
    new = pd.DataFrame({"id": [7, 999, None, 8], "arm": "treated", "visit": [2, 2, 2, None]})
    location = m.slopes @ [1, 2] + np.array([m.random_effects().loc[7, "estimate"], 0])
    found = m.predict(new, "cumprob", conditional=True)
    expected = special.expit(m.thresholds.to_numpy() - location[:, None])
    assert_allclose(found.iloc[:2, :-1], expected)
    assert found.iloc[2:].isna().all(axis=None)
    assert_allclose(m.predict(new[:1], "cumprob", "typical").iloc[0, :-1], expected[1])
    assert m.predict(TRIAL, conditional=True).equals(m.predict(conditional=True))
    assert m.predict(new[2:], conditional=True).isna().all(axis=None)
    assert m.predict(new[:0], conditional=True).shape == (0, 4)
    with pytest.raises(ordreg.DataError, match="conditional='typical'"):
        m.predict(new.drop(columns="id"), conditional=True)
    with pytest.raises(ordreg.OrdregError, match="Choose from"):
        m.predict(conditional="yes")


@pytest.mark.parametrize("conditional", [False, True, "typical"])
def test_effects_are_averages_of_predictions(m, conditional):
    def mean(**changes):
        return m.predict(TRIAL.assign(**changes), conditional=conditional).mean().to_numpy()

    effects = m.marginal_effects(conditional=conditional)["estimate"].to_numpy().reshape(2, 4)
    assert_allclose(effects[0], mean(arm="treated") - mean(arm="control"), atol=1e-12)
    slopes = finite_differences(lambda h: mean(visit=TRIAL["visit"] + h[0]), [0.0])[:, 0]
    assert_allclose(effects[1], slopes, atol=1e-8)
    held = m.average_predictions({"visit": 2}, conditional=conditional)
    assert_allclose(held["estimate"], mean(visit=2), atol=1e-12)


def test_large_known_groups_have_the_errors_of_fixed_effects():
    """The thresholds are uncertain by sigma over root 5, but that cancels within a known group."""
    data = simulate_trial(5, seed=1, visits=400).assign(x=lambda d: np.sin(d["visit"]))
    rng = np.random.default_rng(0)
    data["y"] = np.digitize(data["x"] + 0.8 * (data["id"] - 3) + rng.logistic(size=2000), [-1, 1])
    mixed, fixed = (ordreg.fit(f"y ~ x + {term}", data) for term in ("(1 | id)", "C(id)"))
    for call, arguments in (("predict_interval", [data[::400]]), ("marginal_effects", ["x"])):
        ours = getattr(mixed, call)(*arguments, conditional=True)
        theirs = getattr(fixed, call)(*arguments)
        assert_allclose(ours["std_error"], theirs["std_error"], rtol=0.03)


def test_a_new_group_is_as_uncertain_as_the_population(m):
    found = m.predict_interval({"id": 0, "arm": "control", "visit": 0}, "linpred", conditional=True)
    assert (found["estimate"].item(), found["std_error"].item()) == pytest.approx((0, m.random_sd))


def test_conditional_predictions_for_a_dask_frame(m):
    parts = pytest.importorskip("dask.dataframe").from_pandas(TRIAL, 3)
    assert_allclose(m.predict(parts, conditional=True).compute(), m.predict(conditional=True))


def test_the_linear_predictor_has_an_interval(m):
    found = m.predict_interval({"arm": "control", "visit": 3}, "linpred")
    assert found["std_error"].item() == pytest.approx(3 * m.bse["visit"])


def test_simulate_draws_a_fresh_intercept_for_each_group(m):
    new = simulate_trial(1500, seed=1)
    drawn = m.simulate(new, seed=1)
    assert drawn.equals(m.simulate(new, seed=1))
    refit = ordreg.fit(PAIN, new.assign(pain=drawn))
    assert np.abs((refit.params - m.params) / refit.bse).max() < 3
    means = sum(m.simulate(seed=seed).cat.codes.groupby(TRIAL["id"]).mean() for seed in range(20))
    assert abs(np.corrcoef(means, m.random_effects()["estimate"])[0, 1]) < 0.35
    with pytest.raises(ordreg.DataError, match="share an intercept"):
        m.simulate(new.drop(columns="id"))
    counted = ordreg.fit(PAIN, TRIAL.assign(n=2), freq_weights="n")
    assert len(counted.simulate()) == 2 * len(TRIAL)


@pytest.mark.parametrize(
    "call",
    [
        "brant()",
        "score_test()",
        "goodness_of_fit()",
        "influence()",
        "compare_multinomial()",
        "identify('unit')",
        "plot.latent()",
    ],
)
def test_calls_that_need_independent_rows_are_refused(m, call):
    with pytest.raises(ordreg.OrdregError, match=r"random (intercept|effects)"):
        eval(f"m.{call}")


def test_the_other_calls_answer(m):
    with pytest.raises(ordreg.OrdregError, match="random_test"):
        m.wald_test("sd: id = 0")
    assert m.wald_test("visit").statistic == pytest.approx(m.tvalues["visit"] ** 2)
    assert_allclose(m.odds_ratios()["estimate"], np.exp(m.slopes))
    assert_allclose(m.increments["estimate"].cumsum(), m.thresholds)
    control, treated = (m.predict(TRIAL.assign(arm=a)).mean() for a in ("control", "treated"))
    wins = treated @ (control.cumsum() - control / 2)
    assert m.win_probability("arm")["estimate"].item() == pytest.approx(wins)
    own = m.predict().to_numpy()[np.arange(len(TRIAL)), TRIAL["pain"].cat.codes]
    assert m.metrics()["log_loss"] == pytest.approx(-np.log(own).mean())
    assert m.residuals().std() == pytest.approx(1, abs=0.1)
    assert m.diagnose().table.loc["proportionality", "status"] == "ok"


def test_the_intercepts_are_drawn_in_order(m):
    ax = m.plot.random_effects()
    assert_allclose(
        ax.collections[-1].get_offsets()[::-1, 0], np.sort(m.random_effects()["estimate"])
    )
    pyplot.close(ax.figure)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"offset": "o"},
        {"thresholds": "equidistant", "freq_weights": "f"},
        {"sampling_weights": "w"},
    ],
)
def test_metrics_agree_on_the_fitted_rows_given_as_new(options):
    data = TRIAL.assign(
        o=np.sin(np.arange(len(TRIAL))), f=1 + TRIAL["visit"] % 2, w=1 + TRIAL["id"] % 3
    )
    m = ordreg.fit(PAIN, data, **options)
    found = m.metrics()
    assert_allclose(found, m.metrics(data), rtol=1e-8)
    null = ordreg.fit("pain ~ 1", data, **options).metrics()["log_loss"]
    assert found["mcfadden_r2"] == pytest.approx(1 - found["log_loss"] / null)


def test_at_puts_every_row_in_one_group(m):
    averages = m.average_predictions({"id": [7, 3]}, which="mean", conditional=True)
    own = [m.predict(TRIAL.assign(id=k), "mean", conditional=True).mean() for k in (7, 3)]
    assert averages["id"].tolist() == [7, 3]
    assert_allclose(averages["estimate"], own)
    row = {"id": 7, "arm": "treated", "visit": 2}
    pooled = ordreg.pool([m, ordreg.fit(PAIN, TRIAL.assign(visit=TRIAL["visit"] + 1e-6))])
    for fit in (m, pooled):
        held = fit.average_predictions(row, conditional=True)
        assert_allclose(
            held["std_error"], m.predict_interval(row, conditional=True)["std_error"], 1e-4
        )
    with pytest.raises(ordreg.DataError, match="did not have"):
        m.average_predictions({"id": 9999}, conditional=True)
    with pytest.raises(ordreg.OrdregError, match="only with conditional=True"):
        m.average_predictions({"id": 7})
