"""Shares of ordered levels as horizontal bars: stacked from 0 to 100%, or diverging from zero."""

import textwrap
from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Floats
from ordreg.report.plots.canvas import (
    GUIDE_COLOR,
    evenly,
    label_rows,
    literal,
    row_places,
    single_axes,
)
from ordreg.report.words import Name

if TYPE_CHECKING:
    from matplotlib.axes import Axes

MAX_BARS = 120
_THICKNESS = 0.68  # of a bar, where bars are 1 apart
_INCHES_A_DIGIT = 0.085


class Bars(NamedTuple):
    names: Sequence[Name]
    sizes: Floats  # the observations behind each bar
    shares: Floats  # (bars, levels)
    levels: Sequence[str]
    title: str  # of the legend
    axis: str  # what the bars are of


def share_bars(bars: Bars, below: float | None, ax: "Axes | None") -> "Axes":
    """With `below`, that many levels lie left of zero, and the bars diverge."""
    from matplotlib import colormaps
    from matplotlib.ticker import FuncFormatter

    count, n_levels = bars.shares.shape
    if count > MAX_BARS:
        raise OrdregError(f"That is {count:,} bars, and a plot shows at most {MAX_BARS}.")
    names = bars.names
    y, headings = row_places(names)
    owns_figure, longest = ax is None, max(len(text) for name in names for text in name)
    step = 0.5 if count <= 4 else 0.42 if longest > 36 else 0.3  # inches from bar to bar
    ax = single_axes(ax, (6.4 + min(longest, 36) / 16, 1.5 + step * (y[-1] + 1)))
    edges = 100 * np.column_stack([np.zeros(count), bars.shares.cumsum(axis=1)])
    if below is not None:
        edges -= (edges[:, [int(np.floor(below))]] + edges[:, [int(np.ceil(below))]]) / 2
        ax.axvline(0, color="black", lw=0.8, zorder=0)
    # Both palettes grow steadily lighter, so that greyscale keeps the order of the levels.
    palette = colormaps["viridis" if below is None else "cividis"]
    colors = palette(np.linspace(0.05, 0.97, n_levels))
    outline: dict[str, Any] = {"edgecolor": "white", "lw": 0.6 if n_levels <= 20 else 0}
    handles = [
        ax.barh(y, right - left, _THICKNESS, left, color=color, **outline)
        for (left, right), color in zip(pairwise(edges.T), colors, strict=True)
    ]
    margin = 0 if below is None else 2
    ax.set_xlim(edges.min() - margin, edges.max() + margin)
    if below is None and bars.title:
        _join_neighbours(ax, y, edges)
    label_rows(ax, names, y, headings)
    ax.set_ylabel(literal(bars.axis))
    ax.spines["left"].set_visible(False)
    ax.xaxis.set_major_formatter(FuncFormatter(lambda x, _: f"{abs(x):g}"))
    ax.set_xlabel("Share (%)")
    sizes = ax.secondary_yaxis("right")
    sizes.set_ticks(y, [f"n = {size:,.0f}" for size in bars.sizes], size="small")
    sizes.tick_params(length=0)
    sizes.spines["right"].set_visible(False)
    _legend(ax, handles, bars, owns_figure)
    _write_shares(ax, y, edges, colors)
    return ax


def _join_neighbours(ax: "Axes", y: Floats, edges: Floats) -> None:
    """Lines from each cutpoint to the same one in the next bar, which show the shift."""
    for (top, bottom), (upper, lower) in zip(pairwise(y), pairwise(edges[:, 1:-1]), strict=True):
        if np.isclose(bottom - top, 1) and len(upper):
            ends = [top + _THICKNESS / 2, bottom - _THICKNESS / 2]
            ax.plot([upper, lower], ends, color=GUIDE_COLOR, lw=0.6, scalex=False)


def _legend(ax: "Axes", handles: Sequence[Any], bars: Bars, owns_figure: bool) -> None:
    """In one line over the bars, and so in their order. Long names wrap."""
    named = evenly(len(handles), 11)
    room = max(64 // len(named), 7)
    texts = [textwrap.fill(bars.levels[j], room, break_long_words=False) for j in named]
    place: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1)}
    is_wide = sum(max(map(len, text.split("\n"))) + 4 for text in texts) > 70
    if owns_figure and is_wide:  # it would stick out beyond the bars
        place = {"loc": "lower right", "bbox_to_anchor": (1.12, 1)}
    ax.legend(
        [handles[j] for j in named],
        map(literal, texts),
        title=literal(bars.title) or None,
        ncols=len(named),
        frameon=False,
        fontsize="small",
        handlelength=1,
        handletextpad=0.4,
        columnspacing=1,
        **place,
    )


def _write_shares(ax: "Axes", y: Floats, edges: Floats, colors: Floats) -> None:
    """Each percentage inside its part of the bar, if there is room."""
    inches = 0.8 * ax.get_window_extent().width / ax.figure.dpi  # once the labels have their room
    per_digit = _INCHES_A_DIGIT / inches * np.ptp(ax.get_xlim())
    is_dark = colors[:, :3] @ [0.299, 0.587, 0.114] < 0.52
    for place, own in zip(y, edges, strict=True):
        for (left, right), dark in zip(pairwise(own), is_dark, strict=True):
            text = f"{right - left:.0f}"
            if right - left >= per_digit * (len(text) + 0.3):
                color = "white" if dark else "black"
                middle = (left + right) / 2
                ax.text(middle, place, text, ha="center", va="center", color=color, size="small")
