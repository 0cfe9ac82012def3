"""Words for people: the caller's `labels=`, and formula syntax as a reader would say it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from ordreg.errors import OrdregError

TIMES = " \N{MULTIPLICATION SIGN} "
PER_UNIT = ("dy/dx", "per unit")  # the contrasts of a number, which its name alone stands for
_POWERS = {"2": "\N{SUPERSCRIPT TWO}", "3": "\N{SUPERSCRIPT THREE}"}
RELATIONS = {  # what a level stands for in each kind of prediction
    "prob": "=",
    "cumprob": "\N{LESS-THAN OR EQUAL TO}",
    "exceedance": "\N{GREATER-THAN OR EQUAL TO}",
}
_OWN_COLUMNS = ("item", "term", "contrast", "level")  # of long tables; the others are groups
_NAME = r"`[^`]*`|[^\W\d][\w.]*"
_ARGUMENTS = r"(?:[^()]|\([^()]*\))*"  # with brackets one deep
_AS_FACTOR = re.compile(rf"\b(?:C|factor)\(({_NAME})(?:,{_ARGUMENTS})?\)")
_AS_IS = re.compile(rf"\bI\(({_ARGUMENTS})\)")
# Text in quotes, or a name that is not a function's with the level that may follow it.
_TOKEN = re.compile(rf"""'[^']*'|"[^"]*"|({_NAME})(?![\w.(])(?:\[T\.(.*?\]?)\])?""")


class Name(NamedTuple):
    """What a row is called: `age`, or the entry `Norway` under the heading `country`."""

    heading: str
    entry: str = ""

    def __str__(self) -> str:
        return ": ".join(filter(None, self))


@dataclass(frozen=True)
class Words:
    """What to call variables and their levels. Whatever it has no word for keeps its own name."""

    names: Mapping[str, str] = field(default_factory=dict)
    levels: Mapping[str, Mapping[str, str]] = field(default_factory=dict)  # by variable

    @classmethod
    def of(cls, labels: Any) -> "Words":
        """From `labels=`. A value is text, a dict of a variable's levels, or a pair of the two."""
        if labels is None or labels is True:
            return cls()
        if not isinstance(labels, Mapping):
            raise OrdregError(
                f"labels= takes a dict such as {{'ed': 'Schooling'}}, not {type(labels).__name__}."
            )
        names, levels = {}, {}
        for key, value in labels.items():
            for part in value if isinstance(value, tuple | list) else [value]:
                if isinstance(part, str):
                    names[_key(key)] = part
                elif isinstance(part, Mapping):
                    levels[_key(key)] = {_key(level): str(text) for level, text in part.items()}
                elif part is not None:  # as pyreadstat gives for a column without a label
                    raise OrdregError(
                        f"In labels=, {key!r} takes text, a dict of its levels, or a pair of the "
                        f"two, not {value!r}."
                    )
        return cls(names, levels)

    def variable(self, name: object) -> str:
        return self.names.get(_key(name), str(name))

    def level(self, variable: object, value: object) -> str:
        own = self.levels.get(_key(variable), {})
        return own.get(_key(value), self.names.get(_key(value), value_text(value)))

    def group(self, values: Mapping[Any, object]) -> str:
        """`sex: Women, age: 40`."""
        return ", ".join(f"{self.variable(k)}: {self.level(k, v)}" for k, v in values.items())

    def contrast(self, variable: object, text: str) -> str:
        """A comparison of levels, such as `Women - Men` or `2 / 1`."""
        known = {*self.names, *self.levels.get(_key(variable), {}), "True", "False"}
        # A level may hold " - " itself, so the longest is tried first.
        levels = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
        pattern = rf"(?:^|(?<= [-/] )|(?<=\())({levels})(?=$| [-/] |\))"
        return re.sub(pattern, lambda match: self.level(variable, match[1]), text)

    def expression(self, text: str) -> str:
        """Part of a formula: `log(Income)` for `np.log(inc)`, `country` for `C(country, Sum)`."""
        if text in self.names:
            return self.names[text]
        text = _AS_FACTOR.sub(r"\1", text)
        text = whole[1] if (whole := _AS_IS.fullmatch(text)) else _AS_IS.sub(r"(\1)", text)
        text = re.sub(r"\b(np|pd)\.(?=\w+\()", "", text)
        text = re.sub(r" \*\* ([23])(?![\d.])", lambda match: _POWERS[match[1]], text)
        return _TOKEN.sub(self._token, text)

    def label(self, text: str) -> str:
        """The label of a term or a parameter, where only its text is at hand."""
        if text in self.names:
            return self.names[text]
        factors = re.split(r":(?! )(?![^\[(]*[\])])", text)  # at colons outside brackets
        return TIMES.join(map(self.expression, factors))

    def _token(self, match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        name = match[1].strip("`")
        return self.variable(name) if match[2] is None else self.group({name: match[2]})


@dataclass(frozen=True)
class RowWords:
    """Words for the rows of a long table of effects, predictions or shares.

    Such a row has some of `term`, `contrast`, `item` and `level`, and the values of its groups.
    """

    words: Words
    response: str  # whose levels are in the column `level`; "level" if that is not known

    def heading(self, column: str) -> str:
        """What a column's values are of; nothing where they speak for themselves."""
        name = self.response if column == "level" else column
        return "" if name in _OWN_COLUMNS else self.words.expression(name)

    def value(self, column: str, row: Mapping[str, Any]) -> str:
        value = row[column]
        if column in ("term", "item"):
            return self.words.expression(value) if column == "term" else self.words.variable(value)
        if column == "contrast":
            return "" if value in PER_UNIT else self.words.contrast(row.get("term"), str(value))
        if column == "level":
            return self.words.level(row.get("item", self.response), value)
        if isinstance(value, str):  # a level, or a difference between two
            return self.words.contrast(column, value)
        return self.words.level(column, value)

    def name(self, row: Mapping[str, Any]) -> Name:
        """The contrast or item over the groups. Without one, the last group is the entry."""
        subject = [self.value(key, row) for key in ("item", "term", "contrast") if key in row]
        groups = [
            Name(self.heading(key), self.value(key, row))
            for key in row
            if key == "level" or key not in _OWN_COLUMNS
        ]
        if not groups:
            return Name("".join(subject[:1]), ": ".join(subject[1:]))
        if subject:
            return Name(": ".join(filter(None, subject)), ", ".join(map(str, groups)))
        if len(groups) == 1:
            return groups[0] if groups[0].heading else Name(groups[0].entry)
        return Name(", ".join(map(str, groups[:-1])), str(groups[-1]))

    def text(self, row: Mapping[str, Any]) -> str:
        """All of a row on one line: `sex: Women - Men, age: 40`."""
        subject = {key: row[key] for key in ("item", "term", "contrast") if key in row}
        groups = [Name(self.heading(k), self.value(k, row)) for k in row if k not in subject]
        return ", ".join(filter(None, map(str, [self.name(subject), *groups])))


def value_text(value: object) -> str:
    """A level or a value of a variable, without a needless `.0`."""
    if not isinstance(value, float | np.floating):
        return str(value)
    return f"{value:.0f}" if 1e5 <= abs(float(value)) < 1e15 else f"{value:g}"


def _key(value: object) -> str:
    """The same for 1, 1.0, "1" and True, which files and frames exchange freely."""
    if isinstance(value, float | np.floating) and value.is_integer():
        value = int(value)
    return {"True": "1", "False": "0"}.get(str(value), str(value))
