"""The search for the several maxima of a model of paths.

The likelihood is costly, and nearly quadratic in the entries of the components. The map from paths
to those entries is cheap, and it is what makes several maxima. So the starts first climb a
quadratic that stands in for the likelihood, and those that end at a known maximum are dropped.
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
from ordreg.numerics.newton import Optimum, advance
from ordreg.numerics.saddles import climb_together, without_signs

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
class _Quadratic:
    """As a function of the paths: a quadratic in the entries, with these slopes at `center`."""

    entries: Entries
    center: Floats
    gradient: Floats
    information: Floats

    def values(self, points: Floats) -> Floats:
        """At points (..., k); NaN outside the domain of the paths."""
        with np.errstate(all="ignore"):
            moves = self.entries.of_paths(points) - self.center
            return np.asarray(((self.gradient - moves @ self.information / 2) * moves).sum(axis=-1))

    def derivatives(self, points: Floats) -> tuple[Floats, Floats]:
        """The gradients and informations at a stack of points (s, k)."""
        entries, (s, k) = self.entries, points.shape
        moves = entries.of_paths(points) - self.center
        jacobians = entries.paths.slopes(points).reshape(s, -1, k).take(entries.cells, axis=1)
        slopes = self.gradient - moves @ self.information
        weights = np.zeros((s, *entries.affine.shape[:3]))
        weights.reshape(s, -1)[:, entries.cells] = slopes
        informations = jacobians.swapaxes(1, 2) @ (self.information @ jacobians)
        informations -= entries.paths.curvature(points, weights)
        return (slopes[:, None] @ jacobians)[:, 0], informations


def rival_starts(
    likelihood: Objective, entries: Entries, tops: Sequence[Optimum], starts: Sequence[Floats]
) -> list[Floats] | None:
    """Points near the further maxima to which starts of the paths lead, given some maxima.

    `likelihood` is in the `entries`, and is expanded at the highest of `tops`. Returns None if the
    quadratic cannot be trusted.
    """
    if not (tops := [top for top in tops if top.converged]):
        return None
    own, rest = np.split(max(tops, key=lambda top: top.value).point, [entries.paths.size])
    center = entries.of_paths(own)
    known = [entries.of_paths(top.point[: len(own)]) - center for top in tops]
    return _screen(likelihood, entries, np.concatenate([center, rest]), starts, known)


def screened_starts(
    likelihood: Objective, entries: Entries, direct: Floats, rest: Floats, starts: Sequence[Floats]
) -> list[Floats] | None:
    """Points near the maxima to which starts of the paths lead, before any maximum is known.

    The likelihood is expanded at the `direct` estimates of the matrices, with `rest` for its other
    parameters. Returns None if the quadratic cannot be trusted.
    """
    point = np.concatenate([direct.ravel()[entries.cells], rest])
    return _screen(likelihood, entries, point, starts, [])


def _screen(
    likelihood: Objective,
    entries: Entries,
    point: Floats,
    starts: Sequence[Floats],
    known: list[Floats],
) -> list[Floats] | None:
    """Expand at `point`. The `known` maxima are given as moves of the entries from there."""
    k = entries.size
    here = likelihood.evaluate(point)
    if not np.isfinite(here.value):
        return None
    information = without_signs(here.information.corner)
    # The other parameters follow the entries, and stay at their own maximum.
    follow = -np.linalg.solve(information[k:, k:], information[k:, :k])
    profiled = information[:k, :k] + information[:k, k:] @ follow
    quadratic = _Quadratic(entries, point[:k], here.gradient[:k], profiled)
    rivals, moves = [], known.copy()
    ends = climb_together(quadratic.values, quadratic.derivatives, np.array(starts), _TOLERANCE, 50)
    for start, own, move in zip(starts, ends, entries.of_paths(ends) - point[:k], strict=True):
        if np.abs(move).max() > _REACH:
            return None
        if all((move - other) @ profiled @ (move - other) > _SAME for other in moves):
            rest = advance(point, np.concatenate([move, follow @ move]), likelihood.ordered)[k:]
            rivals.append(np.concatenate([own + _SHORT * (start - own), rest]))
            moves.append(move)
    return rivals
