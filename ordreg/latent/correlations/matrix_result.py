"""The result of `correlations`, by whichever method."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordreg.core.parameters import ParameterTable
from ordreg.core.result import Result
from ordreg.core.roles import CORRELATIONS
from ordreg.data.scores import Scores
from ordreg.errors import check_choice, check_fraction, listing, plural
from ordreg.latent.boundary import boundary_drop, one_sided
from ordreg.latent.correlations.nearest import nearest_correlation
from ordreg.latent.correlations.product_moments import ProductMoments, standardized
from ordreg.latent.items import ItemData
from ordreg.latent.tables import threshold_labels
from ordreg.latent.wording import NO_INTERVAL, design_facts, likelihood_fact, scale_facts
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.covariance import DenseCovariance
from ordreg.report.document import Document, Facts, Items, Table
from ordreg.report.plots import correlations as correlation_plots
from ordreg.sampling.variance import VarianceMethod

if TYPE_CHECKING:
    from ordreg.report.plots.canvas import Axes

_KINDS = np.array(["pearson", "polyserial", "polychoric"], dtype=object)
_METHODS = {
    "pairwise": "two-step, each pair on the rows that have both values",
    "fiml": "full-information maximum likelihood",
}
_SHOWN = 10  # a wider matrix prints its corner
_SINGULAR = 1e-10  # an eigenvalue below this is zero, as far as the estimates' digits can tell


@dataclass(frozen=True, eq=False)
class MatrixEstimate:
    """What a method of estimation hands to the result."""

    matrix: Floats  # (p, p)
    se: Floats  # (p, p): 0 on the diagonal, NaN at a boundary
    nobs: Floats  # (p, p): weighted rows that have both values
    cuts: dict[int, Floats]  # thresholds by position of column, in order
    covariance: Callable[[], Floats]  # of all thresholds, then the upper triangle row by row
    boundary_limits: Callable[[float], Floats]  # (p, p), by the fall in llf
    llf: float = np.nan
    notes: tuple[str, ...] = ()
    variance: VarianceMethod = field(default_factory=VarianceMethod)  # of the correlations


@dataclass(frozen=True, repr=False, eq=False)
class CorrelationMatrix(Result):
    """Polychoric, polyserial and Pearson correlations of a frame's columns.

    `params` has the pairs along the upper triangle, row by row, with labels such as `a ~~ b`.

    Attributes:
        method: How they were estimated.
    """

    method: str
    _items: ItemData
    _estimate: MatrixEstimate
    _lacks = dict.fromkeys(("aic", "bic"), "a correlation matrix has no rival models.")

    @property
    def matrix(self) -> pd.DataFrame:
        """The correlations."""
        return self._frame(self._estimate.matrix)

    @property
    def se(self) -> pd.DataFrame:
        """Their standard errors; NaN for an estimate of +1 or -1."""
        return self._frame(self._estimate.se)

    @property
    def nobs(self) -> pd.DataFrame:
        """How many rows have both values."""
        return self._frame(self._nobs.astype(np.int64))

    @property
    def df_design(self) -> float:
        """The design's degrees of freedom, for t and F tests. Infinite without a design."""
        return self._estimate.variance.df

    @property
    def kinds(self) -> pd.DataFrame:
        """`polychoric`, `polyserial` or `pearson`; on the diagonal, `ordinal` or `continuous`."""
        ordinal = np.array([not column.is_numeric for column in self._items.columns], dtype=int)
        kinds = _KINDS[ordinal[:, None] + ordinal]
        np.fill_diagonal(kinds, np.where(ordinal, "ordinal", "continuous"))
        return self._frame(kinds)

    @property
    def levels(self) -> dict[Hashable, list]:
        """The levels of each ordinal column, from low to high."""
        columns = zip(self._items.header, self._items.columns, strict=True)
        return {name: list(column.labels) for name, column in columns if not column.is_numeric}

    @property
    def thresholds(self) -> dict[Hashable, pd.Series]:
        """The thresholds of each ordinal column, on the standard normal scale."""
        return {
            name: pd.Series(cuts, threshold_labels(levels), name=name, copy=True)
            for (name, levels), cuts in zip(
                self.levels.items(), self._estimate.cuts.values(), strict=True
            )
        }

    @property
    def llf(self) -> float:
        """The joint log-likelihood. Pairwise estimates have none, and give NaN."""
        return self._estimate.llf

    @cached_property
    def smallest_eigenvalue(self) -> float:
        """The smallest eigenvalue of `matrix`."""
        return float(np.linalg.eigvalsh(self._estimate.matrix)[0])

    @property
    def positive_definite(self) -> bool:
        """Whether `matrix` is positive definite, which pairwise estimates need not be."""
        return self.smallest_eigenvalue > _SINGULAR

    @property
    def pearson(self) -> pd.DataFrame:
        """Pearson's r on the same rows. Levels that are not numbers are scored 1, 2, 3, ..."""
        return self._frame(self._pearson)

    @property
    def notes(self) -> tuple[str, ...]:
        """What was left out, and what limits the result."""
        notes = [*self._items.notes, *self._estimate.notes]
        is_design_based = self._estimate.variance.is_design_based
        boundary = np.abs(self._estimate.matrix[self._upper]) == 1
        if boundary.any():
            rest = NO_INTERVAL if is_design_based else "tidy() gives one-sided intervals."
            notes.append(
                f"At the boundary of +1 or -1, with no standard error: "
                f"{listing(self._pair_labels(boundary))}. {rest}"
            )
        if is_design_based:
            notes += self._parameters.untested_notes()
        if not self.positive_definite:
            notes.append(
                "The matrix is not positive definite: its smallest eigenvalue is "
                f"{round(self.smallest_eigenvalue, 10) + 0.0:.3g}. nearest_positive_definite() "
                "gives a repaired copy."
            )
        return tuple(notes)

    def cov_params(self, thresholds: bool = False) -> pd.DataFrame:
        """The joint covariance of the correlations, whose inverse weights least squares.

        Times the number of rows, it is the matrix called Gamma.

        Args:
            thresholds: Put every threshold first, with labels such as `a: 1|2`.
        """
        if not thresholds:
            return super().cov_params()
        cuts = [f"{name}: {cut}" for name, v in self.levels.items() for cut in threshold_labels(v)]
        labels = [*cuts, *self._pair_labels()]
        return pd.DataFrame(self._estimate.covariance(), labels, labels, copy=True)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A table of estimates with one row for each pair, its `kind` and its `nobs`."""
        kinds, nobs = (frame.to_numpy()[self._upper] for frame in (self.kinds, self.nobs))
        return super().tidy(alpha).assign(kind=kinds, nobs=nobs)

    @cached_property
    def _parameters(self) -> ParameterTable:
        rho, se = self._estimate.matrix[self._upper], self._estimate.se[self._upper]
        covariance = DenseCovariance(partial(np.square, se), self._pair_covariance)
        roles = {CORRELATIONS: len(rho)}
        variance = self._estimate.variance
        limits = None if variance.is_design_based else self._boundary_limits
        return ParameterTable(
            self._pair_labels(), rho, covariance, roles, variance=variance, own_limits=limits
        )

    def _pair_covariance(self) -> Floats:
        n_pairs = len(self._upper[0])
        return self._estimate.covariance()[-n_pairs:, -n_pairs:]

    def _boundary_limits(self, positions: Ints, alpha: float) -> Floats:
        inner = self._estimate.boundary_limits(boundary_drop(alpha))[self._upper]
        return one_sided(self._parameters.values[positions], inner[positions])

    def compare_pearson(self) -> pd.DataFrame:
        """For each pair: its `kind`, the `estimate`, `pearson`, and the first minus the second."""
        rho, r = self._estimate.matrix[self._upper], self._pearson[self._upper]
        kinds = self.kinds.to_numpy()[self._upper]
        columns = {"kind": kinds, "estimate": rho, "pearson": r, "difference": rho - r}
        return pd.DataFrame(columns, index=self._pair_labels())

    def nearest_positive_definite(self, floor: float = 1e-6) -> pd.DataFrame:
        """The correlation matrix nearest to `matrix` in sum of squares that is positive definite.

        Args:
            floor: The least eigenvalue that it may have.
        """
        check_fraction("floor", floor)
        return self._frame(nearest_correlation(self._estimate.matrix, floor))

    def plot(
        self, kind: str = "heatmap", ax: "Axes | None" = None, *, labels: Any = None
    ) -> "Axes":
        """A `"heatmap"` of the matrix, or each estimate against its `"pearson"` correlation."""
        check_choice("plot", kind, ("heatmap", "pearson"))
        if kind == "heatmap":
            return correlation_plots.heat_map(self.matrix, ax, labels)
        return correlation_plots.against_pearson(self.compare_pearson(), ax)

    def summary(self) -> "CorrelationMatrix":
        """The result itself, which prints as its summary."""
        return self

    @cached_property
    def _pearson(self) -> Floats:
        return pearson_matrix(self._items)

    @cached_property
    def _nobs(self) -> Floats:
        if self._items.design is None:
            return self._estimate.nobs
        seen = ~np.array([column.missing() for column in self._items.columns])
        return np.asarray(seen * self._items.repeats @ seen.T)

    @cached_property
    def _upper(self) -> tuple[Ints, ...]:
        return np.triu_indices(len(self._items.columns), 1)

    def _pair_labels(self, which: np.ndarray | slice = slice(None)) -> list[str]:
        names, (a, b) = self._items.names, self._upper
        return [f"{names[i]} ~~ {names[j]}" for i, j in zip(a[which], b[which], strict=True)]

    def _frame(self, values: np.ndarray) -> pd.DataFrame:
        header = pd.Index(self._items.header)
        return pd.DataFrame(values, header, header, copy=True)

    def _document(self) -> Document:
        nobs = self._nobs[self._upper]
        span = "" if nobs.min() == nobs.max() else f"{nobs.min():,.0f} to "
        facts = [("Method", _METHODS[self.method]), ("Pairs", span + plural(nobs.max(), "row"))]
        facts += design_facts(self._estimate.variance, self._items.subpop)
        if not np.isnan(self.llf):
            facts.append(likelihood_fact(self._estimate.variance, self.llf))
        facts += scale_facts(self._items.columns, most=30)
        size = len(self._items.columns)
        rest = f"These are the first {_SHOWN} of {size} columns; .matrix and .se hold them all."
        blocks = (Facts(tuple(facts)), self._table(), rest if size > _SHOWN else "")
        return Document("Correlations", (*blocks, Items("Notes", self.notes)))

    def _table(self) -> Table:
        names, rho, se = self._items.names[:_SHOWN], self._estimate.matrix, self._estimate.se

        def entry(i: int, j: int) -> str:
            return "1" if i == j else f"{rho[i, j]:.3f}" if i > j else f"({se[i, j]:.3f})"

        shown = range(len(names))
        rows = tuple((f"{i + 1} {names[i]}", *(entry(i, j) for j in shown)) for i in shown)
        title = "Correlations below the diagonal, standard errors above"
        return Table(("", *(str(j + 1) for j in shown)), rows, title=title)


@dataclass(frozen=True, eq=False)
class SavedItems(ItemData):
    """The columns of a loaded result, which has their Pearson correlations and no rows."""

    pearson: Floats = field(kw_only=True)


def pearson_matrix(items: ItemData) -> Floats:
    """Pearson's r of every pair, with ordinal columns taken as numbers."""
    if isinstance(items, SavedItems):
        return items.pearson
    weights = items.weights
    scores = np.empty((len(items.columns), len(weights)))
    for row, column in zip(scores, items.columns, strict=True):
        values = column.values
        if not column.is_numeric:
            values = np.append(level_scores(column.labels), np.nan).take(values)
        row[:] = standardized(values, weights)[0]
    return ProductMoments.of(scores, weights, order=2).correlation()


def level_scores(levels: tuple) -> Floats:
    """The levels' own scores if those increase, else 1, 2, 3, ..."""
    scores = Scores.of(levels).values
    return scores if (np.diff(scores) > 0).all() else np.arange(1.0, len(scores) + 1)
