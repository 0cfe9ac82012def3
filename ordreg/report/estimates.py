"""Tables of estimates, with the same six columns everywhere."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from ordreg.errors import check_fraction
from ordreg.numerics.arrays import Floats
from ordreg.report.document import Table, degrees, number, p_value

COLUMNS = ("estimate", "std_error", "statistic", "p_value", "conf_low", "conf_high")


def critical_value(alpha: float) -> float:
    """The normal quantile of a two-sided interval with coverage 1 - alpha."""
    check_fraction("alpha", alpha)
    return float(-special.ndtri(alpha / 2))


def t_quantile(alpha: float, df: Floats | float) -> Floats | float:
    """The same for Student's t. Infinite df give the normal's, and NaN gives NaN."""
    z = critical_value(alpha)
    if np.all(np.isinf(df)):
        return z
    distinct, places = np.unique(df, return_inverse=True)  # the quantile is slow to compute
    return np.where(np.isinf(distinct), z, -special.stdtrit(distinct, alpha / 2))[places]


def upper_tail(statistic: Floats, df: Floats | float = math.inf) -> Floats:
    """Of Student's t, or of the normal for infinite df."""
    normal = special.ndtr(-statistic)
    return (
        normal
        if np.all(np.isinf(df))
        else np.where(np.isinf(df), normal, special.stdtr(df, -statistic))
    )


def estimate_table(
    estimate: Floats,
    std_error: Floats,
    index: Any = None,
    alpha: float = 0.05,
    limits: tuple[Floats, Floats] | None = None,
    null: float = 0.0,
    df: Floats | float = math.inf,
) -> pd.DataFrame:
    """Wald tests against `null`, and Wald intervals unless `limits` gives better ones.

    With finite `df` they use Student's t, and the table says so in a column `df`.
    """
    figures = wald_figures(estimate, std_error, alpha, limits, null, df)
    return figures_table(figures, index, df, alpha)


def wald_figures(
    estimate: Floats,
    std_error: Floats,
    alpha: float,
    limits: tuple[Floats, Floats] | None = None,
    null: float = 0.0,
    df: Floats | float = math.inf,
) -> Floats:
    """The six columns of `estimate_table`, as the rows of an array."""
    margin = t_quantile(alpha, df) * std_error
    low, high = limits or (estimate - margin, estimate + margin)
    with np.errstate(divide="ignore", invalid="ignore"):
        t = np.where((std_error > 0) & ~np.isnan(df), (estimate - null) / std_error, np.nan)
    return np.array([estimate, std_error, t, 2 * upper_tail(np.abs(t), df), low, high])


def figures_table(
    figures: Floats, index: Any, df: Floats | float = math.inf, alpha: float | None = None
) -> pd.DataFrame:
    """From the six columns, as the rows of an array."""
    table = pd.DataFrame(figures.T, index=index, columns=list(COLUMNS), copy=False)
    if not np.all(np.isinf(df)):
        table["df"] = np.asarray(df, dtype=float)
    if alpha is not None:
        table.attrs["alpha"] = alpha  # for the heading of its intervals in `ordreg.table`
    return table


def label_columns(table: pd.DataFrame) -> list[Any]:
    """The columns before `estimate`, which say what each row is an estimate of."""
    return list(table.columns[: table.columns.get_loc("estimate")])


def exponentiated(table: pd.DataFrame) -> pd.DataFrame:
    """From a table of logarithms to one of ratios. The tests stay those of the logarithms."""
    with np.errstate(over="ignore"):
        ratios = {name: np.exp(table[name]) for name in ("estimate", "conf_low", "conf_high")}
    return table.assign(**ratios, std_error=table["std_error"] * ratios["estimate"])


def estimate_rows(
    sections: Mapping[str, pd.DataFrame], alpha: float = 0.05, student: bool | None = None
) -> Table:
    """Tables of estimates as one printed table, each under its subheading unless that is empty.

    `student` says whether the tests are t tests, with a column of df; by default, if any has df.
    """
    if student is None:
        student = any("df" in frame for frame in sections.values())
    rows: list[tuple[str, ...]] = []
    for heading, frame in sections.items():
        if heading and len(frame):
            rows.append((heading,))
        dfs = frame["df"] if "df" in frame else [math.inf] * len(frame)
        lines = zip(frame[list(COLUMNS)].itertuples(name=None), dfs, strict=True)
        for (label, value, error, statistic, p, low, high), df in lines:
            test = [f"{statistic:.2f}", *([degrees(df)] if student else []), p_value(p)]
            if math.isnan(statistic):
                test = [""] * len(test)
            rows.append(
                (
                    str(label),
                    *_to_error_precision(error, value, error),
                    *test,
                    *_to_error_precision(error, low, high),
                )
            )
    limits = (f"{50 * alpha:g}%", f"{100 - 50 * alpha:g}%")
    test_header = ("t", "df", "p") if student else ("z", "p")
    return Table(("", "estimate", "std. error", *test_header, *limits), tuple(rows))


def _to_error_precision(error: float, *values: float) -> list[str]:
    """Values to the decimal at which their standard error shows two digits, and three at least."""
    if not 1e-6 <= error < 1e7:
        return [number(value) for value in values]
    decimals = max(3, 1 - math.floor(math.log10(error)))
    return [
        number(v) if math.isnan(v) else f"{round(v, decimals) + 0.0:.{decimals}f}" for v in values
    ]
