"""Tests of a mixed fit against larger mixed models, and what `diagnose` makes of them."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordreg.core.compare import NestedTest
from ordreg.data.formulas.formula import Formula, RandomTerm, Term
from ordreg.errors import ConvergenceError, DataError, OrdregError, SeparationError, in_words
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.threads import serial_blas
from ordreg.regression.checks.diagnosis import model_findings
from ordreg.regression.checks.diagnosis.findings import (
    ALPHA,
    LEVELS,
    Finding,
    Outcome,
    Rank,
    fit_call,
    holm,
    smallest_pvalue,
    terms_text,
)
from ordreg.regression.checks.extensions import Extension
from ordreg.regression.checks.proportionality import term_tests
from ordreg.regression.checks.quadratic import wald_form
from ordreg.regression.checks.rare_sides import with_steady_slopes
from ordreg.regression.checks.verdicts import design_test, no_test
from ordreg.regression.mixed import nested_tests
from ordreg.regression.mixed.components import tests_table
from ordreg.regression.mixed.estimate import MixedEstimate, covariance_of
from ordreg.regression.mixed.grouping import check_identified, varies_within
from ordreg.regression.mixed.random_terms import INTERCEPT, Effect
from ordreg.report.document import p_clause
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.progress import progress

_SLOPES_LEVEL = ALPHA - LEVELS["proportionality"] - LEVELS["spread"]  # what the others leave
_MOST_SLOPE_COLUMNS = 3  # of one term
_MOST_WORK = 10**6  # rows x refits, of one check in `diagnose`


def nonparallel_tests(fit: MixedEstimate) -> pd.DataFrame:
    return term_tests.nonparallel_tests(fit.without, partial(_test_extension, fit))


def scale_tests(fit: MixedEstimate) -> pd.DataFrame:
    return term_tests.scale_tests(fit.without, partial(_test_extension, fit))


def _test_extension(fit: MixedEstimate, extension: Extension) -> HypothesisTest:
    """`extension` is that of the model without random terms; here it gets them back."""
    df, problem = len(extension.contrasts), fit.problem.with_fixed(extension.rows)
    if not df:
        return extension.test("", "")
    problem.check_size(extension.model.layout.size)
    try:
        solution = problem.solve(extension.solve())
    except (SeparationError, ConvergenceError, DataError):
        return no_test("", "", "The larger model has no single finite maximum.", df)
    if not fit.no_likelihood_ratio:
        return HypothesisTest.chi_square("", "", max(2 * (solution.llf - fit.llf), 0.0), df, "")
    coordinates, point = solution.coordinates, solution.point
    contrasts = coordinates.random.joined(extension.contrasts.T, 0.0).T
    covariance: Covariance = covariance_of(fit.sample, problem, solution)[0]
    bread = coordinates.directions(point, solution.root)
    covariance = with_steady_slopes(covariance, bread, extension.model, fit.description.counts)
    form = wald_form(contrasts, coordinates.natural(point), bread, covariance)
    return design_test("", "", form, fit.description)


class _Slope(NamedTuple):
    """A fixed term that could vary over the groups of one grouping."""

    grouping: int
    term: Term
    names: list[str]
    columns: Matrix


def _candidate_slopes(fit: MixedEstimate) -> dict[str, _Slope]:
    """The terms whose variables all vary within groups, and that have no random slope yet."""
    predictors, rows, found = fit.description.predictors, fit.sample.rows, {}
    for k, grouping in enumerate(fit.random.groupings):
        present = {term.key for term in _slopes_of(fit, k)}
        for design, matrix in ((predictors.x, rows.x), (predictors.w, rows.w)):
            for term, at in design.term_columns.items():
                variables = (fit.sample.columns[name].values for name in term.variables)
                if term.key not in present and all(
                    varies_within(fit.groups[k], x) for x in variables
                ):
                    columns = matrix.select(np.isin(np.arange(matrix.width), at))
                    names = [design.names[column] for column in at]
                    found[f"{term.label} | {grouping.name}"] = _Slope(k, term, names, columns)
    return found


def _slopes_of(fit: MixedEstimate, k: int) -> list[Term]:
    columns = set(fit.random.groupings[k].columns)
    terms = fit.description.specification.formula.random
    return [slope for term in terms if set(term.group) == columns for slope in term.slopes]


@serial_blas
def random_slope_tests(fit: MixedEstimate) -> pd.DataFrame:
    slopes = _candidate_slopes(fit)
    if not slopes:
        raise OrdregError("No term without a random slope varies within the groups.")
    tests = {}
    for label in progress(slopes, "Testing random slopes"):
        try:
            tests[label] = _test_slope(fit, slopes[label])
        except (SeparationError, ConvergenceError):
            tests[label] = NestedTest.none("the larger model has no maximum")
        except DataError as error:
            tests[label] = NestedTest.none(str(error))
    return tests_table(tests, "slope")


def _test_slope(fit: MixedEstimate, slope: _Slope) -> NestedTest:
    """The new slopes are correlated with the intercept, so that their origin does not matter."""
    if len(slope.names) > _MOST_SLOPE_COLUMNS:
        raise DataError(f"the term has over {_MOST_SLOPE_COLUMNS} columns")
    rows, groupings = fit.problem.rows, list(fit.random.groupings)
    known = Matrix.empty(len(rows)) if rows.random is None else rows.random
    effects = tuple(Effect(name, known.width + k) for k, name in enumerate(slope.names))
    sets = list(groupings[slope.grouping].sets)
    joined = next((k for k, one in enumerate(sets) if INTERCEPT in one), 0)
    sets[joined] += effects
    groupings[slope.grouping] = replace(groupings[slope.grouping], sets=tuple(sets))
    columns = Matrix.side_by_side([known, Matrix.from_array(slope.columns.toarray())])
    problem = replace(fit.problem, groupings=tuple(groupings), rows=replace(rows, random=columns))
    # Quadrature in three dimensions would take long, for a test that is sound without it.
    problem = replace(
        problem, quadrature=1 if problem.depth > 2 or fit.solution.nodes == 1 else None
    )
    problem.check_size(fit.family.given.layout.size)
    check_identified(problem.groupings, problem.rows, fit.groups, fit.sample.design.frequency)
    return nested_tests.test_against(MixedEstimate.of(fit.sample, fit.without, problem), fit)


def diagnostic_checks(fit: MixedEstimate) -> dict[str, Callable[[], Outcome]]:
    return {
        "proportionality": partial(_check_proportionality, fit),
        "equal spread": partial(_check_spread, fit),
        "random slopes": partial(_check_slopes, fit),
    }


def _refuse_slow(fit: MixedEstimate, refits: int, call: str) -> None:
    if fit.sample.n_rows * refits * fit.problem.depth > _MOST_WORK:
        raise OrdregError(f"Refitting so many rows for each term is slow; call {call}.")


def _check_proportionality(fit: MixedEstimate) -> Outcome:
    terms = {term.label: term for term in fit.description.predictors.terms}
    _refuse_slow(fit, len(terms), "nonparallel_tests()")
    pvalues, result = smallest_pvalue(nonparallel_tests(fit), "note")
    labels = holm(pvalues, LEVELS["proportionality"])
    if not labels:
        return Outcome(result)
    kind = "slope" if fit.wording.no_odds_ratios else "odds ratio"
    named = in_words(f"{label} ({p_clause(pvalues[label])})" for label in labels)
    freed = [*fit.description.specification.nonparallel, *(terms[label] for label in labels)]
    call = fit_call(fit, nonparallel=terms_text(freed), quadrature=fit.problem.quadrature)
    text = f"One {kind} does not describe {named}: the slope differs between cutpoints."
    return Outcome(result, (Finding(text, call, Rank.NOT_PARALLEL),))


def _check_spread(fit: MixedEstimate) -> Outcome:
    _refuse_slow(fit, len(fit.description.predictors.terms), "scale_tests()")
    return model_findings.check_spread(fit.without, lambda _: scale_tests(fit))


def _check_slopes(fit: MixedEstimate) -> Outcome:
    slopes = _candidate_slopes(fit)
    _refuse_slow(fit, 5 * len(slopes), "random_slope_tests()")
    pvalues, result = smallest_pvalue(random_slope_tests(fit), "test")
    findings, formula = [], fit.description.specification.formula
    for label in holm(pvalues, _SLOPES_LEVEL):
        slope = slopes[label]
        text = (
            f"The effect of {slope.term.label} varies between the groups of "
            f"{fit.random.groupings[slope.grouping].name} ({p_clause(pvalues[label])}). Without a "
            "random slope, its standard error and those of its interactions are too small."
        )
        # Each call keeps the slopes of the findings before it.
        formula = _with_slope(formula, fit.random.groupings[slope.grouping].columns, slope.term)
        call = fit_call(fit, formula=formula.text)
        findings.append(Finding(text, call, Rank.MISSING_SLOPE))
    return Outcome(result, tuple(findings))


def _with_slope(formula: Formula, columns: tuple[str, ...], slope: Term) -> Formula:
    """The formula with a random slope that is correlated with a grouping's intercept."""
    random = list(formula.random)
    own = [k for k, term in enumerate(random) if set(term.group) == set(columns)]
    k = next((k for k in own if random[k].intercept), own[0])
    term = random[k]
    if term.correlated:
        random[k] = replace(term, slopes=(*term.slopes, slope))
    else:
        random[k] = RandomTerm(term.group, term.intercept, (slope,), True)
        random += [replace(term, intercept=False)] if term.slopes else []
    right = " + ".join([term.text for term in formula.terms] + [term.text for term in random])
    return replace(formula, text=f"{formula.responses[0].text} ~ {right}", random=tuple(random))
