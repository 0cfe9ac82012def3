"""The likelihood of twin pairs: one rectangle a pair, in two liabilities for each trait.

The parameters are the structure's, then each trait's slopes, then the free thresholds. A
rectangle's limits and correlations are linear in them, so its Hessian needs one Jacobian only.
"""

from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ordreg.latent.twins.pairs import Boxes, Cuts
from ordreg.latent.twins.structure import Structure, lowest_eigenvalue
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation
from ordreg.numerics.normal.bivariate import rectangle
from ordreg.numerics.normal.rectangle import log_rectangles


@dataclass(frozen=True, eq=False)
class TwinModel:
    """A log-likelihood. The first of `terms` is the data, and any others are sampled regions."""

    terms: tuple[Boxes, ...]
    cuts: Cuts
    structure: Structure

    @property
    def first_cut(self) -> int:
        """The position of the first threshold among the parameters."""
        return self.structure.size + self.structure.traits * self.terms[0].x.shape[2]

    @property
    def ordered(self) -> list[slice]:
        shift = self.first_cut
        return [slice(run.start + shift, run.stop + shift) for run in self.cuts.ordered]

    def __call__(self, point: Floats) -> Evaluation:
        """The log-likelihood with its gradient and observed information."""
        matrices = self.structure.at(self.structure.matrices, point)
        if not lowest_eigenvalue(matrices) > 0:
            return OUTSIDE
        size, d = len(point), matrices.shape[1]
        value, gradient, hessian = 0.0, np.zeros(size), np.zeros((size, size))
        for term in self.terms:
            value += term.constant
            width = term.low.shape[1] * 4 * d * max(size, 4 * d)
            for rows in chunks(len(term.dz), width):
                with np.errstate(all="ignore"):
                    part, slope, curvature = self._block(term, rows, point, matrices)
                if not np.isfinite(part + curvature.sum()):
                    return OUTSIDE
                value, gradient, hessian = value + part, gradient + slope, hessian + curvature
        return Evaluation(value, gradient, Information.dense(-hessian))

    def allows(self, point: Floats) -> bool:
        """For one trait: whether all pairs remain possible with correlations near +-1 made so."""
        data = self.terms[0]
        r = self.structure.at(self.structure.matrices, point)[data.dz, 0, 1].round(9)
        low_x, low_y, high_x, high_y = self._limits(data, slice(None), point)[1][:, 0].T
        return bool((rectangle(low_x, high_x, low_y, high_y, r) > 0).all())

    def _limits(self, term: Boxes, rows: slice, point: Floats) -> tuple[Ints, Floats]:
        """The thresholds' places and the limits (n, S, 2d): lower ones, then upper."""
        traits = self.structure.traits
        levels = np.concatenate([term.low[rows], term.high[rows]], axis=2)
        liability = np.arange(4 * traits) % (2 * traits)
        place = self.cuts.place[term.dz[rows, None, None], liability, levels]
        limits = self.cuts.values(point[self.first_cut :])[place]
        if term.x.size:
            slopes = point[self.structure.size : self.first_cut].reshape(traits, -1)
            means = term.x[rows].reshape(-1, slopes.shape[1]) @ slopes.T
            limits -= means.reshape(len(place), 1, -1)[..., liability]
        return place, limits

    def _jacobian(self, term: Boxes, rows: slice, place: Ints, size: int) -> Floats:
        """Slopes (n, S, coordinates, parameters) of the rectangles' limits and correlations."""
        k, traits, p = self.structure.size, self.structure.traits, term.x.shape[2]
        first, second = zip(*combinations(range(2 * traits), 2), strict=True)
        limits = 4 * traits
        jacobian = np.zeros((*place.shape[:2], limits + len(first), size))
        loadings = self.structure.matrices[:, first, second, 1:]
        jacobian[:, :, limits:, :k] = loadings[term.dz[rows], None]
        for limit in range(limits if p else 0):
            twin, trait = divmod(limit % (2 * traits), traits)
            jacobian[:, :, limit, k + trait * p : k + (trait + 1) * p] = -term.x[rows, None, twin]
        jacobian[:, :, :limits, self.first_cut :] = place[..., None] == np.arange(
            size - self.first_cut
        )
        return jacobian

    def _block(
        self, term: Boxes, rows: slice, point: Floats, matrices: Floats
    ) -> tuple[float, Floats, Floats]:
        place, limits = self._limits(term, rows, point)
        (n, boxes, _), d, size = place.shape, matrices.shape[1], len(point)
        limits = limits.reshape(n * boxes, 2 * d)
        own = matrices[np.repeat(term.dz[rows], boxes)]
        log_p, slope, curvature = log_rectangles(limits[:, :d], limits[:, d:], own, 2)
        jacobian = self._jacobian(term, rows, place, size).reshape(*slope.shape, size)
        weight = share = term.weight[rows]
        hessian = np.zeros((size, size))
        if boxes > 1:
            # The log of a sum: its boxes' mean Hessian, plus the covariance of their gradients.
            each = log_p.reshape(n, boxes)
            log_p = np.logaddexp.reduce(each, axis=1)
            inside = np.exp(each - log_p[:, None])
            scores = (slope[:, None] @ jacobian).reshape(n, boxes, size)
            spread = (scores - inside[:, None] @ scores).reshape(n * boxes, size)
            share = (weight[:, None] * inside).ravel()
            hessian += spread.T @ (share[:, None] * spread)
        flat = jacobian.reshape(slope.size, size)
        hessian += flat.T @ ((share[:, None, None] * curvature) @ jacobian).reshape(flat.shape)
        return float(weight @ log_p), (share[:, None] * slope).ravel() @ flat, hessian
