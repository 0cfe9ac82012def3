"""Registries' files: wide rows, zygosity codes, siblings, and models that they cannot identify."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from twin_support import BINARY, LABELS, THREE, ace, fit, simulate_families, wide_fit

import ordreg
from ordreg.datasets import simulate_registry, simulate_twins

WIDE = simulate_registry(400, 1)
STEMS = ["sex", "age", "bmi", "drinking", "worry", "sleep", "mood"]
LONG = pd.wide_to_long(WIDE.assign(family=WIDE.index), STEMS, "family", "person").reset_index()
LONG = LONG.assign(sib=LONG["person"] == 3).dropna(subset="age")
TWINS = LONG[~LONG["sib"]]
CODES = {"MZF": 1, "MZM": 2, "DZF": 3, "DZM": 4, "DOS": 9}


def wide(formula="worry ~ age", data=WIDE, suffixes=("1", "2"), **options):
    return ordreg.twin(formula, data, zygosity="zygosity", suffixes=suffixes, **LABELS | options)


def long(formula="worry ~ age", data=TWINS, **options):
    return ordreg.twin(formula, data, "family", "zygosity", **LABELS | options)


def as_words(column):
    return column.map({0: "never", 1: "sometimes", 2: "often"})


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (WIDE, {}),
        (pl.from_pandas(WIDE), {}),
        (WIDE.drop(columns=["age2", "age3"]).rename(columns={"age1": "age"}), {}),
        (WIDE.assign(worry1=as_words(WIDE["worry1"]), worry2=as_words(WIDE["worry2"])), {}),
        (WIDE.assign(worry2=WIDE["worry2"].fillna(-9)), {"missing": {"worry2": [-9]}}),
        (WIDE.assign(worry2=WIDE["worry2"].fillna(-9)), {"missing": {"worry": [-9]}}),
        (WIDE.astype({"worry1": "Int64", "worry2": "category"}), {}),
        (WIDE.assign(zygosity=WIDE["zygosity"].map(CODES)), {"mz": [1, 2], "dz": [3, 4, 9]}),
        (
            WIDE.rename(columns=lambda x: x.replace("1", "_a").replace("2", "_b")),
            {"suffixes": ["_a", "_b"]},
        ),
    ],
)
def test_a_wide_file_is_the_long_one(data, options):
    assert_allclose(wide(data=data, **options).tidy(), long().tidy(), atol=1e-8)


def test_siblings_in_either_shape_and_any_order():
    options = {"continuous": ["bmi"], "sex": "sex", "sex_limitation": "quantitative"}
    m = wide("bmi ~ age", suffixes=("1", "2", "3"), **options)
    rows = LONG.assign(zygosity=LONG["zygosity"].mask(LONG["sib"], "sib")).sample(
        frac=1, random_state=0
    )
    other = long("bmi ~ age", rows, sibling="sib", **options)
    assert other.llf == pytest.approx(m.llf, abs=1e-8)
    assert m.pairs["siblings"].sum() == WIDE["bmi3"].count()
    assert "siblings (F, M)" in m.correlations.index
    only_sibling = rows[rows["sib"] | (rows["family"] != rows.loc[rows["sib"], "family"].iloc[0])]
    assert long("bmi ~ 1", only_sibling, sibling="sib", continuous=True).nobs == len(WIDE)


def test_sex_splits_two_labels_into_five_groups():
    two = WIDE.assign(zygosity=np.where(WIDE["zygosity"].str[0] == "M", "MZ", "DZ"))
    ours, theirs = wide(data=two, sex="sex", mz=None, dz=None), wide(sex="sex")
    assert "pass sex= too" in " ".join(str(wide("worry ~ sex", two, mz=None, dz=None)).split())
    renamed = theirs.correlations.rename({"DOS": "DZOS"})
    assert_allclose(ours.correlations, renamed.loc[ours.correlations.index], atol=1e-7)
    assert ours.thresholds.index.tolist() == ["F: 0|1", "F: 1|2", "M: 0|1", "M: 1|2"]
    assert wide("worry ~ sex", sex="sex").llf == pytest.approx(wide("worry ~ sex").llf)
    assert ordreg.compare(wide("worry ~ sex"), wide("worry ~ 1", sex="sex"))["df"].iloc[1] == 1


def test_twins_whose_columns_are_coded_differently():
    assert "coded differently" not in " ".join(str(wide()).split())
    with pytest.warns(ordreg.OrdregWarning, match="first has 0, and only the second 3"):
        shifted = wide(data=WIDE.assign(worry2=WIDE["worry2"] + 1))
    assert "coded differently" in " ".join(str(shifted).split())


def test_the_summary_leads_with_groups_that_differ():
    data = simulate_families(3000, ace(0.4, 0.3), cuts=[[0.3]])
    assert "Warning" not in str(wide_fit("y ~ 1", data))
    opposite = data["zygosity"] == "DOS"
    data.loc[opposite, "y_2"] = np.roll(data.loc[opposite, "y_2"], 1)
    m = wide_fit("y ~ 1", data)
    page = " ".join(str(m).split())
    assert page.index("groups that this model equates differ") < page.index("Levels of y")
    assert "ADE" not in page
    assert m.compare().loc["ACE", "p_value"] < 1e-6
    assert "Warning" not in str(wide_fit("y ~ 1", data, sex="sex", sex_limitation="qualitative"))


def opening(result):
    """What the summary prints before its facts."""
    return " ".join(str(result).partition("Log-likelihood")[0].split())


@pytest.mark.parametrize("formula", ["y ~ sex", "y ~ m * C(sex)"])
def test_the_summary_leads_with_opposite_sex_pairs_that_only_a_covariate_shows(formula):
    data = simulate_families(1500, ace(0.4, 0.3), cuts=[[0.3]])
    opposite = data["zygosity"] == "DOS"
    data["zygosity"] = np.where(data["zygosity"].str[0] == "M", "MZ", "DZ")
    data.loc[0, "sex_2"] = "M"  # a mistake in one MZ pair
    data.loc[5:40, "y_1"] = np.nan
    assert "Warning" not in opening(wide_fit(formula, data, mz=None, dz=None))
    data.loc[opposite, "y_2"] = np.roll(data.loc[opposite, "y_2"], 1)
    m = wide_fit(formula, data, mz=None, dz=None)
    assert re.search(r"their correlations.*DZ unlike in \S+ -?0\.[01].*pass sex= and", opening(m))
    assert "ADE" not in str(m)
    assert m.correlations.index.tolist() == ["MZ", "DZ"]


def test_the_summary_of_two_groups_leads_with_twins_whose_thresholds_differ():
    def tables(second):
        cells = (ordreg.liability.cell_probabilities(r, [0, 1], second) for r in (0.7, 0.45))
        return [(1000 * table.to_numpy()).round() for table in cells]

    assert "Warning" not in opening(ordreg.twin_table(*tables([0, 1])))
    shifted = opening(ordreg.twin_table(*tables([0.5, 1.5])))
    assert re.search(r"their thresholds, by up to 0\.5[01] standard deviations", shifted)
    given = ordreg.twin_table(*tables([0.5, 1.5]), thresholds=([0, 1], [0.5, 1.5]))
    assert "Warning" not in opening(given)


@pytest.mark.parametrize("cuts", [[0.3], None])
def test_pairs_that_are_sorted_by_the_trait_keep_their_correlations(cuts):
    data = simulate_families(1000, ace(0.4, 0.3), cuts=[cuts])
    plain = wide_fit("y ~ 1", data, continuous=cuts is None)
    data[["y_1", "y_2"]] = np.sort(data[["y_1", "y_2"]])
    m = wide_fit("y ~ 1", data, continuous=cuts is None)
    assert "the same one of the two is higher" in opening(m)
    assert opening(m).count("Warning") == 1
    assert_allclose(m.correlations["estimate"], plain.correlations["estimate"], atol=0.02)


def test_the_summary_leads_with_a_sex_difference_that_was_left_out():
    data = simulate_families(1000, ace(0.6, 0.1))
    data = data.assign(**{f"y_{k}": data[f"y_{k}"] + (data[f"sex_{k}"] == "M") for k in "12"})
    assert "differ in their means" in " ".join(
        str(wide_fit("y ~ 1", data, continuous=True)).split()
    )
    assert "Warning" not in str(wide_fit("y ~ 1", data, continuous=True, sex="sex"))


def test_the_summary_leads_with_unequal_variances():
    paths = {k: lambda male, _, v=v: v * (1 + 0.4 * male) for k, v in ace(0.5, 0.2).items()}
    data, options = simulate_families(1000, paths), {"continuous": True, "sex": "sex"}
    assert "differ in their variances" in " ".join(str(wide_fit("y ~ 1", data, **options)).split())
    assert "Warning" not in str(wide_fit("y ~ 1", data, sex_limitation="scalar", **options))


def test_weighted_tests_of_sex_limitation_keep_their_df_on_a_bound():
    data = simulate_families(2000, ace(0.5, 0.0), seed=1, cuts=[[0, 1]]).assign(w=7.0)
    options = {"sex": "sex", "sex_limitation": "qualitative"}
    plain, weighted = (wide_fit("y ~ 1", data, **options, sampling_weights=w) for w in (None, "w"))
    assert weighted.boundary
    ours, theirs = weighted.compare().iloc[1:], plain.compare().iloc[2:]
    assert ours["df"].tolist() == [1, 2, 2, 3, 5]
    # Equal weights have a design effect near one, so F times df is near the likelihood ratio.
    assert_allclose(ours["statistic"] * ours["df"], theirs["statistic"], rtol=0.1, atol=0.01)


def test_thresholds_at_zero_and_one_are_an_identification():
    with pytest.raises(ordreg.DataError, match=r"contradict.*identify\('unit'\)"):
        ordreg.twin_table(*THREE, thresholds=[0, 1])
    with pytest.raises(ordreg.DataError, match="contradict the fixed thresholds of 'worry'"):
        wide("worry ~ I(age - 40)", thresholds=[0.5, 1])
    m = ordreg.twin_table(*THREE)
    unit, gap = m.identify("unit"), 1.17639 + 0.75287
    assert unit.thresholds.tolist() == [0, 1]
    assert_allclose([unit.sigma, unit.intercept], [1 / gap, 0.75287 / gap], atol=1e-5)
    assert unit.variances.loc["A", "estimate"] == pytest.approx(0.36506 / gap**2, abs=1e-5)
    assert unit.components.equals(m.components)
    with pytest.raises(ordreg.OrdregError, match="three levels"):
        ordreg.twin_table(*BINARY).identify("unit")


def test_identify_gives_the_regressions_figures_for_unrelated_twins():
    rows = simulate_twins(300)
    ours = (
        fit("smoking ~ age", rows, "E").identify("unit").tidy().loc[["age", "Intercept", "sigma"]]
    )
    theirs = ordreg.fit("smoking ~ age", rows, link="probit").identify("unit").tidy()
    assert_allclose(ours, theirs.loc[ours.index], atol=1e-6)


def test_covariates_are_compared_by_their_span_and_tested_by_term():
    data = WIDE.assign(band=pd.cut(WIDE["age1"], 3, labels=list("abc")).astype(str))
    small, big = wide("worry ~ I(2 * age + 1)", data), wide("worry ~ poly(age, 2) + band", data)
    row = ordreg.compare(small, big).iloc[1]
    assert (row["df"], row["statistic"]) == (3, pytest.approx(2 * (big.llf - small.llf)))
    assert "lacks" in ordreg.compare(wide("worry ~ ses", data), big)["test"].iloc[1]
    by_columns = big.wald_test("band[T.b] = 0, band[T.c] = 0").statistic
    assert big.wald_test("band").statistic == pytest.approx(by_columns)
    assert big.anova().loc["band", "statistic"] == pytest.approx(by_columns)
    small, big = (wide(f"worry ~ {x}", data, robust=True) for x in ("I(2 * age)", "age + band"))
    assert ordreg.compare(small, big)["p_value"].iloc[1] == pytest.approx(
        big.wald_test("band").pvalue
    )
    both = wide("worry + bmi ~ band", data, continuous=["bmi"])
    assert (both.wald_test("band").df, both.anova("bmi").loc["band", "df"]) == (4, 2)


NUMBERED = WIDE.assign(zygosity=WIDE["zygosity"].map(CODES))
SEVEN = WIDE.assign(**{f"t{t}_{k}": WIDE[f"worry{k}"] for t in range(7) for k in "12"})
BY_SEX = {"sex": "sex", "sex_limitation": "qualitative"}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"data": NUMBERED, "mz": 1, "dz": None}, "every DZ code in dz="),
        ({"formula": "worry1 ~ 1"}, "without its suffix: 'worry'"),
        ({"formula": "ses ~ 1"}, "one column for the whole pair"),
        ({"formula": "t1 ~ 1", "data": SEVEN}, r"need suffixes=\('_1', '_2'\)"),
        ({"suffixes": "12"}, "two twins' different endings"),
        ({"suffixes": ("a", "b")}, "No two columns"),
        ({"suffixes": ("1", "2", "4")}, "but not 'worry4'"),
        ({"suffixes": None}, "needs pair="),
        ({"formula": "bmi ~ 1"}, r"continuous=\['bmi'\]"),
        ({"continuous": ["bmi"]}, "no trait"),
        ({"formula": "bmi ~ 1", "continuous": True, "thresholds": [0]}, "takes no thresholds="),
        (
            {"formula": "bmi ~ 1", "continuous": True, "data": WIDE.fillna({"bmi2": -999})},
            "missing=",
        ),
        ({"model": "ACDE"}, "ACDE model is not identified"),
        ({"model": "ACTE"}, "ACTE model is not identified"),
        ({"structure": "common"}, "common pathway model is not identified"),
        ({"sex_limitation": "quantitative"}, "needs sex="),
        ({**BY_SEX, "data": WIDE[WIDE["zygosity"] != "DOS"]}, "no opposite-sex pairs"),
        (
            {**BY_SEX, "data": WIDE[WIDE["zygosity"] != "MZM"]},
            "no MZ pairs in which both twins are 'M'",
        ),
        ({**BY_SEX, "model": "CE"}, "CE has no A"),
        ({**BY_SEX, "sex_limitation": "scalar"}, "variance of one in both sexes"),
        ({**BY_SEX, "moderator": "ses"}, "cannot be combined with moderator="),
        ({**BY_SEX, "formula": "worry + mood ~ 1"}, "takes one trait"),
        ({"sex": "sex", "mz": ["MZF", "MZM", "DOS"], "dz": ["DZF", "DZM"]}, "are MZ and differ"),
        ({"sex": "age"}, "two values"),
        ({"moderator": "sex"}, "as 0 and 1"),
        ({"moderator": "age", "suffixes": ("1", "2", "3")}, "differs within families"),
        ({"information": "age"}, "one continuous trait"),
        ({"estimator": "dwls", "moderator": "ses"}, "cannot be combined with moderator="),
        ({"estimator": "dwls", "formula": "worry ~ sex"}, "pass sex="),
        (
            {
                "formula": "t0 + t1 + t2 + t3 + t4 + t5 + t6 ~ 1",
                "data": SEVEN,
                "suffixes": ("_1", "_2"),
                "estimator": "fiml",
            },
            "full information takes 12",
        ),
    ],
)
def test_bad_input_is_named(options, message):
    with pytest.raises(ordreg.OrdregError, match=message):
        wide(**options)


def test_bad_siblings_are_named():
    with pytest.raises(ordreg.DataError, match="Mark rows that are not twins with sibling="):
        long(data=LONG)
    with pytest.raises(ordreg.DataError, match="True and False"):
        long(data=LONG, sibling="person")
    with pytest.raises(ordreg.DataError, match="may have 4 siblings"):
        long(data=pd.concat([LONG, *[LONG[LONG["sib"]]] * 4]), sibling="sib")


def test_power_of_a_continuous_trait_matches_a_large_sample():
    power = ordreg.twin_power(0.5, 0.2, n_mz=500, n_dz=500, test="C")
    data = simulate_families(50_000, ace(0.5, 0.2)).query("zygosity != 'DOS'")
    statistic = wide_fit("y ~ 1", data, continuous=True).compare().loc["AE", "statistic"]
    assert np.sqrt(40 * power.noncentrality) == pytest.approx(np.sqrt(statistic), abs=3)
    assert power.power == pytest.approx(
        stats.ncx2.sf(stats.chi2.isf(0.05, 1), 1, power.noncentrality)
    )


def test_power_is_the_statistic_of_the_expected_tables():
    cuts = ordreg.liability.thresholds_for([0.7, 0.2, 0.1])
    tables = [
        n * ordreg.liability.cell_probabilities(r, cuts, cuts) for n, r in ((400, 0.7), (900, 0.45))
    ]
    power = ordreg.twin_power(0.5, 0.2, levels=[0.7, 0.2, 0.1], n_mz=400, n_dz=900)
    statistic = ordreg.twin_table(*tables).compare().loc["CE", "statistic"]
    assert power.noncentrality == pytest.approx(statistic, rel=1e-6)
    needed = [
        ordreg.twin_power(0.5, 0.2, power=0.8, **x)
        for x in ({"prevalence": 0.01}, {"levels": 2}, {"levels": 5}, {})
    ]
    assert [one.n for one in needed] == sorted((one.n for one in needed), reverse=True)
    assert all(0.8 <= one.power < 0.81 for one in needed)
    assert ordreg.twin_power(0.5, 0.2, power=0.8, bounded=True).n < needed[-1].n
    assert ordreg.twin_power(0.5, n_mz=9, n_dz=9, test="C").power == pytest.approx(0.05)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"c": 0.6}, "sum to less than 1"),
        ({"c": 0.1, "d": 0.1}, "not identified"),
        ({"prevalence": 10}, "prevalence"),
        ({"levels": [0.5, 0.2]}, "sum to 1"),
        ({"n_mz": 100}, "Give n_mz= and n_dz="),
        ({"test": "C"}, "C must be above 0"),
    ],
)
def test_bad_power_is_named(options, message):
    with pytest.raises(ordreg.OrdregError, match=message):
        ordreg.twin_power(0.5, **{"power": 0.8} | options)
