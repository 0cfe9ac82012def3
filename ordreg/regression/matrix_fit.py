"""Fit a parallel cumulative model to a plain matrix, with or without a ridge penalty."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ordreg.core.objective import Penalized
from ordreg.data.formulas.transforms import MAX_COLUMNS
from ordreg.errors import ConvergenceError, DataError
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.conditioning import Conditioner, Moments
from ordreg.numerics.links import Link
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.solve import fit_rows


class ArrayFit(NamedTuple):
    slopes: Floats
    thresholds: Floats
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
    array: Any, y: Ints, weights: Floats | None, link: Link, alpha: float, names: Sequence[str]
) -> ArrayFit:
    """`y` holds levels from 0, each with some weight. Rows without weight are left out."""
    if len(names) > MAX_COLUMNS:
        raise DataError(f"X has {len(names):,} columns; the limit is {MAX_COLUMNS:,}.")
    if weights is not None and not weights.all():
        kept = np.flatnonzero(weights)
        array, y, weights = array[kept], y[kept], weights[kept]
    x = as_matrix(array)
    if alpha:
        return _with_ridge(Rows.parallel(x), y, weights, link, alpha)
    moments = Moments.of(x)
    keep = moments.independent()
    rows = Rows.parallel(x.select(keep))
    coordinates = _coordinates(rows, y, link, moments.select(keep).conditioner())
    kept_names = [name for name, kept in zip(names, keep, strict=True) if kept]
    remedy = "Set alpha above 0, which keeps it finite."
    solution = fit_rows(coordinates, rows, y, weights, names=kept_names, remedy=remedy)
    slopes = np.zeros(x.width)
    slopes[keep], thresholds = np.split(solution.params, [rows.x.width])
    return ArrayFit(slopes, thresholds, solution.iterations)


def _with_ridge(rows: Rows, y: Ints, weights: Floats | None, link: Link, alpha: float) -> ArrayFit:
    # The penalty settles collinear columns, so all are kept, and only centred and scaled.
    x = rows.x
    dense, center, scale = x.packed(), np.zeros(x.width), np.zeros(x.width)
    center[~x.is_sparse], scale[~x.is_sparse] = dense.mean(axis=1), dense.std(axis=1)
    if x.sparse is not None:
        scale[x.is_sparse] = np.sqrt(x.sparse.power(2).mean(axis=0))
    scale = np.hypot(scale, np.sqrt(alpha / len(y)))
    coordinates = _coordinates(rows, y, link, Conditioner(center, scale, None, x.is_sparse))
    likelihood = Likelihood.of(coordinates, rows, y, weights)
    penalized = Penalized(likelihood, alpha / scale**2)
    optimum = penalized.maximize(likelihood.marginal_start(), likelihood.tolerance, 200)
    if not optimum.converged:
        raise ConvergenceError("The fit did not converge. Raise alpha, or scale the columns.")
    slopes, thresholds = np.split(coordinates.natural(optimum.point), [x.width])
    return ArrayFit(slopes, thresholds, optimum.iterations)


def _coordinates(rows: Rows, y: Ints, link: Link, conditioner: Conditioner) -> Coordinates:
    bare = Coordinates.of(Cumulative.of(link, int(y.max()) + 1, rows), replace(rows, x=rows.w))
    return replace(bare, x=conditioner)
