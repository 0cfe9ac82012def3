"""Among hundreds of dummies, a group at one end of the scale is named before any climb."""

import numpy as np
import pandas as pd
import pytest

import ordreg
from ordreg.regression.solving import solve


def groups():
    rows = np.arange(520 * 3)
    return pd.DataFrame({"g": rows // 3, "y": rows % 3})


@pytest.mark.parametrize("family", ["cumulative", "adjacent", "continuation"])
@pytest.mark.parametrize(("group", "level", "named"), [(7, 2, r"T\.7\]"), (0, 0, r"C\(g\)")])
def test_it_is_named_without_a_climb(family, group, level, named, monkeypatch):
    data = groups()
    data.loc[data["g"] == group, "y"] = level
    monkeypatch.delattr(solve, "climb")
    with pytest.raises(ordreg.SeparationError, match=named):
        ordreg.fit("y ~ C(g)", data, family=family)


def test_a_group_in_the_middle_is_fitted():
    data = groups()
    data.loc[data["g"] == 7, "y"] = 1
    assert ordreg.fit("y ~ C(g)", data).slopes.abs().max() < 1e-6
