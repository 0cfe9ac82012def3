"""Learn factors from rows in partitions, as `Factor.fit` does from rows in memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.distributed.partitions import Partitions, add_each
from ordreg.data.distributed.tallies import MAX_LABELS
from ordreg.data.distributed.transforms import State, TransformCall, next_request
from ordreg.data.formulas.anchors import Anchor
from ordreg.data.formulas.expressions import Expression
from ordreg.data.formulas.factors import Factor
from ordreg.errors import DataError
from ordreg.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class _Examples:
    """A few values of an expression's columns: its extremes, and one for each of its levels."""

    expression: Expression
    known: State
    columns: Mapping[str, Column]

    @classmethod
    def of(cls, expression: Expression, known: State, columns: Mapping[str, Column]) -> "_Examples":
        factor, (first, *_) = Factor.fit(expression, columns, known)
        refuse_unless_rowwise(factor, known)
        assert factor.probe is not None
        if len(first.labels) > MAX_LABELS:
            raise DataError(f"{expression.label} has over {MAX_LABELS:,} levels.")
        rows = np.zeros(len(first.labels), dtype=np.intp)
        if not first.is_numeric:
            rows[first.values] = np.arange(len(first))
        chosen = {k: _joined(c, columns[k].take(rows)) for k, c in factor.probe.columns.items()}
        return cls(expression, known, chosen)

    def __add__(self, other: "_Examples") -> "_Examples":
        both = {name: _joined(column, other.columns[name]) for name, column in self.columns.items()}
        # This also catches what is constant within each partition and differs between them.
        return _Examples.of(self.expression, self.known, both)

    def factor(self) -> Factor:
        factor = Factor.fit(self.expression, self.columns, self.known)[0]
        refuse_unless_rowwise(factor, self.known)
        return factor


def learn_factors(
    partitions: Partitions, expressions: Sequence[Expression], response: Expression
) -> dict[Expression, Factor]:
    """The factors of expressions that are code. Pieces are what `Reader.columns` gives.

    It takes one pass, and one more for each transform that learns, in the most nested expression.
    """
    factors: dict[Expression, Factor] = {}
    pending: dict[Expression, State] = {e: {} for e in (*expressions, response) if e.code}
    while pending:
        found = partitions.total(partial(_look, pending, response), add_each)
        asked, pending = pending, {}
        for (expression, known), answer in zip(asked.items(), found, strict=True):
            if isinstance(answer, TransformCall):
                pending[expression] = {**known, answer.key: answer.learn(expression.label)}
            else:
                factors[expression] = answer.factor()
    return factors


def with_anchors(partitions: Partitions, factors: Mapping[str, Factor]) -> dict[str, Factor]:
    """The factors of the scale terms, anchored by one more pass if any is numeric."""
    numeric = [factor for factor in factors.values() if factor.levels is None]
    if not numeric:
        return dict(factors)
    found = partitions.total(partial(_find_anchors, numeric), _add_anchors)
    anchored = (factor.anchored(anchors) for factor, anchors in zip(numeric, found, strict=True))
    return {**factors, **{factor.label: factor for factor in anchored}}


def _find_anchors(
    factors: Sequence[Factor], piece: tuple[Mapping[str, Column], Floats | None]
) -> list[list[Anchor]]:
    columns, counts = piece
    return [factor.find_anchors(factor.evaluate(columns), counts) for factor in factors]


def _add_anchors(first: list[list[Anchor]], second: list[list[Anchor]]) -> list[list[Anchor]]:
    return [add_each(a, b) for a, b in zip(first, second, strict=True)]


def _look(
    pending: Mapping[Expression, State],
    response: Expression,
    piece: tuple[Mapping[str, Column], Floats | None],
) -> list[TransformCall | _Examples]:
    """The response was evaluated before anything was learned, and so may learn nothing."""
    columns, counts = piece
    return [
        (None if e.label == response.label else next_request(e, columns, known, counts))
        or _Examples.of(e, known, columns)
        for e, known in pending.items()
    ]


def _joined(first: Column, second: Column) -> Column:
    return replace(first, values=np.concatenate([first.values, second.values]))


def refuse_unless_rowwise(factor: Factor, known: State) -> None:
    """Refuse a factor that took more from these rows than each row's own values and `known`."""
    learned_here = any(state and key not in known for key, state in factor.state.items())
    if learned_here or not factor.is_rowwise:
        raise DataError(
            f"{factor.label} depends on the other rows, and a partition sees only its own. Use "
            "center(x), scale(x), poly(x, 2) or fixed cut points among the predictors, or compute "
            "it with Dask as a column of the data."
        )
