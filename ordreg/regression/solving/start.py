"""A start from a subsample of long data, which saves about half of the passes over all rows."""

import numpy as np

from ordreg.core.objective import Secant
from ordreg.numerics.arrays import Floats
from ordreg.numerics.newton import Optimum, advance
from ordreg.regression.solving.likelihood import Likelihood

_SHARE = 16  # the subsample has one row in so many
_MOST_ROWS = 500_000
_ROWS_PER_PARAMETER = 60
_AMPLE_ROWS_PER_PARAMETER = 2_400
_LONG_STEP = 0.2


def subsample_fit(likelihood: Likelihood) -> tuple[Likelihood, Optimum] | None:
    """A subsample's likelihood and its rough maximum.

    None where the rows are too few to gain, or a subsample cannot stand for them.
    """
    blocks = likelihood.blocks
    fewest = max(blocks.least_subsample, _ROWS_PER_PARAMETER * likelihood.coordinates.size)
    stride = blocks.n_rows // max(min(blocks.n_rows // _SHARE, _MOST_ROWS), fewest)
    if stride < (4 if likelihood.family.has_costly_information else 8):
        return None
    small = likelihood.with_blocks(blocks.thinned(stride))
    if not small.level_weights.all():
        return None
    start = subsample_start(small)
    rough = small.climb(small.first_start() if start is None else start, 8, looser=1e13)
    # A long last step means a column that the subsample nearly separates.
    if not rough.converged or np.abs(rough.step).max() > _LONG_STEP:
        return None
    return small, rough


def subsample_start(likelihood: Likelihood) -> Floats | None:
    """The point of `subsample_fit`, corrected by gradients of all rows where that saves work."""
    if (found := subsample_fit(likelihood)) is None:
        return None
    small, rough = found
    ratio = likelihood.level_weights.sum() / small.level_weights.sum()
    if likelihood.family.has_costly_information:
        # The subsample supplies the costly information, and the gradients of all rows correct it.
        # The result is so near the maximum that one exact evaluation confirms it.
        information = ratio * rough.information.toarray()
        objective = Secant(likelihood.value_and_gradient, information, likelihood.ordered)
        return objective.maximize(rough.point, 10 * likelihood.tolerance, 12).point
    is_ample = small.blocks.n_rows >= _AMPLE_ROWS_PER_PARAMETER * len(rough.point)
    if not is_ample or rough.information.loose.any():
        return rough.point
    # So large a subsample knows the information well enough for the first step, which then needs
    # only the gradient of all rows: about half the work of a full pass.
    assert rough.cholesky is not None
    step = rough.cholesky.solve(likelihood.value_and_gradient(rough.point)[1]) / ratio
    if not np.abs(step).max() <= _LONG_STEP:  # as with a wild row outside the subsample
        return rough.point
    return advance(rough.point, step, likelihood.ordered)
