"""How much a fit's measures of prediction flatter it, by the bootstrap (Efron 1983).

A resample's fit is scored on that resample and on the original rows. The mean gap between the two
estimates the gap between the fit's apparent performance and its performance on new rows.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordreg.core.objective import Objective
from ordreg.errors import OrdregError, check_count, listing, warn
from ordreg.numerics.arrays import Floats, Ints, sum_at
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.newton import OUTSIDE, Evaluation
from ordreg.numerics.rows import Rows, covariate_patterns
from ordreg.numerics.threads import serial_blas
from ordreg.regression.checks.prediction.metrics import Forecasts, metrics
from ordreg.regression.estimate import Estimate
from ordreg.regression.inference.bootstrap import refit_resample, repeated
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.regression.solving.solve import climb_near, refit
from ordreg.sampling.resampling import perturbed_weights, random_generator, resampled_weights

MAX_LEVELS = 100  # for the measures that need every level's probability in every resample
_PERTURBATION = 0.4  # small enough that replicates leave nearly all weights positive
SLOPE = "calibration_slope"


def validate(estimate: Estimate, n: int, seed: Any) -> pd.DataFrame:
    check_count("n", n, 2)
    if estimate.simulated_refitter() is not None:
        raise OrdregError(
            "validate() resamples independent groups, and crossed random terms leave none. Score "
            "rows that the fit has not seen, with metrics(newdata)."
        )
    design, rng = estimate.resampling, random_generator(seed)
    if design.replicates is None:
        return validate_on(estimate, resampled_weights(design, rng), n)
    # Replicate weights hide the clusters. Their mirror images cancel what is linear in a
    # perturbation, and the optimism that is left grows as its square.
    weights = perturbed_weights(design, rng, _PERTURBATION)
    return validate_on(estimate, weights, n + n % 2, _PERTURBATION**2)


@serial_blas
def validate_on(
    estimate: Estimate, resamples: Iterator[Floats], n: int, variance: float = 1.0
) -> pd.DataFrame:
    """From `n` resamples as weights, with `variance` times that of samples from the population."""
    apparent, judge = metrics(estimate, None).drop("nobs"), _Judge(estimate)
    apparent[SLOPE] = judge.own_slope
    harm, remedy = "the optimism may be too small", "Merge rare levels or groups."
    with np.errstate(all="ignore"):
        gaps = pd.DataFrame(repeated(lambda: judge.gap(next(resamples)), n, harm, remedy)[0])
    gaps = gaps.reindex(columns=apparent.index) / variance
    # A resample that lacks a level gives that level's rows no probability, and an infinite loss.
    known = np.isfinite(gaps)
    optimism = gaps[known].mean().where(known.mean() >= 0.5)
    partial = gaps.columns[(known.mean() < 0.975) & optimism.notna()]
    if len(partial):
        warn(
            f"The optimism of {listing(partial)} leaves out the resamples in which it is not "
            "finite, as in those that lack a rare level, and may be too small. Merge rare levels."
        )
    table = {"apparent": apparent, "optimism": optimism, "corrected": apparent - optimism}
    return pd.DataFrame(table).rename_axis("measure")


@dataclass(frozen=True, eq=False)
class _Judge:
    """Scores other estimates of a fit's model on its rows."""

    estimate: Estimate

    def gap(self, weights: Floats) -> dict[str, float] | str:
        """Each measure of a resample's fit on that resample, less that on the original rows.

        A resample that cannot be fitted gives the reason.
        """
        params = refit_resample(self.estimate, self._refit, weights)
        if isinstance(params, str):
            return params
        family = self.estimate.family
        by_level = family.n_levels <= MAX_LEVELS
        rows, y, stand_in = self._distinct
        forecasts = Forecasts.of(family, params, rows, y, by_level)
        weights = weights * self._repeats
        null = self._null_losses(weights) if by_level else np.full(len(weights), np.nan)
        trained, tested = (
            forecasts.measures(
                sum_at(stand_in, own), np.average(null[own > 0], weights=own[own > 0])
            )
            for own in (weights, self._weights)
        )
        gaps = {name: trained[name] - tested[name] for name in trained}
        return gaps | {SLOPE: self.own_slope - self.calibration_slope(params)}

    @cached_property
    def _distinct(self) -> tuple[Rows, Ints, Ints]:
        """The rows to score and their levels, with the one that stands for each fitted row.

        Rows that agree in their predictors and their level have the same scores.
        """
        rows, y = self.estimate.sample.rows, self.estimate.sample.y
        if (pattern := covariate_patterns(rows, len(y) / 4)) is None:
            return rows, y, np.arange(len(y))
        cells = pattern * self.estimate.family.n_levels + y
        _, first, stand_in = np.unique(cells, return_index=True, return_inverse=True)
        return rows.take(first), y[first], stand_in

    def calibration_slope(self, params: Floats) -> float:
        """The factor on the slopes that fits the original rows best, with new thresholds.

        The rows are taken as independent, which shrinks the slopes of a fit with random effects.
        So its factor is relative to that of its own estimates.
        """
        return self._best_factor(params) / self._attenuation

    @cached_property
    def own_slope(self) -> float:
        """That of a fit on its own rows: 1 for maximum likelihood, and above 1 for a penalty."""
        return self.calibration_slope(self.estimate.params)

    @cached_property
    def _attenuation(self) -> float:
        is_mixed = self.estimate.independent is not self.estimate
        return self._best_factor(self.estimate.params) if is_mixed else 1.0

    def _best_factor(self, params: Floats) -> float:
        plain, likelihood = self.estimate.independent, self._likelihood
        layout, count = likelihood.coordinates.layout, plain.family.layout.n_coefficients
        if not layout.gamma.stop:
            return np.nan
        point = likelihood.coordinates.point(np.append(params[:count], plain.params[count:]))
        coefficients = point[: layout.n_coefficients]
        # The last step is taken unchecked, and leaves an error far below the bootstrap's own.
        best = _Rescaled(likelihood, coefficients).maximize(self._guess(coefficients), 1e-2, 25)
        return float(best.point[0]) if best.converged and abs(best.step[0]) < 0.3 else np.nan

    def _guess(self, coefficients: Floats) -> Floats:
        """The best factor and constants if the likelihood were quadratic around the full fit."""
        solution = self.estimate.independent.solution
        precision, follow = self._quadratic
        fitted, slopes = solution.point[: len(precision)], coefficients[: len(precision)]
        factor = (slopes @ precision @ fitted) / (slopes @ precision @ slopes)
        constants = solution.point[solution.coordinates.layout.tau]
        return np.append(factor, constants + follow @ (factor * slopes - fitted))

    @cached_property
    def _quadratic(self) -> tuple[Floats, Floats]:
        """The slopes' inverse covariance, and the regression of the constants on them."""
        solution = self.estimate.independent.solution
        layout = solution.coordinates.layout
        covariance = solution.cholesky.solve(np.eye(layout.size, layout.gamma.stop))
        precision: Floats = np.linalg.inv(covariance[: layout.gamma.stop]).astype(float)
        return precision, covariance[layout.tau] @ precision

    def _null_losses(self, weights: Floats) -> Floats:
        """Each row's log loss under the model without predictors, as fitted to a resample."""
        plain = self.estimate.independent
        if plain.sample.rows.offset is None and plain.family.structure.basis is None:
            totals = np.bincount(plain.sample.y, weights)
            return -np.log(totals / totals.sum())[plain.sample.y]
        return self._refitted_null(weights)

    @cached_property
    def _refitted_null(self) -> Callable[[Floats], Floats]:
        sample, null = self.estimate.sample, self.estimate.independent.null
        rows, family = sample.without_columns()[0], null.coordinates.family
        likelihood = Likelihood.of(null.coordinates, rows, sample.y, sample.design.weights)
        return lambda weights: (
            -family.log_probabilities(refit(likelihood, null.point, weights), rows, sample.y)
        )

    def _refit(self, weights: Floats) -> Floats:
        """Plain maximum likelihood has a short cut, from one Newton step at the full fit."""
        plain = self.estimate.independent
        if plain is self.estimate and plain.method == "ml":
            resampled = self._likelihood.reweighted(weights)
            if resampled.level_weights.all():
                bread, scores = self._scores
                step = bread.dot(scores.transpose_dot(weights)[:, None])[:, 0]
                guess = resampled.coordinates.point(plain.params + step)
                if (params := climb_near(resampled, guess)) is not None:
                    return params
        return self._careful_refit(weights)

    @cached_property
    def _scores(self) -> tuple[Covariance, Matrix]:
        bread, scores, _ = self.estimate.independent.influence
        return bread, scores(slice(None)).take(slice(None))

    @cached_property
    def _careful_refit(self) -> Callable[[Floats], Floats]:
        return self.estimate.refitter()

    @cached_property
    def _likelihood(self) -> Likelihood:
        return self.estimate.independent.likelihood()

    @cached_property
    def _weights(self) -> Floats:
        return self.estimate.sample.design.weights_or_ones

    @cached_property
    def _repeats(self) -> Floats | float:
        """The rows' own weights, where a resample of whole groups leaves them out."""
        drawn = self.estimate.resampling.weights
        return self._weights / (1.0 if drawn is None else drawn)


@dataclass(frozen=True, eq=False)
class _Rescaled(Objective):
    """A likelihood in one factor on given slopes, and in the constants.

    The coefficients of a scale, and the scores of levels, keep their given values.
    """

    inner: Likelihood
    coefficients: Floats  # in the solver's coordinates

    @property
    def ordered(self) -> list[slice]:
        return [slice(1, None)] if self.inner.ordered else []

    def evaluate(self, point: Floats) -> Evaluation:
        n_slopes, count = self.inner.coordinates.layout.gamma.stop, len(self.coefficients)
        slopes, held = np.split(self.coefficients, [n_slopes])
        full = self.inner.evaluate(np.concatenate([point[0] * slopes, held, point[1:]]))
        if not np.isfinite(full.value):
            return OUTSIDE
        # A family without a banded information has its constants in the corner too.
        corner, border = full.information.corner, full.information.border
        basis = np.eye(len(corner))[:, count - 1 :]
        basis[:count, 0] = np.append(slopes, np.zeros(len(held)))
        information = replace(
            full.information, corner=basis.T @ corner @ basis, border=basis.T @ border
        )
        gradient = np.append(slopes @ full.gradient[:n_slopes], full.gradient[count:])
        return Evaluation(full.value, gradient, information)
