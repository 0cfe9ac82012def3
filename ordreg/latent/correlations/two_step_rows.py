"""Two-step correlations given covariates, for which each row has intervals of its own.

The first step regresses each variable on the covariates, by probit or by least squares. The second
maximises each pair's likelihood in the correlation of the residuals (Muthen 1984). Every influence
comes in two forms, along a first axis: by the observed information, and by the cross-products of
the scores, which estimate it only if the residuals are normal.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ordreg.data.columns import Column
from ordreg.errors import DataError, listing
from ordreg.latent.correlations.two_step import in_fishers_z, solve_each
from ordreg.latent.margins import marginal_thresholds
from ordreg.latent.probit import probit_regression, refuse_collinear
from ordreg.numerics.arrays import Bools, Floats, Ints, sum_at
from ordreg.numerics.interval import interval
from ordreg.numerics.links import LINKS
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.normal.bivariate import corners, log_rectangle, padded, rectangle
from ordreg.numerics.rank import scaled_inverse
from ordreg.numerics.rows import Rows

_PROBIT = LINKS["probit"]
_CORNER_SIGNS = np.array([[1.0, -1.0], [-1.0, 1.0]])


@dataclass(frozen=True, eq=False)
class Margin:
    """One variable's regression on the covariates.

    The parameters are the thresholds and slopes; or the mean, slopes and residual variance. A
    pair's likelihood sees a row through two coordinates: the ends of its interval; or its
    standardised residual and the log of the residual standard deviation.
    """

    is_ordinal: bool
    params: Floats  # (P,)
    seen: Bools  # (n,)
    coordinates: Floats  # (n, 2)
    jacobian: Floats  # (n, 2, P): of the coordinates
    influence: Floats  # (2, n, P)
    expected: Floats  # (n,): the mean of the standardised residual, given the value
    kind: Ints  # (n,): equal for rows with the same covariates and value

    @classmethod
    def of(cls, column: Column, x: Floats, weights: Floats, names: Sequence[str]) -> "Margin":
        seen = ~column.missing()
        refuse_collinear(Matrix.from_array(x[seen]), names, column.name)
        fit = _linear if column.is_numeric else _probit
        values = np.where(seen, column.values, 0)
        params, coordinates, jacobian, scores, observed, expected = fit(
            column, values, x, weights * seen, names
        )
        scores *= seen[:, None]
        products = scores.T * weights @ scores
        # A continuous variable with two values has singular cross-products.
        influence = np.array(
            [scores @ scaled_inverse(matrix)[0] for matrix in (observed, products)]
        )
        kind = np.unique(np.column_stack([values, x]), axis=0, return_inverse=True)[1].ravel()
        is_ordinal = not column.is_numeric
        return cls(is_ordinal, params, seen, coordinates, jacobian, influence, expected, kind)


def _probit(
    column: Column, values: Ints, x: Floats, weights: Floats, names: Sequence[str]
) -> tuple[Floats, ...]:
    n_levels, codes = len(column.labels), values.astype(np.intp)
    slopes, cuts = np.empty(0), marginal_thresholds(sum_at(codes, weights, n_levels))
    if x.shape[1]:
        seen = weights > 0
        rows, whose = Rows.parallel(Matrix.from_array(x[seen])), f"Item {column.name!r}"
        fitted = probit_regression(rows, codes[seen], weights[seen], names, whose)
        slopes, cuts = np.split(fitted, [x.shape[1]])
    sides = codes[:, None] + np.arange(2)
    ends = padded(cuts)[sides] - (x @ slopes)[:, None]
    by_cut = np.eye(n_levels + 1)[:, 1:-1][sides]
    jacobian = np.concatenate([by_cut, np.repeat(-x[:, None], 2, axis=1)], axis=2)
    lower, upper = jacobian[:, 0], jacobian[:, 1]
    p = interval(_PROBIT, ends[:, 0], ends[:, 1])
    scores = p.upper[:, None] * upper - p.lower[:, None] * lower
    observed = (
        scores.T * weights @ scores
        - upper.T * (weights * p.upper_slope) @ upper
        + lower.T * (weights * p.lower_slope) @ lower
    )
    return np.concatenate([cuts, slopes]), ends, jacobian, scores, observed, p.lower - p.upper


def _linear(
    column: Column, values: Floats, x: Floats, weights: Floats, names: Sequence[str]
) -> tuple[Floats, ...]:
    design, origin = np.column_stack([np.ones(len(x)), x]), np.average(values, weights=weights)
    gram = design.T * weights @ design
    slopes = scaled_inverse(gram)[0] @ (design.T @ (weights * (values - origin)))
    residuals = (values - origin - design @ slopes) * (weights > 0)
    variance = np.average(residuals**2, weights=weights)
    if not variance > 1e-12 * np.average((values - origin) ** 2, weights=weights):
        raise DataError(f"The covariates {listing(names)} determine {column.name!r} exactly.")
    slopes[0] += origin
    deviation = np.sqrt(variance)
    z = residuals / deviation
    jacobian = np.zeros((len(z), 2, len(slopes) + 1))
    jacobian[:, 0, :-1], jacobian[:, 0, -1] = -design / deviation, -z / (2 * variance)
    jacobian[:, 1, -1] = 1 / (2 * variance)
    scores = -z[:, None] * jacobian[:, 0] - jacobian[:, 1]
    observed = np.pad(gram / variance, (0, 1))
    observed[-1, -1] = weights.sum() / (2 * variance**2)
    coordinates = np.column_stack([z, np.full(len(z), np.log(deviation))])
    return np.append(slopes, variance), coordinates, jacobian, scores, observed, z


class PairRows(NamedTuple):
    """Rows' log-likelihoods, with derivatives in both variables' coordinates and then rho."""

    log_p: Floats  # (n,)
    gradient: Floats  # (n, 5)
    second: Floats  # (n, 5): of the score in rho


@dataclass(frozen=True, eq=False)
class RowPair:
    """Two margins, of which the first is ordinal if either is, on their distinct common rows."""

    first: Margin
    second: Margin
    rows: Ints  # one of each kind that has both values
    counts: Floats  # their total weights

    @classmethod
    def of(cls, first: Margin, second: Margin, weights: Floats) -> "RowPair":
        both, one, kind = _common_kinds(first, second)
        return cls(first, second, both[one], sum_at(kind, weights[both]))

    def covariance(self) -> tuple[float, Floats] | None:
        """The residuals' covariance and each row's influence (2, n); None if rho is +1 or -1."""
        [z] = solve_each(lambda z, _: self._terms(z[0])[:, None], np.array([self._guess()]))
        if np.isinf(z):
            return None
        value = float(np.tanh(z))
        influence = self._influence(value)
        for margin in (self.first, self.second):
            if not margin.is_ordinal:
                variance = margin.params[-1]
                influence += value * margin.influence[..., -1] / (2 * variance)
                value, influence = value * np.sqrt(variance), influence * np.sqrt(variance)
        return value, influence

    def _guess(self) -> float:
        """The first-order estimate: the regression of the residuals' product on its slope."""
        a, b = self.first.expected[self.rows], self.second.expected[self.rows]
        spreads = (self.counts @ a**2) * (self.counts @ b**2) / self.counts.sum()
        return float(self.counts @ (a * b) / spreads)

    def _terms(self, z: float) -> Floats:
        """The log-likelihood, its slope and its information in z = atanh(rho)."""
        rho = np.tanh(z)
        if self.second.is_ordinal:
            log_p, score, second = _rectangle_in_rho(*self._coordinates(), rho)
        else:
            at = self._derivatives(rho)
            log_p, score, second = at.log_p, at.gradient[:, 4], at.second[:, 4]
        return in_fishers_z(rho, *(self.counts @ part for part in (log_p, score, -second)))

    def _influence(self, rho: float) -> Floats:
        """Each row's influence (2, n) on rho, directly and by way of the first step."""
        at = self._derivatives(rho)
        both, _, kind = _common_kinds(self.first, self.second)
        influence = np.zeros((2, len(self.first.seen)))
        influence[:, both] = at.gradient[kind, 4]
        for form, second in enumerate([at.second, -at.gradient * at.gradient[:, 4:]]):
            total = self.counts[:, None] * second
            for margin, own in ((self.first, total[:, :2]), (self.second, total[:, 2:4])):
                pull = np.tensordot(own, margin.jacobian[self.rows], 2)
                influence[form] += margin.influence[form] @ pull
            influence[form] /= -total[:, 4].sum()
        return influence

    def _coordinates(self) -> tuple[Floats, Floats]:
        return self.first.coordinates[self.rows], self.second.coordinates[self.rows]

    def _derivatives(self, rho: float) -> PairRows:
        a, b = self._coordinates()
        if self.second.is_ordinal:
            at = log_rectangle(a[:, 0], a[:, 1], b[:, 0], b[:, 1], rho)
            return PairRows(at.log_p, at.gradient, at.hessian[:, 4])
        if self.first.is_ordinal:
            return _interval_given_value(a, b[:, 0], rho)
        return _two_values(a[:, 0], b[:, 0], rho)


def _common_kinds(first: Margin, second: Margin) -> tuple[Ints, Ints, Ints]:
    """The rows that have both values; among those, one of each kind, and each one's kind."""
    both = np.flatnonzero(first.seen & second.seen)
    key = first.kind[both] * len(first.seen) + second.kind[both]
    return both, *np.unique(key, return_index=True, return_inverse=True)[1:]


def _rectangle_in_rho(x: Floats, y: Floats, rho: Floats) -> tuple[Floats, Floats, Floats]:
    """log p and two derivatives in rho alone, at a third of the cost of all derivatives."""
    log_p = np.log(rectangle(x[:, 0], x[:, 1], y[:, 0], y[:, 1], rho).clip(1e-300))
    at = corners(x[:, :, None], y[:, None, :], rho)
    mass = np.exp(at.log_density - log_p[:, None, None]) * _CORNER_SIGNS
    score = mass.sum(axis=(1, 2))
    return log_p, score, (mass * at.slope_rho).sum(axis=(1, 2)) - score**2


def _interval_given_value(ends: Floats, z: Floats, rho: float) -> PairRows:
    """Given z, the interval's standardised ends are u = (end - rho z) / sqrt(1 - rho^2)."""
    root, z = np.sqrt((1 - rho) * (1 + rho)), z[:, None]
    p = interval(_PROBIT, *((ends - rho * z) / root).T)
    ends = np.where(np.isfinite(ends), ends, 0.0)
    # Derivatives of p in each u, over p; and of each u in rho.
    first = np.column_stack([-p.lower, p.upper])
    second = np.column_stack([-p.lower_slope, p.upper_slope])
    rate = (rho * ends - z) / root**3
    score = (first * rate).sum(axis=1)
    by_end = first / root
    by_z = -rho * by_end.sum(axis=1)
    pulled = second * rate - score[:, None] * first  # the score's derivative in each u
    gradient = np.column_stack([by_end, by_z - z[:, 0], -np.ones(len(z)), score])
    cross = [
        pulled / root + first * rho / root**3,
        (-rho * pulled / root - first / root**3).sum(axis=1),
        np.zeros(len(z)),
        (pulled * rate + first * (ends / root**3 + 3 * rho * rate / root**2)).sum(axis=1),
    ]
    return PairRows(p.log_p, gradient, np.column_stack(cross))


def _two_values(x: Floats, y: Floats, rho: float) -> PairRows:
    at, variance = corners(x, y, np.asarray(rho)), (1 - rho) * (1 + rho)
    u, v, one = -at.slope_x, -at.slope_y, np.ones(len(x))
    cross = [v - rho * u, 0 * one, u - rho * v, 0 * one]
    cross.append(2 * rho * u * v - u * u - v * v + (1 + rho**2) / variance)
    gradient = np.column_stack([-u, -one, -v, -one, at.slope_rho])
    return PairRows(at.log_density, gradient, np.column_stack(cross) / variance)
