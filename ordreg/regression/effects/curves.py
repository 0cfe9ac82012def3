"""Average predictions along one variable, for drawing."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Floats, Ints
from ordreg.regression.effects.margins import average_predictions
from ordreg.regression.effects.population import describes_population
from ordreg.regression.effects.predict import row_chunks
from ordreg.regression.effects.scenarios import Scenarios, read_scenarios, read_variables
from ordreg.regression.estimate import FittedModel
from ordreg.regression.sample import Sample
from ordreg.report.plots.canvas import MOST_PANELS
from ordreg.report.plots.curves import Curves
from ordreg.sampling.design import SamplingDesign

_GRID = 41
_ROWS = 4_000  # of each panel, and fewer past 100 levels
_FEW_VALUES = 25
_MOST_VALUES = 1_000
_QUANTITIES = {
    "prob": "Probability",
    "cumprob": "Probability of this level or lower",
    "exceedance": "Probability of this level or higher",
}


Combine = Callable[[Sequence[pd.DataFrame], str, float], pd.DataFrame]
"""From several fits' tables, the kind of prediction and alpha to one table."""


def curves(
    estimate: FittedModel,
    variable: str,
    by: Any,
    at: Any,
    which: str | None,
    alpha: float,
    others: Sequence[FittedModel] = (),
    combine: Combine | None = None,
) -> Curves:
    """Of one fit; or, along its values, of it and `others` as `combine` pools them."""
    sample, description = estimate.sample, estimate.description
    if not isinstance(variable, str):
        raise OrdregError("Name one variable of the model, as in plot.probabilities('age').")
    if not isinstance(at, Mapping | None):
        raise OrdregError(f"at= takes a dict such as {{'age': 40}}, not a {type(at).__name__}.")
    values, ticks = _values(sample, variable)
    at = dict(at or {})
    at[variable] = at.pop(variable, values)  # last, so that it runs fastest
    scenarios = read_scenarios(sample, at, by)
    titles = _titles(scenarios, variable)
    x = scenarios.at[variable][: len(scenarios.settings) * len(scenarios.groups) // len(titles)]
    if which is None:
        crowded = len(description.levels) > MOST_PANELS or (ticks and len(x) > _FEW_VALUES)
        which = "mean" if crowded and description.ordered else "prob"
    if len(x) > _MOST_VALUES:
        raise OrdregError(
            f"A plot shows at most {_MOST_VALUES:,} values of {variable!r}, not {len(x):,}. Choose "
            f"some with at={{{variable!r}: [...]}}."
        )
    thin = (replace(one, in_memory=_thinned(one, variable, by)) for one in (estimate, *others))
    tables = [average_predictions(one, at, by, which, alpha) for one in thin]
    table = tables[0] if combine is None else combine(tables, which, alpha)
    bands = table[["estimate", "conf_low", "conf_high"]].to_numpy().T
    bands = bands.reshape(3, len(titles), len(x), -1)
    first, mean = int(which == "exceedance"), description.scores.mean_name
    return Curves(
        variable=variable,
        x=np.array(x, dtype=float) if ticks is None else np.arange(len(x), dtype=float),
        ticks=None if ticks is None else ticks if at[variable] is values else list(map(str, x)),
        titles=titles,
        bands=bands,
        quantity=_QUANTITIES.get(which, f"{mean.capitalize()} of {description.response}"),
        response=description.response,
        levels=description.level_names,
        shown=() if which == "mean" else range(first, first + bands.shape[-1]),
        ordered=description.ordered,
    )


def _values(sample: Sample, name: str) -> tuple[Any, list[str] | None]:
    """A grid over a number's range; or the values of a factor, with their labels."""
    [variable] = read_variables(sample, name)
    if variable.values is None:
        # A few far values among a million would squeeze the rest into a corner.
        ends = np.quantile(sample.columns[name].values, [0.0005, 0.9995], method="inverted_cdf")
        return np.linspace(ends[0], ends[1], _GRID), None
    order = variable.values.values.argsort()
    return variable.values.take(order).series(), [variable.labels[i] for i in order]


def _titles(scenarios: Scenarios, variable: str) -> list[str]:
    """A title for each group at each setting of the other variables."""
    if variable in scenarios.by:
        raise OrdregError(f"by= must name another column than {variable!r}.")
    held = {name: values for name, values in scenarios.at.items() if name != variable}
    settings = list(dict.fromkeys(group_titles(held))) or [""]
    groups = group_titles(scenarios.by) or [""]
    if (count := len(groups) * len(settings)) > MOST_PANELS:
        raise OrdregError(
            f"by= and at= make {count:,} panels; the limit is {MOST_PANELS}. To show a few values "
            "of a number, list them in at=."
        )
    return [", ".join(filter(None, (group, setting))) for group in groups for setting in settings]


def group_titles(columns: Mapping[str, list[Hashable]]) -> list[str]:
    """`male = Men, yr89 = 0`, for each row of some columns."""
    return [
        ", ".join(f"{name} = {value}" for name, value in zip(columns, row, strict=True))
        for row in zip(*columns.values(), strict=True)
    ]


def _thinned(estimate: FittedModel, variable: str, by: Any) -> Sample:
    """For a large sample, rows at even quantiles of each group's linear predictor.

    They average almost as all rows do, and far more closely than a random draw would.
    """
    sample = estimate.sample
    n_rows, weights = sample.n_rows, sample.design.weights
    most = int(np.clip(100 * _ROWS / estimate.family.n_levels, 200, _ROWS))
    if n_rows <= most or describes_population(estimate):  # whose errors need every row
        return sample
    scenarios = read_scenarios(sample, None, by)
    held = sample.columns[variable].take(np.zeros(n_rows, dtype=np.intp))
    rows = sample.description.predictors.rows({**sample.columns, variable: held}, n_rows)
    ranking = np.empty(n_rows)
    for part, some in row_chunks(estimate, rows):
        predictor = estimate.family.linear_predictor(estimate.params, some)
        ranking[part] = predictor.reshape(len(some), -1).mean(axis=1)
    weights = np.ones(n_rows) if weights is None else weights
    groups = (np.arange(n_rows) if group is None else group for group in scenarios.groups)
    picks, shares = zip(*(_quantile_rows(g, ranking, weights, most) for g in groups), strict=True)
    kept = np.concatenate(picks)
    columns = {name: sample.column(name) for name in (*sample.columns, *scenarios.by)}
    return replace(
        sample,
        response=sample.response[kept],
        rows=sample.rows.take(kept),
        design=SamplingDesign(len(kept), sampling_weights=np.concatenate(shares)),
        columns={name: column.take(kept) for name, column in columns.items()},
        index=sample.index[kept],
        source=None,
    )


def _quantile_rows(group: Ints, ranking: Floats, weights: Floats, most: int) -> tuple[Ints, Floats]:
    if len(group) <= most:
        return group, weights[group]
    order = group[ranking[group].argsort()]
    running = weights[order].cumsum()
    targets = (np.arange(most) + 0.5) / most * running[-1]
    return order[running.searchsorted(targets)], np.ones(most)
