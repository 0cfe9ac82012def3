"""A column as an ordered response. The order is never guessed from the alphabet."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.labels import clean_label, fold, is_nondetect, number_in, positions_in, readings_in
from ordreg.data.scales import (
    has_one_direction,
    is_non_answer,
    lacks_none,
    scale_ranks,
    with_midpoint,
)
from ordreg.data.text import (
    refuse_case_twins,
    refuse_infinite,
    refuse_none_read_as_missing,
    refuse_spoilt_numbers,
)
from ordreg.errors import DataError, as_list, listing, warn

_MOST_PASTED = 200  # labels in a line for the user to paste


def ordered_response(column: Column, levels: Sequence[Any] | None = None) -> Column:
    """Codes into levels from low to high. Levels without rows are kept, and missing rows too.

    In `levels`, a tuple merges its members into one level.
    """
    if column.is_numeric:
        refuse_infinite(column)
    if levels is not None:
        return _with_levels(column.labelled(), levels)
    if column.kind == "ordered":
        _check_declared_order(column)
        return column
    column = replace(column, kind="text").without_unused() if column.labels else column
    column = column.as_numbers().labelled()
    if column.kind == "ordered":
        _refuse_total_row(column)
        return column
    return _in_known_order(column) if len(column.labels) > 1 else column


def nominal_response(column: Column, levels: Sequence[Any] | None = None) -> Column:
    """The same for a model that needs no order; a known order is still used for display."""
    if levels is None and column.kind == "ordered":
        # The model is right in any order, but its means and ranks would not be.
        return column if _alphabet_is_right(column.labels) else replace(column, kind="categorical")
    if levels is not None or column.as_numbers().is_numeric:
        return ordered_response(column, levels)
    ranks = scale_ranks(column.labels)
    if ranks is not None and None not in ranks:
        return ordered_response(column)
    if column.kind == "text":
        refuse_spoilt_numbers(column, "If it is a level, make the column a Categorical.")
        refuse_case_twins(column)
    # The first level is the baseline, which should not be a group such as "Don't know".
    order = np.argsort([is_non_answer(label) for label in column.labels], kind="stable")
    return column.recode(np.argsort(order), (column.labels[i] for i in order))


def _merged_groups(levels: Sequence[Any]) -> list[list[Hashable]]:
    """The labels that make up each level of `levels=`."""
    if not pd.api.types.is_list_like(levels, allow_sets=False) or isinstance(levels, dict):
        raise DataError(f"levels= must be a list from lowest to highest, not {levels!r}.")
    groups = [
        [clean_label(x) for x in (level if isinstance(level, tuple | list) else [level])]
        for level in levels
    ]
    members = [member for group in groups for member in group]
    if not all(groups) or not all(isinstance(x, Hashable) and pd.notna(x) for x in members):
        raise DataError("Each entry of levels= must be a label, or a tuple of labels to merge.")
    if len(set(members)) < len(members):
        twice = dict.fromkeys(x for x in members if members.count(x) > 1)
        raise DataError(f"levels= names {listing(twice)} more than once.")
    return groups


def positions_among_levels(labels: Sequence[Hashable], levels: Sequence[Any]) -> list[int]:
    """Where each label stands among all the labels that `levels=` names, in any case; or -1."""
    members = [member for group in _merged_groups(levels) for member in group]
    found = positions_in(members, labels)
    folded = {fold(member): i for i, member in enumerate(members)}
    if len(folded) < len(members):
        return found
    return [i if i >= 0 else folded.get(fold(x), -1) for i, x in zip(found, labels, strict=True)]


def _with_levels(column: Column, levels: Sequence[Any]) -> Column:
    groups, found = _merged_groups(levels), positions_among_levels(column.labels, levels)
    members, counts = [member for group in groups for member in group], column.counts()
    strays = [i for i, position in enumerate(found) if position < 0 and counts[i]]
    if strays:
        raise DataError(
            f"{column.name!r} holds {column.cells(strays)}, which levels= lacks. Add each to "
            "levels= in its place, or name it in missing= if it is no answer."
        )
    if "None" in members and members.index("None") not in found:
        refuse_none_read_as_missing(column, "leave 'None' out of levels=")
    owner = [i for i, group in enumerate(groups) for _ in group] + [-1]
    labels = [group[0] if len(group) == 1 else "+".join(map(str, group)) for group in groups]
    if len(set(labels)) < len(labels):
        twin = max(labels, key=labels.count)
        raise DataError(f"Merging makes a second level called {twin!r}. Rename the first.")
    return replace(column.recode([owner[i] for i in found], labels), kind="ordered")


def _in_known_order(column: Column) -> Column:
    """Text in the order of the codes that its file gave it, or else of a standard scale."""
    ranks: Sequence[float | None] | None = column.numbers_in_file() or scale_ranks(column.labels)
    if ranks is None or None in ranks:
        raise _unknown_order(column, ranks)
    steps = sorted({rank for rank in ranks if rank is not None})
    # Of several spellings of a step, the commonest becomes its label.
    spelling = {ranks[i]: column.labels[i] for i in np.argsort(column.counts(), kind="stable")}
    labels = [spelling[step] for step in steps]
    if lacks_none(labels):
        refuse_none_read_as_missing(column, f"pass levels={as_list(labels)}")
    position: dict[float | None, int] = {step: i for i, step in enumerate(steps)}
    return replace(column.recode([position[rank] for rank in ranks], labels), kind="ordered")


def _unknown_order(column: Column, ranks: Sequence[float | None] | None) -> DataError:
    words = [label for label in column.labels if number_in(label) is None]
    _refuse_laboratory_values(column)
    labelled_ends = len(words) <= 3 and not any(re.search(r"\d", str(word)) for word in words)
    if len(column.labels) > _MOST_PASTED or (ranks is None and not labelled_ends):
        refuse_spoilt_numbers(column, "If they are labels, give their order with levels=.")
    if ranks is None:
        problem = (
            f"The order of the levels of {column.name!r} is not known, and the alphabet is no guide"
        )
    else:
        strays = column.cells(i for i, rank in enumerate(ranks) if rank is None)
        problem = f"{column.name!r} holds {strays}, whose place on its scale is not known"
    return DataError(
        f"{problem}. Put these labels in order, lowest first, and pass them. (One that is no "
        f"answer belongs in missing= instead.)\n\n    {_levels_line(column.labels)}"
    )


def _refuse_laboratory_values(column: Column) -> None:
    """Numbers mixed with limits, where those cannot be read as censored."""
    name, labels, readings = column.name, column.labels, readings_in(column.labels)
    limits = [label for label, (sign, _) in readings.items() if sign]
    measured = [(number, label) for label, (sign, number) in readings.items() if not sign]
    strays = [i for i, label in enumerate(labels) if label not in readings]
    if len(measured) < len(strays):
        return
    if nondetects := [i for i in strays if is_nondetect(labels[i])]:
        _, lowest = min(measured, key=lambda pair: (pair[0] <= 0, pair[0]))
        below = {labels[i]: f"<{lowest}" for i in nondetects}
        raise DataError(
            f"{name!r} holds {column.cells(nondetects)}. If that means below the limit of "
            "detection, leaving those rows out would bias the fit, so write the limit in its "
            "place. Where all rows share one limit, the lowest value measured serves as well:"
            f"\n\n    data[{name!r}] = data[{name!r}].astype(object).replace({below})\n\n"
            "If it means that nothing was measured, name it in missing=."
        )
    if limits and strays:
        raise DataError(
            f"{name!r} holds numbers and limits such as {limits[0]!r}, but also "
            f"{column.cells(strays)}. Write each of those as a number or a limit, or name it in "
            "missing= if nothing was measured. Ranges need two columns, as in interval(low, high). "
            "If all are a question's answers, give their order with levels=."
        )
    if limits:
        raise DataError(
            f"{name!r} holds numbers and the limits {listing(limits)}, which overlap them or "
            "each other, so its values have no one order. Only ordreg.fit, on a frame in memory, "
            "reads them as censored."
        )


def _levels_line(labels: Sequence[Hashable], is_declared: bool = False) -> str:
    """`levels=[...]` with every label, in as much of an order as is known."""
    if len(labels) > _MOST_PASTED:
        return f"levels=[{listing(labels)}]"
    if order := with_midpoint(labels):
        return f"levels={as_list(order)}"
    ranks = scale_ranks(labels) or [None] * len(labels)
    known = sorted((i for i, rank in enumerate(ranks) if rank is not None), key=ranks.__getitem__)  # type: ignore[arg-type]
    strays = [label for label, rank in zip(labels, ranks, strict=True) if rank is None]
    ordered = [labels[i] for i in known]
    if len(strays) == 2 and ordered and all(number_in(label) is not None for label in ordered):
        # Two words beside a run of numbers are its labelled ends.
        low, high = scale_ranks(strays) or (0, 1)
        first, last = strays if (low or 0) < (high or 0) else strays[::-1]
        return f"levels={as_list([first, *ordered, last])}"
    if is_declared and known == sorted(known):  # nothing speaks against the order as it is
        return f"levels={as_list(labels)}"
    return f"levels={as_list([*ordered, *strays])}"


def _check_declared_order(column: Column) -> None:
    """`pd.Categorical(text, ordered=True)` declares the alphabet's order, which is seldom meant."""
    labels = column.labels
    if _alphabet_is_right(labels):
        return
    shown = " < ".join(map(str, labels[:12]))
    line = f"\n\n    {_levels_line(labels, is_declared=True)}"
    # "Better < Same < Worse" is alphabetical too, and is as good an order as its reverse.
    may_be_meant = not _contradicts_meaning(labels[::-1]) and not has_one_direction(labels)
    if _contradicts_meaning(labels) and not may_be_meant:
        raise DataError(
            f"{column.name!r} is ordered alphabetically ({shown}), against the meaning of its "
            f"labels. Settle the order, lowest first, by passing:{line}"
        )
    doubt = (
        f"{column.name!r} is ordered alphabetically ({shown}), as pandas orders text unless told "
        f"otherwise. Correct or confirm the order, lowest first, by passing:{line}"
    )
    # Three labels are in alphabetical order by chance one time in six, and four one in 24.
    if len(labels) > 3:
        raise DataError(doubt)
    warn(doubt)


def _alphabet_is_right(labels: Sequence[Hashable]) -> bool:
    """False if the labels are in alphabetical order, and nothing shows that to be their own."""
    text = [label for label in labels if isinstance(label, str)]
    if not 0 < len(text) == len(labels) or text not in (sorted(text), sorted(text, key=fold)):
        return True
    if _contradicts_meaning(text):
        return False
    on_a_scale = None not in (scale_ranks(text) or [None])
    return len(text) < 3 or on_a_scale or _numbering(text) is not None


def _contradicts_meaning(labels: Sequence[Hashable]) -> bool:
    ranks = [rank for rank in scale_ranks(labels) or _numbering(labels) or () if rank is not None]
    return ranks != sorted(ranks)


def _numbering(labels: Sequence[Hashable]) -> list[Any] | None:
    """Keys that sort labels which are numbered or lettered, as `grade 2`, `B` or `III` are."""
    words = [re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+|[+-]$", fold(label)) for label in labels]
    while all(len(own) > 1 and own[0] == words[0][0] for own in words):
        words = [own[1:] for own in words]
    if not all(words) or any(own[-1] in "+-" and own[0].isalpha() for own in words):  # A, A+, A-
        return None
    firsts = [own[0] for own in words]
    roman = ["0", "i", "ii", "iii", "iv", "v", "vi", "vii", "viii", "ix", "x", "xi", "xii"]
    numerals = [re.sub("(?<=[ivx])[abc]$", "", first) for first in firsts]
    if all(numeral in roman for numeral in numerals):
        return [roman.index(numeral) for numeral in numerals]
    if all(len(first) == 1 and first.isalpha() for first in firsts):
        return firsts
    numbers = [number_in(first) for first in firsts]
    units = {tuple(word.rstrip("s") for word in own[1:] if word.isalpha()) for own in words}
    # "1 month" before "2 weeks" is no numbering, but "1 mild" before "2 severe" is.
    counted = None not in numbers and set(np.diff(sorted(numbers))) == {1}  # type: ignore[type-var]
    return numbers if None not in numbers and (len(units) == 1 or counted) else None


def _refuse_total_row(column: Column) -> None:
    if len(column.labels) < 3 or not isinstance(top := column.labels[-1], Real):
        return
    others, counts = np.array(column.labels[:-1]), column.counts()
    # The largest of a few small counts is often their sum by chance.
    if counts[-1] > 1 or counts.sum() < 20 or counts[:-1] @ (others != 0) < 10:
        return
    if float(top) > 3 * np.abs(others).max() and np.isclose(
        others @ counts[:-1], float(top), atol=0
    ):
        raise DataError(
            f"One row of {column.name!r} holds {top}, the sum of all the others: the data seem to "
            "include a row of totals. Remove it, or confirm the levels with levels=."
        )
