"""Choose the non-parallel terms by backward Wald tests, as the autofit of Stata's gologit2 does.

All terms start free. The one whose slopes differ least significantly is made parallel and the
model is refitted, until every term that is still free differs at the level alpha (Williams 2006).
"""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordreg.core.wald import as_test, wald_verdict, with_denominators
from ordreg.data.formulas.formula import OneColumn, Term
from ordreg.errors import (
    ConvergenceError,
    OrdregError,
    OrdregWarning,
    SeparationError,
    UnavailableError,
    check_flag,
    check_fraction,
    listing,
    warn,
)
from ordreg.numerics.arrays import Floats
from ordreg.numerics.threads import serial_blas
from ordreg.regression.checks.rare_sides import with_steady_slopes
from ordreg.regression.checks.verdicts import check_free_size, check_proportionality_applies
from ordreg.regression.estimate import Estimate
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.regression.sample import Description, SelectionStep
from ordreg.report.document import p_clause
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.progress import progress

Tester = Callable[[Sequence[Estimate]], Callable[[Floats], HypothesisTest]]
"""From the fits to every imputation, or from one fit, to their test that R @ params is zero."""


class _Candidate(NamedTuple):
    """A term, or one of its columns, that may get a slope at each cutpoint."""

    part: Term | OneColumn
    term: Term
    names: tuple[str, ...]  # of its columns


def one_fits_tests(estimates: Sequence[Estimate]) -> Callable[[Floats], HypothesisTest]:
    """The `Tester` of a single fit."""
    return lambda rows: as_test("", "", wald_verdict(estimates[0].parameters, rows))


@serial_blas
def select_nonparallel(
    estimates: Sequence[Estimate], tester: Tester, alpha: float, columns: bool
) -> list[Estimate]:
    """The refitted estimates. Whatever is non-parallel already stays so."""
    check_fraction("alpha", alpha)
    check_flag("columns", columns)
    _check_applies(estimates[0].independent)
    candidates = _candidates(estimates[0].description, columns)
    free, fits = _freest(estimates, candidates)
    steps = [
        SelectionStep(one.part.label, "not estimable") for one in candidates if one not in free
    ]
    freest, tests = fits, list[HypothesisTest]()
    made_parallel: list[_Candidate] = []
    for _ in progress(range(len(free)), "Selecting"):
        test = tester(_for_tests(fits))
        tests = [test(_equal_slopes(fits[0], [one])) for one in free]
        # Where too few clusters give no test, nothing speaks against parallel slopes.
        weakest = int(np.nan_to_num([one.pvalue for one in tests], nan=2.0).argmax())
        if tests[weakest].pvalue < alpha:
            break
        made_parallel.append(free.pop(weakest))
        steps.append(_step(made_parallel[-1], "parallel", tests.pop(weakest)))
        fits = _refitted(estimates, free, candidates)
    steps += [_step(one, "non-parallel", test) for one, test in zip(free, tests, strict=True)]
    overall = None
    if made_parallel:
        overall = tester(_for_tests(freest))(_equal_slopes(freest[0], made_parallel))
    notes = _notes(steps, overall, alpha)
    for caution in next((fit.cautions for fit in fits if fit.cautions), ()):
        warn(caution)
    return [_with_record(fit, steps, notes) for fit in fits]


def selection_table(description: Description) -> pd.DataFrame:
    """The steps that chose a fit's non-parallel terms."""
    if not description.selection:
        raise UnavailableError("There is no selection here: select_nonparallel() gives a fit one.")
    steps = pd.DataFrame(description.selection).set_index("term")
    table = steps[["statistic", "df", "p_value", "slopes"]].copy()
    return with_denominators(table, [step.df_denom for step in description.selection])


def _check_applies(fit: OrdinalEstimate) -> None:
    call = "select_nonparallel()"
    fit.family.require("nonparallel", call, "compare_multinomial() tests it against a freer model.")
    check_proportionality_applies(fit, call)
    check_free_size(fit, call)


def _candidates(description: Description, columns: bool) -> list[_Candidate]:
    design, found = description.predictors.x, []
    for term, places in design.term_columns.items():
        names = tuple(design.names[place] for place in places)
        if columns and len(names) > 1:
            found += [_Candidate(OneColumn(name), term, (name,)) for name in names]
        else:
            found.append(_Candidate(term, term, names))
    return found


def _freest(
    estimates: Sequence[Estimate], candidates: Sequence[_Candidate]
) -> tuple[list[_Candidate], list[Estimate]]:
    """As many candidates as can be freed together, and their fits.

    A group without rows at some level has no finite slope at a cutpoint beside it.
    """
    try:
        return list(candidates), _refitted(estimates, candidates, candidates)
    except (SeparationError, ConvergenceError):
        free, fits = list[_Candidate](), list(estimates)
    for candidate in candidates:
        try:
            fits = _refitted(estimates, [*free, candidate], candidates)
        except (SeparationError, ConvergenceError):
            continue
        free.append(candidate)
    stuck = listing(one.part.label for one in candidates if one not in free)
    if not free:
        raise OrdregError(
            f"The data are too thin at some cutpoint to free any of {stuck}. Merge sparse levels "
            "with levels=."
        )
    warn(f"The data are too thin at some cutpoint to free {stuck}, whose slopes stay parallel.")
    return free, fits


def _refitted(
    estimates: Sequence[Estimate], free: Sequence[_Candidate], candidates: Sequence[_Candidate]
) -> list[Estimate]:
    """A term whose columns are all free is named as a whole."""
    partly_parallel = {one.term for one in candidates if one not in free}
    parts = [one.part if one.term in partly_parallel else one.term for one in free]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", OrdregWarning)  # the first fit has already given them
        samples = [estimate.all_levels.sample.with_nonparallel(parts) for estimate in estimates]
    return [one.refitted(sample) for one, sample in zip(estimates, samples, strict=True)]


def _for_tests(fits: Sequence[Estimate]) -> Sequence[Estimate]:
    """With sandwiches that keep a test's size beside a rare level."""

    def steady(fit: Estimate) -> Estimate:
        plain, counts = fit.independent, fit.description.counts
        covariance = with_steady_slopes(fit.covariance, plain.model_root, plain.family, counts)
        return replace(fit, covariance=covariance)

    return list(map(steady, fits)) if fits[0].description.variance.is_design_based else fits


def _equal_slopes(fit: Estimate, candidates: Sequence[_Candidate]) -> Floats:
    """The restrictions that give each of some free columns one slope."""
    names = {name for candidate in candidates for name in candidate.names}
    own = [name in names for name in fit.description.predictors.w.names]
    positions = fit.independent.family.layout.by_column()[1][own]
    picks = fit.parameters.picks
    return picks(positions[:, 1:].ravel()) - picks(positions[:, :-1].ravel())


def _step(candidate: _Candidate, slopes: str, test: HypothesisTest) -> SelectionStep:
    figures = (test.statistic, test.df, test.df_denom, test.pvalue)
    return SelectionStep(candidate.part.label, slopes, *figures)


def _notes(
    steps: Sequence[SelectionStep], overall: HypothesisTest | None, alpha: float
) -> tuple[str, ...]:
    def those(slopes: str) -> str:
        return ", ".join(
            step.term if np.isnan(step.p_value) else f"{step.term} ({p_clause(step.p_value)})"
            for step in steps
            if step.slopes == slopes
        )

    sentences = [f"Stepwise Wald tests at the level {alpha:g} chose the non-parallel terms."]
    if overall is not None:
        sentences.append(f"Made parallel, in turn: {those('parallel')}.")
        sentences.append(f"Those restrictions together: {overall.outcome}.")
    sentences.append(f"Left non-parallel: {those('non-parallel') or 'none'}.")
    if those("not estimable"):
        sentences.append(f"Too thin at some cutpoint to be freed: {those('not estimable')}.")
    caveat = (
        "The errors, intervals and p-values here ignore that these data chose the model, so they "
        "overstate the evidence that the chosen slopes differ between cutpoints."
    )
    return " ".join(sentences), caveat


def _with_record(fit: Estimate, steps: Sequence[SelectionStep], notes: Sequence[str]) -> Estimate:
    description = replace(
        fit.description, selection=tuple(steps), notes=(*fit.description.notes, *notes)
    )
    return replace(fit, description=description)
