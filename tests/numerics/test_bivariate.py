import mpmath
import numpy as np
import pytest
from numpy import inf
from numpy.testing import assert_allclose
from support import finite_differences

from ordreg.numerics.normal import bivariate
from ordreg.numerics.normal.bivariate_tail import log_small_rectangle


def exact(a, b, c, d, rho):
    """Conditioning on X, which neither of the engine's two methods does."""
    with mpmath.workdps(22):
        a, b, c, d, rho = map(mpmath.mpf, (max(a, -14), min(b, 14), c, d, rho))
        s = mpmath.sqrt(1 - rho**2)

        def integrand(x):
            low, high = (c - rho * x) / s, (d - rho * x) / s
            low, high = (low, high) if low < 0 else (-high, -low)
            return mpmath.npdf(x) * (mpmath.ncdf(high) - mpmath.ncdf(low))

        edges = [k / rho + j * s for k in (c, d) if rho for j in (-8, 0, 8)]
        points = [a, *sorted(x for x in [-5, 0, 5, *edges] if a < x < b), b]
        # The quadrature's tolerance is absolute, so small integrands are scaled up.
        size = max(map(integrand, points))
        return float(size * mpmath.quad(lambda x: integrand(x) / size, points))


@pytest.mark.parametrize(
    ("x", "y", "rho"),
    [
        (0, 0, 0.5),
        (0, -1.2, -0.3),
        (1.4, 1.4, 0.6),
        (-2, 0.7, 0),
        (0.3, 0.3001, 0.999999),
        (0.8, -0.8, -0.9999999999),
        (3, -2.5, -0.95),
        (5, 6, 0.2),
    ],
)
def test_cdf_is_within_1e_15_of_mpmath(x, y, rho):
    assert bivariate.cdf(x, y, rho) == pytest.approx(exact(-inf, x, -inf, y, rho), abs=1e-15, rel=0)


@pytest.mark.parametrize(
    "cell",
    [
        (-inf, -5, -inf, -5, 0.1),
        (3, inf, 3, inf, 0.02),
        (4.5, inf, 4.5, inf, 0.8),
        (2.3, inf, 2.3, inf, -0.75),
        (-inf, -0.4, 0.5, inf, 0.99),
        (1, 1.5, -2, -1.5, 0.93),
        (6.5, 7, -inf, inf, 0.4),
        (6, inf, 6, 6.2, 0.99999),
        (0, 1e-5, 1, 1.00001, -0.5),
        (-9, -8, 3, 4, 0.5),
    ],
)
def test_small_cells_keep_nine_digits(cell):
    assert bivariate.rectangle(*cell) == pytest.approx(exact(*cell), rel=1e-9, abs=0)


def test_the_two_methods_agree_everywhere():
    rng = np.random.default_rng(0)
    limits = np.sort(rng.normal(0, 2, (2, 2, 5000)), axis=1)
    limits = np.where(rng.random(limits.shape) < 0.3, [[-inf], [inf]], limits).reshape(4, -1)
    rho = np.tanh(rng.normal(0, 3, 5000))
    quick, integrated = bivariate.rectangle(*limits, rho), log_small_rectangle(*limits, rho)
    assert_allclose(quick, np.exp(integrated), rtol=1e-9)
    assert_allclose(quick, np.exp(integrated), rtol=0, atol=2e-14)


def test_a_cell_beyond_underflow_has_its_log():
    from scipy.special import log_ndtr

    log_p = bivariate.log_rectangle(-inf, -40, 35, inf, 0.0).log_p
    assert log_p == pytest.approx(log_ndtr(-40) + log_ndtr(-35), rel=1e-13)


def test_perfect_correlation_is_a_line():
    from scipy.special import ndtr

    assert_allclose(bivariate.cdf([1, -1], 0.5, 1), ndtr([0.5, -1]))
    assert_allclose(bivariate.cdf([1, -1], 0.5, -1), [ndtr(1) - ndtr(-0.5), 0])


@pytest.mark.parametrize(
    "point", [(-0.3, 0.5, 0.1, 2, 0.6), (3, 4, -5, -4, 0.7), (-inf, 1, 0.3, inf, -0.95)]
)
def test_derivatives(point):
    at = bivariate.log_rectangle(*point)
    for part, below in ((at.gradient, 0), (at.hessian, 1)):
        slopes = finite_differences(lambda p, k=below: bivariate.log_rectangle(*p)[k], point)
        rounding = 1e-9 * np.abs(at[below]).max()  # that of the differences themselves
        assert_allclose(part, slopes, rtol=1e-6, atol=rounding)


def test_a_grid_equals_its_rectangles_and_sums_to_one():
    x, y = bivariate.padded([-3, 0, 1.4]), bivariate.padded([-1, 4])
    cells = np.exp(bivariate.log_cells(x[1:-1], y[1:-1], 0.9))
    assert_allclose(cells, bivariate.rectangle(x[:-1, None], x[1:, None], y[:-1], y[1:], 0.9))
    assert cells.sum() == pytest.approx(1, abs=1e-15)
