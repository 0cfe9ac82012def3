"""Labels, codes and orders as survey files hold them, at the edges of the rules."""

import numpy as np
import pandas as pd
import pyreadstat
import pytest

import ordreg
from ordreg.data.brackets import bracket_ranks
from ordreg.data.scales import is_non_answer, scale_ranks
from ordreg.sklearn import OrdinalClassifier, rps_scorer

N = 900
RNG = np.random.default_rng(3)
X = RNG.normal(size=N)
LATENT = X + RNG.logistic(size=N)


def answers(labels):
    """Simulated answers that rise with x through these labels."""
    return np.array(labels, dtype=object)[pd.qcut(LATENT, len(labels), labels=False)]


def from_file(kind, folder, columns, labels):
    frame, path = pd.DataFrame({"x": X, **columns}), folder / "survey"
    if kind == "stata":
        frame.to_stata(path, write_index=False, value_labels=labels)
        return pd.read_stata(path)
    pyreadstat.write_sav(frame, str(path), variable_value_labels=labels)
    return pd.read_spss(path)


def test_a_code_that_stata_replaced_by_its_label_is_not_ignored(tmp_path):
    s = np.where(np.arange(N) < 60, 99, answers(range(1, 8))).astype(int)
    data = from_file("stata", tmp_path, {"s": s}, {"s": {99: "Keine Angabe"}})
    with pytest.raises(ordreg.DataError, match=r"name the label.*Keine Angabe"):
        ordreg.fit("s ~ x", data, missing={"s": [99]})
    with pytest.warns(ordreg.OrdregWarning, match="name the label"):
        ordreg.fit("s ~ x", data, missing=[99])
    assert ordreg.fit("s ~ x", data, missing={"s": [99, "Keine Angabe"]}).nobs == N - 60


def test_stata_and_spss_give_one_fit(tmp_path):
    steps = ["Strongly agree", "Agree", "Neutral", "Disagree", "Strongly disagree"]
    columns = {"s": answers(range(1, 6)).astype(int), "g": RNG.integers(1, 4, N)}
    labels = {"s": dict(enumerate(steps, 1)), "g": {1: "lo", 2: "mid", 3: "hi"}}
    stata, spss = (from_file(kind, tmp_path, columns, labels) for kind in ("stata", "spss"))
    a, b = (ordreg.fit("s ~ x + C(g, Poly)", data).params for data in (stata, spss))
    pd.testing.assert_series_equal(a, b)
    assert ordreg.polychoric(spss.s, spss.g).rho == ordreg.polychoric(stata.s, stata.g).rho


@pytest.mark.parametrize("codes", [(995, 999), (95, 99), (-10, -9, -8, -2, -1), (-42, -9), (-100,)])
def test_an_unusual_code_hides_no_other(codes):
    z = RNG.integers(1, 8, N)
    z[:40] = np.resize(codes, 40)
    with pytest.raises(ordreg.DataError, match="code for missing") as caught:
        ordreg.fit("y ~ z", {"y": LATENT > 0, "z": z})
    assert str(sorted(codes)) in str(caught.value)


@pytest.mark.parametrize(
    "values",
    [[-1, 0, 1, 2, 3, 6, 12], [0, 2, 4, 8, 24, 96], [0, 1, 2, 3, 9], [9.99, 20, 30, 99.99]],
)
def test_doses_and_visits_are_not_codes(values):
    data = pd.DataFrame({"y": LATENT > 0, "z": np.resize(values, N)}).iloc[1:]
    assert ordreg.fit("y ~ z", data).nobs == N - 1


def test_new_data_with_a_one_digit_code_are_refused():
    data = pd.DataFrame({"y": LATENT > 0, "z": RNG.integers(1, 6, N)})
    with pytest.raises(ordreg.DataError, match="code for missing"):
        ordreg.fit("y ~ z", data).predict(data.assign(z=data.z.mask(data.index < 40, 9)))


def test_a_negative_word_alone_has_no_direction():
    assert scale_ranks(["Slightly uncomfortable", "Very uncomfortable"]) is None
    not_at_all, very = scale_ranks(["Not uncomfortable", "Very uncomfortable"])
    assert not_at_all < very
    assert None in scale_ranks(["Extremely poor", "Very poor", "Poor"])


def test_words_joined_by_capitals_are_on_their_scale():
    joined = ["Agree", "StronglyDisagree", "StronglyAgree", "DisAgree"]
    assert np.argsort(scale_ranks(joined)).tolist() == [1, 3, 0, 2]


def test_brackets():
    assert bracket_ranks(["1-2 years", "3-5 years", "Never"]) is None
    assert bracket_ranks(["1-2 times", "3+ times", "Never"]) == [1, 2, 0]
    assert bracket_ranks(["0", "<5", "5-10", ">10"]) == [0, 1, 2, 3]
    assert bracket_ranks(["500-1k", "<500", "1-2k"]) == [1, 0, 2]
    assert bracket_ranks(["(10, inf]", "(-inf, 5]", "(5, 10]"]) == [2, 0, 1]


def test_decorated_non_answers():
    labels = ["Not sure/Don't know", "(VOL) Don't know/Refused", "[Don't know]", "No answer."]
    labels += [".i: Inapplicable", "I prefer not to say", "Don\u00b4t know", "Cannot decide"]
    assert all(map(is_non_answer, labels))


@pytest.mark.parametrize(
    "order",
    [
        ["No response", "Partial response", "Complete response"],
        ["Declined", "Stable", "Improved"],
        ["Not sure", "Very sure", "Absolutely sure"],
    ],
)
def test_steps_that_read_like_non_answers(order):
    y = pd.Categorical(answers(order), order, ordered=True)
    assert ordreg.fit("y ~ x", {"y": y, "x": X}).levels == order


def test_a_reversed_scale_of_change_is_fitted_with_a_warning():
    order = ["Better", "Same", "Worse"]
    with pytest.warns(ordreg.OrdregWarning, match="alphabetically"):
        m = ordreg.fit("y ~ x", {"y": pd.Categorical(answers(order), ordered=True), "x": X})
    assert m.levels == order


def test_undecided_is_first_offered_as_the_midpoint():
    order = ["Strongly disagree", "Disagree", "Undecided", "Agree", "Strongly agree"]
    with pytest.raises(ordreg.DataError) as caught:
        ordreg.fit("y ~ x", {"y": answers(order), "x": X})
    assert 0 < str(caught.value).find(f"levels={order}") < str(caught.value).find("missing=")


def test_a_second_label_beyond_the_numbers_has_no_score():
    order = ["Bad", 2, 3, 4, "Good", "Other"]
    m = ordreg.fit("y ~ x", {"y": answers(order), "x": X}, levels=order)
    with pytest.raises(ordreg.OrdregError, match="scores="):
        m.predict(which="mean")


def test_a_scan_does_not_suggest_deleting_real_values():
    u = np.where(np.arange(N) < 40, 9, RNG.integers(1, 6, N))
    data = pd.DataFrame({"y": LATENT > 0, "u": u, "ed": RNG.integers(0, 21, N)})
    with pytest.raises(ordreg.DataError, match=r"missing=\{'u': \[9\]\}"):
        ordreg.scan("y ~ 1", data, ["u", "ed"])


def test_the_classifier_does_not_guess_what_a_users_codes_mean():
    with pytest.raises(ordreg.DataError, match="levels= lacks"):
        OrdinalClassifier(levels=["low", "high"]).fit(X[:, None], (LATENT > 0).astype(int))


def test_the_scorer_leaves_out_missing_responses():
    y = np.where(np.arange(N) < 60, 9, answers(range(1, 5))).astype(int)
    model = OrdinalClassifier(missing={"y": [9]}).fit(X[:, None], y)
    assert rps_scorer(model, X[:, None], y) == rps_scorer(model, X[60:, None], y[60:])
