"""Every public member of every kind of regression: an answer with a known property, or a refusal.

The refusals are listed, so that a member cannot pass by refusing what it should answer. A member
without a check fails. `latent/test_latent_crossing.py` does the same for the other models.
"""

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
    imputations,
    refusals,
    shared,
    shown,
    tail,
    unchecked,
)
from numpy.testing import assert_allclose
from scipy import stats

import ordreg


def simulated(n=600):
    """Slopes of 0.7 for x and 0.5 for g, the same at each cutpoint, and 60 groups in 30 sites."""
    rng, row = np.random.default_rng(5), np.arange(n)
    x, g, group = rng.normal(size=n), rng.choice(["a", "b"], n), row % 60
    effects = rng.normal(0, 0.7, 60)[group] + rng.normal(0, 0.5, 30)[group % 30]
    fine = 0.7 * x + 0.5 * (g == "b") + effects + rng.logistic(size=n)
    data = pd.DataFrame({"x": x, "g": g, "id": group, "site": group % 30, "fine": fine})
    data["y"], data["two"] = pd.qcut(fine, 4, ["SD", "D", "A", "SA"]), fine > 0
    data["n"], data["w"], data["h"] = rng.integers(1, 4, n), rng.uniform(0.5, 2, n), group % 3
    data["shift"], data["noise"] = rng.normal(0, 0.3, n), rng.normal(size=n)
    data["wide"] = np.char.mod("k%d", rng.integers(18, size=n))
    data["holed"] = data["x"].mask(rng.random(n) < 0.1)
    data["band"] = pd.qcut(fine + rng.normal(0, 8, n), 12, labels=False)
    level, vague = data["y"].cat.codes, row % 5 == 0
    data["low"], data["high"] = level.mask(vague, level // 2 * 2), level.mask(vague, level | 1)
    value, limit = fine.round().clip(-3, 3), np.where(row % 2, -2, -1)
    data["assay"] = np.where(value < limit, np.char.mod("<%d", limit), np.char.mod("%d", value))
    for k in range(20):
        data[f"r{k}"] = data["w"] * (group % 20 != k) * 20 / 19
    return data.set_axis(row[::-1] // 2)


def on_dask(formula, data, **options):
    import dask.dataframe as dd

    columns = data[["y", "x", "g", "noise"]].reset_index(drop=True)
    return ordreg.fit(formula, dd.from_pandas(columns, 2), **options)


def kind(model="y ~ x + g", entry=ordreg.fit, **options):
    return Kind(entry, model, DATA, options)


DATA = simulated()
NEW = DATA.dropna().head(40)
ORIGIN = {"x": 0, "holed": 0, "shift": 0, "g": "a", "wide": "k0"}
JACKKNIFE = ordreg.Survey("w", replicates=[f"r{k}" for k in range(20)], method="jackknife")
KINDS = {
    "logit": kind(),
    "probit": kind(link="probit", thresholds="equidistant"),
    "cloglog": kind(link="cloglog", offset="shift"),
    "loglog": kind(link="loglog", thresholds="symmetric"),
    "cauchit": kind("y ~ holed + g", link="cauchit"),
    "partial": kind(nonparallel="g", freq_weights="n"),
    "nonparallel": kind(nonparallel=True),
    "scale": kind(scale="g + x"),
    "firth": kind(method="firth"),
    "two levels": kind("two ~ x + g"),
    "continuous": kind("fine ~ x + g + shift"),
    "no predictors": kind("y ~ 1"),
    "transforms": kind("y ~ g * x + I(x**2) + wide"),
    "limits": kind("assay ~ x + g", scores={"<-2": -3}),
    "intervals": kind("interval(low, high) ~ x + g"),
    "multinomial": kind(entry=ordreg.multinomial),
    "adjacent": kind(family="adjacent", offset="shift"),
    "continuation": kind(family="continuation", nonparallel="g", freq_weights="n"),
    "stereotype": kind(family="stereotype"),
    "robust": kind(robust=True),
    "sampling": kind(sampling_weights="w"),
    "cluster": kind(cluster="id"),
    "few clusters": kind(cluster="site"),
    "survey": kind(sampling_weights="w", cluster="id", strata="h"),
    "replicates": kind(survey=JACKKNIFE),
    "mixed": kind("y ~ x + g + (1 | id)"),
    "mixed adjacent": kind("y ~ x + g + (1 | id)", family="adjacent", quadrature=1),
    "slopes": kind("y ~ x + g + (x | id)", quadrature=1, sampling_weights="w"),
    "nested": kind("y ~ x + g + (1 | site) + (1 | id)", quadrature=1),
    "crossed": kind("y ~ x + g + (1 | id) + (1 | band)"),
    "dask": kind(entry=on_dask),
}
KINDS |= {f"pooled {k}": KINDS[k].pooled("x") for k in ("survey", "multinomial", "mixed")}
KINDS |= {f"loaded {k}": KINDS[k].loaded() for k in ("logit", "mixed", "pooled survey")}


def number(kind):
    return "holed" if "holed" in kind.model else "x"


def is_mixed(kind):
    return "|" in kind.model


def weights(kind):
    """Those of the rows in use."""
    if kind.has("sampling_weights", "survey"):
        return rows(kind)["w"]
    return rows(kind)["n"] if kind.has("freq_weights") else None


def rows(kind):
    return DATA.dropna() if "holed" in kind.model else DATA


def averaged(m, kind, which="prob", **held):
    """The weighted mean of the predictions, with some columns held at a value."""
    fits = m.fits if kind.imputed and not kind.original else [m]
    frames = imputations(DATA, kind.imputed) if kind.imputed else [rows(kind)]
    each = [fit.predict(d.assign(**held), which) for fit, d in zip(fits, frames, strict=False)]
    return np.mean([np.average(p, axis=0, weights=weights(kind)) for p in each], axis=0)


def terms_tested(table, kind):
    """A row has the p-value of its statistic, or a note on why it has none."""
    tested = table["p_value"].notna()
    assert tested.any() and all(table.get("note", tested)[~tested].astype(bool))
    table = table[tested]
    expected = tail(table["statistic"], table["df"], table.get("df_denom"))
    assert_allclose(table["p_value"], expected, rtol=1e-9)
    assert ("df_denom" in table) >= kind.designed
    return table


def gain(m, larger, kind, added):
    """The statistic for what a larger fit adds: Wald's under a design, or else twice its gain."""
    if kind.designed or kind.imputed or kind.has("method"):
        return larger.wald_test(added).statistic
    return 2 * (larger.llf - m.llf)


# What the fit is


def nobs(m, kind):
    assert m.nobs == (DATA["n"].sum() if kind.has("freq_weights") else len(rows(kind)))


def likelihoods(m, kind):
    assert m.llnull - 1e-6 <= m.llf < 0 and m.prsquared == pytest.approx(1 - m.llf / m.llnull)
    if kind.model.startswith("y ~") and not is_mixed(kind) and not kind.has("method"):
        own = m.predict(rows(kind)).to_numpy()[
            np.arange(len(rows(kind))), rows(kind)["y"].cat.codes
        ]
        assert_allclose(m.llf, m.nobs * np.average(np.log(own), weights=weights(kind)))


def degrees_of_freedom(m, kind):
    free = np.linalg.matrix_rank(m.cov_params().fillna(0), 1e-10, hermitian=True)
    assert m.nobs - m.df_resid >= free > m.df_model >= 2 * ("g" in kind.model)
    assert m.nobs - m.df_resid <= len(m.params)


def df_design(m, kind):
    units = 60 if kind.has("cluster") or is_mixed(kind) else len(DATA)
    units = {"site": 30}.get(kind.options.get("cluster"), 20 if kind.has("survey") else units)
    assert m.df_design == (units - (3 if kind.has("strata") else 1) if kind.designed else np.inf)


def slopes(m, kind):
    assert set(np.ravel(m.slopes).round(10)) <= set(m.params.round(10))
    assert m.slopes.empty or np.all(m.slopes.loc[number(kind)] > 0)


def thresholds(m, kind):
    assert len(m.thresholds) == len(m.levels) - 1
    assert_allclose(m.thresholds, m.params[m.thresholds.index])


def intercepts(m, kind):
    at_zero = m.predict({"x": 0, "g": "a"}).iloc[0]
    assert_allclose(m.intercepts, np.log(at_zero.iloc[1:] / at_zero.iloc[0]), atol=1e-3)


def table(m, kind):
    """Each estimate stands in the table, unless it is one of very many thresholds."""
    paper = ordreg.table([m, m], digits=6)
    expected = m.params.iloc[: m.df_model] if len(m.levels) > 12 else m.params
    assert {f"{value:z.6f}" for value in expected} <= set(paper.to_frame().to_numpy().ravel())
    assert "[T." not in str(shown(paper))


def identify(m, kind):
    """Each identification gives back the fit's own slopes and thresholds."""
    for name, fixed in {"intercept": [0], "unit": [0, 1], "standardized": []}.items():
        if name == "standardized" and (kind.original or kind.entry is on_dask):
            with pytest.raises(ordreg.OrdregError, match="fitted rows"):
                m.identify(name)
            continue
        other = shown(m.identify(name))
        assert_allclose((other.thresholds - other.intercept) / other.sigma, m.thresholds, atol=1e-9)
        assert_allclose(other.slopes / other.sigma, m.slopes)
        assert_allclose(other.thresholds.iloc[: len(fixed)], fixed, atol=1e-12)


def level_scores(m, kind):
    assert_allclose(m.level_scores()["estimate"], [0, *m.params.filter(like="phi"), 1])
    assert_allclose(m.level_tests()["difference"], np.diff(m.level_scores()["estimate"]))
    terms_tested(m.level_tests("all"), kind)


# Tests and intervals


def profile(m, kind):
    """With the first slope held at a limit by an offset, the deviance rises by 3.84."""
    name = m.params.index[0]
    limits, wald = m.conf_int(method="profile", terms=[name]).loc[name], m.conf_int().loc[name]
    if kind.designed:
        assert limits.equals(wald)
    elif name == number(kind) and not kind.has("scale") and not hasattr(m, "level_scores"):
        for limit in limits:
            data = DATA.assign(held=limit * DATA[name] + kind.has("offset") * DATA["shift"])
            held = kind.refit(kind.model.replace(f"{name} + ", ""), data, offset="held")
            # With few groups the limits are a little wider.
            rise = 2 * (m.llf - held.llf) - stats.chi2.isf(0.05, 1)
            assert -2e-3 < rise < (0.05 if is_mixed(kind) else 2e-3)
    else:
        # No offset can hold this parameter. Its limits are near Wald's, and not symmetric.
        assert_allclose(limits, wald, atol=0.3 * m.bse[name])
        assert abs(limits.mean() - m.params[name]) > 1e-5 * m.bse[name]


def anova(m, kind):
    tests = m.anova("wald") if kind.original else m.anova()
    if "g" not in kind.model:
        assert tests.empty
        return
    # A stereotype's scores fit noise, and its likelihood ratios allow for that.
    row = (tests if hasattr(m, "level_scores") else terms_tested(tests, kind)).iloc[-1]
    wald = m.wald_test(row.name)
    assert row["df"] == wald.df and row["statistic"] == pytest.approx(wald.statistic, rel=0.15)


def null_test(m, kind):
    if "g" not in kind.model:
        assert np.isnan(m.null_test().pvalue)
        return
    test = m.null_test() if hasattr(m, "level_scores") else a_test(m.null_test())
    assert test.pvalue < 1e-4 and test.df >= 2


def llr_pvalue(m, kind):
    assert_allclose(m.llr_pvalue, m.null_test().pvalue if "g" in kind.model else np.nan)


def compare(m, kind):
    """Against the same kind of fit with one more column."""
    larger = kind.refit(kind.model + " + noise")
    row = shown(ordreg.compare(m, larger)).iloc[1]
    assert row["statistic"] == pytest.approx(gain(m, larger, kind, "noise"), rel=1e-6)
    assert row["df"] == larger.df_model - m.df_model and 0 < row["p_value"] < 1


def bootstrap(m, kind):
    resampled = shown(m.bootstrap(6))
    assert_allclose(resampled.bse.iloc[0], resampled.replicates.iloc[:, 0].std())
    assert abs(np.log(resampled.bse.iloc[0] / m.bse.iloc[0])) < 1.2


def vif(m, kind):
    """The columns are independent, but for those that the formula makes of others."""
    holds(m.vif()["error_factor"].between(1, 2 if "*" in kind.model or kind.has("scale") else 1.05))


# Predictions and effects


def predict(m, kind):
    shares = m.predict(NEW)
    assert_allclose(shares.sum(axis=1), 1)
    assert list(shares) == list(m.levels) and shares.index.equals(NEW.index)
    below, above = (m.predict(NEW, which) for which in ("cumprob", "exceedance"))
    assert_allclose(below.iloc[:, 0], shares.iloc[:, 0])
    assert_allclose(above.iloc[:, -1], shares.iloc[:, -1])
    assert list(m.predict(NEW, "class")) == list(shares.idxmax(axis=1))
    assert list(m.predict(NEW, "median")) == list(shares.cumsum(axis=1).ge(0.5).idxmax(axis=1))
    assert m.predict(NEW, "quantile", q=0.5).equals(m.predict(NEW, "median"))
    for which in ("mean", "linpred") if "g" in kind.model else ():
        assert np.corrcoef(pd.DataFrame(m.predict(NEW, which)).iloc[:, -1], NEW["x"])[0, 1] > 0.5


def predict_interval(m, kind):
    for which in ("prob", "exceedance", "mean"):
        found = estimates(m.predict_interval(NEW.head(2), which))["estimate"]
        assert_allclose(found, np.ravel(m.predict(NEW.head(2), which)))


def quantiles(m, kind):
    effect = estimates(m.marginal_effects(number(kind), which="quantile", q=0.6))
    assert effect["estimate"].item() > 0
    estimates(m.predict_interval(NEW.head(2), "quantile", q=0.6))


def simulate(m, kind):
    """The draws are about as high as the predictions say."""
    drawn_levels = pd.Index(m.levels).get_indexer(m.simulate(rows(kind)))
    expected = m.predict(rows(kind)).to_numpy() @ np.arange(len(m.levels))
    assert drawn_levels.min() >= 0
    assert abs(drawn_levels.mean() - expected.mean()) < 0.3 * drawn_levels.std()
    assert "g" not in kind.model or np.corrcoef(drawn_levels, expected)[0, 1] > 0.15


def average_predictions(m, kind):
    found = estimates(m.average_predictions())["estimate"]
    assert_allclose(found, averaged(m, kind), atol=1e-9)


def marginal_effects(m, kind):
    x, mean = number(kind), {"which": "mean"}
    effects = estimates(m.marginal_effects([x, "g"]))
    by_hand = averaged(m, kind, g="b") - averaged(m, kind, g="a")
    assert_allclose(effects["estimate"].tail(len(m.levels)), by_hand, atol=1e-9)
    assert_allclose(effects["estimate"].head(len(m.levels)).sum(), 0, atol=1e-9)
    assert estimates(m.marginal_effects(x, by="g", **mean))["estimate"].gt(0).all()
    # A difference between predictions is an effect, and their ratio has the same sign.
    gap = m.average_predictions({x: [0, 1], ".": "mean"}, differences="reference", **mean)
    effect = m.marginal_effects({x: [0, 1]}, "mean", adjust="holm", **mean)
    assert_allclose(gap[["estimate", "std_error"]], effect[["estimate", "std_error"]])
    holds(m.marginal_effects({x: "sd"}, which="exceedance", ratios=True)["estimate"] > 1)
    holds(m.marginal_effects(x, which="linpred")["estimate"] > 0)


def win_probability(m, kind):
    found = estimates(m.win_probability("g"))["estimate"].item()
    a, b = (averaged(m, kind, g=arm) for arm in "ab")
    assert_allclose(found, b @ (a.cumsum() - a / 2), rtol=1e-3 if kind.imputed else 1e-7)


def odds_ratios(m, kind):
    ratios = m.odds_ratios()["estimate"]
    assert_allclose(np.log(ratios), m.params.iloc[: len(ratios)])
    assert ratios.empty == ("g" not in kind.model)


# Checks of the model. It is true, so none should find much.


def brant(m, kind):
    test = a_test(m.brant())
    assert test.pvalue > 1e-3
    drawn(test.plot(), test.cutpoints["estimate"].head(3))


def score_test(m, kind):
    assert a_test(m.score_test()).pvalue > 1e-3


def nonparallel_tests(m, kind):
    row = terms_tested(m.nonparallel_tests(), kind).iloc[0]
    if not kind.designed:
        freed = " + ".join([row.name, *filter(None, [kind.options.get("nonparallel")])])
        assert_allclose(
            row["statistic"], 2 * (kind.refit(nonparallel=freed).llf - m.llf), atol=1e-3
        )
    assert row["df"] == (1 if kind.has("thresholds") else len(m.levels) - 2)


def scale_tests(m, kind):
    tests = m.scale_tests()
    if kind.has("scale"):
        assert tests["p_value"].isna().all()
        return
    row = terms_tested(tests, kind).iloc[0]
    larger = kind.refit(scale=row.name)
    added = larger.params.index.difference(m.params.index)
    expected = gain(m, larger, kind, f"`{added[0]}` = 0")
    # The test takes one Newton step for each replicate, where a fit goes on to its maximum.
    assert_allclose(row["statistic"], expected, 0.1 if kind.has("survey") else 1e-4, 1e-3)


def select_nonparallel(m, kind):
    """At so small a level the fit comes back as it was."""
    chosen = m.select_nonparallel(alpha=1e-12)
    assert chosen.selection["slopes"].eq("parallel").all() and "Stepwise" in str(chosen)
    assert_allclose(chosen.params, m.params, rtol=1e-5, atol=1e-5)
    assert_allclose(chosen.bse, m.bse, rtol=1e-4)


def compare_multinomial(m, kind):
    result = shown(m.compare_multinomial(folds=2))
    heights = result.table["llf"]
    assert heights["null"] - 1e-6 <= heights[["ordinal", "multinomial"]].min()
    assert kind.has("method") or heights["ordinal"] == pytest.approx(m.llf)
    assert result.plot().figure.axes[0].has_data()


def goodness_of_fit(m, kind):
    tests = shown(m.goodness_of_fit()).table
    if "g" in kind.model:
        # The offset is noise that the true model lacks.
        assert terms_tested(tests, kind)["p_value"].min() > 1e-4 or kind.has("offset")


def residuals(m, kind):
    """Each kind rises with the response."""
    for name in ("surrogate", "probability", "generalized"):
        if name == "generalized" and kind.entry is ordreg.multinomial:
            with pytest.raises(ordreg.OrdregError, match="Use kind="):
                m.residuals(name)
            continue
        assert stats.spearmanr(m.residuals(name), rows(kind)["fine"]).statistic > 0.5


def influence(m, kind):
    """The changes of all rows cancel, as the scores do, and none is large."""
    changes = m.influence().iloc[:, 0] / m.bse.iloc[0]
    counts = DATA["n"].to_numpy() if kind.has("freq_weights") else 1
    assert 0.01 < changes.abs().max() < 1 and abs(np.sum(changes * counts)) < 0.2


def metrics(m, kind):
    found = m.metrics(rows(kind))
    hits = m.predict(rows(kind), "class").astype(str) == rows(kind)[kind.model.split()[0]].astype(
        str
    )
    assert_allclose(found["accuracy"], np.average(hits, weights=weights(kind)))
    assert kind.original or kind.entry is on_dask or np.allclose(m.metrics(), found, equal_nan=True)


def validate(m, kind):
    found = m.validate(2)
    assert_allclose(found["corrected"], found["apparent"] - found["optimism"])
    own = sum(fit.metrics() for fit in m.fits) / 2 if kind.imputed else m.metrics()
    assert_allclose(found["apparent"].iloc[:-1], own.iloc[1:])
    assert "g" not in kind.model or 0.5 < found.loc["calibration_slope", "corrected"] < 1.5


def diagnose(m, kind):
    result = shown(m.diagnose())
    assert "separat" not in str(result) and len(result.findings) <= 2


# Random effects


def variance_components(m, kind):
    found = m.variance_components()
    assert_allclose(found["estimate"], m.params[found.index])
    assert np.all(np.diff(found[["conf_low", "estimate", "conf_high"]]) >= 0)


def icc(m, kind):
    share = np.min(m.icc) if "site" not in kind.model else np.max(m.icc)
    variances = np.square(np.atleast_1d(m.random_sd))
    if "(x" in kind.model or "band" in kind.model:
        assert 0 < share < variances.sum() / (variances.sum() + np.pi**2 / 3) + 0.02
    else:
        assert_allclose(share, variances.sum() / (variances.sum() + np.pi**2 / 3))


def random_intercept(m, kind):
    found = estimates(m.random_intercept())["estimate"]
    assert_allclose(found[["sd", "variance"]], [m.random_sd, m.random_sd**2])


def random_test(m, kind):
    test = shown(m.random_test())
    if not kind.designed:
        fixed = ordreg.fit("y ~ x + g", DATA, family=kind.options.get("family", "cumulative"))
        assert_allclose(test.statistic, 2 * (m.llf - fixed.llf))
    assert test.pvalue < 0.05


def random_tests(m, kind):
    tests = m.random_tests()
    holds(tests["p_value"].between(0, 1))
    assert kind.designed or 0 < tests["statistic"].max() <= m.random_test().statistic + 1e-6


def random_slope_tests(m, kind):
    """No slope varies."""
    holds(m.random_slope_tests()["p_value"].dropna().between(1e-3, 1))


def random_effects(m, kind):
    effects = m.random_effects("id").head(60)
    assert effects["nobs"].eq(10).all()
    left = (DATA["fine"] - 0.7 * DATA["x"]).groupby(DATA["id"]).mean()
    assert np.corrcoef(effects["estimate"], left)[0, 1] > 0.7


# Pictures


def plot_probabilities(m, kind):
    picture, shares = m.plot.probabilities("g"), m.average_predictions({"g": ["a", "b"]})
    drawn(picture, shares["estimate"] if len(m.levels) < 8 else [1])


def plot_comparison(m, kind):
    """The panels' curves add up to one."""
    panels = [ax for ax in m.plot.comparison().figure.axes if ax.lines]
    if len(m.levels) < 8 and "g" in kind.model:
        assert_allclose(sum(ax.lines[-1].get_ydata() for ax in panels), 1)
    assert panels


def plot_calibration(m, kind):
    """The points lie along the diagonal."""
    lines = [line for ax in m.plot.calibration().figure.axes for line in ax.lines]
    points = np.concatenate([line.get_xydata() for line in lines if line.get_marker() == "o"])
    assert np.abs(np.diff(points)).mean() < 0.08


CHECKS = EVERY_RESULT | {
    **shared("llf llnull prsquared", likelihoods),
    **shared("df_model df_resid", degrees_of_freedom),
    **shared("level_scores level_tests", level_scores),
    **{
        check.__name__: check
        for check in (
            *(nobs, df_design, slopes, thresholds, intercepts, identify),
            *(anova, null_test, llr_pvalue, bootstrap, vif),
            *(predict, predict_interval, simulate, average_predictions, marginal_effects),
            *(win_probability, odds_ratios, brant, score_test, nonparallel_tests, scale_tests),
            *(select_nonparallel, compare_multinomial, goodness_of_fit, residuals, influence),
            *(metrics, validate, diagnose, variance_components, icc, random_intercept),
            *(random_test, random_tests, random_slope_tests, random_effects),
        )
    },
    "(table)": table,
    "(compare)": compare,
    "(conf_int)": profile,
    "(marginal_effects)": quantiles,
    "levels": lambda m, kind: holds(list(m.levels) == list(m.predict(NEW))),
    "baseline": lambda m, kind: holds(m.baseline == "SD"),
    "model": lambda m, kind: holds(m.model.exog_names == list(m.params.index)),
    "selection": lambda m, kind: m.selection,
    "llr": lambda m, kind: assert_allclose(m.llr, 2 * (m.llf - m.llnull), atol=1e-9),
    "increments": lambda m, kind: assert_allclose(
        estimates(m.increments)["estimate"].cumsum(), m.thresholds
    ),
    "hazard_ratios": lambda m, kind: assert_allclose(
        m.hazard_ratios()["estimate"], np.exp(-m.slopes)
    ),
    "random_sd": lambda m, kind: assert_allclose(m.random_sd, m.params.filter(like="sd: ")),
    "plot.coefficients": lambda m, kind: drawn(m.plot.coefficients(), m.tidy().iloc[0][LIMITS]),
    "plot.probabilities": plot_probabilities,
    "plot.effects": lambda m, kind: drawn(
        m.plot.effects("g", which="mean"), m.marginal_effects("g", which="mean")[LIMITS]
    ),
    "plot.odds_ratios": lambda m, kind: drawn(
        m.plot.odds_ratios("g"), m.odds_ratios(terms="g")[LIMITS]
    ),
    "plot.hazard_ratios": lambda m, kind: drawn(
        m.plot.hazard_ratios("g"), m.hazard_ratios(terms="g")[LIMITS]
    ),
    "plot.latent": lambda m, kind: drawn(m.plot.latent(ORIGIN), m.thresholds.head(1)),
    "plot.comparison": plot_comparison,
    "plot.calibration": plot_calibration,
    "plot.residuals": lambda m, kind: drawn(
        m.plot.residuals(kind="probability"), m.residuals("probability").head(5)
    ),
    "plot.random_effects": lambda m, kind: drawn(
        m.plot.random_effects("id"), m.random_effects("id")["estimate"]
    ),
}

MIXED = {name for name, each in KINDS.items() if is_mixed(each)}
POOLED = {name for name, each in KINDS.items() if each.imputed}
LOADED = {name for name, each in KINDS.items() if each.original}
DESIGNED = {name for name, each in KINDS.items() if each.designed}
CENSORED = {"limits", "intervals"}
NO_LATENT = {"adjacent", "mixed adjacent", "continuation", "stereotype"}
NO_SLOPES_TO_FREE = {"nonparallel", "no predictors", "two levels", "continuous"}
REFUSED = {
    "selection": set(KINDS),
    "hazard_ratios plot.hazard_ratios": set(KINDS) - {"cloglog"},
    "odds_ratios plot.odds_ratios": {"probit", "cloglog", "loglog", "cauchit", "scale"},
    "llr": DESIGNED | {"firth"},
    "(conf_int)": POOLED | {"firth"},
    "(pool) (compare)": POOLED,
    "identify": {"cauchit", "two levels"},
    "identify scale_tests plot.latent icc": NO_LATENT,
    "brant score_test nonparallel_tests select_nonparallel": NO_SLOPES_TO_FREE,
    "brant nonparallel_tests select_nonparallel": {"stereotype"},
    "brant": {"scale", "pooled mixed", "pooled multinomial"},
    "select_nonparallel thresholds": {"pooled multinomial"},
    "intercepts": POOLED - {"pooled multinomial"},
    "score_test nonparallel_tests scale_tests goodness_of_fit influence": {"firth"},
    "compare_multinomial": {"continuous"},
    "validate": {"crossed"},
    "bootstrap": {"replicates"},
    "(marginal_effects)": {"two levels"},
    "random_intercept": {"slopes", "nested", "crossed"},
    "random_sd icc random_intercept variance_components": POOLED - MIXED,
    """vif scale_tests marginal_effects (marginal_effects) win_probability
    plot.coefficients plot.probabilities plot.effects plot.odds_ratios""": {"no predictors"},
    # These need each row's own level.
    """brant score_test goodness_of_fit influence compare_multinomial metrics validate
    plot.comparison plot.calibration plot.residuals""": CENSORED,
    # These need the rows.
    """(compare) (conf_int) bootstrap validate residuals influence goodness_of_fit brant
    nonparallel_tests scale_tests select_nonparallel compare_multinomial plot.probabilities
    plot.comparison plot.calibration plot.residuals""": LOADED | {"dask"},
    """diagnose score_test random_tests random_slope_tests average_predictions marginal_effects
    (marginal_effects) win_probability plot.effects plot.odds_ratios""": LOADED,
}


@pytest.mark.parametrize("name", KINDS)
def test_every_member_answers_or_refuses(name):
    cross(KINDS[name], CHECKS, refusals(REFUSED, name))


def test_every_public_name_has_a_check():
    assert not unchecked("regression", CHECKS)
