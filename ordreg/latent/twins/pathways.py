"""Common and independent pathway models of three or more traits.

Each trait also has components of its own, which are called specific.
"""

from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from ordreg.latent.twins.paths import Paths, diagonal, outer
from ordreg.numerics.arrays import Floats

_MOST_LEADERS = 5  # traits that each get a start in which they dominate the weakest factor


class Factors(NamedTuple):
    """The common factors at points (..., k)."""

    variances: Floats  # (..., M)
    loadings: Floats  # (..., M, T)
    of_variances: Floats  # (..., M, k)
    of_loadings: Floats  # (..., M, T, k)
    # From weights of the variances and of the loadings to the Hessian of their sum.
    curvature: Callable[[Floats, Floats], Floats]


@dataclass(frozen=True, eq=False)
class Pathways(Paths):
    """Each matrix is a factor's variance times its loadings' products, plus a diagonal."""

    @abstractmethod
    def parts(self, point: Floats) -> tuple[Floats, Floats, Floats]:
        """The factors' variances (..., M), the loadings (..., M, T), and the specific variances."""

    @abstractmethod
    def factors(self, point: Floats) -> Factors:
        """The first two `parts`, with their derivatives."""

    @property
    @abstractmethod
    def of_specific_paths(self) -> Floats:
        """The slopes (M - 1, T, k) of the roots of the specific variances besides E's."""

    def at(self, point: Floats) -> Floats:
        factors, loadings, specific = self.parts(point)
        matrices = (factors[..., None] * loadings)[..., None] * loadings[..., None, :]
        np.einsum("...tt->...t", matrices)[...] += specific
        return matrices

    def slopes(self, point: Floats) -> Floats:
        variances, loadings, of_variances, of_loadings, _ = self._factors_at(point)
        moved = variances[..., None, None] * of_loadings
        moved += loadings[..., None] / 2 * of_variances[..., None, :]
        half = moved[..., None, :] * loadings[..., None, :, None]
        slopes: Floats = half + half.swapaxes(-2, -3)
        own = np.einsum("...ttk->...tk", slopes)
        own[..., :-1, :, :] += 2 * point[..., None, None, :] * self.of_specific_paths
        shared = own[..., :-1, :, :].sum(axis=-3)
        own[..., -1, :, :] = self._of_free - self._is_ordinal[:, None] * shared
        return slopes

    def curvature(self, point: Floats, weights: Floats) -> Floats:
        variances, loadings, of_variances, of_loadings, curvature = self._factors_at(point)
        both = weights + weights.swapaxes(-1, -2)
        # E's diagonal is a parameter, or what the other components leave.
        own = np.einsum("...tt->...t", both)
        own[..., :-1, :] -= self._is_ordinal * own[..., -1:, :]
        own[..., -1, :] = 0
        pull = (both @ loadings[..., None])[..., 0]
        mixed = of_variances.swapaxes(-1, -2) @ (pull[..., None, :] @ of_loadings)[..., 0, :]
        bent = (variances[..., None, None] * both) @ of_loadings
        flat = *point.shape[:-1], -1, self.size
        total = of_loadings.reshape(flat).swapaxes(-1, -2) @ bent.reshape(flat)
        total += mixed + mixed.swapaxes(-1, -2)
        total += curvature((pull * loadings).sum(axis=-1) / 2, variances[..., None] * pull)
        specific = np.einsum("...mt,mtk->...k", own[..., :-1, :], self.of_specific_paths)
        np.einsum("...kk->...k", total)[...] += specific
        return np.asarray(total)

    def _factors_at(self, point: Floats) -> Factors:
        return _last_factors(self, point.tobytes(), point.shape)

    @cached_property
    def _picks(self) -> list[Floats]:
        """The slopes (count, k) of each kind of parameter."""
        return [columns.T for columns in self.split(np.eye(self.size))]

    @cached_property
    def _of_free(self) -> Floats:
        """The slopes (T, k) of the continuous traits' E, which are the last parameters."""
        return np.asarray(np.eye(len(self.ordinal))[:, self.is_continuous] @ self._picks[-1])

    @cached_property
    def _is_ordinal(self) -> Floats:
        return np.array(self.ordinal, dtype=float)

    def _picks_by_component(self, kind: int) -> Floats:
        return self._picks[kind].reshape(self.n_shared, len(self.ordinal), self.size)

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

    @cached_property
    def of_specific_paths(self) -> Floats:
        return self._picks_by_component(2)

    def factors(self, point: Floats) -> Factors:
        variances, loadings, _ = self.parts(point)
        of_paths, of_loadings, *_ = self._picks
        # Each variance is a constant, plus these multiples of the squared parameters.
        squares = np.vstack([of_paths, -of_paths.sum(axis=0)])
        return Factors(
            variances,
            loadings,
            2 * squares * point[..., None, :],
            np.broadcast_to(of_loadings, (*loadings.shape, self.size)),
            lambda by_variance, _: diagonal(2 * by_variance @ squares),
        )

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

    @cached_property
    def of_specific_paths(self) -> Floats:
        return self._picks_by_component(1)

    @cached_property
    def _squares(self) -> Floats:
        """The multiples (T, k) of the squared parameters in each trait's E."""
        shared = self._picks_by_component(0) + self.of_specific_paths
        return np.asarray(-self._is_ordinal[:, None] * shared.sum(axis=0))

    def factors(self, point: Floats) -> Factors:
        """Only E's loadings, sqrt(unique) * sin(angle), are not parameters themselves."""
        common, _, angles, _ = self.split(point)
        unique = point @ self._of_free.T + point**2 @ self._squares.T + self._is_ordinal
        of_log_unique = (self._of_free + 2 * self._squares * point[..., None, :]) / unique[
            ..., None
        ]
        root, of_angles = np.sqrt(unique), self._picks[2]
        last, turn = root * np.sin(angles), root * np.cos(angles)
        loadings = np.concatenate([self._by_component(common), last[..., None, :]], axis=-2)
        of_loadings = np.empty((*loadings.shape, self.size))
        of_loadings[..., :-1, :, :] = self._picks_by_component(0)
        of_loadings[..., -1, :, :] = (
            last[..., None] / 2 * of_log_unique + turn[..., None] * of_angles
        )

        def curvature(_: Floats, by_loading: Floats) -> Floats:
            along, across = (by_loading[..., -1, :] * part for part in (last, turn))
            by_unique = across[..., None] * of_angles - along[..., None] / 4 * of_log_unique
            both = of_log_unique.swapaxes(-1, -2) @ by_unique
            total = (both + both.swapaxes(-1, -2)) / 2
            np.einsum("...kk->...k", total)[...] += (
                along / unique
            ) @ self._squares - along @ of_angles
            return np.asarray(total)

        ones = np.ones(loadings.shape[:-1])
        return Factors(ones, loadings, np.zeros((*ones.shape, self.size)), of_loadings, curvature)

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
        loadings = _one_factor(direct)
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
def _last_factors(paths: Pathways, points: bytes, shape: tuple[int, ...]) -> Factors:
    """The last are kept, because `slopes` and `curvature` ask for the same ones in turn."""
    return paths.factors(np.frombuffer(points).reshape(shape))


def _one_factor(matrices: Floats) -> Floats:
    """Loadings (..., T) by principal axes, which leave each trait some variance of its own."""
    reduced = matrices.copy()
    variances = np.einsum("...tt->...t", reduced)
    most = 0.9 * np.sqrt(variances)
    for _ in range(8):
        sizes, axes = np.linalg.eigh(reduced)
        loadings = (np.sqrt(np.maximum(sizes[..., -1:], 0)) * axes[..., -1]).clip(-most, most)
        variances[...] = loadings**2
    return np.asarray(loadings)
