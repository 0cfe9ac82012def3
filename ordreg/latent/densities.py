"""The density of rows' continuous values, and the ordinal variables' distribution given those.

With K the inverse covariance of a row's observed continuous variables (zero elsewhere), r their
residuals and A = (I - Sigma K)[ordinal], the ordinal variables have the mean mu + Sigma K r and the
covariance A Sigma A'. All derivatives follow from dK = -K dSigma K and dA = -A dSigma K.

A block is a run of rows with one group and the same gaps. Its rows share K and A.
"""

import math

import numpy as np

from ordreg.latent.jacobians import Jacobians, cross_products, of_rows, run_starts, trace_form
from ordreg.numerics.arrays import Floats, Ints


class Densities:
    """Some rows with d ordinal and c continuous variables, at one point.

    Attributes:
        log_density: (n,), of the continuous values.
        centre: (n, d), the ordinal variables' conditional means.
        covariance: (n, d, d), their conditional covariances.
    """

    def __init__(self, values: Floats, mean: Floats, covariances: Floats, group: Ints) -> None:
        p, c = covariances.shape[1], values.shape[1]
        d, seen = p - c, ~np.isnan(values)
        self.group, self.starts = group, run_starts(np.column_stack([group, seen]))
        self.block = self.starts.searchsorted(np.arange(len(group)), "right") - 1
        sigma, observed = of_rows(covariances, group[self.starts]), seen[self.starts]
        both = observed[:, :, None] & observed[:, None, :]
        filled = np.where(both, sigma[:, d:, d:], np.eye(c))
        self.precision = np.zeros((len(self.starts), p, p))  # K
        self.precision[:, d:, d:] = np.linalg.inv(filled) * both
        self.unexplained = np.eye(d, p) - sigma[:, :d] @ self.precision  # A

        residual = np.where(seen, values - mean[:, d:], 0)
        self.pull = np.einsum("nij,nj->ni", self._by_row(self.precision[:, :, d:]), residual)
        constant = np.linalg.slogdet(filled)[1] + observed.sum(axis=1) * math.log(2 * math.pi)
        self.log_density = -((residual * self.pull[:, d:]).sum(axis=1) + constant[self.block]) / 2
        explained = np.einsum("ndc,nc->nd", self._by_row(-self.unexplained[:, :, d:]), residual)
        self.centre = mean[:, :d] + explained
        self.covariance = (self.unexplained @ sigma[:, :, :d]).take(self.block, axis=0)

    def _by_row(self, blocks: Floats) -> Floats:
        return of_rows(blocks, self.block)

    def slopes(
        self, weight: Floats, by_centre: Floats, by_covariance: Floats
    ) -> tuple[Floats, Floats]:
        """The total's slopes in each row's means (n, p) and each block's covariance matrix.

        The arguments are the rows' weights, and the weighted slopes of their ordinal parts.
        """
        moved = np.einsum("nd,ndp->np", by_centre, self._by_row(self.unexplained))
        own = weight[:, None] * self.pull
        by_conditional = np.add.reduceat(by_covariance, self.starts)
        by_sigma = (
            cross_products(moved + own / 2, self.pull, self.starts)
            + self.unexplained.swapaxes(1, 2) @ by_conditional @ self.unexplained
            - self._total_precision(weight) / 2
        )
        return moved + own, by_sigma

    def _total_precision(self, weight: Floats) -> Floats:
        return np.add.reduceat(weight, self.starts)[:, None, None] * self.precision

    def tangents(
        self, jacobians: Jacobians, of_mean: Floats, entries: tuple[Ints, Ints]
    ) -> tuple[Floats, Floats]:
        """The slopes in the parameters of `centre`, and of some entries of `covariance`."""
        (n, p), unexplained = self.pull.shape, self._by_row(self.unexplained)
        through_pull = np.einsum("ndi,nj->ndij", unexplained, self.pull).reshape(n, -1, p * p)
        centre = jacobians.covariance.times(through_pull, self.group)
        if len(of_mean) == 1:
            centre += self._by_row(self.unexplained @ of_mean)
        else:
            centre += unexplained @ of_mean
        first, second = (self.unexplained[:, side] for side in entries)
        products = (first[..., None] * second[:, :, None]).reshape(len(first), -1, p * p)
        return centre, self._by_row(jacobians.covariance.times(products, self.group[self.starts]))

    def scores(self, jacobians: Jacobians, of_mean: Floats) -> Floats:
        """The gradient (n, m) of each row's log density."""
        n, p = self.pull.shape
        by_sigma = (self.pull[:, :, None] * self.pull[:, None] - self._by_row(self.precision)) / 2
        through_sigma = jacobians.covariance.times(by_sigma.reshape(n, 1, p * p), self.group)
        return (self.pull[:, None] @ of_mean + through_sigma)[:, 0]

    def hessian(
        self, jacobians: Jacobians, design: Floats, weight: Floats, slopes: tuple[Floats, Floats]
    ) -> Floats:
        """The densities' Hessian, plus the curvature that conditioning gives the ordinal part.

        `design` (n, 1 + q) is a column of ones and the covariates.
        """
        (by_mean, by_sigma), group = slopes, self.group[self.starts]
        sigma, coefficients = jacobians.covariance, jacobians.coefficients
        paired = by_sigma + by_sigma.swapaxes(1, 2) + self._total_precision(weight) / 2
        by_coefficient = cross_products(by_mean, design, self.starts)
        squares = cross_products(weight[:, None] * design, design, self.starts)
        total = (
            trace_form(sigma, self.precision, sigma, paired, group)
            + 2 * trace_form(coefficients, self.precision, sigma, by_coefficient, group)
            + trace_form(coefficients, self.precision, coefficients, squares, group)
        )
        return -(total + total.T) / 2
