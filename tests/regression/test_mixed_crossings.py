"""Mixed fits together with pooling and with the other families."""

import numpy as np
import pandas as pd
import pytest

import ordreg


def countries(seed):
    """Twelve countries with a trait z of their own, and one draw of an imputed x."""
    rng, country = np.random.default_rng(1), np.arange(360) % 12
    x, (z, intercept) = rng.normal(size=360), rng.normal(size=(2, 12))[:, country]
    y = np.digitize(x + 0.5 * z + intercept + rng.logistic(size=360), [-1, 1])
    x = x + 0.05 * np.random.default_rng(seed).normal(size=360)
    return pd.DataFrame({"y": y, "x": x, "z": z, "country": country})


def test_pooled_tests_keep_the_df_of_few_groups():
    pooled = ordreg.pool([ordreg.fit("y ~ x + z + (1 | country)", countries(k)) for k in range(3)])
    row, test = pooled.tidy().loc["z"], pooled.wald_test("z")
    assert row["df"] < 12
    assert test.df_denom == pytest.approx(row["df"], rel=1e-3)
    assert test.pvalue == pytest.approx(row["p_value"], rel=1e-3)
    assert pooled.anova().loc["z", "p_value"] == pytest.approx(row["p_value"], rel=1e-3)
    assert pooled.null_test().df_denom < 100


def test_the_check_offered_in_place_of_scale_tests_runs():
    m = ordreg.fit("y ~ x + (1 | country)", countries(0), family="adjacent")
    with pytest.raises(ordreg.OrdregError, match=r"Use nonparallel_tests\(\)"):
        m.scale_tests()
    assert 0 < m.nonparallel_tests().loc["x", "p_value"] < 1
