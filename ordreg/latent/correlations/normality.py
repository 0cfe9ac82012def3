"""The test of a polychoric model against the saturated table."""

import math

import numpy as np

from ordreg.latent.correlations.one_correlation import PairFit
from ordreg.latent.correlations.polychoric import (
    TableModel,
    saturated_llf,
    saturated_with_lone_values,
)
from ordreg.latent.wording import invalid
from ordreg.numerics.arrays import Floats
from ordreg.report.hypothesis import HypothesisTest


def normality_test(model: TableModel, fit: PairFit, fitted: Floats, method: str) -> HypothesisTest:
    """G-squared, from the `fitted` probabilities of the sampled cells."""
    counts = model.counts
    lone = model.only_x.any() or model.only_y.any()
    saturated = saturated_with_lone_values(model, fitted) if lone else saturated_llf(counts)
    statistic = max(2 * (saturated - fit.llf), 0.0)
    if statistic < 1e-12 * abs(saturated):
        statistic = 0.0
    df = max(_free_probabilities(model) - model.ties.shape[1], 0)
    tie = ""
    if model.fixed:
        tie = ", at the fixed thresholds"
    elif model.equal:
        tie = ", at equal thresholds"
    name = "Likelihood-ratio test of bivariate normality"
    null = f"the table comes from cutting a bivariate normal distribution{tie}"
    # Robust errors alone leave the rows independent, which is all that the test needs.
    if fit.variance.reason not in ("", "robust errors"):
        note = invalid("a likelihood-ratio test", fit.variance.reason)
        return HypothesisTest(name, null, math.nan, df, math.nan, note)
    if not df:
        note = "The model has as many parameters as the table, so with 0 df there is no test."
        return HypothesisTest(name, null, statistic, 0, math.nan, note)
    expected = np.nansum(counts) * fitted[~np.isnan(fitted)]
    notes = []
    if (few := np.count_nonzero(expected < 5)) > expected.size / 5 or expected.min() < 1:
        notes.append(f"The p-value is rough: {few} of {expected.size} expected counts are below 5.")
    if method == "two-step" and not model.fixed:
        notes.append("Two-step estimates make the statistic a little too large.")
    return HypothesisTest.chi_square(name, null, statistic, df, " ".join(notes))


def _free_probabilities(model: TableModel) -> int:
    """A level that is only ever seen alone gives one probability, not a row or column of them."""
    seen = model.counts > 0
    rows, columns = (model.only_x > 0) & ~seen.any(1), (model.only_y > 0) & ~seen.any(0)
    cells = np.count_nonzero(~np.isnan(model.counts[~rows][:, ~columns]))
    return int(cells + rows.sum() + columns.sum() - 1)
