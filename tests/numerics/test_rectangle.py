from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import log_ndtr, logsumexp
from support import finite_differences

from ordreg.numerics.normal.rectangle import log_rectangles, plan_rectangles

CUTS = np.array([-np.inf, -1.0, 0.2, 1.5, np.inf])


def random_case(d, n, gaps=0.0):
    rng = np.random.default_rng(d)
    matrix = np.atleast_2d(np.corrcoef(rng.normal(size=(d, 2 * d + 4))))
    codes = np.searchsorted(CUTS, rng.multivariate_normal(np.zeros(d), matrix, n))
    missing, shift = rng.random((n, d)) < gaps, rng.normal(0, 0.2, (n, d))
    lower, upper = CUTS[codes - 1] + shift, CUTS[codes] + shift
    return np.where(missing, -np.inf, lower), np.where(missing, np.inf, upper), matrix


def every_cell(inner, d):
    cuts = np.array([-np.inf, *inner, np.inf])
    codes = np.array(list(product(range(len(inner) + 1), repeat=d)))
    return cuts[codes], cuts[codes + 1]


def one_factor(lower, upper, loadings):
    """The matrix, and log p by a single integral in log space."""
    factor, step = np.linspace(-12, 12, 1201, retstep=True)
    centre, unique = np.outer(loadings, factor), np.sqrt(1 - loadings**2)[:, None]
    a, b = (lower[..., None] - centre) / unique, (upper[..., None] - centre) / unique
    far, near = log_ndtr(np.where(a > 0, [-b, -a], [a, b]))
    terms = (near + np.log(-np.expm1(far - near))).sum(axis=1) + stats.norm.logpdf(factor)
    return np.outer(loadings, loadings) + np.diag(1 - loadings**2), logsumexp(terms, 1, step)


@pytest.mark.parametrize("d", [1, 2, 3, 4, 5, 8, 12])
def test_agrees_with_scipy(d):
    lower, upper, matrix = random_case(d, 3)
    normal = stats.multivariate_normal(np.zeros(d), matrix, seed=1)
    normal.maxpts = 1_000_000 if d <= 4 else 100_000  # SciPy integrates by random points
    normal.abseps = normal.releps = 1e-12
    expected = [normal.cdf(b, lower_limit=a) for a, b in zip(lower, upper, strict=True)]
    ours = np.exp(log_rectangles(lower, upper, matrix, 0).log_p)
    assert_allclose(ours, expected, rtol=2e-5 if d <= 4 else 2e-3)


@pytest.mark.parametrize(
    ("d", "error"), [(1, 1e-14), (2, 1e-14), (3, 1e-12), (4, 1e-12), (6, 2e-5)]
)
def test_all_patterns_sum_to_one(d, error):
    cells = log_rectangles(*every_cell([-0.5, 0.8], d), random_case(d, 1)[2], 0)
    assert abs(np.exp(cells.log_p).sum() - 1) < error


@pytest.mark.parametrize("d", [3, 4])
@pytest.mark.parametrize("loading", [0.5, 0.9, 0.995])
@pytest.mark.parametrize("inner", [[-0.5, 0.8], [3.0]])
def test_every_cell_has_relative_accuracy(d, loading, inner):
    lower, upper = every_cell(inner, d)
    matrix, expected = one_factor(lower, upper, loading * np.array([1, 0.99, -0.9, 0.95])[:d])
    error = np.abs(log_rectangles(lower, upper, matrix, 0).log_p - expected)
    assert error[expected > np.log(1e-5)].max() < 1e-9
    assert error.max() < 1e-5


@pytest.mark.parametrize("d", [5, 8, 12])
def test_lattice_has_relative_accuracy(d):
    lower, upper, _ = random_case(d, 20, gaps=0.05)
    matrix, expected = one_factor(lower, upper, np.linspace(0.6, 0.95, d))
    assert expected.min() < -20
    assert_allclose(log_rectangles(lower, upper, matrix, 0).log_p, expected, atol=1e-3, rtol=0)


def test_a_probability_too_small_for_a_float_keeps_its_log():
    lower, upper = np.array([[3, -np.inf, 3]]), np.array([[np.inf, -3, np.inf]])
    matrix, expected = one_factor(lower, upper, np.full(3, 0.995))
    cell = log_rectangles(lower, upper, matrix, 2)
    assert expected < -1000
    assert_allclose(cell.log_p, expected, rtol=1e-7)
    assert np.isfinite(cell.hessian).all()


@pytest.mark.parametrize("d", [1, 2, 3, 4, 6])
def test_derivatives_match_finite_differences(d):
    lower, upper, matrix = random_case(d, 12, gaps=0.15)
    plan = plan_rectangles(lower, upper, matrix)

    def moved(x, order):
        turn = np.zeros((d, d))
        turn[np.triu_indices(d, 1)] = x[2 * d :]
        limits = lower + x[:d], upper + x[d : 2 * d]
        return log_rectangles(*limits, matrix + turn + turn.T, order, plan=plan, points=61)

    origin = np.zeros(d * (d + 3) // 2)
    cell = moved(origin, 2)
    slopes = finite_differences(lambda x: moved(x, 0).log_p, origin)
    assert_allclose(cell.gradient, slopes, atol=1e-6)
    curvature = finite_differences(lambda x: moved(x, 1).gradient, origin)
    assert_allclose(cell.hessian, curvature, atol=1e-5 if d <= 4 else 1e-3)


def test_derivatives_hold_where_the_corners_cancel():
    lower, upper = np.array([[2.0, -np.inf, 0, 1]]), np.array([[np.inf, -2.0, 1, np.inf]])
    loadings = np.array([0.95, 0.9, 0.8, 0.7])
    cell = log_rectangles(lower, upper, one_factor(lower, upper, loadings)[0], 2)

    def exact(x):
        return one_factor(lower + x[:4], upper + x[4:], loadings)[1]

    assert cell.log_p < np.log(1e-12)
    assert_allclose(cell.gradient[:, :8], finite_differences(exact, np.zeros(8)), atol=1e-4)
    curvature = finite_differences(lambda x: finite_differences(exact, x, 1e-3), np.zeros(8), 1e-3)
    assert_allclose(cell.hessian[:, :8, :8], curvature, atol=1e-3)


def test_an_unbounded_variable_drops_out():
    lower, upper, matrix = random_case(5, 10)
    kept = [0, 2, 4]
    expected = log_rectangles(lower[:, kept], upper[:, kept], matrix[np.ix_(kept, kept)]).log_p
    lower[:, 1::2], upper[:, 1::2] = -np.inf, np.inf
    assert_allclose(log_rectangles(lower, upper, matrix).log_p, expected, rtol=1e-13)


def test_each_row_may_have_its_own_matrix():
    lower, upper, matrix = random_case(4, 2)
    both = log_rectangles(lower, upper, np.array([matrix, np.eye(4)])).log_p
    assert_allclose(both[0], log_rectangles(lower, upper, matrix).log_p[0])
    assert_allclose(both[1], np.log(stats.norm.cdf(upper[1]) - stats.norm.cdf(lower[1])).sum())


def test_the_same_call_gives_the_same_answer():
    case = random_case(7, 5)
    assert_array_equal(log_rectangles(*case).gradient, log_rectangles(*case).gradient)


@pytest.mark.parametrize("d", [3, 6])
def test_impossible_input_has_no_probability(d):
    lower, upper, matrix = random_case(d, 3)
    assert np.isneginf(log_rectangles(lower, upper, 1.9 * np.eye(d) - 0.9).log_p).all()
    lower[0, 0], upper[0, 0] = 1, 0
    lower[1], upper[1] = -np.inf, np.inf
    assert_array_equal(log_rectangles(lower, upper, matrix, 2).log_p[:2], [-np.inf, 0])
