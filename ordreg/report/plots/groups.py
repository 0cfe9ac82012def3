"""A picture of the groups' intercepts."""

from typing import TYPE_CHECKING

import pandas as pd

from ordreg.report.plots.canvas import evenly, literal
from ordreg.report.plots.fit import coefficients

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_DRAWN = 1_000
_MOST_NAMED = 60


def intercepts(table: pd.DataFrame, alpha: float, ax: "Axes | None") -> "Axes":
    """A caterpillar plot. Of very many groups, it shows some at evenly spaced ranks."""
    ranked = table.sort_values("estimate", ascending=False, kind="stable")
    shown = ranked.iloc[evenly(len(ranked), _MOST_DRAWN)]
    ax = coefficients(shown.assign(shade=-1), False, alpha, ax)
    ax.set_xlabel(f"Random intercept, with {100 * (1 - alpha):g}% interval")
    label = literal(table.index.name)
    if len(table) > _MOST_NAMED:
        ax.set_yticks([])
        some = f"{len(shown):,} of " if len(shown) < len(table) else ""
        label += f" ({some}{len(table):,} groups, in order)"
    ax.set_ylabel(label)
    return ax
