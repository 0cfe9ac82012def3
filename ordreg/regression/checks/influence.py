"""How much each row moves each estimate."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError, check_flag
from ordreg.numerics.arrays import Floats, chunks
from ordreg.numerics.covariance import BandedCovariance
from ordreg.numerics.threads import serial_blas
from ordreg.regression.checks.verdicts import require_maximum
from ordreg.regression.maximum_likelihood import OrdinalEstimate

MAX_CELLS = 250_000_000


@serial_blas
def influence(fit: OrdinalEstimate, standardized: bool = False) -> pd.DataFrame:
    require_maximum(fit, "influence()")
    check_flag("standardized", standardized)
    banded = isinstance(fit.solution.covariance(), BandedCovariance)
    n_rows, count = (
        fit.sample.n_rows,
        fit.family.layout.n_coefficients if banded else len(fit.params),
    )
    if n_rows * count > MAX_CELLS:
        raise OrdregError(
            f"influence() would make a table of {n_rows:,} rows by {count:,} estimates; the limit "
            f"is {MAX_CELLS:,} cells. diagnose() finds the most influential row without it."
        )
    table = np.empty((n_rows, count))
    for part, values in changes(fit, count):
        table[part] = values / fit.std_errors[:count] if standardized else values
    return pd.DataFrame(table, fit.sample.index.copy(), list(fit.names[:count]), copy=False)


def changes(fit: OrdinalEstimate, count: int) -> Iterator[tuple[slice, Floats]]:
    """The changes in the first `count` estimates, a stretch of rows at a time."""
    sample, inverse = fit.sample, fit.solution.covariance()
    sampling = sample.design.sampling_weights
    alone = (fit.description.counts == 1) & (fit.solution.coordinates.basis is None)
    alone[[0, -1]] = False
    for part in chunks(sample.n_rows, inverse.root.shape[1] + 8, 2**17):
        rows, y = sample.rows.take(part), sample.y[part]
        weights = 1.0 if sampling is None else sampling[part]
        found = fit.family.deletion_changes(fit.params, inverse, rows, y, weights, alone[y], count)
        yield part, found
