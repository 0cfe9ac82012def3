"""Twin models beside OpenMx. Its models are built beforehand, so only its fit is timed."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from harness import Job, Peer, r_peer, timed

import ordreg

_TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(_TESTS))
from twin_support import ace, common_pathway, simulate_families, wide_fit  # noqa: E402

_BUILDER = _TESTS / "reference" / "twins_openmx.R"
_FAMILY_BUILDER = _TESTS / "reference" / "twin_families_openmx.R"
_THREE = [0.0, 1.0]
# Rijsdijk and van Baal's simulated tables, from the Boulder twin workshop of 2004.
_TABLES = {
    "MZ": [[80, 58, 1], [68, 302, 47], [1, 34, 34]],
    "DZ": [[63, 74, 2], [71, 289, 57], [4, 45, 20]],
}


def openmx(wide: pd.DataFrame, arguments: str, tolerance: float = 1e-4) -> Peer:
    setup = f'source("{_BUILDER.as_posix()}")\nmodel <- twin_model(d, {arguments})'
    call = "mxRun(model, silent = TRUE, suppressWarnings = TRUE)"
    answer = "rbind(diag(m$A$values), diag(m$C$values))"
    return r_peer("OpenMx", ["OpenMx"], wide, call, answer, setup, floor=5, tolerance=tolerance)


def a_and_c(fit) -> np.ndarray:
    return fit.components["estimate"].to_numpy().reshape(-1, 3)[:, :2].ravel()


def rows(n: int) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Long and wide data. Ages are continuous, so that no two pairs are alike."""
    long = ordreg.datasets.simulate_twins(n, seed=1)
    years = long["age"] + np.random.default_rng(1).random(n).repeat(2)
    long = long.assign(age=(years - 42) / 10, smoking=long["smoking"].cat.codes)
    wide = long.pivot(
        index=["pair", "zygosity"], columns="twin", values=["smoking", "drinking", "age"]
    )
    wide.columns = [f"{name}_{twin}" for name, twin in wide.columns]
    return long, wide.reset_index("zygosity")


def tables() -> Job:
    cells = [(z, *at, n) for z, table in _TABLES.items() for at, n in np.ndenumerate(table)]
    wide = pd.DataFrame(cells, columns=["zygosity", "y_1", "y_2", "n"])
    wide = wide.loc[wide.index.repeat(wide.pop("n"))]
    peer = openmx(wide, "c(y = 3)")
    return Job("ACE, 3 x 3 tables", lambda: a_and_c(ordreg.twin_table(*_TABLES.values())), [peer])


def from_rows(name: str, formula: str, n: int, arguments: str, tolerance: float = 1e-4) -> Job:
    long, wide = rows(n)
    if "age" not in formula:
        wide = wide.drop(columns=["age_1", "age_2"])
    peer = openmx(wide, arguments, tolerance)
    return Job(name, lambda: a_and_c(ordreg.twin(formula, long, "pair", "zygosity")), [peer])


def covariate() -> Job:
    return from_rows("ACE, 2,000 pairs with age", "smoking ~ age", 2000, 'c(smoking = 3), "age"')


def large() -> Job:
    return from_rows("ACE, 50,000 pairs with age", "smoking ~ age", 50_000, 'c(smoking = 3), "age"')


# In four dimensions OpenMx integrates to 0.5% by default, which shows in its estimates.
def two_traits() -> Job:
    traits = "c(smoking = 3, drinking = 2)"
    return from_rows("ACE, two traits, 2,000 pairs", "smoking + drinking ~ 1", 2000, traits, 1e-2)


def two_traits_covariate() -> Job:
    name, arguments = "ACE, two traits, 500 pairs with age", 'c(smoking = 3, drinking = 2), "age"'
    return from_rows(name, "smoking + drinking ~ age", 500, arguments, 1e-2)


def family_peer(
    wide: pd.DataFrame, built: str, name: str = "OpenMx", tolerance: float = 1e-3
) -> Peer:
    """`built` builds OpenMx's model. Its answer is the shares of A and C."""
    setup = f'source("{_FAMILY_BUILDER.as_posix()}")\nd$zygosity <- as.character(d$zygosity)'
    setup += f"\nmodel <- {built}"
    call, answer = "mxRun(model, silent = TRUE, suppressWarnings = TRUE)", "t(m$shares$result)"
    numbers = wide.drop(columns=wide.filter(like="sex_").columns)
    return r_peer(name, ["OpenMx"], numbers, call, answer, setup, 30, floor=10, tolerance=tolerance)


def of_families(
    name: str, wide: pd.DataFrame, built: str, formula: str, tolerance: float = 1e-3, **options
) -> Job:
    peer = family_peer(wide, built, tolerance=tolerance)

    def ours() -> np.ndarray:
        shares = wide_fit(formula, wide, **options).components["estimate"]
        return shares[shares.index.get_level_values(-1).isin(["A", "C"])].to_numpy()

    return Job(f"{name}, 2,000 families", ours, [peer])


def continuous() -> Job:
    wide, model = (
        simulate_families(2000, ace(0.5, 0.2)),
        'traits_model(d, c(y = 0), covariates = "m")',
    )
    return of_families("continuous ACE with a covariate", wide, model, "y ~ m", continuous=True)


def mixed() -> Job:
    wide = simulate_families(2000, common_pathway([0.8, 0.7]), cuts=[None, _THREE])
    model, name = "traits_model(d, c(y0 = 0, y1 = 3){})", "a continuous and an ordinal trait"
    # OpenMx's default conditions on the ordinal values, which is quick but only approximate.
    job = of_families(name, wide, model.format(""), "y0 + y1 ~ 1", 1e-2, continuous=["y0"])
    exact = model.format(', fit = mxFitFunctionML(jointConditionOn = "continuous")')
    return replace(job, peers=[*job.peers, family_peer(wide, exact, "OpenMx, exact mode")])


def _sex_limitation(name: str, cuts: list[float] | None) -> Job:
    wide = simulate_families(2000, ace(0.4, 0.3), cuts=[cuts], rg=0.6)
    model = f'sex_model(d, c(y = {3 if cuts else 0}), "qualitative", covariates = "m")'
    options = {"sex": "sex", "sex_limitation": "qualitative", "continuous": not cuts}
    return of_families(f"sex limitation with a covariate, {name}", wide, model, "y ~ m", **options)


def sex_limitation() -> Job:
    return _sex_limitation("ordinal", _THREE)


def continuous_sex_limitation() -> Job:
    return _sex_limitation("continuous", None)


def siblings() -> Job:
    wide = simulate_families(2000, ace(0.4, 0.1, 0.2), people=4, cuts=[_THREE])
    model = "traits_model(d, c(y = 3), people = 4, twin_environment = TRUE)"
    name = "ACTE with two siblings, ordinal"
    return of_families(name, wide, model, "y ~ 1", 1e-2, people=4, model="ACTE")


def _moderation(name: str, cuts: list[float] | None) -> Job:
    paths = {"A": lambda _, m: 0.65 + 0.15 * m, "C": lambda _, m: 0.5 - 0.1 * m, "E": 0.55}
    wide = simulate_families(2000, paths, cuts=[cuts])
    wide[["m_1", "m_2"]] -= wide["m_1"].mean()
    model = f'moderation_model(d, c(y = {3 if cuts else 0}), covariates = "m")'
    return of_families(
        f"moderation, {name}", wide, model, "y ~ 1", moderator="m", continuous=not cuts
    )


def moderation() -> Job:
    return _moderation("ordinal", _THREE)


def continuous_moderation() -> Job:
    return _moderation("continuous", None)


def _traits(name: str, count: int, cuts: list[float] | None, structure: str, **options) -> Job:
    wide = simulate_families(
        2000, common_pathway(np.linspace(0.8, 0.6, count)), cuts=[cuts] * count
    )
    names = [f"y{t}" for t in range(count)]
    levels = ", ".join(f"{trait} = {len(cuts) + 1 if cuts else 0}" for trait in names)
    fit = ', fit = mxFitFunctionWLS("DWLS")' if "estimator" in options else ""
    model, formula = f'traits_model(d, c({levels}), "{structure}"{fit})', " + ".join(names) + " ~ 1"
    options |= {"structure": structure, "continuous": not cuts}
    return of_families(name, wide, model, formula, 2e-2 if cuts else 1e-3, **options)


def three_traits() -> Job:
    return _traits("correlated factors, 3 binary traits", 3, [0.5], "correlated")


def common() -> Job:
    return _traits("common pathway, 5 continuous traits", 5, None, "common")


def independent() -> Job:
    return _traits("independent pathways, 5 continuous traits", 5, None, "independent")


def dwls() -> Job:
    return _traits(
        "common pathway by DWLS, 10 ordinal traits", 10, _THREE, "common", estimator="dwls"
    )


def profiles() -> Job:
    long = rows(2000)[0]
    fit = partial(ordreg.twin, "smoking + drinking ~ 1", long, "pair", "zygosity")

    def in_fits() -> str:
        found = []
        for bounded in (False, True):
            once = timed(partial(fit, bounded=bounded))[0]
            whole = timed(lambda b=bounded: fit(bounded=b).conf_int(method="profile"))[0]
            found.append(f"{(whole - once) / once / 6:.1f}")
        return f"{found[0]} fits a share, and {found[1]} if bounded"

    return Job(
        "profile intervals of two traits", lambda: fit().conf_int(method="profile"), note=in_fits
    )


JOBS = [
    tables,
    covariate,
    large,
    two_traits,
    two_traits_covariate,
    continuous,
    mixed,
    sex_limitation,
    continuous_sex_limitation,
    siblings,
    moderation,
    continuous_moderation,
    three_traits,
    common,
    independent,
    dwls,
    profiles,
]
