"""A design's columns in words: `country: Norway` for `C(country, Treatment('USA'))[T.Norway]`."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from ordreg.data.formulas.contrasts import Coding
from ordreg.data.formulas.factors import Factor
from ordreg.data.formulas.predictors import Predictors
from ordreg.data.formulas.terms import Design
from ordreg.report.words import TIMES, Name, Words

# By the mark that formulaic puts in front of a level.
_CONTRASTS = {"S.": "vs. mean", "H.": "vs. those before", "D.": "vs. previous"}
_TRENDS = {".L": "linear", ".Q": "quadratic", ".C": "cubic"}
_BASES = {"poly": "polynomial", **dict.fromkeys(("bs", "ns", "rcs", "cr", "cc"), "spline")}


class NamedColumn(NamedTuple):
    """A column; or a reference level, which has the position of one of its factor's columns."""

    name: Name
    column: int
    is_reference: bool = False


class _FactorWords(NamedTuple):
    heading: str
    entries: list[str]  # for each of its columns
    reference: tuple[int, str] | None = None  # the level without a column, and its place
    is_grouping: bool = False  # every level has a column, so an interaction is an effect within it


def named_columns(
    predictors: Predictors, design: Design, words: Words, order: Sequence[str] = ()
) -> list[NamedColumn]:
    """The columns of one of the predictors' designs, with each reference level in its place.

    An interaction lists its variables in `order`, so that `a:b` and `b:a` read alike.
    """
    words = words.knowing(predictors.variables)
    place = {name: i for i, name in enumerate(dict.fromkeys([*order, *predictors.variables]))}
    kept, columns, found = iter(design.keep), iter(range(len(design.names))), []
    for piece in design.pieces:
        factors = [design.factors[label] for label in piece.codings]
        parts = [_factor_words(predictors, f, piece.codings[f.label], words) for f in factors]
        ranks = [place.get(factor.expression.variables[0], 0) for factor in factors]
        own = [
            NamedColumn(name, next(columns)) if next(kept) else None
            for name in _crossed_names(parts, ranks)
        ]
        sibling = next(filter(None, own), None)
        if len(parts) == 1 and parts[0].reference and sibling:
            position, level = parts[0].reference
            own.insert(position, NamedColumn(Name(parts[0].heading, level), sibling.column, True))
        found += [_as_asked(one, design, predictors, words) for one in own if one]
    return found


def _as_asked(
    named: NamedColumn, design: Design, predictors: Predictors, words: Words
) -> NamedColumn:
    """`labels=` may name one column by its whole label."""
    label = "" if named.is_reference else design.names[named.column]
    if label in words.names and label not in predictors.variables:
        return NamedColumn(Name(words.names[label]), named.column)
    return named


def _crossed_names(parts: Sequence[_FactorWords], ranks: Sequence[int]) -> Iterator[Name]:
    """The name of each product of the factors' columns, with the first factor varying fastest."""
    in_order = sorted(range(len(parts)), key=ranks.__getitem__)
    groupings = [i for i in in_order if parts[i].is_grouping]
    effects = [i for i in in_order if not parts[i].is_grouping]

    def phrase(texts: Sequence[str]) -> str:
        effect = TIMES.join(texts[i] for i in effects if texts[i])
        group = ", ".join(texts[i] for i in groupings)
        return " within ".join(filter(None, (effect, group)))

    heading = phrase([part.heading for part in parts])
    for entries in product(*(part.entries for part in reversed(parts))):
        yield Name(heading, phrase(entries[::-1]))


def _factor_words(
    predictors: Predictors, factor: Factor, coding: Coding, words: Words
) -> _FactorWords:
    variable, heading = factor.expression.plain_name, words.expression(factor.label)
    if factor.expression.code is None:  # a column's own name is no formula, whatever it holds
        heading = words.variable(factor.label)
    if coding.both_truths:
        levels = [words.level(variable, truth) for truth in (False, True)]
        return _FactorWords(heading, levels, is_grouping=True)
    if factor.levels is not None and coding.column_of_level is not None:
        levels = [words.level(variable, level) for level in factor.levels]
        if coding.column_of_level.min() >= 0:
            return _FactorWords(heading, levels, is_grouping=True)
        position = int(coding.column_of_level.argmin())
        reference = levels.pop(position)
        return _FactorWords(heading, levels, (position, reference))
    fields = [name.removeprefix(factor.label)[1:-1] for name in coding.names]
    if factor.levels is not None:
        entries = [_contrast_words(field, variable, words) for field in fields]
        return _FactorWords(heading, entries, is_grouping=len(fields) == len(factor.levels))
    is_indicator = factor.is_boolean or predictors.extents.get(factor.label) == (0, 1)
    if is_indicator and variable in words.levels:
        return _FactorWords(heading, [words.level(variable, 1)], (0, words.level(variable, 0)))
    basis = _BASES.get(factor.label.partition("(")[0])
    if basis and factor.label not in words.names:
        argument = factor.label.partition("(")[2].partition(",")[0]
        if argument.strip("`") in factor.expression.variables:
            heading = f"{words.variable(argument.strip('`'))} ({basis})"
    return _FactorWords(heading, [f"term {field}" if basis else field for field in fields])


def _contrast_words(field: str, variable: str, words: Words) -> str:
    """For what stands in brackets after a factor with other than treatment coding."""
    if field[:2] in _CONTRASTS:
        return f"{words.level(variable, field[2:])} {_CONTRASTS[field[:2]]}"
    return _TRENDS.get(field) or words.level(variable, field)
