"""Scan against any model that gives each row a score for a shift in its mean, as a factor has."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ordreg.core.multiplicity import ADJUSTMENTS
from ordreg.core.result import Result
from ordreg.data.frames import Frame
from ordreg.errors import DataError, OrdregError, check_choice, check_fraction, plural
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.threads import serial_blas
from ordreg.regression.scan.candidates import genotype_candidates, read_candidates
from ordreg.regression.scan.clusters import check_clusters
from ordreg.regression.scan.plink import Genotypes, is_bed_file, refuse_id
from ordreg.regression.scan.result import About, ScanTable, scan_table
from ordreg.regression.scan.scores import N_ATOMS, NullModel
from ordreg.regression.scan.testing import scan_candidates
from ordreg.sampling.design import SamplingDesign


@dataclass(frozen=True, eq=False)
class ScoredRows:
    """The fitted rows of a null model."""

    data: Frame
    positions: Ints  # in `data`
    scores: Floats
    covariates: Floats  # (n, q): what a candidate is adjusted for, beside a constant
    design: SamplingDesign


@serial_blas
def scan_scores(
    rows: ScoredRows,
    null: Result,
    target: str,
    candidates: Any,
    id: str | Sequence[str] | None,
    names: Sequence[Any] | None,
    missing: Any,
    adjust: str,
    alpha: float,
) -> ScanTable:
    """`target` names what the scores are for. The other arguments are those of `ordreg.scan`."""
    check_choice("adjustment", adjust, ADJUSTMENTS)
    check_fraction("alpha", alpha)
    design, used, notes = rows.design, np.arange(len(rows.scores)), []
    if design.sampling_weights is not None or design.strata is not None:
        raise OrdregError(
            "A scan's p-values rest on unweighted rows, and this fit has a survey design. Test "
            "each candidate as a covariate of the model."
        )
    if is_bed_file(candidates, rows.data.names):
        if not rows.data.names:
            raise DataError("A pickled fit keeps no column of ids. Fit the model again to scan.")
        genotypes = Genotypes.open(candidates)
        people = genotypes.rows_of(rows.data, id)[rows.positions]
        used = np.flatnonzero(people >= 0)
        columns = genotype_candidates(genotypes, people[used], names, design.cluster is not None)
        if n_lacking := len(people) - len(used):
            notes.append(f"Left out {plural(n_lacking, 'row')} without genotypes.")
    else:
        refuse_id(id)
        columns = read_candidates(candidates, rows.data, rows.positions, names, missing)
    repeats = design.repeats[used]
    x = rows.covariates[used]
    x = x[:, Moments.of(Matrix.from_array(x)).independent()]
    model, n_clusters = NullModel.of_scores(rows.scores[used], x, repeats), None
    if design.cluster is not None:
        labels, cluster = np.unique(design.cluster[used], return_inverse=True)
        check_clusters(n_clusters := len(labels), len(used), N_ATOMS, design.frequency is not None)
        model = model.with_clusters(cluster)
    found = scan_candidates(model, np.arange(len(used)), columns, missing)
    reading = f"A positive estimate moves {target} up. Estimates are one step from zero."
    about = About(
        f"the factor model, on {target}", round(repeats.sum()), n_clusters, reading, tuple(notes)
    )
    return scan_table(found, columns, null, about, adjust, alpha)
