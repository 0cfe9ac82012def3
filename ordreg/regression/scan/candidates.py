"""The columns that a scan tests, aligned with the fitted rows and read a block at a time."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from ordreg.data import screening
from ordreg.data.columns import Column
from ordreg.data.distributed.partitions import Partitions
from ordreg.data.frames import Frame, is_dask, read_frame
from ordreg.data.missing import Missing
from ordreg.data.series import read_series
from ordreg.data.text import finite_numbers
from ordreg.errors import DataError, listing
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.threads import ordered_map
from ordreg.regression.scan.plink import NO_CALL, Genotypes

_BLOCK_BYTES = 2**24
_LEAST_WIDTH = 8
ALL = "candidates"  # the key of `missing=` that stands for all of them
_FORMS = "a frame, a list of the data's columns, or an array of rows by candidates"


@dataclass(frozen=True, eq=False)
class Candidates:
    source: Any  # a `Frame`, or anything with two dimensions that can be sliced
    names: pd.Index
    rows: Ints  # where each fitted row is in the source
    missing: Missing
    variants: pd.DataFrame | None = None  # what a PLINK file says of each

    def each(
        self, function: Callable[[Any, pd.Index], Any], done: Callable[[int, Any], None]
    ) -> None:
        """Call `function` on each block and its names, then `done` on its start and that value."""
        source = self.source
        n_rows, size = (
            (len(source), 8)
            if isinstance(source, Frame)
            else (source.shape[0], source.dtype.itemsize)
        )
        width = max(_LEAST_WIDTH, min(_BLOCK_BYTES // (size * n_rows), 4096))
        if is_dask(source):
            self._each_lazily(function, done, width)
            return
        starts = range(0, len(self.names), width)
        values = ordered_map(
            lambda a: function(self._block(a, a + width), self.names[a : a + width]), starts
        )
        with closing(values):  # if `done` raises, the remaining blocks are not tested
            for start, value in zip(starts, values, strict=True):
                done(start, value)

    def _block(self, start: int, stop: int) -> np.ndarray:
        if not isinstance(self.source, Frame):
            return self.source[:, start:stop]
        native, names = self.source.native, self.source.names[start:stop]
        if not isinstance(native, pd.DataFrame):
            frame = self.source.with_missing(self.missing)
            return np.array([self._numbers(frame.column(name)) for name in names]).T
        block = native.iloc[:, start:stop]
        if all(isinstance(d, np.dtype) and d.kind in "iuf" for d in set(block.dtypes)):
            return block.to_numpy()
        columns = (read_series(block.iloc[:, j], name) for j, name in enumerate(names))
        return np.array([self._numbers(self.missing.applied(column)) for column in columns]).T

    def _numbers(self, column: Column) -> Floats:
        if not column.is_numeric:
            screening.refuse_suspects([screening.in_predictor(column, None)], self.missing, ())
        return finite_numbers(column)

    def _each_lazily(
        self, function: Callable[..., Any], done: Callable[..., None], width: int
    ) -> None:
        import dask

        # Blocks lie within the array's own chunks of columns, so that each chunk is read once.
        widths = [
            min(width, size - a) for size in self.source.chunks[1] for a in range(0, size, width)
        ]
        blocks = self.source.rechunk((-1, tuple(widths))).to_delayed().ravel()
        starts = np.cumsum([0, *widths]).tolist()
        named = (
            dask.delayed(_pair)(block, dask.delayed(self.names[a:b], traverse=False))
            for block, a, b in zip(blocks, starts, starts[1:], strict=False)
        )
        pieces = Partitions.of_delayed(named).then(lambda pair: function(*pair))
        pieces.each(lambda i, value: done(starts[i], value))


def _pair(block: np.ndarray, names: pd.Index) -> tuple[np.ndarray, pd.Index]:
    return block, names


def read_candidates(
    candidates: Any, data: Frame, used: Ints, names: Sequence[Any] | None, missing: Any
) -> Candidates:
    """For the data's rows `used`. Two pandas frames are matched by index, all else by position."""
    source = _as_source(candidates, data)
    if isinstance(source, Frame):
        own = source.native.columns if isinstance(source.native, pd.DataFrame) else source.names
        n_rows, labels = len(source), pd.Index(own)
    else:
        n_rows, labels = source.shape[0], pd.RangeIndex(source.shape[1])
    if len(labels) == 0:
        raise DataError("There are no candidates to test.")
    if names is not None:
        if not pd.api.types.is_list_like(names, allow_sets=False) or len(names) != len(labels):
            raise DataError(
                f"names= must list one name for each of the {len(labels):,} candidates."
            )
        labels = pd.Index(names)
    if labels.nlevels == 1 and labels.name is None:
        labels = labels.rename("candidate")
    declared = _candidates_missing(missing, labels, data.names)
    labelled = isinstance(candidates, pd.DataFrame | pd.Series) and isinstance(
        data.native, pd.DataFrame
    )
    if labelled and not source.index.equals(data.index):
        return Candidates(source, labels, _by_index(source.index, data.index[used]), declared)
    if n_rows != len(data):
        hint = " Transpose them." if len(labels) == len(data) else ""
        raise DataError(
            f"The candidates have {n_rows:,} rows and the data {len(data):,}. They need one row "
            f"for each row of the data, with missing values or not, and one column each.{hint}"
        )
    return Candidates(source, labels, used, declared)


def genotype_candidates(
    genotypes: Genotypes, rows: Ints, names: Sequence[Any] | None, clustered: bool
) -> Candidates:
    """A PLINK file's variants. `rows` are the fitted rows' people in it."""
    if names is not None:
        raise DataError("A PLINK file names its own variants. Leave out names=.")
    if not clustered and len(twice := np.flatnonzero(np.bincount(rows) > 1)):
        raise DataError(
            f"The people {listing(genotypes.file.iid[twice], 3)} have several rows in the data. "
            "Keep one row each, or pass cluster= the column of their ids or of their families."
        )
    variants = genotypes.variants
    return Candidates(genotypes, variants.index, rows, Missing((NO_CALL,)), variants)


def data_missing(missing: Any, names: Sequence[str]) -> Any:
    """The part of a scan's `missing=` that concerns the data. A lone number does not."""
    if isinstance(missing, Mapping):
        return {name: values for name, values in missing.items() if str(name) in names}
    return missing if pd.api.types.is_list_like(missing) else None


def _candidates_missing(missing: Any, labels: pd.Index, data_names: Sequence[str]) -> Missing:
    """In a dict, the key `candidates` stands for all of them."""
    if isinstance(missing, str):
        raise DataError(f"missing= takes the number that codes it, or a list; not {missing!r}.")
    if not isinstance(missing, Mapping):
        return Missing.of(missing, ())
    own = set(labels.astype(str))
    declared = Missing.of(missing, own | {*data_names, ALL}).by_column
    return Missing(declared.get(ALL), {k: values for k, values in declared.items() if k in own})


def _as_source(candidates: Any, data: Frame) -> Any:
    if is_dask(candidates):
        return _as_array(candidates)
    if isinstance(candidates, str):
        candidates = [candidates]
    if isinstance(candidates, list | tuple | pd.Index):
        if not all(isinstance(name, str) for name in candidates):
            raise DataError(f"The candidates must be {_FORMS}; a list must hold names.")
        position = {name: i for i, name in enumerate(data.names)}
        for name in candidates:
            if name not in position or len(position) < len(data.names):
                data.require(name)
        chosen, native = [position[name] for name in candidates], data.native
        native = native.iloc[:, chosen] if isinstance(native, pd.DataFrame) else native[:, chosen]
        return Frame(native, tuple(candidates), data.index)
    if isinstance(candidates, pd.Series):
        candidates = candidates.to_frame()
    if isinstance(candidates, pd.DataFrame):
        return Frame(candidates, tuple(map(str, candidates.columns)), candidates.index)
    if isinstance(nw.from_native(candidates, pass_through=True), nw.DataFrame) or isinstance(
        candidates, Mapping
    ):
        return read_frame(candidates)
    return _as_array(candidates)


def _as_array(array: Any) -> Any:
    if is_dask(array) and not hasattr(array, "chunks"):
        raise DataError(
            "Turn a Dask frame of candidates into an array: .to_dask_array(lengths=True)."
        )
    if not isinstance(getattr(array, "dtype", None), np.dtype) or len(array.shape) not in (1, 2):
        raise DataError(f"The candidates must be {_FORMS}, not this {type(array).__name__}.")
    if array.dtype.kind not in "biuf":
        raise DataError(f"An array of candidates must hold numbers, not the dtype {array.dtype}.")
    if np.isnan(array.shape).any():
        raise DataError("The array's size is unknown. Call .compute_chunk_sizes() on it first.")
    array = array.reshape(-1, 1) if len(array.shape) == 1 else array
    return array.tocsc() if sparse.issparse(array) else array


def _by_index(index: pd.Index, fitted: pd.Index) -> Ints:
    remedy = "If the rows are in the same order, pass candidates.set_axis(data.index)."
    if not index.is_unique:
        raise DataError(f"The candidates' index differs from the data's, and has repeats. {remedy}")
    rows = index.get_indexer(fitted)
    if (rows < 0).any():
        raise DataError(
            "The candidates are matched to the data by index, and lack the rows "
            f"{listing(fitted[rows < 0], 3)}. {remedy}"
        )
    return rows
