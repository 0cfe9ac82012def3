"""Predictions of a model with random terms, averaged over the population of groups."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.families.base import Shape
from ordreg.regression.families.location import LocationFamily
from ordreg.regression.families.response_model import Labels, ResponseModel
from ordreg.regression.mixed.random_terms import RandomTerms

# The trapezoidal rule's error falls exponentially with the width, over the step, of the strip
# around the real axis where F is smooth. These widths give errors near 1e-10. Gauss-Hermite nodes
# would have to grow in number as sigma squared; these grow as sigma.
_STRIP = {"logit": 1.0, "probit": 1.0, "cloglog": 0.45, "loglog": 0.45, "cauchit": 0.33}
_REACH = 8.0
_FINEST_STEP = 2e-3
_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class Marginal(ResponseModel):
    """A row's random effects add up to one normal shift, so each average is a single integral."""

    given: LocationFamily  # the model for a group whose effects are zero
    random: RandomTerms
    n_levels: int

    def fixed(self, params: Floats) -> Floats:
        """The parameters of `given`."""
        return self.random.fixed(params)

    def deviations(self, params: Floats, rows: Rows) -> Floats:
        """The standard deviation of each row's shift."""
        columns = self.random.columns(rows)
        variances = np.einsum("en,en->n", self.random.covariance(params) @ columns, columns)
        return np.sqrt(variances.clip(0))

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
        return self._average(type(self.given).probabilities, params, rows)

    def cumulative(self, params: Floats, rows: Rows) -> Floats:
        return np.minimum(self._average(type(self.given).cumulative, params, rows), 1)

    def exceedance(self, params: Floats, rows: Rows) -> Floats:
        return np.minimum(self._average(type(self.given).exceedance, params, rows), 1)

    def gradient(self, params: Floats, rows: Rows, cuts: Ints, weights: Floats) -> Matrix:
        given, fixed, layout = self.given, self.fixed(params), self.given.layout
        which = given.cuts_behind(fixed, rows, cuts)
        values, deviations = given.cuts(fixed, rows, which), self.deviations(params, rows)
        spreads = deviations * given.precision(fixed, rows)
        moments = np.zeros((2, *values.T.shape))  # the means of the slopes, and of v times them
        across = np.ascontiguousarray(values.T)[:, None]
        for v, shares in self._nodes(spreads, values.size):
            slopes = given.cumulative_slopes(across - v[:, None] * spreads, cuts, weights)
            moments += (np.array([shares, shares * v]) @ slopes).swapaxes(0, 1)
        in_cuts, in_log_spread = moments[0].T, -moments[1].sum(axis=0) * spreads
        known = given.cut_gradient(fixed, rows, which, in_cuts)
        places = np.arange(known.width)
        # A change of scale stretches the shift along with the cuts.
        in_scale = -(in_cuts * values).sum(axis=1) - in_log_spread
        in_variance = in_log_spread / (2 * deviations**2).clip(1e-300)
        in_random = self.random.variance_gradients(params, self.random.columns(rows)) * in_variance
        return Matrix.side_by_side(
            [
                known.select(places < layout.zeta.start),
                rows.z.times_rows(in_scale),
                Matrix.from_array(in_random.T),
                known.select(places >= layout.tau.start),
            ]
        )

    def generalized_residuals(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        """Raising the linear predictor is the same as lowering all the thresholds."""
        last = self.n_levels - 2
        around = np.array([np.maximum(y - 1, 0), np.minimum(y, last)]).T
        gradient = self.gradient(params, rows, around, np.array([-1.0 * (y > 0), y <= last]).T)
        lowered = -1.0 * (np.arange(len(params)) >= self.random.span.stop)
        return gradient.dot(lowered) / self.probabilities(params, rows)[np.arange(len(y)), y]

    def _average(self, predict: Callable[..., Floats], params: Floats, rows: Rows) -> Floats:
        """The family's own prediction, for a copy of the rows at each node."""
        fixed, n = self.fixed(params), len(rows)
        deviations = self.deviations(params, rows)
        bare = Rows(Matrix.empty(n), rows.w, rows.z)
        model = self.given.reshaped(Shape.of(self.n_levels, bare))
        location, rest = self.given.location(fixed, rows), fixed[self.given.layout.beta.stop :]
        total, copies = np.zeros(()), bare
        for v, shares in self._nodes(deviations * model.precision(rest, bare), n * self.n_levels):
            if len(copies) != n * len(v):
                copies = bare.take(np.tile(np.arange(n), len(v)))
            shifted = replace(copies, offset=(location + v[:, None] * deviations).ravel())
            found = predict(model, rest, shifted).T
            total = total + shares @ found.reshape(len(found), len(v), n)
        return total.T

    def _nodes(self, spreads: Floats, size: int) -> Iterator[tuple[Floats, Floats]]:
        """A few values of a standard normal v at a time, with their weights."""
        strip = _STRIP[self.given.link.name]
        if not self.given.has_latent_variable:  # a level's probability moves with all K - 1 cuts
            strip *= 2 / self.n_levels
        widest = float(spreads.max(initial=0))
        step = max(0.8 / math.hypot(1, widest / strip), _FINEST_STEP)
        half = math.ceil(_REACH / step) if widest else 0
        v = step * np.arange(-half, half + 1, dtype=float)
        weights = np.exp(-(v**2) / 2)
        weights /= weights.sum()
        for part in chunks(len(v), size, _CELLS):
            yield v[part], weights[part]
