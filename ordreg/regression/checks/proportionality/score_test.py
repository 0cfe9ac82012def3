"""The score test of proportional odds."""

import numpy as np

from ordreg.numerics.matrix import Matrix
from ordreg.numerics.threads import serial_blas
from ordreg.regression.checks.proportionality.brant import TermwiseTest
from ordreg.regression.checks.proportionality.scores import FreeScore
from ordreg.regression.checks.verdicts import (
    check_free_size,
    check_proportionality_applies,
    design_test,
    require_maximum,
    sentences,
    tests_frame,
)
from ordreg.regression.maximum_likelihood import OrdinalEstimate

NAME = "Score test of proportionality"


@serial_blas
def score_test(fit: OrdinalEstimate) -> TermwiseTest:
    require_maximum(fit, "score_test()")
    check_proportionality_applies(fit, "score_test()")
    check_free_size(fit, "score_test()")
    sample, description, coordinates = fit.sample, fit.description, fit.solution.coordinates
    null = fit.family.proportionality
    nothing = Matrix.empty(len(sample.y))
    score = FreeScore.of(fit.solution, sample.rows, sample.y, sample.design, nothing)
    # The alternative is what nonparallel= would fit, whose slopes follow the thresholds' structure.
    basis = coordinates.structure.basis
    shapes = np.eye(fit.family.n_levels - 1) if basis is None else basis
    every = np.eye(fit.family.n_parallel)
    columns = coordinates.x.conditioned(every)
    by_term = {
        term.label: design_test(NAME, null, score.test(columns[:, own], shapes), description)
        for term, own in description.predictors.x.term_columns.items()
    }
    whole = design_test(NAME, null, score.test(every, shapes), description)
    note = sentences(whole.note, description.variance.note)
    return TermwiseTest(
        NAME,
        null,
        whole.statistic,
        whole.df,
        whole.pvalue,
        note,
        df_denom=whole.df_denom,
        _table=tests_frame(by_term, "term"),
    )
