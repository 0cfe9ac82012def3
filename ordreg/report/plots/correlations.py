"""Pictures of correlations: a matrix, and the latent density behind one pair."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.numerics.arrays import Floats
from ordreg.report.plots.canvas import GROUP_COLORS, GUIDE_COLOR, literal, single_axes
from ordreg.report.words import Words

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_WRITTEN = 14  # columns of a heat map whose values still fit in their cells
_MOST_NAMED = 50
_SHARES = (0.99, 0.95, 0.8, 0.5, 0.2)  # of the population, inside each ellipse
_KINDS = {"polychoric": "o", "polyserial": "^", "pearson": "s"}


def heat_map(matrix: pd.DataFrame, ax: "Axes | None", labels: Any = None) -> "Axes":
    """Correlations on a fixed scale from -1 to 1, with white at zero."""
    size = len(matrix)
    side = min(3.0 + 0.35 * size, 9.0)
    ax = single_axes(ax, (side + 1.0, side))
    values = matrix.to_numpy()
    image = ax.imshow(values, cmap="RdBu", vmin=-1, vmax=1, interpolation="nearest")
    ax.figure.colorbar(image, ax=ax, shrink=0.8, label="Correlation")
    ticks = np.arange(0, size, -(-size // _MOST_NAMED))
    words = Words.of(labels)
    names = [literal(words.variable(name)) for name in matrix.columns[ticks]]
    font = 10 if size <= 25 else 7
    ax.set_xticks(ticks, names, rotation=45, ha="right", rotation_mode="anchor", size=font)
    ax.set_yticks(ticks, names, size=font)
    ax.set(xlabel="Variable", ylabel="Variable")
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    if size <= _MOST_WRITTEN:
        for (i, j), value in np.ndenumerate(values):
            color = "white" if abs(value) > 0.6 else "black"
            ax.text(j, i, f"{value:z.2f}", ha="center", va="center", color=color, size=9)
    elif size <= _MOST_NAMED:
        # In greyscale a negative correlation is as dark as a positive one, so it gets a sign.
        rows, columns = np.nonzero(values < -0.05)
        colors = np.where(values[rows, columns] < -0.6, "white", "black")
        ax.scatter(columns, rows, 6000 / size**1.7, colors, marker="_", linewidths=0.8)
    return ax


def against_pearson(table: pd.DataFrame, ax: "Axes | None") -> "Axes":
    """Each estimate against Pearson's r, with the line on which the two agree."""
    ax = single_axes(ax, (5.0, 5.0))
    area = 28 if len(table) < 100 else 10
    for (kind, marker), color in zip(_KINDS.items(), GROUP_COLORS, strict=False):
        rows = table[table["kind"] == kind]
        if len(rows):
            label = kind.capitalize()
            ax.scatter(
                rows["pearson"], rows["estimate"], area, color, marker=marker, label=label, lw=0
            )
    values = table[["estimate", "pearson"]].to_numpy()
    span = min(np.nanmin(values), 0) - 0.05, max(np.nanmax(values), 0) + 0.05
    ax.plot(span, span, color=GUIDE_COLOR, lw=0.8, ls="--", zorder=0, label="Equal")
    ax.set(xlim=span, ylim=span, xlabel="Pearson's r", ylabel="Latent correlation", aspect="equal")
    ax.legend(frameon=False, loc="upper left")
    return ax


class LatentAxis(NamedTuple):
    """One side of a density plot. A continuous variable has no thresholds and no levels."""

    name: str
    cuts: Floats
    levels: Sequence[Hashable]


def cut_density(
    rho: float,
    x: LatentAxis,
    y: LatentAxis,
    counts: Floats | None,
    ax: "Axes | None",
    labels: Any = None,
) -> "Axes":
    """The standard bivariate normal cut by thresholds, with `counts` [x, y] in its cells."""
    ax = single_axes(ax, (5.6, 5.6))
    reach = max(3.3, *(np.abs(side.cuts).max(initial=0) + 0.7 for side in (x, y)))
    _ellipses(ax, rho)
    middles, words = [], Words.of(labels)
    for side, axis, draw, place in (
        (x, ax.xaxis, ax.axvline, ax.secondary_xaxis),
        (y, ax.yaxis, ax.axhline, ax.secondary_yaxis),
    ):
        for cut in side.cuts:
            draw(cut, color="black", lw=0.8 if len(side.cuts) < 12 else 0.3)
        edges = np.array([-reach, *side.cuts, reach])
        middles.append((edges[1:] + edges[:-1]) / 2)
        name = literal(words.variable(side.name))
        axis.set_label_text(f"{name} ({'latent' if side.levels else 'z-score'})")
        if 0 < len(side.levels) <= 12:
            names = [literal(words.level(side.name, level)) for level in side.levels]
            far = place(1.0)
            slant: dict = (
                {"rotation": 40, "ha": "left"} if side is x and max(map(len, names)) > 4 else {}
            )
            far.set_ticks(middles[-1], names, **slant)
            far.tick_params(length=0)
    if counts is not None and max(counts.shape) <= 8:
        for (i, j), count in np.ndenumerate(counts):
            text = "not\nsampled" if np.isnan(count) else f"{count:,.0f}"
            ax.text(middles[0][i], middles[1][j], text, ha="center", va="center", size=8)
    ax.spines[:].set_visible(True)
    ax.set(xlim=(-reach, reach), ylim=(-reach, reach), aspect="equal")
    ax.set_title(f"Latent correlation {rho:.3f}")
    return ax


def _ellipses(ax: "Axes", rho: float) -> None:
    """Contours of the density, which close up to a line at rho = +-1."""
    angle, phase = np.linspace(0, 2 * np.pi, 241), np.arccos(rho) / 2
    for share in _SHARES:
        radius = np.sqrt(-2 * np.log1p(-share))
        x, y = radius * np.cos(angle + phase), radius * np.cos(angle - phase)
        ax.fill(x, y, color=GROUP_COLORS[0], alpha=0.13, lw=0)
        ax.plot(x, y, color=GROUP_COLORS[0], lw=0.5 if abs(rho) < 1 else 2)
