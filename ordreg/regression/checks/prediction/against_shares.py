"""A fit's probabilities beside the observed shares and the multinomial model's, in bins.

All three are averages over the same rows of each bin, so they differ only by chance and by misfit.
"""

from collections.abc import Hashable, Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from ordreg.core.pooled.rules import combine
from ordreg.data.columns import Column
from ordreg.data.formulas.factors import conform_labels
from ordreg.errors import DataError, OrdregError, check_fraction
from ordreg.numerics.arrays import Floats, Ints
from ordreg.regression.checks.grouping import observed_and_expected, quantile_groups
from ordreg.regression.checks.prediction.binned import bin_count, predictor_column
from ordreg.regression.checks.prediction.lineup import Rivals
from ordreg.regression.estimate import Estimate
from ordreg.regression.parameter_words import level_words
from ordreg.report.estimates import t_quantile
from ordreg.report.plots.canvas import MOST_PANELS
from ordreg.report.plots.comparison import AgainstShares
from ordreg.report.words import Name, Words
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.domains import Domains, wilson_limits
from ordreg.sampling.plan import SamplingPlan

_BANDS = 6  # into which very many levels are merged
_MOST_GROUPS = 60


class _Bins(NamedTuple):
    """One fit's figures. Each has a last axis for the bins."""

    x: Floats
    observed: Floats  # (bands, bins)
    variances: Floats
    sizes: Floats
    df: Floats
    fitted: Floats  # (models, bands, bins)


def against_shares(
    estimates: Sequence[Estimate], against: str | None, bins: int | None, alpha: float, words: Words
) -> AgainstShares:
    """Of one fit; or of several imputations' fits, which share their bins and are pooled."""
    check_fraction("alpha", alpha)
    first, description = estimates[0], estimates[0].description
    columns = [
        predictor_column(one, words) if against is None else one.sample.column(against)
        for one in estimates
    ]
    codes, ticks = _bin_codes(columns, first, bin_count(bins, description.nobs), words)
    starts, titles = _bands(first, words)
    models = ["Ordinal model" if first.family.is_ordered else "Multinomial model"]
    if first.family.is_ordered and len(starts) == len(description.levels):
        models.append("Multinomial model")
    each = [
        _binned(estimate, column, own, starts, with_rival=len(models) > 1)
        for estimate, column, own in zip(estimates, columns, codes, strict=True)
    ]
    every = _Bins(*map(np.array, zip(*each, strict=True)))
    mean = _Bins(*(values.mean(axis=0) for values in every))
    low, high = _limits(every, mean, alpha)
    curves = dict(zip(models, mean.fitted, strict=True))
    name = words.variable(columns[0].name)
    return AgainstShares(name, mean.x, ticks, titles, mean.observed, low, high, curves, alpha)


def _limits(every: _Bins, mean: _Bins, alpha: float) -> Floats:
    """Those of the observed shares. `every` has a first axis for the imputations."""
    shape, m = mean.observed.shape, len(every.observed)
    variances, sizes = mean.variances.ravel(), np.resize(mean.sizes, mean.observed.size)
    df = np.resize(np.where(mean.df > 0, mean.df, np.nan), mean.observed.size)
    if m > 1:
        pooled = combine(every.observed.reshape(m, -1), every.variances.reshape(m, -1), df)
        variances, df = pooled.std_error**2, pooled.df
    limits = wilson_limits(mean.observed.ravel(), variances, sizes, t_quantile(alpha, df))
    return np.reshape(limits, (2, *shape))


def _bin_codes(
    columns: Sequence[Column], first: Estimate, count: int, words: Words
) -> tuple[list[Ints], list[str] | None]:
    """Each row's bin, or -1 if it has none; and the bins' names, if they are a factor's levels."""
    if columns[0].missing().all():
        raise DataError(f"{columns[0].name!r} is missing in every fitted row.")
    if columns[0].is_numeric:
        known, weights = np.isfinite(columns[0].values), first.sample.design.weights
        values = columns[0].values[known]
        groups = quantile_groups(values, None if weights is None else weights[known], count)
        edges = np.array([values[groups == j].min() for j in range(1, groups.max() + 1)])
        labels: Sequence[Hashable] | None = None
        if len(distinct := np.unique(values.round(12))) <= max(count, MOST_PANELS):
            edges = (distinct[1:] + distinct[:-1]) / 2
            if columns[0].name in words.levels:  # the numbers are codes for groups
                labels = distinct.tolist()
        codes = [
            np.where(np.isfinite(c.values), edges.searchsorted(c.values, "right"), -1)
            for c in columns
        ]
    else:
        labels = columns[0].labels
        codes = [conform_labels(column, labels).values for column in columns]
    size = max(own.max() for own in codes) + 1
    in_all = np.all([np.bincount(own + 1, minlength=size + 1)[1:] for own in codes], axis=0)
    if in_all.sum() > _MOST_GROUPS and labels is not None:
        raise OrdregError(
            f"{columns[0].name!r} has {in_all.sum():,} groups, and the limit is {_MOST_GROUPS}."
        )
    renumbered = np.append(np.where(in_all, in_all.cumsum() - 1, -1), -1)
    ticks = [words.level(columns[0].name, label) for label in compress(labels or (), in_all)]
    return [renumbered[own] for own in codes], ticks or None


def _bands(estimate: Estimate, words: Words) -> tuple[Ints, list[Name]]:
    """The first level of each panel, and its title. Many ordered levels are merged into a few."""
    description = estimate.description
    levels, response = level_words(description, words), words.expression(description.response)
    starts = np.arange(len(levels))
    if len(levels) > MOST_PANELS and estimate.family.is_ordered:
        bands = quantile_groups(starts.astype(float), description.counts, _BANDS)
        starts = np.unique(bands, return_index=True)[1]
    elif len(levels) > 3 * MOST_PANELS:
        raise OrdregError(f"This needs a panel a level, and the limit is {3 * MOST_PANELS}.")
    ends = [*(starts[1:] - 1), len(levels) - 1]
    spans = (dict.fromkeys((levels[a], levels[b])) for a, b in zip(starts, ends, strict=True))
    return starts, [Name(response, " to ".join(span)) for span in spans]


def _binned(
    estimate: Estimate, column: Column, codes: Ints, starts: Ints, with_rival: bool
) -> _Bins:
    sample, count = estimate.sample, codes.max() + 1
    # Rows without a bin stay in the design, as a last domain that is not drawn.
    domains = Domains(_design(estimate), np.where(codes < 0, count, codes))
    band = starts.searchsorted(sample.y, "right") - 1
    indicators = [(band == j).astype(float) for j in range(len(starts))]
    models = [(estimate.family, estimate.params, sample.rows)]
    if with_rival:
        rival = Rivals(estimate.independent)["multinomial"]
        models.append((rival.family, rival.full.params, rival.rows))
    fitted = []
    for model in models:
        sums = observed_and_expected(*model, sample.y, sample.design.weights, domains.codes)[1]
        fitted.append(np.add.reduceat(sums / sums.sum(axis=1, keepdims=True), starts, axis=1).T)
    x = np.arange(domains.count, dtype=float)
    if column.is_numeric:
        x = domains.means(np.where(codes < 0, 0, column.values))
    figures = (
        x,
        [domains.means(one) for one in indicators],
        [domains.variances(one) for one in indicators],
        domains.effective_sizes,
        domains.df,
        fitted,
    )
    return _Bins(*(np.array(values)[..., :count] for values in figures))


def _design(estimate: Estimate) -> SamplingDesign:
    """The fit's own; or, where only random effects tie rows together, the widest groups."""
    design, groups = estimate.sample.design, estimate.groups
    if groups is None or design.variance.is_design_based:
        return design
    coarsest = groups[groups.max(axis=1).argmin()]
    roles = {"cluster": Column("group", "categorical", coarsest, tuple(range(coarsest.max() + 1)))}
    if design.frequency is not None:
        roles["freq_weights"] = Column("count", "number", design.frequency)
    return SamplingPlan.of(cluster="group").design(design.n_rows, roles, None)
