"""Tables of estimates, with the same six columns everywhere."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordreg.errors import check_fraction
from ordreg.numerics.arrays import Floats
from ordreg.report.document import Table, number, p_value

COLUMNS = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")


def critical_value(alpha: float) -> float:
    """The normal quantile of a two-sided interval with coverage 1 - alpha."""
    check_fraction("alpha", alpha)
    return float(-special.ndtri(alpha / 2))


def estimate_table(
    estimate: Floats,
    std_error: Floats,
    index: Any = None,
    alpha: float = 0.05,
    limits: tuple[Floats, Floats] | None = None,
    null: float = 0.0,
) -> pd.DataFrame:
    """Wald tests against `null`, and Wald intervals unless `limits` gives better ones."""
    margin = critical_value(alpha) * std_error
    low, high = limits or (estimate - margin, estimate + margin)
    with np.errstate(divide="ignore", invalid="ignore"):
        z = np.where(std_error > 0, (estimate - null) / std_error, np.nan)
    values = np.array([estimate, std_error, z, 2 * special.ndtr(-np.abs(z)), low, high])
    return pd.DataFrame(values.T, index=index, columns=list(COLUMNS), copy=False)


def estimate_rows(sections: Mapping[str, pd.DataFrame], alpha: float = 0.05) -> Table:
    """Tables of estimates as one printed table, each under its subheading unless that is empty."""
    rows: list[tuple[str, ...]] = []
    for heading, frame in sections.items():
        if heading and len(frame):
            rows.append((heading,))
        for label, value, error, z, p, low, high in frame[list(COLUMNS)].itertuples(name=None):
            test = ("", "") if math.isnan(z) else (f"{z:.2f}", p_value(p))
            rows.append(
                (str(label), *_alike(error, value, error), *test, *_alike(error, low, high))
            )
    limits = (f"{50 * alpha:g}%", f"{100 - 50 * alpha:g}%")
    return Table(("", "estimate", "std. error", "z", "p", *limits), tuple(rows))


def _alike(error: float, *values: float) -> list[str]:
    """Values to the decimal at which their standard error shows two digits, and three at least."""
    if not 1e-6 <= error < 1e7:
        return [number(value) for value in values]
    decimals = max(3, 1 - math.floor(math.log10(error)))
    return [
        number(v) if math.isnan(v) else f"{round(v, decimals) + 0.0:.{decimals}f}" for v in values
    ]
