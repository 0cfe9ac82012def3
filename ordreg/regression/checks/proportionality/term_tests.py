"""For each term: does it need a slope at each cutpoint, or a place in the scale?"""

from collections.abc import Callable

import pandas as pd

from ordreg.core.wald import name_of_test
from ordreg.data.formulas.formula import Term
from ordreg.data.formulas.terms import Design
from ordreg.errors import DataError, OrdregError
from ordreg.numerics.threads import serial_blas
from ordreg.regression.checks.extensions import Extension, with_free_slopes, with_scale
from ordreg.regression.checks.verdicts import (
    check_proportionality_applies,
    no_test,
    require_maximum,
    tests_frame,
)
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.progress import progress

ExtensionTest = Callable[[Extension], HypothesisTest]
"""How a larger model is tested, where that is not by its own `test`."""


def nonparallel_tests(fit: OrdinalEstimate, test: ExtensionTest | None = None) -> pd.DataFrame:
    require_maximum(fit, "nonparallel_tests()")
    fit.family.require("nonparallel", "nonparallel_tests()", "Use score_test().")
    check_proportionality_applies(fit, "nonparallel_tests()")
    parallel = fit.description.predictors.x.term_columns

    def extend(term: Term) -> Extension:
        if term not in parallel:
            raise DataError("The term is already non-parallel.")
        return with_free_slopes(fit.all_levels, parallel[term])

    return _test_each(fit, extend, test)


def scale_tests(fit: OrdinalEstimate, test: ExtensionTest | None = None) -> pd.DataFrame:
    require_maximum(fit, "scale_tests()")
    instead = "nonparallel_tests()" if "nonparallel" in fit.family.options else "score_test()"
    fit.family.require("scale", "scale_tests()", f"Use {instead}.")
    if not fit.description.predictors.terms:
        raise OrdregError("scale_tests() tests the formula's terms, and this fit has none.")
    return _test_each(fit, lambda term: with_term_in_scale(fit, term), test)


def with_term_in_scale(fit: OrdinalEstimate, term: Term) -> Extension:
    """The model that adding the term to `scale=` would fit, whose coding is the scale's own."""
    sample, present = fit.sample, fit.description.specification.scale
    if any(term.key == other.key for other in present):
        raise DataError("The term is already in the scale.")
    _, columns = Design.fit(
        [term], sample.columns, sample.n_rows, sample.design.frequency, in_scale=True
    )
    return with_scale(fit.all_levels, columns)


@serial_blas
def _test_each(
    fit: OrdinalEstimate, extend: Callable[[Term], Extension], test: ExtensionTest | None
) -> pd.DataFrame:
    tests = {}
    for term in progress(fit.description.predictors.terms, "Testing terms"):
        try:
            larger = extend(term)
            tests[term.label] = larger.test("", "") if test is None else test(larger)
        except DataError as error:
            tests[term.label] = no_test("", "", str(error))
    table, reason = tests_frame(tests, "term"), fit.no_likelihood_ratio
    table.insert(table.columns.get_loc("note"), "test", name_of_test(bool(reason), reason))
    return table
