"""What least squares fits: every group's statistics, and their covariance under the design."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordreg.errors import OrdregError
from ordreg.latent.group_statistics import GroupStatistics, group_statistics
from ordreg.latent.items import ItemData
from ordreg.latent.statistic_layout import StatisticLayout
from ordreg.numerics.arrays import Bools, Floats, Ints, chunks
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.sandwich import sandwich, stage_meat, unit_sums

MAX_COVARIANCE = 150_000_000  # entries of the statistics' covariance matrices
MAX_ROW_PAIRS = 50_000_000  # rows times the pairs that are not found from a table


@dataclass(frozen=True, eq=False)
class SampleStatistics:
    """Every group's statistics, which stand one after another in a flat vector."""

    layout: StatisticLayout
    groups: tuple[GroupStatistics, ...]
    design: SamplingDesign | None
    normal: bool  # which form of the influence gives errors and tests

    @property
    def nobs(self) -> float:
        return sum(group.nobs for group in self.groups)

    @cached_property
    def values(self) -> Floats:
        return np.concatenate([group.values for group in self.groups])

    @cached_property
    def known(self) -> Bools:
        return np.concatenate([group.known for group in self.groups])

    def span(self, group: int) -> slice:
        return slice(group * self.layout.size, (group + 1) * self.layout.size)

    def influence_on(self, combinations: Floats) -> Floats:
        """Each row's influence (rows, k) on `values @ combinations`, per unit of its weight."""
        total = np.zeros((sum(len(group.rows) for group in self.groups), combinations.shape[1]))
        for g, group in enumerate(self.groups):
            for rows in chunks(len(group.rows), self.layout.size, 2**21):
                influence = group.influence(rows, self.normal)
                total[group.rows[rows]] = influence.T @ combinations[self.span(g)]
        return total

    @cached_property
    def linked(self) -> list[range]:
        """The runs of groups whose statistics the design makes dependent."""
        apart = [range(g, g + 1) for g in range(len(self.groups))]
        if (design := self.design) is None:
            return apart
        units = design.cluster if design.strata is None else design.strata
        is_shared = units is not None and len(np.unique(units)) < sum(
            len(np.unique(units[group.rows])) for group in self.groups
        )
        return [range(len(apart))] if is_shared or design.replicates is not None else apart

    @cached_property
    def covariance(self) -> list[tuple[slice, Floats]]:
        """The blocks on the diagonal of the covariance of `values`, each with its place."""
        return [
            (slice(self.span(run[0]).start, self.span(run[-1]).stop), self._block(run))
            for run in self.linked
        ]

    def _block(self, run: range) -> Floats:
        if (design := self.design) is None:
            return self.groups[run[0]].covariance(self.normal)

        def scores(rows: slice) -> Matrix:
            start, stop, _ = rows.indices(design.n_rows)
            values = np.zeros((len(run), self.layout.size, stop - start))
            for target, g in zip(values, run, strict=True):
                group = self.groups[g]
                own = slice(*group.rows.searchsorted([start, stop]))
                target[:, group.rows[own] - start] = group.influence(own, self.normal)
            return Matrix.from_array(values.reshape(-1, stop - start).T)

        identity = Covariance(np.eye(len(run) * self.layout.size))
        if design.replicates is not None:
            return sandwich(identity, scores, design).toarray()
        meats = [stage_meat(s, *unit_sums(identity, scores, design, s)) for s in design.stages]
        return np.asarray(sum(meats))


def sample_statistics(
    items: ItemData,
    x: Floats | None = None,
    group: Ints | None = None,
    *,
    names: Sequence[str] = (),
    normal: bool = False,
) -> SampleStatistics:
    """From columns with the ordinal ones first, each of whose levels occurs in every group.

    Args:
        items: The variables, with their weights and design.
        x: Complete covariates (rows, q), on all of which every variable is regressed. Centre
            them: thresholds and means are those at zero.
        group: Each row's group, from 0 without gaps.
        names: The covariates' names, for errors.
        normal: Whether errors and tests assume normal latent variables, as lavaan's do.
    """
    n_rows, columns = len(items.weights), items.columns
    x = np.empty((n_rows, 0)) if x is None else x
    group = np.zeros(n_rows, dtype=np.intp) if group is None else group
    n_thresholds = tuple(len(column.labels) - 1 for column in columns if not column.is_numeric)
    layout = StatisticLayout(n_thresholds, len(columns), x.shape[1])
    n_groups = int(group.max()) + 1
    _refuse_size(layout, n_rows, n_groups * layout.size**2)
    groups = tuple(
        group_statistics(items, x, names, np.flatnonzero(group == g), layout)
        for g in range(n_groups)
    )
    statistics = SampleStatistics(layout, groups, items.design, normal)
    _refuse_size(layout, n_rows, sum((len(run) * layout.size) ** 2 for run in statistics.linked))
    return statistics


def _refuse_size(layout: StatisticLayout, n_rows: int, n_entries: int) -> None:
    if n_entries > MAX_COVARIANCE:
        raise OrdregError(
            f"These {layout.n_variables:,} variables have {layout.size:,} thresholds and "
            f"correlations in a group. Their covariance would have {n_entries:,} entries, and the "
            f"limit is {MAX_COVARIANCE:,}. Use fewer variables or groups."
        )
    n_tabled = 0 if layout.n_covariates else layout.n_ordinal
    n_pairs = len(layout.pairs[0]) - n_tabled * (n_tabled - 1) // 2
    if n_pairs * n_rows > MAX_ROW_PAIRS:
        raise OrdregError(
            f"With covariates or continuous variables, {n_pairs:,} pairs must each be fitted to "
            f"{n_rows:,} rows, and the limit of that product is {MAX_ROW_PAIRS:,}. Use fewer "
            "variables or rows."
        )
