"""Pooled Wald tests: for each term, and of any restrictions."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pandas as pd

from ordreg.core.pooled.complete import OwnTest
from ordreg.core.pooled.parameters import PooledTable
from ordreg.core.wald import as_test, wald_statistic, wald_verdict
from ordreg.numerics.arrays import Floats
from ordreg.numerics.threads import serial_blas
from ordreg.regression.checks.verdicts import tests_frame
from ordreg.regression.estimate import Estimate
from ordreg.regression.inference.anova import anova
from ordreg.regression.inference.submodels import Submodel
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.whole_table import WholeTable


@serial_blas
def pooled_anova(estimates: Sequence[Estimate], pooled: PooledTable) -> pd.DataFrame:
    """Type II tests by D1: each term given all others, but for the interactions that contain it."""
    complete, tables = pooled.each.complete, list(pooled.each.with_mean_covariance(pooled.values))
    own = [anova(one, "wald") for one in estimates] if complete.is_estimated else []

    @cache
    def loss(labels: frozenset[str]) -> tuple[Floats, int]:
        """Each table's statistic for dropping these terms together, and its df."""
        smaller = Submodel(estimates[0], [term for term in pooled.terms if term.label in labels])
        if not smaller.df_lost:
            return np.zeros(len(tables)), 0
        restrictions = smaller.restrictions()
        return np.array([wald_statistic(one, restrictions)[0] for one in tables]), smaller.df_lost

    tests = {}
    for term in pooled.terms:
        above = frozenset(other.label for other in pooled.interactions_of(term))
        (both, df_both), (rest, df_rest) = loss(above | {term.label}), loss(above)
        alone = [OwnTest.in_row(table.loc[term.label]) for table in own]
        tests[term.label] = complete.test("", "", list(both - rest), df_both - df_rest, alone)
    table = tests_frame(tests, "term")
    table.insert(table.columns.get_loc("note"), "test", "Wald (D1)")
    return table if table["note"].any() else WholeTable(table.drop(columns="note"))


def pooled_test(
    estimates: Sequence[Estimate], pooled: PooledTable, restrictions: Floats
) -> HypothesisTest:
    """The D1 test that restrictions @ params is zero, as yet without a name."""
    complete, tables = pooled.each.complete, pooled.each.with_mean_covariance(pooled.values)
    if not len(restrictions):
        return complete.test("", "", [], 0, [])
    statistics, df = zip(*(wald_statistic(table, restrictions) for table in tables), strict=True)
    own = [
        OwnTest.of(as_test("", "", wald_verdict(one.parameters, restrictions)))
        for one in (estimates if complete.is_estimated else ())
    ]
    return complete.test("", "", statistics, df[0], own)
