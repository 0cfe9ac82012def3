"""Terms to a design matrix."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, reduce
from itertools import accumulate, compress, groupby, pairwise, product
from math import prod
from operator import attrgetter

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.formulas.contrasts import Coding
from ordreg.data.formulas.factors import Factor, state_from_repeats
from ordreg.data.formulas.formula import OneColumn, Term
from ordreg.data.formulas.full_rank import full_rank_pieces
from ordreg.data.formulas.transforms import MAX_COLUMNS
from ordreg.errors import DataError, listing, suggestion
from ordreg.numerics.arrays import Bools, Floats, Ints, sum_at
from ordreg.numerics.matrix import Matrix

_SPARSE_FROM = 16  # columns for each value that a row stores

Values = Mapping[str, tuple[Column, ...]]
"""Evaluated factors, by label."""

Evaluator = Callable[[Mapping[str, Column]], tuple[Column, ...]]
"""From the variables to one factor's columns."""


@dataclass(frozen=True, eq=False)
class FactorAtMean(Column):
    """A factor at its mean: each of its indicator columns holds its level's share.

    `values` only give the number of rows.
    """

    levels: np.ndarray = field(kw_only=True)  # as they stand in `values`
    shares: Floats = field(kw_only=True)

    @classmethod
    def of(cls, column: Column, weights: Floats | None) -> "FactorAtMean":
        """One row, with the shares that the levels have in a column."""
        codes, levels = pd.factorize(column.values)
        totals = sum_at(codes, weights)
        parts = (column.name, column.kind, levels[:1], column.labels)
        return cls(*parts, levels=levels, shares=totals / totals.sum())


@dataclass(frozen=True, eq=False)
class Piece:
    """The product of some factors' columns. Most terms are one piece."""

    term: Term
    codings: dict[str, Coding]  # by factor label

    @cached_property
    def width(self) -> int:
        return prod(len(coding.names) for coding in self.codings.values())

    @cached_property
    def is_sparse(self) -> bool:
        """Whether it has many columns for each value that a row stores."""
        stored = prod(len(c.names) for c in self.codings.values() if c.column_of_level is None)
        return self.width >= _SPARSE_FROM * stored


@dataclass(frozen=True, eq=False)
class Design:
    """How to build some columns of a design matrix from any complete rows."""

    factors: Mapping[str, Factor]
    pieces: tuple[Piece, ...]
    keep: Bools  # over all the pieces' columns

    @classmethod
    def fit(
        cls,
        terms: Sequence[Term],
        columns: Mapping[str, Column],
        n_rows: int,
        frequency: Floats | None = None,
        *,
        nonparallel: Collection[Term | OneColumn] = (),
        in_scale: bool = False,
        constant: bool = True,
    ) -> "tuple[Design, Matrix]":
        """Learn from complete rows, and build their matrix. Columns may still be collinear."""
        if not terms:
            return _NO_TERMS, Matrix.empty(n_rows)
        factors, values = {}, {}
        for label, expression in {f.label: f for term in terms for f in term.factors}.items():
            state = state_from_repeats(expression, columns, frequency)
            factor, own = Factor.fit(expression, columns, state)
            if in_scale:
                factor = factor.anchored(factor.find_anchors(own, frequency))
            factors[label], values[label] = factor, factor.from_anchors(own)
        design = cls.of(terms, factors, nonparallel, constant)
        return design, design._assemble(values, n_rows)

    @classmethod
    def of(
        cls,
        terms: Sequence[Term],
        factors: Mapping[str, Factor],
        nonparallel: Collection[Term | OneColumn] = (),
        constant: bool = True,
    ) -> "Design":
        """The design of factors that have already learned their levels and state.

        Without a `constant` beside the design, its first factor keeps a column for every level.
        """
        # In a:b + a:c, whichever term is coded first takes in the effect of a. A non-parallel
        # term must take it whatever its place, or the model would depend on the order of terms.
        by_turn = sorted(terms, key=lambda term: (len(term.factors), term not in nonparallel))
        spanning = frozenset(label for label, factor in factors.items() if factor.spans_intercept)
        labels = tuple(tuple(factor.label for factor in term.factors) for term in by_turn)
        pieces_of = dict(zip(by_turn, full_rank_pieces(labels, spanning, constant), strict=True))
        scoped = [(term, part) for term in terms for part in pieces_of[term]]
        widths = [prod(factors[k].width(r) for k, r in part.items()) for _, part in scoped]
        if sum(widths) > MAX_COLUMNS:
            raise DataError(
                f"The design would have {sum(widths):,} columns, {max(widths):,} of them for "
                f"{scoped[widths.index(max(widths))][0].label}; the limit is {MAX_COLUMNS:,}. If "
                "that is an identifier, use cluster= or a random intercept (1 | id) instead."
            )
        pieces = tuple(
            Piece(term, {label: factors[label].coding(reduced) for label, reduced in part.items()})
            for term, part in scoped
        )
        return cls(factors, pieces, np.ones(sum(piece.width for piece in pieces), dtype=bool))

    @classmethod
    def side_by_side(cls, parts: Sequence["Design"]) -> "Design":
        """The columns of one or more designs that were learned from the same rows."""
        factors = {label: factor for part in parts for label, factor in part.factors.items()}
        pieces = tuple(piece for part in parts for piece in part.pieces)
        return cls(factors, pieces, np.concatenate([part.keep for part in parts]))

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Each column's label, such as `male[T.Women]:age`."""
        every = (
            ":".join(names)
            for piece in self.pieces
            for names in _crossed([c.names for c in piece.codings.values()])
        )
        return tuple(compress(every, self.keep))

    @cached_property
    def column_terms(self) -> tuple[Term, ...]:
        """Each column's term."""
        every = (piece.term for piece in self.pieces for _ in range(piece.width))
        return tuple(compress(every, self.keep))

    @cached_property
    def term_columns(self) -> dict[Term, Ints]:
        """The positions of each term's columns, for the terms that have any."""
        runs = groupby(range(len(self.column_terms)), self.column_terms.__getitem__)
        return {term: np.array(list(columns)) for term, columns in runs}

    def reference_levels(self) -> dict[str, Hashable]:
        """The level that the others are compared with, for each factor that has one."""
        found = {}
        for label, coding in (item for piece in self.pieces for item in piece.codings.items()):
            factor, columns = self.factors[label], coding.column_of_level
            if factor.levels and columns is not None and columns.min() < 0:
                found[factor.expression.plain_name] = factor.levels[columns.argmin()]
        return found

    def columns_of(self, parts: Collection[Term | OneColumn]) -> Bools:
        """Which columns these terms and single columns are.

        `country[Norway]` also finds `C(country, Treatment('USA'))[T.Norway]`.
        """
        found = np.array([term in parts for term in self.column_terms], dtype=bool)
        for label in (part.label for part in parts if isinstance(part, OneColumn)):
            places = [i for i, name in enumerate(self.names) if name == label] or [
                i for i, name in enumerate(self.names) if self._plain(name) == self._plain(label)
            ]
            if len(places) != 1:
                raise DataError(
                    f"nonparallel= names the column {label!r}, which the model lacks."
                    f"{suggestion(label, self.names)} A reference level has no column. The "
                    f"columns are {listing(self.names, 20)}."
                )
            found[places] = True
        return found

    def _plain(self, name: str) -> str:
        for label, factor in self.factors.items():
            name = name.replace(f"{label}[", f"{factor.expression.plain_name}[")
        return name.replace("[T.", "[")

    def select(self, keep: Bools) -> "Design":
        """The design of some of the columns."""
        # An empty design is copied, since callers tell a fit's x, w and z apart with `is`.
        if keep.any() and keep.all():
            return self
        narrowed = self.keep.copy()
        narrowed[self.keep] = keep
        return replace(self, keep=narrowed)

    def columns_with(self, labels: Iterable[str]) -> Bools:
        """Which columns any of these factors enters."""
        wanted = set(labels)
        used = np.array([not wanted.isdisjoint(piece.codings) for piece in self.pieces], dtype=bool)
        return used.repeat(self._widths)[self.keep]

    def matrix(
        self,
        columns: Mapping[str, Column],
        n_rows: int,
        given: Mapping[str, Evaluator] | None = None,
    ) -> Matrix:
        """The columns for complete rows, whose variables are coded as at the fit.

        Factors in `given` are evaluated by those functions instead of their own.
        """
        if not self.names:
            return Matrix.empty(n_rows)
        if n_rows == 0:
            return Matrix.from_array(np.empty((0, len(self.names))))
        pieces, keep = self._kept
        needed = dict.fromkeys(label for piece in pieces for label in piece.codings)
        evaluators = {k: (given or {}).get(k) or self.factors[k].evaluate for k in needed}
        if not any(isinstance(column, FactorAtMean) for column in columns.values()):
            return self._assemble({k: own(columns) for k, own in evaluators.items()}, n_rows)
        parts = [_at_shares(piece, evaluators, columns, n_rows) for piece in pieces]
        return Matrix.side_by_side(parts).select(keep)

    @cached_property
    def _widths(self) -> Ints:
        return np.array([piece.width for piece in self.pieces], dtype=int)

    @cached_property
    def _kept(self) -> tuple[list[Piece], Bools]:
        """The pieces that have columns here, and which of their columns those are."""
        flags, edges = self.keep.tolist(), accumulate(self._widths.tolist(), initial=0)
        used = [any(flags[start:stop]) for start, stop in pairwise(edges)]
        keep = self.keep[np.array(used, dtype=bool).repeat(self._widths)]
        return list(compress(self.pieces, used)), keep

    def _assemble(self, values: Values, n_rows: int) -> Matrix:
        pieces, keep = self._kept
        parts = []
        for is_sparse, run in groupby(pieces, attrgetter("is_sparse")):
            if is_sparse:
                parts += [_sparse_matrix(piece, values, n_rows) for piece in run]
            else:
                dense = [column for piece in run for column in _dense_columns(piece, values)]
                parts.append(Matrix.from_columns(n_rows, dense))
        return Matrix.side_by_side(parts).select(keep) if parts else Matrix.empty(n_rows)


_NO_TERMS = Design({}, (), np.empty(0, dtype=bool))  # the scale of most fits


def _crossed(lists: Sequence[Sequence]) -> Iterable[tuple]:
    """Every combination, with the first list varying fastest, as in R and patsy."""
    return (combination[::-1] for combination in product(*reversed(lists)))


def _piece_matrix(piece: Piece, values: Values, n_rows: int) -> Matrix:
    if piece.is_sparse:
        return _sparse_matrix(piece, values, n_rows)
    return Matrix.from_columns(n_rows, _dense_columns(piece, values))


def _dense_columns(piece: Piece, values: Values) -> list[Floats]:
    return reduce(_products, [_dense(coding, values[k]) for k, coding in piece.codings.items()])


def _sparse_matrix(piece: Piece, values: Values, n_rows: int) -> Matrix:
    places, entries, stride = np.zeros((n_rows, 1), dtype=np.intp), np.ones((n_rows, 1)), 1
    for label, coding in piece.codings.items():
        at, entry = _entries(coding, values[label])
        places = (stride * at[:, :, None] + places[:, None, :]).reshape(n_rows, -1)
        entries = (entry[:, :, None] * entries[:, None, :]).reshape(n_rows, -1)
        stride *= len(coding.names)
    return Matrix.from_entries(places, entries, stride)


def _products(first: list[Floats], second: list[Floats]) -> list[Floats]:
    """Each of the first columns times each of the second, in the order of `_crossed`."""
    with np.errstate(over="ignore"):
        return [a * b for a, b in _crossed([first, second])]


def _at_shares(
    piece: Piece, evaluators: Mapping[str, Evaluator], columns: Mapping[str, Column], n_rows: int
) -> Matrix:
    """A piece's columns, averaged over the levels of the factors that are held at `FactorAtMean`.

    A product of two such factors gets the product of their shares, as under Stata's atmeans.
    """
    own = {name: columns[name] for name in piece.term.variables}
    row, weights = np.arange(n_rows), np.ones(n_rows)
    for name in list(own):
        if isinstance(held := own[name], FactorAtMean):
            copies, level = np.divmod(np.arange(len(row) * len(held.shares)), len(held.shares))
            row, weights = row[copies], weights[copies] * held.shares[level]
            own = {other: column.take(copies) for other, column in own.items()}
            own[name] = Column(name, held.kind, held.levels[level], held.labels)
    values = {label: evaluators[label](own) for label in piece.codings}
    return _piece_matrix(piece, values, len(row)).times_rows(weights).group_sums(row, n_rows)


def _dense(coding: Coding, columns: tuple[Column, ...]) -> list[Floats]:
    codes = columns[0].values
    if coding.both_truths:
        return [1 - codes, codes]
    if coding.column_of_level is not None:
        return [
            (codes == level).astype(float) for level in np.flatnonzero(coding.column_of_level >= 0)
        ]
    if coding.matrix is not None:
        return [contrast.take(codes) for contrast in coding.matrix.T]
    return [column.values for column in columns[len(columns) - len(coding.names) :]]


def _entries(coding: Coding, columns: tuple[Column, ...]) -> tuple[Ints, Floats]:
    """The places and values (rows, stored) of what may be non-zero."""
    if coding.column_of_level is None:
        return np.arange(len(coding.names))[None, :], np.column_stack(_dense(coding, columns))
    place = coding.column_of_level.take(columns[0].values)[:, None]
    return np.maximum(place, 0), (place >= 0).astype(float)
