"""Predictions for a Dask frame, as a Dask collection that has not been computed."""

from dataclasses import replace
from typing import Any

import pandas as pd

from ordreg.data.distributed.partitions import dask_columns, dask_names, partition_frame
from ordreg.data.missing import Missing
from ordreg.regression.effects.predict import predict
from ordreg.regression.estimate import FittedModel


def lazy_predict(
    estimate: FittedModel, newdata: Any, which: str, missing: Any, q: float | None
) -> Any:
    """A row's prediction needs no other row. Names and dtypes are checked at once."""
    names, description = dask_names(newdata), estimate.description
    used = [*description.predictors.variables, *description.specification.formula.group_columns]
    data = dask_columns(newdata, [x for x in dict.fromkeys(used) if x in names])
    predictor = _Predictor(replace(estimate, in_memory=None), which, q, Missing.of(missing, names))
    # On the whole frame, so that a missing column gets the nearest of all the names.
    return data.map_partitions(predictor, meta=predictor(newdata._meta))


class _Predictor:
    """It is no dataclass, since Dask would search one for collections."""

    def __init__(
        self, estimate: FittedModel, which: str, q: float | None, missing: Missing
    ) -> None:
        self.estimate, self.which, self.q, self.missing = estimate, which, q, missing

    def __call__(self, partition: pd.DataFrame) -> pd.DataFrame | pd.Series:
        frame = partition_frame(partition).with_missing(self.missing)
        values = predict(self.estimate, frame, self.which, self.q)
        # Partitions must share a dtype, and any of them may have a missing row.
        whole = isinstance(values, pd.Series) and values.dtype.kind in "iu"
        return values.astype(float) if whole else values
