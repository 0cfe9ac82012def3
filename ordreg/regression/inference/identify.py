"""The same fit with another origin and unit for the latent variable."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from ordreg.core.result import Parameters
from ordreg.errors import OrdregError, check_choice
from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import check_covariance_size
from ordreg.numerics.matrix import Matrix
from ordreg.regression.effects.predict import row_chunks
from ordreg.regression.estimate import Estimate
from ordreg.regression.families.base import Rows
from ordreg.regression.inference.summary import parameter_table
from ordreg.regression.maximum_likelihood import CumulativeEstimate, as_cumulative
from ordreg.report.document import Document, Facts, Items, number
from ordreg.report.estimates import critical_value, estimate_table

_FIXED = {
    "intercept": "the first threshold at 0, and sigma at 1",
    "unit": "the first two thresholds at 0 and 1",
    "standardized": "the intercept at 0, and the variance of the latent variable at 1",
}


@dataclass(frozen=True, eq=False, repr=False)
class Identified(Parameters):
    """A fit under another identification, with delta-method errors.

        P(Y <= j) = F((tau_j - Intercept - x'beta - w'gamma_j - sigma offset) / (sigma exp(z'zeta)))

    `params` has the slopes, then `Intercept` and `sigma` where they are free, then the thresholds.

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

    def cov_params(self) -> pd.DataFrame:
        """The covariance matrix of `params`."""
        check_covariance_size(len(self._values))
        matrix = self._estimate.covariance.of(self._jacobian.toarray())
        return pd.DataFrame(matrix, self._names, self._names)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A table of estimates. The interval of `sigma` is symmetric in its logarithm."""
        table = estimate_table(self._values, self._errors, self._names, alpha)
        if self.kind != "intercept":
            at = -self._estimate.family.n_levels
            factor = math.exp(critical_value(alpha) * self._errors[at] / self.sigma)
            table.iloc[at, 2:] = math.nan, math.nan, self.sigma / factor, self.sigma * factor
        return table

    @cached_property
    def _errors(self) -> Floats:
        return np.sqrt(self._estimate.covariance.variances(self._jacobian).clip(0))

    @property
    def _names(self) -> list[str]:
        names, m = self._estimate.names, self._estimate.family.layout.tau.start
        extras = (f"({name})" if name in names else name for name in self._extras)
        return [*names[:m], *extras, *names[m:]]

    def _document(self) -> Document:
        estimate, frame = self._estimate, self.tidy()
        *sections, (heading, cuts) = estimate.sections.items()
        start = cuts.start + len(self._extras)
        sections += [
            ("Latent variable", slice(cuts.start, start)),
            (heading, slice(start, len(frame))),
        ]
        table, shortened = parameter_table(dict(sections), estimate.terms, frame.iloc.__getitem__)
        facts = [
            ("Formula", estimate.description.specification.formula.text),
            ("Fixed", _FIXED[self.kind]),
            ("Residual variance", number(self.residual_variance)),
            ("Log-likelihood", f"{self.llf:.2f}"),
        ]
        notes = Items("Notes", ("tidy() lists every parameter.",) * shortened)
        return Document(estimate.title, (Facts(tuple(facts)), table, notes))


def identify(estimate: Estimate, kind: str) -> Identified:
    check_choice("identification", kind, _FIXED)
    estimate = as_cumulative(estimate, "identify()")
    params, at = estimate.params, estimate.family.layout
    m, size = at.tau.start, len(params)
    shifts, rescales = kind != "standardized", kind != "intercept"
    extras = ("Intercept",) * shifts + ("sigma",) * rescales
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
    slope, m = np.zeros(len(estimate.params)), estimate.family.layout.tau.start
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
    weights = sample.weighting.weights
    shares = (np.ones(len(sample.y)) if weights is None else weights) / nobs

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
