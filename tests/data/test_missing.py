"""Codes and labels for missing values: refused until one pasted `missing=` settles them."""

import io

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyreadstat
import pytest
from numpy.testing import assert_allclose
from support import pasted

import ordreg
from ordreg import DataError
from ordreg.sklearn import OrdinalClassifier

N = 600
RNG = np.random.default_rng(0)
CLEAN = ordreg.datasets.simulate_warm(N).assign(
    item=RNG.integers(1, 8, N),
    kids=RNG.poisson(1.5, N),
    pair=np.arange(N) // 2,
    zygosity=np.repeat(["MZ", "DZ"], N // 2),
)
CODES = {"age": [999], "ed": [98, 99], "item": [99], "kids": [-9]}
CODED, HOLED = CLEAN.copy(), CLEAN.astype(dict.fromkeys(CODES, float))
for place, (name, codes) in enumerate(CODES.items()):
    rows = np.arange(place, N, 37)
    CODED.loc[rows, name], HOLED.loc[rows, name] = np.resize(codes, len(rows)), np.nan
FORMULA = "item ~ age + ed + kids"
GENES = RNG.binomial(2, 0.3, (N, 5))
ENTRIES = {
    "fit": lambda d, **o: ordreg.fit(FORMULA, d, **o).params,
    "transforms": lambda d, **o: ordreg.fit("I(item > 3) ~ bs(age, df=4) + ed:kids", d, **o).params,
    "scale": lambda d, **o: ordreg.fit("item ~ age + ed", d, scale="kids", **o).params,
    "polars": lambda d, **o: ordreg.fit(FORMULA, pl.from_pandas(d), **o).params,
    "text": lambda d, **o: ordreg.fit(FORMULA, d.astype("string"), **o).params,
    "mixed": lambda d, **o: ordreg.fit(FORMULA + " + (1 | pair)", d, **o).params,
    "dask": lambda d, **o: ordreg.fit(FORMULA, dd.from_pandas(d, 7), **o).params,
    "multinomial": lambda d, **o: ordreg.multinomial(FORMULA, d, **o).params,
    "scan": lambda d, **o: ordreg.scan(FORMULA, d, GENES, **o)["estimate"],
    "correlations": lambda d, **o: ordreg.correlations(d[list(CODES)], **o).matrix,
    "twin": lambda d, **o: ordreg.twin(FORMULA, d, "pair", "zygosity", **o).params,
}


@pytest.mark.parametrize("entry", ENTRIES)
def test_one_pasted_option_settles_every_column(entry):
    with pytest.raises(DataError, match=r"In 'age', 999 \(17 rows\) looks like") as caught:
        ENTRIES[entry](CODED)
    assert pasted(caught.value) == {"missing": CODES}
    assert_allclose(ENTRIES[entry](CODED, missing=CODES), ENTRIES[entry](HOLED), atol=1e-8)


@pytest.mark.parametrize("call", [ordreg.polychoric, ordreg.polyserial])
def test_one_pair(call):
    with pytest.raises(DataError) as caught:
        call(CODED["kids"], CODED["item"])
    found = call(CODED["kids"], CODED["item"], **pasted(caught.value))
    assert found.rho == pytest.approx(call(HOLED["kids"], HOLED["item"]).rho)


def test_the_classifier_leaves_named_rows_out_and_does_not_predict_them():
    features, complete = ["age", "ed", "kids"], HOLED.dropna().astype({"item": int})
    with pytest.raises(DataError) as caught:
        OrdinalClassifier().fit(CODED[features], CODED["item"])
    model = OrdinalClassifier(**pasted(caught.value)).fit(CODED[features], CODED["item"])
    clean = OrdinalClassifier().fit(complete[features], complete["item"])
    assert_allclose(model.predict_proba(CLEAN[features]), clean.predict_proba(CLEAN[features]))
    for fitted, message in ((model, "cannot be predicted"), (clean, "code for missing")):
        with pytest.raises(DataError, match=message):
            fitted.predict(CODED[features])


def test_a_list_serves_every_variable_but_no_identifier_or_weight():
    data = CODED.assign(n=np.resize([1, 98], N))
    options = {"cluster": "pair", "freq_weights": "n"}
    m = ordreg.fit(FORMULA, data, missing=[-9, 98, 99, 999], **options)
    expected = ordreg.fit(FORMULA, HOLED.assign(n=data["n"]), **options)
    pd.testing.assert_frame_equal(m.tidy(), expected.tidy())
    assert ordreg.fit(FORMULA, CLEAN, cluster="pair", missing={"pair": [99]}).nobs == N - 2


def test_what_is_left_over_is_added_to_what_was_given():
    with pytest.raises(DataError, match="In 'ed', 98") as caught:
        ordreg.fit(FORMULA, CODED, missing=[99, 999, -9])
    m = ordreg.fit(FORMULA, CODED, **pasted(caught.value))
    assert m.llf == pytest.approx(ordreg.fit(FORMULA, HOLED).llf)


def test_an_empty_list_says_that_all_values_are_real():
    assert ordreg.fit(FORMULA, CODED, missing=[]).nobs == N
    assert ordreg.fit("warm ~ age", CODED, missing={"age": []}).nobs == N


@pytest.mark.parametrize("missing", [{"agee": [999]}, [[1, 2]], {"age": None}, [True]])
def test_malformed_options(missing):
    with pytest.raises(DataError, match="missing="):
        ordreg.fit(FORMULA, CLEAN, missing=missing)


def test_new_rows_get_the_fits_option_or_their_own():
    told, untold = ordreg.fit(FORMULA, CODED, missing=CODES), ordreg.fit(FORMULA, HOLED)
    expected = untold.predict(HOLED)
    assert_allclose(told.predict(CODED), expected)
    assert_allclose(told.predict(dd.from_pandas(CODED, 3)).compute(), expected)
    assert_allclose(told.metrics(CODED), untold.metrics(HOLED))
    with pytest.raises(DataError) as caught:
        untold.predict(CODED)
    assert_allclose(untold.predict(CODED, **pasted(caught.value)), expected)
    with pytest.raises(DataError, match="In 'age', 999"):
        untold.predict({"age": 999, "ed": 12, "kids": 1})
    assert untold.predict({"age": 99, "ed": range(100), "kids": 9}).notna().all(axis=None)


def test_frequency_weights_count_as_rows_in_the_search_for_codes():
    table = pd.DataFrame({"y": [1, 2, 3, 4, 5, 6, 7, 9], "n": 40})
    with pytest.raises(DataError, match="In 'y', 9"):
        ordreg.fit("y ~ 1", table, freq_weights="n")
    assert ordreg.fit("y ~ 1", table.assign(n=1), freq_weights="n").nobs == 8


@pytest.mark.parametrize(
    ("real", "codes"),
    [
        (range(1, 6), [8, 9]),
        (range(1, 3), [9]),
        (range(11), [77, 88, 99]),
        (range(1, 6), [-9, -8, -1]),
        (range(1, 6), [-1]),
        (range(18, 90), [98, 99]),
        (range(-10, 11), [-88, -77, -66]),
        (np.linspace(-3, 3, 500), [-999]),
        (np.linspace(15, 45, 500).astype(np.float32), [99.9]),
        (np.linspace(-3, 3, 500), [1e20]),
        (np.linspace(0, 1e12, 500), []),
        (range(100), []),
        (range(-9, 10), []),
        ([-2, -1, 1, 2], []),
        ([-1, 1], []),
        ([4, 6, 8], []),
        ([0, 25, 50, 75, 99], []),
    ],
)
def test_which_numbers_are_codes(real, codes):
    x = np.resize(real, N)
    x[: 12 * len(codes)] = np.repeat(codes, 12)
    data = {"y": CLEAN["item"], "x": x}
    if not codes:
        assert ordreg.fit("y ~ x", data).nobs == N
        return
    with pytest.raises(DataError) as caught:
        ordreg.fit("y ~ x", data)
    assert pasted(caught.value) == {"missing": {"x": codes}}
    assert ordreg.fit("y ~ x", data, missing=codes).nobs == N - 12 * len(codes)


@pytest.mark.parametrize(
    "label", ["IAP", "Can\u2019t choose", "No opinion", "Not sure", "Skipped on web", "Don't know"]
)
@pytest.mark.parametrize("end", [0, 4])
def test_a_non_answer_at_either_end_of_an_ordered_categorical(label, end):
    order = ["SD", "D", "A", "SA"]
    order.insert(end, label)
    y = CLEAN["warm"].astype(object).mask(CLEAN["kids"] == 4, label)
    data = CLEAN.assign(warm=pd.Categorical(y, order, ordered=True))
    with pytest.raises(DataError) as caught:
        ordreg.fit("warm ~ age", data)
    expected = ordreg.fit("warm ~ age", CLEAN[CLEAN["kids"] != 4])
    assert_allclose(ordreg.fit("warm ~ age", data, **pasted(caught.value)).params, expected.params)


def test_not_sure_may_be_the_midpoint_but_refused_may_not():
    def with_middle(label):
        y = pd.Categorical.from_codes(CLEAN["item"] % 3, ["No", label, "Yes"], ordered=True)
        return CLEAN.assign(
            y=y.rename_categories({"No": "Never"}).reorder_categories(["Yes", label, "Never"])
        )

    assert len(ordreg.fit("y ~ age", with_middle("Not sure")).levels) == 3
    with pytest.raises(DataError, match="'Refused'"):
        ordreg.fit("y ~ age", with_middle("Refused"))


@pytest.mark.parametrize(
    ("term", "labels"), [("g", ["Don't know", "Left", "Right"]), ("C(g)", [-9, 1, 2])]
)
def test_a_non_answer_in_a_factor_is_a_group_but_not_the_reference(term, labels):
    m = ordreg.fit(f"warm ~ {term}", CLEAN.assign(g=np.resize(labels, N)))
    assert list(m.slopes.index) == [f"{term}[T.{labels[0]}]", f"{term}[T.{labels[2]}]"]
    assert "is fitted as a group of its own" in " ".join(str(m).split())
    assert set(m.marginal_effects()["contrast"].str.partition(" - ")[2]) == {str(labels[1])}


LABELS = {
    "trust": {0: "No trust", 10: "Full trust", 88: "Don't know", 99: "No answer"},
    "age": {999: "Refused"},
    "sex": {1: "Woman", 2: "Man"},
}


def labelled_file(kind, path):
    """A survey as Stata and SPSS keep it, and the same with plain numbers and NaN."""
    trust = np.clip(np.rint(0.05 * CLEAN["age"] + 3 + 2 * RNG.logistic(size=N)), 0, 10)
    plain = pd.DataFrame(
        {"trust": trust, "age": CLEAN["age"], "ed": CLEAN["ed"], "sex": 1 + CLEAN["yr89"]}
    ).astype(int)
    coded = plain.copy()
    coded.loc[:19, "trust"], coded.loc[30:39, "age"], coded.loc[50:59, "ed"] = (
        [88, 99] * 10,
        999,
        98,
    )
    if kind == "spss":
        pyreadstat.write_sav(coded, str(path), variable_value_labels=LABELS)
        return pd.read_spss(path), plain.where(plain == coded)
    if kind == "pandas":
        coded.to_stata(path, write_index=False, value_labels=LABELS)
    else:
        pyreadstat.write_dta(coded, str(path), variable_value_labels=LABELS)
    return pd.read_stata(path), plain.where(plain == coded)


@pytest.mark.parametrize("kind", ["pandas", "stata", "spss"])
def test_a_labelled_file_reaches_the_right_fit_with_one_pasted_option(kind, tmp_path):
    data, plain = labelled_file(kind, tmp_path / "survey")
    with pytest.raises(DataError) as caught:
        ordreg.fit("trust ~ age + ed + sex", data)
    m = ordreg.fit("trust ~ age + ed + sex", data, **pasted(caught.value))
    expected = ordreg.fit("trust ~ age + ed + sex", plain)
    assert m.levels == ["No trust", *range(1, 10), "Full trust"]
    assert m.llf == pytest.approx(expected.llf)
    assert_allclose(m.slopes[["age", "ed"]], expected.slopes[["age", "ed"]])
    assert_allclose(m.predict(data, "mean"), expected.predict(plain, "mean"))
    found = ordreg.correlations(data[["trust", "age", "ed"]], **pasted(caught.value))
    assert_allclose(found.matrix, ordreg.correlations(plain[["trust", "age", "ed"]]).matrix)


def test_numbers_with_a_labelled_real_value_do_not_become_dummies():
    age = CLEAN["age"].astype("category").cat.rename_categories({CLEAN["age"].max(): "the oldest"})
    with pytest.raises(DataError, match=r"convert_categoricals=False.*missing="):
        ordreg.fit("warm ~ age", CLEAN.assign(age=age))


@pytest.mark.parametrize(
    "rows",
    [
        [
            "How warm?,Your age,Your sex",
            '"{""ImportId"":""QID1""}",' * 2 + '"{""ImportId"":""3""}"',
        ],
        ["Response,Open-Ended Response,Response"],
        ["How warm is a working mother's bond?,Your age,Your sex"],
    ],
)
@pytest.mark.parametrize("entry", ["fit", "multinomial", "correlations"])
def test_header_rows_of_an_export(rows, entry):
    header, *lines = CLEAN[["warm", "age", "male"]].to_csv(index=False).splitlines()
    text = "\n".join([header, *rows, *lines])
    formula = () if entry == "correlations" else ("warm ~ age + male",)
    with pytest.raises(DataError, match="headings") as caught:
        getattr(ordreg, entry)(*formula, pd.read_csv(io.StringIO(text)))
    assert pd.read_csv(io.StringIO(text), **pasted(caught.value)).shape == (N, 3)


@pytest.mark.parametrize("code", [-1, 9, -9])
@pytest.mark.parametrize("dtype", [np.int8, float])
@pytest.mark.parametrize("given", [None, {"age": [999]}, [999]])
def test_codes_among_a_scans_candidates(code, dtype, given):
    gaps, data = np.random.default_rng(1).random(GENES.shape) < 0.05, CODED if given else CLEAN
    coded = np.where(gaps, code, GENES).astype(dtype)
    with pytest.raises(DataError, match="Candidates such as") as caught:
        ordreg.scan("warm ~ age", data, coded, missing=given)
    expected = ordreg.scan("warm ~ age", HOLED if given else CLEAN, np.where(gaps, np.nan, GENES))
    found = ordreg.scan("warm ~ age", data, coded, **pasted(caught.value))
    assert_allclose(found["statistic"], expected["statistic"])


def test_a_scans_dict_names_single_candidates():
    found = ordreg.scan("warm ~ 1", CODED, ["age", "kids"], missing={"age": [999], "kids": [-9]})
    assert_allclose(
        found["statistic"], ordreg.scan("warm ~ 1", HOLED, ["age", "kids"])["statistic"]
    )
