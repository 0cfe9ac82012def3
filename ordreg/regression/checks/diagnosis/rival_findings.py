"""Findings from other models of the same rows: a freer one, another link or another family."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from ordreg.errors import ConvergenceError, OrdregError
from ordreg.numerics.arrays import Floats, Ints, chunks, sum_at
from ordreg.numerics.links import LINKS
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.checks.diagnosis.findings import LEVELS, Finding, Outcome, Rank, fit_call
from ordreg.regression.checks.grouping import quantile_groups
from ordreg.regression.checks.prediction.cross_validation import cross_validate
from ordreg.regression.checks.prediction.lineup import Rivals
from ordreg.regression.checks.prediction.rivals import LikelihoodRival, Rival
from ordreg.regression.checks.verdicts import MAX_LEVELS, require_maximum
from ordreg.regression.families.base import Shape
from ordreg.regression.families.choice import DEFAULTS, FAMILIES, choose_family
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Likelihood
from ordreg.report.document import number
from ordreg.report.estimates import critical_value

_MOST_RIVAL_PARAMETERS = 400
_FREER = {"multinomial": "multinomial model", "nonparallel": "fully non-parallel model"}
_GROUPS = 200  # of rows with nearly the same linear predictor
_PROMISING = 3.0  # a rival's lead in log-likelihood, less its extra parameters

Arguments = dict[str, Any]


class _Contest(NamedTuple):
    """The best of some rivals against the fit, in log loss on held-out rows."""

    rival: str
    loss: float  # the fit's
    gain: float
    error: float

    def outcome(self, critical: float, call: str) -> Outcome:
        result = (
            f"Held-out log loss {self.loss:.4f}; {self.rival} {self.loss - self.gain:.4f} "
            f"(gain {self.gain:.4f}, standard error {self.error:.4f})"
        )
        # A model that equals the fit gains only rounding error, and with as small a standard error.
        if self.gain <= max(critical * self.error, 1e-6):
            return Outcome(result)
        text = (
            f"The {self.rival} predicts held-out rows better: its log loss is lower by "
            f"{number(self.gain)} (standard error {number(self.error)}), or "
            f"{self.gain / self.loss:.1%}."
        )
        rank = Rank.SLIGHT if self.gain < 0.001 * self.loss else Rank.PREDICTS_WORSE
        return Outcome(result, (Finding(text, call, rank),))


def _contest(rivals: Rivals, entrants: Mapping[str, Rival]) -> _Contest:
    fit = rivals.estimate
    folds = 10 if fit.sample.n_rows < 50_000 else 3
    table = cross_validate(fit, {"ordinal": rivals["ordinal"], **entrants}, folds).table
    gains = table["log_loss_gain"].drop("ordinal")
    gains = gains[np.isfinite(gains)]
    if gains.empty:
        raise OrdregError("No other model could be cross-validated.")
    best = gains.idxmax()
    error = table.loc[best, "log_loss_gain_se"]
    return _Contest(str(best), table.loc["ordinal", "log_loss"], gains[best], error)


def check_freer_models(rivals: Rivals) -> Outcome:
    model = rivals.estimate.family
    require_maximum(rivals.estimate, "The comparison")
    width = model.n_parallel + model.n_nonparallel + model.n_scale
    if model.n_levels == 2 or not width:
        raise OrdregError("With two levels or no predictors, there is no freer model.")
    if model.n_levels > MAX_LEVELS or (width + 1) * (model.n_levels - 1) > _MOST_RIVAL_PARAMETERS:
        raise OrdregError("The freer models have too many parameters to cross-validate quickly.")
    names = [name for name in _FREER if name in rivals.names]
    if not model.n_parallel:
        names = ["multinomial"]
    contest = _contest(rivals, {_FREER[name]: rivals[name] for name in names})
    critical = critical_value(2 * LEVELS["prediction"] / len(names))
    return contest.outcome(critical, "m.compare_multinomial()")


def check_other_models(rivals: Rivals) -> Outcome:
    """Only a model that is promising on the fitted rows is fitted in full and cross-validated."""
    fit = rivals.estimate
    require_maximum(fit, "The comparison")
    require_predictors_and_few_levels(fit)
    candidates, promising = list(_candidates(rivals)), {}
    leads = _leads_along_the_fit(fit, candidates)
    if leads.max(initial=0) > _PROMISING:
        best = candidates[int(leads.argmax())]
        promising[_in_words(best)] = best, rivals.like_the_fit(best)
    # The stereotype's direction can differ from the fit's, and the check of order needs it anyway.
    count = len(candidates)
    if "stereotype" in rivals.names and not rivals.options_used and fit.family.n_levels > 2:
        count += 1
        with suppress(ConvergenceError):
            if _lead(rivals, stereotype := rivals.by_family("stereotype")) > _PROMISING:
                promising["stereotype model"] = {"family": "stereotype"}, stereotype
    if not promising:
        return Outcome(f"None of {count} other links and families fits clearly better")
    contest = _contest(rivals, {name: rival for name, (_, rival) in promising.items()})
    # Together with the lead that was asked for first, two standard errors are a strict test.
    return contest.outcome(2.0, fit_call(fit, **(DEFAULTS | promising[contest.rival][0])))


def require_predictors_and_few_levels(fit: OrdinalEstimate) -> None:
    if not fit.family.n_parallel + fit.family.n_nonparallel:
        raise OrdregError("The model has no slopes.")
    if fit.family.n_levels > MAX_LEVELS:
        raise OrdregError(f"The response has more than {MAX_LEVELS} levels.")


def _candidates(rivals: Rivals) -> Iterator[Arguments]:
    """The fit's family with each other link; and the others with its link and with the logit.

    They are the families that have all the fit's parameters.
    """
    fitted, used = rivals.estimate.family, rivals.options_used
    own = fitted.arguments | {
        "thresholds": fitted.thresholds if "thresholds" in used else "flexible"
    }
    if "link" in fitted.options:
        yield from (own | {"link": link} for link in LINKS if link != fitted.link.name)
    if fitted.n_levels == 2:
        return  # all families are then one
    for name, kind in FAMILIES.items():
        if not kind.options >= used | {"nonparallel"}:
            continue
        links = dict.fromkeys(["logit", fitted.link.name] if "link" in kind.options else ["logit"])
        directions = ["forward", "backward"] if "direction" in kind.options else ["forward"]
        for link, direction in product(links, directions):
            if (name, direction) != (fitted.name, own.get("direction", "forward")):
                yield own | {"family": name, "link": link, "direction": direction}


def _leads_along_the_fit(fit: OrdinalEstimate, candidates: list[Arguments]) -> Floats:
    """Each model's log-likelihood less the fit's, with the fit's predictor as their one column.

    Slopes under another link are nearly proportional to the fit's (Li and Duan 1989), so little is
    lost. The rows are grouped by that predictor, and then these fits cost the same for any data.
    """
    rows, y, weights = _grouped_by_predictor(fit)
    if np.ptp(rows.x.toarray()) == 0:
        return np.zeros(len(candidates))
    shape = Shape(fit.family.n_levels, 1)
    own = Likelihood.of(Coordinates.of(fit.family.reshaped(shape), rows), rows, y, weights)
    others = (own.with_family(choose_family(**arguments)(shape)) for arguments in candidates)
    heights = np.array([one.maximize(one.first_start(), 1e-2, 15).value for one in (own, *others)])
    return np.nan_to_num(heights[1:] - heights[0])


def _grouped_by_predictor(fit: OrdinalEstimate) -> tuple[Rows, Ints, Floats]:
    """A row for each group and level, with the group's mean predictor; their levels and counts."""
    sample, model, weights = fit.sample, fit.family, fit.sample.design.weights
    predictor = np.empty(sample.n_rows)
    for part in chunks(sample.n_rows, sample.rows.stored_width + model.n_levels):
        values = model.linear_predictor(fit.params, sample.rows.take(part))
        predictor[part] = values if values.ndim == 1 else values.mean(axis=1)
    groups = quantile_groups(predictor, weights, _GROUPS)
    totals = sum_at(groups, predictor if weights is None else predictor * weights)
    means = totals / sum_at(groups, weights)
    counts = sum_at(groups * model.n_levels + sample.y, weights)
    group, level = np.divmod(cells := np.flatnonzero(counts), model.n_levels)
    rows = Rows.parallel(Matrix.from_array(means[group, None]))
    return rows, level, counts[cells] * fit.nobs / counts.sum()


def _lead(rivals: Rivals, rival: LikelihoodRival) -> float:
    """The rival's log-likelihood less the fit's, less its extra parameters."""
    fit = rivals.estimate
    return rivals.per_weight * (rival.solution.llf - fit.llf) - (rival.n_params - fit.n_params)


def _in_words(arguments: Arguments) -> str:
    backward = "backward " if arguments.get("direction") == "backward" else ""
    return f"{backward}{arguments['family']} {arguments['link']} model"
