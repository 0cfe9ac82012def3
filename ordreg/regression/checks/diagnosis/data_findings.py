"""Findings on the data and the optimiser: thin levels, a dominant row, a doubtful maximum."""

import numpy as np

from ordreg.errors import ConvergenceError, OrdregError, SeparationError, in_words, plural
from ordreg.regression.checks.diagnosis.findings import (
    Finding,
    Outcome,
    Rank,
    fit_call,
    levels_call,
)
from ordreg.regression.checks.influence import changes
from ordreg.regression.checks.verdicts import MAX_LEVELS, require_maximum
from ordreg.regression.estimate import Estimate, crossing_note
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.regression.sample import Description
from ordreg.report.document import number

_SPARSE = 5  # observations
_DOMINANT = 1.0  # standard errors
_MANY_STEPS = 25


def check_levels(estimate: Estimate) -> Outcome:
    description = estimate.description
    counts, names = description.counts, description.level_names
    if len(counts) > MAX_LEVELS:
        raise OrdregError(f"With {len(counts):,} levels the response is as good as continuous.")
    result = f"Rarest level: {names[counts.argmin()]}, {plural(counts.min(), 'observation')}"
    sparse = np.flatnonzero(counts < _SPARSE)
    if not sparse.size:
        return Outcome(result)
    listed = in_words(f"{names[j]} ({plural(counts[j], 'observation')})" for j in sparse)
    text = f"The response is sparse at {listed}, so the thresholds there rest on very little."
    merged = _merged(description)
    if len(merged) == len(counts):
        return Outcome(result, (Finding(text, "m.conf_int(method='profile')", Rank.SPARSE_LEVELS),))
    if estimate.independent.family.has_latent_variable:
        text += " Merging neighbouring levels leaves the meaning of the slopes as it is."
    return Outcome(result, (Finding(text, levels_call(estimate, merged), Rank.SPARSE_LEVELS),))


def _merged(description: Description) -> list[list[int]]:
    """Groups of levels, in which each sparse one has joined its smaller neighbour."""
    counts = description.counts.tolist()
    groups = [[j] for j in range(len(counts))]
    while len(counts) > 2 and min(counts) < _SPARSE:
        j = counts.index(min(counts))
        if j == len(counts) - 1 or (j > 0 and counts[j - 1] <= counts[j + 1]):
            j -= 1
        groups[j : j + 2] = [groups[j] + groups[j + 1]]
        counts[j : j + 2] = [counts[j] + counts[j + 1]]
    return groups


def check_influence(fit: OrdinalEstimate) -> Outcome:
    require_maximum(fit, "influence()")
    count = fit.family.layout.n_coefficients
    if not count:
        raise OrdregError("The model has no slopes.")
    largest, row = 0.0, 0
    for part, values in changes(fit, count):
        sizes = np.nan_to_num(np.abs(values / fit.std_errors[:count]).max(axis=1))
        if sizes.max() > largest:
            largest, row = sizes.max(), part.start + int(sizes.argmax())
    # One step can be far out for a row that matters, so such a row is really left out.
    if largest > _DOMINANT / 2:
        return _without_row(fit, row, count)
    return Outcome(f"No row moves a slope by more than about {largest:.2f} standard errors")


def _without_row(fit: OrdinalEstimate, row: int, count: int) -> Outcome:
    sample, design = fit.sample, fit.sample.design
    weights = design.weights_or_ones.copy()
    weights[row] -= 1.0 if design.sampling_weights is None else design.sampling_weights[row]
    label = sample.index[[row]].tolist()[0]
    if not weights[sample.y == sample.y[row]].any():
        weights[row] = 1e-6  # its level needs a threshold, which no slope then feels
    position = row if sample.positions is None else int(sample.positions[row])
    call = fit_call(fit, f"data.drop(index={label!r})")
    if not sample.index.is_unique or type(label) not in (int, str):
        call = fit_call(fit, f"data.reset_index(drop=True).drop(index={position})")
    # Only a pandas frame has drop(index=), and no frame can drop one of a row's observations.
    if weights[row] > 1e-6 or sample.source is None or not sample.source.from_pandas:
        call = "m.influence(standardized=True)"
    try:
        without = fit.refitter()(weights)[:count]
    except (SeparationError, ConvergenceError):
        text = f"The fit hangs on row {label!r}: without it there is no finite maximum."
        finding = Finding(text, "m.influence(standardized=True)", Rank.DOMINANT_ROW)
        return Outcome(f"No finite maximum without row {label!r}", (finding,))
    moves = np.abs(without - fit.params[:count]) / fit.std_errors[:count]
    j = int(moves.argmax())
    result = f"Row {label!r} moves {fit.names[j]} by {moves[j]:.2f} standard errors"
    if moves[j] <= _DOMINANT:
        return Outcome(result)
    text = (
        f"Row {label!r} dominates {fit.names[j]}: without it the estimate goes from "
        f"{number(fit.params[j])} to {number(without[j])}, a change of {moves[j]:.1f} standard "
        "errors. Check that its values are right."
    )
    return Outcome(result, (Finding(text, call, Rank.DOMINANT_ROW),))


def check_convergence(estimate: Estimate) -> Outcome:
    """A fit that did not converge is never returned, but one can have had a hard time."""
    findings, steps = [], plural(estimate.iterations, "Newton step")
    if estimate.groups is None and estimate.in_memory is not None:
        if estimate.n_crossed:
            text = f"{crossing_note(estimate.n_crossed)} Free fewer terms, or use scale= instead."
            findings.append(Finding(text, fit_call(estimate, nonparallel=None), Rank.DOUBTFUL))
        if estimate.method == "ml" and estimate.iterations > _MANY_STEPS:
            text = (
                f"The fit took {steps}, where about 5 are usual. The likelihood is far from "
                "quadratic, as it is close to separation, so Wald intervals may mislead."
            )
            findings.append(Finding(text, "m.conf_int(method='profile')", Rank.DOUBTFUL))
    return Outcome(f"Converged in {steps}", tuple(findings))
