"""pandas, polars and pyarrow frames, dicts and plain sequences, as checked columns."""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.missing import Missing
from ordreg.data.series import read_scalar, read_series, with_file_codes
from ordreg.errors import DataError, listing, suggestion
from ordreg.numerics.threads import ordered_map

_LONG = 200_000  # rows
_SPSS_LABELS = "variable_value_labels"


@dataclass(frozen=True, eq=False)
class Frame:
    """The caller's table, which is never changed. Columns are read as copies, unless borrowed."""

    native: Any  # a pandas or narwhals DataFrame
    names: tuple[str, ...]
    index: pd.Index
    from_pandas: bool = False  # whether the caller's own object is a pandas DataFrame
    missing: Missing = field(default_factory=Missing)
    # pandas.read_spss sorts labels by the alphabet, and keeps their codes here, by column.
    value_labels: Mapping[str, Mapping[float, str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.index)

    def require(self, name: object) -> None:
        require_column(name, self.names)

    def series(self, name: str) -> pd.Series:
        """One column, uncleaned."""
        self.require(name)
        if isinstance(self.native, pd.DataFrame):
            header = self.native.columns  # which may hold numbers, where `names` are text
            return self.native[name if name in header else header[self.names.index(name)]]
        return _to_pandas(self.native.get_column(name))

    def column(self, name: str) -> Column:
        """One column, cleaned, with the values that `missing=` names made missing."""
        return self.missing.applied(self._read(name))

    def _read(self, name: str, *, borrow: bool = False) -> Column:
        column = read_series(self.series(name), name, borrow=borrow)
        return with_file_codes(column, self.value_labels.get(name, {}))

    def columns(self, names: Collection[str], borrow: Collection[str] = ()) -> dict[str, Column]:
        """Several columns. In a long frame, those in `borrow` may be read-only views of it."""
        if len(self) <= _LONG:
            return {name: self.column(name) for name in names}

        def read(name: str) -> Column:
            column = self.missing.applied(self._read(name, borrow=name in borrow))
            column.measure()  # a pass over the rows, which the threads can share
            return column

        return dict(zip(names, ordered_map(read, list(names)), strict=True))

    def for_quick_reading(self, names: Collection[str]) -> "Frame":
        """A lone row as a dict of its cells, where that is the quicker way to these columns.

        pandas hands over a whole row in less time than half of its columns. The cells lose their
        dtypes, so this suits only new data, which take their kinds and labels from a fit.
        """
        if len(self) != 1 or not isinstance(self.native, pd.DataFrame) or self.value_labels:
            return self
        if len(self.names) > 2 * len(names) + 1:
            return self
        cells = dict(zip(self.names, self.native.to_numpy(object)[0].tolist(), strict=True))
        if not all(_needs_no_dtype(cells.get(name)) for name in names):
            return self
        return _OneRow(cells, self.names, self.index, missing=self.missing)

    def with_missing(self, missing: Missing) -> "Frame":
        return replace(self, missing=missing)

    def as_design_columns(self) -> "Frame":
        """The frame for reading weights and identifiers, which `missing=` reaches only by name."""
        return self.with_missing(self.missing.by_name_only())


class _OneRow(Frame):
    """A dict of scalars. Making a DataFrame of it would take longer than a prediction does."""

    def series(self, name: str) -> pd.Series:
        self.require(name)
        return pd.Series([self.native[name]], name=name)

    def _read(self, name: str, *, borrow: bool = False) -> Column:
        self.require(name)
        return read_scalar(self.native[name], name)


def _needs_no_dtype(cell: object) -> bool:
    """A date, or an integer too long for a float, is a label only in a Categorical."""
    return isinstance(cell, float | str) or (isinstance(cell, int) and abs(cell) < 2**53)


def require_column(name: object, names: Sequence[str]) -> None:
    """Refuse a name that is not that of exactly one column."""
    if not isinstance(name, str):
        raise DataError(f"Expected the name of a column, not a {type(name).__name__}.")
    if name not in names:
        raise DataError(f"The data have no column {name!r}.{_hint(name, names)}")
    if names.count(name) > 1:
        raise DataError(f"The data have several columns called {name!r}. Rename all but one.")


def _hint(name: str, names: Sequence[str]) -> str:
    padded = [n for n in names if n.strip("\ufeff\"' \t\xa0") == name]
    if padded:
        return f" They have {padded[0]!r}: clean the header, as by columns.str.strip()."
    for sep in ";\t|,":
        if any(name in n and sep in n for n in names) and len(names) < 3:
            return f" The header {names[0][:60]!r} was not split: read with sep={sep!r}."
    shown = f" The columns are {listing(names, 12)}."
    if any(n.startswith("Unnamed: ") for n in names[1:2]) or len(names) == 1:
        shown += " If the file has lines above its header, read it with skiprows=."
    return suggestion(name, names) or shown


def is_dask(data: object) -> bool:
    """Whether this is a Dask collection, found without importing Dask."""
    return hasattr(type(data), "__dask_graph__")


def read_frame(data: Any, missing: Any = None, *, kept: bool = True) -> Frame:
    """Accept any supported table, with the option `missing=`. A dict of scalars is one row.

    A frame that is `kept` after the call does not follow the caller's later assignments.
    """
    frame = _as_frame(data, kept)
    return frame if missing is None else frame.with_missing(Missing.of(missing, frame.names))


def new_frame(newdata: Any, missing: Any) -> Frame | None:
    """The `newdata` of a fit's method, which is None for the fitted rows."""
    if newdata is None and missing is not None:
        raise DataError("missing= applies to new data. For the fitted rows, pass it to the fit.")
    if isinstance(newdata, dict) and all(
        isinstance(name, str) and pd.api.types.is_scalar(value) for name, value in newdata.items()
    ):
        newdata = _OneRow(dict(newdata), tuple(newdata), pd.RangeIndex(1))
    return None if newdata is None else read_frame(newdata, missing, kept=False)


def _as_frame(data: Any, kept: bool) -> Frame:
    if isinstance(data, Frame):
        return data
    if is_dask(data):
        raise DataError(
            "Only fit, multinomial and a fit's predict take a Dask frame. This call needs the rows "
            "in memory: pass data.compute(), or a sample of it."
        )
    from_pandas = isinstance(data, pd.DataFrame)
    if isinstance(data, pd.Series):
        data = pd.DataFrame([data.to_dict()], index=[0 if data.name is None else data.name])
    elif isinstance(data, Mapping):
        data = _from_dict(data)
    if isinstance(data, pd.DataFrame):
        names = tuple(map(str, data.columns.tolist()))
        _refuse_shifted(data, names)
        if not kept and not data.attrs:
            return Frame(data, names, data.index, from_pandas)
        native = data.copy(deep=False)
        # pandas would copy all of the attributes, such as a file's codebook, with every column.
        labels, native.attrs = native.attrs.get(_SPSS_LABELS, {}), {}
        return Frame(native, names, data.index, from_pandas, value_labels=labels)
    frame = nw.from_native(data, pass_through=True)
    if isinstance(frame, nw.DataFrame):
        # pyarrow keeps the unnamed index of a pandas frame as a column.
        frame = frame.drop([n for n in frame.columns if re.fullmatch(r"__index_level_\d+__", n)])
        return Frame(frame.clone(), tuple(frame.columns), pd.RangeIndex(len(frame)))
    raise DataError(
        "The data must be a pandas, polars or pyarrow frame in memory, or a dict of columns, not a "
        f"{type(data).__name__}. Read a file with pandas first, and collect a lazy frame."
    )


def _from_dict(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {name: _native_series(values) for name, values in data.items()}
    one_row = not any(map(pd.api.types.is_list_like, columns.values()))
    try:
        return pd.DataFrame(columns, index=[0] if one_row else None)
    except (TypeError, ValueError) as error:
        raise DataError(f"The dict's values must be columns of one length: {error}.") from error


def _refuse_shifted(data: pd.DataFrame, names: tuple[str, ...]) -> None:
    """Rows that end in a delimiter put their first field in the index, and shift the rest."""
    index = data.index
    if isinstance(index, pd.RangeIndex) and index.start == 0:
        return
    if any(index.names) or not names or names[-1].startswith("Unnamed: ") or len(data) < 10:
        return
    empty = data.iloc[:10, -1].isna().all() and data.iloc[:, -1].isna().all()
    if empty and not _holds_row_numbers(index):
        raise DataError(
            f"The last column, {names[-1]!r}, is empty and the index holds {listing(index, 3)}: "
            "the file's rows seem to end in a delimiter, which shifts every column by one. Read it "
            "with index_col=False. If the frame is as you mean it, drop the empty column."
        )


def _holds_row_numbers(index: pd.Index) -> bool:
    """Whether an index is such as filtering, `concat` and resampling leave behind."""
    if index.dtype.kind not in "iu":
        return False
    steps = np.diff(index.to_numpy(dtype=float))
    joined_runs = np.mean(steps > 0) > 0.85
    # Numbers that were drawn or repeated still cover much of the range from zero up.
    dense = index.min() <= 0.01 * len(index) and index.nunique() > 0.2 * len(index)
    return bool(index.is_unique or joined_runs or (dense and index.min() != 1))


def read_values(values: Any, name: str) -> Column:
    """A Series of any library, an array or a list. `name` serves if it has none of its own."""
    values = _native_series(values)
    try:
        flat = pd.api.types.is_list_like(values, allow_sets=False) and np.ndim(values) == 1
    except ValueError:  # ragged lists
        flat = False
    if not flat:
        raise DataError(f"{name} must be one column of values, not a {type(values).__name__}.")
    series = values if isinstance(values, pd.Series) else pd.Series(values, copy=False)
    column = read_series(series, str(series.name) if series.name not in (None, "") else name)
    return with_file_codes(column, series.attrs.get(_SPSS_LABELS, {}).get(column.name, {}))


def _native_series(values: Any) -> Any:
    if isinstance(values, pd.Series):
        return values
    arrow = nw.dependencies.get_pyarrow()
    if arrow is not None and isinstance(values, arrow.Array):
        values = arrow.chunked_array([values])
    series = nw.from_native(values, series_only=True, pass_through=True)
    return _to_pandas(series) if isinstance(series, nw.Series) else values


def _to_pandas(series: nw.Series) -> pd.Series:
    """Convert a polars series without pyarrow, which its user may not have."""
    dtype = series.dtype
    if dtype.is_nested():
        raise DataError(f"Column {series.name!r} must hold numbers or labels, one a cell.")
    if dtype in (nw.Int64, nw.UInt64) and series.null_count():
        # As floats, long identifiers would lose their last digits and merge.
        whole = pd.arrays.IntegerArray(series.fill_null(0).to_numpy(), series.is_null().to_numpy())
        return pd.Series(whole, name=series.name)
    if series.implementation.is_pyarrow():
        # narwhals' own conversion goes through NumPy, and loses a dictionary and its order.
        return series.to_native().to_pandas().rename(series.name)
    if not series.implementation.is_polars():
        return series.to_pandas()
    if dtype not in (nw.String, nw.Categorical, nw.Enum):
        return pd.Series(series.to_numpy(), name=series.name, copy=False)
    text = series.cast(nw.String)
    declared = dtype.categories if isinstance(dtype, nw.Enum) else None
    labels = list(declared or sorted(text.drop_nulls().unique().to_list()))
    if not labels:
        return pd.Series(np.full(len(series), np.nan), name=series.name)
    codes = text.cast(nw.Enum(labels)).to_native().to_physical().cast(int).fill_null(-1)
    values = pd.Categorical.from_codes(codes.to_numpy(), labels, ordered=bool(declared))
    converted = pd.Series(values, name=series.name)
    converted.attrs["text"] = dtype == nw.String
    return converted
