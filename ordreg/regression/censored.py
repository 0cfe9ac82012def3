"""Fit responses that are known only to lie in a range of levels.

The likelihood is maximised over all levels that could have mass, and usually leaves many without
any. The fit that users see has only the others. Every refit starts again from all of them, since
another model or a resample puts its mass elsewhere.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from ordreg.errors import DataError, listing, plural
from ordreg.numerics import ranges
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.rows import Rows
from ordreg.numerics.ties import CLOSED
from ordreg.regression.estimate import Estimate
from ordreg.regression.families.base import Family, Shape
from ordreg.regression.maximum_likelihood import (
    FamilyEstimate,
    checked_family,
    sample_covariance,
    sample_likelihood,
)
from ordreg.regression.replicates import replicate_covariance
from ordreg.regression.sample import Sample
from ordreg.regression.solving.solve import Solution, solve, solve_globally


@dataclass(frozen=True, eq=False)
class CensoredEstimate(FamilyEstimate):
    """The fit with the levels that have mass. `n_params` counts the thresholds of all levels.

    That number is the same for every model of these rows, so tests and AIC compare coefficients.
    """

    whole: FamilyEstimate  # with all levels; it has no covariance of its own
    kept: Ints  # the positions of `params` among the whole's

    @cached_property
    def llnull(self) -> float:
        return self.null.llf

    def fit_with(self, rows: Rows, moments: Sequence[Moments]) -> Solution:
        return self.whole.fit_with(rows, moments)

    def profile(self, indices: Iterable[int], z: float) -> Iterator[tuple[float, float]]:
        return self.whole.profile(self.kept[list(indices)].tolist(), z)

    def refitted(self, sample: Sample) -> "CensoredEstimate":
        return fit_censored(sample, self.family.reshaped)

    def refitter(self) -> Callable[[Floats], Floats]:
        refit = self.whole.refitter()
        return lambda weights: refit(weights)[self.kept]

    @property
    def all_levels(self) -> FamilyEstimate:  # type: ignore[override]
        return self.whole

    def subspace(self, smaller: Estimate) -> Floats | None:
        return self.whole.subspace(smaller.all_levels)


def fit_censored(sample: Sample, make_family: Callable[[Shape], Family]) -> CensoredEstimate:
    """For a sample in which some rows have a range of levels."""
    family = make_family(sample.description.shape)
    if not family.takes_ranges:
        raise DataError(
            f"The response {sample.description.response} is censored: some rows are known only to "
            "lie in a range of levels. Only family='cumulative' takes such rows."
        )
    family.check_size()
    _refuse_without_own_rows(family, sample)
    names = family.parameter_names(sample.description.labels)
    solution = solve_globally(sample_likelihood(sample, family), None, names)
    layout, params = solution.coordinates.layout, solution.params
    no_covariance = Covariance(np.empty((len(params), 0)))
    whole = FamilyEstimate(
        sample.description,
        sample,
        family,
        params,
        no_covariance,
        solution.llf,
        layout.size,
        solution.iterations,
        solution,
    )
    has_mass = np.ones(family.n_levels, dtype=bool)
    if family.constants_increase and family.structure.basis is None:
        has_mass[1:-1] = (np.diff(solution.point[layout.tau]) >= CLOSED) | ranges.observed_alone(
            sample.response, family.n_levels
        )[1:-1]
    kept = np.flatnonzero(np.append(np.ones(layout.n_coefficients, dtype=bool), has_mass[:-1]))
    shown = _with_levels(sample, has_mass)
    smaller = checked_family(make_family, shown.description)
    reduced = solution
    if not has_mass.all():
        reduced = solve(sample_likelihood(shown, smaller), solution.point[kept])
    if sample.design.replicates is None:
        covariance, remarks = sample_covariance(shown, reduced), list[str]()
    else:
        covariance, remarks = replicate_covariance(sample, solution)
        covariance = Covariance(covariance.root[kept])
    return CensoredEstimate(
        shown.description,
        shown,
        smaller,
        reduced.params,
        covariance,
        reduced.llf,
        layout.size,
        solution.iterations,
        reduced,
        whole,
        kept,
        replicate_notes=tuple(remarks),
    )


def _refuse_without_own_rows(family: Family, sample: Sample) -> None:
    """Only free, parallel thresholds can meet, as those of a level without mass must."""
    description = sample.description
    free_thresholds = family.constants_increase and family.structure.basis is None
    if (
        not free_thresholds
        and not (alone := ranges.observed_alone(sample.response, family.n_levels)).all()
    ):
        raise DataError(
            "nonparallel= and thresholds= need every level to be observed exactly in some row, "
            f"and no row is known to lie in {listing(compress(description.levels, ~alone))}. "
            "Leave the option out; scale= lets a term change the spread instead."
        )


def _with_levels(sample: Sample, kept: Bools) -> Sample:
    """The same rows, without the levels that have no mass."""
    description, censoring = sample.description, sample.description.censoring
    assert censoring is not None
    first, last = ranges.among(kept, *ranges.first_and_last(sample.response))
    notes = description.notes
    if n_empty := np.count_nonzero(~kept):
        notes += (
            f"Left out {plural(n_empty, 'level')} to which the likelihood gives no mass: "
            f"{listing(compress(description.level_names, ~kept), 4)}.",
        )
    every = np.ones(np.count_nonzero(kept), dtype=bool)
    description = replace(
        description,
        levels=tuple(compress(description.levels, kept)),
        counts=ranges.shared_out(every, first, last, sample.design.frequency),
        notes=notes,
        censoring=censoring.with_levels(kept),
    )
    if description.options.scores is not None:
        description.require_scores()
    return replace(sample, description=description, response=np.column_stack([first, last]))
