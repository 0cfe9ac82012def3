"""The shortcuts on the way to a twin model's maximum change nothing but its cost."""

import numpy as np
import pytest
from scipy import optimize
from twin_support import ace, common_pathway, simulate_families, wide_fit

from ordreg.latent.twins.components import Components
from ordreg.latent.twins.guess import guess_covariances
from ordreg.latent.twins.paths import admissible
from ordreg.latent.twins.pathways import CommonPathway, IndependentPathways
from ordreg.numerics.saddles import climb_together


@pytest.mark.parametrize("kind", [CommonPathway, IndependentPathways])
@pytest.mark.parametrize("letters", ["ACE", "AE", "E"])
def test_pathways_have_the_derivatives_of_any_components(kind, letters):
    paths, random = kind(letters, (True, False, True, False)), np.random.default_rng(0)
    points = random.uniform(0.1, 0.4, (2, paths.size))
    stacked_weights = random.normal(size=(2, len(letters), 4, 4))
    for point, weights in ((points, stacked_weights), (points[1], stacked_weights[1])):
        expected = Components.curvature(paths, point, weights)
        np.testing.assert_allclose(paths.curvature(point, weights), expected, atol=1e-8)
        np.testing.assert_allclose(paths.slopes(point), Components.slopes(paths, point), atol=1e-14)


def test_starts_that_climb_together_each_reach_their_own_maximum():
    """The sum of log(x**2) - x**2 / 2 + cos(y) is highest at x = +-sqrt(2) and y = 2 pi j."""

    def values(points):
        x, y = np.moveaxis(points, -1, 0)
        return np.log(x**2) - x**2 / 2 + np.cos(y)

    def derivatives(points):
        x, y = points.T
        bends = np.column_stack([2 / x**2 + 1, np.cos(y)])
        return np.column_stack([2 / x - x, -np.sin(y)]), bends[..., None] * np.eye(2)

    # The second is near a saddle, and the third's first step overshoots.
    starts = np.array([[1.4, 0.0], [-0.1, 3.25], [1.4, 1.3]])
    ends = climb_together(values, derivatives, starts, 1e-12, 50)
    expected = [[2**0.5, 0], [-(2**0.5), 2 * np.pi], [2**0.5, 0]]
    np.testing.assert_allclose(ends, expected, atol=1e-9)


def test_condensed_rows_have_the_likelihood_of_all():
    wide = simulate_families(600, common_pathway([0.8, 0.7]))
    wide.loc[::3, "y0_2"] = wide.loc[:4, "y1_1"] = np.nan
    wide["n"] = 1 + np.arange(600) % 4
    estimate = wide_fit("y0 + y1 ~ m", wide, continuous=True, freq_weights="n")._estimate
    likelihood, point = estimate.models.likelihood(estimate.spec), estimate.fit.point + 0.02
    assert len(likelihood.rows.condensed.weight) < 200
    (log_p, scores), here = likelihood.scores(point), likelihood.evaluate(point)
    assert here.value == pytest.approx(likelihood.rows.weight @ log_p, rel=1e-13)
    np.testing.assert_allclose(here.gradient, likelihood.rows.weight @ scores, atol=1e-8)


def test_the_guess_is_consistent():
    wide = simulate_families(20_000, common_pathway([0.8, 0.7]), cuts=[None, [1.0]])
    sample = wide_fit("y0 + y1 ~ 1", wide, continuous=["y0"])._estimate.sample
    a, c, e = (path @ path.T for path in common_pathway([0.8, 0.7]).values())
    np.testing.assert_allclose(guess_covariances(sample), [a + c, a / 2 + c, a + c + e], atol=0.03)


def heights_of_all_starts(fit):
    """Every start is climbed here on the likelihood itself, without the quadratic's screening."""
    models, spec = fit._estimate.models, fit._estimate.spec
    likelihood, direct = models.likelihood(spec), models._direct(spec, models._guess)
    starts, means = likelihood.structure.components.starts(admissible(direct)), [0] * len(direct[0])
    return [likelihood.climb(np.append(start, means), 1e-10).value for start in starts]


def test_a_higher_maximum_is_found_from_a_later_start():
    found = 0
    for seed in range(6):
        paths = common_pathway([0.8, 0.7, 0.6, 0.5], (0.5, 0.05, 0.45))
        wide = simulate_families(500, paths, seed)
        fit = wide_fit("y0 + y1 + y2 + y3 ~ 1", wide, continuous=True, structure="independent")
        heights = heights_of_all_starts(fit)
        assert fit._estimate.fit.value > max(heights) - 1e-6
        found += max(heights) > heights[0] + 0.01
    assert found


def test_a_maximum_that_the_first_screening_drops_is_found_by_the_second():
    wide = simulate_families(400, common_pathway([0.8, 0.7, 0.6, 0.5, 0.4], (0.2, 0.1, 0.7)), 169)
    fit = wide_fit("y0 + y1 + y2 + y3 + y4 ~ 1", wide, continuous=True, structure="independent")
    assert fit._estimate.fit.value > max(heights_of_all_starts(fit)) - 1e-6


@pytest.mark.parametrize(
    ("pairs", "seed", "cuts", "model", "letter", "side"),
    [
        (4000, 12, [0.0, 1.0], "ACE", "A", "conf_low"),
        (4000, 86, [0.0, 1.0], "ACE", "C", "conf_high"),
        (4000, 222, [0.0, 1.0], "ACE", "C", "conf_high"),
        (300, 0, None, "ADE", "A", "conf_high"),
    ],
)
def test_profile_limits_by_sex_reach_the_furthest_branch(pairs, seed, cuts, model, letter, side):
    """The likelihood has several ridges here. SciPy holds men's share, from a start on each."""
    wide = simulate_families(pairs, ace(0.4, 0), seed, cuts=[cuts])
    fit = wide_fit(
        "y ~ 1", wide, model, sex="sex", sex_limitation="quantitative", continuous=not cuts
    )
    limit, estimate = fit.components.loc[("M", letter), side], fit._estimate
    likelihood = estimate.models.likelihood(estimate.spec)
    paths = likelihood.structure.components

    def fall(point):
        value, gradient = likelihood.value_and_gradient(point)
        return (estimate.fit.value - value) / pairs, -gradient / pairs

    def excess(point):
        of_men = paths.at(point[: paths.size])[:, 1, 1]
        return of_men[model.index(letter)] / of_men.sum() - limit

    falls, held = [], {"type": "eq", "fun": excess}
    for shares in ([0.2, 0.3, 0.2, 0.01], [0.3, 0.2, 0.01, 0.2], [0.3, 0.5, 0.01, 0.01]):
        start = np.append(np.power(shares, 0.25), estimate.fit.point[4:])
        bounds = [(0, 0.95)] * 4 + [(x - 0.2, x + 0.2) for x in start[4:]]
        end = optimize.minimize(fall, start, jac=True, bounds=bounds, constraints=held, tol=1e-10)
        falls.append(pairs * end.fun if end.success else np.inf)
    assert 2 * min(falls) == pytest.approx(3.841, abs=0.02)
