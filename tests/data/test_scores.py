"""What each level counts as in a mean."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ordreg
from ordreg import OrdregError


def fitted(labels, **options):
    codes = np.arange(330) % len(labels)
    x = codes + 3 * np.random.default_rng(0).normal(size=330)
    y = pd.Categorical.from_codes(codes, labels, ordered=True)
    return ordreg.fit("y ~ x", {"y": y, "x": x}, **options)


def assert_means(m, scores, name="mean"):
    expected = m.predict().to_numpy() @ np.array(scores)
    assert_allclose(m.predict(which="mean"), expected)
    assert_allclose(m.predict_interval(which="mean")["estimate"], expected)
    assert_allclose(m.average_predictions(which="mean")["estimate"], expected.mean())
    by_level = m.marginal_effects()["estimate"].to_numpy()
    effects = m.marginal_effects(which="mean")
    assert_allclose(effects["estimate"], by_level @ np.array(scores))
    assert m.predict(which="mean").name == effects["level"].item() == name
    assert name in m.plot.probabilities("x", which="mean").get_ylabel().lower()
    assert name in m.plot.effects(which="mean").get_ylabel()


@pytest.mark.parametrize(
    ("labels", "scores"),
    [
        (["Bad", *range(1, 10), "Good"], range(11)),
        (["Bad", 2, 3, "So-so", 5, 6, "Good"], range(1, 8)),
        (["Bad", 1, 2, 4, 5, "Good"], [0, 1, 2, 4, 5, 6]),
        (["Cold", 25, 50, 75, "Warm"], range(0, 101, 25)),
        (["Left", -1, 0, 1, "Right"], range(-2, 3)),
        (["0 - worst", "1", "2", "3 - best"], range(4)),
    ],
)
def test_labelled_ends_continue_the_run_of_numbers(labels, scores):
    assert_means(fitted(labels), scores)


@pytest.mark.parametrize(
    ("labels", "options", "scores"),
    [
        (["<30", "30", "31", "45"], {}, [15, 30, 31, 45]),
        ([0, 1, 2, "3+"], {}, [0, 1, 2, 4.5]),
        (["Bad", 4, 5, 6, "Good"], {}, [0, 4, 5, 6, 7]),
        ([1, 2, 3, 4], {"levels": [(1, 2), 3, 4]}, [1.5, 3, 4]),
        ([1, 2, 3, 4], {"levels": [(1, 2), (3, 4)]}, [1.5, 3.5]),
    ],
)
def test_other_mixtures_ask_for_scores(labels, options, scores):
    m = fitted(labels, **options)
    for call in (m.predict, m.predict_interval, m.average_predictions, m.marginal_effects):
        with pytest.raises(OrdregError, match="scores="):
            call(which="mean")
    assert_means(fitted(labels, scores=scores, **options), scores)
    by_level = dict(zip(m.levels[::-1], scores[::-1], strict=True))
    assert_means(fitted(labels, scores=by_level, **options), scores)


def test_text_gives_a_mean_rank():
    assert_means(fitted(["low", "medium", "high"]), [1, 2, 3], "mean rank")


def test_a_list_may_include_a_level_without_rows():
    with pytest.warns(ordreg.OrdregWarning, match="no rows"):
        m = fitted([1, 2, 4], levels=[1, 2, 3, 4], scores=[0, 10, 20, 50])
    assert_means(m, [0, 10, 50])


@pytest.mark.parametrize("scores", [[1, 2], {1: 0}, [1, 1, 1], [1, np.nan, 3], "abc", ["a", 2, 3]])
def test_malformed_scores(scores):
    with pytest.raises(OrdregError, match="scores="):
        fitted([1, 2, 3], scores=scores)


def test_a_count_piled_on_few_values_is_ordinal():
    latent = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 6000)
    cuts = np.quantile(latent[:, 0], 1 - 0.2 * 0.7 ** np.arange(14))
    data = {"count": cuts.searchsorted(latent[:, 0]), "years": np.rint(40 + 9 * latent[:, 1])}
    found = ordreg.correlations(data)
    assert len(found.levels["count"]) == 15 and found.kinds.iloc[0, 1] == "polyserial"
    assert found.matrix.iloc[0, 1] == pytest.approx(0.7, abs=0.02)
