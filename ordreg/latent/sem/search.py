"""The searches for a factor model's estimates, which name what keeps them from ending."""

from collections import Counter
from typing import NamedTuple

import numpy as np

from ordreg.errors import ConvergenceError, DataError
from ordreg.latent.least_squares import TOLERANCE, Discrepancy
from ordreg.latent.sem import faults
from ordreg.latent.sem.marginal import MarginalLikelihood, MarginalMaximum, maximize_marginal
from ordreg.latent.sem.paths import PathModels, Solved
from ordreg.latent.sem.signs import oriented
from ordreg.latent.sem.specification import SemSpecification
from ordreg.numerics.arrays import Bools, Floats
from ordreg.numerics.newton import Optimum
from ordreg.numerics.rank import scaled_inverse

_MOST_ITERATIONS = 200
_RESTART_ITERATIONS = 60
_RESTARTS = 6
_FAR_STARTS = 2
_STRETCH = 8  # iterations between two looks at where a search is heading
_LOOKS = 3
_SMALL = 0.2  # a share of residual variance from which a search may be running off
_NUDGE = 1e-6  # of a step, for a derivative along it
_VANISHED = 1e-5  # a share of residual variance that is nothing beside the explained one
_SAME_END = 1e-3  # two searches whose values are this close have ended alike
_PROPER = 0.03  # the least share of residual variance in a start for the marginal likelihood
INVALID_START = "The fixed and starting values give no valid model. Check their sizes."


class _End(NamedTuple):
    """Where a search ended, and the entries of residual variances that it drove toward zero."""

    found: Optimum
    vanishing: set[int]


def lowest_discrepancy(
    specification: SemSpecification, discrepancy: Discrepancy, start: Floats
) -> Floats:
    """The least-squares estimates. A search that fails or is improper starts again elsewhere."""
    models, rng = discrepancy.model, np.random.default_rng(0)
    assert isinstance(models, PathModels)
    is_loading, may_turn = _loadings(specification)
    minima, failures = list[_End](), list[_End]()
    for attempt in range(1 + _RESTARTS):
        factors = np.where(
            may_turn, rng.normal(0.6, 0.5, len(start)), rng.uniform(0.4, 1, len(start))
        )
        moved = np.where(is_loading & (attempt > 0), start * factors, start)
        iterations = _RESTART_ITERATIONS if attempt else _MOST_ITERATIONS
        found, vanishing = end = _descend(specification, discrepancy, moved, iterations)
        is_minimum = found.converged and not vanishing
        alike = minima if is_minimum else failures
        is_repeat = any(abs(found.value - other.found.value) < _SAME_END for other in alike)
        # After a search that ran off, one more failure settles it, unless other signs may help.
        if not may_turn.any():
            is_repeat |= any(other.vanishing for other in alike)
        alike.append(end)
        if is_repeat:
            break
        if is_minimum and not faults.heywood_cases(specification, models.solve(found.point)):
            break
    if not minima:
        minima = _from_afar(specification, discrepancy, start, failures)
    best, vanishing = max(
        minima or failures, key=lambda end: (bool(end.vanishing), end.found.value)
    )
    if not minima:
        raise faults.not_converged(specification, models.solve(best.point), vanishing)
    if scaled_inverse(best.information.corner)[1] < len(start):
        faults.refuse_undetermined(specification, best.information.corner)
    return oriented(specification, best.point)


def _from_afar(
    specification: SemSpecification, discrepancy: Discrepancy, start: Floats, failures: list[_End]
) -> list[_End]:
    """A minimum that fits better than all the failures, if random loadings lead to one.

    Items that exclude each other can send off every search that begins near the principal axis.
    """
    is_loading, rng = _loadings(specification)[0], np.random.default_rng(0)
    to_beat = max(end.found.value for end in failures)
    for _ in range(_FAR_STARTS if is_loading.any() else 0):
        moved = np.where(is_loading, rng.normal(0, 0.5, len(start)), start)
        if not np.isfinite(discrepancy.evaluate(moved).value):
            continue
        end = _descend(specification, discrepancy, moved, 2 * _STRETCH)
        if end.found.value > to_beat:
            end = _descend(specification, discrepancy, end.found.point, _MOST_ITERATIONS)
            return [end] if end.found.converged and not end.vanishing else []
    return []


def _loadings(specification: SemSpecification) -> tuple[Bools, Bools]:
    """Which parameters are loadings, and which of those a restart may give the other sign.

    Those are the loadings of items that load on several factors.
    """
    entries = zip(specification.entries, specification.parameter, strict=True)
    items = [((entry.group, entry.cell.row), k) for entry, k in entries if entry.is_loading]
    counts, every = Counter(item for item, _ in items), np.arange(specification.size)
    shared = [k for item, k in items if counts[item] > 1]
    return np.isin(every, [k for _, k in items]), np.isin(every, shared)


def _descend(
    specification: SemSpecification, discrepancy: Discrepancy, point: Floats, iterations: int
) -> _End:
    """One search.

    A residual variance that sets a unit can vanish only as other parameters run off to infinity,
    which takes hundreds of steps. So the search ends once such a variance's share is small, and
    Newton's step has pointed to a negative one at several looks in a row.
    """
    models, looks = discrepancy.model, Counter[int]()
    assert isinstance(models, PathModels)
    for _ in range(iterations // _STRETCH):
        found = discrepancy.maximize(point, TOLERANCE, _STRETCH)
        point, shares = found.point, _unit_shares(specification, models.solve(found.point))
        if found.converged or found.iterations < _STRETCH:
            break
        nudged = _unit_shares(specification, models.solve(point + _NUDGE * found.step))
        for e, share in shares.items():
            after_step = share + (nudged[e] - share) / _NUDGE
            looks[e] = looks[e] + 1 if share < _SMALL and after_step < 0 else 0
        if vanishing := {e for e, count in looks.items() if count == _LOOKS}:
            return _End(found, vanishing)
    return _End(found, {e for e, share in shares.items() if share < _VANISHED})


def _unit_shares(specification: SemSpecification, solved: list[Solved]) -> dict[int, float]:
    """By entry: each residual variance that sets a unit, as a share of its variable's variance."""
    continuous = range(specification.variables.n_ordinal, specification.variables.n_observed)
    return {
        e: abs(entry.fixed / solved[entry.group].covariance[entry.cell.row, entry.cell.row])
        for e, entry in enumerate(specification.entries)
        if entry.fixed and entry.cell.is_variance and entry.cell.row not in continuous
    }


def highest_likelihood(
    specification: SemSpecification,
    likelihood: MarginalLikelihood,
    discrepancy: Discrepancy,
    start: Floats,
    quadrature: int | None,
) -> MarginalMaximum:
    """The maximum of the likelihood, from the least-squares estimates if those are proper."""
    models = discrepancy.model
    assert isinstance(models, PathModels)
    rough = discrepancy.maximize(start, tolerance=1e-2, max_iterations=30)
    is_proper = not faults.heywood_cases(specification, models.solve(rough.point), _PROPER)
    if rough.converged and is_proper and likelihood.allows(rough.point):
        start = rough.point
    if not likelihood.allows(start):
        raise DataError(INVALID_START)
    found = maximize_marginal(likelihood, oriented(specification, start), quadrature)
    turned = oriented(specification, found.point)
    if found.converged and not np.array_equal(turned, found.point):
        found = maximize_marginal(likelihood, turned, quadrature)
    if not found.converged and quadrature is not None:
        raise ConvergenceError(
            f"The fit did not converge with {quadrature} nodes. Leave out quadrature=, and their "
            "number will grow as needed."
        )
    if not found.converged or _is_on_a_plateau(specification, found):
        raise faults.not_converged(specification, models.solve(found.point))
    return found


def _is_on_a_plateau(specification: SemSpecification, found: MarginalMaximum) -> bool:
    """Whether an ordinal item has next to no residual, and a loading that could be anything."""
    is_faint = found.likelihood.sharpness(found.point) ** -2 < faults.FAINT
    is_vague = scaled_inverse(found.information)[0].diagonal() > found.point**2
    return any(
        is_faint[entry.group, entry.cell.row] and is_vague[k]
        for entry, k in zip(specification.entries, specification.parameter, strict=True)
        if k >= 0 and entry.is_loading and entry.cell.row < specification.variables.n_ordinal
    )
