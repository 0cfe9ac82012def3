"""The size of `ordreg.scan` under its defaults, on simulated variants without an effect.

    python validation/scan_size.py                   # every design, 500,000 tests a line
    python validation/scan_size.py uneven 5000000

Each line gives the share of p-values below 1e-2, 1e-3 and 1e-4 over that level, so that 1 is
exact; and the same at 1e-4 for the score test with a normal tail. A new response is drawn for
every 20,000 variants.
"""

import sys

import numpy as np
import pandas as pd
from scipy import special

import ordreg
from ordreg.numerics.links import get_link

ROWS = 2_000
CARRIERS = (2, 5, 20, 100, 600)
LEVELS = np.array([1e-2, 1e-3, 1e-4])
BATCH = 20_000
DESIGNS = {  # link, shares of the levels where the covariates are zero, and their slope
    "uneven": ("logit", [100, 1, 1, 1], 0.5),
    "graded": ("probit", [85, 10, 4, 1], 0.3),
    "binary": ("logit", [98, 2], 0.0),
    "even": ("cloglog", [1, 1, 1, 1, 1], 0.5),
}


def responses(design, rng):
    link, shares, slope = DESIGNS[design]
    quantile = get_link(link).ppf
    x, s = rng.standard_normal(ROWS), rng.integers(0, 2, ROWS) - 0.5
    cuts = quantile(np.cumsum(shares)[:-1] / sum(shares))
    y = cuts.searchsorted(slope * (x + s) + quantile(rng.random(ROWS)))
    return ("y ~ x + s" if slope else "y ~ 1"), pd.DataFrame({"y": y, "x": x, "s": s}), link


def variants(alleles, count, rng):
    """Each has `alleles` copies, thrown at random among the rows."""
    g = np.zeros((count, ROWS), dtype=np.int8)
    for rows in rng.integers(0, ROWS, (alleles, count)):
        g[np.arange(count), rows] += 1
    return np.minimum(g, 2).T


def size(design, alleles, tests, seed=0):
    """Rejections over those expected at each of `LEVELS`, and of the plain score test at 1e-4."""
    rng, rejected = np.random.default_rng([seed, alleles]), np.zeros(len(LEVELS) + 1)
    g, batches = variants(alleles, BATCH, rng), -(-tests // BATCH)
    for _ in range(batches):
        formula, data, link = responses(design, rng)
        table = ordreg.scan(formula, data, g, link=link)
        rejected[:-1] += (table["p_value"].to_numpy()[:, None] < LEVELS).sum(axis=0)
        rejected[-1] += (plain_score_p(table, data, g) < LEVELS[-1]).sum()
    return rejected / (batches * BATCH * LEVELS[[0, 1, 2, 2]])


def plain_score_p(table, data, g):
    """Of the candidates that can have a small one, from the null fit's predictions."""
    null, g = (
        table.null,
        g[:, table["test"].isin(["saddlepoint", "likelihood ratio"])].astype(float),
    )
    eta, p = null.predict(which="linpred").to_numpy(), null.predict().to_numpy()
    density = null._estimate.family.link.pdf(null.thresholds.to_numpy() - eta[:, None])
    r = -np.diff(density, prepend=0, append=0) / np.maximum(p, 1e-300)
    w, x = (p * r**2).sum(axis=1), np.column_stack([np.ones(ROWS), data[null.slopes.index]])
    g -= x @ np.linalg.solve((x.T * w) @ x, (x.T * w) @ g)
    observed = r[np.arange(ROWS), np.searchsorted(null.levels, data["y"])]
    return 2 * special.ndtr(-np.abs(observed @ g) / np.sqrt(w @ g**2))


if __name__ == "__main__":
    tests = int(sys.argv[2]) if sys.argv[2:] else 500_000
    print("| design | copies | 1e-2 | 1e-3 | 1e-4 | normal tail, 1e-4 |\n|---|--:|--:|--:|--:|--:|")
    for design in sys.argv[1:2] or DESIGNS:
        for alleles in CARRIERS:
            ratios = " | ".join(f"{ratio:.2f}" for ratio in size(design, alleles, tests))
            print(f"| {design} | {alleles} | {ratios} |", flush=True)
