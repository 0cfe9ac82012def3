"""Brant's test over imputations: D1 on the differences between the binary fits' slopes."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from ordreg.core.pooled.complete import CompleteData, OwnTest
from ordreg.core.pooled.parameters import PooledTable
from ordreg.core.pooled.tables import pool_tables, stacked
from ordreg.errors import check_fraction, listing
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.threads import serial_blas
from ordreg.regression.checks.proportionality.brant import NULL, BinarySlopes, BrantTest
from ordreg.regression.checks.quadratic import wald_form
from ordreg.regression.checks.verdicts import sentences, tests_frame
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.progress import progress


@serial_blas
def pooled_brant(
    estimates: Sequence[OrdinalEstimate], pooled: PooledTable, name: str, alpha: float
) -> BrantTest:
    check_fraction("alpha", alpha)
    each = [BinarySlopes.of(one) for one in progress(estimates, "Fitting cutpoints")]
    first, complete = estimates[0], pooled.each.complete
    finite = np.all([one.binary.finite for one in each], axis=0)
    params = np.array([one.params for one in each])
    roots = np.hstack([one.covariance.root for one in each]) / math.sqrt(len(each))
    within = Covariance(np.asarray(np.linalg.qr(roots.T, mode="r")).T)

    def test(columns: Ints) -> HypothesisTest:
        contrasts = _contrasts(finite, columns, params.shape[1])
        forms = [
            wald_form(contrasts, values, each[0].bread, within)
            for values in (params.mean(axis=0), *params)
        ]
        own = [OwnTest.of(one.test(columns)) for one in each] if complete.is_estimated else []
        found = complete.test(name, NULL, [form.statistic for form in forms], forms[0].df, own)
        return replace(found, note=sentences(found.note, _untested(first, finite, columns)))

    by_term = first.description.predictors.x.term_columns
    whole = test(np.arange(first.family.n_parallel))
    return BrantTest(
        name,
        NULL,
        whole.statistic,
        whole.df,
        whole.pvalue,
        whole.note,
        df_denom=whole.df_denom,
        _table=tests_frame(
            {term.label: test(columns) for term, columns in by_term.items()}, "term"
        ),
        _cutpoints=_cutpoints([pd.DataFrame(one.columns(alpha)) for one in each], complete, alpha),
        _alpha=alpha,
        _description=first.description,
    )


def _contrasts(finite: Bools, columns: Ints, size: int) -> Floats:
    """Each column's differences between the cutpoints at which every imputation has its slope."""
    places = np.arange(size).reshape(len(finite), -1)
    picks = [places[finite[:, column], column, None] == np.arange(size) for column in columns]
    return np.vstack([np.diff(rows.astype(float), axis=0) for rows in picks])


def _untested(fit: OrdinalEstimate, finite: Bools, columns: Ints) -> str:
    names = np.array(fit.description.predictors.x.names, dtype=object)[columns]
    gaps = [
        f"{listing(names[~known], 4)} at {cutpoint}"
        for cutpoint, known in zip(fit.description.cutpoint_names, finite[:, columns], strict=True)
        if not known.all()
    ]
    why = "Not tested, for want of a finite binary slope in every imputation"
    return f"{why}: {'; '.join(gaps)}." if gaps else ""


def _cutpoints(
    tables: Sequence[pd.DataFrame], complete: CompleteData, alpha: float
) -> pd.DataFrame:
    """The precision lost is that of complete data, as the mean over the imputations."""
    means = {name: stacked(tables, name).mean(axis=0) for name in ("ordinal", "precision_lost")}
    return pool_tables(tables, complete, alpha).assign(**means)
