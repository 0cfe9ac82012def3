"""Confidence limits of the parameters: Wald, or from the profile likelihood."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError, check_choice, listing, warn
from ordreg.numerics.arrays import Ints
from ordreg.numerics.threads import serial_blas
from ordreg.regression.estimate import Estimate
from ordreg.report.estimates import critical_value
from ordreg.report.progress import progress

MAX_PROFILES = 1_000
LIMITS = ["conf_low", "conf_high"]


def conf_int(
    estimate: Estimate, tidy: pd.DataFrame, indices: Ints, alpha: float, method: str
) -> pd.DataFrame:
    """`tidy` is the table of all parameters, with their Wald limits."""
    check_choice("method", method, ("wald", "profile"))
    wald = tidy.iloc[indices][LIMITS]
    if method == "wald":
        return wald
    if reason := estimate.description.variance.reason:
        warn(f"With {reason} there is no likelihood to profile, so these are Wald intervals.")
        return wald
    limits = _profiles(estimate, indices, critical_value(alpha), wald.index)
    return pd.DataFrame(limits, wald.index, LIMITS)


@serial_blas
def _profiles(estimate: Estimate, indices: Ints, z: float, names: Sequence[str]) -> np.ndarray:
    if len(indices) > MAX_PROFILES:
        raise OrdregError(
            f"That is {len(indices):,} parameters to profile; the limit is {MAX_PROFILES:,}. Name "
            "those you need, as in conf_int(method='profile', terms=['age'])."
        )
    found = progress(estimate.profile(indices, z), "Profiling", len(indices))
    limits = np.array(list(found)).reshape(-1, 2)
    if (lost := np.isnan(limits).any(axis=1)).any():
        warn(
            f"The profile likelihood of {listing(compress(names, lost))} could not be followed to "
            "its limit, which is given as NaN. The data say little about some parameter: simplify "
            "the model."
        )
    return limits
