"""Common and independent pathway models of three or more traits.

Each trait also has components of its own, which are called specific.
"""

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from ordreg.latent.twins.paths import Paths, diagonal, outer
from ordreg.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class Pathways(Paths):
    @abstractmethod
    def parts(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """The factors' variances (..., M), the loadings (..., M, T), and the specific variances."""

    def at(self, point: Floats) -> Floats:
        factors, loadings, specific = self.parts(point)
        return factors[..., None, None] * outer(loadings) + diagonal(specific)

    def weighted_sum(self, point: Floats, weights: Floats) -> Floats:
        """Without forming the matrices, which for twenty traits is several times as fast."""
        factors, loadings, specific = self.parts(point)
        total = np.tensordot(specific, np.einsum("mtt->mt", weights), 2)
        for m, own in enumerate(weights):
            columns = loadings[..., m, :]
            total += factors[..., m] * (np.tensordot(columns, own, 1) * columns).sum(axis=-1)
        return total

    def _by_component(self, values: Floats) -> Floats:
        return values.reshape(*values.shape[:-1], self.n_shared, len(self.ordinal))

    def _unique(self, common: Floats, specific: Floats, free: Floats) -> Floats:
        return self.unique_variances((common + specific).sum(axis=-2), free)

    def on_bound(self, point: Floats) -> bool:
        """Specific variances of zero are usual, and leave the shares their errors."""
        return False


@dataclass(frozen=True, eq=False)
class CommonPathway(Pathways):
    """One latent trait, whose variance of one is split into the components."""

    @property
    def sizes(self) -> tuple[int, ...]:
        n = len(self.ordinal)
        return self.n_shared, n, self.n_shared * n, self.n_continuous

    def parts(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        paths, loadings, own, free = self.split(point)
        factors = np.concatenate([paths**2, 1 - (paths**2).sum(axis=-1, keepdims=True)], axis=-1)
        common, specific = (
            factors[..., None] * loadings[..., None, :] ** 2,
            self._by_component(own) ** 2,
        )
        unique = self._unique(common[..., :-1, :], specific, free) - common[..., -1, :]
        every = np.broadcast_to(loadings[..., None, :], common.shape)
        return factors, every, np.concatenate([specific, unique[..., None, :]], axis=-2)

    def starts(self, direct: Floats) -> list[Floats]:
        loadings = _one_factor(direct.sum(axis=0))
        between = outer(loadings) - np.diag(loadings**2)
        factors = (direct * between).sum(axis=(1, 2)).clip(0.05 * (between**2).sum())
        factors /= factors.sum()
        left = np.einsum("mtt->mt", direct) - factors[:, None] * loadings**2
        left = left.clip(0.02)
        left *= (np.einsum("mtt->t", direct) - loadings**2) / left.sum(axis=0)
        unique = (left[-1] + factors[-1] * loadings**2)[~np.array(self.ordinal)]
        return [
            np.concatenate([np.sqrt(factors[:-1]), loadings, np.sqrt(left[:-1]).ravel(), unique])
        ]


@dataclass(frozen=True, eq=False)
class IndependentPathways(Pathways):
    """One factor for each component.

    A trait's E is split by an angle, so that neither its common nor its specific part can be
    negative. Without that, one loading runs off to infinity where E is nearly uncorrelated.
    """

    @property
    def sizes(self) -> tuple[int, ...]:
        n = len(self.ordinal)
        return self.n_shared * n, self.n_shared * n, n, self.n_continuous

    def parts(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        common, own, angles, free = self.split(point)
        loadings, specific = self._by_component(common), self._by_component(own) ** 2
        unique = self._unique(loadings**2, specific, free)
        loadings = np.concatenate([loadings, (np.sqrt(unique) * np.sin(angles))[..., None, :]], -2)
        specific = np.concatenate([specific, (unique * np.cos(angles) ** 2)[..., None, :]], -2)
        return np.ones_like(loadings[..., 0]), loadings, specific

    def starts(self, direct: Floats) -> list[Floats]:
        """The weakest component has several maxima, so it also starts from its other axes."""
        sd, starts = np.sqrt(np.einsum("mtt->mt", direct)), []
        loadings = np.array([_one_factor(matrix) for matrix in direct])
        weakest = int(np.argmin((loadings**2).sum(axis=1)))
        for axis in range(3):
            loadings[weakest] = _one_factor(direct[weakest], axis)
            own, angles = np.sqrt(sd**2 - loadings**2)[:-1], np.arcsin(loadings[-1] / sd[-1])
            parts = loadings[:-1].ravel(), own.ravel(), angles, self.continuous_start(direct)
            starts.append(np.concatenate(parts))
        return starts


def _one_factor(matrix: Floats, axis: int = 0) -> Floats:
    """Loadings by principal axes, which leave each trait some variance of its own."""
    sd, reduced = np.sqrt(matrix.diagonal()), matrix.copy()
    for _ in range(1 if axis else 8):
        sizes, axes = np.linalg.eigh(reduced)
        loadings = np.sqrt(max(sizes[-1 - axis], 0)) * axes[:, -1 - axis]
        loadings = loadings.clip(-0.9 * sd, 0.9 * sd)
        np.fill_diagonal(reduced, loadings**2)
    return np.asarray(loadings)
