"""What every plot shares: axes, colours and literal text. matplotlib loads on first use."""

import textwrap
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.report.words import Name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure

# Okabe and Ito's palette, whose colours stay apart under the common colour-vision deficiencies.
GROUP_COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
GUIDE_COLOR = "#767676"
MOST_PANELS = 12
# What tells series apart in greyscale.
MARKERS = "osD^vPX"
DASHES: tuple[Any, ...] = (
    "-",
    (0, (5, 1.5)),
    (0, (5, 1.2, 1, 1.2)),
    (0, (1.2, 1.2)),
    (0, (9, 2)),
    (0, (4, 1.2, 1, 1.2, 1, 1.2)),
    (0, (2.5, 2.5)),
)
_CHARACTERS_AN_INCH = 12
_ROW_LABEL = 3.0  # inches, past which it wraps


def level_colors(count: int) -> list[Any]:
    """Colours for ordered levels, from dark to light, so that the order survives greyscale."""
    from matplotlib import colormaps

    return list(colormaps["viridis"](np.linspace(0.0, 0.8, count)))


def literal(text: object) -> str:
    """A user's label, made safe from matplotlib's math mode."""
    return str(text).replace("$", r"\$")


def wrapped(text: str, inches: float) -> str:
    """A user's label in lines of about this length, and made `literal`."""
    width = round(_CHARACTERS_AN_INCH * inches)
    lines = (textwrap.fill(line, width, break_long_words=False) for line in text.split("\n"))
    return literal("\n".join(lines))


def evenly(count: int, most: int = MOST_PANELS) -> Ints:
    """All of `count` positions, or `most` of them spread from the first to the last."""
    return np.rint(np.linspace(0, count - 1, min(count, most))).astype(np.intp)


def category_ticks(ax: "Axes", labels: Sequence[str]) -> None:
    """Label the places 0, 1, ... of the x axis: slanted if the labels are long, some if many."""
    shown = evenly(len(labels), 25)
    widest = max(len(line) for i in shown for line in labels[i].split("\n"))
    inches = ax.get_window_extent().width / ax.figure.dpi
    long = len(shown) * (1 + widest) > _CHARACTERS_AN_INCH * inches
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"}
    ax.set_xticks(shown, [literal(labels[i]) for i in shown], **(slant if long else {}))
    ax.set_xlim(-0.5, len(labels) - 0.5)


def ticks_collide(ax: "Axes", places: Floats, labels: Sequence[str]) -> bool:
    """Whether labels at these places of the x axis would run into each other."""
    if len(places) < 2:
        return False
    order = np.argsort(places)
    inches = ax.get_window_extent().width / ax.figure.dpi
    gaps = np.diff(places[order]) / np.ptp(places) * inches * _CHARACTERS_AN_INCH
    lengths = np.array([len(labels[i]) for i in order])
    return bool((gaps < (lengths[1:] + lengths[:-1]) / 2).any())


def ratio_axis(axis: "Axis") -> None:
    """Ticks as plain numbers on a logarithmic axis, which has been drawn on."""
    from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator, StrMethodFormatter

    decades = np.ptp(np.log10(axis.get_view_interval()))
    if decades < 0.9:
        axis.set_major_locator(MaxNLocator(7, steps=[1, 2, 2.5, 5, 10]))
    elif decades < 2.5:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5)))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(StrMethodFormatter("{x:g}"))


def row_places(names: Sequence[Name]) -> tuple[Floats, dict[float, str]]:
    """Where rows go down the y axis, and the headings that get a line above their entries."""
    places: list[float] = []
    headings: dict[float, str] = {}
    y, heading = 0.0, None
    for name in names:
        if name.heading != heading:
            if places and (name.entry or headings):
                y += 0.3
            if name.entry:
                headings[y] = name.heading
                y += 0.9
        places.append(round(y, 1))
        heading, y = name.heading, y + 1
    return np.array(places), headings


def label_rows(ax: "Axes", names: Sequence[Name], y: Floats, headings: dict[float, str]) -> None:
    """Label the y axis from the top down. Beside entries, what is not one is in bold."""
    texts = [*(name.entry or name.heading for name in names), *headings.values()]
    is_bold = [*(bool(headings) and not name.entry for name in names), *[True] * len(headings)]
    ax.set_yticks(
        [*y, *headings],
        [wrapped(text, _ROW_LABEL) for text in texts],
        size="medium" if len(texts) <= 30 else "small",
    )
    for label, bold in zip(ax.get_yticklabels(), is_bold, strict=True):
        label.set_fontweight("bold" if bold else "normal")
    ax.tick_params(axis="y", length=0)
    ax.set_ylim(y[-1] + 0.6, -0.6)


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
