"""Repeated samples from a liability model, each analysed as continuous and as ordinal.

Every function gives NaN for a sample in which a variable is constant.
"""

import numpy as np

from ordreg.latent.correlations.product_moments import table_pearson
from ordreg.latent.correlations.two_step import TablePairs, solve_each
from ordreg.latent.correlations.two_step_serial import SerialPairs
from ordreg.latent.margins import marginal_thresholds
from ordreg.numerics.arrays import Floats, chunks
from ordreg.numerics.links import LINKS
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.normal.bivariate import log_cells
from ordreg.numerics.rows import Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.solve import fit_rows


def draw_tables(
    rho: float, cuts: Floats, n: int, repeats: int, random: np.random.Generator
) -> Floats:
    """Pearson's r and the two-step polychoric correlation (2, repeats), both variables cut."""
    cells = np.exp(log_cells(cuts, cuts, rho))
    estimates = np.full((2, repeats), np.nan)
    for part in chunks(repeats, cells.size, 2**17):
        counts = random.multinomial(n, cells.ravel() / cells.sum(), part.stop - part.start)
        tables = counts.reshape(-1, *cells.shape).astype(float)
        used = np.hstack([tables.sum(axis=2) > 0, tables.sum(axis=1) > 0])
        # Tables that lack the same levels have one shape without them, and are solved together.
        patterns, pattern = np.unique(used, axis=0, return_inverse=True)
        for k, (rows, columns) in enumerate(patterns.reshape(-1, 2, len(cells))):
            if rows.sum() > 1 and columns.sum() > 1:
                which = np.flatnonzero(pattern == k)
                kept = tables[which][:, rows][:, :, columns]
                scores = np.flatnonzero(rows), np.flatnonzero(columns)
                estimates[:, part.start + which] = table_pearson(kept, *scores), _polychoric(kept)
    return estimates


def _polychoric(tables: Floats) -> Floats:
    cuts_x, cuts_y = (marginal_thresholds(tables.sum(axis=axis)) for axis in (2, 1))
    pairs = TablePairs(tables, cuts_x, cuts_y)
    return np.tanh(solve_each(pairs.terms, pairs.guess()))


def draw_rows(
    rho: float, cuts: Floats, n: int, repeats: int, random: np.random.Generator, logistic: bool
) -> Floats:
    """With one variable cut: Pearson's r or the odds ratio, and the polyserial (2, repeats)."""
    estimates = np.full((2, repeats), np.nan)
    for i in range(repeats):
        x, noise = random.standard_normal((2, n))
        scores = np.searchsorted(cuts, rho * x + np.sqrt(1 - rho**2) * noise)
        _, codes, counts = np.unique(scores, return_inverse=True, return_counts=True)
        if len(counts) > 1:
            z = (x - x.mean()) / x.std()
            found = marginal_thresholds(counts.astype(float))
            pairs = SerialPairs(z[None], np.ones((1, n)), codes, found, np.ones(n))
            naive = _odds_ratio(x, codes) if logistic else z @ scores / (n * scores.std())
            estimates[:, i] = naive, np.tanh(solve_each(pairs.terms, pairs.guess()))[0]
    return estimates


def _odds_ratio(x: Floats, y: np.ndarray) -> float:
    """NaN too where x separates the two levels."""
    absent, present = x[y == 0], x[y == 1]
    if absent.max() < present.min() or present.max() < absent.min():
        return np.nan
    rows = Rows.parallel(Matrix.from_array(x[:, None]))
    slope = fit_rows(Coordinates.of(Cumulative.of(LINKS["logit"], 2, rows), rows), rows, y).params
    with np.errstate(over="ignore"):
        return float(np.exp(slope[0]))
