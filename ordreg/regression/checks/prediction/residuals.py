"""Residuals for an ordinal response."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ordreg.errors import check_choice
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.links import Link
from ordreg.numerics.rows import Rows
from ordreg.regression.effects.predict import require_order
from ordreg.regression.estimate import FittedModel
from ordreg.sampling.resampling import random_generator

KINDS = ("surrogate", "probability", "generalized")


def residuals(estimate: FittedModel, kind: str, seed: Any) -> pd.Series:
    sample = estimate.sample
    values = residuals_of(estimate, kind, sample.rows, sample.response, random_generator(seed))
    return pd.Series(values, sample.index, name=kind, copy=False)


def residuals_of(
    estimate: FittedModel, kind: str, rows: Rows, y: Ints, rng: np.random.Generator
) -> Floats:
    check_choice("kind of residual", kind, KINDS)
    require_order(estimate.description, "A residual")
    # Responses simulated from the same seed would otherwise share their draws with these.
    rng = np.random.default_rng(rng.integers(2**62))
    family, values = estimate.family, np.empty(len(y))
    for part in chunks(len(y), rows.stored_width + family.values_per_row):
        some, levels = rows.take(part), y[part]
        if kind == "generalized":
            values[part] = family.generalized_residuals(estimate.params, some, levels)
            continue
        link, (lower, upper) = family.error_link, family.error_bounds(estimate.params, some, levels)
        if kind == "probability":
            values[part] = link.cdf(lower) - link.sf(upper)
        else:
            values[part] = _draw(link, lower, upper, rng.random(len(levels))) - center(link)
    return values


def center(link: Link) -> float:
    """The mean of the latent error, or its median where it has none."""
    return 0.0 if math.isnan(link.mean) else link.mean


def _draw(link: Link, lower: Floats, upper: Floats, shares: Floats) -> Floats:
    """The error given that it lies between the cuts, drawn in the nearer tail for accuracy."""
    drawn, high = np.empty(len(shares)), lower > 0
    for which, side, sign in (
        (np.flatnonzero(~high), link, 1),
        (np.flatnonzero(high), link.mirror, -1),
    ):
        a, b = (lower[which], upper[which]) if sign > 0 else (-upper[which], -lower[which])
        start = side.cdf(a)
        value = side.ppf(start + shares[which] * (side.cdf(b) - start))
        # Where the tail underflows, all that is left of it lies at the inner cut.
        drawn[which] = sign * np.where(np.isfinite(value), value.clip(a, b), b)
    return drawn
