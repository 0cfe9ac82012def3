"""Products of rows with the Jacobians of their groups' moments.

A model may have one group with a thousand parameters, or a group for each row with a dozen. Long
runs of one group are multiplied a run at a time, and short ones all at once.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ordreg.latent.moment_model import NormalMoments
from ordreg.numerics.arrays import Floats, Ints, sum_at

_FEW_RUNS = 16
_SMALL = 2**14  # numbers: a loop costs more than multiplying so few at once
_SPARSE_FROM = 150  # parameters: a moment then depends on few of them


@dataclass(frozen=True, eq=False)
class GroupJacobian:
    """The slopes of k moments of each group in m parameters."""

    matrices: Floats  # (groups or 1, k, m)
    _sparse: dict[int, Any] = field(default_factory=dict)

    def of_group(self, group: int) -> Any:
        """One matrix (k, m), which is sparse if it is large."""
        group = group if len(self.matrices) > 1 else 0
        if self.matrices.shape[2] < _SPARSE_FROM:
            return self.matrices[group]
        if group not in self._sparse:
            self._sparse[group] = sparse.csr_array(self.matrices[group])
        return self._sparse[group]

    def times(self, left: Floats, group: Ints) -> Floats:
        """Each row's matrix (n, r, k) times its group's Jacobian: (n, r, m)."""
        (n, r, k), m = left.shape, self.matrices.shape[2]
        starts = run_starts(group) if len(self.matrices) > 1 else np.zeros(1, dtype=int)
        if len(starts) > _FEW_RUNS:
            return left @ of_rows(self.matrices, group)
        product = np.empty((n, r, m))
        for run in runs(starts, n):
            flat = left[run].reshape(-1, k) @ self.of_group(group[run.start])
            product[run] = flat.reshape(product[run].shape)
        return product


class Jacobians(NamedTuple):
    """A model's Jacobian at one point, laid out for the likelihood.

    Parameters after the first m move only thresholds. Rows carry slopes in just those m, so that
    hundreds of thresholds cost little.
    """

    covariance: GroupJacobian  # (p * p, m)
    coefficients: GroupJacobian  # (p * (1 + q), m): each variable's mean, then its slopes
    by_covariate: GroupJacobian  # the same, as (1 + q, p * m)
    thresholds: GroupJacobian  # (thresholds, all parameters)
    fixed_variances: bool
    in_thresholds: Ints  # the parameters that move any threshold

    @classmethod
    def of(cls, jacobian: NormalMoments) -> "Jacobians":
        covariance, mean, slopes, thresholds = jacobian
        moving = covariance.any(axis=(0, 1, 2)) | mean.any(axis=(0, 1)) | slopes.any(axis=(0, 1, 2))
        m = int(np.flatnonzero(moving).max(initial=-1)) + 1
        groups, (_, p, q, _) = max(len(mean), len(slopes)), slopes.shape
        both = np.empty((groups, p, 1 + q, m))
        both[:, :, 0], both[:, :, 1:] = mean[..., :m], slopes[..., :m]
        return cls(
            GroupJacobian(covariance[..., :m].reshape(len(covariance), p * p, m)),
            GroupJacobian(both.reshape(groups, p * (1 + q), m)),
            GroupJacobian(both.swapaxes(1, 2).reshape(groups, 1 + q, p * m)),
            GroupJacobian(thresholds),
            not np.einsum("giik->gik", covariance).any(),
            np.flatnonzero(thresholds.any(axis=(0, 1))),
        )


def of_rows(part: Floats, group: Ints) -> Floats:
    """Each row's value of a moment. One that all groups share is left to broadcast."""
    return part.take(group, axis=0) if len(part) > 1 else part


def sum_by_group(values: Floats, group: Ints, n_groups: int) -> Floats:
    """The totals (groups, ...) of values (n, ...)."""
    if n_groups == 1:
        return values.sum(axis=0, keepdims=True)
    width = values[0].size
    places = group[:, None] * width + np.arange(width)
    totals = sum_at(places.ravel(), values.ravel(), n_groups * width)
    return totals.reshape(n_groups, *values.shape[1:])


def run_starts(keys: np.ndarray) -> Ints:
    """The first row of each run of equal keys (n,) or (n, k)."""
    is_first = np.zeros(max(len(keys), 1), dtype=bool)
    is_first[0] = is_first[1 + (keys[1:] != keys[:-1]).nonzero()[0]] = True
    return is_first.nonzero()[0]


def runs(starts: Ints, n_rows: int) -> Iterator[slice]:
    return (slice(*ends) for ends in pairwise([*starts.tolist(), n_rows]))


def cross_products(left: Floats, right: Floats, starts: Ints) -> Floats:
    """The sum of the outer products of rows (n, a) and (n, b) within each run: (runs, a, b)."""
    if len(starts) > _FEW_RUNS and left.size * right.shape[1] < 2**10 * len(starts):
        return np.add.reduceat(left[:, :, None] * right[:, None], starts)
    return np.array([left[run].T @ right[run] for run in runs(starts, len(left))])


def trace_form(
    first: GroupJacobian, inner: Floats, second: GroupJacobian, outer: Floats, group: Ints
) -> Floats:
    """The matrix (m, m) of the sum over blocks of tr(dP' inner dQ outer).

    dP (p, r) and dQ (p, s) are the changes in the moments of `first` and `second`. Each block has
    a `group`, and its own matrices `inner` (p, p) and `outer` (s, r).
    """
    (n, p, _), (_, s, r), m = inner.shape, outer.shape, first.matrices.shape[2]
    if n * p * max(r, s) * m < _SMALL or len(starts := run_starts(group)) > _FEW_RUNS:
        moved = (inner @ of_rows(second.matrices, group).reshape(-1, p, s * m)).reshape(n, p, s, m)
        moved = outer.swapaxes(1, 2)[:, None] @ moved
        if len(first.matrices) == 1:
            moved = moved.sum(axis=0)
        return of_rows(first.matrices, group).reshape(-1, m).T @ moved.reshape(-1, m)
    total = np.zeros((m, m))
    for run in runs(starts, n):
        cells = inner[run].transpose(1, 2, 0).copy()[:, None] @ outer[run].transpose(2, 0, 1).copy()
        left, right = (part.of_group(group[run.start]).T for part in (first, second))
        total += (right @ (left @ cells.reshape(p * r, p * s)).T).T
    return total
