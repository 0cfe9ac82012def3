"""The joint covariance of pairwise estimates: the cross-products of rows' influence values."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ordreg.errors import OrdregError
from ordreg.latent.correlations.pairwise import PairwiseFit
from ordreg.latent.correlations.two_step import through_thresholds
from ordreg.latent.correlations.two_step_serial import SerialPairs
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.report.progress import progress

MAX_PARAMETERS = 6000

_Influence = tuple[Ints, Callable[[slice], Floats]]
"""Positions of some parameters, and the influence of given rows on them."""


def pairwise_covariance(fit: PairwiseFit) -> Floats:
    """The covariance of all thresholds, then of the matrix's upper triangle row by row."""
    columns, weights = len(fit.matrix), fit.prepared.items.weights
    n_cuts = sum(map(len, fit.cuts.values()))
    size = n_cuts + columns * (columns - 1) // 2
    if size > MAX_PARAMETERS:
        raise OrdregError(
            f"These {columns:,} columns have {size:,} correlations and thresholds, and the limit "
            f"for their joint covariance is {MAX_PARAMETERS:,}. Use fewer columns, or se ** 2, "
            "which is its diagonal and all that diagonally weighted least squares needs."
        )
    position = np.zeros((columns, columns), dtype=np.intp)
    position[np.triu_indices(columns, 1)] = np.arange(n_cuts, size)
    parts = [*_threshold_parts(fit), *_correlation_parts(fit, position + position.T)]
    covariance = np.zeros((size, size))
    for rows in progress(list(chunks(len(weights), size, 2**23)), "Covariance"):
        influence = np.empty((size, rows.stop - rows.start))
        for at, of_rows in parts:
            influence[at] = of_rows(rows)
        influence *= np.sqrt(weights[rows])
        covariance += influence @ influence.T
    return covariance


def _threshold_parts(fit: PairwiseFit) -> list[_Influence]:
    parts: list[_Influence] = []
    start = 0
    for j, cuts in fit.cuts.items():
        by_level = through_thresholds(np.eye(len(cuts)), cuts, fit.prepared.totals[j])
        codes = fit.prepared.items.columns[j].values
        parts.append((start + np.arange(len(cuts)), partial(_by_level, by_level, codes)))
        start += len(cuts)
    return parts


def _correlation_parts(fit: PairwiseFit, position: Ints) -> list[_Influence]:
    first = fit.prepared
    parts: list[_Influence] = []
    for batch in first.batches():
        a, b, pairs, _ = batch
        if isinstance(pairs, SerialPairs):
            sensitivity, _ = pairs.sensitivity(fit.z[a, b])
            parts.append((position[a, b], partial(pairs.influence, sensitivity)))
            continue
        for i, j, by_cell in zip(a, b, first.table_influence(batch, fit.z[a, b]), strict=True):
            x, y = first.items.columns[i].values, first.items.columns[j].values
            parts.append((position[i, j], partial(_by_cell, by_cell, x, y)))
    i, j = np.triu_indices(len(first.continuous), 1)
    at = position[first.continuous[i], first.continuous[j]]
    return [*parts, (at, lambda rows: fit.moments.influence(first.scores[:, rows], i, j))]


def _by_level(values: Floats, codes: Ints, rows: slice) -> Floats:
    return values[:, codes[rows] + 1]


def _by_cell(values: Floats, x: Ints, y: Ints, rows: slice) -> Floats:
    return values.take((x[rows] + np.intp(1)).astype(np.intp) * values.shape[1] + y[rows] + 1)
