"""The pictures of a pooled regression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import pandas as pd

from ordreg.core.parameters import ParameterTable
from ordreg.regression.effects.curves import Curves, curves
from ordreg.regression.effects.margins import marginal_effects
from ordreg.regression.estimate import Estimate
from ordreg.regression.pooled.effects import EffectPooling
from ordreg.regression.results.plots import EstimatePlots


@dataclass(frozen=True, eq=False, repr=False)
class PooledPlots(EstimatePlots):
    """A pooled regression's `plot`. Intervals and bands allow for the imputation."""

    _table: ParameterTable
    _pooling: EffectPooling
    _lacks: ClassVar[Mapping[str, str]] = dict.fromkeys(
        ("calibration", "residuals", "latent", "random_effects"),
        "it is not pooled. Draw it for any of .fits.",
    )

    @property
    def _parameters(self) -> ParameterTable:
        return self._table

    @property
    def _estimates(self) -> Sequence[Estimate]:
        return self._pooling.estimates

    def _curves(self, variable: str, by: Any, at: Any, which: str | None, alpha: float) -> Curves:
        at = self._pooling.shared(at)
        return curves(self._estimates, variable, by, at, which, alpha, self._pooling.predictions)

    def _effects(self, terms: Any, at: Any, by: Any, which: str, alpha: float) -> pd.DataFrame:
        at, estimates = self._pooling.shared(at), self._pooling.estimates
        tables = [marginal_effects(one, terms, at, by, which, alpha) for one in estimates]
        return self._pooling.effects(tables, alpha)
