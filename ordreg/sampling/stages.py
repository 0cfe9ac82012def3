"""From the design's columns on all rows to its stages, their corrections and its df."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.errors import DataError, listing, plural
from ordreg.numerics.arrays import Bools, Floats, Ints, sum_at
from ordreg.sampling.design import Stage
from ordreg.sampling.survey import Survey


def build_stages(
    survey: Survey, roles: Mapping[str, Column], clusters: Sequence[Column], used: Ints | None
) -> tuple[Stage, ...]:
    """`roles` and `clusters` hold all rows of the design; `used` are those that the fit has.

    Without corrections, later stages add nothing: the first stage's totals already vary by them.
    """
    n_rows = len(next(iter(roles.values()))) if roles else len(clusters[0])
    names = roles.get("strata")
    group = np.zeros(n_rows, dtype=np.intp) if names is None else names.values
    rows = slice(None) if used is None else used
    stages, reach = [], np.ones(int(group.max()) + 1)  # the chance that a group was drawn
    for number in range(max(len(survey.corrections), 1)):
        cluster = clusters[number] if clusters else None
        if cluster is None:
            unit, group_of_unit, unit_in_use, groups_in_use = group, group, None, group[rows]
            sizes = sum_at(group, roles["freq_weights"].values if "freq_weights" in roles else None)
        else:
            # Surveys number their clusters afresh in each stratum.
            unit, keys = pd.factorize(group * len(cluster.labels) + cluster.values)
            group_of_unit = keys // len(cluster.labels)
            sizes = sum_at(group_of_unit, None)
            unit_in_use, present = (unit, slice(None)) if used is None else pd.factorize(unit[used])
            groups_in_use = group_of_unit[present]
        drawn = _sampling_fractions(roles.get(numbered("fpc", number)), group, sizes)
        in_use = np.bincount(groups_in_use, minlength=len(sizes)) > 0
        lonely = (sizes == 1) & (drawn < 1) & in_use
        if lonely.any() and (survey.lonely == "error" or lonely.sum() == in_use.sum() == 1):
            raise _lonely_error(names, np.isin(group, np.flatnonzero(lonely)), cluster, number)
        factor = reach * (1 - drawn) * sizes / np.maximum(sizes - 1, 1)
        centring = factor / sizes
        if survey.lonely == "adjust":  # the grand mean of the scores is zero
            centring[lonely] = 0
        elif survey.lonely == "average" and lonely.any():
            more = in_use.sum() / max(in_use.sum() - lonely.sum(), 1)
            factor, centring = factor * more, centring * more
        stages.append(Stage(unit_in_use, groups_in_use, sizes, factor, centring))
        names, group, reach = cluster, unit, (reach * drawn)[group_of_unit]
    if survey.corrections and survey.weights is None and np.ptp(reach) > 1e-6 * reach.max():
        raise DataError(
            f"By fpc={listing(survey.corrections)}, rows were drawn with unequal chances, so the "
            "design needs weights=: for each row, 1 over the product of its sampling fractions."
        )
    if survey.corrections and reach.min() == 1:
        raise DataError(
            f"By fpc={listing(survey.corrections)}, the whole population was drawn, which leaves "
            "no sampling error. Check the column, or leave out fpc=."
        )
    return tuple(stages)


def numbered(role: str, stage: int) -> str:
    """The key of a stage's column among the roles."""
    return f"{role} {stage + 1}" if stage else role


def design_df(stage: Stage, frequency: Floats | None) -> int:
    """Units less strata, but in each stratum no more than the units that have a row in use.

    The scores of all units in use sum to zero, which leaves one df fewer than there are of them.
    """
    in_use = sum_at(stage.group, frequency if stage.unit is None else None, len(stage.sizes))
    return round(min(np.minimum(in_use, stage.sizes - 1).sum(), in_use.sum() - 1))


def replicate_df(weights: Floats) -> int:
    """One less than the rank of the replicate weights (replicates, rows)."""
    sizes = np.linalg.eigvalsh(weights @ weights.T)
    return int(np.count_nonzero(sizes > 1e-11 * sizes.max())) - 1


def _sampling_fractions(fpc: Column | None, group: Ints, sizes: Floats) -> Floats:
    if fpc is None:
        return np.zeros(len(sizes))
    given = np.zeros(len(sizes))
    given[group] = fpc.values
    if not np.allclose(given[group], fpc.values, rtol=1e-6, atol=0):
        raise DataError(
            f"fpc={fpc.name!r} varies among units that were drawn together. It must be the same "
            "throughout a stratum, and for a later stage throughout a cluster of the stage before."
        )
    if given.max() <= 1:
        return given
    if (short := np.flatnonzero(given < sizes)).size:
        raise DataError(
            f"fpc={fpc.name!r} gives a population of {given[short[0]]:g} where "
            f"{plural(sizes[short[0]], 'unit')} were sampled. It must hold the numbers of units in "
            "the population, or else sampling fractions throughout."
        )
    return sizes / given


def _lonely_error(
    names: Column | None, rows: Bools, cluster: Column | None, stage: int
) -> DataError:
    if names is None:
        what = (
            "The data have only one row"
            if cluster is None
            else f"{cluster.name!r} has only one cluster"
        )
        return DataError(f"{what}; standard errors need several.")
    labels = listing(names.labels[i] for i in np.unique(names.values[rows]))
    return DataError(
        f"In {names.name!r}, the {'clusters' if stage else 'strata'} {labels} have only one "
        f"{'row' if cluster is None else 'cluster'}, so their variance cannot be estimated. If the "
        "frame was cut to a subpopulation, pass the whole frame with subpop= instead. If the "
        "design really is so, choose a treatment by ordreg.Survey(..., lonely='adjust')."
    )
