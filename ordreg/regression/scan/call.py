"""The entry point for testing many candidate columns."""

from collections.abc import Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from ordreg.core.multiplicity import ADJUSTMENTS
from ordreg.data.columns import Column
from ordreg.data.frames import Frame, is_dask, read_frame
from ordreg.errors import DataError, OrdregError, check_choice, check_fraction
from ordreg.numerics.arrays import Ints
from ordreg.numerics.links import get_link
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.maximum_likelihood import CumulativeEstimate, fit_sample
from ordreg.regression.options import Options, Specification, refuse_keywords
from ordreg.regression.reading import read_sample
from ordreg.regression.results.ordinal import OrdinalFit
from ordreg.regression.sample import Description, Sample
from ordreg.regression.scan.candidates import (
    Candidates,
    data_missing,
    genotype_candidates,
    read_candidates,
)
from ordreg.regression.scan.clusters import check_clusters
from ordreg.regression.scan.plink import Genotypes, is_bed_file, refuse_id, refuse_phenotype_codes
from ordreg.regression.scan.result import About, ScanTable, scan_table
from ordreg.regression.scan.testing import scan_regression

MAX_LEVELS = 200
MAX_CELLS = 5 * 10**7  # rows x parameters of the null model

_SURVEYS = ("survey", "subpop", "sampling_weights", "strata", "robust")
_OTHER_MODELS = ("family", "nonparallel", "scale", "thresholds", "method")


def scan(
    formula: str,
    data: Any,
    candidates: Any,
    *,
    link: str = "logit",
    levels: Sequence[Any] | None = None,
    offset: str | None = None,
    freq_weights: str | None = None,
    cluster: str | None = None,
    id: str | Sequence[str] | None = None,
    names: Sequence[Any] | None = None,
    missing: Any = None,
    refit: float = 1e-3,
    adjust: str = "fdr_bh",
    alpha: float = 0.05,
    **unknown: Any,
) -> ScanTable:
    """Test each candidate column for an effect on an ordinal response, given the covariates.

    The null model is fitted once, and each candidate gets a score test. Past two standard
    deviations, its p-value is a saddlepoint approximation, which holds for rare variants and
    uneven levels. Promising candidates are then fitted in full.

    Args:
        formula: The null model, such as `"severity ~ age + sex"`.
        data: The response and the covariates, in memory.
        candidates: Rows by candidates: a frame, a list of the data's columns, a NumPy,
            memory-mapped, sparse or Dask array, or the path of a PLINK `.bed` file. It is read a
            block of columns at a time. Two pandas frames are matched by index, a PLINK file by
            `id`, and anything else by position.
        link: As in `fit`.
        levels: As in `fit`.
        offset: As in `fit`.
        freq_weights: As in `fit`.
        cluster: A column whose groups of rows may be correlated, such as families.
        id: For a PLINK file, the column of individual ids; or that of family ids and that.
        names: The candidates' names, if not their column labels or positions.
        missing: Values to treat as missing, as NaN always is. One number concerns the candidates
            alone, and a list the data too. In a dict by column, the key `"candidates"` stands
            for all of them. A missing value takes its candidate's mean over the fitted rows.
        refit: Candidates with a p-value of at most this are fitted in full; 0 for none, 1 for
            all. They get the likelihood-ratio p-value, unless there are clusters or too few rows
            inform them.
        adjust: The method of `p_adjusted`: `"fdr_bh"`, `"fdr_by"`, `"holm"` or `"bonferroni"`.
        alpha: One minus the coverage of the Wald intervals.
        **unknown: Refused, with the nearest valid name.

    Examples:
        >>> import numpy as np, ordreg
        >>> rng = np.random.default_rng(0)
        >>> genotypes = rng.binomial(2, 0.3, (2000, 500)).astype(np.int8)
        >>> y = np.digitize(0.5 * genotypes[:, 7] + rng.logistic(size=2000), [0, 1, 2])
        >>> table = ordreg.scan("y ~ 1", {"y": y}, genotypes)
        >>> table.loc[table["p_adjusted"] < 0.001, "test"].to_dict()
        {7: 'likelihood ratio'}
    """
    _refuse_options(unknown)
    distribution = get_link(link)
    check_choice("adjustment", adjust, ADJUSTMENTS)
    check_fraction("alpha", alpha)
    if not isinstance(refit, Real) or not 0 <= float(refit) <= 1:
        raise OrdregError(f"refit= takes a p-value from 0 (none) to 1 (all), not {refit!r}.")
    if is_dask(data):
        raise DataError(
            "A scan needs the response and the covariates in memory: pass data.compute(). The "
            "candidates may be a Dask array."
        )
    frame = read_frame(data)
    in_data = data_missing(missing, frame.names)
    options = Options(
        levels, offset=offset, freq_weights=freq_weights, cluster=cluster, missing=in_data
    )
    if is_bed_file(candidates, frame.names):
        sample, columns = _with_genotypes(formula, frame, options, candidates, id, names)
    else:
        refuse_id(id)
        sample = read_sample(formula, frame, options)
        columns = read_candidates(candidates, frame, _used(sample), names, missing)
    _refuse_model(sample.description)
    estimate = fit_sample(sample, partial(Cumulative.shaped, distribution, "flexible"))
    found = scan_regression(estimate, columns, missing, float(refit))
    return scan_table(found, columns, OrdinalFit(estimate), _about(estimate), adjust, alpha)


def _used(sample: Sample) -> Ints:
    return np.arange(sample.n_rows) if sample.positions is None else sample.positions


def _with_genotypes(
    formula: str, frame: Frame, options: Options, path: Any, id: Any, names: Any
) -> tuple[Sample, Candidates]:
    """The rows of the people who are in a PLINK file, and its variants."""
    spec, genotypes = Specification.of(formula, frame.names, options), Genotypes.open(path)
    if spec.response.code is None and options.levels is None:
        response = frame.with_missing(spec.missing).column(spec.response.label)
        refuse_phenotype_codes(response, spec.missing)
    people = genotypes.rows_of(frame, id)
    genotyped = Column("genotypes", "number", np.where(people < 0, np.nan, 0))
    sample = read_sample(formula, frame, options, also_needed=[genotyped])
    clustered = options.cluster is not None
    return sample, genotype_candidates(genotypes, people[_used(sample)], names, clustered)


def _about(estimate: CumulativeEstimate) -> About:
    description = estimate.description
    return About(
        f"{estimate.label} ({estimate.variant})",
        estimate.nobs,
        description.variance.n_clusters,
        f"A positive estimate moves {description.response} up, toward "
        f"{description.level_names[-1]}.",
        estimate.notes,
    )


def _refuse_options(unknown: dict[str, Any]) -> None:
    for name in unknown:
        if name in _SURVEYS + _OTHER_MODELS:
            needs = "unweighted rows" if name in _SURVEYS else "the plain cumulative model"
            raise OrdregError(
                f"scan has no {name}=: its p-values rest on {needs}. Test each candidate by "
                f"ordreg.fit with {name}=."
            )
    refuse_keywords(scan, unknown)


def _refuse_model(description: Description) -> None:
    if description.specification.formula.random:
        raise OrdregError(
            "scan takes no random intercept. Remove it from the formula, and pass the column of "
            "the groups as cluster=."
        )
    n_levels, options = len(description.levels), description.options
    if (n_clusters := description.variance.n_clusters) is not None:
        check_clusters(n_clusters, description.n_rows, n_levels, options.freq_weights is not None)
    if n_levels > MAX_LEVELS:
        raise DataError(
            f"A scan takes at most {MAX_LEVELS} levels, and the response has {n_levels:,}. Merge "
            "levels with levels=, or round the response."
        )
    n_params = len(description.predictors.x.names) + n_levels - 1
    if description.n_rows * n_params > MAX_CELLS:
        raise DataError(
            f"{description.n_rows:,} rows with {n_params:,} parameters are past the limit of a "
            f"scan, {MAX_CELLS:,} for their product. Use fewer covariates or levels."
        )
