"""The columns of a sampling design, as a latent model reads them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.data.frames import Frame, read_frame
from ordreg.errors import DataError
from ordreg.numerics.arrays import Bools, Floats, Ints
from ordreg.sampling.design import SamplingDesign
from ordreg.sampling.plan import SamplingPlan
from ordreg.sampling.rows import Roles, usable_rows
from ordreg.sampling.stages import numbered
from ordreg.sampling.survey import Survey


@dataclass(frozen=True, eq=False)
class DesignColumns:
    """A plan, and its columns on all rows. Frequency weights are read apart from it."""

    plan: SamplingPlan
    roles: Roles

    @classmethod
    def of_frame(cls, plan: SamplingPlan, frame: Frame) -> "DesignColumns | None":
        """From options that name columns; None if they ask for nothing."""
        if not (plan.reason or plan.columns):
            return None
        plan.check_names(frame.names)
        return cls(plan, plan.read(frame))

    @classmethod
    def of_values(cls, plan: SamplingPlan, n_rows: int) -> "DesignColumns | None":
        """From options that hold the columns themselves."""
        if not plan.columns:
            return cls(plan, {}) if plan.reason else None
        names, columns = {}, {}
        for role, values in plan.columns.items():
            _check_column(role.split()[0], values, n_rows)
            own = getattr(values, "name", None)
            name = role if own in (None, "") else str(own)
            names[role] = f"{name} ({role})" if name in columns else name
            by_position = values.reset_index(drop=True) if isinstance(values, pd.Series) else values
            columns[names[role]] = by_position
        named = replace(plan, survey=_named(plan.survey, names), subpop=names.get("subpop"))
        return cls.of_frame(named, read_frame(columns))

    @property
    def subpop(self) -> str:
        return self.roles["subpop"].name if "subpop" in self.roles else ""

    def select(
        self, needed: Sequence[Column], counts: Floats | None
    ) -> tuple[Ints | slice, SamplingDesign, list[str]]:
        """The rows that have the `needed` columns and weight; their design; notes on the others."""
        roles = dict(self.roles)
        if counts is not None:
            roles["freq_weights"] = Column("freq_weights", "number", counts)
        used, notes = usable_rows(needed, roles)
        if used is not None and not used.size:
            raise DataError(f"No rows are left to fit. {' '.join(notes)}")
        design = self.plan.design(len(needed[0]), roles, used)
        return slice(None) if used is None else used, design, notes


def one_column(cluster: Any) -> Any:
    """Where options hold the columns themselves, a list of labels is one column, and not stages."""
    if isinstance(cluster, list | tuple) and not any(map(pd.api.types.is_list_like, cluster)):
        return np.array(cluster, dtype=object)
    return cluster


def any_of(columns: Sequence[Column]) -> Column:
    """A column that is missing where all of these are."""
    name = " and ".join(c.name for c in columns) if len(columns) <= 2 else "every column"
    empty = np.logical_and.reduce([column.missing() for column in columns])
    return Column(name, "number", np.where(empty, np.nan, 0.0))


def refuse_one_cluster(columns: Sequence[Column], design: SamplingDesign) -> None:
    """Refuse a pair seen in one cluster only: its scores sum to zero there, and give no error."""
    if design.cluster is None:
        return
    seen = ~np.array([column.missing() for column in columns])
    # Two clusters differ in some binary digit of their numbers.
    in_several = np.zeros((len(columns),) * 2, dtype=bool)
    for digit in range(int(design.cluster.max()).bit_length()):
        odd = (design.cluster >> digit) % 2 == 1
        in_several |= _together(seen[:, odd]) & _together(seen[:, ~odd])
        if in_several.all():
            return
    for i, j in np.argwhere(np.triu(_together(seen) & ~in_several, 1)):
        raise DataError(
            f"{columns[i].name!r} and {columns[j].name!r} are observed together in only one "
            "cluster; standard errors need several."
        )


def _together(seen: Bools) -> Bools:
    """Which two columns (p, n) have any row in common."""
    numbers = seen.astype(np.float32)
    return np.asarray(numbers @ numbers.T > 0)


def _check_column(option: str, values: Any, n_rows: int) -> None:
    if isinstance(values, str):
        raise DataError(
            f"This call has no frame, so {option}= takes the column itself: data[{values!r}]."
        )
    if isinstance(values, Mapping) or np.ndim(values) != 1:
        raise DataError(
            f"{option}= must be one column of values, not a {type(values).__name__}. In a Survey, "
            "a list holds one column for each stage or replicate."
        )
    if len(values) != n_rows:
        raise DataError(f"{option}= has {len(values):,} values, and the data have {n_rows:,} rows.")


def _named(survey: Survey, names: Mapping[str, str]) -> Survey:
    """The survey with each role's name in place of its values."""

    def each(role: str, given: Sequence[Any]) -> list[str] | None:
        return [names[numbered(role, k)] for k in range(len(given))] or None

    return replace(
        survey,
        weights=names.get("sampling_weights"),
        strata=names.get("strata"),
        cluster=each("cluster", survey.stages),
        fpc=each("fpc", survey.corrections),
        replicates=each("replicate", survey.replicates or ()),
    )
