"""What the caller asked for, checked against the data's column names alone."""

import copy
import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.formulas.expressions import Expression
from ordreg.data.formulas.formula import (
    Formula,
    OneColumn,
    Term,
    parse_formula,
    parse_terms,
    refuse_response_in,
    split_off_columns,
    variables_of,
)
from ordreg.data.frames import require_column
from ordreg.data.missing import Missing
from ordreg.errors import DataError, OrdregError, check_choice, listing
from ordreg.sampling.plan import SamplingPlan
from ordreg.sampling.survey import Survey


@dataclass(frozen=True, eq=False)
class Options:
    """The options of `ordreg.fit` that concern the data."""

    levels: Sequence[Any] | None = None
    nonparallel: str | Sequence[str] | bool | None = None
    scale: str | Sequence[str] | None = None
    offset: str | None = None
    freq_weights: str | None = None
    sampling_weights: str | None = None
    cluster: str | None = None
    strata: str | None = None
    robust: bool | str = False
    missing: Any = None
    scores: Any = None
    survey: Survey | None = None
    subpop: str | None = None
    group_weights: Mapping[str, str] | None = None

    def __post_init__(self) -> None:
        # The caller may go on to edit a list or a dict, and the fit must not follow.
        for name in ("levels", "nonparallel", "scale", "missing", "scores", "group_weights"):
            if isinstance(value := getattr(self, name), Iterator):
                value = list(value)
            object.__setattr__(self, name, copy.deepcopy(value))

    @cached_property
    def plan(self) -> SamplingPlan:
        return SamplingPlan.of(
            self.survey,
            self.subpop,
            sampling_weights=self.sampling_weights,
            cluster=self.cluster,
            strata=self.strata,
            freq_weights=self.freq_weights,
            robust=self.robust,
            group_weights=self.group_weights,
        )


@dataclass(frozen=True, eq=False)
class Specification:
    """A parsed formula with its options."""

    formula: Formula
    nonparallel: tuple[Term | OneColumn, ...]  # some of the formula's terms, or of their columns
    scale: tuple[Term, ...]
    options: Options
    missing: Missing

    @classmethod
    def of(cls, text: str, names: Sequence[str], options: Options) -> "Specification":
        options.plan.check_names(names)
        if options.offset is not None and not isinstance(options.offset, str):
            kind = type(options.offset).__name__
            raise DataError(f"offset= takes the name of a column, not a {kind}.")
        if options.offset is not None:
            require_column(options.offset, names)
        reserved = [options.offset, *options.plan.columns.values()]
        formula = parse_formula(text, names, reserved)
        if len(formula.responses) > 1:
            raise DataError("A regression has one response; the left of the formula has several.")
        if options.group_weights and not formula.random:
            raise OrdregError(
                "group_weights= weights the groups of random terms, and the formula has none. Add "
                "+ (1 | group), or give each row its whole weight in sampling_weights=."
            )
        reserved += formula.responses[0].variables
        scale = _option_terms("scale", options.scale, names, reserved)
        refuse_response_in(scale, formula.responses[0].variables)
        if options.offset in formula.responses[0].variables:
            raise DataError(f"The response {options.offset!r} cannot be its own offset.")
        if options.nonparallel is True or options.nonparallel is np.True_:
            nonparallel, columns = formula.terms, list[OneColumn]()
        else:
            text, columns = split_off_columns(
                _option_text("nonparallel", options.nonparallel, names)
            )
            asked = _option_terms("nonparallel", text, names, reserved)
            formula, nonparallel = _with_nonparallel(formula, asked)
        return cls(
            formula, (*nonparallel, *columns), scale, options, Missing.of(options.missing, names)
        )

    def with_nonparallel(self, more: Sequence[Term | OneColumn]) -> "Specification":
        """The same model with more terms or columns freed, and the option that would say so."""
        own = {term.label: term for term in self.terms}  # `more` may come from another imputation
        asked = (own[part.label] if isinstance(part, Term) else part for part in more)
        freed = tuple(dict.fromkeys([*self.nonparallel, *asked]))
        options = replace(self.options, nonparallel=" + ".join(part.text for part in freed) or None)
        return replace(self, nonparallel=freed, options=options)

    @property
    def response(self) -> Expression:
        return self.formula.responses[0]

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.formula.terms

    @property
    def all_terms(self) -> tuple[Term, ...]:
        """Those of the location, of the scale, and of the random slopes."""
        return (*self.terms, *self.scale, *self.formula.random_slopes)

    @property
    def variables(self) -> tuple[str, ...]:
        """The columns of the response, the terms and the offset."""
        offset = () if self.options.offset is None else (self.options.offset,)
        return tuple(dict.fromkeys(variables_of([self.response, *self.all_terms]) + offset))


def _with_nonparallel(formula: Formula, asked: Sequence[Term]) -> tuple[Formula, tuple[Term, ...]]:
    """The formula's terms that `nonparallel=` means.

    A column's name stands for the one factor made of it, such as `C(country, Sum)`. Such a
    factor then takes the column's name as its label.
    """
    factors = {factor.label: factor for term in formula.terms for factor in term.factors}
    meant: dict[str, Expression] = {}
    for name in {factor.label for term in asked for factor in term.factors} - factors.keys():
        made_of_it = [factor for factor in factors.values() if factor.variables == (name,)]
        if len(made_of_it) == 1:
            meant[name] = factors[made_of_it[0].label] = made_of_it[0].named_plainly()
    terms = formula.terms
    if meant:
        terms = tuple(Term(tuple(factors[f.label] for f in term.factors)) for term in terms)
    by_key = {term.key: term for term in terms}
    keys = [
        frozenset((meant.get(f.label) or factors.get(f.label, f)).label for f in term.factors)
        for term in asked
    ]
    if strays := [term.label for term, key in zip(asked, keys, strict=True) if key not in by_key]:
        raise DataError(
            f"nonparallel= names {listing(strays)}, which the formula lacks. Its terms are "
            f"{listing((term.label for term in formula.terms), 20)}."
        )
    return replace(formula, terms=terms), tuple(by_key[key] for key in dict.fromkeys(keys))


def _option_terms(
    option: str, value: Any, names: Sequence[str], reserved: list[Any]
) -> tuple[Term, ...]:
    text = _option_text(option, value, names).strip()
    return parse_terms(text, names, reserved) if text else ()


def _option_text(option: str, value: Any, names: Sequence[str]) -> str:
    if value is None or value is False or value is np.False_:
        return ""
    if isinstance(value, list | tuple | pd.Index | pd.Series | np.ndarray) and all(
        isinstance(term, str) for term in value
    ):
        value = " + ".join(f"`{term}`" if term in names else term for term in value)
    if not isinstance(value, str):
        raise OrdregError(f"{option}= takes terms as text, such as 'male + age', not {value!r}.")
    return value.strip().removeprefix("~")


def refuse_keywords(function: Callable[..., Any], unknown: Iterable[str]) -> None:
    """Refuse what an entry point's `**unknown` caught."""
    for name in unknown:
        if name == "weights":
            raise OrdregError(
                "There is no weights=, because the two kinds give different standard errors. Use "
                "freq_weights= for counts of identical rows, or sampling_weights= for surveys."
            )
        parameters = inspect.signature(function).parameters.values()
        check_choice("option", name, [p.name for p in parameters if p.kind is not p.VAR_KEYWORD])
