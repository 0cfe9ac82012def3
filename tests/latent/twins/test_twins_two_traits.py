"""Two traits in twins, and the engine that serves both one and two."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, stats
from support import finite_differences, reference
from twin_support import fit, frozen_rows

from ordreg.datasets import simulate_twins
from ordreg.numerics.affine import affine_at
from ordreg.numerics.chi_bar import mixture_pvalue

BOTH = "smoking + drinking ~ 1"


@pytest.mark.parametrize("name", ["ACE", "AE", "bounded_ADE"])
def test_openmx(name):
    """OpenMx integrates to about 1e-3 as it searches, so its optimum is that near."""
    frozen, model = reference("twins")["two_traits"][name], name.split("_")[-1]
    m = fit("y1 + y2 ~ sex", frozen_rows("two", ["y1", "y2", "sex"]), model, bounded="_" in name)
    matrices = np.array([frozen["components"][letter] for letter in model])
    shares = np.diagonal(matrices, axis1=1, axis2=2).T
    assert_allclose(m.components["estimate"], shares.ravel(), atol=1e-3)
    assert_allclose(m.cross_trait["contribution"], matrices[:, 0, 1], atol=1e-3)
    defined = shares.min(axis=0) > 1e-6
    correlations = np.where(defined, matrices[:, 0, 1] / np.sqrt(shares.prod(axis=0)), np.nan)
    assert_allclose(m.cross_trait["estimate"], correlations, atol=1e-3)
    names = ["sex_on_y1", "sex_on_y2", "cut_y1_1", "cut_y1_2", "cut_y2_1"]
    assert_allclose([*m.slopes, *m.thresholds], [frozen["params"][n] for n in names], atol=1e-3)
    assert -2 * m.llf == pytest.approx(frozen["minus2ll"], abs=1e-3)


def engine(m):
    estimates = m._estimate
    return estimates.models.likelihood(estimates.spec), estimates.fit.point


@pytest.mark.parametrize("traits", ["smoking", "smoking + drinking"])
@pytest.mark.parametrize("ascertainment", [None, "single", "complete"])
def test_derivatives(traits, ascertainment):
    rows = simulate_twins(400, 2).assign(x=lambda d: (d.index % 3) - 1)
    rows.loc[rows.index % 7 == 0, "drinking"] = np.nan
    rows = rows[rows.index % 11 > 0]
    options = {}
    if ascertainment:
        rows = rows[(rows["smoking"] > "never").groupby(rows["pair"]).transform("any")]
        options = {"ascertainment": ascertainment, "thresholds": {"smoking": [0.0, 0.8]}}
    model, point = engine(fit(f"{traits} ~ x", rows, "AE", **options))
    point = 0.9 * point
    here = model.evaluate(point)

    def value_and_gradient(at):
        there = model.evaluate(at)
        return np.append(there.value, there.gradient)

    slopes = finite_differences(value_and_gradient, point)
    assert_allclose(here.gradient, slopes[0], rtol=1e-6, atol=1e-5)
    assert_allclose(-here.information.corner, slopes[1:], rtol=1e-5, atol=1e-4)


@pytest.fixture(scope="module")
def twins():
    return simulate_twins(1500, 4)


def test_cross_trait_errors_are_the_delta_method(twins):
    m = fit(BOTH, twins)
    model, point = engine(m)

    def correlations(at):
        matrices = affine_at(model.structure.components.affine, at)
        return matrices[:, 0, 1] / np.sqrt(matrices[:, 0, 0] * matrices[:, 1, 1])

    slopes = finite_differences(correlations, point)
    variances = np.diag(
        slopes @ np.linalg.solve(model.evaluate(point).information.corner, slopes.T)
    )
    cross = m.cross_trait
    assert_allclose(cross["std_error"], np.sqrt(variances), rtol=1e-5)
    assert cross["share"].sum() == pytest.approx(1)
    assert cross["contribution"].sum() == pytest.approx(m.correlations["estimate"].iloc[-1])


def test_simulated_truth_is_recovered():
    m = fit("smoking + drinking ~ sex", simulate_twins(200_000, 1))
    # Age is left out, and joins the shared environment: it is uniform on 48 values.
    age = np.outer([0.015, -0.01], [0.015, -0.01]) * (48**2 - 1) / 12
    truth = [s * np.array([[1, r], [r, 1]]) for s, r in ((0.5, 0.6), (0.2, 0.4), (0.3, 0.2))]
    truth[1] += age
    expected = [t[0, 1] / np.sqrt(t[0, 0] * t[1, 1]) for t in truth]
    assert (abs(m.cross_trait["estimate"] - expected) < 3 * m.cross_trait["std_error"]).all()


def test_swapping_and_reversing_traits(twins):
    m = fit(BOTH, twins)
    other = fit("drinking + smoking ~ 1", twins, levels={"drinking": [1, 0]})
    assert_allclose(other.components.loc["smoking"], m.components.loc["smoking"], atol=1e-6)
    assert_allclose(other.cross_trait["estimate"], -m.cross_trait["estimate"], atol=1e-6)
    assert other.levels == {"drinking": (1, 0), "smoking": ("never", "sometimes", "often")}


def test_comparison_profile_and_plot(twins):
    m = fit(BOTH, twins, "AE")
    table = m.compare()
    assert table["df"].tolist()[1:] == [14, 3, 3, 6]
    assert table.loc["AE", "llf"] == m.llf
    assert (table["statistic"].iloc[1:] > 0).all()
    assert m.threshold_test().df == 9
    assert_allclose(m.conf_int(method="profile"), m.conf_int(), atol=0.006)
    assert [text.get_text() for text in m.plot().get_legend().get_texts()] == list(m.levels)


def test_a_correlation_of_a_negative_component_is_nan_with_the_reason(twins):
    m = fit(BOTH, twins, "ADE")
    assert m.cross_trait.loc["D", ["estimate", "std_error", "conf_low"]].isna().all()
    assert "D is not positive for smoking" in m.cross_trait.loc["D", "note"]
    assert "D is not positive" in repr(m)
    assert np.isfinite(m.cross_trait["contribution"]).all()


def test_bounded_fit_of_rank_one_is_the_maximum_over_cholesky_factors():
    rows = simulate_twins(800, 0, cross_trait=(0.3, 1, 0.2), c=0.3, a=0.3)
    m = fit("smoking + drinking ~ 1", rows.assign(smoking=rows["smoking"] > "never"), bounded=True)
    assert m.boundary
    assert abs(m.cross_trait["estimate"]).max() == 1
    model, point = engine(m)

    def loss(x):
        def natural(x):
            squares = [[a * a, a * b, b * b + c * c] for a, b, c in x[:6].reshape(2, 3)]
            return np.concatenate([*squares, x[6:]])

        here = model.evaluate(natural(x))
        if not np.isfinite(here.value):
            return 1e9, 0 * x
        return -here.value, -here.gradient @ finite_differences(natural, x)

    best = optimize.minimize(loss, [0.5, 0.1, 0.5, 0.5, 0.1, 0.4, *point[6:]], jac=True)
    assert m.llf == pytest.approx(-best.fun, abs=1e-5)


def test_identical_traits_are_a_boundary(twins):
    m = fit("drinking + again ~ 1", twins.assign(again=twins["drinking"]))
    assert m.boundary
    assert "singular" in repr(m)
    assert m.components["std_error"].isna().all()


@pytest.mark.parametrize("statistic", [1.0, 8.0])
def test_mixture_weights(statistic):
    tails = np.append(0, stats.chi2.sf(statistic, np.arange(1, 7)))
    assert mixture_pvalue(statistic, 2, np.eye(2)) == pytest.approx(tails[1:3] @ [0.5, 0.25])
    # With this covariance the cone is circular, and takes a share (1 - cos 45 deg) / 2 of space.
    inside = (1 - 0.5**0.5) / 2
    weights = np.array([inside, 0.5 - inside, 0.5 - inside, inside])
    circular = np.diag([1, 0.5, 1])
    assert mixture_pvalue(statistic, 3, circular) == pytest.approx(tails[:4] @ weights, rel=0.03)
    two = mixture_pvalue(statistic, 6, np.kron(np.eye(2), circular))
    assert two == pytest.approx(tails @ np.convolve(weights, weights), rel=0.03)
