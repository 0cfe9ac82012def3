import runpy

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from scipy.spatial.distance import squareform
from support import ROOT, reference

import ordreg
from ordreg import DataError, OrdregWarning
from ordreg.numerics.normal.rectangle import log_rectangles


def fiml(data, **options):
    return ordreg.correlations(data, method="fiml", **options)


def simulated(n, ordinal, continuous=0, gaps=0.1, cuts=(-0.5, 0.6), seed=0):
    rng = np.random.default_rng(seed)
    values = 0.7 * rng.normal(size=(n, 1)) + 0.7 * rng.normal(size=(n, ordinal + continuous))
    values[:, :ordinal] = np.searchsorted(cuts, values[:, :ordinal])
    values[rng.random(values.shape) < gaps] = np.nan
    return pd.DataFrame(values, columns=[f"v{j}" for j in range(ordinal + continuous)])


def upper(frame):
    return np.asarray(frame)[np.triu_indices(len(frame), 1)]


@pytest.mark.parametrize("case", ["three", "four", "five", "mixed"])
def test_agrees_with_openmx(case):
    frozen = reference("fiml")[case]
    result = fiml(pd.DataFrame(frozen["data"], dtype=float), ordinal=frozen["ordinal"])
    assert_allclose(result.matrix, frozen["matrix"], atol=1e-3 if case == "five" else 1e-4)
    assert_allclose(np.concatenate([*result.thresholds.values()]), frozen["thresholds"], atol=1e-3)
    if case != "five":  # OpenMx's numerical Hessian is too noisy there; see the next test
        assert_allclose(upper(result.se), upper(frozen["se"]), rtol=0.01)
    assert_allclose(result.llf, frozen["llf"], atol=0.01 if case == "five" else 1e-3, rtol=0)


def test_errors_of_five_items_match_a_likelihood_without_the_lattice():
    data = simulated(300, 5, gaps=0, cuts=[0.2])
    result = fiml(data)
    counts = data.value_counts()
    high, (nodes, weights) = np.array([*counts.index]) == 1, np.polynomial.legendre.leggauss(24)

    def llf(point):
        """Integrate the first latent value by Gauss-Legendre, and the other four by corners."""
        cuts, matrix = point[:5], np.eye(5) + squareform(point[5:])
        slope = matrix[0, 1:]
        spread = np.sqrt(1 - slope**2)
        given = (matrix[1:, 1:] - np.outer(slope, slope)) / np.outer(spread, spread)
        z = cuts[0] + np.where(high[:, :1], 3.5, -3.5) * (nodes + 1)
        limits, side = (cuts[1:] - z[..., None] * slope) / spread, high[:, None, 1:]
        sides = np.where(side, limits, -np.inf), np.where(side, np.inf, limits)
        log_p = log_rectangles(*(s.reshape(-1, 4) for s in sides), given, 0).log_p
        return counts @ np.log(np.exp(log_p).reshape(z.shape) * stats.norm.pdf(z) @ weights * 3.5)

    top = np.concatenate([*result.thresholds.values(), upper(result.matrix)])
    covariance, highest = result.cov_params(thresholds=True).to_numpy(), llf(top)
    assert_allclose(result.llf, highest, atol=5e-3, rtol=0)
    for k in range(0, 15, 2):
        # A tenth of an error along the profile of one parameter costs 0.005 on either side.
        step = 0.1 * covariance[k] / np.sqrt(covariance[k, k])
        ahead, behind = highest - llf(top + step), highest - llf(top - step)
        assert_allclose(ahead + behind, 0.01, rtol=0.01)
        assert abs(ahead - behind) / 0.2 < 0.01


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_two_ordinal_columns_are_polychoric(gaps):
    data = simulated(400, 2, gaps=gaps)
    joint, pair = fiml(data), ordreg.polychoric(data.v0, data.v1, method="ml")
    assert_allclose([upper(joint.matrix)[0], joint.llf], [pair.rho, pair.llf], rtol=1e-9)
    assert_allclose(upper(joint.se), pair.se, rtol=1e-6)


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_one_of_each_is_polyserial(gaps):
    data = simulated(400, 1, 1, gaps=gaps).assign(v1=lambda d: 50 + 10 * d.v1)
    joint, pair = fiml(data), ordreg.polyserial(data.v1, data.v0, method="ml")
    assert_allclose([upper(joint.matrix)[0], joint.llf], [pair.rho, pair.llf], rtol=1e-9)
    assert_allclose(upper(joint.se), pair.se, rtol=1e-6)


def test_complete_continuous_columns_are_pearson():
    data = simulated(200, 0, 4, gaps=0)
    result, r = fiml(data), upper(data.corr())
    assert_allclose(upper(result.matrix), r, atol=1e-12)
    assert_allclose(upper(result.se), (1 - r**2) / np.sqrt(200))


def test_a_monotone_gap_has_its_closed_form():
    data = simulated(300, 0, 2, gaps=0)
    kept = data[data.v0 > 0]
    slope, intercept = np.polyfit(kept.v0, kept.v1, 1)
    explained, left = slope**2 * np.var(data.v0), np.var(kept.v1 - intercept - slope * kept.v0)
    result = fiml(data.assign(v1=kept.v1))
    assert_allclose(upper(result.matrix), np.sqrt(explained / (explained + left)))


@pytest.mark.parametrize(("ordinal", "continuous"), [(2, 2), (5, 0)])
def test_row_order_and_weights_as_repeats(ordinal, continuous):
    data = simulated(120, ordinal, continuous)
    counts = np.random.default_rng(2).integers(0, 3, len(data))
    weighted = fiml(data.assign(n=counts), freq_weights="n")
    repeated = fiml(data.loc[data.index.repeat(counts)].sample(frac=1, random_state=0))
    assert_allclose(weighted.matrix, repeated.matrix, atol=1e-9)
    assert_allclose(weighted.cov_params(), repeated.cov_params(), atol=1e-9)
    assert_allclose(weighted.llf, repeated.llf)


def test_column_order_units_and_reversed_levels():
    data = simulated(200, 2, 2)
    plain = fiml(data)
    other = fiml(data.assign(v0=-data.v0, v3=1e9 * (data.v3 + 1e3))[["v3", "v1", "v2", "v0"]])
    sign, names = np.array([-1, 1, 1, 1]), list(data)
    assert_allclose(other.matrix.loc[names, names], plain.matrix * np.outer(sign, sign), atol=1e-8)
    assert_allclose(other.se.loc[names, names], plain.se, rtol=1e-6)
    assert_allclose(other.thresholds["v0"], -plain.thresholds["v0"].to_numpy()[::-1], atol=1e-8)
    assert_allclose(other.llf, plain.llf - data.v3.count() * np.log(1e9))
    covariance = other.cov_params(thresholds=True)
    assert_allclose(np.sqrt(np.diag(covariance))[4:], upper(other.se))
    assert_allclose(
        covariance.loc["v1: 0|1", "v3 ~~ v1"],
        plain.cov_params(thresholds=True).loc["v1: 0|1", "v1 ~~ v3"],
        rtol=1e-5,
    )


def test_empty_rows_change_nothing():
    data = simulated(100, 3, 1)
    assert_allclose(fiml(data.reindex(range(110))).matrix, fiml(data).matrix, atol=1e-12)


def test_text_items_and_a_level_with_one_row():
    data = simulated(200, 3)
    data.loc[0, "v1"] = 3
    words = data.assign(v0=data.v0.map({0: "low", 1: "medium", 2: "high"}))
    assert_allclose(fiml(words).matrix, fiml(data).matrix)


def test_twelve_variables_recover_the_truth_within_their_covariance():
    result = fiml(simulated(400, 12, gaps=0.3))
    miss = upper(result.matrix) - 0.5
    assert 0.01 < stats.chi2.cdf(miss @ np.linalg.solve(result.cov_params(), miss), 66) < 0.99


def test_a_skip_pattern_biases_only_the_pairwise_estimate():
    example = runpy.run_path(str(ROOT / "examples" / "skip_pattern.py"))
    table = example["summarise"](example["study"](samples=40))
    assert table.bias["pain ~~ limits", "pairwise"] < -0.1
    assert table.xs("fiml", level="method").bias.abs().max() < 0.015
    assert table.xs("fiml", level="method").coverage.mean() > 0.9


def test_positive_definite_where_the_pairs_contradict_each_other():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(3, 150))
    y = np.array([[1], [1], [-1]]) * x + 0.6 * rng.normal(size=x.shape)
    pairs = zip(["ab", "bc", "ac"], np.sign(x), np.sign(y), strict=True)
    data = pd.concat([pd.DataFrame({i: u, j: v}) for (i, j), u, v in pairs])
    assert not ordreg.correlations(data).positive_definite
    with pytest.warns(OrdregWarning, match="boundary.*'a', 'b', 'c'"):
        result = fiml(data)
    assert result.positive_definite
    # Three directions in a plane: the angles from a to b to c add up to that from a to c.
    ab, ac, bc = np.arccos(upper(result.matrix))
    assert_allclose(ab + bc, ac, atol=1e-4)
    assert result.tidy()[["std_error", "conf_low"]].isna().all(axis=None)


def test_a_small_sample_of_many_items_reaches_the_boundary():
    with pytest.warns(OrdregWarning, match="boundary"):
        result = fiml(simulated(20, 6, gaps=0, cuts=[0]))
    assert result.positive_definite
    assert result.smallest_eigenvalue < 0.01


def test_an_empty_cell_is_the_boundary_of_polychoric():
    data = pd.DataFrame({"a": [0, 0, 1], "b": [0, 1, 0], "n": [50, 6, 4]})
    joint = fiml(data, freq_weights="n")
    pair = ordreg.polychoric(data.a, data.b, freq_weights=data.n)
    row = joint.tidy().iloc[0]
    assert joint.positive_definite
    assert np.isnan(row.std_error)
    assert "boundary" in str(joint)
    assert_allclose([row.estimate, joint.llf], [-1, pair.llf], atol=1e-5)
    assert_allclose([row.conf_low, row.conf_high], np.ravel(pair.conf_int()), atol=1e-4)


def test_a_repeated_item_leaves_the_other_pairs_their_errors():
    data = simulated(200, 2, gaps=0)
    with pytest.warns(OrdregWarning, match="one of 'v0', 'again' is"):
        result = fiml(data.assign(again=data.v0))
    alone = fiml(data)
    assert_allclose(upper(result.matrix), [upper(alone.matrix)[0], 1, upper(alone.matrix)[0]], 1e-3)
    assert_allclose(upper(result.se), [upper(alone.se)[0], np.nan, upper(alone.se)[0]], 1e-2)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d: d.assign(v1=1), "'v1' is constant"),
        (lambda d: d.assign(v1=np.nan), "'v1' has no values"),
        (lambda d: d.assign(v0=d.v0[:50], v1=d.v1[50:]), "'v0' and 'v1' are never observed"),
        (lambda d: d.assign(v1=d.v1.where(d.v0 == 2)), "'v0' is constant where 'v1' is observed"),
        (lambda d: d.assign(total=d.v2 + d.v3), "One of 'v2', 'v3', 'total' is a linear function"),
        (lambda d: d.assign(v3=d.v3.fillna(np.inf)), "'v3'"),
        (lambda d: simulated(100, 13), 'at most 12 ordinal.*have 13.*method="pairwise"'),
        (lambda d: simulated(100, 1, 50), 'at most 50 columns.*method="pairwise"'),
    ],
)
def test_bad_input_is_named(change, message):
    with pytest.raises(DataError, match=message):
        fiml(change(simulated(100, 2, 2)))
