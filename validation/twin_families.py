"""Recovery, coverage and size of the extended twin models, on simulated families.

python validation/twin_families.py [STUDY] [SAMPLES]

The studies are groups, sexes, weighted, siblings, moderation, scores, traits and power.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special

import ordreg
from ordreg.report.progress import progress

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from twin_support import ace, common_pathway, simulate_families, wide_fit

THREE = [0.0, 1.0]


def covers(table, truth, prefix=""):
    inside = (table["conf_low"] <= truth) & (truth <= table["conf_high"])
    return {f"{prefix}covers {key}": value for key, value in inside.items()}


def means(table, prefix=""):
    return {f"{prefix}mean of {key}": value for key, value in table["estimate"].items()}


def rejected(table, names, prefix=""):
    return {f"{prefix}{name} rejected": table.loc[name, "p_value"] < 0.05 for name in names}


def groups(seed):
    """2,000 pairs, three levels, A = 0.4 and C = 0.3; then unrelated opposite-sex twins."""
    alike = simulate_families(2000, ace(0.4, 0.3), seed, cuts=[THREE])
    unlike, opposite = alike.copy(), alike["zygosity"] == "DOS"
    unlike.loc[opposite, "y_2"] = np.roll(alike.loc[opposite, "y_2"], 1)
    found = {}
    for name, data in (("alike: ", alike), ("unlike: ", unlike)):
        fit = wide_fit("y ~ 1", data)
        found |= {f"{name}the summary warns": "Warning" in str(fit)}
        found |= rejected(fit.compare(), ["ACE"], name)
        two = data.assign(zygosity=np.where(data["zygosity"].str[0] == "M", "MZ", "DZ"))
        fit = wide_fit("y ~ sex", two, mz=None, dz=None)
        found[f"{name}it warns with two labels"] = "Warning" in str(fit)
    return found


def sexes(seed):
    """4,000 pairs, three levels. A, C = 0.3, 0.4 in women and 0.5, 0.2 in men; then alike."""
    by_sex = {"A": (0.3, 0.5), "C": (0.4, 0.2), "E": (0.3, 0.3)}
    paths = {k: lambda male, _, v=v: np.sqrt(np.where(male, *v[::-1])) for k, v in by_sex.items()}
    truth, options = np.ravel(list(by_sex.values()), "F"), {"sex": "sex"}
    data = simulate_families(4000, paths, seed, cuts=[THREE], rg=0.6)
    fit = wide_fit("y ~ 1", data, sex_limitation="qualitative", **options)
    r = fit.tidy().loc[["genetic correlation"]]
    found = means(fit.components) | covers(fit.components, truth) | means(r) | covers(r, 0.6)
    for c in (0.3, 0.0):
        data = simulate_families(4000, ace(0.4, c), seed, cuts=[THREE])
        fit, name = wide_fit("y ~ 1", data, sex_limitation="quantitative", **options), f"C = {c}: "
        found |= covers(fit.components.loc["F"], [0.4, c, 0.6 - c], name)
        found |= rejected(
            fit.compare(), ["qualitative", "quantitative", "no sex differences"], name
        )
    return found


def weighted(seed):
    """2,000 pairs with weights of 1 or 5, three levels, A = 0.4 and C = 0.05 in both sexes."""
    data = simulate_families(2000, ace(0.4, 0.05), seed, cuts=[THREE])
    data["w"] = np.random.default_rng([seed, 1]).choice([1.0, 5.0], len(data))
    fit = wide_fit("y ~ 1", data, sex="sex", sex_limitation="qualitative", sampling_weights="w")
    return rejected(fit.compare(), ["quantitative", "no sex differences"])


def siblings(seed):
    """1,000 pairs with a sibling, three levels: A, C, T = 0.4, 0.1, 0.2; then T = 0."""
    with_t, without = (
        simulate_families(1000, ace(0.4, 0.1, t), seed, people=3, cuts=[THREE]) for t in (0.2, 0)
    )
    table = wide_fit("y ~ 1", with_t, "ACTE", people=3).components
    test = wide_fit("y ~ 1", without, people=3).twin_environment_test()
    return (
        means(table) | covers(table, [0.4, 0.1, 0.2, 0.3]) | {"T = 0 rejected": test.pvalue < 0.05}
    )


def moderation(seed):
    """2,000 pairs, paths 0.65 + 0.15 m, 0.5 - 0.1 m and 0.55; then no interaction."""
    paths = {"A": lambda _, m: 0.65 + 0.15 * m, "C": lambda _, m: 0.5 - 0.1 * m, "E": 0.55}
    variances, found = np.array([0.8, 0.4, 0.55]) ** 2, {}
    for name, cuts in (("continuous: ", None), ("three levels: ", THREE), ("binary: ", [0.5])):
        options = {"moderator": "m", "continuous": cuts is None}
        fit = wide_fit("y ~ 1", simulate_families(2000, paths, seed, cuts=[cuts]), **options)
        table = fit.components_at(1).loc[1]
        found |= means(table, name) | covers(table, variances / variances.sum(), name)
        data = simulate_families(2000, ace(0.45, 0.25), seed, cuts=[cuts])
        found[f"{name}no moderation rejected"] = _finds_moderation("y ~ m", data, **options)
    # A moderator that shares its E with the trait, as in van der Sluis and others (2012).
    each = {"A": np.diag([0.7, 0.8]), "C": np.diag([0.45, 0]), "E": [[0.3, 0.45], [0, 0.6]]}
    data = simulate_families(2000, each, seed)
    data = data.assign(m_1=data["y1_1"], m_2=data["y1_2"])
    fit = wide_fit("y0 ~ 1", data, moderator="m", continuous=True)
    found["own moderator: rejected"] = fit.compare().loc["no moderation", "p_value"] < 0.05
    return found


def _finds_moderation(formula, data, moderator, **options):
    plain = wide_fit(formula, data, bounded=True, **options)
    moderated = wide_fit(formula, data, moderator=moderator, **options)
    return ordreg.compare(plain, moderated)["p_value"].iloc[1] < 0.05


def scored(seed, n=1000):
    """Pairs whose trait rises with `m`, and is measured by 20 items that are mostly hard.

    `eap` is the posterior mean. `score` and `information` are those of the normal likelihood that
    gives the same posterior mean and variance.
    """
    data, random = simulate_families(n, ace(0.5, 0.2), seed), np.random.default_rng([seed, 1])
    grid, difficulties = np.linspace(-5, 5, 101), np.linspace(-1, 2.5, 20)
    logits = 1.5 * (grid[:, None] - difficulties)
    for k in (1, 2):
        trait = 0.4 * data[f"m_{k}"].to_numpy() + 0.917 * data[f"y_{k}"].to_numpy()
        answers = random.random((n, 20)) < special.expit(1.5 * (trait[:, None] - difficulties))
        log_posterior = answers @ logits.T - np.logaddexp(0, logits).sum(axis=1) - grid**2 / 2
        posterior = special.softmax(log_posterior, axis=1)
        mean = posterior @ grid
        variance = posterior @ grid**2 - mean**2
        data[f"eap_{k}"], data[f"score_{k}"] = mean, mean / (1 - variance)
        data[f"sum_{k}"], data[f"information_{k}"] = answers.sum(axis=1), 1 / variance - 1
    return data


def scores(seed):
    """1,000 pairs without any interaction, and A = 0.5, measured better at one end of the scale."""
    data, found = scored(seed), {}
    for name, information in (("sum", None), ("eap", None), ("score", "information")):
        options = {"continuous": True, "information": information}
        found[f"{name}: moderation found"] = _finds_moderation(f"{name} ~ m", data, "m", **options)
        found[f"{name}: mean of A"] = wide_fit(f"{name} ~ m", data, **options).params["A"]
    return found


def traits(seed):
    """2,000 pairs, a common pathway: four continuous traits; eight of three levels by DWLS."""
    found = {}
    for name, k, cuts in (("fiml: ", 4, None), ("dwls: ", 8, THREE)):
        loadings = np.linspace(0.8, 0.6, k)
        data = simulate_families(2000, common_pathway(loadings), seed, cuts=[cuts] * k)
        formula, options = " + ".join(f"y{t}" for t in range(k)) + " ~ 1", {"continuous": not cuts}
        common = wide_fit(formula, data, structure="common", **options)
        table, correlated = common.tidy(), wide_fit(formula, data, **options)
        found |= means(table.loc["factor"], name) | covers(
            table.loc["factor"], [0.5, 0.2, 0.3], name
        )
        found |= covers(table.loc["y0"].loc[["loading"]], 0.8, name)
        found[f"{name}common rejected"] = (
            ordreg.compare(common, correlated)["p_value"].iloc[1] < 0.05
        )
        genetic = 0.5 * loadings[:2] ** 2
        r = np.sqrt((genetic / (genetic + 0.35 * (1 - loadings[:2] ** 2))).prod())
        if cuts:
            found[f"{name}fit rejected"] = common._estimate.fit.least_squares.test.pvalue < 0.05
            limits = correlated.conf_int(cross_trait="A")
        else:
            two = wide_fit("y0 + y1 ~ 1", data, continuous=True)
            limits = two.conf_int(method="profile", cross_trait="A")
        found[f"{name}covers the genetic correlation"] = limits.iloc[0, 0] <= r <= limits.iloc[0, 1]
    return found


def power(seed):
    """1,000 pairs of each zygosity, a prevalence of 10%, A = 0.5 and C = 0.2."""
    random, cut = np.random.default_rng(seed), ordreg.liability.thresholds_for([0.9, 0.1])
    cells = [ordreg.liability.cell_probabilities(r, cut, cut).to_numpy() for r in (0.7, 0.45)]
    tables = [random.multinomial(1000, p.ravel()).reshape(2, 2) for p in cells]
    return rejected(ordreg.twin_table(*tables).compare(), ["CE", "AE"])


def main(name=None, samples=200):
    for study in (groups, sexes, weighted, siblings, moderation, scores, traits, power):
        if name in (None, study.__name__):
            seeds = progress(range(int(samples)), study.__name__)
            found = pd.DataFrame(map(study, seeds), dtype=float)
            print(study.__doc__, found.agg(["mean", "count"]).T.round(3).to_string(), sep="\n")


if __name__ == "__main__":
    main(*sys.argv[1:])
