"""The random part of a model: its groupings, their effects, and the parameters of those."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, combinations, pairwise
from typing import NamedTuple

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.rows import Rows


class Effect(NamedTuple):
    """An intercept or a slope that varies over the groups of one grouping."""

    name: str
    column: int | None = None  # of `Rows.random`; None for the intercept


INTERCEPT = Effect("Intercept")


@dataclass(frozen=True)
class Grouping:
    """A division of the rows into groups, each with its own normal effects.

    The effects come in sets. Those of one set are correlated, and those of different sets are not.
    """

    columns: tuple[str, ...]
    sets: tuple[tuple[Effect, ...], ...] = ((INTERCEPT,),)

    @property
    def name(self) -> str:
        return ":".join(self.columns)

    @property
    def effects(self) -> tuple[Effect, ...]:
        return tuple(effect for effects in self.sets for effect in effects)

    def label(self, effect: Effect) -> str:
        """`id` for the intercept, and `time | id` for a slope."""
        return self.name if effect == INTERCEPT else f"{effect.name} | {self.name}"

    def without(self, dropped: Sequence[Effect]) -> "Grouping":
        sets = (tuple(e for e in effects if e not in dropped) for effects in self.sets)
        return replace(self, sets=tuple(effects for effects in sets if effects))


def positions_by_name(groupings: Sequence[Grouping], among: Sequence[int]) -> dict[str, int]:
    """The names that users may call some groupings by. `class` can stand for `school:class`."""
    return {groupings[k].columns[-1]: k for k in among} | {groupings[k].name: k for k in among}


@dataclass(frozen=True)
class RandomTerms:
    """Groupings, whose effects are numbered in one sequence.

    The covariance of all those effects is block diagonal, with a block for each set. The solver
    works with its Cholesky factor. Users see the standard deviations and then the correlations,
    between a model's coefficients and its thresholds.
    """

    groupings: tuple[Grouping, ...]
    start: int  # the number of coefficients

    @cached_property
    def effects(self) -> tuple[Effect, ...]:
        return tuple(effect for grouping in self.groupings for effect in grouping.effects)

    @cached_property
    def grouping_of(self) -> Ints:
        """Each effect's grouping."""
        return np.arange(len(self.groupings)).repeat([len(g.effects) for g in self.groupings])

    @cached_property
    def sets(self) -> list[slice]:
        """Where each set of correlated effects lies."""
        sizes = (len(effects) for grouping in self.groupings for effects in grouping.sets)
        return [slice(*ends) for ends in pairwise(accumulate(sizes, initial=0))]

    @cached_property
    def entries(self) -> tuple[Ints, Ints]:
        """The row and column of each parameter in a lower triangle: the diagonal comes first."""
        diagonal = [(e, e) for e in range(len(self.effects))]
        pairs = [pair for one in self.sets for pair in combinations(range(one.start, one.stop), 2)]
        columns, rows = np.array([*diagonal, *pairs]).T
        return rows, columns

    @property
    def size(self) -> int:
        return len(self.entries[0])

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + self.size)

    @property
    def is_one_intercept(self) -> bool:
        return self.effects == (INTERCEPT,)

    @cached_property
    def names(self) -> tuple[str, ...]:
        names = []
        for row, column in zip(*self.entries, strict=True):
            grouping = self.groupings[self.grouping_of[row]]
            first, second = self.effects[column], self.effects[row]
            if row == column:
                names.append(f"sd: {grouping.label(first)}")
            else:
                names.append(f"cor: {first.name}, {second.name} | {grouping.name}")
        return tuple(names)

    def columns(self, rows: Rows) -> Floats:
        """What each effect multiplies in these rows: (effects, n)."""
        columns = np.ones((len(self.effects), len(rows)))
        for target, effect in zip(columns, self.effects, strict=True):
            if effect.column is not None:
                assert rows.random is not None
                target[:] = rows.random.dense[effect.column]
        return columns

    def triangle(self, values: Floats) -> Floats:
        """The lower triangular matrices (..., effects, effects) with these `entries`."""
        matrix = np.zeros((*values.shape[:-1], len(self.effects), len(self.effects)))
        matrix[..., *self.entries] = values
        return matrix

    def covariance(self, params: Floats) -> Floats:
        """The effects' covariance matrix, from a model's parameters."""
        lower = self.triangle(params[self.span])
        deviations = lower.diagonal()
        correlations = lower + lower.T
        np.fill_diagonal(correlations, 1)
        return correlations * np.outer(deviations, deviations)

    def variance_gradients(self, params: Floats, columns: Floats) -> Floats:
        """The gradient (size, n) of each row's total random variance in the random parameters."""
        count, (rows, others) = len(self.effects), self.entries
        lower = self.triangle(params[self.span])
        correlations, scaled = lower + lower.T, lower.diagonal()[:, None] * columns
        np.fill_diagonal(correlations, 1)
        in_deviations = columns * (correlations @ scaled)
        return 2 * np.vstack([in_deviations, scaled[rows[count:]] * scaled[others[count:]]])

    def fixed(self, values: np.ndarray) -> np.ndarray:
        """The values (first axis) of the coefficients and thresholds alone."""
        return np.concatenate([values[: self.start], values[self.span.stop :]])

    def joined(self, fixed: Floats, random: Floats | float) -> Floats:
        """The inverse of `fixed`, given the values of the random part."""
        own = np.broadcast_to(random, (self.size, *fixed.shape[1:]))
        return np.concatenate([fixed[: self.start], own, fixed[self.start :]])
