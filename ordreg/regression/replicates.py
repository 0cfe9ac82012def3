"""A fit's covariance from its refits under a survey's replicate weights."""

from functools import partial

import numpy as np

from ordreg.errors import ConvergenceError, SeparationError, listing, plural
from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import Covariance
from ordreg.regression.sample import Sample
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.solve import Solution, climb_near, refit
from ordreg.report.progress import progress
from ordreg.sampling.sandwich import replicate_steps


def replicate_covariance(sample: Sample, solution: Solution) -> tuple[Covariance, list[str]]:
    """The covariance around the full sample's estimate, and notes on replicates that gave none.

    Such a replicate counts with its first Newton step, which is finite, in place of its refit.
    """
    design, coordinates, params = sample.design, solution.coordinates, solution.params
    assert design.replicates is not None
    scores = partial(sample.scores, coordinates.family, params)
    steps = replicate_steps(solution.covariance(allow_banded=False), scores, design)
    likelihood = Likelihood.of(coordinates, sample.rows, sample.response, design.weights)
    deviations, failed = steps.copy(), []
    for i, name in enumerate(progress(design.replicates.names, "Replicates")):
        refitted = _refit(likelihood, solution, design.replicates.weights[i], params + steps[i])
        finite = np.isfinite(refitted)
        deviations[i, finite] = (refitted - params)[finite]
        if not finite.all():
            failed.append(name)
    notes = []
    if failed:
        notes.append(
            f"Under {plural(len(failed), 'replicate')} ({listing(failed)}) some estimates are not "
            "finite, because a level or a group has no rows left or is separated. One Newton step "
            "from the full fit stands in for those. Merging rare levels or groups avoids it."
        )
    return Covariance(deviations.T * np.sqrt(design.replicates.multipliers)), notes


def _refit(likelihood: Likelihood, solution: Solution, weights: Floats, guess: Floats) -> Floats:
    """The estimates under one replicate's weights; NaN where there are none."""
    coordinates, nothing = likelihood.coordinates, np.full(len(guess), np.nan)
    replicate = likelihood.reweighted(weights) if weights.any() else None
    n_present = 0 if replicate is None else np.count_nonzero(replicate.level_weights)
    if replicate is not None and n_present == likelihood.family.n_levels:
        if (params := climb_near(replicate, coordinates.point(guess))) is not None:
            return params
    elif n_present < 2 or not likelihood.family.can_lose_levels:
        return nothing
    try:
        return refit(likelihood, solution.point, weights)
    except (SeparationError, ConvergenceError):
        return nothing
