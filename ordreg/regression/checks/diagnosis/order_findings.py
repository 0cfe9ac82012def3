"""What the stereotype model's scores say of the levels: a wrong order, or two that are alike."""

from dataclasses import replace
from functools import partial

import numpy as np

from ordreg.errors import ConvergenceError, OrdregError
from ordreg.numerics.arrays import Floats
from ordreg.regression.checks.diagnosis.findings import Finding, Outcome, Rank, levels_call
from ordreg.regression.checks.diagnosis.rival_findings import require_predictors_and_few_levels
from ordreg.regression.checks.prediction.lineup import Rivals
from ordreg.regression.inference.level_scores import score_contrasts, scores_and_gradients
from ordreg.regression.maximum_likelihood import OrdinalEstimate, sample_covariance
from ordreg.report.document import p_clause
from ordreg.report.estimates import upper_tail

# A true ordinal model lies well inside these tests' null hypotheses, so they hardly ever reject it.
_LEVEL = 0.005
_SIGNAL = 0.01  # the p-value against no predictors, above which the scores may be noise
_TOLD_APART = 0.01  # the p-value below which two levels are not to be merged
_MOST_SCORES_SHOWN = 8
_MOST_MISSED = 0.2  # of the multinomial model's gain in log-likelihood over no predictors


def check_order(rivals: Rivals) -> Outcome:
    fit = rivals.estimate
    require_predictors_and_few_levels(fit)
    if fit.family.n_levels == 2:
        raise OrdregError("Two levels are in order either way.")
    try:
        stereotype = rivals.by_family("stereotype")
        solution = stereotype.solution
    except ConvergenceError:
        raise OrdregError("The data do not identify the stereotype model's scores.") from None
    ratio = 2 * (solution.llf - fit.sample.marginal_llf)
    ratio *= fit.nobs / stereotype.likelihood.level_weights.sum()
    if stereotype.family.test_without_columns(ratio, stereotype.rows.x.width)[1] > _SIGNAL:
        raise OrdregError("The predictors are too weak to give the levels scores.")
    covariance = sample_covariance(replace(fit.sample, rows=stereotype.rows), solution)
    contrast = partial(score_contrasts, solution, covariance, fit.description.variance)
    # The scores' sign and unit are arbitrary, so they are turned to rise and run from 0 to 1.
    scores, ranks = scores_and_gradients(solution)[0], np.arange(fit.family.n_levels)
    sign = 1 if (ranks - ranks.mean()) @ scores >= 0 else -1
    scores = (sign * scores - (sign * scores).min()) / np.ptp(scores)

    def chance_of_fall(contrasts: Floats) -> Floats:
        """The one-sided p-values of contrasts of the scores, against negative values."""
        _, statistics, df = contrast(sign * contrasts)
        return np.nan_to_num(upper_tail(-statistics, df), nan=0.5)

    levels, (low, high) = np.eye(len(ranks)), np.triu_indices(len(ranks), 1)
    falls = chance_of_fall(levels[high] - levels[low])
    result, worst = f"Stereotype scores {_listed(scores)}", int(falls.argmin())
    # The order is wrong only if the scores clearly fall somewhere and clearly rise elsewhere.
    if max(falls.min(), 1 - falls.max()) < _LEVEL / (len(ranks) - 1):
        finding = _wrong_order(rivals, scores, low[worst], high[worst], falls[worst])
        return Outcome(result, (finding,))
    # That a gap is not significant is no evidence. It must also be clearly smaller than usual.
    gaps = np.diff(levels, axis=0)
    narrow = chance_of_fall(gaps - np.outer(_usual_gaps(fit), levels[-1] - levels[0]))
    falls = falls[high == low + 1]
    apart = 2 * np.minimum(falls, 1 - falls)
    alike = np.flatnonzero((narrow < _LEVEL / len(gaps)) & (apart > _TOLD_APART))
    return Outcome(result, tuple(_alike(fit, scores, j, apart[j]) for j in alike.tolist()))


def _usual_gaps(fit: OrdinalEstimate) -> Floats:
    """The smaller of the gaps between scores that an adjacent and a cumulative logit model imply.

    The first are even. The second go as the shares of the two levels, so rare levels lie close.
    """
    totals = np.bincount(fit.sample.y, fit.sample.design.weights)
    pairs = totals[1:] + totals[:-1]
    return np.minimum(pairs / pairs.sum(), 1 / len(pairs))


def _listed(scores: Floats) -> str:
    shown = [f"{score:.2f}" for score in scores]
    if len(shown) > _MOST_SCORES_SHOWN:
        shown[3:-3] = ["..."]
    return ", ".join(shown)


def _wrong_order(rivals: Rivals, scores: Floats, low: int, high: int, pvalue: float) -> Finding:
    fit, order = rivals.estimate, scores.argsort()
    names = fit.description.level_names
    text = (
        f"The levels may be in the wrong order: the predictors put {names[high]} below "
        f"{names[low]} (stereotype scores {scores[high]:.2f} and {scores[low]:.2f}, "
        f"{p_clause(2 * pvalue)}). By their scores, the order is "
        f"{' < '.join(names[j] for j in order)}."
    )
    call = levels_call(fit, order[:, None].tolist())
    if _terms_agree(rivals):
        return Finding(text, call, Rank.WRONG_ORDER)
    text += " The terms disagree on that, so it may be only one whose slopes are far from parallel."
    return Finding(text, "m.compare_multinomial()", Rank.LACK_OF_FIT)


def _terms_agree(rivals: Rivals) -> bool:
    """Whether one set of scores gives nearly all that the multinomial model finds."""
    try:
        stereotype, multinomial = map(rivals.by_family, ("stereotype", "multinomial"))
        free = multinomial.solution.llf
    except OrdregError:
        return True
    fit = rivals.estimate
    per_row = multinomial.likelihood.level_weights.sum() / fit.nobs
    by_chance = per_row * (multinomial.n_params - stereotype.n_params) / 2
    missed = free - stereotype.solution.llf - by_chance
    return bool(missed < _MOST_MISSED * (free - fit.sample.marginal_llf))


def _alike(fit: OrdinalEstimate, scores: Floats, low: int, pvalue: float) -> Finding:
    names = fit.description.level_names
    text = (
        f"The predictors do not tell {names[low]} from {names[low + 1]}: their stereotype scores, "
        f"{scores[low]:.2f} and {scores[low + 1]:.2f}, do not differ ({p_clause(pvalue)}), and are "
        "clearly closer than neighbouring levels usually are. Consider merging them."
    )
    groups = [[j] for j in range(len(names))]
    groups[low : low + 2] = [[low, low + 1]]
    return Finding(text, levels_call(fit, groups), Rank.ALIKE_LEVELS)
