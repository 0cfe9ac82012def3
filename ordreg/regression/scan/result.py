"""The result of `ordreg.scan`."""

import math
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import pandas as pd
from scipy import special

from ordreg.core.multiplicity import ADJUSTMENTS, adjusted_p_values
from ordreg.errors import OrdregError, check_count
from ordreg.regression.inference.summary import Summary
from ordreg.regression.results.ordinal import OrdinalFit
from ordreg.regression.scan.testing import FLAGS, TESTS, Findings
from ordreg.report.document import Document, Facts, Items, frame_table
from ordreg.report.estimates import estimate_table
from ordreg.report.plots.scan import p_value_qq

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = ["estimate", "std_error", "statistic", "p_value", "p_adjusted", "test", "flag"]


class ScanTable(pd.DataFrame):
    """A pandas table of estimates with one row for each candidate, in the order given.

    Beside the six usual columns it has `p_adjusted`; `test`, which gave the p-value; `refitted`,
    whether the estimate is from a full fit and not one step from zero; `flag`; and `n_missing`.
    `statistic` is the signed normal deviate of the p-value. A selection of rows keeps the methods.

    Attributes:
        null: The fit without candidates.
        adjust: The method of `p_adjusted`.
    """

    _metadata: ClassVar[list[str]] = ["null", "adjust"]
    null: OrdinalFit
    adjust: str

    @property
    def _constructor(self) -> Any:
        return ScanTable

    @property
    def inflation(self) -> float:
        """The genomic inflation factor: the median chi-square over its median under the null."""
        z = self._statistics()
        return float(np.median(z**2) / special.ndtri(0.25) ** 2) if len(z) else math.nan

    def qqplot(self, ax: "Axes | None" = None) -> "Axes":
        """The p-values against those expected if no candidate had an effect."""
        if not len(z := self._statistics()):
            raise OrdregError("No candidate could be tested, so there is nothing to plot.")
        # From the statistic, since the p-value underflows to zero past 38.
        return p_value_qq(
            -(special.log_ndtr(-np.abs(z)) + np.log(2)) / np.log(10), self.inflation, ax
        )

    def summary(self, top: int = 10) -> Summary:
        """What was tested and how, with the `top` candidates of smallest p-value."""
        check_count("top", top, 0)
        self._require(_SHOWN)
        if not hasattr(self, "null"):
            raise OrdregError("summary() is for the rows of one scan, not for joined tables.")
        estimate, tested = self.null._estimate, self[self["test"] != TESTS[0]]
        facts = (
            ("Null model", f"{self.null.model.formula} ({estimate.variant})"),
            ("Observations", f"{self.null.nobs:,}"),
            ("Candidates", f"{len(self):,}"),
            ("Tests", _counts(tested["test"])),
            ("Flagged", _counts(self["flag"][self["flag"] != ""])),
            ("Inflation", f"{self.inflation:.3f}"),
            ("Adjustment", ADJUSTMENTS[self.adjust]),
        )
        best = tested.iloc[np.argsort(-tested["statistic"].abs().to_numpy(), kind="stable")[:top]]
        formats = dict.fromkeys(["p_value", "p_adjusted"], "{:.2g}".format)
        table = frame_table(best[_SHOWN], "Smallest p-values", formats) if len(best) else ""
        level = estimate.description.level_names[-1]
        reading = f"A positive estimate moves {estimate.description.response} up, toward {level}."
        blocks = (Facts(facts), table, reading, Items("Notes", estimate.notes))
        return Summary(Document("Scan of candidates", blocks))

    def _statistics(self) -> np.ndarray:
        self._require(["statistic"])
        return self["statistic"].dropna().to_numpy()

    def _require(self, columns: list[str]) -> None:
        if lacking := [name for name in columns if name not in self.columns]:
            raise OrdregError(f"This needs the column {lacking[0]!r} of the scan's table.")


def scan_table(
    found: Findings, names: pd.Index, null: OrdinalFit, adjust: str, alpha: float
) -> ScanTable:
    p_values = 2 * special.ndtr(-np.abs(found.statistic))
    table = ScanTable(
        estimate_table(found.estimate, found.std_error, names, alpha).assign(
            statistic=found.statistic,
            p_value=p_values,
            p_adjusted=adjusted_p_values(p_values, adjust),
            test=pd.Categorical.from_codes(found.test, TESTS),
            refitted=found.refitted,
            flag=pd.Categorical.from_codes(found.flag, FLAGS),
            n_missing=np.rint(found.n_missing).astype(np.int64),
        )
    )
    table.null, table.adjust = null, adjust
    return table


def _counts(labels: pd.Series) -> str:
    counts = labels.value_counts(sort=False)
    return ", ".join(f"{count:,} {label}" for label, count in counts.items() if count) or "none"
