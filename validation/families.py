"""The stereotype's tests and search, and what `diagnose` says of families, on simulated data.

python validation/families.py [sizes|peaks|findings] [samples]
"""

import sys
from collections import Counter
from contextlib import suppress

import numpy as np
import pandas as pd
from scipy import special

import ordreg
from ordreg.numerics.links import get_link
from ordreg.regression.checks.diagnosis.order_findings import check_order
from ordreg.regression.checks.diagnosis.rival_findings import check_other_models
from ordreg.regression.checks.prediction.lineup import Rivals

CUTS = np.array([-1.5, -0.5, 0.5, 1.5])


def predictors(rng, n, width):
    return pd.DataFrame(rng.normal(size=(n, width))).add_prefix("x")


def location(data, strength):
    return strength * data.to_numpy().sum(axis=1) / np.sqrt(data.shape[1])


def stereotype(rng, scores, strength, n=1000, width=4):
    data = predictors(rng, n, width)
    logits = np.outer(location(data, strength), scores)
    return data.assign(y=(logits + rng.gumbel(size=logits.shape)).argmax(axis=1))


def cumulative(rng, link="logit", strength=1.0, n=2000, width=4):
    data, ppf = predictors(rng, n, width), get_link(link).ppf
    latent = location(data, strength) + ppf(rng.random(n))
    return data.assign(y=np.searchsorted(ppf(special.expit(CUTS)), latent))


def continuation(rng, n=2000):
    data = predictors(rng, n, 4)
    passes = location(data, 1.0)[:, None] + rng.logistic(size=(n, 4)) > [-1.5, -1, -0.5, 0]
    return data.assign(y=passes.cumprod(axis=1).sum(axis=1))


def rejections(rng):
    """Whether each true hypothesis about a stereotype model is rejected at the 5% level."""
    m = ordreg.fit("y ~ .", stereotype(rng, [0, 0.4, 0.4, 0.7, 1], 1.5), family="stereotype")
    low, high = m.level_scores().loc[3, ["conf_low", "conf_high"]]
    noise = stereotype(rng, np.zeros(5), 0)
    none, null = (ordreg.fit(formula, noise, family="stereotype") for formula in ("y ~ .", "y ~ 1"))
    return {
        "level_tests": m.level_tests().loc["2 - 1", "p_value"] < 0.05,
        "interval of a score": not low < 0.7 < high,
        "score_test": m.score_test().pvalue < 0.05,
        "level_tests, no effects": none.level_tests().loc["2 - 1", "p_value"] < 0.05,
        "z of a slope, no effects": none.pvalues["x0"] < 0.05,
        "anova, no effects": none.anova().loc["x0", "p_value"] < 0.05,
        "test against no predictors": ordreg.compare(null, none)["p_value"].iloc[1] < 0.05,
    }


def lower_peak(rng):
    """Whether some random start climbs higher than the fit, where two directions compete."""
    n = int(rng.choice([60, 300]))
    data = predictors(rng, n, 3)
    logits = data.to_numpy() @ rng.normal(0, rng.choice([0.1, 1, 2]), (3, 4))
    data["y"] = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    try:
        m = ordreg.fit("y ~ .", data, family="stereotype")
    except ordreg.SeparationError:
        return {"separated": True}
    likelihood = m._estimate.likelihood()
    heights = [likelihood.climb(rng.normal(size=len(m.params)), 40).value for _ in range(6)]
    return {"lower peak": max(heights) > m.llf + 1e-6}


DESIGNS = {
    "true logit": cumulative,
    "true logit, no effects": lambda rng: cumulative(rng, strength=0),
    "true logit, weak and wide": lambda rng: cumulative(rng, strength=0.3, width=30),
    "true cloglog": lambda rng: cumulative(rng, "cloglog", 0.7),
    "cloglog": lambda rng: cumulative(rng, "cloglog", 0.7),
    "continuation": continuation,
    "two levels swapped": lambda rng: cumulative(rng).replace({"y": {1: 2, 2: 1}}),
    "two levels alike": lambda rng: stereotype(rng, [0, 0.5, 0.5, 1], 2.0, n=2000),
}
WORDS = {"other model": "predicts held", "order": "wrong order", "merge": "merging them"}


def findings(rng, design):
    """Which of the findings on links, families and levels `diagnose` gives a cumulative fit."""
    link = "cloglog" if design == "true cloglog" else "logit"
    rivals, text = Rivals(ordreg.fit("y ~ .", DESIGNS[design](rng), link=link)._estimate), ""
    for check in (check_other_models, check_order):
        with suppress(ordreg.OrdregError):  # the check is skipped
            text += " ".join(finding.text for finding in check(rivals).findings)
    return {name: words in text for name, words in WORDS.items()}


def rates(study, samples, *arguments):
    rng, counts = np.random.default_rng(0), Counter()
    for _ in range(samples):
        counts.update({name: int(met) for name, met in study(rng, *arguments).items()})
    return {name: count / samples for name, count in counts.items()}


if __name__ == "__main__":
    what, samples = sys.argv[1], int(sys.argv[2])
    if what == "findings":
        for design in DESIGNS:
            print(design, rates(findings, samples, design), flush=True)
    else:
        print(rates({"sizes": rejections, "peaks": lower_peak}[what], samples))
