"""Many p-values, as a QQ plot and as a Manhattan plot."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ordreg.numerics.arrays import Floats
from ordreg.report.plots.canvas import GROUP_COLORS, GUIDE_COLOR, literal, single_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 4000
_MOST_NAMED = 8
_RESOLUTION = 2000  # points that are closer than this share of an axis look like one
_SHADES = ("#0B4F7C", "#7FB8DE")  # dark and light, so that chromosomes alternate in greyscale too


def p_value_qq(minus_log_p: Floats, inflation: float, ax: "Axes | None") -> "Axes":
    """Observed against expected -log10 p, in the pointwise 95% band of independent null tests."""
    ax, count = single_axes(ax, (5.0, 4.6)), len(minus_log_p)
    # The small p-values are all drawn; the others overlap, and a share of them looks the same.
    rank = np.unique(np.geomspace(1, count, _MOST_POINTS).round().astype(int))
    rank = np.arange(1, count + 1) if count <= _MOST_POINTS else rank
    expected, low, high = (
        -np.log10(special.betaincinv(rank, count + 1 - rank, q)) for q in (0.5, 0.975, 0.025)
    )
    ax.fill_between(expected, low, high, color=GUIDE_COLOR, alpha=0.2, lw=0, label="95% band")
    ax.plot(expected[[0, -1]], expected[[0, -1]], color=GUIDE_COLOR, lw=0.8, label="No association")
    label = f"{count:,} candidates, inflation {inflation:.2f}"
    ax.scatter(
        expected, np.sort(minus_log_p)[-rank], 10, GROUP_COLORS[0], lw=0, label=label, zorder=3
    )
    ax.set(xlabel="Expected $-\\log_{10} p$", ylabel="Observed $-\\log_{10} p$")
    ax.set(xlim=(0, None), ylim=(0, None))
    ax.legend(frameon=False, loc="upper left")
    return ax


def manhattan(
    minus_log_p: Floats,
    chromosomes: Sequence[str],
    positions: Floats,
    names: Sequence[object],
    alpha: float,
    n_tests: int,
    ax: "Axes | None",
) -> "Axes":
    """-log10 p by position, with the chromosomes side by side, numbered ones first."""
    ax = single_axes(ax, (9.0, 3.4))
    labels = sorted(set(chromosomes), key=lambda text: (not text.isdigit(), text.zfill(3)))
    number = {label: i for i, label in enumerate(labels)}
    which = np.array([number[label] for label in chromosomes])
    starts, ends = np.full(len(labels), np.inf), np.full(len(labels), -np.inf)
    np.minimum.at(starts, which, positions)
    np.maximum.at(ends, which, positions)
    widths = ends - starts + max(0.01 * (ends - starts).sum(), 1)
    origins = widths.cumsum() - widths + starts[0]
    x, limit = positions + (origins - starts)[which], -np.log10(alpha / n_tests)
    top = 1.15 * max(limit, minus_log_p.max())
    cells = np.rint(_RESOLUTION * np.array([(x - x.min()) / widths.sum(), minus_log_p / top / 4]))
    shown = np.unique(cells[0] * _RESOLUTION + cells[1], return_index=True)[1]
    shown = np.union1d(shown, np.flatnonzero(minus_log_p >= limit))
    colors = np.array(_SHADES)[which[shown] % 2]
    ax.scatter(x[shown], minus_log_p[shown], 8, colors, lw=0, rasterized=len(shown) > _MOST_POINTS)
    ax.axhline(limit, color=GUIDE_COLOR, lw=0.8, ls="--", label=f"Bonferroni, {100 * alpha:g}%")
    for peak in _peaks(x / widths.sum(), minus_log_p, limit):
        place = (x[peak], minus_log_p[peak])
        text = literal(names[peak])
        ax.annotate(text, place, (0, 4), textcoords="offset points", ha="center", fontsize="small")
    xlabel = "Candidate" if labels == [""] else f"Position on chromosome {literal(labels[0])}"
    if len(labels) > 1:
        xlabel = "Chromosome"
        roomy = np.flatnonzero((widths > 0.025 * widths.sum()) | (np.arange(len(labels)) % 2 == 0))
        middles = origins + (ends - starts) / 2
        ax.set_xticks(middles[roomy], [literal(labels[i]) for i in roomy], fontsize="small")
    ax.set(xlabel=xlabel, ylabel="$-\\log_{10} p$", ylim=(0, top))
    ax.margins(x=0.01)
    ax.legend(frameon=False, loc="lower right", bbox_to_anchor=(1, 1), borderaxespad=0)
    return ax


def _peaks(x: Floats, heights: Floats, limit: float) -> list[int]:
    """The highest points past the limit, each far enough from a higher one for its name to fit."""
    left, peaks = np.flatnonzero(heights >= limit), list[int]()
    while len(left) and len(peaks) < _MOST_NAMED:
        peaks.append(left[heights[left].argmax()])
        left = left[np.abs(x[left] - x[peaks[-1]]) > 0.08]
    return peaks
