"""A frame without estimates, such as a table of tests, with headings for readers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from numbers import Integral, Real
from typing import Any

import pandas as pd

from ordreg.paper.latent_words import path_name
from ordreg.report.document import Table, cell, frame_table, p_value
from ordreg.report.whole_table import row_notes, with_short_names
from ordreg.report.words import Words

# The columns of ordreg's own tables: each one's heading, and its decimals if they are not as usual.
_COLUMNS: dict[str, tuple[str, int | None]] = {
    "p_value": ("p", None),
    "pvalue": ("p", None),
    "statistic": ("Statistic", None),
    "df_denom": ("Denominator df", None),
    "test": ("Test", None),
    "against": ("Against", None),
    "n_params": ("Parameters", None),
    "llf": ("Log-likelihood", 1),
    "aic": ("AIC", 1),
    "bic": ("BIC", 1),
    "chisq": ("Chi-square", 2),
    "chisq_unscaled": ("Unscaled chi-square", 2),
    "model_df": ("Model df", None),
    "cfi": ("CFI", 3),
    "tli": ("TLI", 3),
    "rmsea": ("RMSEA", 3),
    "rmsea_low": ("RMSEA, low", 3),
    "rmsea_high": ("RMSEA, high", 3),
    "srmr": ("SRMR", 3),
    "delta_cfi": ("Change in CFI", 3),
    "delta_rmsea": ("Change in RMSEA", 3),
    "expected_change": ("Expected change", None),
    "n_items": ("Items", None),
    "ordinal_alpha": ("Ordinal alpha", None),
    "omega": ("Omega", None),
    "categorical_omega": ("Categorical omega", None),
}
_OF_TESTS = ("p_value", "pvalue", "df", "df_denom", "model_df")  # which `digits=` leaves alone


def plain_table(frame: pd.DataFrame, words: Words, digits: int | None) -> tuple[Table, list[str]]:
    """The table and its notes. Columns of empty text are left out, and NaN is left blank."""
    notes, key = row_notes(frame), list[str]()
    frame = pd.DataFrame(frame).drop(columns="note", errors="ignore")
    frame = frame.loc[:, [not all(_is_blank(x) for x in column) for _, column in frame.items()]]
    for depth, name in enumerate(frame.index.names):
        frame = frame.rename(index=partial(_row_label, words, name), level=depth)
    if frame.index.name == "model" and any("~" in label for label in frame.index):  # `compare`
        frame, key = with_short_names(frame)
    formats = {name: own for name in frame.columns if (own := _format(name, digits))}
    laid_out = frame_table(frame, formats=formats)
    names, figures = laid_out.header[: laid_out.labels], laid_out.header[laid_out.labels :]
    laid_out = replace(
        laid_out,
        header=(*map(words.variable, names), *(_heading(words, frame, x) for x in figures)),
        rows=tuple(tuple("" if x == "NaN" else x for x in row) for row in laid_out.rows),
    )
    return laid_out, [*(f"{line}." for line in key), *notes]


def _is_blank(value: object) -> bool:
    return isinstance(value, str) and not value


def _row_label(words: Words, index_name: Any, label: object) -> str:
    """An index holds the levels of a variable, or else models, terms or parameters."""
    if index_name in words.levels:
        return words.level(index_name, label)
    if index_name == "model":  # where `y ~ x` is a formula, and not a factor model's path
        return words.label(str(label))
    return str(path_name(str(label), words) or words.label(str(label)))


def _heading(words: Words, frame: pd.DataFrame, column: str) -> str:
    if frame.columns.name is None and column in _COLUMNS and column not in words.names:
        return _COLUMNS[column][0]
    return words.level(frame.columns.name, column)


def _format(column: Any, digits: int | None) -> Callable[[Any], str] | None:
    if column in _OF_TESTS:
        return p_value if column == "pvalue" else None
    decimals = _COLUMNS.get(column, ("", None))[1] if digits is None else digits
    return None if decimals is None else partial(_fixed, decimals)


def _fixed(decimals: int, value: Any) -> str:
    is_decimal = isinstance(value, Real) and not isinstance(value, Integral) and pd.notna(value)
    return f"{value:z.{decimals}f}" if is_decimal else cell(value)
