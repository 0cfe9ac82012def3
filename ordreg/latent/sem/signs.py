"""The signs of the factors, which the data leave open."""

import numpy as np

from ordreg.latent.sem.specification import SemSpecification
from ordreg.numerics.arrays import Floats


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
    # The same factor in the first group, on the first occasion.
    counterpart = {(g, column): (0, original.get(column, column)) for g, column in first}
    settled: set[tuple[int, int]] = set()
    for factor in sorted(first, key=lambda f: (is_higher[f], f != counterpart[f])):
        if factor in settled:
            continue
        together = {other for other in shared if shared[other] & shared[factor]} | {factor}
        settled |= together
        values, agreement = specification.values(point), 0.0
        if factor != counterpart[factor]:
            earliest = {
                entries[e].cell.row: values[e] for e in loadings.get(counterpart[factor], ())
            }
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
