"""Size of pooled tests and coverage of pooled intervals, in simulated data with missing values.

python validation/pool.py [repeats] [study ...]
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import ordreg
from ordreg.pooling import pool

M = 10
CUTS = np.array([-1.0, 0.0, 1.2])
SLOPE = 0.6
NODES, WEIGHTS = np.polynomial.hermite_e.hermegauss(40)
# The effect of x from 0 to 1 on the mean of y, in the population, where z is standard normal.
EFFECT = (
    sum(
        sign * special.expit(x * SLOPE + 0.4 * NODES[:, None] - CUTS).sum(axis=1) @ WEIGHTS
        for sign, x in ((1, 1), (-1, 0))
    )
    / WEIGHTS.sum()
)

Outcomes = dict[str, bool]


def covers(row: pd.Series, truth: float) -> bool:
    return row["conf_low"] <= truth <= row["conf_high"]


def normal_draws(
    data: pd.DataFrame, given: np.ndarray, lost: np.ndarray, rng: np.random.Generator
) -> Iterator[pd.DataFrame]:
    """Impute x by Bayesian linear regression: draw the variance, the slopes, and then values."""
    known, x = given[~lost], data["x"].to_numpy()[~lost]
    inverse = np.linalg.inv(known.T @ known)
    slopes = inverse @ known.T @ x
    for _ in range(M):
        sd = np.sqrt(((x - known @ slopes) ** 2).sum() / rng.chisquare(len(x) - len(slopes)))
        drawn = given @ rng.multivariate_normal(slopes, sd**2 * inverse)
        yield data.assign(x=np.where(lost, rng.normal(drawn, sd), data["x"]))


def level_draws(
    y: np.ndarray, cell: np.ndarray, lost: np.ndarray, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Impute codes within cells: draw each cell's shares from their posterior, and then values."""
    counts = np.zeros((cell.max() + 1, y.max() + 1))
    np.add.at(counts, (cell[~lost], y[~lost]), 1)
    for _ in range(M):
        shares = rng.gamma(counts + 0.1).cumsum(axis=1)
        drawn = (rng.random((len(y), 1)) * shares[cell, -1:] > shares[cell]).sum(axis=1)
        yield np.where(lost, drawn, y)


def regression(rng: np.random.Generator, psus: int = 600, **design: str) -> Outcomes:
    """600 rows, of which about 35% lack x, more often at high levels. g has no effect."""
    n = 600
    psu = np.arange(n) % psus
    x, z, own = rng.standard_normal((3, n))
    # The error is logistic whatever the share of it that a cluster has in common.
    error = special.logit(special.ndtr(0.3 * rng.standard_normal(psus)[psu] + 0.91**0.5 * own))
    y = np.digitize(SLOPE * x + 0.4 * z + error, CUTS)
    data = pd.DataFrame({"y": y, "x": x, "z": z, "g": rng.choice(list("abcd"), n), "psu": psu})
    data = data.assign(stratum=psu // 2, w=rng.uniform(0.5, 2, n))
    given = np.column_stack([np.eye(4)[y], z, pd.get_dummies(data["g"], drop_first=True)])
    lost = rng.random(n) < special.expit(-1.3 + 0.45 * y)
    sets = normal_draws(data, given.astype(float), lost, rng)
    pooled = pool(ordreg.fit("y ~ x + z + g", one, **design) for one in sets)
    brant = pooled.brant()
    return {
        "slope covered": covers(pooled.tidy().loc["x"], SLOPE),
        "  by one imputation": covers(pooled.fits[0].tidy().loc["x"], SLOPE),
        "effect covered": covers(
            pooled.marginal_effects({"x": [0, 1]}, which="mean").iloc[0], EFFECT
        ),
        "prediction covered": covers(
            pooled.predict_interval({"x": 1, "z": 0, "g": "a"}).iloc[0],
            special.expit(CUTS[0] - SLOPE),
        ),
        "anova rejects": pooled.anova().loc["g", "p_value"] < 0.05,
        "wald_test rejects": pooled.wald_test(f"x = {SLOPE}, z = 0.4").pvalue < 0.05,
        "brant rejects": brant.pvalue < 0.05,
        "  for x": brant.table.loc["x", "p_value"] < 0.05,
    }


def mixed(rng: np.random.Generator) -> Outcomes:
    """60 groups of 6 with a standard deviation of 1. A quarter of x is missing."""
    group, x = np.arange(360) // 6, rng.standard_normal(360)
    y = np.digitize(SLOPE * x + rng.standard_normal(60)[group] + rng.logistic(size=360), CUTS)
    data, lost = pd.DataFrame({"y": y, "x": x, "id": group}), rng.random(360) < 0.25
    given = np.column_stack([np.eye(4)[y], data.groupby("id")["y"].transform("mean")])
    sets = normal_draws(data, given, lost, rng)
    table = pool(ordreg.fit("y ~ x + (1 | id)", one) for one in sets).tidy()
    return {
        "slope covered": covers(table.loc["x"], SLOPE),
        "sd covered": covers(table.loc["sd: id"], 1),
    }


def polychoric(rng: np.random.Generator) -> Outcomes:
    """400 pairs with a correlation of 0.7, of which about 35% lack the second answer."""
    a, b = np.digitize(rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 400), [-0.5, 0.5]).T
    lost = rng.random(400) < 0.2 + 0.15 * a
    pooled = pool(ordreg.polychoric(a, drawn) for drawn in level_draws(b, a, lost, rng))
    return {"rho covered": covers(pooled.tidy().loc["rho"], 0.7)}


def twins(rng: np.random.Generator) -> Outcomes:
    """1,000 pairs, in 30% of which the second twin's answer is missing."""
    dz, own = np.arange(1000) % 2, rng.standard_normal((2, 1000))
    r = np.where(dz, 0.45, 0.7)  # A = 0.5 and C = 0.2
    a, b = np.digitize([own[0], r * own[0] + np.sqrt(1 - r**2) * own[1]], [-0.5, 0.5])

    def fitted(drawn: np.ndarray) -> object:
        return ordreg.twin_table(*(pd.crosstab(a[dz == k], drawn[dz == k]) for k in (0, 1)))

    pooled = pool(map(fitted, level_draws(b, 3 * dz + a, rng.random(1000) < 0.3, rng)))
    return {
        "A covered": covers(pooled.components.loc["A"], 0.5),
        "wald_test rejects": pooled.wald_test("A = 0.5, C = 0.2").pvalue < 0.05,
    }


STUDIES: dict[str, Callable[[np.random.Generator], Outcomes]] = {
    "plain": regression,
    "survey-15-df": partial(
        regression, psus=30, sampling_weights="w", cluster="psu", strata="stratum"
    ),
    "polychoric": polychoric,
    "twins": twins,
    "mixed": mixed,
}


def rates(study: str, repeats: int) -> pd.Series:
    seeds = (np.random.default_rng([list(STUDIES).index(study), i]) for i in range(repeats))
    return pd.DataFrame(map(STUDIES[study], seeds)).mean()


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 1000
    for study in sys.argv[2:] or STUDIES:
        print(f"\n{study}: {repeats:,} samples, {M} imputations each, percent", flush=True)
        print((100 * rates(study, repeats)).round(1).to_string(), flush=True)
