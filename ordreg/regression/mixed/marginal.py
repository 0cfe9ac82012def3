"""Predictions of a model with a random intercept, averaged over the population of groups."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial, reduce
from operator import iadd

import numpy as np

from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.interval import level_probabilities
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.response_model import Labels, ResponseModel
from ordreg.regression.mixed.random_terms import RandomTerms

# The trapezoidal rule's error falls exponentially with the width, over the step, of the strip
# around the real axis where F is smooth. These widths give errors near 1e-10. Gauss-Hermite nodes
# would have to grow in number as sigma squared; these grow as sigma.
_STRIP = {"logit": 1.0, "probit": 1.0, "cloglog": 0.45, "loglog": 0.45, "cauchit": 0.33}
_REACH = 8.0
_FINEST_STEP = 2e-3


@dataclass(frozen=True, eq=False)
class Marginal(ResponseModel):
    """P(Y <= j) = E F(cut_j - sigma * v / scale). Sigma stands before the thresholds."""

    given: Cumulative  # the model for a group whose intercept is zero
    random: RandomTerms
    n_levels: int

    def fixed(self, params: Floats) -> Floats:
        """The parameters of `given`."""
        return self.random.fixed(params)

    def predictor_names(self, labels: Labels) -> tuple[str, ...]:
        return self.given.predictor_names(labels)

    def predictor_gradient(self, rows: Rows, which: Ints) -> Matrix:
        known = self.given.predictor_gradient(rows, which).toarray()
        return Matrix.from_array(self.random.joined(known.T, 0.0).T)

    def linear_predictor(self, params: Floats, rows: Rows) -> Floats:
        return self.given.linear_predictor(self.fixed(params), rows)

    def crossed(self, params: Floats, rows: Rows) -> int:
        return self.given.crossed(self.fixed(params), rows)

    def probabilities(self, params: Floats, rows: Rows) -> Floats:
        return self._average(partial(level_probabilities, self.given.link), params, rows)

    def cumulative(self, params: Floats, rows: Rows) -> Floats:
        return np.minimum(self._average(self.given.link.cdf, params, rows), 1)

    def exceedance(self, params: Floats, rows: Rows) -> Floats:
        return np.minimum(self._average(self.given.link.sf, params, rows), 1)

    def gradient(self, params: Floats, rows: Rows, cuts: Ints, weights: Floats) -> Matrix:
        given, fixed, at = self.given, self.fixed(params), self.given.layout
        if given.n_nonparallel:
            cuts = np.take_along_axis(np.argsort(given.cuts(fixed, rows), axis=1), cuts, axis=1)
        values = given.cuts(fixed, rows, cuts)
        moments = np.zeros((2, *values.shape))  # E f and E v f
        for v, shares, shifted in self._nodes(params, rows, values):
            moments += np.tensordot([shares, shares * v], given.link.pdf(shifted), 1)
        density, tilted = moments * weights
        in_sigma = -tilted.sum(axis=1) * given.precision(fixed, rows)
        known = given.cut_gradient(fixed, rows, cuts, density)
        places = np.arange(known.width)
        # A change of scale stretches the intercept along with the cut.
        in_scale = -(density * values).sum(axis=1) - self.random.intercept_sd(params) * in_sigma
        return Matrix.side_by_side(
            [
                known.select(places < at.zeta.start),
                rows.z.times_rows(in_scale),
                Matrix.from_array(in_sigma[:, None]),
                known.select(places >= at.tau.start),
            ]
        )

    def _average(self, of_cuts: Callable[[Floats], Floats], params: Floats, rows: Rows) -> Floats:
        nodes = self._nodes(params, rows, self.given.sorted_cuts(self.fixed(params), rows))
        parts = (np.einsum("q,qik->ik", weights, of_cuts(cuts)) for _, weights, cuts in nodes)
        return reduce(iadd, parts)

    def _nodes(
        self, params: Floats, rows: Rows, cuts: Floats
    ) -> Iterator[tuple[Floats, Floats, Floats]]:
        """A few values of v at a time, with their weights and the cuts (nodes, n, s) there."""
        sigmas = self.random.intercept_sd(params) * self.given.precision(self.fixed(params), rows)
        widest = float(np.abs(sigmas).max(initial=0))
        step = max(0.8 / math.hypot(1, widest / _STRIP[self.given.link.name]), _FINEST_STEP)
        half = math.ceil(_REACH / step) if widest else 0
        v = step * np.arange(-half, half + 1, dtype=float)
        weights = np.exp(-(v**2) / 2)
        weights /= weights.sum()
        across = np.ascontiguousarray(cuts.T)
        for part in chunks(len(v), cuts.size, 2**16):
            shifted = across - (v[part, None] * sigmas)[:, None]
            yield v[part], weights[part], shifted.transpose(0, 2, 1)
