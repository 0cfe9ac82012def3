"""One trait in twins: published tables, frozen OpenMx fits, boundaries and ascertainment."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import reference
from twin_support import BINARY, THREE, fit, frozen_rows, rows_of

import ordreg
from ordreg.datasets import simulate_twins
from ordreg.liability import cell_probabilities

NAN = np.nan
RARE = [stats.norm.isf(0.01)]


@pytest.mark.parametrize(
    ("tables", "model", "shares", "thresholds", "deviance"),
    [
        (BINARY, "ACE", [0.56761, 0.07880], [1.17746], 1753.1909),
        (BINARY, "AE", [0.65477], [1.17786], 1753.3661),
        (BINARY, "CE", [0.51926], [1.17699], 1760.2375),
        (THREE, "ACE", [0.36506, 0.27926], [-0.75287, 1.17639], 4088.3293),
        (THREE, "AE", [0.67285], [-0.75578, 1.18047], 4095.9402),
        (THREE, "CE", [0.55528], [-0.75195, 1.17561], 4098.7980),
    ],
)
def test_workshop_tables(tables, model, shares, thresholds, deviance):
    from_rows = fit("y ~ 1", rows_of(tables), model, freq_weights="n")
    for m in (ordreg.twin_table(*tables, model), from_rows):
        assert list(m.components.index) == list(model)
        assert_allclose(m.components["estimate"], [*shares, 1 - sum(shares)], atol=1e-5)
        assert_allclose(m.thresholds, thresholds, atol=1e-5)
        assert -2 * m.llf == pytest.approx(deviance, abs=1e-4)
        assert m.nobs == 1250


def test_workshop_errors_and_comparison():
    m = ordreg.twin_table(*THREE)
    assert_allclose(m.components["std_error"].iloc[:2], [0.1136, 0.0961], atol=5e-5)
    table, saturated = m.compare(), 2010.6918 + 2073.5448
    assert list(table.index) == ["saturated", "ACE", "AE", "CE", "E"]
    assert_allclose(
        -2 * table["llf"].iloc[:4], [saturated, 4088.3293, 4095.9402, 4098.798], atol=2e-4
    )
    assert table["df"].tolist()[1:] == [6, 1, 1, 2]
    assert table.loc["AE", "p_value"] == pytest.approx(stats.chi2.sf(7.6109, 1), rel=1e-3)
    assert_allclose(table.loc["ACE", ["aic", "bic"]].astype(float), [m.aic, m.bic])
    test = m.threshold_test()
    assert (test.statistic, test.df) == (pytest.approx(4088.3293 - saturated, abs=2e-4), 6)
    apart = sum(ordreg.polychoric_table(t, equal_thresholds=True).llf for t in THREE)
    assert m.threshold_test("zygosity").statistic == pytest.approx(2 * (apart - m.llf))
    assert m.threshold_test("twins").df == 2


@pytest.mark.parametrize("model", ["ACE", "ADE", "AE", "CE", "E"])
def test_openmx_with_covariates_and_incomplete_pairs(model):
    frozen = reference("twins")["one_trait"][model]
    m = fit("y ~ age + dose", frozen_rows("one", ["y", "age", "dose"]), model)
    names = [f"twins.{letter}[1,1]" for letter in model[:-1]]
    names += ["age_on_y", "dose_on_y", "cut_y_1", "cut_y_2", "cut_y_3"]
    table = m.tidy().drop("E")
    assert_allclose(table["estimate"], [frozen["params"][name] for name in names], atol=2e-5)
    assert_allclose(table["std_error"], [frozen["errors"][name] for name in names], rtol=1e-4)
    assert -2 * m.llf == pytest.approx(frozen["minus2ll"], abs=1e-5)
    assert m.pairs["incomplete"].min() > 0
    if model == "ACE":  # OpenMx stops its search for a limit early; the next test is exact
        assert_allclose(m.conf_int(method="profile"), frozen["profile"], atol=2e-3)


def table_llf(tables, a, c, cuts):
    cells = [cell_probabilities(r, cuts, cuts).to_numpy() for r in (a + c, a / 2 + c)]
    return special.xlogy(tables, cells).sum()


def test_profile_limits_lower_the_likelihood_by_the_quantile():
    m = ordreg.twin_table(*BINARY)
    for a in m.conf_int(0.1, "profile").loc["A"]:
        best = optimize.minimize(
            lambda x, a=a: -table_llf(BINARY, a, *x),
            [0.65 - a, 1.2],
            method="Nelder-Mead",
            tol=1e-6,
        )
        assert 2 * (m.llf + best.fun) == pytest.approx(stats.chi2.isf(0.1, 1), abs=1e-4)


NEGATIVE_C = BINARY[0], [[487, 64], [64, 10]]


def test_a_negative_component_points_to_ade_which_fits_as_well():
    m, ade = ordreg.twin_table(*NEGATIVE_C), ordreg.twin_table(*NEGATIVE_C, "ADE")
    assert m.components.loc["C", "estimate"] < 0 < ade.components.loc["D", "estimate"]
    assert "ADE" in repr(m)
    assert ade.llf == pytest.approx(m.llf)
    assert list(ade.compare().index) == ["saturated", "ADE", "AE", "E"]


def test_bounded_fit_is_the_submodel_and_keeps_its_intervals_in_range():
    m, ae = ordreg.twin_table(*NEGATIVE_C, bounded=True), ordreg.twin_table(*NEGATIVE_C, "AE")
    assert m.boundary
    assert m.components.loc["C", "estimate"] == m.components.loc["C", "conf_low"] == 0
    assert 0 < m.components.loc["C", "conf_high"] < 0.3
    assert m.llf == pytest.approx(ae.llf, abs=1e-9)
    assert m.compare().loc["AE", "p_value"] == 1
    assert_allclose(ae.correlations, ordreg.twin_table(*NEGATIVE_C).correlations, atol=1e-7)
    assert ae.implied_correlations["MZ"] == pytest.approx(2 * ae.implied_correlations["DZ"])


def test_bounded_tests_use_the_mixture():
    free, bounded = (ordreg.twin_table(*BINARY, bounded=b).compare() for b in (False, True))
    assert_allclose(bounded["p_value"][["AE", "CE"]], free["p_value"][["AE", "CE"]] / 2)
    half = stats.chi2.sf(free.loc["E", "statistic"], 1) / 2
    assert half < bounded.loc["E", "p_value"] < half + free.loc["E", "p_value"] / 4


def test_no_discordant_mz_pairs_put_the_correlation_at_one():
    m = ordreg.twin_table([[500, 0], [0, 30]], BINARY[1])
    mz = m.correlations.loc["MZ"]
    assert m.boundary
    assert 0.99 < mz["conf_low"] < mz["estimate"] == mz["conf_high"] == 1
    assert m.components.loc["E", "estimate"] == 0
    assert "the MZ correlation is +1" in " ".join(repr(m).split())
    a, c, _ = m.components["estimate"]
    assert m.llf == pytest.approx(
        table_llf(([[500, 0], [0, 30]], BINARY[1]), a, c, m.thresholds), abs=1e-3
    )


def test_no_concordant_dz_pairs_put_the_correlation_at_minus_one():
    tables = [[580, 10], [10, 10]], [[560, 20], [20, 0]]
    dz = ordreg.twin_table(*tables).correlations.loc["DZ"]
    assert dz["estimate"] == dz["conf_low"] == -1 < dz["conf_high"] < 0.6
    assert ordreg.twin_table(*tables, bounded=True).components["estimate"].between(0, 1).all()


def test_saturated_model_where_one_group_lacks_a_level():
    tables = [[40, 12, 0], [10, 30, 0], [2, 5, 0]], [[30, 15, 2], [14, 25, 4], [1, 4, 3]]
    apart = ordreg.polychoric_table(np.array(tables[0])[:, :2]), ordreg.polychoric_table(tables[1])
    found = ordreg.twin_table(*tables).compare().loc["saturated", "llf"]
    assert found == pytest.approx(sum(m.llf for m in apart))


@pytest.mark.parametrize(
    ("table", "kind", "rho"),
    [([[NAN, 11], [NAN, 13]], "single", 0.89986), ([[NAN, 11], [0, 13]], "complete", 0.95973)],
)
def test_ascertained_workshop_pairs(table, kind, rho):
    from_tables = ordreg.twin_table(table, table, thresholds=RARE)
    rows = rows_of((table, table))
    from_rows = fit("y ~ 1", rows, freq_weights="n", ascertainment=kind, thresholds=RARE)
    assert_allclose(from_tables.correlations["estimate"], rho, atol=1e-5)
    assert_allclose(from_rows.components, from_tables.components, atol=1e-6)
    assert from_rows.llf == pytest.approx(from_tables.llf)
    assert from_rows.compare().loc["ACE", "df"] == 0
    assert "no test" in repr(from_rows.threshold_test())
    with pytest.raises(ordreg.DataError, match="population prevalence"):
        ordreg.twin_table(table, table)
    with pytest.raises(ordreg.DataError, match="population prevalence"):
        fit("y ~ 1", rows, freq_weights="n", ascertainment=kind)


@pytest.mark.parametrize("kind", ["single", "complete"])
def test_ascertained_rows_recover_the_population(kind):
    everyone = simulate_twins(40_000, 3)
    random = np.random.default_rng(0)
    cases = (everyone["smoking"] == "often").groupby(everyone["pair"]).sum()
    chance = cases / 2 if kind == "single" else cases > 0
    rows = everyone[everyone["pair"].isin(cases.index[random.random(len(cases)) < chance])]
    options = {"ascertainment": kind, "affected": "often", "thresholds": [0.0, 0.9]}
    table = fit("smoking ~ I(age - 40) + sex", rows, **options).tidy().iloc[:5]
    assert (abs(table["estimate"] - [0.5, 0.2, 0.3, 0.015, 0.3]) < 3 * table["std_error"]).all()


def test_fixed_thresholds_may_differ_by_twin_and_can_be_tested():
    cuts = [[1.2], [1.1]]
    m = ordreg.twin_table(*BINARY, thresholds=cuts)
    apart = [ordreg.polychoric_table(table, thresholds=cuts) for table in BINARY]
    assert_allclose(m.correlations["estimate"], [one.rho for one in apart], atol=1e-7)
    assert m.thresholds.tolist() == [1.2, 1.1]
    assert m.threshold_test().df == 4
    nothing_free = ordreg.twin_table(*BINARY, "E", thresholds=[1.2])
    assert nothing_free.llf == pytest.approx(table_llf(BINARY, 0, 0, [1.2]))


@pytest.fixture(scope="module")
def twins():
    return simulate_twins(300, 1)


def test_order_units_repeats_and_direction_do_not_matter(twins):
    m = fit("smoking ~ age + sex", twins, order="twin")
    shuffled = fit("smoking ~ age + sex", twins.sample(frac=1, random_state=0), order="twin")
    assert_allclose(shuffled.tidy(), m.tidy(), atol=1e-7)
    assert shuffled.threshold_test().statistic == pytest.approx(m.threshold_test().statistic)
    rescaled = fit("smoking ~ I(1e9 + 1e3 * age) + sex", twins)
    assert_allclose(rescaled.components, m.components, atol=1e-7)
    assert rescaled.slopes.iloc[0] == pytest.approx(m.slopes["age"] / 1e3)
    backward = fit("smoking ~ age + sex", twins, levels=["often", "sometimes", "never"])
    assert_allclose(backward.components, m.components, atol=1e-7)
    assert_allclose(backward.slopes, -m.slopes)
    n = twins["pair"] % 3
    repeated = pd.concat([twins[n > 0], twins[n > 1].assign(pair=lambda d: -d["pair"])])
    weighted = fit("smoking ~ age", twins.assign(n=n), freq_weights="n")
    assert_allclose(weighted.tidy(), fit("smoking ~ age", repeated).tidy(), atol=1e-7)


@pytest.mark.parametrize("absorbed", ["zygosity", "twin"])
def test_separate_thresholds_absorb_a_covariate(twins, absorbed):
    m, without = fit(f"smoking ~ {absorbed} + age", twins), fit("smoking ~ age", twins)
    saturated = [
        one.compare().loc["saturated", ["llf", "n_params"]].tolist() for one in (m, without)
    ]
    assert_allclose(*saturated)
    assert m.threshold_test().df == without.threshold_test().df - 1


def test_model_e_is_probit_regression(twins):
    m, probit = fit("smoking ~ age", twins, "E"), ordreg.fit("smoking ~ age", twins, link="probit")
    assert_allclose(m.tidy().iloc[1:], probit.tidy(), atol=1e-7)
    assert m.components.loc["E", ["estimate", "conf_low", "conf_high"]].tolist() == [1, 1, 1]


def test_wald_intervals_cover():
    random, cuts = np.random.default_rng(5), [-0.3, 0.8]
    cells = [cell_probabilities(r, cuts, cuts).to_numpy().ravel() for r in (0.5, 0.25)]
    covered = []
    for _ in range(150):
        limits = ordreg.twin_table(
            *(random.multinomial(400, p).reshape(3, 3) for p in cells)
        ).conf_int()
        covered.append((limits["conf_low"] < [0.5, 0, 0.5]) & (limits["conf_high"] > [0.5, 0, 0.5]))
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.05)


def test_result_is_immutable_pickles_prints_and_plots(twins):
    m = fit("`<b>$y$` ~ age", twins.rename(columns={"smoking": "<b>$y$"}))
    table = m.components
    table.iloc[0, 0] = 99
    assert m.components["estimate"].sum() == pytest.approx(1)
    with pytest.raises(AttributeError):
        m.llf = 0
    assert not hasattr(m, "cross_trait")
    assert pickle.loads(pickle.dumps(m)).compare().equals(m.compare())
    assert "<b>" not in m.as_html()
    assert "5%" in repr(m.summary(0.1)).split()
    ax = m.plot()
    assert_allclose([bar.get_height() for bar in ax.patches], m.components["estimate"])
    assert ax.get_title() == r"<b>\$y\$"


def test_params_and_bse_are_those_of_tidy(twins):
    m = fit("smoking ~ age", twins)
    assert m.params.equals(m.tidy()["estimate"])
    assert m.bse.equals(m.tidy()["std_error"])


@pytest.mark.parametrize(("copies", "chance"), [(1, True), (20, False)])
def test_a_clearly_negative_share_is_not_called_chance(copies, chance):
    mz, dz = copies * np.array([[[508, 48], [35, 34]], [[497, 59], [49, 14]]])
    page = " ".join(repr(ordreg.twin_table(mz, dz)).split())
    assert "Try model='ADE'" in page
    assert ("may be chance" in page) == chance


def test_a_pickled_result_is_not_fitted_again(monkeypatch):
    m = ordreg.twin_table(*BINARY)
    stored = pickle.dumps(m)
    monkeypatch.delattr("ordreg.latent.twins.models.fit_linear")
    assert pickle.loads(stored).correlations.equals(m.correlations)


def test_an_empty_cell_is_not_taken_for_dominance():
    page = " ".join(repr(ordreg.twin_table(BINARY[0], [[487, 64], [74, 0]])).split())
    assert "C is negative: an empty cell" in page
    assert "ADE" not in page
