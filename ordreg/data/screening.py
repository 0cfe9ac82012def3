"""Find the values that may stand for missing ones, in all of a model's columns at once.

They are refused in one error, so that one pasted `missing=` settles the whole file.
"""

import re
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from ordreg.data.codes import Ends, is_usual_code
from ordreg.data.columns import Column
from ordreg.data.labels import clean_label, fold, is_missing_mark, number_in
from ordreg.data.missing import Missing
from ordreg.data.response import positions_among_levels
from ordreg.data.scales import (
    belongs_with,
    code_of,
    is_no_answer,
    is_non_answer,
    scale_ranks,
    with_midpoint,
)
from ordreg.errors import DataError, as_list, listing, plural
from ordreg.numerics.arrays import Floats, sum_at

_MOST_LISTED = 12
# The rows that Qualtrics and SurveyMonkey put between the header and the data.
_HEADER_CELL = re.compile(r'\{"ImportId".*|Response|Open-Ended Response')


class Suspects(NamedTuple):
    """The values of one column that may stand for missing ones."""

    name: str
    values: list[Hashable]
    reason: str = ""


def refuse_suspects(found: Sequence[Suspects], missing: Missing, names: Iterable[str]) -> None:
    """Raise one error for all of them, but for those that the user has called real.

    `names` are all the columns that are read.
    """
    found = [one for one in found if one.values and not missing.all_real(one.name)]
    if not found:
        return
    reasons = [suspects.reason for suspects in found[:_MOST_LISTED]]
    if len(found) > _MOST_LISTED:
        reasons.append(f"So do {len(found) - _MOST_LISTED:,} more columns.")
    paste = missing.call_with({suspects.name: suspects.values for suspects in found}, names)
    raise DataError(
        "\n".join(reasons) + f"\nTo treat these values as missing, pass:\n\n    {paste}\n\n"
        "For a column whose values are all real, make its list empty."
    )


def in_numbers(column: Column, counts: Floats | None) -> Suspects:
    """Codes such as 999. `counts` are the rows' frequency weights."""
    if column.kind == "boolean" or not any(map(is_usual_code, column.extent)):
        return Suspects(column.name, [])
    return _coded(column, column.ends(counts).codes())


def in_new_numbers(column: Column, low: float, high: float) -> Suspects:
    """Codes in new data, for a variable that ran from `low` to `high` in the fitted rows."""
    if all(low <= value <= high or not is_usual_code(value) for value in column.extent):
        return Suspects(column.name, [])
    ends = column.ends(None)
    # Beyond a short scale 9 is a code, unless it is the one value of a scenario.
    short_scale = low.is_integer() and high.is_integer() and high - low < 9 and len(ends.values) > 1
    ends += Ends.of(np.arange(low, high + 1) if short_scale else np.linspace(low, high, 9))
    return _coded(column, [code for code in ends.codes() if not low <= code <= high])


def _coded(column: Column, codes: list[float]) -> Suspects:
    values = [clean_label(round(code, 4)) if abs(code) < 1e15 else code for code in codes]
    cells = ", ".join(
        f"{value} ({plural(column.count_of(code), 'row')})"
        for value, code in zip(values, codes, strict=True)
    )
    return Suspects(column.name, values, _reason(column.name, cells))


def _reason(name: str, cells: str) -> str:
    return f"In {name!r}, {cells} looks like a code for missing."


def in_predictor(column: Column, counts: Floats | None) -> Suspects:
    """A factor's `Refused` can be a real group. Among numbers it cannot, and neither can `.`."""
    column = column.as_numbers()
    if column.is_numeric:
        return in_numbers(column, counts)
    if not any(map(_may_be_missing, column.labels)):
        return Suspects(column.name, [])
    words = [i for i, label in enumerate(column.labels) if number_in(label) is None]
    used = column.counts() > 0
    marks = [i for i in words if used[i] and is_missing_mark(column.labels[i])]
    non_answers = [i for i in words if used[i] and is_non_answer(column.labels[i])]
    n_numbers = len(column.labels) - len(words)
    declared = column.kind != "text" and all(isinstance(x, str) for x in column.labels)
    if words and n_numbers > max(1, len(words)) and not declared:
        odd = sorted({*marks, *non_answers})
        reason = f"Column {column.name!r} is mostly numbers, but holds {column.cells(odd)}."
        if odd:
            odd = sorted({*odd, *coded_labels(column, counts)})
    else:
        odd = marks if column.kind == "text" else []
        reason = (
            f"Column {column.name!r} holds {column.cells(odd)}, which looks like a mark for a "
            "missing value."
        )
    return Suspects(column.name, [column.labels[i] for i in odd], reason)


def _may_be_missing(label: Hashable) -> bool:
    return is_non_answer(label) or is_missing_mark(label)


def in_response(
    column: Column, counts: Floats | None, levels: Sequence[Any] | None = None, ordered: bool = True
) -> Suspects:
    """Whatever `levels` lists is a level. Without `ordered`, `Don't know` can be one too."""
    if levels is None and column.as_numbers().is_numeric:
        return in_numbers(column.as_numbers(), counts)
    column = column.labelled()
    labels, used = column.labels, np.flatnonzero(column.counts())
    if levels is not None:
        strays = used[np.array(positions_among_levels(labels, levels), dtype=int)[used] < 0]
        odd = {i for i in strays if _may_be_missing(labels[i])}
        odd |= {*coded_labels(column, counts)}.intersection(strays)
    elif not ordered and column.kind != "ordered":
        return in_predictor(column, counts)
    else:
        odd = {*coded_labels(column, counts), *_off_the_scale(column, used.tolist())}
    if not odd:
        return Suspects(column.name, [])
    shown = sorted(odd)
    reason = _reason(column.name, column.cells(shown))
    if levels is None and (order := with_midpoint([labels[i] for i in used])):
        reason += f" If it is the midpoint of the scale, pass levels={as_list(order)}."
    return Suspects(column.name, [labels[i] for i in shown], reason)


def _off_the_scale(column: Column, used: list[int]) -> list[int]:
    """Non-answers, but for one such as `Not sure` that is declared to lie within the scale."""
    labels = column.labels
    odd = [i for i in used if _may_be_missing(labels[i])]
    answers = sorted(set(used) - set(odd))
    odd = [i for i in odd if not belongs_with(labels[i], [labels[j] for j in answers])]
    if not odd or not answers:
        return []
    place: list[Any] = list(range(len(labels)))
    if column.kind != "ordered":
        place = [column.file_codes.get(label, code_of(label)) for label in labels]
    if None in (places := [place[i] for i in answers]):
        return odd
    return [
        i
        for i in odd
        if is_no_answer(labels[i]) or place[i] is None or not min(places) < place[i] < max(places)
    ]


def coded_labels(column: Column, counts: Floats | None) -> list[int]:
    """The positions of labels such as 99 and `99. Other`, whose numbers look like codes."""
    codes = np.array(
        [column.file_codes.get(label, code_of(label)) for label in column.labels], dtype=float
    )
    known = codes[np.isfinite(codes)]
    if not known.size or not (is_usual_code(known.min()) or is_usual_code(known.max())):
        return []
    totals = column.counts().astype(float)
    if counts is not None:
        totals = sum_at(column.values + 1, np.nan_to_num(counts), len(codes) + 1)[1:]
    return np.flatnonzero(np.isin(codes, Ends.of(codes, totals).codes())).tolist()


def refuse_header_rows(columns: Mapping[str, Column]) -> None:
    """Refuse a survey tool's export whose rows of question texts were read as data."""
    n_rows = 0
    while n_rows < 3 and _may_be_header(list(columns.values()), n_rows):
        n_rows += 1
    for column in columns.values() if n_rows else ():
        head = [column.labels[code] for code in column.values[:n_rows] if code >= 0]
        if head and _is_header(head, column.take(slice(n_rows, None)), len(columns) > 1):
            raise DataError(
                f"The data begin with {plural(n_rows, 'row')} of headings, such as "
                f"{listing(text[:60] for text in map(str, head))} in {column.name!r}. Read the "
                f"file with:\n\n    skiprows={list(range(1, n_rows + 1))}"
            )


def _may_be_header(columns: list[Column], row: int) -> bool:
    """Whether each cell of a row is empty, or holds text that its column has nowhere else."""
    if any(len(column) < row + 5 for column in columns):
        return False
    if any(column.is_numeric and not np.isnan(column.values[row]) for column in columns):
        return False
    filled = [column for column in columns if column.values[row] >= 0]
    return bool(filled) and all(
        number_in(column.labels[column.values[row]]) is None
        and column.counts()[column.values[row]] == 1
        for column in filled
    )


def _is_header(head: list[Hashable], rest: Column, several_columns: bool) -> bool:
    if any(_HEADER_CELL.fullmatch(str(text)) for text in head):
        return True
    rest = replace(rest, kind="text").without_unused()
    if not several_columns or any(map(_may_be_missing, head)):
        return False
    if rest.as_numbers().is_numeric:
        return True
    ranks = scale_ranks([*head, *rest.labels]) or [0]
    return ranks[0] is None and len(fold(head[0])) > 25
