"""Which rows make a family, who in it are the twins, and what its members must agree on."""

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np

from ordreg.data import screening
from ordreg.data.columns import Column
from ordreg.data.frames import Frame
from ordreg.errors import DataError, listing, plural
from ordreg.latent.items import counts_in
from ordreg.latent.twins.families import N_TWINS
from ordreg.latent.twins.options import TwinOptions
from ordreg.latent.twins.wide import MAX_SIBLINGS, StackedFrame
from ordreg.latent.twins.zygosity import Zygosities, read_zygosities
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.sampling.reading import read_groups


@dataclass(frozen=True, eq=False)
class Relatives:
    """The families of a frame with one row a person."""

    ids: Column  # each row's family, or -1
    place: Ints  # each row's: 0 or 1 for a twin, and 2 for a sibling
    zygosities: Zygosities
    label: Ints  # each family's zygosity label, or -1
    weight: Floats  # by family; NaN if missing
    sex: Column | None = None
    twin_sexes: Ints | None = None  # (families, 2)

    @property
    def is_twin(self) -> Bools:
        return self.place < N_TWINS

    @property
    def dz(self) -> Ints:
        """By family: 0, 1, or -1 if missing."""
        return np.append(self.zygosities.dz, -1)[self.label]

    @property
    def sexes(self) -> tuple[Hashable, ...]:
        return () if self.sex is None else self.sex.labels

    def names(self, families: Bools) -> str:
        """Some families, for a message."""
        return _names(self.ids, families)


def read_relatives(frame: Frame, options: TwinOptions) -> Relatives:
    if isinstance(frame, StackedFrame):
        n = len(frame.native)
        person, family = np.divmod(np.arange(len(frame)), n)
        ids = Column("row", "categorical", family, tuple(frame.native.index.tolist()))
        place = np.minimum(person, N_TWINS)
    else:
        ids = read_groups(frame, str(options.pair)).without_unused()
        place = _places(frame, ids, options)
    zygosity = frame.column(options.zygosity).labelled()
    zygosity = replace(zygosity, values=np.where(place < N_TWINS, zygosity.values, -1))
    zygosities = read_zygosities(zygosity, options.mz, options.dz)
    weight = np.ones(len(ids.labels))
    if (counts := counts_in(frame, options.freq_weights)) is not None:
        what = f"the weight {options.freq_weights!r}, which counts identical pairs"
        weight = one_per_family(ids, counts, what)
    label = _family_labels(ids, place, zygosities, options.zygosity)
    relatives = Relatives(ids, place, zygosities, label, weight)
    return relatives if options.sex is None else _with_sexes(relatives, frame, options.sex)


def _names(ids: Column, pairs: Bools) -> str:
    shown = listing((ids.labels[i] for i in np.flatnonzero(pairs)), 5)
    return f"{plural(np.count_nonzero(pairs), 'pair')} ({shown})"


def one_per_family(ids: Column, values: Floats, what: str) -> Floats:
    """Each pair's one value. A twin who lacks it takes the co-twin's."""
    rows = (ids.values >= 0) & ~np.isnan(values)
    pairs, values = ids.values[rows], values[rows]
    by_pair = np.full(len(ids.labels), np.nan)
    by_pair[pairs] = values
    clashes = np.bincount(pairs[by_pair[pairs] != values], minlength=len(by_pair)) > 0
    if clashes.any():
        raise DataError(
            f"The twins of {_names(ids, clashes)} differ in {what}. Give both the same value, or "
            "leave such pairs out."
        )
    return by_pair


def _places(frame: Frame, ids: Column, options: TwinOptions) -> Ints:
    is_twin = np.ones(len(ids), dtype=bool)
    if options.sibling is not None:
        is_twin = ~_marks_of_siblings(frame.column(options.sibling))
        sizes = ids.take(~is_twin).counts()
        if (many := sizes > MAX_SIBLINGS).any():
            raise DataError(
                f"A family may have {MAX_SIBLINGS} siblings beside its twins, but "
                f"{_names(ids, many)} have more. Keep those nearest to the twins in age."
            )
    twins, place = ids.take(is_twin), np.full(len(ids), N_TWINS)
    if (many := twins.counts() > N_TWINS).any():
        raise DataError(
            f"A pair has two twins, but {ids.name!r} has more rows for {_names(ids, many)}. Mark "
            "rows that are not twins with sibling=. Keep two of a set of triplets and one occasion "
            "of each twin, and give each pair an identifier of its own."
        )
    if options.order is None:
        place[is_twin] = 1
        place[np.flatnonzero(is_twin)[np.unique(twins.values, return_index=True)[1]]] = 0
    else:
        place[is_twin] = _given_order(twins, read_groups(frame, options.order).take(is_twin))
    return place


def _marks_of_siblings(column: Column) -> Bools:
    numbers = column if column.is_numeric else replace(column, kind="text").as_numbers()
    if not numbers.is_numeric or not np.isin(numbers.values, (0, 1)).all():
        raise DataError(
            f"sibling= must name a column of True and False, or of 1 and 0, with none missing; "
            f"{column.name!r} holds {listing(column.labelled().labels)}, and lacks "
            f"{column.count_missing():,}."
        )
    return np.asarray(numbers.values == 1)


def _given_order(ids: Column, order: Column) -> Ints:
    order, paired = order.without_unused(), ids.values >= 0
    if len(order.labels) != 2 or order.missing()[paired].any():
        raise DataError(
            f"order= must name a column with two values, such as 1 and 2, and none missing; "
            f"{order.name!r} holds {listing(order.labels)}, and lacks {order.missing().sum():,}."
        )
    taken = np.bincount(2 * ids.values[paired] + order.values[paired], None, 2 * len(ids.labels))
    if (twice := np.maximum(taken[::2], taken[1::2]) > 1).any():
        raise DataError(f"Both twins have the same {order.name!r} in {_names(ids, twice)}.")
    return order.values


def _family_labels(ids: Column, place: Ints, zygosities: Zygosities, name: str) -> Ints:
    """Co-twins must agree in being MZ or DZ. If their labels differ otherwise, the first counts."""
    one_per_family(
        ids, np.append(zygosities.dz, np.nan)[zygosities.of_row], f"the zygosity {name!r}"
    )
    none, known = len(zygosities.labels), (ids.values >= 0) & (zygosities.of_row >= 0)
    label = np.full(len(ids.labels), none)
    np.minimum.at(label, ids.values[known], zygosities.of_row[known])
    # A family without twins needs no zygosity, and any label gives it the same likelihood.
    label[ids.take(place < N_TWINS).counts() == 0] = none - 1
    return np.where(label == none, -1, label)


def _with_sexes(relatives: Relatives, frame: Frame, name: str) -> Relatives:
    """Put the first sex first in opposite-sex pairs, and give an absent twin a sex."""
    column = frame.column(name)
    screening.refuse_suspects([screening.in_predictor(column, None)], frame.missing, [name])
    sex, ids = column.labelled().without_unused(), relatives.ids
    if len(sex.labels) != 2:
        raise DataError(
            f"sex= must name a column with two values, and {name!r} holds "
            f"{sex.cells(range(len(sex.labels)))}. Name any other value in missing=. For twins of "
            "one sex, leave sex= out."
        )
    rows = relatives.is_twin & (ids.values >= 0)
    sexes = np.full((len(ids.labels), N_TWINS), -1)
    sexes[ids.values[rows], relatives.place[rows]] = sex.values[rows]
    both = (sexes >= 0).all(axis=1)
    opposite = both & (sexes[:, 0] != sexes[:, 1])
    if (impossible := opposite & (relatives.dz == 0)).any():
        raise DataError(
            f"The twins of {relatives.names(impossible)} are MZ and differ in {name!r}. Check mz=, "
            "or leave such pairs out."
        )
    # A lone twin's co-twin is of the same sex, unless all whole pairs with that label differ.
    label = relatives.label
    differs = np.isin(label, label[opposite]) & ~np.isin(label, label[both & ~opposite])
    known = sexes.max(axis=1, keepdims=True).clip(0)
    sexes = np.where(sexes < 0, known ^ differs[:, None], sexes)
    swapped = rows & (sexes[:, 0] > sexes[:, 1])[ids.values]
    place = np.where(swapped, 1 - relatives.place, relatives.place)
    return replace(relatives, place=place, sex=sex, twin_sexes=np.sort(sexes, axis=1))
