"""One fit of each kind to simulated data, for the tests of the stored format.

`python tests/store_support.py` adds a fixture for each kind that has none. It never rewrites one,
because the fixtures stand for the files that users already hold.
"""

import json
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import ordreg

FIXTURES = Path(__file__).parent / "store" / "fixtures"
ITEMS = ["q1", "q2", "q3", "q4", "q5", "q6"]
TWO_FACTORS = "f =~ q1 + a*q2 + b*q3\nh =~ q4 + q5 + q6\n"
KNOT, CODES = 0.25, {"a": 0.0, "b": 1.0, "c": 3.0}


def dose(x):
    return np.log1p(np.abs(x))


FUNCTIONS = {"dose": dose}


def simulated(n=360, seed=0):
    rng = np.random.default_rng(seed)
    row, x, v = np.arange(n), rng.normal(size=n), rng.uniform(1, 5, n)
    g, group, time = rng.choice(["a", "b", "c"], n), row % 30, row // 30 % 4
    effects = rng.normal(0, [0.9, 0.5, 0.7], (30, 3))
    fine = 0.7 * x + 0.5 * (g == "b") + effects[group, 0] + effects[group, 1] * time
    fine += effects[row % 7, 2] + rng.logistic(size=n)
    data = pd.DataFrame({"x": x, "v": v, "g": g, "time": time, "fine": fine})
    data["y"] = pd.qcut(fine, 4, ["SD", "D", "A", "SA"])
    data["many"], data["five"] = pd.qcut(fine, 105, labels=False), pd.qcut(fine, 5, labels=False)
    data["id"], data["rater"] = np.char.mod("person%02d", group), row % 7
    data["site"], data["stratum"], data["unit"] = group % 10, group % 2, row % 60
    data["w"], data["n"] = rng.uniform(0.5, 2, n), rng.integers(1, 4, n)
    data["low"] = np.where(fine < -2, np.nan, np.floor(fine).clip(-2, 3))
    data["high"] = np.where(fine > 3, np.nan, np.ceil(fine).clip(-2, 3) + (row % 5 == 0))
    data["coded"], data["twice"] = np.where(row % 25, x.round(1), -99), 2 * x
    data["flag"], data["odd name"] = row % 3 > 0, rng.normal(size=n)
    data["band"] = pd.cut(v, [1, 2.5, 4, 5])
    data["wave"] = pd.Categorical(pd.Timestamp("2020-01-01") + pd.to_timedelta(row % 3, "D"))
    for k in range(4):
        data[f"r{k}"] = data["w"] * rng.choice([0.5, 1.5], n)
    factors = rng.multivariate_normal([0, 0], [[1, 0.4], [0.4, 1]], n) + 0.3 * x[:, None]
    for k, item in enumerate(ITEMS):
        data[item] = np.digitize(factors[:, k // 3] + rng.normal(0, 0.8, n), [-0.6, 0.6]) + 1
    return data.set_axis(np.char.mod("respondent%03d", row))


def twins(n=300, seed=0):
    rng = np.random.default_rng(seed)
    mz, male = np.arange(n) % 2 == 0, rng.random((n, 2)) < 0.5
    male[mz, 1] = male[mz, 0]
    genes = rng.normal(size=(n, 1)) + np.where(mz[:, None], 0, rng.normal(size=(n, 2)))
    shared = genes / np.where(mz, 1, 2**0.5)[:, None] + 0.7 * rng.normal(size=(n, 1))
    a, b, c = (shared + rng.normal(0, 0.8, (n, 2)) for _ in range(3))
    columns = {"y": np.digitize(a, [-0.5, 0.8]), "z": np.digitize(b, [0]), "bmi": 25 + 2 * c}
    columns["sex"] = np.where(male, "M", "F")
    return pd.DataFrame({name: values.ravel() for name, values in columns.items()}).assign(
        pair=np.char.mod("family%03d", np.arange(n).repeat(2)),
        zygosity=np.where(mz, "MZ", "DZ").repeat(2),
        age=rng.uniform(20, 60, n).repeat(2),
        site=np.arange(n).repeat(2) % 15,
    )


DATA, TWINS = simulated(), twins()


def fit(formula="y ~ x + g", data=DATA, **options):
    return ordreg.fit(formula, data, **options)


def twin(formula, data=TWINS, **options):
    return ordreg.twin(formula, data, "pair", "zygosity", **options)


def on_dask(formula, **options):
    import dask.dataframe as dd

    return fit(formula, dd.from_pandas(DATA[["y", "x", "g", "site"]], 2), **options)


def pooled(analysis, data=DATA, column="x", **options):
    """A fifth of one column is drawn anew for each imputation."""
    rng, values = np.random.default_rng(1), data[column].to_numpy()
    drawn = np.where(np.arange(len(data)) % 5, values, rng.choice(values, (2, len(data))))
    return ordreg.pool([analysis(data.assign(**{column: own})) for own in drawn], **options)


def collinear():
    with warnings.catch_warnings(action="ignore"):
        return fit("y ~ x + twice + g", scale="x + twice")


KINDS = {
    "cumulative": fit,
    "options": lambda: fit(
        "five ~ coded + g + flag + `odd name`",
        link="probit",
        levels=[0, (1, 2), 3, 4],
        scores=[1, 2, 4, 8],
        missing={"coded": [-99]},
        nonparallel="flag + g[T.b]",
        scale="v + g",
        offset="w",
        freq_weights="n",
    ),
    "equidistant": lambda: fit(link="cloglog", thresholds="equidistant", nonparallel="x"),
    "splines": lambda: fit(
        "y ~ bs(x, df=4, extrapolation='extend') + ns(v, 2) + poly(time, 2) + rcs(w, 3) "
        "+ cr(`odd name`, df=3, constraints='center') + cc(r0, df=3, constraints='center')"
    ),
    "transforms": lambda: fit(
        "y ~ C(g, Sum) * scale(center(x) ** 2) + np.log(v) + I((x > KNOT) & flag) + dose(w) "
        "+ band + C(wave) + g.map(CODES):time + pd.cut(r1, [0, 1, 9]) + C(rater, contr.helmert)"
    ),
    "collinear": collinear,
    "selected": lambda: fit().select_nonparallel(0.5),
    "firth": lambda: fit(method="firth"),
    "censored": lambda: fit("interval(low, high) ~ x + g", levels=[-2, -1, 0, 1, 2, 3, 4]),
    "many_levels": lambda: fit("many ~ x"),
    "many_levels_survey": lambda: fit("many ~ x", sampling_weights="w", cluster="unit"),
    "adjacent": lambda: fit(family="adjacent"),
    "continuation": lambda: fit(family="continuation", direction="backward", link="loglog"),
    "stereotype": lambda: fit(family="stereotype"),
    "multinomial": lambda: ordreg.multinomial("g ~ x + flag", DATA),
    "dask": lambda: on_dask("y ~ scale(x) + g"),
    "survey": lambda: fit(survey=ordreg.Survey("w", "stratum", ["site", "id"]), subpop="flag"),
    "replicates": lambda: fit(
        survey=ordreg.Survey("w", replicates=["r0", "r1", "r2", "r3"], method="fay", rho=0.5)
    ),
    "few_clusters": lambda: fit("y ~ x", cluster="site"),
    "mixed": lambda: fit("y ~ x + g + (1 | id)"),
    "mixed_slopes": lambda: fit("y ~ x + time + (time | id)", quadrature=1),
    "mixed_crossed": lambda: fit("y ~ x + (1 | id) + (1 | rater)"),
    "mixed_clusters": lambda: fit("y ~ x + (1 | id)", cluster="site", quadrature=1),
    "polychoric": lambda: ordreg.polychoric(DATA["q1"], DATA["q2"]),
    "polychoric_boundary": lambda: ordreg.polychoric_table([[20, 0], [5, 12]]),
    "polyserial": lambda: ordreg.polyserial(DATA["x"], DATA["q1"]),
    "correlations": lambda: ordreg.correlations(DATA[["q1", "q2", "x"]]),
    "correlations_clusters": lambda: ordreg.correlations(
        DATA[["q1", "q2", "x", "site"]], cluster="site"
    ),
    "sem": lambda: ordreg.sem(TWO_FACTORS + "h ~ f + x + g\nd := a - b", DATA),
    "sem_groups": lambda: ordreg.sem(
        "f =~ q1 + q2 + q3", DATA, group="flag", equal=["thresholds", "loadings"]
    ),
    "sem_ml": lambda: ordreg.sem("f =~ q1 + q2 + q3 + x", DATA, "ml", "logit", cluster="site"),
    "efa": lambda: ordreg.efa(DATA[ITEMS], 2),
    "twin": lambda: twin("y ~ age + C(sex)"),
    "twin_bound": lambda: twin("y ~ 1", model="ADE", bounded=True),
    "twin_traits": lambda: twin("y + bmi ~ 1", continuous=["bmi"], model="AE", estimator="dwls"),
    "twin_sexes": lambda: twin("y ~ 1", model="AE", sex="sex", sex_limitation="quantitative"),
    "twin_moderated": lambda: twin("bmi ~ age", continuous=["bmi"], moderator="age", model="AE"),
    "twin_clusters": lambda: twin("z ~ 1", cluster="site"),
    "pooled": lambda: pooled(lambda d: fit(data=d), df_complete=300),
    "pooled_mixed": lambda: pooled(lambda d: fit("y ~ x + (1 | id)", d, quadrature=1)),
    "pooled_polyserial": lambda: pooled(lambda d: ordreg.polyserial(d["x"], d["q1"])),
    "pooled_correlations": lambda: pooled(lambda d: ordreg.correlations(d[["q1", "q2", "x"]])),
    "pooled_sem": lambda: pooled(lambda d: ordreg.sem("f =~ q1 + q2 + q3 + x", d)),
    "pooled_twin": lambda: pooled(lambda d: twin("y ~ age", d), TWINS, "age"),
}


@cache
def fitted(kind):
    return KINDS[kind]()


def save(fit, kind, path):
    fit.save(path, random_effects=kind in ("mixed_slopes", "mixed_crossed", "pooled_mixed"))


def new_rows():
    """Three rows, kept beside the fixtures so that they do not rest on a random generator."""
    new = pd.read_csv(FIXTURES / "new.csv", parse_dates=["wave"])
    return new.assign(band=pd.cut(new["v"], [1, 2.5, 4, 5]), wave=pd.Categorical(new["wave"]))


def answers(fit, kind):
    """The figures that a fixture must give in every release."""
    tables = {"tidy": fit.tidy()}
    if hasattr(fit, "predict_interval"):
        own = {"conditional": True} if kind in ("mixed_slopes", "mixed_crossed") else {}
        which = "quantile" if kind.startswith("many") else "prob"
        q = 0.5 if which == "quantile" else None
        tables["predicted"] = fit.predict_interval(new_rows(), which, q=q, **own)
    if hasattr(fit, "scores"):
        tables["scores"] = fit.scores(new_rows())
    if hasattr(fit, "components"):
        tables["components"] = fit.components
    return {
        name: table.drop(columns=["row", "level"], errors="ignore")
        .select_dtypes("number")
        .to_dict("list")
        for name, table in tables.items()
    }


if __name__ == "__main__":
    if not (FIXTURES / "new.csv").exists():
        DATA.iloc[1:4].drop(columns="band").round(3).assign(twice=lambda d: 2 * d["x"]).to_csv(
            FIXTURES / "new.csv", index=False
        )
    for name in KINDS:
        if not (file := FIXTURES / f"{name}.json").exists():
            save(fitted(name), name, file)
            file.with_suffix(".answers").write_text(json.dumps(answers(fitted(name), name)) + "\n")
