"""Draw responses from a fitted model."""

from typing import Any

import numpy as np
import pandas as pd

from ordreg.errors import DataError
from ordreg.numerics.threads import serial_blas
from ordreg.regression.effects.predict import level_series, new_rows, row_chunks
from ordreg.regression.estimate import FittedModel
from ordreg.sampling.resampling import random_generator

MAX_DRAWS = 10**8


@serial_blas
def simulate(estimate: FittedModel, newdata: Any, seed: Any) -> pd.Series:
    """One draw for each row; a fitted row with a frequency weight is drawn that many times."""
    new, rng = new_rows(estimate, newdata), random_generator(seed)
    rows, index = new.rows, new.index
    frequency = estimate.sample.design.frequency if newdata is None else None
    if frequency is not None:
        if frequency.sum() > MAX_DRAWS:
            raise DataError(f"The weights sum to over {MAX_DRAWS:,} draws. Pass the rows to draw.")
        repeated = np.arange(len(rows)).repeat(frequency.astype(np.intp))
        rows, index = rows.take(repeated), index[repeated]
    shares = rng.random(len(rows))
    drawn = [
        estimate.family.quantile(estimate.params, some, shares[part])
        for part, some in row_chunks(estimate, rows)
    ]
    codes = np.full(len(index), -1)
    codes[slice(None) if new.complete is None else new.complete] = np.concatenate(drawn)
    return level_series(estimate.description, codes, index)
