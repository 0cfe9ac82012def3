"""The groups of a random intercept, checked against the weights, clusters and strata."""

from dataclasses import replace

import numpy as np

from ordreg.data.columns import Column
from ordreg.errors import DataError, OrdregError, listing
from ordreg.regression.mixed.blocks import Grouped
from ordreg.regression.sample import Sample
from ordreg.sampling.design import SamplingDesign


def independent_groups(sample: Sample) -> tuple[Sample, Grouped, SamplingDesign]:
    """The sample with groups as its sampling units, its responses, and how groups were sampled."""
    group, design, survey = sample.group, sample.design, sample.description.options.plan.survey
    assert group is not None
    _check_sizes(group, design)
    if design.replicates is not None:
        raise OrdregError(
            "A random intercept takes no replicate weights. Give the survey's strata and clusters, "
            "or drop the random intercept: the replicates already allow for the groups."
        )
    weighted = (
        "A weight applies to a whole group's likelihood. Give each group one weight, or drop the "
        "random intercept and use cluster=."
    )
    _require_one_per_group(
        group, design.sampling_weights, f"sampling_weights={survey.weights!r}", weighted
    )
    stratified = "Each group must lie in one stratum; give each stratum its own ids."
    _require_one_per_group(group, design.strata, f"strata={survey.strata!r}", stratified)
    clustered = "Each group must lie in one cluster, since its rows are not independent."
    for name, stage in zip(survey.stages, design.stages, strict=False):
        _require_one_per_group(group, stage.unit, f"cluster={name!r}", clustered)
    of_groups = design.of_groups(np.unique(group.values, return_index=True)[1])
    if design.cluster is None:
        sample = replace(sample, design=replace(design, cluster=group.values))
    weights = np.ones(of_groups.n_rows) if of_groups.weights is None else of_groups.weights
    return sample, Grouped(sample.y, group.values, design.frequency, weights), of_groups


def _check_sizes(group: Column, design: SamplingDesign) -> None:
    if len(group.labels) < 2:
        raise DataError(
            f"{group.name!r} has only one group, whose intercept the thresholds already are. "
            "Remove the random intercept."
        )
    if len(group.labels) == design.nobs:
        raise DataError(
            f"Every group of {group.name!r} has one observation, so a random intercept cannot be "
            "told from the latent error. Remove it, or check that the column identifies groups."
        )


def _require_one_per_group(
    group: Column, values: np.ndarray | None, option: str, reason: str
) -> None:
    if values is None:
        return
    own = np.zeros(len(group.labels), dtype=values.dtype)
    own[group.values] = values
    varying = np.unique(group.values[np.abs(own[group.values] - values) > 1e-12 * values])
    if varying.size:
        raise DataError(
            f"{option} varies within the groups {listing((group.labels[i] for i in varying), 3)} "
            f"of {group.name!r}. {reason}"
        )
