"""Families as arrays. The first two people of each are its twins, and any others its siblings."""

from dataclasses import dataclass, fields, replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np

from ordreg.latent.observations import Observations, distinct_rows
from ordreg.numerics.arrays import Bools, Floats, Ints

N_TWINS = 2


class Kinds(NamedTuple):
    """The kinds of family that a model tells apart, which are the groups of its moments."""

    group: Ints  # (G,): the zygosity group
    dz: Ints  # (G,)
    sex: Ints  # (G, people)
    moderator: Floats  # (G, people), standardised
    error: Floats  # (G, people): the known variance of a score's error

    @classmethod
    def plain(cls, group: Ints, dz: Ints, sex: Ints) -> "Kinds":
        """At the moderator's reference value, and measured without error."""
        return cls(group, dz, sex, np.zeros(sex.shape), np.zeros(sex.shape))

    @property
    def place(self) -> Ints:
        """For each person: 0 or 1 for a twin, and 2 for any sibling."""
        return np.minimum(np.arange(self.sex.shape[1]), N_TWINS)


MZ_AND_DZ = Kinds.plain(np.arange(2), np.arange(2), np.zeros((2, N_TWINS), dtype=np.intp))


class FamilyVariables(NamedTuple):
    """The person and the trait of each of a family's variables, with the ordinal ones first."""

    person: Ints
    trait: Ints

    @property
    def position(self) -> Ints:
        """The variable (people, T) that holds each person's each trait."""
        return np.lexsort((self.trait, self.person)).reshape(self.person.max() + 1, -1)


@cache
def variables_for(sizes: tuple[int, ...], n_people: int) -> FamilyVariables:
    person, trait = np.divmod(np.arange(n_people * len(sizes)), len(sizes))
    order = np.argsort(np.array(sizes)[trait] == 0, kind="stable")
    return FamilyVariables(person[order], trait[order])


@dataclass(frozen=True, eq=False)
class Families:
    """n families of up to P people with T traits. An absent person has zeros but for `y`."""

    group: Ints  # (n,)
    dz: Ints  # (n,)
    y: Floats  # (n, P, T): levels from 0, or standardised values; NaN where missing
    x: Floats  # (n, P, q)
    sex: Ints  # (n, P)
    moderator: Floats  # (n, P)
    error: Floats  # (n, P)
    weight: Floats  # (n,)
    sizes: tuple[int, ...]  # each trait's number of levels, or 0 if it is continuous

    @classmethod
    def of_pairs(cls, dz: Ints, y: Floats, weight: Floats, size: int) -> "Families":
        """Twins (n, 2) with one trait, of whom nothing else is known."""
        zeros, x = np.zeros(y.shape), np.empty((*y.shape, 0))
        return cls(dz, dz, y[..., None], x, zeros.astype(np.intp), zeros, zeros, weight, (size,))

    @property
    def n_people(self) -> int:
        return self.y.shape[1]

    @cached_property
    def seen(self) -> Bools:
        return ~np.isnan(self.y)

    @cached_property
    def present(self) -> Bools:
        """Which people (n, P) have any trait."""
        return np.asarray(self.seen.any(axis=2))

    @cached_property
    def variables(self) -> FamilyVariables:
        return variables_for(self.sizes, self.n_people)

    @cached_property
    def levels(self) -> tuple[int, ...]:
        """Of each ordinal variable."""
        return tuple(self.sizes[t] for t in self.variables.trait.tolist() if self.sizes[t])

    @cached_property
    def answers(self) -> tuple[Ints, Floats]:
        """The ordinal variables' levels, with -1 for missing, and the continuous ones' values."""
        y, d = self.y[:, *self.variables], len(self.levels)
        return np.where(np.isnan(y[:, :d]), -1, y[:, :d]).astype(np.intp), y[:, d:]

    def merged(self) -> tuple["Families", Ints]:
        """The distinct families, so that each is evaluated once, and each family's among them."""
        (codes, values), x = self.answers, self.x.reshape(len(self.x), -1)
        integers = np.column_stack([self.dz, self.sex, self.group, np.isnan(values), codes])
        reals = np.hstack([self.moderator, self.error, values, x])
        rows, of_row, weight = distinct_rows(integers, reals[:, reals.any(axis=0)], self.weight)
        arrays = {f.name: getattr(self, f.name)[rows] for f in fields(self) if f.name != "sizes"}
        return replace(replace(self, **arrays), weight=weight), of_row

    def kinds(self, by_group: bool, by_sex: bool, moderated: bool) -> tuple[Kinds, Ints]:
        """The kinds that differ in zygosity and in what is asked for, and each family's kind."""
        if not (by_group or by_sex or moderated or self.error.any()):
            return Kinds.plain(
                MZ_AND_DZ.group, MZ_AND_DZ.dz, np.zeros((2, self.n_people), dtype=np.intp)
            ), self.dz
        group = self.group if by_group else self.dz
        sex = self.sex if by_sex else np.zeros_like(self.sex)
        moderator = self.moderator if moderated else np.zeros_like(self.moderator)
        integers, reals = np.column_stack([group, sex]), np.hstack([moderator, self.error])
        rows, kind, _ = distinct_rows(
            integers if by_sex else group[:, None], reals[:, reals.any(axis=0)], self.weight
        )
        return Kinds(group[rows], self.dz[rows], sex[rows], moderator[rows], self.error[rows]), kind

    def observations(self, kind: Ints, x: Floats) -> Observations:
        codes, values = self.answers
        return Observations.of_rows(codes, self.levels, self.weight, values=values, x=x, group=kind)

    def totals(self, trait: int, sets: Ints | int = 0, n_sets: int = 1) -> Floats:
        """People (sets, levels) in each level of a trait, given each person's set (n, P)."""
        seen, size = self.seen[..., trait], self.sizes[trait]
        places = (sets * size + self.y[..., trait])[seen].astype(np.intp)
        weights = self.weight.repeat(self.n_people)[seen.ravel()]
        return np.bincount(places, weights, n_sets * size).reshape(n_sets, size).astype(float)
