"""The latent density of a few rows or groups, cut into levels by the thresholds."""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ordreg.numerics.arrays import Floats
from ordreg.report.plots.canvas import MOST_PANELS, evenly, level_colors, literal, single_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SHADES = 40


class Latent(NamedTuple):
    response: str
    levels: Sequence[str]
    titles: list[str]
    x: Floats
    density: Floats  # (rows, x)
    thresholds: Floats  # (rows, K - 1)
    shares: Floats  # (rows, K)


def latent_density(view: Latent, ax: "Axes | None") -> "Axes":
    """One density under another, each cut into its levels by the thresholds."""
    from matplotlib.patches import Patch

    count, n_levels = view.shares.shape
    ax = single_axes(ax, (7.0, min(2.2 + 1.1 * count, 11.0)))
    step, colors = 1.12 * view.density.max(), level_colors(n_levels)
    bases = step * np.arange(count)[::-1]
    for row, base in enumerate(bases):
        _fill_levels(ax, view, row, base, colors)
        ax.plot(view.x, base + view.density[row], color="black", lw=0.8)
        if n_levels <= MOST_PANELS:
            ax.vlines(view.thresholds[row], base, base + step, "black", lw=0.7, ls=(0, (4, 2)))
    ax.set(xlim=view.x[[0, -1]], ylim=(0, step * count), xlabel=f"Latent {literal(view.response)}")
    if any(view.titles):
        ax.set_yticks(bases + step / 3, map(literal, view.titles))
        ax.tick_params(axis="y", length=0)
        ax.spines["left"].set_visible(False)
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


def _fill_levels(ax: "Axes", view: Latent, row: int, base: float, colors: Sequence[Any]) -> None:
    """The area under one density, level by level. Of very many, neighbours share a shade."""
    n_levels, (left, right) = len(view.levels), view.x[[0, -1]]
    cuts = evenly(n_levels - 1, _MOST_SHADES)
    edges = [left, *view.thresholds[row, cuts].clip(left, right), right]
    for level, (a, b) in zip([*cuts, n_levels - 1], pairwise(edges), strict=True):
        x = np.array([a, *view.x[(view.x > a) & (view.x < b)], b])
        height = np.interp(x, view.x, view.density[row])
        ax.fill_between(x, base, base + height, color=colors[level], lw=0)
        if n_levels <= MOST_PANELS:
            _write_share(ax, x, height, base, view.shares[row, level], view, level)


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
