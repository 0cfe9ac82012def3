"""What each form of the predictors, the formula and the frame gets."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special

import ordreg
from ordreg import DataError, OrdregError, OrdregWarning, SeparationError

FORMULA = "warm ~ male + age + ed + old"
DATA = ordreg.datasets.simulate_warm(400, seed=3).assign(old=lambda d: d.age > 60)
CLEAN = ordreg.fit(FORMULA, DATA)


def spoil(column, value, row=7):
    data = DATA.astype({column: object})
    data.loc[row, column] = value
    return data


def saved(text):
    return pd.read_csv(io.StringIO(text))


FORMS = {
    "nullable": lambda d: d.convert_dtypes(),
    "arrow": lambda d: d.convert_dtypes(dtype_backend="pyarrow"),
    "Float64": lambda d: d.astype({"age": "Float64", "male": "string", "old": "boolean"}),
    "object": lambda d: d.astype(object),
    "text": lambda d: d.astype(str),
    "categorical": lambda d: d.astype({"male": "category", "warm": "category"}),
    "polars": pl.from_pandas,
    "polars categorical": lambda d: pl.from_pandas(d).cast({"male": pl.Categorical}),
    "polars enum": lambda d: pl.from_pandas(d).cast({"warm": pl.Enum(["SD", "D", "A", "SA"])}),
    "pyarrow": pa.Table.from_pandas,
    "arrow dictionary": lambda d: pa.Table.from_pandas(d.astype({"male": "category"})).to_pandas(
        types_mapper=pd.ArrowDtype
    ),
    "dict": lambda d: {name: list(d[name]) for name in d},
    "padded": lambda d: d.assign(male=d.male.mask(d.old, " " + d.male + "\xa0"), warm=d.warm + " "),
    "empty rows": lambda d: saved(d.to_csv(index=False).replace("\n", "\n,,,,,,,\n", 5)),
    "blank cells": lambda d: saved(
        d.to_csv(index=False) + "A,1, ,White,30,12,40,True\nA,1,Men,White, ,1,1,True"
    ),
}


@pytest.mark.parametrize("form", FORMS)
def test_same_fit_and_predictions_from_every_form(form):
    data = FORMS[form](DATA)
    m = ordreg.fit(FORMULA, data)
    pd.testing.assert_frame_equal(m.tidy(), CLEAN.tidy())
    assert_allclose(CLEAN.predict(data).dropna(), CLEAN.predict())
    assert_allclose(m.predict(DATA), CLEAN.predict())


def test_narrow_integers_and_booleans_do_arithmetic():
    formula = "warm ~ age:ed + I(age**2) + I(old + young) + I(~old & (ed > 12))"
    data = DATA.assign(young=DATA.age > 30)
    expected = ordreg.fit(
        "warm ~ a + b + c + d",
        data.assign(
            a=data.age**2,
            b=1 * data.old + data.young,
            c=~data.old & (data.ed > 12),
            d=data.age * data.ed,
        ),
    )
    assert_allclose(
        ordreg.fit(formula, data.astype({"age": "int8", "ed": "int8"})).params, expected.params
    )


@pytest.mark.parametrize("cell", ["12,5", ".", "n/a", "forty", "#DIV/0!"])
def test_text_among_numbers_is_named(cell):
    with pytest.raises(DataError, match=r"'age' is mostly numbers") as caught:
        ordreg.fit(FORMULA, spoil("age", cell))
    assert f"{cell!r} (1 row)" in str(caught.value)


@pytest.mark.parametrize("pattern", ["{},5", "${}", "{}%", "1 {}0", "{} years", "2020-01-{}"])
def test_numbers_in_another_spelling_never_become_dummies(pattern):
    with pytest.raises(DataError, match=r"'age'.*C\(age\)"):
        ordreg.fit(FORMULA, DATA.assign(age=DATA.age.map(pattern.format)))


def test_none_that_read_csv_took_for_missing():
    data = saved(DATA.assign(pain=np.resize(["None", "Mild", "Severe"], 400)).to_csv(index=False))
    with pytest.raises(DataError, match=r"134 rows.*keep_default_na.*Categorical"):
        ordreg.fit("warm ~ pain", data)


def test_c_forces_a_factor():
    data = DATA.assign(kids=np.resize(["0", "1", "2", "3+"], 400))
    m = ordreg.fit("warm ~ C(kids)", data)
    assert list(m.slopes.index) == ["C(kids)[T.1]", "C(kids)[T.2]", "C(kids)[T.3+]"]
    assert_allclose(m.predict({"kids": 2}), m.predict().iloc[[2]])


@pytest.mark.parametrize("typed", ["Women.", "Wömen", "\uff37omen", "<b>Women</b>", "**Women**"])
def test_label_typed_once_in_another_form(typed):
    with pytest.raises(DataError, match=r"differ only.*\(1 row\)"):
        ordreg.fit(FORMULA, spoil("male", typed))


def test_labels_that_differ_in_case():
    data = DATA.assign(male=DATA.male.mask(DATA.old, DATA.male.str.lower()))
    with pytest.raises(DataError, match=r"'Men' .*'men' "):
        ordreg.fit("warm ~ male", data)
    assert len(ordreg.fit("warm ~ male", data.astype({"male": "category"})).slopes) == 3


@pytest.mark.parametrize("term", ["age", "center(age)", "bs(age, df=4)", "I(age > 40)"])
def test_missing_rows_go_before_transforms_and_keep_alignment(term):
    data = DATA.assign(w=1 + DATA.ed % 3, shift=DATA.prst / 50).set_axis([0, 1] * 200)
    data["age"] = data.age.mask(np.arange(400) % 7 == 0)
    data["w"] = data.w.mask(np.arange(400) == 1)
    options = {"sampling_weights": "w", "cluster": "prst", "offset": "shift"}
    m = ordreg.fit(f"warm ~ {term}", data, **options)
    cut = ordreg.fit(f"warm ~ {term}", data.dropna(), **options)
    pd.testing.assert_series_equal(m.params, cut.params)
    assert "Dropped 59 rows with missing values (age: 58, w: 1)" in str(m)


@pytest.mark.parametrize(
    ("terms", "data", "options", "message"),
    [
        ("age", spoil("age", np.inf), {}, "'age' is infinite in 1 row"),
        ("np.log(age)", spoil("age", 0), {}, r"'np.log\(age\)' is infinite"),
        ("np.log(age)", spoil("age", -1), {}, "undefined"),
        ("t", DATA.assign(t=pd.to_datetime(DATA.age, unit="D")), {}, "dates"),
        ("t", DATA.assign(t=pd.to_datetime(DATA.age, unit="D").dt.date), {}, "dates"),
        ("male", spoil("male", "."), {}, "mark for a missing value"),
        ("male", spoil("male", " NA"), {}, "mark for a missing value"),
        ("age", spoil("ed", -1), {"sampling_weights": "ed"}, "negative"),
        ("age", spoil("ed", 1.5), {"freq_weights": "ed"}, "sampling_weights="),
        ("age", DATA, {"offset": "male"}, "must hold numbers"),
        ("age", DATA, {"cluster": DATA.ed}, "name of a column"),
        ("age", DATA.assign(one=1), {"cluster": "one"}, "only one cluster"),
        ("age", DATA, {"cluster": "male", "strata": "male"}, "only one cluster"),
        ("agee", DATA, {}, "Did you mean 'age'"),
        ("np.log(Age)", DATA, {}, "Did you mean 'age'"),
        ("age", pd.concat([DATA, DATA.age], axis=1), {}, "several columns"),
        ("age + age**2", DATA, {}, r"I\(age\*\*2\)"),
        ("age^2", DATA, {}, r"I\(age\*\*2\)"),
        ("age * age", DATA, {}, r"I\(age\*\*2\)"),
        ("I(age^2)", DATA, {}, r"I\(age\*\*2\)"),
        ("age + offset(ed)", DATA, {}, "offset="),
        ("age +", DATA, {}, "Cannot read"),
        ("(age", DATA, {}, "Cannot read"),
        ("my age", DATA, {}, "backticks"),
        ("C(male, Treatment('man'))", DATA, {}, "'Men', 'Women'"),
        ("age", DATA, {"nonparallel": "ed"}, "Its terms are 'age'"),
        ("age", "survey.csv", {}, "Read a file with pandas"),
        ("age", saved(DATA.to_csv(sep=";", index=False)), {}, "sep=';'"),
        ("age", saved(DATA.to_csv(index=False).replace("e\n", "e,\n")), {}, "index_col=False"),
    ],
)
def test_refusals_name_the_cause(terms, data, options, message):
    with pytest.raises(DataError, match=message):
        ordreg.fit(f"warm ~ {terms}", data, **options)


def test_unknown_options_list_the_valid_ones():
    with pytest.raises(OrdregError, match=r"freq_weights=.*sampling_weights="):
        ordreg.fit(FORMULA, DATA, weights="ed")
    with pytest.raises(OrdregError, match="Did you mean 'cluster'"):
        ordreg.fit(FORMULA, DATA, clusters="ed")
    with pytest.raises(OrdregError, match="'logit', 'probit'"):
        ordreg.fit(FORMULA, DATA, link="normal")


@pytest.mark.parametrize(
    ("names", "terms"),
    [
        (["a b", "a_b"], "center(`a b`) + center(a_b)"),
        (["a b", "a.b"], "center(Q('a b')) + `a.b`"),
        (["a b c", "a b"], "I(`a b c` - `a b`) + `a b`"),
        (["âge", "é.d"], "âge + I(`é.d`)"),
        (["Intercept", "C"], "Intercept + I(C) + C(male) - C(male)"),
        (["1", "class"], "`1` + I(`class`)"),
        (["np", "it's"], 'np + Q("it\'s")'),
    ],
)
def test_awkward_names(names, terms):
    data = DATA.rename(columns=dict(zip(["age", "ed"], names, strict=True)))
    m, expected = ordreg.fit(f"warm ~ {terms}", data), ordreg.fit("warm ~ age + ed", DATA)
    assert_allclose(m.predict(data.head(3)), expected.predict().head(3))


def test_a_column_called_c_can_be_a_factor():
    m = ordreg.fit("warm ~ C(C)", DATA.rename(columns={"yr89": "C"}))
    assert_allclose(m.params, ordreg.fit("warm ~ yr89", DATA).params)


def test_caller_lends_functions_and_constants_but_no_rows():
    def decades(x):
        return x / 10

    middle, noise = 40, np.arange(400.0)  # noqa: F841
    m = ordreg.fit("warm ~ decades(age - middle)", DATA)
    assert_allclose(m.slopes, 10 * ordreg.fit("warm ~ age", DATA).slopes)
    for terms in ("noise", "I(noise)", "I(age * noise)", "I(age * DATA.ed)"):
        with pytest.raises(DataError, match=r"noise|DATA"):
            ordreg.fit(f"warm ~ {terms}", DATA)


@pytest.mark.parametrize("terms", ["0 + male", "male - 1", ".", ". - 1", "1 + male"])
def test_thresholds_are_the_intercept(terms):
    data = saved(DATA[["warm", "male"]].assign(n=1).to_csv())
    m = ordreg.fit(f"warm ~ {terms}", data, freq_weights="n")
    pd.testing.assert_series_equal(m.params, ordreg.fit("warm ~ male", DATA).params)


def test_no_predictors():
    m = ordreg.fit("warm ~ 1", DATA)
    assert_allclose(
        m.predict(DATA.head(1)).iloc[0], DATA.warm.value_counts(normalize=True)[m.levels]
    )


@pytest.mark.parametrize(
    ("column", "named"),
    [
        (DATA.age / 3 + 0.1 * DATA.ed + 1e6, "'extra'"),
        (0.1, "'extra'"),
        ("a", "'extra'"),
        (DATA.male, "'extra[T.Women]'"),
        (pd.Categorical(["a"] * 400, ["z", "a"]), "unused categories 'z' of 'extra'"),
    ],
)
def test_useless_columns_are_dropped_and_listed(column, named):
    with pytest.warns(OrdregWarning) as caught:
        m = ordreg.fit(f"{FORMULA} + extra", DATA.assign(extra=column))
    assert named in str(caught[0].message)
    assert caught[0].filename == __file__
    assert str(caught[0].message) in " ".join(str(m).split())
    assert_allclose(m.params, CLEAN.params)


def test_collinearity_with_a_wide_factor():
    data = DATA.assign(g=np.arange(400) % 25, h=np.arange(400) % 25 // 5)
    with pytest.warns(OrdregWarning, match="'h'"):
        m = ordreg.fit("warm ~ age + C(g) + h + ed", data)
    assert_allclose(m.params, ordreg.fit("warm ~ age + C(g) + ed", data).params)


@pytest.mark.parametrize(
    ("factor", "shift"), [(1e9, 0), (1e-9, 0), (1, 1e9), (1e100, 0), (1e-100, 0)]
)
@pytest.mark.parametrize("options", [{}, {"robust": True}, {"nonparallel": "age"}])
def test_units_do_not_matter(factor, shift, options):
    data = DATA.assign(age=DATA.age * factor + shift)
    m, expected = (ordreg.fit(FORMULA, d, **options) for d in (data, DATA))
    assert m.llf == pytest.approx(expected.llf, abs=1e-8)
    assert_allclose(m.tvalues.iloc[:-3], expected.tvalues.iloc[:-3], rtol=1e-6)
    ours, theirs = (fit.predict_interval(d.head(2)) for fit, d in ((m, data), (expected, DATA)))
    pd.testing.assert_frame_equal(ours, theirs, rtol=1e-5)


def test_collinearity_is_judged_against_rounding_error():
    data = DATA.assign(a=1e7 + DATA.age / 7, b=1e7 + DATA.ed / 7, c=(DATA.age - DATA.ed) / 7)
    with pytest.warns(OrdregWarning, match="'c'"):
        ordreg.fit("warm ~ a + b + c", data)
    far = ordreg.fit("warm ~ male * age", DATA.assign(age=1e9 + DATA.age / 1024))
    assert far.llf == pytest.approx(ordreg.fit("warm ~ male * age", DATA).llf, abs=1e-4)


@pytest.mark.parametrize("link", ["cloglog", "loglog", "cauchit"])
def test_start_far_from_the_maximum(link):
    m = ordreg.fit(FORMULA, DATA.assign(shift=20 * DATA.ed), offset="shift", link=link)
    assert m.llf == pytest.approx(ordreg.fit(FORMULA, DATA, link=link).llf, abs=1e-7)


def test_uncentred_polynomial_is_not_collinear():
    data = DATA.assign(year=1950 + DATA.age)
    m = ordreg.fit("warm ~ year + I(year**2) + I(year**3)", data)
    expected = ordreg.fit("warm ~ poly(age, 3)", data)
    assert m.llf == pytest.approx(expected.llf, abs=1e-8)
    assert_allclose(m.tvalues.iloc[2], expected.tvalues.iloc[2], rtol=1e-7)
    assert_allclose(m.anova("wald").statistic.iloc[2], expected.tvalues.iloc[2] ** 2, rtol=1e-6)


@pytest.mark.parametrize("link", ["logit", "probit", "cloglog", "loglog", "cauchit"])
@pytest.mark.parametrize("groups", [3, 30])
def test_separation_names_the_terms(link, groups):
    group = np.where((DATA.warm == "SA") & DATA.yr89, "d", np.arange(400) % groups)
    with pytest.raises(SeparationError, match=r"by 'C\(g\)\[T.d\]':.*firth"):
        ordreg.fit("warm ~ age + C(g)", DATA.assign(g=group), link=link)
    x = DATA.warm.map({"SD": 0, "D": 1, "A": 2, "SA": 3}) + DATA.age / 100
    with pytest.raises(SeparationError, match="'x'"):
        ordreg.fit("warm ~ x + ed", DATA.assign(x=x * 1e-7), link=link)


def test_large_finite_effect_passes():
    x = np.linspace(-1, 1, 2000)
    y = np.digitize(x, [-0.3, 0.3])
    y[[699, 700]] = y[[700, 699]]
    m = ordreg.fit("y ~ x", {"y": y, "x": x})
    assert 1000 < m.params["x"] < 1e4


def test_wild_outlier_gets_the_true_maximum():
    rng = np.random.default_rng(0)
    x = rng.normal(size=20_000)
    y = np.digitize(x + rng.normal(size=20_000), [-0.5, 0.5])
    x[0], y[0] = 1000, 0

    def minus_llf(p):
        low, high = p[1] - p[0] * x, p[2] - p[0] * x
        middle = np.log(special.ndtr(high[y == 1]) - special.ndtr(low[y == 1]))
        return (
            -special.log_ndtr(low[y == 0]).sum()
            - middle.sum()
            - special.log_ndtr(-high[y == 2]).sum()
        )

    m = ordreg.fit("y ~ x", {"y": y, "x": x}, link="probit")
    best = optimize.minimize(minus_llf, [0.0, -0.3, 0.3], method="Nelder-Mead", tol=1e-9)
    assert_allclose(m.params, best.x, atol=1e-6)
    assert m.llf == pytest.approx(-best.fun, abs=1e-7)


def test_size_limits():
    n = 30_000
    wide = pd.DataFrame({"y": np.arange(n) % 3, "id": np.arange(n) // 2, "x": np.arange(n)})
    many = pd.DataFrame(np.ones((3, 40))).add_prefix("x").assign(y=[1, 2, 3])
    for formula, data, options, message in [
        ("y ~ C(id)", wide, {}, "limit is 5,000"),
        ("warm ~ id", DATA.assign(id=[f"r{i}" for i in range(400)]), {}, "identifier"),
        ("y ~ .**20", many, {}, "2,000 terms"),
        ("y ~ " + "*".join(many.columns[:40]), many, {}, "2,000 terms"),
        ("id ~ x", wide, {"nonparallel": True}, "limit is 2,000"),
    ]:
        with pytest.raises(DataError, match=message):
            ordreg.fit(formula, data, **options)


def test_frame_and_fit_are_independent():
    data = DATA.astype({"age": float})
    before = data.copy()
    m = ordreg.fit(FORMULA, data)
    pd.testing.assert_frame_equal(data, before)
    data.loc[:, "age"] = 0.0
    data.iloc[0, 4] = 5.0
    assert_allclose(m.predict(), CLEAN.predict())
