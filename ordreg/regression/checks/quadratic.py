"""Chi-square statistics of contrasts whose covariance may be singular or badly scaled."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import lapack

from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import Covariance
from ordreg.sampling.few_clusters import EstimatedCovariance

NEGLIGIBLE = 1e-9  # a variance, beside one of about 1


class Form(NamedTuple):
    statistic: float
    df: int  # the contrasts that have a variance
    wanted: int  # the contrasts asked for
    covariance_df: float | None = None  # where it is not the design's own


def standard_form(white: Floats, estimates: Floats, covariance: Covariance) -> Form:
    """Test the contrasts white @ estimates, which are already scaled to variances near 1."""
    values, (variances, axes) = white @ estimates, np.linalg.eigh(covariance.of(white))
    free = variances > NEGLIGIBLE * max(1.0, variances.max(initial=0))
    statistic = (values @ axes[:, free]) ** 2 @ (1 / variances[free])
    own_df = covariance.wishart_df(white) if isinstance(covariance, EstimatedCovariance) else None
    return Form(float(statistic), int(free.sum()), len(values), own_df)


def wald_form(contrasts: Floats, params: Floats, bread: Floats, covariance: Covariance) -> Form:
    """Test independent contrasts. `bread` is the root of a covariance that is not singular.

    Whitening by the bread first tells a contrast without variance from one in small units.
    """
    if not len(contrasts):
        return Form(0.0, 0, 0)
    # LAPACK is called directly, because its wrappers take longer than a small test does.
    triangle = lapack.dgeqrf((contrasts @ bread).T)[0][: len(contrasts)]
    white, singular = lapack.dtrtrs(triangle, contrasts, trans=1)
    if singular:
        raise np.linalg.LinAlgError("The contrasts are not independent.")
    return standard_form(white, params, covariance)
