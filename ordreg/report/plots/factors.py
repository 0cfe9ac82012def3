"""Plots of factor models: loadings, category curves, information, eigenvalues and sum scores."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError
from ordreg.report.plots.canvas import (
    DASHES,
    GROUP_COLORS,
    GUIDE_COLOR,
    MOST_PANELS,
    evenly,
    level_colors,
    literal,
    panels,
    single_axes,
    wrapped,
)

if TYPE_CHECKING:
    from ordreg.report.plots.canvas import Axes, Figure

_MOST_WRITTEN = 60  # items whose loadings are written in their cells
_MOST_EIGENVALUES = 30


def loadings(table: pd.DataFrame, title: str, ax: "Axes | None") -> "Axes":
    """Items by factors, on a fixed scale from -1 to 1. A loading that is absent stays blank."""
    n_items, n_factors = table.shape
    names = [literal(name) for name in table.index]
    column = 1.2 if max(len(str(name)) for name in table.columns) > 6 else 0.7  # inches
    width = 2.6 + column * n_factors + max(map(len, names)) / 14
    ax = single_axes(ax, (width, min(1.2 + 0.24 * n_items, 16.0)))
    values, font = table.to_numpy(), 9 if n_items <= _MOST_WRITTEN else 6
    shown = np.where(values == 0, np.nan, values)
    image = ax.imshow(shown, cmap="RdBu", vmin=-1, vmax=1, aspect="auto", interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, shrink=min(1.0, 12 / n_items), label="Standardised loading")
    ax.set_xticks(range(n_factors), [wrapped(str(name), column) for name in table.columns])
    ax.set_yticks(range(n_items), names, size=font)
    ax.tick_params(length=0, labeltop=True, labelbottom=False)
    ax.spines[:].set_visible(False)
    ax.set(title=literal(title), xlabel="Factor", ylabel="Item")
    ax.xaxis.set_label_position("top")
    if n_items > _MOST_WRITTEN:
        return ax
    for (i, j), value in np.ndenumerate(values):
        if value:
            color = "white" if abs(value) > 0.6 else "black" if abs(value) >= 0.3 else GUIDE_COLOR
            ax.text(j, i, f"{value:z.2f}", ha="center", va="center", color=color, size=8)
    return ax


def category_curves(
    items: Sequence[tuple[str, pd.DataFrame]], title: str, ax: "Axes | None"
) -> "Figure":
    """A panel for each item, whose table has a column for each level along its factor."""
    if len(items) > (MOST_PANELS if ax is None else 1):
        room = f"A figure shows at most {MOST_PANELS} items" if ax is None else "ax= holds one item"
        raise OrdregError(f"{room}, and there are {len(items)}. Choose with items=.")
    axes = panels(len(items), sharey=True)[1] if ax is None else [ax]
    is_shared = ax is None and len({tuple(table.columns) for _, table in items}) == 1
    for own, (name, table) in zip(axes, items, strict=True):
        lines = [
            own.plot(table.index, table[level], color=color)[0]
            for level, color in zip(table, level_colors(table.shape[1]), strict=True)
        ]
        own.set(title=wrapped(name, 2.8), xlabel=literal(table.index.name), ylim=(0, 1.02))
        named = evenly(len(lines))
        key = [lines[k] for k in named], [literal(table.columns[k]) for k in named]
        if not is_shared:
            own.legend(*key, frameon=False, fontsize="small", ncols=2, loc="upper center")
    for own in axes[::3]:
        own.set_ylabel("Probability")
    figure = axes[0].get_figure(root=True)
    assert figure is not None
    if is_shared:
        figure.legend(*key, frameon=False, title="Level", loc="outside right center")
    if title:
        figure.suptitle(literal(title))
    return figure


def information(table: pd.DataFrame, factor: str, title: str, ax: "Axes | None") -> "Axes":
    """The test's information, over that of its items, which are named if they are few."""
    ax, items = single_axes(ax), table.iloc[:, :-2]
    lines = ax.plot(table.index, table.iloc[:, -2], color="black", lw=2)
    labels = ["All items"]
    for k, name in enumerate(items):
        is_named = items.shape[1] < len(GROUP_COLORS)
        color = GROUP_COLORS[k] if is_named else GUIDE_COLOR
        style: dict = {"lw": 1.3, "ls": DASHES[k + 1]} if is_named else {"lw": 0.6}
        line = ax.plot(table.index, items[name], color=color, **style)
        if is_named or k == 0:
            lines, labels = lines + line, [*labels, literal(name) if is_named else "Each item"]
    ax.set(xlabel=literal(factor), ylabel="Information", title=literal(title), ylim=(0, None))
    ax.legend(lines, labels, frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
    return ax


def scree(table: pd.DataFrame, ax: "Axes | None") -> "Axes":
    """The largest eigenvalues, against those that independent items reach."""
    ax, table = single_axes(ax), table.head(_MOST_EIGENVALUES)
    ax.plot(table.index, table["observed"], "o-", color=GROUP_COLORS[0], ms=4, label="Observed")
    chance = "Independent items, 95th percentile"
    ax.plot(table.index, table["by_chance"], "--", color=GROUP_COLORS[1], label=chance)
    ax.set(xlabel="Number", ylabel="Eigenvalue", ylim=(min(0, table["observed"].min()), None))
    ax.locator_params(axis="x", integer=True)
    ax.legend(frameon=False)
    return ax


def sum_scores(shares: pd.Series, mean: float, deviation: float, ax: "Axes | None") -> "Axes":
    """The sum's distribution, beside the normal curve of its mean and deviation."""
    ax = single_axes(ax)
    ax.bar(shares.index, shares, color=GROUP_COLORS[0], label="Sum of the items")
    x = np.linspace(min(mean - 3 * deviation, -0.5), shares.index[-1] + 0.5, 300)
    density = np.exp(-(((x - mean) / deviation) ** 2) / 2) / (deviation * np.sqrt(2 * np.pi))
    ax.plot(x, density, color=GROUP_COLORS[1], label="The normal factor, on the same scale")
    ax.set(xlabel="Sum score", ylabel="Share")
    ax.locator_params(axis="x", integer=True)
    ax.legend(frameon=False)
    return ax
