"""Degrees of freedom for a fit with few groups.

Maximum likelihood makes a variance too small by the share of the groups that the fixed terms use
up, and what is left of them estimates it only roughly. A group-level term's z statistic is then
distributed about as sqrt(c) t(nu), for an inflation c and Satterthwaite's nu. The estimates and
standard errors stay the usual ones. Each statistic is referred to the t or F distribution that has
that same 5% critical value, so that its df allow for both.
"""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from ordreg.numerics.arrays import Floats, Ints, add_up
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.regression.mixed.laplace import Mode, working_information
from ordreg.regression.mixed.problem import MixedProblem
from ordreg.regression.mixed.solve import MixedSolution
from ordreg.sampling.few_clusters import BiasReduced, EstimatedCovariance

FEW_GROUPS = 100
_MANY_DF = 200  # with more, a 5% test by the normal rejects under 5.2%


@dataclass(frozen=True, eq=False)
class _MatchedDf(EstimatedCovariance):
    """A covariance whose df are found on first use. `to_fixed` maps the fixed part's point."""

    problem: MixedProblem
    solution: MixedSolution
    to_fixed: Floats  # (parameters, size of that point): the Jacobian

    @abstractmethod
    def each(self, gradients: Floats) -> tuple[Floats, Floats]:
        """c and nu for each quantity, given its gradient in the fixed part's point."""

    @abstractmethod
    def jointly(self, gradients: Floats) -> tuple[float, float, int]:
        """c, the F's denominator df, and the number of independent quantities."""

    def satterthwaite(self, gradients: Matrix) -> Floats:
        return _matched_df(*self.each(gradients.dot(self.to_fixed)), 1)

    def wishart_df(self, gradients: Floats) -> float:
        inflation, df, count = self.jointly(gradients @ self.to_fixed)
        return float(_matched_df(np.array(inflation), np.array(df), count))

    def of_fixed(self) -> Self:
        """The covariance of the coefficients and thresholds alone."""
        fixed = self.solution.coordinates.random.fixed
        return replace(self, root=fixed(self.root), to_fixed=fixed(self.to_fixed))

    def _information(self, problem: MixedProblem, groupings: list[int]) -> Floats:
        """`working_information`, with a column for each effect of each group of some groupings."""
        coordinates, n_groups = self.solution.coordinates, problem.data.n_groups
        grouping_of = coordinates.random.grouping_of
        effects = np.flatnonzero(np.isin(grouping_of, groupings))
        sizes = n_groups[grouping_of[effects]]

        def of_block(mode: Mode) -> list[Floats]:
            part, columns = mode.part, Matrix.empty(len(mode.shift))
            if len(effects):
                groups = problem.data.groups[grouping_of[effects]][:, part.block.positions]
                values = part.columns[part.order.argsort()[effects]]
                columns = Matrix.from_entries(
                    groups.T + sizes.cumsum() - sizes, values.T, sizes.sum()
                )
            return [working_information(mode, columns)]

        likelihood = problem.likelihood(coordinates, 1)
        [information] = add_up(likelihood.at_modes(self.solution.point, of_block))
        if (basis := coordinates.fixed.basis) is None:
            return information
        expansion = np.eye(len(information))[:, len(basis) - basis.shape[1] :]
        expansion[: len(basis), : basis.shape[1]] = basis
        return expansion.T @ information @ expansion


class _Sensitivity(NamedTuple):
    """How the fixed part's covariance root @ root.T depends on some variances and covariances."""

    root: Floats
    slopes: Floats  # (k, r, r): its derivatives, in coordinates where it is the identity
    bias: Floats  # (k,): how much larger those parameters would be by restricted likelihood
    covariance: Floats  # (k, k): of their estimates
    # By effect: its number of like groups G, and G - p. A saved fit has its limits instead.
    counts: Mapping[int, tuple[float, float]]


@dataclass(frozen=True, eq=False)
class FewGroups(_MatchedDf):
    """The inverse information. c and nu come from one scoring step of the restricted likelihood.

    That step is taken in the linear mixed model that approximates the fit. With G like groups and p
    group-level terms, the constant included, it gives c = G / (G - p) and nu = G - p.
    """

    @cached_property
    def _sensitivity(self) -> _Sensitivity:
        coordinates, n_groups = self.solution.coordinates, self.problem.data.n_groups
        random, size = coordinates.random, coordinates.fixed.size
        few = np.flatnonzero(n_groups < FEW_GROUPS).tolist()
        information = self._information(self.problem, few)
        root = _inverse_root(information[:size, :size])
        # With X the fixed columns and Z the groups', these are X' inv(V) Z, whitened, and Z' P Z.
        between = root.T @ information[:size, size:]
        restricted = information[size:, size:] - between.T @ between
        effects = np.flatnonzero(np.isin(random.grouping_of, few))
        edges = pairwise(np.append(0, n_groups[random.grouping_of[effects]].cumsum()))
        of_effect = {effect: slice(*ends) for effect, ends in zip(effects, edges, strict=True)}
        pairs = [
            (of_effect[a], of_effect[b])
            for a, b in zip(*random.entries, strict=True)
            if a in of_effect
        ]
        # A parameter adds Z_a Z_b' + Z_b Z_a' to V. The restricted information of two of them is
        # half the trace of P times the one times P times the other.
        slopes = np.array([between[:, a] @ between[:, b].T for a, b in pairs])
        slopes += slopes.transpose(0, 2, 1).copy()
        expected = [
            [
                np.vdot(restricted[a, c], restricted[b, d])
                + np.vdot(restricted[a, d], restricted[b, c])
                for c, d in pairs
            ]
            for a, b in pairs
        ]
        half = _inverse_root(np.array(expected))
        covariance = half @ half.T
        bias = covariance @ np.einsum("kii->k", slopes) / 2
        counts = {
            int(effect): _group_counts(restricted[own, own], between[:, own])
            for effect, own in of_effect.items()
        }
        return _Sensitivity(root, slopes, bias, covariance, counts)

    def _from_shares(self, shares: Floats) -> tuple[Floats, Floats]:
        """From the derivatives (n, k) of the logs of some variances."""
        bias, covariance = self._sensitivity.bias, self._sensitivity.covariance
        variances = np.einsum("nk,kl,nl->n", shares, covariance, shares)
        return 1 + (shares @ bias).clip(0), 2 / variances.clip(1e-12)

    def each(self, gradients: Floats) -> tuple[Floats, Floats]:
        white = gradients @ self._sensitivity.root
        white /= np.linalg.norm(white, axis=1, keepdims=True).clip(1e-300)
        return self._from_shares((white @ self._sensitivity.slopes * white).sum(axis=2).T)

    def jointly(self, gradients: Floats) -> tuple[float, float, int]:
        axes = _orthonormal_rows(gradients @ self._sensitivity.root)
        shares = (axes @ self._sensitivity.slopes * axes).sum(axis=(1, 2)) / max(len(axes), 1)
        inflation, df = self._from_shares(shares[None])
        return float(inflation[0]), float(df[0]), max(len(axes), 1)

    def ratio_pvalue(self, statistic: float, gradients: Floats) -> float | None:
        """The p-value of a likelihood ratio for these quantities; None where chi-square holds.

        Among G like groups, the ratio is G log(1 + q F / nu) for an exact F on q and nu df.
        """
        inflation, df, count = self.jointly(gradients @ self.to_fixed)
        if np.isinf(_matched_df(np.array(inflation), np.array(df), count)):
            return None
        with np.errstate(over="ignore"):
            return float(
                special.fdtrc(count, df, np.expm1(statistic / (inflation * df)) * df / count)
            )

    def ratio_roots(self, gradients: Floats, z: float) -> Floats:
        """The root of the likelihood ratio at which each quantity's p-value is that of z."""
        inflation, df = self.each(gradients @ self.to_fixed)
        t = special.stdtrit(df, special.ndtr(z))
        roots = np.sqrt(inflation * df * np.log1p(t**2 / df))
        return np.where(np.isinf(_matched_df(inflation, df, 1)), z, roots)

    def upper_root(self, effect: int, z: float) -> float:
        """The root of the likelihood ratio that makes the upper limit of a standard deviation.

        Among G like groups, their estimated variance over the true one is x = chi-square / G on
        G - p df, and the likelihood ratio of the true one is G (x - 1 - log x).
        """
        count, df = self._sensitivity.counts.get(effect, (np.inf, np.inf))
        if not 0.5 < df < np.inf:
            return z
        x = special.chdtri(df, special.ndtr(z)) / count
        return max(z, float(np.sqrt(count * (x - 1 - np.log(x)))))


@dataclass(frozen=True, eq=False)
class SandwichDf(_MatchedDf):
    """A sandwich. c and nu are those that the bias-reduced sandwich of the fixed part implies."""

    clusters: Ints  # of each row
    scores: Floats  # (clusters, size of the fixed part's point)

    @cached_property
    def _sandwiches(self) -> tuple[Covariance, BiasReduced]:
        own = (self.problem.resampled(1.0 * (self.clusters == k)) for k in range(len(self.scores)))
        products = np.array([self._information(problem, []) for problem in own])
        root = _inverse_root(products.sum(axis=0))
        totals, count = self.scores @ root, len(self.scores)
        plain = Covariance(root @ totals.T * np.sqrt(count / (count - 1)))
        return plain, BiasReduced.of_clusters(Covariance(root), totals, root.T @ products @ root)

    def each(self, gradients: Floats) -> tuple[Floats, Floats]:
        plain, reduced = self._sandwiches
        inflation = reduced.variances(gradients) / plain.variances(gradients).clip(1e-300)
        return inflation.clip(1), reduced.satterthwaite(Matrix.from_array(gradients))

    def jointly(self, gradients: Floats) -> tuple[float, float, int]:
        reduced = self._sandwiches[1]
        count = max(len(_orthonormal_rows(gradients @ reduced.white)), 1)
        df = reduced.wishart_df(gradients)
        if not df - count + 1 > 0.5:
            return np.nan, np.nan, count
        inflation = self.each(gradients)[0].mean()
        return float(inflation * df / (df - count + 1)), df - count + 1, count


def _group_counts(restricted: Floats, between: Floats) -> tuple[float, float]:
    """G and G - p of the like groups that would estimate an effect's variance as well as these.

    Satterthwaite's approximation gives G - p. The fixed terms take the share p / G of the trace.
    """
    left = float(np.trace(restricted))
    if left <= 0:
        return 0.0, 0.0
    df = left**2 / float(np.vdot(restricted, restricted))
    return df * (1 + float(np.vdot(between, between)) / left), df


def _matched_df(inflation: Floats, df: Floats, count: int) -> Floats:
    """The df with which Hotelling's test has the 5% critical value of c times an F on nu df."""
    critical, known = _critical_values(count)
    wanted = inflation * count * special.fdtri(count, df, 0.95)
    matched = np.exp(
        np.interp(np.log(wanted - special.chdtri(count, 0.05) + 1e-12).clip(-30), critical, known)
    )
    # Rounding keeps a whole number whole, as where c is 1.
    return np.where(matched > _MANY_DF, np.inf, np.round(matched, 3) + count - 1)


@cache
def _critical_values(count: int) -> tuple[Floats, Floats]:
    """The logs of those critical values' excess over chi-square's, and of their denominator df."""
    df = np.geomspace(2 * _MANY_DF, 0.51, 2_000)
    critical = (df + count - 1) * count / df * special.fdtri(count, df, 0.95)
    return np.log(critical - special.chdtri(count, 0.05)), np.log(df)


def _inverse_root(information: Floats) -> Floats:
    """A root of the inverse, without the directions that nothing informs."""
    scale = np.sqrt(np.abs(information.diagonal())).clip(1e-150)
    sizes, axes = np.linalg.eigh(information / np.outer(scale, scale))
    kept = sizes > 1e-10
    return axes[:, kept] / np.sqrt(sizes[kept]) / scale[:, None]


def _orthonormal_rows(vectors: Floats) -> Floats:
    vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-300)
    _, sizes, axes = np.linalg.svd(vectors, full_matrices=False)
    return axes[sizes > 1e-9]
