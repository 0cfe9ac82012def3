"""How the rows were sampled: weights, and the units whose totals vary from sample to sample."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.sampling.variance import VarianceMethod


class Stage(NamedTuple):
    """One stage of sampling, in which units were drawn within groups.

    The groups are the strata, or the units of the stage before. Units without a row in use count
    in `sizes`, and so add a score of zero. The variance of a total is the sum over groups of

        factor * (sum of the units' squares) - centring * (sum of the units) ** 2
    """

    unit: Ints | None  # of each row in use, from 0 without gaps; None where each is its own
    group: Ints  # of each unit in use
    sizes: Floats  # the units drawn in each group
    factor: Floats
    centring: Floats


class Replicates(NamedTuple):
    names: tuple[str, ...]
    weights: Floats  # (replicates, rows in use), on the scale of the design's `weights`
    multipliers: Floats  # of each one's squared deviation


@dataclass(frozen=True, eq=False)
class SamplingDesign:
    """How the rows in use were sampled. Clusters are numbered across strata, without gaps."""

    n_rows: int
    frequency: Floats | None = None
    sampling_weights: Floats | None = None  # scaled so that the mean over observations is 1
    cluster: Ints | None = None
    strata: Ints | None = None
    stages: tuple[Stage, ...] = ()  # none, unless the variance is by linearisation
    replicates: Replicates | None = None
    variance: VarianceMethod = field(default_factory=VarianceMethod)

    @cached_property
    def weights(self) -> Floats | None:
        """Each row's weight in the likelihood. They sum to `nobs`."""
        if self.frequency is None or self.sampling_weights is None:
            return self.sampling_weights if self.frequency is None else self.frequency
        return self.frequency * self.sampling_weights

    @property
    def weights_or_ones(self) -> Floats:
        """`weights`, for code that has no quicker way with unweighted rows."""
        return np.ones(self.n_rows) if self.weights is None else self.weights

    @property
    def repeats(self) -> Floats:
        """The observations that each row stands for."""
        return np.ones(self.n_rows) if self.frequency is None else self.frequency

    @property
    def nobs(self) -> int:
        return self.n_rows if self.frequency is None else round(self.frequency.sum())

    @property
    def n_clusters(self) -> int | None:
        return None if self.cluster is None else int(self.cluster.max()) + 1

    def units(self) -> tuple[Ints, Floats]:
        """The stratum of each independent unit (a cluster, or else a row), and its repeats."""
        strata = np.zeros(self.n_rows, dtype=np.intp) if self.strata is None else self.strata
        if self.cluster is None:
            return strata, self.repeats
        of_cluster = np.zeros(self.n_clusters or 0, dtype=np.intp)
        of_cluster[self.cluster] = strata
        return of_cluster, np.ones(len(of_cluster))

    def of_groups(self, rows: Ints) -> "SamplingDesign":
        """The design of groups that lie within the last stage's units, from a row of each."""
        weights = None if self.sampling_weights is None else self.sampling_weights[rows]
        stages = [s._replace(unit=s.unit[rows]) for s in self.stages if s.unit is not None]
        return SamplingDesign(
            len(rows), None, weights, stages=tuple(stages), variance=self.variance
        )
