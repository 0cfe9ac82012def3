"""Accuracy, size and coverage of mixed fits, in simulated data.

python validation/mixed.py PART [repeats]

The parts are accuracy, intercept, spread, slopes, few, weights and diagnose.
"""

import sys
from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy import integrate, special, stats

import ordreg


def simulated(
    seed: int,
    n: int,
    size: int,
    sd: float,
    slope_sd: float = 0.0,
    site_sd: float = 0.0,
    cuts: tuple[float, ...] = (-2, -0.5, 1),
) -> pd.DataFrame:
    """Groups in sites of four. Only t has an effect, -0.3. Its slopes correlate -0.3 with `own`."""
    rng = np.random.default_rng([n, size, seed])
    group, step = np.divmod(np.arange(n * size), size)
    t = step if size <= 6 else rng.normal(size=n * size)
    first, second, a, b, c = rng.normal(size=(5, n))[:, group]
    slopes = slope_sd * (np.sqrt(0.91) * second - 0.3 * first)
    latent = sd * first + (slopes - 0.3) * t + site_sd * rng.normal(size=n)[group // 4]
    y = np.digitize(latent + rng.logistic(size=len(t)), cuts)
    columns = {"y": y, "t": t, "id": group, "site": group // 4, "arm": group % 2, "own": sd * first}
    return pd.DataFrame(columns).assign(a=a, b=b, c=c, x=rng.normal(size=len(t)))


def covers(row: pd.Series, truth: float) -> bool:
    return row["conf_low"] <= truth <= row["conf_high"]


def report(name: object, trial: Callable[[int], dict], repeats: int) -> None:
    shares = pd.DataFrame([trial(seed) for seed in range(repeats)]).astype(float).mean()
    print(name, shares.round(3).to_dict(), flush=True)


def accuracy(repeats: int = 10) -> None:
    """The largest distance of an estimate from that of a far finer rule, in standard errors."""
    designs = [
        ("(t | id)", 43, {"n": 200, "size": 6, "sd": 1.5, "slope_sd": 0.5}),
        ("(t | id)", 63, {"n": 200, "size": 4, "sd": 3, "slope_sd": 1, "cuts": (0,)}),
        ("(t + x | id)", 19, {"n": 60, "size": 6, "sd": 1.5, "slope_sd": 0.5}),
        ("(1 | site/id)", 63, {"n": 200, "size": 2, "sd": 3, "site_sd": 2, "cuts": (0,)}),
    ]
    for random, nodes, design in designs:
        gaps = []
        for seed in range(repeats):
            data = simulated(seed, **design)
            *fits, fine = (
                ordreg.fit(f"y ~ t + arm + {random}", data, quadrature=q) for q in (None, 1, nodes)
            )
            gaps.append([(np.abs(m.params - fine.params) / fine.bse).max() for m in fits])
        print(random, design, "default and Laplace:", np.max(gaps, axis=0).round(4), flush=True)


def intercept(repeats: int = 1000) -> None:
    new = {"id": 0, "arm": 1, "t": 1}
    for n, size, sd in [(100, 4, 0.0), (100, 4, 1.5), (20, 10, 1.0)]:
        mean = integrate.quad(
            lambda v, sd=sd: special.expit(-0.2 - sd * v) * stats.norm.pdf(v), -9, 9
        )[0]

        def trial(
            seed: int, n: int = n, size: int = size, sd: float = sd, mean: float = mean
        ) -> dict:
            data = simulated(seed, n, size, sd)
            m = ordreg.fit("y ~ arm + t + (1 | id)", data)
            table, known = m.tidy(), m.predict_interval(new, "cumprob", conditional=True).iloc[1]
            return {
                "test rejects": m.random_test().pvalue < 0.05,
                "sd": covers(table.loc["sd: id"], sd),
                "treatment": covers(table.loc["arm"], 0),
                "averaged": covers(m.predict_interval(new, "cumprob").iloc[1], mean),
                "known group": covers(known, special.expit(-0.2 - data["own"][0])),
            }

        report((n, size, sd), trial, repeats)


def spread(repeats: int = 1000) -> None:
    for n, size, terms in [(15, 30, "arm + a + b + c"), (8, 30, "arm")]:

        def trial(seed: int, n: int = n, size: int = size, terms: str = terms) -> dict:
            m = ordreg.fit(f"y ~ {terms} + t + (1 | id)", simulated(seed, n, size, 1.0))
            low, high = m.conf_int().loc["sd: id"]
            return {"covers": low <= 1 <= high, "too low": high < 1, "too high": low > 1}

        report((n, size, terms), trial, repeats)


def slopes(repeats: int = 400) -> None:
    def varying(seed: int) -> dict:
        data = simulated(seed, 100, 5, 1.5, 0.7)
        m, alone = (ordreg.fit(f"y ~ arm * t + ({r} | id)", data) for r in ("t", "1"))
        table = m.tidy()
        truths = {"t": -0.3, "sd: id": 1.5, "sd: t | id": 0.7, "cor: Intercept, t | id": -0.3}
        return {
            "arm:t rejects": table.loc["arm:t", "p_value"] < 0.05,
            "with one intercept": abs(alone.tvalues["arm:t"]) > 1.96,
            **{name: covers(table.loc[name], truth) for name, truth in truths.items()},
        }

    def constant(seed: int) -> dict:
        m = ordreg.fit("y ~ t + (t | id)", simulated(seed, 100, 5, 1.5))
        return {"test of the slope rejects": m.random_tests()["p_value"].item() < 0.05}

    report("slopes vary", varying, repeats)
    report("slopes do not", constant, repeats)


def few(repeats: int = 1000, only: int | None = None) -> None:
    """How often tests of a true null for group-level terms reject. Intervals cover the rest."""
    designs = [
        ("a + (1 | id)", (15, 50, 0.7), {}),
        ("a + b + c + arm + (1 | id)", (15, 50, 0.7), {}),
        ("a + b + (1 | id)", (15, 50, 0.2), {}),
        ("a + b + (1 | id)", (8, 50, 0.7), {}),
        ("a + b + (1 | id)", (15, 50, 0.7), {"robust": True}),
        ("a + a:t + (t | id)", (15, 50, 0.7, 0.4), {}),
        ("d + (1 | site/id)", (60, 12, 0.7, 0, 0.7), {}),
    ]
    for terms, design, options in designs if only is None else [designs[only]]:

        def trial(
            seed: int, terms: str = terms, design: tuple = design, options: dict = options
        ) -> dict:
            data = simulated(seed, *design)
            data["d"] = data.groupby("site")["a"].transform("first")
            m = ordreg.fit(f"y ~ t + {terms}", data, **options)
            name = "a:t" if "a:t" in terms else terms[0]
            found = {
                "by the normal": abs(m.tvalues[name]) > 1.96,
                "t": not covers(m.contrast(name).iloc[0], 0),
            }
            if "b" in terms:
                found["joint"] = m.wald_test("a = 0, b = 0").pvalue < 0.05
            if not options:
                rest = " + ".join(term for term in terms.split(" + ") if term != name)
                test = ordreg.compare(ordreg.fit(f"y ~ t + {rest}", data), m)
                found["likelihood ratio"] = test["p_value"].iloc[1] < 0.05
            return found

        report((terms, design, options), trial, repeats)


def weights(repeats: int = 300) -> None:
    """Groups with high intercepts, and rows with high responses, are sampled at half the rate."""

    def trial(seed: int) -> dict:
        data, rng = simulated(seed, 200, 40, 1.0), np.random.default_rng(seed)
        data = data.assign(w2=1 + (data["own"] > 0), w1=1 + (data["y"] > 1))
        drawn = (rng.random(200)[data["id"]] * data["w2"] < 1) & (
            rng.random(len(data)) * data["w1"] < 1
        )
        found, options = {}, {"sampling_weights": "w1", "group_weights": {"id": "w2"}}
        for name, own in (("weighted", options), ("unweighted", {})):
            m = ordreg.fit("y ~ t + (1 | id)", data[drawn], **own)
            table = m.contrast(["t", "1|2"])
            found[f"{name} threshold"], found[f"{name} sd"] = m.params["1|2"], m.random_sd
            found[f"{name} slope covered"] = covers(table.iloc[0], -0.3)
            found[f"{name} threshold covered"] = covers(table.iloc[1], -0.5)
        return found

    report("the threshold is -0.5, and the sd 1", trial, repeats)


def diagnose(repeats: int = 300) -> None:
    for slope_sd in (0.0, 0.5):

        def trial(seed: int, slope_sd: float = slope_sd) -> dict:
            m = ordreg.fit("y ~ t + arm + (1 | id)", simulated(seed, 100, 5, 1.5, slope_sd))
            status = m.diagnose().table["status"]
            return {
                "any": (status == "finding").any(),
                "slope": status["random slopes"] == "finding",
            }

        report(f"slopes' sd {slope_sd}", trial, repeats)


if __name__ == "__main__":
    parts = {f.__name__: f for f in (accuracy, intercept, spread, slopes, few, weights, diagnose)}
    parts[sys.argv[1]](*map(int, sys.argv[2:]))
