"""Predictions and their derivatives, averaged over the fitted rows, a stretch at a time."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from typing import NamedTuple

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.formulas.altered import Mover, RowsWithVariables, Setter, Setting
from ordreg.errors import OrdregError, warn
from ordreg.numerics.arrays import Floats, Ints, add_by_key, chunks, sum_at
from ordreg.numerics.linearized import Linearized
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Direction, Rows
from ordreg.numerics.threads import ordered_map
from ordreg.regression.effects.scenarios import MAX_TABLE, Scenarios
from ordreg.regression.estimate import FittedModel
from ordreg.regression.families.response_model import Coarse, Largest
from ordreg.regression.families.totals import Totals
from ordreg.regression.sample import Sample

MAX_WORK = 10**11  # rows x cutpoints x averages
_CHORD = 1e-6  # on the latent scale


class Average(NamedTuple):
    """One average to take in each scenario: with some variables held, or of a derivative."""

    held: Setting
    along: Mover | None = None  # for a derivative


@dataclass(frozen=True, eq=False)
class Cumulatives:
    """What most averages are of: P(Y <= j) at each cutpoint."""

    model: FittedModel

    @property
    def width(self) -> int:
        return self.model.family.n_levels - 1

    def coarse(self, largest: Largest) -> Coarse:
        """The model to pass to the other methods, for the rows that `largest` ranges over."""
        return self.model.family.coarse(self.model.params, largest)

    def of_rows(self, coarse: Coarse, rows: Rows) -> Floats:
        """(n, width), or at the nodes of a `coarse` model that has a basis."""
        return coarse.family.cumulative(coarse.params, rows)

    def totals(self, coarse: Coarse, rows: Rows, weights: Floats) -> Totals:
        return coarse.family.totals(coarse.params, rows, weights)

    def slope_totals(
        self, coarse: Coarse, rows: Rows, weights: Floats, directions: Sequence[Direction]
    ) -> list[Totals]:
        return coarse.family.slope_totals(coarse.params, rows, weights, directions)


class LinearPredictors(Cumulatives):
    """The same for the linear predictor, or for that of each cutpoint or level."""

    @property
    def width(self) -> int:
        return len(self.model.predictor_names) or 1

    def coarse(self, largest: Largest) -> Coarse:
        return Coarse(self.model.family, self.model.params)

    def of_rows(self, coarse: Coarse, rows: Rows) -> Floats:
        return coarse.family.linear_predictor(coarse.params, rows).reshape(len(rows), -1)

    def totals(self, coarse: Coarse, rows: Rows, weights: Floats) -> Totals:
        family, n_rows = coarse.family, len(rows)
        gradients = [
            family.predictor_gradient(rows, np.full(n_rows, which)).transpose_dot(weights)
            for which in range(self.width)
        ]
        return Totals(weights @ self.of_rows(coarse, rows), np.array(gradients), np.empty(0))

    def slope_totals(
        self, coarse: Coarse, rows: Rows, weights: Floats, directions: Sequence[Direction]
    ) -> list[Totals]:
        """A chord of any length is exact, and a long one loses the fewest digits."""
        found = []
        for direction in directions:
            length = 1e4 * direction.step
            per_unit, moved = weights / length, rows.moved(direction, length)
            found.append(self.totals(coarse, moved, per_unit) - self.totals(coarse, rows, per_unit))
        return found


@dataclass(frozen=True, eq=False)
class Averages:
    """Each of the `wanted` averages in each scenario, with gradients in the parameters."""

    averaged: Cumulatives
    scenarios: Scenarios
    wanted: Sequence[Average]
    stand_ins: Ints | None = None  # for a quick approximation: a row of its group for each row

    def __post_init__(self) -> None:
        each = len(self.wanted) * len(self.scenarios.settings) * self.averaged.width
        n_rows = self.model.description.n_rows if self.stand_ins is None else len(self.standing_in)
        work, table = each * n_rows, each * len(self.scenarios.groups)
        if work > MAX_WORK or table > MAX_TABLE:
            raise OrdregError(
                f"This would take {table:,} averages of {work:,} probabilities; the limits are "
                f"{MAX_TABLE:,} and {MAX_WORK:,}. Ask for fewer variables, values or groups at a "
                "time."
            )

    @property
    def model(self) -> FittedModel:
        return self.averaged.model

    @cached_property
    def coarse(self) -> Coarse:
        return self.averaged.coarse(self._largest)

    @cached_property
    def values(self) -> Linearized:
        """(wanted, scenarios, width), as the inputs of whatever is computed from them."""
        return Linearized.of_inputs(self._stacked.value)

    def gradient(self, quantities: Linearized) -> Matrix:
        """The gradients (n, P) in the parameters of a vector that was computed from `values`."""
        value, head, own = self._stacked.value, self._stacked.head, self._stacked.own
        by_input = head.reshape(value.size, head.shape[-1])
        parts = [Matrix.from_array(quantities.jacobian(value.size) @ by_input)]
        if own.size:
            inputs, width = quantities.inputs, self.averaged.width
            entries = quantities.derivatives * own.ravel()[inputs]
            parts.append(Matrix.from_entries(inputs % width, entries, width))
        return Matrix.side_by_side(parts)

    @cached_property
    def is_of_one_row(self) -> bool:
        """Whether every variable is held, so that all rows have the same prediction."""
        held = {*self.scenarios.at, *self.scenarios.means[0]}
        sample, predictors = self.model.in_memory, self.model.description.predictors
        has_groups = sample is not None and sample.rows.groups is not None
        return not has_groups and held >= predictors.variables.keys()

    @cached_property
    def standing_in(self) -> Ints:
        """The distinct `stand_ins`, in order."""
        assert self.stand_ins is not None
        return np.flatnonzero(np.bincount(self.stand_ins))

    def held(self, part: Sample, rows: Ints | slice, group: int, setting: int) -> RowsWithVariables:
        """Some fitted rows of one group, under one of the settings."""
        columns = {name: column.take(rows) for name, column in part.columns.items()}
        values = {**self.scenarios.means[group], **self.scenarios.settings[setting]}
        return self._hold(RowsWithVariables(part.rows.take(rows), columns), values)

    def of_rows(self, stretch: RowsWithVariables, places: Iterable[int]) -> Iterator[Floats]:
        """What each row brings to the wanted averages at these places, as `Cumulatives.of_rows`.

        The derivatives are short chords that all start from one prediction. Where variables move
        nothing but the location, one chord along that serves them all.
        """
        of_rows, rows, in_location = partial(self.averaged.of_rows, self.coarse), stretch.rows, None
        start = of_rows(rows) if self._movers else np.empty(0)
        if self._movers and self.model.family.is_ordered_by_location:
            in_location = (of_rows(rows.shifted(_CHORD)) - start) / _CHORD
        for place in places:
            held, along = self.wanted[place]
            if along is None:
                yield of_rows(self._changed(stretch, held).rows)
                continue
            direction = along(stretch)
            if in_location is None:
                length = direction.step / 100
                yield (of_rows(rows.moved(direction, length)) - start) / length[:, None]
            else:
                move = direction.offset + direction.x.dot(self.model.params[: rows.x.width])
                yield in_location * np.reshape(move, (-1, 1))

    def stretch_size(self, part: Sample) -> int:
        """The rows to take at a time.

        With many levels a stretch outgrows the cache, or rebuilding columns would dominate.
        """
        n_levels = self.coarse.family.n_levels
        cells = 2**19 if n_levels < 500 else 2**22
        return max(1, cells // (part.rows.stored_width + 4 * n_levels))

    @cached_property
    def _stacked(self) -> Totals:
        """All the totals, behind two more axes: (wanted, scenarios, ...)."""
        scenarios, basis = self.scenarios, self.coarse.basis
        found = self.model.fitted_rows.total(self._sums, add_by_key, list(scenarios.by))
        places = list(product(range(len(scenarios.groups)), range(len(scenarios.settings))))
        by_average = [[found[k, *place] for place in places] for k in range(len(self.wanted))]
        if basis is not None:
            by_average = [[one.interpolated(basis) for one in totals] for totals in by_average]
        stacked = Totals(
            np.array([[total.value for total in totals] for totals in by_average]),
            np.array([[total.head for total in totals] for totals in by_average]),
            np.array([[total.own for total in totals] for totals in by_average]),
        )
        if np.isnan(stacked.value).any():
            warn(
                "The data do not determine some of these averages, which are NaN: they take rows "
                "into an empty cell, or change one of several collinear columns alone. Merge "
                "sparse categories, drop the term concerned, or keep to cells that have rows by "
                "at= or by=."
            )
        return stacked

    def _sums(self, part: Sample) -> dict[tuple[int, int, int], Totals]:
        """What some rows bring to each average, in each of their groups, under each setting."""
        found = dict[tuple[int, int, int], Totals]()
        for group, members, shares in self._members(part):
            for setting in range(len(self.scenarios.settings)):
                sums = self._in_scenario(part, members, shares, group, setting)
                found |= {(k, group, setting): total for k, total in enumerate(sums)}
        return found

    def _in_scenario(
        self, part: Sample, members: Ints | slice, shares: Floats, group: int, setting: int
    ) -> list[Totals]:
        def of_stretch(some: slice) -> list[Totals]:
            stretch = self.held(part, _some_of(members, some), group, setting)
            return self._totals(stretch, shares[some])

        size = self.stretch_size(part)
        stretches = ordered_map(of_stretch, list(chunks(len(shares), 1, size)))
        sums = next(stretches)
        for more in stretches:
            sums = [a + b for a, b in zip(sums, more, strict=True)]
        return sums

    def _largest(self, function: Callable[[Rows], float]) -> float:
        """Over the rows as every average has them, which may lie far beyond the fitted ones."""

        def values(part: Sample) -> Iterator[float]:
            settings = range(len(self.scenarios.settings))
            for (group, members, shares), setting in product(self._members(part), settings):
                for some in chunks(len(shares), part.rows.stored_width):
                    stretch = self.held(part, _some_of(members, some), group, setting)
                    yield from (function(self._changed(stretch, w.held).rows) for w in self.wanted)

        by = list(self.scenarios.by)
        return self.model.fitted_rows.total(lambda part: max(values(part), default=0.0), max, by)

    def _members(self, part: Sample) -> Iterator[tuple[int, Ints | slice, Floats]]:
        """Each group with the rows to average, and their shares of the whole group's weight."""
        groups, weights = self.scenarios.groups, part.design.weights_or_ones
        if self.stand_ins is not None:
            weights = sum_at(self.stand_ins, weights, len(weights))
        for group, members in groups.members(part).items():
            if self.stand_ins is not None:
                members = np.arange(part.n_rows)[members][weights[members] > 0]
            shares = weights[members] / groups.weights[group]
            if self.is_of_one_row:
                members, shares = np.zeros(1, dtype=np.intp), shares.sum(keepdims=True)
            yield group, members, shares

    def _totals(self, stretch: RowsWithVariables, weights: Floats) -> list[Totals]:
        """One stretch's part of each wanted average."""
        slopes = {}
        if self._movers:
            directions = [mover(stretch) for mover in self._movers]
            totals = self.averaged.slope_totals(self.coarse, stretch.rows, weights, directions)
            slopes = dict(zip(self._movers, totals, strict=True))
        found = []
        for held, along in self.wanted:
            if along is None:
                changed = self._changed(stretch, held)
                total = self.averaged.totals(self.coarse, changed.rows, weights)
                known = changed.columns
            else:
                total, known = slopes[along], stretch.columns
                if self.model.description.predictors.aliases:
                    known = along.nudged(known)
            found.append(total if self._is_determined(known, len(weights)) else total * np.nan)
        return found

    def _is_determined(self, columns: Mapping[str, Column], n_rows: int) -> bool:
        """Whether the data determine the predictions of all these rows."""
        return not self.model.description.predictors.undetermined(columns, n_rows).any()

    def _changed(self, stretch: RowsWithVariables, held: Setting) -> RowsWithVariables:
        return self._setters[tuple(held)](stretch, held) if held else stretch

    @cached_property
    def _hold(self) -> Setter:
        names = [*self.scenarios.at, *self.scenarios.means[0]]
        return Setter.of(self.model.description.predictors, names)

    @cached_property
    def _setters(self) -> dict[tuple[str, ...], Setter]:
        distinct = {tuple(average.held) for average in self.wanted if average.held}
        return {names: Setter.of(self.model.description.predictors, names) for names in distinct}

    @cached_property
    def _movers(self) -> list[Mover]:
        return [average.along for average in self.wanted if average.along is not None]


def _some_of(members: Ints | slice, some: slice) -> Ints | slice:
    """A stretch of a group's rows. Members that are a slice are all the rows."""
    return some if isinstance(members, slice) else members[some]
