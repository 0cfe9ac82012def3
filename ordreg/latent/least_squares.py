"""The least-squares fit of any moment model to sample statistics: DWLS, ULS and WLS.

With statistics s of covariance G, implied values m of Jacobian J, and weights W, the fit minimises
T = (s - m)' W (s - m). The estimates have the covariance P^-1 J'W G W J P^-1, where P = J'WJ, and
T is a sum of chi-squares whose multiples are the eigenvalues of UG, where U = W - WJ P^-1 J'W
(Browne 1984). The test matches T's mean and variance to a chi-square's (Asparouhov and Muthen
2010). A Jacobian may have deficient rank, as where a parameter enters as a square and is zero.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from ordreg.core.objective import Objective
from ordreg.errors import DataError, check_choice
from ordreg.latent.design_errors import Errors, from_scores
from ordreg.latent.moment_model import MomentModel, NormalMoments, Standardized
from ordreg.latent.sample_statistics import SampleStatistics
from ordreg.latent.statistic_layout import StatisticLayout
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation
from ordreg.numerics.rank import scaled_inverse
from ordreg.report.hypothesis import chi_square_pvalue
from ordreg.sampling.variance import VarianceMethod

ESTIMATORS = ("dwls", "uls", "wls")
TOLERANCE = 1e-9  # the squared distance from the minimum, in standard errors


@dataclass(frozen=True, eq=False)
class GroupByGroup(MomentModel):
    """One model for each group, each on some of the parameters.

    Least squares takes their Jacobians one at a time, so its work grows only as the groups do.
    """

    models: Sequence[MomentModel]
    positions: Sequence[Ints]  # of each one's parameters, without repeats

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", self.models[0].levels)

    def moments(self, point: Floats) -> NormalMoments:
        each = [m.moments(point[at]) for m, at in zip(self.models, self.positions, strict=True)]
        return NormalMoments(*map(np.concatenate, zip(*each, strict=True)))

    def jacobian(self, point: Floats) -> NormalMoments:
        identity = np.eye(len(point))
        each = [
            [part @ identity[at] for part in model.jacobian(point[at])]
            for model, at in zip(self.models, self.positions, strict=True)
        ]
        return NormalMoments(*map(np.concatenate, zip(*each, strict=True)))

    def group_jacobian(self, group: int, point: Floats, layout: StatisticLayout) -> Floats:
        """That of a group's statistics, in its own parameters."""
        own = point[self.positions[group]]
        return as_statistics(Standardized(self.models[group]).jacobian(own), layout)


def as_statistics(moments: NormalMoments, layout: StatisticLayout, group: int = 0) -> Floats:
    """A group's standardised moments in the order of its statistics, or a Jacobian's rows so."""
    covariance, mean, slopes, thresholds = (part[min(group, len(part) - 1)] for part in moments)
    continuous = np.arange(layout.n_ordinal, layout.n_variables)
    flat = slopes.reshape(layout.n_variables * layout.n_covariates, *slopes.shape[2:])
    variances = covariance[continuous, continuous]
    return np.concatenate([thresholds, mean[continuous], flat, covariance[layout.pairs], variances])


@dataclass(frozen=True, eq=False)
class Weights:
    """W, as each group's diagonal or whole matrix. It is zero for statistics that are not known."""

    groups: Sequence[Floats]

    @classmethod
    def of(cls, statistics: SampleStatistics, estimator: str) -> "Weights":
        """Each is on the scale of an inverse covariance, so that T is on that of a chi-square."""
        check_choice("estimator", estimator, ESTIMATORS)
        groups = statistics.groups
        if estimator == "uls":
            return cls([np.where(group.known, group.nobs - 1, 0.0) for group in groups])
        if estimator == "dwls":
            return cls([g.known / np.where(g.known, g.normal_variances, 1) for g in groups])
        return cls([_full_weights(statistics, g) for g in range(len(groups))])

    def of_group(self, group: int, values: Floats) -> Floats:
        """The group's weights times a vector or a matrix."""
        weights = self.groups[group]
        return weights @ values if weights.ndim == 2 else (values.T * weights).T

    def times(self, values: Floats, first: int = 0) -> Floats:
        """The same for the statistics of several groups in turn, from the `first`."""
        parts = np.split(values, len(values) // len(self.groups[0]))
        weighted = [self.of_group(first + g, part) for g, part in enumerate(parts)]
        return weighted[0] if len(parts) == 1 else np.concatenate(weighted)

    def products(self, group: int, jacobian: Floats, layout: StatisticLayout) -> Floats:
        """A group's J'WJ."""
        weights, split = self.groups[group], layout.spans["covariances"].start
        if weights.ndim == 2:
            return jacobian.T @ weights @ jacobian
        # Most statistics are covariances, and most parameters are thresholds that leave them be.
        products = jacobian[:split].T * weights[:split] @ jacobian[:split]
        used = np.flatnonzero(jacobian[split:].any(axis=0))
        rest = jacobian[split:, used]
        products[np.ix_(used, used)] += rest.T * weights[split:] @ rest
        return products

    def only(self, part: slice) -> "Weights":
        """The weights on `part` of each group's statistics, when the rest are fitted exactly."""
        groups = [np.zeros_like(weights) for weights in self.groups]
        for kept, weights in zip(groups, self.groups, strict=True):
            if weights.ndim == 1:
                kept[part] = weights[part]
            else:
                kept[part, part] = scaled_inverse(scaled_inverse(weights)[0][part, part])[0]
        return Weights(groups)

    def traces(self, statistics: SampleStatistics) -> tuple[float, float]:
        """The traces of WG and of its square."""
        first = second = 0.0
        for run, (_, block) in zip(statistics.linked, statistics.covariance, strict=True):
            if self.groups[0].ndim == 1:
                own = np.concatenate([self.groups[g] for g in run])
                first += float(own @ block.diagonal())
                second += own @ np.einsum("ij,ij,j->i", block, block, own)
            else:
                product = self.times(block, run[0])
                first += product.trace()
                second += np.einsum("ij,ji->", product, product)
        return first, second


def _full_weights(statistics: SampleStatistics, g: int) -> Floats:
    group, design = statistics.groups[g], statistics.design
    weights, rank = scaled_inverse(group.covariance(normal=True))
    if rank < group.known.sum() or group.nobs <= rank + 1:
        raise DataError(
            f"WLS inverts the covariance of {group.known.sum():,} statistics, which "
            f"{group.nobs:,.0f} rows{'' if design is None else ' under this design'} cannot "
            'estimate. Use estimator="dwls".'
        )
    return weights


@dataclass(frozen=True, eq=False)
class Discrepancy(Objective):
    """-T / 2, with the Gauss-Newton information J'WJ."""

    model: MomentModel
    statistics: SampleStatistics
    weights: Weights

    @classmethod
    def of(cls, model: MomentModel, statistics: SampleStatistics, estimator: str = "dwls") -> Self:
        return cls(model, statistics, Weights.of(statistics, estimator))

    @property
    def ordered(self) -> list[slice]:
        return self.model.ordered

    def implied(self, point: Floats) -> Floats:
        """The model's values of all the statistics."""
        moments, layout = Standardized(self.model).moments(point), self.statistics.layout
        groups = range(len(self.statistics.groups))
        return np.concatenate([as_statistics(moments, layout, g) for g in groups])

    def group_jacobians(self, point: Floats) -> list[tuple[Ints, Floats]]:
        """For each group, the positions of some parameters and the Jacobian in those."""
        model, layout = self.model, self.statistics.layout
        if isinstance(model, GroupByGroup):
            return [
                (at, model.group_jacobian(g, point, layout)) for g, at in enumerate(model.positions)
            ]
        jacobian, every = Standardized(model).jacobian(point), np.arange(len(point))
        groups = range(len(self.statistics.groups))
        return [(every, as_statistics(jacobian, layout, g)) for g in groups]

    def jacobian(self, point: Floats) -> Floats:
        """J, for all the statistics and parameters."""
        jacobian = np.zeros((len(self.statistics.values), len(point)))
        for g, (at, own) in enumerate(self.group_jacobians(point)):
            jacobian[self.statistics.span(g), at] = own
        return jacobian

    def evaluate(self, point: Floats) -> Evaluation:
        with np.errstate(all="ignore"):
            residuals = self.statistics.values - self.implied(point)
            pull = self.weights.times(residuals)
            if not np.isfinite(value := -float(residuals @ pull) / 2):
                return OUTSIDE
        gradient, information = np.zeros(len(point)), np.zeros((len(point), len(point)))
        for g, (at, own) in enumerate(self.group_jacobians(point)):
            gradient[at] += pull[self.statistics.span(g)] @ own
            products = self.weights.products(g, own, self.statistics.layout)
            information[np.ix_(at, at)] += products
        return Evaluation(value, gradient, Information.dense(information))


class ScaledTest(NamedTuple):
    """A discrepancy, scaled and shifted to have a chi-square's mean and variance."""

    statistic: float
    df: int
    pvalue: float
    unscaled: float

    @classmethod
    def of(
        cls, unscaled: float, df: int, traces: tuple[float, float], statistics: SampleStatistics
    ) -> "ScaledTest":
        """From the traces of UG and of its square."""
        if df <= 0:
            return cls(0.0, 0, math.nan, unscaled)
        mean, squares = traces
        if statistics.design is not None:
            # G estimated from few clusters has eigenvalues too far apart. This is the unbiased
            # estimate for a Wishart matrix (Srivastava 2005), plus the variance of `mean` itself.
            units = max(statistics.design.variance.df, 2)
            squares = (squares - mean**2 / units) * units**2 / ((units + 2) * (units - 1))
            squares = max(squares, mean**2 / df) * (1 + 1 / units)
        statistic = max(df + (unscaled - mean) * math.sqrt(df / squares), 0.0)
        return cls(statistic, df, chi_square_pvalue(statistic, df), unscaled)


@dataclass(frozen=True, eq=False)
class LeastSquaresFit:
    """Errors and tests at a minimum, each computed on first use."""

    discrepancy: Discrepancy
    point: Floats

    @property
    def statistics(self) -> SampleStatistics:
        return self.discrepancy.statistics

    @property
    def weights(self) -> Weights:
        return self.discrepancy.weights

    @cached_property
    def residuals(self) -> Floats:
        """Zero for a statistic that is not known."""
        statistics = self.statistics
        return (statistics.values - self.discrepancy.implied(self.point)) * statistics.known

    @cached_property
    def unscaled(self) -> float:
        """T."""
        return float(self.residuals @ self.weights.times(self.residuals))

    @cached_property
    def jacobian(self) -> Floats:
        return self.discrepancy.jacobian(self.point)

    @cached_property
    def _wj(self) -> Floats:
        """WJ."""
        return self.weights.times(self.jacobian)

    @cached_property
    def information(self) -> Floats:
        """P."""
        return self.jacobian.T @ self._wj

    @cached_property
    def _inverse(self) -> tuple[Floats, int]:
        return scaled_inverse(self.information)

    @property
    def rank(self) -> int:
        """The number of parameters that the data determine."""
        return self._inverse[1]

    @property
    def df(self) -> int:
        return int(self.statistics.known.sum()) - self.rank

    def _g_times(self, columns: Floats) -> Floats:
        """G times a matrix."""
        return np.concatenate([block @ columns[at] for at, block in self.statistics.covariance])

    @cached_property
    def _gwj(self) -> Floats:
        """GWJ."""
        return self._g_times(self._wj)

    @cached_property
    def _design_effects(self) -> Floats:
        """P^-1 J'WGWJ: the estimates' covariance over P^-1, which it would be if W were G^-1."""
        return self._inverse[0] @ (self._wj.T @ self._gwj)

    @cached_property
    def _covariance(self) -> Floats:
        covariance = self._design_effects @ self._inverse[0]
        return (covariance + covariance.T) / 2

    @cached_property
    def errors(self) -> Errors:
        """The estimates' covariance, under the design if there is one."""
        design = self.statistics.design
        if design is None:
            return Errors(self._covariance, VarianceMethod())
        if not design.variance.few_clusters:
            return Errors(self._covariance, design.variance)
        group = np.empty((design.n_rows, 1))
        for g, own in enumerate(self.statistics.groups):
            group[own.rows] = g
        scores = self.statistics.influence_on(self._wj)
        return from_scores(self._inverse[0], scores, np.arange(design.n_rows), group, design)

    def influence(self) -> Floats:
        """Each row's influence (rows, k) on the estimates, per unit of its weight."""
        return self.statistics.influence_on(self._wj @ self._inverse[0])

    @cached_property
    def test(self) -> ScaledTest:
        """Of the model against free statistics. With DWLS, this is the test called WLSMV."""
        first, second = self.weights.traces(self.statistics)
        gwj, effects = self._gwj, self._design_effects
        cross = np.einsum("ij,ij->", self._inverse[0], gwj.T @ self.weights.times(gwj))
        traces = (
            first - effects.trace(),
            second - 2 * cross + np.einsum("ij,ji->", effects, effects),
        )
        return ScaledTest.of(self.unscaled, self.df, traces, self.statistics)

    @cached_property
    def independence_test(self) -> ScaledTest:
        """Of the model in which all covariances are zero and the rest is free."""
        statistics, part = self.statistics, self.statistics.layout.spans["covariances"]
        weights, df = self.weights.only(part), sum(g.known[part].sum() for g in statistics.groups)
        unscaled = float(statistics.values @ weights.times(statistics.values))
        return ScaledTest.of(unscaled, int(df), weights.traces(statistics), statistics)

    def difference_test(self, smaller: "LeastSquaresFit") -> ScaledTest:
        """Of a model that this one contains, fitted with the same weights (Satorra 2000)."""
        layout, df = self.statistics.layout, self.rank - smaller.rank
        units = [
            layout.units(group.values) / np.where(group.known, 1, np.nan)
            for group in self.statistics.groups
        ]
        big, small = (
            np.nan_to_num(fit.jacobian / np.concatenate(units)[:, None]) for fit in (self, smaller)
        )
        # The smaller model's directions, in this one's parameters.
        within = scaled_inverse(big.T @ big)[0] @ (big.T @ small)
        inverse, kept = self._inverse[0], scaled_inverse(within.T @ self.information @ within)[0]
        tested = (inverse - within @ kept @ within.T) @ (self.information @ self._design_effects)
        traces = tested.trace(), np.einsum("ij,ji->", tested, tested)
        return ScaledTest.of(smaller.unscaled - self.unscaled, df, traces, self.statistics)

    def residual_variances(self) -> Floats:
        """The variance of each of the `residuals`."""
        own = np.concatenate([block.diagonal() for _, block in self.statistics.covariance])
        fitted = self._covariance @ self.jacobian.T - 2 * self._inverse[0] @ self._gwj.T
        return own + np.einsum("ik,ki->i", self.jacobian, fitted)

    def score_tests(self, columns: Floats) -> tuple[Floats, Floats, Floats]:
        """For further parameters with these columns of J, each added by itself.

        Returns:
            The robust chi-square on 1 df, the expected fall in T and the expected estimate. They
            are NaN for a parameter that would not be identified.
        """
        own = columns - self.jacobian @ (self._inverse[0] @ (self._wj.T @ columns))
        weighted = self.weights.times(own)
        information = np.einsum("ik,ik->k", own, weighted)
        whole = np.einsum("ik,ik->k", columns, self.weights.times(columns))
        information[~(information > 1e-9 * whole)] = np.nan
        score = self.residuals @ weighted
        variance = np.einsum("ik,ik->k", weighted, self._g_times(weighted))
        variance[np.isnan(information)] = np.nan
        return score**2 / variance, score**2 / information, score / information
