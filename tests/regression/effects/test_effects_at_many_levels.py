"""Short cuts for a response with very many levels, held to the long way."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import ordreg
from ordreg.regression.effects.coarse_mean import CoarseMean

rng = np.random.default_rng(0)
DATA = pd.DataFrame({"x": rng.normal(size=1500), "g": rng.choice(list("abc"), 1500)})
DATA["y"] = np.exp((DATA["x"] + (DATA["g"] == "b") + rng.logistic(size=1500)) / 3)
DATA["year"] = DATA["x"] + 1e6


@pytest.mark.parametrize("options", [{}, {"link": "cloglog", "robust": True}])
def test_means_of_many_rows_equal_those_of_a_few(options):
    m = ordreg.fit("y ~ year + g", DATA, **options)
    assert CoarseMean.of(m._estimate, m._estimate.sample.rows) is not None
    few = m.predict_interval(DATA[:50], "mean")
    pd.testing.assert_frame_equal(m.predict_interval(DATA, "mean")[:50], few, rtol=1e-7)
    assert_allclose(m.predict(DATA, "mean")[:50], few["estimate"], rtol=1e-9)


def test_a_function_of_a_few_parameters_is_called_few_times():
    m, calls = ordreg.fit("y ~ x + g", DATA), []

    def gap(params):
        calls.append(1)
        return params.iloc[700] - params.iloc[701] + params["x"]

    weights = np.zeros(len(m.params))
    weights[[700, 701, 0]] = 1, -1, 1
    error = np.sqrt(weights @ m.cov_params() @ weights)
    assert m.contrast(gap)["std_error"].item() == pytest.approx(error, rel=1e-6)
    assert len(calls) < 400


def test_levels_of_one_row_each_are_refused_before_any_rival_is_fitted():
    with pytest.raises(ordreg.DataError, match="No row can be held out"):
        ordreg.fit("y ~ x + g", DATA[:450]).compare_multinomial(folds=2)
