"""A file with one row a family, seen as one with one row a person."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.frames import Frame, read_frame
from ordreg.data.missing import Missing
from ordreg.errors import DataError, OrdregError, listing, warn
from ordreg.latent.twins.families import N_TWINS
from ordreg.numerics.arrays import Ints

MAX_SIBLINGS = 4
_TOO_MANY_TO_LACK = 20  # rows of one twin's level, which the other twin cannot lack by chance


@dataclass(frozen=True, eq=False)
class StackedFrame(Frame):
    """All first twins, then all second twins, then any siblings. `native` is the wide frame."""

    suffixes: tuple[str, ...] = ()
    stems: frozenset[str] = field(default_factory=frozenset)  # of columns that both twins have

    @property
    def _families(self) -> Ints:
        return np.tile(np.arange(len(self.native)), len(self.suffixes))

    def column(self, name: str) -> Column:
        """A column that serves everyone is cleaned once, and then repeated."""
        self.require(name)
        if name in self.stems:
            return super().column(name)
        wide: Frame = self.native
        return wide.with_missing(self.missing).column(name).take(self._families)

    def series(self, name: str) -> pd.Series:
        self.require(name)
        wide: Frame = self.native
        if name not in self.stems:
            return wide.series(name).take(self._families).reset_index(drop=True)
        columns = [name + suffix for suffix in self.suffixes]
        if lacking := [column for column in columns if column not in wide.names]:
            raise DataError(
                f"The data have {columns[0]!r} and {columns[1]!r}, but not {listing(lacking)}. "
                "Give every sibling such a column too, even if it is empty."
            )
        return _stacked([wide.series(column) for column in columns])

    def check_coding(self, trait: Column) -> list[str]:
        """Warn, and give a note, if each twin's column has a level that the other's lacks."""
        if trait.is_numeric:
            return []
        person = np.repeat(np.arange(len(self.suffixes)), len(self.native))
        first, second = (trait.take(person == twin).counts() for twin in range(N_TWINS))
        alone = [
            [trait.labels[j] for j in np.flatnonzero((own >= _TOO_MANY_TO_LACK) & (other == 0))]
            for own, other in ((first, second), (second, first))
        ]
        if not all(alone):
            return []
        message = (
            f"The twins' columns of {trait.name!r} seem to be coded differently: only the first "
            f"has {listing(alone[0])}, and only the second {listing(alone[1])}. The shares are "
            "wrong unless a code means the same in both."
        )
        warn(message)
        return [message]


def _stacked(parts: list[pd.Series]) -> pd.Series:
    """An empty column takes the others' type, and a Categorical the categories that it lacks."""
    typed = [part.dtype for part in parts if isinstance(part.dtype, pd.CategoricalDtype)]
    if not typed and all(isinstance(p.dtype, np.dtype) and p.dtype.kind in "iuf" for p in parts):
        return pd.Series(np.concatenate([part.to_numpy() for part in parts]))
    if not typed and len({part.dtype for part in parts}) == 1:
        return pd.concat(parts, ignore_index=True)
    values = pd.concat([part.astype(object) for part in parts], ignore_index=True)
    for dtype in sorted(typed, key=lambda dtype: -len(dtype.categories)):
        if values.dropna().isin(dtype.categories).all():
            return values.astype(dtype)
    return values.infer_objects()


def read_wide(data: Any, suffixes: Any, missing: Any, text: str) -> StackedFrame:
    """`missing=` may name a column with its suffix or without. `text` is the formula."""
    endings, wide = _checked(suffixes), read_frame(data)
    first, second = endings[:N_TWINS]
    stems = [name.removesuffix(first) for name in wide.names if name.endswith(first)]
    stems = [stem for stem in stems if stem and stem + second in wide.names]
    if not stems:
        raise DataError(
            f"No two columns differ only by the suffixes {first!r} and {second!r}, as "
            f"{'y' + first!r} and {'y' + second!r} would. The columns are "
            f"{listing(wide.names, 12)}."
        )
    stem_of = {stem + suffix: stem for stem in stems for suffix in endings}
    names = tuple(dict.fromkeys(stem_of.get(name, name) for name in wide.names))
    response = text.partition("~")[0].replace("+", " ").split() if isinstance(text, str) else []
    for name in (name for name in response if name not in stems):
        _refuse_response(name, wide.names, stem_of, endings)
    labels = {stem_of.get(name, name): codes for name, codes in wide.value_labels.items()}
    index = pd.RangeIndex(len(wide) * len(endings))
    by_stem = _missing_by_stem(missing, wide.names, names, stem_of)
    return StackedFrame(wide, names, index, False, by_stem, labels, endings, frozenset(stems))


def _checked(suffixes: Any) -> tuple[str, ...]:
    given = list(suffixes) if pd.api.types.is_list_like(suffixes) else []
    endings = tuple(str(x) for x in given if isinstance(x, str | int) and str(x))
    if not N_TWINS <= len(set(endings)) == len(given) <= N_TWINS + MAX_SIBLINGS:
        raise OrdregError(
            "suffixes= takes the two twins' different endings, as in ('1', '2'), and then those "
            f"of up to {MAX_SIBLINGS} siblings; not {suffixes!r}."
        )
    return endings


def _refuse_response(
    name: str, columns: tuple[str, ...], stem_of: Mapping[str, str], endings: tuple[str, ...]
) -> None:
    """Say why a word on the left of the formula is no trait, if it looks like a column."""
    if name in stem_of:
        raise DataError(f"Name the trait without its suffix: {stem_of[name]!r}, not {name!r}.")
    for joint in "_.":
        if name + joint + endings[0] in stem_of:
            longer = tuple(joint + ending for ending in endings)
            raise DataError(f"The columns of {name!r} need suffixes={longer!r}.")
    if name in columns:
        raise DataError(
            f"The trait {name!r} has one column for the whole pair. Each twin needs one: "
            f"{name + endings[0]!r} and {name + endings[1]!r}."
        )


def _missing_by_stem(
    missing: Any, columns: tuple[str, ...], names: tuple[str, ...], stem_of: Mapping[str, str]
) -> Missing:
    declared = Missing.of(missing, (*names, *columns))
    by_stem: dict[str, Any] = {}
    for name, values in declared.by_column.items():
        stem = name if name in names else stem_of[name]
        by_stem[stem] = (*by_stem.get(stem, ()), *values)
    return Missing(declared.everywhere, by_stem)
