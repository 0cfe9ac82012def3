"""Maximum likelihood with a random intercept, with as many nodes as the data turn out to need."""

from dataclasses import dataclass, replace

import numpy as np

from ordreg.core.objective import Objective, Wrapper
from ordreg.errors import ConvergenceError, SeparationError
from ordreg.numerics.arrays import Floats, sum_at
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation, Optimum, maximize
from ordreg.regression.families.cumulative.kernel import row_derivatives
from ordreg.regression.mixed.likelihood import MAX_SIGMA, MixedLikelihood
from ordreg.regression.solving.solve import Solution

LADDER = (9, 15, 25, 41, 67, 109, 175, 283, 459, 743)
MAX_NODES = LADDER[-1]
_FEWEST_FOR_INFORMATION = 7
# The most that one more rung may change the log-likelihood, an estimate in standard errors, or a
# standard error in proportion. The finer rule is the one kept, and its own error is far smaller.
_SETTLED = 1e-3
_NEAR_ZERO = 1e-3


@dataclass(frozen=True, eq=False)
class MixedSolution:
    """A maximum, in the optimiser's coordinates."""

    point: Floats  # sigma is not negative, and exactly 0 on the boundary
    llf: float
    root: Floats  # of the inverse information; on the boundary, sigma's row is zero
    nodes: int
    iterations: int
    coarse: bool = False  # whether more nodes than the caller's would change the result


def solve_mixed(
    likelihood: MixedLikelihood, without: Solution, nodes: int | None = None
) -> MixedSolution:
    """Maximise, given the fit to the same rows without the intercept. None chooses the nodes."""
    start = _start(likelihood, without)
    found = _by_ladder(likelihood, start) if nodes is None else _by_rule(likelihood, start, nodes)
    if found.llf > without.llf + 1e-9 + 1e-12 * abs(without.llf):
        return found
    root = without.cholesky.backward(np.eye(len(without.point)))
    point, root = (
        likelihood.coordinates.in_point.joined(part, 0.0) for part in (without.point, root)
    )
    return replace(found, point=point, llf=without.llf, root=root)


def unbounded_sigma() -> SeparationError:
    return SeparationError(
        "The random intercept's standard deviation is infinite, or too large to estimate: given "
        "the predictors, the responses hardly vary within groups. Fit one row for each group, or "
        "drop the random intercept and use cluster=."
    )


def _by_ladder(likelihood: MixedLikelihood, point: Floats) -> MixedSolution:
    """Each rule starts from the last one's maximum, so it mostly takes a single evaluation."""
    last, iterations = None, 0
    for nodes in LADDER:
        optimum = _climb(likelihood, likelihood.with_nodes(nodes), point, 24)
        point, iterations = optimum.point, iterations + optimum.iterations
        found = _solution(likelihood, optimum, nodes, iterations)
        if found and last and _agree(found, last):
            return found
        if nodes > 200 and abs(point[likelihood.sigma_at]) > MAX_SIGMA * likelihood.unit:
            break
        last = found
    raise _no_maximum(likelihood, point)


def _by_rule(likelihood: MixedLikelihood, point: Floats, nodes: int) -> MixedSolution:
    """The maximum of the caller's rule, however rough that is as an integral."""
    count = max(nodes, _FEWEST_FOR_INFORMATION)
    optimum = _climb(likelihood, likelihood.with_nodes(count), point, 30)
    found = _solution(likelihood, optimum, count, optimum.iterations)
    finer = _step_with(likelihood, optimum.point, 2 * count + 1)
    if not (count == nodes and found and finer and _same_errors(found, finer)):
        objective = _Differenced(likelihood.with_nodes(nodes))
        more = _climb(likelihood, objective, optimum.point, 50)
        found = _solution(likelihood, more, nodes, optimum.iterations + more.iterations)
    if found is None or found.point[likelihood.sigma_at] > MAX_SIGMA * likelihood.unit:
        raise _no_maximum(likelihood, optimum.point if found is None else found.point)
    return replace(found, coarse=not (finer and _agree(found, finer, 5 * _SETTLED)))


def _step_with(likelihood: MixedLikelihood, point: Floats, nodes: int) -> MixedSolution | None:
    """The maximum of another rule, as one Newton step finds it."""
    optimum = maximize(likelihood.with_nodes(nodes).evaluate, point, tolerance=np.inf)
    return _solution(likelihood, replace(optimum, step=0 * point), nodes, 1)


def _climb(
    likelihood: MixedLikelihood, objective: Objective, start: Floats, patience: int
) -> Optimum:
    """Gives up early where the rule is too coarse, which shows as an indefinite information."""

    def guarded(point: Floats) -> Evaluation:
        nonlocal patience
        if patience <= 0:
            return OUTSIDE
        here = with_safe_step(
            objective.evaluate(point), point[likelihood.sigma_at], likelihood.sigma_at
        )
        patience -= 1 if here is OUTSIDE or here.information.cholesky() else 8
        return here

    tolerance = min(1e-13 * likelihood.nobs, 1e-7)
    return maximize(guarded, start, ordered=likelihood.ordered, tolerance=tolerance)


def with_safe_step(
    here: Evaluation, sigma: float, sigma_at: int, alone: bool = False
) -> Evaluation:
    """Give sigma the curvature that doubles it or cuts it by 60%, if Newton would overshoot.

    The likelihood is convex in sigma both near zero and far above its maximum. Damping all the
    parameters alike would crawl there. The other parameters follow sigma unless it moves `alone`.
    """
    if not np.isfinite(here.value):
        return here
    matrix, gradient = here.information.corner.copy(), here.gradient.copy()
    rest = np.arange(len(matrix)) != sigma_at
    factor = None if alone else Information.dense(matrix[rest][:, rest]).cholesky()
    if factor is None and not alone:
        return here
    following = factor.solve(matrix[rest, sigma_at]) if factor else np.zeros(len(matrix) - 1)
    curvature = matrix[sigma_at, sigma_at] - following @ matrix[rest, sigma_at]
    if abs(sigma) > _NEAR_ZERO:
        pull = (gradient[sigma_at] - following @ gradient[rest]) / sigma
        if curvature < abs(pull) / 1.5:
            matrix[sigma_at, sigma_at] += max(pull, -pull / 0.6) - curvature
    elif curvature < 0:
        # The slope vanishes at zero even where that is a minimum, so the solver needs a push.
        matrix[sigma_at, sigma_at] -= 2 * curvature
        gradient[sigma_at] += np.copysign(2 * _NEAR_ZERO * curvature, sigma)
    return Evaluation(here.value, gradient, Information.dense(matrix))


class _Differenced(Wrapper):
    """The information by differences of the gradient, where too few nodes spoil Louis' identity."""

    def evaluate(self, point: Floats) -> Evaluation:
        here, step, columns = self.inner.evaluate(point), 1e-4, []
        for move in step * np.eye(len(point)):
            below, above = self.inner.evaluate(point - move), self.inner.evaluate(point + move)
            if not np.isfinite(here.value + below.value + above.value):
                return OUTSIDE
            columns.append((below.gradient - above.gradient) / (2 * step))
        matrix = np.array(columns)
        return replace(here, information=Information.dense((matrix + matrix.T) / 2))


def _solution(
    likelihood: MixedLikelihood, optimum: Optimum, nodes: int, iterations: int
) -> MixedSolution | None:
    """None unless the solver stopped at a finite maximum."""
    point, cholesky = optimum.point, optimum.cholesky
    moved = np.abs(np.delete(optimum.step, likelihood.sigma_at)).max()
    if cholesky is None or moved > 1e-3 * (1 + np.abs(point).max()):
        return None
    signs = np.where(
        np.arange(len(point)) == likelihood.sigma_at, np.copysign(1, point[likelihood.sigma_at]), 1
    )
    root = signs[:, None] * cholesky.backward(np.eye(len(point)))
    return MixedSolution(signs * point, optimum.value, root, nodes, iterations)


def _agree(one: MixedSolution, other: MixedSolution, limit: float = _SETTLED) -> bool:
    gaps = np.abs(one.point - other.point) / np.linalg.norm(one.root, axis=1)
    return max(abs(one.llf - other.llf), gaps.max()) < limit and _same_errors(one, other, limit)


def _same_errors(one: MixedSolution, other: MixedSolution, limit: float = _SETTLED) -> bool:
    ratios = np.linalg.norm(one.root, axis=1) / np.linalg.norm(other.root, axis=1)
    return bool(np.abs(ratios - 1).max() < limit)


def _start(likelihood: MixedLikelihood, without: Solution) -> Floats:
    """A moment estimate of sigma from the groups' total scores, and the rest scaled to match.

    Leaving the intercept out shrinks every coefficient, as the latent variance has to absorb it.
    """
    coordinates = likelihood.coordinates.fixed
    params, excess, total = coordinates.expand(without.point), 0.0, 0.0
    for part in likelihood.blocks:
        with np.errstate(all="ignore"):
            score = row_derivatives(coordinates.family, params, part.block).gradient.sum(axis=0)
        squares = score**2 if part.block.weights is None else score**2 / part.block.weights
        sums, variances = (sum_at(part.group, x, len(part.modes)) for x in (score, squares))
        excess += ((sums**2 - variances) / (variances + 1e-300)).sum()
        total += (
            variances - sum_at(part.group, squares**2, len(sums)) / (variances + 1e-300)
        ).sum()
    variance = 3.3 * likelihood.unit**2
    share = float(np.clip(excess / (total + 1e-300) / variance, 0.01, 0.8))
    point = without.point / np.sqrt(1 - share)
    point[coordinates.layout.zeta] = without.point[coordinates.layout.zeta]
    return likelihood.coordinates.in_point.joined(point, np.sqrt(variance * share / (1 - share)))


def _no_maximum(likelihood: MixedLikelihood, point: Floats) -> ConvergenceError | SeparationError:
    if abs(point[likelihood.sigma_at]) > MAX_SIGMA * likelihood.unit / 4:
        return unbounded_sigma()
    return ConvergenceError(
        "The fit with a random intercept did not converge: its estimates are still moving or are "
        "not identified. Simplify the model, merge sparse levels, or use cluster= instead."
    )
