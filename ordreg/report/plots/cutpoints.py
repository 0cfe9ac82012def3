"""Slopes across cutpoints, against the slope that the ordinal model gives them."""

import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError, check_choice
from ordreg.numerics.arrays import Floats
from ordreg.report.document import coverage, p_clause
from ordreg.report.plots.canvas import (
    GROUP_COLORS,
    GUIDE_COLOR,
    MARKERS,
    MOST_PANELS,
    category_ticks,
    literal,
    panels,
)
from ordreg.report.words import Name

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class CutpointSlopes(NamedTuple):
    table: pd.DataFrame  # long, of the binary fits
    pvalues: Mapping[str, float]  # by term, for those that are parallel
    names: Mapping[str, Name]  # by coefficient
    cutpoints: Sequence[str]
    level_values: Floats | None  # the numbers that the levels stand for, if they do
    alpha: float

    @property
    def is_by_value(self) -> bool:
        """Whether the response is a measurement, whose cutpoints lie where its values do."""
        return self.level_values is not None and len(self.level_values) > MOST_PANELS

    @property
    def places(self) -> Floats:
        if self.level_values is None or not self.is_by_value:
            return np.arange(len(self.cutpoints), dtype=float)
        return (self.level_values[1:] + self.level_values[:-1]) / 2


def plot_cutpoints(
    view: CutpointSlopes, terms: str | Sequence[str] | None, ax: "Axes | None"
) -> "Figure":
    """A panel for each term."""
    chosen = _chosen(list(view.table["term"].unique()), view.pvalues, terms)
    xlabel = "Cutpoint (dashed: the ordinal model)"
    ylabel = f"Slope, with {coverage(view.alpha)} interval"
    if ax is None:
        figure, axes = panels(len(chosen), 2 if len(chosen) == 4 else 3, (3.6, 2.8))
        figure.supylabel(ylabel, fontsize="medium")
        figure.supxlabel(xlabel, fontsize="medium")
    elif len(chosen) == 1:
        figure, axes = cast("Figure", ax.figure), [ax]
        ax.set(xlabel=xlabel, ylabel=ylabel)
    else:
        raise OrdregError(f"ax= holds one panel. Name one term, as in terms={chosen[0]!r}.")
    for panel, term in zip(axes, chosen, strict=True):
        rows = view.table[view.table["term"] == term]
        _draw_term(panel, rows, view)
        name, pvalue = view.names[rows["coefficient"].iloc[0]], view.pvalues.get(term)
        verdict = "non-parallel"
        if pvalue is not None:
            verdict = "no test" if math.isnan(pvalue) else p_clause(pvalue)
        title = name if rows["coefficient"].nunique() == 1 else name.heading
        panel.set_title(f"{literal(title)} ({verdict})", fontsize="medium")
    return figure


def _chosen(
    every: list[str], pvalues: Mapping[str, float], terms: str | Sequence[str] | None
) -> list[str]:
    if terms is None:
        ranked = sorted(every, key=lambda term: np.nan_to_num(pvalues.get(term, 1.0), nan=1.0))
        return [term for term in every if term in ranked[:MOST_PANELS]]
    chosen = list(terms) if isinstance(terms, list | tuple) and terms else [str(terms)]
    for term in chosen:
        check_choice("term", term, every)
    return chosen


def _draw_term(ax: "Axes", table: pd.DataFrame, view: CutpointSlopes) -> None:
    """Of a wide factor, only the columns that stray furthest from their common slope."""
    strays = ((table["estimate"] - table["ordinal"]) / table["std_error"]) ** 2
    totals = strays.groupby(table["coefficient"], sort=False).sum()
    shown = totals.index[totals.index.isin(totals.nlargest(len(MARKERS) - 1).index)]
    places, handles = view.places, []
    gap = np.median(np.diff(places)) if len(places) > 1 else 1.0
    for i, coefficient in enumerate(shown):
        own, color = table[table["coefficient"] == coefficient], GROUP_COLORS[i]
        at = places + gap * (i - (len(shown) - 1) / 2) * min(0.12, 0.5 / len(shown))
        common: dict[str, Any] = {"color": color, "ls": "--", "lw": 1, "mfc": "white", "ms": 4}
        ax.plot(at, own["ordinal"], marker=MARKERS[i] if len(shown) > 1 else "", **common)
        ax.vlines(at, own["conf_low"], own["conf_high"], color=color, linewidth=1.3)
        label = literal(view.names[coefficient].entry or view.names[coefficient])
        handles += ax.plot(at, own["estimate"], MARKERS[i], color=color, ms=5, label=label)
        for place in at[own["estimate"].isna().to_numpy()]:
            ax.text(
                place,
                0.03,
                "no estimate",
                color=color,
                fontsize="x-small",
                rotation=90,
                ha="center",
                va="bottom",
                transform=ax.get_xaxis_transform(),
            )
    ax.axhline(0, color=GUIDE_COLOR, linewidth=0.6, zorder=0)
    if not view.is_by_value:
        # A long name goes on two lines, which take less room than a slant.
        category_ticks(ax, [x.replace(" | ", " |\n") if len(x) > 11 else x for x in view.cutpoints])
    if len(shown) > 1:
        title = f"{len(shown)} least parallel of {len(totals)}" if len(totals) > len(shown) else ""
        # Left to find its own entries, a legend skips labels that begin with an underscore.
        ax.legend(
            handles,
            [str(one.get_label()) for one in handles],
            title=title or None,
            fontsize="x-small",
            title_fontsize="x-small",
            frameon=False,
            loc="upper left",
            bbox_to_anchor=(1, 1),
            handletextpad=0,
            borderaxespad=0,
        )
