"""A start from a subsample of long data, which saves about half of the passes over all rows."""

import numpy as np

from ordreg.core.objective import Secant
from ordreg.numerics.arrays import Floats
from ordreg.numerics.newton import Optimum
from ordreg.regression.solving.likelihood import Likelihood

_SHARE = 16  # the subsample has one row in so many
_MOST_ROWS = 500_000
_ROWS_PER_PARAMETER = 60
_AMPLE_ROWS_PER_PARAMETER = 2_400
_MANY_COEFFICIENTS = 30  # with which the information costs three gradients or more
_THRESHOLDS_PER_COEFFICIENT = 3  # with more, a dense guess at the information is too slow
_MOST_GRADIENT_STEPS = 12
_LONG_STEP = 0.2
_LONG_DATA = 32_000
_LOOSER_ON_LONG_DATA = 1e3
_LOOSER_ON_SUBSAMPLE = 1e13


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
    start = subsample_start(small, _LOOSER_ON_SUBSAMPLE)
    rough = small.climb(small.first_start() if start is None else start, 8, _LOOSER_ON_SUBSAMPLE)
    # A long last step means a column that the subsample nearly separates.
    if not rough.converged or np.abs(rough.step).max() > _LONG_STEP:
        return None
    return small, rough


def subsample_start(likelihood: Likelihood, looser: float | None = None) -> Floats | None:
    """The point of `subsample_fit`, corrected by gradients of all rows where that saves work.

    The climb that follows will stop at `looser` times the usual tolerance, and the corrections
    need go no nearer than that. By default it is `looser_after_good_start`.
    """
    if (found := subsample_fit(likelihood)) is None:
        return None
    small, rough = found
    if rough.information.loose.any():
        return rough.point
    rows_per_parameter = small.blocks.n_rows / len(rough.point)
    n_dense, n_banded = rough.information.border.shape
    is_wide = n_dense >= _MANY_COEFFICIENTS and n_banded <= _THRESHOLDS_PER_COEFFICIENT * n_dense
    if likelihood.family.has_costly_information or is_wide:
        # Go so near the maximum that one exact evaluation confirms it. The last step is not
        # evaluated, and divides the decrement by a quarter of the rows per parameter, or more.
        if looser is None:
            looser = looser_after_good_start(likelihood)
        tolerance = looser * likelihood.tolerance * rows_per_parameter / 4
    elif rows_per_parameter >= _AMPLE_ROWS_PER_PARAMETER:
        tolerance = np.inf  # one step, which saves a full pass at under half of its cost
    else:
        return rough.point
    ratio = likelihood.level_weights.sum() / small.level_weights.sum()
    information = ratio * rough.information.toarray()
    objective = Secant(likelihood.value_and_gradient, information, likelihood.ordered)
    nearer = objective.maximize(rough.point, tolerance, _MOST_GRADIENT_STEPS)
    # A wild row outside the subsample makes its information a poor guide.
    return nearer.point if np.abs(nearer.step).max() <= _LONG_STEP else rough.point


def looser_after_good_start(likelihood: Likelihood) -> float:
    """On long data, stopping a little sooner saves a pass.

    The last step still makes the estimates exact, and the standard errors keep seven digits.
    """
    return _LOOSER_ON_LONG_DATA if likelihood.blocks.n_rows >= _LONG_DATA else 1.0
