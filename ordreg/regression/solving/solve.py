"""Maximum likelihood for a cumulative model: a finite maximum, or an error that says why not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from ordreg.errors import ConvergenceError, DataError, SeparationError, listing
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.conditioning import spread_sample
from ordreg.numerics.covariance import BandedCovariance, Covariance
from ordreg.numerics.information import Cholesky
from ordreg.numerics.links import LINKS
from ordreg.numerics.newton import Evaluation, Optimum, maximize
from ordreg.regression.families.base import Rows
from ordreg.regression.families.cumulative.identification import is_identified
from ordreg.regression.families.cumulative.peaks import other_peaks
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Problem
from ordreg.regression.solving.separation import separating_direction

# A regular fit takes about five steps, and a separated one thirty before its steps stop paying.
_PATIENCE = 14
_SUBSAMPLE = 16
# From a good start on long data, stopping a little sooner saves a pass. The last step still makes
# the estimates exact, and their small standard errors keep seven digits.
LONG_DATA = 32_000
LONG_DATA_LOOSER = 1e3
_MANY_CUTPOINTS = 100
_TRACE = 1e-12
_FLAT = 30.0  # the standard error of a threshold, given the other parameters


@dataclass(frozen=True, eq=False)
class Solution:
    """A maximum, in the optimiser's coordinates."""

    coordinates: Coordinates
    point: Floats
    llf: float
    cholesky: Cholesky
    iterations: int

    @property
    def params(self) -> Floats:
        return self.coordinates.natural(self.point)

    def flat_thresholds(self) -> Ints:
        """The cutpoints that could move far past their neighbours at no cost in likelihood."""
        if self.coordinates.basis is not None or self.coordinates.model.n_w:
            return np.empty(0, dtype=int)
        spread = 1 / self.cholesky.band[0]
        if spread.max() < _FLAT:
            return np.empty(0, dtype=int)
        gaps = np.pad(np.diff(self.point[self.coordinates.layout.tau]), 1)
        return np.flatnonzero(spread > np.maximum(_FLAT, 5 * np.maximum(gaps[1:], gaps[:-1])))

    def covariance(self) -> Covariance:
        """The inverse of the observed information, on the natural scale."""
        coordinates, cholesky = self.coordinates, self.cholesky
        banded = cholesky.band.shape[1] > _MANY_CUTPOINTS and not coordinates.model.n_w
        columns = len(cholesky.schur) if banded else cholesky.size
        root = coordinates.directions(self.point, cholesky.backward(np.eye(cholesky.size, columns)))
        if not banded:
            return Covariance(root)
        tail = replace(cholesky, band=cholesky.band / coordinates.stretch(self.point))
        return BandedCovariance(root, tail)


def fit_rows(
    coordinates: Coordinates,
    rows: Rows,
    y: Ints,
    weights: Floats | None = None,
    start: Floats | None = None,
    names: Sequence[str] = (),
    kind: type[Problem] = Problem,
) -> Solution:
    """Fit rows in memory. `start` is on the natural scale; `names` are the parameters' labels."""
    problem = kind.of(coordinates, rows, y, weights)
    if start is not None:
        return solve(problem, coordinates.point(start), names)
    rough = _subsample_start(problem, rows, y, weights)
    return highest_peak(problem, solve(problem, rough, names, LONG_DATA_LOOSER))


def highest_peak(problem: Problem, solution: Solution) -> Solution:
    """The solution, or the highest of the finite maxima that climbs from other starts reach."""
    if problem.is_concave or not problem.coordinates.layout.tau.start:
        return solution
    for start in other_peaks(problem, solution.point):
        other = _climb(problem, start, 100)
        if other.cholesky is None or not _is_regular(other) or other.value < solution.llf + 1e-6:
            continue
        if not (problem.model.n_z and _on_a_ridge(problem, other.cholesky)):
            solution = replace(
                solution, point=other.point, llf=other.value, cholesky=other.cholesky
            )
    return solution


def solve(
    problem: Problem, start: Floats | None = None, names: Sequence[str] = (), looser: float = 1.0
) -> Solution:
    """Maximise, from the marginal start unless `start` is a usable point.

    `looser` multiplies the tolerance of the climb from `start`.
    """
    optimum = None if start is None else _climb(problem, start, _PATIENCE, looser)
    if optimum is None or not _is_regular(optimum):
        optimum = _climb(problem, problem.marginal_start(), _PATIENCE)
    if not _is_regular(optimum):
        direction = separating_direction(problem)
        if direction is not None:
            raise _separation(_moving(problem.coordinates, direction, names), problem.remedy)
        if problem.model.n_z and not is_identified(problem):
            raise _unidentified_scale()
        # A wild value on its own level's side gains little but keeps curvature: follow it further.
        tighter = 1.0 if problem.model.n_z else 1e-6
        more = _patient_climb(problem, _second_start(problem, optimum), tighter)
        optimum = replace(more, iterations=optimum.iterations + more.iterations)
        if optimum.cholesky is None or (problem.model.n_z and not _is_regular(optimum)):
            raise _no_maximum(problem, optimum, names)
    assert optimum.cholesky is not None
    if problem.model.n_z and _on_a_ridge(problem, optimum.cholesky):
        raise _unidentified_scale()
    with np.errstate(over="ignore"):
        if problem.model.n_z and not 1e-100 < problem.coordinates.stretch(optimum.point) < 1e100:
            raise DataError(
                "The scale terms lie so far from their anchor that the latent scale overflows "
                "there. Leave out anchor(), or give it a value within the data."
            )
    return Solution(
        problem.coordinates, optimum.point, optimum.value, optimum.cholesky, optimum.iterations
    )


def _climb(problem: Problem, start: Floats, steps: int, looser: float = 1.0) -> Optimum:
    tolerance = looser * problem.tolerance
    return maximize(
        problem.evaluate, start, ordered=problem.ordered, tolerance=tolerance, max_iterations=steps
    )


def _patient_climb(problem: Problem, start: Floats, looser: float) -> Optimum:
    """A long climb, in which a threshold keeps a trace of information where rounding leaves none.

    Beside a row that lies far from its level, the likelihood can be flat in one threshold.
    """

    def objective(point: Floats) -> Evaluation:
        plain = problem.evaluate(point)
        diagonal = np.where(
            np.abs(plain.information.diagonal) < _TRACE, _TRACE, plain.information.diagonal
        )
        return replace(plain, information=replace(plain.information, diagonal=diagonal))

    tolerance = looser * problem.tolerance
    return maximize(
        objective, start, ordered=problem.ordered, tolerance=tolerance, max_iterations=300
    )


def _second_start(problem: Problem, stalled: Optimum) -> Floats:
    """Where the climb stalled, or the logit fit if that is higher.

    Far from the maximum, Newton's steps crawl in the double-exponential tails of the log-log
    links and lose their way in the cauchit's, while the logit's are safe.
    """
    if problem.model.link is LINKS["logit"]:
        return stalled.point
    model = replace(problem.model, link=LINKS["logit"])
    logit = replace(problem, coordinates=replace(problem.coordinates, model=model))
    point = _climb(logit, logit.marginal_start(), 100).point
    return stalled.point if stalled.value >= problem.evaluate(point).value else point


def _is_regular(optimum: Optimum) -> bool:
    """On the way to infinity the gain of a step vanishes, but its length does not."""
    return optimum.converged and bool(
        np.abs(optimum.step).max() < 1e-5 * (1 + np.abs(optimum.point).max())
    )


def _on_a_ridge(problem: Problem, cholesky: Cholesky) -> bool:
    """Along a curve of equal maxima, the information is only what the gradient's error leaves."""
    pivots = np.diag(cholesky.schur)[problem.coordinates.layout.zeta.start :]
    return bool(pivots.min() ** 2 < 1e-7 * problem.level_weights.sum())


def _subsample_start(
    problem: Problem, rows: Rows, y: Ints, weights: Floats | None
) -> Floats | None:
    """A rough fit to one row in sixteen, which saves about half of the passes over all rows."""
    size = len(y) // _SUBSAMPLE
    if len(y) < LONG_DATA or size < 40 * problem.coordinates.size:
        return None
    some = spread_sample(len(y), size)
    rows, y, weights = rows.take(some), y[some], None if weights is None else weights[some]
    small = problem.of(problem.coordinates, rows, y, weights)
    if not small.level_weights.all():
        return None
    start = _subsample_start(small, rows, y, weights)
    optimum = _climb(small, small.marginal_start() if start is None else start, 8, looser=1e13)
    # A long last step means a column that the subsample nearly separates.
    return optimum.point if optimum.converged and np.abs(optimum.step).max() < 0.1 else None


def _moving(coordinates: Coordinates, direction: Floats, names: Sequence[str]) -> str:
    """The coefficients that a direction moves, largest first."""
    beta, gamma, zeta, _ = coordinates.model.layout.split(coordinates.expand(direction))
    parts = zip((coordinates.x, coordinates.w, coordinates.z), (beta, gamma, zeta), strict=True)
    sizes = np.abs(np.concatenate([(c.natural(part).T * c.scale).T.ravel() for c, part in parts]))
    if len(zeta) and np.abs(zeta).max() > 0.01 * np.abs(direction).max():
        sizes[: -len(zeta)] = 0  # the location follows a runaway scale, and is not the cause
    moving = [i for i in np.argsort(-sizes, kind="stable") if sizes[i] > 1e-4 * sizes.max()]
    return listing(names[i] if names else f"column {i}" for i in moving) or "the thresholds"


def _separation(terms: str, remedy: str) -> SeparationError:
    return SeparationError(
        f"The levels of the response are separated by {terms}: some rows are predicted perfectly, "
        f"so the maximum-likelihood estimate is infinite. {remedy} sparse levels with levels=, "
        "merge the groups concerned, or drop the term."
    )


def _unidentified_scale() -> ConvergenceError:
    return ConvergenceError(
        "The scale terms are not identified: the slopes and thresholds can already do all that "
        "they do. Drop a term from scale=, or from nonparallel= if it is in both."
    )


def _no_maximum(
    problem: Problem, optimum: Optimum, names: Sequence[str]
) -> ConvergenceError | SeparationError:
    if not np.isfinite(optimum.value) or not optimum.step.any():
        return ConvergenceError(
            "The likelihood cannot be climbed from its starting values. Check the size of the "
            "offset and the weights, and whether the data can identify every term."
        )
    terms = _moving(problem.coordinates, optimum.step, names)
    if problem.model.n_z and optimum.converged:
        return SeparationError(
            f"The estimate for {terms} is infinite: a group lies only in neighbouring levels or "
            "only in the two outer ones, so its latent scale is zero or unbounded. Merge the "
            "groups concerned, or drop the term from scale=."
        )
    return ConvergenceError(
        f"The fit did not converge: the estimates for {terms} are still moving or are not "
        "identified. Simplify the model, or merge sparse levels."
    )
