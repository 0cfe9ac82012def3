"""From a table of estimates for each imputation to one pooled table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from ordreg.core.pooled.complete import CompleteData
from ordreg.core.pooled.rules import combine
from ordreg.core.pooled.scales import Scales
from ordreg.errors import DataError
from ordreg.numerics.arrays import Floats
from ordreg.report.estimates import estimate_table

ADDED = ("df", "missing_information")


def pooled_estimates(
    estimates: Floats,
    errors: Floats,
    df_complete: Floats | float,
    alpha: float,
    scales: str | Sequence[str] = "linear",
    index: Any = None,
) -> pd.DataFrame:
    """The table of estimates, with `df` and `missing_information`, from arrays (m, k).

    Tests and limits are formed on each quantity's scale. The rest is on the natural one.
    """
    scale = Scales.of(scales, estimates, errors)
    found = combine(scale.forward(estimates), (errors * scale.slopes(estimates)) ** 2, df_complete)
    table = estimate_table(found.estimate, found.std_error, index, alpha, df=found.df)
    for name in ("estimate", "conf_low", "conf_high"):
        table[name] = scale.back(table[name].to_numpy())
    table["std_error"] /= scale.slopes(table["estimate"].to_numpy())
    return table.assign(df=found.df, missing_information=found.missing_information)


def pool_tables(
    tables: Sequence[pd.DataFrame],
    complete: CompleteData,
    alpha: float,
    scales: str | Sequence[str] = "linear",
) -> pd.DataFrame:
    """Pool row by row. The index and any columns before `estimate` say what the rows are."""
    labels = _shared_labels(tables)
    figures = [table.iloc[:, labels.shape[1] :] for table in tables]
    df = complete.of_rows(figures)
    estimates, errors = stacked(figures, "estimate"), stacked(figures, "std_error")
    pooled = pooled_estimates(estimates, errors, df, alpha, scales, labels.index)
    untested = (np.isnan(stacked(figures, "statistic")) & (errors > 0)).any(axis=0)
    pooled.loc[untested, ["statistic", "p_value"]] = np.nan
    for place, name in enumerate(labels):
        pooled.insert(place, f"{name} (group)" if name in ADDED else name, labels[name].array)
    return pooled


def stacked(tables: Sequence[pd.DataFrame], column: str) -> Floats:
    """One column of each table, as (m, k)."""
    return np.array([table[column].to_numpy(dtype=float) for table in tables])


def _shared_labels(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    first, *others = (table.iloc[:, : table.columns.get_loc("estimate")] for table in tables)
    for number, other in enumerate(others, start=2):
        if other.equals(first) or (ours := _rows(first)) == (theirs := _rows(other)):
            continue
        odd = min(ours.keys() ^ theirs.keys(), default=None)
        example = f" Only one has the row for {odd}." if odd else ""
        raise DataError(
            f"Fits 1 and {number} give tables with different rows, which cannot be pooled."
            f"{example} Give values to compare in terms= and at=, and use groups in by= that "
            "every imputation has."
        )
    return first


def _rows(labels: pd.DataFrame) -> dict[str, int]:
    """The place of each row, by its labels in words."""
    if not labels.shape[1]:
        return {repr(label): place for place, label in enumerate(labels.index)}
    return {
        ", ".join(f"{name} = {value}" for name, value in zip(labels, row, strict=True)): place
        for place, row in enumerate(labels.astype(object).itertuples(index=False))
    }
