"""Starting values for a factor model, which do not rest on any one marker item."""

from collections.abc import Iterator

import numpy as np

from ordreg.latent.sample_statistics import SampleStatistics
from ordreg.latent.sem.specification import Entry, SemSpecification
from ordreg.numerics.arrays import Floats, sum_at
from ordreg.numerics.correlation import correlations_of

_SHRINKAGE = 0.7  # of the factors' correlations, which keeps their matrix positive definite
_MOST_EXPLAINED = 0.85  # of an indicator's variance


def starting_point(specification: SemSpecification, statistics: SampleStatistics) -> Floats:
    """Each factor starts as the principal axis of its indicators. Tied entries are averaged."""
    loadings: dict[int, float] = {}
    values = np.zeros(len(specification.entries))
    for g, at in enumerate(specification.by_group):
        values[at] = _GroupStart(specification, statistics, g, loadings).values()
    free = specification.parameter >= 0
    parameter = specification.parameter[free]
    return sum_at(parameter, values[free]) / sum_at(parameter, None)


class _GroupStart:
    """A standardised solution for one group, found factor by factor.

    `correlations` grows to hold each factor's correlations with the variables before it.
    `earlier` has the loadings that tied factors have already got, whose signs must be kept.
    """

    def __init__(
        self,
        specification: SemSpecification,
        statistics: SampleStatistics,
        group: int,
        earlier: dict[int, float],
    ) -> None:
        self.variables, self.earlier = specification.variables, earlier
        at = specification.by_group[group]
        self.entries = [specification.entries[e] for e in at]
        self.parameter = dict(zip(self.entries, specification.parameter[at].tolist(), strict=True))
        size = len(self.variables.names)
        self.layout, self.statistics = statistics.layout, statistics.groups[group].values
        covariance, p = self.layout.covariance(self.statistics), self.variables.n_observed
        self.sd = np.ones(size)
        self.sd[:p] = np.sqrt(covariance.diagonal())
        self.correlations = np.eye(size)
        self.correlations[:p, :p] = correlations_of(covariance)
        self.left = self.correlations.copy()  # what the factors so far leave unexplained
        self.loadings = np.zeros((size, size))
        order = list(self._in_order())
        for own in order:
            self._extract(own)
        self._set_units(order)

    def _in_order(self) -> Iterator[list[Entry]]:
        """Each factor's loadings: first-order factors first, and the widest of those first."""
        waiting: dict[int, list[Entry]] = {}
        for entry in self.entries:
            if entry.is_loading and entry.fixed != 0:
                waiting.setdefault(entry.cell.column, []).append(entry)
        while waiting:
            factor = min(
                waiting,
                key=lambda f: (any(e.cell.row in waiting for e in waiting[f]), -len(waiting[f])),
            )
            yield waiting.pop(factor)

    def _extract(self, own: list[Entry]) -> None:
        factor, rows = own[0].cell.column, [entry.cell.row for entry in own]
        block = np.ix_(rows, rows)
        reduced = self.left[block] * (1 - np.eye(len(rows)))
        loadings = np.sqrt(np.abs(reduced).max(axis=1).clip(0.1)) if len(rows) > 1 else np.ones(1)
        for _ in range(3):
            sizes, axes = np.linalg.eigh(reduced + np.diag(loadings**2))
            loadings = axes[:, -1] * np.sqrt(sizes[-1])
        room = np.sqrt((_MOST_EXPLAINED - (self.loadings[rows] ** 2).sum(axis=1)).clip(0.01))
        loadings = np.copysign(np.abs(loadings).clip(0.05, room), loadings)
        wanted = [e.fixed or e.start or self.earlier.get(self.parameter[e], 0.0) for e in own]
        if (np.sign(wanted) @ loadings or loadings[0]) < 0:
            loadings = -loadings
        for entry, value in zip(own, loadings, strict=True):
            if entry.fixed is None:
                self.earlier.setdefault(self.parameter[entry], value)
        self.loadings[rows, factor] = loadings
        self.left[block] -= np.outer(loadings, loadings)
        across = (loadings @ self.correlations[rows] / (loadings @ loadings)).clip(-0.9, 0.9)
        across[rows], across[factor] = loadings, 1.0
        for matrix in (self.correlations, self.left):
            matrix[factor] = matrix[:, factor] = across

    def _set_units(self, order: list[list[Entry]]) -> None:
        """Give each variable the deviation that its fixed residual variance or loading implies."""
        self.unexplained = (1 - (self.loadings**2).sum(axis=1)).clip(0.1)
        scaled = set()
        for entry in self.entries:
            j = entry.cell.row
            is_latent = not self.variables.n_ordinal <= j < self.variables.n_observed
            if entry.cell.is_variance and is_latent:
                is_ordinal = j < self.variables.n_ordinal
                usual = self.variables.residual_variance if is_ordinal else 1.0
                self.sd[j] = np.sqrt(abs(entry.fixed or usual or 1.0) / self.unexplained[j])
                scaled |= {j} if entry.fixed else set()
        for own in order:
            factor = own[0].cell.column
            fixed = np.array([entry.fixed or 0.0 for entry in own])
            if factor not in scaled and fixed.any():
                rows = [entry.cell.row for entry in own]
                found = np.abs(self.loadings[rows, factor] * self.sd[rows])
                self.sd[factor] = found @ np.abs(fixed) / (fixed @ fixed)

    def values(self) -> list[float]:
        return [self._value(e) if e.start is None else e.start for e in self.entries]

    def _value(self, entry: Entry) -> float:
        (kind, row, column), sd = entry.cell, self.sd
        is_observed = row < self.variables.n_observed
        if entry.cell.is_variance:
            return sd[row] ** 2 * self.unexplained[row]
        match kind:
            case "path" if entry.is_loading:
                return self.loadings[row, column] * sd[row] / sd[column]
            case "path":
                return _SHRINKAGE / 2 * self.correlations[row, column] * sd[row] / sd[column]
            case "covariance" if not is_observed:
                rest = np.sqrt(self.unexplained[row] * self.unexplained[column])
                return _SHRINKAGE * self.correlations[row, column] * rest * sd[row] * sd[column]
            case "threshold":
                return self.statistics[sum(self.layout.n_thresholds[:row]) + column] * sd[row]
            case "intercept" if is_observed and row >= self.variables.n_ordinal:
                return self.statistics[self.layout.margin_places(row)[0]]
        return 1.0 if kind == "scale" else 0.0
