"""The data of a factor model: items, covariates and groups, on the rows that it uses."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ordreg.data import screening
from ordreg.data.columns import Column
from ordreg.data.formulas.factors import conform_labels
from ordreg.data.formulas.formula import parse_terms
from ordreg.data.formulas.predictors import Predictors, learn_predictors, refuse_lost_none
from ordreg.data.frames import Frame
from ordreg.data.missing import Missing
from ordreg.data.response import ordered_response
from ordreg.data.text import finite_numbers
from ordreg.errors import DataError, in_formula, listing, plural
from ordreg.latent.design_columns import DesignColumns, any_of
from ordreg.latent.items import (
    ItemData,
    counts_in,
    item_columns,
    items_in_design,
    refuse_constant,
)
from ordreg.latent.sample_statistics import SampleStatistics, sample_statistics
from ordreg.latent.statistic_layout import StatisticLayout
from ordreg.latent.wording import first_few
from ordreg.numerics.arrays import Floats, Ints
from ordreg.sampling.plan import SamplingPlan
from ordreg.sampling.reading import read_groups

MAX_VARIABLES = 120
MAX_COVARIATES = 50  # columns
MAX_GROUPS = 100


class Answers(NamedTuple):
    """Rows as arrays."""

    codes: Ints  # (n, ordinal variables): -1 for missing
    values: Floats  # (n, continuous variables): NaN for missing
    x: Floats  # (n, covariates): centred

    @classmethod
    def of(cls, columns: Sequence[Column], x: Floats) -> "Answers":
        codes = np.array([c.values for c in columns if not c.is_numeric], dtype=np.int16)
        values = np.array([c.values for c in columns if c.is_numeric], dtype=float)
        n_rows = len(x)
        return cls(codes.reshape(len(codes), n_rows).T, values.reshape(len(values), n_rows).T, x)

    def take(self, rows: Ints | slice) -> "Answers":
        return Answers(self.codes[rows], self.values[rows], self.x[rows])


@dataclass(frozen=True, eq=False)
class Covariates:
    """The columns that the covariates make. A factor has one for each level but the first."""

    predictors: Predictors | None
    center: Floats

    @property
    def names(self) -> tuple[str, ...]:
        return () if self.predictors is None else tuple(self.predictors.x.names)

    def columns_of(self, variable: str) -> list[int]:
        terms = () if self.predictors is None else self.predictors.x.column_terms
        return [k for k, term in enumerate(terms) if term.variables == (variable,)]


@dataclass(frozen=True, eq=False)
class SemSample:
    """The items have the ordinal ones first, each sort in the frame's order.

    Attributes:
        rows: The positions in `index` of the rows in use.
        groups: The groups' labels; one empty label if there is no `group_name`.
        orders: What `levels=` gave for each item.
        normal: Whether least-squares errors assume normal latent variables.
        source: The caller's frame, for its other columns. A pickle does not keep it.
    """

    items: ItemData
    x: Floats
    covariates: Covariates
    group: Ints
    groups: tuple[Hashable, ...]
    group_name: str
    index: pd.Index
    rows: Ints
    missing: Missing
    orders: Mapping[str, Any]
    normal: bool
    source: Frame | None

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "source": None}

    @cached_property
    def names(self) -> list[str]:
        return self.items.names

    @cached_property
    def levels(self) -> tuple[int, ...]:
        return tuple(len(c.labels) for c in self.items.columns if not c.is_numeric)

    @property
    def nobs(self) -> float:
        return float(self.items.repeats.sum())

    @property
    def group_sizes(self) -> Floats:
        """The observations in each group."""
        return np.bincount(self.group, self.items.repeats).astype(float)

    @cached_property
    def answers(self) -> Answers:
        return Answers.of(self.items.columns, self.x)

    @cached_property
    def layout(self) -> StatisticLayout:
        return StatisticLayout(tuple(k - 1 for k in self.levels), len(self.names), self.x.shape[1])

    @cached_property
    def statistics(self) -> SampleStatistics:
        return sample_statistics(
            self.items, self.x, self.group, names=self.covariates.names, normal=self.normal
        )

    @cached_property
    def x_moments(self) -> list[tuple[Floats, Floats]]:
        """The covariates' mean and covariance in each group."""
        moments = []
        for g in range(len(self.groups)):
            x, weights = self.x[self.group == g], self.items.weights[self.group == g]
            mean = weights @ x / weights.sum()
            moments.append((mean, (x - mean).T * weights @ (x - mean) / weights.sum()))
        return moments

    def where(self, group: int) -> str:
        """Words that place a finding in a group, if there are groups."""
        return f" where {self.group_name} is {self.groups[group]}" if self.group_name else ""

    def difference(self, other: "SemSample") -> str:
        """How another sample differs, in the words that `compare` needs; or nothing."""
        if self.names != other.names or set(self.covariates.names) != set(other.covariates.names):
            return "have different variables (keep a covariate in both, as in f ~ 0*age)"
        if self.levels != other.levels:
            return "have different levels"
        if not np.array_equal(self.rows, other.rows):
            return "use different rows"
        if not np.array_equal(self.group, other.group):
            return "have different groups"
        pairs = zip(self.answers, other.answers, strict=True)
        if not all(np.array_equal(a, b, equal_nan=True) for a, b in pairs):
            return "use different data"
        designs = [s.items.design and s.items.design.variance for s in (self, other)]
        if designs[0] != designs[1] or not np.array_equal(self.items.weights, other.items.weights):
            return "have different weights or designs"
        return ""

    def read_new(self, frame: Frame) -> tuple[Answers, Ints, Ints]:
        """New rows that have the covariates and a group; their groups; and their positions."""
        frame = frame.with_missing(self.missing | frame.missing)
        if not set(self.names) & set(frame.names):
            frame.require(self.names[0])
        columns = [_coded_like(frame, c, self.orders.get(c.name)) for c in self.items.columns]
        x, group = np.zeros((len(frame), len(self.covariates.names))), np.zeros(len(frame), int)
        if self.covariates.predictors is not None:
            new = self.covariates.predictors.read(frame)
            x[:] = np.nan
            complete = slice(None) if new.complete is None else new.complete
            x[complete] = new.rows.x.toarray() - self.covariates.center
        if self.group_name:
            group = conform_labels(read_groups(frame, self.group_name), self.groups).values
        rows = np.flatnonzero((group >= 0) & ~np.isnan(x).any(axis=1))
        return Answers.of(columns, x).take(rows), group[rows], rows


def _coded_like(frame: Frame, fitted: Column, order: Any) -> Column:
    """A column of new data, coded as at the fit. An item that is absent was not asked."""
    if fitted.name not in frame.names:
        return replace(fitted, values=np.full(len(frame), np.nan if fitted.is_numeric else -1))
    column = frame.column(fitted.name)
    if fitted.is_numeric:
        return replace(fitted, values=finite_numbers(column))
    return conform_labels(
        column if order is None else ordered_response(column, order), fitted.labels
    )


def read_sample(
    frame: Frame,
    names: Sequence[str],
    covariates: Sequence[str],
    group: str | None,
    *,
    ordinal: Any,
    levels: Any,
    freq_weights: str | None,
    plan: SamplingPlan,
    normal: bool,
) -> SemSample:
    """The rows that have any of the `names`, all the covariates, a group and weight."""
    if len(names) == 1 and covariates:
        raise DataError(f'For the one outcome {names[0]!r}, use ordreg.fit with link="probit".')
    if not 2 <= len(names) <= MAX_VARIABLES:
        raise DataError(
            f"A factor model needs 2 to {MAX_VARIABLES} observed variables besides its covariates, "
            f"and this one has {len(names):,}."
        )
    if group in (*names, *covariates):
        raise DataError(f"{group!r} makes the groups, so it cannot be in the model too.")
    counts = counts_in(frame, freq_weights)
    if isinstance(levels, Mapping):  # one dict may serve several models of a frame
        unused = set(frame.names) - set(names)
        levels = {name: order for name, order in levels.items() if str(name) not in unused}
    in_order = sorted(names, key=frame.names.index)
    columns, orders = item_columns(frame, in_order, ordinal, levels, counts)
    columns.sort(key=lambda column: column.is_numeric)
    given = _covariate_columns(frame, sorted(covariates, key=frame.names.index), counts)
    groups = [] if group is None else [read_groups(frame, group)]
    sampling = DesignColumns.of_frame(plan, frame) or DesignColumns(plan, {})
    used, design, notes = sampling.select([any_of(columns), *given, *groups], counts)
    items = items_in_design(columns, used, design, notes, sampling.subpop)
    x, described, covariate_notes = _design_matrix([c.take(used) for c in given], items, frame)
    items = replace(items, notes=(*items.notes, *covariate_notes))
    codes: Ints = np.zeros(len(x), dtype=np.intp)
    labels = ("",)
    if groups:
        codes, labels = _checked_groups(groups[0].take(used).without_unused(), items, orders)
    rows = np.arange(len(frame))[used]
    return SemSample(
        items,
        x,
        described,
        codes,
        labels,
        group or "",
        frame.index,
        rows,
        frame.missing,
        orders,
        normal,
        frame,
    )


def _covariate_columns(frame: Frame, names: Sequence[str], counts: Floats | None) -> list[Column]:
    columns = [frame.column(name) for name in names]
    for column in columns:
        refuse_lost_none(column, frame.missing)
    suspects = [screening.in_predictor(column, counts) for column in columns]
    screening.refuse_suspects(suspects, frame.missing, names)
    return columns


def _design_matrix(
    columns: Sequence[Column], items: ItemData, frame: Frame
) -> tuple[Floats, Covariates, tuple[str, ...]]:
    """Centred, since least squares would otherwise fit thresholds far outside the data."""
    weights = items.weights
    if not columns:
        return np.empty((len(weights), 0)), Covariates(None, np.empty(0)), ()
    by_name = {column.name: column for column in columns}
    terms = parse_terms(" + ".join(map(in_formula, by_name)), frame.names)
    learned = learn_predictors(
        by_name, len(weights), terms, frame.missing, frequency=items.freq_weights
    )
    if learned.rows.x.width > MAX_COVARIATES:
        raise DataError(
            f"The covariates make {learned.rows.x.width:,} columns, and the limit is "
            f"{MAX_COVARIATES}. Is an identifier among them?"
        )
    x = learned.rows.x.toarray()
    center = weights @ x / weights.sum()
    return x - center, Covariates(learned.predictors, center), learned.notes


def _checked_groups(group: Column, items: ItemData, orders: Mapping[str, Any]) -> tuple[Ints, Any]:
    if not 2 <= len(group.labels) <= MAX_GROUPS:
        raise DataError(
            f"group= needs 2 to {MAX_GROUPS} groups, and {group.name!r} has "
            f"{len(group.labels):,} in the rows used."
        )
    gaps, merged = [], {}
    for column in items.columns:
        own = [column.take(group.values == g) for g in range(len(group.labels))]
        for label, part in zip(group.labels, own, strict=True):
            refuse_constant(part, f" where {group.name} is {label} ({plural(len(part), 'row')})")
        counts = np.array([part.counts() for part in own if not column.is_numeric])
        for g, level in np.argwhere(counts == 0) if counts.size else ():
            where = f"where {group.name} is {group.labels[g]}"
            gaps.append(f"level {listing([column.labels[level]])} of {column.name!r} {where}")
            merged[column.name] = _merged_levels(column, counts, orders.get(column.name, ()))
    if gaps:
        raise DataError(
            f"No row has {first_few(gaps)}. Each group needs every level, so merge "
            f"those with a neighbour:\n\n    levels={ {**orders, **merged} }"
        )
    return group.values.astype(np.intp), group.labels


def _merged_levels(column: Column, counts: Ints, order: Sequence[Any]) -> list[Any]:
    """Runs of neighbouring levels that every group has, from counts (groups, levels)."""
    labels = column.labels
    members = {"+".join(map(str, one)): one for one in order if isinstance(one, tuple | list)}
    runs: list[list[int]] = [[]]
    for level in range(len(labels)):
        if runs[-1] and counts[:, runs[-1]].any(axis=1).all():
            runs.append([])
        runs[-1].append(level)
    if not counts[:, runs[-1]].any(axis=1).all():
        runs[-2:] = [runs[-2] + runs[-1]]
    merged = [[x for j in run for x in members.get(str(labels[j]), [labels[j]])] for run in runs]
    return [one[0] if len(one) == 1 else tuple(one) for one in merged]
