"""Twin pairs as arrays, the regions that they were sampled from, and their thresholds' places."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ordreg.latent.margins import marginal_thresholds
from ordreg.latent.observations import Observations
from ordreg.latent.structured import Thresholds
from ordreg.numerics.arrays import Bools, Floats, Ints, sum_at


@dataclass(frozen=True, eq=False)
class Pairs:
    """Pairs with T traits. Responses are ordered by twin, then by trait."""

    dz: Ints  # (n,)
    codes: Ints  # (n, 2T), with -1 for missing
    x: Floats  # (n, 2, p), with zeros for an absent twin
    weight: Floats  # (n,)
    sizes: tuple[int, ...]  # each trait's number of levels

    @property
    def present(self) -> Bools:
        """Which twins (n, 2) have any response."""
        return np.asarray(self.codes.reshape(len(self.dz), 2, -1).max(axis=2) >= 0)

    def distinct(self) -> "Pairs":
        """The same sample with identical pairs merged, so that each is evaluated once."""
        return self.merged()[0]

    def merged(self) -> tuple["Pairs", Ints]:
        """The `distinct` pairs, and each pair's place among them."""
        n = len(self.dz)
        key = self.dz.astype(np.int64)
        for codes, size in zip(self.codes.T, 2 * self.sizes, strict=True):
            key = key * (size + 1) + codes + 1
        if self.x.size:
            rows = np.column_stack([key, self.x.reshape(n, -1)])
            key = np.ascontiguousarray(rows).view(f"V{8 * rows.shape[1]}")[:, 0]
        _, first, inverse = np.unique(key, return_index=True, return_inverse=True)
        weight = sum_at(inverse, self.weight, len(first))
        return Pairs(self.dz[first], self.codes[first], self.x[first], weight, self.sizes), inverse

    def boxes(self) -> Observations:
        """What was observed. A missing response spans all of its levels."""
        return Observations.of_rows(
            self.codes,
            2 * self.sizes,
            self.weight,
            group=self.dz,
            x=self.x.reshape(len(self.x), -1),
        )

    def counts(self, trait: int) -> Floats:
        """Twins (zygosity, twin, level) in each level of a trait."""
        size = self.sizes[trait] + 1
        codes = self.codes[:, trait :: len(self.sizes)] + 1
        place = (2 * self.dz[:, None] + np.arange(2)) * size + codes
        totals = sum_at(place.ravel(), np.repeat(self.weight, 2), 4 * size)
        return totals.reshape(2, 2, size)[..., 1:]


def affected_regions(pairs: Pairs, affected: int, complete: bool) -> list[Observations]:
    """The regions of pairs sampled for a twin whose first trait is `affected` or above.

    Complete ascertainment takes every pair with such a twin. Single ascertainment takes a pair in
    proportion to the number that it has, so the two twins' regions overlap and are averaged.
    """
    traits = len(pairs.sizes)
    seen = np.full(pairs.codes.shape, -1)
    seen[:, ::traits] = np.minimum(pairs.codes[:, ::traits], 0)
    kinds = Pairs(pairs.dz, seen, pairs.x, pairs.weight, pairs.sizes).distinct()
    regions = []
    for twins in ([0], [1], [0, 1]):
        rows = ((kinds.codes[:, ::traits] == 0) == np.isin([0, 1], twins)).all(axis=1)
        if not rows.any():
            continue
        shape = (int(rows.sum()), len(twins), 2 * traits)
        low, high = np.zeros(shape, dtype=np.intp), np.full(shape, 2 * pairs.sizes)
        for box, twin in enumerate(twins):
            low[:, box, twin * traits] = affected
        if complete and len(twins) == 2:
            high[:, 1, 0] = affected
        weight = kinds.weight[rows]
        constant = 0.0 if complete else float(weight.sum()) * math.log(len(twins))
        at = np.flatnonzero(rows).repeat(len(twins))
        regions.append(
            Observations(
                2 * pairs.sizes,
                low.reshape(len(at), -1),
                high.reshape(len(at), -1),
                np.empty((len(at), 0)),
                kinds.x[at].reshape(len(at), -1),
                kinds.dz[at],
                -kinds.weight[at],
                len(twins),
                constant,
            )
        )
    return regions


Sets = tuple[tuple[int, int], ...]  # which set of thresholds each zygosity's twins use
SHARED = ((0, 0), (0, 0))
BY_TWIN = ((0, 1), (0, 1))
BY_ZYGOSITY = ((0, 0), (1, 1))
SEPARATE = ((0, 1), (2, 3))


def place_thresholds(
    pairs: Pairs, fixed: Sequence[Floats | None], sets: Sets = SHARED
) -> tuple[Thresholds, Floats]:
    """The thresholds' places, and a start for the free ones.

    `fixed` has, for each trait, None or values (twin, levels - 1).

    A level that one of several sets lacks has its two thresholds merged, which is their limit at
    the maximum.
    """
    traits, groups = len(pairs.sizes), np.array(sets)
    place = np.full((2, 2, traits, max(pairs.sizes) + 1), -1)
    start: list[float] = []
    constants, ordered = [-np.inf, np.inf], []  # places below zero count from the end
    place[..., 0] = -2
    for trait, (size, given) in enumerate(zip(pairs.sizes, fixed, strict=True)):
        if given is not None:
            constants[:0] = given.ravel()
            place[:, :, trait, 1:size] = np.arange(given.size).reshape(2, -1) - len(constants)
            continue
        counts = pairs.counts(trait)
        for group in range(groups.max() + 1):
            totals = counts[groups == group].sum(axis=0)
            used = (totals > 0) | (sets == SHARED)
            cuts = marginal_thresholds(np.where(totals > 0, totals, totals.mean())[used])
            own = np.array([-2, *range(len(start), len(start) + len(cuts)), -1])
            place[groups == group, trait, 1:size] = own[np.cumsum(used)[:-1]]
            ordered.append(slice(len(start), len(start) + len(cuts)))
            start.extend(cuts)
    place = place.reshape(2, 2 * traits, -1) % (len(start) + len(constants))
    place = np.hstack([place[:, v, 1:size] for v, size in enumerate(2 * pairs.sizes)])
    return Thresholds(2 * pairs.sizes, place, np.array(constants), tuple(ordered)), np.array(start)
