"""A picture of the groups' random effects."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError
from ordreg.report.document import coverage
from ordreg.report.plots.canvas import GROUP_COLORS, GUIDE_COLOR, evenly, literal, panels, wrapped
from ordreg.report.words import Words

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_DRAWN = 1_000
_MOST_NAMED = 50
_NAMED_AT_EACH_END = 10
_LONGEST_NAME = 30
_MOST_COLUMNS = 4
_PAGE = 8.5  # inches of height


def caterpillars(
    groupings: Mapping[str, Mapping[str, pd.DataFrame]],
    alpha: float,
    words: Words,
    ax: "Axes | None",
) -> "Axes | Figure":
    """A panel for each effect of each grouping, whose groups are in the order of its first effect.

    The panels of one grouping stand side by side, so that a group keeps its line in all of them.
    """
    count = sum(map(len, groupings.values()))
    if ax is not None and count > 1:
        raise OrdregError(
            f"This plot has {count} panels, so it takes no ax=. Choose one with group= and effect=."
        )
    columns = min(count, _MOST_COLUMNS)
    n_rows = -(-count // columns)
    most = max(len(table) for tables in groupings.values() for table in tables.values())
    height = min(1.2 + 0.2 * most, _PAGE / n_rows)
    width = 6.4 if count == 1 else max(2.6, 7.2 / columns)
    figure, axes = (None, [ax]) if ax is not None else panels(count, columns, (width, height))
    capacity, places = min(_MOST_NAMED, round((height - 1) / 0.13)), iter(enumerate(axes))
    for name, tables in groupings.items():
        order = np.argsort(-next(iter(tables.values()))["estimate"].to_numpy(), kind="stable")
        for k, (effect, table) in enumerate(tables.items()):
            place, panel = next(places)
            _draw(panel, table.iloc[order], partial(_group_words, words, name), capacity)
            what = "intercept" if effect == "Intercept" else f"slope of {words.label(effect)}"
            label = f"Random {what},\nwith {coverage(alpha)} interval"
            panel.set_xlabel(wrapped(label, width - 0.9))
            if k and place % columns:
                panel.set_yticklabels([])
            else:
                panel.set_ylabel(literal(_axis_label(words.label(name), len(order), capacity)))
    return axes[0] if figure is None or count == 1 else figure


def _group_words(words: Words, grouping: str, group: object) -> str:
    """A group of `school:class` is called `A:1`, and each part may have words."""
    columns, parts = grouping.split(":"), str(group).split(":")
    if len(columns) == 1 or len(parts) != len(columns) or grouping in words.levels:
        return words.level(grouping, group)
    return ":".join(map(words.level, columns, parts))


def _draw(
    ax: "Axes", ranked: pd.DataFrame, name_of: Callable[[object], str], capacity: int
) -> None:
    """Where not all names fit, the groups at each end keep theirs, and the rest close ranks."""
    count, ends = len(ranked), min(_NAMED_AT_EACH_END, capacity // 4)
    drawn, y, is_named = np.arange(count), np.arange(float(count)), np.ones(count, dtype=bool)
    if count > capacity:
        middle = ends + evenly(count - 2 * ends, _MOST_DRAWN)
        drawn = np.r_[:ends, middle, count - ends : count]
        y = np.r_[
            :ends, np.linspace(ends, capacity - ends - 1, len(middle)), capacity - ends : capacity
        ]
        is_named = (drawn < ends) | (drawn >= count - ends)
    shown, color = ranked.iloc[drawn], GROUP_COLORS[0]
    thin = min(1.0, 60 / len(drawn))
    ax.axvline(0, color=GUIDE_COLOR, lw=0.8, ls="--", zorder=0)
    widths = np.where(is_named, 1.4, max(thin, 0.15))
    ax.hlines(y, shown["conf_low"], shown["conf_high"], color, lw=widths, alpha=0.6)
    ax.scatter(shown["estimate"], y, np.where(is_named, 18, 1 + 6 * thin), color, zorder=3, lw=0)
    names = [name_of(label) for label in shown.index[is_named]]
    names = [x if len(x) <= _LONGEST_NAME else f"{x[: _LONGEST_NAME - 3]}..." for x in names]
    ax.set_yticks(y[is_named], map(literal, names), size="medium" if count <= 30 else "small")
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(y[-1] + 0.8, -0.8)


def _axis_label(name: str, count: int, capacity: int) -> str:
    return name if count <= capacity else f"{name} ({count:,} groups in order; the ends are named)"
