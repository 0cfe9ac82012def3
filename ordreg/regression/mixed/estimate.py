"""Fit a cumulative-link model with a random intercept to a sample."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordreg.core.parameters import ParameterTable
from ordreg.core.roles import Role
from ordreg.errors import DataError, OrdregError, check_count, plural
from ordreg.numerics.arrays import Floats, Ints, same_partition
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.estimate import Estimate
from ordreg.regression.families.base import Shape, Wording
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.maximum_likelihood import CumulativeEstimate, checked_family, fit_sample
from ordreg.regression.mixed.blocks import Grouped
from ordreg.regression.mixed.coordinates import MixedCoordinates
from ordreg.regression.mixed.grouping import independent_groups
from ordreg.regression.mixed.likelihood import MixedLikelihood
from ordreg.regression.mixed.marginal import Marginal
from ordreg.regression.mixed.profile import mixed_limits
from ordreg.regression.mixed.random_terms import Grouping
from ordreg.regression.mixed.solve import MAX_NODES, MixedSolution, solve_mixed, unbounded_sigma
from ordreg.regression.reduced_bias import firth_obstacle
from ordreg.regression.sample import Sample
from ordreg.regression.solving.solve import Solution, fit_rows
from ordreg.report.estimates import t_quantile
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.sandwich import sandwich

MAX_PARAMETERS = 1_000  # the intercept ties all thresholds together, so the information is dense
_FEW_ROWS = 20_000
# An interval this narrow, as a share of sigma, is symmetric in log sigma to the printed digits.
_NARROW = 0.015

DEVIATION = Role(
    "Random intercept",
    bounds=(0, math.inf),
    interval="own",
    test="none",
    no_wald_test="A Wald test of a standard deviation is unreliable, and invalid at zero. Use "
    "random_test(), or the interval of random_intercept().",
)


@dataclass(frozen=True, eq=False)
class MixedEstimate(Estimate):
    """`params` are those of the cumulative model, with sigma before the thresholds."""

    family: Marginal
    without: CumulativeEstimate  # the same model with sigma held at zero
    data: Grouped
    solution: MixedSolution
    point_root: Floats  # of the covariance in the solver's coordinates, sandwich or not
    quadrature: int | None

    @property
    def sigma(self) -> float:
        return self.family.random.intercept_sd(self.params)

    @property
    def sigma_at(self) -> int:
        return self.family.random.start

    @property
    def group_name(self) -> str:
        return self.family.random.groupings[0].name

    @property
    def groups(self) -> Ints:
        return self.data.group

    @property
    def independent(self) -> CumulativeEstimate:
        return self.without

    @cached_property
    def coordinates(self) -> MixedCoordinates:
        return MixedCoordinates(self.without.solution.coordinates, self.family.random.groupings)

    def likelihood(self, nodes: int) -> MixedLikelihood:
        """Built anew on each call, since it holds a copy of the rows."""
        return MixedLikelihood.of(self.coordinates, self.sample.rows, self.data).with_nodes(nodes)

    @cached_property
    def parameters(self) -> ParameterTable:
        fixed, at = self.without.parameters, self.sigma_at
        *coefficients, thresholds = fixed.roles.items()
        return ParameterTable(
            (*fixed.names[:at], f"sd: {self.group_name}", *fixed.names[at:]),
            self.params,
            self.covariance,
            dict([*coefficients, (DEVIATION, 1), thresholds]),
            fixed.terms,
            self.description.variance,
            own_limits=self._sigma_limits,
        )

    def _sigma_limits(self, positions: Ints, alpha: float) -> Floats:
        if alpha not in self._known_limits:
            self._known_limits[alpha] = self._profile_sigma(
                float(t_quantile(alpha, self.description.variance.df))
            )
        return np.array(self._known_limits[alpha])[:, None]

    @cached_property
    def _known_limits(self) -> dict[float, tuple[float, float]]:
        """The intervals for sigma that have been computed, by alpha."""
        return {}

    def _profile_sigma(self, z: float) -> tuple[float, float]:
        """The profile-likelihood interval. A sandwich widens it as it does the standard error."""
        at, sigma, solution = self.sigma_at, self.sigma, self.solution
        error = float(self.std_errors[at])
        if z * error < _NARROW * sigma:
            return sigma * math.exp(-z * error / sigma), sigma * math.exp(z * error / sigma)
        if self.no_likelihood_ratio:
            if not sigma:
                return 0.0, math.nan
            by_model = self.coordinates.directions(solution.point, solution.root)[at]
            z *= error / float(np.linalg.norm(by_model))
        return next(self.profile([at], z))

    @cached_property
    def intercepts(self) -> tuple[Floats, Floats, Floats]:
        """Each group's conditional mode and spread, and the mode's rows of the covariance root."""
        found = self.likelihood(nodes=1).groups(self.solution.point)
        moves = self.sigma * found.mode_gradients @ self.point_root
        moves += np.outer(found.modes, self.covariance.root[self.sigma_at])
        return self.sigma * found.modes + 0.0, self.sigma * found.spreads, moves

    @cached_property
    def wording(self) -> Wording:
        fixed = self.without.wording
        variant, reading = fixed.variant, fixed.reading
        if self.quadrature is not None:
            variant += f", {plural(self.quadrature, 'node')}"
        if reading:
            reading += (
                f" Effects are for a given {self.group_name}; predictions average over groups."
            )
        title = f"{fixed.title} with a random intercept"
        return Wording(title, variant, reading, fixed.no_odds_ratios, self._facts())

    def _facts(self) -> tuple[tuple[str, str], ...]:
        sizes = np.bincount(self.data.group, self.data.frequency)
        span = " to ".join(dict.fromkeys(f"{size:,.0f}" for size in (sizes.min(), sizes.max())))
        nodes = self.solution.nodes
        rule = f"adaptive Gauss-Hermite, {nodes} nodes" if nodes > 1 else "Laplace approximation"
        groups = f"{len(sizes):,} in {self.group_name}, of {span} observations each"
        return ("Groups", groups), ("Integration", rule)

    @property
    def notes(self) -> tuple[str, ...]:
        notes = list(super().notes)
        if not self.sigma:
            notes.append(
                "The groups differ no more than chance would make them, so the standard deviation "
                "is estimated as zero, and the rest is as without the random intercept."
            )
        elif len(self.data.group_weights) <= 20:
            notes.append(
                "With 20 groups or fewer, the standard deviation tends to be too small, and so do "
                "the errors of predictors that are constant within groups."
            )
        if self.solution.coarse:
            notes.append(f"More nodes than quadrature={self.quadrature} would change the figures.")
        return tuple(notes)

    def profile(self, indices: Iterable[int], z: float) -> Iterator[tuple[float, float]]:
        nodes = self.solution.nodes
        if self.quadrature is None and len(self.data.y) < _FEW_ROWS:
            nodes = min(2 * nodes + 1, MAX_NODES)  # a limit may have a far larger sigma
        return mixed_limits(self.likelihood(nodes), self.solution, self.without.llf, indices, z)

    @property
    def resampling(self) -> SamplingDesign:
        """Whole groups are drawn, or whole clusters of them."""
        return replace(self.sample.design, frequency=None)

    def refitter(self) -> Callable[[Floats], Floats]:
        return self._refit

    def _refit(self, weights: Floats) -> Floats:
        """A group that is drawn twice counts as two groups, each with its own intercept."""
        kept, fitted = np.flatnonzero(weights), self.without.solution
        rows, data = self.sample.rows.take(kept), self.data.reweighted(kept, weights[kept])
        by_row = weights[kept] * (1 if data.frequency is None else data.frequency)
        without = fit_rows(fitted.coordinates, rows, data.y, by_row, fitted.params)
        likelihood = _likelihood(without, self.family.random.groupings, rows, data)
        return self.coordinates.natural(solve_mixed(likelihood, without, self.quadrature).point)

    def llf_with(self, rows: Rows, moments: Sequence[Moments]) -> float:
        """The random intercept stays in every such model, the null model too."""
        smaller = self.without.fit_with(rows, moments)
        likelihood = _likelihood(smaller, self.family.random.groupings, rows, self.data)
        return solve_mixed(likelihood, smaller, self.quadrature).llf

    def subspace(self, smaller: Estimate) -> Floats | None:
        if smaller.groups is not None and not same_partition(self.groups, smaller.groups):
            return None
        fixed = self.without.subspace(smaller.independent)
        if fixed is None:
            return None
        directions = self.family.random.joined(fixed, 0.0)
        if smaller.groups is None:
            return directions
        return np.column_stack([directions, np.arange(len(directions)) == self.sigma_at])

    def boundary(self, smaller: Estimate) -> int | None:
        return self.sigma_at if smaller.groups is None else None


def fit_mixed(
    sample: Sample, make_family: Callable[[Shape], Cumulative], method: str, quadrature: int | None
) -> MixedEstimate:
    """Maximum marginal likelihood. Without `quadrature`, nodes are added until nothing changes."""
    if quadrature is not None:
        check_count("quadrature", quadrature)
        if quadrature > MAX_NODES:
            raise OrdregError(f"quadrature is {quadrature:,}, and the limit is {MAX_NODES} nodes.")
    if method != "ml":
        raise OrdregError(
            f"method={method!r} does not take a random intercept. Use method='ml', or drop the "
            "random intercept."
        )
    random = sample.description.specification.formula.random
    if len(random) > 1 or random[0].slopes or len(random[0].group) > 1:
        raise DataError("Random slopes, and a second or nested grouping, are not supported.")
    _check_size(checked_family(make_family, sample.description).layout.size)
    sample, data, of_groups = independent_groups(sample)
    without = _fit_without(sample, make_family)
    groupings = (Grouping(str(sample.description.specification.formula.group)),)
    likelihood = _likelihood(without.solution, groupings, sample.rows, data)
    solution = solve_mixed(likelihood, without.solution, quadrature and int(quadrature))
    coordinates, root = likelihood.coordinates, _point_root(likelihood, solution, of_groups)
    return MixedEstimate(
        description=sample.description,
        in_memory=sample,
        family=Marginal(without.family, coordinates.in_params, without.family.n_levels),
        params=coordinates.natural(solution.point),
        covariance=Covariance(coordinates.directions(solution.point, root)),
        llf=solution.llf,
        n_params=coordinates.size,
        iterations=solution.iterations,
        without=without,
        data=data,
        solution=solution,
        point_root=root,
        quadrature=quadrature,
    )


def _check_size(size: int) -> None:
    if size > MAX_PARAMETERS:
        raise DataError(
            f"A fit with a random intercept takes at most {MAX_PARAMETERS:,} coefficients and "
            f"thresholds, and this one has {size:,}. Round the response or merge its levels, drop "
            "terms, or use cluster= instead."
        )


def _fit_without(sample: Sample, make_family: Callable[[Shape], Cumulative]) -> CumulativeEstimate:
    """A direction that separates the rows does so whatever their intercepts are."""
    remedy = "Drop the random intercept and fit with method='firth', which stays finite."
    if firth_obstacle(sample.description):
        remedy = ""
    # Only its likelihood is used, so it is spared the sandwich.
    sample = replace(sample, design=SamplingDesign(len(sample.y), sample.design.weights))
    return fit_sample(sample, make_family, remedy)


def _point_root(
    likelihood: MixedLikelihood, solution: MixedSolution, of_groups: SamplingDesign
) -> Floats:
    """The groups, and not the rows, are the independent units of a sandwich."""
    if not of_groups.variance.is_design_based:
        return solution.root
    scores = Matrix.from_array(likelihood.with_nodes(solution.nodes).groups(solution.point).scores)
    return sandwich(Covariance(solution.root), scores.take, of_groups).root


def _likelihood(
    without: Solution, groupings: tuple[Grouping, ...], rows: Rows, data: Grouped
) -> MixedLikelihood:
    level = np.zeros(len(data.group_weights), dtype=data.y.dtype)
    level[data.group] = data.y
    if np.array_equal(level[data.group], data.y):
        raise unbounded_sigma()
    return MixedLikelihood.of(MixedCoordinates(without.coordinates, groupings), rows, data)
