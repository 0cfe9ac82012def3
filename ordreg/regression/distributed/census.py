"""The first pass over a frame in partitions: its labels, its dropped rows and its clusters."""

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
from ordreg.data.formulas.formula import variables_of
from ordreg.data.frames import Frame
from ordreg.data.screening import refuse_header_rows
from ordreg.data.text import finite_numbers, refuse_case_twins, refuse_infinite
from ordreg.errors import DataError
from ordreg.numerics.arrays import Floats, Ints, sum_at
from ordreg.regression.options import Specification
from ordreg.regression.sample import read_response
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.plan import SamplingPlan
from ordreg.sampling.rows import RowCounts, count_rows, design_rows

MAX_CLUSTERS = 1_000_000
_GROUPING = ("strata", "cluster", "fpc")  # the roles that are the same throughout a group


class Raw(NamedTuple):
    """One partition's columns, coded by its own labels."""

    columns: dict[str, Column]
    response: Column
    roles: dict[str, Column]
    usable: Ints | None
    counts: RowCounts

    @classmethod
    def of(cls, spec: Specification, frame: Frame) -> "Raw":
        frame = frame.with_missing(spec.missing)
        columns = frame.columns(spec.variables, borrow=variables_of(spec.terms))
        refuse_header_rows(columns)
        response, roles = read_response(spec.response, columns), spec.options.plan.read(frame)
        counts, usable = count_rows([*columns.values(), response], roles)
        return cls(columns, response, roles, usable, counts)

    def only_usable(self) -> "Raw":
        if (rows := self.usable) is None:
            return self
        columns, roles = (
            {k: c.take(rows) for k, c in p.items()} for p in (self.columns, self.roles)
        )
        return Raw(columns, self.response.take(rows), roles, None, self.counts)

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
    rows: RowCounts
    offset_sum: float
    groups: pd.DataFrame  # by stratum and cluster: the observations in use, and the others
    text_groups: frozenset[str]  # the roles whose labels are text

    @classmethod
    def of(cls, spec: Specification, frame: Frame) -> "Census":
        raw = Raw.of(spec, frame)
        if raw.response.is_numeric:
            refuse_infinite(raw.response)
        used = raw.only_usable()
        n_usable, offset = len(used.response), spec.options.offset
        frequency, sampling = used.weights()
        weights = SamplingDesign(n_usable, frequency, sampling).weights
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
            raw.counts,
            0.0 if offset is None else float(finite_numbers(used.columns[offset]).sum()),
            _observations(raw),
            frozenset(role for role, column in raw.roles.items() if column.kind == "text"),
        )

    def __add__(self, other: "Census") -> "Census":
        return Census(
            {name: counts + other.variables[name] for name, counts in self.variables.items()},
            self.response + other.response,
            self.rows + other.rows,
            self.offset_sum + other.offset_sum,
            add_groups(self.groups, other.groups),
            self.text_groups | other.text_groups,
        )

    @property
    def groups_in_use(self) -> pd.MultiIndex:
        return self.groups.index[self.groups.to_numpy()[:, 0] > 0]

    def design(self, plan: SamplingPlan) -> SamplingDesign:
        """The design, checked, with one row for each of `groups_in_use`."""
        counts = self.groups.to_numpy().T.ravel()  # a row for those in use, then one for the others
        roles = {"freq_weights": Column("", "number", counts)}
        if plan.survey.weights is not None:  # the partitions apply them
            roles["sampling_weights"] = Column("", "number", np.ones(len(counts)))
        for role in (role for role in plan.columns if role.startswith(_GROUPING)):
            name, values = plan.columns[role], self.groups.index.get_level_values(role)
            if role.startswith("fpc"):
                roles[role] = Column(name, "number", np.tile(values.to_numpy(dtype=float), 2))
                continue
            codes, labels = values.factorize()
            make = partial(Tally, name, "text", codes, tuple(labels))
            if role in self.text_groups:
                refuse_case_twins(make(repeats=self.groups.to_numpy().sum(axis=1).astype(np.int64)))
            roles[role] = Column(name, "text", np.tile(codes, 2), tuple(labels))
        return plan.design(len(counts), roles, np.flatnonzero(counts[: len(self.groups)]))


def groups_of(roles: Mapping[str, Column], n_rows: int) -> tuple[Ints, pd.MultiIndex]:
    """Each row's group, and the groups' labels: their strata, clusters and population sizes."""
    columns = {"all": Column("", "categorical", np.zeros(n_rows, dtype=np.intp), (0,))}
    columns |= {role: c.labelled() for role, c in roles.items() if role.startswith(_GROUPING)}
    codes = columns["all"].values
    for column in list(columns.values())[1:]:
        codes = pd.factorize(codes * len(column.labels) + column.values)[0]
    member = np.zeros(codes.max(initial=-1) + 1, dtype=np.intp)
    member[codes] = np.arange(n_rows)
    labels = [
        pd.Index(column.labels, tupleize_cols=False).take(column.values[member])
        for column in columns.values()
    ]
    return codes, pd.MultiIndex.from_arrays(labels, names=list(columns))


def add_groups(first: pd.DataFrame, second: pd.DataFrame) -> pd.DataFrame:
    """Add sums by group, where a group may lie in both."""
    both = pd.concat([part for part in (first, second) if len(part)] or [first])
    codes, labels = both.index.factorize()
    totals = both.groupby(codes).sum().set_axis(labels.set_names(both.index.names))
    return _bounded(totals)


def _observations(raw: Raw) -> pd.DataFrame:
    frequency, rows = raw.weights()[0], design_rows(raw.roles)
    counts = np.zeros((2, len(raw.response)))
    counts[1] = 1 if frequency is None else frequency
    used = slice(None) if raw.usable is None else raw.usable
    counts[0, used] = counts[1, used]
    counts[1] -= counts[0]
    roles = raw.roles
    if rows is not None:
        roles, counts = {role: c.take(rows) for role, c in roles.items()}, counts[:, rows]
    codes, labels = groups_of(roles, counts.shape[1])
    return _bounded(
        pd.DataFrame(np.transpose([sum_at(codes, c, len(labels)) for c in counts]), labels)
    )


def _bounded(groups: pd.DataFrame) -> pd.DataFrame:
    if len(groups) > MAX_CLUSTERS:
        raise DataError(
            f"A fit to a Dask frame takes at most {MAX_CLUSTERS:,} clusters or strata, since the "
            "sums of each come to the client. Use larger clusters, or fit in memory."
        )
    return groups
