"""With very many levels, effects and metrics interpolate. They must equal the sums in full."""

import numpy as np
import pandas as pd
import pytest

import ordreg
from ordreg.numerics.information import Information
from ordreg.numerics.links import LINKS
from ordreg.regression.families.cumulative.model import CumulativeModel


def continuous(share_of_zeros):
    rng = np.random.default_rng(3)
    data = pd.DataFrame({"x": rng.normal(size=600), "g": rng.choice(["a", "b"], 600)})
    data["o"], data["w"] = rng.normal(0, 0.3, 600), rng.uniform(0.5, 2, 600)
    latent = 1.5 * data["x"] + (data["g"] == "b") + data["o"] + rng.logistic(size=600)
    return data.assign(y=np.maximum(latent, latent.quantile(share_of_zeros)))


def answers(m):
    tables = [
        m.marginal_effects(which="mean"),
        m.marginal_effects("x", which="cumprob"),
        m.average_predictions(at={"x": [-1, 2]}, by="g", which="quantile", q=0.7),
    ]
    return [
        m.metrics(),
        *(table[column] for table in tables for column in ("estimate", "std_error")),
    ]


@pytest.mark.parametrize(
    ("link", "share_of_zeros", "options"),
    [
        *((link, 0.0, {}) for link in LINKS),
        ("logit", 0.25, {"offset": "o", "sampling_weights": "w"}),
    ],
)
def test_interpolation_changes_nothing(link, share_of_zeros, options, monkeypatch):
    m = ordreg.fit("y ~ x + g", continuous(share_of_zeros), link=link, **options)
    assert m._estimate.family.coarse(m._estimate.params).family.n_levels < 0.9 * len(m.levels)
    quick = answers(m)
    monkeypatch.setattr(CumulativeModel, "can_interpolate", False)
    for found, expected in zip(quick, answers(m), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-8, atol=1e-11)


@pytest.mark.parametrize("x", [0.5, -12.0])
def test_interpolation_follows_the_least_scale_of_the_rows_averaged(x, monkeypatch):
    """Far below the fitted rows, the curves are many times steeper than on any of them."""
    rng = np.random.default_rng(4)
    data = pd.DataFrame({"x": rng.normal(size=3000), "g": rng.choice(["a", "b"], 3000)})
    data["y"] = (data["g"] == "b") + np.exp(0.25 * data["x"]) * rng.logistic(size=3000)
    m = ordreg.fit("y ~ g", data, scale="x")

    def tables():
        effects = m.marginal_effects(at={"x": x}, which="mean")
        both = pd.concat([effects, m.average_predictions(at={"x": x}, which="cumprob")])
        return both[["estimate", "std_error"]]

    quick = tables()
    monkeypatch.setattr(CumulativeModel, "can_interpolate", False)
    in_full = tables()
    assert not quick.equals(in_full)
    np.testing.assert_allclose(quick, in_full, rtol=1e-8, atol=1e-11)


def test_a_start_from_a_subsample_keeps_many_thresholds_banded(monkeypatch):
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": rng.normal(size=200_000)})
    data["y"] = pd.qcut(data["x"] + rng.logistic(size=len(data)), 300, labels=False)
    monkeypatch.setattr(Information, "toarray", lambda _: pytest.fail("The matrix is dense."))
    assert ordreg.fit("y ~ x", data).slopes.item() == pytest.approx(1, abs=0.02)
