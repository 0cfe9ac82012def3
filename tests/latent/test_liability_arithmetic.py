"""Exact values against Verhulst and Neale (2021) and direct sums; simulations against both."""

import runpy
import sys

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special
from support import ROOT

import ordreg
from ordreg import liability
from ordreg.latent.arithmetic.bias_draws import draw_tables


def cut(prevalence):
    return [-special.ndtri(prevalence)]


def test_published_cells():
    cells = liability.cell_probabilities(0.6, [1.4], [1.4])
    assert_allclose(cells, [[0.86782, 0.05142], [0.05142, 0.02933]], atol=5e-6)
    cells = liability.cell_probabilities(0.9, 1, 1)
    assert_allclose(np.diag(cells), [0.79818, 0.11549], atol=5e-6)


def test_published_pearson_and_odds_ratios():
    found = [liability.pearson(0.7, cut(p)) for p in (0.5, 0.2, 0.01)]
    assert_allclose(found, [0.5585, 0.4899, 0.1875], atol=5e-5)
    assert_allclose([liability.odds_ratio(0.3, p) for p in (0.5, 0.01)], [1.662, 2.259], atol=5e-4)


@pytest.mark.parametrize(
    ("prevalence", "expected"),
    [(0.5, [0.393, 0.101, 0.506]), (0.1, [0.386, 0.023, 0.591]), (0.01, [0.324, -0.065, 0.741])],
)
def test_published_twin_components(prevalence, expected):
    r_mz, r_dz = (liability.pearson(r, cut(prevalence), cut(prevalence)) for r in (0.7, 0.45))
    assert_allclose(liability.falconer(r_mz, r_dz)[["A", "C", "E"]], expected, atol=5e-4)


@pytest.mark.parametrize("rho", [-1, -0.8, 0, 0.35, 1])
def test_pearson_is_that_of_the_cells(rho):
    x, y = [-1.5, 0, 0.4], [-0.2, 2.5]
    cells = liability.cell_probabilities(rho, x, y).to_numpy()
    moments = np.cov(np.indices(cells.shape).reshape(2, -1), aweights=cells.ravel())
    expected = moments[0, 1] / np.sqrt(moments[0, 0] * moments[1, 1])
    assert liability.pearson(rho, x, y) == pytest.approx(expected, abs=1e-12)


def test_pearson_keeps_its_digits_for_very_rare_traits():
    both = liability.cell_probabilities(0.7, 7, 7).iloc[1, 1]
    assert liability.pearson(0.7, 7, 7) == pytest.approx(both / special.ndtr(-7), rel=1e-6)
    assert liability.pearson(0.7, -7, -7) == pytest.approx(liability.pearson(0.7, 7, 7), rel=1e-12)


@pytest.mark.parametrize(("rho", "prevalence"), [(-0.6, 0.9), (0.99, 0.001), (0, 0.3)])
@pytest.mark.filterwarnings("ignore")
def test_odds_ratio_is_logistic_regression_on_the_population(rho, prevalence):
    x = np.linspace(-8, 8, 4001)
    p = special.ndtr((rho * x - cut(prevalence)[0]) / np.sqrt(1 - rho**2))
    model = sm.GLM(p, sm.add_constant(x), sm.families.Binomial(), var_weights=np.exp(-x * x / 2))
    slope = model.fit(tol=1e-13).params[1]
    assert np.log(liability.odds_ratio(rho, prevalence)) == pytest.approx(slope, abs=1e-5)


def test_odds_ratio_of_a_perfect_predictor():
    assert (liability.odds_ratio(1, 0.2), liability.odds_ratio(-1, 0.2)) == (np.inf, 0)


def test_pearson_stays_low_with_fifteen_thresholds_and_polychoric_does_not():
    shapes = {"two": [1, 1], "even": [1] * 16, "skewed": [15] + [1] * 15}
    cuts = {name: liability.thresholds_for(shares) for name, shares in shapes.items()}
    means = liability.bias_study(0.7, cuts, repeats=150).table["mean"].droplevel(1).unstack()
    assert_allclose(means["polychoric"], 0.7, atol=0.008)
    assert means["Pearson"]["skewed"] < means["Pearson"]["even"] < 0.69


@pytest.mark.parametrize(
    "options",
    [
        {"rho": -0.5, "thresholds": [-1, 0.5]},
        {"rho": 0.7, "thresholds": [0, 1], "kind": "polyserial"},
        {"rho": 0.3, "prevalence": 0.2, "kind": "odds_ratio"},
        {"components": (0.5, 0.2, 0.3), "prevalence": [0.5, 0.2]},
    ],
)
def test_simulations_centre_on_the_exact_values(options):
    study = liability.bias_study(**options, n=2000, repeats=60)
    table = study.table
    assert (abs(table["mean"] - table["exact"]) < 3.5 * table["sd"] / np.sqrt(60)).all()
    assert "simulated" in repr(study)
    assert study.plot().lines


def test_batched_estimates_are_those_of_each_table():
    cuts = np.array([-2.0, 0.0, 2.0])  # so that some tables lack a level
    cells = liability.cell_probabilities(0.5, cuts, cuts).to_numpy()
    tables = np.random.default_rng(1).multinomial(40, cells.ravel() / cells.sum(), 8)
    found = draw_tables(0.5, cuts, 40, 8, np.random.default_rng(1))
    for counts, (pearson, polychoric) in zip(tables, found.T, strict=True):
        x, y = np.divmod(np.repeat(np.arange(16), counts), 4)
        assert pearson == pytest.approx(np.corrcoef(x, y)[0, 1])
        assert polychoric == pytest.approx(ordreg.polychoric(x, y, method="two-step").rho, abs=1e-6)


def test_seeds_and_samples_without_an_estimate():
    first, again, other = (
        liability.bias_study(0.5, prevalence=0.02, n=50, repeats=40, seed=s).table
        for s in (1, 1, 2)
    )
    assert first.equals(again)
    assert not first.equals(other)
    assert first["repeats"].between(2, 39).all()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: liability.pearson(1.2, [0]), "from -1 to 1"),
        (lambda: liability.pearson(0.5, [1, 0]), "increasing"),
        (lambda: liability.pearson(0.5, "high"), "finite number"),
        (lambda: liability.cell_probabilities(0.5, [], [0]), "thresholds_x"),
        (lambda: liability.odds_ratio(0.3, 10), "between 0 and 1"),
        (lambda: liability.falconer(np.nan, 0.2), "r_mz"),
        (lambda: liability.thresholds_for(0.01), "each level"),
        (lambda: liability.bias_study(0.5), "thresholds= or prevalence="),
        (lambda: liability.bias_study(0.5, [0], kind="twin"), "components="),
        (lambda: liability.bias_study(0.5, [0], kind="spearman"), "Choose from"),
        (lambda: liability.bias_study(0.5, [0, 1], kind="odds_ratio"), "binary"),
        (lambda: liability.bias_study(None, [0], components=(0.5, 0.5, 0.5)), "summing to 1"),
        (lambda: liability.bias_study(0.5, [0], repeats=10**9), "too large"),
        (lambda: liability.bias_study(0.5, [0], seed="a"), "seed"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ordreg.OrdregError, match=message):
        call()


def test_the_example_draws_its_figure(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "bias.png"), "--repeats", "3"])
    script = ROOT / "examples" / "liability_bias.py"
    runpy.run_path(str(script), run_name="__main__")
    assert (tmp_path / "bias.png").stat().st_size > 10_000
    assert "4. Twin components" in capsys.readouterr().out
