"""The models of one sample, each fitted when first asked for and started from a neighbour."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from ordreg.errors import ConvergenceError, OrdregError
from ordreg.latent.design_errors import from_scores
from ordreg.latent.margins import level_means
from ordreg.latent.structured import StructuredModel, Thresholds
from ordreg.latent.twins.maximum import FLAT, TwinMaximum, fit_twins
from ordreg.latent.twins.pairs import SHARED, Sets, place_thresholds
from ordreg.latent.twins.sample import TwinSample, unidentified
from ordreg.latent.twins.structure import TwinLikelihood, TwinStructure, variance_structure
from ordreg.numerics.arrays import Bools, Floats
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.matrix import Matrix

MODELS = ("ACE", "ADE", "AE", "CE", "E")


@dataclass(frozen=True, eq=False)
class TwinModels:
    sample: TwinSample
    _known: dict[tuple[str, bool, Sets | None], TwinMaximum | None] = field(default_factory=dict)
    _placed: dict[Sets | None, tuple[Thresholds, Floats]] = field(default_factory=dict)

    def structure(self, letters: str, bounded: bool = False) -> TwinStructure:
        return variance_structure(letters, len(self.sample.traits), bounded)

    def likelihood(self, structure: TwinStructure, sets: Sets | None = None) -> TwinLikelihood:
        """With the thresholds as the user asked; or with `sets` of them, all free."""
        sample, keep = self.sample, self._columns(sets)
        data = replace(sample.pairs, x=sample.pairs.x[..., keep]).boxes()
        traits, q = len(sample.traits), int(keep.sum())
        slopes = np.kron(np.eye(2, dtype=int), 1 + np.arange(traits * q).reshape(traits, q)) - 1
        model = StructuredModel(
            structure, self._thresholds(sets)[0], np.full((1, 2 * traits), -1), slopes
        )
        return TwinLikelihood(model, data, sample.regions)

    def _thresholds(self, sets: Sets | None) -> tuple[Thresholds, Floats]:
        if sets not in self._placed:
            sample = self.sample
            fixed = sample.fixed if sets is None else [None] * len(sample.traits)
            self._placed[sets] = place_thresholds(sample.pairs, fixed, sets or SHARED)
        return self._placed[sets]

    def _columns(self, sets: Sets | None) -> Bools:
        """The covariates that keep a slope: separate thresholds absorb zygosity or birth order."""
        pairs = self.sample.pairs
        if sets is None or not pairs.x.size:
            return np.ones(pairs.x.shape[2], dtype=bool)
        groups = np.eye(4)[np.array(sets)[pairs.dz]]
        columns = np.concatenate([groups, pairs.x], axis=2)[pairs.present]
        return Moments.of(Matrix.from_array(columns)).independent()[4:]

    def count_parameters(self, structure: TwinStructure, sets: Sets | None = None) -> int:
        """Thresholds that merge for want of a level are counted all the same."""
        sample = self.sample
        free = [sets is not None or given is None for given in sample.fixed]
        cuts = sum(len(levels) - 1 for levels, f in zip(sample.levels, free, strict=True) if f)
        slopes = len(sample.traits) * int(self._columns(sets).sum())
        return structure.size + slopes + cuts * (1 + int(np.max(sets or SHARED)))

    def find(self, structure: TwinStructure, sets: Sets | None = None) -> TwinMaximum | None:
        """The maximum, or None if there is none."""
        key = structure.letters, structure.bounded, sets  # by value, so that it survives pickling
        if key not in self._known:
            likelihood = self.likelihood(structure, sets)
            fit = fit_twins(likelihood, *self._start(likelihood.model, sets))
            self._known[key] = self._with_design(fit) if fit and self._determined(fit) else None
        return self._known[key]

    def _with_design(self, fit: TwinMaximum) -> TwinMaximum:
        """The fit with the covariance that the sampling design calls for."""
        design, of_row = self.sample.design, self.sample.of_row
        if design is None or of_row is None:
            return fit
        if fit.singular:
            unknown = np.full_like(fit.covariance, np.nan)
            return replace(fit, covariance=unknown, variance=design.variance)
        pairs, (_, scores) = self.sample.pairs, fit.likelihood.scores(fit.point)
        given = np.column_stack([pairs.dz, pairs.codes < 0, pairs.x.reshape(len(pairs.dz), -1)])
        covariance, variance = from_scores(fit.covariance, scores, of_row, given, design)
        return replace(fit, covariance=covariance, variance=variance)

    def require(self, structure: TwinStructure, sets: Sets | None = None) -> TwinMaximum:
        if fit := self.find(structure, sets):
            return fit
        raise self._failure(structure.letters if sets is None else "saturated")

    def _start(self, model: StructuredModel, sets: Sets | None) -> tuple[Floats, Floats]:
        cuts = self._thresholds(sets)[1]
        near = next((fit for fit in self._known.values() if fit), None)
        rest = near.rest if near else self.sample.covariates.start
        if rest is None:
            rest = np.concatenate([np.zeros(model.slope_span.stop - model.structure.size), cuts])
        elif sets is not None:
            kept = np.tile(self._columns(sets), len(self.sample.traits))
            rest = np.concatenate([rest[: len(kept)][kept], cuts])
        return near.matrices if near else self._guess, rest

    @cached_property
    def _guess(self) -> Floats:
        """First-order correlations: products of level means, over those means' variances."""
        pairs, traits = self.sample.pairs, len(self.sample.traits)
        if self.sample.regions:
            return variance_structure("ACE", 1, True).centre(traits)
        places, cuts = place_thresholds(pairs, [None] * traits)
        means, variances = zip(*(level_means(cuts[run]) for run in places.ordered), strict=True)
        scores = [np.append(means[i % traits], 0)[codes] for i, codes in enumerate(pairs.codes.T)]
        weights = pairs.weight * (pairs.dz == np.arange(2)[:, None])
        products, counts = (
            (side * weights[:, None]) @ side.T for side in (np.array(scores), pairs.codes.T >= 0)
        )
        first_order = products / np.maximum(counts, 1e-9) / np.outer(2 * variances, 2 * variances)
        # The first order overshoots, the more so the rarer the levels.
        size = np.abs(first_order) * (1 - np.sqrt(np.outer(2 * variances, 2 * variances)))
        guess = np.clip(first_order / (1 + size / 2), -0.9, 0.9)
        return np.where(np.eye(2 * traits, dtype=bool), 1.0, guess)

    def _determined(self, fit: TwinMaximum) -> bool:
        variances = fit.covariance.diagonal() * min(1.0, self.sample.pairs.weight.sum())
        # An ascertained sample pins a threshold by the shape of the normal alone, if at all.
        loose = (
            self.sample.regions
            and variances[fit.likelihood.model.threshold_span.start :].max(initial=0) > 1
        )
        return not loose and variances.max(initial=0) < FLAT

    def _failure(self, name: str) -> OrdregError:
        sample = self.sample
        if sample.regions and sample.fixed[0] is None:
            return unidentified()
        if sample.covariates.obstacle:
            return sample.covariates.obstacle
        ways = "merge sparse levels" + (", or drop covariates" if sample.covariates.names else "")
        return ConvergenceError(
            f"The {name} model has no single maximum: these pairs do not determine all of its "
            f"parameters. Fit a smaller model, such as model='AE'; or {ways}."
        )
