"""Coverage of intervals for effects, and accuracy of `validate` and `power`, on simulated data.

python validation/effects.py [design] [samples]

Covariates are drawn afresh for each sample, and the true values are those of the population.
"""

import sys
import warnings
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
import pandas as pd
from scipy.optimize import brentq
from scipy.special import expit, logit, ndtr

import ordreg
from ordreg.report.progress import progress

CUTS = np.array([-1.0, 0.3, 1.5])
SLOPE = 0.7


@dataclass(frozen=True)
class Population:
    """A logit model in an arm and a standard normal x, which may also enter the scale."""

    arm: tuple[float, ...] = (0.6, 0.6, 0.6)
    spread: float = 0.0

    def cumulative(self, arm, x):
        location = np.multiply.outer(arm, self.arm) + SLOPE * x[:, None]
        return expit((CUTS - location) / np.exp(self.spread * x)[:, None])

    def draw(self, rng, n, uniforms=None, x=None):
        arm = rng.integers(2, size=n)
        x = rng.standard_normal(n) if x is None else x
        uniforms = rng.random(n) if uniforms is None else uniforms
        y = 1 + (self.cumulative(arm, x) < uniforms[:, None]).sum(axis=1)
        return pd.DataFrame({"y": y, "arm": arm, "x": x})

    @cached_property
    def truth(self):
        nodes, weights = np.polynomial.hermite_e.hermegauss(60)

        def shares(arm, x):
            below = weights @ self.cumulative(np.full(len(x), arm), x) / weights.sum()
            return np.diff(below, prepend=0, append=1)

        control, treated = shares(0, nodes), shares(1, nodes)
        slope = sum(shares(a, nodes + 1e-5) - shares(a, nodes - 1e-5) for a in (0, 1)) / 4e-5
        wins = np.outer(treated, control)
        return {
            "effect on a level": np.append(treated - control, slope),
            "risk difference": (control - treated).cumsum()[:-1],
            "average prediction": np.append(control, treated),
            "win probability": np.tril(wins, -1).sum() + wins.trace() / 2,
        }


def covers(table, truth):
    return ((table["conf_low"] <= truth) & (truth <= table["conf_high"])).mean()


def effects(m, population):
    tables = (
        m.marginal_effects(),
        m.marginal_effects("arm", which="exceedance"),
        m.average_predictions(at={"arm": [0, 1]}),
        m.win_probability("arm"),
    )
    pairs = zip(population.truth.items(), tables, strict=True)
    return {name: covers(table, truth) for (name, truth), table in pairs}


SCALED, UNEQUAL, PLAIN = Population(spread=0.2), Population(arm=(0.3, 0.6, 0.9)), Population()


def scale(rng):
    """400 rows, with x in both the location and the scale."""
    m = ordreg.fit("y ~ arm + x", SCALED.draw(rng, 400), scale="x")
    gap = CUTS[1] - CUTS[0]
    unit = [0.6 / gap, SLOPE / gap, 0.2, -CUTS[0] / gap, 1 / gap, (CUTS[2] - CUTS[0]) / gap]
    deviation = np.sqrt(0.6**2 / 4 + SLOPE**2 + np.pi**2 / 3 * np.exp(2 * 0.2**2))
    standardized = m.identify("standardized").conf_int().iloc[:2]
    return effects(m, SCALED) | {
        "profile": covers(m.conf_int(method="profile"), [0.6, SLOPE, 0.2, *CUTS]),
        "unit": covers(m.identify("unit").conf_int().drop(["1|2", "2|3"]), unit),
        "standardized slope": covers(standardized, np.array([0.6, SLOPE]) / deviation),
    }


def nonparallel(rng):
    """400 rows, with an effect of the arm that grows over the cutpoints."""
    m = ordreg.fit("y ~ arm + x", UNEQUAL.draw(rng, 400), nonparallel="arm")
    profile = covers(m.conf_int(method="profile"), [SLOPE, *UNEQUAL.arm, *CUTS])
    return effects(m, UNEQUAL) | {"profile": profile}


def survey(rng):
    """200 clusters of 5 with correlated errors; the two upper levels are sampled at half rate."""
    cluster = np.arange(1000) // 5
    normal = np.sqrt(0.3) * rng.standard_normal(200)[cluster] + rng.normal(0, 0.7**0.5, 1000)
    data = PLAIN.draw(rng, 1000, ndtr(normal))
    data = data.assign(cluster=cluster, weight=1 + (data["y"] > 2))
    data = data[rng.random(1000) < 1 / data["weight"]]
    return effects(
        ordreg.fit("y ~ arm + x", data, sampling_weights="weight", cluster="cluster"), PLAIN
    )


def clustered(rng):
    """40 clusters of 25 with weights, in which x varies mostly between clusters."""
    cluster = np.arange(1000) // 25
    x = np.sqrt(0.8) * rng.standard_normal(40)[cluster] + rng.normal(0, 0.2**0.5, 1000)
    data = PLAIN.draw(rng, 1000, x=x).assign(cluster=cluster, weight=rng.uniform(1, 3, 1000))
    return effects(
        ordreg.fit("y ~ arm + x", data, sampling_weights="weight", cluster="cluster"), PLAIN
    )


def continuous(rng):
    """200 rows of a skewed response, log y = (0.6 arm + 0.7 x + a logistic error) / 3."""
    arm, x = rng.integers(2, size=200), rng.standard_normal(200)
    y = np.exp((0.6 * arm + SLOPE * x + rng.logistic(size=200)) / 3)
    m = ordreg.fit("y ~ arm + x", {"y": y, "arm": arm, "x": x})
    means = np.exp([0, 0.2]) * (np.pi / 3) / np.sin(np.pi / 3)
    found = {
        "mean difference": covers(m.marginal_effects("arm", {"x": 0}, which="mean"), np.ptp(means))
    }
    for q in (0.5, 0.9):
        asked, given = {"which": "quantile", "q": q}, np.exp((logit(q) + np.array([0, 0.6])) / 3)
        averaged = _marginal_quantiles(q)
        checks = {
            "one row": (m.predict_interval({"arm": [0, 1], "x": [0, 0]}, **asked), given),
            "averaged": (m.average_predictions({"arm": [0, 1]}, **asked), averaged),
            "difference": (m.marginal_effects("arm", **asked), np.ptp(averaged)),
            "ratio": (m.marginal_effects("arm", **asked, ratios=True), np.exp(0.2)),
            "slope": (m.marginal_effects("x", {"arm": 0}, **asked), averaged[0] * SLOPE / 3),
        }
        found |= {f"{q} quantile, {name}": covers(*pair) for name, pair in checks.items()}
    return found


@cache
def _marginal_quantiles(q):
    """Those of each arm of `continuous`, over the population's x."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(60)
    latent = brentq(lambda t: weights @ expit(t - SLOPE * nodes) / weights.sum() - q, -20, 20)
    return np.exp((latent + np.array([0, 0.6])) / 3)


def bootstrap(rng):
    """400 rows and 119 resamples."""
    limits = ordreg.fit("y ~ arm + x", PLAIN.draw(rng, 400)).bootstrap(119, rng).conf_int()
    return {"percentile": covers(limits, [0.6, SLOPE, *CUTS])}


def optimism(rng):
    """200 rows with ten useless predictors, and 40 resamples. Errors are against 3,000 new rows."""
    noise = pd.DataFrame(rng.standard_normal((3200, 10))).add_prefix("noise")
    data = PLAIN.draw(rng, 3200).join(noise)
    m, new = ordreg.fit("y ~ .", data[:200]), data[200:]
    table, truth = m.validate(40, rng), m.metrics(new)
    recalibrated = ordreg.fit("y ~ predicted", new.assign(predicted=m.predict(new, "linpred")))
    truth["calibration_slope"] = recalibrated.params["predicted"]
    return {
        f"{kind} {name.replace('_', ' ')}, error": table.loc[name, kind] - truth[name]
        for name in ("log_loss", "somers_d", "calibration_slope")
        for kind in ("apparent", "corrected")
    }


def power(rng):
    """Trials of the size that should give a power of 0.8 for an odds ratio of 1.8."""
    control = np.diff(expit(CUTS), prepend=0, append=1)
    n = ordreg.power(control, 1.8, power=0.8, probs_of="control").n
    arm = np.arange(n) % 2
    y = np.searchsorted(CUTS, np.log(1.8) * arm + rng.logistic(size=n))
    return {"rejected": ordreg.fit("y ~ arm", {"y": y, "arm": arm}).pvalues["arm"] < 0.05}


def noninferiority(rng):
    """Trials of equal arms, sized to rule out an odds ratio of 0.6 with a power of 0.8."""
    n = ordreg.power(np.diff(expit(CUTS), prepend=0, append=1), margin=0.6, power=0.8).n
    data = {"y": np.searchsorted(CUTS, rng.logistic(size=n)), "arm": np.arange(n) % 2}
    return {"shown": ordreg.fit("y ~ arm", data).odds_ratios()["conf_low"].item() > 0.6}


def run(design, samples):
    """The mean of each measure, with its Monte Carlo error."""
    rng = np.random.default_rng(1)
    with warnings.catch_warnings():
        warnings.simplefilter("error", ordreg.OrdregWarning)
        found = pd.DataFrame([design(rng) for _ in progress(range(samples), design.__name__)])
    return found.astype(float).agg(["mean", "sem"]).T


if __name__ == "__main__":
    coverage = (scale, nonparallel, survey, clustered, continuous, bootstrap)
    designs = {one.__name__: one for one in (*coverage, optimism, power, noninferiority)}
    for name in sys.argv[1:2] or designs:
        print(f"{name}: {designs[name].__doc__}")
        print(run(designs[name], int(sys.argv[2]) if sys.argv[2:] else 2000).round(4))
