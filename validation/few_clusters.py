"""How often default tests reject a true null with few clusters, on simulated data.

    python validation/few_clusters.py [repeats]

The latent variable has a normal cluster effect. `between` is a treatment given to half of the
clusters, `within` varies inside them with a slope that differs by cluster, and both average zero.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import ordreg


def simulate(rng, sizes, sd):
    cluster = np.arange(len(sizes)).repeat(sizes)
    between, within = rng.permutation(len(sizes))[cluster] % 2, rng.normal(size=len(cluster))
    intercepts, slopes = rng.normal(0, [[sd], [sd / 3]], (2, len(sizes)))[:, cluster]
    latent = intercepts + slopes * within + rng.logistic(size=len(cluster))
    y = np.digitize(latent, [-1, 0, 1])
    return pd.DataFrame({"y": y, "between": between, "within": within, "id": cluster})


def rejections(n_clusters, equal, sd, repeats, seed=0, **options):
    """The shares rejected at 5%: each term's t test, and their joint F test."""
    rng, pvalues = np.random.default_rng(seed), []
    sizes = np.full(n_clusters, 30) if equal else np.geomspace(8, 80, n_clusters).astype(int)
    for _ in range(repeats):
        m = ordreg.fit("y ~ between + within", simulate(rng, sizes, sd), cluster="id", **options)
        pvalues.append([*m.pvalues.iloc[:2], m.wald_test("between, within").pvalue])
    return (np.array(pvalues) < 0.05).mean(axis=0)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ordreg.OrdregWarning)
    repeats = int(sys.argv[1]) if sys.argv[1:] else 2000
    print("| clusters | sizes | sd | between | within | joint |\n|--:|---|--:|--:|--:|--:|")
    for n_clusters in (4, 6, 10, 20):
        for equal, sd in ((True, 0.3), (True, 1.0), (False, 0.3), (False, 1.0)):
            shares = " | ".join(f"{x:.1%}" for x in rejections(n_clusters, equal, sd, repeats))
            sizes = "30" if equal else "8 to 80"
            print(f"| {n_clusters} | {sizes} | {sd} | {shares} |", flush=True)
