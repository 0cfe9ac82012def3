"""A model's predictors: learned from the fitted rows, and replayed exactly on new ones."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.data import screening
from ordreg.data.columns import Column
from ordreg.data.formulas.aliases import Aliases
from ordreg.data.formulas.contrasts import non_answers
from ordreg.data.formulas.factors import conform_labels
from ordreg.data.formulas.formula import OneColumn, RandomTerm, Term
from ordreg.data.formulas.terms import Design
from ordreg.data.frames import Frame, read_frame
from ordreg.data.missing import Missing
from ordreg.data.scales import lacks_none
from ordreg.data.text import (
    finite_numbers,
    refuse_none_read_as_missing,
)
from ordreg.data.variables import as_factor, as_predictor
from ordreg.errors import DataError, in_formula, listing, plural, warn
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows


class NewRows(NamedTuple):
    """Rows to predict for. `rows` holds just those that are complete and can be predicted."""

    rows: Rows
    index: pd.Index
    complete: Ints | None  # their positions in `index`; None if that is all of them


@dataclass(frozen=True, eq=False)
class Predictors:
    x: Design
    w: Design
    z: Design
    offset: str | None
    variables: Mapping[str, Column]  # each variable's kind and labels, without rows
    extents: Mapping[str, tuple[float, float]]  # of the numeric variables
    aliases: tuple[Aliases, ...]  # of each design that lost columns
    missing: Missing
    random_terms: tuple[Design, ...] = field(default=(), kw_only=True)  # each one's slopes

    @cached_property
    def random(self) -> Design | None:
        """The columns of all the random slopes, if there are any."""
        designs = [design for design in self.random_terms if design.names]
        return Design.side_by_side(designs) if designs else None

    @property
    def designs(self) -> tuple[Design, ...]:
        """Those of x, w and z, and of any random slopes."""
        return (self.x, self.w, self.z, *([] if self.random is None else [self.random]))

    def frame(self, data: Any) -> Frame:
        """New data in any supported form, to which the fit's `missing=` applies too."""
        frame = read_frame(data)
        return frame.with_missing(self.missing | frame.missing)

    def read(self, data: Any) -> NewRows:
        frame = self.frame(data)
        if self.offset is not None and self.offset not in frame.names:
            raise DataError(f"The fit has an offset, so new data need the column {self.offset!r}.")
        given = frame.for_quick_reading(self.variables).columns(self.variables)
        columns = {name: self.conform(column) for name, column in given.items()}
        suspects = [screening.in_new_numbers(columns[k], *at) for k, at in self.extents.items()]
        screening.refuse_suspects(suspects, frame.missing, columns)
        usable = complete_rows(columns.values())
        if usable is not None:
            columns = {name: column.take(usable) for name, column in columns.items()}
        n_rows = len(frame if usable is None else usable)
        rows = self.rows(columns, n_rows)
        if self.aliases and (undetermined := self.undetermined(columns, n_rows)).any():
            warn(
                f"The data do not determine the predictions for {plural(undetermined.sum(), 'row')}"
                ", which get NaN. Such a row lies in an empty cell, or differs in a column that "
                "was constant or collinear in the fitted rows."
            )
            kept = np.flatnonzero(~undetermined)
            rows, usable = rows.take(kept), kept if usable is None else usable[kept]
        return NewRows(rows, frame.index, usable)

    def undetermined(self, columns: Mapping[str, Column], n_rows: int) -> Bools:
        """Which complete rows have predictions that depend on the columns that the fit dropped."""
        found = np.zeros(n_rows, dtype=bool)
        for aliases in self.aliases if n_rows else ():
            found |= aliases.undetermined(columns, n_rows)
        return found

    def conform(self, column: Column) -> Column:
        """A new column of one of the variables, coded as at the fit."""
        return coded_like(column, self.variables[column.name])

    def rows(self, columns: Mapping[str, Column], n_rows: int) -> Rows:
        """From complete, conformed columns."""
        x, w, z, *random = (design.matrix(columns, n_rows) for design in self.designs)
        offset = None if self.offset is None else columns[self.offset].values
        return Rows(x, w, z, offset, random[0] if random else None)

    @cached_property
    def terms(self) -> tuple[Term, ...]:
        """The location terms that have columns, parallel or not, in the formula's order."""
        kept = {*self.x.column_terms, *self.w.column_terms}
        return tuple(dict.fromkeys(piece.term for piece in self.x.pieces if piece.term in kept))


class Learned(NamedTuple):
    """What `learn_predictors` found."""

    predictors: Predictors
    columns: dict[str, Column]
    rows: Rows
    moments: tuple[Moments, Moments, Moments]  # of x, w and z
    notes: tuple[str, ...]


def coded_like(column: Column, fitted: Column) -> Column:
    """A column with the kind and the labels of another."""
    if fitted.is_numeric:
        values = finite_numbers(column)
        return column if column.kind == fitted.kind else Column(column.name, fitted.kind, values)
    return replace(conform_labels(column, fitted.labels), kind=fitted.kind)


def complete_rows(columns: Iterable[Column]) -> Ints | None:
    """The positions of the rows where no column is missing, or None if that is all of them."""
    masks = [column.missing() for column in columns if not column.is_complete]
    if not masks:
        return None
    missing = np.logical_or.reduce(masks)
    return np.flatnonzero(~missing) if missing.any() else None


def learn_predictors(
    columns: Mapping[str, Column],
    n_rows: int,
    terms: Sequence[Term],
    missing: Missing,
    nonparallel: Sequence[Term | OneColumn] = (),
    scale: Sequence[Term] = (),
    offset: str | None = None,
    frequency: Floats | None = None,
    random: Sequence[RandomTerm] = (),
) -> Learned:
    """Check the complete rows' columns, build their matrices, and drop what is collinear.

    `nonparallel` lists some of `terms`, or of their columns.
    """
    slopes = [slope for term in random for slope in term.slopes]
    columns, notes = checked_variables(columns, (*terms, *scale, *slopes), offset)
    location, xw = Design.fit(terms, columns, n_rows, frequency, nonparallel=nonparallel)
    spread, z = Design.fit(scale, columns, n_rows, frequency, in_scale=True)
    for design in (location, spread):
        refuse_identifiers(design, n_rows)
    split = Split.of(location, checked_moments(xw), spread, checked_moments(z), nonparallel)
    rows = Rows(
        xw.select(split.in_x),
        xw.select(split.in_w),
        z.select(split.in_z),
        columns[offset].values if offset else None,
    )
    random_terms = tuple(
        Design.fit(term.slopes, columns, n_rows, frequency, constant=term.intercept)[0]
        for term in random
    )
    predictors = split.predictors(columns, offset, missing, random_terms)
    if predictors.random is not None:
        rows = replace(rows, random=predictors.random.matrix(columns, n_rows))
    return Learned(predictors, columns, rows, split.moments, (*notes, *split.report()))


def plain_variables(terms: Sequence[Term]) -> list[str]:
    """The variables that stand outside `C()`. The others are factors, whatever they look like."""
    return list({name: None for t in terms for f in t.factors for name in f.series.values()})


def checked_variables(
    columns: Mapping[str, Column], terms: Sequence[Term], offset: str | None
) -> tuple[dict[str, Column], list[str]]:
    """The columns that the terms and the offset use, with notes on how they were read."""
    plain, checked, notes = set(plain_variables(terms)), {}, []
    for name in dict.fromkeys(name for term in terms for name in term.variables):
        column = columns[name]
        checked[name] = as_predictor(column) if name in plain else as_factor(column)
        if column.kind == "text" and checked[name].kind == "number":
            notes.append(
                f"{name!r} holds numbers as text, and was read as numbers; "
                f"C({in_formula(name)}) would make it a factor."
            )
    if offset is not None:
        checked[offset] = Column(offset, "number", finite_numbers(columns[offset]))
    return checked, notes


def refuse_lost_none(column: Column, missing: Missing) -> None:
    """For a predictor with its missing rows still in it, unless `missing=` accounts for them."""
    if missing.values_of(column.name) is not None:
        return
    if column.kind == "text" and not column.is_complete and lacks_none(column.labels):
        refuse_none_read_as_missing(column, "make the column a Categorical")


@dataclass(frozen=True, eq=False)
class Split:
    """Which columns of the location go into x and w, and which of the scale into z."""

    location: Design
    of_location: Moments
    scale: Design
    of_scale: Moments
    in_x: Bools
    in_w: Bools
    in_z: Bools

    @classmethod
    def of(
        cls,
        location: Design,
        of_location: Moments,
        scale: Design,
        of_scale: Moments,
        nonparallel: Sequence[Term | OneColumn],
    ) -> "Split":
        free = location.columns_of(nonparallel)
        # A non-parallel column can do all that its parallel twin can, so the twin is what goes.
        kept, in_z = of_location.independent(first=free), of_scale.independent()
        return cls(location, of_location, scale, of_scale, kept & ~free, kept & free, in_z)

    @property
    def moments(self) -> tuple[Moments, Moments, Moments]:
        """Of x, w and z."""
        of_xw = self.of_location
        return of_xw.select(self.in_x), of_xw.select(self.in_w), self.of_scale.select(self.in_z)

    def predictors(
        self,
        variables: Mapping[str, Column],
        offset: str | None,
        missing: Missing,
        random_terms: tuple[Design, ...] = (),
    ) -> Predictors:
        both = (
            Aliases(self.location, self.of_location, self.in_x | self.in_w),
            Aliases(self.scale, self.of_scale, self.in_z, in_scale=True),
        )
        designs = (self.location, self.scale, *random_terms)
        factors = [factor for design in designs for factor in design.factors.values()]
        plain = {name for factor in factors for name in factor.expression.series.values()}
        return Predictors(
            self.location.select(self.in_x),
            self.location.select(self.in_w),
            self.scale.select(self.in_z),
            offset,
            {name: column.without_rows() for name, column in variables.items()},
            {k: c.extent for k, c in variables.items() if k in plain and c.kind == "number"},
            tuple(aliases for aliases in both if not aliases.kept.all()),
            missing,
            random_terms=random_terms,
        )

    def report(self) -> list[str]:
        """Warn of what was dropped. Returns those warnings, and other notes for the summary."""
        dropped = [
            *_dropped(self.location, self.in_x | self.in_w, ""),
            *_dropped(self.scale, self.in_z, " from the scale"),
        ]
        for note in (notes := list(dict.fromkeys(dropped))):
            warn(note)
        for label, factor in {**self.scale.factors, **self.location.factors}.items():
            if factor.levels and (odd := non_answers(factor.levels)):
                notes.append(
                    f"In {label!r}, {listing(odd)} is fitted as a group of its own. To leave "
                    "those rows out, name it in missing=."
                )
        return notes


def _dropped(design: Design, keep: Bools, where: str) -> Iterable[str]:
    names = [design.names[column] for column in (~keep).nonzero()[0]]
    for label, factor in design.factors.items():
        if factor.unused:
            yield f"Dropped the unused categories {listing(factor.unused)} of {label!r}."
        if len(factor.levels or "..") == 1:
            names.append(label)
    if names:
        yield f"Dropped{where}, as constant or collinear with others: {listing(names, 20)}."


def checked_moments(matrix: Matrix) -> Moments:
    with np.errstate(all="ignore"):
        moments = Moments.of(matrix)
    if not np.isfinite(moments.root).all():
        raise DataError("The predictors or their products overflow. Express them in larger units.")
    return moments


def refuse_identifiers(design: Design, n_rows: int) -> None:
    for label, factor in design.factors.items():
        if len(factor.levels or ()) > max(50, 0.8 * n_rows):
            raise DataError(
                f"{label!r} has {len(factor.levels or ()):,} levels in {plural(n_rows, 'row')}, "
                "like an identifier. Remove it, or use cluster= or (1 | id) for groups."
            )
