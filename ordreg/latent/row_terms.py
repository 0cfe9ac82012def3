"""Some rows' terms in the full-information likelihood, and the chain rule back to the parameters.

A row contributes the density of its observed continuous values, times the probability of its
ordinal answers' box given those values.
"""

from functools import cached_property

import numpy as np

from ordreg.latent.boxes import covariance_entries, log_boxes
from ordreg.latent.densities import Densities
from ordreg.latent.jacobians import Jacobians, cross_products, of_rows, run_starts, sum_by_group
from ordreg.latent.moment_model import NormalMoments
from ordreg.latent.observations import Observations
from ordreg.numerics.arrays import Floats, Ints, sum_at
from ordreg.numerics.normal.rectangle_lattice import Plan


class RowMoments:
    """The distribution of some rows' ordinal variables, given all else in those rows.

    Attributes:
        limits: (n, 2d), the thresholds below and above each answer, less its mean.
        covariance: (n or 1, d, d).
        places: (n, 2d), of the limits among all groups' thresholds, each followed by -inf and inf.
    """

    def __init__(self, data: Observations, rows: slice, moments: NormalMoments) -> None:
        self.group, self.design, self.moments = data.group[rows], data.design[rows], moments
        mean = of_rows(moments.mean, self.group)
        if data.x.shape[1]:
            slopes = of_rows(moments.slopes, self.group)
            mean = mean + np.einsum("npq,nq->np", slopes, data.x[rows])
        self.densities = None
        if data.values.shape[1]:
            self.densities = Densities(data.values[rows], mean, moments.covariance, self.group)
            mean, self.covariance = self.densities.centre, self.densities.covariance
        else:
            self.covariance = of_rows(moments.covariance, self.group)
        n_sets, n_thresholds = moments.thresholds.shape
        padded = np.empty((n_sets, n_thresholds + 2))
        padded[:, :-2], padded[:, -2:] = moments.thresholds, (-np.inf, np.inf)
        self.places = data.places[rows]
        if n_sets > 1:
            self.places = self.places + self.group[:, None] * (n_thresholds + 2)
        self.limits = padded.ravel()[self.places] - np.concatenate([mean, mean], axis=1)


class RowLikelihoods(RowMoments):
    """The rows' log-likelihoods `log_p`, with derivatives up to `order`."""

    def __init__(
        self,
        data: Observations,
        rows: slice,
        moments: NormalMoments,
        jacobians: Jacobians,
        order: int,
        plan: Plan | None,
        points: Ints | None,
    ) -> None:
        super().__init__(data, rows, moments)
        self.jacobians, self.d = jacobians, len(data.levels)
        unit = self.densities is None and jacobians.fixed_variances
        unit = unit and bool((moments.covariance.diagonal(axis1=1, axis2=2) == 1).all())
        self.entries = covariance_entries(self.d, not unit)
        self.boxes = log_boxes(
            self.limits, self.covariance, order, unit_variances=unit, plan=plan, points=points
        )
        self.log_p = self.boxes.log_p
        self._last_slopes: tuple[Floats, tuple[Floats, Floats]] | None = None
        if self.densities is not None:
            self.log_p = self.log_p + self.densities.log_density

    def gradient(self, weight: Floats) -> Floats:
        """The weighted total's, for rows without continuous values."""
        by_coordinate, tangents = weight[:, None] * self.boxes.gradient, self._tangents
        by_threshold = self._by_threshold(by_coordinate[:, : 2 * self.d], self.places, 1)
        jacobian = self.jacobians.thresholds.matrices
        gradient = by_threshold.ravel() @ jacobian.reshape(by_threshold.size, jacobian.shape[2])
        m = tangents.shape[2]
        gradient[:m] += by_coordinate.ravel() @ tangents.reshape(by_coordinate.size, m)
        return gradient

    def moment_slopes(self, weight: Floats) -> NormalMoments:
        """The weighted total's slopes in the moments."""
        by_mean, by_covariance = self._row_slopes(weight)
        covariance, mean, slopes, _ = self.moments
        blocks = self.group if self.densities is None else self.group[self.densities.starts]
        starts = run_starts(self.group) if len(slopes) > 1 else np.zeros(1, dtype=int)
        by_slope = cross_products(by_mean, self.design[:, 1:], starts)
        by_limit = weight[:, None] * self.boxes.gradient[:, : 2 * self.d]
        return NormalMoments(
            sum_by_group(by_covariance, blocks, len(covariance)),
            sum_by_group(by_mean, self.group, len(mean)),
            sum_by_group(by_slope, self.group[starts], len(slopes)),
            self._by_threshold(by_limit, self.places, 1)[..., 0],
        )

    def _row_slopes(self, weight: Floats) -> tuple[Floats, Floats]:
        """Slopes in each row's means, and in the covariance of each row or block."""
        if self._last_slopes is None or self._last_slopes[0] is not weight:
            self._last_slopes = weight, self._find_row_slopes(weight)
        return self._last_slopes[1]

    def _find_row_slopes(self, weight: Floats) -> tuple[Floats, Floats]:
        d, slopes = self.d, weight[:, None] * self.boxes.gradient
        by_centre = -(slopes[:, :d] + slopes[:, d : 2 * d])
        by_covariance = np.zeros((len(slopes), d, d))
        by_covariance[:, *self.entries] = slopes[:, 2 * d :]
        if self.densities is None:
            return by_centre, by_covariance
        return self.densities.slopes(weight, by_centre, by_covariance)

    def _by_threshold(self, values: Floats, places: Ints, width: int) -> Floats:
        """Totals (sets, thresholds, width) by place, without those of infinite limits."""
        n_sets, n_thresholds = self.moments.thresholds.shape
        totals = sum_at(places.ravel(), values.ravel(), n_sets * (n_thresholds + 2) * width)
        return totals.reshape(n_sets, n_thresholds + 2, width)[:, :-2]

    @cached_property
    def _mean_tangents(self) -> Floats:
        """The slopes (n or 1, p, m) of the rows' means."""
        coefficients, p = self.jacobians.coefficients.matrices, self.moments.mean.shape[1]
        if self.design.shape[1] == 1:
            return of_rows(coefficients, self.group)
        flat = self.jacobians.by_covariate.times(self.design[:, None], self.group)
        return flat.reshape(len(flat), p, coefficients.shape[2])

    @cached_property
    def _tangents(self) -> Floats:
        """The slopes (n, coordinates, m) of the boxes' coordinates, with thresholds held."""
        d, (first, second) = self.d, self.entries
        if self.densities is None:
            centre = self._mean_tangents
            covariance = self.jacobians.covariance.matrices
            entries = of_rows(covariance[:, first * d + second], self.group)
        else:
            centre, entries = self.densities.tangents(
                self.jacobians, self._mean_tangents, self.entries
            )
        tangents = np.empty((*self.boxes.gradient.shape, centre.shape[2]))
        tangents[:, :d] = tangents[:, d : 2 * d] = -centre
        tangents[:, 2 * d :] = entries
        return tangents

    def scores(self) -> Floats:
        """Each row's unweighted gradient (n, parameters)."""
        n, width = len(self.group), self.moments.thresholds.shape[1] + 2
        m = self.jacobians.covariance.matrices.shape[2]
        scores = np.zeros((n, self.jacobians.thresholds.matrices.shape[2]))
        if self.d:
            places = np.arange(n)[:, None] * width + self.places % width
            by_limit = self.boxes.gradient[:, : 2 * self.d]
            by_threshold = sum_at(places.ravel(), by_limit.ravel(), n * width).reshape(n, 1, width)
            scores += self.jacobians.thresholds.times(by_threshold[..., :-2], self.group)[:, 0]
            scores[:, :m] += (self.boxes.gradient[:, None] @ self._tangents)[:, 0]
        if self.densities is not None:
            scores[:, :m] += self.densities.scores(self.jacobians, self._mean_tangents)
        return scores

    def hessian(self, weight: Floats) -> Floats:
        """The weighted total's, but for the model's own `curvature`."""
        size = self.jacobians.thresholds.matrices.shape[2]
        m = self.jacobians.covariance.matrices.shape[2]
        hessian = self._boxes_hessian(weight) if self.d else np.zeros((size, size))
        if self.densities is not None:
            slopes = self._row_slopes(weight)
            hessian[:m, :m] += self.densities.hessian(self.jacobians, self.design, weight, slopes)
        return hessian

    def _boxes_hessian(self, weight: Floats) -> Floats:
        tangents, places, n_limits = self._tangents, self.places, 2 * self.d
        (n, w, m), (n_sets, n_thresholds) = tangents.shape, self.moments.thresholds.shape
        curvatures = np.multiply(weight[:, None, None], self.boxes.hessian, order="C")
        bent = curvatures @ tangents
        width = n_thresholds + 2
        with_others = self._by_threshold(
            bent[:, :n_limits], places[:, :, None] * m + np.arange(m), m
        )
        among = self._by_threshold(
            curvatures[:, :n_limits, :n_limits],
            places[:, :, None] * width + places[:, None] % width,
            width,
        )[..., :-2]
        jacobian = self.jacobians.thresholds
        moved = among @ jacobian.matrices / 2
        moved[..., :m] += with_others
        own = self.jacobians.in_thresholds
        picks, size = jacobian.matrices[..., own], moved.shape[2]
        half = picks.reshape(n_sets * n_thresholds, len(own)).T @ moved.reshape(
            n_sets * n_thresholds, size
        )
        hessian = np.zeros((size, size))
        hessian[:m, :m] = tangents.reshape(n * w, m).T @ bent.reshape(n * w, m)
        hessian[own] += half
        hessian[:, own] += half.T
        return hessian
