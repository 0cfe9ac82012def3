"""Effects, the score test and metrics of fits to Dask frames, held to those in memory."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_dask import DATA, changed, dd, in_this_thread, split  # noqa: F401

import ordreg
from ordreg import DataError, OrdregError
from ordreg.data.distributed import ordering

# The first partitions have no complete row, and `region` is missing in rows that are fitted.
GAPS = changed("x", [0, 7, 400], np.nan, changed("g", [2, 500], " "))
GAPS = GAPS.assign(team=GAPS["region"].mask(GAPS.index % 9 == 0), b=GAPS["k"] % 2)
EDGES = [0, 0, 1, 250, 600]

KINDS = {
    "cumulative": {"link": "probit", "freq_weights": "k"},
    "scale and offset": {"scale": "g", "offset": "w", "robust": True},
    "non-parallel": {"nonparallel": "g", "cluster": "site"},
    "adjacent": {"family": "adjacent", "sampling_weights": "w", "freq_weights": "f"},
    "continuation": {"family": "continuation", "sampling_weights": "w", "strata": "region"},
    "stereotype": {"family": "stereotype", "sampling_weights": "w"},
    "survey": {"sampling_weights": "w", "cluster": "site", "strata": "region", "subpop": "b"},
    "multinomial": {"sampling_weights": "w", "cluster": "site"},
}


def both(formula, call=ordreg.fit, **options):
    return [call(formula, data, **options) for data in (split(GAPS, EDGES), GAPS)]


def assert_same_table(fits, call):
    pd.testing.assert_frame_equal(*(pd.DataFrame(call(m)) for m in fits), rtol=1e-6, atol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_every_family_and_design(kind):
    call = ordreg.multinomial if kind == "multinomial" else ordreg.fit
    fits = both("y ~ x + g", call, **KINDS[kind])
    assert_same_table(fits, lambda m: m.marginal_effects())
    assert_same_table(fits, lambda m: m.average_predictions(at={"x": [0, 1]}, by="team"))
    assert_same_table(fits, lambda m: m.metrics())
    if kind not in ("stereotype", "multinomial"):
        ours, theirs = (m.score_test() for m in fits)
        assert_allclose([ours.statistic, ours.pvalue], [theirs.statistic, theirs.pvalue], 1e-6)
        assert_same_table([ours, theirs], lambda test: test.table)


def test_every_way_to_ask_for_effects():
    fits = both("y ~ center(x) * g + np.log(u) + C(f) + b", sampling_weights="w")
    for call in (
        lambda m: m.marginal_effects(at="mean", which="mean"),
        lambda m: m.marginal_effects({"u": "sd", "g": "pairwise"}, at={"x": "mean"}),
        lambda m: m.average_predictions(at={".": "mean"}, by=["k", "g"], which="linpred"),
        lambda m: m.odds_ratios(terms="x", by="g", differences="reference"),
        lambda m: m.win_probability("b"),
    ):
        assert_same_table(fits, call)


@pytest.mark.parametrize("formula", ["y ~ I(x > u - 5) + I(abs(w - 2) < 0.5)", "y ~ g + C(f)"])
def test_rows_are_put_in_order_a_range_at_a_time(formula, monkeypatch):
    """Quartiles and Somers' D need the order; the second model's predictions are mostly tied."""
    monkeypatch.setattr(ordering, "_AT_ONCE", 50)
    fits = both(formula, freq_weights="f")
    assert_same_table(fits, lambda m: m.marginal_effects(which="mean"))
    assert_same_table(fits, lambda m: m.metrics())


def test_somers_d_of_untied_predictions_in_many_ranges(monkeypatch):
    monkeypatch.setattr(ordering, "_AT_ONCE", 50)
    assert_same_table(both("y ~ x + u", sampling_weights="w"), lambda m: m.metrics())


def test_pooled_effects():
    frames = [DATA.assign(x=DATA["x"] + shift * DATA["k"]) for shift in (0, 0.1)]
    fits = [
        ordreg.pool(ordreg.fit("y ~ x + u", f(d)) for d in frames) for f in (split, pd.DataFrame)
    ]
    assert_same_table(fits, lambda m: m.marginal_effects("x", at={"u": "mean"}))


def test_assigning_to_the_frame_after_the_fit_changes_nothing():
    frame = dd.from_pandas(DATA, npartitions=2)
    fit = ordreg.fit("y ~ x", frame)
    before = fit.average_predictions(by="g")
    frame["x"] = 10 * frame["x"]
    pd.testing.assert_frame_equal(fit.average_predictions(by="g"), before)


def test_without_the_frame_or_with_a_changed_one(tmp_path):
    frames = [DATA]
    fit = ordreg.fit("y ~ x", dd.from_map(lambda _: frames[0], [0], meta=DATA.iloc[:0]))
    with pytest.raises(DataError, match="no column 'nowhere'"):
        fit.average_predictions(by="nowhere")
    fit.save(tmp_path / "fit.json")
    for copy in (pickle.loads(pickle.dumps(fit)), ordreg.load(tmp_path / "fit.json")):
        for call in (copy.marginal_effects, copy.score_test, copy.metrics):
            with pytest.raises(OrdregError, match=r"pickled fit does not|saved fit holds none"):
                call()
    frames[0] = DATA.iloc[1:]
    with pytest.raises(DataError, match="other rows"):
        fit.marginal_effects()
