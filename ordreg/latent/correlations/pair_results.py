"""The results of `polychoric` and `polyserial`."""

import math
from abc import abstractmethod
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ordreg.core.parameters import ParameterTable
from ordreg.core.result import Result
from ordreg.core.roles import CORRELATIONS, THRESHOLDS
from ordreg.errors import OrdregError, check_choice, check_fraction
from ordreg.latent.boundary import boundary_drop, one_sided
from ordreg.latent.correlations.matrix_result import level_scores, pearson_matrix
from ordreg.latent.correlations.normality import normality_test
from ordreg.latent.correlations.one_correlation import PairFit
from ordreg.latent.correlations.polychoric import TableModel, sampled_probabilities
from ordreg.latent.correlations.product_moments import table_pearson
from ordreg.latent.design_errors import variance_of_some
from ordreg.latent.items import ItemData
from ordreg.latent.tables import CountTable, threshold_labels
from ordreg.latent.wording import NO_INTERVAL, design_facts, invalid, level_order, likelihood_fact
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.covariance import DenseCovariance
from ordreg.report.document import Document, Facts, Items
from ordreg.report.estimates import critical_value
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.plots.correlations import LatentAxis, cut_density

if TYPE_CHECKING:
    from ordreg.report.plots.canvas import Axes

METHODS = {"ml": "full maximum likelihood", "two-step": "two-step"}


class Limits(NamedTuple):
    """The ends of a confidence interval."""

    conf_low: float
    conf_high: float


@dataclass(frozen=True, repr=False, eq=False)
class LatentCorrelation(Result):
    """What the polychoric and the polyserial correlation share.

    `params` has `rho`, and then the thresholds that were estimated.

    Attributes:
        method: `"ml"` or `"two-step"`.
        nobs: The number of pairs with both values.
        notes: What was left out or counted in.
    """

    method: str
    nobs: float
    notes: tuple[str, ...]
    _fit: PairFit
    _alpha: float = field(default=0.05, kw_only=True)
    _subpop: str = field(default="", kw_only=True)
    _lacks = dict.fromkeys(("aic", "bic"), "a correlation has no rival models to choose among.")

    @property
    def rho(self) -> float:
        """The latent correlation."""
        return self._fit.rho

    @property
    def se(self) -> float:
        """Its standard error, which allows for the estimated thresholds; NaN at a boundary."""
        return math.sqrt(self._fit.covariance[0, 0])

    @property
    def boundary(self) -> bool:
        """Whether the estimate is +1 or -1."""
        return abs(self.rho) == 1

    @property
    def llf(self) -> float:
        """The log-likelihood at the estimates. Sampling weights are scaled to a mean of 1."""
        return self._fit.llf

    @property
    def df_design(self) -> float:
        """The design's degrees of freedom, for t and F tests. Infinite without a design."""
        return self._fit.variance.df

    @cached_property
    def _parameters(self) -> ParameterTable:
        fit, labels = self._fit, self._labels()
        size = len(labels)
        return ParameterTable(
            labels,
            np.concatenate([[fit.rho], fit.cuts_x, fit.cuts_y])[:size],
            DenseCovariance.from_matrix(fit.covariance[:size, :size]),
            {CORRELATIONS: 1, THRESHOLDS: size - 1},
            variance=variance_of_some(fit.variance, slice(size)),
            own_limits=None if fit.variance.is_design_based else self._boundary_limits,
        )

    def _boundary_limits(self, positions: Ints, alpha: float) -> Floats:
        inner = self._fit.limit(-int(np.sign(self.rho)), boundary_drop(alpha))
        return one_sided(np.array([self.rho]), np.array([inner]))

    def conf_int(self, alpha: float = 0.05, method: str = "wald") -> Limits:
        """An interval for rho inside (-1, 1); at a boundary, a one-sided one that reaches it.

        Args:
            alpha: One minus the coverage.
            method: `"wald"` on Fisher's z, or `"profile"` likelihood for a full ML fit.
        """
        check_choice("method", method, ("wald", "profile"))
        if method == "profile" and self._fit.variance.is_design_based:
            raise OrdregError(
                f'{invalid("a profile interval", self._fit.variance.reason)} Use method="wald".'
            )
        if method == "wald" or self.boundary:
            row = self._parameters.rows(CORRELATIONS, alpha).iloc[0]
            return Limits(float(row["conf_low"]), float(row["conf_high"]))
        if self.method != "ml":
            raise OrdregError('A profile interval needs a fit with method="ml".')
        drop = critical_value(alpha) ** 2 / 2
        return Limits(self._fit.limit(-1, drop), self._fit.limit(1, drop))

    def summary(self, alpha: float = 0.05) -> Self:
        """The printed page, with intervals of coverage 1 - alpha."""
        check_fraction("alpha", alpha)
        return replace(self, _alpha=alpha)

    def plot(self, ax: "Axes | None" = None, *, labels: Any = None) -> "Axes":
        """The fitted bivariate normal density, cut by the thresholds."""
        return cut_density(self.rho, *self._sides(), self._counts(), ax, labels)

    @abstractmethod
    def _sides(self) -> tuple[LatentAxis, LatentAxis]: ...

    @abstractmethod
    def _description(self) -> tuple[str, list[tuple[str, str]]]:
        """The kind of correlation, and its own facts."""

    def _counts(self) -> Floats | None:
        return None

    def _labels(self) -> list[str]:
        cuts = [f"{s.name}: {cut}" for s in self._sides() for cut in threshold_labels(s.levels)]
        return ["rho", *cuts]

    def _document(self) -> Document:
        (kind, own), (x, y) = self._description(), self._sides()
        facts = [("Method", METHODS[self.method]), ("Pairs", f"{self.nobs:,.10g}")]
        facts += [(s.name, level_order(tuple(s.levels)) or "continuous") for s in (x, y)]
        facts += design_facts(self._fit.variance, self._subpop)
        facts += [likelihood_fact(self._fit.variance, self.llf), *own]
        rows, shortened = self._parameters.printed(self._alpha)
        notes = (*self.notes, *shortened)
        if self.boundary:
            rest = ", and its interval is one-sided."
            if self._fit.variance.is_design_based:
                rest = f". {NO_INTERVAL}"
            notes += (
                f"The estimate is at the boundary of {self.rho:+.0f}, where the likelihood is "
                f"highest. It has no standard error{rest}",
            )
        title = f"{kind} correlation of {x.name} and {y.name}"
        scale = "" if self.boundary else "The test and interval of rho are formed on atanh(rho)."
        return Document(title, (Facts(tuple(facts)), rows, scale, Items("Notes", notes)))


@dataclass(frozen=True, repr=False, eq=False)
class Polychoric(LatentCorrelation):
    """The latent correlation of two ordinal variables."""

    _table: CountTable
    _model: TableModel

    @property
    def thresholds(self) -> tuple[pd.Series, pd.Series]:
        """Those of the first variable (the rows) and of the second, as normal scores."""
        x, y = map(_threshold_series, self._sides())
        return x, y

    @property
    def observed(self) -> pd.DataFrame:
        """The counts of complete pairs; weighted, if there are sampling weights."""
        return self._table.frame(self._table.counts)

    @property
    def expected(self) -> pd.DataFrame:
        """The counts that the model expects; NaN where a cell could not have been sampled."""
        return self._table.frame(self._probabilities * self._table.total)

    @cached_property
    def gof(self) -> HypothesisTest:
        """The likelihood-ratio test of bivariate normality against the saturated table."""
        return normality_test(self._model, self._fit, self._probabilities, self.method)

    @property
    def pearson(self) -> float:
        """Pearson's r in the sample. Levels that are not numbers are scored 1, 2, 3, ..."""
        counts = np.nan_to_num(self._table.counts)
        i, j = np.nonzero(counts)
        if np.ptp(i) == 0 or np.ptp(j) == 0:
            return math.nan
        scores = map(level_scores, (self._table.rows, self._table.columns))
        return float(table_pearson(counts[None], *scores)[0])

    @cached_property
    def _probabilities(self) -> Floats:
        fit = self._fit
        return sampled_probabilities(self._table.counts, fit.rho, fit.cuts_x, fit.cuts_y)

    def _sides(self) -> tuple[LatentAxis, LatentAxis]:
        table, fit = self._table, self._fit
        return (
            LatentAxis(table.names[0], fit.cuts_x, table.rows),
            LatentAxis(table.names[1], fit.cuts_y, table.columns),
        )

    def _counts(self) -> Floats:
        return self._table.counts

    def _labels(self) -> list[str]:
        if self._model.fixed:
            return ["rho"]
        shared = self._model.equal
        return ["rho", *threshold_labels(self._table.rows)] if shared else super()._labels()

    def _description(self) -> tuple[str, list[tuple[str, str]]]:
        facts = []
        if self._model.fixed:
            x, y = (", ".join(f"{cut:.3f}" for cut in cuts) for cuts in self._model.fixed)
            facts.append(("Thresholds", f"fixed at {x}" + ("" if x == y else f" and at {y}")))
        elif self._model.equal:
            facts.append(("Thresholds", "equal for the two variables"))
        if not self._table.ascertained and not math.isnan(self.pearson):
            facts.append(("Pearson's r", f"{self.pearson:.3f}"))
        gof = self.gof
        outcome = f"{gof.outcome}. {gof.note}" if gof.note else gof.outcome
        facts.append(("Normality", outcome if gof.df else "no test, with 0 df"))
        return "Tetrachoric" if self._table.counts.shape == (2, 2) else "Polychoric", facts


@dataclass(frozen=True, repr=False, eq=False)
class Polyserial(LatentCorrelation):
    """The correlation of a continuous variable with the latent value of an ordinal one.

    Its `llf` is that of both variables, so it includes the continuous one's normal density.
    """

    _items: ItemData

    @property
    def thresholds(self) -> pd.Series:
        """Those of the ordinal variable, as normal scores."""
        return _threshold_series(self._sides()[1])

    @cached_property
    def pearson(self) -> float:
        """Pearson's r in the sample. Levels that are not numbers are scored 1, 2, 3, ..."""
        return float(pearson_matrix(self._items)[0, 1])

    def _sides(self) -> tuple[LatentAxis, LatentAxis]:
        x, y = self._items.columns
        return LatentAxis(x.name, np.empty(0), ()), LatentAxis(y.name, self._fit.cuts_y, y.labels)

    def _description(self) -> tuple[str, list[tuple[str, str]]]:
        kind = "Biserial" if len(self._fit.cuts_y) == 1 else "Polyserial"
        return kind, [("Pearson's r", f"{self.pearson:.3f}")]


def _threshold_series(side: LatentAxis) -> pd.Series:
    return pd.Series(side.cuts, threshold_labels(side.levels), name=side.name, copy=True)
