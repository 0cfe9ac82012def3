"""The win probability and power, and a quick run of the coverage simulation."""

import math
import runpy
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from support import LINKS, ROOT, finite_differences, reference

import ordreg
from ordreg import OrdregError

PROBS = [0.1, 0.2, 0.4, 0.3]


@pytest.fixture(scope="module")
def data():
    return ordreg.datasets.simulate_warm(300, seed=2)


@pytest.mark.parametrize("link", LINKS)
def test_one_nonparallel_term_gives_mann_whitney_and_delongs_error(data, link):
    m = ordreg.fit("warm ~ male", data, nonparallel=True, link=link)
    y = data["warm"].map(m.levels.index).to_numpy()
    women, men = y[data["male"] == "Women"], y[data["male"] == "Men"]
    wins = (np.sign(women[:, None] - men) + 1) / 2
    found = m.win_probability("male").iloc[0]
    assert found["contrast"] == "Women > Men"
    assert found["estimate"] == pytest.approx(stats.mannwhitneyu(women, men).statistic / wins.size)
    variance = wins.mean(axis=1).var() / len(women) + wins.mean(axis=0).var() / len(men)
    assert found["std_error"] == pytest.approx(math.sqrt(variance))


def test_adjusted_win_probability_compares_standardised_arms(data):
    m = ordreg.fit("warm ~ male * age + ed", data, scale="age", freq_weights="prst")

    def win(params):
        moved = type(m)(replace(m._estimate, params=params))
        old, young = (data["prst"] @ moved.predict(data.assign(age=age)) for age in (60, 30))
        pairs = np.outer(old, young) / data["prst"].sum() ** 2
        return np.tril(pairs, -1).sum() + pairs.trace() / 2

    found = m.win_probability({"age": [30, 60]}).iloc[0]
    slope = finite_differences(win, m.params, 1e-6)
    assert found["estimate"] == pytest.approx(win(m.params.to_numpy()))
    assert found["std_error"] == pytest.approx(math.sqrt(slope @ m.cov_params() @ slope), 1e-5)


def test_swapping_arms_or_levels_gives_the_complement_and_the_same_test(data):
    m = ordreg.fit("warm ~ male + age", data)
    found = m.win_probability("male").iloc[0]
    swapped = m.win_probability({"male": ["Women", "Men"]}).iloc[0]
    flipped = ordreg.fit("warm ~ male + age", data, levels=m.levels[::-1]).win_probability("male")
    for other in (swapped, flipped.iloc[0]):
        assert other["conf_low"] == pytest.approx(1 - found["conf_high"])
        assert other["p_value"] == pytest.approx(found["p_value"])
    assert m.win_probability("male", alpha=found["p_value"])["conf_low"][0] == pytest.approx(0.5)


def test_win_probability_refuses_in_words(data):
    m = ordreg.fit("warm ~ male + age", data)
    for term, message in (("age", "two values"), ("arm", "'male', 'age'"), (None, "'male', 'age'")):
        with pytest.raises(OrdregError, match=message):
            m.win_probability(term)


def test_power_equals_popower_and_size_nearly_posamsize():
    for case in reference("effects")["power"]:
        n = case["n1"] + case["n2"]
        options = {"alpha": case["alpha"], "fraction": case["n1"] / n}
        found = ordreg.power(case["p"], case["odds"], n, **options)
        assert (found.power, found.std_error) == pytest.approx((case["power"], case["se"]), 1e-8)
        # posamsize leaves out popower's factor (n / (n + 1))^2, which is worth two observations.
        needed = ordreg.power(case["p"], case["odds"], power=0.9, **options)
        assert 1 < needed.n - case["n_for_90"] < 3
        assert (
            ordreg.power(case["p"], case["odds"], needed.n - 1, **options).power
            < 0.9
            <= needed.power
        )


def test_shares_of_the_control_arm_are_averaged_with_the_treated():
    found = ordreg.power([0.5, 0.5], 3, 100, fraction=0.2, probs_of="control")
    assert found.probs == pytest.approx((0.8 * 0.5 + 0.2 * 0.25, 0.8 * 0.5 + 0.2 * 0.75))
    assert "100 (80 control, 20 treated)" in repr(found)


@pytest.mark.parametrize("probs_of", ["both", "control"])
@pytest.mark.parametrize("margin", [None, 0.7, 1.3])
def test_the_detectable_odds_ratio_has_the_power_asked_for(probs_of, margin):
    plan = {"n": 600, "margin": margin, "probs_of": probs_of, "fraction": 0.4}
    found = ordreg.power(PROBS, power=0.85, **plan)
    assert (found.odds_ratio < 1.3) == (margin is not None)
    assert ordreg.power(PROBS, found.odds_ratio, **plan).power == pytest.approx(0.85, abs=1e-10)


def test_noninferiority_equals_popower_at_the_distance_from_the_margin():
    case = reference("effects")["power"][0]
    for truth, margin in ((1.2, 1.2 / case["odds"]), (0.9, 0.9 * case["odds"])):
        found = ordreg.power(case["p"], truth, 500, margin=margin)
        assert found.power == pytest.approx(case["power"], 1e-8)
    assert "below 1.35, one-sided at 0.025" in repr(found)
    assert ordreg.power(PROBS, 0.8, 500, margin=0.8).power == pytest.approx(0.025)
    assert ordreg.power(PROBS, 0.6, 500, margin=0.8).power < 0.001


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"n": None}, "two of odds_ratio, n and power"),
        ({"power": 0.8}, "two of odds_ratio, n and power"),
        ({"n": 10.5}, "whole number"),
        ({"n": None, "power": 80}, "between 0 and 1"),
        ({"n": None, "power": 0.01}, "chance"),
        ({"n": None, "power": 0.8, "odds_ratio": 1}, "odds ratio of 1"),
        ({"margin": 1}, "superiority"),
        ({"margin": -0.1}, "margin must be a positive"),
        ({"n": None, "power": 0.8, "margin": 1.2}, "no better than the margin"),
        ({"odds_ratio": None, "power": 0.9999, "n": 2}, "no odds ratio"),
        ({"odds_ratio": -2}, "positive number"),
        ({"probs": [10, 20, 70]}, "sum to 1"),
        ({"probs": [1.0, 0.0]}, "two or more"),
        ({"probs": [0.5, np.nan, 0.5]}, "NaN"),
        ({"probs": 0.5}, "one column"),
        ({"fraction": 1}, "between 0 and 1"),
        ({"probs_of": "treated"}, "Choose from 'both', 'control'"),
        ({"alpah": 0.1}, "Did you mean 'alpha'"),
    ],
)
def test_power_refuses_in_words(arguments, message):
    with pytest.raises(OrdregError, match=message):
        ordreg.power(**{"probs": PROBS, "odds_ratio": 1.5, "n": 100} | arguments)


def test_intervals_cover_in_a_short_simulation():
    script = runpy.run_path(str(ROOT / "validation" / "effects.py"))
    assert script["run"](script["scale"], 60)["mean"].between(0.88, 1).all()
