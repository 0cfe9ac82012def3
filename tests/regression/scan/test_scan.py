"""`ordreg.scan`, held to one-by-one fits, statsmodels, exact tails and a simulation."""

import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from support import LINKS, finite_differences

import ordreg
from ordreg import DataError, OrdregError
from ordreg.core.multiplicity import ADJUSTMENTS
from ordreg.regression.scan import candidates
from ordreg.regression.scan.saddlepoint import RowScores, two_sided_log_p

N = 500
FORMULA = "y ~ x + s"
NUMBERS = ["estimate", "std_error", "statistic", "p_value", "p_adjusted", "n_missing"]


def simulate():
    rng = np.random.default_rng(0)
    g = rng.binomial(2, rng.uniform(0.2, 0.5, 30), (N, 30)).astype(np.int8)
    x, s = rng.normal(size=N) + 0.5 * g[:, 1], rng.choice(["f", "m"], N)
    y = np.digitize(0.7 * x + 0.8 * g[:, 0] + rng.logistic(size=N), [0, 1, 2.5])
    return pd.DataFrame({"y": y, "x": x, "s": s, "f": rng.integers(0, 4, N), "o": x**2 / 9}), g


DATA, G = simulate()


def assert_same(ours, theirs, **options):
    assert_allclose(ours[NUMBERS], theirs[NUMBERS], **({"rtol": 1e-6, "atol": 1e-9} | options))
    assert list(ours["test"]) == list(theirs["test"])
    assert list(ours["flag"]) == list(theirs["flag"])


@pytest.mark.parametrize("link", LINKS)
def test_refits_equal_one_by_one_fits(link):
    options = {"link": link, "offset": "o", "freq_weights": "f"}
    table = ordreg.scan(FORMULA, DATA, G[:, :3], refit=1, **options)
    assert (table["test"] == "likelihood ratio").all() and table["refitted"].all()
    for j, row in table.iterrows():
        full = ordreg.fit(FORMULA + " + g", DATA.assign(g=G[:, j]), **options)
        wald = ["estimate", "std_error", "conf_low", "conf_high"]
        assert_allclose(row[wald].astype(float), full.tidy().loc["g", wald], rtol=1e-6)
        assert_allclose(row["p_value"], ordreg.compare(table.null, full)["p_value"].iloc[1], 1e-6)


@pytest.mark.parametrize("link", LINKS)
def test_score_and_information_match_finite_differences(link):
    table = ordreg.scan("y ~ x", DATA, G[:, 1], link=link, refit=0)
    cdf, columns = table.null._estimate.family.link.cdf, np.column_stack([G[:, 1], DATA["x"]])

    def log_p(params):
        below = cdf(params[2:] - (columns @ params[:2])[:, None])
        return np.log(np.diff(below, prepend=0, append=1))

    at = np.append(0, table.null.params)
    scores = finite_differences(log_p, at)
    information = np.einsum("nk,nka,nkb->ab", np.exp(log_p(at)), scores, scores)
    variance = np.linalg.inv(information)[0, 0]
    step = variance * scores[np.arange(N), DATA["y"], 0].sum()
    assert_allclose(
        table.loc[0, ["estimate", "std_error"]].astype(float), [step, variance**0.5], 1e-5
    )


def test_two_levels_give_statsmodels_score_test():
    import statsmodels.api as sm

    data = DATA.assign(y=1 * (DATA["y"] > 1))
    table = ordreg.scan("y ~ x", data, G).query("test == 'score'")
    null = sm.GLM(data["y"], sm.add_constant(data["x"]), sm.families.Binomial()).fit()
    theirs = [null.score_test(exog_extra=G[:, [j]].astype(float))[1].item() for j in table.index]
    assert len(table) > 20
    assert_allclose(table["p_value"], theirs, rtol=1e-6)


@pytest.mark.parametrize("method", ADJUSTMENTS)
def test_adjusted_p_values(method):
    from statsmodels.stats.multitest import multipletests

    table = ordreg.scan(FORMULA, DATA, np.column_stack([G, np.ones(N)]), adjust=method)
    assert_allclose(
        table["p_adjusted"][:-1], multipletests(table["p_value"][:-1], method=method)[1]
    )
    assert np.isnan(table["p_adjusted"].iloc[-1])


def coins(n, share):
    return RowScores(
        np.tile([[-share], [1 - share]], n), np.tile([[1 - share], [share]], n), np.ones(n)
    )


@pytest.mark.parametrize(
    ("carriers", "cases"), [(2, 1), (2, 2), (5, 2), (5, 5), (20, 4), (100, 11)]
)
def test_saddlepoint_against_the_binomial_tail(carriers, cases):
    g = np.full((1, 1000), 1e-5)
    g[0, :carriers] = 1
    z = (cases - 0.02 * carriers) / np.sqrt(carriers * 0.02 * 0.98)
    p = np.exp(two_sided_log_p(coins(1000, 0.02), g, np.array([z])))
    assert 0.95 < p[0] / stats.binom.sf(cases - 1, carriers, 0.02) < 1.25


@pytest.mark.parametrize("z", [2.1, 4.0, 6.0])
def test_saddlepoint_against_numerical_inversion(z):
    g = np.random.default_rng(0).gamma(2, size=1000) - 1
    g /= np.sqrt(g @ g * 0.05 * 0.95)
    u = np.arange(0.025, 12, 0.05)
    terms = 0.95 * np.exp(-0.05j * np.outer(u, g)) + 0.05 * np.exp(0.95j * np.outer(u, g))
    exact = 1 - 2 / np.pi * 0.05 * (terms.prod(axis=1).real * np.sin(u * z) / u).sum()
    p = np.exp(two_sided_log_p(coins(1000, 0.05), g[None], np.array([z])))
    assert p[0] == pytest.approx(exact, rel=0.03)


def test_size_for_rare_variants_and_uneven_levels():
    rng, n, count, p = np.random.default_rng(1), 1000, 10_000, []
    g = (rng.random((count, n), np.float32) < rng.uniform(0.003, 0.03, (count, 1))).T
    for _ in range(5):
        x = rng.normal(size=n)
        data = {"x": x, "y": np.digitize(0.5 * x + rng.logistic(size=n), [3.5, 4, 4.6])}
        p.extend(ordreg.scan("y ~ x", data, g)["p_value"])
    for level, least in ((1e-2, 150), (1e-3, 10), (1e-4, 0)):
        assert (
            least
            <= np.count_nonzero(np.array(p) < level)
            <= stats.poisson.isf(0.01, len(p) * level)
        )


def test_few_carriers_keep_the_saddlepoint_p_value_when_refitted():
    g = np.zeros(N)
    g[np.flatnonzero((DATA["y"] == 3) & (DATA["x"] < 0))[:7]] = g[
        np.flatnonzero(DATA["y"] == 2)[0]
    ] = 1
    row = ordreg.scan(FORMULA, DATA, g).loc[0]
    assert row["refitted"] and row["test"] == "saddlepoint"
    assert row["estimate"] == pytest.approx(
        ordreg.fit(FORMULA + " + g", DATA.assign(g=g)).params["g"]
    )


def memory_mapped(g, folder):
    np.save(folder / "g.npy", g)
    return np.load(folder / "g.npy", mmap_mode="r")


FORMS = {
    "fortran": lambda g, _: np.asfortranarray(g),
    "float32": lambda g, _: g.astype(np.float32),
    "far from zero": lambda g, _: g + 1e9,
    "memmap": memory_mapped,
    "sparse": lambda g, _: sparse.csr_array(g),
    "pandas": lambda g, _: pd.DataFrame(g),
    "shuffled pandas": lambda g, _: pd.DataFrame(g).sample(frac=1, random_state=0),
    "nullable": lambda g, _: pd.DataFrame(g).convert_dtypes(),
    "polars": lambda g, _: pytest.importorskip("polars").DataFrame(g, orient="row"),
    "dict": lambda g, _: {str(j): column for j, column in enumerate(g.T)},
    "dask": lambda g, _: pytest.importorskip("dask.array").from_array(g, (170, 13)),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_stays_aligned_when_rows_are_dropped(form, tmp_path, monkeypatch):
    kept = DATA["f"] > 0
    expected = ordreg.scan(FORMULA, DATA[kept], G[kept])
    monkeypatch.setattr(candidates, "_BLOCK_BYTES", 1)
    data = DATA.assign(x=DATA["x"].where(kept))
    assert_same(ordreg.scan(FORMULA, data, FORMS[form](G, tmp_path)), expected)


def test_names():
    data = DATA.assign(a=G[:, 0], b=G[:, 1] > 0)
    table = ordreg.scan(FORMULA, data, ["b", "a"])
    assert_same(table, ordreg.scan(FORMULA, DATA, np.column_stack([G[:, 1] > 0, G[:, 0]])))
    assert list(table.index) == ["b", "a"]
    assert list(ordreg.scan(FORMULA, DATA, G[:, :2], names=["p", "q"]).index) == ["p", "q"]


def test_missing_values_take_the_mean_of_the_fitted_rows():
    gaps = np.random.default_rng(2).random(G.shape) < 0.1
    data, holed = DATA.assign(y=DATA["y"].mask(DATA.index < 50)), np.where(gaps, np.nan, G)
    expected = ordreg.scan(FORMULA, data, np.where(gaps, np.nanmean(holed[50:], axis=0), G))
    expected["n_missing"] = gaps[50:].sum(axis=0)
    coded = np.where(gaps, -9, G).astype(np.int8)
    assert_same(ordreg.scan(FORMULA, data, holed), expected)
    assert_same(ordreg.scan(FORMULA, data, np.ma.array(G, mask=gaps)), expected)
    assert_same(ordreg.scan(FORMULA, data, np.asfortranarray(coded), missing=-9), expected)
    with pytest.raises(DataError, match="missing=-9"):
        ordreg.scan(FORMULA, data, coded)


def test_weights_are_repeats_and_reversed_levels_change_the_sign():
    g = np.where(np.random.default_rng(3).random(G.shape) < 0.05, np.nan, G)
    g[20:, 5:] *= np.arange(20, N)[:, None] % 25 == 0
    rows = np.arange(N).repeat(DATA["f"])
    table = ordreg.scan(FORMULA, DATA, g, freq_weights="f")
    assert "saddlepoint" in set(table["test"])
    assert_same(table, ordreg.scan(FORMULA, DATA.iloc[rows], g[rows]))
    mirrored = ordreg.scan(FORMULA, DATA, g, freq_weights="f", levels=[3, 2, 1, 0])
    mirrored[["estimate", "statistic"]] *= -1
    assert_same(table, mirrored)


@pytest.mark.parametrize("dtype", [float, np.int8])
def test_flags_do_not_stop_the_scan(dtype):
    y, male = DATA["y"].to_numpy(), (DATA["s"] == "m").to_numpy()
    one = np.arange(N) == np.flatnonzero(y == 0)[0]
    columns = [np.full(N, 2), np.full(N, -9), male, y == 3, one, y + 5 * male, G[:, 0]]
    table = ordreg.scan(FORMULA, DATA, np.array(columns, dtype=dtype).T, missing=-9)
    assert list(table["flag"]) == ["constant"] * 2 + ["collinear"] + ["separated"] * 3 + [""]
    assert table["estimate"][:-1].isna().all() and table["p_value"][:3].isna().all()
    assert table["p_value"][3] < 1e-20 and table["p_value"][4] > 1e-3
    assert table["n_missing"][1] == N


def test_memory_is_bounded_by_the_block(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    g = np.tile(G[:, 2:], 2000)
    tracemalloc.start()
    ordreg.scan(FORMULA, DATA, g, refit=0)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < g.nbytes


def test_summary_and_plot():
    from matplotlib import pyplot

    table = pickle.loads(pickle.dumps(ordreg.scan(FORMULA, DATA, G, names=["<b>", *range(29)])))
    assert "&lt;b&gt;" in table.summary().as_html()
    assert "1 likelihood ratio" in str(table.summary(top=0))
    assert table.inflation == pytest.approx(
        np.median(stats.chi2.isf(table["p_value"], 1)) / stats.chi2.median(1)
    )
    points = table.iloc[:20].qqplot().collections[-1].get_offsets()
    assert_allclose(points[:, 1], -np.log10(np.sort(table["p_value"].iloc[:20])))
    pyplot.close()


@pytest.mark.parametrize(
    ("g", "words"),
    [
        (G.T, "Transpose"),
        (G[1:], "499 rows"),
        (G[:, :0], "no candidates"),
        (G.astype(str), "must hold numbers"),
        (G.tolist(), "a list must hold names"),
        (None, "must be a frame"),
        (["z"], "no column 'z'"),
        (["s"], "must hold numbers"),
        (np.where(G == 2, np.inf, G), "infinite"),
        (pd.DataFrame(G, index=np.arange(N) + 1), "lack the rows 0"),
        (pd.DataFrame(G, index=[0] * N), "has repeats"),
    ],
)
def test_bad_candidates(g, words):
    with pytest.raises(DataError, match=words):
        ordreg.scan(FORMULA, DATA, g)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"cluster": "s"}, "at least 50 clusters"),
        ({"sampling_weights": "f"}, "unweighted rows"),
        ({"id": "s"}, "matches people to a PLINK file"),
        ({"scale": "s"}, "plain cumulative model"),
        ({"weights": "f"}, "freq_weights"),
        ({"adjust": "bh"}, "fdr_bh"),
        ({"refit": 2}, "from 0"),
        ({"missing": "NA"}, "takes the number"),
        ({"names": ["a"]}, "one name for each"),
        ({"formula": "y ~ x + (1 | s)"}, "no random intercept"),
        ({"formula": "x ~ s"}, "at most 200 levels"),
    ],
)
def test_refusals(options, words):
    with pytest.raises(OrdregError, match=words):
        ordreg.scan(**({"formula": FORMULA, "data": DATA, "candidates": G} | options))
