"""Components that are squares and products of paths, and so cannot be negative.

A variance of zero is then an ordinary maximum in the paths, and Newton's method needs no bounds.
E is never shared, so it needs a path only where a moderator acts on it.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from ordreg.latent.twins.components import ZERO, Components
from ordreg.latent.twins.families import Kinds
from ordreg.numerics.arrays import Bools, Floats

_LEAST_START = 0.03  # a path of zero has no slope, so a climb could not leave it


@dataclass(frozen=True, eq=False)
class Paths(Components):
    letters: str
    ordinal: tuple[bool, ...]  # of each trait

    @property
    def n_shared(self) -> int:
        """The number of components besides E."""
        return len(self.letters) - 1

    @property
    def n_continuous(self) -> int:
        return self.ordinal.count(False)

    @property
    @abstractmethod
    def counts(self) -> tuple[int, ...]:
        """The number of parameters of each kind, in order."""

    @cached_property
    def size(self) -> int:
        return sum(self.counts)

    @abstractmethod
    def starts(self, direct: Floats) -> list[Floats]:
        """Points to climb from, given components (M, T, T) that `admissible` has made."""

    @property
    def unit_variances(self) -> tuple[bool, ...]:
        """For each row of the matrices, whether their diagonal entries there sum to one."""
        return self.ordinal

    @cached_property
    def _spans(self) -> list[slice]:
        return [slice(*ends) for ends in pairwise(accumulate(self.counts, initial=0))]

    @cached_property
    def is_continuous(self) -> Bools:
        return ~np.array(self.ordinal)

    def split(self, point: np.ndarray) -> list[np.ndarray]:
        return [point[..., span] for span in self._spans]

    def unique_variances(self, shared: Floats, free: Floats) -> Floats:
        """Each trait's E: what `shared` leaves of one, or a continuous trait's `free` value."""
        unique = 1 - shared
        unique[..., self.is_continuous] = free
        return np.asarray(unique)

    def continuous_start(self, direct: Floats) -> Floats:
        return np.asarray(direct[-1].diagonal()[self.is_continuous])

    def on_bound(self, point: Floats) -> bool:
        return bool((np.einsum("mtt->mt", self.at(point)).max(axis=1) < ZERO).any())

    def off_bounds(self, point: Floats) -> Floats:
        """A point nearby, from which any path that is zero can grow."""
        first = np.arange(len(point)) < self.counts[0]
        return np.where(first & (np.abs(point) < 0.1), 0.3, point)

    def toward_other_maxima(self, point: Floats) -> list[Floats]:
        """Given the highest maximum, starts that may lead to others that are nearly as high."""
        return []


def admissible(direct: Floats) -> Floats:
    """Positive definite components near some that may not be, with the same total variances."""
    sizes, axes = np.linalg.eigh(direct)
    total = np.einsum("mtt->t", direct).clip(_LEAST_START)
    lifted = (axes * sizes.clip(_LEAST_START * total.min())[:, None]) @ axes.swapaxes(1, 2)
    scale = np.sqrt(total / np.einsum("mtt->t", lifted))
    return np.asarray(lifted * np.outer(scale, scale))


def outer(columns: Floats) -> Floats:
    return columns[..., :, None] * columns[..., None, :]


def diagonal(values: Floats) -> Floats:
    return values[..., None] * np.eye(values.shape[-1])


def with_unique(shared: Floats, unique: Floats) -> Floats:
    """All the components, from those besides E and E's matrix."""
    return np.concatenate([shared, unique[..., None, :, :]], axis=-3)


@dataclass(frozen=True, eq=False)
class Roots(Paths):
    """Correlated factors that are positive semidefinite: each is a symmetric matrix squared.

    Unlike a Cholesky factor, a symmetric root stays determined when the matrix loses rank.
    """

    @property
    def counts(self) -> tuple[int, ...]:
        n = len(self.ordinal)
        return self.n_shared * n * (n + 1) // 2, n * (n - 1) // 2, self.n_continuous

    def at(self, point: Floats) -> Floats:
        entries, covariances, free = self.split(point)
        n, lead = len(self.ordinal), point.shape[:-1]
        roots = np.zeros((*lead, self.n_shared, n, n), dtype=point.dtype)
        first, second = np.triu_indices(n)
        entries = entries.reshape(*roots.shape[:-2], n * (n + 1) // 2)
        roots[..., first, second] = roots[..., second, first] = entries
        shared = roots @ roots
        unique = diagonal(self.unique_variances(np.einsum("...mtt->...t", shared), free))
        first, second = np.triu_indices(n, 1)
        unique[..., first, second] = unique[..., second, first] = covariances
        return with_unique(shared, unique)

    def starts(self, direct: Floats) -> list[Floats]:
        n, (sizes, axes) = len(self.ordinal), np.linalg.eigh(direct[:-1])
        roots = (axes * np.sqrt(sizes.clip(0))[:, None]) @ axes.swapaxes(1, 2)
        entries, covariances = roots[:, *np.triu_indices(n)], direct[-1][np.triu_indices(n, 1)]
        return [np.concatenate([entries.ravel(), covariances, self.continuous_start(direct)])]

    def on_bound(self, point: Floats) -> bool:
        return bool((np.linalg.eigvalsh(self.at(point)[:-1]) < ZERO).any())

    def off_bounds(self, point: Floats) -> Floats:
        return self.starts(admissible(self.at(point)))[0]


@dataclass(frozen=True, eq=False)
class BySex(Paths):
    """One trait whose components differ between the sexes.

    Each path is a parameter squared: paths of opposite signs would let a model without qualitative
    differences imitate them.

    Attributes:
        limitation: `"scalar"` has the same shares in both sexes, and `"quantitative"` has each
            sex's own. `"qualitative"` also frees the covariance of the sexes' A.
        bounded: Keeps the correlation of the sexes' A at one or below.
    """

    limitation: str = "quantitative"
    bounded: bool = False

    @property
    def counts(self) -> tuple[int, ...]:
        if self.limitation == "scalar":
            return self.n_shared, 1, 1
        return 2 * self.n_shared, 2 * self.n_continuous, int(self.limitation == "qualitative")

    @property
    def unit_variances(self) -> tuple[bool, ...]:
        return self.ordinal * 2

    def basis(self, kinds: Kinds) -> Floats:
        return np.eye(2)[kinds.sex]

    def at(self, point: Floats) -> Floats:
        roots, free, last = self.split(point)
        if self.limitation == "scalar":
            scale = np.concatenate([np.ones_like(last), last], axis=-1)
            return (
                np.concatenate([roots**2, free], axis=-1)[..., None, None]
                * outer(scale)[..., None, :, :]
            )
        shared = outer(roots.reshape(*point.shape[:-1], self.n_shared, 2) ** 2)
        if self.limitation == "qualitative":
            both = shared[..., 0, 0, 1] * (1 - last[..., 0] ** 2) if self.bounded else last[..., 0]
            shared[..., 0, 0, 1] = shared[..., 0, 1, 0] = both
        unique = 1 - np.einsum("...mss->...s", shared) if self.ordinal[0] else free
        return with_unique(shared, diagonal(unique))

    def starts(self, direct: Floats) -> list[Floats]:
        shared, unique = direct[:-1, 0, 0], self.continuous_start(direct)
        if self.limitation == "scalar":
            return [np.concatenate([np.sqrt(shared), unique, [1.0]])]
        last = [0.4 if self.bounded else 0.85 * shared[0]] if self.counts[-1] else []
        start = np.concatenate([shared.repeat(2) ** 0.25, unique.repeat(2), last])
        if self.n_shared < 2 or self.limitation == "qualitative":
            return [start]
        # Unlike opposite-sex twins can be explained by C in either sex, which gives two maxima.
        tilts = np.ones((2, self.size))
        tilts[:, :4] = [1.05, 0.8, 0.5, 1.2], [0.8, 1.05, 1.2, 0.5]
        return [start, *(start * tilts)]

    def toward_other_maxima(self, point: Floats) -> list[Floats]:
        """Each sex keeps the sum of its first two components, and the second's share varies."""
        if self.n_shared < 2 or self.limitation == "scalar":
            return []
        sums = (point[:4] ** 4).reshape(2, 2).sum(axis=0).clip(_LEAST_START)
        second = np.array([[0.5, 0.01], [0.01, 0.5], [0.01, 0.01], [0.9, 0.9]])  # by sex
        roots = np.hstack([(1 - second) * sums, second * sums]) ** 0.25
        return [np.concatenate([own, point[4:]]) for own in roots]

    def on_bound(self, point: Floats) -> bool:
        held = self.bounded and self.limitation == "qualitative" and point[-1] ** 2 < ZERO
        return bool(held or (np.einsum("mss->ms", self.at(point)) < ZERO).any())


@dataclass(frozen=True, eq=False)
class Moderated(Paths):
    """One trait whose paths are linear in a moderator (Purcell 2002).

    An ordinal trait has a variance of one at the moderator's reference value, and thresholds that
    do not move (Medland, Neale, Eaves and Neale 2009).

    Attributes:
        moderated: The components whose paths have a slope.
        binary: One threshold cannot tell a change of the variance from a change of the mean. The
            slope of E's path is then such that the variance is level at the reference value.
    """

    moderated: str = ""
    binary: bool = False

    @property
    def _sloped(self) -> list[int]:
        """The components whose slopes are parameters."""
        letters = self.letters[:-1] if self.binary else self.letters
        return [m for m, letter in enumerate(letters) if letter in self.moderated]

    @property
    def counts(self) -> tuple[int, ...]:
        return self.n_shared, self.n_continuous, len(self._sloped)

    @property
    def unit_variances(self) -> tuple[bool, ...]:
        return *self.ordinal, False

    def basis(self, kinds: Kinds) -> Floats:
        return np.stack([np.ones_like(kinds.moderator), kinds.moderator], axis=-1)

    def paths(self, point: Floats) -> Floats:
        """(..., M, 2): each path at the reference value, and its slope."""
        shared, unique, free = self.split(point)
        if self.ordinal[0]:
            unique = np.sqrt(1 - (shared**2).sum(axis=-1, keepdims=True))
        levels = np.concatenate([shared, unique], axis=-1)
        slopes = np.zeros_like(levels)
        slopes[..., self._sloped] = free
        if self.binary:
            slopes[..., -1] = -(levels * slopes).sum(axis=-1) / levels[..., -1]
        return np.stack([levels, slopes], axis=-1)

    def at(self, point: Floats) -> Floats:
        return outer(self.paths(point))

    def starts(self, direct: Floats) -> list[Floats]:
        levels = np.sqrt(direct[: sum(self.counts[:2]), 0, 0])
        level = np.concatenate([levels, np.zeros(len(self._sloped))])
        starts = [level]
        if self._sloped[:2] == [0, 1] and self.n_shared > 1:
            # A rising with C falling can fit nearly as well as the reverse: each has a maximum.
            tilt = np.zeros(self.size)
            tilt[len(levels) : len(levels) + 2] = 0.1, -0.1
            starts = [level + tilt, level - tilt]
        # A small component may be better served by a path that changes its sign.
        for at, m in enumerate(self._sloped):
            if m < self.n_shared and direct[m, 0, 0] < 0.15 * direct.sum():
                starts.append(level.copy())
                starts[-1][[m, len(levels) + at]] = 0.01, 0.2
        return starts
