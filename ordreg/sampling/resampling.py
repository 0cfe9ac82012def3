"""Bootstrap resamples that follow the sampling design, as weights for the rows."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from ordreg.errors import OrdregError
from ordreg.numerics.arrays import Floats, Ints
from ordreg.regression.families.base import Rows
from ordreg.regression.solving.coordinates import Coordinates
from ordreg.regression.solving.likelihood import Problem
from ordreg.regression.solving.solve import solve
from ordreg.sampling.sandwich import Weighting


def random_generator(seed: Any) -> np.random.Generator:
    """NumPy's generator for a caller's `seed=`."""
    try:
        return np.random.default_rng(seed)
    except (TypeError, ValueError) as error:
        raise OrdregError(
            f"seed must be a whole number from 0, a NumPy Generator or None, not {seed!r}."
        ) from error


def resampled_weights(weighting: Weighting, rng: np.random.Generator) -> Iterator[Floats]:
    """Endless resamples of the independent units, drawn within strata.

    A plain resample of G units understates the variance by (G - 1) / G, which is a half for the
    two clusters a stratum of many surveys. So with strata, G - 1 are drawn and weighted up.
    """
    strata, repeats = weighting.units()
    sizes = np.bincount(strata, repeats).astype(np.int64)
    draws = sizes - (weighting.strata is not None)
    each = weighting.sampling if weighting.cluster is None else weighting.weights
    factor = (sizes / draws)[strata]
    for counts in _counts(strata, repeats, draws, rng):
        weights = counts * factor
        if weighting.cluster is not None:
            weights = weights[weighting.cluster]
        yield weights if each is None else weights * each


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


def refit_rows(
    coordinates: Coordinates,
    start: Floats,
    rows: Rows,
    y: Ints,
    weights: Floats,
    kind: type[Problem] = Problem,
) -> Floats:
    """The natural parameters at the maximum under new weights, climbing from the point `start`.

    With flexible thresholds and no non-parallel terms, a level may be left without rows. At the
    maximum its two thresholds then meet, or its one is infinite.
    """
    kept = np.flatnonzero(weights > 0)
    rows, y, weights = rows.take(kept), y[kept], weights[kept]
    present = np.bincount(y, minlength=coordinates.model.n_levels) > 0
    if present.all():
        return solve(kind.of(coordinates, rows, y, weights), start).params
    m, rank = coordinates.layout.tau.start, present.cumsum()
    smaller = replace(coordinates, model=replace(coordinates.model, n_levels=int(rank[-1])))
    start = np.append(start[:m], start[m + np.flatnonzero(present)[:-1]])
    params = solve(kind.of(smaller, rows, rank[y] - 1, weights), start).params
    return np.append(params[:m], np.concatenate([[-np.inf], params[m:], [np.inf]])[rank[:-1]])
