"""Shares against R's survey and statsmodels, their properties, and their bars."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from statsmodels.stats.proportion import proportion_confint
from support import pasted, reference

import ordreg
from ordreg import DataError, OrdregError, Survey

FIGURES = ["estimate", "std_error", "conf_low", "conf_high"]
API = {name: pd.DataFrame(reference("surveys")["data"][name]) for name in ("strat", "one", "two")}
DISTRICTS = API["one"]["dnum"].unique()
REPLICATES = {f"r{d}": API["one"]["pw"] * (API["one"]["dnum"] != d) * 15 / 14 for d in DISTRICTS}
API["jackknife"] = API["one"].assign(**REPLICATES)
DESIGNS = {
    "strat": Survey("pw", strata="stype", fpc="fpc"),
    "one": Survey("pw", cluster="dnum"),
    "two": Survey("pw", cluster=["dnum", "snum"], fpc=["fpc1", "fpc2"]),
    "jackknife": Survey("pw", replicates=list(REPLICATES), method="jackknife"),
}
TRIAL = ordreg.datasets.simulate_trial(120, seed=3).assign(
    w=lambda d: 1 + d["age"] % 3, h=lambda d: d["id"] % 4
)
LIKERT = ["Strongly disagree", "Disagree", "Neutral", "Agree", "Strongly agree"]


@pytest.mark.parametrize("name", DESIGNS)
def test_against_survey(name):
    frozen = reference("shares")[name]
    whole = ordreg.shares(API[name], "band", survey=DESIGNS[name]).table
    assert_allclose(whole[FIGURES].T, list(frozen["all"].values()), rtol=1e-9)
    groups = ordreg.shares(API[name], "band", "stype", DESIGNS[name]).table
    assert_allclose(groups[FIGURES[:2]].T, list(frozen["by"].values()), rtol=1e-9, atol=1e-12)


def test_without_a_design_the_intervals_are_wilsons():
    data = TRIAL[TRIAL["id"] <= 6]
    table = ordreg.shares(data, "pain", "visit", alpha=0.1).table
    counts = pd.crosstab(data["visit"], data["pain"], dropna=False).to_numpy().ravel()
    assert table["count"].tolist() == counts.tolist() and 0 in counts and "df" not in table
    expected = proportion_confint(counts, 6, 0.1, "wilson")
    assert_allclose(table[["conf_low", "conf_high"]].T, expected, atol=1e-12)
    assert table[["statistic", "p_value"]].isna().all(axis=None)


@pytest.mark.parametrize("name", DESIGNS)
def test_a_group_is_a_subpopulation(name):
    data = API[name].assign(high=API[name]["stype"] == "H")
    groups = ordreg.shares(data, "band", "stype", DESIGNS[name]).table
    alone = ordreg.shares(data, "band", survey=DESIGNS[name], subpop="high").table
    columns = [*FIGURES, "df", "nobs"]
    assert_allclose(groups.query("stype == 'H'")[columns], alone[columns], atol=1e-12)


@pytest.mark.parametrize(
    "design", [{}, {"sampling_weights": "age", "strata": "h"}, {"cluster": "id"}]
)
def test_counts_are_repeats_and_the_order_of_rows_is_nothing(design):
    counted = ordreg.shares(TRIAL, "pain", "arm", freq_weights="w", **design).table
    repeated = TRIAL.loc[TRIAL.index.repeat(TRIAL["w"])].sample(frac=1, random_state=0)
    pd.testing.assert_frame_equal(counted, ordreg.shares(repeated, "pain", "arm", **design).table)


def test_any_kind_of_frame_and_each_item_its_own_rows():
    data = pd.DataFrame({"q1": [1, 2, 3, 3, 99, 1] * 9, "q2": [1, None, 2, 3, 2, 2] * 9})
    with pytest.raises(DataError, match="99") as error:
        ordreg.shares(data, ["q1", "q2"])
    result = ordreg.shares(data, ["q1", "q2"], **pasted(error.value))
    assert_allclose(result.table["estimate"], [0.4, 0.2, 0.4, 0.2, 0.6, 0.2])
    assert list(result.table.columns[:3]) == ["item", "level", "estimate"]
    assert "q2: Dropped 9 rows" in " ".join(result.notes)
    other = ordreg.shares(pl.from_pandas(data), ["q1", "q2"], missing=[99])
    pd.testing.assert_frame_equal(other.table, result.table)


def test_a_group_in_one_cluster_has_no_interval():
    data = TRIAL.assign(first=TRIAL["id"] == 1)
    result = ordreg.shares(data, "pain", "first", cluster="id")
    lacking = result.table[FIGURES[1:]].isna()
    assert lacking.eq(result.table["first"], axis=0).all(axis=None) and "one cluster" in str(result)


def test_imputations_are_pooled_by_rubins_rules():
    rng = np.random.default_rng(0)
    frames = [
        TRIAL.assign(pain=TRIAL["pain"].mask(TRIAL["id"] < 30, rng.permutation(TRIAL["pain"])))
        for _ in range(4)
    ]
    each = [ordreg.shares(data, "pain", "arm", cluster="id").table for data in frames]
    values, errors = (np.array([table[name] for table in each]) for name in FIGURES[:2])
    pooled = ordreg.shares(frames, "pain", "arm", cluster="id").table
    assert_allclose(pooled["estimate"], values.mean(axis=0))
    total = (errors**2).mean(axis=0) + 1.25 * values.var(axis=0, ddof=1)
    assert_allclose(pooled["std_error"], np.sqrt(total))
    assert (pooled["df"] < each[0]["df"]).all() and (pooled["missing_information"] > 0).all()


def test_a_level_that_only_some_imputations_have():
    frames = [pd.DataFrame({"y": [1, 2, 2, last]}) for last in (2, 3)]
    assert_allclose(ordreg.shares(frames, "y").table["estimate"], [0.25, 0.625, 0.125])


def test_intervals_cover_in_a_clustered_sample():
    rng, covered = np.random.default_rng(2), []
    for _ in range(60):
        latent = rng.normal(0, 0.6, 30).repeat(12) + rng.normal(0, 0.8, 360)
        data = {"y": np.searchsorted([-0.674490, 0, 0.674490], latent), "id": np.arange(360) // 12}
        table = ordreg.shares(data, "y", cluster="id").table
        covered += list((table["conf_low"] < 0.25) & (table["conf_high"] > 0.25))
    assert 0.91 < np.mean(covered) < 0.99


def test_few_plain_clusters_are_bias_reduced_as_in_a_fit():
    data = TRIAL.assign(site=np.sqrt(TRIAL["id"]).astype(int), any=TRIAL["pain"] != "none")
    result = ordreg.shares(data, "any", "arm", cluster="site")
    table = result.table.query("arm == 'treated'")
    assert "bias-reduced" in " ".join(result.notes)
    fit = ordreg.fit("any ~ 1", data.query("arm == 'treated'"), cluster="site")
    columns = ["estimate", "std_error", "df"]
    assert_allclose(table[columns], fit.average_predictions()[columns], rtol=1e-6)


@pytest.mark.parametrize("answers", [[1, 2], [1, 1]])
def test_copies_within_clusters_do_not_narrow_the_interval_of_an_empty_level(answers):
    data = pd.DataFrame({"y": answers * 30, "id": range(60)})
    once, copied = (
        ordreg.shares(data.loc[data.index.repeat(k)], "y", cluster="id", levels=[1, 2, 3]).table
        for k in (1, 10)
    )
    assert once["estimate"].iloc[2] == 0
    assert_allclose(copied[FIGURES], once[FIGURES])


def edges(ax):
    """Each bar's (left, width) at each level: (levels, bars, 2)."""
    return np.array([[(bar.get_x(), bar.get_width()) for bar in own] for own in ax.containers])


def test_stacked_bars_are_the_shares():
    result = ordreg.shares(TRIAL, "pain", "arm", sampling_weights="w")
    ax = result.plot(labels={"arm": ("Arm", {"treated": "Drug"}), "none": "No pain"})
    expected = 100 * result.table["estimate"].to_numpy().reshape(2, 4).T
    assert_allclose(edges(ax)[..., 1], expected)
    assert_allclose(edges(ax)[..., 0], expected.cumsum(axis=0) - expected, atol=1e-12)
    assert [text.get_text() for text in ax.get_yticklabels()] == ["control", "Drug"]
    assert ax.get_legend().texts[0].get_text() == "No pain" and ax.get_ylabel() == "Arm"


@pytest.mark.parametrize(
    ("answers", "center", "left"),
    [
        (LIKERT, None, 50),
        (LIKERT[1:], None, 37.5),  # nobody chose the lowest level
        ([LIKERT[1], *LIKERT[3:]], None, 100 / 3),
        ([1, 2, 3, 4], None, 50),
        ([1, 2, 3, 4], 2, 37.5),
        ([1, 2, 3, 4], (3, 4), 75),
    ],
)
def test_diverging_bars_part_at_the_midpoint(answers, center, left):
    ax = ordreg.shares({"q": answers * 5}, "q").plot("diverging", center=center)
    assert edges(ax)[0, 0, 0] == pytest.approx(-left)


def test_items_that_lack_different_levels_share_one_legend():
    ax = ordreg.shares({"a": LIKERT[:4], "b": LIKERT[1:]}, ["a", "b"]).plot("diverging")
    assert_allclose(edges(ax)[..., 1].T, [[25, 25, 25, 25, 0], [0, 25, 25, 25, 25]])


@pytest.mark.parametrize("kind", ["stacked", "diverging"])
def test_levels_grow_lighter_and_text_stays_text(kind):
    levels = ["$\\bad{$", "_hidden", "$10-$20", "<b>", "top"]
    data = {"$q^^$": levels * 4, "g": ["$a^^$", "b"] * 10}
    own = pyplot.subplots()[1]
    ax = ordreg.shares(data, "$q^^$", "g", levels=levels).plot(kind, ax=own)
    ax.figure.draw_without_rendering()
    greys = [np.dot(own[0].get_facecolor()[:3], [0.299, 0.587, 0.114]) for own in ax.containers]
    assert ax is own and np.diff(greys).min() > 0.1 and len(ax.get_legend().texts) == 5


def test_printed_percentages():
    result = ordreg.shares(TRIAL, "pain", "arm", cluster="id")
    first = 100 * result.table.iloc[0][FIGURES].astype(float)
    assert f"({first['conf_low']:.1f}, {first['conf_high']:.1f})" in str(result)
    cells = ordreg.table(result, across="arm", uncertainty="errors").to_frame()
    assert cells.iloc[1, :3].tolist() == ["none", f"{first.iloc[0]:.1f}", f"({first.iloc[1]:.1f})"]
    assert cells.iloc[-1, :2].tolist() == ["n", "240"]


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: ordreg.shares(TRIAL, "pian"), "Did you mean 'pain'"),
        (lambda: ordreg.shares(TRIAL, []), "Name an item"),
        (lambda: ordreg.shares(TRIAL, "pain", "pain"), "more than once"),
        (lambda: ordreg.shares(TRIAL[:0], "pain"), "no rows"),
        (lambda: ordreg.shares([TRIAL], "pain"), "two or more"),
        (lambda: ordreg.shares(TRIAL, "arm"), "order of the levels"),
        (lambda: ordreg.shares({"x": np.arange(300) / 7}, "x"), "at most 200"),
        (lambda: ordreg.shares(TRIAL, "pain", survey="w"), "ordreg.Survey"),
        (lambda: ordreg.shares(TRIAL, "pain").plot("pie"), "'stacked', 'diverging'"),
        (lambda: ordreg.shares(TRIAL, "pain").plot("diverging", center=3), "center= takes"),
        (lambda: ordreg.shares(TRIAL, ["pain", "visit"]).plot(), "different levels"),
        (lambda: ordreg.shares(TRIAL, "pain", ["id", "visit"]).plot(), "at most 120"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(OrdregError, match=words):
        call()
