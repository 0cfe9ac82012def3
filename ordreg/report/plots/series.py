"""A long table of estimates as panels of curves or points, each with its intervals."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Floats
from ordreg.report.estimates import label_columns
from ordreg.report.plots.canvas import (
    DASHES,
    GROUP_COLORS,
    GUIDE_COLOR,
    MARKERS,
    category_ticks,
    evenly,
    level_colors,
    literal,
    panels,
    ratio_axis,
    single_axes,
    ticks_collide,
    wrapped,
)
from ordreg.report.words import RELATIONS, RowWords

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

MAX_PANELS = 36
_MOST_TICKED = 12  # values of a number that each get a tick


class Across(NamedTuple):
    """The x axis.

    Attributes:
        column: The table's column.
        style: `"curve"` has bands, `"joined"` has points on lines, and `"points"` no lines. The
            first two are spaced by value.
        ticks: Words for the values, where their own will not do.
        places: The number at which each value lies, where it is none itself.
    """

    column: str
    style: str
    ticks: Mapping[Any, str] | None = None
    places: Mapping[Any, float] | None = None


@dataclass(frozen=True)
class Chart:
    """Which of a table's label columns go where.

    Attributes:
        series: The columns whose values share a panel.
        panels: The columns whose values get a panel each.
        which: The kind of prediction, which says what a level stands for.
        quantity: The label of the y axis.
        null: Where to draw a line of no effect. At 1, the axis is logarithmic.
        ordered: Whether the levels of the response have an order.
    """

    across: Across
    series: Sequence[str]
    panels: Sequence[str]
    naming: RowWords
    which: str
    quantity: str
    null: float | None = None
    ordered: bool = True

    def event(self, level: str) -> str:
        """`pain >= moderate`, for the words of a level."""
        return f"{self.naming.heading('level')} {RELATIONS[self.which]} {level}"

    def title(self, row: Mapping[str, Any]) -> str:
        """A line each for the contrast, the groups and the level."""
        contrast = {key: row[key] for key in self.naming.subjects if key in row}
        groups = {key: value for key, value in row.items() if key not in (*contrast, "level")}
        # With contrasts across, the x axis names their term.
        lines = ["" if self.has_contrasts_across else self.naming.text(contrast)]
        lines.append(self.naming.text(groups))
        if "level" in row:
            level = self.naming.value("level", row)
            lines.append(self.event(level) if self.which in RELATIONS else level)
        return "\n".join(filter(None, lines))

    @property
    def series_keys(self) -> list[str]:
        """The columns that tell series apart. A contrast means nothing without its term."""
        has_contrasts = "contrast" in self.series and self.naming.subjects
        return ["term", *self.series] if has_contrasts else list(self.series)

    @property
    def has_contrasts_across(self) -> bool:
        return self.across.column in self.naming.subjects

    def legend_entry(self, row: Mapping[str, Any]) -> str:
        if len(self.series) == 1:
            return self.naming.value(self.series[0], row) or self.naming.text(row)
        return self.naming.text(row)


class _Look(NamedTuple):
    color: Any
    dashes: Any
    marker: str
    label: str


def draw_chart(table: pd.DataFrame, chart: Chart, ax: "Axes | None") -> "Axes | Figure":
    """The Axes if there is one panel, and else the Figure."""
    parts = list(_split(table, chart.panels))
    if len(parts) > MAX_PANELS:
        raise OrdregError(
            f"This needs {len(parts):,} panels, and the limit is {MAX_PANELS}. Ask for fewer "
            "terms, groups or levels."
        )
    if len(parts) > 1 and ax is not None:
        raise OrdregError(f"ax= holds one panel, and this needs {len(parts)}. Leave out ax=.")
    if len(parts) == 1:
        size = (6.4, 4.0)
        figure, axes = None, [single_axes(ax, size)]
    else:
        # Effects of different terms have different units, and so their own scales.
        one_unit = not chart.naming.subjects or table["term"].nunique() == 1
        columns = 2 if len(parts) == 4 else 3
        size = (3.7, 3.4) if len(parts) == 2 else (3.1, 2.8)
        figure, axes = panels(len(parts), columns, size, sharey=one_unit)
    looks, handles = _looks(table, chart), dict[str, Any]()
    for panel, (row, part) in zip(axes, parts, strict=True):
        handles |= _draw_panel(panel, part, chart, looks)
        panel.set_title(wrapped(chart.title(row), size[0] - 0.5), fontsize="medium")
    if chart.null == 1:
        for panel in axes:
            panel.set_yscale("log")
            ratio_axis(panel.yaxis)
    if chart.which in RELATIONS and chart.null is None:
        axes[0].set_ylim(0, min(1.0, 1.06 * np.nanmax(table[["estimate", "conf_high"]])))
    if len(handles) > 1:
        title = chart.naming.heading(chart.series[0]) if len(chart.series) == 1 else ""
        beside: dict[str, Any] = {"loc": "center left", "bbox_to_anchor": (1, 0.5)}
        (figure or axes[0]).legend(
            list(handles.values()),
            list(handles),
            title=literal(title),
            frameon=False,
            handlelength=2.8,
            ncols=-(-len(handles) // 12),
            **({"loc": "outside right center"} if figure else beside),
        )
    if figure is None:
        axes[0].set_ylabel(wrapped(chart.quantity, size[1]))
        return axes[0]
    figure.supylabel(
        wrapped(chart.quantity, figure.get_figheight()), fontsize="medium", ma="center"
    )
    return figure


def _split(table: pd.DataFrame, keys: Sequence[str]) -> Iterator[tuple[dict, pd.DataFrame]]:
    """The table's parts in their own order, each with its values of the keys."""
    if not keys:
        yield {}, table
        return
    for values, part in table.groupby(list(keys), sort=False, observed=True):
        yield dict(zip(keys, values, strict=True)), part


def _looks(table: pd.DataFrame, chart: Chart) -> dict[tuple, _Look]:
    """A series looks the same in every panel. Of very many levels, a spread is drawn."""
    rows = [row for row, _ in _split(table, chart.series_keys)]
    are_levels = list(chart.series) == ["level"]
    if are_levels:
        rows = [rows[i] for i in evenly(len(rows))]
    elif len(rows) > MAX_PANELS:
        raise OrdregError(
            f"A panel would hold {len(rows):,} groups, and the limit is {MAX_PANELS}."
        )
    is_graded = (are_levels and chart.ordered) or len(rows) > len(GROUP_COLORS)
    colors = level_colors(len(rows)) if is_graded else GROUP_COLORS
    return {
        tuple(row.values()): _Look(
            colors[i],
            DASHES[i % len(DASHES)],
            MARKERS[(i + i // len(DASHES)) % len(MARKERS)],
            literal(chart.legend_entry(row)),
        )
        for i, row in enumerate(rows)
    }


def _draw_panel(
    ax: "Axes", table: pd.DataFrame, chart: Chart, looks: Mapping[tuple, _Look]
) -> dict[str, Any]:
    """Returns each series' line by its label."""
    across = chart.across
    firsts = table.drop_duplicates(across.column)
    values = firsts[across.column].tolist()
    places, texts = _places(values, across), _tick_texts(firsts, chart)
    style = "points" if len(values) == 1 else across.style
    is_even = across.style == "points"
    if style == "joined" and _has_words(texts) and ticks_collide(ax, places, texts):
        places, is_even = places.argsort().argsort().astype(float), True
    found = ((tuple(row.values()), rows) for row, rows in _split(table, chart.series_keys))
    series = [(looks[key], rows) for key, rows in found if key in looks]
    gap = 1.0 if len(values) == 1 else np.diff(np.sort(places)).min()
    spread = gap * (0.5 if style == "points" else min(0.07 * len(series), 0.5))
    place_of, handles = dict(zip(values, places, strict=True)), {}
    for i, (look, rows) in enumerate(series):
        x = np.array([place_of[value] for value in rows[across.column]])
        if style != "curve":  # side by side, so that intervals do not hide each other
            x = x + spread * ((i + 0.5) / len(series) - 0.5)
        figures = rows[["estimate", "conf_low", "conf_high"]].to_numpy().T
        handles[look.label] = _draw_series(ax, np.sort(x), figures[:, x.argsort()], look, style)
    if chart.null is not None:
        ax.axhline(chart.null, color=GUIDE_COLOR, linewidth=0.8, zorder=0)
    if style == "curve":
        _label_curve_axis(ax, places, chart)
    else:
        _label_points(ax, firsts, dict(zip(places, texts, strict=True)), is_even, chart)
    return handles


def _places(values: Sequence[Any], across: Across) -> Floats:
    if across.style == "points":
        return np.arange(len(values), dtype=float)
    return np.array([(across.places or {}).get(value, value) for value in values], dtype=float)


def _draw_series(ax: "Axes", x: Floats, figures: Floats, look: _Look, style: str) -> Any:
    value, low, high = figures
    line: dict[str, Any] = {"color": look.color, "label": look.label}
    if style == "curve":
        ax.fill_between(x, low, high, color=look.color, alpha=0.2, lw=0)
        return ax.plot(x, value, ls=look.dashes, lw=1.8, **line)[0]
    ax.vlines(x, low, high, color=look.color, lw=1.4)
    dashes, size = look.dashes if style == "joined" else "none", 5 if len(x) <= 20 else 2.5
    return ax.plot(x, value, marker=look.marker, ms=size, ls=dashes, lw=1.4, **line)[0]


def _label_curve_axis(ax: "Axes", places: Floats, chart: Chart) -> None:
    ax.margins(x=0)
    ax.set_xlabel(literal(chart.naming.heading(chart.across.column)))
    if all(end.is_integer() for end in (places.min(), places.max())) and np.ptp(places) > 1:
        ax.locator_params(axis="x", integer=True)


def _tick_texts(firsts: pd.DataFrame, chart: Chart) -> list[str]:
    column, ticks = chart.across.column, chart.across.ticks or {}
    rows = firsts[label_columns(firsts)].to_dict("records")
    texts = [ticks.get(row[column]) or chart.naming.value(column, row) for row in rows]
    return [text or "per unit" for text in texts] if chart.has_contrasts_across else texts


def _has_words(texts: Sequence[str]) -> bool:
    """Whether these are names for occasions, such as `Next day`, which may be spaced evenly."""
    return bool(pd.to_numeric(pd.Series(texts), errors="coerce").isna().any())


def _label_points(
    ax: "Axes", firsts: pd.DataFrame, ticks: Mapping[float, str], is_even: bool, chart: Chart
) -> None:
    """Numbers that are too many or too close for a tick each leave the axis its own ticks."""
    places = np.sort(list(ticks))
    texts, heading = [ticks[x] for x in places], chart.naming.heading(chart.across.column)
    if chart.has_contrasts_across:
        heading = chart.naming.value("term", firsts.iloc[0])
    if is_even:
        category_ticks(ax, texts)
    elif len(texts) <= _MOST_TICKED and not ticks_collide(ax, places, texts):
        ax.set_xticks(places, map(literal, texts))
    ax.set_xlabel(literal(heading))
