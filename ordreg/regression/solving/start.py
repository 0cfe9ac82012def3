"""A start from a subsample of long data, which saves about half of the passes over all rows."""

import numpy as np

from ordreg.core.objective import Secant
from ordreg.numerics.arrays import Floats
from ordreg.regression.solving.likelihood import Likelihood

_SHARE = 16  # the subsample has one row in so many
_MOST_ROWS = 500_000
_ROWS_PER_PARAMETER = 60


def subsample_start(likelihood: Likelihood) -> Floats | None:
    """None where the rows are too few to gain, or a subsample cannot stand for them."""
    blocks, costly = likelihood.blocks, likelihood.family.has_costly_information
    fewest = max(blocks.least_subsample, _ROWS_PER_PARAMETER * likelihood.coordinates.size)
    stride = blocks.n_rows // max(min(blocks.n_rows // _SHARE, _MOST_ROWS), fewest)
    if stride < (4 if costly else 8):
        return None
    small = likelihood.with_blocks(blocks.thinned(stride))
    if not small.level_weights.all():
        return None
    start = subsample_start(small)
    rough = small.climb(small.first_start() if start is None else start, 8, looser=1e13)
    # A long last step means a column that the subsample nearly separates.
    if not rough.converged or np.abs(rough.step).max() > 0.2:
        return None
    if not costly:
        return rough.point
    # The subsample supplies the costly information, and the gradients of all rows correct it. The
    # result is so near the maximum that one exact evaluation confirms it.
    ratio = likelihood.level_weights.sum() / small.level_weights.sum()
    information = ratio * rough.information.toarray()
    objective = Secant(likelihood.value_and_gradient, information, likelihood.ordered)
    return objective.maximize(rough.point, 10 * likelihood.tolerance, 12).point
