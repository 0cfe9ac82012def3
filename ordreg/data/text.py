"""Refusals of mistyped text, which responses, predictors, weights and identifiers all share."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ordreg.data.columns import Column
from ordreg.data.labels import fold, is_missing_mark, number_in
from ordreg.errors import DataError, plural
from ordreg.numerics.arrays import Floats

_NUMBER_LIKE = re.compile(
    r"[(<>~'+\-\u2212$\u20ac\u00a3= ]*[.,]?\d[\d.,' \xa0\u202f]*[%$\u20ac\u00a3)\-+]?"
)
_WITH_UNIT = re.compile(r"\d[\d.,]* ?([^\W\d]+\.?)")
# Accents, terminal colours, control characters, markup, quotes and closing punctuation.
_DECORATION = re.compile(
    r"[\u0300-\u036f]|\x1b\[[\d;]*m|[\x00-\x1f\u200b]|</?[a-z]+>|^\*\*|\*\*$|^[\"']|[\"'.,;!]+$"
)


def refuse_spoilt_numbers(column: Column, other_remedy: str = "") -> None:
    """Refuse labels that are mostly numbers, by rows or by distinct values, but not all."""
    labels = [str(label) for label in column.labels]
    numeric = np.array(
        [number_in(x) is not None or bool(_NUMBER_LIKE.fullmatch(x)) for x in labels]
    )
    if len(labels) > 20:  # "34 years": so many are measurements, not the choices of a question
        numeric |= [bool(_WITH_UNIT.fullmatch(label)) for label in labels]
    counts = column.counts()
    if 2 * numeric.sum() > len(labels) or 2 * counts[numeric].sum() > counts.sum():
        raise not_numbers(column, "is mostly numbers", other_remedy)


def not_numbers(column: Column, claim: str, other_remedy: str = "") -> DataError:
    """The error that names the cells which keep a column from being numbers."""
    spoilt = [i for i, label in enumerate(column.labels) if number_in(label) is None]
    return DataError(
        f"Column {column.name!r} {claim}, but holds the text {column.cells(spoilt)}. Correct those "
        "cells, or tell read_csv about them with na_values=, decimal=',' or thousands=. "
        f"{other_remedy}".rstrip()
    )


def refuse_missing_marks(column: Column, other_remedy: str) -> None:
    marks = [i for i, label in enumerate(column.labels) if is_missing_mark(label)]
    if marks:
        raise DataError(
            f"Column {column.name!r} holds {column.cells(marks)}, which looks like a mark for a "
            "missing value. If it is, read the file with na_values= (and skipinitialspace=True if "
            f"spaces follow the commas). {other_remedy}"
        )


def refuse_none_read_as_missing(column: Column, remedy: str) -> None:
    """For a column that should have the label `None` and does not."""
    missing = column.count_missing()
    if missing:
        raise DataError(
            f"{column.name!r} has no level 'None' but is missing in {plural(missing, 'row')}, and "
            "pandas.read_csv reads the word None as missing. Read the file with "
            f"keep_default_na=False, na_values=['', 'NA']. If they are truly missing, {remedy}."
        )


def refuse_case_twins(column: Column) -> None:
    """Refuse text labels that differ only as typing makes them: case, accents, a full stop."""
    groups = defaultdict(list)
    for i, label in enumerate(column.labels):
        groups[_plain(label)].append(i)
    for group in groups.values():
        if len(group) > 1:
            raise DataError(
                f"Column {column.name!r} has labels that differ only in case or form: "
                f"{column.cells(group)}. If they mean the same, unify them, as by .str.lower(); "
                "if they are distinct, make the column a Categorical."
            )


def _plain(label: object) -> str:
    text = _DECORATION.sub("", unicodedata.normalize("NFD", fold(label)))
    return text.strip() or fold(label)


def finite_numbers(column: Column) -> Floats:
    """The values of a column that must be numeric. Missing ones are NaN."""
    if not column.is_numeric:
        text = replace(column, kind="text").without_unused()
        column = text.as_numbers()
        if not column.is_numeric:
            raise not_numbers(column, "must hold numbers")
    refuse_infinite(column)
    return column.values


def refuse_rounded_identifiers(column: Column) -> None:
    """Numbers that stand for groups must be short enough for floats to keep them apart."""
    if not column.is_numeric or max(map(abs, column.extent)) < 2**53:
        return
    if (np.abs(column.values[np.isfinite(column.values)]) >= 2**53).any():
        raise DataError(
            f"{column.name!r} holds identifiers too long for floats, which lose their last digits "
            f"and merge groups. Give them as text: read the file with "
            f"dtype={{{column.name!r}: str}}, and put typed values in quotes."
        )


def refuse_infinite(column: Column) -> None:
    count = 0 if column.is_complete else np.count_nonzero(np.isinf(column.values))
    if count:
        raise DataError(
            f"{column.name!r} is infinite in {plural(count, 'row')}. Correct those values, or set "
            "them to NaN to leave the rows out."
        )
