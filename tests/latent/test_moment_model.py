"""The moment model, and its likelihood, for a map that is not linear."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, stats
from support import finite_differences

from ordreg.latent.likelihood import FullInformation
from ordreg.latent.moment_model import MomentModel, NormalMoments, Standardized
from ordreg.latent.observations import Observations

SIZE = 6


class Curved(MomentModel):
    """Every moment is a random smooth function of every parameter."""

    def __init__(self, levels, n_continuous, n_groups, n_covariates):
        self.levels, p = levels, len(levels) + n_continuous
        random = np.random.default_rng(0)
        shapes = (p, p), (p,), (p, n_covariates), (sum(levels) - len(levels),)
        self.weights = [0.1 * random.normal(size=(n_groups, *shape, SIZE)) for shape in shapes]
        self.cuts = np.array([k - 0.6 for count in levels for k in range(count - 1)])

    def moments(self, point):
        root, mean, slopes, shifts = (np.sin(weights @ point) for weights in self.weights)
        root = root + np.eye(root.shape[1]) + 0.1
        return NormalMoments(root @ root.swapaxes(1, 2), mean, slopes, self.cuts + shifts)

    def jacobian(self, point):
        moved = [self.moments(point + step) for step in 1e-20j * np.eye(SIZE)]
        return NormalMoments(*(1e20 * np.stack(part, -1).imag for part in zip(*moved, strict=True)))


POINT = np.linspace(-0.6, 0.7, SIZE)


def flat(moments, *last):
    return np.concatenate([part.reshape(-1, *last) for part in moments])


def test_standardizing_has_its_jacobian():
    model = Standardized(Curved((3, 2), 1, 2, 2))
    moments = model.moments(POINT)
    assert_allclose(moments.covariance[:, [0, 1], [0, 1]], 1)
    assert not moments.mean[:, :2].any()
    slopes = finite_differences(lambda at: flat(model.moments(at)), POINT)
    assert_allclose(flat(model.jacobian(POINT), SIZE), slopes, atol=1e-8)


def rows_for(levels, c, n_groups, q, n=40):
    random = np.random.default_rng(1)
    codes = random.integers(-1, np.array(levels, dtype=int), (n, len(levels)))
    values = np.where(random.random((n, c)) < 0.3, np.nan, random.normal(size=(n, c)))
    x, group = random.normal(size=(n, q)), np.sort(np.arange(n) % n_groups)
    return Observations.of_rows(codes, levels, random.random(n), values=values, x=x, group=group)


@pytest.mark.parametrize(
    ("levels", "c", "n_groups", "q"),
    [
        ((), 3, 1, 0),
        ((), 2, 40, 2),
        ((3,), 1, 2, 1),
        ((3, 2), 0, 40, 2),
        ((3, 2), 2, 40, 1),
        ((3, 2, 4), 2, 3, 0),
        ((2, 3, 3, 2, 3, 3), 1, 2, 1),
    ],
)
def test_derivatives_match_finite_differences(levels, c, n_groups, q):
    rows = rows_for(levels, c, n_groups, q)
    likelihood = FullInformation(Curved(levels, c, n_groups, q), rows, effort=0.3)
    if not likelihood.exact:
        likelihood = likelihood.planned(POINT)
    _, gradient, hessian = likelihood.sums(POINT, 2, 31)
    slopes = finite_differences(lambda at: np.r_[*likelihood.sums(at, 1, 31)], POINT)
    assert_allclose(gradient, slopes[0], atol=1e-7)
    assert_allclose(hessian, slopes[1:], atol=1e-6)
    assert_allclose(rows.weight @ likelihood.scores(POINT)[1], likelihood.sums(POINT, 1)[1])


def test_a_row_is_a_density_times_a_conditional_probability():
    model, rows = Curved((3,), 2, 2, 1), rows_for((3,), 2, 2, 1)
    log_p, moments = FullInformation(model, rows).scores(POINT)[0], model.moments(POINT)
    for i in np.flatnonzero(~np.isnan(rows.values).any(axis=1)):
        sigma, mean, slopes, cuts = (part[rows.group[i]] for part in moments)
        mean, limits = mean + slopes @ rows.x[i], np.r_[-9, cuts, 9]
        joint = stats.multivariate_normal(mean, sigma)
        low, high = limits[rows.low[i, 0]], limits[rows.high[i, 0]]
        p = integrate.quad(lambda z, i=i, f=joint: f.pdf([z, *rows.values[i]]), low, high)[0]
        assert log_p[i] == pytest.approx(np.log(p), abs=1e-8)


def test_standardizing_keeps_the_likelihood():
    model, rows = Curved((3, 2), 1, 2, 2), rows_for((3, 2), 1, 2, 2)
    raw, standard = (FullInformation(m, rows).sums(POINT, 2) for m in (model, Standardized(model)))
    for ours, theirs in zip(raw, standard, strict=True):
        assert_allclose(ours, theirs, atol=1e-7)
