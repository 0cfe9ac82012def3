"""The bootstrap of a fit's parameters."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from ordreg.core.parameters import ParameterTable
from ordreg.core.result import Result
from ordreg.errors import (
    ConvergenceError,
    OrdregError,
    SeparationError,
    check_count,
    plural,
    warn,
)
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.covariance import DenseCovariance, check_covariance_size
from ordreg.numerics.ranges import level_totals
from ordreg.numerics.threads import serial_blas
from ordreg.regression.estimate import Estimate
from ordreg.report.document import Document, Facts, Items
from ordreg.report.progress import progress
from ordreg.sampling.resampling import random_generator, refuse_bootstrap, resampled_weights

MAX_VALUES = 10**8  # replicates x parameters

T = TypeVar("T")


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap(Result):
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

    @cached_property
    def _parameters(self) -> ParameterTable:
        """The fit's own estimates, with the replicates' covariance and percentiles."""
        fitted = self._estimate.parameters
        covariance = DenseCovariance(self._variances, self._covariance)
        roles = {replace(role, interval="own"): count for role, count in fitted.roles.items()}
        return replace(fitted, covariance=covariance, roles=roles, own_limits=self._percentiles)

    def _variances(self) -> Floats:
        with np.errstate(invalid="ignore"):
            return self._draws.var(axis=0, ddof=1)

    def _covariance(self) -> Floats:
        check_covariance_size(self._draws.shape[1])
        with np.errstate(invalid="ignore"):
            return np.atleast_2d(np.cov(self._draws.T))

    def _percentiles(self, positions: Ints, alpha: float) -> Floats:
        draws, shares = self._draws[:, positions], [alpha / 2, 1 - alpha / 2]
        with np.errstate(invalid="ignore"):
            # Positions (n + 1) p leave exactly the share p beyond a limit, on average.
            limits = np.quantile(draws, shares, axis=0, method="weibull")
        # Interpolation fails next to an infinite threshold.
        plain = np.quantile(draws, shares, axis=0, method="inverted_cdf")
        return np.where(np.isfinite(limits), limits, plain)

    def _document(self) -> Document:
        estimate, failed = self._estimate, f"{self.n_failed:,}"
        facts = (
            ("Formula", estimate.label),
            ("Resamples", f"{self.n:,}, of {_units(estimate)}"),
            ("Failed", f"{failed} ({_causes(self._failures)})" if self.n_failed else failed),
            ("Intervals", "percentile"),
        )
        table, notes = self._parameters.printed()
        if endless := np.count_nonzero(np.isinf(self._draws).any(axis=1)):
            notes.append(
                f"In {plural(endless, 'resample')} an outermost level has no rows, so that its "
                "threshold is infinite and has no standard error."
            )
        n_clusters = estimate.resampling.n_clusters
        if estimate.description.variance.few_clusters and n_clusters and n_clusters <= 20:
            notes.append(
                "With 20 clusters or fewer, a bootstrap's intervals are too narrow. The fit's own "
                "allow for their number."
            )
        title = f"Bootstrap: {estimate.wording.title}"
        return Document(title, (Facts(facts), table, Items("Notes", tuple(notes))))


@serial_blas
def bootstrap(estimate: Estimate, n: int, seed: Any) -> Bootstrap:
    check_count("n", n, 2)
    if n * len(estimate.params) > MAX_VALUES:
        raise OrdregError(
            f"{n:,} resamples of {len(estimate.params):,} parameters are past the limit, "
            f"{MAX_VALUES:,} values. Draw fewer."
        )
    draws, failures = repeated(
        _replicator(estimate, random_generator(seed)),
        n,
        "the errors and intervals may be too narrow",
        "Merge rare levels or groups, or use conf_int(method='profile').",
    )
    return Bootstrap(int(n), estimate, np.array(draws), failures)


def repeated(
    replicate: Callable[[], T | str], n: int, harm: str, remedy: str
) -> tuple[list[T], Counter[str]]:
    """The results of `n` resamples, and the causes of the failures, whose `harm` is warned of."""
    outcomes = [_attempt(replicate) for _ in progress(range(n), "Bootstrap")]
    results = [one for one in outcomes if not isinstance(one, str)]
    failures = Counter(one for one in outcomes if isinstance(one, str))
    failed = f"{failures.total():,} of {n:,} resamples could not be fitted ({_causes(failures)})"
    if len(results) < 2:
        raise ConvergenceError(f"{failed}. {remedy}")
    # Failures are the most extreme resamples: past a tail's share, a 95% limit is among them.
    if failures.total() > 0.025 * n:
        warn(f"{failed}. Without them, {harm}. {remedy}")
    return results, failures


def _replicator(estimate: Estimate, rng: np.random.Generator) -> Callable[[], Floats | str]:
    if (simulated := estimate.simulated_refitter()) is not None:
        return lambda: simulated(rng)
    refuse_bootstrap(estimate.resampling)
    resamples, refit = resampled_weights(estimate.resampling, rng), estimate.refitter()
    return lambda: refit_resample(estimate, refit, next(resamples))


def refit_resample(
    estimate: Estimate, refit: Callable[[Floats], Floats], weights: Floats
) -> Floats | str:
    """The estimates under a resample's weights, or why there are none."""
    drawn = weights > 0
    present = np.count_nonzero(level_totals(estimate.sample.response[drawn], weights[drawn]))
    if present < (2 if estimate.can_lose_levels else estimate.family.n_levels):
        return "a level without rows"
    return refit(weights)


def _attempt(replicate: Callable[[], T | str]) -> T | str:
    try:
        return replicate()
    except SeparationError:
        return "separation"
    except ConvergenceError:
        return "no unique maximum"


def _causes(failures: Counter[str]) -> str:
    return ", ".join(f"{cause}: {count:,}" for cause, count in failures.most_common())


def _units(estimate: Estimate) -> str:
    if estimate.simulated_refitter() is not None:
        return "responses simulated from the fit, since its groupings are crossed"
    design, n_strata = estimate.resampling, estimate.description.variance.n_strata
    units = plural(design.nobs, "observation")
    if design.n_clusters:
        units = plural(design.n_clusters, "cluster")
    return f"{units} within {n_strata:,} strata" if n_strata else units
