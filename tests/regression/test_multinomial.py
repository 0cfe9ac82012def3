import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy.optimize import linprog
from support import finite_differences, reference

import ordreg
from ordreg.regression.solving.likelihood import Likelihood

HOUSING = "Sat ~ Infl + Type + Cont"
PARTY = "PID ~ age + educ + income"


@pytest.fixture(scope="module")
def anes():
    return ordreg.datasets.load("anes96")


@pytest.fixture(scope="module")
def housing():
    return ordreg.datasets.load("housing")


@pytest.fixture(scope="module")
def trips():
    rng = np.random.default_rng(1)
    n = 1500
    x = rng.normal(size=n)
    utility = np.outer(x, [0, 1, -0.5]) + rng.gumbel(size=(n, 3))
    return pd.DataFrame(
        {
            "mode": np.array(["bus", "car", "foot"])[utility.argmax(axis=1)],
            "x": x,
            "z": rng.normal(size=n),
            "town": np.char.mod("t%02d", np.arange(n) % 20),
            "w": rng.uniform(0.5, 3, n),
        }
    )


def intercepts_last(table):
    """From (columns, levels) with the constant first."""
    return np.roll(np.asarray(table), -1, axis=0).ravel()


def test_nnet_on_a_table_of_counts(housing):
    r, m = (
        reference("multinomial")["housing"],
        ordreg.multinomial(HOUSING, housing, freq_weights="Freq"),
    )
    assert_allclose(m.params, intercepts_last(np.transpose(r["coef"])), atol=1e-6)
    assert_allclose(m.bse, intercepts_last(np.transpose(r["se"])), atol=1e-6)
    assert_allclose([m.llf, m.aic], [r["llf"], r["aic"]], atol=1e-7)
    assert_allclose(m.predict(), r["fitted"], atol=1e-6)
    assert m.anova().loc["Type", ["statistic", "df"]].tolist() == pytest.approx([r["type_lr"], 6])
    assert (m.nobs, m.df_model, m.baseline) == (1681, 12, "Low")
    assert m.slopes.loc["Cont[T.High]", "High"] == m.params["Cont[T.High] @ High"]
    assert m.intercepts["Medium"] == m.params["Intercept @ Medium"]


def test_vgam_and_marginaleffects(anes):
    r, m = reference("multinomial")["anes"], ordreg.multinomial(PARTY, anes)
    assert_allclose(m.params, np.roll(r["coef"], -6), atol=1e-9)
    assert_allclose(m.bse, np.roll(r["se"], -6), rtol=1e-6)
    assert m.llf == pytest.approx(r["llf"], abs=1e-8)
    effects = m.marginal_effects("educ")
    assert_allclose(effects["estimate"], r["educ_effect"], atol=1e-6)
    assert_allclose(effects["std_error"], r["educ_effect_se"], rtol=1e-3)


@pytest.mark.parametrize("errors", ["plain", "robust", "cluster"])
def test_statsmodels(anes, errors):
    data = anes.assign(g=np.arange(len(anes)) % 50)
    model = sm.MNLogit(data["PID"], sm.add_constant(data[["age", "educ", "income"]]))
    peer = model.fit(disp=False, tol=1e-12)
    covariance = peer.cov_params().to_numpy()
    if errors != "plain":
        scores = pd.DataFrame(model.score_obs(peer.params.to_numpy().ravel("F")))
        units = scores.groupby(data["g"]).sum() if errors == "cluster" else scores
        meat = (units.T @ units).to_numpy() * len(units) / (len(units) - 1)
        covariance = covariance @ meat @ covariance
    options = {"plain": {}, "robust": {"robust": True}, "cluster": {"cluster": "g"}}[errors]
    m = ordreg.multinomial(PARTY, data, **options)
    assert_allclose(m.params, intercepts_last(peer.params), atol=1e-9)
    order = intercepts_last(np.arange(24).reshape(6, 4).T)
    assert_allclose(m.cov_params(), covariance[np.ix_(order, order)], rtol=1e-5, atol=1e-10)
    assert m.llnull == pytest.approx(peer.llnull, abs=1e-4)


def test_two_levels_equal_the_ordinal_fit_under_a_survey_design(trips):
    data = trips.assign(car=trips["mode"] == "car", s=np.arange(len(trips)) % 2)
    options = {"sampling_weights": "w", "cluster": "town", "strata": "s"}
    a, b = (fit("car ~ x + z", data, **options) for fit in (ordreg.multinomial, ordreg.fit))
    assert_allclose(a.params * [1, 1, -1], b.params, rtol=1e-9)
    assert_allclose(a.bse, b.bse, rtol=1e-7)
    assert np.isnan(a.aic)


@pytest.mark.parametrize("formula", ["mode ~ x + z", "mode ~ x + town + z", "mode ~ 1"])
def test_derivatives(trips, formula):
    estimate = ordreg.multinomial(formula, trips[:400])._estimate
    sample, family, rng = estimate.sample, estimate.family, np.random.default_rng(0)
    assert (sample.rows.x.sparse is not None) == ("town" in formula)
    coordinates = estimate.solution.coordinates
    likelihood = Likelihood.of(coordinates, sample.rows, sample.y, trips["w"].to_numpy()[:400])
    point = rng.normal(0, 0.2, coordinates.size)
    here = likelihood.evaluate(point)
    slope = finite_differences(lambda p: likelihood.evaluate(p).value, point)
    curvature = finite_differences(lambda p: likelihood.evaluate(p).gradient, point)
    assert_allclose(here.gradient, slope, atol=1e-6)
    assert_allclose(here.information.toarray(), -curvature, atol=1e-6)
    some, y = sample.rows.take(slice(30)), sample.y[:30]
    scores = finite_differences(lambda p: family.log_likelihoods(p, some, y), point)
    assert_allclose(family.scores(point, some, y).toarray(), scores, atol=1e-8)
    cuts, weights = rng.integers(0, 2, (30, 2)), rng.normal(size=(30, 2))

    def quantity(p):
        return (np.take_along_axis(family.cumulative(p, some), cuts, 1) * weights).sum(axis=1)

    gradient = family.gradient(point, some, cuts, weights).toarray()
    assert_allclose(gradient, finite_differences(quantity, point), atol=1e-8)


def test_baseline_units_and_row_order_change_no_prediction(trips):
    m = ordreg.multinomial("mode ~ x + z", trips)
    moved = trips.assign(x=trips["x"] * 1e-9, z=trips["z"] + 1e6).sample(frac=1, random_state=0)
    other = ordreg.multinomial("mode ~ x + z", moved, levels=["foot", "bus", "car"])
    assert (m.baseline, other.baseline) == ("bus", "foot")
    assert other.llf == pytest.approx(m.llf, abs=1e-7)
    a, b = (fit.predict_interval().set_index(["row", "level"]) for fit in (m, other))
    assert_allclose(b.loc[a.index[:30], "std_error"], a["std_error"][:30], rtol=1e-6)


def test_counts_are_repeats(housing):
    long = housing.loc[housing.index.repeat(housing["Freq"])]
    a = ordreg.multinomial(HOUSING, housing, freq_weights="Freq", robust=True)
    assert_allclose(a.tidy(), ordreg.multinomial(HOUSING, long, robust=True).tidy(), atol=1e-8)


def test_a_large_fit_starts_from_a_subsample_and_reaches_the_maximum():
    data = ordreg.datasets.simulate_warm(40_000)
    m = ordreg.multinomial("warm ~ age + ed", data)
    residuals = pd.get_dummies(data["warm"])[m.levels] - m.predict()
    assert_allclose(data[["age", "ed"]].T.to_numpy() @ residuals.to_numpy(), 0, atol=1e-5)
    assert m._estimate.iterations == 1


def test_log_odds_and_their_intervals(trips):
    m = ordreg.multinomial("mode ~ x", trips)
    table, p = m.predict_interval({"x": 0}, which="linpred"), m.predict({"x": 0}).iloc[0]
    assert table["level"].tolist() == ["car", "foot"]
    assert_allclose(table["estimate"], np.log(p.iloc[1:] / p.iloc[0]))
    assert_allclose(table["std_error"], m.bse.iloc[-2:])
    assert m.predict({"x": [1e6]}).iloc[0].tolist() == [0, 1, 0]
    assert m.odds_ratios().index.tolist() == ["x @ car", "x @ foot"]


@pytest.mark.parametrize("options", [{}, {"cluster": "town"}])
def test_compare_agrees_with_anova(trips, options):
    small, big = (ordreg.multinomial(f, trips, **options) for f in ("mode ~ x", "mode ~ z + x"))
    row = ordreg.compare(small, big).iloc[1]
    assert row["df"] == 2
    assert row["statistic"] == pytest.approx(big.anova().loc["z", "statistic"])


def test_what_needs_an_order_is_refused_without_one(trips):
    m = ordreg.multinomial("mode ~ x", trips)
    assert not m.predict(which="class").cat.ordered
    assert "rps" not in m.metrics()
    for call in (lambda: m.predict(which="median"), lambda: m.predict(which="mean"), m.residuals):
        with pytest.raises(ordreg.OrdregError, match="no known order"):
            call()
    assert str(pickle.loads(pickle.dumps(m))) == str(m)


def is_separated(x, y, n_levels):
    """The whole linear programme, with every constraint."""
    x, unit = np.column_stack([x, np.ones(len(y))]), np.eye(n_levels)[:, 1:]
    margins = np.array([np.kron(a, unit[j] - b) for a, j in zip(x, y, strict=True) for b in unit])
    best = linprog(-margins.sum(axis=0), -margins, np.zeros(len(margins)), bounds=(-1, 1))
    return -best.fun > 1e-7


def test_separation_is_found_exactly():
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(40):
        x = np.column_stack([rng.normal(size=14), np.arange(14) % 2])
        y = (np.outer(x[:, 0], [0, 1, -1]) + rng.gumbel(size=(14, 3))).argmax(axis=1)
        y[:3] = 0, 1, 2
        try:
            ordreg.multinomial("y ~ a + b", {"y": y, "a": x[:, 0], "b": x[:, 1]})
        except ordreg.SeparationError:
            outcomes.append(True)
        else:
            outcomes.append(False)
        assert outcomes[-1] == is_separated(x, y, 3)
    assert 5 < sum(outcomes) < 35


def test_an_empty_cell_is_named_and_a_huge_finite_effect_passes(trips):
    emptied = trips[(trips["town"] != "t07") | (trips["mode"] != "car")]
    with pytest.raises(ordreg.SeparationError, match=r"town\[T.t07\] @ car") as caught:
        ordreg.multinomial("mode ~ x + town", emptied)
    assert "firth" not in str(caught.value)
    table = {"y": [0, 1, 2] * 2, "g": [0] * 3 + [1] * 3, "n": [10**7, 1, 1, 1, 10**7, 1]}
    m = ordreg.multinomial("y ~ g", table, freq_weights="n")
    assert m.params["g @ 1"] == pytest.approx(2 * np.log(1e7), rel=1e-7)


def test_refusals(trips):
    for formula, options, words in [
        ("mode ~ x + (1 | town)", {}, "cluster='town'"),
        ("mode ~ x", {"weights": "w"}, "freq_weights"),
        ("mode ~ x", {"link": "probit"}, "Unknown option"),
        ("z ~ x", {}, "limit is 2,000"),
    ]:
        with pytest.raises(ordreg.OrdregError, match=words):
            ordreg.multinomial(formula, trips, **options)
    named = ordreg.multinomial("mode ~ Intercept", trips.rename(columns={"x": "Intercept"}))
    assert named.params.index.is_unique
