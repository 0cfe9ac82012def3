"""Links and tail probabilities, against finite differences and mpmath."""

import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import LINKS

from ordreg.numerics.interval import interval, level_probabilities
from ordreg.numerics.links import get_link

# Each distribution function, with its complement written so that mpmath loses nothing.
EXACT = {
    "logit": (lambda z: 1 / (1 + mp.exp(-z)), lambda z: 1 / (1 + mp.exp(z))),
    "probit": (mp.ncdf, lambda z: mp.ncdf(-z)),
    "cloglog": (lambda z: -mp.expm1(-mp.exp(z)), lambda z: mp.exp(-mp.exp(z))),
    "loglog": (lambda z: mp.exp(-mp.exp(-z)), lambda z: -mp.expm1(-mp.exp(-z))),
    "cauchit": (lambda z: mp.atan2(1, -z) / mp.pi, lambda z: mp.atan2(1, z) / mp.pi),
}


def exact_probability(name, lower, upper):
    cdf, sf = EXACT[name]
    if lower == -np.inf or upper == np.inf:
        return cdf(mp.mpf(upper)) if lower == -np.inf else sf(mp.mpf(lower))
    lower, upper = mp.mpf(lower), mp.mpf(upper)
    return sf(lower) - sf(upper) if lower > 0 else cdf(upper) - cdf(lower)


@pytest.mark.parametrize("name", LINKS)
def test_forms_agree_with_finite_differences(name):
    link, z, h = get_link(name), np.linspace(-2.5, 2.5, 21), 1e-6
    cdf, pdf, slope = link.terms(z)
    assert_allclose(pdf, (link.cdf(z + h) - link.cdf(z - h)) / (2 * h), atol=1e-9)
    assert_allclose(slope, (link.pdf(z + h) - link.pdf(z - h)) / (2 * h), atol=1e-9)
    assert_allclose(link.tail(z), [np.log(cdf), pdf / cdf, slope / pdf], rtol=1e-9, atol=1e-14)
    assert_allclose([link.cdf(z), link.sf(z)], [cdf, 1 - cdf], atol=1e-15)
    assert_allclose(link.ppf(link.cdf(z)), z, atol=1e-10)


@pytest.mark.parametrize("name", LINKS)
def test_long_arrays_get_the_terms_of_short_ones(name):
    z = np.random.default_rng(0).uniform(-11, 11, 20_000)
    z[:7] = [-np.inf, np.inf, np.nan, -9.0, 9.0, 1e300, 0.0]
    link = get_link(name)
    with np.errstate(all="ignore"):
        in_pieces = np.hstack([link.terms(piece) for piece in np.split(z, 200)])
        assert_allclose(link.terms(z), in_pieces, rtol=0, atol=5e-16)


@pytest.mark.parametrize("name", LINKS)
@mp.workdps(60)
def test_log_probability_and_gradient_far_into_both_tails(name):
    far = 1000.0 if "loglog" not in name else 30.0
    starts = [-far, -25.0, -9.0, -5.0, -0.3, 4.0, 8.0, 25.0, far]
    pairs = [pair for z in starts for pair in ((z, z + 0.7), (-np.inf, z), (z, np.inf))]
    got = interval(get_link(name), *np.array(pairs).T)
    for i, (lower, upper) in enumerate(pairs):
        expected = float(mp.log(exact_probability(name, lower, upper)))
        assert got.log_p[i] == pytest.approx(expected, rel=1e-10, abs=1e-15)
        if upper < np.inf:
            slope = mp.diff(lambda u, a=lower: mp.log(exact_probability(name, a, u)), upper)
            assert got.upper[i] == pytest.approx(float(slope), rel=1e-9, abs=1e-15)
    assert np.isfinite(got).all()


@pytest.mark.parametrize("name", LINKS)
@mp.workdps(60)
def test_predicted_probabilities_keep_their_digits(name):
    cuts = [-30.0, -20.0, -6.0, 0.0, 6.0, 20.0, 30.0]
    edges = zip([-np.inf, *cuts], [*cuts, np.inf], strict=True)
    expected = [float(exact_probability(name, *edge)) for edge in edges]
    assert_allclose(level_probabilities(get_link(name), np.array(cuts)), expected, rtol=1e-12)
