"""Checks of proportional odds where a design leaves little to estimate a covariance from."""

import numpy as np

import ordreg


def test_diagnose_tests_each_term_where_clusters_are_too_few_for_all():
    rng = np.random.default_rng(0)
    x, rows = rng.normal(size=(6, 4000)), np.arange(4000)
    cuts = np.array([-1.5, 0, 1.5]) + np.outer(x[0] > 0, [-0.9, 0, 0.9])
    data = {f"x{j}": column for j, column in enumerate(x)} | {
        "x0": x[0] > 0,
        "y": (rng.logistic(size=(4000, 1)) > cuts).sum(axis=1),
        "stratum": rows % 10,
        "psu": rows // 2000,
    }
    m = ordreg.fit("y ~ x0 + x1 + x2 + x3 + x4 + x5", data, strata="stratum", cluster="psu")
    assert np.isnan(m.brant().pvalue)
    assert any("nonparallel='x0'" in finding.call for finding in m.diagnose().findings)


def test_a_robust_brant_test_keeps_its_size_with_a_rare_level():
    """The plain sandwich rejects about half of these true models."""
    rng, rejected = np.random.default_rng(0), 0
    for _ in range(40):
        data = dict(zip("abc", rng.normal(size=(3, 300)), strict=True))
        data["y"] = rng.permutation(np.repeat([0, 1, 2], [150, 147, 3]))
        rejected += ordreg.fit("y ~ a + b + c", data, robust=True).brant().pvalue < 0.05
    assert rejected <= 4


def test_robust_tests_of_each_term_keep_their_size_with_a_rare_level():
    """The plain sandwich rejects about a third of these true hypotheses."""
    rng, by_term, selected = np.random.default_rng(0), [], []
    for _ in range(30):
        data = dict(zip("ab", rng.normal(size=(2, 300)), strict=True))
        data["y"] = rng.permutation(np.repeat([0, 1, 2], [150, 147, 3]))
        m = ordreg.fit("y ~ a + b", data, robust=True)
        by_term += list(m.nonparallel_tests()["p_value"] < 0.05)
        selected += list(m.select_nonparallel().selection["slopes"] == "non-parallel")
    assert sum(by_term) <= 6
    assert sum(selected) <= 6
