"""The joint covariance of pairwise estimates: the cross-products of rows' influence values."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np

from ordreg.errors import OrdregError
from ordreg.latent.correlations.pairwise import PairwiseFit
from ordreg.latent.correlations.two_step import threshold_influence
from ordreg.latent.correlations.two_step_serial import SerialPairs
from ordreg.latent.design_errors import (
    Errors,
    Influence,
    all_influence,
    from_influence,
    variances_from_influence,
)
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.report.progress import progress
from ordreg.sampling.design import SamplingDesign

MAX_PARAMETERS = 6000

_PEARSON_BATCH = 256  # pairs at a time, at most


def pairwise_covariance(fit: PairwiseFit) -> Floats:
    """The covariance of all thresholds, then of the matrix's upper triangle row by row."""
    items, size = fit.first_step.items, count_parameters(fit)
    if items.design is not None:
        return pairwise_errors(fit, items.design).covariance
    weights, parts = items.weights, _all_parts(fit)
    covariance = np.zeros((size, size))
    for rows in progress(list(chunks(len(weights), size, 2**23)), "Covariance"):
        influence = all_influence(parts, size, len(weights), rows)
        influence *= np.sqrt(weights[rows])
        covariance += influence @ influence.T
    return covariance


def pairwise_errors(fit: PairwiseFit, design: SamplingDesign) -> Errors:
    """The same under a design."""
    items = fit.first_step.items.columns
    columns: list[tuple[int, ...]] = [(j,) for j, cuts in fit.cuts.items() for _ in cuts]
    columns += combinations(range(len(items)), 2)

    def variables(position: int) -> list[Floats]:
        return [np.where(items[j].missing(), np.nan, items[j].values) for j in columns[position]]

    return from_influence(_all_parts(fit), len(columns), design, variables)


def pairwise_variances(fit: PairwiseFit, design: SamplingDesign) -> Floats:
    """The correlations' variances under a design, for a matrix of any size."""
    parts = _correlation_parts(fit, 0, min(_PEARSON_BATCH, 2**22 // design.n_rows + 1))
    return variances_from_influence(parts, _count_pairs(fit), design)


def count_parameters(fit: PairwiseFit) -> int:
    return sum(map(len, fit.cuts.values())) + _count_pairs(fit)


def _count_pairs(fit: PairwiseFit) -> int:
    return len(fit.matrix) * (len(fit.matrix) - 1) // 2


def _all_parts(fit: PairwiseFit) -> list[Influence]:
    columns, size = len(fit.matrix), count_parameters(fit)
    if size > MAX_PARAMETERS:
        raise OrdregError(
            f"These {columns:,} columns have {size:,} correlations and thresholds, and the limit "
            f"for their joint covariance is {MAX_PARAMETERS:,}. Use fewer columns, or se ** 2, "
            "which is its diagonal and all that diagonally weighted least squares needs."
        )
    n_cuts = size - _count_pairs(fit)
    return [*_threshold_parts(fit), *_correlation_parts(fit, n_cuts, _PEARSON_BATCH)]


def _threshold_parts(fit: PairwiseFit) -> list[Influence]:
    parts: list[Influence] = []
    start = 0
    for j, cuts in fit.cuts.items():
        by_level = threshold_influence(cuts, fit.first_step.totals[j])
        codes = fit.first_step.items.columns[j].values
        parts.append((start + np.arange(len(cuts)), partial(_by_level, by_level, codes)))
        start += len(cuts)
    return parts


def _correlation_parts(fit: PairwiseFit, start: int, at_once: int) -> Iterator[Influence]:
    """With positions from `start`, and so many of Pearson's correlations in a part."""
    first, position = fit.first_step, np.zeros(fit.matrix.shape, dtype=np.intp)
    position[np.triu_indices(len(position), 1)] = start + np.arange(_count_pairs(fit))
    position = position + position.T
    for batch in first.batches():
        a, b, pairs, _ = batch
        if isinstance(pairs, SerialPairs):
            sensitivity, _ = pairs.sensitivity(fit.z[a, b])
            yield position[a, b], partial(pairs.influence, sensitivity)
            continue
        tables = first.table_influence(batch, pairs.scores(fit.z[a, b]))
        for i, j, by_cell in zip(a, b, tables, strict=True):
            x, y = first.items.columns[i].values, first.items.columns[j].values
            yield position[i, j], partial(_by_cell, by_cell, x, y)
    i, j = np.triu_indices(len(first.continuous), 1)
    at = position[first.continuous[i], first.continuous[j]]
    for part in chunks(len(at), 1, at_once) if len(at) else ():
        yield at[part], partial(_by_products, fit, i[part], j[part])


def _by_products(fit: PairwiseFit, i: Ints, j: Ints, rows: slice) -> Floats:
    return fit.moments.influence(fit.first_step.scores[:, rows], i, j)


def _by_level(values: Floats, codes: Ints, rows: slice) -> Floats:
    return values[:, codes[rows] + 1]


def _by_cell(values: Floats, x: Ints, y: Ints, rows: slice) -> Floats:
    return values.take((x[rows] + np.intp(1)).astype(np.intp) * values.shape[1] + y[rows] + 1)
