"""Does another model predict rows that it has not seen better than the ordinal one does?"""

from collections.abc import Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ordreg.errors import ConvergenceError, DataError, check_count, plural
from ordreg.numerics.arrays import Floats, Ints, chunks, sum_at
from ordreg.regression.checks.prediction.rivals import Rival, RivalFit
from ordreg.regression.checks.prediction.scores import SCORES, row_scores
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.regression.sample import Sample
from ordreg.report.progress import progress
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.resampling import random_generator

MAX_FOLDS = 1_000


@dataclass(frozen=True, eq=False)
class CrossValidation:
    """Scores on held-out rows.

    Attributes:
        table: A row a model, with its mean `log_loss`, `rps` and `accuracy`; `log_loss_gain` and
            `rps_gain`, the ordinal model's score less this one's, so that positive is better; and
            their standard errors over rows or clusters, `log_loss_gain_se` and `rps_gain_se`.
        folds: The number of folds, which is at most the number of rows or clusters.
        models: The models.
        fits: Their fits to all rows.
        failures: For a model whose row is NaN, the reason: "its fit did not converge".
        penalized: For each model, the folds without a finite maximum, which got a weak ridge.
        unscored: Observations that were never held out, as they alone carry a level.
    """

    table: pd.DataFrame
    folds: int
    models: Mapping[str, Rival]
    fits: Mapping[str, RivalFit]
    failures: Mapping[str, str]
    penalized: Mapping[str, int]
    unscored: int


def cross_validate(
    estimate: OrdinalEstimate, models: Mapping[str, Rival], folds: int = 10, seed: Any = 0
) -> CrossValidation:
    """Cross-validate models on the same folds. The fit's own is the one named `ordinal`.

    Raises:
        DataError: No row can be held out.
    """
    sample, design = estimate.sample, estimate.sample.design
    folds = checked_folds(sample, folds, seed)
    fits, failures, penalized = {}, {}, dict.fromkeys(models, 0)
    for name, model in models.items():
        try:
            fits[name] = model.full
        except ConvergenceError as error:
            failures[name] = str(error)
    sums = {name: np.zeros((len(SCORES), sample.n_rows)) for name in fits}
    scored = np.zeros(sample.n_rows)
    for held in progress(held_out(sample, folds, seed), "Cross-validating", folds):
        if not held.any():
            continue
        scored += held
        each = 1.0 if design.sampling_weights is None else design.sampling_weights
        parts = each * (design.repeats - held), each * held
        for name in [name for name in fits if name not in failures]:
            try:
                fitted = models[name].refit(*parts)
            except ConvergenceError as error:
                failures[name] = str(error)
            else:
                penalized[name] += not fitted.finite
                _add_scores(sums[name], models[name], fitted.params, sample.y, held)
    table = _table({k: v for k, v in sums.items() if k not in failures}, scored, design)
    unscored = design.nobs - round(scored.sum())
    table = table.reindex(list(models))
    return CrossValidation(table, folds, models, fits, failures, penalized, unscored)


def checked_folds(sample: Sample, folds: int, seed: Any) -> int:
    """The number of folds to use, of which some can hold out a row."""
    check_count("folds", folds, 2)
    folds = min(folds, sample.design.n_clusters or sample.design.nobs)
    if folds > MAX_FOLDS:
        raise DataError(f"{plural(folds, 'fold')} are past the limit, {MAX_FOLDS:,}.")
    # A generator is copied, so that this look leaves the folds that it deals unchanged.
    if not any(held.any() for held in held_out(sample, folds, deepcopy(seed))):
        raise DataError("No row can be held out: each fold holds all the rows of some level.")
    return folds


def held_out(sample: Sample, folds: int, seed: Any) -> Iterator[Floats]:
    """For each fold, how many of each row's observations it holds out."""
    design, y = sample.design, sample.y
    totals = sample.description.counts
    for held in _deal(sample, folds, random_generator(seed)):
        # No model could predict a level that it has never seen, so its rows stay in training.
        stay = (np.bincount(y, held, len(totals)) == totals)[y]
        if design.cluster is not None and stay.any():
            stay = np.isin(design.cluster, design.cluster[stay])
        yield np.where(stay, 0, held)


def _deal(sample: Sample, folds: int, rng: np.random.Generator) -> Iterator[Floats]:
    design, counts = sample.design, sample.design.repeats
    if design.cluster is None and (counts > 1).any():
        # Each of a row's observations falls into a fold by itself, as if the row were repeated.
        left = counts.astype(np.int64)
        for remaining in range(folds, 0, -1):
            held = rng.binomial(left, 1 / remaining)
            left -= held
            yield held.astype(float)
        return
    # Dealing out one level (or stratum of clusters) after another spreads each over the folds.
    groups = sample.y if design.cluster is None else design.units()[0]
    order = rng.permutation(len(groups))
    order = order[groups[order].astype(np.min_scalar_type(groups.max())).argsort(kind="stable")]
    fold = np.empty(len(order), dtype=np.intp)
    fold[order] = np.arange(len(order)) % folds
    fold = fold if design.cluster is None else fold[design.cluster]
    for number in range(folds):
        yield counts * (fold == number)


def _add_scores(sums: Floats, model: Rival, params: Floats, y: Ints, held: Floats) -> None:
    tested, family = np.flatnonzero(held > 0), model.family
    for part in chunks(len(tested), model.rows.stored_width + 4 * family.n_levels):
        which = tested[part]
        rows = model.rows.take(which)
        p = family.probabilities(params, rows)
        sums[:, which] += held[which] * row_scores(family, params, rows, y[which], p)


def _table(sums: Mapping[str, Floats], scored: Floats, design: SamplingDesign) -> pd.DataFrame:
    sampling = 1.0 if design.sampling_weights is None else design.sampling_weights
    shares = sampling / (sampling * scored).sum() * np.ones(len(scored))
    rows = {}
    for name, own in sums.items():
        with np.errstate(invalid="ignore"):
            gains = sums.get("ordinal", np.nan * own)[:2] - own[:2]
            means = gains @ shares
            deviations = shares * (gains - means[:, None] * scored)
            errors = [_error_of_total(values, scored, design) for values in deviations]
        rows[name] = [*(own @ shares), *means, *errors]
    columns = [*SCORES, "log_loss_gain", "rps_gain", "log_loss_gain_se", "rps_gain_se"]
    return pd.DataFrame(list(rows.values()), list(rows), columns, dtype=float)


def _error_of_total(deviations: Floats, scored: Floats, design: SamplingDesign) -> float:
    """From each row's sum over its `scored` observations of deviations from the mean."""
    if design.cluster is None:
        count, squares = design.nobs, deviations**2 / np.maximum(scored, 1)
    else:
        count = design.n_clusters or 0
        squares = sum_at(design.cluster, deviations, count) ** 2
    return float(np.sqrt(squares.sum() * count / (count - 1)))
