"""Words for people: the caller's `labels=`, and formula syntax as a reader would say it."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.errors import OrdregError
from ordreg.report.estimates import label_columns

TIMES = " \N{MULTIPLICATION SIGN} "
PER_UNIT = ("dy/dx", "per unit")  # the contrasts of a number, which its name alone stands for
_POWERS = {"2": "\N{SUPERSCRIPT TWO}", "3": "\N{SUPERSCRIPT THREE}"}
RELATIONS = {  # what a level stands for in each kind of prediction
    "prob": "=",
    "cumprob": "\N{LESS-THAN OR EQUAL TO}",
    "exceedance": "\N{GREATER-THAN OR EQUAL TO}",
}
_NAME = r"`[^`]*`|[^\W\d][\w.]*"
_ARGUMENTS = r"(?:[^()]|\([^()]*\))*"  # with brackets one deep
_AS_FACTOR = re.compile(rf"\b(?:C|factor)\(({_NAME})(?:,{_ARGUMENTS})?\)")
_PROSE = re.compile(r"[^`(\[]*\w \w[^`\[]*")  # words in a row, which no formula has
_CALL = re.compile(r"[\w.]+\(.*\)")
_AS_IS = re.compile(rf"\b[CI]\(({_ARGUMENTS})\)")
_RESCALED = re.compile(r"(?<![\w.])(center|scale)\(((?:[^(),]|\([^()]*\))*)\)")  # without options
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
    variables: frozenset[str] = frozenset()  # names that are known not to be meant as levels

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

    def knowing(self, variables: Iterable[object]) -> "Words":
        """So that the words for a variable called `low` do not go to a level called `low`."""
        return replace(self, variables=self.variables | frozenset(map(_key, variables)))

    def variable(self, name: object) -> str:
        return self.names.get(_key(name), str(name))

    def level(self, variable: object, value: object) -> str:
        key, own = _key(value), self.levels.get(_key(variable), {})
        if key in own:
            return own[key]
        is_variable = key in self.variables or key in self.levels or key == _key(variable)
        return value_text(value) if is_variable else self.names.get(key, value_text(value))

    def group(self, values: Mapping[Any, object]) -> str:
        """`sex: Women, age: 40`."""
        return ", ".join(f"{self.variable(k)}: {self.level(k, v)}" for k, v in values.items())

    def contrast(self, variable: object, text: str) -> str:
        """A comparison of levels, such as `Women - Men` or `2 / 1`."""
        known = {*self.names, *self.levels.get(_key(variable), {}), "True", "False"}
        # A level may hold " - " itself, so the longest is tried first.
        levels = "|".join(map(re.escape, sorted(known, key=len, reverse=True)))
        pattern = rf"(?:^|(?<= [-/>] )|(?<= vs\. )|(?<=\())({levels})(?=$| [-/>] | vs\. |\))"
        return re.sub(pattern, lambda match: self.level(variable, match[1]), text)

    def design(self, text: str) -> str:
        """A line on a sampling design, such as `30 clusters in psu, 15 strata in stratum`."""
        columns = r"(?:(?<=clusters in )|(?<=strata in )|(?<=, then ))[^,]+"
        return re.sub(columns, lambda name: self.variable(name[0]), text)

    def expression(self, text: str) -> str:
        """A variable, or a formula's call on one: `log(Income)` for `np.log(inc)`."""
        return self._rewritten(text) if _CALL.fullmatch(text) else self.variable(text)

    def label(self, text: str) -> str:
        """The label of a term or a parameter, where only its text is at hand."""
        if text in self.names:
            return self.names[text]
        factors = re.split(r":(?! )(?![^\[(]*[\])])", text)  # at colons outside brackets
        return TIMES.join(map(self._rewritten, factors))

    def _rewritten(self, text: str) -> str:
        """Without `C()`, `I()` and `np.`, and with the words for each variable and level."""
        if text in self.names:
            return self.names[text]
        if _PROSE.fullmatch(text):
            return text
        text = _AS_FACTOR.sub(r"\1", text)
        text = whole[1] if (whole := _AS_IS.fullmatch(text)) else _AS_IS.sub(r"(\1)", text)
        text = re.sub(r"\b(np|pd)\.(?=\w+\()", "", text)
        text = re.sub(r" \*\* ([23])(?![\d.])", lambda match: _POWERS[match[1]], text)
        return _TOKEN.sub(self._token, _RESCALED.sub(_rescaled, text))

    def _token(self, match: re.Match[str]) -> str:
        if match[1] is None:
            return match[0]
        name = match[1].strip("`")
        return self.variable(name) if match[2] is None else self.group({name: match[2]})


@dataclass(frozen=True)
class RowWords:
    """Words for the rows of a long table of effects, predictions or shares.

    Attributes:
        response: Whose levels are in the column `level`; empty if that is not known.
        subjects: The columns that say what is estimated. The others are the level and groups.
    """

    words: Words
    response: str
    subjects: tuple[str, ...]

    @classmethod
    def of(cls, table: pd.DataFrame, words: Words) -> "RowWords":
        """A group may be called `term` or `item` too, so the subjects are known by coming first."""
        first = tuple(table.columns[:2])
        subjects: tuple[str, ...] = first if first == ("term", "contrast") else ()
        if first == ("item", "level") and "count" in table.columns:
            subjects = ("item",)
        response, named = table.attrs.get("response", ""), table[subjects[0]] if subjects else ()
        return cls(words.knowing({response, *named, *label_columns(table)}), response, subjects)

    def heading(self, column: str) -> str:
        """What a column's values are of; nothing where they speak for themselves."""
        if column == "level":
            return self.words.expression(self.response)
        return "" if column in self.subjects else self.words.variable(column)

    def summary(self, name: str) -> str:
        """A summary of the response, for the middle of a sentence: `mean of pain`."""
        return "linear predictor" if name == "linpred" else f"{name} of {self.heading('level')}"

    def value(self, column: str, row: Mapping[str, Any]) -> str:
        value = row[column]
        if column == "level":
            owner = row.get("item") if "item" in self.subjects else self.response
            return self.words.level(owner or "level", value)
        if column not in self.subjects:
            is_text = isinstance(value, str)  # a level, or a difference between two
            return (
                self.words.contrast(column, value) if is_text else self.words.level(column, value)
            )
        if column == "contrast":
            return "" if value in PER_UNIT else self.words.contrast(row.get("term"), str(value))
        return self.words.variable(value)

    def name(self, row: Mapping[str, Any]) -> Name:
        """The contrast or item over the groups. Without one, the last group is the entry."""
        subject, groups = self._subject(row), self._groups(row)
        if not groups:
            return subject
        if any(subject):
            return Name(str(subject), ", ".join(map(str, groups)))
        if len(groups) == 1:
            return groups[0] if groups[0].heading else Name(groups[0].entry)
        return Name(", ".join(map(str, groups[:-1])), str(groups[-1]))

    def text(self, row: Mapping[str, Any]) -> str:
        """All of a row on one line: `sex: Women - Men, age: 40`."""
        return ", ".join(filter(None, map(str, [self._subject(row), *self._groups(row)])))

    def _subject(self, row: Mapping[str, Any]) -> Name:
        parts = [self.value(key, row) for key in self.subjects if key in row]
        return Name(*parts) if parts else Name("")

    def _groups(self, row: Mapping[str, Any]) -> list[Name]:
        keys = [key for key in row if key not in self.subjects]
        return [Name(self.heading(key), self.value(key, row)) for key in keys]


def capitalized(text: str) -> str:
    """Unlike `str.capitalize`, it leaves the other letters as they are."""
    return text[:1].upper() + text[1:]


def _rescaled(call: re.Match[str]) -> str:
    return f"{call[2]} ({'centred' if call[1] == 'center' else 'standardised'})"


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
