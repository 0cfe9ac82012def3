"""The parameter table of a model that was fitted to several imputations."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
import pandas as pd

from ordreg.core.parameters import ParameterTable, Printer
from ordreg.core.pooled.complete import CompleteData
from ordreg.core.pooled.scales import Scales
from ordreg.core.pooled.tables import pooled_estimates
from ordreg.core.roles import Role
from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import (
    CovarianceOperator,
    DenseCovariance,
    MeanCovariance,
    check_covariance_size,
)
from ordreg.report.document import degrees
from ordreg.report.estimates import estimate_rows, upper_tail

_MOST_PRINTED_DF = 99_999


@dataclass(frozen=True, eq=False)
class Imputations:
    """The imputations' parameter tables, which have the same names."""

    tables: Sequence[ParameterTable]
    complete: CompleteData

    @cached_property
    def roles(self) -> dict[Role, int]:
        by_place = zip(*(table.roles for table in self.tables), strict=True)
        return dict(zip(map(_pooled_role, by_place), self.tables[0].roles.values(), strict=True))

    @cached_property
    def values(self) -> Floats:
        return np.array([table.values for table in self.tables])

    @cached_property
    def errors(self) -> Floats:
        return np.array([table.std_errors for table in self.tables])

    @cached_property
    def scales(self) -> Scales:
        names = [role.interval for role, count in self.roles.items() for _ in range(count)]
        return Scales.of(names, self.values, self.errors)

    @cached_property
    def df_complete(self) -> Floats | float:
        if self.complete.is_given:
            return self.complete.df
        every = slice(0, len(self.tables[0]))
        return np.mean([table.degrees_of_freedom(every) for table in self.tables], axis=0)

    def estimates(self, alpha: float) -> pd.DataFrame:
        scales, labels = list(self.scales.names), self.tables[0].labels.copy()
        return pooled_estimates(self.values, self.errors, self.df_complete, alpha, scales, labels)

    def pooled(self) -> "PooledTable":
        first, table = self.tables[0], self.estimates(0.05)
        values, errors = table["estimate"].to_numpy(), table["std_error"].to_numpy()
        covariance = DenseCovariance(partial(np.square, errors), partial(self._total, values))
        return PooledTable(
            first.names, values, covariance, self.roles, first.terms, index=first.index, each=self
        )

    def with_mean_covariance(self, pooled: Floats) -> Iterator[ParameterTable]:
        """The pooled estimates and then each imputation's, as the D1 test needs them."""
        first, is_linear = self.tables[0], (self.scales.names == "linear").all()
        for values in (pooled, *self.values):
            own: CovarianceOperator = MeanCovariance([table.covariance for table in self.tables])
            if not is_linear or np.isnan(self.errors).any():
                own = DenseCovariance.from_matrix(self._natural(self._within, values))
            yield ParameterTable(first.names, values, own, self.roles, first.terms)

    @cached_property
    def _within(self) -> Floats:
        """The mean of the covariances, on the pooling scales. NaN where an error is."""
        check_covariance_size(len(self.tables[0]))
        slopes = np.where(np.isnan(self.errors), np.nan, self.scales.slopes(self.values))
        pairs = zip(self.tables, slopes, strict=True)
        total = sum(table.covariance.toarray() * np.outer(s, s) for table, s in pairs)
        return np.asarray(total) / len(self.tables)

    def _total(self, pooled: Floats) -> Floats:
        within, between = self._within, np.cov(self.scales.forward(self.values), rowvar=False)
        return self._natural(within + (1 + 1 / len(self.tables)) * between, pooled)

    def _natural(self, covariance: Floats, values: Floats) -> Floats:
        slopes = self.scales.slopes(values)
        return covariance / np.outer(slopes, slopes)


def _pooled_role(roles: Sequence[Role]) -> Role:
    """The most guarded of the fits' roles. Profile limits cannot be pooled, so it has Wald's."""
    role = max(roles, key=lambda role: bool(role.no_wald_test))
    if role.no_wald_test:
        why = "Near a bound, a pooled Wald test of these is unreliable. Read their intervals."
        role = replace(role, no_wald_test=f"{role.heading}: {why}")
    if role.interval != "own":
        return role
    if role.bounds == (-1, 1):
        return replace(role, interval="fisher")
    return replace(role, interval="log" if role.bounds == (0, math.inf) else "linear")


@dataclass(frozen=True, eq=False, kw_only=True)
class PooledTable(ParameterTable):
    """Its covariance is the total one, and its tests and limits use each row's own df."""

    each: Imputations

    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        table = self.each.estimates(alpha)
        for role, span in self.spans.items():
            own, limits = np.isin(np.arange(len(self)), range(len(self))[span]), table.columns[4:6]
            table.loc[own, limits] = table.loc[own, limits].clip(*role.bounds)
            if role.test == "none":
                table.loc[own, ["statistic", "p_value"]] = np.nan
            elif role.test == "greater":
                statistic, df = table.loc[own, ["statistic", "df"]].to_numpy().T
                table.loc[own, "p_value"] = upper_tail(statistic, df)
        return table

    def degrees_of_freedom(self, part: slice) -> Floats:
        return self.tidy()["df"].to_numpy()[part]

    def rows(self, role: Role, alpha: float, part: slice | None = None) -> pd.DataFrame:
        return self.tidy(alpha).iloc[part or self.spans[role]]

    def _printer(self, alpha: float) -> Printer:
        header = (*estimate_rows({}, alpha, student=True).header, "missing")
        return header, partial(_lines, alpha=alpha)


def _lines(frame: pd.DataFrame, alpha: float) -> list[tuple[str, ...]]:
    """The printed rows, with the missing information last."""
    table, lines = estimate_rows({"": frame}, alpha, student=True), []
    at = table.header.index("df")
    for cells, df, missing in zip(
        table.rows, frame["df"], frame["missing_information"], strict=True
    ):
        shown = f">{degrees(_MOST_PRINTED_DF)}" if df > _MOST_PRINTED_DF else degrees(df)
        shown, share = ("", "") if math.isnan(df) else (shown, f"{missing:.0%}")
        lines.append((*cells[:at], shown, *cells[at + 1 :], share))
    return lines
