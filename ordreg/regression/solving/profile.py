"""Profile-likelihood limits of a regression's parameters, on their natural scale."""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from ordreg.numerics.arrays import Floats
from ordreg.numerics.newton import newton_step
from ordreg.numerics.profile import Evaluated, ProfiledParameter, profile_limit
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Likelihood


def natural_parameters(
    coordinates: Coordinates, n_dense: int, indices: Iterable[int]
) -> Iterator[ProfiledParameter]:
    """Some natural parameters as functions of a point.

    Past the first `n_dense` entries of a point lie thresholds that move only themselves, so the
    Jacobian is needed for those first entries alone.
    """
    origin = np.zeros(coordinates.size)
    jacobian = coordinates.directions(origin, np.eye(coordinates.size, n_dense))
    constants, layout = coordinates.natural(origin), coordinates.family.layout
    for index in indices:
        linear = np.append(jacobian[index], np.arange(n_dense, coordinates.size) == index)
        in_scale = layout.zeta.start <= index < layout.zeta.stop
        log_slopes = origin if in_scale else coordinates.log_scale_slopes
        product = None
        if 0 <= (place := index - layout.tau.start) < layout.n_scores:
            # Undoing the centring adds to a constant its score times x'beta at the centre.
            score = 1.0 * (np.arange(coordinates.size) == layout.phi.start + place)
            product = score, np.append(jacobian[-1, :-1], 0.0)
        yield ProfiledParameter(linear, constants[index], log_slopes, product)


def profile_limits(
    likelihood: Likelihood, point: Floats, indices: Iterable[int], z: float
) -> Iterator[tuple[float, float]]:
    """Where twice the fall from the maximum at `point` is z^2, for each natural parameter.

    A limit is infinite if the profile never falls so far, and NaN if it cannot be followed.
    """
    top = Evaluated(point, likelihood.evaluate(point))
    cholesky = newton_step(point, top.likelihood)[1]
    assert cholesky is not None
    for parameter in natural_parameters(likelihood.coordinates, len(cholesky.schur), indices):
        error = math.sqrt(parameter.variance(point, cholesky))
        low, high = (profile_limit(likelihood, parameter, top, s * error, z) for s in (-1, 1))
        yield low, high
