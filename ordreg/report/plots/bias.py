"""Estimators' large-sample and simulated values, across scenarios."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordreg.report.plots.canvas import GROUP_COLORS, MARKERS, category_ticks, single_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_bias(table: pd.DataFrame, title: str, label: str, ax: "Axes | None") -> "Axes":
    """`table` is indexed by scenario, quantity and estimator. The first estimator is the naive one.

    With several quantities, colours and markers tell them apart, and the other estimator is only
    a dashed line.
    """
    ax = single_axes(ax)
    scenarios, quantities, estimators = (list(table.index.unique(level)) for level in range(3))
    several = len(quantities) > 1
    at, handles, names = np.arange(len(scenarios)), list[Any](), []
    for (quantity, estimator), rows in table.groupby(level=[1, 2], sort=False):
        is_naive = estimator == estimators[0]
        order = quantities.index(quantity) if several else estimators.index(estimator)
        color = GROUP_COLORS[order]
        x = at + 0.12 * (order - (max(len(quantities), len(estimators)) - 1) / 2)
        line: dict[str, Any] = {"color": color, "ls": "-" if is_naive else "--"}
        if len(at) == 1:  # a lone scenario has no line to draw, so its exact value is a dash
            line |= {"marker": "_", "markersize": 24}
        elif several and not is_naive:  # it has no medians, whose marker would name its quantity
            line |= {"marker": MARKERS[order], "markersize": 4, "markerfacecolor": "white"}
        drawn = ax.plot(x, rows["exact"].to_numpy(), **line)
        if is_naive or not several:
            ax.vlines(x, rows["q05"], rows["q95"], color=color, alpha=0.45, linewidth=2)
            drawn += ax.plot(x, rows["median"].to_numpy(), MARKERS[order], color=color, ms=4)
        handles.append(tuple(drawn))
        names.append(f"{quantity}, {estimator}" if several else estimator)
    category_ticks(ax, [f"{s:g}" if isinstance(s, float) else str(s) for s in scenarios])
    ax.set(xlabel=str(table.index.names[0]).capitalize(), ylabel=label, title=title)
    ax.set_ylim(top=ax.get_ylim()[1] + 0.15 * np.ptp(ax.get_ylim()))  # room for the legend
    columns = max(len(quantities), 2)
    ax.legend(handles, names, frameon=False, ncols=columns, fontsize="small", loc="upper center")
    return ax
