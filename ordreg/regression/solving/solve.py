"""Maximum likelihood for any family: a finite maximum, or an error that says why not."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic

import numpy as np

from ordreg.core.objective import Wrapper
from ordreg.errors import ConvergenceError, SeparationError, listing
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.covariance import BandedCovariance, Covariance
from ordreg.numerics.information import Cholesky
from ordreg.numerics.newton import Evaluation, Optimum
from ordreg.numerics.rows import Rows
from ordreg.regression.solving.coordinates import Coordinates, F
from ordreg.regression.solving.likelihood import Likelihood, is_regular
from ordreg.regression.solving.separation import has_group_at_one_end
from ordreg.regression.solving.start import looser_after_good_start, subsample_start

# A regular fit takes about five steps, and a separated one thirty before its steps stop paying.
_PATIENCE = 14
_PATIENCE_WITH_TIES = 60  # finding which levels have mass takes more
_VERY_LONG_DATA = 10**7  # rows, from which standard errors keep six digits, to save a pass
_LOOSER_ON_VERY_LONG_DATA = 1e5
_MANY_CUTPOINTS = 100
_WIDE = 500  # coefficients, with which a climb costs far more than the check for separation
_TRACE = 1e-12
_FLAT = 30.0  # the standard error of a threshold, given the other parameters


@dataclass(frozen=True, eq=False)
class Solution(Generic[F]):
    """A maximum, in the solver's coordinates."""

    coordinates: Coordinates[F]
    point: Floats
    llf: float
    cholesky: Cholesky
    iterations: int

    @classmethod
    def at(cls, coordinates: Coordinates[F], optimum: Optimum) -> "Solution[F]":
        assert optimum.cholesky is not None
        return cls(coordinates, optimum.point, optimum.value, optimum.cholesky, optimum.iterations)

    @cached_property
    def params(self) -> Floats:
        return self.coordinates.natural(self.point)

    @property
    def _is_tridiagonal(self) -> bool:
        """Whether the constants are thresholds that touch only their neighbours."""
        return self.cholesky.band.shape[1] > 0 and self.coordinates.family.constants_increase

    def flat_thresholds(self) -> Ints:
        """The cutpoints that could move far past their neighbours at no cost in likelihood."""
        if not self._is_tridiagonal or (spread := 1 / self.cholesky.tail_pivots).max() < _FLAT:
            return np.empty(0, dtype=int)
        gaps = np.pad(np.diff(self.point[self.coordinates.layout.tau]), 1)
        return np.flatnonzero(spread > np.maximum(_FLAT, 5 * np.maximum(gaps[1:], gaps[:-1])))

    def covariance(self, *, allow_banded: bool = True) -> Covariance:
        """The inverse of the observed information, on the natural scale."""
        coordinates, cholesky = self.coordinates, self.cholesky
        many = cholesky.band.shape[1] > _MANY_CUTPOINTS
        banded = allow_banded and many and self._is_tridiagonal
        columns = len(cholesky.schur) if banded else cholesky.size
        root = coordinates.directions(self.point, cholesky.backward(np.eye(cholesky.size, columns)))
        if not banded:
            return Covariance(root)
        tail = replace(cholesky, band=cholesky.band / coordinates.latent_scale(self.point))
        return BandedCovariance(root, tail)


def fit_rows(
    coordinates: Coordinates[F],
    rows: Rows,
    y: Ints,
    weights: Floats | None = None,
    start: Floats | None = None,
    names: Sequence[str] = (),
    remedy: str = "",
) -> Solution[F]:
    """Fit rows in memory. `start` is on the natural scale."""
    likelihood = Likelihood.of(coordinates, rows, y, weights)
    if start is None:
        return solve_globally(likelihood, None, names, remedy)
    return solve(likelihood, coordinates.point(start), names, remedy)


def solve_globally(
    likelihood: Likelihood[F], start: Floats | None, names: Sequence[str] = (), remedy: str = ""
) -> Solution[F]:
    """The highest maximum that the family's search finds, from a subsample's fit by default."""
    start = subsample_start(likelihood) if start is None else start
    optimum = _maximum(likelihood, start, names, remedy, good_start=True)
    return Solution.at(likelihood.coordinates, likelihood.family.highest_peak(likelihood, optimum))


def solve_in_any_scale(likelihood: Likelihood[F]) -> Solution[F]:
    """The maximum in whichever parameters suit the family, for a use that needs only its height."""
    family, start = likelihood.family.best_scaled(likelihood.first_start())
    return solve(likelihood.with_family(family), start)


def solve(
    likelihood: Likelihood[F],
    start: Floats | None = None,
    names: Sequence[str] = (),
    remedy: str = "",
    *,
    good_start: bool = False,
) -> Solution[F]:
    """The maximum that is reached from `start`, or from the family's own if that is unusable.

    Args:
        likelihood: What to maximise.
        start: A point.
        names: The parameters' labels, for errors.
        remedy: A sentence that the error for separation offers first.
        good_start: Whether `start` is a fit to similar rows.
    """
    return Solution.at(
        likelihood.coordinates, _maximum(likelihood, start, names, remedy, good_start)
    )


def refit(likelihood: Likelihood, start: Floats, weights: Floats) -> Floats:
    """The natural parameters at the maximum under new weights, climbing from the point `start`.

    A level may be left without weight if the family `can_lose_levels`.
    """
    resampled = likelihood.reweighted(weights)
    present = resampled.level_weights > 0
    if present.all():
        return _unique(solve(resampled, start))
    coefficients, constants = np.split(start, [likelihood.coordinates.layout.n_coefficients])
    start = np.append(coefficients, constants[np.flatnonzero(present)[:-1]])
    params = _unique(solve(resampled.without_empty_levels(), start))
    return likelihood.family.with_lost_levels(params, present)


def climb_near(likelihood: Likelihood, guess: Floats) -> Floats | None:
    """The natural parameters at a maximum near the point `guess`; None if there is no clear one.

    From a good guess one pass is usually enough. The last step is taken unchecked, which leaves an
    error far below a standard error.
    """
    optimum = likelihood.climb(guess, 4, looser=1e10)
    unique = optimum.cholesky is not None and not optimum.cholesky.is_nearly_singular
    if unique and np.abs(optimum.step).max() < 0.01:
        return likelihood.coordinates.natural(optimum.point)
    return None


def _unique(solution: Solution) -> Floats:
    """A resample's estimates. Without a group's rows, its coefficient rests on rounding error."""
    if solution.cholesky.is_nearly_singular:
        raise ConvergenceError("The rows that are left do not determine every coefficient.")
    return solution.params


def _maximum(
    likelihood: Likelihood,
    start: Floats | None,
    names: Sequence[str],
    remedy: str,
    good_start: bool,
) -> Optimum:
    family = likelihood.family
    layout = family.layout
    # Where a family estimates scores, a separating direction proves nothing until a climb fails.
    if layout.n_coefficients >= _WIDE and not layout.n_scores and has_group_at_one_end(likelihood):
        _refuse_separation(likelihood, names, remedy)
    optimum = None if start is None else climb(likelihood, start, good_start)
    if optimum is None or not is_regular(optimum):
        optimum = climb(likelihood, likelihood.first_start())
    if not is_regular(optimum):
        _refuse_separation(likelihood, names, remedy)
        family.check_identified(likelihood)
        # A wild value on its own level's side gains little but keeps curvature: follow it further.
        tolerance = likelihood.tolerance * (1.0 if family.other_infinity else 1e-6)
        second_start = family.second_start(likelihood, optimum)
        more = _WithTrace(likelihood).maximize(second_start, tolerance, max_iterations=300)
        optimum = replace(more, iterations=optimum.iterations + more.iterations)
        if not optimum.converged or (family.other_infinity and not is_regular(optimum)):
            raise _no_maximum(likelihood, optimum, names)
    family.check_maximum(likelihood, optimum)
    return optimum


def climb(likelihood: Likelihood, start: Floats, good_start: bool = False) -> Optimum:
    """As far as a regular fit can need. `good_start` says that `start` is a fit to similar rows."""
    looser = looser_after_good_start(likelihood) if good_start else 1.0
    if good_start and likelihood.blocks.n_rows >= _VERY_LONG_DATA:
        optimum = likelihood.climb(start, _PATIENCE, _LOOSER_ON_VERY_LONG_DATA)
        if is_regular(optimum) or not optimum.converged:
            return optimum
        start = optimum.point  # a rare level or group is still moving
    optimum = likelihood.climb(start, _PATIENCE, looser)
    if optimum.converged or not optimum.information.loose.any():
        return optimum
    more = likelihood.climb(optimum.point, _PATIENCE_WITH_TIES, looser)
    return replace(more, iterations=optimum.iterations + more.iterations)


class _WithTrace(Wrapper):
    """Each threshold keeps a trace of information where rounding leaves none.

    The likelihood is flat in a threshold that has no row near it. If its gradient is only a trace
    too, the threshold stays where it is, since steps would crawl on and gain nothing.
    """

    def evaluate(self, point: Floats) -> Evaluation:
        plain = self.inner.evaluate(point)
        diagonal, gradient = plain.information.diagonal, plain.gradient.copy()
        is_flat = np.abs(diagonal) < _TRACE
        of_thresholds = gradient[len(gradient) - len(diagonal) :]  # a view
        of_thresholds[is_flat & (np.abs(of_thresholds) < _TRACE)] = 0
        information = replace(plain.information, diagonal=np.where(is_flat, _TRACE, diagonal))
        return Evaluation(plain.value, gradient, information)


def _moving(coordinates: Coordinates, direction: Floats, names: Sequence[str]) -> str:
    """The coefficients that a direction moves, largest first."""
    beta, gamma, zeta, _ = coordinates.family.layout.split(coordinates.expand(direction))
    parts = zip((coordinates.x, coordinates.w, coordinates.z), (beta, gamma, zeta), strict=True)
    sizes = np.abs(np.concatenate([(c.natural(part).T * c.scale).T.ravel() for c, part in parts]))
    if len(zeta) and np.abs(zeta).max() > 0.01 * np.abs(direction).max():
        sizes[: -len(zeta)] = 0  # the location follows a runaway scale, and is not the cause
    moving = [i for i in np.argsort(-sizes, kind="stable") if sizes[i] > 1e-4 * sizes.max()]
    return listing(names[i] if names else f"column {i}" for i in moving) or "the thresholds"


def _refuse_separation(likelihood: Likelihood, names: Sequence[str], remedy: str) -> None:
    if (direction := likelihood.family.separating_direction(likelihood)) is None:
        return
    terms = _moving(likelihood.coordinates, direction, names)
    merge = f"{remedy} Or merge" if remedy else "Merge"
    raise SeparationError(
        f"The levels of the response are separated by {terms}: some rows are predicted perfectly, "
        f"so the maximum-likelihood estimate is infinite. {merge} sparse levels with levels=, "
        "merge the groups concerned, or drop the term."
    )


def _no_maximum(
    likelihood: Likelihood, optimum: Optimum, names: Sequence[str]
) -> ConvergenceError | SeparationError:
    if not np.isfinite(optimum.value) or not optimum.step.any():
        return ConvergenceError(
            "The likelihood cannot be climbed from its starting values. Check the size of the "
            "offset and the weights, and whether the data can identify every term."
        )
    terms = _moving(likelihood.coordinates, optimum.step, names)
    if optimum.converged:
        why = likelihood.family.other_infinity
        return SeparationError(f"The estimate for {terms} is infinite: {why}")
    return ConvergenceError(
        f"The fit did not converge: the estimates for {terms} are still moving or are not "
        "identified. Simplify the model, or merge sparse levels."
    )
