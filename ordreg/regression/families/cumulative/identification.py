"""Whether the rows identify a model with scale terms, wherever its maximum may lie.

The likelihood depends on the parameters only through the two cuts around each row's level. If the
Jacobian of those cuts lacks full rank at an arbitrary point, then every point lies on a curve of
equal likelihood. The information where a climb ended cannot tell that from an infinite estimate.
"""

from functools import partial

import numpy as np

from ordreg.errors import ConvergenceError
from ordreg.numerics.arrays import Floats
from ordreg.numerics.newton import Optimum
from ordreg.regression.families.cumulative.kernel import RowDerivatives, distances, sum_rows
from ordreg.regression.families.cumulative.model import CumulativeModel
from ordreg.regression.solving.blocks import Block, Sums
from ordreg.regression.solving.likelihood import Likelihood

_DEPENDENT = 1e-10  # the share of a column's sum of squares that the others leave unexplained


def is_identified(likelihood: Likelihood) -> bool:
    coordinates = likelihood.coordinates
    params = coordinates.expand(np.random.default_rng(0).normal(size=coordinates.size))
    sums = likelihood.blocks.total(partial(_jacobian_products, likelihood.family, params))
    products = likelihood.in_coordinates(sums).information
    cholesky = products.cholesky()
    return cholesky is not None and bool(
        (np.diag(cholesky.schur) ** 2 > _DEPENDENT * np.diag(products.corner)).all()
    )


def _jacobian_products(model: CumulativeModel, params: Floats, block: Block) -> Sums:
    """J'J in the place of the information. Precisions only scale rows of J, so are left out."""
    lower, upper = distances(block, model.layout, params, 0.0)
    finite = np.ones((2, len(lower)))
    finite[0, block.reach_top] = finite[1, : block.edges[1]] = 0
    offset = 0.0 if block.rows.offset is None else block.rows.offset
    cuts, zero = finite * (np.array([upper, lower]) - offset), np.zeros(len(lower))
    scale = np.vstack([-cuts, (cuts**2).sum(axis=0), zero])
    return sum_rows(model, block, RowDerivatives(0.0, 0 * finite, finite, zero, scale))


def on_a_ridge(likelihood: Likelihood, optimum: Optimum) -> bool:
    """Along a curve of equal maxima, the information is only what the gradient's error leaves."""
    assert optimum.cholesky is not None
    pivots = np.diag(optimum.cholesky.schur)[likelihood.coordinates.layout.zeta.start :]
    return bool(pivots.min() ** 2 < 1e-7 * likelihood.level_weights.sum())


def unidentified_scale() -> ConvergenceError:
    return ConvergenceError(
        "The scale terms are not identified: the slopes and thresholds can already do all that "
        "they do. Drop a term from scale=, or from nonparallel= if it is in both."
    )
