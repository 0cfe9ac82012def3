"""The pictures of a pooled regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from ordreg.core.parameters import ParameterTable
from ordreg.regression.effects.curves import Curves, curves
from ordreg.regression.estimate import Estimate
from ordreg.regression.results.plots import EstimatePlots


@dataclass(frozen=True, eq=False, repr=False)
class PooledPlots(EstimatePlots):
    """A pooled regression's `plot`. Intervals and bands allow for the imputation."""

    _fit: Any  # the PooledFit, whose first imputation has the `_estimate`
    _lacks: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("calibration", "residuals", "latent", "random_effects"),
        "it is not pooled. Draw it for any of .fits.",
    )

    @property
    def _estimates(self) -> Sequence[Estimate]:
        return self._fit._pooling.estimates

    @property
    def _parameters(self) -> ParameterTable:
        return self._fit._parameters

    def _effects(self, *arguments: Any, **options: Any) -> pd.DataFrame:
        return self._fit.marginal_effects(*arguments, **options)

    def _ratios(self, kind: str, terms: Any, at: Any, by: Any, alpha: float) -> pd.DataFrame:
        ratios = self._fit.odds_ratios if kind == "odds" else self._fit.hazard_ratios
        return ratios(alpha, terms=terms, at=at, by=by)

    def _curves(
        self, variable: str, by: Any, at: Any, which: str | None, alpha: float, q: float | None
    ) -> Curves:
        pooling = self._fit._pooling
        at = pooling.shared(at)
        return curves(self._estimates, variable, by, at, which, alpha, q, pooling.predictions)
