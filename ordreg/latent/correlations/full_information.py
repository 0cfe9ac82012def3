"""A mixed correlation matrix by maximum likelihood on every observed value at once."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from ordreg.core.parameters import at_boundary
from ordreg.errors import ConvergenceError, DataError, OrdregError, listing, warn
from ordreg.latent.correlations.joint_fit import PLATEAU_ERROR, JointFit, JointSearch
from ordreg.latent.correlations.matrix_result import MatrixEstimate
from ordreg.latent.correlations.pairwise import PairwiseFit, fit_pairwise
from ordreg.latent.correlations.product_moments import standardized
from ordreg.latent.design_errors import Errors, from_scores, variance_of_some, with_gaps
from ordreg.latent.items import ItemData
from ordreg.latent.observations import Observations, distinct_rows
from ordreg.latent.structured import free_entries
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.correlation import correlations_of
from ordreg.report.progress import progress
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.variance import VarianceMethod

MAX_ORDINAL = 12
MAX_COLUMNS = 50
_USUAL_PASSES = 7
_PAIRWISE = 'or use method="pairwise"'


def full_information(items: ItemData) -> MatrixEstimate:
    """Thresholds, means, variances and correlations together, starting from the pairwise fit."""
    _check_size(items)
    pairwise = fit_pairwise(items)
    data, of_row, order, log_jacobian = joint_patterns(items)
    names, place_of = [items.names[j] for j in order], np.argsort(order)
    with _passes(len(data.weight)) as tick:
        search = JointSearch(data, tick)
        fit = search.fit(starting_point(data, pairwise, order))
    if not fit.converged:
        raise _failure(search, fit, names)

    matrix, jacobian = _as_correlations(search, fit, place_of)
    covariance, variance = _errors(search, fit, of_row, items.design).mapped(jacobian)
    upper, cuts = np.triu_indices(data.n_variables, 1), search.model.thresholds.n_free
    notes: tuple[str, ...] = ()
    if fit.barrier:
        collinear = _collinear(search, fit)[place_of]
        lost = (collinear[upper[0]] & collinear[upper[1]]) | (
            covariance.diagonal()[cuts:] > PLATEAU_ERROR**2
        )
        covariance[cuts:][lost] = covariance[:, cuts:][:, lost] = np.nan
        involved = [items.names[j] for j in np.flatnonzero(collinear)]
        notes = (_boundary_note(involved, data.n_variables * fit.barrier),)
        if items.design is not None:
            notes += ("At such a boundary the design gives no standard errors for any column.",)
        if data.n_variables > 2:
            warn(notes[0])
    se = np.zeros_like(matrix)
    se[upper] = se.T[upper] = np.sqrt(covariance.diagonal()[cuts:])
    return MatrixEstimate(
        matrix,
        se,
        pairwise.nobs,
        {j: fit.point[part] for j, part in zip(pairwise.cuts, search.model.ordered, strict=True)},
        partial(np.copy, covariance),
        partial(_inner_limits, data, fit, place_of, at_boundary(matrix, se)),
        fit.llf + log_jacobian,
        notes,
        variance_of_some(variance, slice(cuts, None)),
    )


def _errors(
    search: JointSearch, fit: JointFit, of_row: Ints, design: SamplingDesign | None
) -> Errors:
    if design is None:
        return Errors(fit.covariance, VarianceMethod())
    if fit.barrier:  # the scores do not sum to zero there
        return Errors(np.full_like(fit.covariance, np.nan), design.variance)
    data = search.data
    codes = np.where(data.bounded, data.low, -1)
    gaps = np.hstack([codes < 0, np.isnan(data.values)])
    scores = search.likelihood.scores(fit.point)[1]
    variables = [*with_gaps(codes).T, *data.values.T]
    return from_scores(fit.covariance, scores, of_row, gaps, design, variables)


def _check_size(items: ItemData) -> None:
    ordinal = sum(not column.is_numeric for column in items.columns)
    for count, most, what in (
        (ordinal, MAX_ORDINAL, "ordinal columns"),
        (len(items.columns), MAX_COLUMNS, "columns in all"),
    ):
        if count > most:
            raise DataError(
                f'method="fiml" takes at most {most} {what}, and the data have {count:,}. '
                f"Choose fewer columns, {_PAIRWISE}."
            )


def joint_patterns(items: ItemData) -> tuple[Observations, Ints, Ints, float]:
    """The data as the likelihood takes them: ordinal variables first, and the others standardised.

    Returns:
        The distinct rows; each row's place among them; the column that each variable came from;
        and what to add to their log-likelihood to get that of the columns in their own units.
    """
    weights, n = items.weights, len(items.weights)
    order = np.argsort([column.is_numeric for column in items.columns], kind="stable")
    ordinal = [column for column in items.columns if not column.is_numeric]
    scaled = [standardized(c.values, weights) for c in items.columns if c.is_numeric]
    codes = np.array([column.values for column in ordinal], dtype=np.int16).reshape(-1, n).T
    values = np.array([scores for scores, _, _ in scaled]).reshape(-1, n).T
    rows, of_row, totals = distinct_rows(np.hstack([np.isnan(values), codes]), values, weights)
    levels = [len(column.labels) for column in ordinal]
    data = Observations.of_rows(codes[rows].astype(np.intp), levels, totals, values=values[rows])
    return data, of_row, order, -sum(weights @ ~np.isnan(x) * np.log(sd) for x, _, sd in scaled)


def starting_point(data: Observations, pairwise: PairwiseFit, order: Ints) -> Floats:
    """The pairwise estimates, shrunk toward independence if they are nearly singular or worse."""
    matrix = pairwise.matrix[np.ix_(order, order)]
    least = np.linalg.eigvalsh(matrix)[0]
    if least < 1e-3:
        matrix = np.eye(data.n_variables) + (matrix - np.eye(data.n_variables)) * 0.95 / (1 - least)
    means = np.zeros(data.values.shape[1])
    return np.concatenate(
        [matrix[free_entries(len(data.levels), len(matrix))], means, *pairwise.cuts.values()]
    )


@contextmanager
def _passes(patterns: int) -> Iterator[Callable[[float], None]]:
    """A bar over the usual number of passes through the patterns, which grows if more are made."""
    with progress(None, "Full-information likelihood", _USUAL_PASSES * patterns) as bar:

        def tick(share: float) -> None:
            done = round(share * patterns)
            if bar.n + done > bar.total:
                bar.total += patterns
            bar.update(done)

        yield tick


def _as_correlations(search: JointSearch, fit: JointFit, place_of: Ints) -> tuple[Floats, Floats]:
    """The matrix in the user's order; the Jacobian of the thresholds and its upper triangle."""
    data, sigma = search.data, search.matrix(fit.point)
    first, second = search.entries
    scale = np.sqrt(sigma.diagonal())
    matrix = correlations_of(sigma)
    np.fill_diagonal(matrix, 1.0)
    i, j = (place_of[side] for side in np.triu_indices(data.n_variables, 1))
    # A last column takes the slopes in the ordinal variances, which are fixed.
    place = np.full_like(sigma, len(fit.point), dtype=np.intp)
    place[first, second] = place[second, first] = np.arange(len(first))
    cuts = search.model.thresholds.n_free
    jacobian, pairs = np.zeros((cuts + len(i), len(fit.point) + 1)), cuts + np.arange(len(i))
    jacobian[:cuts, search.model.threshold_span] = np.eye(cuts)
    jacobian[pairs, place[i, j]] = 1 / (scale[i] * scale[j])
    for k in (i, j):
        jacobian[pairs, place[k, k]] = -matrix[i, j] / (2 * sigma[k, k])
    return matrix[np.ix_(place_of, place_of)], jacobian[:, :-1]


def _collinear(search: JointSearch, fit: JointFit) -> Bools:
    """The variables in a combination whose variance has gone to zero, or is on its way there."""
    vectors = np.linalg.eigh(search.matrix(fit.point))[1]
    vanishing = np.arange(len(vectors)) == 0
    if fit.converged:
        vanishing |= search.edge_distances(fit.point, fit.covariance) < 0.5
    shares = vectors[:, vanishing] ** 2
    collinear = shares.sum(axis=1) > 1e-3
    collinear[np.argsort(shares[:, 0])[-2:]] = True
    return collinear


def _boundary_note(names: list[str], gap: float) -> str:
    return (
        f"The estimate is at a boundary: the likelihood is highest where one of "
        f"{listing(names, 12)} is an exact linear function of the rest, on the latent scale. The "
        f"matrix is a positive definite one whose log-likelihood is within about {gap:.1g} of "
        "that, and the correlations among those columns have no standard errors. Empty cells, few "
        "rows or a repeated item cause this."
    )


def _failure(search: JointSearch, fit: JointFit, names: list[str]) -> OrdregError:
    collinear = _collinear(search, fit)
    which = listing((names[j] for j in np.flatnonzero(collinear)), 12)
    # Only a density can grow without bound.
    if not collinear[: len(search.model.levels)].any():
        return DataError(
            f"One of {which} is a linear function of the rest on the rows that have them all, "
            f"so the joint likelihood has no maximum. Leave one of them out, {_PAIRWISE}."
        )
    return ConvergenceError(
        f"The joint likelihood did not reach a maximum. The columns nearest to being dependent are "
        f"{which}. Merge rare levels with levels=, leave a column out, {_PAIRWISE}."
    )


def _inner_limits(
    data: Observations, fit: JointFit, place_of: Ints, boundary: Bools, drop: float
) -> Floats:
    limits = np.full(boundary.shape, np.nan)
    with _passes(len(data.weight)) as tick:
        for i, j in zip(*np.nonzero(np.triu(boundary)), strict=True):
            limit = JointSearch(data, tick).profile_limit(fit, place_of[i], place_of[j], drop)
            limits[i, j] = limits[j, i] = limit
    return limits
