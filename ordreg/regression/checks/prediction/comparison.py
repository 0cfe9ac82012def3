"""The ways to treat an ordinal outcome, beside the null model."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ordreg.errors import ConvergenceError, DataError, OrdregError, plural
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.conditioning import spread_sample
from ordreg.regression.checks.prediction.cross_validation import (
    CrossValidation,
    checked_folds,
    cross_validate,
)
from ordreg.regression.checks.prediction.lineup import Rivals
from ordreg.regression.checks.prediction.scores import SCORES, log_probabilities
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.report.document import Document, Items, frame_table, number
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.plots import fit as fit_plots
from ordreg.report.printable import Printable
from ordreg.report.words import Words

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_POINTS = 2_500
_HEADINGS = {
    "n_params": "params",
    "llf": "log-lik",
    "aic": "AIC",
    "bic": "BIC",
    "log_loss": "log loss",
    "rps": "RPS",
    "accuracy": "accuracy",
    "mean_difference": "mean diff",
    "max_difference": "max diff",
}
_DECIMALS = (0, 1, 1, 1, 4, 4, 3, 3, 3)


@dataclass(frozen=True, eq=False, repr=False)
class MultinomialComparison(Printable):
    """An ordinal fit beside its rivals.

    Attributes:
        test: The deviance test of the ordinal model against the multinomial.
        folds: The number of folds of the cross-validation.
    """

    _table: pd.DataFrame
    test: HypothesisTest
    folds: int
    _verdict: str
    _notes: tuple[str, ...]
    _pairs: tuple[pd.DataFrame, pd.DataFrame] | None

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model.

        They are `null`, `linear`, `ordinal` (the fit itself), each of the other families under
        its name, `nonparallel` unless that is the multinomial, and `multinomial`.

        `n_params`, `llf`, `aic` and `bic` are of the fit to all rows. `log_loss`, `rps` and
        `accuracy` are cross-validated; `gain` is the ordinal model's log loss less this one's,
        with its standard error `gain_se`. `mean_difference` and `max_difference` are absolute
        differences from the ordinal model's fitted probabilities. `note` explains any NaN.
        """
        return self._table.copy()

    def plot(self, *, labels: Any = None) -> "Figure":
        """The multinomial model's fitted probabilities against the ordinal's, a panel a level."""
        if self._pairs is None:
            reason = self._table.loc["multinomial", "note"]
            raise OrdregError(f"There is no multinomial model to plot: {reason}.")
        return fit_plots.agreement(*self._pairs, Words.of(labels))

    def _document(self) -> Document:
        shown = self._table[list(_HEADINGS)].rename(columns=_HEADINGS).rename_axis(None)
        formats = {
            name: lambda value, d=d: "NaN" if math.isnan(value) else f"{value:.{d}f}"
            for name, d in zip(shown.columns, _DECIMALS, strict=True)
        }
        key = (
            f"Log loss and RPS (lower is better) and accuracy are from {self.folds}-fold "
            "cross-validation. The differences are from the ordinal model's fitted probabilities."
        )
        test = f"Ordinal against multinomial: {self.test.outcome}. {self.test.note}"
        table = frame_table(shown.dropna(axis=1, how="all"), formats=formats)
        blocks = (table, key, self._verdict, test, Items("Notes", self._notes))
        return Document("Ways to treat an ordinal outcome", blocks)


def compare_multinomial(estimate: OrdinalEstimate, folds: int, seed: Any) -> MultinomialComparison:
    rivals = Rivals(estimate)
    validation, names = _cross_validate_all(rivals, folds, seed), rivals.names
    if "ordinal" not in validation.fits:
        raise OrdregError("The model has no maximum-likelihood fit to compare with the others.")
    fitted, far_rows = _fitted_figures(estimate, validation)
    size = pd.Series({name: model.n_params for name, model in validation.models.items()})
    aic, bic = estimate.criteria(fitted["llf"], size)
    scores = validation.table.rename(columns=lambda name: name.removeprefix("log_loss_"))
    columns = {
        "n_params": size,
        "llf": fitted["llf"],
        "aic": aic,
        "bic": bic,
        **{name: scores[name] for name in (*SCORES, "gain", "gain_se")},
        **{name: fitted[name] for name in ("mean_difference", "max_difference")},
    }
    table = pd.DataFrame(columns, pd.Index(names, name="model"))
    table["note"] = [_row_note(name, validation, table.loc[name]) for name in names]
    notes = [f"{name}: {note}." for name, note in table["note"].items() if note]
    if estimate.no_aic:
        reason = f"no AIC or BIC with {estimate.no_aic}"
        table["note"] = [f"{note}; {reason}" if note else reason for note in table["note"]]
    return MultinomialComparison(
        table,
        _deviance_test(estimate, table, validation),
        validation.folds,
        _verdict(table),
        (*notes, *_general_notes(estimate, validation)),
        _pairs(estimate, validation, far_rows),
    )


def _cross_validate_all(rivals: Rivals, folds: int, seed: Any) -> CrossValidation:
    """The multinomial's size limit refuses the call. Another rival's only leaves its row empty."""
    models, failures = {"multinomial": rivals["multinomial"]}, {}
    checked_folds(rivals.estimate.sample, folds, seed)  # before the rivals' slow starts
    for name in rivals.names:
        try:
            models[name] = rivals[name]
        except ConvergenceError as error:
            failures[name] = str(error)
        except DataError:
            failures[name] = "the response has too many levels for it"
    validation = cross_validate(rivals.estimate, models, folds, seed)
    return replace(validation, failures={**failures, **validation.failures})


def _fitted_figures(
    estimate: OrdinalEstimate, validation: CrossValidation
) -> tuple[pd.DataFrame, Ints]:
    """Each model's `llf` and differences, and rows where the multinomial differs most."""
    sample, n_levels = estimate.sample, estimate.family.n_levels
    weights = sample.design.weights_or_ones
    figures, far_rows = {name: np.zeros(3) for name in validation.fits}, []
    for part in chunks(sample.n_rows, sample.rows.stored_width + 4 * n_levels):
        ordinal = _probabilities(validation, "ordinal", part)
        for name, own in figures.items():
            model, fitted = validation.models[name], validation.fits[name]
            rows = model.rows.take(part)
            p = model.family.probabilities(fitted.params, rows)
            log_p = log_probabilities(model.family, fitted.params, rows, sample.y[part], p)
            if model.family.crossed(fitted.params, rows):
                # Curves that part without limit would give a likelihood that no model can reach.
                log_p = model.family.log_likelihoods(fitted.params, rows, sample.y[part])
                if not fitted.finite:
                    log_p[:] = math.nan
            gaps = np.abs(p - ordinal)
            own[:2] += weights[part] @ log_p, weights[part] @ gaps.mean(axis=1) / weights.sum()
            own[2] = max(own[2], gaps.max())
            if name == "multinomial":
                far_rows.append(part.start + gaps.argmax(axis=0))
    table = pd.DataFrame(figures, ["llf", "mean_difference", "max_difference"]).T
    return table, np.ravel(far_rows).astype(np.intp)


def _probabilities(validation: CrossValidation, name: str, which: Ints | slice) -> Floats:
    model = validation.models[name]
    return model.family.probabilities(validation.fits[name].params, model.rows.take(which))


def _pairs(
    estimate: OrdinalEstimate, validation: CrossValidation, far_rows: Ints
) -> tuple[pd.DataFrame, pd.DataFrame] | None:
    """The two models' probabilities for the rows to draw, which include the farthest apart."""
    if "multinomial" not in validation.fits:
        return None
    n_rows, description = estimate.sample.n_rows, estimate.description
    names = pd.Index(description.level_names, name=description.response)
    some = spread_sample(n_rows, _POINTS) if n_rows > _POINTS else np.arange(n_rows)
    rows = np.union1d(some, far_rows)
    ordinal, nominal = (_probabilities(validation, k, rows) for k in ("ordinal", "multinomial"))
    return pd.DataFrame(ordinal, columns=names), pd.DataFrame(nominal, columns=names)


def _row_note(name: str, validation: CrossValidation, row: Mapping[str, float]) -> str:
    if name in validation.failures:
        return validation.failures[name]
    if not validation.fits[name].finite:
        limit = (
            "the curves cross without limit, so there is no likelihood"
            if math.isnan(row["llf"])
            else "the likelihood is its limit at infinite slopes"
        )
        return f"the levels are separated: {limit}, and each fold has a weak ridge penalty"
    if count := validation.penalized[name]:
        return f"{plural(count, 'fold')} had no finite estimate, and got a weak ridge penalty"
    return ""


def _general_notes(estimate: OrdinalEstimate, validation: CrossValidation) -> list[str]:
    notes, options = [], estimate.description.options
    if estimate.no_aic:
        notes.append(f"AIC and BIC are not defined with {estimate.no_aic}.")
    if cluster := options.plan.columns.get("cluster"):
        notes.append(f"Folds keep the clusters of {cluster} whole.")
    if options.plan.survey.replicates is not None:
        notes.append(
            "Replicate weights do not show the clusters, so folds and gain_se ignore them."
        )
    if validation.unscored:
        notes.append(
            f"{plural(validation.unscored, 'observation')} stayed in every training set, which "
            "would otherwise have lacked a level."
        )
    if estimate.method != "ml":
        notes.append("Every model here, the ordinal one too, is fitted by maximum likelihood.")
    if options.offset is not None:
        notes.append(
            "The linear, stereotype and multinomial models take the offset as a predictor."
        )
    if estimate.family.n_scale:
        notes.append("The rivals take the scale terms as predictors.")
    return notes


def _deviance_test(
    estimate: OrdinalEstimate, table: pd.DataFrame, validation: CrossValidation
) -> HypothesisTest:
    ordinal, nominal = table.loc["ordinal"], table.loc["multinomial"]
    statistic = 2 * (nominal["llf"] - ordinal["llf"])
    df = int(nominal["n_params"] - ordinal["n_params"])
    note = "The test is approximate, because the models are not nested."
    if estimate.family.within_multinomial and estimate.description.options.offset is None:
        note = "The models are nested, so this is a likelihood-ratio test."
    if reason := estimate.no_likelihood_ratio:
        statistic = math.nan
        note = f"Deviances cannot be compared with {reason}. score_test() allows for them."
    elif math.isnan(statistic):
        note = f"There is no multinomial model: {validation.failures['multinomial']}."
    elif df <= 0:
        note = "The multinomial model has no more parameters than the ordinal one."
    elif statistic < 0:
        note += " Here the ordinal model fits better, with fewer parameters."
    elif not validation.fits["multinomial"].finite:
        note += " Separation in the multinomial model makes it rougher still."
    name = "Deviance test of the ordinal model against the multinomial"
    null = "the ordinal model fits as well as the multinomial"
    return HypothesisTest.chi_square(name, null, statistic, max(df, 0), note)


def _verdict(table: pd.DataFrame) -> str:
    scored = table.dropna(subset="gain").drop(index="ordinal", errors="ignore")
    if scored.empty:
        return ""
    name = scored["gain"].idxmax()
    gain, error = scored.loc[name, ["gain", "gain_se"]]
    if gain < 1e-8:
        return "No rival predicts held-out rows better than the ordinal model does."
    size = "more than" if gain > 2 * error else "within"
    return (
        f"The {name} model predicts held-out rows best. Its log loss is {number(gain, 4)} below "
        f"the ordinal model's, which is {size} two standard errors ({number(error, 4)} each)."
    )
