"""Fit a family to a plain matrix, with or without an elastic-net penalty."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ordreg.core.objective import Objective, Penalized, WithBarrier
from ordreg.data.formulas.transforms import MAX_COLUMNS
from ordreg.errors import ConvergenceError, DataError
from ordreg.numerics.arrays import Bools, Floats, Ints, sum_at
from ordreg.numerics.conditioning import Conditioner, Moments
from ordreg.numerics.lasso import maximize_with_lasso
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.families.base import Shape
from ordreg.regression.families.ordinal import OrdinalFamily
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.solve import fit_rows

_FIRST_COLUMNS = 30  # in the lasso's first working set
_ROWS_PER_COLUMN = 8  # of those that may join it in a later round
_MOST_ENTRANTS = 1_250
_NEARLY = 0.75  # the share of the penalty at which a column's gradient lets it join
_PENALTY_RATIO = 3.0  # between one round and the next
_ROUGH = 1e-3  # the tolerance of a round that cannot be the last, in units of its penalty
_NOT_CONVERGED = "The fit did not converge. Raise alpha, or scale the columns."


class ArrayFit(NamedTuple):
    family: OrdinalFamily  # with all the columns
    params: Floats
    iterations: int


def as_matrix(x: Any) -> Matrix:
    """A dense or sparse array. Sparse columns that are mostly full become dense, to be centred."""
    if not sparse.issparse(x):
        return Matrix.from_array(x)
    x = sparse.csr_array(x)
    thin = np.bincount(x.indices, minlength=x.shape[1]) < 0.25 * x.shape[0]
    dense = x[:, np.flatnonzero(~thin)].T.toarray()
    return Matrix(x.shape[0], dense, x[:, np.flatnonzero(thin)] if thin.any() else None, thin)


def fit_arrays(
    array: Any,
    y: Ints,
    weights: Floats | None,
    make_family: Callable[[Shape], OrdinalFamily],
    lasso: float,
    ridge: float,
    names: Sequence[str],
) -> ArrayFit:
    """Maximise the log-likelihood less lasso * sum(|beta|) + ridge * sum(beta**2) / 2.

    `y` holds levels from 0, each with some weight. Rows without weight are left out.
    """
    if len(names) > MAX_COLUMNS and not lasso:
        raise DataError(
            f"X has {len(names):,} columns; the limit is {MAX_COLUMNS:,} unless alpha and l1_ratio "
            "are above 0."
        )
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        array, y, weights = array[kept], y[kept], weights[kept]
    family = make_family(Shape(int(y.max()) + 1, len(names)))
    family.check_size()
    problem = _Problem(family, as_matrix(array), y, weights, lasso, ridge)
    if lasso:
        return problem.with_lasso()
    return problem.with_ridge() if ridge else problem.unpenalized(names)


@dataclass(frozen=True, eq=False)
class _Problem:
    family: OrdinalFamily
    x: Matrix
    y: Ints
    weights: Floats | None
    lasso: float
    ridge: float

    def unpenalized(self, names: Sequence[str]) -> ArrayFit:
        moments = Moments.of(self.x)
        keep = moments.independent()
        rows = Rows.parallel(self.x.select(keep))
        coordinates = self._coordinates(moments.select(keep).conditioner())
        kept_names = [name for name, kept in zip(names, keep, strict=True) if kept]
        remedy = "Set alpha above 0, which keeps it finite."
        found = fit_rows(coordinates, rows, self.y, self.weights, names=kept_names, remedy=remedy)
        params = self._with_all_columns(found.params, keep)
        return ArrayFit(self.family, params, found.iterations)

    def with_ridge(self) -> ArrayFit:
        likelihood, objective = self._restricted(np.ones(self.x.width, dtype=bool))
        start = _with_even_scores(likelihood.marginal_start(), likelihood.family)
        optimum = objective.maximize(start, likelihood.tolerance, 200)
        if not optimum.converged:
            raise ConvergenceError(_NOT_CONVERGED)
        params = likelihood.coordinates.natural(optimum.point)
        return ArrayFit(self.family, params, optimum.iterations)

    def with_lasso(self) -> ArrayFit:
        """Fit a working set of columns, and add those whose gradient outweighs the penalty."""
        family, width, n_rows = self.family, self.x.width, len(self.y)
        params = _with_even_scores(np.zeros(family.layout.size), family)
        params[family.layout.tau] = family.start(sum_at(self.y, self.weights))
        working, room, is_final, iterations = np.zeros(width, dtype=bool), _FIRST_COLUMNS, True, 0
        while True:
            pulls = self._pulls(params)
            if is_final and (pulls[~working] <= self.lasso * (1 + 1e-8)).all():
                return ArrayFit(family, params, max(iterations, 1))
            # Where the columns could separate the levels, a weak penalty is approached by steps.
            penalty = self.lasso
            if width > n_rows / 4:
                penalty = max(self.lasso, pulls.max() / _PENALTY_RATIO)
            working, is_complete = _working_set(params[:width] != 0, pulls / penalty, room)
            is_final = is_complete and penalty == self.lasso
            params, steps = self._fit_columns(params, working, penalty, is_final)
            iterations += steps
            room = max(room + _FIRST_COLUMNS, n_rows // _ROWS_PER_COLUMN)

    def _pulls(self, params: Floats) -> Floats:
        """The size of the gradient in each slope, which the lasso's penalty must balance."""
        residuals = self.family.generalized_residuals(params, Rows.parallel(self.x), self.y)
        residuals = residuals if self.weights is None else residuals * self.weights
        gradient = self.x.transpose_dot(residuals) - self._centers_and_scales[0] * residuals.sum()
        return np.abs(gradient - self.ridge * params[: self.x.width])

    def _fit_columns(
        self, params: Floats, working: Bools, penalty: float, is_final: bool
    ) -> tuple[Floats, int]:
        likelihood, objective = self._restricted(working)
        coordinates, (slopes, others) = likelihood.coordinates, np.split(params, [len(working)])
        found = maximize_with_lasso(
            objective.evaluate,
            objective.value_and_gradient,
            np.append(penalty / coordinates.x.scale, np.zeros(len(others))),
            coordinates.point(np.append(slopes[working], others)),
            likelihood.tolerance if is_final else _ROUGH * penalty / coordinates.x.scale.mean(),
            # About how many gradients, and how many steps' own algebra, the information costs.
            reuse=min(coordinates.size / 30, 3 * len(self.y) / coordinates.size),
        )
        if not found.converged:
            raise ConvergenceError(_NOT_CONVERGED)
        return self._with_all_columns(coordinates.natural(found.point), working), found.iterations

    def _restricted(self, columns: Bools) -> tuple[Likelihood, Objective]:
        """The likelihood with some columns, and the same less the smooth part of the penalty."""
        x, (center, scale) = self.x.select(columns), self._centers_and_scales
        # The penalty settles collinear columns, so all are kept, and only centred and scaled.
        conditioner = Conditioner(center[columns], scale[columns], None, x.is_sparse)
        coordinates = self._coordinates(conditioner)
        likelihood = Likelihood.of(coordinates, Rows.parallel(x), self.y, self.weights)
        objective: Objective = Penalized(likelihood, self.ridge / conditioner.scale**2)
        if coordinates.layout.n_scores:
            # Scores without bound would let slopes escape the penalty, so they are kept in order.
            weight = min(self.lasso + self.ridge, 1.0)
            objective = WithBarrier(objective, [_gaps_between_scores(coordinates)], weight)
        return likelihood, objective

    @cached_property
    def _centers_and_scales(self) -> tuple[Floats, Floats]:
        """Any would give the same fit, so those of dense columns come from some of the rows."""
        x, (center, scale) = self.x, np.zeros((2, self.x.width))
        dense = x.packed()[:, :: max(x.n_rows // 1000, 1)]
        center[~x.is_sparse], scale[~x.is_sparse] = dense.mean(axis=1), dense.std(axis=1)
        if x.sparse is not None:
            scale[x.is_sparse] = np.sqrt(x.sparse.power(2).mean(axis=0))
        floor = np.hypot(np.sqrt(self.ridge / x.n_rows), self.lasso / x.n_rows)
        return center, np.hypot(scale, floor)

    def _coordinates(self, conditioner: Conditioner) -> Coordinates:
        family = self.family.reshaped(Shape(self.family.n_levels, len(conditioner.center)))
        return replace(Coordinates.of(family, Rows.without_columns(1)), x=conditioner)

    def _with_all_columns(self, params: Floats, columns: Bools) -> Floats:
        """From the parameters with some of the columns. The others get slopes of zero."""
        full = _with_even_scores(np.zeros(self.family.layout.size), self.family)
        slopes, others = np.split(params, [np.count_nonzero(columns)])
        full[np.flatnonzero(columns)], full[-len(others) :] = slopes, others
        return full


def _working_set(used: Bools, pulls: Floats, room: int) -> tuple[Bools, bool]:
    """The columns in use, and those with the largest pulls; and whether it has all above 1."""
    if (n_used := int(used.sum())) > MAX_COLUMNS:
        raise DataError(
            f"More than {MAX_COLUMNS:,} slopes would not be zero, which is the limit. Raise alpha "
            "or l1_ratio."
        )
    # Columns that are nearly wanted join too, which often saves another round.
    entrants = np.flatnonzero((pulls > _NEARLY) & ~used)
    working, room = used.copy(), min(max(room, n_used), _MOST_ENTRANTS)
    working[entrants[np.argsort(-pulls[entrants], kind="stable")[:room]]] = True
    if working.mean() > 0.8:  # the rest cost less than another round
        working[:] = True
    return working, bool((pulls[~working] <= 1).all())


def _with_even_scores(params: Floats, family: OrdinalFamily) -> Floats:
    """Sets any scores in place."""
    params[family.layout.phi] = np.linspace(0, 1, family.layout.n_scores + 2)[1:-1]
    return params


def _gaps_between_scores(coordinates: Coordinates) -> Floats:
    """As matrices of size one that are affine in a point, for `WithBarrier`."""
    layout = coordinates.layout
    scores = np.zeros((layout.n_scores + 2, 1 + layout.phi.stop))
    scores[1:-1, 1 + layout.phi.start :], scores[-1, 0] = np.eye(layout.n_scores), 1
    return np.diff(scores, axis=0)[:, None, None]
