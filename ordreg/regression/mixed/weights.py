"""How the groups were sampled: their weights at each level, and the independent units.

The pseudo-likelihood weights each row within its group, and each group within the one around it
(Rabe-Hesketh and Skrondal 2006, "Multilevel modelling of complex survey data"). The size of the
weights within a group changes the estimates, so they are scaled to sum to the number of its
members, which is their method 2. A group without a weight of its own takes its members' mean.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.groups import group_names, outermost
from ordreg.errors import DataError, OrdregError, listing
from ordreg.numerics.arrays import Floats, sum_at
from ordreg.regression.mixed.blocks import Grouped, Nesting
from ordreg.regression.mixed.random_terms import Grouping, positions_by_name
from ordreg.regression.sample import Sample
from ordreg.sampling.design import SamplingDesign


def weighted_groups(
    sample: Sample, groupings: Sequence[Grouping], groups: Sequence[Column]
) -> tuple[SamplingDesign, Grouped]:
    """The design, with whole groups as its units and each row's overall weight; and the groups."""
    design, top = sample.design, outermost(groups)
    _check_design(sample, groups, top)
    if design.cluster is None and top is not None:
        design = replace(design, cluster=top.values)
    codes = np.array([group.values for group in groups])
    if sample.description.variance.reason != "sampling weights":
        return design, Grouped(sample.y, codes, design.frequency, None)
    if top is None:
        raise OrdregError(
            "Sampling weights need a grouping that all the others are nested in, and "
            f"{listing(group.name for group in groups)} are crossed."
        )
    nesting = Nesting.of(groupings, codes)
    levels = nesting.chain[:1] if nesting.crossed else nesting.chain
    given = _given_weights(sample, groupings, groups, levels)
    of_rows, of_levels = _scaled_weights(design, [groups[k] for k in levels], given)
    group_weights = np.tile(of_levels[0], (len(groups), 1))
    group_weights[list(levels)] = of_levels
    design = replace(design, sampling_weights=of_rows * of_levels[-1])
    weights = of_rows if design.frequency is None else of_rows * design.frequency
    return design, Grouped(sample.y, codes, weights, group_weights)


def _scaled_weights(
    design: SamplingDesign, levels: Sequence[Column], given: Sequence[Floats | None]
) -> tuple[Floats, Floats]:
    """Each row's weight within its group, and those (levels, n) of its groups, outermost first.

    A group's weight is given times the weights of the groups around it.
    """
    frequency = design.repeats
    weights = np.ones(design.n_rows) if design.sampling_weights is None else design.sampling_weights
    share, scaled = frequency, list[Floats]()  # a row's share of the member that it belongs to
    for group, own in zip(levels[::-1], given[::-1], strict=True):
        codes = group.values
        means = (sum_at(codes, share * weights) / sum_at(codes, share))[codes]
        scaled.insert(0, weights / means)
        weights, share = means if own is None else own, 1 / np.bincount(codes)[codes]
    of_levels = np.cumprod([weights, *scaled[:-1]], axis=0)
    return scaled[-1], of_levels / np.average(scaled[-1] * of_levels[-1], weights=frequency)


def _given_weights(
    sample: Sample, groupings: Sequence[Grouping], groups: Sequence[Column], levels: Sequence[int]
) -> list[Floats | None]:
    """What `group_weights=` gives for each level."""
    by_name = positions_by_name(groupings, levels)
    given = {}
    for name, column in sample.group_weights.items():
        if name not in by_name or by_name[name] in given:
            raise DataError(
                f"group_weights= names {name!r}. It takes each of these groupings at most once: "
                f"{listing(groupings[k].name for k in levels)}."
            )
        reason = "A group has one weight; those of rows belong in sampling_weights=."
        what = f"The weight {column.name!r}"
        _require_one_per_group(groups[by_name[name]], column.values, what, reason)
        given[by_name[name]] = column.values
    return [given.get(k) for k in levels]


def scaling_note(sample: Sample, data: Grouped) -> list[str]:
    """What a summary says of the weights, unless each outermost group simply has one."""
    given, frequency = sample.description.options.plan.group_weights, sample.design.frequency
    if data.group_weights is None or data.weights is None:
        return []
    alike = np.allclose(data.weights, 1 if frequency is None else frequency)
    if not given and alike and np.allclose(data.group_weights, data.group_weights[0]):
        return []
    own = ", ".join(f"{name} is weighted by {column}" for name, column in given.items())
    rest = "A group without a weight in group_weights= takes the mean of its members' weights."
    return [
        "This is a multilevel pseudo-likelihood. Weights within each group are scaled to sum to "
        "the number of its members in the sample."
        + (f" Each {own}." if own else "")
        + (f" {rest}" if len(given) < len(data.groups) else "")
    ]


def _check_design(sample: Sample, groups: Sequence[Column], top: Column | None) -> None:
    design, plan = sample.design, sample.description.options.plan
    if design.replicates is not None:
        raise OrdregError(
            "Random terms take no replicate weights. Give the survey's strata and clusters, "
            "or drop the random terms: the replicates already allow for the groups."
        )
    if plan.reason and top is None and not plan.survey.stages:
        raise OrdregError(
            f"With {plan.reason}, the standard errors need independent groups, and "
            f"{listing(group.name for group in groups)} are crossed. Leave the option out, or name "
            "in cluster= a column that all of them are nested in."
        )
    stratified = "Each group must lie in one stratum; give each stratum its own ids."
    clustered = "Each group must lie in one cluster, since its rows are not independent."
    for group in groups:
        _require_one_per_group(group, design.strata, f"strata={plan.survey.strata!r}", stratified)
        for name, stage in zip(plan.survey.stages, design.stages, strict=False):
            _require_one_per_group(group, stage.unit, f"cluster={name!r}", clustered)


def _require_one_per_group(
    group: Column, values: np.ndarray | None, option: str, reason: str
) -> None:
    if values is None:
        return
    own = np.zeros(len(group.labels), dtype=values.dtype)
    own[group.values] = values
    varying = np.unique(group.values[np.abs(own[group.values] - values) > 1e-12 * values])
    if varying.size:
        names = group_names(group)
        raise DataError(
            f"{option} varies within the groups {listing((names[i] for i in varying), 3)} "
            f"of {group.name!r}. {reason}"
        )
