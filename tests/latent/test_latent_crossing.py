"""Every public member of correlations, factor models and twin models, as in `test_crossing.py`."""

import numpy as np
import pandas as pd
import pytest
from crossing_support import (
    EVERY_RESULT,
    LIMITS,
    Kind,
    a_test,
    cross,
    drawn,
    estimates,
    holds,
    refusals,
    shared,
    shown,
    unchecked,
    written,
)
from numpy.testing import assert_allclose
from scipy import stats

import ordreg


def by_name(*checks):
    return {check.__name__: check for check in checks}


def with_pooled_and_loaded(kinds, column, pooled, loaded):
    kinds = kinds | {f"pooled {name}": kinds[name].pooled(column) for name in pooled}
    return kinds | {f"loaded {name}": kinds[name].loaded() for name in loaded}


def answers(n=400):
    """Four items for each of two factors, with some gaps and a made-up design."""
    data, row = ordreg.datasets.simulate_scale(n, seed=1), np.arange(n)
    data = data.assign(yes=data.q2 > 3, score=data.q3 + np.sin(row), w=1 + row % 3)
    data = data.assign(school=row % 80, region=row % 4, town=row % 20)
    return data.assign(q1=data.q1.where(row % 11 > 0), score=data.score.where(row % 13 > 0))


ANSWERS = answers()
SURVEY = {"sampling_weights": "w", "cluster": "school", "strata": "region"}


def columns_for(model, data, options):
    return data[[*model.split(), *(options[name] for name in SURVEY if name in options)]]


def near(found, expected, tolerance):
    assert_allclose(found, expected, rtol=0, atol=tolerance)


def normal_scores(column):
    return stats.norm.ppf(column.value_counts(normalize=True).sort_index().cumsum().iloc[:-1])


# Correlations


def pair(model, data, **options):
    first, second = model.split()
    options |= {name: data[options[name]] for name in SURVEY if name in options}
    entry = ordreg.polyserial if first == "score" else ordreg.polychoric
    return entry(data[first], data[second], **options)


def from_table(model, data):
    return ordreg.polychoric_table(pd.crosstab(*(data[name] for name in model.split())))


def matrix_of(model, data, **options):
    return ordreg.correlations(columns_for(model, data, options), **options)


PAIRS = with_pooled_and_loaded(
    {
        "polychoric": Kind(pair, "q1 q4", ANSWERS, {"method": "ml"}),
        "polychoric survey": Kind(pair, "q1 q4", ANSWERS, {"method": "two-step", **SURVEY}),
        "polychoric table": Kind(from_table, "q1 q4", ANSWERS),
        "polyserial": Kind(pair, "score q4", ANSWERS),
        "polyserial survey": Kind(pair, "score q4", ANSWERS, SURVEY),
    },
    "q4",
    pooled=["polychoric survey"],
    loaded=["polychoric", "polyserial"],
)
MATRICES = with_pooled_and_loaded(
    {
        "pairwise": Kind(matrix_of, "q1 q4 score", ANSWERS),
        "fiml": Kind(matrix_of, "q1 q4 score", ANSWERS, {"method": "fiml"}),
        "matrix survey": Kind(matrix_of, "q1 q4 score", ANSWERS, SURVEY),
    },
    "q4",
    pooled=["pairwise"],
    loaded=["pairwise"],
)


def rho(m, kind):
    """It is a little larger than Pearson's."""
    assert (m.rho, m.se) == (m.params.iloc[0], m.bse.iloc[0])
    near(m.rho, ANSWERS[kind.model.split()].corr().iloc[0, 1], 0.1)


def pearson(m, kind):
    expected = ANSWERS[kind.model.split()].corr()
    near(
        m.pearson,
        expected if np.ndim(m.pearson) else expected.iloc[0, 1],
        0.04 if kind.designed else 1e-9,
    )


def pair_profile(m, kind):
    limits = m.conf_int(method="profile")
    near(limits, m.conf_int(), 0.2 * m.se)
    assert not np.allclose(limits, m.conf_int())


def pair_counts(m, kind):
    assert_allclose([m.observed.sum().sum(), m.expected.sum().sum()], m.nobs)
    if not kind.designed:
        assert_allclose(m.observed, pd.crosstab(ANSWERS["q1"], ANSWERS["q4"]))
        assert a_test(m.gof).df == 15 and m.gof.pvalue > 1e-3
    assert np.isnan(m.gof.pvalue) == kind.designed


def pair_thresholds(m, kind):
    own = m.thresholds if isinstance(m.thresholds, pd.Series) else list(m.thresholds)[-1]
    near(m.thresholds[own] if isinstance(own, str) else own, normal_scores(ANSWERS["q4"]), 0.12)


def joint_likelihood(m, kind):
    """A row's is above that of answers at random."""
    if kind in MATRICES.values() and not kind.has("method"):
        assert np.isnan(m.llf)
    else:
        assert -1.7 < m.llf / len(ANSWERS) / len(kind.model.split()) < -1.1


def pair_plot(m, kind):
    ax = m.plot()
    assert f"{m.rho:.3f}" in ax.get_title()
    drawn(ax, m.params.tail(4))


def matrix(m, kind):
    upper = np.triu_indices(3, 1)
    assert_allclose([m.matrix.to_numpy()[upper], m.se.to_numpy()[upper]], [m.params, m.bse])
    near(m.matrix, ANSWERS[kind.model.split()].corr(), 0.1)
    assert list(m.kinds["q1"]) == ["ordinal", "polychoric", "polyserial"]
    assert_allclose(m.smallest_eigenvalue, np.linalg.eigvalsh(m.matrix)[0])
    assert_allclose(m.nearest_positive_definite(), m.matrix)


def matrix_margins(m, kind):
    assert list(m.levels["q4"]) == [1, 2, 3, 4, 5] and m.positive_definite
    near(m.thresholds["q4"], normal_scores(ANSWERS["q4"]), 0.12)
    assert_allclose(m.compare_pearson()["pearson"], m.pearson.to_numpy()[np.triu_indices(3, 1)])


def complete_pairs(m, kind):
    known = ANSWERS[kind.model.split()].notna().astype(int)
    both = known.T @ known
    assert_allclose(m.nobs, both if np.ndim(m.nobs) else both.iloc[0, 1])


CORRELATION_CHECKS = EVERY_RESULT | {
    "nobs": complete_pairs,
    "pearson": pearson,
    "llf": joint_likelihood,
    "method": lambda m, kind: holds(
        m.method == kind.options.get("method", "ml" if kind in PAIRS.values() else "pairwise")
    ),
}
PAIR_CHECKS = CORRELATION_CHECKS | {
    **shared("rho se", rho),
    **shared("observed expected gof", pair_counts),
    "boundary": lambda m, kind: holds(m.boundary is False),
    "thresholds": pair_thresholds,
    "plot": pair_plot,
    "(conf_int)": pair_profile,
}
MATRIX_CHECKS = CORRELATION_CHECKS | {
    **shared("matrix se kinds smallest_eigenvalue nearest_positive_definite", matrix),
    **shared("levels thresholds positive_definite compare_pearson", matrix_margins),
    "plot": lambda m, kind: drawn(m.plot(), m.params),
}


# Factor models


def explore(model, data, **options):
    return ordreg.efa(columns_for(model, data, options), **options)


def sem(model, **options):
    return Kind(ordreg.sem, model, ANSWERS, options)


WORRY = "worry =~ q1 + q2 + q3 + q4"
BOTH = WORRY + "\nmood =~ q5 + q6 + q7 + q8"
MIXED = "worry =~ q1 + yes + score + q4\nworry ~ age + gender"
EQUAL = {"group": "gender", "equal": ["thresholds", "loadings", "intercepts"]}
ITEMS = "q1 q2 q3 q4 q5 q6 q7 q8"
FACTOR_MODELS = with_pooled_and_loaded(
    {
        "uls": sem(BOTH, estimator="uls"),
        "wls in groups": sem(WORRY, estimator="wls", **EQUAL),
        "mixed": sem(MIXED),
        "mixed ml": sem(MIXED, estimator="ml", link="logit"),
        "continuous": sem(WORRY, ordinal=False),
        "continuous ml": sem(WORRY, ordinal=False, estimator="ml", **EQUAL),
        "survey": sem(BOTH + "\nq1 ~~ q5", **SURVEY, **EQUAL),
        "survey ml": sem(WORRY, estimator="ml", **SURVEY),
        "few clusters": sem(WORRY + "\nq5 ~ worry", cluster="town"),
        "occasions": sem(
            BOTH.replace(" + q4", "").replace(" + q8", ""),
            occasions=["worry", "mood"],
            equal=["thresholds"],
        ),
        "paths": sem("q5 ~ q1 + age\nq1 ~ gender"),
        "efa": Kind(explore, ITEMS, ANSWERS, {"n_factors": 2}),
        "efa survey": Kind(
            explore, ITEMS, ANSWERS, {"rotation": "varimax", "n_factors": 2, **SURVEY}
        ),
    },
    "age",
    pooled=["mixed"],
    loaded=["uls", "mixed ml", "efa"],
)


def loadings(m, kind):
    """Each is a parameter, or else zero."""
    values = np.ravel(m.loadings)
    if kind is FACTOR_MODELS["paths"]:
        assert not values.size
        return
    holds(np.isclose(values[values != 0][:, None], m.params.to_numpy()).any(axis=1))


def fit_indices(m, kind):
    found = m.fit_indices
    assert 0 <= found["srmr"] < 0.08 and found["cfi"] > 0.9 and found["rmsea"] < 0.12
    if not kind.designed and not kind.imputed:
        assert_allclose(found["pvalue"], stats.chi2.sf(found["chisq"], found["df"]))


def residuals(m, kind):
    plain, z = m.residuals().fillna(0), m.residuals("z").fillna(0)
    assert 0 < plain.abs().max(axis=None) < 0.3 and np.all(plain * z >= 0) and z.any(axis=None)


def standardized(m, kind):
    found = m.standardized()["estimate"]
    assert 0.4 < found.filter(regex="=~|~~").abs().max() <= 1


def modification_indices(m, kind):
    found = m.modification_indices().dropna(subset="statistic")
    holds(found["p_value"].between(1e-6, 1), np.diff(found["statistic"], append=0) <= 1e-9)


def scores(m, kind):
    """A factor's follow its first item."""
    found = m.scores(ANSWERS)
    assert (
        found.filter(like="_se").gt(0).all(axis=None)
        and found.filter(like="_se").mean().max() < 0.7
    )
    assert found.corrwith(ANSWERS["q1"]).abs().max() > 0.7
    assert kind.original or np.allclose(m.scores(), found, atol=1e-3)


def information(m, kind):
    found = m.information()
    assert found["test"].max() > 1.5
    assert_allclose(found["std_error"], found["test"] ** -0.5)


def factor_correlations(m, kind):
    found = m.factor_correlations.head(m.factor_correlations.shape[1])
    assert_allclose(np.diag(found), 1)
    assert np.all(np.linalg.eigvalsh(found) > 0.2) and list(found) == list(m.loadings)


def marginal_likelihood(m, kind):
    assert -1.6 < m.llf / m.nobs / 4 < -0.9


def sem_compare(m, kind):
    """Against the same kind of fit with two paths held equal."""
    if "=~" in kind.model:
        smaller = kind.refit(kind.model.replace("=~ q1 + ", "=~ a*q1 + a*", 1))
    else:
        smaller = kind.refit(kind.model.replace("age", "0*age"))
    row = shown(ordreg.compare(smaller, m)).iloc[1]
    assert row["df"] == m.n_params - smaller.n_params > 0
    assert row["statistic"] > 0 and 0 < row["p_value"] < 1


def sem_plot(m, kind):
    ax = m.plot()
    if kind.entry is explore:
        drawn(ax, m.loadings.iloc[0])
        drawn(m.plot("scree"), m.eigenvalues["observed"])
    else:
        drawn(ax, m.standardized()["estimate"].filter(like="=~").head(2))


def exploration(m, kind):
    assert m.n_factors == 2 and m.rotation == kind.options.get("rotation", "oblimin")
    assert_allclose(m.communalities, np.diag(m.loadings @ m.factor_correlations @ m.loadings.T))
    assert_allclose(
        [m.explained.sum(), m.eigenvalues["observed"].sum()], [m.communalities.mean(), 8]
    )
    assert ordreg.sem(m.syntax(0.4), ANSWERS).fit_indices["cfi"] > 0.95


FACTOR_CHECKS = EVERY_RESULT | {
    **by_name(loadings, fit_indices, residuals, standardized, modification_indices, scores),
    **by_name(information, factor_correlations),
    **shared("n_factors rotation communalities explained eigenvalues syntax", exploration),
    "llf": marginal_likelihood,
    "plot": sem_plot,
    "nobs": lambda m, kind: holds(m.nobs == len(ANSWERS)),
    "estimator": lambda m, kind: holds(m.estimator == kind.options.get("estimator", "dwls")),
    "n_params": lambda m, kind: holds(
        m.n_params == np.linalg.matrix_rank(m.cov_params()) or kind.has("cluster")
    ),
    "reliability": lambda m, kind: holds(m.reliability()["categorical_omega"].between(0.6, 0.9)),
    "scan": lambda m, kind: holds(m.scan(["score"], on="worry")["p_value"] < 0.01),
    "(compare)": sem_compare,
}


# Twin models


def registry(n=500):
    data, row = ordreg.datasets.simulate_registry(n, seed=2), np.arange(n)
    return data.assign(w=1 + row % 3, school=row % 80, region=row % 4, noise=np.sin(row))


REGISTRY = registry()
GROUPS = {"suffixes": ("1", "2"), "mz": ["MZF", "MZM"], "dz": ["DZF", "DZM", "DOS"]}


def twin(formula, **options):
    continuous = {"continuous": ["bmi"]} if "bmi" in formula else {}
    return Kind(ordreg.twin, formula, REGISTRY, GROUPS | continuous | options)


def from_tables(formula, data, **options):
    is_mz = data["zygosity"].str.startswith("MZ")
    parts = (data[is_mz], data[~is_mz])
    return ordreg.twin_table(*(pd.crosstab(d["worry1"], d["worry2"]) for d in parts), **options)


TWINS = with_pooled_and_loaded(
    {
        "twin": twin("worry ~ age"),
        "twin table": Kind(from_tables, "worry ~ 1", REGISTRY, {"model": "ADE", "bounded": True}),
        "twin survey": twin("worry ~ age", **SURVEY),
        "siblings": twin("bmi ~ age", suffixes=("1", "2", "3")),
        "sexes": twin("bmi ~ 1", model="AE", sex="sex", sex_limitation="qualitative"),
        "moderated": twin("bmi ~ 1", model="AE", moderator="ses"),
        "two traits": twin("drinking + bmi ~ 1", model="AE"),
        "common": twin(
            "worry + sleep + mood ~ 1", model="AE", structure="common", estimator="dwls"
        ),
        "independent": twin(
            "worry + sleep + mood ~ 1", model="AE", structure="independent", estimator="dwls"
        ),
    },
    "bmi1",
    pooled=["moderated", "two traits"],
    loaded=["twin", "moderated", "two traits"],
)


def components(m, kind):
    found = m.components["estimate"]
    assert list(found.index.get_level_values(-1)[: len(m.model)]) == list(m.model)
    assert_allclose(found.to_numpy().reshape(-1, len(m.model)).sum(axis=1), 1)
    assert m.model == kind.options.get("model", "ACE")


def variances(m, kind):
    """They are in proportion to the shares, and add up to about the trait's variance."""
    found = m.variances["estimate"].tail(len(m.model))
    near(
        found / found.sum(),
        m.components["estimate"].tail(len(m.model)),
        0.01 if kind.imputed else 1e-9,
    )
    assert_allclose(found.sum(), REGISTRY["bmi2"].var() if "bmi" in kind.model else 1, rtol=0.3)


def correlations(m, kind):
    found = estimates(m.correlations)["estimate"]
    mz, dz = (found[[name in str(label) for label in found.index]] for name in ("MZ", "DZ"))
    assert mz.mean() > dz.mean() > 0


def implied_correlations(m, kind):
    """That of MZ twins is all but E."""
    unique = m.components["estimate"].iloc[len(m.model) - 1]
    assert np.isclose(m.implied_correlations, 1 - unique).any()


def margins(m, kind):
    parts = pd.concat([m.slopes, m.thresholds, m.means])
    assert_allclose(np.sort(parts), np.sort(m.params.tail(len(parts))))
    assert m.means.empty == ("bmi" not in kind.model)
    ordinal = m.levels.values() if isinstance(m.levels, dict) else [m.levels]
    assert len(m.thresholds) == sum(len(levels) - 1 for levels in ordinal if levels)


def pairs(m, kind):
    assert m.pairs[["complete", "incomplete"]].sum().sum() == m.nobs


def twin_likelihood(m, kind):
    """The ladder has a row with this model's likelihood and size. Least squares has no llf."""
    ladder = (kind.original or kind).fit.compare()
    same_size = ladder[ladder["n_params"] == m.n_params]
    assert len(same_size) and np.isnan(m.llf) == kind.has("estimator")
    assert kind.has("estimator") or np.isclose(same_size["llf"], m.llf).any()


def ladder(m, kind):
    """Twins are alike, so the model of E alone fails."""
    tests = m.compare()
    assert tests["p_value"].dropna().between(0, 1).all() and tests["p_value"].min() < 1e-6
    assert np.all(tests["statistic"].dropna() > -1e-6)


def twin_compare(m, kind):
    if kind.entry is from_tables:  # which have no covariates
        smaller = from_tables(kind.model, REGISTRY, model="E")
        assert_allclose(ordreg.compare(smaller, m)["statistic"].iloc[1], 2 * (m.llf - smaller.llf))
        return
    larger = kind.refit(kind.model + " + noise")
    row = shown(ordreg.compare(m, larger)).iloc[1]
    assert row["statistic"] == pytest.approx(larger.wald_test("noise").statistic, rel=0.1)
    assert row["df"] == larger.n_params - m.n_params


def twin_anova(m, kind):
    row = m.anova().iloc[0]
    assert_allclose(row["p_value"], m.wald_test(row.name).pvalue)


def twin_profile(m, kind):
    limits, share = m.conf_int(method="profile"), m.components["estimate"]
    holds(limits["conf_low"] <= share, share <= limits["conf_high"])
    assert m.boundary or 0 < np.abs(limits - m.conf_int()).max(axis=None) < 0.08


def identify(m, kind):
    unit = shown(m.identify("unit"))
    near(unit.thresholds.head(2), [0, 1], 1e-12)
    own = unit.variances["estimate"].head(len(m.model))
    assert_allclose(own / own.sum(), m.components["estimate"].head(len(m.model)))


def cross_trait(m, kind):
    """The contributions add up to about the traits' correlation."""
    first, second = (f"{name}1" for name in kind.model.split()[:3:2])
    found = m.cross_trait
    total = found["contribution"].to_numpy().reshape(len(m.model), -1)[:, 0].sum()
    near(total, REGISTRY[first].corr(REGISTRY[second]), 0.15)


def components_at(m, kind):
    """At the moderator's mean they are the model's own."""
    mean = REGISTRY.filter(regex="^ses[12]?$").stack().mean()
    near(m.components_at(mean)["estimate"], m.components["estimate"], 0.005)
    assert not np.allclose(
        m.components_at(mean + 1)["estimate"], m.components["estimate"], 0, 0.005
    )


def twin_plot(m, kind):
    if kind.has("moderator") and not kind.imputed:
        assert_allclose(sum(line.get_ydata() for line in m.plot().lines[: len(m.model)]), 1)
    else:
        drawn(m.plot(), m.components[["estimate", *LIMITS]])


def path_diagram(m, kind):
    """A path is the root of its share, or else a loading."""
    path = m.components["estimate"].iloc[0] ** 0.5
    if kind.has("structure"):
        path = m.params.filter(like="loading").iloc[0]
    assert f"{path:.2f}".lstrip("0") in written(m.path_diagram())


TWIN_CHECKS = EVERY_RESULT | {
    **by_name(variances, correlations, implied_correlations, pairs, identify, cross_trait),
    **by_name(components_at, path_diagram),
    **shared("components model", components),
    **shared("slopes thresholds means levels", margins),
    **shared("llf n_params", twin_likelihood),
    "compare": ladder,
    "anova": twin_anova,
    "plot": twin_plot,
    "nobs": lambda m, kind: holds(0.7 * len(REGISTRY) < m.nobs <= len(REGISTRY)),
    "boundary": lambda m, kind: holds(m.boundary == (m.components["estimate"].abs().min() < 1e-6)),
    "threshold_test": lambda m, kind: holds(a_test(m.threshold_test("twins")).pvalue > 1e-3),
    "twin_environment_test": lambda m, kind: holds(a_test(m.twin_environment_test()).df == 1),
    "correlation_matrix": lambda m, kind: assert_allclose(
        m.correlation_matrix("A").iloc[0, 1], m.cross_trait["estimate"].iloc[0]
    ),
    "(conf_int)": twin_profile,
    "(compare)": twin_compare,
}

SORTS = [
    (PAIRS, PAIR_CHECKS),
    (MATRICES, MATRIX_CHECKS),
    (FACTOR_MODELS, FACTOR_CHECKS),
    (TWINS, TWIN_CHECKS),
]
KINDS = PAIRS | MATRICES | FACTOR_MODELS | TWINS
POOLED = {name for name, kind in KINDS.items() if kind.imputed}
LOADED = {name for name, kind in KINDS.items() if kind.original}
DESIGNED = {name for name, kind in KINDS.items() if kind.designed}
LEAST_SQUARES = {
    name for name, kind in FACTOR_MODELS.items() if kind.options.get("estimator") != "ml"
}
REFUSED = {
    "(pool) (compare) (conf_int)": POOLED,
    "(pool) (compare)": {name for name, kind in KINDS.items() if kind.entry is explore},
    "(conf_int)": DESIGNED | {"common", "independent"},
    "llf aic bic": LEAST_SQUARES,
    "information scores reliability plot scan": {"paths"},
    "scan": DESIGNED,
    "anova": {
        name
        for name, kind in TWINS.items()
        if "age" not in kind.model and not kind.has("moderator")
    },
    "identify": {name for name, kind in TWINS.items() if kind.model.startswith("bmi")},
    "wald_test": {"twin table"},
    "twin_environment_test": set(TWINS) - {"siblings"},
    "components_at": {"pooled two traits"},
    "cross_trait": {"pooled moderated"},
    # These need the rows.
    "(compare) (conf_int) modification_indices scan compare threshold_test": LOADED,
}


@pytest.mark.parametrize("name", KINDS)
def test_every_member_answers_or_refuses(name):
    checks = next(checks for kinds, checks in SORTS if name in kinds)
    cross(KINDS[name], checks, refusals(REFUSED, name))


def test_every_public_name_has_a_check():
    assert not unchecked("latent", *(checks for _, checks in SORTS))
