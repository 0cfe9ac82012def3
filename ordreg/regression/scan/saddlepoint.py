"""Tail probabilities of S = sum_i g_i r_i, for many vectors g and independent, discrete r_i.

With K the cumulant generating function of S and K'(t) = s, Barndorff-Nielsen's form is

    P(S >= s) = 1 - Phi(w + log(v / w) / w),   w = sqrt(2 (t s - K(t))),   v = t sqrt(K''(t)).

Only rows where t g_i r_i can be large, such as a rare variant's carriers, need their exact term
of K. The others enter by their first four cumulants, which are matrix products.
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from ordreg.numerics.arrays import Bools, Floats, Ints, chunks, sum_at
from ordreg.numerics.threads import ordered_map

_RADIUS = 1.5  # of the series, in units of the normal approximation's saddlepoint
_SMALL = 0.6  # the most t g r in the series, whose next term is then 0.4% of its first
_TOLERANCE = 1e-7  # on K' - s, in tilted standard deviations
_MOST_STEPS = 200
_MOST_CELLS = 2**20


@dataclass(frozen=True, eq=False)
class RowScores:
    """Each row's r, which has K values and mean zero. A row counts `repeats` times."""

    values: Floats  # (K, n)
    probabilities: Floats  # (K, n)
    repeats: Floats  # (n,)

    def moment(self, power: int) -> Floats:
        moments = np.empty(len(self.repeats))

        def fill(part: slice) -> None:
            # NumPy's ** is far slower than products past the square.
            terms = math.prod([self.values[:, part]] * power, start=self.probabilities[:, part])
            moments[part] = terms.sum(axis=0)

        list(ordered_map(fill, list(chunks(len(moments), len(self.values), 2**17))))
        return moments

    @cached_property
    def cumulants(self) -> Floats:
        """The second, third and fourth, times the repeats: (3, n)."""
        variance = self.moment(2)
        return self.repeats * np.array([variance, self.moment(3), self.moment(4) - 3 * variance**2])

    @cached_property
    def _fourth_moments(self) -> Floats:
        return self.repeats * self.moment(4)

    @cached_property
    def reach(self) -> Floats:
        """The size of the values of r that dominate its higher moments."""
        variance = self.moment(2)
        return (
            np.divide(self.moment(6), variance, np.zeros_like(variance), where=variance > 0) ** 0.25
        )

    @cached_property
    def log_probabilities(self) -> Floats:
        with np.errstate(divide="ignore"):
            return np.log(self.probabilities)

    # Each row of g (m, n) gives one sum. `ClusteredScores` has these methods for dependent rows.

    def effective_rows(self, squares: Floats) -> Floats:
        """From g**2, how many rows inform each sum: the fair coin tosses with terms as heavy."""
        return (squares @ self.cumulants[0]) ** 2 / (np.square(squares) @ self._fourth_moments)

    def standardized(self, g: Floats) -> Floats:
        """g, scaled so that each sum has a variance of one."""
        return g / np.sqrt(np.square(g) @ self.cumulants[0])[:, None]

    def sway(self, g: Floats) -> Floats:
        """How far each row can move each sum."""
        return np.abs(g) * self.reach

    def generator(self, g: Floats, exact: Bools, radius: Floats) -> "Generator":
        """For a standardized g, which is overwritten. The rows marked `exact` keep their terms."""
        owner, row = np.divmod(np.flatnonzero(exact), g.shape[1])
        values = self.values[:, row] * g[owner, row]
        g[owner, row] = 0
        power, series = g.copy(), []
        for cumulant in self.cumulants:
            power *= g
            series.append(power @ cumulant)
        logs = self.log_probabilities[:, row]
        return Generator(np.array(series), radius, owner, values, logs, self.repeats[row])


def two_sided_log_p(scores: RowScores, g: Floats, z: Floats) -> Floats:
    """log P(|S| >= |z| sd(S)) for each row of g (m, n). Each z must be well away from zero."""
    g, s = scores.standardized(g), np.abs(z)
    exact = scores.sway(g) > (_SMALL / (_RADIUS * s))[:, None]
    cells = exact.sum(axis=1).cumsum() * len(scores.values)
    log_p = np.empty(len(s))
    for batch in np.split(np.arange(len(s)), 1 + np.flatnonzero(np.diff(cells // _MOST_CELLS))):
        upper = scores.generator(g[batch], exact[batch], _RADIUS * s[batch])
        log_p[batch] = np.logaddexp(*(_log_tail(k, s[batch]) for k in (upper, upper.mirror())))
    return np.minimum(log_p, 0)


@dataclass(frozen=True, eq=False)
class Generator:
    """The cumulant generating functions of m sums, for t >= 0."""

    series: Floats  # (3, m): cumulants of the rows without an exact term
    radius: Floats  # (m,)
    owner: Ints  # (e,): the sum of each exact term
    values: Floats  # (K, e): g r
    log_probabilities: Floats  # (K, e)
    repeats: Floats  # (e,)

    def mirror(self) -> Self:
        """Those of minus the sums."""
        return replace(self, series=self.series * [[1], [-1], [1]], values=-self.values)

    def select(self, keep: Bools) -> Self:
        terms = keep[self.owner]
        return replace(
            self,
            series=self.series[:, keep],
            radius=self.radius[keep],
            owner=(keep.cumsum() - 1)[self.owner[terms]],
            values=self.values.compress(terms, axis=1),
            log_probabilities=self.log_probabilities.compress(terms, axis=1),
            repeats=self.repeats[terms],
        )

    def __call__(self, t: Floats) -> Floats:
        """K, K' and K'': (3, m)."""
        log_total, tilted = self._tilted(t)
        mean = np.einsum("ke,ke->e", tilted, self.values)
        variance = np.einsum("ke,ke->e", tilted, np.square(self.values - mean))
        return self.series_at(t) + [self._sum(x) for x in (log_total, mean, variance)]

    def lattice_factor(self, t: Floats) -> Floats:
        """The divisor of v that allows for S being exactly s, which raises P(S >= s).

        A few carriers among uneven levels move S in nearly equal steps h. On a lattice the factor
        is t h / (1 - exp(-t h)). It counts here as far as the tilted characteristic function
        returns to 1 at 2 pi / h: fully on a lattice, and not at all for a smooth sum.
        """
        if not len(self.owner):
            return np.ones(len(t))
        tilted = self._tilted(t)[1]
        step = self._median_step(tilted)
        angle = self.values * (2 * np.pi / step)[self.owner]
        parts = (np.einsum("ke,ke->e", tilted, f(angle)) for f in (np.cos, np.sin))
        with np.errstate(divide="ignore"):
            log_return = self._sum(np.log(np.hypot(*parts)))
        log_return -= 2 * (np.pi / step) ** 2 * self.series_at(t)[2]
        return 1 + np.exp(log_return) * (1 / special.exprel(-t * step) - 1)

    def _median_step(self, tilted: Floats) -> Floats:
        """The median distance of the tilted terms from their usual values, where they differ."""
        usual = self.log_probabilities.argmax(axis=0)[None]
        steps = np.abs(self.values - np.take_along_axis(self.values, usual, axis=0))
        mass = np.where(steps > 0, tilted, 0) * self.repeats
        total = sum_at(self.owner, mass.sum(axis=0), len(self.radius))
        order = np.argsort((self.owner + steps / (1 + steps)).ravel())
        middle = mass.ravel()[order].cumsum().searchsorted(total.cumsum() - total / 2)
        step = steps.ravel()[order[np.minimum(middle, len(order) - 1)]]
        return np.where(total > 1e-6, step, 1e-9)  # without steps, the factor is 1

    def _tilted(self, t: Floats) -> tuple[Floats, Floats]:
        """Each exact term of K, and its probabilities after tilting by exp(t g r)."""
        exponent = self.values * t[self.owner] + self.log_probabilities
        top = exponent.max(axis=0)
        tilted = np.exp(exponent - top)
        total = tilted.sum(axis=0)
        return top + np.log(total), tilted / total

    def _sum(self, terms: Floats) -> Floats:
        return sum_at(self.owner, self.repeats * terms, len(self.radius))

    def series_at(self, t: Floats) -> Floats:
        """Past its radius the series could turn over, so it goes on there as a parabola."""
        (k2, k3, k4), a = self.series, np.minimum(t, self.radius)
        value = a**2 * (k2 / 2 + a * (k3 / 6 + a * k4 / 24))
        slope, curvature = a * (k2 + a * (k3 / 2 + a * k4 / 6)), k2 + a * (k3 + a * k4 / 2)
        beyond = t - a
        value += beyond * (slope + beyond * curvature / 2)
        return np.array([value, slope + beyond * curvature, curvature])


def _log_tail(generator: Generator, s: Floats) -> Floats:
    t, value, curvature = _saddlepoints(generator, s)
    chernoff = value - t * s
    w, v = np.sqrt(-2 * chernoff), t * np.sqrt(curvature) / generator.lattice_factor(t)
    with np.errstate(divide="ignore"):
        approximation = special.log_ndtr(-(w + np.log(v / w) / w))
    # At the largest value that a few carriers can give, v vanishes and the approximation fails.
    # Chernoff's bound always holds, and there it is the exact probability.
    return np.minimum(approximation, chernoff)


def _saddlepoints(generator: Generator, s: Floats) -> Floats:
    """t, K(t) and K''(t) at the roots of K'(t) = s, by Newton's rule inside a bracket."""
    found, active = np.empty((3, len(s))), np.arange(len(s))
    t, low, high = s.copy(), np.zeros(len(s)), np.full(len(s), np.inf)
    for _ in range(_MOST_STEPS):
        value, slope, curvature = generator(t)
        found[:, active] = t, value, curvature
        gap = slope - s
        # Where the bound is this small, the other tail holds all of the probability.
        negligible = (gap < 0) & (t * s - value > np.maximum(s**2, 800))
        going = (np.abs(gap) > _TOLERANCE * np.sqrt(curvature) + 1e-13 * s) & ~negligible
        if not going.any():
            break
        low, high = np.where(gap < 0, t, low), np.where(gap < 0, high, t)
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            # K' grows exponentially in a long tail, where its logarithm is nearly straight.
            t = t - np.where(gap > 0, slope * np.log(slope / s), gap) / curvature
        fallback = np.where(np.isinf(high), 8 * low, (low + high) / 2)
        t = np.where((low < t) & (t < np.where(np.isinf(high), fallback, high)), t, fallback)
        if not going.all():
            generator = generator.select(going)
            active, s, t, low, high = (x[going] for x in (active, s, t, low, high))
    return found
