"""Messy and bad input to twin models."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from twin_support import BINARY, THREE, fit

import ordreg
from ordreg.datasets import simulate_twins

ROWS = simulate_twins(200, 3)
NAN = np.nan


def edited(row, **values):
    rows = ROWS.astype(dict.fromkeys(values, object))
    for name, value in values.items():
        rows.loc[row, name] = value
    return rows


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (
            ROWS.assign(
                zygosity=np.where(
                    ROWS["twin"] == 1, ROWS["zygosity"].str.lower(), ROWS["zygosity"] + " "
                )
            ),
            {},
        ),
        (ROWS.assign(zygosity=ROWS["zygosity"] + ROWS["sex"].str[0]), {"mz": ["MZM", "MZF"]}),
        (ROWS.assign(zygosity=1.0 + (ROWS["zygosity"] == "DZ")), {"mz": 1, "dz": 2}),
        (ROWS.assign(zygosity=ROWS["zygosity"] == "MZ"), {"mz": True}),
        (edited(0, zygosity=None), {}),
        (ROWS.assign(pair=ROWS["pair"] + 2**60), {}),
        (ROWS.assign(pair="family " + ROWS["pair"].astype(str)).set_axis([0] * len(ROWS)), {}),
        (ROWS.astype({"smoking": str}).convert_dtypes(), {}),
        (pl.from_pandas(ROWS.astype({"smoking": str})), {}),
    ],
)
def test_forms_of_the_same_data(rows, options):
    assert_allclose(
        fit("smoking ~ age", rows, **options).tidy(), fit("smoking ~ age", ROWS).tidy(), atol=1e-8
    )


def test_a_missing_value_costs_one_twin_and_is_counted():
    dropped = fit("smoking ~ center(age)", ROWS.drop(0))
    for rows in (edited(0, age=NAN), edited(0, smoking=None), edited(0, pair=NAN)):
        before = rows.copy()
        m = fit("smoking ~ center(age)", rows)
        assert_allclose(m.tidy(), dropped.tidy(), atol=1e-8)
        assert m.pairs.loc["MZ"].tolist() == [99, 1]
        assert "Dropped 1 row" in repr(m)
        assert rows.equals(before)


def test_dot_leaves_out_the_roles_and_collinear_columns_are_dropped():
    rows = ROWS[["pair", "zygosity", "smoking", "age"]].assign(months=12 * ROWS["age"])
    with pytest.warns(ordreg.OrdregWarning, match="months"):
        assert list(fit("smoking ~ .", rows).slopes.index) == ["age"]


def test_a_level_without_rows_is_left_out():
    with pytest.warns(ordreg.OrdregWarning, match="'always'"):
        m = fit("smoking ~ 1", ROWS, levels=["never", "sometimes", "often", "always"])
    assert list(m.thresholds.index) == ["never|sometimes", "sometimes|often"]
    padded = ordreg.twin_table(*(np.insert(np.insert(t, 1, 0, 0), 1, 0, 1) for t in BINARY))
    assert padded.llf == pytest.approx(ordreg.twin_table(*BINARY).llf)
    assert padded.levels == (0, 2)


def test_crosstabs_of_text_are_put_in_order():
    labels = ["low", "medium", "high"]
    frames = [pd.DataFrame(t, labels, labels).sort_index().sort_index(axis=1) for t in THREE]
    m = ordreg.twin_table(*frames)
    assert m.llf == pytest.approx(ordreg.twin_table(*THREE).llf)
    assert m.levels == tuple(labels)


FIRST, MALE = ROWS["twin"] == 1, ROWS["sex"] == "male"
SPLIT = ROWS.assign(smoking=ROWS["smoking"].where(MALE), drinking=ROWS["drinking"].where(~MALE))


@pytest.mark.parametrize(
    ("formula", "rows", "options", "message"),
    [
        ("smoking ~ 1", edited(2, pair=1), {}, r"more rows for 1 pair \(1\)"),
        ("smoking ~ 1", edited(2, zygosity="MZ"), {}, r"1 pair \(2\) differ in the zygosity"),
        ("smoking ~ 1", edited([0, 1], zygosity="UZ"), {}, r"'UZ' \(2 rows\)"),
        ("smoking ~ 1", edited([0, 1], zygosity="unknown"), {"mz": "MZ"}, "'unknown'"),
        ("smoking ~ 1", edited([0, 1], zygosity="MZF"), {"mz": "MZ"}, "'MZF'"),
        ("smoking ~ 1", ROWS, {"mz": 1}, "matches nothing"),
        ("smoking ~ 1", ROWS, {"mz": "MZ", "dz": ["MZ", "DZ"]}, "both MZ and DZ"),
        ("smoking ~ 1", ROWS.assign(zygosity="MZ"), {}, "No DZ pair"),
        ("smoking ~ 1", ROWS[FIRST], {}, "one row a twin"),
        ("smoking ~ 1", ROWS.assign(smoking=1), {}, "only one level"),
        ("smoking ~ 1", ROWS.assign(smoking=NAN), {}, "No rows are left"),
        ("smoking ~ 1", ROWS.assign(smoking=ROWS["sex"]), {}, "levels="),
        ("smoking ~ 1", ROWS.assign(smoking=ROWS.index / 7), {}, "limit"),
        ("smoking ~ 1", ROWS.iloc[:0], {}, "no rows"),
        ("smoking ~ 1", ROWS.rename(columns={"pair": "pairs"}), {}, "Did you mean 'pairs'"),
        ("smoking ~ 1", ROWS.assign(n=-1), {"freq_weights": "n"}, "negative"),
        ("smoking ~ 1", ROWS, {"freq_weights": "twin"}, "differ in the weight"),
        ("smoking ~ 1", ROWS, {"weights": "twin"}, "freq_weights="),
        ("smoking ~ 1", ROWS, {"order": "sex"}, "same 'sex'"),
        ("smoking ~ 1", ROWS, {"order": "age"}, "two values"),
        ("smoking ~ 1", ROWS, {"model": "ACDE"}, "Choose from 'ACE'"),
        ("smoking ~ 1", ROWS, {"bounded": "yes"}, "True or False"),
        ("smoking ~ 1", ROWS, {"thresholds": [1]}, "needs 2 standard normal scores"),
        ("smoking ~ age", ROWS, {"thresholds": [0, 1]}, "'age' runs from 18"),
        ("smoking ~ 1", ROWS, {"ascertainment": "double"}, "Choose from"),
        ("smoking ~ 1", ROWS, {"ascertainment": "single"}, "could not have sampled"),
        ("smoking ~ 1", ROWS, {"ascertainment": "single", "affected": "never"}, "above the lowest"),
        ("smoking ~ 1", ROWS, {"affected": "often"}, "needs ascertainment"),
        ("smoking ~ (1 | pair)", ROWS, {}, "no .1 . group"),
        ("smoking ~ x", ROWS.assign(x=ROWS["smoking"] == "often"), {}, "separated by 'x"),
        ("smoking + drinking ~ 1", ROWS, {"levels": {"smoke": [0, 1]}}, "no trait"),
        ("smoking + drinking ~ 1", ROWS.assign(drinking=NAN), {}, "'drinking' has no values"),
        ("smoking + drinking ~ 1", SPLIT, {}, "'drinking' in the other"),
        ("smoking + drinking ~ sex", SPLIT, {}, "Where 'smoking' is observed"),
    ],
)
def test_bad_rows_are_named(formula, rows, options, message):
    with pytest.raises(ordreg.OrdregError, match=message):
        fit(formula, rows, **options)


@pytest.mark.parametrize(
    ("mz", "dz", "message"),
    [
        (BINARY[0], [[5, -1], [2, 3]], "dz holds the negative count"),
        (BINARY[0], THREE[1], "of one size"),
        ([[5, 1, 2], [2, 3, 4]], [[5, 1, 2], [2, 3, 4]], "square"),
        ([[0, 0], [0, 0]], BINARY[1], "mz holds no pairs"),
        ([[9, 0], [0, 0]], [[7, 0], [0, 0]], "constant"),
        ([[NAN, NAN], [NAN, 4]], BINARY[1], "says nothing"),
        (pd.DataFrame(BINARY[0], [1, 2], [1, 3]), BINARY[1], "levels differ"),
    ],
)
def test_bad_tables_are_named(mz, dz, message):
    with pytest.raises(ordreg.DataError, match=message):
        ordreg.twin_table(mz, dz)


def test_simulator_is_seeded_and_checks_its_shares():
    assert simulate_twins(200, 3).equals(ROWS)
    assert not simulate_twins(200, 4).equals(ROWS)
    with pytest.raises(ordreg.OrdregError, match="sum to 1 at most"):
        simulate_twins(a=0.9, c=0.2)


@pytest.mark.parametrize("thresholds", [None, [0.5]])
def test_separation_names_the_trait_and_the_term(thresholds):
    rows = ROWS.assign(x=(ROWS["drinking"] == 1) & (ROWS["pair"] < 50))
    with pytest.raises(ordreg.SeparationError, match=r"'drinking'.*by 'x.*Merge sparse") as caught:
        fit("drinking ~ x", rows, thresholds=thresholds)
    assert "firth" not in str(caught.value)


def test_fixed_thresholds_can_make_a_separated_slope_finite():
    rows = ROWS.assign(x=np.where(ROWS["drinking"] == 1, 2.0, 1.0) * (ROWS["pair"] > 1))
    rows = rows[(rows["pair"] > 1) | (rows["drinking"] == 0)]
    with pytest.raises(ordreg.SeparationError):
        fit("drinking ~ x", rows, "E")
    assert 0 < fit("drinking ~ x", rows, "E", thresholds=[0.5]).bse["x"] < 0.1


def test_the_zygosity_error_offers_the_values_found():
    with pytest.raises(ordreg.DataError, match=r"mz=\['MZFF'\], and name an unknown"):
        fit("smoking ~ 1", ROWS.assign(zygosity=ROWS["zygosity"] + "FF"))


def test_tables_of_proportions_are_noted():
    tables = [np.array(table) / 625 for table in BINARY]
    assert "MZ table: The counts are not whole numbers" in repr(ordreg.twin_table(*tables))
