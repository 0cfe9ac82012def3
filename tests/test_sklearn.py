import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import clone, config_context
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.feature_selection import RFE
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV, KFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from support import LINKS

import ordreg
from ordreg.sklearn import OrdinalClassifier, rps_scorer

NUMBERS = ["age", "ed", "yr89"]


@pytest.fixture(scope="module")
def data():
    return ordreg.datasets.simulate_warm(800).assign(f=np.arange(800) % 3)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize(("alpha", "l1_ratio"), [(0.0, 0.0), (1.0, 0.0), (1.0, 0.5)])
def test_estimator_checks(alpha, l1_ratio):
    results = check_estimator(OrdinalClassifier(alpha=alpha, l1_ratio=l1_ratio), on_fail=None)
    assert sum(result["status"] == "passed" for result in results) > 40
    for result in results:
        if result["status"] == "failed":
            error = result["exception"].__cause__ or result["exception"]
            if result["check_name"] == "check_classifiers_classes":
                assert "alphabet is no guide" in str(error)
            else:
                assert alpha == 0 and isinstance(error, ordreg.SeparationError)


@pytest.mark.parametrize("link", LINKS)
def test_equals_the_formula_fit(data, link):
    m = ordreg.fit("warm ~ age + ed + yr89", data, link=link, freq_weights="f")
    x, y = data[NUMBERS], data["warm"]
    model = OrdinalClassifier(link).fit(x, y, sample_weight=data["f"])
    assert model.levels_.tolist() == m.levels and model.classes_.tolist() == sorted(m.levels)
    assert_allclose([*model.coef_, *model.thresholds_], m.params, atol=1e-8)
    assert_allclose(model.predict_proba(x), m.predict(data)[model.classes_], atol=1e-9)
    assert_allclose(model.predict_latent(x), m.predict(data, "linpred"), atol=1e-8)
    assert model.predict(x).tolist() == m.predict(data, "class").tolist()
    scores = m.metrics(data.drop(columns="f"))
    assert -rps_scorer(model, x, y) == pytest.approx(scores["rps"])
    assert -get_scorer("neg_log_loss")(model, x, y) == pytest.approx(scores["log_loss"])
    assert -rps_scorer(model, x, y, data["f"]) == pytest.approx(m.metrics()["rps"])


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_matrix])
def test_ridge_equals_logistic_regression(data, convert):
    x = np.column_stack([pd.get_dummies(data["ed"]), data["age"], np.ones(800)]).astype(float)
    y = data["warm"].isin(["A", "SA"])
    peer = LogisticRegression(C=1 / 5, solver="newton-cholesky", tol=1e-12).fit(x, y)
    model = OrdinalClassifier(alpha=5).fit(convert(x), y)
    assert_allclose(
        [*model.coef_, *-model.thresholds_], [*peer.coef_[0], *peer.intercept_], atol=1e-7
    )


def test_grid_search_over_a_pipeline_with_text_labels(data):
    y = data["warm"].map({"SD": "tiny", "D": "fair", "A": "big", "SA": "vast"})
    steps = make_column_transformer(
        (OneHotEncoder(), ["male", "white"]), (StandardScaler(), NUMBERS)
    )
    grid, scores = {"ordinalclassifier__alpha": [0, 10, 1e6]}, []
    levels = ["tiny", "fair", "big", "vast"]
    for model, labels in [
        (OrdinalClassifier(levels=levels), y),
        (OrdinalClassifier(), y.astype(pd.CategoricalDtype(levels, ordered=True))),
        (OrdinalClassifier(), data["warm"]),
    ]:
        search = GridSearchCV(
            make_pipeline(steps, model), grid, scoring=rps_scorer, error_score="raise"
        )
        folds = [(np.arange(400), np.arange(400, 800))]
        scores.append(search.set_params(cv=folds).fit(data, labels).cv_results_["mean_test_score"])
        assert search.best_index_ < 2 and -0.2 < rps_scorer(search, data, labels) < 0
    assert_allclose(scores[:2], scores[1:])
    enum = pl.Series(y.tolist(), dtype=pl.Enum(levels))
    assert OrdinalClassifier().fit(data[NUMBERS], enum).levels_.tolist() == levels
    with pytest.raises(ordreg.DataError, match="levels="):
        OrdinalClassifier().fit(data[NUMBERS], y)


def test_scorer_orders_any_classifier_and_a_level_unseen_in_training(data):
    x, y, train = data[NUMBERS], data["warm"], data["warm"] != "D"
    seen = pd.get_dummies(y)[["SD", "D", "A", "SA"]]
    for model in (LogisticRegression(max_iter=1000), OrdinalClassifier()):
        model.fit(x[train], y[train])
        p = pd.DataFrame(model.predict_proba(x), columns=model.classes_).assign(D=0)[seen.columns]
        expected = ((p - seen).cumsum(axis=1) ** 2).sum(axis=1).mean() / 3
        assert -rps_scorer(model, x, y) == pytest.approx(expected)


def test_separation_points_to_the_penalty():
    x, y = pd.DataFrame({"dose": np.arange(9.0)}), np.arange(9) // 3
    with pytest.raises(ordreg.SeparationError, match=r"'dose'.*alpha"):
        OrdinalClassifier().fit(x, y)
    assert OrdinalClassifier(alpha=1e-6).fit(x, y).score(x, y) == 1
    for options in ({"alpha": -1}, {"link": "log"}, {"levels": [0, (1, 2)]}, {"levels": [0, 1]}):
        with pytest.raises(ordreg.OrdregError, match=r"alpha must|Unknown link|its own|lacks"):
            OrdinalClassifier(**options).fit(x, y)


def test_the_module_is_lazy_and_names_its_extra():
    script = (
        "import sys, ordreg; assert 'sklearn' not in sys.modules; "
        "sys.modules['sklearn'] = None; ordreg.sklearn"
    )
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install scikit-learn" in done.stderr


@pytest.fixture(scope="module")
def words():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(900, 2))
    return x, np.array(["low", "medium", "high"])[
        np.digitize(3 * x[:, 0] + rng.logistic(size=900), [-1.5, 1.5])
    ]


ENSEMBLES = {
    "bagging": lambda model: BaggingClassifier(model, random_state=0),
    "voting": lambda model: VotingClassifier([("a", model)], voting="soft"),
    "stacking": lambda model: StackingClassifier([("a", model)]),
}


@pytest.mark.parametrize("ensemble", ENSEMBLES)
def test_ensembles_that_code_labels_by_the_alphabet(words, ensemble):
    model = OrdinalClassifier(levels=["low", "medium", "high"])
    alone = clone(model).fit(*words).score(*words)
    assert ENSEMBLES[ensemble](model).fit(*words).score(*words) == pytest.approx(alone, abs=0.02)
    with pytest.warns(ordreg.OrdregWarning, match="contradict the order"):
        ENSEMBLES[ensemble](OrdinalClassifier()).fit(*words)


def test_cross_val_predict_gets_the_order(words):
    model, folds = OrdinalClassifier(levels=["low", "medium", "high"]), KFold(3)
    p = cross_val_predict(model, *words, method="predict_proba", cv=folds)
    expected = model.fit(words[0][300:], words[1][300:]).predict_proba(words[0][:300])
    assert_allclose(p[:300], expected)


@pytest.mark.parametrize("wrap", [FrozenEstimator, RFE, CalibratedClassifierCV, BaggingClassifier])
def test_the_scorer_finds_the_order_within_a_wrapper(words, wrap):
    x, y, order = words[0], pd.Series(words[1]).map({"low": 1, "medium": 3, "high": 2}), [1, 3, 2]
    model = OrdinalClassifier(levels=order)
    wrapped = wrap(model.fit(x, y) if wrap is FrozenEstimator else model).fit(x, y)
    gaps = pd.DataFrame(wrapped.predict_proba(x), columns=wrapped.classes_) - pd.get_dummies(y)
    expected = (gaps[order].cumsum(axis=1) ** 2).sum(axis=1).mean() / 2
    assert -rps_scorer(wrapped, x, y) == pytest.approx(expected)


@pytest.mark.parametrize("routing", [False, True])
@pytest.mark.parametrize("in_dict", [False, True])
def test_the_scorer_gets_the_weights_of_a_search(words, routing, in_dict):
    (x, y), weights = words, np.exp(words[0][:, 0])
    train, test = np.arange(600), np.arange(600, 900)
    with config_context(enable_metadata_routing=routing):
        model = OrdinalClassifier()
        model = model.set_fit_request(sample_weight=True) if routing else model
        scoring = {"score": rps_scorer} if in_dict else rps_scorer
        search = GridSearchCV(model, {}, scoring=scoring, refit=False, cv=[(train, test)])
        found = search.fit(x, y, sample_weight=weights).cv_results_["mean_test_score"][0]
    model = OrdinalClassifier().fit(x[train], y[train], weights[train])
    assert found == pytest.approx(rps_scorer(model, x[test], y[test], weights[test]))
