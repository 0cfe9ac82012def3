"""Scans of relatives and of PLINK files, held to fits with clusters, exact tails and simulation."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from bed_reader import to_bed
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import ordreg
from ordreg import DataError, OrdregError
from ordreg.regression.scan import clusters
from ordreg.regression.scan.clusters import _WEIGHTS, ClusteredScores
from ordreg.regression.scan.saddlepoint import two_sided_log_p

NUMBERS = ["estimate", "std_error", "statistic", "p_value", "n_missing"]


def twins(n_pairs, frequencies, cuts, seed=0):
    """Identical twins, whose liabilities correlate by 0.7."""
    rng = np.random.default_rng(seed)
    g = rng.binomial(2, frequencies, (n_pairs, len(frequencies))).astype(np.int8).repeat(2, axis=0)
    x, family = rng.normal(size=2 * n_pairs), np.arange(n_pairs).repeat(2)
    noise = 0.7**0.5 * rng.normal(size=n_pairs)[family] + 0.3**0.5 * rng.normal(size=len(x))
    y = 1 + np.digitize(0.4 * x + noise, cuts)
    return pd.DataFrame({"y": y, "x": x, "family": family, "person": 100 + np.arange(len(x))}), g


DATA, G = twins(300, np.linspace(0.1, 0.5, 40), [-0.5, 0.3, 1])


@pytest.mark.parametrize("link", ["logit", "cloglog"])
def test_refits_equal_fits_with_clusters(link):
    table = ordreg.scan("y ~ x", DATA, G[:, -3:], cluster="family", refit=1, link=link)
    for j in range(3):
        m = ordreg.fit("y ~ g + x", DATA.assign(g=G[:, j - 3]), cluster="family", link=link)
        assert_allclose(table.iloc[j, :2].astype(float), [m.params["g"], m.bse["g"]], rtol=1e-6)


def test_the_variance_of_a_common_variant_is_the_sandwich(monkeypatch):
    monkeypatch.setattr(clusters, "_PRIOR_CLUSTERS", 0)
    data = DATA.assign(y=DATA["y"] > 2)
    table = ordreg.scan("y ~ x", data, G + data[["x"]].to_numpy(), cluster="family", refit=0)
    p = table.null.predict().to_numpy()[:, 1]
    r, w, x = data["y"].to_numpy() - p, p * (1 - p), np.column_stack([p**0, data["x"]])
    a = G - x @ np.linalg.solve((x.T * w) @ x, (x.T * w) @ G)
    terms = a * r[:, None]
    variance = w @ a**2 + 2 * (terms[::2] * terms[1::2]).sum(axis=0)
    assert_allclose(table["estimate"] / table["std_error"], r @ a / np.sqrt(variance), rtol=1e-6)


def test_clusters_of_one_are_independent_rows():
    plain = ordreg.scan("y ~ x", DATA, G, refit=0)
    alone = ordreg.scan("y ~ x", DATA, G, cluster="person", refit=0)
    assert_allclose(alone[NUMBERS], plain[NUMBERS], rtol=1e-4)


def test_row_order_and_the_counted_allele_do_not_matter():
    table = ordreg.scan("y ~ x", DATA, G, cluster="family")
    order = np.random.default_rng(1).permutation(len(DATA))
    other = ordreg.scan("y ~ x", DATA.iloc[order], 2.0 - G[order], cluster="family")
    assert_allclose(-other["statistic"], table["statistic"], rtol=1e-6)


@pytest.mark.parametrize(("pairs", "cases"), [(3, 3), (6, 5), (6, 8)])
def test_tails_against_enumeration(pairs, cases):
    n, share = 2000, 0.05
    coins = np.tile([[-share], [1 - share]], n), np.tile([[1 - share], [share]], n), np.ones(n)
    scores = ClusteredScores(*coins, np.arange(n) // 2, np.zeros(n), 0.6)
    given = scores.conditional[:, 1, 0]
    assert _WEIGHTS @ given == pytest.approx(share, rel=1e-6)
    of_pair = stats.binom.pmf(np.arange(3)[:, None], 2, given) @ _WEIGHTS
    both_affected = stats.multivariate_normal(cov=[[1, 0.6], [0.6, 1]]).cdf(
        stats.norm.ppf([share] * 2)
    )
    assert of_pair[2] == pytest.approx(both_affected, rel=0.01)
    outcomes = np.array(list(itertools.product(range(3), repeat=pairs)))
    chances, totals = of_pair[outcomes].prod(axis=1), outcomes.sum(axis=1) - 2 * pairs * share
    g = np.where(np.arange(n) < 2 * pairs, 1.0, 1e-6)[None]
    excess = cases - 2 * pairs * share
    p = np.exp(two_sided_log_p(scores, g, np.array([excess / np.sqrt(chances @ totals**2)])))
    assert 0.9 < p[0] / chances[totals > excess - 0.5].sum() < 1.3


def test_the_series_has_the_cumulants_of_an_enumerated_family():
    shares, g = np.array([0.1, 0.3, 0.6]), np.array([1.0, -0.5, 2.0])
    coins = np.array([-shares, 1 - shares]), np.array([1 - shares, shares]), np.ones(3)
    scores = ClusteredScores(*coins, np.zeros(3, dtype=int), np.zeros(3), 0.6)
    outcomes = np.array(list(itertools.product(range(2), repeat=3)))
    chances = _WEIGHTS @ scores.conditional[:, outcomes, np.arange(3)].prod(axis=2)
    second, third, fourth = (chances @ ((outcomes - shares) @ g) ** k for k in (2, 3, 4))
    assert_allclose(scores._series(g[None]).ravel(), [third, fourth - 3 * second**2], rtol=1e-4)


def test_size_among_relatives_and_the_warning_without_clusters():
    frequencies = np.geomspace(0.005, 0.4, 12_000)
    data, g = twins(400, frequencies, [1.2, 1.7, 2.2])
    table = ordreg.scan("y ~ x", data, g, cluster="family", refit=0)
    for level, least in ((1e-2, 70), (1e-3, 3), (1e-4, 0)):
        count = (table["p_value"] < level).sum()
        assert least <= count <= stats.poisson.isf(0.01, len(table) * level)
    assert table[frequencies > 0.05].inflation == pytest.approx(1, abs=0.08)
    assert "in 400 clusters" in str(table.summary())
    assert "inflation is high" not in str(table[frequencies > 0.05].summary())
    text = " ".join(str(ordreg.scan("y ~ x", data, g[:, -2000:], refit=0).summary()).split())
    assert "inflation is high" in text
    assert "pass cluster=" in text


def test_a_contrast_within_alike_pairs_keeps_a_variance():
    family = DATA["family"].to_numpy()
    data = DATA.assign(y=DATA["y"].to_numpy()[2 * family])
    g = np.random.default_rng(0).normal(size=(300, 200))[family] * np.resize([1, -1], (600, 1))
    table = ordreg.scan("y ~ 1", data, g, cluster="family")
    assert_allclose(table["p_value"], 1)


def test_clusters_refuse_counts():
    with pytest.raises(OrdregError, match="Repeat each row"):
        ordreg.scan("y ~ x", DATA.assign(n=2), G, cluster="family", freq_weights="n")


def write_bed(folder, g, **properties):
    count = g.shape[1]
    about = {
        "iid": DATA["person"].astype(str),
        "fid": DATA["family"].astype(str),
        "sid": [f"rs{j}" for j in range(count)],
        "chromosome": np.resize(["10", "2", "X", "1"], count),
        "bp_position": 1000 * np.arange(1, count + 1),
        "allele_1": ["A"] * count,
        "allele_2": ["G"] * count,
    }
    to_bed(folder / "study.bed", g, about | properties)
    return folder / "study.bed"


@pytest.mark.parametrize("cluster", [None, "family"])
def test_a_plink_file_is_matched_by_id(tmp_path, cluster):
    g = np.where(np.random.default_rng(2).random(G.shape) < 0.02, np.nan, G)
    path = write_bed(tmp_path, g)
    data = DATA.iloc[20:].sample(frac=1, random_state=0)
    strangers = DATA.head(5).assign(person=range(5))
    given = pd.concat([strangers, data])
    table = ordreg.scan("y ~ x", given, str(path), id="person", cluster=cluster)
    expected = ordreg.scan("y ~ x", data, g[data.index], cluster=cluster)
    assert_allclose(table[NUMBERS], expected[NUMBERS], rtol=1e-6)
    assert_allclose(table["frequency"], np.nanmean(g[20:], axis=0) / 2)
    assert table.loc["rs2", ["chromosome", "position", "allele"]].tolist() == ["X", 3000, "A"]
    assert "genotypes: 5" in str(table.summary())


def test_ids_as_people_hold_them(tmp_path):
    expected = ordreg.scan("y ~ x", DATA, G)["statistic"].to_numpy()
    path = write_bed(tmp_path, G, iid=DATA["person"].map("{:06}".format))
    for ids in (DATA["person"].astype(float), DATA["person"].map("{:06}".format)):
        table = ordreg.scan("y ~ x", DATA.assign(person=ids), str(path)[:-4], id="person")
        assert_allclose(table["statistic"], expected)
    data = DATA.assign(twin=DATA["person"] % 2)
    write_bed(tmp_path, G, iid=data["twin"].astype(str))
    with pytest.raises(DataError, match="family's id first"):
        ordreg.scan("y ~ x", data, path, id="twin")
    assert_allclose(ordreg.scan("y ~ x", data, path, id=["family", "twin"])["statistic"], expected)


@pytest.mark.parametrize("codes", [[-9], [0], [-9, 0]])
def test_phenotype_codes_are_caught_and_the_remedy_runs(tmp_path, codes):
    path, y = write_bed(tmp_path, G), np.where(DATA["y"] > 2, 2, 1)
    y[:30] = np.resize(codes, 30)
    with pytest.raises(DataError, match="PLINK uses") as error:
        ordreg.scan("y ~ x", DATA.assign(y=y), path, id="person")
    assert f"missing={{'y': {codes}}}" in str(error.value)
    table = ordreg.scan("y ~ x", DATA.assign(y=y), path, id="person", missing={"y": codes})
    assert (table.null.nobs, table.null.levels) == (len(DATA) - 30, [1, 2])


def test_bad_plink_input(tmp_path):
    path = write_bed(tmp_path, G)
    for data, options, words in [
        (DATA, {}, "Pass id="),
        (DATA, {"id": DATA["person"]}, "Pass id= the name"),
        (DATA.assign(person=-DATA["person"]), {"id": "person"}, "No id in 'person'"),
        (pd.concat([DATA, DATA]), {"id": "person"}, "several rows"),
    ]:
        with pytest.raises(DataError, match=words):
            ordreg.scan("y ~ x", data, path, **options)
    path.write_bytes(path.read_bytes()[:-7])
    with pytest.raises(DataError, match="Cannot read"):
        ordreg.scan("y ~ x", DATA, path, id="person")
    path.with_suffix(".bim").unlink()
    with pytest.raises(DataError, match=r"study\.bim"):
        ordreg.scan("y ~ x", DATA, path, id="person")


def test_manhattan_orders_chromosomes_and_names_peaks(tmp_path):
    g = G.copy()
    g[:, 1] = np.where(np.arange(len(g)) % 3, g[:, 1], DATA["y"] // 2)
    names = ["rs0", "$a^$", *(f"rs{j}" for j in range(2, 40))]
    table = ordreg.scan("y ~ x", DATA, write_bed(tmp_path, g, sid=names), id="person")
    ax = table.manhattan()
    ax.figure.canvas.draw()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["1", "2", "10", "X"]
    assert ax.texts[0].get_text() == r"\$a^\$"
    heights = ax.collections[0].get_offsets()[:, 1]
    assert_allclose(heights, -np.log10(table["p_value"]), rtol=1e-8)
    assert ordreg.scan("y ~ x", DATA, G).manhattan().get_xlabel() == "Candidate"
    pyplot.close("all")


def test_manhattan_of_a_selection_and_of_chromosomes_as_people_write_them(tmp_path):
    path = write_bed(tmp_path, G, sid=["."] * 40, chromosome=np.resize(["chr10", "chr2"], 40))
    table = ordreg.scan("y ~ x", DATA, str(path.with_suffix(".bim")), id="person")
    assert table.index[1] == "chr2:2000"
    for plotted in (table, table.assign(chromosome=np.resize([10.0, 2.0], 40))):
        assert [label.get_text() for label in plotted.manhattan().get_xticklabels()] == ["2", "10"]
    ax = table[table["chromosome"] == "chr2"].manhattan()
    assert ax.get_xlabel() == "Position on chromosome 2"
    assert_allclose(ax.collections[0].get_offsets()[:, 0], np.arange(2000, 40_001, 2000))
    assert ax.lines[0].get_ydata()[0] == pytest.approx(-np.log10(0.05 / 40))
    for column in ("chromosome", "position"):
        with pytest.raises(DataError, match="'chr10:1000' lack a chromosome"):
            table.assign(**{column: table[column].iloc[1:]}).manhattan()
    pyplot.close("all")


def test_a_factor_is_scanned_by_id_until_it_is_pickled(tmp_path):
    noise = np.random.default_rng(0).normal(size=(3, len(DATA)))
    data = DATA.assign(**{f"i{j}": np.digitize(DATA["y"] + noise[j], [2, 3]) for j in range(3)})
    model, path = ordreg.sem("f =~ i0 + i1 + i2", data[::-1]), write_bed(tmp_path, G)
    assert_allclose(model.scan(path, id="person")[NUMBERS], model.scan(G[::-1])[NUMBERS], rtol=1e-6)
    with pytest.raises(DataError, match="keeps no column of ids"):
        pickle.loads(pickle.dumps(model)).scan(path, id="person")
