"""The score test of proportional odds."""

import numpy as np

from ordreg.core.wald import design_note
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.threads import serial_blas
from ordreg.regression.checks.proportionality.brant import NULL, TermwiseTest
from ordreg.regression.checks.proportionality.scores import FreeScore
from ordreg.regression.checks.verdicts import (
    at_maximum,
    check_free_size,
    check_proportionality_applies,
    design_test,
    sentences,
    tests_frame,
)
from ordreg.regression.estimate import Estimate

NAME = "Score test of proportionality"


@serial_blas
def score_test(estimate: Estimate) -> TermwiseTest:
    fit = at_maximum(estimate, "score_test()")
    check_proportionality_applies(fit, "score_test()")
    check_free_size(fit, "score_test()")
    sample, description, coordinates = fit.sample, fit.description, fit.solution.coordinates
    nothing = Matrix.empty(len(sample.y))
    score = FreeScore.of(fit.solution, sample.rows, sample.y, sample.weighting, nothing)
    # The alternative is what nonparallel= would fit, whose slopes follow the thresholds' structure.
    basis = coordinates.structure.basis
    shapes = np.eye(fit.family.n_levels - 1) if basis is None else basis
    every = np.eye(fit.family.n_x)
    columns = coordinates.x.conditioned(every)
    by_term = {
        term.label: design_test(NAME, NULL, score.test(columns[:, own], shapes), description)
        for term, own in description.predictors.x.term_columns.items()
    }
    whole = design_test(NAME, NULL, score.test(every, shapes), description)
    note = sentences(whole.note, design_note(description))
    return TermwiseTest(
        NAME,
        NULL,
        whole.statistic,
        whole.df,
        whole.pvalue,
        note,
        _table=tests_frame(by_term, "term"),
    )
