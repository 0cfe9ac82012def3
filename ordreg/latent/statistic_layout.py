"""Where each of a group's sample statistics lies in their vector."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordreg.numerics.arrays import Floats, Ints


@dataclass(frozen=True)
class StatisticLayout:
    """The order of one group's statistics. The ordinal variables come first.

    It is: thresholds, continuous means, slopes (variable by variable), the covariances above the
    diagonal (row by row), and continuous variances. Ordinal variables have mean 0 and variance 1.
    """

    n_thresholds: tuple[int, ...]  # of each ordinal variable
    n_variables: int
    n_covariates: int

    @property
    def n_ordinal(self) -> int:
        return len(self.n_thresholds)

    @cached_property
    def threshold_owner(self) -> Ints:
        return np.repeat(np.arange(self.n_ordinal), np.array(self.n_thresholds, dtype=int))

    @cached_property
    def pairs(self) -> tuple[Ints, ...]:
        return np.triu_indices(self.n_variables, 1)

    @cached_property
    def spans(self) -> dict[str, slice]:
        n_continuous = self.n_variables - self.n_ordinal
        sizes = {
            "thresholds": sum(self.n_thresholds),
            "means": n_continuous,
            "slopes": self.n_variables * self.n_covariates,
            "covariances": len(self.pairs[0]),
            "variances": n_continuous,
        }
        stops = np.cumsum(list(sizes.values())).tolist()
        return {k: slice(stop - n, stop) for (k, n), stop in zip(sizes.items(), stops, strict=True)}

    @property
    def size(self) -> int:
        return self.spans["variances"].stop

    @cached_property
    def pair_place(self) -> Ints:
        """(p, p): the position of each covariance."""
        place = np.zeros((self.n_variables,) * 2, dtype=np.intp)
        place[self.pairs] = np.arange(self.size)[self.spans["covariances"]]
        return place + place.T

    def margin_places(self, j: int) -> Ints:
        """The positions of a variable's thresholds and slopes, or its mean, slopes and variance."""
        slopes = self.spans["slopes"].start + j * self.n_covariates + np.arange(self.n_covariates)
        if j < self.n_ordinal:
            return np.concatenate([np.flatnonzero(self.threshold_owner == j), slopes])
        mean, variance = (self.spans[k].start + j - self.n_ordinal for k in ("means", "variances"))
        return np.array([mean, *slopes, variance])

    def covariance(self, values: Floats) -> Floats:
        """The matrix (p, p) in a group's statistics."""
        matrix = values[self.pair_place]
        np.fill_diagonal(matrix, [*np.ones(self.n_ordinal), *values[self.spans["variances"]]])
        return matrix

    def units(self, values: Floats) -> Floats:
        """What standardises each of a group's statistics, from the variables' deviations."""
        sd = np.sqrt(self.covariance(values).diagonal())
        own, (first, second) = sd[self.n_ordinal :], self.pairs
        parts = [sd[self.threshold_owner], own, sd.repeat(self.n_covariates)]
        return np.concatenate([*parts, sd[first] * sd[second], own**2])
