"""Groups of rows, by their fitted value or by their predictors, and the counts in those groups."""

import numpy as np

from ordreg.numerics.arrays import Floats, Ints, chunks, sum_at
from ordreg.numerics.rows import Rows
from ordreg.regression.families.response_model import ResponseModel


def quantile_groups(values: Floats, weights: Floats | None, count: int) -> Ints:
    """Up to `count` groups of about equal weight, numbered upward without gaps.

    Equal values share a group, the one that holds their middle rank, so row order cannot matter.
    """
    order = values.argsort()
    ranked = values[order]
    # Identical rows can differ in the last bit, by where they fall in a vectorised product.
    distinct = np.diff(ranked) > 1e-13 * np.abs(ranked[[0, -1]]).max()
    tie = np.concatenate([[0], distinct.cumsum()])
    mass = np.bincount(tie, None if weights is None else weights[order])
    places = count * (mass.cumsum() - mass / 2) / mass.sum()
    # A rank on a boundary goes to the side of the median, so that reversing the levels mirrors it.
    group = (places + np.where(places > count / 2 + 1e-9, -1e-9, 1e-9)).astype(np.intp)
    groups = np.empty(len(values), dtype=np.intp)
    groups[order] = np.concatenate([[0], (np.diff(group) > 0).cumsum()])[tie]
    return groups


def observed_and_expected(
    family: ResponseModel, params: Floats, rows: Rows, y: Ints, weights: Floats | None, groups: Ints
) -> tuple[Floats, Floats]:
    """The weighted counts (groups, K) of each level, and the sums of its fitted probabilities."""
    count, n_levels = int(groups.max()) + 1, family.n_levels
    observed = sum_at(groups * n_levels + y, weights, count * n_levels)
    expected = np.zeros((n_levels, count))
    for part in chunks(len(y), rows.stored_width + n_levels):
        p = family.probabilities(params, rows.take(part)).T
        for total, shares in zip(expected, p, strict=True):
            total += sum_at(groups[part], shares * (1 if weights is None else weights[part]), count)
    return observed.reshape(count, n_levels), expected.T
