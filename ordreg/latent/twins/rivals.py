"""The search for further maxima of a model of paths, once one is known.

The likelihood is costly, and nearly quadratic in the entries of the components. The map from paths
to those entries is cheap, and it is what makes several maxima. So the other starts first climb a
quadratic that stands in for the likelihood, and those that return to a known maximum are dropped.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordreg.core.objective import Objective
from ordreg.latent.twins.components import LinearComponents, direct_components
from ordreg.latent.twins.families import Kinds
from ordreg.latent.twins.paths import Paths
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation, Optimum, advance
from ordreg.numerics.saddles import among_saddles, without_signs

# Both are in squared standard errors.
_TOLERANCE = 0.1
_SAME = 0.05
_REACH = 0.3  # the largest change in an entry, for a standardised trait, that the quadratic serves
# A rival starts this share of the way back from the quadratic's maximum toward its own start, since
# a path that had reached zero could not grow again.
_SHORT = 0.02


@dataclass(frozen=True, eq=False, kw_only=True)
class Entries(LinearComponents):
    """The matrices of some paths, with each entry that is free as a parameter."""

    paths: Paths

    @classmethod
    def of(cls, paths: Paths) -> "Entries":
        affine = direct_components(paths.letters, paths.unit_variances).affine
        return cls(paths.letters, affine, paths=paths)

    def basis(self, kinds: Kinds) -> Floats:
        return self.paths.basis(kinds)

    @cached_property
    def cells(self) -> Ints:
        """Where each parameter stands in the flattened matrices."""
        return np.asarray(self.affine[..., 1:].reshape(-1, self.size).argmax(axis=0))

    def of_paths(self, points: Floats) -> Floats:
        return self.paths.at(points).reshape(*points.shape[:-1], -1)[..., self.cells]


@dataclass(frozen=True, eq=False)
class _Quadratic(Objective):
    """As a function of the paths: a quadratic in the entries, with these slopes at `center`."""

    entries: Entries
    center: Floats
    gradient: Floats
    information: Floats

    def evaluate(self, point: Floats) -> Evaluation:
        entries = self.entries
        with np.errstate(all="ignore"):
            if not np.isfinite(move := entries.of_paths(point) - self.center).all():
                return OUTSIDE
        jacobian = entries.paths.slopes(point).reshape(-1, len(point))[entries.cells]
        slopes = self.gradient - self.information @ move
        weights = np.zeros(entries.affine.shape[:3])
        weights.flat[entries.cells] = slopes
        information = jacobian.T @ self.information @ jacobian
        information -= entries.paths.curvature(point, weights)
        value = float((self.gradient + slopes) @ move) / 2
        return among_saddles(Evaluation(value, slopes @ jacobian, Information.dense(information)))


def rival_starts(
    likelihood: Objective, entries: Entries, top: Optimum, starts: Sequence[Floats]
) -> list[Floats] | None:
    """Points near the other maxima to which starts of the paths lead, given one maximum.

    `likelihood` is in the `entries`. Returns None if the quadratic cannot be trusted.
    """
    if not top.converged:
        return None
    k, (own, rest) = entries.size, np.split(top.point, [entries.paths.size])
    point = np.concatenate([entries.of_paths(own), rest])
    here = likelihood.evaluate(point)
    if not np.isfinite(here.value):
        return None
    information = without_signs(here.information.corner)
    # The other parameters follow the entries, and stay at their own maximum.
    follow = -np.linalg.solve(information[k:, k:], information[k:, :k])
    profiled = information[:k, :k] + information[:k, k:] @ follow
    quadratic = _Quadratic(entries, point[:k], here.gradient[:k], profiled)
    rivals, moves = [], [np.zeros(k)]
    for start in starts:
        own = quadratic.maximize(start, _TOLERANCE, 50).point
        move = entries.of_paths(own) - point[:k]
        if np.abs(move).max() > _REACH:
            return None
        if all((move - other) @ profiled @ (move - other) > _SAME for other in moves):
            rest = advance(point, np.concatenate([move, follow @ move]), likelihood.ordered)[k:]
            rivals.append(np.concatenate([own + _SHORT * (start - own), rest]))
            moves.append(move)
    return rivals
