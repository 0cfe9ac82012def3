"""Relatives' correlations, free of the variance model, and the test that its groups are alike."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, combinations_with_replacement
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordreg.core.roles import CORRELATIONS
from ordreg.latent.boundary import boundary_drop, one_sided
from ordreg.latent.twins.estimate import estimates_of
from ordreg.latent.twins.families import N_TWINS, Kinds
from ordreg.latent.twins.maximum import Derived, TwinMaximum
from ordreg.latent.twins.models import TwinModels
from ordreg.latent.twins.profile import Profiles
from ordreg.latent.twins.sample import TwinSample
from ordreg.latent.twins.specification import TwinSpecification
from ordreg.latent.twins.structure import EDGE
from ordreg.latent.twins.wald_tests import equal_locations, verdict_on
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.correlation import correlations_of
from ordreg.sampling.variance import Verdict


class Relationship(NamedTuple):
    """Two people of one family, who stand for all relatives of their kind."""

    name: Hashable
    family: int
    people: tuple[int, int]
    dz: int  # siblings share genes as DZ twins do
    sexes: tuple[int, ...]

    @property
    def is_twins(self) -> bool:
        return self.people == (0, 1)


def relationships(sample: TwinSample) -> list[Relationship]:
    """Each group of twins that has a whole pair, and then siblings by sex."""
    families, found = sample.families, []
    whole = families.present[:, :N_TWINS].all(axis=1)
    for g, group in enumerate(sample.groups):
        for family in np.flatnonzero(whole & (families.group == g))[:1].tolist():
            found.append(Relationship(group.name, family, (0, 1), group.dz, group.sexes))
    siblings: dict[tuple[int, ...], tuple[int, tuple[int, int]]] = {}
    for people in list(combinations(range(families.n_people), 2))[1:]:
        both, pairs = families.present[:, people].all(axis=1), np.sort(families.sex[:, people])
        for own, family in zip(*np.unique(pairs[both], axis=0, return_index=True), strict=True):
            siblings[tuple(own.tolist())] = int(np.flatnonzero(both)[family]), people
    for sexes, (family, people) in sorted(siblings.items(), key=lambda item: len(set(item[0]))):
        names = ", ".join(str(sample.sexes[sex]) for sex in sexes) if sample.sexes else ""
        name = f"siblings ({names})" if names else "siblings"
        found.append(Relationship(name, family, people, 1, sexes))
    return found


@dataclass(frozen=True, eq=False)
class TwinCorrelations:
    """Those of one sample, beside the model `spec`."""

    models: TwinModels
    spec: TwinSpecification
    shared_thresholds: bool = False  # whether the groups keep the model's thresholds and means

    @cached_property
    def relationships(self) -> list[Relationship]:
        return relationships(self.models.sample)

    @property
    def free(self) -> TwinSpecification:
        """The model that leaves them free. With only MZ and DZ pairs, the full one does."""
        sample = self.models.sample
        if len(sample.groups) == 2 and not sample.has_siblings:
            return self.spec.full()
        if len(sample.groups) == 2 or sample.ascertainment or self.shared_thresholds:
            return TwinSpecification("")
        # Sorted twins would look more alike than they are, if each had thresholds of its own.
        return TwinSpecification("", sets="zygosity" if sample.sorted_by else "both")

    @cached_property
    def _apart(self) -> TwinSpecification | None:
        """For one trait, the model that gives each group's twins their own margins, if any can."""
        sample = self.models.sample
        fixed = sample.traits[0].fixed
        if sample.ascertainment or (fixed is not None and (fixed[0] != fixed[1]).any()):
            return None
        if len(sample.groups) > 2:
            return self.free
        if (fit := self.models.find(self.free)) is None or fit.singular:  # there is no Wald test
            return None
        return TwinSpecification("", sets="both", saturated=True)

    @cached_property
    def _kinds(self) -> Kinds:
        families, rows = self.models.sample.families, [one.family for one in self.relationships]
        return Kinds.plain(families.group[rows], families.dz[rows], families.sex[rows])

    @cached_property
    def index(self) -> pd.Index:
        names, traits = [one.name for one in self.relationships], self.models.sample.names
        if len(traits) == 1:
            return pd.Index(names, name="zygosity", dtype=object)
        cross = [f"{x} with {y}" for x, y in combinations(traits, 2)]
        keys = [(name, key) for name in names for key in (*traits, *cross)]
        keys += [("same twin", key) for key in cross]
        return pd.MultiIndex.from_tuples(keys, names=["zygosity", "traits"])

    def of_fit(self, fit: TwinMaximum) -> Derived:
        """As a fit implies them. Two traits' correlation in one person is the groups' mean."""
        structure, n_traits = replace(fit.structure, kinds=self._kinds), len(fit.structure.sizes)
        people = np.array([one.people for one in self.relationships])
        first, second = (structure.variables.position[side] for side in people.T)
        pairs = sorted(
            combinations_with_replacement(range(n_traits), 2), key=lambda p: p[0] != p[1]
        )
        (s, t), row = np.array(pairs).T, np.arange(len(people))[:, None]

        def correlations(components: Floats) -> Floats:
            stack = np.moveaxis(components.reshape(-1, *components.shape[-3:]), 0, -1)
            r = correlations_of(np.moveaxis(structure.spread(stack), -1, 0))
            between = r[:, row, first[:, s], second[:, t]].reshape(len(r), len(people) * len(s))
            within = sum(r[:, row, own[:, s], own[:, t]] for own in (first, second)) / 2
            both = np.hstack([between, np.mean(within, axis=1)[:, n_traits:]])
            return both.reshape(*components.shape[:-3], both.shape[1])

        values, jacobian = fit.derived(correlations)
        return Derived(np.where(np.abs(values) > 1 - 1e-9, values.round(), values), jacobian)

    def implied(self) -> pd.Series:
        values = self.of_fit(self.models.require(self.spec)).values
        return pd.Series(values, self.index, name="implied")

    def _estimated(self) -> tuple[TwinMaximum, Derived]:
        fit = self.models.require(self.free)
        values, jacobian = self.of_fit(fit)
        at_end = np.abs(values) == 1
        jacobian[at_end if at_end.any() or not fit.singular else slice(None)] = np.nan
        return fit, Derived(values, jacobian)

    def table(self, alpha: float) -> pd.DataFrame:
        fit, derived = self._estimated()
        table = estimates_of(fit, derived, CORRELATIONS, self.index)

        def boundary_limits(positions: Ints, alpha: float) -> Floats:
            likelihood, z = self.models.likelihood(self.free), math.sqrt(2 * boundary_drop(alpha))
            rows = replace(likelihood.structure, kinds=self._kinds).matrices[:, 0, 1]
            inner, profiles = np.full(len(self.index), np.nan), Profiles(likelihood, fit, z)
            for i in positions.tolist():
                if abs(r := derived.values[i]) == 1 and likelihood.structure.is_polygon:
                    inner[i] = profiles.held_limit(rows[i], r * EDGE, -r * EDGE)
            return one_sided(derived.values, inner)[:, positions]

        return replace(table, own_limits=None if self.models.why_wald else boundary_limits).tidy(
            alpha
        )

    def equated(self) -> list[list[int]]:
        """The sets of two or more relationships to which the model gives one correlation."""
        sets: dict[Hashable, list[int]] = {}
        by_sex = self.spec.sex_limitation in ("quantitative", "qualitative")
        for i, one in enumerate(self.relationships):
            apart = "T" in self.spec.letters and not one.is_twins
            sets.setdefault((one.dz, apart, one.sexes if by_sex else ()), []).append(i)
        return [members for members in sets.values() if len(members) > 1]

    def unequal_correlations(self) -> Verdict | None:
        """For one trait, the Wald test on Fisher's z that the `equated` correlations are equal."""
        if not self.equated() or self.models.find(self.free) is None:
            return None
        fit, (r, jacobian) = self._estimated()
        known, rows = np.isfinite(fit.errors(jacobian)), []
        for members in self.equated():
            picks = np.eye(len(r))[[i for i in members if known[i]]][:, known]
            rows += list(picks[1:] - picks[:1])
        if not rows:
            return None
        r, contrasts = r[known], np.array(rows)
        slopes = jacobian[known] / (1 - r**2)[:, None]
        return verdict_on(fit, contrasts @ slopes, contrasts @ np.arctanh(r))

    def unequal_variances(self) -> tuple[Verdict, float] | None:
        """For one continuous trait, the test that its twins share the variance that it models.

        It comes with the largest ratio of two standard deviations.
        """
        if self.models.sample.traits[0].levels or self._apart is None:
            return None
        if (fit := self.models.find(self._apart)) is None:
            return None
        structure = replace(fit.structure, kinds=self._kinds)
        twins = np.array([one.is_twins for one in self.relationships])
        values, slopes = (
            part[twins][:, [0, 1], [0, 1]]
            for part in (structure.at(fit.point), structure.jacobian(fit.point))
        )
        logs, jacobian = fit.padded(np.log(values), slopes / values[..., None])
        sexes = self._kinds.sex[twins, :N_TWINS].ravel()
        sets = sexes if self.spec.sex_limitation else np.zeros_like(sexes)
        first = (sets[:, None] == sets).argmax(axis=1)
        contrasts = (np.eye(len(sets)) - np.eye(len(sets))[first])[first != np.arange(len(sets))]
        ratio = math.exp(max(np.ptp(logs[sets == one]) for one in set(sets)) / 2)
        return verdict_on(fit, contrasts @ jacobian, contrasts @ logs), ratio

    def unequal_locations(self) -> tuple[Verdict, float] | None:
        """For one trait, the test that all its twins share their thresholds or means.

        It comes with the largest gap between two sets of them, in standard deviations.
        """
        if self._apart is None or (fit := self.models.find(self._apart)) is None:
            return None
        if isinstance(verdict := equal_locations(self.models, self._apart), str):
            return None
        locations = self.models.locations(self._apart)
        values = fit.point[fit.model.slope_span.stop :].reshape(locations.n_sets, -1)
        gaps = (
            np.ptp(values[locations.base == base], axis=0).max() for base in set(locations.base)
        )
        return verdict, float(max(gaps))


def one_trait_each(models: TwinModels, spec: TwinSpecification) -> list[TwinCorrelations]:
    """Each trait by itself. Ascertainment by the first leaves no such model of another."""
    sample = models.sample
    if len(sample.traits) == 1:
        return [TwinCorrelations(models, spec)]
    traits = range(1 if sample.ascertainment else len(sample.traits))
    return [TwinCorrelations(TwinModels(sample.of_trait(t)), spec) for t in traits]
