"""The models of one sample, each fitted when first asked for and started from a neighbour."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ordreg.errors import ConvergenceError, OrdregError
from ordreg.latent.design_errors import from_scores
from ordreg.latent.structured import StructuredModel
from ordreg.latent.twins.ascertainment import unidentified
from ordreg.latent.twins.components import direct_components
from ordreg.latent.twins.families import MZ_AND_DZ, N_TWINS, Kinds
from ordreg.latent.twins.guess import guess_covariances
from ordreg.latent.twins.locations import SETS, Locations, place_locations
from ordreg.latent.twins.maximum import (
    PLATEAU_VARIANCE,
    TwinLikelihood,
    TwinMaximum,
    fit_linear,
    fit_paths,
)
from ordreg.latent.twins.sample import TwinSample
from ordreg.latent.twins.specification import TwinSpecification
from ordreg.latent.twins.structure import FamilyStructure
from ordreg.numerics.arrays import Floats, Ints

Detail = tuple[bool, bool, bool]  # whether kinds of family differ by group, sex and moderator


@dataclass(frozen=True, eq=False)
class TwinModels:
    """By full information."""

    sample: TwinSample
    _known: dict[TwinSpecification, TwinMaximum | None] = field(default_factory=dict)
    _kinds: dict[Detail, tuple[Kinds, Ints]] = field(default_factory=dict)
    _locations: dict[tuple[Detail, str], Locations] = field(default_factory=dict)

    @property
    def why_wald(self) -> str:
        """What rules out likelihood ratios and profiles, if anything does."""
        return self.sample.variance.reason if self.sample.variance.is_design_based else ""

    def detail(self, spec: TwinSpecification) -> Detail:
        by_group = not spec.letters or SETS[spec.sets][1]
        by_sex = self.sample.by_sex or bool(spec.sex_limitation) or not spec.letters
        return by_group and len(self.sample.groups) > 2, by_sex, bool(spec.moderated)

    def kinds(self, spec: TwinSpecification) -> tuple[Kinds, Ints]:
        """The kinds of family that a model tells apart, and each family's."""
        if (detail := self.detail(spec)) not in self._kinds:
            self._kinds[detail] = self.sample.families.kinds(*detail)
        return self._kinds[detail]

    def locations(self, spec: TwinSpecification) -> Locations:
        if (key := (self.detail(spec), spec.sets)) not in self._locations:
            self._locations[key] = place_locations(self.sample, self.kinds(spec)[0], spec.sets)
        return self._locations[key]

    def count_parameters(self, spec: TwinSpecification) -> int:
        return spec.components(self.sample).size + self.locations(spec).size

    def model(self, spec: TwinSpecification) -> StructuredModel[FamilyStructure]:
        """Its covariates are those of each person in turn."""
        families, locations = self.sample.families, self.locations(spec)
        (person, trait), q = families.variables, int(locations.columns.sum())
        slope_place = np.full((len(person), families.n_people, q), -1)
        slope_place[np.arange(len(person)), person] = q * trait[:, None] + np.arange(q)
        structure = FamilyStructure(
            spec.components(self.sample), self.kinds(spec)[0], families.sizes
        )
        places = locations.mean_place, slope_place.reshape(len(person), -1)
        return StructuredModel(structure, locations.thresholds, *places)

    def likelihood(self, spec: TwinSpecification) -> TwinLikelihood:
        families, kind = self.sample.families, self.kinds(spec)[1]
        x = families.x[..., self.locations(spec).columns].reshape(len(kind), -1)
        ascertainment = self.sample.ascertainment
        regions = () if ascertainment is None else ascertainment.regions(families, kind, x)
        return TwinLikelihood(self.model(spec), families.observations(kind, x), regions)

    def find(self, spec: TwinSpecification) -> TwinMaximum | None:
        """The maximum, or None if there is none."""
        if spec not in self._known:
            self._known[spec] = self._fit(spec)
        return self._known[spec]

    def require(self, spec: TwinSpecification) -> TwinMaximum:
        if fit := self.find(spec):
            return fit
        raise self._failure(spec)

    def _fit(self, spec: TwinSpecification) -> TwinMaximum | None:
        likelihood, (blocks, rest) = self.likelihood(spec), self._start(spec)
        if spec.has_paths:
            fit = fit_paths(likelihood, self._direct(spec, blocks), rest)
        else:
            fit = fit_linear(likelihood, likelihood.structure.of_relatives(blocks), rest)
        return self._with_design(likelihood, fit) if fit and self._determined(fit) else None

    def _start(self, spec: TwinSpecification) -> tuple[Floats, Floats]:
        """Covariances (3, T, T) of MZ twins, of DZ twins and within a person; and the rest."""
        known = {key: fit for key, fit in self._known.items() if fit and key.letters}
        alike = (fit.location_params for key, fit in known.items() if key.sets == spec.sets)
        rest = next(alike, self.locations(spec).start)
        near = next((fit for key, fit in known.items() if key.letters == spec.full().letters), None)
        if near is None or near.singular:
            return self._guess, rest
        pairs = replace(near.structure, kinds=MZ_AND_DZ)
        first, second = (pairs.variables.position[person] for person in range(N_TWINS))
        matrices = pairs.at(near.point)[:, first]
        return np.concatenate([matrices[..., second], matrices[:1, :, first]]), rest

    def _direct(self, spec: TwinSpecification, blocks: Floats) -> Floats:
        """The components that come nearest to some covariances. Twins alone say nothing of T."""
        sizes, letters = self.sample.families.sizes, spec.letters.replace("T", "")
        components = direct_components(letters, tuple(size > 0 for size in sizes))
        pairs = FamilyStructure(components, MZ_AND_DZ, sizes)
        direct = components.at(pairs.nearest(pairs.of_relatives(blocks)))
        return np.insert(direct, -1, 0, axis=0) if "T" in spec.letters else direct

    @cached_property
    def _guess(self) -> Floats:
        return guess_covariances(self.sample)

    def _with_design(self, likelihood: TwinLikelihood, fit: TwinMaximum) -> TwinMaximum:
        """The fit with the covariance that the sampling design calls for."""
        design, of_row, families = self.sample.design, self.sample.of_row, self.sample.families
        if design is None or of_row is None:
            return fit
        if fit.singular:
            unknown = np.full_like(fit.covariance, np.nan)
            return replace(fit, covariance=unknown, variance=design.variance)
        _, scores = replace(likelihood, model=fit.model).scores(fit.point)
        gaps = ~families.seen.reshape(len(scores), -1)
        given = np.column_stack([likelihood.rows.group, gaps, likelihood.rows.x])
        covariance, variance = from_scores(fit.covariance, scores, of_row, given, design)
        return replace(fit, covariance=covariance, variance=variance)

    def _determined(self, fit: TwinMaximum) -> bool:
        few = min(1.0, self.sample.families.weight.sum())
        variances = fit.covariance.diagonal() * few
        # An ascertained sample pins a threshold by the shape of the normal alone, if at all.
        if self.sample.ascertainment and variances[fit.model.threshold_span].max(initial=0) > 1:
            return False
        return (
            max(fit.largest_variance() * few, *variances[len(fit.component_params) :], 0)
            < PLATEAU_VARIANCE
        )

    def _failure(self, spec: TwinSpecification) -> OrdregError:
        sample = self.sample
        if sample.ascertainment and sample.traits[0].fixed is None:
            return unidentified()
        if sample.covariates.obstacle:
            return sample.covariates.obstacle
        name = ", ".join(filter(None, (spec.letters or "saturated", spec.variant)))
        ways = ["Fit a smaller model, such as model='AE'"]
        if spec.has_paths:
            ways = ["Fit a smaller model, with fewer components or without that extension"]
        if any(sample.families.sizes):
            ways.append("merge sparse levels")
        if not all(sample.families.sizes):
            ways.append("check that no trait repeats another, or the co-twin's value")
        if sample.covariates.names:
            ways.append("drop covariates")
        return ConvergenceError(
            f"The {name} model has no single maximum: these pairs do not determine all of its "
            f"parameters. {'; or '.join(ways)}."
        )
