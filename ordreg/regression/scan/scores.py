"""Score tests of many further columns against one fitted model, as matrix products.

A candidate g has the score U = g'r, where r_i is the derivative of row i's log-likelihood in its
location. U's variance is g'Wg, less what the fitted parameters explain: |B'g|^2.
"""

from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import pairwise
from operator import add

import numpy as np
from scipy import special
from scipy.linalg import solve_triangular

from ordreg.numerics.arrays import Bools, Floats, Ints, chunks, sum_at
from ordreg.numerics.interval import interval
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.numerics.threads import ordered_map
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.scan.clusters import ClusteredScores, DesignEffects
from ordreg.regression.scan.saddlepoint import RowScores

_COLLINEAR = 1e-9  # share of g'Wg that is left; below it, rounding error would show
CACHED_CELLS = 2**18
N_ATOMS = 24  # values that stand for the distribution of given scores


@dataclass(frozen=True, eq=False)
class NullModel:
    """All that the tests need of the fit. A regression's rows are in order of level."""

    scores: RowScores
    products: Floats  # (1 + P, n): r, and the columns of B
    basis: Floats  # (1 + p, n): the constant and the covariates, orthonormal under W
    edges: Ints | None  # level j has the rows edges[j]:edges[j + 1]; None without levels
    design_effects: DesignEffects | None = None

    @classmethod
    def of(
        cls, model: Cumulative, params: Floats, rows: Rows, y: Ints, repeats: Floats
    ) -> "NullModel":
        """For parallel slopes and free thresholds. The columns should be conditioned."""
        values, p = np.empty((2, model.n_levels, len(y)))
        products = np.empty((1 + len(params), len(y)))

        def fill(part: slice) -> Floats:
            """Fill in some rows, and return their information."""
            some, counts = rows.take(part), repeats[part]
            cuts = np.pad(model.cuts(params, some).T, ((1, 1), (0, 0)), constant_values=np.inf)
            cuts[0] = -np.inf
            log_p, upper, lower, *_ = interval(model.link, cuts[:-1], cuts[1:])
            products[0, part] = counts * (lower - upper)[y[part], np.arange(len(some))]
            p[:, part] = own = np.exp(log_p)
            upper, lower = np.where(own > 0, upper, 0), np.where(own > 0, lower, 0)
            values[:, part] = r = lower - upper
            # Each row's covariance of r with the score of each threshold, and of each slope.
            weighted, x = counts * own * r, some.x.toarray().T
            with_cuts = weighted[:-1] * upper[:-1] - weighted[1:] * lower[1:]
            products[1:, part] = cross = np.vstack([x * (weighted * r).sum(axis=0), with_cuts])
            return _expected_information(x, cross, counts * own, upper, lower)

        parts = list(chunks(len(y), len(params) + 8 * model.n_levels))
        _whiten(products[1:], reduce(add, ordered_map(fill, parts)))
        scores, edges = RowScores(values, p, repeats), y.searchsorted(np.arange(model.n_levels + 1))
        return cls(scores, products, _orthonormal(rows.x.toarray().T, scores.cumulants[0]), edges)

    @classmethod
    def of_scores(cls, r: Floats, x: Floats, repeats: Floats) -> "NullModel":
        """From rows' scores alone, with covariates x (n, p).

        What the covariates leave of the scores is taken to have one distribution in all rows: the
        observed one, in bins that are narrow in the tails.
        """
        n_obs, basis = repeats.sum(), _orthonormal((x - x.mean(axis=0)).T, repeats)
        r = r - (basis @ (repeats * r)) @ basis
        variance = repeats @ r**2 / (n_obs - len(basis))
        values, place = np.unique(r, return_inverse=True)
        counts = sum_at(place, repeats)
        deviates = special.ndtri((counts.cumsum() - counts / 2) / n_obs)
        bins = np.linspace(deviates[0], deviates[-1], N_ATOMS + 1)[1:-1].searchsorted(deviates)
        bins = np.unique(bins, return_inverse=True)[1]
        shares = sum_at(bins, counts) / n_obs
        atoms = sum_at(bins, counts * values) / (n_obs * shares)
        atoms *= np.sqrt(variance / (shares @ atoms**2))
        scores = RowScores(
            np.tile(atoms[:, None], len(r)), np.tile(shares[:, None], len(r)), repeats
        )
        basis /= np.sqrt(variance)
        return cls(scores, np.vstack([repeats * r, basis * scores.cumulants[0]]), basis, None)

    def test(self, g: Floats) -> tuple[Floats, Floats, Floats]:
        """U, its information and its design effect, for each row of g (m, n), which may change.

        The information is NaN where the covariates explain the candidate. Small whole numbers
        become floats a piece at a time, which stays in cache however many the rows.
        """
        sums, raw = np.zeros((len(g), len(self.products))), np.zeros(len(g))
        for part in chunks(g.shape[1], len(g), CACHED_CELLS):
            # It is squared in place, and design effects still need g.
            some = g[:, part].astype(float, copy=self.design_effects is not None)
            sums += some @ self.products[:, part].T
            raw += np.square(some, out=some) @ self.scores.cumulants[0, part]
        variance = raw - np.square(sums[:, 1:]).sum(axis=1)
        information = np.where(variance > _COLLINEAR * raw, variance, np.nan)
        if self.design_effects is None:
            return sums[:, 0], information, np.ones(len(g))
        explained = self.basis.T @ (self._slopes_from_sums @ sums[:, 1:].T)
        with np.errstate(all="ignore"):  # nothing is left of a collinear candidate
            design_effect = self.design_effects(np.subtract(g.T, explained, out=explained))
        return sums[:, 0], information, design_effect

    @cached_property
    def _slopes_from_sums(self) -> Floats:
        """The matrix that turns B'g into g's slopes on the basis, as B spans W times the basis."""
        columns = self.products[1:]
        cross = columns @ (self.basis * self.scores.cumulants[0]).T
        return np.linalg.lstsq(columns @ columns.T, cross)[0].T

    def adjusted(self, g: Floats) -> Floats:
        """What the covariates leave of each row of g. It has the same score."""
        return g - ((g * self.scores.cumulants[0]) @ self.basis.T) @ self.basis

    def with_clusters(self, cluster: Ints) -> "NullModel":
        """For rows that are counted once each, and are correlated within these clusters."""
        scores = ClusteredScores.of(self.scores, cluster, self.products[0])
        return replace(self, scores=scores, design_effects=DesignEffects.of(scores))

    def order_of_levels(self, g: np.ndarray) -> tuple[Bools, Bools]:
        """Which rows of g are constant, and which separate the levels on their own.

        A candidate separates them if no level reaches past the next one, upward or downward.
        """
        if self.edges is None:
            return np.asarray(g.min(axis=1) == g.max(axis=1)), np.zeros(len(g), dtype=bool)
        parts = [g[:, a:b] for a, b in pairwise(self.edges)]
        low, high = (np.array([f(part, axis=1) for part in parts]) for f in (np.min, np.max))
        rising, falling = (high[:-1] <= low[1:]).all(axis=0), (low[:-1] >= high[1:]).all(axis=0)
        return np.asarray(rising & falling), np.asarray(rising ^ falling)


def _orthonormal(x: Floats, weights: Floats) -> Floats:
    """Rows that span the constant and the rows of x, and are orthonormal under the weights."""
    design = np.empty((1 + len(x), len(weights)))

    def fill(part: slice) -> Floats:
        design[0, part], design[1:, part] = 1, x[:, part]
        return Matrix.from_array(design[:, part].T).gram(weights[part])

    _whiten(design, reduce(add, ordered_map(fill, list(chunks(len(weights), len(design))))))
    return design


def _whiten(values: Floats, gram: Floats) -> None:
    """Divide values (k, n), in place, by the Cholesky factor of `gram`."""
    inverse = solve_triangular(np.linalg.cholesky(gram), np.eye(len(gram)), lower=True)

    def divide(part: slice) -> None:
        values[:, part] = inverse @ values[:, part]

    list(ordered_map(divide, list(chunks(values.shape[1], len(values), CACHED_CELLS))))


def _expected_information(
    x: Floats, cross: Floats, p: Floats, upper: Floats, lower: Floats
) -> Floats:
    """Slopes first. Unlike the observed information, it leaves every candidate a variance."""
    n_parallel = len(x)
    information = np.zeros((len(cross), len(cross)))
    information[:, :n_parallel] = cross @ x.T
    information[:n_parallel, n_parallel:] = information[n_parallel:, :n_parallel].T
    diagonal = (p[:-1] * upper[:-1] ** 2 + p[1:] * lower[1:] ** 2).sum(axis=1)
    beside = -(p[1:-1] * upper[1:-1] * lower[1:-1]).sum(axis=1)
    information[n_parallel:, n_parallel:] = (
        np.diag(diagonal) + np.diag(beside, 1) + np.diag(beside, -1)
    )
    return information
