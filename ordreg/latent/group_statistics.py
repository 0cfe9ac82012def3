"""One group's thresholds, means, slopes and covariances, with each row's influence on them.

They are found in two steps, each pair on the rows that have both values (Muthen 1984). Given
covariates, they describe the residuals. Each influence has a `normal` form, lavaan's, that assumes
normal latent variables, and a sandwich form that does not.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import combinations
from typing import NamedTuple

import numpy as np

from ordreg.latent.correlations.pairwise import Batch, FirstStep, take_first_step
from ordreg.latent.correlations.two_step import (
    TablePairs,
    solve_each,
    threshold_influence,
)
from ordreg.latent.correlations.two_step_rows import Margin, RowPair
from ordreg.latent.items import ItemData
from ordreg.latent.statistic_layout import StatisticLayout
from ordreg.numerics.arrays import Bools, Floats, Ints, chunks
from ordreg.report.progress import progress


class _Part(NamedTuple):
    """Some statistics, with the influence (len(places), rows) of given rows, normal or not."""

    places: Ints
    values: Floats
    influence: Callable[[slice, bool], Floats]
    squares: Floats | None = None  # the weighted sum of the squared normal influence, if at hand


@dataclass(frozen=True, eq=False)
class GroupStatistics:
    """One group's statistics. One that is not `known` has the value 0 and no influence.

    Attributes:
        rows: The group's positions among all rows.
        unseen: Pairs of variables that are never observed together.
        constant: Pairs of which one is constant wherever the other is observed.
        perfect: Pairs whose correlation would be +1 or -1. These three sorts are not known.
        filled: Pairs of binary variables whose empty cell was given half a row.
    """

    values: Floats
    known: Bools
    rows: Ints
    items: ItemData  # the group's own rows, with their whole weight as `freq_weights`
    repeats: Floats  # how many observations each row is
    parts: tuple[_Part, ...]
    unseen: list[tuple[int, int]]
    constant: list[tuple[int, int]]
    perfect: list[tuple[int, int]]
    filled: list[tuple[int, int]]

    @cached_property
    def nobs(self) -> float:
        return float(self.repeats.sum())

    def influence(self, rows: slice, normal: bool) -> Floats:
        """(statistics, rows): the change in each, per unit of the row's weight."""
        values = np.zeros((len(self.values), len(self.rows[rows])))
        for part in self.parts:
            values[part.places] = part.influence(rows, normal)
        return values

    @cached_property
    def _squared_weights(self) -> Floats:
        """Each row's part in a variance, with the usual factor n / (n - 1)."""
        return self.items.weights**2 / self.repeats * self.nobs / (self.nobs - 1)

    @cached_property
    def normal_variances(self) -> Floats:
        """The variances if rows were independent and normal. Their inverses are DWLS's weights."""
        variances = np.zeros(len(self.values))
        is_unweighted = np.array_equal(self.items.weights, self.repeats)
        for part in self.parts:
            if is_unweighted and part.squares is not None:
                variances[part.places] = part.squares * self.nobs / (self.nobs - 1)
                continue
            for rows in chunks(len(self.rows), len(part.places)):
                variances[part.places] += (
                    part.influence(rows, True) ** 2 @ self._squared_weights[rows]
                )
        return variances

    def covariance(self, normal: bool) -> Floats:
        """The statistics' covariance, if the rows are independent."""
        size = len(self.values)
        covariance = np.zeros((size, size))
        for rows in progress(list(chunks(len(self.rows), size, max(2**17, size**2))), "Covariance"):
            influence = self.influence(rows, normal)
            influence *= np.sqrt(self._squared_weights[rows])
            covariance += influence @ influence.T
        return covariance


def group_statistics(
    items: ItemData, x: Floats, names: Sequence[str], rows: Ints, layout: StatisticLayout
) -> GroupStatistics:
    weights = None if items.given_weights is None else items.given_weights[rows]
    columns = items.columns
    if len(rows) < len(x):
        columns = tuple(column.take(rows) for column in columns)
    own = ItemData(columns, weights, ())
    faults: dict[str, list[tuple[int, int]]] = {
        name: [] for name in ("unseen", "constant", "perfect", "filled")
    }
    n_tabled = 0 if layout.n_covariates else layout.n_ordinal
    parts: list[_Part] = []
    if n_tabled:
        parts += _table_parts(replace(own, columns=columns[:n_tabled]), layout, faults)
    if n_tabled < layout.n_variables:
        parts += _row_parts(own, x[rows], names, n_tabled, layout, faults)
    values, known = np.zeros(layout.size), np.zeros(layout.size, dtype=bool)
    for part in parts:
        values[part.places], known[part.places] = part.values, True
    return GroupStatistics(values, known, rows, own, items.repeats[rows], tuple(parts), **faults)


def _table_parts(items: ItemData, layout: StatisticLayout, faults: dict) -> Iterator[_Part]:
    """Ordinal variables without covariates, whose rows matter only through two-way tables."""
    first = take_first_step(items)
    codes = np.array([column.values for column in items.columns]) + np.int16(1)
    for j, cuts in first.cuts.items():
        by_level = threshold_influence(cuts, first.totals[j])
        counts = first.tables.diagonal()[first.starts[j] :][: len(cuts) + 2]
        influence = partial(_by_level, by_level, codes[j])
        yield _Part(layout.margin_places(j), cuts, influence, by_level**2 @ counts)
    for batch in first.batches():
        assert isinstance(batch.pairs, TablePairs)
        is_seen, varies = batch.pairs.counts.sum(axis=(1, 2)) > 0, batch.pairs.both_vary()
        faults["unseen"] += _column_pairs(batch, ~is_seen)
        faults["constant"] += _column_pairs(batch, is_seen & ~varies)
        if varies.any():
            yield _solved_tables(first, _subset(batch, varies), codes, layout, faults)


def _solved_tables(
    first: FirstStep, batch: Batch, codes: Ints, layout: StatisticLayout, faults: dict
) -> _Part:
    pairs = batch.pairs
    assert isinstance(pairs, TablePairs)
    is_filled = np.zeros(len(batch.a), dtype=bool)
    if pairs.counts.shape[1:] == (2, 2):
        # One empty cell would make the correlation +1 or -1. Like lavaan, move half a row into it
        # and keep the margins.
        empty, signs = pairs.counts == 0, np.array([[1.0, -1.0], [-1.0, 1.0]])
        is_filled = empty.sum(axis=(1, 2)) == 1
        half = np.minimum(np.where(empty, np.inf, pairs.counts).min(axis=(1, 2)), 1.0) / 2
        shift = is_filled * half * (empty * signs).sum(axis=(1, 2))
        pairs = replace(pairs, counts=pairs.counts + shift[:, None, None] * signs)
    z = solve_each(pairs.terms, pairs.guess())
    inside = np.isfinite(z)
    faults["filled"] += _column_pairs(batch, is_filled & inside)
    faults["perfect"] += _column_pairs(batch, ~inside)
    batch, z, is_filled = _subset(batch, inside), z[inside], is_filled[inside]
    assert isinstance(batch.pairs, TablePairs) and batch.with_missing is not None
    derivatives = batch.pairs.derivatives(z)
    by_cell = [first.table_influence(batch, derivatives.scores(normal)) for normal in (False, True)]
    # The sandwich holds only at a table's own maximum, so a filled table gets the normal form.
    by_cell[False][is_filled] = by_cell[True][is_filled]
    squares = np.einsum("mrc,mrc->m", batch.with_missing, by_cell[True] ** 2)
    influence = partial(_by_cell, by_cell, codes, batch.a, batch.b)
    return _Part(layout.pair_place[batch.a, batch.b], np.tanh(z), influence, squares)


def _subset(batch: Batch, keep: Bools) -> Batch:
    pairs = batch.pairs
    assert isinstance(pairs, TablePairs) and batch.with_missing is not None
    kept = TablePairs(pairs.counts[keep], pairs.cuts_x[keep], pairs.cuts_y[keep])
    return Batch(batch.a[keep], batch.b[keep], kept, batch.with_missing[keep])


def _column_pairs(batch: Batch, which: Bools) -> list[tuple[int, int]]:
    return list(zip(batch.a[which].tolist(), batch.b[which].tolist(), strict=True))


def _by_level(values: Floats, codes: Ints, rows: slice, normal: bool) -> Floats:
    return values.take(codes[rows], axis=1)


def _by_cell(
    tables: Sequence[Floats], codes: Ints, a: Ints, b: Ints, rows: slice, normal: bool
) -> Floats:
    table = tables[normal]
    count, height, width = table.shape
    own = codes[:, rows].astype(np.intp)
    cells = (own * width)[a]
    cells += own[b]
    cells += height * width * np.arange(count)[:, None]
    return table.take(cells)


def _by_row(values: Floats, rows: slice, normal: bool) -> Floats:
    return values[int(normal), :, rows]


def _row_parts(
    items: ItemData,
    x: Floats,
    names: Sequence[str],
    n_tabled: int,
    layout: StatisticLayout,
    faults: dict,
) -> Iterator[_Part]:
    """All that involves a variable beyond the first `n_tabled`."""
    columns, weights = items.columns, items.weights
    margins = [Margin.of(column, x, weights, names) for column in columns]
    for j, margin in list(enumerate(margins))[n_tabled:]:
        influence = partial(_by_row, margin.influence.swapaxes(1, 2))
        yield _Part(layout.margin_places(j), margin.params, influence)
    wanted = [pair for pair in combinations(range(len(columns)), 2) if pair[1] >= n_tabled]
    for a, b in progress(wanted, "Correlations"):
        pair = RowPair.of(margins[a], margins[b], weights)
        if not len(pair.rows):
            faults["unseen"].append((a, b))
        elif not all(np.ptp(columns[j].values[pair.rows]) for j in (a, b)):
            faults["constant"].append((a, b))
        elif (found := pair.covariance()) is None:
            faults["perfect"].append((a, b))
        else:
            value, by_row = found
            place = layout.pair_place[a, [b]]
            yield _Part(place, np.array([value]), partial(_by_row, by_row[:, None]))
