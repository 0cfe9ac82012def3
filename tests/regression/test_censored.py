"""Censored responses, held to rms::orm, finite differences, a general optimiser and properties."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import LINKS, finite_differences, reference

import ordreg
from ordreg import DataError, OrdregError, SeparationError

FORMULA = "interval(low, high) ~ x + arm"


def frozen(case):
    stored = reference("censored")
    bounds = {name: np.array(stored["cases"][case][name], dtype=float) for name in ("low", "high")}
    return pd.DataFrame({"x": stored["x"], "arm": stored["arm"], **bounds})


def visits(n, seed=0, exact=0.0):
    """Each row is known to lie between two visits, but for a share that is exact."""
    rng = np.random.default_rng(seed)
    x, arm, phase = rng.normal(size=n), rng.integers(0, 2, n), rng.random(n)
    y = 0.8 * x + 0.5 * arm + rng.logistic(size=n)
    low, known = 2 * (np.floor(y / 2 + phase) - phase), rng.random(n) < exact
    bounds = {"low": np.where(known, y, low), "high": np.where(known, y, low + 2)}
    return pd.DataFrame({"x": x, "arm": arm, **bounds, "n": rng.integers(1, 4, n)})


@pytest.mark.parametrize("link", LINKS[:4])
@pytest.mark.parametrize("case", ["limits", "right", "five", "bands"])
def test_against_orm(case, link):
    expected = reference("censored")["cases"][case]["fits"][link]
    m = ordreg.fit(FORMULA, frozen(case), link=link)
    assert_allclose(m.slopes, expected["slopes"], atol=1e-6)
    assert_allclose(m.bse.iloc[:2], expected["errors"], atol=1e-6)
    assert_allclose(m.thresholds, expected["thresholds"], atol=1e-6)
    assert m.llf == pytest.approx(expected["llf"], abs=1e-6)


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(
    "options",
    [{}, {"scale": "arm"}, {"nonparallel": "arm", "scale": "x"}, {"thresholds": "equidistant"}],
)
def test_derivatives(link, options):
    data = frozen("five").assign(n=np.arange(240) % 3 + 1)
    data.loc[:30, "high"], data.loc[200:, "low"] = np.nan, np.nan
    estimate = ordreg.fit(FORMULA, data, link=link, freq_weights="n", **options)._estimate
    likelihood, point = estimate.likelihood(), estimate.solution.point * 0.9
    here = likelihood.evaluate(point)
    slopes = finite_differences(lambda p: likelihood.evaluate(p).value, point)
    assert_allclose(here.gradient, slopes, atol=1e-5)
    curvature = finite_differences(lambda p: likelihood.evaluate(p).gradient, point)
    assert_allclose(here.information.toarray(), -curvature, atol=1e-5)


def log_likelihood(data, slopes, places, masses):
    """Of a logit model whose baseline puts these masses at these places."""
    cuts = np.concatenate([[-np.inf], special.logit(masses.cumsum()[:-1].clip(0, 1)), [np.inf]])
    location = data[["x", "arm"]].to_numpy() @ slopes
    lower = cuts[places.searchsorted(data["low"], "left")]
    upper = cuts[places.searchsorted(data["high"], "right")]
    return np.log(special.expit(upper - location) - special.expit(lower - location)).sum()


@pytest.mark.parametrize("exact", [0.0, 0.1])
def test_no_other_distribution_is_more_likely(exact):
    data = visits(120, exact=exact)
    m = ordreg.fit(FORMULA, data)
    assert "the likelihood gives no mass" in str(m)
    masses = np.diff(special.expit(m.thresholds), prepend=0, append=1)
    places, slopes = m._estimate.description.censoring.limits[:, 1], m.slopes.to_numpy()
    assert masses.min() > 1e-6
    assert log_likelihood(data, slopes, places, masses) == pytest.approx(m.llf, abs=1e-9)
    # The likelihood is concave, so it is enough that a little mass anywhere else gains nothing.
    for place in np.unique(data[["low", "high"]]):
        at = places.searchsorted(place)
        moved = np.insert(masses * (1 - 1e-6), at, 1e-6)
        assert log_likelihood(data, slopes, np.insert(places, at, place), moved) < m.llf + 1e-9
    best = optimize.minimize(lambda b: -log_likelihood(data, b, places, masses), [0, 0])
    assert_allclose(best.x, slopes, atol=1e-5)


def test_without_predictors_it_is_kaplan_meier():
    data = frozen("right")
    m = ordreg.fit("interval(low, high) ~ 1", data)
    observed = stats.CensoredData.right_censored(data["low"], data["high"].isna())
    expected = stats.ecdf(observed).cdf.evaluate(m.levels[:-1])
    assert_allclose(special.expit(m.thresholds), expected, atol=1e-9)


def test_many_levels_have_the_errors_of_the_whole_inverse():
    m = ordreg.fit(FORMULA, visits(900, exact=0.7))
    estimate = m._estimate
    information = estimate.likelihood().evaluate(estimate.solution.point).information.toarray()
    jacobian = finite_differences(estimate.solution.coordinates.natural, estimate.solution.point)
    expected = jacobian @ np.linalg.inv(information) @ jacobian.T
    assert_allclose(m.bse, np.sqrt(expected.diagonal()), rtol=1e-6)
    assert_allclose(m.cov_params(), expected, atol=1e-7)


@pytest.mark.parametrize("link", ["logit", "cloglog", "cauchit"])
def test_properties(link):
    data = visits(200, exact=0.05)
    m = ordreg.fit(FORMULA, data, freq_weights="n", link=link)
    repeated = data.loc[data.index.repeat(data["n"])].sample(frac=1, random_state=0)
    same = ordreg.fit(FORMULA, repeated, link=link)
    assert same.levels == m.levels
    assert_allclose(same.tidy(), m.tidy(), rtol=1e-6, atol=1e-8)
    mirror = {"cloglog": "loglog"}.get(link, link)
    turned = ordreg.fit("interval(-high, -low) ~ x + arm", data, freq_weights="n", link=mirror)
    assert_allclose(turned.slopes, -m.slopes, atol=1e-7)
    assert_allclose(turned.thresholds, -m.thresholds.iloc[::-1], atol=1e-6)


def test_tests_and_profiles_refit_over_all_levels():
    data = visits(250)
    large, small = (ordreg.fit(f"interval(low, high) ~ {x}", data) for x in ("x + arm", "arm"))
    assert large.levels != small.levels
    statistic = 2 * (large.llf - small.llf)
    row = ordreg.compare(small, large).iloc[-1]
    assert (row["statistic"], row["df"]) == (pytest.approx(statistic), 1)
    assert large.anova().loc["x", "statistic"] == pytest.approx(statistic)
    assert large.llnull == pytest.approx(ordreg.fit("interval(low, high) ~ 1", data).llf)
    for limit in large.conf_int(method="profile", terms="x").iloc[0]:
        held = ordreg.fit("interval(low, high) ~ arm", data.assign(o=limit * data["x"]), offset="o")
        assert 2 * (large.llf - held.llf) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-3)


def test_term_tests_equal_the_larger_fits():
    for data, option in ((visits(150), "scale"), (frozen("five"), "nonparallel")):
        m, larger = ordreg.fit(FORMULA, data), ordreg.fit(FORMULA, data, **{option: "arm"})
        row = getattr(m, f"{option}_tests")().loc["arm"]
        assert row["statistic"] == pytest.approx(2 * (larger.llf - m.llf))
    notes = ordreg.fit(FORMULA, visits(60)).nonparallel_tests()["note"]
    assert notes.str.contains("exact value").all()


def test_surrogate_residuals_have_the_links_distribution():
    residuals = ordreg.fit(FORMULA, visits(2000)).residuals()
    assert stats.kstest(residuals, "logistic").pvalue > 0.05


def test_resamples_equal_fits_to_those_rows():
    data = visits(150)
    weights = np.random.default_rng(0).poisson(1.0, len(data))
    refitted = ordreg.fit(FORMULA, data)._estimate.refitter()(weights.astype(float))
    expected = ordreg.fit(FORMULA, data.assign(n=weights), freq_weights="n")
    assert_allclose(refitted[:2], expected.slopes, atol=1e-7)


def test_designs_and_the_bootstrap_agree_with_the_model():
    data = visits(400, exact=0.05).assign(w=1.0)
    m = ordreg.fit(FORMULA, data)
    group = np.arange(400) % 25
    columns = {f"r{k}": (group != k) * 25 / 24 for k in range(25)}
    design = ordreg.Survey(weights="w", replicates=list(columns), method="jackknife")
    with pytest.warns(ordreg.OrdregWarning, match="a level or a group has no rows"):
        replicated = ordreg.fit(FORMULA, data.assign(**columns), survey=design)
    linearized = ordreg.fit(FORMULA, data.assign(g=group), sampling_weights="w", cluster="g")
    assert_allclose(replicated.bse.iloc[:2], linearized.bse.iloc[:2], rtol=0.05)
    assert_allclose(ordreg.fit(FORMULA, data, robust=True).bse.iloc[:2], m.bse.iloc[:2], rtol=0.1)
    assert_allclose(m.bootstrap(60).bse.iloc[:2], m.bse.iloc[:2], rtol=0.25)


def as_text(data, less="<", more=">"):
    text = data["low"].astype(str).where(data["high"].notna(), more + data["low"].astype(str))
    return data.assign(y=text.where(data["low"].notna(), less + data["high"].astype(str)))


@pytest.mark.parametrize("signs", [("<", ">"), ("< ", " > "), ("<=", "\u2265")])
def test_numbers_mixed_with_limits(signs):
    data = frozen("limits")
    m, expected = ordreg.fit("y ~ x + arm", as_text(data, *signs)), ordreg.fit(FORMULA, data)
    assert_allclose(m.params, expected.params)
    counts = data["low"].isna().sum(), data["high"].isna().sum()
    assert "{} rows left-censored, {} rows right-censored".format(*counts) in str(m)


READINGS = ["<0.5", "0.75", "<2", "1.25", "3", "40", "1500", ">1000", ">2500"]


def laboratory(labels):
    data = frozen("five")
    place = 2 * data["high"].astype(int) - 2 - np.arange(240) % 2
    return data.assign(y=np.array(labels)[place.clip(0)])


@pytest.mark.parametrize(
    "labels",
    [
        ["< 0.5", "0.75", "<2", "1.25", "3", "40", "1,500", ">1,000", "> 2,500.0"],
        ["<0,500", "0,750", "<2", "1,250", "3", "40", "1500", ">1000", ">2500"],
        ["<0.5", "=0.75", "<2", "= 1.25", "=3", "=40", "=1.5e3", ">1e3", ">2500"],
    ],
)
def test_limits_as_laboratories_write_them(labels):
    m, expected = (ordreg.fit("y ~ x", laboratory(y)) for y in (labels, READINGS))
    assert m.levels == expected.levels
    assert_allclose(m.params, expected.params)


@pytest.mark.parametrize("mark", ["ND", "n.d.", "<LOD", "< LLOQ", "BDL", "Not detected"])
def test_a_mark_without_its_limit_is_refused_and_the_remedy_runs(mark):
    rest = ["0.75", "1", "1.25", "3", "40", "50", "900", ">1000"]
    data = laboratory([mark, *rest])
    with pytest.raises(DataError, match="below the limit of detection") as error:
        ordreg.fit("y ~ x", data)
    exec(str(error.value).split("\n\n")[1].strip(), {"data": data})
    expected = ordreg.fit("y ~ x", laboratory(["<0.5", *rest]))
    assert_allclose(ordreg.fit("y ~ x", data).params, expected.params)


def test_other_text_among_limits_is_named():
    with pytest.raises(DataError, match=r"but also 'haemolysed' \(\d+ rows\)\. Write"):
        ordreg.fit("y ~ x", laboratory([*READINGS[:-1], "haemolysed"]))
    data = visits(60)
    with pytest.raises(DataError, match=r"'high' is mostly numbers.*'never'.*left missing"):
        ordreg.fit(FORMULA, data.assign(high=data["high"].astype(str).mask(data["x"] > 1, "never")))


def test_nested_brackets_are_not_taken_for_limits():
    labels, data = ["0", "<5", "<10", "<20", ">=20"], frozen("five")
    data["y"] = np.array(labels)[data["high"].astype(int) - 1]
    with pytest.raises(DataError, match="within each other") as error:
        ordreg.fit("y ~ x", data)
    assert f"levels={labels}" in str(error.value)


def test_bands_that_share_their_ends_are_warned_of():
    data = frozen("five").assign(low=lambda d: 6 * d["high"], high=lambda d: 6 * d["high"] + 6)
    with pytest.warns(ordreg.OrdregWarning, match=r"at 12, 18, 24, 30.*add 0.01 to 'low'"):
        shared = ordreg.fit(FORMULA, data)
    apart = ordreg.fit("interval(low + 0.01, high) ~ x + arm", data)
    assert_allclose(apart.params, ordreg.fit("low ~ x + arm", data).params)
    assert_allclose(ordreg.fit(FORMULA, data, levels=range(6, 37, 6)).params, shared.params)


def test_a_strict_limit_leaves_out_its_own_value():
    y = np.array(["<30", "30", "31", "45", ">45"])[frozen("five")["high"].astype(int) - 1]
    data = frozen("five").assign(y=np.where(np.arange(240) % 7, y, "31"))
    m = ordreg.fit("y ~ x", data)
    assert m.levels == ["<30", 30, 31, 45, ">45"]
    assert m.brant().df == 3  # no row has a range, so every check applies
    assert set(m.predict(which="median")) <= set(m.levels)
    with pytest.raises(OrdregError, match=r"undetermined.*scores=\{'<30': \.\.\.\}"):
        m.predict(which="mean")
    scored = ordreg.fit("y ~ x", data, scores={"<30": 15, ">45": 60})
    assert_allclose(scored.predict(which="mean"), m.predict() @ [15, 30, 31, 45, 60])


def test_a_mean_says_when_it_is_restricted():
    data = frozen("five")
    assert ordreg.fit(FORMULA, data).predict(which="mean").name == "mean"
    data.loc[data.index[data["low"] == 5][:9], "high"] = np.inf
    assert ordreg.fit(FORMULA, data).predict(which="mean").name == "restricted mean"
    with pytest.raises(OrdregError, match="undetermined"):
        ordreg.fit(FORMULA, visits(80)).average_predictions(which="mean")


def test_a_quantile_past_the_end_of_follow_up_is_not_put_at_that_end():
    time = np.arange(1.0, 101)
    data = pd.DataFrame({"low": time.clip(max=30), "high": np.where(time > 30, np.nan, time)})
    m = ordreg.fit("interval(low, high) ~ 1", data)
    median, early = (m.predict_interval(data[:1], "quantile", q=q).iloc[0] for q in (0.5, 0.105))
    assert_allclose(median[["estimate", "conf_low", "conf_high"]].tolist(), [np.nan, 30, np.inf])
    assert early["estimate"] == 11
    with pytest.warns(ordreg.OrdregWarning, match="open end"):
        assert m.average_predictions(which="quantile", q=0.5)["estimate"].isna().all()


def test_imputations_pool_only_if_the_same_levels_have_mass():
    def fits(data):
        noises = np.random.default_rng(0).normal(size=(2, len(data)))
        return [ordreg.fit(FORMULA, data.assign(x=data["x"] + noise)) for noise in noises]

    each = fits(frozen("limits"))
    assert_allclose(ordreg.pool(each).params, (each[0].params + each[1].params) / 2)
    with pytest.raises(DataError, match="no mass to different levels"):
        ordreg.pool(fits(visits(250)))


def test_labels_as_bounds_and_missing_rows():
    data, names = frozen("five"), ["lowest", "low", "middle", "high", "highest"]
    data.loc[:9, ["low", "high"]] = np.nan
    words = data.replace({bound: dict(enumerate(names, 1)) for bound in ("low", "high")})
    m = ordreg.fit(FORMULA, words, levels=names)
    assert (m.levels, m.nobs) == (names, 230)
    assert_allclose(m.params, ordreg.fit(FORMULA, data[10:]).params)


def test_bounds_are_screened_as_a_response_is():
    data, names = frozen("five"), ["lowest", "low", "middle", "high", "Don't know"]
    for bound in ("low", "high"):
        data[bound] = pd.Categorical.from_codes(data[bound].astype(int) - 1, names, ordered=True)
    with pytest.raises(DataError, match=r"Don't know.*code for missing"):
        ordreg.fit(FORMULA, data)
    coded = frozen("five").replace({"low": {5: 99}, "high": {5: 99}})
    assert ordreg.fit(FORMULA, coded, levels=[1, 2, 3, 4, 99]).levels[-1] == 99


def test_a_bound_may_be_computed_from_one_that_is_open():
    data = frozen("right")
    later = data.assign(low=data["low"] + 0.001 * data["high"].isna())
    m = ordreg.fit("interval(low + 0.001 * (low != high), high) ~ x + arm", data)
    assert m.nobs == len(data)
    assert_allclose(m.params, ordreg.fit(FORMULA, later).params)


def test_equal_bounds_are_a_plain_response():
    data = frozen("five")
    m = ordreg.fit("interval(low, low) ~ x", data)
    assert_allclose(m.tidy(), ordreg.fit("low ~ x", data).tidy())
    assert "Censored" not in str(m)


def test_low_above_high_names_the_rows():
    data = frozen("five").set_axis([f"p{i}" for i in range(240)])
    data.loc[["p3", "p17"], "low"] = 6
    with pytest.raises(DataError, match=r"'low' is above 'high' in 2 rows.*'p3', 'p17'"):
        ordreg.fit(FORMULA, data)


def test_separation_is_named():
    data = visits(150)
    with pytest.raises(SeparationError, match="top"):
        ordreg.fit(FORMULA + " + top", data.assign(top=data["high"] >= data["low"].max()))


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda d: ordreg.fit(FORMULA, d, family="adjacent"), "cumulative"),
        (lambda d: ordreg.fit(FORMULA, d, method="firth"), "censored"),
        (lambda d: ordreg.fit(FORMULA, d, nonparallel="x"), "observed exactly"),
        (lambda d: ordreg.fit(FORMULA + " + (1 | n)", d), "censored"),
        (lambda d: ordreg.multinomial(FORMULA, d), "censored"),
        (lambda d: ordreg.scan(FORMULA, d, ["n"]), "censored"),
        (lambda d: ordreg.fit(FORMULA, d).brant(), "censored"),
        (lambda d: ordreg.fit("n ~ interval(low, high)", d), "whole response"),
        (lambda d: ordreg.fit("interval(low) ~ x", d), "two bounds"),
        (lambda d: ordreg.fit("interval(low, 9) ~ x", d), "both bounds as columns"),
        (lambda d: ordreg.fit(FORMULA, d.assign(high=np.nan)), "only one level"),
        (lambda d: ordreg.polychoric(as_text(frozen("limits"))["y"], [0, 1] * 120), "as censored"),
    ],
)
def test_refusals(call, words):
    with pytest.raises(OrdregError, match=words):
        call(visits(60))
