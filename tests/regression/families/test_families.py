"""The adjacent-category, continuation-ratio and stereotype models, against other fits of them."""

import runpy
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import LINKS, ROOT, reference

import ordreg
from ordreg.numerics.largest_root import largest_root_pvalue

ANES = ordreg.datasets.load("anes96")
ANES = ANES.assign(
    y=ANES.selfLR.astype(int).clip(2, 6),
    weight=1 + ANES.TVnews / 4,
    psu=np.arange(1, len(ANES) + 1) % 60,
)
FORMULA = "y ~ age + educ + vote"
OTHERS = ["adjacent", "continuation", "stereotype"]
FROZEN = {
    "adjacent": {"family": "adjacent"},
    "adjacent, partial": {"family": "adjacent", "nonparallel": "vote"},
    "continuation, partial": {"family": "continuation", "nonparallel": "vote"},
    **{
        f"{direction} {link}": {"family": "continuation", "link": link, "direction": direction}
        for link in LINKS
        for direction in ("forward", "backward")
    },
    "stereotype": {"family": "stereotype"},
}


def fit(family, formula=FORMULA, data=ANES, **options):
    return ordreg.fit(formula, data, family=family, **options)


@pytest.mark.parametrize("name", FROZEN)
def test_vgam(name):
    m, frozen = fit(**FROZEN[name]), reference("families")[name]
    assert m.llf == pytest.approx(frozen["llf"], abs=1e-6)
    assert_allclose(m.params, frozen["slopes"] + frozen["thresholds"], atol=1e-6, rtol=0)
    assert_allclose(m.bse, frozen["se"], atol=1e-6, rtol=0)
    assert_allclose(m.predict().head(), frozen["fitted"], atol=1e-6, rtol=0)


def test_a_survey_design_against_svyglm():
    m = fit("continuation", sampling_weights="weight", cluster="psu")
    frozen = reference("families")["survey"]
    assert_allclose(m.params, frozen["slopes"] + frozen["thresholds"], atol=1e-6)
    assert_allclose(m.bse, frozen["se"], rtol=1e-5)


@pytest.mark.parametrize(
    ("family", "llf", "women"),
    [
        ("adjacent", -2873.19226, 0.438812),
        ("continuation", -2871.83371, 0.659071),
        ("stereotype", -2869.28536, 1.29698),
    ],
)
def test_the_general_social_survey(survey, family, llf, women):
    m = fit(family, "warm ~ male + white + age + ed", survey)
    assert (m.llf, m.params["male[T.Women]"]) == pytest.approx((llf, women), abs=6e-6)


def test_a_freed_adjacent_model_is_the_multinomial():
    m, nominal = fit("adjacent", nonparallel=True), ordreg.multinomial(FORMULA, ANES)
    assert m.llf == pytest.approx(nominal.llf, abs=1e-8)
    assert_allclose(
        m.params.to_numpy()[:-4].reshape(3, 4).cumsum(axis=1), nominal.slopes, atol=1e-8
    )
    pd.testing.assert_frame_equal(m.marginal_effects(), nominal.marginal_effects(), rtol=1e-4)


def binary_fits(family):
    for level in range(2, 6):
        rows = ANES[(ANES.y >= level) & ((ANES.y <= level + 1) | (family == "continuation"))]
        rows = rows.assign(y=1 * (rows.y > level))
        yield smf.logit(FORMULA, rows).fit(disp=False)


def test_a_freed_continuation_ratio_is_separate_binary_fits():
    m, separate = fit("continuation", nonparallel=True), list(binary_fits("continuation"))
    assert m.llf == pytest.approx(sum(one.llf for one in separate), abs=1e-8)
    assert_allclose(m.params.filter(like="educ"), [one.params["educ"] for one in separate])
    assert_allclose(m.bse.filter(like="educ"), [one.bse["educ"] for one in separate], rtol=1e-6)


@pytest.mark.parametrize("family", ["adjacent", "continuation"])
def test_tests_of_parallel_slopes(family):
    m, free = fit(family), fit(family, nonparallel=True)
    brant = m.brant()
    shown = brant.cutpoints.query("term == 'educ'")
    assert_allclose(shown["estimate"], [one.params["educ"] for one in binary_fits(family)])
    ratio = 2 * (free.llf - m.llf)
    for test in (brant, m.score_test()):
        assert test.df == 9 and test.statistic == pytest.approx(ratio, rel=0.25)
    one_term = 2 * (fit(family, nonparallel="educ").llf - m.llf)
    assert m.nonparallel_tests().loc["educ", "statistic"] == pytest.approx(one_term)


@pytest.mark.parametrize("family", ["adjacent", "continuation"])
def test_in_a_table_brant_is_the_wald_test_of_the_freed_fit(family):
    free = fit(family, "y ~ vote", nonparallel=True)
    steps = [f"`{a}` = `{b}`" for a, b in pairwise(free.params.index[:4])]
    expected = free.wald_test(steps).statistic
    assert fit(family, "y ~ vote").brant().statistic == pytest.approx(expected, rel=1e-6)


def test_with_the_cloglog_link_stopping_and_cumulative_models_are_one():
    """Laara and Matthews (1985, Biometrika 72)."""
    m, cumulative = (fit(family, link="cloglog") for family in ("continuation", "cumulative"))
    assert_allclose(m.tidy().head(3), cumulative.tidy().head(3), rtol=1e-6)
    assert_allclose(m.predict(), cumulative.predict(), atol=1e-9)


def test_brant_leaves_out_a_group_that_does_not_reach_a_stage():
    data = ANES.assign(few=1.0 * ((ANES.y <= 4) & (ANES.psu < 20)))
    test = fit("continuation", "y ~ age + few", data).brant()
    assert test.table["df"].to_dict() == {"age": 3, "few": 1}
    assert test.cutpoints.query("term == 'few'")["estimate"].isna().tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize("direction", ["forward", "backward"])
@pytest.mark.parametrize("lost", [2, 4, 6])
def test_a_resample_may_lack_a_stage(direction, lost):
    """Its estimates are the limit as the stage's weight goes to zero."""
    refit = fit("continuation", direction=direction)._estimate.refitter()
    without, nearly = (refit(np.where(ANES.y == lost, w, 1.0)) for w in (0, 1e-7))
    infinite = np.isinf(without)
    assert infinite.sum() == 1 and nearly[infinite] * np.sign(without[infinite]) > 10
    assert_allclose(without[~infinite], nearly[~infinite], atol=1e-5)


def stereotype_llf(params, x, y):
    p, k = x.shape[1], y.max()
    scores = np.concatenate([[0], params[p : p + k - 1], [1]])
    logits = np.outer(x @ params[:p], scores) - np.append(0, params[-k:])
    return special.log_softmax(logits, axis=1)[np.arange(len(y)), y].sum()


@pytest.mark.parametrize("name", ["educ", "phi: 4", "2|4", "2|6"])
def test_stereotype_profiles(name):
    m = fit("stereotype")
    x, y = ANES[["age", "educ", "vote"]].to_numpy(float), ANES.y.to_numpy() - 2
    at, errors = m.params.index.get_loc(name), m.bse.drop(name).to_numpy()
    limit = m.conf_int(method="profile", terms=name).iloc[0, 1]
    held = optimize.minimize(
        lambda z: -stereotype_llf(np.insert(z * errors, at, limit), x, y),
        m.params.drop(name) / errors,
    )
    assert 2 * (m.llf + held.fun) == pytest.approx(stats.chi2.isf(0.05, 1), abs=2e-3)


@pytest.mark.parametrize("order", [[3, 2, 6, 5, 4], [2, 6, 5, 4, 3], [5, 2, 3, 4, 6]])
def test_the_stereotype_finds_one_maximum_in_any_order_of_levels(order):
    m, shuffled = fit("stereotype"), fit("stereotype", levels=order)
    assert shuffled.llf == pytest.approx(m.llf, abs=1e-8)
    phi = m.level_scores()["estimate"]
    expected = (phi[order] - phi[order[0]]) / (phi[order[-1]] - phi[order[0]])
    assert_allclose(shuffled.level_scores()["estimate"], expected, atol=1e-6)


def test_the_stereotype_finds_a_peak_that_skewed_columns_hide():
    """The linear discriminants lead to another peak, at -147.27."""
    rng = np.random.default_rng(18)
    size, y = np.exp(1.5 * rng.normal(size=120)), rng.integers(4, size=120)
    data = pd.DataFrame({"a": size, "b": size * np.exp(0.25 * y + 0.2 * rng.normal(size=120))})
    data["c"] = 0.4 * np.array([0, 1, -1, 0])[y] + rng.normal(size=120)
    m = fit("stereotype", "y ~ a + b + c", data.assign(y=y), missing=[])
    logits = np.outer(data @ m.slopes, m.level_scores()["estimate"]) - [0, *m.thresholds]
    assert special.log_softmax(logits, axis=1)[np.arange(120), y].sum() > -144


def test_with_one_column_the_stereotype_is_the_multinomial():
    m, nominal = fit("stereotype", "y ~ vote"), ordreg.multinomial("y ~ vote", ANES)
    assert m.llf == pytest.approx(nominal.llf, abs=1e-8) and m.df_model == nominal.df_model
    tests = m.level_tests("all")
    expected = nominal.wald_test("`vote @ 5` = `vote @ 3`")
    assert tests.loc["5 - 3", "statistic"] == pytest.approx(expected.statistic, rel=1e-6)
    assert tests.loc["5 - 3", "p_value"] == pytest.approx(expected.pvalue, rel=1e-4)
    assert list(m.level_tests().index) == ["3 - 2", "4 - 3", "5 - 4", "6 - 5"]
    assert_allclose(m.level_scores()["std_error"].iloc[1:-1], m.bse.filter(like="phi"))


def test_scores_need_the_outer_levels_to_differ():
    counts = {"x": [0, 0, 0, 1, 1, 1], "y": [0, 1, 2] * 2, "n": [20, 10, 20, 10, 40, 10]}
    with pytest.raises(ordreg.ConvergenceError, match="do not tell the highest level from the"):
        fit("stereotype", "y ~ x", counts, freq_weights="n")


def test_a_group_without_a_middle_level_separates_the_stereotype():
    counts = {"x": [0, 0, 0, 1, 1], "y": [0, 1, 2, 0, 2], "n": [20, 10, 20, 10, 30]}
    with pytest.raises(ordreg.SeparationError, match="separated by 'x'"):
        fit("stereotype", "y ~ x", counts, freq_weights="n")
    assert fit("adjacent", "y ~ x", counts, freq_weights="n").params["x"] > 0


@pytest.mark.parametrize("family", OTHERS)
def test_two_levels_or_no_predictors_give_the_same_fit_in_every_family(family):
    binary = "vote ~ age + educ"
    assert_allclose(fit(family, binary).tidy(), ordreg.fit(binary, ANES).tidy(), rtol=1e-6)
    assert fit(family, "y ~ 1").llf == pytest.approx(fit(family).llnull)


@pytest.mark.parametrize("family", OTHERS)
def test_dask(family):
    dask = pytest.importorskip("dask.dataframe")
    m = fit(family, data=dask.from_pandas(ANES, npartitions=3), cluster="psu")
    in_memory = fit(family, cluster="psu")
    assert_allclose(m.tidy(), in_memory.tidy(), rtol=1e-6, atol=1e-9)
    assert m.llnull == pytest.approx(in_memory.llnull) and type(m) is type(in_memory)


@pytest.mark.parametrize("family", OTHERS)
def test_pooling(family):
    fits = [fit(family, data=ANES.assign(age=np.roll(ANES.age, i))) for i in range(3)]
    pooled = ordreg.pool(fits)
    assert_allclose(pooled.params, sum(one.params for one in fits) / 3)
    between = np.var([one.params for one in fits], axis=0, ddof=1)
    assert_allclose(pooled.bse**2, sum(one.bse**2 for one in fits) / 3 + between * 4 / 3)
    assert "moves y up" in str(pooled) and len(pooled.marginal_effects("educ")) == 5
    with pytest.raises(ordreg.OrdregError):
        ordreg.pool([fits[0], ordreg.fit(FORMULA, ANES)])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"family": "acat"}, "Unknown family 'acat'"),
        ({"family": "adjacent", "link": "probit"}, "takes it: 'cumulative', 'continuation'"),
        ({"family": "adjacent", "scale": "age"}, "does not take scale='age'"),
        ({"family": "continuation", "method": "firth"}, "does not take method='firth'"),
        ({"family": "continuation", "direction": "up"}, "Unknown direction"),
        ({"family": "cumulative", "direction": "backward"}, "takes it: 'continuation'"),
        ({"family": "stereotype", "nonparallel": True}, "does not take nonparallel=True"),
        ({"family": "stereotype", "offset": "age"}, "does not take offset="),
        ({"family": "stereotype", "formula": "y ~ age + (1 | psu)"}, "takes no random effects"),
        ({"family": "adjacent", "formula": "interval(y, selfLR + 4.5) ~ age"}, "is censored"),
        ({"family": "adjacent", "formula": "I(age + psu / 100) ~ educ"}, "at most 500 levels"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ordreg.OrdregError, match=message):
        fit(**options)


def test_compare_knows_which_families_are_nested():
    adjacent, stereotype = fit("adjacent", "y ~ age + vote"), fit("stereotype")
    nominal = ordreg.multinomial(FORMULA, ANES)
    table = ordreg.compare(adjacent, stereotype, nominal).iloc[1:]
    ratios = 2 * np.diff([adjacent.llf, stereotype.llf, nominal.llf])
    assert table["df"].tolist() == [4, 6]
    assert_allclose(table["p_value"], stats.chi2.sf(ratios, [4, 6]))
    for smaller, larger in [
        (fit("continuation"), nominal),
        (fit("adjacent", "y ~ income"), stereotype),
        (fit("adjacent", "y ~ age", nonparallel=True), stereotype),
        (fit("adjacent", "y ~ age"), fit("continuation")),
        (fit("continuation", "y ~ age", direction="backward"), fit("continuation")),
    ]:
        assert ordreg.compare(smaller, larger)["test"].iloc[1] == "none: not nested"


@pytest.mark.parametrize("shape", [(1, 3), (2, 2), (4, 4), (30, 3)])
def test_the_largest_root_against_simulation(shape):
    roots = np.linalg.norm(np.random.default_rng(0).normal(size=(20_000, *shape)), 2, (1, 2)) ** 2
    assert 0.045 < largest_root_pvalue(np.quantile(roots, 0.95), *shape) < 0.062


def test_the_stereotype_against_no_predictors():
    """With one column it is the multinomial's test, and with more it allows for the free scores."""
    m, nominal = fit("stereotype", "y ~ age"), ordreg.multinomial("y ~ age", ANES)
    pd.testing.assert_frame_equal(m.anova(), nominal.anova())
    data = ANES.assign(g=ANES.psu % 5)
    m = fit("stereotype", "y ~ C(g)", data)
    row = m.anova().iloc[0]
    assert row["df"] == 7 and row["p_value"] == largest_root_pvalue(row["statistic"], 4, 4)
    against_null = ordreg.compare(fit("stereotype", "y ~ 1"), m).iloc[1]
    assert against_null["p_value"] == pytest.approx(row["p_value"])
    assert "too weak to determine" in str(m) and "too weak" not in str(fit("stereotype"))


def test_the_summary_says_when_the_scores_fall():
    in_order = ANES.assign(y=ANES.y.clip(3, 5))
    assert "do not rise" not in str(fit("stereotype", data=in_order))
    assert "do not rise" in str(fit("stereotype", data=in_order.replace({"y": {3: 6}})))


@pytest.mark.parametrize("family", OTHERS)
def test_marginal_effects_are_the_slopes_of_average_predictions(family):
    m = fit(family, "y ~ age * vote + I(age**2) + educ")
    slopes = m.marginal_effects("age", at={"age": 40})
    steps = m.marginal_effects({"age": [39.99, 40.01]})
    columns = ["estimate", "std_error"]
    assert_allclose(slopes[columns], steps[columns] / 0.02, rtol=1e-5)


def test_a_term_is_tested_although_the_rest_leave_the_outer_levels_alike():
    """Without `a` the scores have no scale, but the likelihood has its maximum."""
    counts = pd.DataFrame(
        {"a": [0] * 6 + [1] * 6, "b": [0, 0, 0, 1, 1, 1] * 2, "y": [0, 1, 2] * 4}
    ).assign(n=[30, 20, 10, 30, 24, 10, 10, 20, 30, 10, 24, 30])
    table = fit("stereotype", "y ~ a + b", counts, freq_weights="n").anova()
    only_b = ordreg.multinomial("y ~ b", counts, freq_weights="n")
    both = fit("stereotype", "y ~ a + b", counts, freq_weights="n")
    assert table.loc["a", "statistic"] == pytest.approx(2 * (both.llf - only_b.llf))
    # `b` says next to nothing of the scores, so `a` is as good as tested in the multinomial model.
    assert "weak scores" in table.loc["a", "test"]
    exact = stats.chi2.logsf(table.loc["a", "statistic"], 2)
    assert np.log(table.loc["a", "p_value"]) == pytest.approx(exact, rel=0.02)


def test_sizes_and_search_quickly():
    script = runpy.run_path(ROOT / "validation" / "families.py")
    rates = script["rates"](script["rejections"], 15)
    assert max(rates[name] for name in ("level_tests", "score_test")) <= 0.2
    assert script["rates"](script["lower_peak"], 5)["lower peak"] == 0


def test_a_mixed_continuation_ratio_is_a_mixed_binary_fit_to_the_stages():
    data = ANES.assign(y=ANES.y.clip(3, 5))
    stages = data.loc[data.index.repeat(np.minimum(data.y - 2, 2))]
    stages = stages.assign(second=stages.groupby(level=0).cumcount())
    stages = stages.assign(on=stages.y > 3 + stages.second)
    m = fit("continuation", "y ~ age + (1 | PID)", data, link="probit")
    binary = ordreg.fit("on ~ age + second + (1 | PID)", stages, link="probit")
    assert m.llf == pytest.approx(binary.llf, abs=1e-5)
    assert_allclose(m.params[["age", "sd: PID"]], binary.params[["age", "sd: PID"]], atol=1e-5)
