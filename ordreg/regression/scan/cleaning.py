"""From a block of candidates as it is stored to complete numbers, with codes for missing caught."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from ordreg.data import screening
from ordreg.data.codes import is_usual_code
from ordreg.data.columns import Column
from ordreg.data.labels import number_in
from ordreg.data.missing import Missing
from ordreg.errors import DataError, as_list, listing
from ordreg.numerics.arrays import Floats, Ints, sum_at
from ordreg.regression.scan.candidates import ALL


class Numbers(NamedTuple):
    values: np.ndarray  # (candidates, rows)
    n_missing: Floats
    mean: Floats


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
        if not small or self.missing.by_column:
            return False
        return not _among(raw, self.missing.everywhere).any()

    def _coded(self, raw: np.ndarray, names: pd.Index) -> np.ndarray:
        """Where `missing=` names a value: a mask, or one False if it names none."""
        coded = _among(raw, self.missing.everywhere)
        if not self.missing.by_column:
            return coded
        for j in np.flatnonzero(names.astype(str).isin(self.missing.by_column)):
            coded = coded if coded.ndim else np.zeros(raw.shape, dtype=bool)
            coded[j] = _among(raw[j], self.missing.by_column[str(names[j])])
        return coded

    def numbers(self, raw: np.ndarray, names: pd.Index) -> Numbers:
        """Floats with each candidate's mean in its gaps; or the block itself if it `is_plain`.

        Each is shifted to start from zero, so that values near 1e9 keep their digits in g'Wg.
        """
        n_missing, total = np.zeros(len(raw)), self.repeats.sum()
        if self.is_plain(raw):
            return Numbers(raw, n_missing, np.einsum("ij,j->i", raw, self.repeats) / total)
        g, gaps = raw.astype(float), ~np.isfinite(raw)
        if gaps.any() and (infinite := np.isinf(raw).any(axis=1)).any():
            raise DataError(
                f"The candidates {listing(names[infinite], 3)} have infinite values. Correct "
                "them, or set them to NaN."
            )
        gaps |= self._coded(raw, names)
        any_gaps = gaps.any()
        first = g[np.arange(len(g)), gaps.argmin(axis=1) if any_gaps else 0]
        with np.errstate(invalid="ignore"):
            g -= first[:, None]
        if not any_gaps:
            return Numbers(g, n_missing, first + g @ self.repeats / total)
        which, row = _places(gaps)
        g[which, row] = 0
        n_missing = sum_at(which, self.repeats[row], len(g))
        shifted_mean = g @ self.repeats / np.maximum(total - n_missing, 1)
        g[which, row] = shifted_mean[which]
        return Numbers(g, n_missing, np.where(n_missing < total, first + shifted_mean, np.nan))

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
            found[ALL] = codes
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
    if ALL not in found:
        declared = Missing.of(missing, missing if isinstance(missing, Mapping) else ())
        names = [ALL] if declared.everywhere else []
        raise DataError(
            f"The candidates {listing(found, 3)} hold what looks like a code for missing. To "
            f"treat it so, pass:\n\n    {declared.call_with(found, names)}\n\nFor a candidate "
            "whose values are all real, make its list empty."
        )
    found = dict(found)
    codes = found.pop(ALL)
    paste = dict(missing) if isinstance(missing, Mapping) else {}
    if not paste and pd.api.types.is_list_like(missing):
        text = as_list([*missing, *codes])
    else:
        before = paste.get(ALL, []) if paste or missing is None else [missing]
        text = repr(paste | {ALL: [*before, *codes]} if paste or before or codes[1:] else codes[0])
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
