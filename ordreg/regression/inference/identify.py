"""The same fit with another origin and unit for the latent variable."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np
import pandas as pd
from scipy import sparse

from ordreg.core.parameters import ParameterTable
from ordreg.core.result import Result
from ordreg.core.roles import Role
from ordreg.errors import OrdregError, check_choice
from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import CovarianceOperator, DenseCovariance, check_covariance_size
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.effects.predict import row_chunks
from ordreg.regression.maximum_likelihood import CumulativeEstimate
from ordreg.report.document import Document, Facts, Items, number
from ordreg.sampling.few_clusters import BiasReduced

_FIXED = {
    "intercept": "the first threshold at 0, and sigma at 1",
    "unit": "the first two thresholds at 0 and 1",
    "standardized": "the intercept at 0, and the variance of the latent variable at 1",
}
_ROLES = {"Intercept": Role(""), "sigma": Role("", interval="log", test="none")}


@dataclass(frozen=True, eq=False, repr=False)
class Identified(Result):
    """A fit under another identification, with delta-method errors.

        P(Y <= j) = F((tau_j - Intercept - x'beta - w'gamma_j - sigma offset) / (sigma exp(z'zeta)))

    `params` has the slopes, then `Intercept` and `sigma` where they are free, then the thresholds.
    The interval of `sigma` is symmetric in its logarithm.

    Attributes:
        kind: The identification.
        intercept: The latent variable's location where all columns are zero.
        sigma: The factor on the link's error. Under probit it is the residual standard deviation.
    """

    kind: str
    intercept: float
    sigma: float
    _estimate: CumulativeEstimate
    _extras: tuple[str, ...]
    _values: Floats
    _jacobian: Matrix

    @property
    def slopes(self) -> pd.Series:
        """The coefficients that are the same at every cutpoint."""
        return self.params.iloc[self._estimate.family.layout.beta]

    @property
    def thresholds(self) -> pd.Series:
        """The cutpoints, fixed ones included."""
        return self.params.iloc[1 - self._estimate.family.n_levels :]

    @property
    def residual_variance(self) -> float:
        """The variance of the latent error where any scale terms are zero. NaN under cauchit."""
        return self.sigma**2 * self._estimate.family.link.variance

    @property
    def llf(self) -> float:
        """The log-likelihood, which no identification changes."""
        return self._estimate.llf

    @cached_property
    def _parameters(self) -> ParameterTable:
        fitted, m = self._estimate.parameters, self._estimate.family.layout.n_coefficients
        extras = [f"({name})" if name in fitted.names else name for name in self._extras]
        *coefficients, thresholds = fitted.roles.items()
        own = [(_ROLES[name], 1) for name in self._extras]
        own[0] = replace(own[0][0], heading="Latent variable"), 1
        covariance: CovarianceOperator = DenseCovariance(self._variances, self._covariance)
        if isinstance(self._estimate.covariance, BiasReduced):  # it also knows each value's df
            covariance = self._estimate.covariance.mapped(self._jacobian)
        return replace(
            fitted,
            names=[*fitted.names[:m], *extras, *fitted.names[m:]],
            values=self._values,
            covariance=covariance,
            roles=dict([*coefficients, *own, thresholds]),
        )

    def _variances(self) -> Floats:
        return self._estimate.covariance.variances(self._jacobian).clip(0)

    def _covariance(self) -> Floats:
        check_covariance_size(len(self._values))
        return self._estimate.covariance.of(self._jacobian.toarray())

    def _document(self) -> Document:
        estimate, (table, notes) = self._estimate, self._parameters.printed()
        facts = [
            ("Formula", estimate.description.specification.formula.text),
            ("Fixed", _FIXED[self.kind]),
            ("Residual variance", number(self.residual_variance)),
            ("Log-likelihood", f"{self.llf:.2f}"),
        ]
        blocks = (Facts(tuple(facts)), table, Items("Notes", tuple(notes)))
        return Document(estimate.wording.title, blocks)


def identify(estimate: CumulativeEstimate, kind: str) -> Identified:
    estimate.family.require_latent_variable("identify()")
    check_choice("identification", kind, _FIXED)
    params, at = estimate.params, estimate.family.layout
    m, size = at.tau.start, len(params)
    shifts, rescales = kind != "standardized", kind != "intercept"
    extras = tuple(compress(_ROLES, (shifts, rescales)))
    unit, slope = _UNITS[kind](estimate)
    # In the old unit, each value is a parameter or none, less perhaps the first threshold.
    rows = np.arange(size + len(extras))
    own = np.delete(rows, slice(m, m + len(extras)))
    picks = sparse.csr_array((np.ones(size), (own, np.arange(size))), shape=(len(rows), size))
    is_sigma = rescales & (rows == m + len(extras) - 1)
    picks = picks - _outer(shifts * (rows >= m) * ~is_sigma, np.arange(size) == m)
    in_unit = (rows < at.zeta.start) | (rows >= m)
    divisors = np.where(in_unit, unit, 1.0)
    values = (picks @ params + is_sigma) / divisors
    entries = sparse.csr_array(picks - _outer(values * in_unit, slope))
    jacobian = Matrix(len(rows), (), entries, np.ones(size, dtype=bool)).times_rows(1 / divisors)
    intercept = float(values[m]) if shifts else 0.0
    return Identified(kind, intercept, 1 / unit, estimate, extras, values, jacobian)


def _outer(a: np.ndarray, b: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array(1.0 * a[:, None]) @ sparse.csr_array(1.0 * b[None, :])


def _first_gap(estimate: CumulativeEstimate) -> tuple[float, Floats]:
    """The distance between the first two thresholds, and its gradient."""
    if estimate.family.n_levels < 3:
        raise OrdregError("identify('unit') fixes two thresholds, and two levels have only one.")
    slope, m = np.zeros(len(estimate.params)), estimate.family.layout.n_coefficients
    slope[m : m + 2] = -1, 1
    gap = float(estimate.params[m + 1] - estimate.params[m])
    if gap <= 0:
        raise OrdregError(
            "The first two thresholds are out of order where the non-parallel terms are zero, so "
            "their distance is no unit. Centre those terms, as in center(age)."
        )
    return gap, slope


def _latent_deviation(estimate: CumulativeEstimate) -> tuple[float, Floats]:
    """The latent variable's standard deviation over the fitted rows, and its gradient.

    Non-parallel terms give each cutpoint its own latent variable; their variances are averaged.
    """
    model, params, sample = estimate.family, estimate.params, estimate.sample
    link, at, nobs = model.link, model.layout, estimate.description.nobs
    if math.isnan(link.variance):
        raise OrdregError(f"The {link.name} link has no variance. Use 'intercept' or 'unit'.")
    shares = sample.design.weights_or_ones / nobs

    def latent(rows: Rows) -> tuple[Floats, Floats]:
        scale = 1 / model.precision(params, rows)
        location = model.linear_predictor(params, rows).reshape(len(rows), -1)
        return location + link.mean * scale[:, None], scale

    parts = row_chunks(estimate, sample.rows)
    center = sum(shares[part] @ latent(rows)[0] for part, rows in parts)
    variance, half = 0.0, np.zeros(len(params))
    for part, rows in row_chunks(estimate, sample.rows):
        means, scale = latent(rows)
        gaps, error = means - center, shares[part] * link.variance * scale**2
        pulls = gaps * shares[part, None] * (nobs / (nobs - 1) / gaps.shape[1])
        variance += np.vdot(pulls, gaps) + error.sum()
        half[at.beta] += rows.x.transpose_dot(pulls.sum(axis=1))
        half[at.gamma] += rows.w.transpose_dot(pulls).ravel()
        half[at.zeta] += rows.z.transpose_dot(link.mean * scale * pulls.sum(axis=1) + error)
    return math.sqrt(variance), half / math.sqrt(variance)


_UNITS = {
    "intercept": lambda estimate: (1.0, np.zeros(len(estimate.params))),
    "unit": _first_gap,
    "standardized": _latent_deviation,
}
