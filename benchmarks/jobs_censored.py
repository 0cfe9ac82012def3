"""Censored responses, simulated, beside rms::orm where it runs without icenReg."""

import numpy as np
import pandas as pd
from harness import Job, r_peer

import ordreg

FORMULA = "interval(low, high) ~ x + arm"


def simulate(n_rows: int, vague: float | None) -> pd.DataFrame:
    """A share `vague` of the rows lie in an interval one unit wide; None censors on the right."""
    rng = np.random.default_rng(1)
    x, arm, phase = rng.normal(size=n_rows), rng.integers(0, 2, n_rows), rng.random(n_rows)
    y = (0.8 * x + 0.5 * arm + rng.logistic(size=n_rows)).round(5)
    if vague is None:
        end = rng.normal(1, 2, n_rows).round(5) + 5e-6
        low, high = np.minimum(y, end), np.where(y > end, np.inf, y)
    else:
        visit, censored = np.floor(y + phase) - phase, rng.random(n_rows) < vague
        low, high = np.where(censored, visit, y), np.where(censored, visit + 1, y)
    return pd.DataFrame({"x": x, "arm": arm, "low": low, "high": high})


def job(name: str, n_rows: int, vague: float | None, with_peer: bool = False) -> Job:
    data = simulate(n_rows, vague)

    def ours():
        m = ordreg.fit(FORMULA, data)
        return np.append(m.slopes, m.bse.iloc[:2])

    call = (
        "o <- orm(Ocens(low, high) ~ x + arm, d, eps = 1e-8); list(o, vcov(o, intercepts = 'none'))"
    )
    answer = "c(tail(coef(m[[1]]), 2), sqrt(diag(m[[2]])))"
    peers = [r_peer("orm", ["rms"], data, call, answer, floor=4)] if with_peer else []
    return Job(f"{name}, {n_rows:,} rows", ours, peers)


def five_thousand_levels() -> Job:
    return job("right-censored, about 5,000 levels", 8_400, None, with_peer=True)


def right() -> Job:
    return job("right-censored", 20_000, None, with_peer=True)


def some_intervals() -> Job:
    return job("30% in overlapping intervals", 5_000, 0.3)


def more_intervals() -> Job:
    return job("30% in overlapping intervals", 20_000, 0.3)


def all_intervals() -> Job:
    return job("all in intervals", 20_000, 1.0)


JOBS = [five_thousand_levels, right, some_intervals, more_intervals, all_intervals]
