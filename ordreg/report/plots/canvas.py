"""What every plot shares: axes, colours and literal text. matplotlib loads on first use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ordreg.numerics.arrays import Ints

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

# Okabe and Ito's palette, whose colours stay apart under the common colour-vision deficiencies.
GROUP_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GUIDE_COLOR = "#767676"
MOST_PANELS = 12


def level_colors(count: int) -> list[Any]:
    """Colours for ordered levels, from dark to light, so that the order survives greyscale."""
    from matplotlib import colormaps

    return list(colormaps["viridis"](np.linspace(0.0, 0.8, count)))


def literal(text: object) -> str:
    """A user's label, made safe from matplotlib's math mode."""
    return str(text).replace("$", r"\$")


def evenly(count: int, most: int = MOST_PANELS) -> Ints:
    """All of `count` positions, or `most` of them spread from the first to the last."""
    return np.rint(np.linspace(0, count - 1, min(count, most))).astype(np.intp)


def category_ticks(ax: "Axes", labels: Sequence[str]) -> None:
    """Label the places 0, 1, ... of the x axis: slanted if the labels are long, some if many."""
    shown = evenly(len(labels), 25)
    widest = max(len(line) for i in shown for line in labels[i].split("\n"))
    inches = ax.get_window_extent().width / ax.figure.dpi
    long = len(shown) * (1 + widest) > 12 * inches  # about twelve characters fit in an inch
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(shown, [literal(labels[i]) for i in shown], **(slant if long else {}))
    ax.set_xlim(-0.5, len(labels) - 0.5)


def single_axes(ax: "Axes | None", size: tuple[float, float] = (6.0, 4.0)) -> "Axes":
    """The caller's axes, or new ones."""
    return ax if ax is not None else panels(1, size=size)[1][0]


def panels(
    count: int, columns: int = 3, size: tuple[float, float] = (3.2, 2.6), **shared: Any
) -> "tuple[Figure, list[Axes]]":
    """A new figure with `count` panels of the given size in inches."""
    from matplotlib import pyplot

    columns = min(count, columns)
    rows = -(-count // columns)
    figure, grid = pyplot.subplots(
        rows,
        columns,
        figsize=(size[0] * columns, size[1] * rows),
        squeeze=False,
        **shared,
    )
    figure.set_layout_engine("constrained", wspace=0.06)  # so that neighbours' end ticks stay apart
    for ax in grid.flat[count:]:
        ax.remove()
    for ax in grid.flat[:count]:
        ax.spines[["top", "right"]].set_visible(False)
    return figure, list(grid.flat[:count])
