"""Tests, comparisons and reports of a fit."""

import dataclasses
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from statsmodels.iolib.summary2 import summary_col

import ordreg
from ordreg import DataError, OrdregError

DATA = ordreg.datasets.simulate_warm(600, seed=2).assign(g=np.resize(list("abc"), 600))
FIT = ordreg.fit("warm ~ male + age + ed + g", DATA)


def wald(m, matrix, values=0):
    gap = matrix @ m.params.to_numpy() - values
    return gap @ np.linalg.solve(matrix @ m.cov_params().to_numpy() @ matrix.T, gap)


@pytest.mark.parametrize(
    ("hypothesis", "rows", "values"),
    [
        ("age = ed", [[0, 1, -1, 0, 0, 0, 0, 0]], 0),
        ("g", np.eye(8)[3:5], 0),
        ("g[T.b] = `g[T.c]` = 0", np.eye(8)[3:5], 0),
        (["age = 0", "ed", "age + ed = 0"], np.eye(8)[1:3], 0),
        (
            "male[T.Women] / 2 = -10 * age + 1e-1, SD|D = -1",
            [[0.5, 10, 0, 0, 0, 0, 0, 0], np.eye(8)[5]],
            [0.1, -1],
        ),
    ],
)
def test_wald_test(hypothesis, rows, values):
    test = FIT.wald_test(hypothesis)
    assert (test.statistic, test.df) == (
        pytest.approx(wald(FIT, np.array(rows), values)),
        len(rows),
    )
    assert "Null hypothesis" in str(test)


@pytest.mark.parametrize(
    ("hypothesis", "message"),
    [
        ("agee = 0", "parameters are"),
        ("age * ed = 0", "linear"),
        ("age = 0, age = 1", "contradict"),
        ("1 = 1", "restricts nothing"),
        (3, "text"),
    ],
)
def test_bad_hypotheses(hypothesis, message):
    with pytest.raises(OrdregError, match=message):
        FIT.wald_test(hypothesis)


def test_too_few_clusters_give_no_test():
    test = ordreg.fit("warm ~ age + ed + prst", DATA, cluster="g").wald_test("age, ed, prst")
    assert np.isnan(test.pvalue) and "too few clusters" in str(test)


def test_joint_tests_hold_their_size_with_few_clusters():
    """Chi-square would reject about three in ten of these true hypotheses."""
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(300):
        data = {
            "y": rng.integers(3, size=600),
            "g": rng.integers(9, size=600),
            "id": np.arange(600) % 24,
        }
        m = ordreg.fit("y ~ C(g)", data, cluster="id")
        pvalues.append(m.wald_test("C(g)").pvalue)
    assert 0.02 < np.mean(np.less(pvalues, 0.05)) < 0.09
    nested = ordreg.compare(ordreg.fit("y ~ 1", data, cluster="id"), m)
    assert_allclose([m.anova()["p_value"].iloc[0], nested["p_value"].iloc[1]], pvalues[-1])


def test_anova_respects_marginality():
    full, additive, age = (ordreg.fit(f"warm ~ {t}", DATA) for t in ("g * age", "g + age", "age"))
    table = full.anova()
    assert list(table["df"]) == [2, 1, 2]
    assert_allclose(
        table["statistic"].iloc[[0, 2]],
        [2 * (additive.llf - age.llf), 2 * (full.llf - additive.llf)],
    )
    recoded = ordreg.fit("warm ~ C(g, Sum) * center(age)", DATA, cluster="prst").anova()
    assert_allclose(
        recoded["statistic"],
        ordreg.fit("warm ~ g * age", DATA, cluster="prst").anova()["statistic"],
    )
    assert set(recoded["test"]) == {"Wald (clusters)"}


@pytest.mark.parametrize(
    ("small", "big", "hypothesis"),
    [
        (("age", {}), ("age + g", {}), "g"),
        (("I(age + ed)", {}), ("age + ed", {}), "age = ed"),
        (("age", {}), ("age", {"scale": "ed"}), "scale: ed"),
        (("yr89", {}), ("yr89", {"nonparallel": True}), "yr89 @ SD|D = yr89 @ D|A = yr89 @ A|SA"),
        (("age", {"thresholds": "equidistant"}), ("age", {}), "SD|D + A|SA = 2 * D|A"),
    ],
)
def test_compare_nested(small, big, hypothesis):
    plain = [ordreg.fit(f"warm ~ {terms}", DATA, **options) for terms, options in (small, big)]
    assert ordreg.compare(*plain)["statistic"].iloc[1] == pytest.approx(
        2 * (plain[1].llf - plain[0].llf)
    )
    weighted = [
        ordreg.fit(f"warm ~ {t}", DATA, sampling_weights="prst", **o) for t, o in (small, big)
    ]
    row, test = ordreg.compare(*weighted[::-1]).iloc[1], weighted[1].wald_test(hypothesis)
    assert (row["statistic"], row["df"]) == (pytest.approx(test.statistic), test.df)
    assert row["test"] == "Wald (sampling weights)" and np.isnan(row["aic"])


@pytest.mark.parametrize(
    ("terms", "options"), [("prst", {}), ("age", {"link": "probit"}), ("age", {"offset": "yr89"})]
)
def test_compare_does_not_test_what_is_not_nested(terms, options):
    row = ordreg.compare(FIT, ordreg.fit(f"warm ~ {terms}", DATA, **options)).iloc[1]
    assert np.isnan(row["p_value"]) and row["test"] == "none: not nested" and row["aic"] > 0


@pytest.mark.parametrize(
    ("data", "options"),
    [
        (DATA.iloc[1:], {}),
        (DATA, {"levels": ["SD", "D", ("A", "SA")]}),
        (DATA, {"freq_weights": "prst"}),
    ],
)
def test_compare_refuses_different_rows(data, options):
    with pytest.raises(DataError, match="different"):
        ordreg.compare(FIT, ordreg.fit("warm ~ age", data, **options))


def test_increments():
    table, gaps = FIT.increments, np.diff(np.eye(8)[5:], axis=0, prepend=0)
    assert_allclose(table["estimate"].cumsum(), FIT.thresholds)
    assert_allclose(table["std_error"] ** 2, np.diag(gaps @ FIT.cov_params().to_numpy() @ gaps.T))


def test_odds_ratios():
    table = FIT.odds_ratios(alpha=0.1)
    assert_allclose(np.log(table["estimate"]), FIT.slopes)
    assert_allclose(np.log(table[["conf_low", "conf_high"]]), FIT.conf_int(0.1).iloc[:5])
    with pytest.raises(OrdregError, match="probit"):
        ordreg.fit("warm ~ age", DATA, link="probit").odds_ratios()


def test_result_cannot_be_changed():
    params = FIT.params
    params.iloc[0] = 99
    assert FIT.params.iloc[0] != 99
    for name in ("params", "note"):
        with pytest.raises((dataclasses.FrozenInstanceError, AttributeError)):
            setattr(FIT, name, 1)


def test_summary_names_the_reference_levels():
    m = ordreg.fit("warm ~ male + C(g, Treatment('b')) + C(white, Sum)", DATA)
    assert "male = Men, g = b\n" in str(m)


def test_labels_stay_text():
    labels = {"a": "#1", "b": "<b>$10k-$20k", "c": "50%_a|[x]"}
    summary = ordreg.fit("warm ~ g", DATA.replace({"g": labels})).summary()
    assert "g[T.<b>$10k-$20k]" in str(summary)
    assert "g[T.&lt;b&gt;<span>$</span>10k-<span>$</span>20k]" in summary._repr_html_()
    assert r"\textless{}b\textgreater{}\$10k-\$20k" in summary.as_latex()
    assert r"50\%\_a\textbar{}{[}x{]}" in summary.as_latex()
    assert r"50%\_a\|\[x\]" in summary.as_markdown() and "<b>" not in summary.as_markdown()


def test_summary_col():
    info = {"N": lambda m: str(m.nobs)}
    text = str(summary_col([FIT, ordreg.fit("warm ~ age", DATA)], stars=True, info_dict=info))
    assert f"{FIT.params['age']:.4f}***" in text and f"({FIT.bse['SD|D']:.4f})" in text


def test_fit_loads_nothing_slow():
    script = (
        "import sys, ordreg; str(ordreg.fit('rating ~ temp', ordreg.datasets.load('wine'))); "
        "print([m for m in sys.modules if m in ('scipy.stats', 'scipy.optimize', 'statsmodels', "
        "'matplotlib', 'tqdm', 'sklearn', 'dask')])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
