"""The classifier's lasso and elastic net, and its families."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.linear_model import LogisticRegression
from support import LINKS

import ordreg
from ordreg.sklearn import OrdinalClassifier

MODELS = [
    *({"link": link} for link in LINKS),
    {"family": "adjacent"},
    {"family": "continuation"},
    {"family": "continuation", "link": "cloglog", "direction": "backward"},
    {"family": "stereotype"},
]


def simulated(n, p, levels=4, seed=0):
    """Correlated columns, of which five matter."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(n, p)) + 0.7 * rng.normal(size=(n, 1))
    latent = x[:, :5] @ [1, -1, 0.7, -0.7, 0.5] + rng.logistic(size=n)
    return x, np.searchsorted(np.quantile(latent, np.arange(1, levels) / levels), latent)


def assert_optimal(model, x, y, weights=1.0):
    """The Karush-Kuhn-Tucker conditions, with gradients by differences of `predict_proba`."""

    def slope(move):
        moved, sides = copy.copy(model), []
        for h in (1e-5, -1e-5):
            moved.thresholds_ = model.thresholds_ + h * move
            sides.append(np.log(moved.predict_proba(x)[np.arange(len(y)), y]))
        return weights * (sides[0] - sides[1]) / 2e-5

    lasso, ridge = model.alpha * model.l1_ratio, model.alpha * (1 - model.l1_ratio)
    gradient, used = x.T @ slope(-model.scores_) - ridge * model.coef_, model.coef_ != 0
    assert_allclose(gradient[used], lasso * np.sign(model.coef_[used]), atol=2e-5, rtol=1e-5)
    assert (np.abs(gradient[~used]) <= lasso + 2e-5).all()
    for move in np.eye(len(model.thresholds_))[:5]:
        assert slope(move).sum() == pytest.approx(0, abs=2e-5)


@pytest.mark.parametrize("options", MODELS, ids=str)
@pytest.mark.parametrize(("n", "p", "l1_ratio"), [(400, 30, 1), (60, 400, 1), (60, 400, 0.3)])
def test_optimality_conditions(options, n, p, l1_ratio):
    x, y = simulated(n, p)
    model = OrdinalClassifier(alpha=4, l1_ratio=l1_ratio, **options).fit(x, y)
    assert 0 < np.count_nonzero(model.coef_) < p
    assert_optimal(model, x, y)


def awkward(kind):
    x, y = simulated(80, 300, levels=40 if kind == "many levels" else 3)
    if kind == "copies and constants":
        x = np.column_stack([x, x[:, :3], -x[:, :1], np.ones(80), np.zeros(80)])
    if kind == "units":
        x = x * 10.0 ** np.resize([-3, 0, 2], 300) + 10
    return (sparse.csr_array(x * (x > 1.2)) if kind == "sparse" else x), y


@pytest.mark.parametrize("kind", ["copies and constants", "units", "sparse", "many levels"])
@pytest.mark.parametrize("alpha", [0.02, 2])
def test_awkward_columns(kind, alpha):
    x, y = awkward(kind)
    assert_optimal(OrdinalClassifier(alpha=alpha, l1_ratio=1).fit(x, y), x, y)


def test_many_slopes_or_many_columns():
    for (x, y), alpha in ((simulated(1500, 400), 1), (simulated(50, 12_000), 3)):
        assert_optimal(OrdinalClassifier(alpha=alpha, l1_ratio=0.8).fit(x, y), x, y)
    with pytest.raises(ordreg.DataError, match="unless alpha and l1_ratio are above 0"):
        OrdinalClassifier(alpha=1).fit(x, y)


@pytest.mark.parametrize("l1_ratio", [0.5, 1])
def test_two_levels_equal_logistic_regression(l1_ratio):
    x, y = simulated(300, 20, levels=2)
    peer = LogisticRegression(
        C=1 / 8, l1_ratio=l1_ratio, solver="saga", tol=1e-12, max_iter=10_000, random_state=0
    ).fit(x, y)
    model = OrdinalClassifier(alpha=8, l1_ratio=l1_ratio).fit(x, y)
    assert_allclose(
        [*model.coef_, *-model.thresholds_], [*peer.coef_[0], *peer.intercept_], 0, 1e-7
    )
    assert ((model.coef_ == 0) == (peer.coef_[0] == 0)).all()


def test_weights_are_repeats_and_a_strong_penalty_leaves_the_shares():
    (x, y), counts = simulated(90, 150), np.arange(90) % 3
    model = OrdinalClassifier(alpha=3, l1_ratio=1)
    weighted = model.fit(x, y, counts).coef_
    assert_optimal(model, x, y, counts)
    assert_allclose(weighted, model.fit(x.repeat(counts, 0), y.repeat(counts)).coef_, atol=1e-7)
    for options in MODELS:
        empty = OrdinalClassifier(alpha=1e4, l1_ratio=1, **options).fit(x, y)
        assert not empty.coef_.any()
        assert_allclose(empty.predict_proba(x[:1])[0], np.bincount(y) / 90)


@pytest.mark.parametrize("options", MODELS[5:], ids=str)
def test_a_family_equals_its_formula_fit(options):
    x, y = simulated(400, 5)
    m = ordreg.fit("y ~ .", {"y": y, **dict(zip("abcde", x.T, strict=True))}, **options)
    for alpha, l1_ratio, tolerance in ((0, 1, 1e-8), (1e-6, 0, 1e-5), (1e-6, 1, 1e-5)):
        model = OrdinalClassifier(alpha=alpha, l1_ratio=l1_ratio, **options).fit(x, y)
        assert_allclose(model.coef_, m.slopes, atol=tolerance)
        assert_allclose(model.predict_proba(x), m.predict(), atol=tolerance)


def test_penalised_stereotype_scores_stay_in_order():
    """Scores without bound would give the middle level slopes that cost no penalty."""
    x, y = simulated(60, 200, levels=3)
    for l1_ratio in (0, 1):
        model = OrdinalClassifier(alpha=2, l1_ratio=l1_ratio, family="stereotype")
        assert 0 < model.fit(x, (y + 1) % 3).scores_[0] < 1


@pytest.mark.parametrize(
    "options",
    [{"l1_ratio": 1.5}, {"l1_ratio": None}, {"family": "adjacent", "link": "probit"}],
    ids=str,
)
def test_refusals(options):
    with pytest.raises(ordreg.OrdregError, match=next(iter(options))):
        OrdinalClassifier(alpha=1, **options).fit(*simulated(50, 5))
