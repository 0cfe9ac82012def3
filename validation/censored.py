"""Coverage of 95% intervals, and size of the likelihood ratio, with simulated censored responses.

python validation/censored.py [repeats]
"""

import sys

import numpy as np
import pandas as pd
from scipy import stats

import ordreg

SLOPE = 0.8
KINDS = ("limits", "right", "some intervals", "all intervals", "one inspection")


def simulate(kind, n, rng):
    """The latent value is the response itself, and `arm` has no effect."""
    x, arm = rng.normal(size=n), rng.integers(0, 2, n)
    y = SLOPE * x + rng.logistic(size=n)
    if kind == "limits":
        limit = rng.choice([-1.5, -0.5, 0.0], n)
        low, high = np.where(y < limit, np.nan, y), np.maximum(y, limit)
    elif kind == "right":
        end = rng.normal(1, 2, n)
        low, high = np.minimum(y, end), np.where(y > end, np.nan, y)
    elif kind == "one inspection":
        visit = rng.normal(0, 2, n)
        low, high = np.where(y > visit, visit, np.nan), np.where(y > visit, np.nan, visit)
    else:
        phase, vague = rng.random(n), rng.random(n) < (1 if kind == "all intervals" else 0.3)
        visit = np.floor(y + phase) - phase
        low, high = np.where(vague, visit, y), np.where(vague, visit + 1, y)
    return pd.DataFrame({"x": x, "arm": arm, "low": low, "high": high})


def outcomes(kind, n, rng):
    m = ordreg.fit("interval(low, high) ~ x + arm", simulate(kind, n, rng))
    low, high = m.conf_int().loc["x"]
    at_zero = m._estimate.description.censoring.limits[:-1, 1].searchsorted(0.25) - 1
    first, last = m.conf_int().iloc[2 + at_zero]
    rejected = m.anova().loc["arm", "statistic"] > stats.chi2.ppf(0.95, 1)
    return m.params["x"], low < SLOPE < high, first < 0.25 < last, rejected


if __name__ == "__main__":
    repeats = int(sys.argv[1]) if sys.argv[1:] else 1000
    print("| censoring | rows | mean slope | its coverage | threshold's | size |")
    print("|---|--:|--:|--:|--:|--:|")
    for kind in KINDS:
        for n in (100, 500):
            rng = np.random.default_rng(n)
            slope, *shares = np.mean([outcomes(kind, n, rng) for _ in range(repeats)], axis=0)
            percents = " | ".join(f"{share:.1%}" for share in shares)
            print(f"| {kind} | {n} | {slope:.3f} | {percents} |", flush=True)
