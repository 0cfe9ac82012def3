"""Twins' covariances by the method of moments, from which the first model of a sample starts.

Each level of an ordinal trait is scored by its latent mean. The covariance of two such scores is a
power series in the latent correlation (Mehler's formula), which is inverted on a grid.
"""

import numpy as np
from numpy.polynomial.hermite_e import hermevander
from scipy import special

from ordreg.latent.margins import level_means, marginal_thresholds
from ordreg.latent.twins.families import N_TWINS
from ordreg.latent.twins.sample import TwinSample
from ordreg.numerics.arrays import Floats
from ordreg.numerics.links import LINKS

_ORDERS = np.arange(1, 13)
# Rare levels say little about a negative correlation, so a guess goes less far that way.
_GRID = np.linspace(-0.7, 0.9, 33)
_TERMS = _GRID ** _ORDERS[:, None] / special.factorial(_ORDERS)[:, None]


def guess_covariances(sample: TwinSample) -> Floats:
    """Those (3, T, T) of MZ twins, of DZ twins and within a person, given the covariates."""
    families, n_traits, starts = sample.families, len(sample.traits), sample.covariates.starts
    if sample.ascertainment is not None:
        return np.multiply.outer([2 / 3, 1 / 2, 1], np.eye(n_traits))
    seen, x = families.seen[:, :N_TWINS], families.x[:, :N_TWINS]
    scores, fitted = np.where(seen, families.y[:, :N_TWINS], 0), np.zeros(seen.shape)
    series = np.tile(_ORDERS == 1, (n_traits, 1)).astype(float)
    for t, size in enumerate(families.sizes):
        if size:
            cuts = marginal_thresholds(families.totals(t)[0] + 1e-9)
            means = level_means(cuts)[0]
            jumps = np.diff(means) * LINKS["probit"].pdf(cuts)
            series[t] = jumps @ hermevander(cuts, len(_ORDERS) - 1)
            scores[..., t] = means[scores[..., t].astype(np.intp)]
        if starts and size:
            fitted[..., t] = x @ starts[t][: x.shape[2]]
        elif starts:
            scores[..., t] -= x @ starts[t]
    weights = families.weight * (families.dz == np.arange(2)[:, None])

    def totals_of(values: Floats) -> Floats:
        flat = values.reshape(len(values), -1)
        products = np.array([flat.T * own @ flat for own in weights])
        products = products.reshape(2, N_TWINS, n_traits, N_TWINS, -1)
        within = (products[:, 0, :, 0] + products[:, 1, :, 1]).sum(axis=0, keepdims=True)
        return np.concatenate([products[:, 0, :, 1] + products[:, 1, :, 0], within])

    counts = np.maximum(totals_of(seen.astype(float)), 1e-9)
    covariances = totals_of(scores * seen) / counts
    sd = np.sqrt(np.where(families.sizes, 1, covariances[2].diagonal()))
    guess = _inverted(covariances / np.outer(sd, sd), series[:, None] * series @ _TERMS)
    if fitted.any():  # the liabilities' correlations include the covariates' part
        explained = totals_of(fitted * seen) / counts
        total_sd = np.sqrt(1 + explained[2].diagonal())
        guess = np.clip(guess * np.outer(total_sd, total_sd) - explained, -0.9, 0.9)
    np.fill_diagonal(guess[2], 1)
    return np.asarray(guess * np.outer(sd, sd))


def _inverted(values: Floats, curves: Floats) -> Floats:
    """The correlations at which curves (T, T, grid) reach values (3, T, T)."""
    rises = np.maximum(np.diff(curves), 1e-12)
    passed = np.clip((values[..., None] - curves[..., :-1]) / rises, 0, 1)
    return np.asarray(_GRID[0] + passed @ np.diff(_GRID))
