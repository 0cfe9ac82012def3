import runpy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special
from support import LINKS, ROOT, reference

import ordreg
from ordreg.regression.checks.prediction import rivals
from ordreg.regression.checks.prediction.cross_validation import held_out

HOUSING = "Sat ~ Infl + Type + Cont"
WARM = "warm ~ male + age"
OTHERS = ["adjacent", "continuation", "stereotype"]


def simulated(n):
    rng = np.random.default_rng(5)
    return ordreg.datasets.simulate_warm(n, seed=3).assign(
        g=rng.integers(0, 30, n), w=rng.uniform(0.5, 2, n), f=rng.integers(1, 4, n)
    )


def test_rows_match_r():
    m = ordreg.fit(HOUSING, ordreg.datasets.load("housing"), freq_weights="Freq")
    r, result = reference("multinomial")["comparison"], m.compare_multinomial()
    table = result.table
    assert list(table.index) == ["null", "linear", "ordinal", *OTHERS, "nonparallel", "multinomial"]
    assert table["n_params"].tolist() == [2, 8, 8, 8, 8, 9, 14, 14]
    assert_allclose(table["llf"].drop(OTHERS), r["llf"], atol=1e-6)
    assert_allclose(table.loc["ordinal", ["aic", "bic"]].tolist(), [m.aic, m.bic])
    for name in ("mean_difference", "max_difference"):
        assert table.loc["multinomial", name] == pytest.approx(r[name], abs=1e-6)
    assert result.test.statistic == pytest.approx(2 * (r["llf"][4] - r["llf"][2]), abs=1e-5)
    assert result.test.df == 6 and "not nested" in str(result.test)
    # Folds of single observations cost about a unit of log-likelihood a parameter.
    optimism = table["log_loss"] * m.nobs + table["llf"]
    assert (optimism > 0).all() and 5 < optimism["multinomial"] < 30


def by_hand(name, train, test, weights):
    """Probabilities of the test rows, from the public fits."""
    if name == "linear":
        x, new = (
            np.column_stack([np.ones(len(d)), d["male"] == "Men", d["age"]]) for d in (train, test)
        )
        y, w = train["warm"].map({"SD": 1, "D": 2, "A": 3, "SA": 4}), train[weights]
        b = np.linalg.solve(x.T * w.to_numpy() @ x, x.T @ (w * y))
        sd = np.sqrt(np.average((y - x @ b) ** 2, weights=w))
        return np.diff(special.ndtr(([-np.inf, 1.5, 2.5, 3.5, np.inf] - (new @ b)[:, None]) / sd))
    fit = ordreg.multinomial if name == "multinomial" else ordreg.fit
    options = {"nonparallel": True} if name == "nonparallel" else {}
    options |= {"family": name} if name in OTHERS else {}
    m = fit("warm ~ 1" if name == "null" else WARM, train, sampling_weights=weights, **options)
    return m.predict(test).to_numpy()


@pytest.mark.parametrize(
    ("n", "options"),
    [
        (400, {"sampling_weights": "w", "cluster": "g"}),
        (400, {"freq_weights": "f"}),
        (30_000, {}),  # where one Newton step stands for a refit
    ],
)
def test_cross_validation_equals_refitting_by_hand(n, options):
    data = simulated(n)
    m = ordreg.fit(WARM, data, **options)
    counts = data["f"] if "freq_weights" in options else pd.Series(1, data.index)
    sampling = data["w"] if "sampling_weights" in options else 1
    folds, table = list(held_out(m._estimate.sample, 3, 7)), m.compare_multinomial(3, 7).table
    assert_allclose(sum(folds), counts)
    if "cluster" in options:
        assert all((pd.Series(held).groupby(data["g"]).nunique() == 1).all() for held in folds)
    seen = pd.get_dummies(data["warm"])[m.levels].to_numpy()
    for name in table.index:
        total = np.zeros(3)
        for held in folds:
            p = by_hand(name, data.assign(kept=(counts - held) * sampling), data, "kept")
            rps = ((p - seen).cumsum(axis=1) ** 2).sum(axis=1) / 3
            scores = np.array([-np.log(p[seen]), rps, p.argmax(axis=1) == seen.argmax(axis=1)])
            total += scores @ np.asarray(held * sampling) / (counts * sampling).sum()
        assert_allclose(table.loc[name, ["log_loss", "rps"]].tolist(), total[:2], atol=1e-5)
        assert table.loc[name, "accuracy"] == pytest.approx(total[2], abs=1e-3)


@pytest.mark.parametrize("link", LINKS)
def test_rows_equal_the_public_fits(link):
    data = simulated(500).assign(o=lambda d: d["w"] / 4)
    m = ordreg.fit(WARM, data, link=link, offset="o", scale="ed", thresholds="equidistant")
    free = ordreg.fit(WARM + " + ed", data, link=link, offset="o", nonparallel=True)
    nominal = ordreg.multinomial(WARM + " + ed + o", data)
    llf = m.compare_multinomial(2).table["llf"].drop("linear")
    others = [
        ordreg.fit(WARM + " + ed", data, family="adjacent", offset="o").llf,
        ordreg.fit(WARM + " + ed", data, family="continuation", link=link, offset="o").llf,
        ordreg.fit(WARM + " + ed + o", data, family="stereotype").llf,
    ]
    assert_allclose(llf, [m.llnull, m.llf, *others, free.llf, nominal.llf], atol=1e-6)


@pytest.mark.parametrize("family", OTHERS)
def test_a_fit_of_another_family_meets_the_rest(family):
    data = simulated(500)
    m, cumulative = ordreg.fit(WARM, data, family=family), ordreg.fit(WARM, data)
    result, usual = m.compare_multinomial(2), cumulative.compare_multinomial(2).table
    table = result.table.rename({"ordinal": family, "cumulative": "ordinal"})
    columns, shared = ["n_params", "llf", "log_loss", "rps"], usual.index.drop("nonparallel")
    assert_allclose(table.loc[shared, columns], usual.loc[shared, columns], atol=1e-5)
    nested = family != "continuation"
    assert ("likelihood-ratio" in result.test.note) == nested == ("nonparallel" not in table.index)


def test_the_stereotype_is_cross_validated_where_the_outer_levels_are_alike():
    rng = np.random.default_rng(2)
    x = rng.normal(size=(3000, 2))
    y = (np.outer(x[:, 0], [0, 1, 0]) + rng.gumbel(size=(3000, 3))).argmax(axis=1)
    table = (
        ordreg.fit("y ~ a + b", {"a": x[:, 0], "b": x[:, 1], "y": y}).compare_multinomial().table
    )
    assert table.loc["stereotype", "note"] == ""
    assert table.loc["stereotype", "gain"] == pytest.approx(table["gain"].max(), abs=1e-3)


def test_separated_rivals_give_their_limit_and_say_so():
    result = ordreg.fit(
        "rating ~ temp + contact", ordreg.datasets.load("wine")
    ).compare_multinomial()
    row = result.table.loc["multinomial"]
    assert row["llf"] == pytest.approx(
        reference("multinomial")["wine"]["multinomial_llf"], abs=1e-5
    )
    assert "separated" in row["note"] and "separated" in result.as_html()
    assert np.isfinite(result.table["log_loss"]).all()


def test_a_fold_learns_nothing_from_its_own_rows():
    # A cluster's own coefficient cannot be estimated without it, and must not be carried over.
    data = simulated(600).assign(g=lambda d: d["g"] % 6)
    data["y"] = np.digitize(data["g"] % 2 * 2 + np.random.default_rng(1).logistic(size=600), [0, 2])
    m = ordreg.fit("y ~ C(g)", data, cluster="g")
    result = m.compare_multinomial()
    assert result.folds == 6
    assert (result.table["log_loss"].drop("null") > m.metrics()["log_loss"] + 0.08).all()
    assert np.isnan(result.test.pvalue) and "score_test()" in result.test.note
    assert result.table["aic"].isna().all() and "no AIC" in result.table.loc["null", "note"]


def test_a_level_with_one_row_stays_in_training():
    data = simulated(200).assign(y=lambda d: d["warm"].map({"SD": 1, "D": 2, "A": 3, "SA": 4}))
    data.loc[data["age"].sub(45).abs().idxmin(), "y"] = 5
    result = ordreg.fit("y ~ age", data).compare_multinomial()
    assert np.isfinite(result.table["log_loss"]).all()
    assert "1 observation stayed" in str(result)


def test_a_freer_model_wins_where_the_effect_is_on_spread():
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, 2000)
    y = np.digitize(rng.logistic(size=2000) * (1 + 2 * x), [-1, 0, 1])
    result = ordreg.fit("y ~ x", {"x": x, "y": y}).compare_multinomial()
    row = result.table.loc["multinomial"]
    assert row["gain"] > 4 * row["gain_se"] and "more than two" in " ".join(str(result).split())
    # With one binary term the multinomial is saturated, and the deviance test is exact.
    assert row["llf"] == pytest.approx(result.table.loc["nonparallel", "llf"])


def test_seeds_two_levels_and_refusals():
    data = simulated(200)
    m = ordreg.fit("I(ed > 12) ~ age", data)
    first = m.compare_multinomial()
    assert np.isnan(first.test.pvalue) and first.table.equals(m.compare_multinomial().table)
    assert not first.table.equals(m.compare_multinomial(seed=1).table)
    for options in ({"folds": 1}, {"folds": 2.5}, {"seed": "a"}):
        with pytest.raises(ordreg.OrdregError, match="whole number"):
            m.compare_multinomial(**options)
    with pytest.raises(ordreg.OrdregError, match=r"There is no .* here: it"):
        ordreg.multinomial(WARM, data).compare_multinomial()


def test_size_and_coverage_quickly():
    script = runpy.run_path(ROOT / "validation" / "multinomial.py")
    assert 0.01 < script["deviance_size"]("weak", 150) < 0.11
    assert 0.92 < script["coverage"]("clusters", 150) < 0.98


def test_steps_on_a_rare_group_alone_reach_the_same_fits(monkeypatch):
    data = simulated(600)
    data["rare"] = (data.index < 60) & data["warm"].isin(["D", "A"])
    m = ordreg.fit("warm ~ age + rare", data, sampling_weights="w")
    plain = m.compare_multinomial(folds=2).table
    assert "separated" in plain.loc["multinomial", "note"]
    monkeypatch.setattr(rivals, "_LONG_DATA", 0)
    quick = m.compare_multinomial(folds=2).table
    assert quick["note"].equals(plain["note"])
    assert_allclose(quick[["llf", "log_loss", "rps"]], plain[["llf", "log_loss", "rps"]], rtol=1e-6)
