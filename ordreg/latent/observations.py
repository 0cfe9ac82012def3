"""Rows of ordinal and continuous values, as the full-information likelihood takes them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

import numpy as np

from ordreg.latent.jacobians import run_starts
from ordreg.numerics.arrays import Bools, Floats, Ints, sum_at


@dataclass(frozen=True, eq=False)
class Observations:
    """Weighted rows of d ordinal and c continuous variables, with q covariates.

    A row's ordinal answers are a box that spans the levels from `low` up to, but without, `high`.
    A missing answer spans them all. Rows of one group, with the same gaps among their continuous
    values, are evaluated fastest if they lie together.

    The region that an ascertained row was sampled from has a negative weight, and may be made of
    several boxes. Each run of `n_boxes` rows is then one region, and repeats its weight.
    """

    levels: tuple[int, ...]
    low: Ints  # (n, d)
    high: Ints  # (n, d)
    values: Floats  # (n, c): NaN where missing
    x: Floats  # (n, q)
    group: Ints  # (n,)
    weight: Floats  # (n,)
    n_boxes: int = 1
    constant: float = 0.0  # added to the log-likelihood

    @classmethod
    def of_rows(
        cls,
        codes: Ints,
        levels: Sequence[int],
        weight: Floats,
        *,
        values: Floats | None = None,
        x: Floats | None = None,
        group: Ints | None = None,
    ) -> "Observations":
        """From levels (n, d) that count from 0, with -1 for missing."""
        none = np.empty((len(codes), 0))
        return cls(
            tuple(levels),
            np.maximum(codes, 0),
            np.where(codes < 0, np.array(levels, dtype=np.intp), codes + 1),
            none if values is None else values,
            none if x is None else x,
            np.zeros(len(codes), dtype=np.intp) if group is None else group,
            weight,
        )

    @classmethod
    def sampled_region(cls, sampled: Bools, total: float, group: int = 0) -> "Observations":
        """The cells of one table that its `total` rows could have come from."""
        cells = np.argwhere(sampled)
        n, none = len(cells), np.empty((len(cells), 0))
        weight = np.full(n, -float(total))
        return cls(sampled.shape, cells, cells + 1, none, none, np.full(n, group), weight, n)

    @property
    def n_variables(self) -> int:
        return len(self.levels) + self.values.shape[1]

    @cached_property
    def bounded(self) -> Bools:
        """Which ordinal answers (n, d) say anything."""
        return np.asarray(self.high - self.low < np.array(self.levels))

    @cached_property
    def places(self) -> Ints:
        """Where each row's limits (n, 2d) lie among a group's thresholds, then -inf and inf."""
        counts = np.array(self.levels, dtype=np.intp)
        ends = np.cumsum(counts - 1)
        n_thresholds, before = counts.sum() - len(counts), ends - counts
        lower = np.where(self.low > 0, before + self.low, n_thresholds)
        upper = np.where(self.high < counts, before + self.high, n_thresholds + 1)
        return np.hstack([lower, upper])

    @cached_property
    def design(self) -> Floats:
        """A column of ones, and the covariates."""
        return np.column_stack([np.ones(len(self.x)), self.x])

    @cached_property
    def condensed(self) -> "Observations":
        """Fewer rows with the same likelihood, if all variables are continuous.

        A run of rows with one group and the same gaps then counts only through its total weight
        and the means and covariances of its k columns. Those are matched by 2k rows.
        """
        if self.levels:
            return self
        gaps, columns = np.isnan(self.values), np.hstack([self.values, self.x])
        starts, k = run_starts(np.column_stack([self.group, gaps])), columns.shape[1]
        lengths = np.diff(starts, append=len(columns))
        weight, kept = self.weight.copy(), np.ones(len(columns), dtype=bool)
        for start, length in np.column_stack([starts, lengths])[lengths > 4 * k]:
            run, first = slice(start, start + length), slice(start, start + 2 * k)
            total, filled = weight[run].sum(), np.where(np.isnan(columns[run]), 0, columns[run])
            mean = weight[run] @ filled / total
            spread = np.sqrt(k * weight[run, None] / total) * (filled - mean)
            root = np.asarray(np.linalg.qr(spread, "r"))
            columns[first], weight[first] = mean + np.vstack([root, -root]), total / (2 * k)
            kept[first.stop : run.stop] = False
        values, x = np.hsplit(columns[kept], [gaps.shape[1]])
        return replace(
            self,
            low=self.low[kept],
            high=self.high[kept],
            values=np.where(gaps[kept], np.nan, values),
            x=x,
            group=self.group[kept],
            weight=weight[kept],
        )


def distinct_rows(integers: Ints, reals: Floats, weight: Floats) -> tuple[Ints, Ints, Floats]:
    """Merge rows that agree in integers (n, a) of -1 or more, and in reals (n, b) with NaN.

    Returns one row of each kind, each row's kind, and the kinds' total weights. Kinds are sorted
    by the integers, from the first column on.
    """
    ranks = (np.unique(column, return_inverse=True)[1] for column in reals.T)
    key = np.zeros(len(weight), dtype=np.int64)
    for place, digit in enumerate(chain(integers.T + np.int64(1), ranks)):
        base = int(digit.max()) + 1
        if (int(key.max()) + 1) * base >= 2**63:
            key = np.unique(key, return_inverse=True)[1]
        key = key * base + digit
        if place >= integers.shape[1] and np.diff(np.sort(key)).all():
            break  # a measurement or two usually tell all rows apart
    _, rows, kind = np.unique(key, return_index=True, return_inverse=True)
    return rows, kind, sum_at(kind, weight)
