"""Who shares thresholds and means with whom, and where those lie among the parameters."""

from dataclasses import dataclass

import numpy as np

from ordreg.latent.margins import marginal_thresholds
from ordreg.latent.structured import Thresholds
from ordreg.latent.twins.families import N_TWINS, Kinds
from ordreg.latent.twins.sample import TwinSample
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.matrix import Matrix

# People who share their thresholds and means form a set. Each way of forming the sets says whether
# they differ by the twins' order, and by their group. "model" keeps any thresholds that the user
# fixed, and all the others estimate them. If `TwinSample.by_sex`, the sets always differ by sex.
SETS = {
    "model": (False, False),
    "free": (False, False),
    "twins": (True, False),
    "zygosity": (False, True),
    "both": (True, True),
}


@dataclass(frozen=True, eq=False)
class Locations:
    """The last parameters: slopes by trait, then means and thresholds by trait and set."""

    n_sets: int
    columns: Bools  # the covariates that keep a slope: separate sets absorb zygosity or birth order
    thresholds: Thresholds
    mean_place: Ints
    start: Floats
    size: int  # thresholds that merge for want of a level are counted all the same
    base: Ints  # for each set, the first one that the fitted model would merge it with
    places: tuple[Ints, ...]  # of each trait's thresholds (sets, levels - 1) or means (sets, 1)


def _keys(sample: TwinSample, sets: str, group: Ints, sex: Ints) -> Ints:
    """A number (n, people) that people share just if they share a set."""
    by_twin, by_group = SETS[sets]
    place = np.minimum(np.arange(sex.shape[1]), N_TWINS)
    keys = np.zeros_like(sex)
    if by_twin:
        keys = keys + place
    if by_group:
        keys = keys + 3 * np.where(place < N_TWINS, group[:, None], len(sample.groups))
    return 2 * keys + sex if sample.by_sex else 2 * keys


def place_locations(sample: TwinSample, kinds: Kinds, sets: str) -> Locations:
    families, starts = sample.families, sample.covariates.starts
    keys = _keys(sample, sets, families.group, families.sex)
    known = np.flatnonzero(np.bincount(keys[families.present]))
    of_person, of_kind = (
        known.searchsorted(own).clip(max=len(known) - 1)
        for own in (keys, _keys(sample, sets, kinds.group, kinds.sex))
    )
    if (of_kind == of_kind[0]).all():
        of_kind = of_kind[:1]
    n_sets, q = len(known), families.x.shape[2]
    columns = np.ones(q, dtype=bool)
    if n_sets > 1 and q:
        design = np.concatenate([np.eye(n_sets)[of_person][..., 1:], families.x], axis=2)
        columns = Moments.of(Matrix.from_array(design[families.present])).independent()[-q:]

    cuts, means = _Cuts(), list[float]()
    places: list[Ints] = []
    size = len(sample.traits) * int(columns.sum())
    for t, trait in enumerate(sample.traits):
        if not trait.levels:
            places.append(len(means) + np.arange(n_sets)[:, None])
            means += [0.0] * n_sets
        elif trait.fixed is not None and sets == "model":
            places.append(cuts.fixed(trait.fixed))
            continue
        else:
            fitted = starts[t][q:] if starts and n_sets == 1 and trait.fixed is None else None
            places.append(cuts.free(families.totals(t, of_person, n_sets), fitted))
        size += places[-1].size

    person, by_variable = families.variables.person, []
    mean_place = np.full((len(of_kind), len(person)), -1)
    for v, t in enumerate(families.variables.trait.tolist()):
        own = of_kind[:, person[v]]
        if not sample.traits[t].levels:
            mean_place[:, v] = places[t][own, 0]
        elif sample.traits[t].fixed is not None and sets == "model":
            by_variable.append(places[t][np.full_like(own, person[v] == 1)])
        else:
            by_variable.append(places[t][own])
    total = len(cuts.start) + len(cuts.constants)
    place = np.hstack([np.empty((len(of_kind), 0), dtype=np.intp), *by_variable]) % total
    thresholds = Thresholds(families.levels, place, np.array(cuts.constants), tuple(cuts.ordered))
    slopes = [start[:q][columns] for start in starts]
    start = np.concatenate([*slopes, means, cuts.start])
    base = (known[:, None] % 2 == known % 2).argmax(axis=1)
    by_trait = tuple(np.where(own < 0, own + total, own) for own in places)
    return Locations(n_sets, columns, thresholds, mean_place, start, size, base, by_trait)


class _Cuts:
    """Collects thresholds. A place below zero counts from the end of the constants."""

    def __init__(self) -> None:
        self.start: list[float] = []
        self.constants = [-np.inf, np.inf]
        self.ordered: list[slice] = []

    def fixed(self, values: Floats) -> Ints:
        """The places (twin, levels - 1) of given values. Siblings have the first twin's."""
        self.constants[:0] = values.ravel()
        return np.arange(values.size).reshape(values.shape) - len(self.constants)

    def free(self, totals: Floats, start: Floats | None) -> Ints:
        """The places (sets, levels - 1), from the people (sets, levels) in each level.

        A level that a set lacks has its two thresholds merged, which is their limit at the maximum.
        """
        places = []
        for counts in totals:
            used, first = counts > 0, len(self.start)
            cuts = marginal_thresholds(counts[used]) if start is None else start
            own = np.array([-2, *range(first, first + len(cuts)), -1])
            places.append(own[np.cumsum(used)[:-1]])
            self.ordered.append(slice(first, first + len(cuts)))
            self.start.extend(cuts)
        return np.array(places)
