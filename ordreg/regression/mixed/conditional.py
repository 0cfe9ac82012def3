"""The model of a mixed fit given the groups' effects.

Each effect becomes the coefficient of a sparse column, so that whatever predicts from a
`FittedModel` does so conditionally, with errors that allow for the effects.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ordreg.data.columns import Column
from ordreg.data.formulas.altered import GroupColumn, PredictorsWithGroups
from ordreg.data.formulas.predictors import NewRows
from ordreg.data.frames import Frame
from ordreg.data.groups import combined
from ordreg.data.labels import positions_in
from ordreg.errors import DataError, OrdregError
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.links import Link
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Direction, Patch, Rows
from ordreg.regression.effects.simulate import simulate
from ordreg.regression.estimate import FittedModel
from ordreg.regression.families.location import LocationFamily
from ordreg.regression.families.response_model import Labels, ResponseModel
from ordreg.regression.families.totals import Totals
from ordreg.regression.mixed.estimate import MixedEstimate
from ordreg.regression.mixed.posterior import Places, Posterior
from ordreg.regression.mixed.random_terms import Grouping, RandomTerms
from ordreg.sampling.few_clusters import EstimatedCovariance
from ordreg.sampling.reading import read_groups
from ordreg.sampling.resampling import random_generator
from ordreg.sampling.sandwich import Influence


@dataclass(frozen=True, eq=False)
class _Conditional(ResponseModel):
    """A family whose parallel coefficients end with the effects, for rows with their groups."""

    wide: LocationFamily
    random: RandomTerms
    places: Places
    n_levels: int

    def _effect_columns(self, rows: Rows, columns: Floats) -> Matrix:
        assert rows.groups is not None
        return Matrix.from_entries(self.places.of_rows(rows.groups), columns.T, self.places.size)

    def _widened(self, rows: Rows) -> Rows:
        own = self._effect_columns(rows, self.random.columns(rows))
        return Rows(Matrix.side_by_side([rows.x, own]), rows.w, rows.z, rows.offset)

    def _widened_direction(self, rows: Rows, direction: Direction) -> Direction:
        if direction.random is None or not len(direction.random.columns):
            return direction._replace(random=None)
        assert rows.random is not None
        slopes = direction.random.applied(rows.random.times_rows(np.zeros(len(rows))), add=True)
        columns = self.random.columns(replace(rows, random=slopes))
        columns[[effect.column is None for effect in self.random.effects]] = 0
        at = np.append(direction.x.columns, rows.x.width + np.arange(self.places.size))
        values = Matrix.side_by_side([direction.x.values, self._effect_columns(rows, columns)])
        return direction._replace(x=Patch(at, values), random=None)

    def predictor_names(self, labels: Labels) -> tuple[str, ...]:
        return self.wide.predictor_names(labels)

    @property
    def error_link(self) -> Link:
        return self.wide.error_link

    def probabilities(self, params: Floats, rows: Rows) -> Floats:
        return self.wide.probabilities(params, self._widened(rows))

    def cumulative(self, params: Floats, rows: Rows) -> Floats:
        return self.wide.cumulative(params, self._widened(rows))

    def exceedance(self, params: Floats, rows: Rows) -> Floats:
        return self.wide.exceedance(params, self._widened(rows))

    def quantile(self, params: Floats, rows: Rows, shares: Floats) -> Ints:
        return self.wide.quantile(params, self._widened(rows), shares)

    def linear_predictor(self, params: Floats, rows: Rows) -> Floats:
        return self.wide.linear_predictor(params, self._widened(rows))

    def crossed(self, params: Floats, rows: Rows) -> int:
        return self.wide.crossed(params, self._widened(rows))

    def gradient(self, params: Floats, rows: Rows, cuts: Ints, weights: Floats) -> Matrix:
        return self.wide.gradient(params, self._widened(rows), cuts, weights)

    def predictor_gradient(self, rows: Rows, which: Ints) -> Matrix:
        return self.wide.predictor_gradient(self._widened(rows), which)

    def error_bounds(self, params: Floats, rows: Rows, y: Ints) -> tuple[Floats, Floats]:
        return self.wide.error_bounds(params, self._widened(rows), y)

    def generalized_residuals(self, params: Floats, rows: Rows, y: Ints) -> Floats:
        return self.wide.generalized_residuals(params, self._widened(rows), y)

    def totals(self, params: Floats, rows: Rows, weights: Floats) -> Totals:
        return self.wide.totals(params, self._widened(rows), weights)

    def slope_totals(
        self, params: Floats, rows: Rows, weights: Floats, directions: Sequence[Direction]
    ) -> list[Totals]:
        widened = [self._widened_direction(rows, direction) for direction in directions]
        return self.wide.slope_totals(params, self._widened(rows), weights, widened)


@dataclass(frozen=True, eq=False)
class _GroupedPredictors(PredictorsWithGroups):
    """Gives new rows their groups: -1 for one that is not among the known."""

    groupings: tuple[Grouping, ...]
    known_columns: Mapping[str, Column]
    known_groups: Sequence[Column]

    def read(self, data: Any) -> NewRows:
        frame = self.frame(data)
        hint = "For a group whose effects are zero, use conditional='typical'."
        columns, new = _group_columns(frame, self.known_columns, hint), super().read(frame)
        complete = np.arange(len(frame)) if new.complete is None else new.complete
        present = np.flatnonzero(
            np.all([c.values[complete] >= 0 for c in columns.values()], axis=0)
        )
        complete = complete[present]
        for name, column in columns.items():
            labels = self.known_columns[name].labels
            columns[name] = column.take(complete).recode(
                positions_in(labels, column.labels), labels
            )
        groups = []
        for grouping, known in zip(self.groupings, self.known_groups, strict=True):
            own = combined([columns[name] for name in grouping.columns])
            if len(grouping.columns) > 1:
                own = own.recode(positions_in(known.labels, own.labels, exact=True), known.labels)
            groups.append(own.values)
        rows = replace(new.rows.take(present), groups=np.column_stack(groups))
        return NewRows(rows, new.index, None if len(complete) == len(frame) else complete)


@dataclass(frozen=True, eq=False)
class _JointCovariance(Covariance):
    """Of parameters and effects: root @ root.T, plus the effects' own, given the parameters."""

    posterior: Posterior
    start: int  # of the effects

    def _combinations(self, gradients: Matrix) -> sparse.csr_array:
        places = np.arange(gradients.width) - self.start
        own = gradients.select((places >= 0) & (places < self.posterior.places.size))
        return own.tosparse() @ self.posterior.to_variables

    def of(self, gradients: Floats) -> Floats:
        own = self._combinations(Matrix.from_array(gradients))
        return super().of(gradients) + self.posterior.given.of(own)

    def variances(self, gradients: Matrix | Floats) -> Floats:
        matrix = gradients if isinstance(gradients, Matrix) else Matrix.from_array(gradients)
        return super().variances(matrix) + self.posterior.given.variances(
            self._combinations(matrix)
        )


@dataclass(frozen=True, eq=False)
class _JointWithDf(_JointCovariance, EstimatedCovariance):
    """With few groups: the part of a variance that comes from the parameters has their df."""

    whole: EstimatedCovariance  # of the parameters
    most_df: float

    def satterthwaite(self, gradients: Matrix) -> Floats:
        halves = gradients.dot(self.root)
        shares = (halves**2).sum(axis=1) / self.variances(gradients).clip(1e-300)
        df = self.whole.satterthwaite(Matrix.from_array(_in_parameters(halves, self.whole)))
        return np.minimum(df / shares.clip(1e-12), self.most_df)

    def wishart_df(self, gradients: Floats) -> float:
        return self.whole.wishart_df(_in_parameters(gradients @ self.root, self.whole))


def _in_parameters(halves: Floats, whole: Covariance) -> Floats:
    """The gradients in the parameters alone that have these products with their root."""
    errors = np.linalg.norm(whole.root, axis=1)
    errors[errors == 0] = 1
    return halves @ np.linalg.pinv(whole.root / errors[:, None]) / errors


@dataclass(frozen=True, eq=False)
class _Typical(FittedModel):
    """The fixed part alone."""

    whole: MixedEstimate

    @property
    def influence(self) -> Influence | None:
        return self.whole.influence_on(self.whole.random.fixed(np.arange(len(self.whole.params))))


@dataclass(frozen=True, eq=False)
class _OwnGroups(FittedModel):
    """The fixed part with each group's predicted effects, which follow the parameters."""

    whole: MixedEstimate

    @cached_property
    def influence(self) -> Influence | None:
        if (influence := self.whole.influence) is None:
            return None
        return influence._replace(
            jacobian=_in_parameters(self.covariance.root, self.whole.covariance)
        )


def seen_as(estimate: MixedEstimate, conditional: Any) -> FittedModel:
    """The model to predict from, for each value of `conditional=`."""
    if isinstance(conditional, bool | np.bool_):
        return _own_groups(estimate) if conditional else estimate
    if isinstance(conditional, str) and conditional == "typical":
        given, params = estimate.family.given, estimate.random.fixed(estimate.params)
        covariance = estimate.fixed_covariance
        return _Typical(estimate.description, estimate.sample, given, params, covariance, estimate)
    raise OrdregError(
        f"Unknown conditional={conditional!r}. Choose from False (averaged over groups), True "
        "(each row's own groups) and 'typical' (groups whose effects are zero)."
    )


def simulate_groups(estimate: MixedEstimate, newdata: Any, seed: Any) -> pd.Series:
    """Fresh effects for each group, whether or not the fit saw it, and then the responses."""
    columns, rng = estimate.group_columns, random_generator(seed)
    if newdata is not None:
        newdata = estimate.description.predictors.frame(newdata)
        columns = _group_columns(
            newdata, columns, "It says which rows share an intercept or a slope."
        )
    groups = [combined([columns[name] for name in g.columns]) for g in estimate.random.groupings]
    places = Places.of(estimate.random, np.array([len(group.labels) for group in groups]))
    drawn = places.draw(estimate.effects_root, rng)
    # The drawn effects are known, and simulation needs no covariance.
    model = _with_effects(estimate, columns, groups, places, drawn, estimate.covariance)
    return simulate(model, newdata, rng)


def _own_groups(estimate: MixedEstimate) -> FittedModel:
    """An effect's error is its spread given the parameters, plus what it takes from theirs."""
    posterior, start = estimate.posterior, estimate.family.given.n_parallel
    root = np.insert(
        estimate.random.fixed(estimate.covariance.root), start, posterior.moves, axis=0
    )
    covariance = _JointCovariance(root, posterior, start)
    if isinstance(whole := estimate.covariance, EstimatedCovariance):
        covariance = _JointWithDf(root, posterior, start, whole, estimate.description.variance.df)
    columns, groups = estimate.group_columns, estimate.labelled_groups
    model = _with_effects(estimate, columns, groups, posterior.places, posterior.modes, covariance)
    return _OwnGroups(
        model.description, model.sample, model.family, model.params, covariance, estimate
    )


def _with_effects(
    estimate: MixedEstimate,
    columns: Mapping[str, Column],
    groups: Sequence[Column],
    places: Places,
    effects: Floats,
    covariance: Covariance,
) -> FittedModel:
    """The family with these effects for the groups that these columns make."""
    given, predictors = estimate.family.given, estimate.description.predictors
    grouped = _GroupedPredictors(
        **{field.name: getattr(predictors, field.name) for field in fields(predictors)},
        settable=_settable(estimate, groups),
        groupings=estimate.random.groupings,
        known_columns={name: column.without_rows() for name, column in columns.items()},
        known_groups=[group.without_rows() for group in groups],
    )
    description = replace(estimate.description, predictors=grouped)
    wide = replace(given, n_parallel=given.n_parallel + places.size)
    params = np.insert(estimate.random.fixed(estimate.params), given.n_parallel, effects)
    family = _Conditional(wide, estimate.random, places, given.n_levels)
    sample = estimate.sample_with_groups(description)
    return FittedModel(description, sample, family, params, covariance)


def _settable(estimate: MixedEstimate, groups: Sequence[Column]) -> dict[str, GroupColumn]:
    """The columns that can take another value without making a group that the fit did not see."""
    groupings = estimate.random.groupings
    combined_names = (name for one in groupings if len(one.columns) > 1 for name in one.columns)
    taken = {*combined_names, *estimate.description.predictors.variables}
    return {
        grouping.columns[0]: GroupColumn(place, group.labels)
        for place, (grouping, group) in enumerate(zip(groupings, groups, strict=True))
        if grouping.columns[0] not in taken
    }


def _group_columns(frame: Frame, names: Mapping[str, Column], hint: str) -> dict[str, Column]:
    for name in names:
        if name not in frame.names:
            raise DataError(f"The new data need the column {name!r}. {hint}")
    return {name: read_groups(frame, name) for name in names}
