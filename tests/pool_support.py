"""The imputations that reference/pool.R drew with mice, and fits to them."""

from functools import cache

import numpy as np
import pandas as pd
from support import reference

import ordreg
from ordreg.pooling import pool

FORMULA = "y ~ age + income + selfLR + school"
DESIGN = {"sampling_weights": "w", "cluster": "psu", "strata": "stratum"}


def imputations():
    anes, frozen = ordreg.datasets.load("anes96"), reference("pool")
    i = np.arange(len(anes))
    whole = anes[["age", "income", "selfLR", "ClinLR"]].assign(
        y=np.digitize(anes["PID"].astype(int), [2, 4, 6]) + 1,
        school=pd.cut(anes["educ"], [0, 3, 5, 7], labels=list("abc")),
        w=1 + i % 7 / 3,
        stratum=i % 15,
        psu=i // 15 % 3,
    )
    sets = [whole.copy() for _ in range(frozen["m"])]
    for name, drawn in frozen["imputed"].items():
        for data, values in zip(sets, drawn["values"], strict=True):
            data.loc[drawn["rows"], name] = values
    return sets


@cache
def fits(formula=FORMULA, **options):
    return tuple(ordreg.fit(formula, data, **options) for data in imputations())


def pooled(formula=FORMULA, **options):
    return pool(fits(formula, **options))
