"""Methods that judge a fit by its predictions."""

from typing import Any

import pandas as pd

from ordreg.data.frames import new_frame
from ordreg.regression.checks.prediction.metrics import metrics
from ordreg.regression.checks.prediction.residuals import residuals
from ordreg.regression.checks.prediction.validation import validate
from ordreg.regression.results.base import Fit
from ordreg.regression.results.plots import Plots


class Predictive(Fit):
    @property
    def plot(self) -> Plots:
        """Pictures, such as `coefficients()`, `probabilities("age")` and `comparison()`."""
        return Plots(self._estimate)

    def residuals(self, kind: str = "surrogate", seed: Any = 0) -> pd.Series:
        """A residual for each fitted row. Positive means higher than the model expects.

        Args:
            kind: `"surrogate"` draws the latent error given the observed level, less its mean, so
                that under the model it has the link's distribution whatever the predictors.
                `"probability"` is P(Y < y) - P(Y > y). `"generalized"` is the derivative of the
                row's log-likelihood in its linear predictor.
            seed: For the draws of surrogate residuals.
        """
        return residuals(self._estimate, kind, seed)

    def metrics(self, newdata: Any = None, *, missing: Any = None) -> pd.Series:
        """Measures of prediction, on the fitted rows or on new ones that hold the response.

        They are `nobs`, `accuracy`, `relative_accuracy` (over that of always guessing the
        commonest level), `mean_absolute_error` (in levels, of the median), `log_loss`, `rps`,
        `brier`, `somers_d`, `c_index`, `mcfadden_r2`, `cox_snell_r2`, `nagelkerke_r2` and
        `mckelvey_zavoina_r2`. The last is NaN unless the model has one latent variable with a
        variance. New data are weighted if they have the fit's columns of weights.
        """
        return metrics(self._estimate, new_frame(newdata, missing))

    def validate(self, n: int = 200, seed: Any = 0) -> pd.DataFrame:
        """Correct `metrics()` for overfitting, by `n` resamples drawn as in `bootstrap()`.

        Each resample's fit is scored on that resample and on the original rows. The mean gap is
        the `optimism`, and `corrected` is `apparent` less that: what to expect on new rows.

        The last row is `calibration_slope`, the factor on the slopes that would suit new rows
        best. Below 1, the predictions are too extreme.
        """
        return validate(self._estimate, n, seed)
