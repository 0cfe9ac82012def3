"""The non-parametric bootstrap of a fit's parameters."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordreg.core.result import Parameters
from ordreg.errors import (
    ConvergenceError,
    OrdregError,
    SeparationError,
    check_count,
    check_fraction,
    plural,
    warn,
)
from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import check_covariance_size
from ordreg.numerics.threads import serial_blas
from ordreg.regression.estimate import Estimate
from ordreg.regression.inference.summary import parameter_table
from ordreg.report.document import Document, Facts, Items
from ordreg.report.estimates import estimate_table
from ordreg.report.progress import progress
from ordreg.sampling.resampling import random_generator, resampled_weights

MAX_VALUES = 10**8  # replicates x parameters


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Parameters):
    """A fit's own estimates, with bootstrap standard errors and percentile intervals.

    Attributes:
        n: The number of resamples drawn, failed ones included.
    """

    n: int
    _estimate: Estimate
    _draws: Floats  # (successes, P)
    _failures: Counter[str]

    @property
    def replicates(self) -> pd.DataFrame:
        """The estimates of each resample that could be fitted."""
        return pd.DataFrame(self._draws, columns=list(self._estimate.names), copy=True)

    @property
    def n_failed(self) -> int:
        """The resamples that could not be fitted, and are left out."""
        return self.n - len(self._draws)

    @property
    def failures(self) -> dict[str, int]:
        """The number of failed resamples for each cause."""
        return dict(self._failures.most_common())

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the replicates."""
        names = list(self._estimate.names)
        check_covariance_size(len(names))
        with np.errstate(invalid="ignore"):
            return pd.DataFrame(np.atleast_2d(np.cov(self._draws.T)), names, names)

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """The estimates, the replicates' standard deviation, its z test, and their percentiles."""
        check_fraction("alpha", alpha)
        estimate, draws, shares = self._estimate, self._draws, [alpha / 2, 1 - alpha / 2]
        with np.errstate(invalid="ignore"):
            error = draws.std(axis=0, ddof=1)
            # Positions (n + 1) p leave exactly the share p beyond a limit, on average.
            limits = np.quantile(draws, shares, axis=0, method="weibull")
        # Interpolation fails next to an infinite threshold.
        plain = np.quantile(draws, shares, axis=0, method="inverted_cdf")
        low, high = np.where(np.isfinite(limits), limits, plain)
        table = estimate_table(estimate.params, error, list(estimate.names), alpha, (low, high))
        # A standard deviation cannot be negative, so a z test of zero does not hold.
        table.iloc[estimate.sections.get("Random intercept", slice(0)), 2:4] = np.nan
        return table

    def _document(self) -> Document:
        estimate, frame = self._estimate, self.tidy()
        facts = (
            ("Formula", estimate.description.specification.formula.text),
            ("Resamples", f"{self.n:,}, of {_units(estimate)}"),
            (
                "Failed",
                f"{self.n_failed:,}" + f" ({_causes(self._failures)})" * bool(self.n_failed),
            ),
            ("Intervals", "percentile"),
        )
        table, shortened = parameter_table(
            estimate.sections, estimate.terms, frame.iloc.__getitem__
        )
        notes = ["tidy() lists every parameter."] * shortened
        if endless := np.count_nonzero(np.isinf(self._draws).any(axis=1)):
            notes.append(
                f"In {plural(endless, 'resample')} an outermost level has no rows, so that its "
                "threshold is infinite and has no standard error."
            )
        title = f"Bootstrap: {estimate.title}"
        return Document(title, (Facts(facts), table, Items("Notes", tuple(notes))))


@serial_blas
def bootstrap(estimate: Estimate, n: int, seed: Any) -> Bootstrap:
    check_count("n", n, 2)
    if n * len(estimate.params) > MAX_VALUES:
        raise OrdregError(
            f"{n:,} resamples of {len(estimate.params):,} parameters are past the limit, "
            f"{MAX_VALUES:,} values. Draw fewer."
        )
    resamples = resampled_weights(estimate.resampling, random_generator(seed))
    outcomes = [_replicate(estimate, next(resamples)) for _ in progress(range(n), "Bootstrap")]
    draws = [one for one in outcomes if not isinstance(one, str)]
    failures = Counter(one for one in outcomes if isinstance(one, str))
    failed = f"{failures.total():,} of {n:,} resamples could not be fitted ({_causes(failures)})"
    remedy = "Merge rare levels or groups, or use conf_int(method='profile')."
    if len(draws) < 2:
        raise ConvergenceError(f"{failed}. {remedy}")
    # Failures are the most extreme resamples: past a tail's share, a 95% limit is among them.
    if failures.total() > 0.025 * n:
        warn(f"{failed}. Without them, the errors and intervals may be too narrow. {remedy}")
    return Bootstrap(int(n), estimate, np.array(draws), failures)


def _replicate(estimate: Estimate, weights: Floats) -> Floats | str:
    """The estimates under a resample's weights, or why there are none."""
    present = np.count_nonzero(np.bincount(estimate.sample.y, weights))
    if present < (2 if estimate.refits_without_levels else estimate.family.n_levels):
        return "a level without rows"
    try:
        return estimate.refit(weights)
    except SeparationError:
        return "separation"
    except ConvergenceError:
        return "no unique maximum"


def _causes(failures: Counter[str]) -> str:
    return ", ".join(f"{cause}: {count:,}" for cause, count in failures.most_common())


def _units(estimate: Estimate) -> str:
    weighting, n_strata = estimate.resampling, estimate.description.n_strata
    units = plural(weighting.nobs, "observation")
    if weighting.n_clusters:
        units = plural(weighting.n_clusters, "cluster")
    return f"{units} within {n_strata:,} strata" if n_strata else units
