"""Coverage of intervals and size of tests for factor models, on simulated data.

python validation/factor_models.py [PART ...] [REPEATS]

The parts are errors, designs, invariance, marginal, explore, pooled and scan.
"""

import sys
import warnings

import numpy as np
import pandas as pd

import ordreg

FIVE = (-1.3, -0.4, 0.4, 1.3)
MODEL = "a =~ q0 + q1 + q2 + q3 + q4\nb =~ q5 + q6 + q7 + q8 + q9"
ONE = "a =~ q0 + q1 + q2 + q3 + q4"
LOADING, CORRELATION = 0.7, 0.4


def answers(latent, cuts=FIVE):
    return pd.DataFrame(np.digitize(latent, cuts) * 1.0).add_prefix("q")


def responses(n, rng, draw=None):
    """Latent responses to two factors of five items. `draw` gives the factors' distribution."""
    first, second = (draw or rng.standard_normal)((2, n))
    factors = np.column_stack([first, CORRELATION * first + np.sqrt(1 - CORRELATION**2) * second])
    unique = np.sqrt(1 - LOADING**2) * rng.standard_normal((n, 10))
    return LOADING * factors.repeat(5, axis=1) + unique


# In each population a factor's items are exchangeable, so the model of their correlations holds.
def normal(n, rng):
    return answers(responses(n, rng))


def careless(n, rng):
    """One in ten answers at random."""
    data = normal(n, rng)
    lazy = rng.random(n) < 0.1
    data[lazy] = rng.integers(0, 5, (lazy.sum(), 10))
    return data


def extreme(n, rng):
    """People differ in their use of the extreme levels: the responses are multivariate t(4)."""
    return answers(responses(n, rng) / np.sqrt(rng.chisquare(4, (n, 1)) / 4))


def skewed(n, rng):
    return answers(responses(n, rng, lambda shape: rng.exponential(size=shape) - 1))


def rare(n, rng):
    """Binary items that one in ten endorses."""
    return answers(responses(n, rng), [1.28])


def covered(table, truth):
    rows = table.loc[truth.index]
    return (rows["conf_low"] <= truth) & (truth <= rows["conf_high"])


def outcome(fit, truth):
    inside = covered(fit.tidy(), truth)
    return {
        "loadings": inside.filter(like="=~").mean(),
        "correlation": inside["a ~~ b"],
        "size": fit.fit_indices["pvalue"] < 0.05,
    }


def true_values(population, rng):
    params = ordreg.sem(MODEL, population(1_000_000, rng)).params
    truth = params.filter(like="~")
    return truth.groupby(truth.index.str[:3]).transform("mean")


def averaged(draws):
    return pd.DataFrame(list(draws)).astype(float).mean()


def errors(repeats, rng):
    """The sandwich against lavaan's errors, which assume normal latent responses."""
    rows = {}
    cases = [(normal, 200), (normal, 1000), (rare, 500), (careless, 1000), (extreme, 1000)]
    for population, n in [*cases, (skewed, 1000)]:
        truth, found = true_values(population, rng), {True: [], False: []}
        for data in (population(n, rng) for _ in range(repeats)):
            for robust, own in found.items():
                own.append(outcome(ordreg.sem(MODEL, data, robust=robust), truth))
        for robust, own in found.items():
            rows[population.__name__, n, f"robust={robust}"] = averaged(own)
    return rows


def designs(repeats, rng):
    """Clusters hold 20% of every latent response's variance, and weights vary."""
    rows, truth = (
        {},
        pd.Series({**{f"a =~ q{j}": LOADING for j in range(5)}, "a ~~ b": CORRELATION}),
    )

    def sample(n_clusters, size):
        school = np.arange(n_clusters).repeat(size)
        shared = responses(n_clusters, rng)[school]
        latent = np.sqrt(0.2) * shared + np.sqrt(0.8) * responses(len(school), rng)
        return answers(latent).assign(school=school, w=rng.uniform(1, 4, len(school)))

    for n_clusters, size, weights in [(25, 40, None), (40, 25, "w"), (200, 10, "w")]:
        options = {"cluster": "school", "sampling_weights": weights}
        fits = (ordreg.sem(MODEL, sample(n_clusters, size), **options) for _ in range(repeats))
        rows[f"{n_clusters} clusters", f"weights={weights}"] = averaged(
            outcome(f, truth) for f in fits
        )
    return rows


def invariance(repeats, rng):
    """The size of each step, where the second group or occasion has another mean and variance."""

    def groups(cuts):
        second = np.arange(1000) % 2
        factor = (1 + 0.2 * second) * rng.standard_normal(1000) + 0.4 * second
        unique = np.sqrt(1 - LOADING**2) * rng.standard_normal((1000, 5))
        latent = LOADING * factor[:, None] + unique + np.linspace(-0.8, 0.8, 5)
        return ordreg.invariance(ONE, answers(latent, cuts).assign(g=second), "g")

    def occasions():
        latent = responses(600, rng) + np.repeat([0, 0.3], 5)
        latent += 0.3 * np.tile(rng.standard_normal((600, 5)), 2)
        return ordreg.invariance(MODEL, answers(latent), occasions=["a", "b"])

    cases = {
        "groups": lambda: groups(FIVE),
        "binary": lambda: groups([0.2]),
        "occasions": occasions,
    }
    tests = {
        name: [case().table["p_value"][1:] for _ in range(repeats)] for name, case in cases.items()
    }
    return {name: averaged((p < 0.05).where(p.notna()) for p in own) for name, own in tests.items()}


def marginal(repeats, rng):
    """Those who give the lowest two levels to q0 are not asked q2 to q4."""
    truth, found = pd.Series({"a =~ q0": LOADING, "a =~ q3": LOADING, "q3 | t2": FIVE[1]}), {}
    for _ in range(repeats):
        data = normal(1500, rng)
        data.loc[data["q0"] < 2, ["q2", "q3", "q4"]] = np.nan
        for estimator in ("ml", "dwls"):
            table = ordreg.sem(ONE, data, estimator).standardized()
            found.setdefault((estimator, "mean"), []).append(table["estimate"][truth.index])
            found.setdefault((estimator, "coverage"), []).append(covered(table, truth))
    return {key: averaged(own) for key, own in found.items()}


def explore(repeats, rng):
    """Coverage for the rotated loadings, and how often parallel analysis finds two factors."""
    rows = {}
    for rotation in ("oblimin", "geomin", "varimax"):
        truth, found = ordreg.efa(normal(1_000_000, rng), 2, rotation), []
        wanted = truth.loadings.sort_values("q0", axis=1).to_numpy()
        for _ in range(repeats):
            fit = ordreg.efa(normal(800, rng), None, rotation)
            if fit.n_factors == 2:
                own = wanted[:, fit.loadings.loc["q0"].rank().astype(int) - 1].T.ravel()
                inside = covered(fit.tidy(), pd.Series(own, fit.params.index[:20])).mean()
            found.append({"two factors": fit.n_factors == 2, "loadings": inside})
        rows[rotation] = averaged(found)
    return rows


def pooled(repeats, rng):
    """One row in five lacks q0 and q1, which a bootstrapped regression on the rest imputes."""
    truth, found = pd.Series({"a =~ q0": LOADING, "a =~ q3": LOADING, "a ~~ b": CORRELATION}), []
    for _ in range(repeats):
        latent, fits = responses(600, rng), []
        gaps, seen = np.arange(120), np.arange(120, 600)
        design = np.column_stack([np.ones(600), latent[:, 2:]])
        for _ in range(10):
            drawn = rng.choice(seen, len(seen))
            slopes = np.linalg.lstsq(design[drawn], latent[drawn, :2], rcond=None)[0]
            residuals = (latent[:, :2] - design @ slopes)[rng.choice(drawn, len(gaps))]
            filled = latent.copy()
            filled[gaps, :2] = design[gaps] @ slopes + residuals
            fits.append(ordreg.sem(MODEL, answers(filled)))
        found.append(outcome(ordreg.pool(fits), truth))
    return {"10 imputations": averaged(found)}


def scan(repeats, rng):
    """Null variants against a factor of rare symptoms: a thousand for each repeat."""
    rows, frequencies = {}, np.geomspace(0.002, 0.05, 10_000)
    for name, n_people in (("unrelated", 2000), ("identical twins", 1000)):
        person, pvalues = np.arange(2000) % n_people, []
        for _ in range(max(repeats // 10, 1)):
            latent = 0.7 * responses(n_people, rng)[person] + 0.714 * responses(2000, rng)
            data = answers(latent, [1.0, 1.7]).assign(family=person)
            fit = ordreg.sem(ONE, data, cluster="family" if n_people < 2000 else None)
            alleles = rng.random((2, n_people, 10_000), dtype=np.float32) < frequencies
            pvalues.append(fit.scan(alleles.sum(axis=0, dtype=np.int8)[person])["p_value"])
        found = pd.concat(pvalues).dropna()
        rows[name] = {f"rejected / {a:g}": (found < a).mean() / a for a in (1e-2, 1e-3, 1e-4)}
    return rows


PARTS = {
    part.__name__: part for part in (errors, designs, invariance, marginal, explore, pooled, scan)
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", ordreg.OrdregWarning)
    repeats = next((int(word) for word in sys.argv[1:] if word.isdigit()), 400)
    for name in [word for word in sys.argv[1:] if not word.isdigit()] or PARTS:
        table = pd.DataFrame(PARTS[name](repeats, np.random.default_rng(1))).T
        print(f"{name}, {repeats} samples each\n{table.round(3).to_string()}\n", flush=True)
