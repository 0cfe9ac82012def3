"""Observed shares with their intervals, and the curves of the models that would explain them."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ordreg.numerics.arrays import Floats
from ordreg.report.document import coverage
from ordreg.report.plots.canvas import DASHES, category_ticks, literal, panels, wrapped
from ordreg.report.words import Name

if TYPE_CHECKING:
    from matplotlib.figure import Figure

# A light broad line under a dark dashed one: both show where they coincide, in greyscale too.
_LINES = (
    {"color": "#56B4E9", "lw": 3.0, "ls": "-"},
    {"color": "#A33B00", "lw": 1.4, "ls": DASHES[1]},
)


class AgainstShares(NamedTuple):
    """The arrays but `x` are (panels, bins)."""

    against: str
    x: Floats
    ticks: Sequence[str] | None  # for a factor
    titles: Sequence[Name]  # the response, and a level or a band of them
    observed: Floats
    low: Floats
    high: Floats
    models: Mapping[str, Floats]
    alpha: float


def models_and_shares(view: AgainstShares) -> "Figure":
    """A panel for each level."""
    count = len(view.titles)
    columns = count if count <= 5 else 3 if count in (6, 9) else 4
    size = (max(2.2, 7.0 / columns), 3.4 if count <= 5 else 2.6)
    figure, axes = panels(count, columns, size, sharey=True)
    for j, (ax, title) in enumerate(zip(axes, _titles(view.titles, size[0] - 0.2), strict=True)):
        lines: list[Any] = []
        for (name, fitted), line in zip(view.models.items(), _LINES, strict=False):
            if view.ticks is None and len(view.x) > 1:
                lines += ax.plot(view.x, fitted[j], label=name, **line)
            else:  # a step across each group, since nothing lies between them
                lines.append(ax.hlines(fitted[j], view.x - 0.35, view.x + 0.35, label=name, **line))
        ax.vlines(view.x, view.low[j], view.high[j], color="black", lw=0.8, zorder=3)
        label = f"Observed, with {coverage(view.alpha)} interval"
        points = ax.plot(view.x, view.observed[j], "o", color="black", ms=3.5, label=label)
        ax.set_title(title, fontsize="medium")
        if view.ticks is not None:
            category_ticks(ax, view.ticks)
    highest = np.nanmax([view.high, view.observed, *view.models.values()])
    axes[0].set_ylim(0, min(1.0, 1.05 * highest))
    figure.supxlabel(literal(view.against), fontsize="medium")
    figure.supylabel("Share", fontsize="medium")
    figure.legend(handles=[*points, *lines], loc="outside upper center", ncols=3, frameon=False)
    return figure


def _titles(names: Sequence[Name], inches: float) -> list[str]:
    """All on one line, or else all with the response on a line above the level."""
    titles = [wrapped(str(name), inches) for name in names]
    if any("\n" in title for title in titles):
        return [wrapped(f"{response}:\n{level}", inches) for response, level in names]
    return titles
