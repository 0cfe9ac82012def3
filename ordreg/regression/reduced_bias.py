"""Fit a cumulative-link model to a sample with reduced bias."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar

from ordreg.errors import DataError, OrdregError
from ordreg.numerics.arrays import Floats
from ordreg.regression.families.base import Shape, Wording
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.cumulative.firth import solve_reduced_bias
from ordreg.regression.maximum_likelihood import FamilyEstimate, checked_family, sample_likelihood
from ordreg.regression.sample import Description, Sample

MAX_LEVELS = 100


@dataclass(frozen=True, eq=False)
class FirthEstimate(FamilyEstimate[Cumulative]):
    """`llf` is the ordinary log-likelihood at these estimates, a little below its maximum."""

    method: ClassVar[str] = "firth"

    @cached_property
    def wording(self) -> Wording:
        plain = self.family.wording(self.description.labels)
        return plain._replace(
            title=f"{plain.title} with reduced bias",
            variant=f"{plain.variant}, firth",
            facts=(("Method", "Firth's adjustment, with errors from the expected information"),),
        )

    @property
    def no_likelihood_ratio(self) -> str:
        return "reduced-bias estimates"

    @property
    def can_lose_levels(self) -> bool:
        return False

    def profile(self, indices: Iterable[int], z: float) -> Iterator[tuple[float, float]]:
        raise OrdregError(
            "Profile intervals do not apply to reduced-bias estimates. Use method='wald', or "
            "bootstrap()."
        )

    def refitted(self, sample: Sample) -> "FirthEstimate":
        return fit_firth(sample, self.family.reshaped)

    def refitter(self) -> Callable[[Floats], Floats]:
        likelihood, start = self.likelihood(), self.solution.point
        return lambda weights: solve_reduced_bias(likelihood.reweighted(weights), start).params


def firth_obstacle(description: Description) -> OrdregError | None:
    """The error that says why reduced bias does not apply to these data, if it does not."""
    if reason := description.variance.reason:
        return OrdregError(
            f"method='firth' does not combine with {reason}: its adjustment assumes independent "
            "rows from the model, and under separation a sandwich shrinks toward zero."
        )
    if description.has_ranges:
        return OrdregError("method='firth' does not take responses censored to a range of levels.")
    if description.shape.z:
        return OrdregError("method='firth' does not combine with scale=; it would not stay finite.")
    if len(description.levels) > MAX_LEVELS:
        return DataError(
            f"method='firth' takes at most {MAX_LEVELS} levels, and the response has "
            f"{len(description.levels):,}. Merge levels with levels=, or round the response."
        )
    return None


def fit_firth(sample: Sample, make_family: Callable[[Shape], Cumulative]) -> FirthEstimate:
    family = checked_family(make_family, sample.description)
    if obstacle := firth_obstacle(sample.description):
        raise obstacle
    return FirthEstimate.of(sample, solve_reduced_bias(sample_likelihood(sample, family)))
