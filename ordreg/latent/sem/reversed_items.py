"""Items that seem to be coded the other way round in one group, or on one occasion."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from ordreg.errors import DataError
from ordreg.latent.least_squares import Weights
from ordreg.latent.sample_statistics import SampleStatistics
from ordreg.latent.sem.specification import SemSpecification
from ordreg.latent.wording import first_few
from ordreg.numerics.arrays import Floats, Ints

_CLEAR = 3.0  # standard errors from zero, beyond which a correlation's sign is trusted


class _Reversal(NamedTuple):
    """An item in a group, and the same item on the first occasion."""

    group: int
    row: int
    first_row: int


def check_reversals(specification: SemSpecification, statistics: SampleStatistics) -> list[str]:
    """A warning that names such items; or an error, if their loadings are to be equal."""
    if not (found := list(dict.fromkeys(_reversals(specification, statistics)))):
        return []
    named = first_few([_described(specification, one) for one in found])
    finding = (
        "An item seems to be coded the other way round, since its correlations with its factor's "
        f"other items change sign: {named}."
    )
    if tied := [one for one in found if _has_equal_loading(specification, one)]:
        items = list(dict.fromkeys(specification.variables.names[one.first_row] for one in tied))
        raise DataError(
            f"{finding} Equal loadings cannot fit that. Recode it; or, if the coding is right, "
            f"leave it out of the equalities:\n\n    partial={items}"
        )
    return [f"{finding} Recode it before you compare its loadings or thresholds."]


def _described(specification: SemSpecification, reversal: _Reversal) -> str:
    names, where = specification.variables.names, specification.sample.where
    group, row, first_row = reversal
    return f"{names[row]!r}{where(group)}, against {names[first_row]!r}{where(0)}"


def _has_equal_loading(specification: SemSpecification, reversal: _Reversal) -> bool:
    free = [
        ((entry.group, entry.cell.row), k)
        for entry, k in zip(specification.entries, specification.parameter, strict=True)
        if entry.is_loading and k >= 0
    ]
    own = {k for item, k in free if item == (reversal.group, reversal.row)}
    return any(k in own for item, k in free if item == (0, reversal.first_row))


def _reversals(
    specification: SemSpecification, statistics: SampleStatistics
) -> Iterator[_Reversal]:
    """Compare the signs of each factor's items' correlations with the first group and occasion."""
    variables, original = specification.variables, specification.original
    if len(statistics.groups) == 1 and not original:
        return
    signs = _clear_signs(statistics)
    for factor in range(variables.n_observed, len(variables.names)):
        rows = [j for j in specification.indicators(factor) if j < variables.n_observed]
        first_rows = [original.get(j, j) for j in rows]
        first = signs[0][np.ix_(first_rows, first_rows)]
        for group, own in enumerate(signs):
            for k in _odd_ones(own[np.ix_(rows, rows)] * first):
                yield _Reversal(group, rows[k], first_rows[k])


def _clear_signs(statistics: SampleStatistics) -> list[Floats]:
    """Each group's matrix of its correlations' signs, with zero where chance could explain one."""
    signs = []
    for group, weights in zip(
        statistics.groups, Weights.of(statistics, "dwls").groups, strict=True
    ):
        z = statistics.layout.covariance(group.values * np.sqrt(weights))
        np.fill_diagonal(z, 0)
        signs.append(np.where(np.abs(z) > _CLEAR, np.sign(z), 0.0))
    return signs


def _odd_ones(agreement: Floats) -> Ints:
    """The fewest items whose reversal would make the signs agree, as far as any can.

    If reversing the items with s = -1 does that, `agreement` is s s' but for its zeros, and s has
    the signs of its leading eigenvector. Of two equal halves, the one with the first item stays.
    """
    if not (agreement < 0).any():
        return np.empty(0, dtype=np.intp)
    sides = np.sign(np.linalg.eigh(agreement)[1][:, -1].round(9))
    majority = np.sign(sides.sum()) or sides[sides != 0][0]
    return np.flatnonzero(sides == -majority)
