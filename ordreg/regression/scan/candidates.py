"""The columns that a scan tests, aligned with the fitted rows and read a block at a time."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from ordreg.data import screening
from ordreg.data.codes import is_usual_code
from ordreg.data.columns import Column, number_in, read_series
from ordreg.data.distributed.partitions import Partitions
from ordreg.data.frames import Frame, is_dask, read_frame
from ordreg.data.missing import Missing
from ordreg.data.text import finite_numbers
from ordreg.errors import DataError, as_list, listing
from ordreg.numerics.arrays import Floats, Ints, sum_at
from ordreg.numerics.threads import ordered_map
from ordreg.regression.sample import Sample

_BLOCK_BYTES = 2**24
_LEAST_WIDTH = 8
_ALL = "candidates"
_FORMS = "a frame, a list of the data's columns, or an array of rows by candidates"


@dataclass(frozen=True, eq=False)
class Candidates:
    source: Any  # a `Frame`, or anything with two dimensions that can be sliced
    names: pd.Index
    rows: Ints  # where each fitted row is in the source
    missing: Missing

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
        pieces = Partitions(tuple(named)).then(lambda pair: function(*pair), numbered=False)
        pieces.each(lambda i, value: done(starts[i], value))


def _pair(block: np.ndarray, names: pd.Index) -> tuple[np.ndarray, pd.Index]:
    return block, names


def read_candidates(
    candidates: Any, sample: Sample, names: Sequence[Any] | None, missing: Any
) -> Candidates:
    """Two pandas frames are matched by their index, and anything else by position."""
    assert sample.source is not None
    data, source = sample.source, _as_source(candidates, sample.source)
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
        return Candidates(source, labels, _by_index(source.index, sample), declared)
    if n_rows != len(data):
        hint = " Transpose them." if len(labels) == len(data) else ""
        raise DataError(
            f"The candidates have {n_rows:,} rows and the data {len(data):,}. They need one row "
            f"for each row of the data, with missing values or not, and one column each.{hint}"
        )
    return Candidates(
        source,
        labels,
        np.arange(n_rows) if sample.positions is None else sample.positions,
        declared,
    )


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
    declared = Missing.of(missing, own | {*data_names, _ALL}).by_column
    return Missing(declared.get(_ALL), {k: values for k, values in declared.items() if k in own})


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


def _by_index(index: pd.Index, sample: Sample) -> Ints:
    remedy = "If the rows are in the same order, pass candidates.set_axis(data.index)."
    if not index.is_unique:
        raise DataError(f"The candidates' index differs from the data's, and has repeats. {remedy}")
    rows = index.get_indexer(sample.index)
    if (rows < 0).any():
        raise DataError(
            "The candidates are matched to the data by index, and lack the rows "
            f"{listing(sample.index[rows < 0], 3)}. {remedy}"
        )
    return rows


@dataclass(frozen=True, eq=False)
class Cleaner:
    """From a block as it is stored to complete numbers on the fitted rows."""

    rows: Ints
    repeats: Floats
    missing: Missing  # codes for a missing value, besides NaN

    def fitted_rows(self, block: Any) -> np.ndarray:
        """The block as (candidates, rows), still in its own dtype."""
        if sparse.issparse(block):
            block = block.toarray()
        if np.ma.isMaskedArray(block):
            block = np.ma.filled(block.astype(np.result_type(block.dtype, np.float32)), np.nan)
        block = np.asarray(block)
        return (
            block.T.take(self.rows, axis=1)
            if block.strides[0] < block.strides[1]
            else block.take(self.rows, axis=0).T
        )

    def is_plain(self, raw: np.ndarray) -> bool:
        """Whether these are small whole numbers with none missing, which need no cleaning."""
        small = raw.dtype.kind in "biu" and raw.itemsize == 1
        return small and not self.missing.by_column and not self._coded(raw, pd.Index([])).any()

    def _coded(self, raw: np.ndarray, names: pd.Index) -> np.ndarray:
        """Where `missing=` names a value: a mask, or one False if it names none."""
        coded = _among(raw, self.missing.everywhere)
        for j in np.flatnonzero(names.astype(str).isin(self.missing.by_column)):
            coded = coded if coded.ndim else np.zeros(raw.shape, dtype=bool)
            coded[j] = _among(raw[j], self.missing.by_column[str(names[j])])
        return coded

    def numbers(self, raw: np.ndarray, names: pd.Index) -> tuple[Floats, Floats]:
        """Floats with each candidate's mean in its gaps, and the observations that it lacked.

        Each is shifted to start from zero, so that values near 1e9 keep their digits in g'Wg.
        """
        g, n_missing = raw.astype(float), np.zeros(len(raw))
        if self.is_plain(raw):
            return g, n_missing
        gaps = ~np.isfinite(raw)
        if gaps.any() and (infinite := np.isinf(raw).any(axis=1)).any():
            raise DataError(
                f"The candidates {listing(names[infinite], 3)} have infinite values. Correct "
                "them, or set them to NaN."
            )
        gaps |= self._coded(raw, names)
        if not gaps.any():
            g -= g[:, :1].copy()
            return g, n_missing
        with np.errstate(invalid="ignore"):
            g -= g[np.arange(len(g)), gaps.argmin(axis=1), None]
        which, row = _places(gaps)
        g[which, row] = 0
        n_missing = sum_at(which, self.repeats[row], len(g))
        g[which, row] = (g @ self.repeats / np.maximum(self.repeats.sum() - n_missing, 1))[which]
        return g, n_missing

    def suspects(self, raw: np.ndarray, names: pd.Index) -> dict[str, list[Hashable]]:
        """What looks like a code for missing: by candidate, and for all if that is safe."""
        if self.missing.everywhere in ((), ("",)):
            return {}
        lows, highs = np.fmin.reduce(raw, axis=1), np.fmax.reduce(raw, axis=1)
        named = {number_in(value) for value in self.missing.everywhere or ()}
        odd = [end for end in np.union1d(lows, highs) if is_usual_code(end) and end not in named]
        found: dict[str, list[Hashable]] = {}
        for j in np.flatnonzero(np.isin(lows, odd) | np.isin(highs, odd)):
            column = self.missing.applied(Column(str(names[j]), "number", raw[j].astype(float)))
            if not self.missing.all_real(column.name) and (codes := self._codes_in(column)):
                found[column.name] = codes
        codes = sorted({code for values in found.values() for code in values})  # type: ignore[type-var]
        holders = np.count_nonzero(np.isin(raw, np.array(codes)).any(axis=1)) if found else -1
        if holders == len(found):  # no candidate holds these as real values
            found[_ALL] = codes
        return found

    def _codes_in(self, column: Column) -> list[Hashable]:
        ends = column.ends(self.repeats)
        genotypes = np.isin(ends.values, (0, 1, 2))
        if ends.values.max(initial=0) >= 2 and np.count_nonzero(~genotypes) == 1:
            other = ends.values[~genotypes][0]
            return [int(other)] if is_usual_code(other) and other.is_integer() else []
        return screening.in_numbers(column, self.repeats).values


def refuse_codes(found: Mapping[str, list[Hashable]], missing: Any) -> None:
    """`missing` is the scan's own option, to which the suggested one adds."""
    if not found:
        return
    if _ALL not in found:
        declared = Missing.of(missing, missing if isinstance(missing, Mapping) else ())
        names = [_ALL] if declared.everywhere else []
        raise DataError(
            f"The candidates {listing(found, 3)} hold what looks like a code for missing. To "
            f"treat it so, pass:\n\n    {declared.call_with(found, names)}\n\nFor a candidate "
            "whose values are all real, make its list empty."
        )
    found = dict(found)
    codes = found.pop(_ALL)
    paste = dict(missing) if isinstance(missing, Mapping) else {}
    if not paste and pd.api.types.is_list_like(missing):
        text = as_list([*missing, *codes])
    else:
        before = paste.get(_ALL, []) if paste or missing is None else [missing]
        text = repr(paste | {_ALL: [*before, *codes]} if paste or before or codes[1:] else codes[0])
    raise DataError(
        f"Candidates such as {listing(found, 3)} hold {listing(codes)}, which looks like a code "
        f"for missing. To treat it so in all candidates, pass:\n\n    missing={text}\n\nA dict "
        "may name single candidates instead, or give 'candidates' an empty list if all are real."
    )


def _among(values: np.ndarray, codes: Sequence[Hashable] | None) -> np.ndarray:
    found = np.array(False)
    for number in map(number_in, codes or ()):
        if number is not None:
            equal = values == (int(number) if number.is_integer() else number)
            found = found | equal if found.ndim else equal
    return found


def _places(mask: np.ndarray) -> tuple[Ints, Ints]:
    """`np.nonzero`, several times faster, by following the order in memory."""
    if mask.flags.c_contiguous:
        return np.divmod(np.flatnonzero(mask), mask.shape[1])
    return np.divmod(np.flatnonzero(mask.T), mask.shape[0])[::-1]
