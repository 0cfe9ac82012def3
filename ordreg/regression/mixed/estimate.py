"""Fit a cumulative-link model with a random intercept to a sample."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import block_diag

from ordreg.errors import DataError, OrdregError, UnavailableError, check_count, plural, warn
from ordreg.numerics.arrays import Bools, Floats
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.links import Link
from ordreg.numerics.matrix import Matrix
from ordreg.regression.estimate import Estimate, TermParameters
from ordreg.regression.families.base import Rows
from ordreg.regression.maximum_likelihood import (
    CumulativeEstimate,
    crossing_note,
    cumulative_model,
    fit_cumulative,
)
from ordreg.regression.mixed.blocks import Grouped
from ordreg.regression.mixed.grouping import independent_groups
from ordreg.regression.mixed.likelihood import MixedProblem
from ordreg.regression.mixed.marginal import Averaged
from ordreg.regression.mixed.profile import mixed_limits
from ordreg.regression.mixed.solve import MAX_NODES, MixedSolution, solve_mixed, unbounded_sigma
from ordreg.regression.sample import Sample
from ordreg.regression.solving.likelihood import Problem
from ordreg.regression.solving.solve import Solution, fit_rows
from ordreg.sampling.sandwich import Weighting, sandwich

MAX_PARAMETERS = 1_000  # the intercept ties all thresholds together, so the information is dense
_FEW_ROWS = 20_000


@dataclass(frozen=True, eq=False)
class MixedEstimate(Estimate):
    """`params` are those of the cumulative model, with sigma before the thresholds."""

    family: Averaged
    without: CumulativeEstimate  # the same model with sigma held at zero
    data: Grouped
    solution: MixedSolution
    point_root: Floats  # of the covariance in the optimiser's coordinates, sandwich or not
    quadrature: int | None

    @property
    def sigma(self) -> float:
        return float(self.params[self.family.at])

    @property
    def sigma_name(self) -> str:
        return self.names[self.family.at]

    @property
    def group_name(self) -> str:
        return str(self.description.specification.formula.group)

    def problem(self) -> MixedProblem:
        """Built anew on each call, since it holds a copy of the rows."""
        return MixedProblem.of(self.without.solution.coordinates, self.sample.rows, self.data)

    @cached_property
    def intercepts(self) -> tuple[Floats, Floats, Floats]:
        """Each group's conditional mode and spread, and the mode's rows of the covariance root."""
        problem, point = self.problem(), self.solution.point
        found = problem.groups(1, point)
        moves = self.sigma * found.mode_gradients @ self.point_root
        moves += np.outer(found.modes, self.covariance.root[self.family.at])
        return self.sigma * found.modes + 0.0, self.sigma * found.spreads, moves

    @cached_property
    def known_limits(self) -> dict[float, tuple[float, float]]:
        """The intervals for sigma that have been computed, by alpha."""
        return {}

    @property
    def title(self) -> str:
        return f"{self.without.title} with a random intercept"

    @property
    def variant(self) -> str:
        nodes = "" if self.quadrature is None else f", {plural(self.quadrature, 'node')}"
        return self.without.variant + nodes

    @property
    def log_odds_ratios(self) -> slice | str:
        return self.without.log_odds_ratios

    @property
    def reading(self) -> str:
        own = f" Effects are for a given {self.group_name}; predictions average over groups."
        return (text := self.without.reading) + own * bool(text)

    @property
    def sections(self) -> dict[str, slice]:
        *others, (thresholds, _) = self.without.sections.items()
        at, size = self.family.at, len(self.params)
        own = {"Random intercept": slice(at, at + 1), thresholds: slice(at + 1, size)}
        return dict(others) | own

    @property
    def terms(self) -> tuple[TermParameters, ...]:
        return self.without.terms

    @cached_property
    def llnull(self) -> float:
        """The random intercept stays in the null model."""
        return self.llf_without(np.arange(len(self.params)) < self.family.at)

    @property
    def facts(self) -> tuple[tuple[str, str], ...]:
        sizes = np.bincount(self.data.group, self.data.frequency)
        span = " to ".join(dict.fromkeys(f"{size:,.0f}" for size in (sizes.min(), sizes.max())))
        nodes = self.solution.nodes
        rule = f"adaptive Gauss-Hermite, {nodes} nodes" if nodes > 1 else "Laplace approximation"
        groups = f"{len(sizes):,} in {self.group_name}, of {span} observations each"
        return ("Groups", groups), ("Integration", rule)

    @property
    def notes(self) -> tuple[str, ...]:
        notes = list(self.description.notes)
        notes += [crossing_note(self.n_crossed)] * bool(self.n_crossed)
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

    @cached_property
    def n_crossed(self) -> int:
        return replace(self.without, params=self.family.fixed(self.params)).n_crossed

    def profile(self, indices: Iterable[int], z: float) -> Iterator[tuple[float, float]]:
        nodes = self.solution.nodes
        if self.quadrature is None and len(self.data.y) < _FEW_ROWS:
            nodes = min(2 * nodes + 1, MAX_NODES)  # a limit may have a far larger sigma
        return mixed_limits(self.problem(), self.solution, nodes, self.without.llf, indices, z)

    @property
    def resampling(self) -> Weighting:
        """Whole groups are drawn, or whole clusters of them."""
        return replace(self.sample.weighting, frequency=None)

    def refit(self, weights: Floats) -> Floats:
        """A group that is drawn twice counts as two groups, each with its own intercept."""
        kept, fitted = np.flatnonzero(weights), self.without.solution
        rows, data = self.sample.rows.take(kept), self.data.reweighted(kept, weights[kept])
        by_row = weights[kept] * (1 if data.frequency is None else data.frequency)
        without = fit_rows(fitted.coordinates, rows, data.y, by_row, fitted.params)
        problem = _problem(without, rows, data)
        return problem.natural(solve_mixed(problem, without, self.quadrature).point)

    def llf_without(self, dropped: Bools) -> float:
        if not dropped.any():
            return self.llf
        rows, smaller = self.without.fit_without(np.delete(dropped, self.family.at))
        problem = _problem(smaller, rows, self.data)
        return solve_mixed(problem, smaller, self.quadrature).llf

    def subspace(self, smaller: Estimate) -> Floats | None:
        mixed = isinstance(smaller, MixedEstimate)
        if isinstance(smaller, MixedEstimate):
            if not _same_groups(self.data, smaller.data):
                return None
            smaller = smaller.without
        directions = self.without.subspace(smaller)
        if directions is None:
            return None
        directions = block_diag(directions, np.ones((1, int(mixed))))
        last = len(directions) - 1
        return directions[np.insert(np.arange(last), self.family.at, last)]

    def boundary(self, smaller: Estimate) -> int | None:
        return None if isinstance(smaller, MixedEstimate) else self.family.at


def as_mixed(estimate: Estimate, call: str) -> MixedEstimate:
    """The estimate, for a call that needs a random intercept."""
    if not isinstance(estimate, MixedEstimate):
        raise UnavailableError(
            f"{call} needs a random intercept: add + (1 | group) to the formula."
        )
    return estimate


def fit_mixed(
    sample: Sample, link: Link, thresholds: str, method: str, quadrature: int | None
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
    _check_size(cumulative_model(sample.description, link, thresholds).layout.tau.stop)
    sample, data, of_groups = independent_groups(sample)
    without = _fit_without(sample, link, thresholds)
    problem = _problem(without.solution, sample.rows, data)
    solution = solve_mixed(problem, without.solution, quadrature and int(quadrature))
    root = _point_root(problem, solution, of_groups)
    family = Averaged(without.family, without.family.n_levels)
    label = f"sd: {sample.description.specification.formula.group}"
    estimate = MixedEstimate(
        description=sample.description,
        in_memory=sample,
        family=family,
        params=problem.natural(solution.point),
        names=(*without.names[: family.at], label, *without.names[family.at :]),
        covariance=Covariance(problem.directions(solution.point, root)),
        llf=solution.llf,
        n_params=without.n_params + 1,
        iterations=solution.iterations,
        without=without,
        data=data,
        solution=solution,
        point_root=root,
        quadrature=quadrature,
    )
    if estimate.n_crossed:
        warn(crossing_note(estimate.n_crossed))
    return estimate


def _check_size(size: int) -> None:
    if size > MAX_PARAMETERS:
        raise DataError(
            f"A fit with a random intercept takes at most {MAX_PARAMETERS:,} coefficients and "
            f"thresholds, and this one has {size:,}. Round the response or merge its levels, drop "
            "terms, or use cluster= instead."
        )


class _WithoutIntercept(Problem):
    remedy = "Drop the random intercept and fit with method='firth', which stays finite; or merge"


def _fit_without(sample: Sample, link: Link, thresholds: str) -> CumulativeEstimate:
    """A direction that separates the rows does so whatever their intercepts are."""
    # Only its likelihood is used, so it is spared the sandwich.
    sample = replace(sample, weighting=Weighting(len(sample.y), sample.weighting.weights))
    return fit_cumulative(sample, link, thresholds, _WithoutIntercept)


def _point_root(problem: MixedProblem, solution: MixedSolution, of_groups: Weighting) -> Floats:
    """The groups, and not the rows, are the independent units of a sandwich."""
    if not of_groups.uses_sandwich:
        return solution.root
    scores = Matrix.from_array(problem.groups(solution.nodes, solution.point).scores)
    return sandwich(Covariance(solution.root), scores.take, of_groups).root


def _problem(without: Solution, rows: Rows, data: Grouped) -> MixedProblem:
    level = np.zeros(len(data.group_weights), dtype=data.y.dtype)
    level[data.group] = data.y
    if np.array_equal(level[data.group], data.y):
        raise unbounded_sigma()
    return MixedProblem.of(without.coordinates, rows, data)


def _same_groups(one: Grouped, other: Grouped) -> bool:
    pairing = np.zeros(len(one.group_weights), dtype=np.intp)
    pairing[one.group] = other.group
    return len(pairing) == len(other.group_weights) and (pairing[one.group] == other.group).all()
