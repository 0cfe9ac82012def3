"""Calls on data of awkward shapes: one row, very many levels, rare cells, thousands of dummies."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from harness import Job, simulated, timed

import ordreg


def in_units(
    name: str, call: Callable[[], Any], unit: Callable[[], Any], most: float, what: str
) -> Job:
    """A job whose limit is `most` times the time of `unit`."""
    seconds = timed(unit)[0]
    return Job(name, call, limit=most * seconds, note=lambda: f"{what} takes {seconds:.3g} s")


def in_fits(name: str, formula: str, data: pd.DataFrame, call: Callable, most: float) -> Job:
    m = ordreg.fit(formula, data)
    return in_units(name, lambda: call(m), lambda: ordreg.fit(formula, data), most, "one fit")


def wide_with_rare_cells(n: int = 50_000) -> tuple[str, pd.DataFrame]:
    """60 correlated columns: a spline, and two interacting factors with some very small cells."""
    rng = np.random.default_rng(1)
    common = rng.standard_normal(n)
    columns = {f"x{j}": 10 + 0.8 * common + 0.6 * rng.standard_normal(n) for j in range(8)}
    age = 45 + 8 * common + 10 * rng.standard_normal(n)
    a, b = (rng.choice(k, n, p=(p := 0.55 ** np.arange(k)) / p.sum()) for k in (8, 6))
    latent = 0.1 * sum(columns.values()) + np.sin(age / 15) + 0.1 * a - 0.1 * b + 0.02 * a * b
    latent += rng.logistic(size=n)
    y = np.searchsorted(np.quantile(latent, [0.1, 0.35, 0.7, 0.95]), latent) + 1
    formula = f"y ~ {' + '.join(columns)} + bs(age, df=5) + C(a) * C(b)"
    return formula, pd.DataFrame({**columns, "age": age, "a": a, "b": b, "y": y})


def small_fit() -> Job:
    formula, data = simulated(2_000, 4)
    return Job("fit, 2,000 x 4", lambda: ordreg.fit(formula, data))


def predict_frame() -> Job:
    formula, data = simulated(2_000, 4)
    m, row = ordreg.fit(formula, data), data.iloc[:1]
    return Job("predict, a frame of one row", lambda: m.predict(row), limit=3e-4)


def predict_dict() -> Job:
    formula, data = simulated(2_000, 4)
    m, row = ordreg.fit(formula, data), data.iloc[0].to_dict()
    return Job("predict, a dict of scalars", lambda: m.predict(row), limit=3e-4)


def metrics() -> Job:
    name = "metrics(), 50,000 x 5, 10,000 levels"
    return in_fits(name, *simulated(50_000, 5, levels=10_000), lambda m: m.metrics(), 10)


def effects() -> Job:
    name = "effects on the mean, 50,000 x 5, 10,000 levels"
    formula, data = simulated(50_000, 5, levels=10_000)
    return in_fits(name, formula, data, lambda m: m.marginal_effects(which="mean"), 10)


def diagnose() -> Job:
    name = "diagnose(), 50,000 x 60, rare cells"
    return in_fits(name, *wide_with_rare_cells(), lambda m: m.diagnose(), 30)


def comparison() -> Job:
    name = "compare_multinomial(), 50,000 x 60, rare cells"
    return in_fits(name, *wide_with_rare_cells(), lambda m: m.compare_multinomial(), 60)


def separation() -> Job:
    formula, data = simulated(100_000, 2)
    data["group"] = np.arange(len(data)) % 4_000
    data.loc[data["group"] == 7, "y"] = 5

    def refused() -> None:
        try:
            ordreg.fit(f"{formula} + C(group)", data)
        except ordreg.SeparationError:
            return
        raise AssertionError("The separation was not found.")

    return Job("naming a separation among 4,000 dummies", refused, limit=3)


def growth(name: str, call: Callable[[int], Any]) -> Job:
    """`call` takes a number of rows. Ten times the rows may take twelve times as long."""
    long, short = (lambda: call(1_000_000)), (lambda: call(100_000))
    return in_units(f"{name}, 1,000,000 rows", long, short, 12, "a tenth of the rows")


def intervals() -> Job:
    formula, data = simulated(1_000_000, 10)
    m = ordreg.fit(formula, data)
    return growth("predict_interval", lambda n: len(m.predict_interval(data.iloc[:n])))


def scan() -> Job:
    formula, data = simulated(1_000_000, 10)
    counts = np.random.default_rng(2).integers(0, 3, (100, len(data)), dtype=np.int8).T
    return growth("scan of 100", lambda n: ordreg.scan(formula, data.iloc[:n], counts[:n]))


JOBS = [
    small_fit,
    predict_frame,
    predict_dict,
    metrics,
    effects,
    diagnose,
    comparison,
    separation,
    intervals,
    scan,
]
