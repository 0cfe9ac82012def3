"""A start for partitioned rows so near the maximum that one more pass can confirm it."""

from collections.abc import Iterable
from functools import partial

import numpy as np

from ordreg.numerics.arrays import Floats, add_up
from ordreg.numerics.newton import advance, newton_step
from ordreg.regression.solving.blocks import Blocks, Sums
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.start import subsample_fit

_SHORT_STEP = 0.05  # a longer one means that the rows seen so far are unlike the rest


def start_by_stages(likelihood: Likelihood, stages: Iterable[Blocks]) -> Floats | None:
    """One pass from a subsample's fit, with a Newton step after each stage of the rows.

    Earlier stages enter each step by their quadratic approximations, so none is read twice. Most
    rows are then expanded about a point that is already close, and the error is of the order of
    parameters / rows, where a plain step leaves one of parameters / the subsample's rows.
    """
    if (found := subsample_fit(likelihood)) is None:
        return None
    point, family = found[1].point, likelihood.family
    seen: Sums = ()
    for stage in stages:
        if sums := stage.total(partial(family.block_sums, likelihood.coordinates.expand(point))):
            seen = add_up([seen, sums]) if seen else sums
            here = likelihood.in_coordinates(seen)
            if not np.isfinite(here.value):
                return found[1].point
            step, _, exact = newton_step(point, here)
            if exact and np.abs(step).max() < _SHORT_STEP:
                point = advance(point, step, likelihood.ordered)
                value, gradient, *information = seen
                seen = (value, np.zeros_like(gradient), *information)
    return point
