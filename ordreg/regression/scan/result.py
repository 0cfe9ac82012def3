"""The result of `ordreg.scan`."""

import math
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from ordreg.core.multiplicity import ADJUSTMENTS, adjusted_p_values
from ordreg.core.result import Result
from ordreg.errors import DataError, OrdregError, check_count, check_fraction, listing
from ordreg.regression.inference.summary import Summary
from ordreg.regression.scan.candidates import Candidates
from ordreg.regression.scan.testing import FLAGS, TESTS, Findings
from ordreg.report.document import Document, Facts, Items, frame_table
from ordreg.report.estimates import estimate_table
from ordreg.report.plots.scan import manhattan, p_value_qq

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_SHOWN = ["estimate", "std_error", "statistic", "p_value", "p_adjusted", "test", "flag"]
_HIGH_INFLATION = 1.1
_COMMON = 0.01  # the least frequency of the rarer allele


class About(NamedTuple):
    """What a summary says of the null model."""

    model: str
    nobs: int
    n_clusters: int | None
    reading: str  # what the sign of an estimate means
    notes: tuple[str, ...]


class ScanTable(pd.DataFrame):
    """A pandas table of estimates with one row for each candidate, in the order given.

    Beside the six usual columns it has `p_adjusted`; `test`, which gave the p-value; `refitted`,
    whether the estimate is from a full fit and not one step from zero; `flag`; and `n_missing`.
    `statistic` is the signed normal deviate of the p-value. A selection of rows keeps the methods.
    Variants from a PLINK file also have `chromosome`, `position`, the `allele` that is counted, the
    `other_allele`, and the counted one's `frequency` in the fitted rows.

    Attributes:
        null: The fit without candidates.
        adjust: The method of `p_adjusted`.
    """

    _metadata: ClassVar[list[str]] = ["null", "adjust", "_about", "_n_tested"]
    null: Result
    _about: About
    _n_tested: int  # in the whole scan, of which this table may be a selection
    adjust: str

    @property
    def _constructor(self) -> Any:
        return ScanTable

    @property
    def inflation(self) -> float:
        """The genomic inflation factor: the median chi-square over its median under the null.

        Where frequencies are known it uses the variants above 1%, if there are any: the median of
        a rarer one's score is far from a normal variable's.
        """
        z = self._common_statistics()
        return float(np.median(z**2) / special.ndtri(0.25) ** 2) if len(z) else math.nan

    def qqplot(self, ax: "Axes | None" = None) -> "Axes":
        """The p-values against those expected if no candidate had an effect."""
        return p_value_qq(self._minus_log_p(), self.inflation, ax)

    def manhattan(self, ax: "Axes | None" = None, alpha: float = 0.05) -> "Axes":
        """The p-values along the genome, or in the table's order if it has no positions.

        The line is Bonferroni's limit at `alpha` for the whole scan, and the highest peaks past it
        are named. To place other candidates on the genome, add the columns `chromosome` and
        `position`.
        """
        check_fraction("alpha", alpha)
        heights, tested = self._minus_log_p(), self[self["statistic"].notna()]
        n_tests = max(len(tested), getattr(self, "_n_tested", 0))
        if {"chromosome", "position"} <= set(self.columns):
            places = _on_the_genome(tested)
        else:
            places = [""] * len(tested), np.flatnonzero(self["statistic"].notna()) + 1.0
        return manhattan(heights, *places, tested.index, alpha, n_tests, ax)

    def _minus_log_p(self) -> np.ndarray:
        """From the statistic, since the p-value underflows to zero past 38."""
        if not len(z := self._statistics()):
            raise OrdregError("No candidate could be tested, so there is nothing to plot.")
        return -(special.log_ndtr(-np.abs(z)) + np.log(2)) / np.log(10)

    def summary(self, top: int = 10) -> Summary:
        """What was tested and how, with the `top` candidates of smallest p-value."""
        check_count("top", top, 0)
        self._require(_SHOWN)
        if not hasattr(self, "null"):
            raise OrdregError("summary() is for the rows of one scan, not for joined tables.")
        about, tested = self._about, self[self["test"] != TESTS[0]]
        clusters = f", in {about.n_clusters:,} clusters" if about.n_clusters else ""
        facts = (
            ("Null model", about.model),
            ("Observations", f"{about.nobs:,}{clusters}"),
            ("Candidates", f"{len(self):,}"),
            ("Tests", _counts(tested["test"])),
            ("Flagged", _counts(self["flag"][self["flag"] != ""])),
            ("Inflation", f"{self.inflation:.3f}"),
            ("Adjustment", ADJUSTMENTS[self.adjust]),
        )
        best = tested.iloc[np.argsort(-tested["statistic"].abs().to_numpy(), kind="stable")[:top]]
        formats = dict.fromkeys(["p_value", "p_adjusted"], "{:.2g}".format)
        table = frame_table(best[_SHOWN], "Smallest p-values", formats) if len(best) else ""
        notes = Items("Notes", (*self._inflation_notes(), *about.notes))
        return Summary(Document("Scan of candidates", (Facts(facts), table, about.reading, notes)))

    def to_docx(self, path: Any, top: int = 10) -> None:
        """Write `summary(top)` for Word, to a file, a binary stream or a `docx.Document`."""
        self.summary(top).to_docx(path)

    def _inflation_notes(self) -> list[str]:
        # The inflation of m independent null tests has a standard error of 2.33 / sqrt(m).
        by_chance = 1 + 3 * 2.33 / math.sqrt(max(len(self._common_statistics()), 1))
        if not self.inflation > max(_HIGH_INFLATION, by_chance):
            return []
        relatives = "" if self._about.n_clusters else "If rows are relatives, pass cluster=. "
        return [
            f"The inflation is high, at {self.inflation:.2f}: unless many candidates have real "
            f"effects, the p-values are too small. {relatives}If ancestry or batch differs among "
            "the rows, add covariates for it, such as the genotypes' principal components."
        ]

    def _common_statistics(self) -> np.ndarray:
        if "frequency" in self.columns:
            common = self[self["frequency"].between(_COMMON, 1 - _COMMON)]._statistics()
            if len(common):
                return common
        return self._statistics()

    def _statistics(self) -> np.ndarray:
        self._require(["statistic"])
        return self["statistic"].dropna().to_numpy()

    def _require(self, columns: list[str]) -> None:
        if lacking := [name for name in columns if name not in self.columns]:
            raise OrdregError(f"This needs the column {lacking[0]!r} of the scan's table.")


def scan_table(
    found: Findings, candidates: Candidates, null: Result, about: About, adjust: str, alpha: float
) -> ScanTable:
    p_values = 2 * special.ndtr(-np.abs(found.statistic))
    table = ScanTable(
        estimate_table(found.estimate, found.std_error, candidates.names, alpha).assign(
            statistic=found.statistic,
            p_value=p_values,
            p_adjusted=adjusted_p_values(p_values, adjust),
            test=pd.Categorical.from_codes(found.test, TESTS),
            refitted=found.refitted,
            flag=pd.Categorical.from_codes(found.flag, FLAGS),
            n_missing=np.rint(found.n_missing).astype(np.int64),
        )
    )
    if candidates.variants is not None:
        for name, values in candidates.variants.assign(frequency=found.mean / 2).items():
            table[name] = values.to_numpy()
    table.null, table.adjust, table._about = null, adjust, about
    table._n_tested = int(np.count_nonzero(~np.isnan(p_values)))
    return table


def _on_the_genome(table: pd.DataFrame) -> tuple[list[str], np.ndarray]:
    """Each row's chromosome, of which `chr2` and 2.0 are both "2", and its position."""
    positions = pd.to_numeric(table["position"], errors="coerce")
    if len(lacking := table.index[table["chromosome"].isna() | positions.isna()]):
        raise DataError(
            f"The candidates {listing(lacking, 3)} lack a chromosome, or a number for their "
            "position. Fill those in, or plot the other rows."
        )
    chromosomes = table["chromosome"].astype(str).str.replace(r"^[Cc]hr|\.0$", "", regex=True)
    return chromosomes.tolist(), positions.to_numpy(float)


def _counts(labels: pd.Series) -> str:
    counts = labels.value_counts(sort=False)
    return ", ".join(f"{count:,} {label}" for label, count in counts.items() if count) or "none"
