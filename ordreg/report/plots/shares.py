"""Shares of a variance, with their intervals: as bars, or as curves against a moderator."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordreg.report.document import coverage
from ordreg.report.plots.canvas import (
    DASHES,
    GROUP_COLORS,
    GUIDE_COLOR,
    MARKERS,
    literal,
    single_axes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_BARS = 3  # side by side
_HATCHES = ("", "//", "..")  # which tell them apart in greyscale


def plot_shares(
    tables: Mapping[str, pd.DataFrame], meanings: Mapping[str, str], alpha: float, ax: "Axes | None"
) -> "Axes":
    """Bars for each trait's table of estimates; side by side, since some may be negative."""
    label = f"Share of variance, with {coverage(alpha)} interval"
    if len(tables) > _MOST_BARS:
        return _plot_by_trait(tables, meanings, label, ax)
    ax = single_axes(ax, (3.5 + 1.5 * max(len(tables), 4 / 3), 3.8))
    width = 0.7 / len(tables)
    for t, table in enumerate(tables.values()):
        at = np.arange(len(table)) + (t - (len(tables) - 1) / 2) * width
        look: dict[str, Any] = {
            "color": GROUP_COLORS[t],
            "hatch": _HATCHES[t],
            "edgecolor": "white",
        }
        ax.bar(at, table["estimate"], 0.92 * width, alpha=0.8, **look)
        ax.vlines(at, table["conf_low"], table["conf_high"], color="black", linewidth=1.2)
        tops = table[["estimate", "conf_high"]].max(axis=1).clip(lower=0)
        for x, top, value in zip(at, tops, table["estimate"], strict=True):
            ax.annotate(f"{value:.2f}", (x, top), (0, 3), textcoords="offset points", ha="center")
    ax.set_xticks(
        range(len(table)), ["\n".join([key, *meanings[key].split()]) for key in table.index]
    )
    ax.axhline(0, color=GUIDE_COLOR, linewidth=0.8)
    ax.margins(y=0.1)
    ax.set_ylim(top=max(1.0, ax.get_ylim()[1]))
    ax.set(xlabel="Component", ylabel=label)
    if len(tables) > 1:
        ax.legend(ax.containers[-len(tables) :], map(literal, tables), frameon=False)
    else:
        ax.set_title(literal(*tables))
    return ax


def _plot_by_trait(
    tables: Mapping[str, pd.DataFrame], meanings: Mapping[str, str], label: str, ax: "Axes | None"
) -> "Axes":
    """A row for each trait, with a point for each component."""
    ax, stacked = single_axes(ax, (6.5, 1.4 + 0.45 * len(tables))), pd.concat(tables)
    keys = stacked.index.get_level_values(1).unique()
    for m, key in enumerate(keys):
        own = stacked.xs(key, level=1)
        y = np.arange(len(tables)) + 0.2 * (m - (len(keys) - 1) / 2)
        ax.hlines(y, own["conf_low"], own["conf_high"], color=GROUP_COLORS[m])
        name = f"{key}, {meanings[key]}"
        ax.plot(own["estimate"], y, MARKERS[m], color=GROUP_COLORS[m], markersize=5, label=name)
    ax.axvline(0, color=GUIDE_COLOR, linewidth=0.8)
    ax.set_yticks(range(len(tables)), list(map(literal, tables)))
    ax.set(xlabel=label, ylabel="Trait", ylim=(len(tables) - 0.5, -0.5))
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, fontsize="small")
    return ax


def plot_share_curves(
    table: pd.DataFrame, meanings: Mapping[str, str], moderator: str, title: str, ax: "Axes | None"
) -> "Axes":
    """A line and a band for each component, from estimates by moderator and component."""
    ax = single_axes(ax)
    for m, key in enumerate(table.index.get_level_values(1).unique()):
        own, color = table.xs(key, level=1), GROUP_COLORS[m]
        ax.fill_between(own.index, own["conf_low"], own["conf_high"], color=color, alpha=0.15, lw=0)
        ax.plot(own["estimate"], color=color, linestyle=DASHES[m], label=f"{key}, {meanings[key]}")
    ax.set(xlabel=literal(moderator), title=literal(title))
    ax.margins(x=0)
    ax.legend(frameon=False)
    return ax
