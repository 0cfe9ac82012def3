import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import stats
from sklearn import metrics as sk
from support import LINKS, reference

import ordreg
from ordreg.regression.checks.prediction.concordance import ranks_of, somers_d

WARM = "warm ~ male + age + ed"
ERRORS = {
    "logit": stats.logistic(),
    "probit": stats.norm(),
    "cloglog": stats.gumbel_l(np.euler_gamma),
    "loglog": stats.gumbel_r(-np.euler_gamma),
    "cauchit": stats.cauchy(),
}


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(9)
    frame = ordreg.datasets.simulate_warm(1500, seed=2)
    return frame.assign(
        f=rng.integers(1, 4, 1500), w=rng.uniform(0.5, 2, 1500), o=frame["prst"] / 50
    )


@pytest.mark.parametrize("link", LINKS)
def test_surrogate_residuals_have_the_links_distribution(data, link):
    options = {"link": link, "scale": "male"}
    # The same seed draws the responses and the residuals, which must not share their draws.
    drawn = data.assign(warm=ordreg.fit(WARM, data, **options).simulate(seed=0))
    residuals = ordreg.fit(WARM, drawn, **options).residuals(seed=0)
    assert stats.kstest(residuals, ERRORS[link].cdf).pvalue > 0.01


def test_surrogate_residuals_lie_between_their_thresholds_and_show_a_missing_curve():
    rng = np.random.default_rng(4)
    x = rng.normal(size=2000)
    y = np.digitize(x + 0.5 * x**2 + rng.normal(size=2000), [0, 1, 2])
    wrong, right = (
        ordreg.fit(f, {"x": x, "y": y}, link="probit") for f in ("y ~ x", "y ~ x + I(x**2)")
    )
    latent = wrong.residuals() + wrong.predict(which="linpred")
    assert (np.digitize(latent, wrong.thresholds) == y).all()
    assert np.corrcoef(wrong.residuals(), x**2)[0, 1] > 0.2
    assert abs(np.corrcoef(right.residuals(), x**2)[0, 1]) < 0.06
    assert wrong.residuals().equals(wrong.residuals())
    assert not wrong.residuals().equals(wrong.residuals(seed=1))


@pytest.mark.parametrize(
    "options", [{"link": "cloglog", "offset": "o"}, {"nonparallel": "male", "scale": "age"}, None]
)
def test_probability_residuals_by_definition(data, options):
    m = ordreg.multinomial(WARM, data) if options is None else ordreg.fit(WARM, data, **options)
    side = np.sign(pd.Categorical(data["warm"], m.levels).codes[:, None] - np.arange(4))
    assert_allclose(m.residuals("probability"), (m.predict() * side).sum(axis=1), atol=1e-12)


def test_generalized_residuals(data):
    binary = data.assign(y=data["warm"].isin(["A", "SA"]).astype(int))
    peer = sm.Probit(binary["y"], sm.add_constant(binary["age"])).fit(disp=False)
    ours = ordreg.fit("y ~ age", binary, link="probit").residuals("generalized")
    assert_allclose(ours, peer.resid_generalized, atol=1e-8)
    m = ordreg.fit(WARM, data, link="loglog", scale="male", sampling_weights="w")
    assert (m.residuals("generalized") * data["w"]) @ data["age"] == pytest.approx(0, abs=1e-5)


def test_a_row_far_in_the_tail_keeps_finite_figures():
    rng = np.random.default_rng(0)
    x = np.append(rng.normal(size=20_000), 1000)
    y = np.append(np.digitize(x[:-1] + rng.normal(size=20_000), [-1, 1]), 0)
    m = ordreg.fit("y ~ x", {"x": x, "y": y}, link="probit")
    far = {"x": [1e5], "y": [0]}
    cut = m.thresholds.iloc[0] - 1e5 * m.slopes.iloc[0]
    assert m.metrics(far)["log_loss"] == pytest.approx(-stats.norm.logcdf(cut))
    assert np.isfinite(m.residuals()).all() and m.residuals().iloc[-1] < -5
    assert m.metrics()["log_loss"] == pytest.approx(-m.llf / m.nobs)


def test_residuals_keep_the_index_and_list_their_kinds(data):
    gappy = data.set_axis(data.index + 100).assign(age=lambda d: d["age"].where(d.index > 104))
    m = ordreg.fit(WARM, gappy)
    assert m.residuals().index.equals(gappy.index[5:])
    with pytest.raises(ordreg.OrdregError, match="'surrogate', 'probability', 'generalized'"):
        m.residuals("pearson")


def test_metrics_match_rms():
    ours = ordreg.fit("rating ~ temp + contact", ordreg.datasets.load("wine")).metrics()
    for name in ("somers_d", "c_index", "nagelkerke_r2"):
        assert ours[name] == pytest.approx(reference("multinomial")["wine"][name], abs=1e-7)


def test_relative_accuracy_on_the_survey(survey):
    ours = ordreg.fit("warm ~ male + white + age + ed", survey).metrics()
    assert round(ours["relative_accuracy"], 3) == 1.105


def test_metrics_on_new_rows_match_scikit_learn_and_scipy(data):
    m, new = ordreg.fit(WARM, data[:1000], link="probit"), data[1000:]
    ours, p = m.metrics(new), m.predict(new).to_numpy()
    y, latent = pd.Categorical(new["warm"], m.levels).codes, m.predict(new, "linpred")
    null = data["warm"][:1000].value_counts(normalize=True)[new["warm"]]
    expected = {
        "nobs": 500,
        "accuracy": sk.accuracy_score(y, p.argmax(axis=1)),
        "log_loss": sk.log_loss(y, p),
        "rps": np.mean([sk.brier_score_loss(y <= j, p[:, : j + 1].sum(axis=1)) for j in range(3)]),
        "brier": sum(sk.brier_score_loss(y == j, p[:, j]) for j in range(4)),
        "mean_absolute_error": sk.mean_absolute_error(y, m.predict(new, "median").cat.codes),
        "somers_d": stats.somersd(y, latent.round(10)).statistic,
        "mcfadden_r2": 1 + sk.log_loss(y, p) / np.log(null).mean(),
        "mckelvey_zavoina_r2": latent.var(ddof=0) / (latent.var(ddof=0) + 1),
    }
    assert ours[list(expected)].to_dict() == pytest.approx(expected)


@pytest.mark.parametrize("n_levels", [2, 5, 300])
def test_somers_d_against_all_pairs(n_levels):
    rng = np.random.default_rng(n_levels)
    y, weights = rng.integers(0, n_levels, 400), rng.random(400)
    score = np.round(y / n_levels + rng.normal(size=400), 1)
    pairs, order = np.outer(weights, weights), np.sign(y[:, None] - y)
    expected = (pairs * order * np.sign(score[:, None] - score)).sum() / (pairs * abs(order)).sum()
    assert somers_d(ranks_of(score), y, weights) == pytest.approx(expected)


@pytest.mark.parametrize(
    "options",
    [
        {"offset": "o", "sampling_weights": "w", "scale": "male", "thresholds": "equidistant"},
        {"levels": ["SD", "D", ("A", "SA")], "nonparallel": "age", "freq_weights": "f"},
    ],
)
def test_the_fitted_rows_as_new_data_give_the_same(data, options):
    gappy = data.assign(
        age=data["age"].where(data.index > 4), warm=data["warm"].where(data.index < 1495)
    )
    m = ordreg.fit(WARM, gappy, **options)
    assert_allclose(m.metrics(gappy[::-1]), m.metrics(), rtol=1e-9)
    assert m.metrics()["mcfadden_r2"] == pytest.approx(m.prsquared)


def test_counts_are_repeats(data):
    long = data.loc[data.index.repeat(data["f"])]
    assert_allclose(
        ordreg.fit(WARM, data, freq_weights="f").metrics(), ordreg.fit(WARM, long).metrics()
    )


def test_new_data_are_checked(data):
    m = ordreg.fit(WARM, data)
    assert m.metrics(data.assign(warm=data["warm"].str.lower())).equals(m.metrics(data))
    for new, words in [
        (data.drop(columns="warm"), "need the response"),
        (data.assign(warm="N"), "has not seen"),
        (data.assign(age=np.nan), "no complete row"),
    ]:
        with pytest.raises(ordreg.DataError, match=words):
            m.metrics(new)
