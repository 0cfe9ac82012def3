import runpy
import warnings

import numpy as np
import pandas as pd
import pytest
from checks_support import FORMULA, draw, fitted, frozen_data, wine
from scipy import special, stats
from support import LINKS, ROOT

import ordreg
from ordreg.regression.checks.proportionality.brant import has_one_sided_group

SIZES = runpy.run_path(str(ROOT / "validation" / "check_sizes.py"))
FAMILIES = runpy.run_path(str(ROOT / "validation" / "families.py"))


def run(finding, m, data):
    return eval(finding.call, {"ordreg": ordreg, "m": m, "data": data})


def not_parallel(n, slopes):
    """x has these slopes at the three cutpoints, and z a common one."""
    rng = np.random.default_rng(0)
    x, z = rng.integers(2, size=n), rng.normal(size=n)
    below = special.expit([-1.5, 0, 1.5] - np.outer(x, slopes) - 0.5 * z[:, None])
    return pd.DataFrame({"x": x, "z": z, "y": (rng.random((n, 1)) > below).sum(axis=1)})


def test_survey(survey):
    m = ordreg.fit("warm ~ male + white + age + ed", survey)
    first = m.diagnose().findings[0]
    freed = run(first, m, survey)
    moves = 100 * (freed.predict() - m.predict()).abs().max(axis=1)
    assert f"{freed.params['male[T.Women] @ SD|D']:.3f} at SD|D" in first.text
    assert f"by {moves.mean():.1f} percentage points" in first.text
    assert f"by {moves.max():.1f} at most" in first.text


def test_a_true_model_gets_a_short_report():
    report = wine().diagnose()
    assert report.findings == ()
    assert set(report.table["status"]) == {"ok"}
    assert len(str(report).splitlines()) < 20


def test_a_strong_violation_comes_first_and_its_call_keeps_the_options():
    data = not_parallel(3000, [0, 1.2, 0]).rename(columns={"x": "my <x>"}).assign(f=2)
    m = ordreg.fit("y ~ `my <x>` + z", data, link="probit", freq_weights="f")
    report = m.diagnose()
    assert "does not describe my <x>" in report.findings[0].text
    assert "predicts held-out rows better" in report.findings[1].text
    assert "my &lt;x&gt;" in report.as_html()
    assert "<x>" not in report.as_html()
    expected = ordreg.fit(
        m.model.formula, data, link="probit", freq_weights="f", nonparallel="`my <x>`"
    )
    assert run(report.findings[0], m, data).llf == pytest.approx(expected.llf)


def test_a_violation_too_small_to_matter_says_so():
    counts = not_parallel(400_000, [0.46, 0.5, 0.54]).round().value_counts().reset_index()
    report = ordreg.fit("y ~ x", counts, freq_weights="count").diagnose()
    assert any("too little to matter" in finding.text for finding in report.findings)


def test_unequal_spread_and_a_missing_curve_are_found():
    data = draw(2000, np.linspace(-4, 4, 60), spread=0.5)
    m = ordreg.fit("y ~ x + b", data)
    (finding,) = m.diagnose().findings
    assert "scale: b" in run(finding, m, data).params
    table = ordreg.fit("y ~ x + b", draw(2000, curve=0.5)).diagnose().table
    assert table.loc["goodness of fit", "status"] == "finding"


@pytest.mark.parametrize("index", [None, [f"r{i}" for i in range(400)], [0] * 400])
def test_a_dominant_row_comes_first(index):
    data = draw(400)
    data.loc[0, "b"] = np.nan
    data.loc[9, ["x", "y"]] = 60, 0
    expected = ordreg.fit("y ~ x + b", data.drop(index=9))
    data = data if index is None else data.set_axis(index)
    m = ordreg.fit("y ~ x + b", data)
    first = m.diagnose().findings[0]
    assert "dominates x" in first.text
    assert f"to {expected.params['x']:.3f}" in first.text
    assert run(first, m, data).llf == pytest.approx(expected.llf)


def test_sparse_levels_get_a_merge_that_runs():
    data = draw(400, [-1, -0.5, 0, 1])
    data.loc[[0, 1], "y"] = 5
    m = ordreg.fit("y ~ x + b", data, levels=[(0, 1), 2, 3, np.int64(4), 5])
    (finding,) = [f for f in m.diagnose().findings if "sparse" in f.text]
    assert run(finding, m, data).levels == ["0+1", 2, 3, "4+5"]


def test_crossed_curves_are_a_finding():
    data = draw(150, [-0.2, 0, 0.2], seed=1)
    with pytest.warns(ordreg.OrdregWarning, match="cross"):
        m = ordreg.fit("y ~ x + b", data, nonparallel="x")
    assert "curves cross" in m.diagnose().findings[0].text


@pytest.mark.parametrize(
    ("formula", "options", "skipped"),
    [
        *((FORMULA, {"link": link, "offset": "o"}, []) for link in LINKS[:4]),
        (FORMULA, {"link": "cauchit", "offset": "o"}, ["order of levels"]),
        (FORMULA, {"cluster": "id", "strata": "s", "sampling_weights": "w"}, []),
        (FORMULA, {"scale": "b", "thresholds": "symmetric"}, ["order of levels"]),
        (FORMULA, {"nonparallel": True}, ["proportionality", "order of levels"]),
        ("b ~ x + y", {}, ["proportionality", "freer models", "order of levels"]),
        (
            "x ~ b + y",
            {},
            ["proportionality", "freer models", "other models", "order of levels", "sparse levels"],
        ),
        (
            FORMULA,
            {"method": "firth"},
            ["equal spread", "goodness of fit", "freer models", "other models", "influence"],
        ),
    ],
)
def test_checks_that_do_not_apply_are_named(formula, options, skipped):
    report = fitted(formula, **options).diagnose()
    assert list(report.table.query("status == 'skipped'").index) == skipped
    assert ("Skipped" in str(report)) == bool(skipped)


def test_a_random_intercept_fit_gets_the_checks_that_allow_for_groups():
    data = frozen_data()
    data.loc[[0, 1], "y"] = 6
    m = fitted(FORMULA + " + (1 | id)", data, link="probit")
    report = m.diagnose()
    made = ["proportionality", "equal spread", "random slopes", "sparse levels", "convergence"]
    assert list(report.table.query("status != 'skipped'").index) == made
    assert "link='probit'" in report.findings[0].call


@pytest.mark.parametrize(
    ("checks", "design"),
    [
        (["proportionality", "terms", "goodness"], "patterns"),
        (["proportionality", "goodness"], "clusters"),
        (["proportionality"], "weights"),
    ],
)
def test_pvalues_are_uniform_under_the_null(checks, design):
    for name, pvalues in SIZES["pvalues"](checks, 60, design).items():
        assert stats.kstest(pvalues, "uniform").pvalue > 0.001, name


def simulated_design(name):
    return FAMILIES["DESIGNS"][name](np.random.default_rng(1))


@pytest.mark.parametrize(
    ("design", "options", "better"),
    [
        ("cloglog", {}, "cloglog"),
        ("continuation", {}, "continuation"),
        ("true logit", {"family": "continuation", "link": "cloglog"}, "logit"),
    ],
)
def test_a_better_link_or_family_is_found(design, options, better):
    data = simulated_design(design).assign(f=4)
    m = ordreg.fit("y ~ x0 + x1 + x2 + x3", data, freq_weights="f", **options)
    report = m.diagnose()
    [finding] = [f for f in report.findings if "predicts held" in f.text and "fit(" in f.call]
    assert better in finding.text and report.table.loc["other models", "status"] == "finding"
    assert run(finding, m, data).llf > m.llf + 20


@pytest.mark.parametrize("family", ["cumulative", "adjacent", "stereotype"])
def test_levels_in_the_wrong_order_come_first(family):
    data = simulated_design("true logit")
    data["y"] = np.array(["never", "rarely", "sometimes", "often", "always"])[data["y"]]
    m = ordreg.fit("y ~ .", data, family=family, levels=sorted(set(data["y"]), reverse=True))
    first = m.diagnose().findings[0]
    assert "wrong order" in first.text
    assert run(first, m, data).levels == ["never", "rarely", "sometimes", "often", "always"]


def test_levels_that_no_predictor_tells_apart_are_merged():
    data = simulated_design("two levels alike")
    m = ordreg.fit("y ~ .", data, family="stereotype", scores=[1, 2, 3, 5])
    [finding] = m.diagnose().findings
    assert "do not tell 1 from 2" in finding.text
    assert run(finding, m, data).levels == [0, "1+2", 3]


def test_levels_that_one_term_tells_apart_are_not_merged():
    data = simulated_design("two levels alike")
    noise = np.random.default_rng(0).normal(size=len(data))
    data["other"] = noise + 0.25 * (data["y"] == 1) - 0.25 * (data["y"] == 2)
    m = ordreg.fit("y ~ .", data, family="stereotype")
    assert m.level_tests().loc["2 - 1", "p_value"] > 0.05
    assert m.diagnose().table.loc["order of levels", "status"] == "ok"


def test_rare_neighbours_and_weak_predictors_are_no_reason_to_merge():
    rare = ordreg.fit("y ~ x + b", draw(6000, [-1, 0, 0.1, 0.2, 1])).diagnose()
    assert rare.table.loc["order of levels", "status"] == "ok"
    weak = ordreg.fit("y ~ .", simulated_design("true logit, no effects")).diagnose()
    assert "too weak" in weak.table.loc["order of levels", "result"]


def test_false_alarms_are_rare():
    assert SIZES["pvalues"](["diagnose"], 30, "logit")["diagnose"].mean() >= 0.85


def test_a_fit_to_a_dask_frame_names_what_it_skips():
    frames = pytest.importorskip("dask.dataframe")
    m = ordreg.fit("y ~ x + b", frames.from_pandas(draw(400), npartitions=2))
    assert "rows in memory" in m.diagnose().table.loc["influence", "result"]
    for call in (m.brant, m.scale_tests, m.goodness_of_fit, m.influence):
        with pytest.raises(ordreg.OrdregError, match="Dask"):
            call()


@pytest.mark.parametrize("as_dict", [False, True])
def test_every_suggested_fit_runs_when_a_term_cannot_be_freed(as_dict):
    rng = np.random.default_rng(1)
    x, b = rng.normal(size=1500), rng.integers(2, size=1500)
    y = np.digitize(x + 0.5 * b + np.exp(b + x / 4) * rng.logistic(size=1500), [-1, 0, 1.2])
    y[:2], b[:2], x[5], y[5] = 4, 1, 60, 0
    data = {"x": x, "b": b, "y": y}
    data = data if as_dict else pd.DataFrame(data)
    m = ordreg.fit("y ~ x + b", data)
    report = m.diagnose()
    assert "does not describe b" in str(report) and "dominates x" in str(report)
    assert any("nonparallel='x'" in finding.call for finding in report.findings)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ordreg.OrdregWarning)  # the wild row's curves may cross
        for finding in report.findings:
            if "plot" not in finding.call:
                assert run(finding, m, data) is not None


@pytest.mark.parametrize("family", ["cumulative", "adjacent", "continuation"])
@pytest.mark.parametrize("n_groups", [3, 20])
@pytest.mark.parametrize("absent", [0, 1, 3])
def test_counting_finds_the_groups_that_have_no_binary_slope(family, n_groups, absent):
    data = not_parallel(3_000, [0.5] * 3)
    data["group"] = data.index % n_groups
    data = data[(data["group"] != 1) | (data["y"] != absent)]
    m = ordreg.fit("y ~ z + C(group)", data, family=family)
    is_separated = m.brant().cutpoints["estimate"].isna().any()
    assert has_one_sided_group(m._estimate) == is_separated
    assert ("Score test" in m.diagnose().table.loc["proportionality", "result"]) == is_separated


def test_a_column_of_both_signs_may_be_zero_on_one_side():
    data = not_parallel(1_000, [0.5] * 3)
    data["z"] *= data["y"] > 0
    assert (
        "Brant" in ordreg.fit("y ~ x + z", data).diagnose().table.loc["proportionality", "result"]
    )
