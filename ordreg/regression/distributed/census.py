"""The first pass over a frame in partitions: its labels, its dropped rows and its clusters."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.distributed.factors import refuse_unless_rowwise
from ordreg.data.distributed.tallies import LabelCounts, Tally
from ordreg.data.formulas.factors import Factor
from ordreg.data.formulas.predictors import complete_rows
from ordreg.data.frames import Frame
from ordreg.data.screening import refuse_header_rows
from ordreg.data.text import finite_numbers, refuse_case_twins, refuse_infinite
from ordreg.errors import DataError
from ordreg.numerics.arrays import Floats, Ints, sum_at
from ordreg.regression.options import Specification
from ordreg.regression.sample import (
    missing_note,
    read_response,
    read_roles,
    usable_rows,
    zero_weight_note,
)
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.reading import read_design

MAX_CLUSTERS = 1_000_000
GROUPINGS = ("strata", "cluster")


class Raw(NamedTuple):
    """One partition's columns, coded by its own labels."""

    columns: dict[str, Column]
    response: Column
    roles: dict[str, Column]
    usable: Ints | None

    @classmethod
    def of(cls, spec: Specification, frame: Frame) -> "Raw":
        frame = frame.with_missing(spec.missing)
        columns = {name: frame.column(name) for name in spec.variables}
        refuse_header_rows(columns)
        response, roles = read_response(spec.response, columns), read_roles(spec, frame)
        return cls(columns, response, roles, usable_rows([*columns.values(), response], roles)[0])

    def only_usable(self) -> "Raw":
        if (rows := self.usable) is None:
            return self
        columns, roles = (
            {k: c.take(rows) for k, c in p.items()} for p in (self.columns, self.roles)
        )
        return Raw(columns, self.response.take(rows), roles, None)

    def weights(self) -> tuple[Floats | None, Floats | None]:
        """The frequency weights, and the sampling weights as they are given."""
        frequency, sampling = (self.roles.get(k) for k in ("freq_weights", "sampling_weights"))
        return (
            None if frequency is None else np.rint(frequency.values),
            None if sampling is None else sampling.values,
        )


@dataclass(frozen=True, eq=False)
class Census:
    """What some partitions hold. Censuses of different partitions add up."""

    variables: Mapping[str, LabelCounts]
    response: LabelCounts  # with sums of the frequency weights, and of all weights
    missing: Mapping[str, int]
    n_rows: int
    n_complete: int
    n_usable: int
    offset_sum: float
    groups: pd.DataFrame | None  # observations in each stratum and cluster
    text_groups: frozenset[str]  # which of `GROUPINGS` are text

    @classmethod
    def of(cls, spec: Specification, frame: Frame) -> "Census":
        raw = Raw.of(spec, frame)
        if raw.response.is_numeric:
            refuse_infinite(raw.response)
        every = [*raw.columns.values(), raw.response, *raw.roles.values()]
        complete, used = complete_rows(every), raw.only_usable()
        n_usable, offset = len(used.response), spec.options.offset
        frequency, sampling = used.weights()
        weights = SamplingDesign(n_usable, frequency, sampling).weights
        counts = np.ones(n_usable) if frequency is None else frequency
        if spec.response.code is not None and n_usable:
            refuse_unless_rowwise(Factor.fit(spec.response, used.columns)[0], {})
        plain_response = spec.response.label if spec.response.code is None else None
        repeats = raw.weights()[0]
        return cls(
            {
                k: LabelCounts.of(c, repeats, raw.usable)
                for k, c in raw.columns.items()
                if k != plain_response
            },
            LabelCounts.of(raw.response, repeats, raw.usable, frequency, weights, labelled=True),
            {c.name: 0 if c.is_complete else c.count_missing() for c in every},
            len(frame),
            len(frame if complete is None else complete),
            n_usable,
            0.0 if offset is None else float(finite_numbers(used.columns[offset]).sum()),
            _observations(used.roles, counts),
            frozenset(k for k in GROUPINGS if k in raw.roles and raw.roles[k].kind == "text"),
        )

    def __add__(self, other: "Census") -> "Census":
        missing = Counter(self.missing)
        missing.update(other.missing)
        return Census(
            {name: counts + other.variables[name] for name, counts in self.variables.items()},
            self.response + other.response,
            missing,
            self.n_rows + other.n_rows,
            self.n_complete + other.n_complete,
            self.n_usable + other.n_usable,
            self.offset_sum + other.offset_sum,
            None if self.groups is None else add_groups(self.groups, other.groups),
            self.text_groups | other.text_groups,
        )

    def notes(self) -> list[str]:
        incomplete, weightless = self.n_rows - self.n_complete, self.n_complete - self.n_usable
        notes = [missing_note(incomplete, self.missing)] if incomplete else []
        return [*notes, zero_weight_note(weightless)] if weightless else notes

    def design(self, spec: Specification, nobs: float) -> SamplingDesign:
        """The design, checked, with one row for each of `groups`."""
        counts = np.array([nobs]) if self.groups is None else self.groups.to_numpy()[:, 0]
        roles = {"freq_weights": Column("", "number", counts)}
        if spec.options.sampling_weights is not None:  # the partitions have applied them
            roles["sampling_weights"] = Column("", "number", np.ones(len(counts)))
        if self.groups is None:
            return read_design(1, roles, spec.options.robust)
        for role in (role for role in GROUPINGS if getattr(spec.options, role) is not None):
            codes, labels = self.groups.index.get_level_values(role).factorize()
            make = partial(Tally, getattr(spec.options, role), "text", codes, tuple(labels))
            roles[role] = make(repeats=counts.astype(np.int64))
            if role in self.text_groups:
                refuse_case_twins(roles[role])
        return read_design(len(counts), roles, spec.options.robust)


def groups_of(roles: Mapping[str, Column]) -> tuple[Ints, pd.MultiIndex]:
    """Each row's group, and the groups' labels: a stratum and a cluster, 0 for one not in use."""
    absent = Column("", "categorical", np.zeros(1, dtype=np.intp), (0,))
    columns = {role: roles.get(role, absent) for role in GROUPINGS}
    shape = [max(len(column.labels), 1) for column in columns.values()]
    codes, distinct = pd.factorize(
        np.ravel_multi_index([c.values for c in columns.values()], shape)
    )
    labels = [
        pd.Index(column.labels, tupleize_cols=False).take(which)
        for column, which in zip(columns.values(), np.unravel_index(distinct, shape), strict=True)
    ]
    return codes, pd.MultiIndex.from_arrays(labels, names=list(columns))


def add_groups(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Add sums by group, where a group may lie in both."""
    both = pd.concat([part for part in (first, second) if len(part)] or [first])
    return _bounded(both.groupby(level=GROUPINGS, sort=False).sum())


def _observations(roles: Mapping[str, Column], counts: Floats) -> pd.DataFrame | None:
    if not roles.keys() & GROUPINGS:
        return None
    codes, labels = groups_of(roles)
    return _bounded(pd.DataFrame(sum_at(codes, counts, len(labels)), labels))


def _bounded(groups: pd.DataFrame) -> pd.DataFrame:
    if len(groups) > MAX_CLUSTERS:
        raise DataError(
            f"A fit to a Dask frame takes at most {MAX_CLUSTERS:,} clusters or strata, since the "
            "sums of each come to the client. Use larger clusters, or fit in memory."
        )
    return groups
