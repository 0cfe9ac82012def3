"""Weights, and the labels that group rows into clusters, strata or pairs."""

from dataclasses import replace

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.frames import Frame
from ordreg.data.text import (
    finite_numbers,
    refuse_case_twins,
    refuse_missing_marks,
    refuse_rounded_identifiers,
)
from ordreg.errors import DataError, listing, plural
from ordreg.numerics.arrays import Floats


def read_weights(column: Column, *, counts: bool) -> Floats:
    """Weights, NaN where missing. `counts` demands whole numbers, as frequency weights are."""
    values = finite_numbers(column)
    negative = values[values < 0]
    if negative.size:
        raise DataError(
            f"The weights {column.name!r} are negative in {plural(negative.size, 'row')}: "
            f"{listing(negative, 3)}. If that is a code for missing, pass "
            f"missing={ {column.name: np.unique(negative)[:20].tolist()} }."
        )
    fractions = values[np.abs(values - np.rint(values)) > 1e-6]
    if counts and fractions.size:
        raise DataError(
            f"Frequency weights count identical rows, but {column.name!r} holds "
            f"{listing(fractions, 3)}. Survey weights belong in sampling_weights=."
        )
    if counts and np.nansum(values) > 2**53:
        raise DataError(f"The frequency weights {column.name!r} sum to over 2**53, the limit.")
    return np.rint(values) if counts else values


def read_groups(frame: Frame, name: str) -> Column:
    """Identifiers as codes into labels. Long whole numbers and dates stay exact."""
    frame = frame.as_design_columns()
    series = frame.series(name)
    if series.dtype.kind in "iumM" or pd.api.types.infer_dtype(series) == "integer":
        codes, distinct = pd.factorize(series, sort=True)
        return frame.missing.applied(Column(name, "categorical", codes, tuple(distinct.tolist())))
    column = frame.column(name)
    if column.kind == "text":
        if not frame.missing.all_real(name):
            refuse_missing_marks(column, "If it is an identifier, make the column a Categorical.")
        refuse_case_twins(column)
    refuse_rounded_identifiers(column)
    return column.labelled()


def read_membership(column: Column) -> Column:
    """The column of `subpop=` as 0 and 1. A row for which it is missing lies outside."""
    numbers = column if column.is_numeric else replace(column, kind="text").as_numbers()
    if not numbers.is_numeric or not np.isin(numbers.values[~numbers.missing()], (0, 1)).all():
        raise DataError(
            f"subpop= takes a column of True and False, or of 1 and 0, and {column.name!r} holds "
            f"{listing(column.labelled().labels, 4)}. Make one by a comparison."
        )
    return Column(column.name, "number", np.nan_to_num(numbers.values))
