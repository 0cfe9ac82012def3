"""Residuals for an ordinal response."""

import math
from typing import Any

import numpy as np
import pandas as pd

from ordreg.errors import check_choice
from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.links import LINKS, Link
from ordreg.regression.effects.predict import require_order
from ordreg.regression.estimate import Estimate
from ordreg.regression.families.base import Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.maximum_likelihood import as_cumulative
from ordreg.sampling.resampling import random_generator

KINDS = ("surrogate", "probability", "generalized")


def residuals(estimate: Estimate, kind: str, seed: Any) -> pd.Series:
    sample = estimate.sample
    values = residuals_of(estimate, kind, sample.rows, sample.y, random_generator(seed))
    return pd.Series(values, sample.index, name=kind, copy=False)


def residuals_of(
    estimate: Estimate, kind: str, rows: Rows, y: Ints, rng: np.random.Generator
) -> Floats:
    check_choice("kind of residual", kind, KINDS)
    require_order(estimate.description, "A residual")
    # Responses simulated from the same seed would otherwise share their draws with these.
    rng = np.random.default_rng(rng.integers(2**62))
    family, values = estimate.family, np.empty(len(y))
    every_level = not isinstance(family, Cumulative) or family.n_w > 0
    for part in chunks(len(y), rows.stored_width + 8 + 4 * family.n_levels * every_level):
        some, levels = rows.take(part), y[part]
        if kind == "generalized":
            model = as_cumulative(estimate, "residuals('generalized')").family
            own = model.observed(estimate.params, some, levels)
            values[part] = (own.lower - own.upper) * model.precision(estimate.params, some)
            continue
        link, (lower, upper) = error_link(estimate), _bounds(estimate, some, levels)
        if kind == "probability":
            values[part] = link.cdf(lower) - link.sf(upper)
        else:
            values[part] = _draw(link, lower, upper, rng.random(len(levels))) - center(link)
    return values


def error_link(estimate: Estimate) -> Link:
    """The distribution of a surrogate residual: the latent error's, or else the normal."""
    return estimate.family.link if isinstance(estimate.family, Cumulative) else LINKS["probit"]


def center(link: Link) -> float:
    """The mean of the latent error, or its median where it has none."""
    return 0.0 if math.isnan(link.mean) else link.mean


def _bounds(estimate: Estimate, rows: Rows, y: Ints) -> tuple[Floats, Floats]:
    """The stretch of the error's scale that stands for each row's level."""
    family, params = estimate.family, estimate.params
    if not isinstance(family, Cumulative):
        below, above = family.cumulative(params, rows), family.exceedance(params, rows)
        normal = error_link(estimate)
        # Far beyond the range of a double's probabilities, a finite cut keeps the draw finite.
        cuts = np.where(below < 0.5, normal.ppf(below), -normal.ppf(above)).clip(-39, 39)
    elif family.n_w:
        cuts = family.sorted_cuts(params, rows)
    else:
        return family.bounds(params, rows, y)
    padded, at = (
        np.pad(cuts, ((0, 0), (1, 1)), constant_values=(-np.inf, np.inf)),
        np.arange(len(y)),
    )
    return padded[at, y], padded[at, y + 1]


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
