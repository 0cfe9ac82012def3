"""Marginal effects and average predictions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import LINKS, finite_differences, reference

import ordreg
from ordreg import OrdregError, OrdregWarning

CURVED = "PID ~ vote * age + I((age / 50)**2) + np.log(income) + school"
ESTIMATES = ["estimate", "std_error"]


@pytest.fixture(scope="module")
def anes():
    data = ordreg.datasets.load("anes96")
    return data.assign(school=pd.cut(data["educ"], [0, 3, 5, 7], labels=["a", "b", "c"]))


@pytest.fixture(scope="module")
def data():
    frame = ordreg.datasets.simulate_warm(500, seed=3)
    rng = np.random.default_rng(0)
    return frame.assign(
        w=rng.uniform(0.3, 3, 500),
        n=rng.integers(1, 4, 500),
        site=np.arange(500) % 20,
        shift=rng.normal(0, 0.3, 500),
    )


@pytest.fixture(scope="module")
def m(data):
    return ordreg.fit("warm ~ male * age + ed + yr89", data)


def assert_as_in_r(ours, frozen, keys=()):
    theirs = pd.DataFrame(frozen).rename(columns={"std.error": "std_error"})
    keys = [key for key in ("term", "contrast", *keys, "level") if key in ours]
    ours, theirs = (
        t.set_index(t[keys].astype(str).agg("/".join, axis=1).str.lower()) for t in (ours, theirs)
    )
    assert sorted(ours.index) == sorted(theirs.index)
    # marginaleffects differentiates numerically, and twice for the error of a slope.
    gaps = (ours[ESTIMATES] - theirs[ESTIMATES]).div(ours["std_error"], axis=0).abs().max()
    assert gaps["estimate"] < 1e-4
    assert gaps["std_error"] < 1e-3


@pytest.mark.parametrize("link", LINKS[:4])
def test_effects_equal_marginaleffects(anes, link):
    ours = ordreg.fit(CURVED, anes, link=link).marginal_effects()
    assert_as_in_r(ours, reference("effects")["links"][link])


def test_survey_effects_equal_marginaleffects(survey):
    m = ordreg.fit("warm ~ yr89 + male + white + age + ed + prst", survey)
    assert_as_in_r(m.marginal_effects(), reference("effects")["survey"])


def test_at_and_by_equal_marginaleffects(anes):
    m, frozen, at = ordreg.fit(CURVED, anes), reference("effects"), {"age": [25, 60]}
    assert_as_in_r(m.marginal_effects("age", by="school"), frozen["by"], ["school"])
    assert_as_in_r(m.marginal_effects("vote", at=at), frozen["at"], ["age"])
    assert_as_in_r(m.average_predictions(at=at), frozen["predictions"], ["age"])


def test_weighted_and_multinomial_effects_equal_marginaleffects(anes):
    m = ordreg.fit("Sat ~ Infl + Type + Cont", ordreg.datasets.load("housing"), freq_weights="Freq")
    assert_as_in_r(m.marginal_effects(), reference("effects")["housing"])
    m = ordreg.multinomial("PID ~ vote + age + school", anes)
    assert_as_in_r(m.marginal_effects(), reference("effects")["multinomial"])


@pytest.mark.parametrize("option", ["scale", "nonparallel"])
def test_scale_and_nonparallel_effects_equal_averages_of_clm(anes, option):
    m = ordreg.fit("PID ~ vote + age + income", anes, **{option: "age + vote"})
    for term, theirs in reference("effects")[option].items():
        np.testing.assert_allclose(m.marginal_effects(term)["estimate"], theirs, 1e-5, 1e-9)


def by_prediction(m, weights, high, low, length=1.0, which="prob"):
    """The effect and its delta-method error, from `predict` alone."""
    estimate, errors = m._estimate, m.bse.to_numpy()
    ends = [estimate.description.predictors.read(frame).rows for frame in (high, low)]

    def effect(moves):
        params = estimate.params + moves * errors
        a, b = (
            ordreg.regression.effects.predict.predicted(estimate, params, rows, which)
            for rows in ends
        )
        return np.atleast_1d(np.average(a - b, axis=0, weights=weights)) / length

    slopes = finite_differences(effect, 0 * errors, 1e-4) / errors
    variances = np.diag(slopes @ m.cov_params().to_numpy() @ slopes.T)
    return np.column_stack([effect(0), np.sqrt(variances)])


@pytest.mark.parametrize("link", LINKS)
@pytest.mark.parametrize(
    "options",
    [
        {"scale": "age + male", "offset": "shift", "freq_weights": "n", "cluster": "site"},
        {"nonparallel": "male + np.log(age)", "scale": "age", "thresholds": "equidistant"},
    ],
)
def test_effects_pass_through_transforms_interactions_and_scale(data, link, options):
    m = ordreg.fit("warm ~ male * np.log(age) + age:ed + I(ed**2)", data, link=link, **options)
    weights = data["n"] if "freq_weights" in options else None
    older, younger = data.assign(age=data["age"] + 1e-3), data.assign(age=data["age"] - 1e-3)
    slope = by_prediction(m, weights, older, younger, 2e-3)
    contrast = by_prediction(m, weights, data.assign(male="Women"), data.assign(male="Men"))
    ours = m.marginal_effects(["age", "male"])
    np.testing.assert_allclose(ours[ESTIMATES], np.vstack([slope, contrast]), 1e-5, 1e-9)
    np.testing.assert_allclose(ours.groupby("term")["estimate"].sum(), 0, atol=1e-15)


def test_rows_whose_curves_cross_are_rearranged(data):
    m = ordreg.fit("warm ~ male + age + ed", data, nonparallel="age + ed")
    estimate = m._estimate
    params = estimate.params.copy()
    params[estimate.names.index("age @ D|A")] += 0.03
    m = type(m)(replace(estimate, params=params))
    assert 50 < m._estimate.n_crossed < 450
    up, down = data.assign(ed=data["ed"] + 1e-4), data.assign(ed=data["ed"] - 1e-4)
    slope = by_prediction(m, None, up, down, 2e-4)
    contrast = by_prediction(m, None, data.assign(male="Women"), data.assign(male="Men"))
    ours = m.marginal_effects(["ed", "male"])[ESTIMATES]
    np.testing.assert_allclose(ours, np.vstack([slope, contrast]), 1e-4)


def test_spline_is_differentiated_up_to_its_boundary(data):
    m = ordreg.fit("warm ~ bs(age, df=4) * male", data)
    for age, step in ((data["age"].min(), 1e-4), (40, 1e-4), (data["age"].max(), -1e-4)):
        theirs = by_prediction(m, None, data.assign(age=age + step), data.assign(age=age), step)
        ours = m.marginal_effects("age", at={"age": age})
        np.testing.assert_allclose(ours[ESTIMATES], theirs, 1e-3, 1e-6)


def test_wide_factor_in_an_interaction(data):
    m = ordreg.fit("warm ~ C(site) * age", data)
    assert m._estimate.sample.rows.x.sparse is not None
    sites = m.marginal_effects("site", which="mean").set_index("contrast")
    theirs = by_prediction(m, None, data.assign(site=7), data.assign(site=0), which="mean")
    np.testing.assert_allclose(sites.loc[["7 - 0"], ESTIMATES].to_numpy(float), theirs, 1e-6)
    up, down = (data.assign(site=3, age=data["age"] + h) for h in (1e-3, -1e-3))
    ours = m.marginal_effects("age", at={"site": 3})
    np.testing.assert_allclose(ours[ESTIMATES], by_prediction(m, None, up, down, 2e-3), 1e-5)


def test_jumps_give_contrasts_and_do_not_disturb_derivatives(data):
    data = data.assign(college=1 * (data["ed"] > 12), old=1 * (data["age"] >= 50))
    ours = ordreg.fit("warm ~ I(ed > 12) + age + I(age >= 50)", data).marginal_effects()
    plain = ordreg.fit("warm ~ college + age + old", data).marginal_effects(["college", "age"])
    np.testing.assert_allclose(ours[ESTIMATES], plain[ESTIMATES], 1e-7)
    assert ours["contrast"][0] == f"[13, 20] - [{data['ed'].min()}, 12]"


def test_contrasts_follow_the_kind_of_variable(data):
    data = data.assign(late=data["yr89"] == 1, band=pd.cut(data["age"], 3, labels=list("abc")))
    m = ordreg.fit("warm ~ late + C(band, Treatment('b')) + C(n) + ed", data)
    contrasts = m.marginal_effects(which="mean")["contrast"].tolist()
    assert contrasts == ["True - False", "a - b", "c - b", "2 - 1", "3 - 1", "dy/dx"]
    asked = m.marginal_effects({"ed": [12, 16]})
    held = m.average_predictions(at={"ed": [12, 16]})["estimate"].to_numpy()
    assert set(asked["contrast"]) == {"16 - 12"}
    np.testing.assert_allclose(asked["estimate"], held[4:] - held[:4])


@pytest.mark.parametrize("which", ["prob", "cumprob", "exceedance", "mean"])
def test_holding_every_variable_gives_the_prediction_for_one_row(m, which):
    row = {"male": "Men", "age": 40, "ed": 12, "yr89": 1}
    one = m.predict_interval(row, which).query("std_error > 0").drop(columns="row")
    ours = m.average_predictions(at=row, which=which).drop(columns=list(row))
    pd.testing.assert_frame_equal(ours, one.reset_index(drop=True), rtol=1e-9)


def test_at_the_mean_uses_the_weights(data):
    m = ordreg.fit("warm ~ age + male", data, sampling_weights="w")
    at = {"age": [20, np.average(data["age"], weights=data["w"])]}
    pd.testing.assert_frame_equal(
        m.marginal_effects(at={"age": [20, "mean"]}), m.marginal_effects(at=at)
    )


def test_by_averages_within_groups_of_any_column(data):
    data = data.assign(white=data["white"].mask(data.index % 9 == 0))
    data.loc[::7, "age"] = np.nan
    m = ordreg.fit("warm ~ male + age", data)
    theirs = m.predict().groupby([data["white"], data["yr89"]]).mean()
    ours = m.average_predictions(by=["white", "yr89"])
    assert list(ours.columns[:3]) == ["white", "yr89", "level"]
    np.testing.assert_allclose(ours["estimate"], theirs.to_numpy().ravel())


def test_columns_keep_apart_from_the_tables_own(data):
    m = ordreg.fit("warm ~ level + male", data.rename(columns={"age": "level"}))
    table = m.marginal_effects("male", at={"level": 30, "male": "Men"}, by="male")
    assert type(table) is pd.DataFrame
    assert list(table.columns[:6]) == [
        "term",
        "contrast",
        "male",
        "level (at)",
        "male (at)",
        "level",
    ]


def test_weights_equal_repeats_in_any_order_and_units(data):
    formula = "warm ~ male * age + I(age**2)"
    counted = ordreg.fit(formula, data, freq_weights="n").marginal_effects(by="white")
    repeated = data.loc[data.index.repeat(data["n"])].sample(frac=1, random_state=0)
    for unit, origin in ((1, 0), (1e-9, 0), (1e9, 0), (1, 2000)):
        moved = repeated.assign(age=repeated["age"] * unit + origin)
        ours = ordreg.fit(formula, moved).marginal_effects(by="white")
        ours.loc[ours["term"] == "age", ESTIMATES] *= unit
        np.testing.assert_allclose(ours[ESTIMATES], counted[ESTIMATES], 1e-5)


def test_two_levels_equal_statsmodels(data):
    import statsmodels.api as sm

    data = data.assign(y=1 * data["warm"].isin(["A", "SA"]))
    logit = sm.Logit(data["y"], data[["yr89", "age"]].assign(one=1)).fit(disp=0)
    theirs = logit.get_margeff(dummy=True)
    ours = ordreg.fit("y ~ yr89 + age", data).marginal_effects(which="exceedance")
    np.testing.assert_allclose(ours[ESTIMATES].T, [theirs.margeff, theirs.margeff_se], 1e-6)


@pytest.mark.parametrize("robust", [False, True])
def test_many_levels(robust):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.integers(2, size=150)})
    m = ordreg.fit("y ~ x", data.assign(y=data["x"] + rng.normal(size=150)), robust=robust)
    for which in ("mean", "prob"):
        theirs = by_prediction(m, None, {"x": 1}, {"x": 0}, which=which)
        np.testing.assert_allclose(m.marginal_effects(which=which)[ESTIMATES], theirs, 1e-5)


def test_rows_in_many_stretches_add_up(data):
    long = pd.concat([data] * 250, ignore_index=True)
    many = ordreg.fit("warm ~ male * age", long).marginal_effects()
    once = ordreg.fit("warm ~ male * age", data).marginal_effects()
    np.testing.assert_allclose(many[ESTIMATES] * [1, 250**0.5], once[ESTIMATES], 1e-7)


def test_random_intercept_effects_average_over_groups():
    wine = ordreg.datasets.load("wine")
    m = ordreg.fit("rating ~ temp + bottle + (1 | judge)", wine, scale="bottle")
    up, down = wine.assign(bottle=wine["bottle"] + 1e-3), wine.assign(bottle=wine["bottle"] - 1e-3)
    theirs = by_prediction(m, None, up, down, 2e-3)
    np.testing.assert_allclose(m.marginal_effects("bottle")[ESTIMATES], theirs, 1e-4)


def test_an_effect_that_the_data_leave_open_is_flagged(data):
    data = data[(data["male"] == "Men") | (data["white"] == "White")]
    with pytest.warns(OrdregWarning, match="collinear"):
        m = ordreg.fit("warm ~ male * white + age + I(2 * age)", data)
    assert len(m.marginal_effects("age")) == 4
    with pytest.warns(OrdregWarning, match="do not determine some of these averages"):
        table = m.marginal_effects()
    assert table["estimate"].isna().tolist() == (table["term"] != "age").tolist()
    assert m.marginal_effects("male", at={"white": "White"})["estimate"].notna().all()
    with pytest.warns(OrdregWarning, match="do not determine"):
        m.plot.effects()
        m.plot.probabilities("white")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"terms": "male:age"}, "Choose from 'male', 'age', 'ed', 'yr89'"),
        ({"terms": []}, "The variables are 'male'"),
        ({"terms": 3}, "The variables are 'male'"),
        ({"terms": {"age": 3}}, "two or more values"),
        ({"at": {"prst": 1}}, "Choose from 'male'"),
        ({"at": {"male": "Other"}}, "Its levels are 'Men', 'Women'"),
        ({"at": {"age": "old"}}, "takes numbers or 'mean'"),
        ({"at": {"age": [30, None]}}, "none missing"),
        ({"at": {"age": []}}, "one or more"),
        ({"at": {"age": np.inf}}, "infinite"),
        ({"at": ["age"]}, "takes a dict"),
        ({"at": {"age": range(200), "ed": range(200)}}, "the limit is 10,000"),
        ({"by": "mail"}, "Did you mean 'male'"),
        ({"by": 3}, "name of a column"),
        ({"which": "class"}, "Choose from 'prob'"),
        ({"alpha": 95}, "between 0 and 1"),
    ],
)
def test_bad_arguments_are_refused_in_words(m, arguments, message):
    with pytest.raises(OrdregError, match=message):
        m.marginal_effects(**arguments)


def test_a_model_without_predictors(data):
    m = ordreg.fit("warm ~ 1", data)
    shares = data["warm"].value_counts(normalize=True)[m.levels].to_numpy()
    theirs = [shares, np.sqrt(shares * (1 - shares) / 500)]
    np.testing.assert_allclose(m.average_predictions()[ESTIMATES].T, theirs)
    with pytest.raises(OrdregError, match="no predictors"):
        m.marginal_effects()


def test_plot_shows_the_table(m):
    from matplotlib import pyplot

    figure = m.plot.effects(["male", "age"], by="white")
    assert [ax.get_title() for ax in figure.axes] == ["male: Women - Men", "age"]
    table = m.marginal_effects("age", by="white")
    np.testing.assert_allclose(figure.axes[1].lines[1].get_ydata(), table["estimate"][4:])
    at = {"age": [20, 40, 60, 80]}
    ax = m.plot.effects("male", at, which="mean")
    table = m.marginal_effects("male", at, which="mean")
    np.testing.assert_allclose(ax.lines[0].get_xydata(), table[["age", "estimate"]])
    with pytest.raises(OrdregError, match="ax= holds one"):
        m.plot.effects(ax=ax)
    pyplot.close("all")
