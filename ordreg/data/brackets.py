"""Labels that are ranges of a number, such as `0-3`, `$10,000 to $19,999` or `65 or older`."""

import math
import re
from collections.abc import Hashable, Sequence
from itertools import pairwise
from typing import NamedTuple

from ordreg.data.labels import fold

# A point before exactly three digits may mark thousands, so `1.000` is not read as a number.
_NUMBER = r"(-?(?:\d{1,3}(?:,\d{3})+|\d+)(?:\.(?!\d{3}(?!\d))\d+)?k?)"
_UNIT = r"(?: ?(?!(?:to|or|and)\b)([^\W\d]+(?:[ /](?!(?:to|or|and)\b)[^\W\d]+)*))?"
_BELOW = r"(?:<=?|\u2264|under|below|less than|fewer than|younger than|up to|at most|lt)"
_ABOVE = r"(?:>=?|\u2265|over|above|more than|older than|greater than|at least)"
_OR_LESS = r"(?:or|and) (?:less|fewer|under|below|younger|lower)"
_OR_MORE = r"(?:\+|plus|(?:or|and) (?:more|over|above|older|higher|greater|up))"
_FORMS = {
    "below": rf"{_BELOW} ?{_NUMBER}{_UNIT}|{_NUMBER}{_UNIT} {_OR_LESS}{_UNIT}",
    "above": rf"{_ABOVE} ?{_NUMBER}{_UNIT}|{_NUMBER}{_UNIT} ?{_OR_MORE}{_UNIT}",
    "between": rf"{_NUMBER}{_UNIT} ?(?:[-\u2013\u2014]|to) ?(?:< ?|under |less than )?{_NUMBER}"
    rf"{_UNIT}|[(\[]{_NUMBER}, ?{_NUMBER}[)\]]",
    "exactly": rf"{_NUMBER}{_UNIT}",
}
_FREQUENCY = re.compile(r"\b(time|day|a|per)\b|/")
_SIGNS = re.compile(r"[$\u20ac\u00a3\u00a5%]")


class _Bracket(NamedTuple):
    low: float
    high: float
    units: frozenset[str]


def bracket_ranks(labels: Sequence[Hashable]) -> list[int] | None:
    """Each label's place in numeric order, if all are brackets in one unit that do not overlap.

    Single numbers may stand among them, as in `0, 1, 2, 3+`.
    """
    brackets = []
    for label in labels:
        if (bracket := _read(label)) is None:
            return None
        brackets.append(bracket)
    units = frozenset().union(*(bracket.units for bracket in brackets))
    if len(units) > 1 or all(bracket.low == bracket.high for bracket in brackets):
        return None
    # "Never" is 0 times, but after "1-2 years" it may be the longest wait.
    if "never" in map(fold, labels) and not any(map(_FREQUENCY.search, units)):
        return None
    if any(bracket[:2] == (0, 0) for bracket in brackets):  # beside 0, "<5" starts from there
        brackets = [b._replace(low=0) if b.low == -math.inf and b.high > 0 else b for b in brackets]
    ordered = sorted(bracket[:2] for bracket in brackets)
    if any(below[1] > above[0] or below == above for below, above in pairwise(ordered)):
        return None
    place = {ends: i for i, ends in enumerate(ordered)}
    return [place[bracket[:2]] for bracket in brackets]


def _read(label: Hashable) -> _Bracket | None:
    text = _SIGNS.sub("", fold(label)).strip()
    if text in ("none", "never"):
        return _Bracket(0, 0, frozenset())
    if not any(map(str.isdigit, text)):
        return None
    text = re.sub(r"^[(\[]-inf, ?(.+)[)\]]$", r"<\1", text)  # as pd.cut writes open ends
    text = re.sub(r"^[(\[](.+), ?inf[)\]]$", r">\1", text)
    for form, pattern in _FORMS.items():
        if match := re.fullmatch(pattern, text):
            return _from_parts(form, [part for part in match.groups() if part])
    return None


def _from_parts(form: str, parts: list[str]) -> _Bracket | None:
    numbers = [part for part in parts if re.fullmatch(_NUMBER, part)]
    # "1 time a week" and "2-3 times a week" are in one unit.
    units = frozenset(re.sub(r"s\b", "", part) for part in parts if part not in numbers)
    values = [float(number.replace(",", "").replace("k", "e3")) for number in numbers]
    if numbers[-1].endswith("k") and re.fullmatch(r"\d{1,3}", numbers[0]):
        in_thousands = 1000 * values[0] <= values[-1]  # as in 10-20k, but not 500-1k
        values[0] *= 1000 if in_thousands else 1
    low = -math.inf if form == "below" else values[0]
    high = math.inf if form == "above" else values[-1]
    return _Bracket(low, high, units) if low <= high else None
