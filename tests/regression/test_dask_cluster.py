"""Fits on a real cluster: two worker processes on loopback, reading Parquet files."""

from itertools import pairwise

import numpy as np
import pytest
from test_dask import EDGES, assert_same, changed, simulate

import ordreg
from ordreg.data.distributed.partitions import cluster_memory
from ordreg.regression.distributed.fit import PartitionedBlocks

dd = pytest.importorskip("dask.dataframe")
distributed = pytest.importorskip("distributed")

DATA = changed("x", [3, 400], np.nan, simulate())


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "1GB"}
    with (
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
            **options,
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


@pytest.fixture(scope="module")
def lazy(client, tmp_path_factory):
    folder = tmp_path_factory.mktemp("parquet")
    for number, (a, b) in enumerate(pairwise(EDGES)):
        DATA.iloc[a:b].to_parquet(folder / f"part.{number}.parquet", index=False)
    return dd.read_parquet(folder)


def test_fit_and_predict(lazy):
    assert cluster_memory() == 2e9
    formula, options = "y ~ center(x) + g + twice(u)", {"sampling_weights": "w", "cluster": "site"}

    def twice(values):
        return 2 * values

    fit, eager = ordreg.fit(formula, lazy, **options), ordreg.fit(formula, DATA, **options)
    assert_same(fit, eager)
    np.testing.assert_allclose(fit.predict(lazy).compute(), eager.predict(DATA), atol=1e-8)
    for call in (lambda m: m.marginal_effects(by="region")["std_error"], lambda m: m.metrics()):
        np.testing.assert_allclose(call(fit), call(eager), rtol=1e-6)
    assert fit.score_test().statistic == pytest.approx(eager.score_test().statistic)


def test_separation(lazy):
    with pytest.raises(ordreg.SeparationError, match="top"):
        ordreg.fit("y ~ x + top", lazy.assign(top=(lazy["y"] == 4) & (lazy["u"] > 8)))


def test_a_worker_is_lost_midway(client, lazy, monkeypatch):
    total, passes = PartitionedBlocks.total, []

    def losing(self, function):
        passes.append(function)
        if len(passes) == 3:
            held = client.has_what()
            victim = max(held, key=lambda worker: len(held[worker]))
            assert held[victim]
            client.restart_workers([victim])
        return total(self, function)

    monkeypatch.setattr(PartitionedBlocks, "total", losing)
    assert_same(ordreg.fit("y ~ x + g", lazy), ordreg.fit("y ~ x + g", DATA))
    assert len(passes) > 3


def test_scan_of_a_dask_array(client):
    import dask.array as da

    g = np.random.default_rng(0).binomial(2, 0.3, (len(DATA), 40)).astype(np.int8)
    lazy, eager = (ordreg.scan("y ~ x", DATA, c) for c in (da.from_array(g, (250, 15)), g))
    np.testing.assert_allclose(lazy["p_value"], eager["p_value"], rtol=1e-10)
