"""The model of a random-intercept fit given the groups' intercepts.

Each group's intercept becomes the coefficient of a sparse indicator column, so that whatever
predicts from a `FittedModel` does so conditionally, with errors that allow for the intercepts.
"""

from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.columns import Column, positions_in
from ordreg.data.formulas.predictors import NewRows, Predictors
from ordreg.data.frames import Frame
from ordreg.errors import DataError, OrdregError
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.effects.simulate import simulate
from ordreg.regression.estimate import FittedModel
from ordreg.regression.mixed.estimate import MixedEstimate
from ordreg.sampling.reading import read_groups
from ordreg.sampling.resampling import random_generator


@dataclass(frozen=True, eq=False)
class _GroupedPredictors(Predictors):
    """Adds the indicators to new rows. Groups that are not among the labels share the last."""

    group: Column

    def read(self, data: Any) -> NewRows:
        frame = self.frame(data)
        hint = "For a group whose intercept is zero, use conditional='typical'."
        column, new = _groups_of(frame, self.group.name, hint), super().read(frame)
        complete = np.arange(len(frame)) if new.complete is None else new.complete
        present = np.flatnonzero(column.values[complete] >= 0)
        known = np.array(positions_in(self.group.labels, column.labels), dtype=np.intp)
        codes = known[column.values[complete[present]]]
        rows = _with_indicators(new.rows.take(present), codes, len(self.group.labels) + 1)
        return NewRows(rows, new.index, None if len(present) == len(frame) else complete[present])


@dataclass(frozen=True, eq=False)
class _JointCovariance(Covariance):
    """Of parameters and intercepts: V = root @ root.T + diag(own), which is never formed."""

    own: Floats

    def of(self, gradients: Floats) -> Floats:
        return super().of(gradients) + (gradients * self.own) @ gradients.T

    def variances(self, gradients: Matrix | Floats) -> Floats:
        matrix = gradients if isinstance(gradients, Matrix) else Matrix.from_array(gradients)
        entries = None if matrix.sparse is None else matrix.sparse.power(2)
        squares = replace(matrix, dense=matrix.packed() ** 2, sparse=entries)
        return super().variances(matrix) + squares.dot(self.own)


def seen_as(estimate: MixedEstimate, conditional: Any) -> FittedModel:
    """The model to predict from, for each value of `conditional=`."""
    if isinstance(conditional, bool | np.bool_):
        return _own_groups(estimate) if conditional else estimate
    if isinstance(conditional, str) and conditional == "typical":
        fixed = estimate.family.random.fixed
        params, covariance = fixed(estimate.params), Covariance(fixed(estimate.covariance.root))
        return FittedModel(
            estimate.description, estimate.sample, estimate.family.given, params, covariance
        )
    raise OrdregError(
        f"Unknown conditional={conditional!r}. Choose from False (averaged over groups), True "
        "(each row's own group) and 'typical' (a group whose intercept is zero)."
    )


def simulate_groups(estimate: MixedEstimate, newdata: Any, seed: Any) -> pd.Series:
    """A fresh intercept for each group, whether or not the fit saw it, and then the responses."""
    group = estimate.sample.group
    assert group is not None
    if newdata is not None:
        newdata = estimate.description.predictors.frame(newdata)
        group = _groups_of(newdata, group.name, "It says which rows share an intercept.")
    rng = random_generator(seed)
    drawn = estimate.sigma * rng.standard_normal(len(group.labels))
    # The drawn intercepts are known, and simulation needs no covariance.
    model = _with_intercepts(estimate, group, drawn, estimate.covariance, newdata is None)
    return simulate(model, newdata, rng)


def _own_groups(estimate: MixedEstimate) -> FittedModel:
    """An intercept's error is its spread given the parameters, plus what it takes from theirs."""
    modes, spreads, moves = estimate.intercepts
    # A new group is one without rows: its mode is zero, and its spread sigma.
    spreads, moves = np.append(spreads, estimate.sigma), np.pad(moves, ((0, 1), (0, 0)))
    group, n_slopes = estimate.sample.group, estimate.family.given.n_parallel
    assert group is not None
    root = estimate.family.random.fixed(estimate.covariance.root)
    own = np.insert(np.zeros(len(root)), n_slopes, spreads**2)
    covariance = _JointCovariance(np.insert(root, n_slopes, moves, axis=0), own)
    return _with_intercepts(estimate, group, modes, covariance, fitted=True)


def _with_intercepts(
    estimate: MixedEstimate, group: Column, intercepts: Floats, covariance: Covariance, fitted: bool
) -> FittedModel:
    """The cumulative model with these intercepts. `fitted` says that `group` is the sample's."""
    given, sample = estimate.family.given, estimate.sample
    intercepts, predictors = np.append(intercepts, 0.0), estimate.description.predictors
    own = {field.name: getattr(predictors, field.name) for field in fields(predictors)}
    description = replace(estimate.description, predictors=_GroupedPredictors(**own, group=group))
    if fitted:
        rows = _with_indicators(sample.rows, group.values, len(intercepts))
        sample = replace(sample, description=description, rows=rows)
    family = replace(given, n_parallel=given.n_parallel + len(intercepts))
    params = np.insert(estimate.family.fixed(estimate.params), given.n_parallel, intercepts)
    return FittedModel(description, sample, family, params, covariance)


def _with_indicators(rows: Rows, codes: Ints, count: int) -> Rows:
    indicators = Matrix.from_entries(codes[:, None] % count, np.ones((len(codes), 1)), count)
    return replace(rows, x=Matrix.side_by_side([rows.x, indicators]))


def _groups_of(frame: Frame, name: str, hint: str) -> Column:
    if name not in frame.names:
        raise DataError(f"The new data need the column {name!r}. {hint}")
    return read_groups(frame, name)
