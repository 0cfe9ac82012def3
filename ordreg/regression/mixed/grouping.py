"""The groups of a random intercept, checked against the weights, clusters and strata."""

from dataclasses import replace

import numpy as np

from ordreg.data.columns import Column
from ordreg.errors import DataError, listing
from ordreg.regression.mixed.blocks import Grouped
from ordreg.regression.sample import Sample
from ordreg.sampling.design import SamplingDesign


def independent_groups(sample: Sample) -> tuple[Sample, Grouped, SamplingDesign]:
    """The sample with groups as its sampling units, its responses, and how groups were sampled."""
    group, design, options = sample.group, sample.design, sample.description.options
    assert group is not None
    _check_sizes(group, design)
    reasons = {
        "sampling_weights": "A weight applies to a whole group's likelihood. Give each group one "
        "weight, or drop the random intercept and use cluster=.",
        "strata": "Each group must lie in one stratum; give each stratum its own ids.",
        "cluster": "Each group must lie in one cluster, since its rows are not independent.",
    }
    sampling, strata, cluster = (
        _one_per_group(group, values, f"{option}={getattr(options, option)!r}", reasons[option])
        for option, values in zip(
            reasons, (design.sampling_weights, design.strata, design.cluster), strict=True
        )
    )
    count = len(group.labels)
    if design.variance.is_design_based and cluster is None:
        if strata is not None and np.bincount(strata).min() < 2:
            raise DataError(
                f"A stratum of {options.strata!r} has only one group of {group.name!r}, so its "
                "variance cannot be estimated. Merge it with a similar stratum."
            )
        variance = replace(design.variance, n_clusters=count)
        sample = replace(sample, description=replace(sample.description, variance=variance))
    if cluster is None:
        sample = replace(sample, design=replace(design, cluster=group.values))
    weights = np.ones(count) if sampling is None else sampling
    data = Grouped(sample.y, group.values, design.frequency, weights)
    return sample, data, SamplingDesign(count, None, sampling, cluster, strata, design.robust)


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


def _one_per_group(
    group: Column, values: np.ndarray | None, option: str, reason: str
) -> np.ndarray | None:
    if values is None:
        return None
    own = np.zeros(len(group.labels), dtype=values.dtype)
    own[group.values] = values
    varying = np.unique(group.values[np.abs(own[group.values] - values) > 1e-12 * values])
    if varying.size:
        raise DataError(
            f"{option} varies within the groups {listing((group.labels[i] for i in varying), 3)} "
            f"of {group.name!r}. {reason}"
        )
    return own
