"""A pandas Series of any dtype, as a `Column` with clean labels."""

import datetime
from collections.abc import Hashable, Mapping
from dataclasses import replace
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.columns import Column, Kind
from ordreg.data.labels import as_spelt, clean_label, natural_order
from ordreg.errors import DataError, listing

_DATES = (datetime.date, datetime.time, datetime.timedelta, np.datetime64, pd.Period)


def read_series(series: pd.Series, name: str, *, borrow: bool = False) -> Column:
    """Any pandas dtype as a `Column`, which shares no memory with the series.

    With `borrow`, plain floats are not copied: the values are a read-only view of the series.
    """
    dtype = series.dtype
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "ordered"):
        return read_series(series.array.__arrow_array__().to_pandas(), name)
    if isinstance(dtype, pd.CategoricalDtype):
        # Text from polars comes as codes, which is far quicker than as Python strings.
        unordered: Kind = "text" if series.attrs.get("text") is True else "categorical"
        kind: Kind = "ordered" if dtype.ordered else unordered
        return _from_codes(name, kind, series.array.codes, dtype.categories.tolist())
    if dtype.kind in "biuf":
        plain = isinstance(dtype, np.dtype)
        values = series.values if plain else series.to_numpy(float, na_value=np.nan)
        if borrow and values.dtype == float and values.flags.contiguous:
            values = values.view()
            values.flags.writeable = False
        else:
            values = np.array(values, float)
        return Column(name, "boolean" if dtype.kind == "b" else "number", values)
    if dtype.kind in "mM":
        raise _dates(name)
    try:
        codes, distinct = series.array.factorize()
    except (TypeError, NotImplementedError) as error:
        raise DataError(f"Column {name!r} must hold numbers or labels, one a cell.") from error
    labels = np.asarray(distinct, dtype=object).tolist()
    odd = [x for x in labels if not isinstance(x, str | Real | Decimal | np.bool_ | pd.Interval)]
    if odd and isinstance(odd[0], _DATES):
        raise _dates(name)
    if odd:
        raise DataError(f"Column {name!r} must hold numbers or labels, not {listing(odd, 3)}.")
    column = _from_codes(name, "text", codes, labels)
    if any(isinstance(label, str) for label in labels):
        return column
    numbers = column.as_numbers()
    boolean = bool(labels) and all(isinstance(label, bool | np.bool_) for label in labels)
    return replace(numbers, kind="boolean") if boolean else numbers


def read_scalar(value: Any, name: str) -> Column:
    """One value as a `Column` of one row. Plain numbers and text need no Series."""
    if type(value) in (float, int, np.float64, np.int64):
        return Column(name, "number", np.array([value], dtype=float))
    if type(value) is str:
        return _from_codes(name, "text", np.zeros(1, dtype=np.intp), [value])
    return read_series(pd.Series([value]), name)


def _dates(name: str) -> DataError:
    return DataError(
        f"Column {name!r} holds dates or durations. Convert it to a number in the unit that you "
        "mean, such as (date - date.min()).dt.days or date.dt.year."
    )


def _from_codes(name: str, kind: Kind, codes: np.ndarray, raw: list[Any]) -> Column:
    """Clean the labels and merge those that become equal. Text is sorted; categories stay."""
    cleaned = [clean_label(label) for label in raw]
    if kind == "text":
        cleaned = as_spelt(cleaned)
    labels = [label for label in dict.fromkeys(cleaned) if label is not None]
    if kind == "text":
        labels.sort(key=natural_order)
    position: dict[Hashable, int] = {label: i for i, label in enumerate(labels)}
    return Column(name, kind, codes).recode([position.get(x, -1) for x in cleaned], labels)


def with_file_codes(column: Column, value_labels: Mapping[float, str]) -> Column:
    """`pandas.read_spss` sorts labels by the alphabet. This restores the file's order."""
    if column.kind != "categorical" or not value_labels:
        return column
    codes = {clean_label(label): code for code, label in value_labels.items()}
    column = replace(column, file_codes=codes)
    numbers = column.numbers_in_file()
    if numbers is not None and list(column.labels) == sorted(column.labels, key=natural_order):
        order = np.argsort(numbers, kind="stable")
        column = column.recode(np.argsort(order), (column.labels[i] for i in order))
    return column.without_value_labels()
