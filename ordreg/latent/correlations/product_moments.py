"""Pearson correlations on pairwise-complete rows, with errors that do not assume normality."""

from dataclasses import dataclass
from math import comb

import numpy as np

from ordreg.numerics.arrays import Floats, Ints, chunks


def standardized(values: Floats, weights: Floats) -> tuple[Floats, float, float]:
    """A column with mean 0 and variance 1, still NaN where missing; its mean; its deviation."""
    seen = ~np.isnan(values)
    share = weights[seen] / weights[seen].sum()
    mean = float(share @ values[seen])
    centred = values - mean
    size = np.abs(centred[seen]).max()  # taken out first, so that squares cannot overflow
    deviation = float(size * np.sqrt(share @ (centred[seen] / size) ** 2))
    return centred / deviation, mean, deviation


@dataclass(frozen=True)
class ProductMoments:
    """For each pair (a, b), the means of a^j b^k over the rows that have both."""

    count: Floats  # (p, p)
    raw: dict[tuple[int, int], Floats]

    @classmethod
    def of(cls, columns: Floats, weights: Floats, order: int) -> "ProductMoments":
        """From standardised columns (p, n) with NaN for missing, for j + k up to `order`."""
        size = len(columns)
        keys = [(j, k) for j in range(order + 1) for k in range(min(j, order - j) + 1)]
        sums = {key: np.zeros((size, size)) for key in keys}
        for rows in chunks(columns.shape[1], size):
            seen = ~np.isnan(columns[:, rows])
            values, powers = np.where(seen, columns[:, rows], 0.0), [seen * np.sqrt(weights[rows])]
            for _ in range(order):
                powers.append(powers[-1] * values)
            # With nothing missing, one row of the zeroth power stands for all of them.
            powers[0] = powers[0][:1] if seen.all() else powers[0]
            for j, k in keys:
                sums[j, k] += powers[j] @ powers[k].T
        sums |= {(k, j): total.T for (j, k), total in sums.items()}
        with np.errstate(divide="ignore", invalid="ignore"):
            return cls(sums[0, 0], {key: total / sums[0, 0] for key, total in sums.items()})

    def central(self, j: int, k: int) -> Floats:
        a, b = -self.raw[1, 0], -self.raw[0, 1]
        terms = (
            comb(j, u) * comb(k, v) * self.raw[u, v] * a ** (j - u) * b ** (k - v)
            for u in range(j + 1)
            for v in range(k + 1)
        )
        return sum(terms, np.zeros_like(a))

    def correlation(self) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            r = self.central(1, 1) / np.sqrt(self.central(2, 0) * self.central(0, 2))
        return np.where(np.abs(r) > 1 - 1e-13, np.sign(r), r)

    def variance(self) -> Floats:
        """The sum of squared influence values; it needs moments of order 4."""
        r, deviation = self.correlation(), np.sqrt(self.central(2, 0))
        m40, m31, m22 = (
            self.central(4 - k, k) / (deviation ** (4 - k) * deviation.T**k) for k in range(3)
        )
        total = m22 - r * (m31 + m31.T) + r**2 * (m40 + m40.T + 2 * m22) / 4
        return np.where(np.abs(r) < 1, np.maximum(total, 0) / self.count, np.nan)

    def influence(self, columns: Floats, a: Ints, b: Ints) -> Floats:
        """The influence of each row of `columns` (p, n) on the pairs (a, b)."""
        mean, deviation = self.raw[1, 0], np.sqrt(self.central(2, 0))
        x = (columns[a] - mean[a, b, None]) / deviation[a, b, None]
        y = (columns[b] - mean[b, a, None]) / deviation[b, a, None]
        r = self.correlation()[a, b, None]
        count = np.where(np.abs(r) < 1, self.count[a, b, None], np.nan)
        return np.nan_to_num(x * y - r * (x * x + y * y) / 2) / count


def table_pearson(tables: Floats, rows: np.ndarray, columns: np.ndarray) -> Floats:
    """Pearson's r in each of the tables (m, R, C), whose rows and columns have these scores."""
    shares = tables / tables.sum(axis=(1, 2), keepdims=True)
    of_x, of_y = shares.sum(axis=2), shares.sum(axis=1)
    x, y = rows - (of_x @ rows)[:, None], columns - (of_y @ columns)[:, None]
    variances = (of_x * x**2).sum(axis=1) * (of_y * y**2).sum(axis=1)
    return np.einsum("mrc,mr,mc->m", shares, x, y) / np.sqrt(variances)
