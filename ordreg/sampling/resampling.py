"""Bootstrap resamples that follow the sampling design, as weights for the rows."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Floats, Ints, sum_at
from ordreg.sampling.design import SamplingDesign


def random_generator(seed: Any) -> np.random.Generator:
    """NumPy's generator for a caller's `seed=`."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise OrdregError(
            f"seed must be a whole number from 0, a NumPy Generator or None, not {seed!r}."
        ) from error


def refuse_bootstrap(design: SamplingDesign) -> None:
    """Refuse the designs whose variance drawing first-stage units would not reproduce."""
    if design.replicates is not None:
        raise OrdregError("The fit's errors already come from replicates, so need no bootstrap.")
    for stage in design.stages[:1]:
        if not np.allclose(stage.factor * (stage.sizes - 1), stage.sizes):
            raise OrdregError(
                "bootstrap() draws clusters with replacement, which allows neither for fpc= nor "
                "for a stratum with one cluster. Use the fit's own errors."
            )


def resampled_weights(design: SamplingDesign, rng: np.random.Generator) -> Iterator[Floats]:
    """Endless resamples of the independent units, drawn within strata.

    A plain resample of G units understates the variance by (G - 1) / G, which is a half for the
    two clusters a stratum of many surveys. So with strata, G - 1 are drawn and weighted up.
    """
    strata, repeats = design.units()
    n_used = len(strata)
    if design.stages:
        # Units without a row in use are drawn too, and bring no rows.
        absent = design.stages[0].sizes - sum_at(strata, repeats, len(design.stages[0].sizes))
        strata = np.append(strata, np.flatnonzero(absent))
        repeats = np.append(repeats, absent[absent > 0])
    sizes = np.bincount(strata, repeats).astype(np.int64)
    draws = np.maximum(sizes - (design.strata is not None), 1)  # a lonely unit is always drawn
    each = design.sampling_weights if design.cluster is None else design.weights
    factor = (sizes / draws)[strata]
    for counts in _counts(strata, repeats, draws, rng):
        weights = (counts * factor)[:n_used]
        if design.cluster is not None:
            weights = weights[design.cluster]
        yield weights if each is None else weights * each


def perturbed_weights(
    design: SamplingDesign, rng: np.random.Generator, size: float
) -> Iterator[Floats]:
    """Endless weights that vary `size` times as widely as a design's replicate weights say.

    Each adds up the replicates' deviations with random signs, and is followed by its mirror image.
    The few that would be negative are zero.
    """
    assert design.replicates is not None and design.weights is not None
    _, replicates, multipliers = design.replicates
    while True:
        signed = size * np.sqrt(multipliers) * rng.choice([-1.0, 1.0], len(multipliers))
        deviation = signed @ replicates - signed.sum() * design.weights
        yield np.maximum(design.weights + deviation, 0)
        yield np.maximum(design.weights - deviation, 0)


def _counts(strata: Ints, repeats: Floats, draws: Ints, rng: np.random.Generator) -> Iterator[Ints]:
    """How often each unit is drawn."""
    order, sizes = strata.argsort(kind="stable"), np.bincount(strata)
    if (repeats == 1).all():
        first = (sizes.cumsum() - sizes).repeat(draws)
        among = sizes[0] if len(sizes) == 1 else sizes.repeat(draws)
        while True:
            picked = order[first + rng.integers(among, size=len(first))]
            yield np.bincount(picked, minlength=len(strata))
    shares = [part / part.sum() for part in np.split(repeats[order], sizes.cumsum()[:-1])]
    while True:
        counts = np.empty(len(strata), dtype=np.int64)
        counts[order] = np.concatenate(list(map(rng.multinomial, draws, shares)))
        yield counts
