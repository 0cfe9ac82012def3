"""What each form of the response gets."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import pasted

import ordreg
from ordreg import DataError, OrdregWarning


def with_labels(labels):
    rng = np.random.default_rng(0)
    codes = np.arange(120) % len(labels)
    return pd.DataFrame({"y": [labels[i] for i in codes], "x": codes + 3 * rng.normal(size=120)})


@pytest.mark.parametrize(
    "labels",
    [
        [-1.5, 0.0, 2.0],
        [False, True],
        ["SD", "D", "N", "A", "SA"],
        ["Strongly disagree", "Disagree", "Neither agree nor disagree", "Agree", "Strongly agree"],
        ["LOW", "medium", "High"],
        ["never", "rarely", "sometimes", "often", "always"],
        ["Poor", "Fair", "Good", "Very good", "Excellent"],
        ["none", "mild", "moderate", "severe"],
        ["very_dissatisfied", "dissatisfied", "neutral", "satisfied", "very_satisfied"],
        ["No", "Yes"],
        ["1. Poor", "2. Fair", "10. Best"],
        ["1 - Worst", "2", "3 - Best"],
        ["(1) 18-24", "(2) 25-64", "(3) 65+"],
        ["1_Death", "2_Ventilated", "6_Improved", "10_Home"],
        ["0-3", "3-5", "10-12", "15+"],
        ["$0 to $9,999", "$10,000 to $24,999", "$100,000 or more"],
        ["Under 18", "18-64", "65 or older"],
        ["< 5", ">= 5"],
        ["None", "1 time a week", "2-3 times a week", "10 or more times a week"],
        ["Less than $10k", "10-20k", "$20k - $100k", "over 100k"],
        ["(0, 5]", "(5, 10]", "(10, 20]"],
        ["Very unlikely", "Somewhat unlikely", "Somewhat likely", "Very likely"],
        ["Not at all important", "Slightly important", "Important", "Extremely important"],
        ["Not at all confident", "Not very confident", "Fairly confident", "Very confident"],
        ["Not at all", "A little", "Moderately", "Quite a bit", "Extremely"],
        ["Much worse", "Somewhat worse", "About the same", "Somewhat better", "Much better"],
        ["Not too happy", "Pretty happy", "Very happy"],
    ],
)
@pytest.mark.parametrize("categorical", [False, True])
def test_known_orders(labels, categorical):
    data = with_labels(labels).sample(frac=1, random_state=0)
    m = ordreg.fit("y ~ x", data.astype({"y": "category"}) if categorical else data)
    assert m.levels == labels
    assert_allclose(m.params, ordreg.fit("y ~ x", with_labels(range(len(labels)))).params)


def test_spellings_of_one_step_are_one_level():
    m = ordreg.fit("y ~ x", with_labels(["Agree", "Disagree", " agree", "Agree", "Neutral"]))
    assert m.levels == ["Disagree", "Neutral", "Agree"]


def test_numbers_as_text_are_in_numeric_order():
    assert ordreg.fit("y ~ x", with_labels(["2", " 10", "1", " "])).levels == [1, 2, 10]


@pytest.mark.parametrize(
    "labels",
    [
        ["A", "D"],
        ["2 weeks", "1 month"],
        ["red", "green", "blue"],
        ["1-2 days", "3-5 weeks"],
        ["1-5", "3-9"],
        ["1. a", "1. b"],
    ],
)
def test_other_text_gets_a_line_to_paste(labels):
    with pytest.raises(DataError, match=r"levels=\[") as caught:
        ordreg.fit("y ~ x", with_labels(labels))
    assert ordreg.fit("y ~ x", with_labels(labels), **pasted(caught.value)).levels == sorted(labels)


def test_ordered_categorical():
    data = with_labels(["High", "Low", "Medium"])
    alphabetical = data.assign(y=pd.Categorical(data.y, ordered=True))
    with pytest.raises(DataError, match="alphabetically"):
        ordreg.fit("y ~ x", alphabetical)
    order = ["High", "Medium", "Low"]
    assert ordreg.fit("y ~ x", alphabetical, levels=order).levels == order
    assert ordreg.fit("y ~ x", data.assign(y=pd.Categorical(data.y, order, True))).levels == order


def alphabetical(labels):
    data = with_labels(labels)
    return data.assign(y=pd.Categorical(data.y, ordered=True))


@pytest.mark.parametrize(
    "labels",
    [
        ["Very unlikely", "Somewhat unlikely", "Somewhat likely", "Very likely"],
        ["$0 to $9,999", "$10,000 to $24,999", "$25,000 to $99,999", "$100,000 or more"],
        ["Under 18", "18-64", "65 or older"],
    ],
)
def test_an_alphabetical_order_against_the_meaning_gets_the_right_one_to_paste(labels):
    with pytest.raises(DataError, match="against the meaning") as caught:
        ordreg.fit("y ~ x", alphabetical(labels))
    assert ordreg.fit("y ~ x", alphabetical(labels), **pasted(caught.value)).levels == labels
    with pytest.raises(ordreg.OrdregError, match="no known order"):
        ordreg.multinomial("y ~ x", alphabetical(labels)).predict(which="mean")


@pytest.mark.parametrize(
    "labels",
    [
        ["A", "B", "C", "D"],
        ["grade 1", "grade 2", "grade 3", "grade 4"],
        ["Stage I", "Stage II", "Stage III", "Stage IV"],
        ["1 mild", "2 bad", "3 worse", "4 dead"],
        ["mild", "moderate", "severe", "very severe"],
        ["control", "treated"],
    ],
)
def test_labels_that_plainly_sort_rightly_pass(labels):
    assert ordreg.fit("y ~ x", alphabetical(labels)).levels == labels


def test_an_alphabetical_order_that_its_known_labels_bear_out_is_offered_as_it_is():
    labels = ["not", "notvery", "somewhat", "very"]
    with pytest.raises(DataError, match="Correct or confirm") as caught:
        ordreg.fit("y ~ x", alphabetical(labels))
    assert pasted(caught.value) == {"levels": labels}


def test_unknown_labels_in_alphabetical_order():
    with pytest.warns(OrdregWarning, match="ordered alphabetically"):
        ordreg.fit("y ~ x", alphabetical(["walk", "jog", "run"]))
    for labels in (["walk", "jog", "run", "sprint"], ["grade 1", "grade 2", "grade 10"]):
        with pytest.raises(DataError, match="ordered alphabetically"):
            ordreg.fit("y ~ x", alphabetical(labels))


@pytest.mark.parametrize(
    "labels",
    [
        ["Disagree", "Neutral", "Agree", "Couldn't agree more"],
        ["Bad", *map(str, range(1, 10)), "Good"],
        [f"word {chr(97 + i % 26)}{i}" for i in range(40)],
    ],
)
def test_the_first_remedy_keeps_every_real_answer(labels):
    with pytest.raises(DataError) as caught:
        ordreg.fit("y ~ x", with_labels(labels))
    m = ordreg.fit("y ~ x", with_labels(labels), **pasted(caught.value))
    assert m.nobs == 120
    assert m.levels == labels or labels[0].startswith("word")


def test_small_counts_are_no_row_of_totals():
    data = {"y": [0] * 36 + [1, 1, 2, 4], "x": np.cos(np.arange(40))}
    assert ordreg.fit("y ~ x", data).levels == [0, 1, 2, 4]


@pytest.mark.parametrize(
    ("labels", "levels"),
    [
        (["Disagree", "Agree", "Don't know"], None),
        (["1. Bad", "2. Good", "9. Don't know"], None),
        (["a", "b", "Don't know"], ["a", "b"]),
    ],
)
def test_stray_value_is_named_with_its_count(labels, levels):
    with pytest.raises(DataError, match=r"Don't know\" \(40 rows\)"):
        ordreg.fit("y ~ x", with_labels(labels), levels=levels)


@pytest.mark.parametrize("labels", [[1, 2, 3, 4, 99], [-9, 1, 2, 3], [1, 2, 3, 4, 5, 8, 9]])
def test_codes_for_missing_are_refused_unless_confirmed(labels):
    with pytest.raises(DataError, match=r"9 .* looks like a code for missing"):
        ordreg.fit("y ~ x", with_labels(labels))
    assert ordreg.fit("y ~ x", with_labels(labels), missing=[]).levels == labels
    assert ordreg.fit("y ~ x", with_labels(labels), levels=labels).levels == labels


@pytest.mark.parametrize(
    "labels", [range(11), range(-3, 4), range(0, 101, 25), range(1, 10), [0, 1, 2, 3, 5, 8]]
)
def test_ordinary_scales_do_not_warn(labels):
    assert ordreg.fit("y ~ x", with_labels(labels)).levels == list(labels)


def test_row_of_totals():
    data = with_labels([1, 2, 3])
    with pytest.raises(DataError, match="row of totals"):
        ordreg.fit("y ~ x", pd.concat([data, data.sum().to_frame().T]))


def test_merging():
    data = with_labels(["SD", "D", "A", "SA"])
    m = ordreg.fit("y ~ x", data, levels=["SD", "D", ("A", "SA")])
    assert m.levels == ["SD", "D", "A+SA"]
    assert_allclose(m.params, ordreg.fit("y ~ x", data.replace({"y": {"SA": "A"}})).params)


@pytest.mark.parametrize(
    "levels", ["SD", {"SD", "D"}, ["SD", "SD", "D"], ["SD", (), "D"], ["SD", None], 3]
)
def test_malformed_levels(levels):
    with pytest.raises(DataError, match="levels="):
        ordreg.fit("y ~ x", with_labels(["SD", "D"]), levels=levels)


@pytest.mark.parametrize("how", ["absent", "missing", "weightless"])
def test_level_without_rows(how):
    data = with_labels(["SD", "D", "A", "SA"]).assign(n=1)
    gone = data.y == "D"
    data = {
        "absent": data[~gone],
        "missing": data.assign(x=data.x.mask(gone)),
        "weightless": data.assign(n=1 - gone),
    }[how]
    with pytest.warns(OrdregWarning, match="no rows: 'D'"):
        m = ordreg.fit("y ~ x", data, levels=["SD", "D", "A", "SA"], freq_weights="n")
    assert list(m.thresholds.index) == ["SD|A", "A|SA"]
    assert "no rows: 'D'" in str(m)


def test_none_that_read_csv_took_for_missing():
    text = with_labels(["None", "Mild", "Severe"]).to_csv(index=False)
    for levels in (None, ["None", "Mild", "Severe"]):
        with pytest.raises(DataError, match="keep_default_na"):
            ordreg.fit("y ~ x", pd.read_csv(io.StringIO(text)), levels=levels)
    assert ordreg.fit("y ~ x", pd.read_csv(io.StringIO(text), keep_default_na=False)).nobs == 120


@pytest.mark.parametrize(
    ("formula", "data", "message"),
    [
        ("y ~ x", with_labels(["Agree"]), "only one level"),
        ("y ~ x", with_labels([1, 2]).head(0), "no rows"),
        ("y ~ x", with_labels([1, 2]).assign(x=np.nan), r"No rows are left.*x: 120"),
        ("y ~ x", with_labels([np.nan]), "No rows are left"),
        ("y ~ x + np.log(y)", with_labels([1, 2]), "among the predictors"),
        ("y ~ x", with_labels([1, 2, np.inf]), "infinite"),
        ("y ~ x", with_labels(["1", "2", "3", "."]), r"'\.' \(30 rows\)"),
        ("y + x ~ 1", with_labels([1, 2]), "one response"),
    ],
)
def test_refusals(formula, data, message):
    with pytest.raises(DataError, match=message):
        ordreg.fit(formula, data)


def test_response_may_be_an_expression():
    data = with_labels([1, 2, 3, np.nan])
    m = ordreg.fit("I(y > 1) ~ x", data)
    assert (m.levels, m.nobs) == ([False, True], 90)
