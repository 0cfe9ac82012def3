"""Fit a model with random terms to a sample."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordreg.core.compare import NestedTest
from ordreg.core.parameters import ParameterTable
from ordreg.core.roles import Role
from ordreg.data.columns import Column
from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Bools, Floats, Ints, is_nested, sum_at
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.estimate import Estimate
from ordreg.regression.families.base import Shape, Wording
from ordreg.regression.families.location import LocationFamily
from ordreg.regression.maximum_likelihood import FamilyEstimate, checked_family, fit_sample
from ordreg.regression.mixed import nested_tests, wording
from ordreg.regression.mixed.few_groups import FEW_GROUPS, FewGroups, SandwichDf
from ordreg.regression.mixed.grouping import check_identified, groups_of, read_groupings
from ordreg.regression.mixed.intervals import Intervals
from ordreg.regression.mixed.marginal import Marginal
from ordreg.regression.mixed.posterior import Places, Posterior
from ordreg.regression.mixed.problem import MixedProblem
from ordreg.regression.mixed.random_terms import RandomTerms
from ordreg.regression.mixed.solve import MixedSolution
from ordreg.regression.mixed.weights import weighted_groups
from ordreg.regression.reduced_bias import firth_obstacle
from ordreg.regression.sample import Description, Sample
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.few_clusters import FEW
from ordreg.sampling.sandwich import Influence, sandwich
from ordreg.sampling.variance import Verdict

DEVIATIONS = Role(
    "Random standard deviations",
    bounds=(0, math.inf),
    interval="own",
    test="none",
    no_wald_test="A Wald test of a standard deviation is unreliable, and invalid at zero. Use "
    "random_tests(), or the interval of variance_components().",
)
DEVIATION = replace(DEVIATIONS, heading="Random intercept")
RANDOM_CORRELATIONS = Role(
    "Random correlations",
    bounds=(-1, 1),
    interval="own",
    test="none",
    no_wald_test="A Wald test of a correlation of random effects is unreliable. Use compare() "
    "with the fit that has || for |, or the interval of variance_components().",
)


@dataclass(frozen=True, eq=False)
class MixedEstimate(Estimate):
    """`params` are the family's, with those of the random terms before the thresholds."""

    family: Marginal
    without: FamilyEstimate[LocationFamily]  # the same model without random terms
    problem: MixedProblem
    solution: MixedSolution
    point_root: Floats  # of the covariance in the solver's coordinates, sandwich or not

    @classmethod
    def of(
        cls, sample: Sample, without: FamilyEstimate[LocationFamily], problem: MixedProblem
    ) -> "MixedEstimate":
        solution = problem.solve(without.solution)
        coordinates = solution.coordinates
        covariance, point_root = covariance_of(sample, problem, solution)
        few = isinstance(covariance, FewGroups | SandwichDf)
        variance = replace(sample.description.variance, few_clusters=few)
        description = replace(sample.description, variance=variance)
        return cls(
            description=description,
            in_memory=replace(sample, description=description),
            family=Marginal(without.family, coordinates.random, without.family.n_levels),
            params=coordinates.natural(solution.point),
            covariance=covariance,
            llf=solution.llf,
            n_params=coordinates.size,
            iterations=solution.iterations,
            without=without,
            problem=problem,
            solution=solution,
            point_root=point_root,
        )

    @property
    def random(self) -> RandomTerms:
        return self.family.random

    @property
    def groups(self) -> Ints:
        return self.problem.data.groups

    @property
    def n_groups(self) -> Ints:
        """In each grouping."""
        return self.problem.data.n_groups

    @property
    def group_columns(self) -> Mapping[str, Column]:
        return self.sample.groups

    def group_sizes(self, grouping: int) -> Ints:
        """The observations in each group of one grouping."""
        sizes = np.bincount(self.labelled_groups[grouping].values, self.sample.design.frequency)
        return np.rint(sizes).astype(int)

    def sample_with_groups(self, description: Description) -> Sample:
        """The fitted rows, each with its groups."""
        rows = replace(self.sample.rows, groups=self.groups.T)
        return replace(self.sample, description=description, rows=rows)

    @cached_property
    def nesting(self) -> Bools:
        """Whether each grouping (a row) lies within each other one (a column)."""
        return np.array([[is_nested(one, other) for other in self.groups] for one in self.groups])

    @cached_property
    def effect_products(self) -> Floats:
        """The mean cross-products of the columns that the random effects multiply."""
        columns, weights = (
            self.random.columns(self.problem.rows),
            self.sample.design.weights_or_ones,
        )
        return columns * weights @ columns.T / weights.sum()

    @property
    def effects_root(self) -> Floats:
        """A root of the covariance of a group's effects."""
        return self.solution.coordinates.effects_root(self.solution.point)

    @cached_property
    def labelled_groups(self) -> list[Column]:
        return [groups_of(self.sample, grouping) for grouping in self.random.groupings]

    @property
    def independent(self) -> FamilyEstimate[LocationFamily]:
        return self.without

    @cached_property
    def parameters(self) -> ParameterTable:
        fixed, random = self.without.parameters, self.random
        *coefficients, thresholds = fixed.roles.items()
        own = {DEVIATION if random.is_one_intercept else DEVIATIONS: len(random.effects)}
        if random.size > len(random.effects):
            own[RANDOM_CORRELATIONS] = random.size - len(random.effects)
        return ParameterTable(
            (*fixed.names[: random.start], *random.names, *fixed.names[random.start :]),
            self.params,
            self.covariance,
            dict([*coefficients, *own.items(), thresholds]),
            fixed.terms,
            self.description.variance,
            own_limits=self._intervals.of_random,
        )

    @cached_property
    def _intervals(self) -> Intervals:
        return Intervals(self.problem, self.solution, self.covariance, self.description.variance)

    @cached_property
    def fixed_covariance(self) -> Covariance:
        """That of the coefficients and thresholds alone."""
        if isinstance(self.covariance, FewGroups | SandwichDf):
            return self.covariance.of_fixed()
        return Covariance(self.random.fixed(self.covariance.root))

    @property
    def influence(self) -> Influence | None:
        return self.influence_on(slice(None))

    def influence_on(self, which: slice | Ints) -> Influence | None:
        """How the rows move some of the estimates. An independent unit's rows share its move."""
        design = self.sample.design
        if not design.variance.is_design_based:
            return None
        moves, units = self._moves_by_weight[:, which], _independent_units(design)
        return Influence(
            Covariance(np.eye(moves.shape[1])), lambda part: Matrix.from_array(moves[units[part]])
        )

    @cached_property
    def _moves_by_weight(self) -> Floats:
        design, solution = self.sample.design, self.solution
        units, coordinates = _independent_units(design), solution.coordinates
        scores = self.problem.likelihood(coordinates, solution.nodes).unit_scores(
            solution.point, units
        )
        moves = scores @ solution.root @ coordinates.directions(solution.point, solution.root).T
        return moves / sum_at(units, design.weights)[:, None]

    @cached_property
    def posterior(self) -> Posterior:
        return Posterior.of(self.problem, self.solution, self.point_root)

    @cached_property
    def wording(self) -> Wording:
        return wording.mixed_wording(self.without.wording, self.sample, self.problem, self.solution)

    @cached_property
    def cautions(self) -> tuple[str, ...]:
        return (*super().cautions, *wording.cautions(self.solution))

    @cached_property
    def notes(self) -> tuple[str, ...]:
        own = wording.notes(self.sample, self.problem, self.solution)
        return (*self.description.notes, *self.cautions, *own)

    def profile(self, indices: Iterable[int], z: float) -> Iterator[tuple[float, float]]:
        return self._intervals.profiles(indices, z)

    @property
    def resampling(self) -> SamplingDesign:
        """Whole outermost groups are drawn, or whole clusters of them."""
        return replace(self.sample.design, frequency=None, sampling_weights=None)

    def refitter(self) -> Callable[[Floats], Floats]:
        return lambda factors: self._refit(self.problem.resampled(factors))

    def simulated_refitter(self) -> Callable[[np.random.Generator], Floats] | None:
        """Crossed groups leave no independent units to resample."""
        return self._refit_simulated if self.sample.design.cluster is None else None

    def _refit_simulated(self, rng: np.random.Generator) -> Floats:
        problem, solution, frequency = self.problem, self.solution, self.sample.design.frequency
        if frequency is not None:
            each = np.arange(len(frequency)).repeat(frequency.astype(np.intp))
            data = problem.data.take(each)._replace(weights=None)
            problem = replace(problem, rows=problem.rows.take(each), data=data)
        places, rows = Places.of(self.random, problem.data.n_groups), problem.rows
        effects = places.draw(solution.coordinates.effects_root(solution.point), rng)
        own = effects[places.of_rows(problem.data.groups.T)]
        shift = np.einsum("ne,en->n", own, self.random.columns(rows))
        fixed = self.random.fixed(self.params)
        y = self.family.given.quantile(fixed, rows.shifted(shift), rng.random(len(rows)))
        return self._refit(replace(problem, data=problem.data._replace(y=y)))

    def _refit(self, problem: MixedProblem) -> Floats:
        solution = problem.solve_like(self.without.solution)
        return solution.coordinates.natural(solution.point)

    def refitted(self, sample: Sample) -> "MixedEstimate":
        without = _fit_without(sample, self.without.family.reshaped)
        problem = self.problem.with_fixed(sample.rows)
        problem.check_size(without.family.layout.size)
        return MixedEstimate.of(sample, without, problem)

    def llf_with(self, rows: Rows, moments: Sequence[Moments]) -> float:
        """The random terms stay in every such model, the null model too."""
        return self.problem.with_fixed(rows).llf(self.without.fit_with(rows, moments))

    def subspace(self, smaller: Estimate) -> Floats | None:
        """That of the fixed part."""
        return self.without.subspace(smaller.independent)

    def ratio_test(self, statistic: float, df: int, restrictions: Floats) -> tuple[Verdict, str]:
        verdict, name = super().ratio_test(statistic, df, restrictions)
        if not isinstance(self.covariance, FewGroups) or not df:
            return verdict, name
        pvalue = self.covariance.ratio_pvalue(verdict.statistic, restrictions)
        if pvalue is None:
            return verdict, name
        return verdict._replace(pvalue=pvalue), f"{name}, corrected for few groups"

    def test_of(self, smaller: Estimate) -> NestedTest:
        if obstacle := self._obstacle(smaller):
            return NestedTest.none(obstacle)
        return nested_tests.test_against(self, smaller)


def fit_mixed(
    sample: Sample,
    make_family: Callable[[Shape], LocationFamily],
    method: str,
    quadrature: int | None,
) -> MixedEstimate:
    """Maximum marginal likelihood. Without `quadrature`, nodes are added until nothing changes."""
    if method != "ml":
        raise OrdregError(
            f"method={method!r} does not take a random intercept or slope. Use method='ml', or "
            "drop the random terms."
        )
    groupings = read_groupings(sample.description)
    design, data = weighted_groups(sample, groupings, [groups_of(sample, g) for g in groupings])
    sample = replace(sample, design=design)
    problem = MixedProblem(groupings, sample.rows, data, quadrature)
    problem.check_size(checked_family(make_family, sample.description).layout.size)
    check_identified(groupings, sample.rows, data.groups, design.frequency)
    return MixedEstimate.of(sample, _fit_without(sample, make_family), problem)


def _fit_without(
    sample: Sample, make_family: Callable[[Shape], LocationFamily]
) -> FamilyEstimate[LocationFamily]:
    """A direction that separates the rows does so whatever their random effects are."""
    remedy = "Drop the random terms and fit with method='firth', which stays finite."
    family = make_family(sample.description.shape)
    if "method" not in family.options or firth_obstacle(sample.description):
        remedy = ""
    # Only its likelihood is used, so it is spared the sandwich.
    design = SamplingDesign(sample.n_rows, sample.design.frequency, sample.design.sampling_weights)
    return fit_sample(replace(sample, design=design), make_family, remedy)


def covariance_of(
    sample: Sample, problem: MixedProblem, solution: MixedSolution
) -> tuple[Covariance, Floats]:
    """The covariance of the parameters, and the root of that of the solution's point."""
    coordinates, point, design = solution.coordinates, solution.point, sample.design
    root, plan = solution.root, sample.description.options.plan
    if not design.variance.is_design_based:
        natural = coordinates.directions(point, root)
        if problem.data.n_groups.min() < FEW_GROUPS:
            return FewGroups(natural, problem, solution, coordinates.fixed_jacobian(point)), root
        return Covariance(natural), root
    units = _independent_units(design)
    scores = problem.likelihood(coordinates, solution.nodes).unit_scores(point, units)
    of_units = design.of_groups(np.unique(units, return_index=True)[1])
    of_units = replace(of_units, sampling_weights=None)  # the scores already have their weights
    root = sandwich(Covariance(root), Matrix.from_array(scores).take, of_units).root
    natural = coordinates.directions(point, root)
    is_simple = design.strata is None and plan.survey.fpc is None and plan.robust != "cr1"
    if is_simple and 1 < len(scores) < FEW:
        jacobian, fixed = coordinates.fixed_jacobian(point), scores[:, : coordinates.fixed.size]
        return SandwichDf(natural, problem, solution, jacobian, units, fixed), root
    return Covariance(natural), root


def _independent_units(design: SamplingDesign) -> Ints:
    """Each row's unit at the last stage of sampling, which holds whole groups."""
    return next(stage.unit for stage in design.stages[::-1] if stage.unit is not None)
