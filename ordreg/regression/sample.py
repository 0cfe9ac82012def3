"""The rows of a regression, what is known of them, and the checks that their columns pass."""

import math
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.data import screening
from ordreg.data.censoring import Censoring
from ordreg.data.columns import Column
from ordreg.data.formulas.altered import summarized
from ordreg.data.formulas.expressions import Expression
from ordreg.data.formulas.formula import OneColumn, Term, variables_of
from ordreg.data.formulas.predictors import (
    Learned,
    NewRows,
    Predictors,
    complete_rows,
    learn_predictors,
    plain_variables,
    refuse_lost_none,
)
from ordreg.data.frames import Frame
from ordreg.data.labels import number_in
from ordreg.data.scores import Scores
from ordreg.data.summaries import Summary
from ordreg.errors import DataError, OrdregError, listing, warn
from ordreg.numerics.arrays import Floats, Ints, same_partition
from ordreg.numerics.conditioning import Moments
from ordreg.numerics.covariance import Covariance
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.rows import Rows
from ordreg.regression.families.base import Family, Shape
from ordreg.regression.families.response_model import Labels
from ordreg.regression.fitted_rows import FittedRows, Value
from ordreg.regression.options import Options, Specification
from ordreg.sampling import sandwich
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.variance import VarianceMethod


class SelectionStep(NamedTuple):
    """What `select_nonparallel` decided on one term, with the Wald test that decided it."""

    term: str
    slopes: str  # "parallel", "non-parallel" or "not estimable"
    statistic: float = math.nan
    df: int = 0
    df_denom: float | None = None
    p_value: float = math.nan


@dataclass(frozen=True, eq=False)
class Description:
    """What is known of the fitted data without their rows."""

    specification: Specification
    predictors: Predictors
    levels: tuple[Hashable, ...]
    declared_levels: tuple[Hashable, ...]  # with those that have no rows
    counts: Floats  # observations at each level, frequency weights included
    n_rows: int
    variance: VarianceMethod
    notes: tuple[str, ...]  # on rows, levels and columns that were dropped
    ordered: bool = True  # False where the order of the levels means nothing
    censoring: Censoring | None = None
    selection: tuple[SelectionStep, ...] = ()  # if stepwise tests chose the non-parallel terms

    def __post_init__(self) -> None:
        # With ranges, it takes the fit to know which levels need a score.
        if self.options.scores is not None and not self.has_ranges:
            self.require_scores()

    @property
    def options(self) -> Options:
        return self.specification.options

    @property
    def response(self) -> str:
        return self.specification.response.label

    @property
    def has_ranges(self) -> bool:
        """Whether some censored row may lie in more than one level."""
        return self.censoring is not None and self.censoring.has_ranges

    @property
    def nobs(self) -> int:
        return round(self.counts.sum())

    @cached_property
    def level_index(self) -> pd.Index:
        """It is slow to make, and a user may rename an index, so hand out only views of it."""
        return pd.Index(self.levels, name=self.response, tupleize_cols=False)

    @cached_property
    def numeric_levels(self) -> bool:
        return all(type(level) in (int, float) for level in self.levels)

    @cached_property
    def scores(self) -> Scores:
        scores = Scores.of(self.levels, self.declared_levels, self.options.scores)
        censoring = self.censoring
        if censoring is None or censoring.limits is None or self.options.scores is not None:
            return scores
        undetermined = not self.numeric_levels
        return replace(scores, undetermined=undetermined, restricted=censoring.is_restricted)

    def require_scores(self) -> Floats:
        """The number that each level counts as in a mean."""
        if self.scores.undetermined and self.censoring is not None:
            stretches = [level for level in self.levels if number_in(level) is None]
            raise OrdregError(
                f"Censoring leaves the mean of {self.response!r} undetermined, because the levels "
                f"{listing(stretches)} have no one value. Its median and other quantiles can be "
                "estimated. To count each of those levels as a number of your choice, fit again "
                f"with a dict of them, as in scores={{{stretches[0]!r}: ...}}."
            )
        if self.scores.undetermined:
            raise OrdregError(
                f"The levels of {self.response!r} are partly numbers ({listing(self.levels)}), so "
                "their mean is not known. Fit again with scores=, a list of the "
                f"{len(self.levels):,} numbers that they count as, or a dict by level."
            )
        return self.scores.values

    @cached_property
    def level_names(self) -> tuple[str, ...]:
        """The levels as text; fractions to six digits where that tells them apart."""
        short = tuple(f"{x:g}" if type(x) is float else str(x) for x in self.levels)
        return short if len(set(short)) == len(short) else tuple(map(str, self.levels))

    @cached_property
    def cutpoint_names(self) -> tuple[str, ...]:
        return tuple(map("|".join, zip(self.level_names, self.level_names[1:], strict=False)))

    @property
    def shape(self) -> Shape:
        x, w, z = self.predictors.x, self.predictors.w, self.predictors.z
        return Shape(len(self.levels), len(x.names), len(w.names), len(z.names))

    @cached_property
    def labels(self) -> Labels:
        """The names from which a family words its parameters and its summary."""
        spec, predictors = self.specification, self.predictors
        return Labels(
            self.response,
            self.level_names,
            self.cutpoint_names,
            predictors.x.names,
            predictors.w.names,
            predictors.z.names,
            " + ".join(term.label for term in spec.nonparallel),
            " + ".join(term.label for term in spec.scale),
        )


@dataclass(frozen=True, eq=False)
class Sample(FittedRows):
    """The rows that a fit uses, in the caller's order."""

    description: Description
    response: Ints  # levels from 0: each row's own (n,), or the first and last of its range (n, 2)
    rows: Rows
    design: SamplingDesign
    columns: Mapping[str, Column]  # the predictors' variables, and the offset
    groups: Mapping[str, Column]  # the columns that random terms group the rows by
    group_weights: Mapping[str, Column]  # by grouping
    moments: tuple[Moments, Moments, Moments]  # of x, w and z
    index: pd.Index
    positions: Ints | None  # in the caller's frame; None if every row is used
    source: Frame | None  # the caller's frame, for its other columns; not kept in a pickle

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "source": None}

    @property
    def n_rows(self) -> int:
        return len(self.response)

    @property
    def weight(self) -> float:
        return float(self.n_rows if self.design.weights is None else self.design.weights.sum())

    @property
    def y(self) -> Ints:
        """Each row's level, for whatever cannot work with a range of them."""
        if self.response.ndim == 2:
            raise OrdregError(
                f"This needs each row's own level, and {self.description.response!r} is censored: "
                "some rows are known only to lie in a range of levels."
            )
        return self.response

    @property
    def marginal_llf(self) -> float:
        """The log-likelihood of giving every row the levels' proportions."""
        totals = np.bincount(self.y, self.design.weights)
        return float(totals @ np.log(totals / totals.sum()))

    def without_columns(self) -> tuple[Rows, list[Moments]]:
        """The rows and moments of the model without predictors, which keeps the offset."""
        rows = Rows.without_columns(self.n_rows, self.rows.offset)
        return rows, list(map(Moments.of, rows.matrices))

    def with_nonparallel(self, more: Sequence[Term | OneColumn]) -> "Sample":
        """The same rows, with more terms or columns that have a slope at each cutpoint."""
        spec = self.description.specification.with_nonparallel(more)
        learned = learn(spec, self.columns, self.n_rows, self.design.frequency)
        description = replace(self.description, specification=spec, predictors=learned.predictors)
        return replace(self, description=description, rows=learned.rows, moments=learned.moments)

    def difference_from(self, other: "Sample") -> str:
        """How two samples' rows, responses or weights differ; or an empty string."""
        if self.n_rows != other.n_rows:
            return f"use different rows ({self.n_rows:,} and {other.n_rows:,})"
        if not self.index.equals(other.index):
            return "use different rows"
        if self.description.has_ranges or other.description.has_ranges:
            same = np.array_equal(self.response, other.response)
        else:
            same = same_partition(self.y, other.y)  # whatever the levels' order or names
        if not same:
            return "have different responses or levels"
        a, b = (np.ones(1) if s.design.weights is None else s.design.weights for s in (self, other))
        return "" if np.allclose(a, b, rtol=1e-10, atol=0) else "have different weights"

    def scores(self, family: Family, params: Floats, part: slice) -> Matrix:
        """Some rows' gradients of their unweighted log-likelihoods."""
        return family.scores(params, self.rows.take(part), self.response[part])

    def outcomes(
        self, family: Family, params: Floats, part: slice
    ) -> Iterator[tuple[Matrix, Floats]]:
        """For each response that some rows might have had: their scores, and its probability."""
        return family.outcomes(params, self.rows.take(part), self.response[part])

    def as_new_rows(self) -> NewRows:
        return NewRows(self.rows, self.index, None)

    def column(self, name: str) -> Column:
        """Any column of the data, on the fitted rows."""
        if isinstance(name, str) and name in self.columns:
            return self.columns[name]
        if self.source is None:
            raise DataError(
                f"A pickled fit keeps only the model's variables, {listing(self.columns)}, "
                f"and not {name!r}."
            )
        column = self.source.column(name)
        return column if self.positions is None else column.take(self.positions)

    def total(
        self,
        function: Callable[["Sample"], Value],
        add: Callable[[Value, Value], Value],
        also: Sequence[str] = (),
    ) -> Value:
        return function(self)

    def in_order(self, function: Callable[["Sample"], Floats]) -> Iterator[Floats]:
        yield function(self)

    def summary(self, name: str) -> Summary:
        return summarized(self.description.predictors, self.columns[name], self.design.weights)

    def labels_of(self, name: str) -> tuple[Hashable, ...]:
        return self.column(name).labelled().labels

    def covariance(
        self,
        bread: Covariance,
        scores: Callable[["Sample"], sandwich.Scores],
        outcomes: Callable[["Sample"], sandwich.Outcomes] | None = None,
    ) -> Covariance:
        possible = None if outcomes is None else outcomes(self)
        return sandwich.sandwich(bread, scores(self), self.design, possible)

    def total_variances(
        self, values: Callable[["Sample"], sandwich.Scores], width: int, also: Sequence[str] = ()
    ) -> Floats:
        return sandwich.total_variances(values(self), width, self.design)


def learn(
    spec: Specification, columns: Mapping[str, Column], n_rows: int, frequency: Floats | None
) -> Learned:
    return learn_predictors(
        columns,
        n_rows,
        spec.terms,
        spec.missing,
        spec.nonparallel,
        spec.scale,
        spec.options.offset,
        frequency,
        spec.formula.random,
    )


def screen(
    spec: Specification, columns: Mapping[str, Column], frequency: Floats | None, ordered: bool
) -> None:
    """Refuse the values of a model's variables that may stand for missing ones."""
    terms = spec.all_terms
    suspects = suspects_in(spec.response, columns, frequency, spec.options.levels, ordered)
    suspects += [screening.in_predictor(columns[k], frequency) for k in plain_variables(terms)]
    screening.refuse_suspects(suspects, spec.missing, columns)
    for name in variables_of(terms):
        refuse_lost_none(columns[name], spec.missing)


def suspects_in(
    response: Expression,
    columns: Mapping[str, Column],
    frequency: Floats | None,
    levels: Sequence[Any] | None,
    ordered: bool = True,
) -> list[screening.Suspects]:
    """Those of a response's column; or of the columns that it is computed from."""
    if response.bounds is not None:
        each = (suspects_in(bound, columns, frequency, levels) for bound in response.bounds)
        return list({found.name: found for bound in each for found in bound}.values())
    if response.code is None:
        return [screening.in_response(columns[response.label], frequency, levels, ordered)]
    return [screening.in_predictor(columns[name], frequency) for name in response.variables]


def read_response(
    response: Expression, columns: Mapping[str, Column], optional: Collection[str] = ()
) -> Column:
    """The response's value on every row, not yet ordered.

    It is missing where its columns are, but for the `optional` ones, which the expression sees.
    """
    inputs = {name: columns[name] for name in response.variables}
    needed = [column for name, column in inputs.items() if name not in optional]
    complete = None if response.code is None else complete_rows(needed)
    present = inputs if complete is None else {k: c.take(complete) for k, c in inputs.items()}
    value = response.evaluate(present, {})
    if value.levels is not None:
        raise DataError(
            f"Give the response's order by the option levels=, not in {response.label}."
        )
    column, *others = value.columns
    if others:
        raise DataError(f"The response {response.label} must be one column.")
    if complete is not None:
        n_rows = len(inputs[response.variables[0]])
        values = np.full(n_rows, np.nan if column.is_numeric else -1)
        values[complete] = column.values
        column = replace(column, values=values)
    return column.named(response.label)


def check_levels(name: str, labels: Sequence[Hashable], counts: Ints | Floats) -> list[str]:
    """Refuse a response with one level; warn of levels without rows, and return the warning."""
    if np.count_nonzero(counts) < 2:
        raise DataError(
            f"The response {name!r} has only one level, "
            f"{listing([labels[int(counts.argmax())]])}, in "
            "the rows that can be used. A model needs at least two."
        )
    if counts.all():
        return []
    empty = listing(compress(labels, counts == 0))
    note = f"Fitted without the levels of {name!r} that have no rows: {empty}."
    warn(note)
    return [note]
