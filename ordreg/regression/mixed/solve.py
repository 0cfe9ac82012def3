"""Maximum marginal likelihood, with as many nodes as the data turn out to need."""

from dataclasses import dataclass, replace

import numpy as np

from ordreg.core.objective import Objective
from ordreg.errors import ConvergenceError, SeparationError
from ordreg.numerics.arrays import Bools, Floats, sum_at
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation, Optimum, maximize
from ordreg.regression.mixed.climbing import DIFFERENCE, Corrected, Differenced, with_safe_step
from ordreg.regression.mixed.coordinates import MixedCoordinates
from ordreg.regression.mixed.likelihood import MAX_SIGMA, MixedLikelihood
from ordreg.regression.solving.solve import Solution

# The nodes for each effect that are tried in turn, by the number of effects.
LADDERS = {
    1: (9, 15, 25, 41, 67, 109, 175, 283, 459, 743),
    2: (5, 7, 10, 14, 20, 29, 43, 63),
    3: (5, 7, 10, 14, 19, 25),
    4: (5, 7, 10, 14),
}
_MANY_BLOCKS = 64
_ROUGH_LLF = 0.25  # what two rules may differ by, where variances are too huge for better


@dataclass(frozen=True, eq=False)
class MixedSolution:
    """A maximum. On the boundary, some columns of the Cholesky factor are exactly zero."""

    coordinates: MixedCoordinates
    point: Floats
    llf: float
    root: Floats  # of the inverse information, with rows of zeros for those columns
    nodes: int
    iterations: int
    last_step: float  # in standard errors
    unsettled: bool = False  # whether even the most nodes left the figures moving

    @property
    def is_zero(self) -> bool:
        """Whether no effect varies."""
        return not self.coordinates.split(self.point)[1].any()


def solve_mixed(likelihood: MixedLikelihood, without: Solution, adaptive: bool) -> MixedSolution:
    """Maximise, given the fit to the same rows without random terms.

    If `adaptive`, nodes are added to the likelihood's own until the result settles.
    """
    start = _start(likelihood, without)
    if len(likelihood.blocks) >= _MANY_BLOCKS:
        some = replace(likelihood, blocks=likelihood.blocks[::8])
        rough = _climb(some, start, 1.0)
        start = rough.point if rough.converged else start
    found = _by_ladder(likelihood, start) if adaptive else _by_rule(likelihood, start)
    if not found.is_zero and found.llf > without.llf + 1e-9 + 1e-12 * abs(without.llf):
        return found
    zeros = np.zeros(found.coordinates.random.size)
    root = np.pad(without.cholesky.backward(np.eye(len(without.point))), ((0, len(zeros)), (0, 0)))
    return replace(found, point=np.append(without.point, zeros), llf=without.llf, root=root)


def highest_value(likelihood: MixedLikelihood, without: Solution, adaptive: bool) -> float:
    """The maximum's log-likelihood alone, which settles far sooner than the standard errors do.

    A model that lacks a strong predictor can have huge variances. It is NaN if there is no maximum.
    """
    depth, point, values = len(likelihood.coordinates.basis), _start(likelihood, without), [np.nan]
    reached = np.nan  # by the last climb, whether or not it converged
    for nodes in LADDERS[depth] if adaptive else [likelihood.nodes]:
        rule = likelihood.with_nodes(nodes)
        likelihood, optimum = _aligned_climb(rule, point, _tolerance(rule) / 10)
        if not (adaptive or optimum.converged):
            optimum = _climb(likelihood, optimum.point, _tolerance(rule), Differenced(likelihood))
        point, before = optimum.point, reached
        reached = optimum.value
        if optimum.converged:
            values.append(max(optimum.value, without.llf))
            is_huge = depth > 1 and _spread(likelihood, point) > MAX_SIGMA / 4
            if not adaptive or (is_huge and abs(reached - before) < _ROUGH_LLF):
                return values[-1]
            if _same_llf(values[-1], values[-2], _settled(likelihood)):
                return values[-1]
    return values[-1] if len(values) > 2 and abs(values[-1] - values[-2]) < _ROUGH_LLF else np.nan


def is_coarse(likelihood: MixedLikelihood, solution: MixedSolution) -> bool:
    """Whether the finer rule of this likelihood would change the solution."""
    here = likelihood.evaluate(solution.point)
    optimum = maximize(lambda _: here, solution.point, tolerance=np.inf)
    finer = _solution(likelihood, replace(optimum, step=0 * solution.point), 1)
    return not (finer and _agree(solution, finer, 5 * _settled(likelihood)))


def unbounded_sigma() -> SeparationError:
    return SeparationError(
        "A random effect's standard deviation is infinite, or too large to estimate: given the "
        "predictors, the responses hardly vary within groups. Drop that effect, fit one row for "
        "each group, or drop the random terms and use cluster=."
    )


def _by_ladder(likelihood: MixedLikelihood, point: Floats) -> MixedSolution:
    """Each rule starts from the last one's maximum, so it mostly takes a single evaluation."""
    depth, last, iterations = len(likelihood.coordinates.basis), None, 0
    limit, final = _settled(likelihood), _tolerance(likelihood) * (1e-3 if depth == 1 else 1)
    for nodes in LADDERS[depth]:
        # A rule that has none before it to agree with cannot be the last, so it may stop early.
        tolerance = final if last else max(final, limit / 4)
        likelihood, optimum = _aligned_climb(likelihood.with_nodes(nodes), point, tolerance)
        point, iterations = optimum.point, iterations + optimum.iterations
        found = _solution(likelihood, optimum, iterations)
        if last and likelihood.is_short_of_nodes:
            break
        if found and last and _agree(found, last, limit):
            return found
        if nodes**depth > 200 and _spread(likelihood, point) > MAX_SIGMA:
            break
        last = found
    if depth > 1 and found and _spread(likelihood, point) < MAX_SIGMA / 4:
        return replace(found, unsettled=True)
    raise _no_maximum(likelihood, point)


def _by_rule(likelihood: MixedLikelihood, point: Floats) -> MixedSolution:
    """The maximum of one rule, however rough that is as an integral."""
    tolerance = _tolerance(likelihood) * (1e-3 if likelihood.has_information else 0.1)
    likelihood, optimum = _aligned_climb(likelihood, point, tolerance)
    found = _solution(likelihood, optimum, optimum.iterations)
    if not (found and likelihood.has_information and _has_own_information(likelihood, found)):
        more = _climb(likelihood, optimum.point, 10 * tolerance, Differenced(likelihood))
        found = _solution(likelihood, more, optimum.iterations + more.iterations)
    if found is None or _spread(likelihood, found.point) > MAX_SIGMA:
        raise _no_maximum(likelihood, optimum.point if found is None else found.point)
    return found


def _has_own_information(likelihood: MixedLikelihood, found: MixedSolution) -> bool:
    """Whether Louis' identity has given this rule's curvature, judged along one direction."""
    direction = found.root.sum(axis=1)
    step = DIFFERENCE / np.abs(direction).max()
    here, there = (likelihood.exactly(found.point + k * step * direction) for k in (0, 1))
    if here is None or there is None:
        return False
    return bool(np.abs((here[1] - there[1]) @ found.root / step - 1).max() < 1e-3)


def _tolerance(likelihood: MixedLikelihood) -> float:
    """In squared standard errors. More groups make the likelihood more nearly quadratic."""
    return min(1e-7 * float(likelihood.n_groups.min()), 1e-2)


def _aligned_climb(
    likelihood: MixedLikelihood, start: Floats, tolerance: float
) -> tuple[MixedLikelihood, Optimum]:
    """Climb, and go on in better coordinates if the maximum calls for them."""
    optimum = _climb(likelihood, start, tolerance)
    if (realigned := likelihood.coordinates.realigned(optimum.point)) is None:
        return likelihood, optimum
    likelihood = likelihood.in_coordinates(realigned[0])
    return likelihood, _climb(likelihood, realigned[1], tolerance)


def _climb(
    likelihood: MixedLikelihood, start: Floats, tolerance: float, objective: Objective | None = None
) -> Optimum:
    """Gives up early where the rule is too coarse, which shows as an indefinite information."""
    if objective is None:
        objective = likelihood if likelihood.has_information else Corrected(likelihood)
    patience = 24 if objective is likelihood else 60

    def guarded(point: Floats) -> Evaluation:
        nonlocal patience
        if patience <= 0:
            return OUTSIDE
        here = objective.evaluate(point)
        safe = with_safe_step(here, point, likelihood.coordinates)
        patience -= 8 if safe is None else 1
        return safe or here

    return maximize(guarded, start, ordered=likelihood.ordered, tolerance=tolerance)


def _solution(
    likelihood: MixedLikelihood, optimum: Optimum, iterations: int
) -> MixedSolution | None:
    """None unless the solver stopped at a finite maximum."""
    coordinates, point = likelihood.coordinates, optimum.point
    moved = np.abs(coordinates.split(optimum.step)[0]).max()
    if optimum.cholesky is None or moved > 1e-2 * (1 + np.abs(point).max()):
        return None
    root = optimum.cholesky.backward(np.eye(len(point)))
    last_step = float(np.sqrt(optimum.step @ optimum.information.corner @ optimum.step))
    free = ~_on_boundary(coordinates, point, np.linalg.norm(root, axis=1))
    if not free.all():
        inside = Information.dense(optimum.information.corner[np.ix_(free, free)]).cholesky()
        assert inside is not None
        root = np.eye(len(point))[:, free] @ inside.backward(np.eye(free.sum()))
    return MixedSolution(
        coordinates, point * free, optimum.value, root, likelihood.nodes, iterations, last_step
    )


def _on_boundary(coordinates: MixedCoordinates, point: Floats, errors: Floats) -> Bools:
    """The entries of those columns of the Cholesky factor that are zero but for the tolerance."""
    entries, columns = np.abs(coordinates.split(point)[1]), coordinates.random.entries[1]
    clear = entries > 0.02 * np.minimum(coordinates.split(errors)[1], 0.25 * coordinates.unit)
    return np.append(
        np.zeros(coordinates.fixed.size, bool), sum_at(columns, clear.astype(float))[columns] == 0
    )


def _settled(likelihood: MixedLikelihood) -> float:
    """The most that a further rung may change, which is more where each rung costs far more."""
    return 1e-3 if len(likelihood.coordinates.basis) == 1 else 0.02


def _agree(one: MixedSolution, other: MixedSolution, limit: float) -> bool:
    """Whether two rules give the same log-likelihood, estimates and standard errors.

    The limit is in standard errors. The finer rule is the one kept, and its own error is smaller.
    """
    if one.coordinates is not other.coordinates:
        return False
    a, b = (np.linalg.norm(solution.root, axis=1) for solution in (one, other))
    errors = np.maximum(a, b) + 1e-9
    # The information is from before the last step, and differs by about that step's length.
    same_errors = (np.abs(a - b) < (limit + max(one.last_step, other.last_step)) * errors).all()
    same_estimates = (np.abs(one.point - other.point) < limit * errors).all()
    return bool(same_errors and same_estimates and _same_llf(one.llf, other.llf, limit))


def _same_llf(one: float, other: float, limit: float) -> bool:
    return abs(one - other) < limit * max(1, 2e-5 * abs(one))


def _start(likelihood: MixedLikelihood, without: Solution) -> Floats:
    """Moment estimates of the variances from the groups' total scores, and the rest to match.

    Leaving the effects out shrinks every coefficient, as the latent variance has to absorb them.
    """
    coordinates = likelihood.coordinates
    params, count = coordinates.fixed.expand(without.point), len(coordinates.basis)
    excess, total = np.zeros((2, count))
    for part in likelihood.blocks:
        with np.errstate(all="ignore"):
            terms = part.family.shifted(params, part.block).at(np.zeros(len(part.cell)))
        slope, weights = part.in_shift(terms.gradient), part.block.weights
        for effect, column, group in zip(part.order, part.columns, part.variables, strict=True):
            scores = slope * column
            squares = scores**2 if weights is None else scores**2 / weights
            sums, variances = sum_at(group, scores), sum_at(group, squares) + 1e-300
            excess[effect] += ((sums**2 - variances) / variances)[variances > 1e-200].sum()
            total[effect] += (variances - sum_at(group, squares**2) / variances).sum()
    variance = 3.3 * coordinates.unit**2
    shares = np.clip(excess / (total + 1e-300) / variance, 0.01, 0.8)
    shares *= min(1, 0.8 / shares.sum())
    left = 1 - shares.sum()
    fixed = without.point / np.sqrt(left)
    fixed[coordinates.fixed.layout.zeta] = without.point[coordinates.fixed.layout.zeta]
    factor = np.diag(np.sqrt(variance * shares / left))
    return np.append(fixed, factor[coordinates.random.entries])


def _spread(likelihood: MixedLikelihood, point: Floats) -> float:
    """The largest entry of the Cholesky factor, in units of the latent error's spread."""
    coordinates = likelihood.coordinates
    return float(np.abs(coordinates.split(point)[1]).max()) / coordinates.unit


def _no_maximum(likelihood: MixedLikelihood, point: Floats) -> ConvergenceError | SeparationError:
    if _spread(likelihood, point) > MAX_SIGMA / 4:
        return unbounded_sigma()
    if likelihood.nodes == 1 and not (link := likelihood.coordinates.family.link).is_log_concave:
        return ConvergenceError(
            f"The Laplace approximation has no maximum here: with the {link.name} link, a small "
            "group's effect can have a flat top or two peaks. Use another link, or random terms "
            "that quadrature can integrate."
        )
    return ConvergenceError(
        "The fit with random terms did not converge: its estimates are still moving or are not "
        "identified. Simplify the random terms, merge sparse levels, or use cluster= instead."
    )
