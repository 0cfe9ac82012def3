"""Pictures of what a model says: probabilities along a variable, and the latent density."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Floats
from ordreg.report.plots.canvas import (
    GROUP_COLORS,
    MOST_PANELS,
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

_DASHES = ("-", (0, (5, 1.5)), (0, (5, 1.2, 1, 1.2)), (0, (1.2, 1.2)))
_MARKERS = "osD^vP"


class Curves(NamedTuple):
    variable: str
    x: Floats
    ticks: list[str] | None  # for a factor
    titles: list[str]
    bands: Floats  # (3, panels, x, curves): the estimate and its two limits
    quantity: str
    response: str
    levels: Sequence[str]
    shown: Sequence[int]  # the level of each curve; empty for the mean
    ordered: bool


class Latent(NamedTuple):
    response: str
    levels: Sequence[str]
    titles: list[str]
    x: Floats
    density: Floats  # (rows, x)
    thresholds: Floats  # (rows, K - 1)
    shares: Floats  # (rows, K)


def probabilities(curves: Curves, ax: "Axes | None") -> "Axes | Figure":
    """A panel for each title; the Axes if there is one, and else the Figure."""
    count = len(curves.titles)
    if count == 1:
        axes = [single_axes(ax, (6.4, 4.0))]
    elif ax is not None:
        raise OrdregError(f"ax= holds one panel, and by= and at= make {count}. Leave out ax=.")
    else:
        figure, axes = panels(count, 2 if count == 4 else 3, (3.7, 3.4), sharey=True)
    for panel, title, bands in zip(axes, curves.titles, curves.bands.swapaxes(0, 1), strict=True):
        handles = _draw_curves(panel, curves, bands)
        panel.set_title(literal(title), fontsize="medium")
        panel.set_xlabel(literal(curves.variable))
    if curves.shown:
        axes[0].set_ylim(0, min(1.0, 1.06 * curves.bands[2].max()))
        labels = [handle.get_label() for handle in handles]
        style: dict[str, Any] = {"title": literal(curves.response), "frameon": False}
        if count == 1:
            axes[0].legend(handles, labels, loc="center left", bbox_to_anchor=(1, 0.5), **style)
        else:
            figure.legend(handles, labels, loc="outside right center", **style)
    if count == 1:
        axes[0].set_ylabel(literal(curves.quantity))
        return axes[0]
    figure.supylabel(literal(curves.quantity), fontsize="medium")
    return figure


def _draw_curves(ax: "Axes", curves: Curves, bands: Floats) -> list[Any]:
    """Dashes and markers tell the levels apart where colour cannot."""
    colors = level_colors(len(curves.levels))
    if not curves.ordered and len(curves.levels) <= len(GROUP_COLORS):
        colors = list(GROUP_COLORS)
    picked, handles = evenly(bands.shape[-1]), []
    order = curves.x.argsort()
    for i, curve in enumerate(picked):
        x, (value, low, high) = curves.x[order], bands[:, order, curve]
        level = curves.shown[curve] if curves.shown else None
        color = GROUP_COLORS[0] if level is None else colors[level]
        label = literal(curves.quantity if level is None else curves.levels[level])
        if curves.ticks is None and len(x) > 1:
            ax.fill_between(x, low, high, color=color, alpha=0.2, lw=0)
            handles += ax.plot(x, value, color=color, ls=_DASHES[i % 4], lw=1.8, label=label)
        else:
            x = x + (i - (len(picked) - 1) / 2) * 0.5 / len(picked) * (curves.ticks is not None)
            ax.vlines(x, low, high, color=color, lw=1.4)
            size = 5 if len(x) <= 20 else 2.5
            handles += ax.plot(x, value, _MARKERS[i % 6], color=color, ms=size, label=label)
    if curves.ticks is None:
        ax.margins(x=0)
    else:
        category_ticks(ax, curves.ticks)
    return handles


def latent_density(view: Latent, ax: "Axes | None") -> "Axes":
    """One density under another, each cut into its levels by the thresholds."""
    from matplotlib.patches import Patch

    count, n_levels = view.shares.shape
    ax = single_axes(ax, (7.0, min(2.2 + 1.1 * count, 11.0)))
    step, colors = 1.12 * view.density.max(), level_colors(n_levels)
    bases = step * np.arange(count)[::-1]
    # With very many levels, neighbours share a shade.
    cuts = evenly(n_levels - 1, 40)
    for base, density, thresholds, shares in zip(bases, *view[-3:], strict=True):
        edges = [view.x[0], *thresholds[cuts].clip(view.x[0], view.x[-1]), view.x[-1]]
        for level, (a, b) in zip([*cuts, n_levels - 1], pairwise(edges), strict=True):
            x = np.array([a, *view.x[(view.x > a) & (view.x < b)], b])
            height = np.interp(x, view.x, density)
            ax.fill_between(x, base, base + height, color=colors[level], lw=0)
            if n_levels <= MOST_PANELS:
                _write_share(ax, x, height, base, shares[level], view, level)
        ax.plot(view.x, base + density, color="black", lw=0.8)
        if n_levels <= MOST_PANELS:
            ax.vlines(thresholds, base, base + step, color="black", lw=0.7, ls=(0, (4, 2)))
    ax.set(xlim=view.x[[0, -1]], ylim=(0, step * count), xlabel=f"Latent {literal(view.response)}")
    if any(view.titles):
        ax.set_yticks(bases + step / 3, map(literal, view.titles))
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
    else:
        ax.set_ylabel("Density")
    named = evenly(n_levels)
    ax.legend(
        [Patch(color=colors[j]) for j in named],
        [literal(view.levels[j]) for j in named],
        title=literal(view.response),
        frameon=False,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
    )
    return ax


def _write_share(
    ax: "Axes", x: Floats, height: Floats, base: float, share: float, view: Latent, level: int
) -> None:
    """A level's probability, inside its area if there is room."""
    if x[-1] - x[0] < 0.06 * np.ptp(view.x) or share < 0.005 or not height.any():
        return
    room = 0.03 * np.ptp(view.x)
    middle = np.clip(np.average(x, weights=height), x[0] + room, x[-1] - room)
    tops = np.interp([middle - room, middle + room], x, height)
    inside = tops.min() > view.density.max() * (0.06 + 0.045 * len(view.titles))
    dark = inside and level < 0.65 * (len(view.levels) - 1)
    ax.annotate(
        f"{share:.0%}",
        (middle, base if inside else base + tops.max()),
        xytext=(0, 2),
        textcoords="offset points",
        ha="center",
        va="bottom",
        fontsize="small",
        color="white" if dark else "black",
    )
