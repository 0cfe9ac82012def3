"""A loaded fit gives exactly what the original gave, or refuses in words."""

import json
import pickle
import re

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from store_support import (
    DATA,
    FIXTURES,
    FUNCTIONS,
    KINDS,
    TWINS,
    answers,
    fitted,
    save,
    simulated,
)

import ordreg

NEW = DATA.iloc[1:9].assign(id=["person01", "someone else"] * 4)
QUANTILE = {"which": "quantile", "q": 0.6}

# What a loaded fit must answer wherever the original does.
ANSWERED = {
    "print": str,
    "html": lambda m: m.as_html(),
    "summary": lambda m: m.summary(0.1),
    "in words": lambda m: m.summary(odds_ratios=True, labels={"x": "Dose"}),
    "tidy": lambda m: m.tidy(0.01),
    "wald_test": lambda m: m.wald_test([f"{name} = 0.1" for name in m._parameters.names[:2]]),
    "contrast": lambda m: m.contrast(lambda p: p.iloc[0] - p.iloc[-1]),
    "anova": lambda m: m.anova("wald") if hasattr(m, "predict") else m.anova(),
    "table": lambda m: ordreg.table([m, m], uncertainty="intervals", stars=True),
    "ratios": lambda m: ordreg.table(m, odds_ratios=True),
    "predict": lambda m: [m.predict(NEW, which) for which in ("prob", "class", "linpred")],
    "mean": lambda m: m.predict_interval(NEW, "mean"),
    "interval": lambda m: m.predict_interval(NEW.head(2), alpha=0.2),
    "quantile": lambda m: m.predict_interval(NEW, **QUANTILE),
    "typical": lambda m: m.predict_interval(NEW, conditional="typical"),
    "simulate": lambda m: m.simulate(NEW),
    "metrics": lambda m: m.metrics(DATA),
    "scores": lambda m: m.scores(NEW.drop(columns="q2")),
    "eap": lambda m: m.scores(NEW, method="eap"),
    "components_at": lambda m: m.components_at([30, 50]),
    "with thresholds": lambda m: m.cov_params(thresholds=True),
    "z": lambda m: m.residuals("z"),
}
MEMBERS = set(
    """params bse tvalues pvalues cov_params conf_int llf aic bic llnull llr llr_pvalue prsquared
    nobs df_model df_resid df_design levels model slopes thresholds intercepts increments selection
    vif null_test odds_ratios hazard_ratios level_scores level_tests random_sd icc random_intercept
    random_test variance_components rho se gof observed expected pearson matrix kinds notes
    compare_pearson loadings factor_correlations fit_indices standardized reliability information
    communalities eigenvalues syntax components variances correlations implied_correlations pairs
    cross_trait correlation_matrix
    means boundary""".split()  # noqa: SIM905
)
# These need arguments, draw, or write.
SKIPPED = {"save", "to_docx", "plot", "path_diagram", "fits"}


def outcome(call, fit):
    try:
        return call(fit)
    except (ordreg.OrdregError, AttributeError, TypeError) as error:
        return error


def member(name):
    return lambda m: found() if callable(found := getattr(m, name)) else found


def assert_same(loaded, original):
    if isinstance(original, pd.DataFrame):
        pd.testing.assert_frame_equal(loaded, original, check_exact=True)
        assert loaded.attrs == original.attrs
    elif isinstance(original, pd.Series):
        pd.testing.assert_series_equal(loaded, original, check_exact=True)
    elif isinstance(original, dict):
        assert_same(list(loaded.items()), list(original.items()))
    elif isinstance(original, list | tuple):
        for pair in zip(loaded, original, strict=True):
            assert_same(*pair)
    elif isinstance(original, ordreg.HypothesisTest):
        assert_same(vars(loaded), vars(original))
    elif isinstance(original, float):
        np.testing.assert_equal(loaded, original)
    else:
        assert repr(loaded) == repr(original)


@pytest.fixture(scope="module", params=KINDS)
def trip(request, tmp_path_factory):
    """A kind's name, its fit, its file and the fit that was loaded from that."""
    kind, path = request.param, tmp_path_factory.mktemp("fits") / "fit.json"
    save(fitted(kind), kind, path)
    return kind, fitted(kind), path, ordreg.load(path, FUNCTIONS)


def test_answers_are_the_same_to_the_last_digit(trip):
    _, original, _, loaded = trip
    assert isinstance(loaded, type(original))
    answered = set()
    for name, call in (ANSWERED | {name: member(name) for name in MEMBERS}).items():
        if not isinstance(expected := outcome(call, original), Exception):
            assert_same(call(loaded), expected)
            answered.add(name)
    assert answered >= {"print", "html", "tidy", "table", "contrast", "params", "cov_params"}
    assert ("interval" in answered) == hasattr(original, "predict")


def test_all_else_is_the_same_or_refused_in_words(trip):
    _, original, _, loaded = trip
    for name in {name for name in dir(original) if name[0] != "_"} - MEMBERS - SKIPPED:
        found = outcome(member(name), loaded)
        if isinstance(found, ordreg.OrdregError) and re.search("saved (fit|without)", str(found)):
            continue
        assert_same(found, outcome(member(name), original))


def test_a_loaded_fit_can_be_saved_and_pickled_again(trip, tmp_path):
    kind, _, path, loaded = trip
    save(pickle.loads(pickle.dumps(loaded)), kind, tmp_path / "again.json")
    assert (tmp_path / "again.json").read_bytes() == path.read_bytes()


def test_the_file_is_strict_json_without_rows(trip):
    kind, _, path, _ = trip
    text, numbers = path.read_text(), set()
    json.loads(text, parse_float=lambda x: numbers.add(float(x)), parse_constant=pytest.fail)
    values = {*DATA[["x", "v", "w", "fine", "r0", "r1"]].to_numpy().ravel(), *TWINS["bmi"]}
    # A spline's outer knots are its variable's extremes.
    assert len(numbers & (values | {*TWINS["age"]})) <= (6 if kind == "splines" else 0)
    assert not re.search(r"respondent\d|family\d|ordreg\.[a-z]", text)
    assert ("person0" in text) == (kind in ("mixed_slopes", "mixed_crossed", "pooled_mixed"))


@pytest.mark.parametrize("kind", KINDS)
def test_files_of_earlier_releases_open(kind):
    loaded = ordreg.load(FIXTURES / f"{kind}.json", FUNCTIONS)
    found = answers(loaded, kind)
    for name, table in json.loads((FIXTURES / f"{kind}.answers").read_text()).items():
        for column, values in table.items():
            np.testing.assert_allclose(found[name][column], values, rtol=1e-7, atol=1e-10)
    assert str(loaded) and str(ordreg.table(loaded))


@pytest.mark.parametrize(
    "analysis",
    [
        lambda d: ordreg.fit("y ~ ns(x, 2) + g", d, sampling_weights="w", strata="stratum"),
        lambda d: ordreg.sem("f =~ q1 + q2 + q3 + v\nf ~ x", d),
        lambda d: ordreg.correlations(d[["q1", "q2", "x", "w"]], sampling_weights="w"),
    ],
)
def test_the_file_does_not_grow_with_the_rows(analysis, tmp_path):
    sizes = []
    for data in (DATA, simulated(3600)):
        analysis(data).save(tmp_path / "fit.json")
        sizes.append((tmp_path / "fit.json").stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


def loaded(kind):
    return ordreg.load(FIXTURES / f"{kind}.json", FUNCTIONS)


@pytest.mark.parametrize("kind", ["mixed_slopes", "mixed_crossed", "pooled_mixed"])
def test_groups_that_were_saved_get_their_own_predictions(kind, tmp_path):
    save(original := fitted(kind), kind, tmp_path / "fit.json")
    fits = ordreg.load(tmp_path / "fit.json"), original
    assert_same(*(m.predict_interval(NEW, conditional=True) for m in fits))


@pytest.mark.parametrize(
    ("kind", "call", "words"),
    [
        ("cumulative", lambda m: m.predict(), "Pass new data"),
        ("cumulative", lambda m: m.anova(), "test='wald'"),
        ("cumulative", lambda m: m.diagnose(), "fitted rows"),
        ("cumulative", lambda m: m.conf_int(method="profile"), "fitted rows"),
        ("cumulative", lambda m: m.plot.probabilities("x"), "fitted rows"),
        ("cumulative", lambda m: m.win_probability("g"), "fitted rows"),
        ("cumulative", lambda m: ordreg.compare(m, fitted("cumulative")), "wald_test"),
        ("cumulative", lambda m: ordreg.compare(fitted("cumulative"), m), "fitted rows"),
        ("mixed", lambda m: m.predict(NEW, conditional=True), "random_effects=True"),
        ("mixed", lambda m: m.tidy(0.2), "0.1, 0.05, 0.01"),
        ("polychoric", lambda m: m.conf_int(method="profile"), "fitted rows"),
        ("sem", lambda m: ordreg.compare(m, m), "wald_test"),
        ("sem", lambda m: m.scan(DATA[["v"]], "f"), "fitted rows"),
        ("twin", lambda m: m.conf_int(method="profile"), "fitted rows"),
        ("twin", lambda m: ordreg.compare(fitted("twin"), m), "differ|fitted rows"),
    ],
)
def test_what_needs_rows_says_so(kind, call, words):
    with pytest.raises(ordreg.OrdregError, match=words):
        call(loaded(kind))


def test_plots_that_need_no_rows_are_drawn():
    pictures = [loaded(kind).plot() for kind in ("polychoric", "sem", "efa", "twin_moderated")]
    pictures += [loaded("mixed").plot.coefficients(), loaded("twin_sexes").path_diagram()]
    assert all(ax.get_children() for ax in pictures)
    pyplot.close("all")


def test_new_rows_are_checked_as_by_the_original():
    with pytest.warns(ordreg.OrdregWarning, match="do not determine"):
        assert loaded("collinear").predict(NEW.assign(twice=0.5)).isna().all(axis=None)
    with pytest.raises(ordreg.DataError, match="code for missing"):
        loaded("cumulative").predict(NEW.assign(x=[-99, *NEW["x"][1:]]))
    with pytest.raises(ordreg.DataError, match="did not have"):
        loaded("cumulative").predict(NEW.assign(g="z"))
    assert loaded("options").predict(NEW.assign(coded=-99)).isna().all(axis=None)


def test_a_loaded_fit_predicts_for_a_dask_frame():
    import dask.dataframe as dd

    for kind in ("cumulative", "mixed"):
        lazy = loaded(kind).predict(dd.from_pandas(DATA[["x", "g"]], 2))
        np.testing.assert_allclose(lazy.compute(), loaded(kind).predict(DATA))


def test_loaded_fits_can_be_pooled(tmp_path):
    original, fits = fitted("pooled"), []
    for one in original.fits:
        one.save(tmp_path / "fit.json")
        fits.append(ordreg.load(tmp_path / "fit.json"))
    assert_same(ordreg.pool(fits, df_complete=300), original)
