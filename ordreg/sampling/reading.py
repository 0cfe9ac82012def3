"""Weights, and the labels that group rows into clusters, strata or pairs."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.frames import Frame
from ordreg.data.text import finite_numbers, refuse_case_twins, refuse_missing_marks
from ordreg.errors import DataError, listing, plural
from ordreg.numerics.arrays import Floats
from ordreg.sampling.design import SamplingDesign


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
    elif column.is_numeric and (np.abs(column.values) > 2**53).any():
        raise DataError(
            f"{name!r} holds identifiers too long for floats, which lose their last digits and "
            f"merge groups. Read the file with dtype={{{name!r}: str}}."
        )
    return column.labelled()


def read_design(n_rows: int, roles: Mapping[str, Column], robust: bool) -> SamplingDesign:
    """From the complete rows of the columns given as `freq_weights`, `cluster` and so on."""
    frequency = roles["freq_weights"].values if "freq_weights" in roles else None
    sampling = roles["sampling_weights"].values if "sampling_weights" in roles else None
    if sampling is not None:
        sampling = sampling / np.average(sampling, weights=frequency)
    cluster, strata = (
        roles[k].without_unused() if k in roles else None for k in ("cluster", "strata")
    )
    codes = None if cluster is None else cluster.values
    if codes is not None and strata is not None:
        # Surveys number their clusters afresh in each stratum.
        codes = pd.factorize(codes * len(strata.labels) + strata.values)[0]
    design = SamplingDesign(
        n_rows, frequency, sampling, codes, None if strata is None else strata.values, robust
    )
    if strata is not None:
        lonely = np.flatnonzero(np.bincount(*design.units()) < 2)
        if lonely.size:
            raise DataError(
                f"In {strata.name!r}, the strata {listing(strata.labels[i] for i in lonely)} have "
                f"only one {'row' if cluster is None else 'cluster'}, so their variance cannot be "
                "estimated. Merge each with a similar stratum."
            )
    elif cluster is not None and len(cluster.labels) < 2:
        raise DataError(f"{cluster.name!r} has only one cluster; standard errors need several.")
    return design
