"""Reduced-bias estimates."""

import itertools

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from support import LINKS, finite_differences, reference

import ordreg

WINE = ordreg.datasets.load("wine")


@pytest.mark.parametrize("link", reference("firth"))
def test_two_levels_equal_brglm2(link):
    data = WINE.assign(top=WINE.rating == 5, n=1 + WINE.judge % 3, shift=WINE.bottle / 10)
    # brglm2 models P(top), so its complementary log-log is the log-log of P(not top).
    options = {"link": link.replace("cloglog", "loglog"), "freq_weights": "n", "offset": "shift"}
    with pytest.raises(ordreg.SeparationError, match=r"temp.*method='firth'"):
        ordreg.fit("top ~ temp + contact + judge", data, **options)
    m = ordreg.fit("top ~ temp + contact + judge", data, method="firth", **options)
    expected = reference("firth")[link]
    assert_allclose(m.params, np.roll(expected["params"], -1) * [1, 1, 1, -1], atol=1e-7)
    assert_allclose(m.bse, np.roll(expected["bse"], -1), rtol=1e-7)


def test_one_sample_adds_a_half_to_the_outer_counts():
    counts = np.array([3, 1, 6, 2, 1])
    m = ordreg.fit("y ~ 1", {"y": range(5), "n": counts}, freq_weights="n", method="firth")
    shares = np.cumsum(counts + np.array([0.5, 0, 0, 0, 0.5])) / (counts.sum() + 1)
    assert_allclose(m.thresholds, special.logit(shares[:-1]), atol=1e-9)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("options", [{}, {"nonparallel": "temp"}, {"thresholds": "equidistant"}])
def test_estimates_solve_firths_equations(link, options):
    """Firth's general adjustment, from numerical derivatives of the probabilities alone."""
    estimate = ordreg.fit(
        "rating ~ temp + contact", WINE, link=link, method="firth", **options
    )._estimate
    sample, solution = estimate.sample, estimate.solution

    def probabilities(point):
        return estimate.family.probabilities(solution.coordinates.natural(point), sample.rows)

    p, first = probabilities(solution.point), finite_differences(probabilities, solution.point)
    second = finite_differences(
        lambda x: finite_differences(probabilities, x, 1e-4), solution.point, 1e-4
    )
    covariance = np.linalg.inv(np.einsum("ika,ikb,ik->ab", first, first, 1 / p))
    counts = np.eye(5)[sample.y] + 0.5 * np.einsum("ikab,ab->ik", second, covariance)
    assert_allclose(np.einsum("ik,ika->a", counts / p, first), 0, atol=1e-5)


@pytest.mark.parametrize("link", LINKS)
def test_finite_for_every_table_of_two_small_groups(link):
    for first, second in itertools.combinations_with_replacement(
        [(3, 0, 0), (0, 0, 3), (2, 1, 0), (0, 1, 2), (1, 1, 1)], 2
    ):
        table = pd.DataFrame(
            {"y": [1, 2, 3] * 2, "g": [0, 0, 0, 1, 1, 1], "n": first + second}
        ).query("n > 0")
        if table.y.nunique() > 1:
            m = ordreg.fit("y ~ g", table, freq_weights="n", link=link, method="firth")
            assert np.abs(m.params).max() < 20 and np.isfinite(m.bse).all()


@pytest.mark.parametrize("link", LINKS)
def test_finite_under_complete_separation_by_a_number(link):
    x = np.random.default_rng(0).normal(size=60)
    m = ordreg.fit("y ~ x", {"x": x, "y": np.digitize(x, [-0.5, 0.5])}, link=link, method="firth")
    assert 0 < m.params["x"] < 1e4 and np.isfinite(m.bse).all()


def test_tests_are_wald_and_say_so():
    small, big = (
        ordreg.fit(f, WINE, method="firth") for f in ("rating ~ temp", "rating ~ temp + contact")
    )
    table = ordreg.compare(small, big)
    assert table["test"].iloc[1] == big.anova()["test"].iloc[0] == "Wald (reduced-bias estimates)"
    assert_allclose(table["statistic"].iloc[1], big.tvalues["contact[T.yes]"] ** 2)
    assert "reduced bias" in str(big)


@pytest.mark.parametrize(
    "options", [{"cluster": "judge"}, {"scale": "temp"}, {"sampling_weights": "judge"}]
)
def test_refusals(options):
    with pytest.raises(ordreg.OrdregError, match="does not combine"):
        ordreg.fit("rating ~ temp", WINE, method="firth", **options)


def long_tailed(seed, n, levels):
    rng = np.random.default_rng(seed)
    x = rng.standard_cauchy(n)
    return pd.DataFrame(
        {"x": x, "y": pd.qcut(0.3 * x + rng.logistic(size=n), levels, labels=False)}
    )


@pytest.mark.parametrize("seed", range(8))
def test_a_binary_logit_has_the_highest_penalised_likelihood(seed):
    data = long_tailed(seed, 60, 2)
    design, sign = np.column_stack([data.x, -np.ones(60)]), 2 * data.y.to_numpy() - 1

    def penalised(params):
        eta = design @ params
        information = design.T * special.expit(eta) * special.expit(-eta) @ design
        return special.log_expit(sign * eta).sum() + np.linalg.slogdet(information)[1] / 2

    grid = itertools.product(np.geomspace(1e-4, 2, 80), np.linspace(-1, 1, 11))
    m = ordreg.fit("y ~ x", data, method="firth")
    assert penalised(m.params.to_numpy()) >= max(map(penalised, grid))


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("seed", [1, 41])
def test_a_far_value_does_not_hold_the_slope_at_zero(link, seed):
    data = long_tailed(seed, 150 if seed == 1 else 300, 4)
    plain = ordreg.fit("y ~ x", data, link=link)
    m = ordreg.fit("y ~ x", data, link=link, method="firth")
    assert abs(m.params["x"] - plain.params["x"]) < plain.bse["x"]


def test_finite_where_a_predictor_separates_long_data():
    x = np.random.default_rng(1).normal(size=2_000)
    data = pd.DataFrame({"x": x, "y": pd.qcut(x, 4, labels=False)})
    m = ordreg.fit("y ~ x", data, method="firth")
    assert_allclose(m.thresholds / m.params["x"], np.quantile(x, [0.25, 0.5, 0.75]), atol=0.01)


def test_a_cauchit_fit_starts_from_the_highest_maximum():
    rng = np.random.default_rng(0)
    x = rng.normal(size=200)
    data = pd.DataFrame({"x": x, "y": pd.qcut(x + rng.logistic(size=200), 4, labels=False)})
    data.loc[0, ["x", "y"]] = -100.5, 3
    plain = ordreg.fit("y ~ x", data, link="cauchit")
    m = ordreg.fit("y ~ x", data, link="cauchit", method="firth")
    assert abs(m.params["x"] - plain.params["x"]) < plain.bse["x"] / 2


@pytest.mark.parametrize(
    ("link", "seed", "slope"),
    [("probit", 3, 7.124134), ("loglog", 7, 7.552863), ("loglog", 8, 4.465853)],
)
def test_a_far_solution_with_a_slight_lead_is_passed_over(link, seed, slope):
    """The slopes are those of R's brglm2, with type = "AS_mean"."""
    x = np.random.default_rng(seed).normal(size=40)
    data = pd.DataFrame({"x": x, "y": pd.qcut(x, 2, labels=False)})
    m = ordreg.fit("y ~ x", data, link=link, method="firth")
    assert m.params["x"] == pytest.approx(slope, rel=1e-5)
