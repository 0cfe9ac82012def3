"""Predictions, their intervals, and simulation."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import LINKS, finite_differences

import ordreg
from ordreg import DataError, OrdregWarning
from ordreg.regression.effects.predict import KINDS, predicted

DATA = ordreg.datasets.simulate_warm(500, seed=1).set_axis(range(1000, 500, -1))
FIT = ordreg.fit("warm ~ male + age", DATA)


@pytest.mark.parametrize("link", LINKS)
def test_kinds_agree(link):
    m = ordreg.fit("warm ~ male + age + ed", DATA, link=link, scale="male")
    prob = m.predict()
    assert prob.index.equals(DATA.index) and list(prob.columns) == ["SD", "D", "A", "SA"]
    assert_allclose(m.predict(which="cumprob"), prob.cumsum(axis=1))
    assert_allclose(m.predict(which="exceedance"), 1 - prob.cumsum(axis=1) + prob)
    assert_allclose(m.predict(which="mean"), prob @ [1, 2, 3, 4])
    assert list(m.predict(which="class")) == list(prob.idxmax(axis=1))
    assert list(m.predict(which="median")) == list((prob.cumsum(axis=1) >= 0.5).idxmax(axis=1))
    x = np.column_stack([DATA.male == "Women", DATA.age, DATA.ed])
    assert_allclose(m.predict(which="linpred"), x @ m.slopes.to_numpy())


def test_mean_uses_numeric_levels():
    m = ordreg.fit("y ~ age", DATA.assign(y=DATA.warm.map({"SD": 0, "D": 5, "A": 6, "SA": 7.5})))
    assert_allclose(m.predict(which="mean"), m.predict() @ [0, 5, 6, 7.5])


def test_columns_in_any_order_with_extras():
    new = DATA[["prst", "age", "male"]].assign(when=pd.Timestamp("2020-01-01"))
    pd.testing.assert_frame_equal(FIT.predict(new), FIT.predict())
    assert_allclose(FIT.predict(DATA.iloc[3]), FIT.predict().iloc[[3]])
    assert FIT.predict(DATA.head(0)).shape == (0, 4)


def test_integer_for_a_categorical():
    m = ordreg.fit("warm ~ g", DATA.assign(g=pd.Categorical(np.resize([1, 2, 3], 500))))
    for three in (3, 3.0, "3"):
        assert_allclose(m.predict({"g": three}), m.predict().iloc[[2]])


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ({"male": "men", "age": 3}, r"'men' \(1 row\).*'Men', 'Women'"),
        ({"male": "Men"}, "no column 'age'"),
        ({"male": "Men", "age": "old"}, "must hold numbers"),
        ({"male": "Men", "age": np.inf}, "infinite"),
        ({"male": ["Men"] * 2, "age": [1, 2, 3]}, "one length"),
    ],
)
def test_bad_new_data(new, message):
    with pytest.raises(DataError, match=message):
        FIT.predict(new)


@pytest.mark.parametrize("which", KINDS)
def test_missing_value_gives_a_nan_row_in_its_place(which):
    m = ordreg.fit("warm ~ male + bs(age, df=4)", DATA)
    new = pd.DataFrame({"male": ["Men", "", "Women"], "age": [None, 30, 40]}, index=list("aab"))
    asked = {"which": which, "q": 0.3 if which == "quantile" else None}
    result = m.predict(new, **asked)
    assert list(pd.DataFrame(result).isna().all(axis=1)) == [True, True, False]
    assert result.iloc[2:].equals(m.predict(new.iloc[2:], **asked))
    assert m.predict({"male": None, "age": None}, **asked).isna().all(axis=None)


def test_offset_is_required_and_used():
    m = ordreg.fit("warm ~ age", DATA, offset="yr89")
    with pytest.raises(DataError, match="offset"):
        m.predict({"age": 0})
    assert m.predict({"age": 0, "yr89": 2.5}, "linpred").item() == 2.5


@pytest.mark.parametrize(
    "term",
    [
        "I(age - age.mean())",
        "pd.qcut(age, 4)",
        "pd.cut(age, 3)",
        "I(age > age.median())",
        "I(age / age.max())",
        "age.rank()",
    ],
)
def test_transform_of_other_rows_is_refused_on_new_ones(term):
    m = ordreg.fit(f"warm ~ {term}", DATA)
    assert len(m.predict()) == 500
    with pytest.raises(DataError, match=r"center\(x\)"):
        m.predict(DATA.head(20))


@pytest.mark.parametrize(
    "term",
    [
        "center(age)",
        "scale(age)",
        "poly(age, 2)",
        "pd.cut(age, [0, 40, 99])",
        "C(age // 30)",
        "np.where(age > 40, 'a', 'b')",
        "I(male == 'Men')",
        "male.map({'Men': 1, 'Women': 3})",
    ],
)
def test_row_predicts_as_it_was_fitted_also_after_pickling(term):
    m = pickle.loads(pickle.dumps(ordreg.fit(f"warm ~ {term}", DATA)))
    assert_allclose(m.predict(DATA.iloc[[9]]), m.predict().iloc[[9]])


def test_crossed_curves_are_sorted():
    m = ordreg.fit("warm ~ age", DATA, nonparallel=True)
    with pytest.warns(OrdregWarning, match="cross for 2 rows"):
        prob = m.predict({"age": [-1e3, 40, 1e3]})
    assert (prob >= 0).all(axis=None)
    assert_allclose(prob.sum(axis=1), 1)


@pytest.mark.parametrize("which", ["prob", "cumprob", "exceedance", "mean", "linpred"])
@pytest.mark.parametrize(
    ("response", "options"),
    [
        ("warm", {"nonparallel": "male", "scale": "age", "link": "cloglog"}),
        ("warm", {"thresholds": "equidistant", "cluster": "ed"}),
        ("fine", {"scale": "male"}),
        ("fine", {"cluster": "ed", "strata": "yr89", "sampling_weights": "prst"}),
    ],
)
def test_intervals_follow_the_delta_method(which, response, options):
    data = DATA.assign(fine=np.arange(500) % 210 + 0.5)
    m = ordreg.fit(f"{response} ~ male + age", data, **options)
    estimate, table = m._estimate, m.predict_interval(data.head(2), which)
    rows = estimate.sample.rows.take(slice(2))
    slopes = finite_differences(
        lambda p: predicted(estimate, p, rows, which).ravel(), m.params, 1e-7
    )
    variances = np.einsum("ia,ab,ib->i", slopes, m.cov_params(), slopes, optimize=True)
    assert_allclose(table["estimate"], np.ravel(m.predict(data.head(2), which)))
    assert_allclose(table["std_error"], np.sqrt(variances), rtol=1e-5)
    assert list(table["row"].unique()) == [1000, 999]


def test_limits_stay_inside_the_unit_interval():
    table = FIT.predict_interval({"male": "Men", "age": [-1e5, -400, 400, 1e5]})
    assert (np.diff(table[["conf_low", "estimate", "conf_high"]]) >= 0).all()
    assert table["conf_low"].min() >= 0 and table["conf_high"].max() <= 1


@pytest.mark.parametrize("options", [{"link": "cloglog", "scale": "male"}, {"nonparallel": "male"}])
def test_simulated_shares_match_the_probabilities(options):
    m = ordreg.fit("warm ~ male + age", DATA, **options)
    new = {"male": ["Women"] * 40_000, "age": 30}
    drawn = m.simulate(new)
    assert_allclose(
        drawn.value_counts(normalize=True, sort=False), m.predict(new).iloc[0], atol=0.01
    )
    assert drawn.equals(m.simulate(new)) and not drawn.equals(m.simulate(new, seed=1))


@pytest.mark.parametrize("age", [40, 40.5, np.int32(40), "40", True, None, np.nan, pd.NA])
@pytest.mark.parametrize("male", ["Men", " Women ", "", None])
def test_a_dict_of_scalars_is_a_frame_of_one_row(age, male):
    row = DATA.iloc[0].to_dict() | {"age": age, "male": male}
    pd.testing.assert_frame_equal(FIT.predict(row), FIT.predict(pd.DataFrame([row])))


@pytest.mark.parametrize(
    "dtypes",
    [
        {"male": object, "age": np.float32},
        {"male": "category", "age": "Int64", "ed": "category"},
        {"male": "string", "age": "Float64", "ed": str},
    ],
)
def test_a_row_alone_is_predicted_as_among_others(dtypes):
    m = ordreg.fit("warm ~ male + age + C(ed)", DATA[DATA["ed"].between(10, 14)])
    new = DATA.loc[DATA["ed"].between(10, 14), ["male", "age", "ed"]].head(4).astype(dtypes)
    new.iloc[1, 0] = new.iloc[2, 1] = np.nan
    new["date"] = pd.Timestamp("2020-01-01")
    alone = pd.concat([m.predict(new.iloc[[i]], missing={"age": [-1]}) for i in range(4)])
    pd.testing.assert_frame_equal(alone, m.predict(new), rtol=1e-13)
    assert alone.isna().all(axis=1).tolist() == [False, True, True, False]


@pytest.mark.parametrize("waves", [pd.to_datetime(["2020", "2021"]), [2**60, 2**60 + 1]])
def test_a_row_alone_keeps_categories_that_are_dates_or_long_integers(waves):
    wave = pd.Categorical.from_codes((DATA["male"] == "Men").astype(int), waves)
    data = DATA[["warm", "age"]].assign(wave=wave)
    m, new = ordreg.fit("warm ~ age + wave", data), data.drop_duplicates("wave")
    alone = pd.concat([m.predict(new.iloc[[i]]) for i in range(2)])
    pd.testing.assert_frame_equal(alone, m.predict(new), rtol=1e-13)


def test_renaming_a_prediction_leaves_the_next_alone():
    FIT.predict().columns.name = "other"
    assert FIT.predict().columns.name == "warm"
