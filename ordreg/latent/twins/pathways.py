"""Common and independent pathway models of three or more traits.

Each trait also has components of its own, which are called specific.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from ordreg.latent.twins.paths import Paths, outer
from ordreg.numerics.arrays import Floats, Ints, sum_at
from ordreg.numerics.complex_step import hessian_of, values_and_slopes

_MOST_LEADERS = 5  # traits that each get a start in which they dominate the weakest factor


@dataclass(frozen=True, eq=False)
class Pathways(Paths):
    @abstractmethod
    def parts(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """The factors' variances (..., M), the loadings (..., M, T), and the specific variances."""

    @property
    @abstractmethod
    def kinds_by_trait(self) -> Ints:
        """The parameters (kinds, T) of each trait's `parts`, but for a continuous one's E."""

    def at(self, point: Floats) -> Floats:
        factors, loadings, specific = self.parts(point)
        matrices = (factors[..., None] * loadings)[..., None] * loadings[..., None, :]
        np.einsum("...tt->...t", matrices)[...] += specific
        return matrices

    def slopes(self, point: Floats) -> Floats:
        (factors, loadings, _), of_parts = _parts_and_slopes(self, point.tobytes())
        of_factors, of_loadings, of_specific = of_parts
        moved = factors[:, None, None] * of_loadings + loadings[..., None] * of_factors[:, None] / 2
        half = moved[:, :, None] * loadings[:, None, :, None]
        slopes: Floats = half + half.swapaxes(1, 2)
        np.einsum("mttk->mtk", slopes)[...] += of_specific
        return slopes

    def curvature(self, point: Floats, weights: Floats) -> Floats:
        """That of the matrices in their `parts`, and then that of the parts themselves.

        A trait's parts depend on few parameters, so one step serves all traits at once.
        """
        (factors, loadings, _), of_parts = _parts_and_slopes(self, point.tobytes())
        of_factors, of_loadings, _ = of_parts
        both = weights + weights.swapaxes(1, 2)
        pull = (both @ loadings[..., None])[..., 0]
        mixed = of_factors.T @ (pull[:, None] @ of_loadings)[:, 0]
        among = of_loadings.swapaxes(1, 2) @ (factors[:, None, None] * both) @ of_loadings
        by_factor, by_loading = pull * loadings / 2, factors[:, None] * pull
        by_specific = weights.diagonal(axis1=1, axis2=2)

        def by_trait(at: Floats) -> Floats:
            factors, loadings, specific = self.parts(at)
            terms = by_factor * factors[..., None] + by_loading * loadings + by_specific * specific
            return np.asarray(terms.sum(axis=-2))

        directions, cells = self._joint_steps
        own = sum_at(cells, hessian_of(by_trait, point, directions).ravel(), (self.size + 1) ** 2)
        return own.reshape(self.size + 1, -1)[:-1, :-1] + among.sum(axis=0) + mixed + mixed.T

    @cached_property
    def _joint_steps(self) -> tuple[Floats, Ints]:
        """A direction for each kind of parameter, and where each trait's Hessian in them belongs.

        An ordinal trait's missing variance has a further row and column.
        """
        variances = np.full(len(self.ordinal), self.size)
        variances[self.is_continuous] = self.split(np.arange(self.size))[-1]
        places = np.vstack([self.kinds_by_trait, variances])
        directions = (places[..., None] == np.arange(self.size)).any(axis=1).astype(float)
        return directions, (places[:, None] * (self.size + 1) + places).ravel()

    def _by_component(self, values: np.ndarray) -> np.ndarray:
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
    def counts(self) -> tuple[int, ...]:
        n = len(self.ordinal)
        return self.n_shared, n, self.n_shared * n, self.n_continuous

    @property
    def kinds_by_trait(self) -> Ints:
        paths, loadings, own, _ = self.split(np.arange(self.size))
        for_each_trait = np.repeat(paths[:, None], len(loadings), axis=1)
        return np.vstack([for_each_trait, loadings, self._by_component(own)])

    def parts(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        paths, loadings, own, free = self.split(point)
        factors = np.concatenate([paths**2, 1 - (paths**2).sum(axis=-1, keepdims=True)], axis=-1)
        common = factors[..., None] * loadings[..., None, :] ** 2
        specific = self._by_component(own) ** 2
        unique = self._unique(common[..., :-1, :], specific, free) - common[..., -1, :]
        every = loadings[..., None, :].repeat(len(self.letters), axis=-2)
        return factors, every, np.concatenate([specific, unique[..., None, :]], axis=-2)

    def starts(self, direct: Floats) -> list[Floats]:
        loadings = _one_factor(direct.sum(axis=0))
        between = outer(loadings) - np.diag(loadings**2)
        factors = (direct * between).sum(axis=(1, 2)).clip(0.05 * (between**2).sum())
        factors /= factors.sum()
        left = np.einsum("mtt->mt", direct) - factors[:, None] * loadings**2
        left = left.clip(0.02)
        left *= (np.einsum("mtt->t", direct) - loadings**2) / left.sum(axis=0)
        unique = (left[-1] + factors[-1] * loadings**2)[self.is_continuous]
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
    def counts(self) -> tuple[int, ...]:
        n = len(self.ordinal)
        return self.n_shared * n, self.n_shared * n, n, self.n_continuous

    @property
    def kinds_by_trait(self) -> Ints:
        return np.arange(self.size - self.n_continuous).reshape(-1, len(self.ordinal))

    def parts(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        common, own, angles, free = self.split(point)
        loadings, specific = self._by_component(common), self._by_component(own) ** 2
        unique = self._unique(loadings**2, specific, free)
        loadings = np.concatenate([loadings, (np.sqrt(unique) * np.sin(angles))[..., None, :]], -2)
        specific = np.concatenate([specific, (unique * np.cos(angles) ** 2)[..., None, :]], -2)
        return np.ones_like(loadings[..., 0]), loadings, specific

    def starts(self, direct: Floats) -> list[Floats]:
        """A weak factor has several maxima, each led by another trait. So it starts from each."""
        sd, starts = np.sqrt(np.einsum("mtt->mt", direct)), []
        loadings = np.array([_one_factor(matrix) for matrix in direct])
        weakest = int(np.argmin((loadings**2).sum(axis=1)))
        led = 0.9 * direct[weakest] / sd[weakest, :, None]
        strongest = np.argsort(-(led**2).sum(axis=1))[:_MOST_LEADERS]
        for weak in (loadings[weakest].copy(), *led[strongest]):
            loadings[weakest] = weak
            own, angles = np.sqrt(sd**2 - loadings**2)[:-1], np.arcsin(loadings[-1] / sd[-1])
            parts = loadings[:-1].ravel(), own.ravel(), angles, self.continuous_start(direct)
            starts.append(np.concatenate(parts))
        return starts


@lru_cache(1)
def _parts_and_slopes(paths: Pathways, point: bytes) -> tuple[list[Floats], list[Floats]]:
    """The last are kept, because `slopes` and `curvature` ask for the same ones in turn."""
    return values_and_slopes(paths.parts, np.frombuffer(point))


def _one_factor(matrix: Floats) -> Floats:
    """Loadings by principal axes, which leave each trait some variance of its own."""
    sd, reduced = np.sqrt(matrix.diagonal()), matrix.copy()
    for _ in range(8):
        sizes, axes = np.linalg.eigh(reduced)
        loadings = np.sqrt(max(sizes[-1], 0)) * axes[:, -1]
        loadings = loadings.clip(-0.9 * sd, 0.9 * sd)
        np.fill_diagonal(reduced, loadings**2)
    return np.asarray(loadings)
