"""Fit any family to a sample by maximum likelihood."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Generic, Self

import numpy as np

from ordreg.core.parameters import ParameterTable, TermParameters
from ordreg.data.formulas.formula import Term
from ordreg.errors import DataError, listing
from ordreg.numerics.arrays import Floats
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.rows import Rows
from ordreg.regression.estimate import Estimate, crossing_note
from ordreg.regression.families.base import Shape, Wording
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.layout import Layout
from ordreg.regression.families.ordinal import OrdinalFamily
from ordreg.regression.fitted_rows import FittedRows
from ordreg.regression.reading import detached
from ordreg.regression.replicates import replicate_covariance
from ordreg.regression.sample import Description, Sample
from ordreg.regression.solving.coordinates import Coordinates, F, G
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.profile import profile_limits
from ordreg.regression.solving.solve import (
    Solution,
    refit,
    solve_globally,
    solve_in_any_scale,
)
from ordreg.sampling.sandwich import Influence, Scores, is_bias_reduced
from ordreg.sampling.variance import Verdict

MAX_SANDWICH_LEVELS = 10_000
MAX_REPLICATE_LEVELS = 2_000


@dataclass(frozen=True, eq=False)
class FamilyEstimate(Estimate, Generic[F]):
    """A family's fit to independent rows, or to rows whose design only the covariance knows."""

    family: F
    solution: Solution[F]
    replicate_notes: tuple[str, ...] = field(default=(), kw_only=True)

    @classmethod
    def of(cls, sample: Sample, solution: Solution[F]) -> Self:
        if sample.design.replicates is None:
            covariance, remarks = sample_covariance(sample, solution), list[str]()
        else:
            covariance, remarks = replicate_covariance(sample, solution)
        return cls(
            description=sample.description,
            in_memory=sample,
            family=solution.coordinates.family,
            params=solution.params,
            covariance=covariance,
            llf=solution.llf,
            n_params=solution.coordinates.size,
            iterations=solution.iterations,
            solution=solution,
            replicate_notes=tuple(remarks),
        )

    @cached_property
    def parameters(self) -> ParameterTable:
        description, family = self.description, self.family
        names = family.parameter_names(description.labels)
        return ParameterTable(
            names, self.params, self.covariance, family.roles, self._terms(), description.variance
        )

    @property
    def free_layout(self) -> Layout:
        """That of the parameters that a threshold structure leaves free."""
        layout, structure = self.family.layout, self.family.structure
        if structure.basis is None:
            return layout
        x, w, z = map(len, layout.by_column())
        return Layout.of(x, w, z, len(structure.free), layout.x_by_level)

    @property
    def model_root(self) -> Floats:
        """The root of the covariance that the model itself gives, whatever the design."""
        is_design_based = self.description.variance.is_design_based
        return (self.solution.covariance() if is_design_based else self.covariance).root

    def _terms(self) -> tuple[TermParameters, ...]:
        predictors, found = self.description.predictors, dict[Term, TermParameters]()
        designs = predictors.x, predictors.w, predictors.z
        every, free = self.family.layout.by_column(), self.free_layout.by_column()
        for design, positions, free_positions in zip(designs, every, free, strict=True):
            in_scale = design is predictors.z
            for term, columns in design.term_columns.items():
                label = f"scale: {term.label}" if in_scale else term.label
                indices, df = positions[columns].ravel(), free_positions[columns].size
                if term in found and not in_scale:  # some of its columns are non-parallel
                    indices, df = np.append(found[term].indices, indices), found[term].df + df
                found[term] = TermParameters(label, term, in_scale, indices, df)
        return tuple(found[term] for term in (*predictors.terms, *predictors.z.term_columns))

    @cached_property
    def wording(self) -> Wording:
        return self.family.wording(self.description.labels)

    @property
    def independent(self) -> "FamilyEstimate[F]":
        return self

    @property
    def df_model(self) -> int:
        return super().df_model + self.family.layout.n_scores

    @cached_property
    def null(self) -> Solution[F]:
        """The fit without predictors, which keeps the offset and the threshold structure."""
        return self.fit_with(*self.sample.without_columns())

    @property
    def null_params(self) -> Floats:
        return self.null.params

    @cached_property
    def llnull(self) -> float:
        has_offset = self.description.options.offset is not None
        if has_offset or self.family.structure.basis is not None or self.in_memory is None:
            return self.null.llf
        return self.sample.marginal_llf

    @cached_property
    def cautions(self) -> tuple[str, ...]:
        cautions = [crossing_note(self.n_crossed)] if self.n_crossed else []
        cautions += self.replicate_notes
        if len(flat := self.solution.flat_thresholds()):
            names = listing(self.description.cutpoint_names[j] for j in flat)
            cautions.append(
                f"The data do not determine the threshold {names}: the likelihood is flat in it, "
                "because no row lies near it on the latent scale. The other estimates hold. "
                "diagnose() names an outlying row if it sways them."
            )
        return tuple(cautions)

    @property
    def influence(self) -> Influence:
        return Influence(self.solution.covariance(), lambda rows: self.scores_in(self.sample)(rows))

    def scores_in(self, part: Sample) -> Scores:
        return partial(part.scores, self.family, self.params)

    def likelihood(self) -> Likelihood[F]:
        """Built anew on each call, since it holds a copy of the rows."""
        sample = self.sample
        return Likelihood.of(
            self.solution.coordinates, sample.rows, sample.response, sample.design.weights
        )

    def profile(self, indices: Iterable[int], z: float) -> Iterator[tuple[float, float]]:
        return profile_limits(self.likelihood(), self.solution.point, indices, z)

    @property
    def can_lose_levels(self) -> bool:
        return self.family.can_lose_levels

    def refitted(self, sample: Sample) -> "FamilyEstimate[F]":
        return fit_sample(sample, self.family.reshaped)

    def refitter(self) -> Callable[[Floats], Floats]:
        return partial(refit, self.likelihood(), self.solution.point)

    def llf_with(self, rows: Rows, moments: Sequence[Moments]) -> float:
        if not self.family.layout.n_scores:
            return self.fit_with(rows, moments).llf
        # The height needs no scale for the scores, which the smaller model may not determine.
        return solve_in_any_scale(self._likelihood_with(rows, moments)).llf

    def fit_with(self, rows: Rows, moments: Sequence[Moments]) -> Solution[F]:
        """The same family's fit with other columns for the same rows."""
        return solve_globally(self._likelihood_with(rows, moments), None)

    def _likelihood_with(self, rows: Rows, moments: Sequence[Moments]) -> Likelihood[F]:
        family = self.family.reshaped(Shape.of(self.family.n_levels, rows))
        coordinates = Coordinates.from_moments(family, moments, rows.mean_offset)
        return Likelihood.of(coordinates, rows, self.sample.response, self.sample.design.weights)

    @property
    def notes(self) -> tuple[str, ...]:
        return (*super().notes, *self._notes_on_scores())

    def _notes_on_scores(self) -> Iterator[str]:
        layout, names = self.family.layout, self.description.level_names
        if not layout.n_scores:
            return
        if self.description.shape.x > 1 and self._has_weak_slopes:
            yield "The predictors are too weak to determine the scores, which may be fitting noise."
        if (np.diff(layout.loadings(self.params), prepend=0) < 0).any():
            yield (
                "The scores do not rise with the levels. So a coefficient's sign holds for "
                f"{names[-1]} against {names[0]}, and is reversed between two levels whose scores "
                "fall. level_tests() shows whether a fall is more than chance."
            )

    @property
    def _has_weak_slopes(self) -> bool:
        # The null model's likelihood gives the weights' unit, which must not matter.
        counts = self.description.counts
        unit = self.llnull / (counts @ np.log(counts / counts.sum()))
        ratio = 2 * (self.llf - self.llnull) / unit
        return self.family.test_without_columns(ratio, self.description.shape.x)[1] > 0.01

    def ratio_test(self, statistic: float, df: int, restrictions: Floats) -> tuple[Verdict, str]:
        verdict, name = super().ratio_test(statistic, df, restrictions)
        if not self.family.layout.n_scores:  # llnull can cost a fit
            return verdict, name
        corrected = self.family.corrected_ratio(statistic, df, 2 * (self.llf - self.llnull))
        if corrected is None:
            return verdict, name
        name = f"{name}, {corrected.remark}" if corrected.remark else name
        return verdict._replace(df=corrected.df, pvalue=corrected.pvalue), name

    def contains(self, smaller: Estimate) -> bool:
        if smaller.groups is not None:
            return False
        family = smaller.independent.family
        return self.family.contains(self.sample.rows, family, smaller.sample.rows)

    def subspace(self, smaller: Estimate) -> Floats | None:
        if smaller.groups is not None:
            return None
        family = smaller.independent.family
        return self.family.subspace(self.sample.rows, family, smaller.sample.rows)


def checked_family(make: Callable[[Shape], F], description: Description) -> F:
    """The family for these data, if it is within the size limits."""
    family, reason = make(description.shape), description.variance.reason
    family.check_size()
    most = MAX_SANDWICH_LEVELS
    if description.options.plan.survey.replicates is not None:
        reason, most = "replicate weights", MAX_REPLICATE_LEVELS
    if reason and family.n_levels > most:
        raise DataError(
            f"A fit with {reason} takes at most {most:,} levels, and the response "
            f"has {family.n_levels:,}. Merge levels with levels=, or round the response."
        )
    return family


def sample_likelihood(sample: Sample, family: G) -> Likelihood[G]:
    coordinates = Coordinates.from_moments(family, sample.moments, sample.rows.mean_offset)
    response = sample.response if family.takes_ranges else sample.y
    return Likelihood.of(coordinates, sample.rows, response, sample.design.weights)


def sample_covariance(sample: Sample, solution: Solution) -> Covariance:
    """The inverse information, or the sandwich where the design calls for one."""
    design = sample.design
    dense = design.replicates is not None or is_bias_reduced(design.variance, len(solution.params))
    return design_covariance(sample, solution, solution.covariance(allow_banded=not dense))


def design_covariance(rows: FittedRows, solution: Solution, bread: Covariance) -> Covariance:
    family, params = solution.coordinates.family, solution.params
    return rows.covariance(
        bread,
        lambda part: partial(part.scores, family, params),
        lambda part: partial(part.outcomes, family, params),
    )


def fit_sample(
    sample: Sample, make_family: Callable[[Shape], F], remedy: str = ""
) -> FamilyEstimate[F]:
    """`remedy` is what the error for separation offers first."""
    family = checked_family(make_family, sample.description)
    names = family.parameter_names(sample.description.labels)
    solution = solve_globally(sample_likelihood(sample, family), None, names, remedy)
    return FamilyEstimate.of(detached(sample), solution)


OrdinalEstimate = FamilyEstimate[OrdinalFamily]
CumulativeEstimate = FamilyEstimate[Cumulative]
