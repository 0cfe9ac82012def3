"""Time every public call at three sizes, on simulated data with text factors and an interaction.

    python benchmarks/calls.py              # 2,000, 100,000 and 1,000,000 rows
    python benchmarks/calls.py 5000 50000

It prints a Markdown table of milliseconds. Plots are drawn and saved as PNG.
"""

import io
import pickle
import sys
import time

import matplotlib
import numpy as np
import polars as pl

import ordreg

FORMULA = "warm ~ male * age + white + ed + region"
TRIAL = "pain ~ arm * visit + age + (1 | id)"
TWIN = "smoking ~ age + sex"


def save(picture):
    picture.figure.savefig(io.BytesIO(), format="png")
    matplotlib.pyplot.close("all")


def calls(n):
    rng = np.random.default_rng(n)
    data = ordreg.datasets.simulate_warm(n, seed=n)
    data["region"] = rng.choice(["North", "South", "East", "West", "Centre"], n)
    data["psu"], data["weight"] = rng.integers(n // 20, size=n), rng.uniform(0.5, 2, n)
    other = pl.from_pandas(data)
    trial = ordreg.datasets.simulate_trial(n // 4)
    twins = ordreg.datasets.simulate_twins(n // 2)
    candidates = rng.integers(3, size=(n, 100), dtype=np.int8)
    items = ["warm", "yr89", "woman", "age", "ed"]
    data["woman"] = data["male"] == "Women"

    def fit(frame=data, **options):
        return ordreg.fit(FORMULA, frame, **options)

    m, small = fit(), ordreg.fit("warm ~ male + age", data)
    return {
        "fit": fit,
        "fit, from polars": lambda: fit(other),
        "fit, survey design": lambda: fit(sampling_weights="weight", cluster="psu"),
        "fit, non-parallel": lambda: fit(nonparallel="white"),
        "fit, scale": lambda: fit(scale="male"),
        "fit, firth": lambda: fit(method="firth"),
        "fit, spline": lambda: ordreg.fit("warm ~ male * bs(age, df=5)", data),
        "fit, random intercept": lambda: ordreg.fit(TRIAL, trial),
        "multinomial": lambda: ordreg.multinomial(FORMULA, data),
        "print": lambda: str(m),
        "pickle and load": lambda: pickle.loads(pickle.dumps(m)),
        "predict": lambda: m.predict(data),
        "predict, from polars": lambda: m.predict(other),
        "predict_interval": m.predict_interval,
        "simulate": m.simulate,
        "wald_test": lambda: m.wald_test("region"),
        "anova": m.anova,
        "compare": lambda: ordreg.compare(small, m),
        "conf_int, profile": lambda: m.conf_int(method="profile"),
        "bootstrap(20)": lambda: m.bootstrap(20),
        "marginal_effects": m.marginal_effects,
        "average_predictions": lambda: m.average_predictions(at={"age": [20, 40]}, by="region"),
        "marginal_effects, differences": lambda: m.marginal_effects(
            "age", by="region", differences="pairwise", adjust="holm"
        ),
        "odds_ratios, within groups": lambda: m.odds_ratios(terms="male", at={"age": [20, 40]}),
        "vif": m.vif,
        "select_nonparallel": m.select_nonparallel,
        "validate(20)": lambda: m.validate(20),
        "win_probability": lambda: m.win_probability("male"),
        "identify": lambda: m.identify("standardized"),
        "brant": m.brant,
        "score_test": m.score_test,
        "nonparallel_tests": m.nonparallel_tests,
        "scale_tests": m.scale_tests,
        "compare_multinomial": m.compare_multinomial,
        "goodness_of_fit": m.goodness_of_fit,
        "residuals": m.residuals,
        "influence": m.influence,
        "metrics": m.metrics,
        "diagnose": m.diagnose,
        "plot.coefficients": lambda: save(m.plot.coefficients()),
        "plot.probabilities": lambda: save(m.plot.probabilities("age", by="male")),
        "plot.effects": lambda: save(m.plot.effects()),
        "plot.latent": lambda: save(m.plot.latent()),
        "plot.calibration": lambda: save(m.plot.calibration()),
        "plot.residuals": lambda: save(m.plot.residuals()),
        "scan, 100 candidates": lambda: ordreg.scan(FORMULA, data, candidates),
        "polychoric": lambda: ordreg.polychoric(data["warm"], data["yr89"]),
        "polyserial": lambda: ordreg.polyserial(data["age"], data["warm"]),
        "correlations": lambda: ordreg.correlations(data[items], ordinal=items[:3]),
        "correlations, fiml": lambda: ordreg.correlations(
            data[items], ordinal=items[:3], method="fiml"
        ),
        "twin": lambda: ordreg.twin(TWIN, twins, pair="pair", zygosity="zygosity"),
    }


def milliseconds(call):
    """The best of up to five runs within a second."""
    times = []
    while sum(times) < 1 and len(times) < 5:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1000 * min(times)


if __name__ == "__main__":
    matplotlib.use("Agg")
    sizes = [int(size) for size in sys.argv[1:]] or [2_000, 100_000, 1_000_000]
    tables = [calls(size) for size in sizes]
    print("| call |", " | ".join(f"{size:,} rows" for size in sizes), "|")
    print("|---|" + "--:|" * len(sizes))
    for name in tables[0]:
        cells = (f"{milliseconds(table[name]):,.0f}" for table in tables)
        print(f"| {name} |", " | ".join(cells), "|", flush=True)
