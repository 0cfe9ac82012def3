"""A column as a predictor: a number, or a factor with its levels in order."""

import re

import numpy as np

from ordreg.data.brackets import bracket_ranks
from ordreg.data.columns import Column
from ordreg.data.labels import fold, number_in
from ordreg.data.scales import is_non_answer
from ordreg.data.text import refuse_case_twins, refuse_spoilt_numbers
from ordreg.errors import DataError, in_formula, listing, warn

_DATE = re.compile(r"\d{1,4}[-/. ](\d{1,2}|[a-z]{3,9})[-/. ]\d{1,4}([ t].*)?|\d{1,2}:\d\d(:\d\d)?")
_MOST_SINGLE_NUMBERS = 12  # in a factor that also has ranges or labelled values


def as_predictor(column: Column) -> Column:
    """A variable that stands in a formula by itself, and is whatever its values make it."""
    return _in_numeric_order(_checked(column))


def as_factor(column: Column) -> Column:
    """A variable that stands only inside `C()`, whose labels are taken as they are."""
    return _in_numeric_order(column.without_unused() if column.kind == "text" else column)


def _checked(column: Column) -> Column:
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


def _in_numeric_order(column: Column) -> Column:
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
