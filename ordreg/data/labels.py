"""Single labels: how they are cleaned, compared and read as numbers."""

import math
import re
import unicodedata
from collections.abc import Hashable, Iterable, Sequence
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np

_NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", re.IGNORECASE | re.ASCII)
_SIGNED = re.compile(r"([<>]=?|=[<>]?|[\u2264\u2265]|) ?([-+\d.,e]*\d\.?)")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_NONDETECT = re.compile(
    r"(< ?|below |b)(l?lo[dq]|lq|m?[dqr]l)|n[./]?d\.?|(not |non-? ?|un)detect(ed|able)?"
)
_MISSING = re.compile(r"[-.?_*\u2013\u2014]+|\.[a-z]|n[/.]?a\.?|<na>|nan|null|#(n/a|[\w/]+[!?])")
_SIGNS = {"\u2264": "<=", "=<": "<=", "\u2265": ">=", "=>": ">=", "=": ""}


def number_in(label: object) -> float | None:
    """The number that a label is, or plainly spells."""
    if isinstance(label, str):
        return float(label) if _NUMBER.fullmatch(label) else None
    return float(label) if isinstance(label, Real | Decimal | np.bool_) else None


def readings_in(labels: Sequence[Hashable]) -> dict[Hashable, tuple[str, float]]:
    """The sign and the number of each label such as `<30` or `>= 1,000`. That of `45` is empty.

    Commas mark thousands if all of them can, and else decimals if no label has a point.
    """
    parts = {x: match.groups() for x in labels if (match := _SIGNED.fullmatch(fold(x)))}
    numerals, comma = [numeral for _, numeral in parts.values()], ","
    if all(_THOUSANDS.fullmatch(numeral) for numeral in numerals if "," in numeral):
        comma = ""
    elif not any("." in numeral for numeral in numerals):
        comma = "."
    return {
        label: (_SIGNS.get(sign, sign), number)
        for label, (sign, numeral) in parts.items()
        if (number := number_in(numeral.replace(",", comma))) is not None
    }


def is_nondetect(label: object) -> bool:
    """Whether a label such as `ND` or `<LOD` puts a value below a limit that it does not give."""
    return bool(_NONDETECT.fullmatch(fold(label)))


def clean_label(label: Any) -> Hashable | None:
    """Text without surrounding space (None if nothing is left); whole numbers as int."""
    if isinstance(label, str):
        return unicodedata.normalize("NFC", label).strip().strip("\ufeff\u200b").strip() or None
    if isinstance(label, np.number | np.bool_):
        label = label.item()
    if isinstance(label, float):
        return None if math.isnan(label) else int(label) if label.is_integer() else label
    return label


def fold(label: object) -> str:
    """A label without differences of case, spacing and letter width."""
    return " ".join(unicodedata.normalize("NFKC", str(label)).split()).casefold()


def is_missing_mark(label: object) -> bool:
    """Whether a label is one such as `.` or `n/a`, which usually stands for a missing value."""
    return isinstance(label, str) and bool(_MISSING.fullmatch(fold(label)))


def positions_in(
    known: Sequence[Hashable], labels: Iterable[Hashable], *, exact: bool = False
) -> list[int]:
    """Where each label stands among the known ones, or -1. Unless `exact`, 3 matches "3"."""
    position = {label: i for i, label in enumerate(known)}
    found = [position.get(label, -1) for label in labels]
    if exact or -1 not in found:
        return found
    by_value = {number_in(label): i for i, label in enumerate(known)} | {None: -1}
    by_single = {_single(value): i for value, i in by_value.items()}

    def find(value: float | None) -> int:
        return by_value.get(value, by_single.get(value, by_value.get(_single(value), -1)))

    return [i if i >= 0 else find(number_in(x)) for i, x in zip(found, labels, strict=True)]


def _single(value: float | None) -> float | None:
    """A fraction as a float32 column holds it: 0.1 is 0.10000000149 there."""
    fraction = value is not None and abs(value) < 2**16 and not value.is_integer()
    return float(np.float32(value)) if fraction else value


def as_spelt(labels: list[Any]) -> list[Any]:
    """Join 7 to "7" or "007": read_csv types each chunk of a long file on its own."""
    if all(isinstance(label, str | None) for label in labels):
        return labels

    def value(label: Any) -> Hashable:
        return Decimal(str(label)) if _NUMBER.fullmatch(str(label)) else str(label)

    spelt = {value(label): label for label in labels if isinstance(label, str)}
    if not spelt:
        return labels
    return [x if isinstance(x, str | None) else spelt.get(value(x), x) for x in labels]


def natural_order(label: Hashable) -> tuple[bool, float, str]:
    """A key that sorts numbers by value, and after them text by the alphabet."""
    value = number_in(label)
    return value is None, value or 0.0, str(label)
