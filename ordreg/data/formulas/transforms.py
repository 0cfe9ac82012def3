"""The functions that a formula may call: formulaic's, and some that users of R expect.

A function with a `_state` argument learns from the fitted rows, and keeps there what it needs
to treat new rows alike.
"""

import functools
import inspect
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from formulaic.transforms import TRANSFORMS

from ordreg.errors import DataError
from ordreg.numerics.arrays import Floats

MAX_COLUMNS = 5_000  # of a design

# The quantile of a restricted cubic spline's lowest knot, by the number of knots (Harrell 2015,
# Regression Modeling Strategies, table 2.3). The other knots are evenly spaced in between.
_OUTER_QUANTILES = {3: 0.1, 4: 0.05, 5: 0.05, 6: 0.05}

# What to write in the place of R's functions that ordreg lacks. {0} is the first argument.
OTHER_SPELLINGS = {
    "offset": "Leave it out of the formula, and pass offset={0!r}, which must be a column.",
    "ordered": "Write C({0}, Poly) for the contrasts that R gives an ordered factor, or C({0}).",
    "relevel": "Write C({0}, Treatment({1})).",
    "ifelse": "Write np.where in its place.",
    "cut": "Write pd.cut in its place, with the cut points in a list.",
    "c": "Write a list, in square brackets.",
    "pmin": "Write np.minimum in its place.",
    "pmax": "Write np.maximum in its place.",
}


def natural_spline(
    x: Any,
    df: int | None = None,
    knots: Sequence[float] | None = None,
    lower_bound: float | None = None,
    upper_bound: float | None = None,
    *,
    _state: dict[str, Any],
) -> dict[str, Floats]:
    """`ns`: cubic B-splines combined so that the curve is straight beyond its outer knots."""
    from scipy.interpolate import BSpline

    x = np.asarray(x, dtype=float)
    if not _state:
        low = x.min() if lower_bound is None else lower_bound
        high = x.max() if upper_bound is None else upper_bound
        if knots is None:
            knots = np.quantile(x[(low <= x) & (x <= high)], np.arange(1, df or 1) / (df or 1))
        _state["knots"] = _distinct_knots([low, *np.sort(np.ravel(knots)), high], "df")
    low, high = ends = _state["knots"][[0, -1]]
    padded = np.concatenate([[low] * 3, _state["knots"], [high] * 3])
    # The first B-spline is left out, since the thresholds are the intercept.
    splines = BSpline(padded, np.eye(len(padded) - 4)[:, 1:], 3)
    without_curvature = np.linalg.qr(splines(ends, 2).T, mode="complete")[0][:, 2:]
    curve, inside = BSpline(padded, splines.c @ without_curvature, 3), x.clip(low, high)
    basis = curve(inside) + (x - inside)[:, None] * curve(ends, 1)[(x > high).astype(int)]
    return {str(j + 1): column for j, column in enumerate(basis.T)}


def restricted_cubic_spline(
    x: Any, knots: int | Sequence[float] = 5, *, _state: dict[str, Any]
) -> dict[str, Floats]:
    """`rcs`: x and its truncated cubes (Harrell 2015, equation 2.25), by knots or their number."""
    x = np.asarray(x, dtype=float)
    if np.size(knots if np.ndim(knots) else range(int(knots))) < 3:  # type: ignore[arg-type]
        raise ValueError("it needs at least three knots.")
    if np.ndim(knots):
        t = _distinct_knots(np.sort(knots), "knots")
    else:
        if not _state:
            _state["knots"] = _default_knots(x, int(knots))  # type: ignore[arg-type]
        t = _state["knots"]

    def cube(knot: float) -> Floats:
        return np.maximum(x - knot, 0) ** 3 / (t[-1] - t[0]) ** 2

    last, before_last = cube(t[-1]) / (t[-1] - t[-2]), cube(t[-2]) / (t[-1] - t[-2])
    bends = [cube(k) - before_last * (t[-1] - k) + last * (t[-2] - k) for k in t[:-2]]
    return {str(j + 1): column for j, column in enumerate([x, *bends])}


def _default_knots(x: Floats, count: int) -> Floats:
    outer = _OUTER_QUANTILES.get(count, 0.025)
    knots = np.quantile(x, np.linspace(outer, 1 - outer, count))
    if 10 < len(x) < 100:  # too few rows would lie beyond the usual outer knots
        knots[[0, -1]] = np.sort(x)[[4, -5]]
    return _distinct_knots(np.sort(knots), "number of knots")


def _distinct_knots(knots: Any, argument: str) -> Floats:
    knots = np.array(knots, dtype=float)
    if not (np.diff(knots) > 0).all():
        raise ValueError(
            f"its knots {knots.round(6).tolist()} are not distinct and within its bounds. Give "
            f"others as knots=[...], or lower the {argument}."
        )
    return knots


def logarithm(x: Any, base: float | None = None) -> Any:
    """`log`, with R's second argument."""
    return np.log(x) if base is None else np.log(x) / np.log(base)


def anchor(x: Any, at: float = 0.0) -> Any:
    """In `scale=`, the value of x at which the latent scale is 1."""
    return x - at if at else x


@dataclass(frozen=True)
class Sum:
    """Contrasts that sum to zero. The level `omit`, by default the last, gets no column."""

    omit: Hashable = None


def check_width(width: int) -> None:
    if width > MAX_COLUMNS:
        raise DataError(
            f"A spline or polynomial of {width:,} columns is past the limit, {MAX_COLUMNS:,}."
        )


def _within_limit(transform: Callable[..., Any]) -> Callable[..., Any]:
    """The transform, refusing a basis that is too wide before it allocates one."""
    signature = inspect.signature(transform)

    @functools.wraps(transform)
    def checked(*args: Any, **options: Any) -> Any:
        given = signature.bind(*args, **options).arguments
        sizes = (given.get(name) for name in ("df", "degree", "knots"))
        for size in (size for size in sizes if size is not None):
            check_width(np.size(size) if np.ndim(size) else size)
        return transform(*args, **options)

    return checked


_BASES = {name: TRANSFORMS[name] for name in ("bs", "cr", "cs", "cc", "poly")}
_BASES |= {"ns": natural_spline, "rcs": restricted_cubic_spline}


def _interval(*bounds: Any, **named: Any) -> None:
    """As the response of a regression it is never called: its two bounds are read one by one."""
    raise DataError(
        "interval(low, high) takes two bounds, in that order. It can only be the whole response of "
        "ordreg.fit, on a frame in memory."
    )


FUNCTIONS: dict[str, Any] = {
    **TRANSFORMS,
    **{name: _within_limit(basis) for name, basis in _BASES.items()},
    "Sum": Sum,
    "anchor": anchor,
    "exp10": lambda x: 10.0**x,  # formulaic's is x ** 10
    "interval": _interval,
    "log": logarithm,
    "sqrt": np.sqrt,
    "pd": pd,
    "TRUE": True,
    "FALSE": False,
}


@functools.lru_cache(maxsize=256)
def keeps_state(function: Callable[..., Any]) -> bool:
    """Whether a function takes `_state`, as formulaic's stateful transforms do."""
    return "_state" in inspect.signature(function).parameters
