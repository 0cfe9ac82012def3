"""What a row's answers say of its factors, and how much each item can say."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.frames import Frame
from ordreg.errors import OrdregError, check_choice
from ordreg.latent.sem import faults
from ordreg.latent.sem.estimate import SemEstimate
from ordreg.latent.sem.marginal import NODES
from ordreg.latent.sem.measurement import Measurement
from ordreg.latent.sem.nodes import place_nodes
from ordreg.latent.sem.paths import Matrices
from ordreg.latent.sem.quadrature import BatchIntegral
from ordreg.latent.sem.reduced_form import MAX_DEPTH, ReducedForm, dependent_entries
from ordreg.latent.sem.sample import Answers
from ordreg.latent.sem.solution import by_group, total_moments
from ordreg.numerics.arrays import Floats, chunks
from ordreg.numerics.correlation import correlations_of
from ordreg.numerics.interval import interval, level_probabilities
from ordreg.numerics.normal.bivariate import padded

_EXACT = 1e-8  # the share of its variance that an indicator without error is given
_GRID = np.linspace(-4, 4, 81)  # deviations of a factor


def factor_scores(
    estimate: SemEstimate,
    frame: Frame | None,
    method: str | None,
    names: Sequence[str],
    combinations: Floats,
) -> pd.DataFrame:
    """Some `combinations` (names, factors) of the factors, then their errors, for every row."""
    method = ("eap" if estimate.estimator == "ml" else "map") if method is None else method
    check_choice("method", method, ("map", "eap"))
    _refuse_improper(estimate)
    sample, p = estimate.sample, estimate.specification.variables.n_observed
    answers, group, rows = sample.answers, sample.group, sample.rows
    if frame is not None:
        answers, group, rows = sample.read_new(frame)
    index = sample.index if frame is None else frame.index
    values = np.full((len(index), 2 * len(names)), np.nan)
    posterior = _posterior_means if method == "eap" else _posterior_modes
    for g in np.unique(group).tolist():
        own, at = answers.take(np.flatnonzero(group == g)), estimate.solved[g]
        mean, variance = posterior(estimate, g, own, combinations)
        mean += (at.mean[p:] + own.x @ at.slopes[p:].T) @ combinations.T
        values[rows[group == g]] = np.hstack([mean, np.sqrt(variance)])
    return pd.DataFrame(values, index, [*names, *(f"{name}_se" for name in names)])


def _refuse_improper(estimate: SemEstimate) -> None:
    estimate.require_factors()
    if cases := faults.heywood_cases(estimate.specification, estimate.solved):
        raise OrdregError(f"No factors could give this solution. {cases[0]}")


def _general_measurement(estimate: SemEstimate, group: int) -> tuple[Measurement, Floats]:
    """A `Measurement` for any proper model, unlike `ReducedForm`; and the factors' loadings on z.

    What the residuals have in common becomes further dimensions of z.
    """
    at, p = estimate.solved[group], estimate.specification.variables.n_observed
    sd = np.sqrt(at.covariance.diagonal())
    correlations = correlations_of(at.covariance)
    sizes, axes = np.linalg.eigh(correlations[p:, p:])
    axes, roots = axes[:, sizes > _EXACT], np.sqrt(sizes[sizes > _EXACT])
    loadings = correlations[:p, p:] @ axes / roots
    residual = correlations[:p, :p] - loadings @ loadings.T
    variances = residual.diagonal().clip(_EXACT)
    joined = np.flatnonzero((np.abs(residual) * (1 - np.eye(p)) > _EXACT).any(axis=1))
    if joined.size:
        own = np.sqrt(variances[joined])
        sizes, shared = np.linalg.eigh(residual[np.ix_(joined, joined)] / np.outer(own, own))
        further = np.zeros((p, len(joined)))
        further[joined] = own[:, None] * shared * np.sqrt(sizes - sizes[0])
        loadings = np.hstack([loadings, further])
        variances[joined] *= max(sizes[0], _EXACT)
    on_z = np.pad(sd[p:, None] * axes * roots, ((0, 0), (0, len(joined))))
    moments = at.mean[:p], at.slopes[:p], sd[:p, None] * loadings, sd[:p] ** 2 * variances
    levels = estimate.sample.levels
    return Measurement.of(estimate.link, levels, at.matrices.thresholds, *moments), on_z


def _posterior_modes(
    estimate: SemEstimate, group: int, answers: Answers, combinations: Floats
) -> tuple[Floats, Floats]:
    measurement, on_z = _general_measurement(estimate, group)
    wanted = combinations @ on_z
    mode, variance = np.empty((2, len(answers.x), len(wanted)))
    for rows in chunks(len(mode), on_z.shape[1] ** 2, 2**22):
        at = measurement.posterior(answers.take(rows), None, tolerance=1e-7)
        mode[rows] = at.mode @ wanted.T
        variance[rows] = (wanted @ np.linalg.inv(at.precision) * wanted).sum(axis=2)
    return mode, variance


def _posterior_means(
    estimate: SemEstimate, group: int, answers: Answers, combinations: Floats
) -> tuple[Floats, Floats]:
    form = ReducedForm(estimate.models.models[group], estimate.link)
    given = estimate.solved[group].matrices
    dimensions, measurement = form.dimensions(), form.measurement(given)
    if dependent_entries(estimate.specification) or dimensions.depth > MAX_DEPTH or not measurement:
        raise OrdregError(
            f'method="eap" integrates over at most {MAX_DEPTH} factors, given which the items must '
            'be independent. Use method="map".'
        )
    wanted = combinations @ form.factor_loadings(given)
    at = measurement.posterior(answers, None, 0.1)
    mean, variance = np.empty((2, len(answers.x), len(wanted)))
    for batch in place_nodes(measurement, answers, at, dimensions, NODES[dimensions.depth][3]):
        mean[batch.rows], variance[batch.rows] = BatchIntegral(measurement, batch).moments(wanted)
    return mean, variance


def mean_scores(estimate: SemEstimate, factor: str) -> Floats:
    """Each fitted row's score for a shift in a factor's intercept, at the mode of its factors.

    A shift of the intercept also moves all that the factor predicts.
    """
    variables, sample = estimate.specification.variables, estimate.sample
    check_choice("factor", factor, variables.factors)
    _refuse_improper(estimate)
    scores, p = np.empty(len(sample.rows)), variables.n_observed
    for g, at in enumerate(estimate.solved):
        rows = np.flatnonzero(sample.group == g)
        measurement, _ = _general_measurement(estimate, g)
        answers = sample.answers.take(rows)
        slopes = measurement.in_means(answers, measurement.posterior(answers, None, 1e-5).mode)[1]
        scores[rows] = slopes @ (at.total[:p, variables.place[factor]] * measurement.scales)
    return scores


def factor_values(estimate: SemEstimate, group: int, factor: int) -> Floats:
    """A grid over the factor's distribution."""
    mean, covariance = total_moments(estimate, group, estimate.solved[group])
    return np.round(mean[factor] + np.sqrt(abs(covariance[factor, factor])) * _GRID, 10)


def _item_at(
    estimate: SemEstimate, group: int, item: int, factor: int, values: Floats
) -> tuple[Floats, float]:
    """An ordinal item's cuts (values, K - 1) and its slope, with other factors at their means."""
    at, model = estimate.solved[group], estimate.models.models[group]
    mean, loading = total_moments(estimate, group, at)[0], at.matrices.paths[item, factor]
    scale = np.sqrt(estimate.link.variance / at.matrices.residual[item, item])
    thresholds = at.matrices.thresholds[slice(*model.threshold_starts[item : item + 2])]
    location = mean[item] + loading * (values - mean[factor])
    return scale * (thresholds - location[:, None]), scale * loading


def category_curves(estimate: SemEstimate, group: int, item: int, factor: int) -> pd.DataFrame:
    """The probability of each of an ordinal item's levels, along a factor."""
    _refuse_improper(estimate)
    values = factor_values(estimate, group, factor)
    chances = level_probabilities(estimate.link, _item_at(estimate, group, item, factor, values)[0])
    index = pd.Index(values, name=estimate.specification.variables.names[factor])
    return pd.DataFrame(chances, index, list(estimate.sample.items.columns[item].labels))


def information_table(estimate: SemEstimate, values: Any) -> pd.DataFrame:
    """Samejima's (1969) item information, and the test's, along each factor that has items."""
    _refuse_improper(estimate)
    variables, frames = estimate.specification.variables, []
    if values is not None:
        values = pd.to_numeric(pd.Series(np.ravel(values)), errors="coerce").to_numpy(dtype=float)
        if not (values.size and np.isfinite(values).all()):
            raise OrdregError("at= takes finite values of the factors, such as [-2, 0, 2].")
    for g in range(len(estimate.solved)):
        each, totals = {}, []
        for factor in range(variables.n_observed, len(variables.names)):
            grid = factor_values(estimate, g, factor) if values is None else values
            items = [
                j for j in estimate.specification.indicators(factor) if j < variables.n_observed
            ]
            if items:
                own = np.column_stack([_information(estimate, g, j, factor, grid) for j in items])
                names = [variables.names[j] for j in items]
                each[variables.names[factor]] = pd.DataFrame(own, grid, names)
                totals.append(_test_information(estimate.solved[g].matrices, items, factor, own))
        table = pd.concat(each, names=["factor", "value"])
        total = pd.Series(np.concatenate(totals), table.index, name="test")
        frames.append(pd.concat([table, total, (total**-0.5).rename("std_error")], axis=1))
    return by_group(estimate, frames)


def _test_information(given: Matrices, items: list[int], factor: int, own: Floats) -> Floats:
    """The sum of the items' information (values, items), unless their residuals covary.

    It is then that of the best combination of the items' scores. Their correlations are taken to
    first order in those of the residuals, which is exact for continuous items.
    """
    residual, loadings = given.residual[np.ix_(items, items)], given.paths[items, factor]
    between = residual - np.diag(residual.diagonal())
    if not between.any():
        return own.sum(axis=1)
    slopes = np.sqrt(own) / np.abs(loadings)  # of each standardised score on its latent response
    correlations = np.eye(len(items)) + slopes[:, :, None] * between * slopes[:, None]
    shifts = slopes * loadings
    return (shifts * np.linalg.solve(correlations, shifts[..., None])[..., 0]).sum(axis=1)


def _information(
    estimate: SemEstimate, group: int, item: int, factor: int, values: Floats
) -> Floats:
    given = estimate.solved[group].matrices
    if item >= len(estimate.sample.levels):
        with np.errstate(divide="ignore"):
            return np.full(len(values), given.paths[item, factor] ** 2 / given.residual[item, item])
    cuts, slope = _item_at(estimate, group, item, factor, values)
    p = interval(estimate.link, padded(cuts)[:, :-1], padded(cuts)[:, 1:])
    return slope**2 * (np.exp(p.log_p) * (p.upper - p.lower) ** 2).sum(axis=1)
