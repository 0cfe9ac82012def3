"""The size of `ordreg.scan` with `cluster=`, on simulated families and variants without an effect.

    python validation/scan_families.py                  # every design, 500,000 tests a line
    python validation/scan_families.py twins 2000000

Each line gives the share of p-values below 1e-2, 1e-3 and 1e-4 over that level, so that 1 is
exact, and the inflation factor. A new response is drawn for every 20,000 variants.
"""

import sys

import numpy as np
import pandas as pd
from scipy import special

import ordreg

ROWS = 2_000
COPIES = (5, 20, 100, 600)  # expected, in all rows
LEVELS = np.array([1e-2, 1e-3, 1e-4])
BATCH = 20_000
DESIGNS = {  # children a family, the share of identical twins, A and C, and the levels' shares
    "twins": (2, 0.5, (0.7, 0.1), [85, 10, 4, 1]),
    "even": (2, 0.5, (0.7, 0.1), [1, 1, 1, 1]),
    "sibships": (4, 0.0, (0.5, 0.2), [90, 7, 3]),
    "binary": (2, 1.0, (0.6, 0.0), [96, 4]),
}


def identical(design):
    children, share = DESIGNS[design][:2]
    return np.arange(ROWS // children) < share * ROWS / children


def responses(design, rng):
    children, _, (a, c), shares = DESIGNS[design]
    shared = np.where(identical(design), a + c, a / 2 + c)[:, None]
    noise = np.sqrt(shared) * rng.standard_normal(shared.shape)
    noise = noise + np.sqrt(1 - shared) * rng.standard_normal((len(shared), children))
    x = rng.standard_normal(ROWS)
    y = special.ndtri(np.cumsum(shares)[:-1] / sum(shares)).searchsorted(0.3 * x + noise.ravel())
    return pd.DataFrame({"y": y, "x": x, "family": np.arange(ROWS) // children})


def variants(design, copies, count, rng):
    """Each child gets one of each parent's two alleles, and identical twins get the same."""
    children, same = DESIGNS[design][0], identical(design)
    g = np.zeros((count, len(same), children), dtype=np.int8)
    for _ in range(2):
        alleles = rng.random((2, count, len(same), 1), np.float32) < copies / (2 * ROWS)
        g += np.where(rng.integers(0, 2, g.shape, bool), *alleles)
    g[:, same, 1] = g[:, same, 0]
    return g.reshape(count, ROWS).T


def size(design, copies, tests, seed=0):
    rng = np.random.default_rng([seed, copies])
    g = variants(design, copies, BATCH, rng)
    tables = [
        ordreg.scan("y ~ x", responses(design, rng), g, cluster="family", refit=0)
        for _ in range(-(-tests // BATCH))
    ]
    p = np.concatenate([table["p_value"].dropna() for table in tables])
    return [*(p[:, None] < LEVELS).mean(axis=0) / LEVELS, np.mean([t.inflation for t in tables])]


if __name__ == "__main__":
    tests = int(sys.argv[2]) if sys.argv[2:] else 500_000
    print("| design | copies | 1e-2 | 1e-3 | 1e-4 | inflation |\n|---|--:|--:|--:|--:|--:|")
    for design in sys.argv[1:2] or DESIGNS:
        for copies in COPIES:
            ratios = " | ".join(f"{ratio:.2f}" for ratio in size(design, copies, tests))
            print(f"| {design} | {copies} | {ratios} |", flush=True)
