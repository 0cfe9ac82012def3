"""Pictures of a fit and of its checks: coefficients, calibration, residuals and a rival."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.numerics.arrays import Floats
from ordreg.report.document import coverage
from ordreg.report.plots.canvas import (
    GROUP_COLORS,
    GUIDE_COLOR,
    MARKERS,
    category_ticks,
    evenly,
    label_rows,
    level_colors,
    literal,
    panels,
    ratio_axis,
    row_places,
    single_axes,
)
from ordreg.report.words import Name, Words

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

_MOST_NAMED = 60
_DISTRIBUTIONS = {"logit": "Logistic", "probit": "Normal", "cauchit": "Cauchy"}
_RESIDUALS = {"probability": "Probability-scale"}


class Binned(NamedTuple):
    """The mean of x and of y in each bin, with an interval for the second."""

    x: Floats
    y: Floats
    low: Floats
    high: Floats


class ResidualView(NamedTuple):
    kind: str
    against: str
    ticks: list[str] | None  # for a factor
    points: tuple[Floats, Floats]
    total: int  # the number of residuals, of which `points` may be some
    trend: Binned | None
    link: str
    quantiles: tuple[Floats, Floats] | None  # expected and observed


def coefficients(table: pd.DataFrame, ratios: bool, alpha: float, ax: "Axes | None") -> "Axes":
    """A forest plot of the rows, which the column `name` names.

    The column `shade` holds a position among ordered levels, or -1. An estimate of NaN marks a
    reference level.
    """
    from matplotlib.colors import to_rgba

    names = list(table["name"])
    count, null = len(table), float(ratios)
    y, headings = row_places(names)
    lines = y[-1] + 1
    ax = single_axes(ax, (6.4, 1.2 + 0.26 * min(lines, 30) + 0.12 * np.clip(lines - 30, 0, 45)))
    palette = np.array([*level_colors(table["shade"].max() + 1), to_rgba(GROUP_COLORS[0])])
    is_reference = table["estimate"].isna().to_numpy()
    rows, places = table[~is_reference], y[~is_reference]
    colors, few = palette[rows["shade"]], count <= _MOST_NAMED
    ax.axvline(null, color=GUIDE_COLOR, lw=0.8, ls="--", zorder=0)
    ax.hlines(places, rows["conf_low"], rows["conf_high"], colors, lw=1.6 if few else 0.5)
    ax.scatter(rows["estimate"], places, 24 if few else 4, colors, zorder=3, lw=0)
    if is_reference.any():
        style: dict[str, Any] = {"mfc": "white", "color": GROUP_COLORS[0], "ms": 5}
        ax.plot(np.full(is_reference.sum(), null), y[is_reference], "o", **style)
    for i in np.flatnonzero(is_reference):
        names[i] = names[i]._replace(entry=f"{names[i].entry} (ref.)")
    if few:
        label_rows(ax, names, y, headings)
    else:
        named = evenly(count, _MOST_NAMED)
        label_rows(ax, [Name(str(names[i])) for i in named], y[named], {})
    ax.set_ylabel("Predictor")
    what = "Odds ratio" if ratios else "Coefficient"
    ax.set_xlabel(f"{what}, with {coverage(alpha)} interval")
    if ratios:
        ax.set_xscale("log")
        ratio_axis(ax.xaxis)
    return ax


def calibration(bins: Mapping[str, Binned], ax: "Axes | None") -> "Axes | Figure":
    """A panel for each event, or all of them in the caller's axes."""
    colors = level_colors(len(bins))
    if ax is not None or len(bins) == 1:
        ax = single_axes(ax, (4.2, 4.2))
        lines = [
            _intervals(ax, binned, colors[i], marker=MARKERS[i % len(MARKERS)])
            for i, binned in enumerate(bins.values())
        ]
        ax.legend(lines, list(map(literal, bins)), frameon=False, loc="upper left")
        _diagonal(ax, np.concatenate([np.ravel(b) for b in bins.values()]))
        ax.set(xlabel="Predicted probability", ylabel="Observed share")
        return ax
    figure, axes = _square_panels(len(bins), "Predicted probability", "Observed share")
    for panel, (title, binned), color in zip(axes, bins.items(), colors, strict=True):
        _intervals(panel, binned, color)
        _diagonal(panel, np.ravel(binned))
        panel.set_title(literal(title), fontsize="medium")
    return figure


def agreement(ordinal: pd.DataFrame, nominal: pd.DataFrame, words: Words) -> "Figure":
    """One model's probabilities against another's, a panel for each level of the response."""
    shown, colors = evenly(ordinal.shape[1]), level_colors(ordinal.shape[1])
    figure, axes = _square_panels(
        len(shown), "Probability under the ordinal model", "Under the multinomial model"
    )
    for ax, level in zip(axes, shown, strict=True):
        pairs = np.column_stack([ordinal.iloc[:, level], nominal.iloc[:, level]])
        pairs = np.unique(pairs.round(9), axis=0)
        _cloud(ax, pairs[:, 0], pairs[:, 1], colors[level])
        _diagonal(ax, pairs.ravel())
        title = words.group({ordinal.columns.name: ordinal.columns[level]})
        ax.set_title(literal(title), fontsize="medium")
    return figure


def residuals(view: ResidualView, ax: "Axes | None") -> "Axes | Figure":
    """Residuals against a variable; beside a quantile plot, if there is one and room for it."""
    if view.quantiles is None or ax is not None:
        return _residuals_against(single_axes(ax), view)
    figure, (left, right) = panels(2, size=(4.2, 3.6))
    _residuals_against(left, view)
    expected, seen = view.quantiles
    right.axline((0, 0), slope=1, color=GUIDE_COLOR, lw=0.8, ls="--")
    right.scatter(expected, seen, 9, GROUP_COLORS[0], lw=0)
    right.set_xlabel(f"{_DISTRIBUTIONS.get(view.link, 'Gumbel')} quantile")
    right.set_ylabel(left.get_ylabel())
    if view.link == "cauchit":
        right.set(xscale="symlog", yscale="symlog")
    return figure


def _residuals_against(ax: "Axes", view: ResidualView) -> "Axes":
    x, y = view.points
    values = np.unique(x)
    if view.ticks is not None or 1 < len(values) <= 12:
        gap = 1.0 if view.ticks is not None else np.diff(values).min()
        x = x + gap * np.random.default_rng(0).uniform(-0.25, 0.25, len(x))
    _cloud(ax, x, y, GROUP_COLORS[0], faint=True)
    ax.axhline(0, color=GUIDE_COLOR, lw=0.8, ls="--")
    if view.trend is None:
        ax.set_yscale("symlog")
    else:
        line = _intervals(ax, view.trend, "black", joined=view.ticks is None)
        label = "Mean, with 95% interval"
        if view.total > len(x):
            label = f"Mean of all {view.total:,} ({len(x):,} drawn)"
        ax.legend(
            [line],
            [label],
            frameon=False,
            fontsize="small",
            loc="lower right",
            bbox_to_anchor=(1, 0.98),
            borderaxespad=0,
        )
    if view.ticks is not None:
        category_ticks(ax, view.ticks)
    kind = _RESIDUALS.get(view.kind, view.kind.capitalize())
    ax.set(xlabel=literal(view.against), ylabel=f"{kind} residual")
    return ax


def _square_panels(count: int, xlabel: str, ylabel: str) -> "tuple[Figure, list[Axes]]":
    figure, axes = panels(count, 2 if count == 4 else 4 if count > 6 else 3, (2.9, 3.1))
    figure.supxlabel(xlabel, fontsize="medium")
    figure.supylabel(ylabel, fontsize="medium")
    return figure, axes


def _cloud(ax: "Axes", x: Floats, y: Floats, color: object, faint: bool = False) -> None:
    size, opacity = (26, 0.9) if len(x) < 60 else (12, 0.6) if len(x) < 500 else (6, 0.4)
    ax.scatter(x, y, size, color=color, alpha=opacity * (0.6 if faint else 1), lw=0)


def _intervals(
    ax: "Axes", binned: Binned, color: object, joined: bool = True, marker: str = "o"
) -> Any:
    ax.vlines(binned.x, binned.low, binned.high, color=color, lw=1.2)
    size, dashes = 4 if len(binned.x) <= 40 else 2, "-" if joined else "none"
    return ax.plot(binned.x, binned.y, marker=marker, ls=dashes, color=color, ms=size, lw=1)[0]


def _diagonal(ax: "Axes", values: Floats) -> None:
    """Equal axes over some probabilities, with the line on which the two agree."""
    margin = max(0.05 * np.ptp(values), 0.005)
    span = max(values.min() - margin, -0.02), min(values.max() + margin, 1.02)
    ax.plot(span, span, color=GUIDE_COLOR, lw=0.8, ls="--", zorder=1)
    ax.set(xlim=span, ylim=span)
    ax.locator_params(nbins=5)
