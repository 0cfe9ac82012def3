"""The QQ plot of many p-values."""

from typing import TYPE_CHECKING

import numpy as np
from scipy import special

from ordreg.numerics.arrays import Floats
from ordreg.report.plots.canvas import GROUP_COLORS, GUIDE_COLOR, single_axes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 4000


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
