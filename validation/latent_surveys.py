"""Coverage of 95% intervals of latent correlations and twin shares under simulated designs.

Run as `python validation/latent_surveys.py [samples]`.
"""

import sys

import numpy as np
import pandas as pd

import ordreg

RHO, A, C = 0.5, 0.5, 0.2
BETWEEN = 0.15  # the share of each latent variance that lies between clusters
# The number of clusters, the rows or pairs drawn in each, and whether sampling is informative.
DESIGNS = {"survey": (40, 40, True), "20 clusters": (20, 50, False), "6 clusters": (6, 150, False)}


def pairs_of(rng, rho):
    first, other = rng.standard_normal((2, len(rho)))
    return np.column_stack([first, rho * first + np.sqrt(1 - rho**2) * other])


def sampled(rng, data, high, informative):
    """Informative sampling keeps all rows that are `high`, and a third of the others."""
    chance = np.where(high | (not informative), 1, 1 / 3)
    data = data.assign(w=1 / chance, h=data["g"] % 10)[rng.random(len(data)) < chance]
    return data, {"cluster": "g"} | (
        {"sampling_weights": "w", "strata": "h"} if informative else {}
    )


def correlation_limits(rng, clusters, size, informative):
    g = np.arange(clusters).repeat(size)
    z = np.sqrt(BETWEEN) * pairs_of(rng, np.full(clusters, RHO))[g]
    z += np.sqrt(1 - BETWEEN) * pairs_of(rng, np.full(len(g), RHO))
    x, y = np.digitize(z.T, [-0.5, 0.6])
    data = pd.DataFrame({"x": x, "y": y, "u": z[:, 0], "g": g})
    data, names = sampled(rng, data, x + y > 2, informative)
    columns = {option: data[name] for option, name in names.items()}
    items = data[["x", "y", *names.values()]]
    fits = {
        "polychoric, design ignored": ordreg.polychoric(data["x"], data["y"]),
        "polychoric": ordreg.polychoric(data["x"], data["y"], **columns),
        "polyserial": ordreg.polyserial(data["u"], data["y"], **columns),
        "pairwise": ordreg.correlations(items, **names),
        "fiml": ordreg.correlations(items, method="fiml", **names),
    }
    return {name: (fit.tidy().iloc[0], RHO) for name, fit in fits.items()}


def twin_limits(rng, clusters, size, informative):
    g = np.arange(clusters).repeat(size)
    dz = np.arange(len(g)) % 2
    within = (C - BETWEEN + A * (1 - dz / 2)) / (1 - BETWEEN)
    z = np.sqrt(BETWEEN) * rng.standard_normal((clusters, 1))[g]
    y = np.digitize(z + np.sqrt(1 - BETWEEN) * pairs_of(rng, within), [-0.5, 0.6])
    wide = pd.DataFrame({"pair": np.arange(len(g)), "zyg": np.array(["MZ", "DZ"])[dz], "g": g})
    wide, names = sampled(rng, wide, y.sum(axis=1) > 2, informative)
    data = pd.concat([wide.assign(y=y[wide["pair"], twin]) for twin in (0, 1)], ignore_index=True)
    shares = ordreg.twin("y ~ 1", data, "pair", "zyg", **names).components
    return {"twin, A": (shares.loc["A"], A), "twin, C": (shares.loc["C"], C)}


def coverage(design, samples, seed=0):
    rng, hits = np.random.default_rng(seed), []
    for _ in range(samples):
        rows = correlation_limits(rng, *design) | twin_limits(rng, *design)
        hits.append({k: r["conf_low"] < true < r["conf_high"] for k, (r, true) in rows.items()})
    return pd.DataFrame(hits).mean()


if __name__ == "__main__":
    count = int(sys.argv[1]) if sys.argv[1:] else 600
    print(pd.DataFrame({name: coverage(one, count) for name, one in DESIGNS.items()}).round(3))
