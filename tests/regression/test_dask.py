"""Fits to Dask frames, held to the same fits in memory."""

import pickle
import subprocess
import sys
import warnings
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import LINKS

import ordreg
from ordreg import DataError, OrdregError, OrdregWarning, SeparationError
from ordreg.data.distributed import tallies
from ordreg.numerics.sketch import Sketch
from ordreg.regression.distributed import census, sample, start
from ordreg.regression.distributed import fit as partitioned
from ordreg.regression.distributed.fit import PartitionedBlocks
from ordreg.regression.solving import solve
from ordreg.regression.solving.blocks import MemoryBlocks

dask = pytest.importorskip("dask")
dd = pytest.importorskip("dask.dataframe")

EDGES = [0, 0, 1, 40, 40, 330, 600]  # two empty partitions, and one of a single row


@pytest.fixture(autouse=True)
def in_this_thread():
    with dask.config.set({"scheduler": "synchronous", "dataframe.convert-string": False}):
        yield


def simulate(n=600, seed=0):
    """Sorted by the response, so that most partitions lack most levels."""
    rng = np.random.default_rng(seed)
    x, u, g = rng.normal(size=n), rng.uniform(1, 9, n), rng.choice(["c", "a", "b"], n)
    latent = x + 0.1 * u + 0.5 * (g == "b") + rng.logistic(size=n)
    frame = pd.DataFrame({"y": np.digitize(latent, [-1, 0, 1, 2]), "x": x, "u": u, "g": g})
    frame = frame.assign(
        k=rng.integers(0, 4, n),
        f=rng.integers(1, 4, n),
        w=rng.uniform(0.5, 3, n),
        site=rng.integers(0, 40, n),
        region=rng.choice(["north", "south", "west"], n),
    )
    return frame.sort_values(["y", "g"], ignore_index=True)


DATA = simulate()


def joined(parts):
    pieces = [dask.delayed(part) for part in parts]
    return dd.from_delayed(pieces, meta=parts[0].iloc[:0], verify_meta=False)


def split(frame, edges=EDGES):
    return joined([frame.iloc[a:b] for a, b in pairwise(edges)])


def assert_same(ours, theirs):
    assert list(ours.params.index) == list(theirs.params.index)
    assert_allclose(ours.params, theirs.params, rtol=1e-8, atol=1e-8)
    assert_allclose(ours.bse, theirs.bse, rtol=1e-8, atol=1e-8)
    assert_allclose([ours.llf, ours.llnull], [theirs.llf, theirs.llnull], rtol=1e-10)
    assert str(ours) == str(theirs)


def outcome(formula, data, **options):
    """The fit or the error, and the warnings."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", OrdregWarning)
        try:
            result = ordreg.fit(formula, data, **options)
        except OrdregError as error:
            result = error
    return result, [str(w.message) for w in caught if w.category is OrdregWarning]


def check(formula, frame=DATA, lazy=None, **options):
    ours, our_warnings = outcome(formula, split(frame) if lazy is None else lazy, **options)
    theirs, their_warnings = outcome(formula, frame, **options)
    assert our_warnings == their_warnings
    assert type(ours) is type(theirs), (ours, theirs)
    if isinstance(theirs, OrdregError):
        firth = "Fit with method='firth', which stays finite. Or merge"  # not for Dask frames
        assert str(ours) == str(theirs).replace(firth, "Merge")
    else:
        assert_same(ours, theirs)
    return ours


def fits(*args, **options):
    fit = check(*args, **options)
    assert not isinstance(fit, OrdregError), fit
    return fit


@pytest.mark.parametrize("link", LINKS)
def test_every_link(link):
    fits("y ~ x + g", link=link)


@pytest.mark.parametrize(
    "options",
    [
        {"freq_weights": "k"},
        {"robust": True, "freq_weights": "f"},
        {"sampling_weights": "w", "freq_weights": "f"},
        {"sampling_weights": "w", "strata": "region"},
        {"cluster": "site", "freq_weights": "k"},
        {"cluster": "site", "strata": "region", "sampling_weights": "w"},
        {"offset": "u", "robust": True},
        {"thresholds": "equidistant"},
        {"thresholds": "symmetric", "offset": "w", "scale": "g"},
        {"nonparallel": "g", "scale": "u", "cluster": "region"},
        {"levels": [4, 3, (2, 1), 0]},
    ],
    ids=" ".join,
)
def test_options(options):
    fits("y ~ x + g", **options)


@pytest.mark.parametrize(
    "formula",
    [
        "y ~ 1",
        "y ~ x * g + C(k, Sum) + np.log(u)",
        "y ~ center(x) + scale(u) + I(center(standardize(w)) ** 2)",
        "y ~ poly(u, 3) + poly(k, 3) + scale(x, center=False)",
        "y ~ bs(u, knots=[3, 6]) + cc(x, knots=[-1, 0, 1])",
        "y ~ C(site) + pd.cut(u, [0, 4, 10]) + I(g == 'a')",
        "I(y > 1) ~ x",
    ],
)
def test_formulas(formula):
    fit = fits(formula)
    assert_allclose(fit.predict(DATA), outcome(formula, DATA)[0].predict(), atol=1e-8)


@pytest.mark.parametrize(
    "term",
    ["bs(u, df=5)", "cr(u, df=4)", "I(x - x.mean())", "I(x > x.median())", "I(u.rank())", "lag(x)"],
)
def test_what_needs_all_rows_is_refused_by_name(term):
    with pytest.raises(DataError) as error:
        ordreg.fit(f"y ~ {term}", split(DATA))
    assert term in str(error.value)


def test_dependence_on_other_rows_is_seen_where_each_partition_is_constant():
    lazy = joined([part for _, part in DATA.groupby("k")])
    with pytest.raises(DataError, match="depends on the other rows"):
        ordreg.fit("y ~ I(k - k.mean())", lazy)
    for response in ("pd.qcut(x, 3)", "I(center(x) > 0)"):
        with pytest.raises(DataError, match="depends on the other rows"):
            ordreg.fit(f"{response} ~ u", lazy)


def changed(name, rows, value, frame=DATA):
    column = frame[name].astype(object if isinstance(value, str) else frame[name].dtype).copy()
    column = column.mask(frame.index.isin(rows), value)
    return frame.assign(**{name: column})


def worded(*labels):
    return DATA.assign(y=np.array(labels, dtype=object)[DATA["y"]])


MESSY = {
    "missing": changed("x", range(45), np.nan, changed("g", [2, 500], " ")),
    "scale": worded("SD", "D", "N", "A", "SA"),
    "spellings": worded("low", "Low", "LOW", "medium", "high"),
    "level lost": changed("x", np.flatnonzero(DATA["y"] == 4), np.nan),
    "numbers as text": DATA.assign(x=DATA["x"].astype(str), y=DATA["y"].astype(str)),
    "numbers as objects": DATA.astype({"x": object, "y": object}),
    "nullable": changed("x", [7], np.nan).convert_dtypes(),
    "unused category": DATA.astype({"g": pd.CategoricalDtype(["z", "c", "b", "a"])}),
    "padded": changed("g", [0, 599], " a "),
    "collinear": DATA.assign(x=1.0 * (DATA["g"] == "b")),
    "far from zero": DATA.assign(x=DATA["x"] * 1e-9),
    "repeated index": DATA.set_axis([0] * len(DATA)),
}
BAD = {
    "unknown order": worded("p", "q", "r", "s", "t"),
    "stray": changed("y", [3, 100, 599], "Don't know", worded("SD", "D", "N", "A", "SA")),
    "lost none": changed(
        "y", [3, 100], None, worded("mild", "mild", "moderate", "severe", "severe")
    ),
    "one level": DATA.assign(y=2),
    "nothing left": DATA.assign(x=np.nan),
    "case twins": changed("g", [0], "A"),
    "missing mark": changed("g", [0, 599], "n/a"),
    "spoilt": changed("x", [50, 599], "12,5", DATA.astype({"x": str})),
    "identifier": DATA.assign(g=[f"id{i}" for i in range(len(DATA))]),
    "separated": changed("g", [598, 599], "d"),
}


@pytest.mark.parametrize("case", MESSY)
def test_messy_input_is_read_as_in_memory(case):
    fits("y ~ x + g", MESSY[case])


@pytest.mark.parametrize("case", BAD)
def test_bad_input_gets_the_same_error_with_counts_over_all_partitions(case):
    error = check("y ~ x + g", BAD[case])
    assert isinstance(error, SeparationError if case == "separated" else DataError)


def test_faults_of_the_design_get_the_same_error():
    assert "only one row" in str(check("y ~ x", changed("region", [9], "east"), strata="region"))
    assert "only in case" in str(check("y ~ x", changed("region", [0], "West"), cluster="region"))
    assert "Did you mean" in str(check("y ~ sight"))
    assert "no rows" in str(check("y ~ x", DATA.iloc[:0]))


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [("x", np.inf, "infinite"), ("w", -1.0, "negative"), ("x", ".", "holds the text '.'")],
)
def test_faults_in_one_partition(name, value, words):
    with pytest.raises(DataError, match=words):
        ordreg.fit("y ~ x", split(changed(name, [50], value)), sampling_weights="w")


def test_categories_that_each_partition_found_for_itself():
    frame = DATA.sort_values("g", ascending=False)
    fits("y ~ x + g", frame.astype({"g": "category"}), split(frame).astype({"g": "category"}))
    orders = (["a", "b", "c"], ["c", "b", "a"])
    parts = [DATA.astype({"g": pd.CategoricalDtype(order, ordered=True)}) for order in orders]
    with pytest.raises(DataError, match="order the categories of 'g' differently"):
        ordreg.fit("g ~ x", joined(parts))


def test_crossing_curves_are_counted():
    frame = DATA.assign(x=DATA["x"] * np.where(DATA["y"] == 2, 0.2, 1))
    assert "curves cross" in str(fits("y ~ x", frame, nonparallel=True))


def test_many_levels_with_robust_errors():
    fits("v ~ x", DATA.assign(v=(DATA["u"] + DATA["x"]).round(1) * 10 + DATA["k"] / 4), robust=True)


def test_start_from_a_sample_saves_passes(monkeypatch):
    frame = simulate(20_000)
    lazy = split(frame, [0, 3, 9000, 20_000])
    cold = ordreg.fit("y ~ x + g", lazy, freq_weights="f")
    monkeypatch.setattr(PartitionedBlocks, "least_subsample", 2000)
    warm = fits("y ~ x + g", frame, lazy, freq_weights="f")
    assert warm._estimate.iterations < cold._estimate.iterations


@pytest.mark.parametrize("order", ["random", "by level", "with a rare column"])
def test_a_few_partitions_stand_for_all_only_where_they_can(order, monkeypatch):
    frame = simulate(16_000)
    if order != "by level":
        frame = frame.sample(frac=1, random_state=0, ignore_index=True)
    if order == "with a rare column":  # which the few partitions miss
        frame["u"] *= frame.index >= 15_900
    reads = []

    def read(first):
        reads.append(first)
        return frame.iloc[first : first + 1000]

    for module in (partitioned, sample):
        monkeypatch.setattr(module, "FEW_PARTITIONS", 3)
    monkeypatch.setattr(PartitionedBlocks, "least_subsample", 2000)
    monkeypatch.setattr(partitioned, "_ALIKE", 0.1)
    lazy = dd.from_map(read, range(0, 16_000, 1000), meta=frame.iloc[:0])
    fit = fits("y ~ x + u", frame, lazy)
    if order == "random":  # the whole passes are the census, the start and Newton's steps
        assert len(reads) == 16 * (2 + fit._estimate.iterations) + 2 * 3


def test_a_pass_in_stages_ends_nearer_than_one_with_a_single_step(monkeypatch):
    estimate = ordreg.fit("y ~ x + u", simulate(2**19).sample(frac=1, random_state=0))._estimate
    likelihood = estimate.likelihood()
    blocks = likelihood.blocks.blocks
    rough = SimpleNamespace(point=estimate.solution.point * 1.02)
    monkeypatch.setattr(start, "subsample_fit", lambda _: (likelihood, rough))

    def error(*edges):
        stages = [MemoryBlocks(blocks[a:b], 0) for a, b in pairwise(edges)]
        return np.abs(start.start_by_stages(likelihood, stages) - estimate.solution.point).max()

    assert error(0, 1, 2, 4, 8, len(blocks)) < error(0, len(blocks)) / 2 < 1e-3


def test_very_long_data_stop_sooner_with_six_digits(monkeypatch):
    frame = simulate(40_000).sample(frac=1, random_state=0)
    exact = ordreg.fit("y ~ x + g", frame)
    monkeypatch.setattr(solve, "_VERY_LONG_DATA", 40_000)
    monkeypatch.setattr(PartitionedBlocks, "least_subsample", 4000)
    fit = ordreg.fit("y ~ x + g", split(frame, range(0, 40_001, 10_000)))
    assert_allclose(fit.params, exact.params, rtol=1e-8)
    assert_allclose(fit.bse, exact.bse, rtol=5e-6)


def test_limits(monkeypatch):
    monkeypatch.setattr(tallies, "MAX_LABELS", 100)
    monkeypatch.setattr(tallies, "_KEPT_NUMBERS", 30)
    monkeypatch.setattr(census, "MAX_CLUSTERS", 30)
    text = MESSY["numbers as text"]
    fits("y ~ x", text)
    for formula, frame in (("x ~ u", DATA), ("x ~ u", text), ("y ~ C(x)", text)):
        with pytest.raises(DataError, match="over 100 distinct values"):
            ordreg.fit(formula, split(frame))
    with pytest.raises(DataError, match="at most 30 clusters"):
        ordreg.fit("y ~ x", split(DATA), cluster="site")


def test_refusals():
    lazy = split(DATA)
    with pytest.raises(OrdregError, match="random intercept"):
        ordreg.fit("y ~ x + (1 | site)", lazy)
    with pytest.raises(OrdregError, match="firth"):
        ordreg.fit("y ~ x", lazy, method="firth")
    with pytest.raises(DataError, match="Dask DataFrame"):
        ordreg.fit("y ~ x", lazy["x"])
    with pytest.raises(DataError, match="needs the rows in memory"):
        ordreg.correlations(lazy)
    with pytest.raises(DataError, match="to_dask_array"):
        ordreg.scan("y ~ x", DATA, lazy)
    with pytest.raises(DataError, match="covariates in memory"):
        ordreg.scan("y ~ x", lazy, ["u"])
    fit = pickle.loads(pickle.dumps(ordreg.fit("y ~ x", lazy)))
    assert fit.anova()["test"].str.startswith("Wald").all()
    with pytest.raises(OrdregError, match="does not collect"):
        fit.predict()


@pytest.mark.parametrize(
    ("case", "which"),
    [("missing", "prob"), ("missing", "class"), ("scale", "median"), ("scale", "linpred")],
)
def test_predictions(case, which):
    frame = MESSY[case]
    fit = ordreg.fit("y ~ center(x) + g", frame, offset="w")
    lazy, eager = fit.predict(split(frame), which), fit.predict(frame, which)
    pd.testing.assert_frame_equal(pd.DataFrame(lazy.compute()), pd.DataFrame(eager))


def test_predict_is_lazy_and_checks_names_at_once():
    fit, reads = ordreg.fit("y ~ x + g", DATA), []
    lazy = dd.from_map(lambda i: reads.append(i) or DATA, [0, 1], meta=DATA.iloc[:0])
    predictions = fit.predict(lazy)
    assert not reads
    assert predictions.compute().shape == (2 * len(DATA), 5)
    with pytest.raises(DataError, match="no column 'g'"):
        fit.predict(lazy[["x"]])
    with pytest.raises(DataError, match="the fit did not have"):
        fit.predict(split(changed("g", [9], "new"))).compute()
    assert ordreg.fit("y ~ 1", DATA).predict(lazy).compute().shape == (2 * len(DATA), 5)


def test_sketches_keep_low_moments_far_from_zero():
    values = np.random.default_rng(0).gamma(2, size=500)
    sketch = sum(
        (Sketch.of(1e6 + v, 4) for v in np.split(values[1:], [2, 90])),
        Sketch.of(1e6 + values[:1], 4),
    )
    nodes = sketch.nodes + (sketch.origin - 1e6)
    assert len(nodes) == 4
    for power in range(8):
        assert sketch.weights @ nodes**power == pytest.approx((values**power).sum(), rel=1e-8)


def test_dask_is_not_imported_for_other_data():
    code = (
        "import sys, ordreg; d = ordreg.datasets.load('wine'); "
        "ordreg.fit('rating ~ temp', d).predict(d); sys.exit('dask' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_transforms_learn_from_frequency_weights():
    frames = (dd.from_pandas(DATA, npartitions=4), DATA)
    ours, expected = (ordreg.fit("y ~ scale(x) + poly(u, 2)", d, freq_weights="f") for d in frames)
    assert_allclose(ours.params, expected.params, rtol=1e-8)


@pytest.mark.parametrize(
    "options", [{}, {"offset": "x"}, {"thresholds": "equidistant"}, {"sampling_weights": "w"}]
)
def test_metrics_on_new_rows_have_the_same_null_model(options):
    lazy = ordreg.fit("y ~ u + g", dd.from_pandas(DATA, npartitions=2), **options)
    expected = ordreg.fit("y ~ u + g", DATA, **options).metrics()
    assert_allclose(lazy.metrics(DATA), expected, rtol=1e-6)


@pytest.mark.parametrize("options", [{}, {"sampling_weights": "w", "cluster": "site"}])
def test_the_multinomial_family(options):
    ours, theirs = (
        ordreg.multinomial("g ~ x + u", data, **options) for data in (split(DATA), DATA)
    )
    pd.testing.assert_frame_equal(ours.tidy(), theirs.tidy(), rtol=1e-7)
    assert (ours.llf, ours.llnull) == pytest.approx((theirs.llf, theirs.llnull), rel=1e-10)
