"""Average predictions along one variable, for drawing."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Ints
from ordreg.regression.effects.by_groups import ByGroups
from ordreg.regression.effects.margins import average_predictions
from ordreg.regression.effects.population import describes_population
from ordreg.regression.effects.predict import row_chunks
from ordreg.regression.effects.scenarios import as_dict, read_scenarios, read_variables
from ordreg.regression.estimate import FittedModel
from ordreg.regression.sample import Sample
from ordreg.report.plots.canvas import MOST_PANELS
from ordreg.report.plots.series import Across

_GRID = 41
_ROWS = 4_000  # of each panel, and fewer past 100 levels
_FEW_LEVELS = 200
_FEW_VALUES = 25
_MOST_VALUES = 1_000


class Curves(NamedTuple):
    table: pd.DataFrame  # of average predictions
    across: Across
    which: str


Combine = Callable[[Sequence[pd.DataFrame], str, float], pd.DataFrame]
"""From several fits' tables, the kind of prediction and alpha to one table."""


def curves(
    models: Sequence[FittedModel],
    variable: str,
    by: Any,
    at: Any,
    which: str | None,
    alpha: float,
    q: float | None = None,
    combine: Combine | None = None,
) -> Curves:
    """Of one fit; or of several as `combine` pools them, along the values of the first."""
    sample, description = models[0].sample, models[0].description
    if not isinstance(variable, str):
        raise OrdregError("Name one variable of the model, as in plot.probabilities('age').")
    values, ticks = _values(sample, variable)
    at = as_dict(at)
    at[variable] = at.pop(variable, values)  # last, so that it is the table's last group
    scenarios = read_scenarios(sample, at, by)
    if variable in scenarios.by:
        raise OrdregError(f"by= must name another column than {variable!r}.")
    x = list(dict.fromkeys(scenarios.at[variable]))
    _check_size(variable, len(x), len(scenarios.settings) * len(scenarios.groups) // len(x))
    if which is None:
        crowded = len(description.levels) > MOST_PANELS or (ticks and len(x) > _FEW_VALUES)
        which = "mean" if crowded and description.ordered else "prob"
        if which == "mean" and description.censoring and description.scores.undetermined:
            which, q = "quantile", 0.5
    tables = [
        average_predictions(one, at, by, which, alpha, q=q, stand_ins=_stand_ins(one, variable, by))
        for one in models
    ]
    table = tables[0] if combine is None else combine(tables, which, alpha)
    # The steps of a number such as pd.cut(age, ...) have names that no one value has.
    is_stepped = ticks and sample.columns[variable].is_numeric and at[variable] is values
    pairs = zip(x, ticks, strict=True) if ticks and is_stepped else ()
    steps = {value: tick for value, tick in pairs if tick.startswith(("[", "as at"))}
    column = table.columns[table.columns.get_loc("level") - 1]
    across = Across(column, "curve" if ticks is None else "points", steps)
    return Curves(table, across, which)


def _values(sample: Sample, name: str) -> tuple[Any, list[str] | None]:
    """A grid over a number's range; or the values of a factor, with their labels."""
    [variable] = read_variables(sample, name)
    if variable.values is not None:
        order = variable.values.values.argsort()
        return variable.values.take(order).series(), [variable.labels[i] for i in order]
    values = sample.columns[name].values
    # A few far values among a million would squeeze the rest into a corner.
    ends = np.quantile(values, [0.0005, 0.9995], method="inverted_cdf")
    return np.linspace(ends[0], ends[1], _GRID), None


def _check_size(variable: str, n_values: int, n_groups: int) -> None:
    if n_groups > MOST_PANELS:
        raise OrdregError(
            f"by= and at= make {n_groups:,} groups; the limit is {MOST_PANELS}. To show a few "
            "values of a number, list them in at=."
        )
    if n_values > _MOST_VALUES:
        raise OrdregError(
            f"A plot shows at most {_MOST_VALUES:,} values of {variable!r}, not {n_values:,}. "
            f"Choose some with at={{{variable!r}: [...]}}."
        )


def _stand_ins(model: FittedModel, variable: str, by: Any) -> Ints | None:
    """For each row of a large sample, the nearest of some even quantiles of its group's predictor.

    Those few rows average almost as all do, and far more closely than a random draw would.
    """
    sample, n_levels = model.sample, model.family.n_levels
    n_rows = sample.n_rows
    most = int(np.clip(100 * _ROWS / n_levels, 200, _ROWS))
    # A survey's errors rest on each cluster's own rows, which are used while that stays quick.
    if n_rows <= most or (n_levels <= _FEW_LEVELS and describes_population(model)):
        return None
    held = sample.columns[variable].take(np.zeros(n_rows, dtype=np.intp))
    rows = sample.description.predictors.rows({**sample.columns, variable: held}, n_rows)
    ranking = np.empty(n_rows)
    for part, some in row_chunks(model, rows):
        predictor = model.family.linear_predictor(model.params, some)
        ranking[part] = predictor.reshape(len(some), -1).mean(axis=1)
    weights, stand_ins = sample.design.weights_or_ones, np.arange(n_rows)
    for group in ByGroups.of(sample, by).members(sample).values():
        members = np.arange(n_rows)[group]
        if len(members) > most:
            order = members[ranking[members].argsort()]
            shares = weights[order] / weights[order].sum()
            running = shares.cumsum()
            middles = running.searchsorted((np.arange(most) + 0.5) / most)
            stand_ins[order] = order[middles[((running - shares / 2) * most).astype(np.intp)]]
    return stand_ins
