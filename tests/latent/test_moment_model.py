"""The moment model, and its likelihood, for a map that is not linear."""

import numpy as np
from numpy.testing import assert_allclose
from support import finite_differences

from ordreg.latent.moment_model import MomentModel, NormalMoments, Standardized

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
