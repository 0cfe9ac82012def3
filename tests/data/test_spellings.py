"""Formulas as users of R and patsy write them."""

import pickle
import re
import tracemalloc

import dask.dataframe as dd
import numpy as np
import pandas as pd
import patsy
import pytest
from formulaic import model_matrix
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import reference

import ordreg
from ordreg import DataError
from ordreg.data.formulas.full_rank import full_rank_pieces

ANES = ordreg.datasets.load("anes96")
ANES = ANES.assign(old=ANES["age"] > 50, votes=np.where(ANES["vote"] == 1, "Dole", "Clinton"))
ANES["g"] = np.array(["b", "a", "c"])[ANES["educ"] % 3]
FROZEN = reference("formulas")


def fit(right, data=ANES, **options):
    return ordreg.fit(f"PID ~ {right}", data, **options)


@pytest.mark.parametrize("right", FROZEN["logical"])
def test_booleans_in_interactions_are_factors_as_in_r(right):
    m, frozen = fit(right), FROZEN["logical"][right]
    assert m.llf == pytest.approx(frozen["llf"], abs=1e-7)
    assert m.nobs - m.df_resid == frozen["df"]
    assert_allclose(fit(right, dd.from_pandas(ANES, 3)).params, m.params, atol=1e-8)


def test_a_boolean_keeps_its_label_and_its_effects():
    assert list(fit("old / educ").slopes.index) == ["old", "old[False]:educ", "old[True]:educ"]
    as_factor = fit("C(old):educ + age").marginal_effects(["educ", "age"])
    stepped = fit("I(age > 50):educ + age").marginal_effects(["educ", "age"])
    assert_allclose(stepped["estimate"], as_factor["estimate"], atol=1e-9)


@pytest.mark.parametrize(
    ("name", "right"),
    [
        ("ns", "ns(age, df=4)"),
        ("ns_knots", "ns(age, knots=[30, 60])"),
        ("rcs", "rcs(age, 4)"),
        ("rcs_knots", "rcs(age, [25, 40, 55, 70])"),
    ],
)
def test_splines_match_r_also_beyond_the_data(name, right):
    m, frozen = pickle.loads(pickle.dumps(fit(right))), FROZEN[name]
    assert_allclose(m.slopes, frozen["slopes"], atol=1e-7)
    assert_allclose(m.predict({"age": [5, 19, 40, 91, 120]}).iloc[:, 0], frozen["new"], atol=1e-7)
    if name.endswith("knots"):
        assert_allclose(fit(right, dd.from_pandas(ANES, 3)).params, m.params, atol=1e-8)
    else:
        with pytest.raises(DataError, match="state the knots"):
            fit(right, dd.from_pandas(ANES, 3))


def test_the_outer_knots_of_a_small_sample():
    data = ANES[:60].assign(t=ANES["age"][:60] + np.arange(1, 61) / 100)
    assert fit("rcs(t, 3)", data).llf == pytest.approx(FROZEN["rcs_small"]["llf"], abs=1e-7)


@pytest.mark.parametrize(
    ("right", "same"),
    [
        ("factor(educ)", "C(educ)"),
        ("sqrt(age) + log(educ, 2)", "np.sqrt(age) + np.log2(educ)"),
        ("poly(age, 2, raw=TRUE)", "age + I(age**2)"),
        ("C(g, Treatment(1))", "C(g, Treatment('b'))"),
        ("C(educ, Treatment(1))", "C(educ)"),
        ("C(g, contrast=Sum)", "C(g, Sum)"),
        ("C(g, Sum('a'))", "C(g, Sum, levels=['b', 'c', 'a'])"),
        ("I(center(age) * center(age))", "I(center(age) ** 2)"),
        ("I(center(age).clip(-5, 5))", "np.clip(center(age), -5, 5)"),
        ("I(age.map(lambda a: np.log(a)))", "np.log(age)"),
    ],
)
def test_spellings_that_work(right, same):
    m, expected = fit(right), fit(same)
    assert_allclose(m.params, expected.params, atol=1e-9)
    assert_allclose(m.predict(ANES[:3]), expected.predict()[:3])
    assert_allclose(fit(right, dd.from_pandas(ANES, 3)).params, m.params, atol=1e-8)


@pytest.mark.parametrize(
    ("right", "same"),
    [
        ("as.factor(educ)", "C(educ)"),
        ("ordered(educ)", "C(educ, Poly)"),
        ("relevel(g, ref='b')", "C(g, Treatment('b'))"),
        ("relevel(factor(educ), 3)", "C(educ, Treatment(3))"),
    ],
)
def test_the_error_gives_the_spelling_that_works(right, same):
    with pytest.raises(DataError, match="Write " + re.escape(same)):
        fit(right)
    assert fit(same).df_model > 1


def test_in_is_refused_since_it_would_add_a_main_effect():
    with pytest.raises(DataError, match="Write a:b"):
        fit("age %in% g")


def test_a_suggestion_quotes_an_awkward_name():
    data = ANES.assign(**{"US Region": ANES["age"].map("{} years".format)})
    with pytest.raises(DataError) as caught:
        fit("`US Region`", data[data["age"] < 45])
    suggested = re.search(r"C\(.*?\)", str(caught.value))[0]
    assert fit(suggested, data[data["age"] < 45]).df_model == 25


def test_a_columns_name_stands_for_the_factor_made_of_it():
    m = fit("C(g, Treatment('b')) + age", nonparallel="g")
    spelt = fit("C(g, Treatment('b')) + age", nonparallel="C(g, Treatment('b'))")
    assert_allclose(m.params, spelt.params)
    assert m.params.index[1] == "g[T.a] @ 0|1"
    assert spelt.wald_test("g").statistic == pytest.approx(m.wald_test("g").statistic)
    assert len(spelt.conf_int(terms="g")) == 12


def test_brackets_in_a_predictor_are_in_numeric_order():
    labels = ["Under 25", "25-44", "45-64", "100+"]
    bands = np.array(labels)[np.digitize(ANES["age"], [25, 45, 65])]
    for column in (bands, pd.Categorical(bands)):
        m = fit("band", ANES.assign(band=column))
        assert list(m.slopes.index) == [f"band[T.{label}]" for label in labels[1:]]


def test_a_trend_follows_the_meaning_of_text():
    data = ANES.assign(t=np.array(["low", "medium", "high"])[ANES["educ"] // 3])
    assert_allclose(fit("C(t, Poly)", data).params, fit("C(educ // 3, Poly)", data).params)


@pytest.mark.parametrize("term", ["bs(age, df=6000)", "poly(age, 6000)", "ns(age, 6000)"])
def test_a_wide_basis_is_refused_before_it_is_allocated(term):
    tracemalloc.start()
    with pytest.raises(DataError, match="limit, 5,000"):
        fit(term)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 5e6


GRID = pd.MultiIndex.from_product(
    [list("pq"), list("rst"), list("uv"), [1.5, 2.5]], names=[*"abcx"]
)
GRID = GRID.to_frame(index=False).assign(z=np.cos(np.arange(24)))
terms = st.lists(st.sampled_from("abcxz"), min_size=1, max_size=4, unique=True).map(tuple)


@settings(max_examples=60)
@given(st.lists(terms, min_size=1, max_size=5, unique_by=frozenset))
def test_which_factors_lose_a_column_as_in_formulaic_and_patsy(terms):
    terms = sorted(terms, key=len)
    formula = " + ".join(map(":".join, terms))

    def columns(label, loses_column):
        levels = sorted(set(GRID[label]))[loses_column:]
        return [label] if label in "xz" else [f"{label}[{'T.' * loses_column}{x}]" for x in levels]

    ours = [
        ":".join(combination[::-1])
        for pieces in full_rank_pieces(tuple(terms), frozenset("abc"))
        for piece in pieces
        for combination in pd.MultiIndex.from_product([columns(*x) for x in piece.items()][::-1])
    ]
    assert ["Intercept", *ours] == list(model_matrix(formula, GRID).columns)
    assert {"Intercept", *ours} == set(patsy.dmatrix(formula, GRID).design_info.column_names)
