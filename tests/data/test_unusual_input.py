"""Unusual formulas, labels, hypotheses and pairs of fits."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ordreg
from ordreg import OrdregError, OrdregWarning, compare, fit

RNG, N = np.random.default_rng(1), 300
DATA = pd.DataFrame(
    {
        "x": RNG.normal(size=N),
        "z": RNG.uniform(1, 5, N),
        "g": RNG.choice(list("abc"), N),
        "j": RNG.integers(2, size=N),
        "k": RNG.integers(2, size=N),
        "c": RNG.integers(30, size=N),
    }
)
DATA["y"] = np.digitize(DATA.x + DATA.k + RNG.logistic(size=N), [-1, 0.5, 2]) + 1
FIT = fit("y ~ x + z + g", DATA)
CLUSTERED = fit("y ~ x", DATA, cluster="c")


@pytest.fixture(autouse=True)
def no_other_warnings():
    with warnings.catch_warnings():
        warnings.simplefilter("error", OrdregWarning)
        yield


@pytest.mark.parametrize("right", [". - `a b` - z", ". - Q('a b') - `z`", "x + `x` + z - `z`"])
def test_a_column_is_removed_however_it_is_spelt(right):
    data = DATA[["y", "x", "z"]].assign(**{"a b": DATA.k})
    assert list(fit(f"y ~ {right}", data).slopes.index) == ["x"]


@pytest.mark.parametrize(
    ("term", "values"),
    [
        ("I((x > 0) + (z > 3))", 1 * (DATA.x > 0) + 1 * (DATA.z > 3)),
        ("I(a + b - (a & b) - (x > 0))", (DATA.j | DATA.k) - 1 * (DATA.x > 0)),
        ("I(~a + ~b)", 2 - DATA.j - DATA.k),
        ("I(j & k)", DATA.j & DATA.k),
        ("I(~j | (z > 3))", (DATA.j == 0) | (DATA.z > 3)),
    ],
)
def test_truth_values_count_in_sums_and_indicators_are_truth_values(term, values):
    data = DATA.assign(a=DATA.j == 1, b=DATA.k == 1, t=values)
    m = pickle.loads(pickle.dumps(fit(f"y ~ {term}", data)))
    assert_allclose(m.predict(data), fit("y ~ t", data).predict())


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"levels": [2, 1, 3, 4]}, "levels in another order"),
        ({"cluster": "c"}, "only the smaller fit has clusters"),
        ({"method": "firth"}, "different methods"),
    ],
)
def test_compare_makes_no_test_that_would_be_invalid(options, reason):
    row = compare(fit("y ~ x", DATA, **options), FIT).iloc[1]
    assert row["test"] == f"none: {reason}"
    assert np.isnan(row["p_value"])


def test_compare_by_wald_with_no_predictors():
    table = compare(fit("y ~ 1", DATA, cluster="c"), CLUSTERED)
    assert_allclose(table["statistic"].iloc[1], CLUSTERED.tvalues["x"] ** 2)


def test_with_an_offset_a_scale_anchored_elsewhere_is_another_model():
    small = fit("y ~ x", DATA, offset="z", scale="k")
    for scale, test in [
        ("anchor(k, -3) + j", "none: not nested"),
        ("I(2 * k + 3) + j", "likelihood ratio"),
    ]:
        assert compare(small, fit("y ~ x", DATA, offset="z", scale=scale))["test"].iloc[1] == test


def test_hypotheses_with_terms_and_awkward_labels():
    joint = FIT.wald_test("g[T.b], g[T.c], x = 1")
    assert_allclose(FIT.wald_test("g = 0, x == 1").statistic, joint.statistic)
    assert FIT.wald_test(FIT.slopes.index).df == 4
    m = fit("y ~ x + `1` + I(g == 'a')", DATA.assign(**{"1": DATA.z}))
    for name, text in [("x", "x = 1"), ("1", "`1` = 1"), ("I(g == 'a')", "I(g == 'a') = 1")]:
        assert_allclose(m.wald_test(text).statistic, ((m.params[name] - 1) / m.bse[name]) ** 2)


def test_a_number_and_its_spelling_are_one_label():
    data = DATA.assign(t=DATA.c.astype(object).where(DATA.k == 1, DATA.c.map("{:03}".format)))
    assert_allclose(fit("y ~ x", data, cluster="t").bse, CLUSTERED.bse)
    assert_allclose(fit("y ~ C(t)", data).llf, fit("y ~ C(c)", data).llf)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_long_identifiers_stay_apart(library):
    ids = [None, *(2**60 + c for c in DATA.c.tolist()[1:])]
    columns = {"y": DATA.y.tolist(), "x": DATA.x.tolist(), "c": ids}
    module = pytest.importorskip(library)
    make = module.table if library == "pyarrow" else module.DataFrame
    data = make(columns, dtype=object) if library == "pandas" else make(columns)
    assert_allclose(fit("y ~ x", data, cluster="c").bse, fit("y ~ x", DATA[1:], cluster="c").bse)


def test_float32_labels_match_what_was_typed():
    data = DATA.assign(y=(DATA.y / 10).astype("float32"), t=(DATA.k / 10).astype("float32"))
    m = fit("y ~ C(t)", data, levels=[0.1, 0.2, 0.3, 0.4])
    assert_allclose(m.predict({"t": 0.1}), fit("y ~ k", DATA).predict({"k": 1}))


def test_the_mean_uses_numbers_in_text_and_booleans():
    data = DATA.assign(y=DATA.y**2, top=DATA.y > 2)
    as_text = fit("y ~ x", data, levels=["1", "4", "9", "16"])
    assert_allclose(as_text.predict(which="mean"), fit("y ~ x", data).predict(which="mean"))
    binary = fit("top ~ x", data)
    assert_allclose(binary.predict(which="mean"), binary.predict().iloc[:, 1])


def test_a_boolean_held_at_its_mean_shows_that_mean():
    table = fit("y ~ b", DATA.assign(b=DATA.k == 1)).average_predictions(at={"b": "mean"})
    assert_allclose(table["b"], DATA.k.mean())


@pytest.mark.parametrize(
    ("labels", "ordered"),
    [
        (["bad", "so-so", "fine", "Don't know"], True),
        (["Refused", "bad", "so-so", "fine"], True),
        ([1, 2, 3, 99], True),
        (["1. Bad", "2. So-so", "3. Fine", "99. Other"], False),
    ],
)
def test_a_non_answer_at_the_end_of_the_order_is_refused(labels, ordered):
    data = DATA.assign(y=pd.Categorical.from_codes(DATA.y - 1, labels, ordered))
    with pytest.raises(OrdregError, match="looks like a code for missing"):
        fit("y ~ x", data)
    assert fit("y ~ x", data, levels=labels).levels == labels


def test_only_rows_that_the_data_do_not_determine_warn():
    data = DATA[(DATA.g != "a") | (DATA.k == 1)]
    with pytest.warns(OrdregWarning, match="collinear"):
        m = fit("y ~ g * k + cr(z, df=4)", data)
    assert_allclose(m.predict(data), m.predict())
    m.predict({"g": "b", "k": 0, "z": np.linspace(0, 9, 50)})
    with pytest.warns(OrdregWarning, match="do not determine"):
        p = m.predict({"g": ["a", "b"], "k": 0, "z": 2})
    assert p.isna().all(axis=1).tolist() == [True, False]


def test_a_frequency_that_rounds_to_zero_is_zero():
    with pytest.warns(OrdregWarning, match="no rows: 4"):
        m = fit("y ~ x", DATA.assign(f=np.where(DATA.y == 4, 1e-9, 1)), freq_weights="f")
    assert m.levels == [1, 2, 3]


def test_options_take_numpy_and_pandas_values():
    expected = fit("y ~ k", DATA, nonparallel=True).llf
    for value in (np.True_, pd.Index(["k"])):
        assert fit("y ~ k", DATA, nonparallel=value).llf == expected


def test_polars_columns_without_plain_values():
    pl = pytest.importorskip("polars")
    data = pl.DataFrame({"y": DATA.y.to_numpy(), "x": DATA.x.to_numpy()})
    for column, message in [
        (pl.struct("x", "y"), "one a cell"),
        (pl.lit(None, pl.String), "No rows"),
    ]:
        with pytest.raises(OrdregError, match=message):
            fit("y ~ t", data.with_columns(t=column))


MERGED = DATA.assign(y=DATA.y.map({1: "a", 2: "b", 3: "a+b", 4: "c"}))
REFUSALS = {
    "no column 'zz'": lambda: fit("y ~ . - zz", DATA),
    "both a column": lambda: fit("y ~ `x:k` + x:k", DATA.assign(**{"x:k": DATA.z})),
    "by the option levels=": lambda: fit("C(y, levels=[4, 3, 2, 1]) ~ x", DATA),
    "each level once": lambda: fit("y ~ C(g, levels=3)", DATA),
    "without quotes": lambda: fit("y ~ C(g, 'Sum')", DATA),
    "0/1 columns": lambda: fit("y ~ I(z & k)", DATA),
    "its own offset": lambda: fit("y ~ x", DATA, offset="y"),
    "must be a label": lambda: fit("y ~ x", DATA, levels=[1, 2, 3, 4, pd.NA]),
    "a second level": lambda: fit("y ~ x", MERGED, levels=[("a", "b"), "a+b", "c"]),
    "sum to over": lambda: fit("y ~ x", DATA.assign(f=1e18), freq_weights="f"),
    "too long for floats": lambda: fit("y ~ x", DATA.assign(c=DATA.c * 9 + 1e17), cluster="c"),
    "spline's range, 0 to 29": lambda: fit("y ~ bs(c, df=4)", DATA).predict({"c": 40}),
    "one column of values": lambda: FIT.marginal_effects(at={"x": [[1, 2], [3]]}),
    "alpha must be": lambda: FIT.summary(alpha=None),
    "as a whole": lambda: FIT.wald_test("g = x"),
    "Cannot read": lambda: FIT.wald_test("x = 1e400"),
    "as text": lambda: FIT.wald_test({"x": 1}),
    "not 'a'": lambda: FIT.simulate(seed="a"),
    "seed must be": lambda: ordreg.datasets.simulate_warm(5, seed=-1),
}


@pytest.mark.parametrize("message", REFUSALS)
def test_refusals(message):
    with pytest.raises(OrdregError, match=message):
        REFUSALS[message]()


def test_a_factor_of_long_identifiers_is_refused_and_the_remedy_keeps_its_groups():
    data = DATA.assign(site=10**17 + DATA.c % 4 + 15)
    with pytest.raises(OrdregError, match=r"dtype=\{'site': str\}"):
        fit("y ~ x + C(site)", data)
    as_text = fit("y ~ x + C(site)", data.astype({"site": str}))
    assert_allclose(as_text.params, fit("y ~ x + C(c % 4)", DATA).params)
    with pytest.raises(OrdregError, match="too long for floats"):
        as_text.predict(data)
    with pytest.raises(OrdregError, match="too long for floats"):
        fit("y ~ x", data).average_predictions(by="site")
    with pytest.raises(OrdregError, match="too long for floats"):
        ordreg.shares(data, "y", by="site")
