"""The sample statistics and their least-squares fit, apart from any factor syntax."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sem_support import complete, simulated
from support import finite_differences, reference

import ordreg
from ordreg.latent.items import read_items
from ordreg.latent.least_squares import TOLERANCE, Discrepancy, LeastSquaresFit
from ordreg.latent.moment_model import MomentModel, NormalMoments
from ordreg.latent.sample_statistics import sample_statistics
from ordreg.sampling.plan import SamplingPlan

MIXED = ["B1", "N3", "total", "drive"]


def items_of(data, **design):
    return read_items(data, None, None, None, None, SamplingPlan.of(**design))


def in_our_order(names, covariates):
    wanted = ["B1|t1", *(f"N3|t{k}" for k in range(1, 6)), "total~1", "drive~1"]
    wanted += [f"{y}~{x}" for y in MIXED for x in covariates]
    wanted += [f"{a}~~{b}" for i, a in enumerate(MIXED) for b in MIXED[i + 1 :]]
    return [names.index(name) for name in [*wanted, "total~~total", "drive~~drive"]]


@pytest.mark.parametrize("case", ["plain", "conditional"])
def test_statistics_and_their_normal_covariance_are_lavaans(case):
    data, frozen = complete(), reference("sem")["statistics"][case]
    names = ["years", "female"] if case == "conditional" else []
    found = sample_statistics(items_of(data[MIXED]), data[names].to_numpy(), normal=True)
    order = in_our_order(frozen["names"], names)
    signs = np.ones(len(order))
    signs[6:8] = -1  # lavaan lists minus the continuous variables' means
    assert_allclose(found.values, signs * np.array(frozen["values"])[order], atol=2e-6)
    gamma = np.array(frozen["gamma"])[np.ix_(order, order)] * np.outer(signs, signs)
    assert_allclose(found.covariance[0][1] * (len(data) - 1), gamma, atol=2e-5)
    assert_allclose(found.groups[0].normal_variances, found.covariance[0][1].diagonal())


@pytest.mark.parametrize("names", [[], ["years", "female"]])
def test_sandwich_influence_is_the_derivative_in_a_rows_weight(names):
    data = complete().head(400).copy()
    data.iloc[::7, data.columns.get_loc("N3")] = np.nan
    data.iloc[::5, data.columns.get_loc("drive")] = np.nan
    items, x = items_of(data[MIXED]), data[names].to_numpy()
    change = np.random.default_rng(0).normal(size=400)
    up, down = (
        sample_statistics(replace(items, freq_weights=1 + step * change), x).values
        for step in (0.01, -0.01)
    )
    influence = sample_statistics(items, x).groups[0].influence(slice(None), normal=False)
    assert_allclose(influence @ change, (up - down) / 0.02, atol=2e-5)


class EqualCorrelations(MomentModel):
    """Three binary variables: their one correlation, and then their thresholds."""

    levels = (2, 2, 2)

    def moments(self, point):
        covariance = point[0] + (1 - point[0]) * np.eye(3)
        return NormalMoments(
            covariance[None], np.zeros((1, 3)), np.zeros((1, 3, 0)), point[None, 1:]
        )

    def jacobian(self, point):
        parts = (finite_differences(lambda x, k=k: self.moments(x)[k], point) for k in range(4))
        return NormalMoments(*parts)


@pytest.mark.parametrize("design", [{}, {"cluster": "school", "sampling_weights": "w"}])
def test_unweighted_fit_of_one_correlation_is_the_mean_of_the_matrix(design):
    data = simulated([0.7, 0.6, 0.8], 600, cuts=[0.3])[0]
    if design:
        data = data.assign(school=np.arange(600) % 60, w=1 + np.arange(600) % 7)
    statistics = sample_statistics(items_of(data, **design))
    discrepancy = Discrepancy.of(EqualCorrelations(), statistics, "uls")
    minimum = discrepancy.maximize(np.zeros(4), TOLERANCE)
    assert minimum.converged
    fit = LeastSquaresFit(discrepancy, minimum.point)
    matrix = ordreg.correlations(data, **design)
    variance = matrix.cov_params().to_numpy().mean() * (1 if design else 600 / 599)
    assert_allclose([fit.point[0], fit.errors.covariance[0, 0]], [matrix.params.mean(), variance])
    assert fit.test.df == 2
    assert_allclose(fit.errors.variance.df, matrix.df_design)
