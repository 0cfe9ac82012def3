"""Which of a factor model's tables each plot shows, and in what words."""

from collections.abc import Hashable
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd

from ordreg.errors import OrdregError, check_choice
from ordreg.latent.sem import scores, solution
from ordreg.latent.sem.equalities import as_names
from ordreg.latent.sem.estimate import SemEstimate
from ordreg.report.plots import factors as factor_plots
from ordreg.report.plots.canvas import MOST_PANELS
from ordreg.report.words import Words

if TYPE_CHECKING:
    from ordreg.report.plots.canvas import Axes, Figure


def plot(
    estimate: SemEstimate,
    kind: str,
    ax: "Axes | None",
    factor: str | None,
    items: Any,
    group: Hashable | None,
    words: Words,
) -> "Axes | Figure":
    check_choice("plot", kind, ("loadings", "curves", "information"))
    sample, name = estimate.sample, words.variable
    estimate.require_factors()
    if group is not None and not sample.group_name:
        raise OrdregError("The fit has no groups.")
    if group is not None:
        check_choice("group", group, sample.groups)
    g = 0 if group is None else sample.groups.index(group)
    title = words.group({sample.group_name: sample.groups[g]}) if sample.group_name else ""

    def of_group(table: pd.DataFrame) -> pd.DataFrame:
        return table.xs(sample.groups[g]) if sample.group_name else table

    if kind == "curves":
        return factor_plots.category_curves(_curves(estimate, g, factor, items, words), title, ax)
    if kind == "loadings":
        loadings = of_group(solution.loading_matrix(estimate, standardized=True))
        return factor_plots.loadings(loadings.rename(index=name, columns=name), title, ax)
    table = of_group(scores.information_table(estimate, None))
    measured = list(table.index.unique("factor"))
    factor = measured[0] if factor is None else factor
    check_choice("factor", factor, measured)
    own = table.xs(factor).dropna(axis=1).rename(columns=name)
    return factor_plots.information(own, name(factor), title, ax)


def _curves(
    estimate: SemEstimate, group: int, factor: str | None, items: Any, words: Words
) -> list[tuple[str, pd.DataFrame]]:
    """Each chosen item's name and curves, along its first factor unless one is given."""
    variables, along = estimate.specification.variables, dict[str, int]()
    if factor is not None:
        check_choice("factor", factor, variables.factors)
    for name in variables.factors if factor is None else [factor]:
        for j in estimate.specification.indicators(variables.place[name]):
            if j < variables.n_ordinal:
                along.setdefault(variables.names[j], variables.place[name])
    if not along:
        raise OrdregError("Category curves need a factor that has ordinal items.")
    first, found = next(iter(along.values())), []
    for name in as_names("items", items) or [x for x in along if along[x] == first][:MOST_PANELS]:
        check_choice("item", name, along)
        table = scores.category_curves(estimate, group, variables.place[name], along[name])
        # As in `shares`, words for the levels of all items stand under "level".
        table = table.rename(
            columns=partial(words.level, name if name in words.levels else "level")
        )
        found.append((words.variable(name), table.rename_axis(words.variable(table.index.name))))
    return found
