"""The likelihood of a two-way table whose cells are rectangles of a bivariate normal.

A NaN cell could not have been sampled: each pair's probability is then divided by that of the
other cells. Derivatives are in (rho, row thresholds, column thresholds), so a model that ties or
fixes any of them needs only its own Jacobian.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ordreg.numerics.arrays import Floats, Ints, sum_at
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation
from ordreg.numerics.normal.bivariate import Rectangle, log_cells, log_rectangle, padded


@dataclass(frozen=True)
class TableLikelihood:
    """The rectangles of a table that its likelihood needs. Build one with `of`."""

    shape: tuple[int, int]
    limits: Ints  # (m, 4): each rectangle's positions among the padded thresholds
    counts: Floats  # (m,)
    sampled: int  # the first so many rectangles make up the sampled region; 0 if all is sampled

    @classmethod
    def of(
        cls, counts: Floats, only_x: Floats | None = None, only_y: Floats | None = None
    ) -> "TableLikelihood":
        """From counts (R, C), and from counts (R,) and (C,) of pairs with one value alone.

        Those lone values are for tables without NaN cells.
        """
        rows, columns = counts.shape
        ascertained = bool(np.isnan(counts).any())
        i, j = np.nonzero(counts >= 0 if ascertained else counts > 0)
        limits, weights = [np.column_stack([i, i + 1, j, j + 1])], [counts[i, j]]
        if only_x is not None:
            (k,) = np.nonzero(only_x)
            limits.append(np.column_stack([k, k + 1, 0 * k, 0 * k + columns]))
            weights.append(only_x[k])
        if only_y is not None:
            (k,) = np.nonzero(only_y)
            limits.append(np.column_stack([0 * k, 0 * k + rows, k, k + 1]))
            weights.append(only_y[k])
        sampled = len(i) if ascertained else 0
        return cls((rows, columns), np.concatenate(limits), np.concatenate(weights), sampled)

    def __call__(self, rho: float, cuts_x: Floats, cuts_y: Floats) -> Evaluation:
        """The log-likelihood, its gradient, and the observed information in `.corner`."""
        x, y = padded(cuts_x), padded(cuts_y)
        if not (abs(rho) < 1 and (x[1:] > x[:-1]).all() and (y[1:] > y[:-1]).all()):
            return OUTSIDE
        cells = self._cells(rho, x, y)
        if not np.isfinite(cells.hessian).all():
            return OUTSIDE
        value = float(self.counts @ cells.log_p)
        gradient, hessian = self._totals(self.counts, cells.gradient, cells.hessian)
        if self.sampled:
            n = self.counts.sum()
            log_total, slope, curvature = self._sampled_region(cells)
            value, gradient = value - n * log_total, gradient - n * slope
            hessian -= n * curvature
        return Evaluation(value, gradient, Information.dense(-hessian))

    def _cells(self, rho: float, x: Floats, y: Floats) -> Rectangle:
        a, b, c, d = self.limits.T
        return log_rectangle(x[a], x[b], y[c], y[d], rho)

    def _sampled_region(self, cells: Rectangle) -> tuple[float, Floats, Floats]:
        """The log of its probability, summed over cells since one minus the rest would cancel."""
        log_p, gradient, hessian = (part[: self.sampled] for part in cells)
        log_total = float(np.logaddexp.reduce(log_p))
        second = hessian + gradient[:, :, None] * gradient[:, None, :]
        slope, curvature = self._totals(np.exp(log_p - log_total), gradient, second)
        return log_total, slope, curvature - np.outer(slope, slope)

    def _totals(self, weights: Floats, gradient: Floats, hessian: Floats) -> tuple[Floats, Floats]:
        """Weighted sums of the leading rectangles' derivatives, each at its parameters' places."""
        size = sum(self.shape) - 1
        at = self._places()[: len(weights)]
        first = sum_at(at.ravel(), (weights[:, None] * gradient).ravel(), size)
        pairs = at[:, :, None] * size + at[:, None, :]
        second = sum_at(pairs.ravel(), (weights[:, None, None] * hessian).ravel(), size**2)
        return first, second.reshape(size, size)

    def _places(self) -> Ints:
        """Parameter positions (m, 5). An infinite limit adds zero, so any position serves it."""
        at = np.zeros((len(self.limits), 5), dtype=np.intp)
        at[:, :4] = self.limits
        at[:, 2:4] += self.shape[0] - 1
        return np.minimum(at, sum(self.shape) - 2)


def sampled_probabilities(counts: Floats, rho: float, cuts_x: Floats, cuts_y: Floats) -> Floats:
    """Each cell's probability given that a pair is sampled; NaN where `counts` is NaN."""
    log_p = np.where(np.isnan(counts), np.nan, log_cells(cuts_x, cuts_y, rho))
    with np.errstate(invalid="ignore"):
        return np.exp(log_p - np.logaddexp.reduce(log_p[~np.isnan(counts)]))


def sampled_scores(counts: Floats, rho: float, cuts_x: Floats, cuts_y: Floats) -> Floats:
    """A square root of one sampled pair's expected information: (sampled cells, parameters).

    A model is identified where this, times the model's Jacobian, has full column rank.
    """
    table = TableLikelihood.of(np.where(np.isnan(counts), np.nan, 1.0))
    cells = table._cells(rho, padded(cuts_x), padded(cuts_y))
    p = np.exp(cells.log_p - np.logaddexp.reduce(cells.log_p))
    scores = np.zeros((len(p), sum(table.shape) - 1))
    np.add.at(scores, (np.arange(len(p))[:, None], table._places()), cells.gradient)
    return np.sqrt(p)[:, None] * (scores - p @ scores)


def saturated_llf(counts: Floats) -> float:
    """The log-likelihood with a free probability for each sampled cell."""
    seen = counts[counts > 0]
    return float(seen @ np.log(seen / seen.sum()))


def marginal_thresholds(counts: Floats) -> Floats:
    """Normal quantiles (..., K - 1) of the cumulative shares of counts (..., K)."""
    below = np.cumsum(counts, axis=-1)[..., :-1]
    above = np.cumsum(counts[..., ::-1], axis=-1)[..., -2::-1]
    # From the nearer tail, so that a rare top level keeps its digits.
    return np.sign(above - below) * special.ndtri(np.minimum(below, above) / (below + above)) + 0.0
