"""The cumulative likelihood's derivatives, against finite differences."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from support import LINKS, finite_differences

from ordreg.numerics.links import get_link
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.solve import fit_rows

SHAPES = {
    "parallel": {},
    "sparse": {"wide": True},
    "nonparallel": {"n_nonparallel": 2},
    "scale": {"n_scale": 2},
    "scale without offset": {"n_scale": 2, "offset": False},
    "everything": {"n_nonparallel": 2, "n_scale": 1, "wide": True, "offset": False},
    "equidistant": {"thresholds": "equidistant", "n_nonparallel": 1, "n_scale": 1},
    "symmetric": {"thresholds": "symmetric", "n_levels": 6},
    "two levels": {"n_levels": 2},
    "many levels": {"n_levels": 50},
}


def simulated(
    link, n_levels=5, n_nonparallel=0, n_scale=0, wide=False, offset=True, thresholds="flexible"
):
    rng, n = np.random.default_rng(1), 400
    x, w, z = (
        Matrix.from_array(rng.normal(1, 2, (n, width))) for width in (2, n_nonparallel, n_scale)
    )
    if wide:
        factor = Matrix.from_entries(rng.integers(9, size=(n, 1)), rng.normal(size=(n, 1)), 9)
        x = Matrix.side_by_side([factor, x])
    rows = Rows(x, w, z, rng.normal(1, 0.2, n) if offset else None)
    model = Cumulative.of(get_link(link), n_levels, rows, thresholds)
    y, weights = rng.permutation(n) % n_levels, rng.uniform(0.5, 2, n)
    likelihood = Likelihood.of(Coordinates.of(model, rows), rows, y, weights)
    point = likelihood.marginal_start()
    point[: likelihood.coordinates.layout.tau.start] += 0.02 * rng.normal(
        size=likelihood.coordinates.layout.tau.start
    )
    return likelihood, point, rows, y, weights


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize("shape", SHAPES)
def test_gradient_and_information(link, shape):
    likelihood, point, *_ = simulated(link, **SHAPES[shape])
    here = likelihood.evaluate(point)
    slope = finite_differences(lambda p: likelihood.evaluate(p).value, point, 1e-6)
    curvature = finite_differences(lambda p: likelihood.evaluate(p).gradient, point, 1e-6)
    assert_allclose(here.gradient, slope, rtol=1e-6, atol=1e-5)
    assert_allclose(here.information.toarray(), -curvature, rtol=1e-6, atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
def test_natural_scale_is_the_same_model(shape):
    likelihood, point, rows, y, weights = simulated("cloglog", **SHAPES[shape])
    coordinates, model = likelihood.coordinates, likelihood.family
    params = coordinates.natural(point)
    here = likelihood.evaluate(point)
    jacobian = coordinates.directions(point, np.eye(len(point)))
    assert_allclose(coordinates.point(params), point, atol=1e-12)
    assert_allclose(jacobian, finite_differences(coordinates.natural, point), atol=1e-8)
    assert_allclose(weights @ model.observed(params, rows, y).log_p, here.value)
    assert_allclose(model.scores(params, rows, y).transpose_dot(weights) @ jacobian, here.gradient)


@pytest.mark.parametrize("shape", SHAPES)
def test_gradient_of_predictions(shape):
    likelihood, point, rows, *_ = simulated("logit", **SHAPES[shape])
    model, params = likelihood.family, likelihood.coordinates.natural(point)
    params[model.layout.gamma] *= 60  # so that curves cross
    cuts = np.tile(np.arange(model.n_levels - 1), (len(rows), 1))
    weights = np.random.default_rng(2).normal(size=cuts.shape)
    expected = finite_differences(
        lambda p: (model.cumulative(p, rows) * weights).sum(axis=1), params, 1e-7
    )
    assert_allclose(model.gradient(params, rows, cuts, weights).toarray(), expected, atol=1e-7)


@pytest.mark.parametrize("shape", SHAPES)
def test_solution_is_a_maximum_with_the_inverse_information(shape):
    likelihood, _, rows, y, weights = simulated("probit", **SHAPES[shape])
    solution = fit_rows(likelihood.coordinates, rows, y, weights)
    there = likelihood.evaluate(solution.point)
    jacobian = likelihood.coordinates.directions(solution.point, np.eye(len(solution.point)))
    expected = jacobian @ np.linalg.inv(there.information.toarray()) @ jacobian.T
    assert_allclose(there.gradient, 0, atol=1e-9)
    assert_allclose(solution.covariance().toarray(), expected, rtol=1e-6, atol=1e-10)
