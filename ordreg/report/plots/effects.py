"""A long table of marginal effects, as points or curves with their intervals."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError
from ordreg.report.plots.canvas import (
    GROUP_COLORS,
    GUIDE_COLOR,
    category_ticks,
    evenly,
    level_colors,
    literal,
    panels,
    single_axes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANELS = 36
_FEWEST_ON_CURVE = 4
_CONTRAST = ["term", "contrast"]
_BESIDE: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
_QUANTITIES = {
    "prob": "P({} = level)",
    "cumprob": "P({} \N{LESS-THAN OR EQUAL TO} level)",
    "exceedance": "P({} \N{GREATER-THAN OR EQUAL TO} level)",
    "mean": "the mean of {}",
    "mean rank": "the mean rank of {}",
}


def effects(table: pd.DataFrame, response: str, which: str, ax: "Axes | None") -> "Axes | Figure":
    """A panel for each contrast, with its own scale, since a derivative has its variable's unit."""
    labels = table.columns[: table.columns.get_loc("estimate")]
    keys = [name for name in labels if name not in (*_CONTRAST, "level")]
    along = _axis_variable(table, keys)
    groups = [key for key in keys if key != along]
    # Colour carries the groups, unless curves need it for the levels; then groups get panels.
    by_level = along is not None and not which.startswith("mean")
    parts = list(_split(table, _CONTRAST + groups * by_level))
    if len(parts) > (MAX_PANELS if ax is None else 1):
        limit = f"the limit is {MAX_PANELS}" if ax is None else "ax= holds one"
        raise OrdregError(f"This needs {len(parts):,} panels, and {limit}. Ask for fewer terms.")
    if len(parts) == 1:
        figure, axes = None, [single_axes(ax)]
    else:
        figure, axes = panels(len(parts), 2 if len(parts) == 4 else 3)
    for panel, (title, part) in zip(axes, parts, strict=True):
        handles = _draw(
            panel, list(_split(part, ["level"] if by_level else groups)), along, by_level
        )
        panel.axhline(0, color=GUIDE_COLOR, linewidth=0.8, zorder=0)
        panel.set_title(title, fontsize="medium")
    if len(handles) > 1:
        style: dict[str, Any] = {"title": literal(response) * by_level, "frameon": False}
        style |= {"loc": "outside right center"} if figure else _BESIDE
        (figure or axes[0]).legend(handles, [one.get_label() for one in handles], **style)
    label = literal("Effect on " + _QUANTITIES[which].format(response))
    if figure is None:
        axes[0].set_ylabel(label)
        return axes[0]
    figure.supylabel(label, fontsize="medium")
    return figure


def _axis_variable(table: pd.DataFrame, keys: Sequence[str]) -> str | None:
    """The number in `at` or `by` with the most values, if they are enough for a curve."""
    counts = {key: table[key].nunique() for key in keys if table[key].dtype.kind in "iuf"}
    best = max(counts, key=counts.__getitem__, default=None)
    return best if best is not None and counts[best] >= _FEWEST_ON_CURVE else None


def _split(table: pd.DataFrame, keys: list[str]) -> Iterator[tuple[str, pd.DataFrame]]:
    """The table's parts in their own order, each with its label."""
    if not keys:
        yield "", table
        return
    for values, part in table.groupby(keys, sort=False, observed=True):
        named = dict(zip(keys, map(_text, values), strict=True))
        words = [f"{named.pop('term')}: {named.pop('contrast')}"] if "term" in named else []
        words += [value if key == "level" else f"{key} = {value}" for key, value in named.items()]
        yield literal(("\n" if "term" in keys else ", ").join(words)), part


def _draw(
    ax: "Axes", series: Sequence[tuple[str, pd.DataFrame]], along: str | None, by_level: bool
) -> list[Any]:
    """Of very many levels' curves, a spread is drawn."""
    series = [series[i] for i in evenly(len(series))] if by_level else series
    graded = by_level or len(series) > len(GROUP_COLORS)
    colors, handles = level_colors(len(series)) if graded else GROUP_COLORS, []
    for i, (name, rows) in enumerate(series):
        rows = rows if along is None else rows.sort_values(along)
        value, low, high = rows[["estimate", "conf_low", "conf_high"]].to_numpy().T
        if along is None:
            x = np.arange(len(rows)) + 0.6 * ((i + 0.5) / len(series) - 0.5)
            ax.vlines(x, low, high, color=colors[i])
            handles += ax.plot(x, value, "osD^vP"[i % 6], ms=5, color=colors[i], label=name)
        else:
            ax.fill_between(rows[along], low, high, color=colors[i], alpha=0.2, lw=0)
            handles += ax.plot(rows[along], value, color=colors[i], label=name)
    if along is None:
        category_ticks(ax, [_text(level) for level in rows["level"]])
    else:
        ax.set_xlabel(literal(along))
    return [handles[i] for i in evenly(len(handles))]


def _text(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)
