"""The results of `ordreg.pool` for correlations and twin models."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordreg.core.pooled.result import Pooled
from ordreg.core.pooled.tables import stacked
from ordreg.errors import check_fraction
from ordreg.latent.correlations.matrix_result import CorrelationMatrix
from ordreg.latent.correlations.nearest import nearest_correlation
from ordreg.latent.correlations.pair_results import METHODS, LatentCorrelation
from ordreg.latent.twins import pictures
from ordreg.latent.twins.result import TwinResult
from ordreg.latent.wording import design_facts
from ordreg.report.plots.correlations import heat_map

if TYPE_CHECKING:
    from ordreg.report.plots.canvas import Axes

Heading = tuple[str, Sequence[tuple[str, str]], str]


def _sample_identity(fit: Any, subpop: str, size: float) -> dict[str, Any]:
    """What the fits' samples must share. A subpopulation's size may vary between imputations."""
    if subpop:
        return {"subpop=": subpop}
    return {
        "subpop=": None,
        "number of observations": float(f"{size:.10g}"),
        "survey design": fit._parameters.variance.text,
    }


def _range_text(sizes: Sequence[float]) -> str:
    return " to ".join(dict.fromkeys(f"{size:,.10g}" for size in (min(sizes), max(sizes))))


@dataclass(frozen=True, repr=False, eq=False)
class PooledCorrelation(Pooled[LatentCorrelation]):
    """A polychoric or polyserial correlation, pooled on atanh(rho)."""

    @property
    def rho(self) -> float:
        """The pooled correlation."""
        return float(self.params.iloc[0])

    @property
    def se(self) -> float:
        """Its standard error; NaN if any fit is at a boundary."""
        return float(self.bse.iloc[0])

    @property
    def nobs(self) -> float:
        """The number of pairs in each fit, or their mean."""
        return float(np.mean([fit.nobs for fit in self.fits]))

    def _identity(self, fit: LatentCorrelation) -> dict[str, Any]:
        sides, own = fit._sides(), dict(fit._description()[1])
        return {
            "variables": tuple(side.name for side in sides),
            **{f"levels of {side.name}": tuple(side.levels) for side in sides},
            "method": fit.method,
            "thresholds": own.get("Thresholds", "free"),
            **super()._identity(fit),
            **_sample_identity(fit, fit._subpop, fit.nobs),
        }

    def _notes_of(self, fit: LatentCorrelation) -> Sequence[str]:
        return fit.notes

    def _heading(self) -> Heading:
        first = self.fits[0]
        (kind, own), (x, y) = first._description(), first._sides()
        facts = [
            ("Method", METHODS[first.method]),
            ("Pairs", _range_text([f.nobs for f in self.fits])),
        ]
        facts += [pair for pair in own if pair[0] == "Thresholds"]
        facts += design_facts(first._parameters.variance, first._subpop)
        return f"{kind} correlation of {x.name} and {y.name}", facts, ""


@dataclass(frozen=True, repr=False, eq=False)
class PooledMatrix(Pooled[CorrelationMatrix]):
    """A correlation matrix, each entry pooled on atanh(rho)."""

    @property
    def matrix(self) -> pd.DataFrame:
        """The pooled correlations."""
        return self._square(self.params, diagonal=1)

    @property
    def se(self) -> pd.DataFrame:
        """Their standard errors; NaN where any fit has +1 or -1."""
        return self._square(self.bse, diagonal=0)

    @property
    def kinds(self) -> pd.DataFrame:
        """`polychoric`, `polyserial` or `pearson`, as in each fit."""
        return self.fits[0].kinds

    @property
    def smallest_eigenvalue(self) -> float:
        """The smallest eigenvalue of `matrix`."""
        return float(np.linalg.eigvalsh(self.matrix)[0])

    def nearest_positive_definite(self, floor: float = 1e-6) -> pd.DataFrame:
        """The correlation matrix nearest to `matrix` that has no eigenvalue below `floor`."""
        check_fraction("floor", floor)
        return self.fits[0]._frame(nearest_correlation(self.matrix.to_numpy(), floor))

    def plot(self, ax: "Axes | None" = None, *, labels: Any = None) -> "Axes":
        """A heat map of the matrix."""
        return heat_map(self.matrix, ax, labels)

    def _square(self, values: pd.Series, diagonal: float) -> pd.DataFrame:
        first = self.fits[0]
        square = np.full(first._estimate.matrix.shape, float(diagonal))
        square[first._upper] = square.T[first._upper] = values
        return first._frame(square)

    def _identity(self, fit: CorrelationMatrix) -> dict[str, Any]:
        return {
            "columns": tuple(fit.matrix.columns),
            "ordinal columns": tuple(fit.levels),
            **{f"levels of {name}": tuple(levels) for name, levels in fit.levels.items()},
            "method": fit.method,
            **super()._identity(fit),
            **_sample_identity(fit, fit._items.subpop, fit._estimate.nobs.max()),
        }

    def _notes_of(self, fit: CorrelationMatrix) -> Sequence[str]:
        return (*fit._items.notes, *fit._estimate.notes)

    def _own_notes(self) -> list[str]:
        notes = super()._own_notes()
        if self.smallest_eigenvalue <= 0:
            notes.append(
                "The pooled matrix is not positive definite. nearest_positive_definite() gives a "
                "repaired copy."
            )
        return notes

    def _heading(self) -> Heading:
        sizes = np.concatenate([fit.nobs.to_numpy()[fit._upper] for fit in self.fits])
        facts = [("Method", self.fits[0].method), ("Pairs", _range_text(list(sizes)))]
        facts += design_facts(self.fits[0]._parameters.variance, self.fits[0]._items.subpop)
        return "Correlations", facts, ""


@dataclass(frozen=True, repr=False, eq=False)
class PooledTwin(Pooled[TwinResult]):
    """A twin model. The shares are pooled as they are, so that they still sum to one."""

    @property
    def model(self) -> str:
        """The model's components, such as `"ACE"`."""
        return self.fits[0].model

    @property
    def nobs(self) -> float:
        """The number of pairs in each fit, or their mean."""
        return float(np.mean([fit.nobs for fit in self.fits]))

    @property
    def components(self) -> pd.DataFrame:
        """The shares of the variance, as a table of estimates."""
        table = self._parameters.rows(next(iter(self._parameters.roles)), self._alpha)
        return table.set_axis(self.fits[0]._estimate.share_index)

    @property
    def correlations(self) -> pd.DataFrame:
        """Each group's correlation, pooled on atanh(rho)."""
        return self._pooled([fit.correlations for fit in self.fits], self._alpha, "fisher")

    @property
    def cross_trait(self) -> pd.DataFrame:
        """Each component's correlation between traits; NaN if any fit leaves it undefined."""
        tables = [fit.cross_trait for fit in self.fits]
        table, limits = self._pooled(tables, self._alpha), ["conf_low", "conf_high"]
        inside = table["estimate"].abs() <= 1
        table.loc[inside, limits] = table.loc[inside, limits].clip(-1, 1)
        return table.assign(contribution=stacked(tables, "contribution").mean(axis=0))

    @property
    def variances(self) -> pd.DataFrame:
        """The components in a continuous trait's own units."""
        return self._pooled([fit.variances for fit in self.fits], self._alpha)

    def components_at(self, values: Any, standardized: bool = True) -> pd.DataFrame:
        """The shares, or the variances, at some values of the moderator."""
        tables = [fit.components_at(values, standardized) for fit in self.fits]
        return self._pooled(tables, self._alpha)

    def plot(self, ax: "Axes | None" = None, *, labels: Any = None) -> "Axes":
        """Draw the variance shares with their intervals."""
        trait = self.fits[0]._estimate.sample.names[0]
        return pictures.shares(self.components, trait, self._alpha, ax, labels)

    def _identity(self, fit: TwinResult) -> dict[str, Any]:
        estimate, sample = fit._estimate, fit._estimate.sample
        fixed = ["free" if t.fixed is None else t.fixed.tolist() for t in sample.traits]
        return {
            "traits": sample.names,
            **{f"levels of {trait.name}": trait.levels for trait in sample.traits},
            "model": f"{fit.model} {estimate.variant}".strip(),
            "estimator": "fiml" if estimate.fit.least_squares is None else "dwls",
            "thresholds": str(fixed),
            "ascertainment": str(sample.ascertainment or "none"),
            **super()._identity(fit),
            **_sample_identity(fit, sample.subpop, fit.nobs),
        }

    def _notes_of(self, fit: TwinResult) -> Sequence[str]:
        bound = "An estimate is on a boundary, near which pooled intervals are only rough."
        return (*fit._estimate.sample.notes, *([bound] if fit.boundary else []))

    def _heading(self) -> Heading:
        sample = self.fits[0]._estimate.sample
        traits = " and ".join(sample.names)
        facts = [("Pairs", _range_text([fit.nobs for fit in self.fits]))]
        facts += design_facts(self.fits[0]._parameters.variance, sample.subpop)
        return f"{self.model} twin model of {traits}", facts, ""
