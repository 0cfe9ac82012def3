"""Rows of a few ordinal variables, each of which is a box of the latent normal distribution.

A box's limits and correlations are linear in the parameters. So its Hessian needs one Jacobian for
the covariances and slopes, and its thresholds' part is only added up by place.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ordreg.latent.affine_model import AffineModel
from ordreg.latent.likelihood import Observations
from ordreg.numerics.arrays import Bools, Floats, Ints, add_up, chunks, sum_at
from ordreg.numerics.normal.bivariate import log_rectangle, rectangle
from ordreg.numerics.normal.rectangle import log_rectangles

# The bivariate routine's derivatives, (x low, x high, y low, y high, rho), with the lows first.
_LOWS_FIRST = np.array([0, 2, 1, 3, 4])


class _Cells(NamedTuple):
    """All N boxes of some rows. Derivatives are in the 2d limits and then the correlations."""

    place: Ints  # (N, 2d): of each limit among the thresholds
    log_p: Floats  # (N,)
    gradient: Floats  # (N, coordinates)
    hessian: Floats  # (N, coordinates, coordinates)
    jacobian: Floats  # (N, coordinates, parameters before the thresholds)


@dataclass(frozen=True, eq=False)
class Boxes(Observations):
    """Weighted log probabilities, each of a sum over S boxes in d latent variables.

    A box spans the levels from `low` up to, but without, `high`; a missing value spans them all.
    An observed row has one box. The region that it was sampled from may have several.
    """

    group: Ints  # (n,)
    low: Ints  # (n, S, d)
    high: Ints  # (n, S, d)
    weight: Floats  # (n,): negative for a region that rows were sampled from
    x: Floats | None = None  # (n, people, covariates)
    constant: float = 0.0

    @classmethod
    def of_answers(
        cls,
        codes: Ints,
        n_levels: Sequence[int],
        weight: Floats,
        group: Ints | None = None,
        x: Floats | None = None,
    ) -> "Boxes":
        """From levels (n, d), with -1 for missing."""
        low, high = np.maximum(codes, 0), np.where(codes < 0, n_levels, codes + 1)
        group = np.zeros(len(codes), dtype=np.intp) if group is None else group
        return cls(group, low[:, None], high[:, None], weight, x)

    @classmethod
    def sampled_region(cls, sampled: Bools, total: float, group: int = 0) -> "Boxes":
        """The cells of one table that its `total` rows could have come from."""
        cells = np.argwhere(sampled)[None]
        return cls(np.array([group]), cells, cells + 1, np.array([-total]))

    def sums(self, model: AffineModel, point: Floats, order: int = 2) -> list[Floats]:
        n, each, d = self.low.shape
        pieces = chunks(n, each * 4 * d * max(model.slope_span.stop, 4 * d))
        with np.errstate(all="ignore"):
            value, *derivatives = add_up(self._piece(model, point, rows) for rows in pieces)
        return [value + self.constant, *derivatives[:order]]

    def scores(self, model: AffineModel, point: Floats) -> tuple[Floats, Floats]:
        """Each row's unweighted log probability (n,), and its gradient (n, P)."""
        n, each, d = self.low.shape
        log_p, scores = np.empty(n), np.empty((n, model.size))
        for rows in chunks(n, each * 4 * d * max(model.slope_span.stop, 4 * d)):
            cells = self._cells(model, point, rows)
            log_p[rows], inside = self._within_rows(cells)
            scores[rows] = _row_scores(model, cells, inside)
        return log_p, scores

    def pair_probabilities(self, model: AffineModel, point: Floats, rho: Floats | float) -> Floats:
        """For two variables, each row's probability at correlations that may be +1 or -1."""
        low_x, low_y, high_x, high_y = self._limits(model, point, slice(None))[1].T
        return rectangle(low_x, high_x, low_y, high_y, rho).reshape(self.low.shape[:2]).sum(axis=1)

    @cached_property
    def _levels(self) -> Ints:
        return np.concatenate([self.low, self.high], axis=2)

    def _limits(self, model: AffineModel, point: Floats, rows: slice) -> tuple[Ints, Floats]:
        """The thresholds' places and the limits, both (N, 2d): lower ones, then upper."""
        d = self.low.shape[2]
        variable = np.arange(2 * d) % d
        place = model.thresholds.place[self.group[rows, None, None], variable, self._levels[rows]]
        limits = model.threshold_values(point)[place]
        if self.x is not None and self.x.size:
            limits -= model.latent_means(point, self.x[rows])[:, None, variable]
        return place.reshape(-1, 2 * d), limits.reshape(-1, 2 * d)

    def _jacobian(self, model: AffineModel, rows: slice) -> Floats:
        """The slopes (n, coordinates, parameters) of limits and correlations, thresholds apart."""
        d, k, slopes = self.low.shape[2], model.structure.size, model.slopes
        of_correlations = model.entry_slopes[self.group[rows]]
        n, n_correlations, _ = of_correlations.shape
        jacobian = np.zeros((n, 2 * d + n_correlations, model.slope_span.stop))
        jacobian[:, 2 * d :, :k] = of_correlations
        if self.x is not None and self.x.size:
            for v, (person, trait) in enumerate(zip(slopes.person, slopes.trait, strict=True)):
                own = slice(k + trait * slopes.n_covariates, k + (trait + 1) * slopes.n_covariates)
                jacobian[:, v, own] = jacobian[:, d + v, own] = -self.x[rows, person]
        return jacobian

    def _cells(self, model: AffineModel, point: Floats, rows: slice) -> _Cells:
        (place, limits), (_, each, d) = self._limits(model, point, rows), self.low.shape
        matrices, group = model.structure.at(point), self.group[rows].repeat(each)
        if d == 2:
            rho = matrices[group, 0, 1] if len(matrices) > 1 else matrices[0, 0, 1]
            low_x, low_y, high_x, high_y = limits.T
            log_p, gradient, hessian = log_rectangle(low_x, high_x, low_y, high_y, rho)
            gradient, hessian = (
                gradient[:, _LOWS_FIRST],
                hessian[:, _LOWS_FIRST[:, None], _LOWS_FIRST],
            )
        else:
            log_p, gradient, hessian = log_rectangles(
                limits[:, :d], limits[:, d:], matrices[group], 2
            )
        jacobian = self._jacobian(model, rows)
        return _Cells(
            place, log_p, gradient, hessian, jacobian.repeat(each, 0) if each > 1 else jacobian
        )

    def _within_rows(self, cells: _Cells) -> tuple[Floats, Floats]:
        """Each row's log probability (n,), and its boxes' shares of that (n, S)."""
        each = cells.log_p.reshape(-1, self.low.shape[1])
        log_p = np.logaddexp.reduce(each, axis=1)
        return log_p, np.exp(each - log_p[:, None])

    def _piece(self, model: AffineModel, point: Floats, rows: slice) -> list[Floats]:
        cells, weight = self._cells(model, point, rows), self.weight[rows]
        if self.low.shape[1] == 1:
            return [weight @ cells.log_p, *_weighted_sums(model, cells, weight)]
        # The log of a sum has its boxes' mean Hessian, plus the covariance of their gradients.
        log_p, inside = self._within_rows(cells)
        squares = cells.gradient[:, :, None] * cells.gradient[:, None, :]
        second = cells._replace(hessian=cells.hessian + squares)
        gradient, hessian = _weighted_sums(model, second, (weight[:, None] * inside).ravel())
        scores = _row_scores(model, cells, inside)
        return [weight @ log_p, gradient, hessian - scores.T @ (weight[:, None] * scores)]


def _weighted_sums(model: AffineModel, cells: _Cells, weights: Floats) -> tuple[Floats, Floats]:
    """The total gradient and Hessian in the parameters."""
    place, m = cells.place, cells.jacobian.shape[2]
    n_limits, n_free = place.shape[1], model.thresholds.n_free
    n_places = n_free + len(model.thresholds.constants)
    slopes, curvatures = weights[:, None] * cells.gradient, weights[:, None, None] * cells.hessian
    flat, bent = cells.jacobian.reshape(slopes.size, m), curvatures @ cells.jacobian

    def by_place(places: Ints, values: Floats, width: int) -> Floats:
        sums = sum_at(places.ravel(), values.ravel(), n_places * width)
        return sums.reshape(n_places, width)[:n_free]

    in_thresholds = by_place(place, slopes[:, :n_limits], 1)[:, 0]
    with_others = place[:, :, None] * m + np.arange(m)
    with_thresholds = place[:, :, None] * n_places + place[:, None, :]
    hessian = np.empty((m + n_free,) * 2)
    hessian[:m, :m] = flat.T @ bent.reshape(flat.shape)
    hessian[m:, :m] = by_place(with_others, bent[:, :n_limits], m)
    hessian[:m, m:] = hessian[m:, :m].T
    among = by_place(with_thresholds, curvatures[:, :n_limits, :n_limits], n_places)
    hessian[m:, m:] = among[:, :n_free]
    return np.concatenate([slopes.ravel() @ flat, in_thresholds]), hessian


def _row_scores(model: AffineModel, cells: _Cells, inside: Floats) -> Floats:
    """The gradient (n, P) of each row's log probability, given its boxes' shares (n, S)."""
    (n, each), n_free = inside.shape, model.thresholds.n_free
    n_places, slopes = (
        n_free + len(model.thresholds.constants),
        inside.reshape(-1, 1) * cells.gradient,
    )
    others = (
        (slopes[:, None] @ cells.jacobian).reshape(n, each, cells.jacobian.shape[2]).sum(axis=1)
    )
    places = np.arange(n).repeat(each)[:, None] * n_places + cells.place
    thresholds = sum_at(places.ravel(), slopes[:, : cells.place.shape[1]].ravel(), n * n_places)
    return np.hstack([others, thresholds.reshape(n, n_places)[:, :n_free]])
