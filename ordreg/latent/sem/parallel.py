"""Horn's (1965) parallel analysis: the eigenvalues that independent items would give."""

from dataclasses import replace

import numpy as np

from ordreg.latent.margins import level_means
from ordreg.latent.sample_statistics import sample_statistics
from ordreg.latent.sem.sample import SemSample
from ordreg.numerics.arrays import Floats
from ordreg.numerics.correlation import correlations_of
from ordreg.report.progress import progress

N_DRAWS = 100
QUANTILE = 0.95
_NEARLY_NORMAL = 0.06  # with smaller errors than this, correlations near zero are about normal


def correlation_matrix(sample: SemSample) -> Floats:
    """With zero for a pair that has no correlation."""
    statistics = sample.statistics
    return correlations_of(statistics.layout.covariance(statistics.values))


def observed_eigenvalues(sample: SemSample) -> Floats:
    """Those of the correlation matrix, from the largest down."""
    return np.asarray(np.linalg.eigvalsh(correlation_matrix(sample))[::-1])


def random_eigenvalues(sample: SemSample, rng: np.random.Generator) -> Floats:
    """The `QUANTILE` of each eigenvalue, from the largest down, if the items were independent.

    Sparse tables need each column shuffled and the correlations found again. Otherwise it is as
    good, and far quicker, to rescale the correlations of normal variables to the right errors.
    """
    errors, size = _null_errors(sample), len(sample.names)
    is_sparse, inflation = errors.max() > _NEARLY_NORMAL, np.sqrt(_design_effect(sample))
    found = []
    for _ in progress(range(N_DRAWS), "Parallel analysis"):
        matrix = (
            _shuffled_correlations(sample, rng)
            if is_sparse
            else errors * _normal_correlations(size, sample.nobs, rng)
        )
        matrix = np.where(np.eye(size, dtype=bool), 1.0, inflation * matrix)
        found.append(np.linalg.eigvalsh(matrix)[::-1])
    return np.asarray(np.quantile(found, QUANTILE, axis=0))


def _null_errors(sample: SemSample) -> Floats:
    """The correlations' standard errors, if they are all zero and the rows are independent."""
    items, layout = sample.items, sample.statistics.layout
    seen = np.array([~column.missing() for column in items.columns], dtype=float)
    sums, squares = (seen * w @ seen.T for w in (items.weights, items.weights**2 / items.repeats))
    kept = np.ones(len(seen))  # the share of a latent response's variance that its levels show
    for j in range(layout.n_ordinal):
        kept[j] = level_means(sample.statistics.values[layout.margin_places(j)])[1]
    errors = np.sqrt(squares / np.outer(kept, kept)) / np.where(sums > 0, sums, 1)
    return np.asarray(errors * (1 - np.eye(len(seen))))


def _design_effect(sample: SemSample) -> float:
    """How much clusters and strata change the correlations' variances, on average."""
    statistics = sample.statistics
    if statistics.design is None:
        return 1.0
    part = statistics.layout.spans["covariances"]
    plain = statistics.groups[0].covariance(statistics.normal).diagonal()[part]
    return float(
        np.mean(statistics.covariance[0][1].diagonal()[part][plain > 0] / plain[plain > 0])
    )


def _normal_correlations(size: int, nobs: float, rng: np.random.Generator) -> Floats:
    """Correlations of independent normal variables over their errors, by Bartlett's triangle."""
    rank = min(size, int(nobs) - 1)
    root = np.tril(rng.standard_normal((size, rank)), -1)
    np.fill_diagonal(root, np.sqrt(rng.chisquare(nobs - 1 - np.arange(rank))))
    return correlations_of(root @ root.T) * np.sqrt(nobs - 1)


def _shuffled_correlations(sample: SemSample, rng: np.random.Generator) -> Floats:
    """Each column's answers are shuffled among the observations that have one."""
    items = sample.items
    rows = np.repeat(np.arange(len(items.repeats)), items.repeats.astype(int))
    columns = [column.take(rows) for column in items.columns]
    for column in columns:
        seen = ~column.missing()
        column.values[seen] = rng.permutation(column.values[seen])
    weights = None if items.design is None else (items.weights / items.repeats)[rows]
    found = sample_statistics(
        replace(items, columns=tuple(columns), freq_weights=weights, design=None)
    )
    return correlations_of(found.layout.covariance(found.values))
