"""Starting values, and the signs of the factors, neither of which rests on a marker item."""

from collections.abc import Iterator

import numpy as np

from ordreg.latent.sample_statistics import SampleStatistics
from ordreg.latent.sem.specification import Entry, SemSpecification
from ordreg.numerics.arrays import Floats, sum_at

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
        self.correlations[:p, :p] = covariance / np.outer(self.sd[:p], self.sd[:p])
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


def oriented(specification: SemSpecification, point: Floats) -> Floats:
    """The same fit with each factor's first loading positive, where constraints leave the choice.

    Factors that share a loading are reversed together, as the first of them decides. In later
    groups and on later occasions a factor points as it does in the first, since a first loading may
    be mere noise.
    """
    entries, parameter = specification.entries, specification.parameter
    original = specification.original
    shared: dict[tuple[int, int], set[int]] = {}  # by group and factor
    first: dict[tuple[int, int], int] = {}
    loadings: dict[tuple[int, int], list[int]] = {}
    for e, entry in enumerate(entries):
        if entry.is_loading and entry.fixed != 0:
            factor = entry.group, entry.cell.column
            shared.setdefault(factor, set()).update({int(parameter[e])} - {-1})
            first.setdefault(factor, e)
            loadings.setdefault(factor, []).append(e)
    # Reversing a factor changes its own loading on a higher one, so the lower ones go first.
    is_higher = {
        f: entries[e].cell.row >= specification.variables.n_observed for f, e in first.items()
    }
    model = {(g, column): (0, original.get(column, column)) for g, column in first}
    settled: set[tuple[int, int]] = set()
    for factor in sorted(first, key=lambda f: (is_higher[f], f != model[f])):
        if factor in settled:
            continue
        together = {other for other in shared if shared[other] & shared[factor]} | {factor}
        settled |= together
        values, agreement = specification.values(point), 0.0
        if factor != model[factor]:
            earliest = {entries[e].cell.row: values[e] for e in loadings.get(model[factor], ())}
            for e in loadings[factor]:
                row = entries[e].cell.row
                agreement += values[e] * earliest.get(original.get(row, row), 0.0)
        if (agreement or values[first[factor]]) < 0:
            point = _reversed(specification, point, together)
    return point


def _reversed(
    specification: SemSpecification, point: Floats, factors: set[tuple[int, int]]
) -> Floats:
    """The point with these factors reversed; or as it is, if that would break a constraint."""
    signs = np.ones(len(specification.entries))
    for e, entry in enumerate(specification.entries):
        kind, row, column = entry.cell
        ends = (row, column) if kind in ("path", "covariance") else (row,)
        signs[e] = (-1) ** sum((entry.group, j) in factors for j in ends)
    wanted, free = signs * specification.values(point), specification.parameter >= 0
    turned = point.copy()
    turned[specification.parameter[free]] = wanted[free]
    return turned if np.array_equal(specification.values(turned), wanted) else point
