"""Coverage of design-based intervals, in stratified two-stage samples from a simulated population.

    python validation/surveys.py [repeats]

The population has 15 strata of 10 clusters of 100 people, with a cluster effect. A sample draws
two clusters a stratum, and 30 people from each, who answer at unequal rates that the weights undo.
The subpopulation lives in a third of the clusters, so many sampled clusters hold none of it. The
truth is the fit to the whole population or subpopulation.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy.linalg import hadamard

import ordreg

FORMULA = "y ~ x + area"
STRATA, CLUSTERS, PEOPLE, DRAWN = 15, 10, 100, 30


def population(rng):
    cluster = np.arange(STRATA * CLUSTERS).repeat(PEOPLE)
    area, effect, home = rng.normal(size=(3, STRATA * CLUSTERS))[:, cluster]
    x = rng.normal(size=len(cluster))
    latent = 0.5 * x + 0.3 * area + 0.5 * effect + rng.logistic(size=len(cluster))
    return pd.DataFrame(
        {
            "y": np.digitize(latent, [-1, 0, 1]),
            "x": x,
            "area": area,
            "minority": (home > 0.43) & (rng.random(len(cluster)) < 0.7),
            "stratum": cluster // CLUSTERS,
            "psu": cluster,
        }
    )


def draw(rng, people):
    """A sample, with its weights and 16 replicates by Fay's method."""
    within = rng.permuted(np.tile(np.arange(CLUSTERS), (STRATA, 1)), axis=1)[:, :2]
    clusters = (within + CLUSTERS * np.arange(STRATA)[:, None]).ravel()
    chosen = rng.permuted(np.tile(np.arange(PEOPLE), (len(clusters), 1)), axis=1)[:, :DRAWN]
    sample = people.iloc[(chosen + PEOPLE * clusters[:, None]).ravel()]
    half = np.tile([1, -1], STRATA).repeat(DRAWN)
    rate = np.where(sample["y"] == 0, 0.5, 0.9)
    factors = 1 + 0.5 * half * hadamard(16)[:, 1:][:, sample["stratum"]]
    replicates = {f"w{r}": factor / rate for r, factor in enumerate(factors)}
    sample = sample.assign(w=1 / rate, clusters=CLUSTERS, people=PEOPLE, row=sample.index)
    return sample.assign(**replicates)[rng.random(len(sample)) < rate]


DESIGNS = {
    "strata and clusters": ordreg.Survey("w", "stratum", "psu"),
    "two stages with `fpc`": ordreg.Survey("w", "stratum", ["psu", "row"], ["clusters", "people"]),
    "Fay's replicates": ordreg.Survey(
        "w", replicates=[f"w{r}" for r in range(16)], method="fay", rho=0.5
    ),
}


def coverage(people, survey, subpop, repeats, rng):
    """The share of 95% intervals that cover each slope."""
    truth = ordreg.fit(FORMULA, people.query(subpop) if subpop else people).params.iloc[:2]
    covered = []
    for _ in range(repeats):
        m = ordreg.fit(FORMULA, draw(rng, people), survey=survey, subpop=subpop)
        lower, upper = m.conf_int().iloc[:2].to_numpy().T
        covered.append((lower < truth) & (truth < upper))
    return np.mean(covered, axis=0)


if __name__ == "__main__":
    warnings.simplefilter("ignore", ordreg.OrdregWarning)
    repeats = int(sys.argv[1]) if sys.argv[1:] else 1000
    rng = np.random.default_rng(0)
    people = population(rng)
    print("| design | rows | a person's slope | a cluster's slope |\n|---|---|--:|--:|")
    for name, survey in DESIGNS.items():
        for subpop in (None, "minority"):
            shares = " | ".join(f"{x:.1%}" for x in coverage(people, survey, subpop, repeats, rng))
            print(f"| {name} | {'subpopulation' if subpop else 'all'} | {shares} |", flush=True)
