"""Profile intervals, the bootstrap, and other identifications."""

from dataclasses import replace
from itertools import islice

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, stats
from support import LINKS, finite_differences, reference

import ordreg
from ordreg import OrdregError, OrdregWarning
from ordreg.numerics.links import get_link
from ordreg.sampling.resampling import resampled_weights

WINE = ordreg.datasets.load("wine")
HOUSING = ordreg.datasets.load("housing")
TASTE = "rating ~ temp + contact"
CRITICAL = stats.chi2.ppf(0.95, 1)


@pytest.fixture(scope="module")
def data():
    rng, rows = np.random.default_rng(0), np.arange(400)
    extra = {"w": rng.uniform(0.3, 3, 400), "shift": rng.normal(0, 0.3, 400)}
    return ordreg.datasets.simulate_warm(400, 1).assign(psu=rows % 2, zone=rows // 20, **extra)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        *((link, {"link": link}) for link in LINKS[:4]),
        ("scale", {"scale": "temp"}),
        ("nonparallel", {"nonparallel": "contact"}),
        ("equidistant", {"thresholds": "equidistant"}),
    ],
)
def test_profile_equals_confint_of_clm(case, options):
    theirs = np.reshape(reference("effects")["profile"][case], (-1, 2))
    ours = ordreg.fit(TASTE, WINE, **options).conf_int(method="profile")
    np.testing.assert_allclose(ours.iloc[: len(theirs)], theirs, atol=1e-5)


def test_weighted_and_survey_profiles_equal_confint_of_clm(survey):
    fits = {
        "housing": ordreg.fit("Sat ~ Infl + Type + Cont", HOUSING, freq_weights="Freq"),
        "survey": ordreg.fit("warm ~ yr89 + male + white + age + ed + prst", survey),
    }
    for name, m in fits.items():
        ours = np.log(m.odds_ratios(method="profile")[["conf_low", "conf_high"]])
        np.testing.assert_allclose(ours, reference("effects")["profile"][name], atol=1e-6)


def held_maximum(m, index, value):
    """The profile log-likelihood by a general optimiser, on the natural parameters."""
    estimate, sample = m._estimate, m._estimate.sample
    root = np.linalg.cholesky(
        np.linalg.inv(np.delete(np.delete(np.linalg.inv(m.cov_params()), index, 0), index, 1))
    )
    column = m.cov_params().to_numpy()[index]
    start = np.delete(
        estimate.params + column / column[index] * (value - m.params.iloc[index]), index
    )

    def loss(moves):
        params = np.insert(start + root @ moves, index, value)
        p = estimate.family.probabilities(params, sample.rows)[np.arange(m.nobs), sample.y]
        return -np.log(p.clip(1e-300)).sum()

    return -optimize.minimize(loss, np.zeros(len(start)), options={"gtol": 1e-3}).fun


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ({"link": "cauchit"}, "SD|D"),
        ({"scale": "age"}, "male[T.Women]"),
        ({"scale": "age"}, "A|SA"),
        ({"scale": "age", "offset": "shift"}, "D|A"),
        ({"nonparallel": "male"}, "male[T.Women] @ D|A"),
        ({"nonparallel": "male"}, "D|A"),
        (None, "Intercept @ A"),
    ],
)
def test_the_likelihood_falls_by_the_critical_value_at_each_limit(data, options, label):
    formula = "warm ~ male + age"
    m = ordreg.fit(formula, data, **options) if options else ordreg.multinomial(formula, data)
    low, high = m.conf_int(method="profile", terms=label).loc[label]
    falls = [2 * (m.llf - held_maximum(m, m.params.index.get_loc(label), v)) for v in (low, high)]
    assert low < m.params[label] < high
    np.testing.assert_allclose(falls, CRITICAL, atol=1e-4)


def test_profile_with_many_levels_agrees_with_an_offset():
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(1200, 3)), columns=["y", "a", "b"])
    m = ordreg.fit("y ~ a + b", data)
    for limit in m.conf_int(0.01, "profile", "a").loc["a"]:
        held = ordreg.fit("y ~ b", data.assign(o=limit * data["a"]), offset="o")
        assert 2 * (m.llf - held.llf) == pytest.approx(stats.chi2.ppf(0.99, 1), abs=1e-5)
    with pytest.raises(OrdregError, match="the limit is 1,000"):
        m.conf_int(method="profile")


def test_profile_does_not_depend_on_units(data):
    plain = ordreg.fit("warm ~ male + age", data).conf_int(method="profile")
    m = ordreg.fit("warm ~ male + age", data.assign(age=data["age"] * 1e-9 + 1e-3))
    np.testing.assert_allclose(
        m.conf_int(method="profile")[:2].to_numpy() * [[1], [1e-9]], plain[:2], 1e-6
    )


def test_a_profile_that_levels_off_has_an_infinite_limit():
    """An endless scale gives the second group even odds, which its 13 to 7 do not reject."""
    counts = {"y": [0, 1, 0, 1], "g": [0, 0, 1, 1], "n": [40, 10, 13, 7]}
    m = ordreg.fit("y ~ 1", counts, freq_weights="n", scale="g")
    low, high = m.conf_int(method="profile").loc["scale: g"]
    assert -1 < low < 0
    assert high == np.inf


def test_a_forking_cauchit_profile_is_followed():
    counts = {"y": [0, 1, 0, 1], "g": [0, 0, 1, 1], "n": [5, 1, 1, 5]}
    m = ordreg.fit("y ~ g", counts, freq_weights="n", link="cauchit")
    cuts = np.linspace(-5, 5, 20001)
    for limit in m.conf_int(0.01, "profile", "g").loc["g"]:
        a, b = stats.cauchy.cdf(cuts), stats.cauchy.cdf(cuts - limit)
        best = np.log(a**5 * (1 - a) * b * (1 - b) ** 5).max()
        assert 2 * (m.llf - best) == pytest.approx(stats.chi2.ppf(0.99, 1), abs=1e-4)


def test_sandwich_fits_give_wald_limits_and_say_so():
    m = ordreg.fit(TASTE, WINE, cluster="judge")
    with pytest.warns(OrdregWarning, match="With clusters .* Wald"):
        pd.testing.assert_frame_equal(m.conf_int(method="profile"), m.conf_int())


def test_a_replicate_is_the_fit_to_its_resample(data):
    options = {"scale": "male", "nonparallel": "age", "offset": "shift", "link": "probit"}
    m = ordreg.fit("warm ~ male + age", data, **options)
    counts = next(resampled_weights(m._estimate.resampling, np.random.default_rng(5)))
    assert counts.sum() == 400
    again = ordreg.fit("warm ~ male + age", data.assign(n=counts), freq_weights="n", **options)
    np.testing.assert_allclose(m.bootstrap(2, seed=5).replicates.iloc[0], again.params, 1e-6)


@pytest.mark.parametrize(
    "options", [{"robust": True}, {"sampling_weights": "w", "cluster": "psu", "strata": "zone"}]
)
def test_bootstrap_errors_agree_with_the_sandwich(data, options):
    m = ordreg.fit("warm ~ male + age", data, **options)
    np.testing.assert_allclose(m.bootstrap(400).bse, m.bse, 0.12)


def test_frequency_weights_are_resampled_as_observations():
    m = ordreg.multinomial("Sat ~ Cont", HOUSING, freq_weights="Freq")
    boot = m.bootstrap(300)
    np.testing.assert_allclose(boot.bse, m.bse, 0.12)
    np.testing.assert_allclose(boot.conf_int(), m.conf_int(), atol=0.5 * m.bse.max())
    np.testing.assert_allclose(np.diag(boot.cov_params()), boot.bse**2)


def test_clusters_are_drawn_whole_and_within_strata(data):
    weighting = ordreg.fit("warm ~ age", data, cluster="psu", strata="zone")._estimate.resampling
    for weights in islice(resampled_weights(weighting, np.random.default_rng(0)), 5):
        cells = pd.Series(weights).groupby([data["zone"], data["psu"]])
        assert (cells.nunique() == 1).all()
        assert (cells.first().groupby("zone").sum() == 2).all()


def test_levels_that_a_resample_lacks_get_tied_or_infinite_thresholds():
    m = ordreg.fit("response ~ temp", WINE)
    present = ~WINE["response"].isin([m.levels[0], m.levels[5]])
    params = m._estimate.refitter()(1.0 * present.to_numpy())
    smaller = ordreg.fit("response ~ temp", WINE[present]).params.to_numpy()
    np.testing.assert_allclose(params, np.insert(smaller, [1, 5], [-np.inf, smaller[4]]), 1e-6)
    boot = m.bootstrap(50)
    assert boot.n_failed == 0
    assert not boot.conf_int().isna().any(axis=None)
    assert "threshold is infinite" in repr(boot)


def test_failed_replicates_are_counted_and_shown():
    m = ordreg.fit("y ~ x", {"x": [0] * 8 + [1] * 8, "y": [0] * 6 + [1] * 8 + [0] * 2})
    with pytest.warns(OrdregWarning, match="of 30 resamples could not be fitted"):
        boot = m.bootstrap(30)
    assert 0 < boot.failures["separation"] <= boot.n_failed == 30 - len(boot.replicates)
    assert f"{boot.n_failed} (separation" in repr(boot)
    assert boot.replicates.abs().max(axis=None) < 10


def test_the_seed_settles_the_resamples():
    m = ordreg.fit(TASTE, WINE)
    assert m.bootstrap(5).replicates.equals(m.bootstrap(5).replicates)
    assert not m.bootstrap(5).replicates.equals(m.bootstrap(5, seed=1).replicates)


@pytest.mark.parametrize("kind", ["intercept", "unit", "standardized"])
@pytest.mark.parametrize("link", LINKS[:4])
def test_identifications_keep_the_likelihood_and_carry_the_errors(data, kind, link):
    options = {"nonparallel": "yr89", "scale": "male", "offset": "shift", "sampling_weights": "w"}
    m = ordreg.fit("warm ~ age + yr89", data, link=link, **options)
    same = m.identify(kind)
    p = same.params
    location = same.intercept + p["age"] * data["age"] + same.sigma * data["shift"]
    location = location.to_numpy()[:, None] + np.outer(data["yr89"], p.filter(like="@"))
    scale = same.sigma * np.exp(p["scale: male[T.Women]"] * (data[["male"]] == "Women").to_numpy())
    below = get_link(link).cdf((same.thresholds.to_numpy() - location) / scale)
    np.testing.assert_allclose(below, m.predict(which="cumprob").iloc[:, :3], 1e-10)
    assert same.llf == m.llf

    def identified(params):
        return type(m)(replace(m._estimate, params=params)).identify(kind).params

    slopes = finite_differences(identified, m.params, 1e-6)
    np.testing.assert_allclose(
        same.cov_params(), slopes @ m.cov_params().to_numpy() @ slopes.T, 1e-5, 1e-9
    )
    np.testing.assert_allclose(same.bse**2, np.diag(same.cov_params()))


def test_intercept_identification_equals_binary_probit(data):
    import statsmodels.api as sm

    data = data.assign(y=1 * data["warm"].isin(["A", "SA"]), Intercept=1)
    theirs = sm.Probit(data["y"], data[["age", "Intercept"]]).fit(disp=0)
    ours = ordreg.fit("y ~ age", data, link="probit").identify("intercept")
    np.testing.assert_allclose([ours.params[:2], ours.bse[:2]], [theirs.params, theirs.bse], 1e-6)


def test_fixed_thresholds_are_exact():
    table = ordreg.fit(TASTE, WINE).identify("unit").tidy()
    assert table.loc[["1|2", "2|3"], ["estimate", "std_error"]].to_numpy().tolist() == [
        [0, 0],
        [1, 0],
    ]


def test_standardized_latent_variable_has_unit_variance():
    m = ordreg.fit(TASTE, WINE, link="cloglog", scale="temp")
    same, warm = m.identify("standardized"), (WINE["temp"] == "warm").to_numpy()
    errors = stats.gumbel_l.ppf((np.arange(5000) + 0.5) / 5000)[:, None]
    scale = same.sigma * np.exp(same.params["scale: temp[T.warm]"] * warm)
    latent = same.slopes @ np.array([warm, WINE["contact"] == "yes"]) + scale * errors
    assert latent.mean(axis=0).var(ddof=1) + latent.var(axis=0).mean() == pytest.approx(1, abs=1e-3)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda m: m.conf_int(method="exact"), "Choose from 'wald', 'profile'"),
        (lambda m: m.odds_ratios(method="exact"), "Choose from 'wald', 'profile'"),
        (lambda m: m.conf_int(terms="heat"), "Choose from 'temp', 'contact'"),
        (lambda m: m.conf_int(95, "profile"), "between 0 and 1"),
        (lambda m: m.bootstrap(1), "at least 2"),
        (lambda m: m.bootstrap(10**9), "past the limit"),
        (lambda m: m.bootstrap(seed="a"), "seed must be"),
        (lambda m: m.identify("delta"), "Choose from 'intercept', 'unit', 'standardized'"),
        (lambda _: ordreg.fit(TASTE, WINE, link="cauchit").identify("standardized"), "no variance"),
        (lambda _: ordreg.fit("contact ~ rating", WINE).identify("unit"), "two levels"),
        (
            lambda _: ordreg.multinomial("Sat ~ Cont", HOUSING).identify("unit"),
            "There is no .* here: it",
        ),
    ],
)
def test_bad_calls_are_refused_in_words(call, message):
    with pytest.raises(OrdregError, match=message):
        call(ordreg.fit(TASTE, WINE))
