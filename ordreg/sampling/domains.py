"""Weighted means within groups of rows, each with the variance that the design gives it.

A group is a subpopulation: its mean is a ratio of two totals over the whole sample, so every
cluster of the design counts in its variance (Lumley 2010, Complex Surveys, section 2.5).
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.sampling.design import Replicates, SamplingDesign, Stage
from ordreg.sampling.few_clusters import FEW
from ordreg.sampling.stages import design_df, replicate_df


@dataclass(frozen=True, eq=False)
class _StageCells:
    """A stage's units and strata, each cut into its parts in the domains."""

    part_of_row: Ints
    repeats: Floats  # how many identical units each part stands for
    stratum: Ints  # of each part
    domain: Ints  # of each part
    cell: Ints  # each part's stratum within its domain

    @classmethod
    def of(cls, stage: Stage, domain: Ints, count: int, frequency: Floats | None) -> "_StageCells":
        if stage.unit is None:
            part, stratum, own = np.arange(len(domain)), stage.group, domain
        else:
            part, keys = pd.factorize(stage.unit.astype(np.int64) * count + domain)
            stratum, own = stage.group[keys // count], keys % count
        repeats = frequency if stage.unit is None and frequency is not None else np.ones(len(own))
        cell = pd.factorize(stratum.astype(np.int64) * count + own)[0]
        return cls(part, repeats, stratum, own, cell)

    def variances(self, stage: Stage, influence: Floats, count: int) -> Floats:
        """`Stage`'s formula for each domain's total of the rows' weighted `influence`."""
        sums = np.bincount(self.part_of_row, influence)
        in_cell = np.bincount(self.cell, sums)[self.cell]
        squares = stage.factor[self.stratum] * sums**2 / self.repeats
        centring = stage.centring[self.stratum] * sums * in_cell
        return np.bincount(self.domain, squares - centring, count).astype(float)


@dataclass(frozen=True, eq=False)
class Domains:
    """Groups of a design's rows, numbered from 0. Each has at least one row.

    With `plain_clusters`, a group that has few of them gets the bias-reduced variance and the df of
    few_clusters.py. For a mean, a cluster's share of the information is its share of the rows.
    """

    design: SamplingDesign
    codes: Ints
    plain_clusters: bool = False

    @cached_property
    def count(self) -> int:
        return int(self.codes.max()) + 1

    @cached_property
    def nobs(self) -> Floats:
        return self._totals(self.design.frequency)

    @cached_property
    def _weights(self) -> Floats:
        return self.design.weights_or_ones

    @cached_property
    def _weight_totals(self) -> Floats:
        return self._totals(self._weights)

    @cached_property
    def _cells(self) -> list[_StageCells]:
        frequency = self.design.frequency
        return [_StageCells.of(s, self.codes, self.count, frequency) for s in self.design.stages]

    def _totals(self, values: Floats | None) -> Floats:
        return np.bincount(self.codes, values, self.count).astype(float)

    @cached_property
    def df(self) -> Floats:
        """The degrees of freedom that each would have as `subpop=`; infinite without a design."""
        if (replicates := self.design.replicates) is not None:
            found = [replicate_df(replicates.weights[:, rows]) for rows in _members(self.codes)]
        elif self.design.stages:
            stage, cells = self.design.stages[0], self._cells[0]
            found = [
                design_df(stage._replace(unit=None, group=cells.stratum[own]), cells.repeats[own])
                for own in _members(cells.domain)
            ]
        else:
            return np.full(self.count, np.inf)
        df = np.array(found, dtype=float)
        return (
            np.where(self._has_few_clusters, self._satterthwaite, df) if self.plain_clusters else df
        )

    @cached_property
    def _has_few_clusters(self) -> Bools:
        counts = np.bincount(self._cells[0].domain)
        return (counts > 1) & (counts < FEW)

    @cached_property
    def _leverages(self) -> Floats:
        """Each cluster's share of a domain's rows; zero where it has them all."""
        cells = self._cells[0]
        shares = np.bincount(cells.part_of_row, self._weights) / self._weight_totals[cells.domain]
        return np.where(self._has_few_clusters[cells.domain], shares, 0)

    @property
    def _satterthwaite(self) -> Floats:
        """One over the sum of the squared covariances of the clusters' adjusted totals."""
        domain, own = self._cells[0].domain, self._leverages**2
        shared = own / (1 - self._leverages)
        squares = np.bincount(domain, own - shared**2) + np.bincount(domain, shared) ** 2
        return 1 / squares.clip(1e-300)

    def _bias_reduced(self, influence: Floats) -> Floats:
        cells = self._cells[0]
        totals = np.bincount(cells.part_of_row, influence)
        return np.bincount(cells.domain, totals**2 / (1 - self._leverages)).astype(float)

    def means(self, values: Floats) -> Floats:
        return self._totals(self._weights * values) / self._weight_totals

    def variances(self, values: Floats) -> Floats:
        """Those of `means`. NaN for a domain that lies in one cluster, where nothing varies."""
        deviations = values - self.means(values)[self.codes]
        if self.design.replicates is not None:
            variances = self._replicated(self.design.replicates, deviations)
        elif self.design.stages:
            influence = self._weights * deviations / self._weight_totals[self.codes]
            stages = zip(self._cells, self.design.stages, strict=True)
            parts = [cells.variances(stage, influence, self.count) for cells, stage in stages]
            variances = np.sum(parts, axis=0).clip(0)
            if self.plain_clusters:
                reduced = self._bias_reduced(influence)
                variances = np.where(self._has_few_clusters, reduced, variances)
        else:
            variances = self._totals(self._weights * deviations**2) / self._weight_totals**2
        return np.where(self.df > 0, variances, np.nan)

    def _replicated(self, replicates: Replicates, deviations: Floats) -> Floats:
        """A replicate that gives a domain no weight has no mean there; the others stand for it."""
        sizes = np.array([self._totals(weights) for weights in replicates.weights])
        sums = np.array([self._totals(weights * deviations) for weights in replicates.weights])
        shifts = np.divide(sums, sizes, np.zeros_like(sums), where=sizes > 0)
        multipliers = replicates.multipliers
        with np.errstate(divide="ignore", invalid="ignore"):
            return multipliers @ shifts**2 * multipliers.sum() / (multipliers @ (sizes > 0))

    @cached_property
    def effective_sizes(self) -> Floats:
        """Kish's: the equally weighted observations whose mean would be as precise."""
        repeats = 1.0 if self.design.frequency is None else self.design.frequency
        return self._weight_totals**2 / self._totals(self._weights**2 / repeats)

    def sizes_for_shares(self, shares: Floats, variances: Floats) -> Floats:
        """The effective sizes for a level that a domain lacks, from all its levels (count, K).

        That level's own variance is zero, so it takes the design effect of the others. Where all
        rows are at one level, nothing shows that a cluster tells more than one of its rows does.
        """
        spread, variance = (shares * (1 - shares)).sum(axis=1), variances.sum(axis=1)
        sizes = np.where(spread > 1e-14, spread / variance.clip(1e-300), self.df + 1)
        is_clustered = self.design.cluster is not None or self.design.replicates is not None
        return np.fmin(sizes, self.effective_sizes) if is_clustered else self.effective_sizes


def _members(codes: Ints) -> list[Ints]:
    return np.split(codes.argsort(kind="stable"), np.bincount(codes).cumsum()[:-1])


def wilson_limits(
    shares: Floats, variances: Floats, sizes: Floats, quantile: Floats | float
) -> tuple[Floats, Floats]:
    """Wilson's interval, at the size of a simple sample in which each share has this variance.

    Kott and Carr (1997) carried it over to surveys in this way. Where the variance is zero, as it
    is at a share of 0 or 1, the groups' own `sizes` serve. A variance of NaN gives NaN.
    """
    spread = (shares * (1 - shares)).clip(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        n = np.where((variances * sizes <= 1e-14) | (spread < 1e-14), sizes, spread / variances)
    added = quantile**2 / np.where(np.isnan(variances), np.nan, n)
    middle, half = shares + added / 2, np.sqrt(added * spread + added**2 / 4)
    low, high = (middle - half) / (1 + added), (middle + half) / (1 + added)
    return low.clip(0, shares), high.clip(shares, 1)
