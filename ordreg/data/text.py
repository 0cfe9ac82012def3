"""Text that would give a silently wrong answer if it were taken as plain labels."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import replace

import numpy as np

from ordreg.data.brackets import bracket_ranks
from ordreg.data.columns import Column, fold, number_in
from ordreg.data.scales import is_non_answer
from ordreg.errors import DataError, in_formula, listing, plural, warn
from ordreg.numerics.arrays import Floats

_NUMBER_LIKE = re.compile(
    r"[(<>~'+\-\u2212$\u20ac\u00a3= ]*[.,]?\d[\d.,' \xa0\u202f]*[%$\u20ac\u00a3)\-+]?"
)
_WITH_UNIT = re.compile(r"\d[\d.,]* ?([^\W\d]+\.?)")
_DATE = re.compile(r"\d{1,4}[-/. ](\d{1,2}|[a-z]{3,9})[-/. ]\d{1,4}([ t].*)?|\d{1,2}:\d\d(:\d\d)?")
_MISSING = re.compile(r"[-.?_*\u2013\u2014]+|\.[a-z]|n[/.]?a\.?|<na>|nan|null|#(n/a|[\w/]+[!?])")
# Accents, terminal colours, control characters, markup, quotes and closing punctuation.
_DECORATION = re.compile(
    r"[\u0300-\u036f]|\x1b\[[\d;]*m|[\x00-\x1f\u200b]|</?[a-z]+>|^\*\*|\*\*$|^[\"']|[\"'.,;!]+$"
)
_MOST_SINGLE_NUMBERS = 12  # in a factor that also has ranges or labelled values


def checked_predictor(column: Column) -> Column:
    """Numbers held as text become numbers; doubtful text is refused."""
    name = in_formula(column.name)
    if column.kind != "text":
        return _checked_categorical(column) if column.labels else column
    column = column.without_unused().as_numbers()
    if column.is_numeric:
        return column
    keep = f"If it is a factor as it stands, write C({name}) or make it a Categorical."
    answers = [label for label in column.labels if not is_non_answer(label)]
    singles = sum(number_in(label) is not None for label in answers)
    if singles > _MOST_SINGLE_NUMBERS or bracket_ranks(answers) is None:
        refuse_spoilt_numbers(column, keep)
    folded = [fold(label) for label in column.labels]
    if 2 * sum(bool(_DATE.fullmatch(label)) for label in folded) > len(folded):
        raise DataError(
            f"Column {column.name!r} holds dates or times as text, such as "
            f"{listing(column.labels, 3)}. Convert it to a number in the unit that you mean. {keep}"
        )
    refuse_case_twins(column)
    return column


def _checked_categorical(column: Column) -> Column:
    """Refuse a long run of numbers that a file's few value labels made a Categorical."""
    words = [i for i, label in enumerate(column.labels) if isinstance(label, str)]
    if len(column.labels) - len(words) <= max(_MOST_SINGLE_NUMBERS, len(words)):
        return column
    if not words:
        if column.kind == "ordered":
            name = in_formula(column.name)
            warn(
                f"Column {column.name!r} is an ordered Categorical of {len(column.labels)} "
                "numbers, as read_stata makes of a labelled variable, and gets a coefficient for "
                f"each. Convert it with .astype(float) for one slope, or write C({name})."
            )
        return column
    if (numbers := column.numbers_in_file()) is not None:
        return Column(column.name, "number", np.array([*numbers, np.nan])[column.values])
    if not column.counts()[words].any():
        return column.without_unused().without_value_labels()
    raise DataError(
        f"Column {column.name!r} is a Categorical of numbers with the labels "
        f"{column.cells(words)}, and would get a coefficient for each number. If those labels "
        "stand for numbers, read the file with convert_categoricals=False. If it is a factor, "
        f"write C({in_formula(column.name)}). A label that is no answer belongs in missing=."
    )


def in_numeric_order(column: Column) -> Column:
    """A factor of brackets in their numeric order, unless the user has given it another."""
    labels = column.labels
    if column.is_numeric or not all(isinstance(label, str) for label in labels):
        return column
    if column.kind != "text" and list(labels) != sorted(map(str, labels)):
        return column
    answers = [i for i, label in enumerate(labels) if not is_non_answer(label)]
    if not answers or (ranks := bracket_ranks([labels[i] for i in answers])) is None:
        return column
    order = [answers[i] for i in np.argsort(ranks)]
    order += [i for i in range(len(labels)) if i not in answers]
    return column.recode(np.argsort(order), (labels[i] for i in order))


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


def is_missing_mark(label: object) -> bool:
    """Whether a label is one such as `.` or `n/a`, which usually stands for a missing value."""
    return isinstance(label, str) and bool(_MISSING.fullmatch(fold(label)))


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


def refuse_infinite(column: Column) -> None:
    count = 0 if column.is_complete else np.count_nonzero(np.isinf(column.values))
    if count:
        raise DataError(
            f"{column.name!r} is infinite in {plural(count, 'row')}. Correct those values, or set "
            "them to NaN to leave the rows out."
        )
