"""What the stereotype model's scores say of the levels: a wrong order, or two that are alike."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ordreg.errors import ConvergenceError, OrdregError
from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.links import LINKS
from ordreg.regression.checks.diagnosis.findings import Finding, Outcome, Rank, levels_call
from ordreg.regression.checks.diagnosis.rival_findings import require_predictors_and_few_levels
from ordreg.regression.checks.prediction.lineup import Rivals
from ordreg.regression.checks.prediction.rivals import LikelihoodRival
from ordreg.regression.checks.quadratic import wald_form
from ordreg.regression.checks.verdicts import design_test
from ordreg.regression.inference.level_scores import score_contrasts, scores_and_gradients
from ordreg.regression.maximum_likelihood import OrdinalEstimate, sample_covariance
from ordreg.report.document import p_clause
from ordreg.report.estimates import upper_tail

# A true ordinal model lies well inside these tests' null hypotheses, so they hardly ever reject it.
_LEVEL = 0.005
_SIGNAL = 0.01  # the p-value against no predictors, above which the scores may be noise
_TOLD_APART = 0.01  # the p-value below which two levels are not to be merged
_MOST_MISSED = 0.2  # of the multinomial model's gain in log-likelihood over no predictors
_MOST_SCORES_SHOWN = 8


@dataclass(frozen=True, eq=False)
class _Scores:
    """A stereotype fit's scores, turned so that on the whole they rise with the levels."""

    fit: OrdinalEstimate
    stereotype: LikelihoodRival

    @cached_property
    def _raw(self) -> Floats:
        solution = self.stereotype.solution
        return scores_and_gradients(solution.coordinates.layout, solution.params)[0]

    @cached_property
    def _sign(self) -> int:
        ranks = np.arange(len(self._raw))
        return 1 if (ranks - ranks.mean()) @ self._raw >= 0 else -1

    @cached_property
    def values(self) -> Floats:
        """From 0 to 1."""
        turned = self._sign * self._raw
        return (turned - turned.min()) / np.ptp(turned)

    @cached_property
    def _covariance(self) -> Covariance:
        return _covariance(self.fit, self.stereotype)

    def against_negative(self, contrasts: Floats) -> Floats:
        """The one-sided p-values of contrasts (m, K), which are small if those are below zero."""
        solution, variance = self.stereotype.solution, self.fit.description.variance
        model = solution.coordinates.layout, solution.params, solution.covariance().root
        _, statistics, df = score_contrasts(*model, self._covariance, variance, contrasts)
        return np.nan_to_num(upper_tail(-self._sign * statistics, df), nan=0.5)


def check_order(rivals: Rivals) -> Outcome:
    fit = rivals.estimate
    require_predictors_and_few_levels(fit)
    if fit.family.n_levels == 2:
        raise OrdregError("Two levels are in order either way.")
    if fit.family.n_scale or fit.family.n_nonparallel or not fit.family.link.is_log_concave:
        raise OrdregError(
            "With scale or non-parallel terms or the cauchit link, a true model's scores can fall."
        )
    try:
        stereotype = rivals.by_family("stereotype")
        ratio = 2 * rivals.per_weight * (stereotype.solution.llf - fit.sample.marginal_llf)
    except ConvergenceError:
        raise OrdregError("The data do not identify the stereotype model's scores.") from None
    if stereotype.family.test_without_columns(ratio, stereotype.rows.x.width)[1] > _SIGNAL:
        raise OrdregError("The predictors are too weak to give the levels scores.")
    scores = _Scores(fit, stereotype)
    shown = [f"{score:.2f}" for score in scores.values]
    if len(shown) > _MOST_SCORES_SHOWN:
        shown[3:-3] = ["..."]
    findings = _wrong_order(rivals, scores) or _alike_levels(rivals, scores)
    return Outcome(f"Stereotype scores {', '.join(shown)}", tuple(findings))


def _wrong_order(rivals: Rivals, scores: _Scores) -> list[Finding]:
    """The order is wrong only if the scores clearly fall somewhere and clearly rise elsewhere."""
    names, values = rivals.estimate.description.level_names, scores.values
    levels, (lower, higher) = np.eye(len(names)), np.triu_indices(len(names), 1)
    falls = scores.against_negative(levels[higher] - levels[lower])
    if max(falls.min(), 1 - falls.max()) > _LEVEL / (len(names) - 1):
        return []
    low, high, order = lower[falls.argmin()], higher[falls.argmin()], values.argsort()
    text = (
        f"The levels may be in the wrong order: the predictors put {names[high]} below "
        f"{names[low]} (stereotype scores {values[high]:.2f} and {values[low]:.2f}, "
        f"{p_clause(2 * falls.min())}). By their scores, the order is "
        f"{' < '.join(names[j] for j in order)}."
    )
    if _terms_agree(rivals):
        call = levels_call(rivals.estimate, order[:, None].tolist())
        return [Finding(text, call, Rank.WRONG_ORDER)]
    text += " The terms disagree on that, so one of them may only be far from parallel."
    return [Finding(text, "m.compare_multinomial()", Rank.LACK_OF_FIT)]


def _terms_agree(rivals: Rivals) -> bool:
    """Whether one set of scores gives nearly all that the multinomial model finds."""
    stereotype, multinomial = rivals.by_family("stereotype"), _multinomial(rivals)
    if multinomial is None:
        return True
    free = multinomial.solution.llf
    by_chance = (multinomial.n_params - stereotype.n_params) / 2
    missed = rivals.per_weight * (free - stereotype.solution.llf) - by_chance
    found = rivals.per_weight * (free - rivals.estimate.sample.marginal_llf)
    return missed < _MOST_MISSED * found


def _alike_levels(rivals: Rivals, scores: _Scores) -> list[Finding]:
    """That a gap is not significant is no evidence. It must also be clearly smaller than usual."""
    fit, values = rivals.estimate, scores.values
    names, levels = fit.description.level_names, np.eye(len(values))
    gaps, span = np.diff(levels, axis=0), levels[-1] - levels[0]
    narrow = scores.against_negative(gaps - np.outer(_usual_gaps(fit), span))
    falls = scores.against_negative(gaps)
    apart, findings = 2 * np.minimum(falls, 1 - falls), []
    for j in np.flatnonzero((narrow < _LEVEL / len(gaps)) & (apart > _TOLD_APART)).tolist():
        if _multinomial_tells_apart(rivals, gaps[j]):
            continue
        text = (
            f"The predictors do not tell {names[j]} from {names[j + 1]}: their stereotype scores, "
            f"{values[j]:.2f} and {values[j + 1]:.2f}, do not differ ({p_clause(apart[j])}), and "
            "are clearly closer than neighbouring levels usually are. Consider merging them."
        )
        groups = [[level] for level in range(len(names))]
        groups[j : j + 2] = [[j, j + 1]]
        findings.append(Finding(text, levels_call(fit, groups), Rank.ALIKE_LEVELS))
    return findings


def _usual_gaps(fit: OrdinalEstimate) -> Floats:
    """The least of even gaps and those of a cumulative model, with the logit or the fit's link.

    With weak effects, such a model's scores are the levels' generalized residuals. So rare levels
    lie close together, and so do those in the long tail of a log-log link.
    """
    totals = np.bincount(fit.sample.y, fit.sample.design.weights)
    shares, gaps = totals / totals.sum(), [np.full(len(totals) - 1, 1 / (len(totals) - 1))]
    for link in (LINKS["logit"], fit.family.binary_link):
        densities = np.pad(link.pdf(link.ppf(shares.cumsum()[:-1])), 1)
        steps = np.diff(-np.diff(densities) / shares)
        gaps.append(steps / steps.sum())
    return np.min(gaps, axis=0)


def _multinomial_tells_apart(rivals: Rivals, gap: Floats) -> bool:
    """Two levels can have one score, and yet differ in a direction that the scores miss."""
    if (multinomial := _multinomial(rivals)) is None:
        return False
    fit, solution, width = rivals.estimate, multinomial.solution, multinomial.rows.x.width
    contrasts = np.kron(np.eye(width, width + 1), gap[1:]).astype(float)
    bread, covariance = solution.covariance().root, _covariance(fit, multinomial)
    form = wald_form(contrasts, solution.params, bread, covariance)
    return design_test("", "", form, fit.description).pvalue < _TOLD_APART


def _multinomial(rivals: Rivals) -> LikelihoodRival | None:
    """None where it is too large, or has no fit."""
    try:
        multinomial = rivals.by_family("multinomial")
        return multinomial if np.isfinite(multinomial.solution.llf) else None
    except OrdregError:
        return None


def _covariance(fit: OrdinalEstimate, rival: LikelihoodRival) -> Covariance:
    return sample_covariance(replace(fit.sample, rows=rival.rows), rival.solution)
