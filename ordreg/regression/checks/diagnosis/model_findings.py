"""Findings on the form of the model. Each check spends a share of the report's 5%."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from ordreg.data.formulas.formula import Term
from ordreg.errors import OrdregError, in_words
from ordreg.numerics.arrays import chunks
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
from ordreg.regression.checks.extensions import with_free_slopes
from ordreg.regression.checks.goodness import SPARSE, goodness_of_fit
from ordreg.regression.checks.proportionality.brant import TermwiseTest, brant, has_one_sided_group
from ordreg.regression.checks.proportionality.score_test import score_test
from ordreg.regression.checks.proportionality.term_tests import scale_tests
from ordreg.regression.checks.verdicts import sentences
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.report.document import number, p_clause

_SLIGHT = 0.01  # the average row's largest change in a probability
_MOST_TERMS_NAMED = 3
_MOST_SCALE_COLUMNS = 50


def check_proportionality(fit: OrdinalEstimate) -> Outcome:
    test = _proportionality_test(fit)
    name, overall = test.name.removesuffix(" of proportionality"), test.pvalue
    result, pvalues = f"{name}: {test.outcome}", test.table["p_value"].to_dict()
    if math.isnan(overall):
        # A survey can have too few clusters for all slopes at once, but enough for each term's.
        pvalues, smallest = smallest_pvalue(test.table, "note")
        overall = min(len(pvalues) * min(pvalues.values()), 1.0)  # Bonferroni's bound
        result = f"{name}, term by term. {smallest}"
    if overall > LEVELS["proportionality"]:
        return Outcome(result)
    by_label = {term.label: term for term in fit.description.predictors.terms}
    terms = [by_label[label] for label in holm(pvalues, ALPHA)]
    if "nonparallel" not in fit.family.options:
        culprits = f", most of all for {in_words(term.label for term in terms)}" if terms else ""
        text = (
            f"One score for each level does not serve every term ({p_clause(overall)})"
            f"{culprits}. The multinomial model gives each term its own."
        )
        return Outcome(result, (Finding(text, "m.compare_multinomial()", Rank.NOT_PARALLEL),))
    if not terms:
        text = (
            f"The slopes differ between cutpoints ({p_clause(overall)}), but no one term is "
            "clearly the cause. Another link can have this effect too."
        )
        call = "m.nonparallel_tests()" if fit.family.n_scale else "m.brant().plot()"
        return Outcome(result, (Finding(text, call, Rank.NOT_PARALLEL),))
    named, others = terms[:_MOST_TERMS_NAMED], terms[_MOST_TERMS_NAMED:]
    findings, freed = [], list[Term]()
    for term in named:
        finding = _not_parallel(fit, [*freed, term], pvalues[term.label])
        findings.append(finding)
        # A term with infinite slopes would make every later call fail too.
        if finding.call == _freeing_call(fit, [*freed, term]):
            freed.append(term)
    if others:
        text = f"The test also singles out {in_words(term.label for term in others)}."
        freed += others
        call = _freeing_call(fit, freed) if _can_free(fit, freed) else _closer_look(fit)
        findings.append(Finding(text, call, findings[-1]._rank))
    return Outcome(result, tuple(findings))


def _proportionality_test(fit: OrdinalEstimate) -> TermwiseTest:
    """Brant's where it can test every slope, and else the score test."""
    if fit.method != "ml":
        return brant(fit)
    if fit.family.n_scale or "nonparallel" not in fit.family.options:
        return score_test(fit)
    try:
        test = None if has_one_sided_group(fit) else brant(fit)
    except OrdregError as refusal:
        try:
            return score_test(fit)
        except OrdregError:
            raise refusal from None
    return score_test(fit) if test is None or test.cutpoints["estimate"].isna().any() else test


def _freeing_call(fit: OrdinalEstimate, terms: Sequence[Term]) -> str:
    return fit_call(
        fit, nonparallel=terms_text([*fit.description.specification.nonparallel, *terms])
    )


def _can_free(fit: OrdinalEstimate, terms: Sequence[Term]) -> bool:
    if fit.method != "ml":
        return False
    columns = np.concatenate([fit.description.predictors.x.term_columns[term] for term in terms])
    try:
        limit = with_free_slopes(fit, columns).limit()
    except OrdregError:
        return False
    return limit is not None and limit.finite


def _closer_look(fit: OrdinalEstimate) -> str:
    return "m.nonparallel_tests()" if fit.method == "ml" else "m.brant().plot()"


def _not_parallel(fit: OrdinalEstimate, terms: Sequence[Term], pvalue: float) -> Finding:
    """The finding for the last of these terms. Its call frees them all."""
    term, predictors = terms[-1], fit.description.predictors
    kind = "slope" if fit.wording.no_odds_ratios else "odds ratio"
    head = f"One {kind} does not describe {term.label} ({p_clause(pvalue)})."
    if fit.method != "ml":
        return Finding(head, "m.brant().plot()", Rank.NOT_PARALLEL)
    columns, sample = predictors.x.term_columns[term], fit.sample
    larger = with_free_slopes(fit, columns)
    limit = larger.limit()
    if limit is None:
        text = f"{head} Its slopes cannot be freed, as the data are too thin at some cutpoint."
        return Finding(text, "m.nonparallel_tests()", Rank.NOT_PARALLEL)
    moves = np.empty(sample.n_rows)
    for part in chunks(len(moves), sample.rows.stored_width + 4 * fit.family.n_levels):
        freed = larger.model.probabilities(limit.params, larger.rows.take(part))
        freed -= fit.family.probabilities(fit.params, sample.rows.take(part))
        moves[part] = np.abs(freed).max(axis=1)
    typical = float(np.average(moves, weights=sample.design.weights))
    movement = (
        f"Freeing it moves a fitted probability by {100 * typical:.1f} percentage points in the "
        f"average row, and by {100 * moves.max():.1f} at most."
    )
    rank = Rank.NOT_PARALLEL
    if typical < _SLIGHT:
        movement += " That is too little to matter for most purposes."
        rank = Rank.SLIGHT
    if not limit.finite:
        text = sentences(head, movement, "Its slope at some cutpoint is then infinite.")
        return Finding(text, "m.nonparallel_tests()", rank)
    slopes = larger.model.layout.split(limit.params)[1][-len(columns) :]
    worst = int((np.ptp(slopes, axis=1) / fit.std_errors[columns]).argmax())
    low, high = sorted([slopes[worst].argmin(), slopes[worst].argmax()])
    at = fit.description.cutpoint_names
    spread = (
        f"The slope of {fit.names[columns[worst]]}, {number(fit.params[columns[worst]])} in this "
        f"fit, runs from {number(slopes[worst, low])} at {at[low]} to "
        f"{number(slopes[worst, high])} at {at[high]}."
    )
    return Finding(sentences(head, spread, movement), _freeing_call(fit, terms), rank)


def check_spread(
    fit: OrdinalEstimate, tests: Callable[[OrdinalEstimate], pd.DataFrame] = scale_tests
) -> Outcome:
    if fit.family.n_parallel + fit.family.n_nonparallel > _MOST_SCALE_COLUMNS:
        raise OrdregError(f"Slow with over {_MOST_SCALE_COLUMNS} columns; call scale_tests().")
    pvalues, result = smallest_pvalue(tests(fit), "note")
    labels = holm(pvalues, LEVELS["spread"])
    if not labels:
        return Outcome(result)
    by_label = {term.label: term for term in fit.description.predictors.terms}
    text = (
        "The latent spread changes with "
        f"{in_words(f'{label} ({p_clause(pvalues[label])})' for label in labels)}."
    )
    if fit.family.n_levels > 3:
        text += " Scale terms allow for that with fewer parameters than non-parallel slopes do."
    terms = [*fit.description.specification.scale, *(by_label[label] for label in labels)]
    call = fit_call(fit, scale=terms_text(terms))
    return Outcome(result, (Finding(text, call, Rank.UNEQUAL_SPREAD),))


def check_fit(fit: OrdinalEstimate) -> Outcome:
    found = goodness_of_fit(fit)
    tests = [
        test
        for test in (found.lipsitz, found.hosmer_lemeshow, found.pearson)
        if not math.isnan(test.pvalue) and SPARSE not in test.note
    ]
    if not tests:
        raise OrdregError(
            "The fitted values or clusters are too few, or the counts too small, for any test."
        )
    shown = [f"{test.name.removesuffix(' test')} {p_clause(test.pvalue)}" for test in tests]
    result = ", ".join(shown)
    if min(test.pvalue for test in tests) > LEVELS["fit"] / len(tests):
        return Outcome(result)
    text = (
        f"The fitted probabilities miss the observed shares ({result}). Look for a curve, an "
        "interaction or a better link."
    )
    return Outcome(result, (Finding(text, "m.plot.residuals()", Rank.LACK_OF_FIT),))
