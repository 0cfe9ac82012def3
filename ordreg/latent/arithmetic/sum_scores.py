"""The exact distribution of a sum of ordinal items that measure one normal factor."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError
from ordreg.latent.arithmetic.cells import checked_cuts, number_list
from ordreg.numerics.arrays import Floats
from ordreg.numerics.interval import level_probabilities
from ordreg.numerics.links import LINKS
from ordreg.report.document import Document, Facts, frame_table
from ordreg.report.plots import factors as factor_plots
from ordreg.report.printable import Printable

if TYPE_CHECKING:
    from ordreg.report.plots.canvas import Axes

MAX_SUM = 1000
MAX_LOADING = 0.999
_FACTOR = np.linspace(-10, 10, 2001)  # the trapezoid rule converges fast on a smooth integrand
_MOST_PRINTED = 25


def sum_scores(loadings: Any, thresholds: Any) -> "SumScores":
    """The distribution of the sum of items, each scored 0, 1, 2, ..., that measure one factor.

    Rare symptoms give a J-shaped sum although their factor is normal (Verhulst and Neale 2021).

    Args:
        loadings: The standardised loading of each item, or one for all.
        thresholds: An entry for each item: its threshold, or a list of them.

    Examples:
        >>> found = sum_scores(0.7, [1.0] * 10)
        >>> round(found.skewness, 2), round(found.correlation, 2)
        (1.61, 0.79)
    """
    if isinstance(thresholds, pd.DataFrame):
        thresholds = thresholds.to_numpy()
    if not pd.api.types.is_list_like(thresholds) or not len(thresholds):
        raise OrdregError("thresholds needs an entry for each item, as in [1.0] * 10.")
    cuts = [checked_cuts("thresholds", own) for own in thresholds]
    slopes = number_list("loadings", loadings)
    if len(slopes) not in (1, len(cuts)) or np.abs(slopes).max() > MAX_LOADING:
        raise OrdregError(
            f"loadings must be one number or {len(cuts)}, each between -{MAX_LOADING} and "
            f"{MAX_LOADING}."
        )
    if (top := sum(map(len, cuts))) > MAX_SUM:
        raise OrdregError(f"The sum reaches {top:,}, and the limit is {MAX_SUM:,}.")
    # Lord and Wingersky's (1984) recursion adds one item at a time, at each value of the factor.
    joint = LINKS["probit"].pdf(_FACTOR)[None]
    for own, loading in zip(cuts, np.broadcast_to(slopes, len(cuts)), strict=True):
        standard = (own - loading * _FACTOR[:, None]) / np.sqrt(1 - loading**2)
        before, joint = joint, np.zeros((len(joint) + len(own), len(_FACTOR)))
        for level, chance in enumerate(level_probabilities(LINKS["probit"], standard).T):
            joint[level : level + len(before)] += before * chance
    return SumScores(joint / joint.sum())


@dataclass(frozen=True, repr=False, eq=False)
class SumScores(Printable):
    """The result of `sum_scores`."""

    _joint: Floats  # of each sum, and each value of the factor

    @property
    def table(self) -> pd.DataFrame:
        """Each sum's `share`, and the factor's mean and deviation among those who have it."""
        shares = self._joint.sum(axis=1)
        with np.errstate(invalid="ignore"):
            mean, square = (self._joint @ _FACTOR**power / shares for power in (1, 2))
        columns = {"share": shares, "factor_mean": mean, "factor_sd": np.sqrt(square - mean**2)}
        return pd.DataFrame(columns).rename_axis("sum")

    @property
    def mean(self) -> float:
        """The sum's mean."""
        return float(np.arange(len(self._joint)) @ self._joint.sum(axis=1))

    @property
    def sd(self) -> float:
        """Its standard deviation."""
        return self._moment(2) ** 0.5

    @property
    def skewness(self) -> float:
        """Its skewness. The factor's is zero."""
        return self._moment(3) / self.sd**3

    @property
    def correlation(self) -> float:
        """Its correlation with the factor."""
        return float(np.arange(len(self._joint)) @ self._joint @ _FACTOR) / self.sd

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """The sum's distribution, beside the factor's."""
        return factor_plots.sum_scores(self.table["share"], self.mean, self.sd, ax)

    def _moment(self, power: int) -> float:
        return float((np.arange(len(self._joint)) - self.mean) ** power @ self._joint.sum(axis=1))

    def _document(self) -> Document:
        facts = (
            ("Mean, standard deviation", f"{self.mean:.3f}, {self.sd:.3f}"),
            ("Skewness", f"{self.skewness:.3f}"),
            ("Correlation with the factor", f"{self.correlation:.3f}"),
        )
        table = self.table
        rest = ".table has every sum." if len(table) > _MOST_PRINTED else ""
        return Document("Sum scores", (Facts(facts), frame_table(table.head(_MOST_PRINTED)), rest))
