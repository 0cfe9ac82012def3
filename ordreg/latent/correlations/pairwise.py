"""A mixed correlation matrix, each entry by two steps on the rows that have both values."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

import numpy as np

from ordreg.latent.correlations.cross_tables import cross_tables
from ordreg.latent.correlations.product_moments import ProductMoments, standardized
from ordreg.latent.correlations.two_step import (
    TablePairs,
    TableScores,
    boundary_limits,
    solve_each,
    through_thresholds,
)
from ordreg.latent.correlations.two_step_serial import SerialPairs
from ordreg.latent.items import ItemData, refuse_uninformative
from ordreg.latent.margins import marginal_thresholds
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.report.progress import progress

_BATCH = 2**15  # cells or rows at a time: their many temporaries then stay in cache


class Batch(NamedTuple):
    """Pairs of columns (a, b) that are solved together."""

    a: Ints
    b: Ints
    pairs: TablePairs | SerialPairs
    with_missing: Floats | None = None  # the tables, with a first row and column for missing


@dataclass(frozen=True, eq=False)
class FirstStep:
    """What the first step takes from the data."""

    items: ItemData
    cuts: dict[int, Floats]  # of the ordinal columns, by position
    totals: Floats  # (p,): how many values each column has
    tables: Floats  # see `cross_tables`
    starts: Ints  # (p,): where each ordinal column begins in `tables`
    continuous: Ints  # positions
    scores: Floats  # (len(continuous), n): standardised

    def batches(self) -> Iterator[Batch]:
        """Every pair with an ordinal column."""
        return chain(self._table_batches(), self._serial_batches())

    def _table_batches(self) -> Iterator[Batch]:
        by_size = defaultdict(list)
        for position, cuts in self.cuts.items():
            by_size[len(cuts) + 2].append(position)
        groups = [
            (size, np.array(members), np.array([self.cuts[j] for j in members]))
            for size, members in sorted(by_size.items())
        ]
        for g, (rows, first, cuts_x) in enumerate(groups):
            for columns, second, cuts_y in groups[g:]:
                i, j = np.nonzero((first[:, None] < second) | (rows < columns))
                for part in chunks(len(i), rows * columns, _BATCH) if len(i) else ():
                    a, b = first[i[part]], second[j[part]]
                    tables = self.tables[self._block(a, b, rows, columns)]
                    pairs = TablePairs(tables[:, 1:, 1:].copy(), cuts_x[i[part]], cuts_y[j[part]])
                    yield Batch(a, b, pairs, tables)

    def _block(self, a: Ints, b: Ints, rows: int, columns: int) -> tuple[Ints, Ints]:
        """The index of these pairs' tables within `tables`."""
        return (
            self.starts[a, None, None] + np.arange(rows)[:, None],
            self.starts[b, None, None] + np.arange(columns),
        )

    def _serial_batches(self) -> Iterator[Batch]:
        weights = self.items.weights
        for part in chunks(len(self.continuous), len(weights), _BATCH):
            a, x = self.continuous[part], np.nan_to_num(self.scores[part])
            present = 1.0 - np.isnan(self.scores[part])
            for j, cuts in self.cuts.items() if len(a) else ():
                codes = self.items.columns[j].values
                yield Batch(a, np.full(len(a), j), SerialPairs(x, present, codes, cuts, weights))

    def table_influence(self, batch: Batch, scores: TableScores) -> Floats:
        """The influence on rho of a row in each cell of `with_missing`."""
        pairs = batch.pairs
        assert isinstance(pairs, TablePairs)
        by_x = through_thresholds(scores.cross_x, pairs.cuts_x, self.totals[batch.a])
        by_y = through_thresholds(scores.cross_y, pairs.cuts_y, self.totals[batch.b])
        return scores.cells + by_x[:, :, None] + by_y[:, None, :]


@dataclass(frozen=True, eq=False)
class PairwiseFit:
    """The estimates, and what can be worked out from them on request."""

    matrix: Floats  # (p, p)
    se: Floats
    nobs: Floats
    z: Floats  # atanh(matrix), with the digits that rho loses near +-1
    first_step: FirstStep
    moments: ProductMoments

    @property
    def cuts(self) -> dict[int, Floats]:
        """The thresholds of the ordinal columns, by position."""
        return self.first_step.cuts

    def boundary_limits(self, drop: float) -> Floats:
        """The inner end (p, p) of the one-sided interval of each estimate at +1 or -1."""
        limits = self.matrix.copy()
        for a, b, pairs, _ in self.first_step.batches():
            limits[a, b] = limits[b, a] = boundary_limits(pairs.terms, self.z[a, b], drop)
        return limits


def fit_pairwise(items: ItemData) -> PairwiseFit:
    """Thresholds, means and variances from all of a column's values; then each correlation."""
    first_step = take_first_step(items)
    size, weights = len(items.columns), items.weights
    z, variance, nobs = np.zeros((3, size, size))
    moments = ProductMoments.of(first_step.scores, weights, order=4)
    among = np.ix_(first_step.continuous, first_step.continuous)
    _check_pairs(items, ~(moments.central(2, 0) > 1e-12), *np.broadcast_arrays(*among))
    with progress(None, "Correlations", size * (size - 1) // 2) as bar:
        for batch in first_step.batches():
            for target, values in zip((z, variance, nobs), _solve(first_step, batch), strict=True):
                target[batch.a, batch.b] = target[batch.b, batch.a] = values
            bar.update(len(batch.a))
    matrix = np.tanh(z)
    for target, values in zip(
        (matrix, variance, nobs),
        (moments.correlation(), moments.variance(), moments.count),
        strict=True,
    ):
        target[among] = (values + values.T) / 2
    np.fill_diagonal(matrix, 1.0)
    np.fill_diagonal(variance, 0.0)
    np.fill_diagonal(nobs, first_step.totals)
    return PairwiseFit(matrix, np.sqrt(variance), np.rint(nobs), z, first_step, moments)


def take_first_step(items: ItemData) -> FirstStep:
    """Each column's thresholds or standard scores, and the table of each ordinal pair."""
    weights, columns = items.weights, items.columns
    ordinal = {j: column for j, column in enumerate(columns) if not column.is_numeric}
    continuous = np.array([j for j in range(len(columns)) if j not in ordinal], dtype=np.intp)
    sizes = np.array([0 if column.is_numeric else len(column.labels) + 1 for column in columns])
    codes = [column.values for column in ordinal.values()]
    tables = np.empty((0, 0))
    if codes:
        tables = cross_tables(codes, sizes[sizes > 0].tolist(), items.given_weights)
    starts = np.cumsum(sizes) - sizes
    margins = {j: tables.diagonal()[starts[j] + 1 : starts[j] + sizes[j]] for j in ordinal}
    scores = np.empty((len(continuous), len(weights)))
    for row, j in zip(scores, continuous, strict=True):
        row[:] = standardized(columns[j].values, weights)[0]
    totals = [
        margins[j].sum() if j in margins else weights @ ~column.missing()
        for j, column in enumerate(columns)
    ]
    cuts = {j: marginal_thresholds(margin) for j, margin in margins.items()}
    return FirstStep(items, cuts, np.array(totals), tables, starts, continuous, scores)


def _solve(first_step: FirstStep, batch: Batch) -> tuple[Floats, Floats, Floats]:
    """z, the variance of rho, and the count of complete pairs."""
    a, b, pairs, with_missing = batch
    if isinstance(pairs, TablePairs):
        _check_pairs(first_step.items, ~pairs.both_vary(), a, b)
        assert with_missing is not None
        z = solve_each(pairs.terms, pairs.guess())
        influence = first_step.table_influence(batch, pairs.scores(z))
        return z, (with_missing * influence**2).sum((1, 2)), pairs.counts.sum((1, 2))
    nobs = pairs.present @ (pairs.weights * (pairs.codes >= 0))
    _check_pairs(
        first_step.items, nobs < np.maximum(first_step.totals[a], first_step.totals[b]), a, b
    )
    z = solve_each(pairs.terms, pairs.guess())
    at, scores = pairs.sensitivity(z)
    return z, pairs.influence(at, slice(None), scores) ** 2 @ pairs.weights, nobs


def _check_pairs(items: ItemData, suspect: np.ndarray, a: Ints, b: Ints) -> None:
    """Look at the rows of each suspect pair, and refuse it if they give no correlation."""
    for i, j in zip(a[suspect], b[suspect], strict=True):
        refuse_uninformative(items.columns[min(i, j)], items.columns[max(i, j)])
