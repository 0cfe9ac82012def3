"""Every member of a factor model's result on every kind of fit: an invariant, or our refusal."""

import pickle
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose

import ordreg

WORRY = "worry =~ q1 + q2 + q3 + q4"
BOTH = WORRY + "\nmood =~ q5 + q6 + q7 + q8"
MIXED = "worry =~ q1 + yes + score + q4\nworry ~ age + gender"
EQUAL = {"group": "gender", "equal": ["thresholds", "loadings", "intercepts"]}
SURVEY = {"sampling_weights": "w", "cluster": "school", "strata": "region"}
KINDS = {
    "uls": (BOTH, {"estimator": "uls"}),
    "wls in groups": (WORRY, {"estimator": "wls", **EQUAL}),
    "mixed": (MIXED, {}),
    "mixed ml": (MIXED, {"estimator": "ml", "link": "logit"}),
    "continuous": (WORRY, {"ordinal": False}),
    "continuous ml": (WORRY, {"ordinal": False, "estimator": "ml", **EQUAL}),
    "survey": (BOTH + "\nq1 ~~ q5", {**SURVEY, **EQUAL}),
    "survey ml": (WORRY, {"estimator": "ml", **SURVEY}),
    "few clusters": (WORRY + "\nq5 ~ worry", {"cluster": "region2"}),
    "occasions": (
        BOTH.replace(" + q4", "").replace(" + q8", ""),
        {"occasions": ["worry", "mood"], "equal": ["thresholds"]},
    ),
    "paths": ("q5 ~ q1 + age\nq1 ~ gender", {}),
}


@cache
def answers():
    data, row = ordreg.datasets.simulate_scale(500, seed=1), np.arange(500)
    data = data.assign(yes=data.q2 > 3, score=data.q3 + np.sin(row), w=1 + row % 3)
    data = data.assign(school=row % 80, region=row % 4, region2=row % 20)
    return data.assign(q1=data.q1.where(row % 11 > 0), score=data.score.where(row % 13 > 0))


@cache
def fitted(kind):
    model, options = KINDS[kind]
    return ordreg.sem(model, answers(), **options)


def estimates(fit):
    table = fit.tidy()
    assert (table["conf_low"] < fit.params).all() and (fit.bse > 0).all()
    assert_allclose(np.diag(fit.cov_params()), fit.bse**2)
    first, second = fit.params.index[:2]
    test, row = fit.wald_test(f"{first} = {second}"), fit.contrast(f"{first} - {second}").iloc[0]
    assert_allclose(test.pvalue, row["p_value"], rtol=1e-6)
    assert first in " ".join(repr(fit).split()) and "<table" in fit.summary(0.1).as_html()
    assert_allclose(pickle.loads(pickle.dumps(fit)).bse, fit.bse)
    assert "=~" in repr(ordreg.table([fit])) or fit.loadings.empty


def assessment(fit):
    assert 0 <= fit.fit_indices["srmr"] < 0.08 and fit.fit_indices["cfi"] > 0.9
    assert fit.residuals().abs().max(axis=None) < 0.3 < 1 + fit.residuals("z").max(axis=None)
    assert fit.standardized()["estimate"].filter(regex="=~|~~").abs().max() <= 1
    assert fit.modification_indices()["p_value"].between(0, 1).all()


def measurement(fit):
    scores = fit.scores()
    assert scores.filter(like="_se").gt(0).all(axis=None) and scores["worry_se"].mean() < 0.7
    assert_allclose(fit.scores(answers().head(20)), scores.head(20), atol=1e-3)
    assert fit.reliability()["categorical_omega"].between(0.6, 0.9).all()
    assert fit.information()["test"].max() > 1.5
    assert fit.factor_correlations.abs().max(axis=None) == pytest.approx(1)


def scan(fit):
    assert fit.scan(["score"], on="worry")["p_value"].iloc[0] < 0.01


CALLS = {call.__name__: call for call in (estimates, assessment, measurement, scan)}
UNSCANNED = ("paths", "survey", "survey ml", "few clusters")
REFUSED = {("paths", "measurement"), *((kind, "scan") for kind in UNSCANNED)}


@pytest.mark.parametrize("call", CALLS)
@pytest.mark.parametrize("kind", KINDS)
def test_cell(kind, call):
    if (kind, call) in REFUSED:
        with pytest.raises(ordreg.OrdregError):
            CALLS[call](fitted(kind))
    else:
        CALLS[call](fitted(kind))
