"""Exploratory factor analysis of the polychoric matrix."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.linalg import qr

from ordreg.errors import ConvergenceError, DataError, check_choice, check_count, check_flag
from ordreg.latent.items import read_item_frame
from ordreg.latent.least_squares import ESTIMATORS
from ordreg.latent.sem.calls import sampling_plan
from ordreg.latent.sem.efa_result import EfaResult, Rotated, unrotated_loadings
from ordreg.latent.sem.estimate import SemEstimate
from ordreg.latent.sem.fitting import fit_model
from ordreg.latent.sem.parallel import correlation_matrix, observed_eigenvalues, random_eigenvalues
from ordreg.latent.sem.rotation import CRITERIA, Rotation
from ordreg.latent.sem.sample import SemSample, read_sample
from ordreg.latent.sem.specification import SemSpecification, Variables, list_entries
from ordreg.latent.sem.syntax import Line, Modifier, Statement, Syntax
from ordreg.numerics.arrays import Floats
from ordreg.numerics.threads import serial_blas
from ordreg.sampling.resampling import random_generator
from ordreg.sampling.survey import Survey

MAX_FACTORS = 20
N_STARTS = 30


@serial_blas
def efa(
    data: Any,
    n_factors: int | None = None,
    rotation: str = "oblimin",
    *,
    estimator: str = "dwls",
    normalize: bool = False,
    seed: Any = 0,
    ordinal: Sequence[str] | bool | None = None,
    levels: Sequence[Any] | Mapping[str, Sequence[Any]] | None = None,
    missing: Any = None,
    freq_weights: str | None = None,
    survey: Survey | None = None,
    subpop: str | None = None,
    sampling_weights: str | None = None,
    cluster: str | None = None,
    strata: str | None = None,
    robust: bool | str | None = None,
) -> EfaResult:
    """Exploratory factor analysis of all columns, with standard errors and fit indices.

    Args:
        data: The items: a pandas, polars or pyarrow frame, a dict of columns, or a 2-D array.
        n_factors: By default, as many as parallel analysis finds.
        rotation: `"oblimin"` or `"geomin"`, whose factors correlate, or `"varimax"`. The best
            solution from 30 starts is kept.
        estimator: `"dwls"`, `"uls"` (which is minimum residuals) or `"wls"`, as in `sem`.
        normalize: Whether each item counts alike in the rotation, as Kaiser proposed.
        seed: For the starts, and for parallel analysis.
        ordinal: The ordinal columns, or True for all, as in `correlations`.
        levels: Their order from low to high, as in `correlations`.
        missing: Values to treat as missing: one list, or a dict of lists by column.
        freq_weights: The column that counts identical rows.
        survey: The sampling design, as an `ordreg.Survey`.
        subpop: A column of True and False that marks the rows to analyse.
        sampling_weights: With `cluster` and `strata`, the short form of `survey`.
        cluster: The column of clusters.
        strata: The column of strata.
        robust: False gives lavaan's errors and test, as in `sem`.

    Examples:
        >>> import ordreg
        >>> answers = ordreg.datasets.simulate_scale()
        >>> ordreg.efa(answers.filter(like="q")).n_factors
        2
    """
    check_choice("rotation", rotation, CRITERIA)
    check_choice("estimator", estimator, ESTIMATORS)
    check_flag("normalize", normalize)
    starts, draws = random_generator(seed).integers(2**63, size=2).tolist()
    if n_factors is not None:
        check_count("n_factors", n_factors)
    short = {"sampling_weights": sampling_weights, "cluster": cluster, "strata": strata}
    plan, normal = sampling_plan(estimator, robust, survey, subpop, **short)
    frame, names = read_item_frame(data, missing, freq_weights, plan)
    options: dict[str, Any] = {"ordinal": ordinal, "levels": levels, "freq_weights": freq_weights}
    sample = read_sample(frame, names, [], None, plan=plan, normal=normal, **options)
    by_chance = None
    if n_factors is None:
        by_chance = random_eigenvalues(sample, np.random.default_rng(draws))
        n_factors = _count_factors(sample, by_chance)
    estimate = _extracted(sample, names, int(n_factors), estimator)
    method = Rotation(CRITERIA[rotation], normalize)
    unrotated = unrotated_loadings(estimate)[0]
    turn, n_agreeing = method.best(unrotated, N_STARTS, np.random.default_rng(starts))
    found = Rotated(rotation, method, _in_order(unrotated, turn), n_agreeing, N_STARTS)
    return EfaResult(estimate, found, by_chance, draws)


def _most_factors(n_items: int) -> int:
    """Ledermann's bound: with more, there are more parameters than correlations."""
    return min(max(m for m in range(n_items) if (n_items - m) ** 2 >= n_items + m), MAX_FACTORS)


def _count_factors(sample: SemSample, by_chance: Floats) -> int:
    observed = observed_eigenvalues(sample)
    count = int(np.cumprod(observed > by_chance).sum())
    if not count:
        raise DataError(
            f"Parallel analysis finds no factor: the largest eigenvalue is {observed[0]:.2f}, and "
            f"independent items reach {by_chance[0]:.2f}. The items have little in common."
        )
    return min(count, max(_most_factors(len(observed)), 1))


def _extracted(
    sample: SemSample, names: Sequence[str], n_factors: int, estimator: str
) -> SemEstimate:
    """The unrotated fit, with uncorrelated factors.

    A triangle of loadings fixed at zero identifies it. The items for that triangle are those whose
    loadings differ most, as a pivoted QR decomposition of the principal axes finds them.
    """
    if n_factors > (most := _most_factors(len(names))):
        raise DataError(
            f"{len(names)} items identify at most {most} of the {n_factors} factors asked for."
            if most < MAX_FACTORS
            else f"n_factors is at most {MAX_FACTORS}."
        )
    axes = _principal_axes(correlation_matrix(sample), n_factors)
    turn, _, pivots = qr(axes.T, pivoting=True)
    sd = np.sqrt(sample.statistics.layout.covariance(sample.statistics.values).diagonal())
    start = dict(zip(sample.names, sd[:, None] * axes @ turn, strict=True))
    anchors, statements = [sample.names[j] for j in pivots], []
    factors = tuple(f"unrotated factor {k + 1}" for k in range(n_factors))
    for k, factor in enumerate(factors):
        for name in names:
            given = Modifier(fixed=0.0) if name in anchors[:k] else Modifier(start=start[name][k])
            statements.append(Statement(factor, "=~", name, ((given,),), Line(k + 1, factor)))
    syntax, variables = Syntax(tuple(statements)), Variables(sample, factors, None)
    specification = SemSpecification.of(syntax, variables, list_entries(syntax, variables, True))
    fewer = f"These data may have fewer than {n_factors} factors." if n_factors > 1 else ""
    try:
        return fit_model(specification, estimator, remedy=fewer)
    except ConvergenceError as error:
        raise ConvergenceError(f"{error} {fewer}".strip()) from None


def _principal_axes(correlations: Floats, n_factors: int) -> Floats:
    """Loadings by a few rounds of principal-axis factoring."""
    reduced = correlations - np.eye(len(correlations))
    communalities = np.abs(reduced).max(axis=1)
    for _ in range(10):
        sizes, axes = np.linalg.eigh(reduced + np.diag(communalities))
        loadings = axes[:, -n_factors:] * np.sqrt(sizes[-n_factors:].clip(0.01))
        communalities = (loadings**2).sum(axis=1).clip(0, 0.95)
    return np.asarray(loadings)


def _in_order(unrotated: Floats, turn: Floats) -> Floats:
    """T with the factors in order of explained variance, and their loadings' sums positive."""
    loadings = unrotated @ np.linalg.inv(turn).T
    explained = np.einsum("jk,jk->k", loadings, unrotated @ turn)
    return (turn * np.where(loadings.sum(axis=0) < 0, -1, 1))[:, np.argsort(-explained)]
