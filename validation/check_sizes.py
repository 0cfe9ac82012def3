"""How often each check rejects a true model at the 5% level, on simulated data.

    python validation/check_sizes.py proportionality 3000              # in every design
    python validation/check_sizes.py terms,goodness 2000 logit weights  # in some

The arguments are some of `CHECKS`, the number of samples, and some of `DESIGNS`.
"""

import sys
from functools import partial

import numpy as np
import pandas as pd
from scipy import special

import ordreg
from ordreg.numerics.links import get_link

FORMULA = "y ~ group + x + z"
SHARES = np.array([0.2, 0.5, 0.8])


def respond(data, uniform, link="logit", shares=SHARES):
    """Four levels from a cumulative model, given each row's uniform error."""
    ppf = get_link(link).ppf
    location = 0.6 * (data["group"] - 0.5) + 0.5 * data["x"] - 0.3 * data["z"]
    return data.assign(y=np.searchsorted(ppf(shares), location + ppf(uniform)))


def predictors(rng, n):
    columns = {"group": rng.integers(2, size=n), "x": rng.normal(size=n), "z": rng.random(n) - 0.5}
    return pd.DataFrame(columns)


def independent(rng, link="logit", n=1000):
    return ordreg.fit(FORMULA, respond(predictors(rng, n), rng.random(n), link), link=link)


def patterns(rng, n=1000):
    """18 covariate patterns, so that the Pearson and deviance tests apply."""
    data = predictors(rng, n).assign(x=rng.integers(-1, 2, n), z=rng.integers(-1, 2, n))
    return ordreg.fit(FORMULA, respond(data, rng.random(n)))


def clustered_rows(rng, count, size):
    """`group` is given to whole clusters, and errors correlate at 0.3 within them."""
    cluster = np.arange(count).repeat(size)
    data = predictors(rng, len(cluster)).assign(id=cluster, group=cluster % 2)
    error = 0.3**0.5 * rng.normal(size=count)[cluster] + 0.7**0.5 * rng.normal(size=len(cluster))
    return respond(data, special.ndtr(error))


def clusters(rng, count=200, size=10):
    return ordreg.fit(FORMULA, clustered_rows(rng, count, size), cluster="id")


def weights(rng, n=4000):
    """About 2,000 rows, sampled by response and group, so that an unweighted test would fail."""
    data = respond(predictors(rng, n), rng.random(n))
    chance = np.where((data["y"] == 1) & (data["group"] == 1), 0.25, 0.3 + 0.5 * (data["z"] + 0.5))
    drawn = data.assign(w=1 / chance)[rng.random(n) < chance]
    return ordreg.fit(FORMULA, drawn, sampling_weights="w")


def survey(rng):
    """200 clusters in 10 strata, whose weights run from 1 to 3."""
    data = clustered_rows(rng, 200, 10)
    data = data.assign(stratum=data["id"] // 20, w=1 + data["id"] // 20 / 4.5)
    return ordreg.fit(FORMULA, data, cluster="id", strata="stratum", sampling_weights="w")


def rare(rng, n=600):
    """Robust errors, and a top level of about four rows."""
    data = respond(predictors(rng, n), rng.random(n), shares=np.array([0.3, 0.6, 0.994]))
    return ordreg.fit(FORMULA, data, robust=True)


DESIGNS = {
    "logit": independent,
    "probit": partial(independent, link="probit"),
    "cloglog": partial(independent, link="cloglog"),
    "small": partial(independent, n=200),
    "patterns": patterns,
    "clusters": clusters,
    "few_clusters": partial(clusters, count=40, size=25),
    "weights": weights,
    "survey": survey,
    "rare": rare,
}


def proportionality(m):
    brant = m.brant()
    by_term = brant.table.loc["group", "p_value"]
    return {"brant": brant.pvalue, "brant_term": by_term, "score": m.score_test().pvalue}


def numeric_terms(m):
    return m.nonparallel_tests().loc[["x", "z"], "p_value"].to_dict()


def terms(m):
    tables = {"nonparallel": m.nonparallel_tests(), "scale": m.scale_tests()}
    return {name: table.loc["group", "p_value"] for name, table in tables.items()}


def goodness(m):
    return m.goodness_of_fit().table["p_value"].dropna().to_dict()


def diagnose(m):
    """A report with any finding counts as a rejection."""
    return {"diagnose": float(not m.diagnose().findings)}


CHECKS = {f.__name__: f for f in (proportionality, terms, numeric_terms, goodness, diagnose)}


def pvalues(checks, repeats, design):
    """A row of p-values for each simulated sample."""
    rng = np.random.default_rng(list(DESIGNS).index(design))
    fits = (DESIGNS[design](rng) for _ in range(repeats))
    return pd.DataFrame([{k: p for c in checks for k, p in CHECKS[c](m).items()} for m in fits])


if __name__ == "__main__":
    for design in sys.argv[3:] or DESIGNS:
        found = pvalues(sys.argv[1].split(","), int(sys.argv[2]), design)
        rates = (found < 0.05).sum() / found.count()
        print(design, ", ".join(f"{name} {rate:.1%}" for name, rate in rates.items()), flush=True)
