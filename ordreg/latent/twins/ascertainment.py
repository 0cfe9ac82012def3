"""Families that were sampled because a twin is affected: the regions that they came from."""

import math
from dataclasses import dataclass

import numpy as np

from ordreg.errors import DataError
from ordreg.latent.observations import Observations, distinct_rows
from ordreg.latent.tables import FIX_THRESHOLDS
from ordreg.latent.twins.families import N_TWINS, Families
from ordreg.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class AffectedTwin:
    """Sampling for a twin whose first trait is at the level `affected` or above.

    Complete ascertainment takes every pair with such a twin. Single ascertainment takes a pair in
    proportion to the number that it has, so the two twins' regions overlap and are averaged.
    """

    affected: int
    complete: bool

    def regions(self, families: Families, kind: Ints, x: Floats) -> tuple[Observations, ...]:
        seen, levels = families.seen[:, :N_TWINS, 0], families.levels
        rows, _, weights = distinct_rows(np.column_stack([kind, seen]), x, families.weight)
        of_twin, regions = np.flatnonzero(families.variables.trait == 0), []
        for twins in ([0], [1], [0, 1]):
            chosen = (seen[rows] == np.isin([0, 1], twins)).all(axis=1)
            if not chosen.any():
                continue
            low = np.zeros((len(twins), len(levels)), dtype=np.intp)
            high = low + levels
            low[range(len(twins)), of_twin[twins]] = self.affected
            if self.complete and len(twins) == 2:
                high[1, of_twin[0]] = self.affected
            at, box = rows[chosen].repeat(len(twins)), np.tile(range(len(twins)), chosen.sum())
            values = np.full((len(at), families.answers[1].shape[1]), np.nan)
            weight = -weights[chosen].repeat(len(twins))
            constant = 0.0 if self.complete else weights[chosen].sum() * math.log(len(twins))
            boxes = low[box], high[box], values, x[at], kind[at], weight
            regions.append(Observations(levels, *boxes, len(twins), constant))
        return tuple(regions)


@dataclass(frozen=True)
class SampledCells:
    """The cells of the MZ and the DZ table that pairs could have come from."""

    cells: tuple[tuple[tuple[bool, ...], ...], ...]

    def regions(self, families: Families, kind: Ints, x: Floats) -> tuple[Observations, ...]:
        return tuple(
            Observations.sampled_region(sampled, families.weight[kind == dz].sum(), dz)
            for dz, sampled in enumerate(np.array(self.cells))
            if not sampled.all()
        )


Ascertainment = AffectedTwin | SampledCells


def unidentified() -> DataError:
    return DataError(
        f"The ascertained pairs do not identify both the thresholds and the model. {FIX_THRESHOLDS}"
    )
