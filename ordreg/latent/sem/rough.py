"""Least squares on rough statistics, from which the marginal likelihood starts.

Exact statistics given covariates are slow to find, and need every item to inform every slope, which
the likelihood does not. These treat the covariates as normal, and correct the plain correlations.
"""

from dataclasses import replace

import numpy as np

from ordreg.latent.group_statistics import GroupStatistics
from ordreg.latent.least_squares import Discrepancy, Weights, as_statistics
from ordreg.latent.margins import level_means
from ordreg.latent.moment_model import MomentModel, NormalMoments, standardize
from ordreg.latent.sample_statistics import sample_statistics
from ordreg.latent.sem.sample import SemSample
from ordreg.latent.statistic_layout import StatisticLayout
from ordreg.numerics.arrays import Floats
from ordreg.numerics.rank import scaled_inverse

_LEAST_LEFT = 0.1  # of a variable's variance, once the covariates have had their share


def rough_discrepancy(sample: SemSample, model: MomentModel) -> Discrepancy:
    if not sample.x.shape[1]:
        return Discrepancy.of(model, sample.statistics)
    plain, layout = sample_statistics(sample.items, None, sample.group), sample.layout
    groups, weights, first_slope = [], [], plain.layout.spans["slopes"].start
    for g, own in enumerate(Weights.of(plain, "dwls").groups):
        group, (x_mean, x_covariance) = plain.groups[g], sample.x_moments[g]
        slopes = _slopes(group, plain.layout, sample.x[group.rows])
        covariance = plain.layout.covariance(group.values)
        variances = covariance.diagonal().copy()
        covariance -= slopes @ x_covariance @ slopes.T
        np.fill_diagonal(covariance, covariance.diagonal().clip(_LEAST_LEFT * variances))
        mean = -slopes @ x_mean
        mean[layout.n_ordinal :] += group.values[layout.spans["means"]]
        thresholds = group.values[layout.spans["thresholds"]]
        given_x = NormalMoments(covariance[None], mean[None], slopes[None], thresholds[None])
        values = as_statistics(standardize(given_x, sample.levels)[0], layout)
        of_slopes = group.nobs * np.outer(1 / variances, x_covariance.diagonal()).ravel()
        weights.append(np.insert(own, first_slope, of_slopes))
        groups.append(replace(group, values=values, known=weights[-1] > 0, parts=()))
    return Discrepancy(model, replace(plain, layout=layout, groups=tuple(groups)), Weights(weights))


def _slopes(group: GroupStatistics, layout: StatisticLayout, x: Floats) -> Floats:
    """(variables, covariates), by regressing each value, or the latent mean of its level."""
    slopes = np.zeros((layout.n_variables, x.shape[1]))
    for j, column in enumerate(group.items.columns):
        seen = ~column.missing()
        values, weights = column.values[seen], group.items.weights[seen]
        if not column.is_numeric:
            means, variance = level_means(group.values[layout.margin_places(j)])
            values = means[values] / variance
        # Subtracting the first row makes a constant covariate exactly zero, without rounding.
        centred = x[seen] - x[seen][0]
        centred -= np.average(centred, axis=0, weights=weights)
        weighted = centred.T * weights
        slopes[j] = scaled_inverse(weighted @ centred)[0] @ (weighted @ values)
    return slopes
