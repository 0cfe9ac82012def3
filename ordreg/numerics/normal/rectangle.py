"""The probability of a rectangle under a standard multivariate normal, with its derivatives.

Each row goes to the method for its number of bounded variables: closed forms for one and two, sums
over corners for three and four (`rectangle_corners`), and a lattice rule for more, or where the
corners would cancel (`rectangle_lattice`). Nothing is random, and errors are relative.

The error of log p is near 1e-14 in three and four dimensions, and up to 1e-5 in cells far out in
the tails. With the default lattice it is typically 2e-5 in five dimensions and 1e-4 in twelve, and
up to 2e-3. The lattice loses digits as the matrix nears singular, from eigenvalues of about 0.01.
"""

from typing import NamedTuple

import numpy as np

from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.interval import interval
from ordreg.numerics.links import LINKS
from ordreg.numerics.normal import bivariate
from ordreg.numerics.normal.rectangle_corners import corner_rectangle
from ordreg.numerics.normal.rectangle_lattice import Plan, lattice_rectangle, make_plan, submatrices

LARGEST_EXACT = 4  # the most variables that need no lattice
POINTS = 1021
_TAIL_POINTS = 1021


class Rectangles(NamedTuple):
    """log p for n rectangles in d dimensions, and its derivatives.

    The w coordinates are the d lower limits, the d upper limits, and the correlations in the
    order of `np.triu_indices(d, 1)`. Derivatives in an infinite limit are zero. Those not asked
    for are empty.
    """

    log_p: Floats  # (n,)
    gradient: Floats  # (n, w)
    hessian: Floats  # (n, w, w)


def log_rectangles(
    lower: Floats,
    upper: Floats,
    correlation: Floats,
    order: int = 1,
    *,
    plan: Plan | None = None,
    points: int | Ints | None = None,
) -> Rectangles:
    """log P(lower < X <= upper) for each row.

    `log_p` is -inf for an empty rectangle, and for every row if a matrix is not positive definite;
    its derivatives then mean nothing.

    Args:
        lower: Limits (n, d). A variable that is missing has -inf here and inf in `upper`.
        upper: Limits (n, d).
        correlation: One matrix (d, d), or one a row (n, d, d).
        order: 0 for the value, 1 for the gradient too, 2 for the Hessian too.
        plan: From `plan_rectangles`; it matters past four dimensions. While it is held, the value
            is smooth and the gradient is its exact slope. Without it each call plans afresh, and
            the value can jump by its own error.
        points: The size of the lattice past four dimensions: a prime, or one for each row.

    Examples:
        Three variables with correlation 1/2 are all positive a quarter of the time.

        >>> matrix = (1 + np.eye(3)) / 2
        >>> cell = log_rectangles(np.zeros((1, 3)), np.full((1, 3), np.inf), matrix)
        >>> np.exp(cell.log_p).round(12)
        array([0.25])
    """
    n, d = lower.shape
    width = 2 * d + d * (d - 1) // 2
    result = Rectangles(
        np.full(n, -np.inf),
        np.zeros((n, width if order else 0)),
        np.zeros((n, width, width) if order == 2 else (n, 0, 0)),
    )
    if not (np.isfinite(correlation).all() and (np.linalg.eigvalsh(correlation) > 1e-13).all()):
        return result
    matrices = np.broadcast_to(correlation, (n, d, d))
    sizes = np.where(
        (lower < upper).all(axis=1), (np.isfinite(lower) | np.isfinite(upper)).sum(axis=1), -1
    )
    result.log_p[sizes == 0] = 0
    counts = np.where(sizes > LARGEST_EXACT, POINTS if points is None else points, 0)
    kinds = counts * (d + 1) + sizes
    for kind in np.unique(kinds[sizes > 0]).tolist():
        group, (count, size) = np.flatnonzero(kinds == kind), divmod(kind, d + 1)
        for piece in chunks(len(group), 1, 2**12):
            rows = group[piece]
            own = plan.take(rows) if plan else None
            with np.errstate(all="ignore"):
                variables, parts = _group(
                    lower[rows], upper[rows], matrices[rows], own, size, order, count
                )
            _store(result, parts, rows, variables, d)
    result.log_p[np.isnan(result.log_p)] = -np.inf
    return result


def plan_rectangles(lower: Floats, upper: Floats, correlation: Floats) -> Plan:
    """The lattice rule's choices for these rows, to be held while their parameters move."""
    n, d = lower.shape
    with np.errstate(all="ignore"):
        return make_plan(lower, upper, np.broadcast_to(correlation, (n, d, d)))


def _group(
    lower: Floats,
    upper: Floats,
    matrices: Floats,
    plan: Plan | None,
    size: int,
    order: int,
    points: int,
) -> tuple[Ints, list[Floats]]:
    """Evaluate rows that have `size` bounded variables each, and say which those are."""
    if size <= LARGEST_EXACT:
        variables = np.argsort(np.isinf(lower) & np.isinf(upper), axis=1, kind="stable")[:, :size]
        return variables, _exact(*_select(lower, upper, matrices, variables), order)
    plan = (plan or make_plan(lower, upper, matrices)).take(slice(None), size)
    chosen = _select(lower, upper, matrices, plan.order)
    return plan.order, lattice_rectangle(*chosen, plan, order, points)


def _select(
    lower: Floats, upper: Floats, matrices: Floats, variables: Ints
) -> tuple[Floats, Floats, Floats]:
    at = np.arange(len(lower))[:, None], variables
    return lower[at], upper[at], submatrices(matrices, variables)


def _store(
    result: Rectangles, parts: list[Floats], rows: Ints, variables: Ints, dimension: int
) -> None:
    """Put the results for some variables of some rows in their places among all."""
    first, second = np.triu_indices(dimension, 1)
    pair = np.zeros((dimension, dimension), dtype=np.intp)
    pair[first, second] = pair[second, first] = 2 * dimension + np.arange(len(first))
    first, second = np.triu_indices(variables.shape[1], 1)
    pairs = pair[variables[:, first], variables[:, second]]
    place = np.hstack([variables, dimension + variables, pairs])
    result.log_p[rows] = parts[0]
    if len(parts) > 1:
        result.gradient[rows[:, None], place] = parts[1]
    if len(parts) > 2:
        result.hessian[rows[:, None, None], place[:, :, None], place[:, None, :]] = parts[2]


def _exact(lower: Floats, upper: Floats, matrices: Floats, order: int) -> list[Floats]:
    """log p and its derivatives for up to four variables, all bounded."""
    d = lower.shape[1]
    if d == 1:
        return _one_variable(lower[:, 0], upper[:, 0])[: order + 1]
    if d == 2:
        limits = lower[:, 0], upper[:, 0], lower[:, 1], upper[:, 1]
        cell, swap = bivariate.log_rectangle(*limits, matrices[:, 0, 1]), [0, 2, 1, 3, 4]
        return [cell.log_p, cell.gradient[:, swap], cell.hessian[:, swap][:, :, swap]][: order + 1]
    parts, lost = corner_rectangle(lower, upper, matrices, order)
    if lost.any():
        rows = np.flatnonzero(lost)
        plan = make_plan(lower[rows], upper[rows], matrices[rows])
        # One shift for all, so that a row's value does not depend on the rows beside it.
        plan = plan._replace(shift=np.broadcast_to(plan.shift[0], plan.shift.shape))
        chosen = _select(lower[rows], upper[rows], matrices[rows], plan.order)
        again = lattice_rectangle(*chosen, plan, order, _TAIL_POINTS)
        _store(Rectangles(*parts, *parts[:1] * (2 - order)), again, rows, plan.order, d)
    return parts


def _one_variable(lower: Floats, upper: Floats) -> list[Floats]:
    cell = interval(LINKS["probit"], lower, upper)
    gradient = np.column_stack([-cell.lower, cell.upper])
    hessian = -gradient[:, :, None] * gradient[:, None, :]
    hessian[:, 0, 0] -= cell.lower_slope
    hessian[:, 1, 1] += cell.upper_slope
    return [cell.log_p, gradient, hessian]
