"""The score of a candidate where rows come in correlated clusters, such as families.

Each row keeps its fitted probabilities. The rows of a cluster are tied together by a normal copula
with one shared factor, which takes a few values: given it, they are independent. That gives the
score's variance and its tails for a variant with too few carriers to speak for itself. For a
common one, the variance comes from the clusters' observed scores and needs no model.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse, special

from ordreg.errors import DataError, OrdregError
from ordreg.numerics.arrays import Bools, Floats, Ints, chunks, sum_at
from ordreg.regression.scan.saddlepoint import Generator, RowScores
from ordreg.sampling.few_clusters import FEW

N_NODES = 9
_NODES, _WEIGHTS = special.roots_hermitenorm(N_NODES)
_WEIGHTS /= _WEIGHTS.sum()
_MOST_CORRELATED = 0.97  # beyond it, so few nodes no longer give a smooth distribution
_PRIOR_CLUSTERS = 40  # informative clusters at which the model and the data count equally
MAX_CELLS = 5 * 10**6  # rows x levels


def check_clusters(n_clusters: int, n_rows: int, n_levels: int, has_counts: bool) -> None:
    """Refuse clusters for which the p-values would be wrong, or the memory too much."""
    if has_counts:
        raise OrdregError(
            "A scan with cluster= takes no freq_weights=. Repeat each row as often as its count."
        )
    if n_clusters < FEW:
        raise DataError(
            f"A scan needs at least {FEW} clusters to get small p-values right, and there are "
            f"{n_clusters}. Leave out cluster=, and make that column a factor among the covariates."
        )
    if n_rows * n_levels > MAX_CELLS:
        raise DataError(
            f"{n_rows:,} rows with {n_levels} levels are past the limit of a scan with clusters, "
            f"{MAX_CELLS:,} for their product."
        )


@dataclass(frozen=True, eq=False)
class ClusteredScores(RowScores):
    """Each row's r, as before, and how the rows of a cluster move together."""

    cluster: Ints  # (n,)
    observed: Floats  # (n,)
    correlation: float  # of the copula

    @classmethod
    def of(cls, scores: RowScores, cluster: Ints, observed: Floats) -> "ClusteredScores":
        """With the correlation at which the products of relatives' r have their observed sum."""
        from scipy.optimize import brentq

        def at(correlation: float) -> ClusteredScores:
            own = scores.values, scores.probabilities, scores.repeats
            return cls(*own, cluster, observed, correlation)

        def pairs(values: Floats) -> float:
            return float(np.square(sum_at(cluster, values)).sum() - values @ values)

        def excess(correlation: float) -> float:
            return pairs(at(correlation).loadings) - pairs(observed)

        if np.bincount(cluster).max() == 1 or pairs(observed) <= 1e-9 * (observed @ observed):
            return at(0.0)
        if excess(_MOST_CORRELATED) <= 0:
            return at(_MOST_CORRELATED)
        return at(brentq(excess, 0, _MOST_CORRELATED, xtol=1e-9))

    @cached_property
    def conditional(self) -> Floats:
        """The probabilities given each value of the shared factor: (nodes, K, n)."""
        shift, spread = np.sqrt(self.correlation) * _NODES[:, None], np.sqrt(1 - self.correlation)
        # The factor is discrete, so the latent variable is a mixture. Cutting it at that mixture's
        # quantiles leaves every row its own probabilities.
        grid = np.linspace(shift[0, 0] - 7 * spread, shift[-1, 0] + 7 * spread, 4001)
        given = special.ndtr((grid - shift) / spread)
        below = self.probabilities.cumsum(axis=0)[:-1]
        cumulative = np.array([np.interp(below, _WEIGHTS @ given, row) for row in given])
        return np.diff(cumulative, axis=1, prepend=0, append=1).clip(0)

    @cached_property
    def _means(self) -> Floats:
        """Of r given the factor: (nodes, n)."""
        return np.einsum("qkn,kn->qn", self.conditional, self.values)

    @cached_property
    def loadings(self) -> Floats:
        """The standard deviation of the part of r that a row shares with its cluster."""
        return np.sqrt(_WEIGHTS @ np.square(self._means))

    def summing(self, values: np.ndarray) -> sparse.csr_array:
        """The matrix that sums g * values[j] within clusters, for each j: (j and cluster, n)."""
        count, n = self.cluster.max() + 1, len(self.cluster)
        rows = (count * np.arange(len(values))[:, None] + self.cluster).ravel()
        return sparse.csr_array((values.ravel(), (rows, np.tile(np.arange(n), len(values)))))

    @cached_property
    def _shared_sums(self) -> sparse.csr_array:
        return self.summing(self.loadings[None])

    @cached_property
    def _cumulant_sums(self) -> tuple[list[sparse.csr_array], Floats]:
        """`summing` for the first three cumulants of r given the factor, and the fourth's mean.

        The fourth enters linearly, and needs no sums within clusters.
        """
        centred = self.values - self._means[:, None]
        term, moments = self.conditional * centred, []
        for _ in range(3):
            term *= centred
            moments.append(term.sum(axis=1))
        second, third, fourth = moments
        # They only correct a tail's shape, for which single precision is ample, and twice as quick.
        sums = [self.summing(values.astype(np.float32)) for values in (self._means, second, third)]
        return sums, (_WEIGHTS @ (fourth - 3 * second**2)).astype(np.float32)

    @cached_property
    def _mean_size(self) -> float:
        """The size of the average row's cluster."""
        return float(np.bincount(self.cluster)[self.cluster].mean())

    def effective_rows(self, squares: Floats) -> Floats:
        return super().effective_rows(squares) / self._mean_size

    def standardized(self, g: Floats) -> Floats:
        shared = self._shared_sums @ g.T
        own = np.square(g) @ (self.cumulants[0] - self.loadings**2)
        return g / np.sqrt(np.einsum("cm,cm->m", shared, shared) + own)[:, None]

    def sway(self, g: Floats) -> Floats:
        """A row's own sway, and that of the rest of its cluster if it pulls the same way."""
        relatives = (self._shared_sums @ g.T).T.take(self.cluster, axis=1)
        relatives -= g * self.loadings
        relatives *= np.sign(g)
        # The skew of r makes the shared part reach as far past its spread as the whole of r does.
        skew = self.reach / np.sqrt(self.cumulants[0]).clip(1e-150)
        return super().sway(g) + relatives.clip(0) * skew

    def generator(self, g: Floats, exact: Bools, radius: Floats) -> Generator:
        owner, row = np.divmod(np.flatnonzero(exact), g.shape[1])
        unit = owner * len(self.cluster) + self.cluster[row]
        order = np.argsort(unit, kind="stable")
        owner, row, unit = owner[order], row[order], unit[order]
        values = self.values[:, row] * g[owner, row]
        g[owner, row] = 0
        parts = [self._series(g[part]) for part in chunks(len(g), N_NODES * g.shape[1], 2**20)]
        series = np.vstack([np.zeros(len(g)), np.hstack(parts)])
        marginal = self.log_probabilities[:, row], self.repeats[row]
        sums = _ClusteredGenerator(
            series, radius, owner, values, *marginal, self.conditional[:, :, row], unit
        )
        # The series takes all the variance that the exact terms lack, and their covariance with it.
        series[0] = (1 - sums(np.zeros(len(g)))[2]).clip(0)
        return sums

    def _series(self, g: Floats) -> Floats:
        """The third and fourth cumulants of each sum, by the law of total cumulance."""
        by_row = np.ascontiguousarray(g.T, dtype=np.float32)
        power, given, weights = np.ones_like(by_row), [], _WEIGHTS.astype(np.float32)
        summings, mean_fourth = self._cumulant_sums
        for summing in summings:
            power *= by_row
            given.append((summing @ power).reshape(N_NODES, -1))
        mean, variance, third = given
        square = np.square(mean)
        second = weights @ (square + variance)
        skew = weights @ (mean * (square + 3 * variance) + third)
        tails = square * (square + 6 * variance) + 3 * np.square(variance) + 4 * mean * third
        tails = weights @ tails - 3 * np.square(second)
        series = np.array([skew, tails]).reshape(2, -1, len(g)).sum(axis=1, dtype=float)
        series[1] += mean_fourth @ (power * by_row)
        return series


@dataclass(frozen=True, eq=False)
class DesignEffects:
    """The variance of a score, over what it would be if the rows were independent.

    Pairs of relatives add the sum of a_i a_j h_i h_j to it, where a is what the covariates leave of
    a candidate, and h is the loading under the model, or else the observed r.
    """

    scores: ClusteredScores
    summing: sparse.csr_array  # within clusters, for both kinds of h
    squares: Floats  # (2, n): of h

    @classmethod
    def of(cls, scores: ClusteredScores) -> Self:
        both = np.array([scores.loadings, scores.observed])
        return cls(scores, scores.summing(both), np.square(both))

    def __call__(self, adjusted: Floats) -> Floats:
        """For each column a of `adjusted` (n, m), which is overwritten."""
        sums = self.summing @ adjusted
        sums = np.square(sums, out=sums).reshape(2, -1, sums.shape[1])
        squares = np.square(adjusted, out=adjusted)
        pairs = np.ones(sums.shape[1]) @ sums - [own @ squares for own in self.squares]
        modelled, observed = 1 + pairs / (self.scores.cumulants[0] @ squares)
        informative = self.scores.effective_rows(squares.T)
        trust = informative / (informative + _PRIOR_CLUSTERS)
        # Where a candidate contrasts close relatives, their pairs cancel most of the variance, and
        # the observed ones may by chance cancel all of it.
        return np.asarray(np.maximum(modelled + trust * (observed - modelled), modelled / 2))


@dataclass(frozen=True, eq=False)
class _ClusteredGenerator(Generator):
    """Exact terms of one cluster are independent only given its factor, which is averaged out."""

    conditional: Floats  # (nodes, K, e)
    unit: Ints  # (e,): tells apart the clusters of each sum, and never falls

    def select(self, keep: Bools) -> Self:
        terms = keep[self.owner]
        conditional = self.conditional.compress(terms, axis=2)
        return replace(super().select(keep), conditional=conditional, unit=self.unit[terms])

    def __call__(self, t: Floats) -> Floats:
        if not len(self.owner):
            return self.series_at(t)
        exponent = self.values * t[self.owner]
        top = exponent.max(axis=0)
        tilt = np.exp(exponent - top)
        total, first, second = (
            np.einsum("qke,ke->qe", self.conditional, factor)
            for factor in (tilt, tilt * self.values, tilt * np.square(self.values))
        )
        total = total.clip(1e-300)
        by_row = np.log(total) + top, first / total, second / total - np.square(first / total)
        starts = np.flatnonzero(np.diff(self.unit, prepend=-1))
        log_total, mean, variance = (np.add.reduceat(x, starts, axis=1) for x in by_row)
        highest = log_total.max(axis=0)
        posterior = _WEIGHTS[:, None] * np.exp(log_total - highest)
        mass = posterior.sum(axis=0)
        slope = np.einsum("qu,qu->u", posterior, mean) / mass
        spread = variance.clip(0) + np.square(mean - slope)
        by_cluster = highest + np.log(mass), slope, np.einsum("qu,qu->u", posterior, spread) / mass
        return self.series_at(t) + [sum_at(self.owner[starts], x, len(t)) for x in by_cluster]
