"""Invariances of a fit, and the paths that only large data take."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import LINKS, finite_differences

import ordreg
from ordreg.numerics import threads
from ordreg.regression.solving import solve

FORMULA = "y ~ x + g"
seeds = st.integers(0, 10_000)
variants = st.sampled_from(
    [{}, {"thresholds": "symmetric"}, {"nonparallel": "g"}, {"scale": "g"}, {"offset": "shift"}]
)
options = st.builds(lambda link, more: {"link": link, **more}, st.sampled_from(LINKS), variants)


def simulated(seed, n=300, levels=4):
    rng = np.random.default_rng(seed)
    x, g = rng.normal(size=n), rng.choice(["a", "b"], n)
    y = pd.qcut(x + (g == "b") + 2 * rng.logistic(size=n), levels, labels=False)
    extra = {"n": rng.integers(4, size=n), "w": rng.uniform(0.2, 3, n), "shift": rng.random(n)}
    return pd.DataFrame(
        {
            "y": y,
            "x": x,
            "g": g,
            "id": rng.integers(40, size=n),
            "h": rng.integers(3, size=n),
            **extra,
        }
    )


def assert_same_fit(a, b):
    assert_allclose([a.params, a.bse], [b.params, b.bse], rtol=1e-6, atol=1e-8)
    assert_allclose([a.llf, a.llnull, a.nobs, a.bic], [b.llf, b.llnull, b.nobs, b.bic])


@given(seeds, options)
def test_row_order(seed, options):
    data = simulated(seed)
    shuffled = data.sample(frac=1, random_state=seed)
    assert_same_fit(*(ordreg.fit(FORMULA, d, cluster="id", **options) for d in (data, shuffled)))


@given(
    seeds,
    options,
    st.sampled_from(
        [{}, {"robust": True}, {"cluster": "id"}, {"sampling_weights": "w", "strata": "h"}]
    ),
)
def test_frequency_weights_are_repeats(seed, options, design):
    data = simulated(seed)
    weighted = ordreg.fit(FORMULA, data, freq_weights="n", **options, **design)
    assert_same_fit(
        weighted, ordreg.fit(FORMULA, data.loc[data.index.repeat(data.n)], **options, **design)
    )


@pytest.mark.parametrize("term", ["scale(x)", "poly(x, 2)", "bs(center(x), df=6)"])
def test_transforms_learn_from_repeats(term):
    data = simulated(0)
    weighted = ordreg.fit(f"y ~ {term}", data, freq_weights="n")
    assert_same_fit(weighted, ordreg.fit(f"y ~ {term}", data.loc[data.index.repeat(data.n)]))


@given(seeds, options, st.sampled_from([1e-9, 7.0, 1e12]))
def test_units_of_sampling_weights(seed, options, factor):
    data = simulated(seed)
    scaled = data.assign(w=data.w * factor)
    assert_same_fit(
        *(ordreg.fit(FORMULA, d, sampling_weights="w", **options) for d in (data, scaled))
    )


@given(seeds, st.sampled_from(LINKS))
def test_reversed_levels(seed, link):
    mirror = {"cloglog": "loglog", "loglog": "cloglog"}.get(link, link)
    up = ordreg.fit(FORMULA, simulated(seed), link=link)
    down = ordreg.fit(FORMULA, simulated(seed), link=mirror, levels=[3, 2, 1, 0])
    assert_allclose(down.slopes, -up.slopes, atol=1e-9)
    assert_allclose(down.thresholds, -up.thresholds.iloc[::-1], atol=1e-9)


@pytest.mark.parametrize("link", LINKS)
def test_sandwich_from_numerical_scores(link):
    data = simulated(1)
    m = ordreg.fit(
        FORMULA, data, link=link, scale="g", sampling_weights="w", cluster="id", strata="h"
    )
    family, rows = m._estimate.family, m._estimate.sample.rows

    def scores(params):
        return finite_differences(
            lambda p: data.w * np.log(family.probabilities(p, rows)[range(300), data.y]),
            params,
            1e-4,
        )

    bread = np.linalg.inv(finite_differences(lambda p: scores(p).sum(axis=0), m.params, 1e-4))
    totals = pd.DataFrame(scores(m.params)).groupby([data.h, data.id]).sum()
    meat = sum(len(part) * part.cov().to_numpy() for _, part in totals.groupby("h"))
    assert_allclose(m.cov_params(), bread @ meat @ bread, rtol=1e-4, atol=1e-7)


@pytest.mark.parametrize(
    "design",
    [
        {},
        {"scale": "x"},
        {"robust": True, "freq_weights": "n"},
        {"cluster": "id", "strata": "h", "sampling_weights": "w"},
    ],
)
def test_banded_covariance_equals_the_dense_one(design, monkeypatch):
    data = simulated(2, n=1500, levels=120)
    banded = ordreg.fit(FORMULA, data, **design)
    monkeypatch.setattr(solve, "_MANY_CUTPOINTS", 1000)
    dense = ordreg.fit(FORMULA, data, **design)
    assert type(banded._estimate.covariance) is not type(dense._estimate.covariance)
    assert_same_fit(banded, dense)
    assert_allclose(banded.cov_params(), dense.cov_params(), atol=1e-12)
    assert_allclose(banded.increments, dense.increments, rtol=1e-7)
    assert_allclose(*(m.wald_test("x = 1, 3|4 = -6").statistic for m in (banded, dense)))


def test_continuous_response_recovers_the_transformation():
    rng = np.random.default_rng(0)
    x = rng.normal(size=5000)
    m = ordreg.fit("y ~ x", {"x": x, "y": np.exp(0.7 * x + rng.normal(size=5000))}, link="probit")
    assert abs(m.params["x"] - 0.7) < 3 * m.bse["x"]
    assert_allclose(m.thresholds.iloc[500:-500], np.log(m.levels[500:-501]), atol=0.1)
    assert len(str(m).splitlines()) < 30


@pytest.mark.parametrize("link", LINKS)
def test_continuous_response_converges_under_every_link(link):
    data = simulated(0, n=5000).assign(y=lambda d: d.x + np.random.default_rng(1).normal(size=5000))
    m = ordreg.fit("y ~ x", data, link=link)
    assert m.tvalues["x"] > 20 and (np.diff(m.thresholds) > 0).all()


def test_many_blocks_equal_counts_and_ignore_threads(monkeypatch):
    data = simulated(3, n=1000).assign(n=lambda d: 50 * d.n + 1).sort_values("y")
    long = data.loc[data.index.repeat(data.n)]
    fits = []
    for count in (1, 3):
        monkeypatch.setattr(threads, "thread_count", lambda count=count: count)
        fits.append(ordreg.fit("y ~ x + g + C(id)", long, robust=True))
    assert fits[0].tidy().equals(fits[1].tidy())
    assert_same_fit(fits[0], ordreg.fit("y ~ x + g + C(id)", data, freq_weights="n", robust=True))
    assert_same_fit(ordreg.fit(FORMULA, long), ordreg.fit(FORMULA, data, freq_weights="n"))


def test_rare_column_in_long_data():
    data = simulated(4, n=80_000).assign(rare=0)
    data.loc[data.groupby("y").head(1).index, "rare"] = 1
    assert np.abs(ordreg.fit("y ~ x + rare", data).tvalues["rare"]) < 2
    with pytest.raises(ordreg.SeparationError, match="'rare'"):
        ordreg.fit("y ~ x + rare", data.assign(rare=data.rare * (data.y == 0)))
