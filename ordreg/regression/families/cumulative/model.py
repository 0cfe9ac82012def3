"""The cumulative-link model on the natural scale.

    P(Y <= j) = F((tau_j - x'beta - w'gamma_j - offset) / exp(z'zeta))

The argument of F is called the row's j-th cut.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.interpolation import Panel, panels
from ordreg.numerics.interval import Interval, interval, level_probabilities
from ordreg.numerics.links import Link
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.ranges import first_and_last
from ordreg.numerics.rows import Direction, Patch, Rows
from ordreg.regression.families.layout import Layout
from ordreg.regression.families.ordinal import OrdinalFamily
from ordreg.regression.families.response_model import Coarse, Largest, cuts_around
from ordreg.regression.families.totals import Totals

_MANY_LEVELS = 400  # with fewer, interpolation would need about as many nodes


class CumulativeModel(OrdinalFamily):
    """The predictions of the cumulative family."""

    def sorted_cuts(self, params: Floats, rows: Rows) -> Floats:
        """The cuts after monotone rearrangement, which matters only where curves cross."""
        cuts = self.cuts(params, rows)
        if self.n_nonparallel:
            crossed = _out_of_order(cuts)
            cuts[crossed] = np.sort(cuts[crossed], axis=1)
        return cuts

    def crossed(self, params: Floats, rows: Rows) -> int:
        return len(_out_of_order(self.cuts(params, rows))) if self.n_nonparallel else 0

    def probabilities(self, params: Floats, rows: Rows) -> Floats:
        return level_probabilities(self.link, self.sorted_cuts(params, rows))

    def cumulative(self, params: Floats, rows: Rows) -> Floats:
        return self.link.cdf(self.sorted_cuts(params, rows))

    def exceedance(self, params: Floats, rows: Rows) -> Floats:
        return self.link.sf(self.sorted_cuts(params, rows))

    def quantile(self, params: Floats, rows: Rows, shares: Floats) -> Ints:
        if self.n_nonparallel:
            return super().quantile(params, rows, shares)
        error = self.link.ppf(shares) / self.precision(params, rows)
        return params[self.layout.tau].searchsorted(self.location(params, rows) + error)

    def cuts_behind(self, params: Floats, rows: Rows, cutpoints: Ints) -> Ints:
        """The cuts that give P(Y <= j) at these cutpoints: their own, unless curves cross."""
        if not self.n_nonparallel:
            return cutpoints
        return np.take_along_axis(np.argsort(self.cuts(params, rows), axis=1), cutpoints, axis=1)

    def gradient(self, params: Floats, rows: Rows, cuts: Ints, weights: Floats) -> Matrix:
        cuts = self.cuts_behind(params, rows, cuts)
        density = self.link.pdf(self.cuts(params, rows, cuts))
        return self.cut_gradient(params, rows, cuts, weights * density)

    def bounds(self, params: Floats, rows: Rows, y: Ints) -> tuple[Floats, Floats]:
        """The cuts below and above each row's own level or range, infinite at the ends."""
        first, last = first_and_last(y)
        lower, upper = self.cuts(params, rows, self._around(y)).T
        return np.where(first > 0, lower, -np.inf), np.where(
            last < self.n_levels - 1, upper, np.inf
        )

    def observed(self, params: Floats, rows: Rows, y: Ints) -> Interval:
        """Each row's unweighted log-likelihood, with the ratios that give its derivatives."""
        return interval(self.link, *self.bounds(params, rows, y))

    def scores(self, params: Floats, rows: Rows, y: Ints) -> Matrix:
        """Each row's gradient (n, P) of its unweighted log-likelihood."""
        own = self.observed(params, rows, y)
        return self.cut_gradient(params, rows, self._around(y), np.array([-own.lower, own.upper]).T)

    def log_probabilities(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        return interval(self.link, *self.error_bounds(params, rows, y)).log_p

    @property
    def error_link(self) -> Link:
        return self.link

    @property
    def values_per_row(self) -> int:
        return super().values_per_row if self.n_nonparallel else 8

    def error_bounds(self, params: Floats, rows: Rows, y: Ints) -> tuple[Floats, Floats]:
        if self.n_nonparallel:
            return cuts_around(self.sorted_cuts(params, rows), y)
        return self.bounds(params, rows, y)

    def generalized_residuals(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        own = self.observed(params, rows, y)
        return (own.lower - own.upper) * self.precision(params, rows)

    def latent_moments(self, params: Floats, rows: Rows) -> tuple[Floats, Floats] | None:
        if self.n_nonparallel:
            return None
        return self.location(params, rows), self.link.variance / self.precision(params, rows) ** 2

    @property
    def can_interpolate(self) -> bool:
        """Whether there are many levels, and a row's cuts differ only in their thresholds."""
        return self.n_levels > _MANY_LEVELS and not self.n_nonparallel

    def panels(self, latent: Floats, precision: float = 1.0) -> Iterator[Panel]:
        """Panels of thresholds or of locations, in which the link is a polynomial to 12 digits."""
        lower_quartile, upper_quartile = self.link.ppf(np.array([0.25, 0.75]))
        return panels(latent, (upper_quartile - lower_quartile) / precision)

    def coarse(self, params: Floats, largest: Largest | None = None) -> Coarse:
        """A total is one smooth function of its threshold, so a few hundred of them give all."""
        if not self.can_interpolate:
            return super().coarse(params)
        precision = 1.0
        if self.n_scale:
            if largest is None:
                return super().coarse(params)
            # The row with the least scale has the steepest curve, and needs the closest nodes.
            precision = largest(lambda rows: float(np.nanmax(self.precision(params, rows))))
            precision = max(precision, 1e-9)  # it underflows far outside the data
        # The thresholds rise, so their panels follow one another.
        _, nodes, bases = zip(*self.panels(params[self.layout.tau], precision), strict=True)
        family = replace(self, n_levels=sum(map(len, nodes)) + 1, thresholds="flexible")
        basis = sparse.csr_array(sparse.block_diag([sparse.coo_array(basis) for basis in bases]))
        return Coarse(family, np.concatenate([params[: self.layout.n_coefficients], *nodes]), basis)

    def forecast_scores(self, params: Floats, rows: Rows, y: Ints) -> Floats | None:
        """A level's probability and scores are smooth in a row's location. So they are worked out
        for every level at a few locations only, and each row interpolates those of its own level.
        """
        if not self.can_interpolate or self.n_scale:
            return None
        scores, tau = np.zeros((4, len(y))), params[self.layout.tau]
        scores[0] = -self.log_probabilities(params, rows, y)
        for members, nodes, basis in self.panels(self.location(params, rows)):
            cuts, own = tau - nodes[:, None], y[members]
            p = level_probabilities(self.link, cuts)
            # The ranked score sums P(Y <= j) ** 2 below the row's level, and P(Y > j) ** 2 above.
            ranked = np.zeros(p.shape)
            ranked[:, 1:] += (self.link.cdf(cuts) ** 2).cumsum(axis=1)
            ranked[:, :-1] += (self.link.sf(cuts[:, ::-1]) ** 2).cumsum(axis=1)[:, ::-1]
            own_p, own_ranked = (
                np.einsum("in,ni->i", basis, table[:, own]) for table in (p, ranked)
            )
            scores[1, members] = own_ranked / len(tau)
            scores[3, members] = 1 + basis @ np.einsum("nj,nj->n", p, p) - 2 * own_p
            # Few rows' levels are as probable as the nodes' modes, and only those can be modes.
            rival = (basis @ p[:, np.unique(p.argmax(axis=1))]).max(axis=1)
            contenders = np.flatnonzero(own_p > rival * (1 - 1e-9))
            for part in chunks(len(contenders), self.n_levels):
                which = contenders[part]
                scores[2, members[which]] = (basis[which] @ p).argmax(axis=1) == own[which]
        return scores

    def totals(self, params: Floats, rows: Rows, weights: Floats) -> Totals:
        cuts, in_order, crossed = self._cuts_to_sum(params, rows, weights)
        below, density, _ = self.link.terms(cuts)
        density *= in_order
        on_scale = density * cuts if self.n_scale else density
        if self.n_scale:
            density *= self.precision(params, rows)
        total = self._totals(below @ in_order, _chain(rows, density, on_scale), density)
        if len(crossed):
            total += super().totals(params, rows.take(crossed), weights[crossed])
        return total

    def slope_totals(
        self, params: Floats, rows: Rows, weights: Floats, directions: Sequence[Direction]
    ) -> list[Totals]:
        """Exact, and with one evaluation of the link for all the directions."""
        beta, gamma, zeta, _ = self.layout.split(params)
        cuts, in_order, crossed = self._cuts_to_sum(params, rows, weights)
        _, density, bend = self.link.terms(cuts)
        density *= in_order
        bend *= in_order
        precision = self.precision(params, rows)
        sharp, stretched = (
            (density * precision, density * cuts) if self.n_scale else (density, density)
        )
        found = []
        for direction in directions:
            # A cut is a distance times a precision, and the direction may change both.
            move = -direction.offset - direction.x.dot(beta)
            if len(direction.w.columns):
                move = move - direction.w.dot(gamma).T
            if self.n_scale:
                shift, widening = move * precision, direction.z.dot(zeta)
                move = shift - cuts * widening
                on_cut = bend * move - density * widening
                on_distance, on_scale = on_cut * precision, on_cut * cuts + density * shift
            else:
                on_distance = on_scale = bend * move
            parts = _chain(rows, on_distance, on_scale)
            patches: tuple[Patch, ...] = (direction.x, direction.w, direction.z)
            for part, patch, factor in zip(parts, patches, (sharp, sharp, stretched), strict=True):
                np.subtract.at(part, patch.columns, patch.values.transpose_dot(factor.T))
            value = density @ move if move.ndim == 1 else np.einsum("jn,jn->j", density, move)
            found.append(self._totals(value, parts, on_distance))
        if not len(crossed):
            return found
        rest = super().slope_totals(
            params, rows.take(crossed), weights[crossed], [m.take(crossed) for m in directions]
        )
        return [a + b for a, b in zip(found, rest, strict=True)]

    def _cuts_to_sum(
        self, params: Floats, rows: Rows, weights: Floats
    ) -> tuple[Floats, Floats, Ints]:
        """Cuts (K - 1, n); the weights with zero for rows whose curves cross; and those rows."""
        cuts = self.cuts(params, rows)
        crossed = _out_of_order(cuts) if self.n_nonparallel else np.empty(0, dtype=int)
        if len(crossed):
            weights = weights.copy()
            weights[crossed] = 0
        return cuts.T, weights, crossed

    def _totals(self, value: Floats, parts: Sequence[Floats], on_distance: Floats) -> Totals:
        (of_x, of_w, of_z), own = parts, on_distance.sum(axis=1)
        if not self.n_nonparallel:
            return Totals(value, np.concatenate([of_x, of_z]).T, own)
        gamma = of_w[:, :, None] * np.eye(len(own))
        return Totals(value, Layout.join(of_x, gamma, of_z, np.diag(own)).T, np.empty(0))

    def _around(self, y: Ints) -> Ints:
        first, last = first_and_last(y)
        return np.array([np.maximum(first, 1) - 1, np.minimum(last, self.n_levels - 2)]).T


def _chain(rows: Rows, on_distance: Floats, on_scale: Floats) -> list[Floats]:
    """From derivatives (K - 1, n) in distance and log precision to those in x's, w's and z's."""
    pairs = ((rows.x, on_distance), (rows.w, on_distance), (rows.z, on_scale))
    return [-matrix.transpose_dot(factor.T) for matrix, factor in pairs]


def _out_of_order(cuts: Floats) -> Ints:
    return np.flatnonzero((cuts[:, 1:] < cuts[:, :-1]).any(axis=1))
