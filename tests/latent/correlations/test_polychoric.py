import dataclasses
import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib import pyplot
from numpy import nan
from numpy.testing import assert_allclose
from scipy import optimize, stats
from support import finite_differences, reference

from ordreg import DataError, OrdregError, polychoric, polychoric_table
from ordreg.latent.correlations.polychoric import TableModel
from ordreg.numerics.normal.bivariate import log_cells

METHODS = ["ml", "two-step"]
MZ = [[80, 58, 1], [68, 302, 47], [1, 34, 34]]
DZ = [[63, 74, 2], [71, 289, 57], [4, 45, 20]]
ONE_PERCENT = [stats.norm.isf(0.01)]
AGREEMENT = np.array(["Disagree", "Neutral", "Agree"])


def rows_of(counts):
    counts = np.array(counts)
    return (index.ravel().repeat(counts.ravel()) for index in np.indices(counts.shape))


@pytest.mark.parametrize(
    ("counts", "params", "deviance", "g2", "df"),
    [
        ([[508, 48], [35, 34]], [0.65179, 1.22440, 1.12074], 856.7182, 0, 0),
        ([[497, 59], [49, 20]], [0.36403, 1.22440, 1.14357], 893.4740, 0, 0),
        (MZ, [0.64944, -0.76386, 1.22369, -0.71101, 1.12033], 2010.6918, 0.0878, 3),
        (DZ, [0.45899, -0.76487, 1.22142, -0.76938, 1.14355], 2073.5448, 3.0867, 3),
    ],
)
def test_workshop_twin_tables(counts, params, deviance, g2, df):
    fit = polychoric_table(counts)
    assert_allclose(fit.params, params, rtol=0, atol=1e-5)
    assert_allclose([-2 * fit.llf, fit.gof.statistic], [deviance, g2], rtol=0, atol=1e-4)
    assert fit.gof.df == df
    assert ("no test" in repr(fit.gof)) == ("no test" in repr(fit)) == (df == 0)
    assert fit.expected.to_numpy().sum() == pytest.approx(625)


@pytest.mark.parametrize("name", ["binary", "three", "empty_cells"])
def test_polycor(name):
    frozen = reference("correlations")["polycor"][name]
    fit = polychoric_table(frozen["counts"])
    assert_allclose(fit.params, frozen["params"], atol=2e-5)
    assert_allclose(fit.bse, frozen["bse"], rtol=1e-3)
    assert_allclose([fit.gof.statistic, fit.gof.df], [frozen["chisq"], frozen["df"]], atol=1e-3)
    two_step = polychoric_table(frozen["counts"], "two-step")
    assert two_step.rho == pytest.approx(frozen["two_step"], abs=1e-5)


def test_polycor_stops_short_of_the_maximum_on_six_levels():
    frozen = reference("correlations")["polycor"]["six"]
    counts, theirs = np.array(frozen["counts"]), np.array(frozen["params"])
    fit = polychoric_table(counts)
    gain = fit.llf - (counts * log_cells(theirs[1:6], theirs[6:], theirs[0])).sum()
    assert gain > 0.3
    assert fit.gof.statistic + 2 * gain == pytest.approx(frozen["chisq"], abs=1e-3)
    assert polychoric_table(counts, "two-step").rho == pytest.approx(frozen["two_step"], abs=1e-5)


@pytest.mark.parametrize("name", ["free", "equal"])
def test_openmx_with_missing_values(name):
    frozen = reference("correlations")["openmx"]
    fit = polychoric(frozen["data"]["x"], frozen["data"]["y"], equal_thresholds=name == "equal")
    assert_allclose([fit.rho, fit.se], [frozen[name]["rho"], frozen[name]["se"]], atol=1e-4)
    assert_allclose(np.concatenate(fit.thresholds), frozen[name]["thresholds"], atol=1e-4)
    assert -2 * fit.llf == pytest.approx(frozen[name]["deviance"], abs=1e-5)


def test_fit_with_missing_values_is_tested_against_their_saturated_model():
    x, y = rows_of(DZ)
    y = np.where((x == 0) & (np.arange(625) % 2 == 0), nan, y)
    fit = polychoric(x, y)
    # With only y missing, the saturated likelihood is that of x times that of y given x.
    table, margin = fit.observed.to_numpy(), np.bincount(x)
    given_x = (table * np.log(table / table.sum(1, keepdims=True))).sum()
    saturated = given_x + margin @ np.log(margin / 625)
    assert fit.gof.statistic == pytest.approx(2 * (saturated - fit.llf), abs=1e-6)
    assert (fit.gof.df, fit.nobs) == (3, table.sum())
    complete = ~np.isnan(y)
    assert polychoric(x, y, "two-step").rho == polychoric(x[complete], y[complete], "two-step").rho


@pytest.mark.parametrize("options", [{}, {"equal": True}, {"fixed": (np.array([-1, 1.0]),) * 2}])
@pytest.mark.parametrize("ascertained", [False, True])
def test_derivatives(options, ascertained):
    counts, lone = np.array(DZ, dtype=float), np.array([3.0, 0, 5]) * (not ascertained)
    counts[:2, 0] = nan if ascertained else 0
    model = TableModel(counts, lone, lone[::-1], **options)
    point = model.start() + 0.1
    here = model.evaluate(point)
    slope = finite_differences(lambda p: model.evaluate(p).value, point)
    curvature = finite_differences(lambda p: model.evaluate(p).gradient, point)
    assert_allclose(here.gradient, slope, rtol=1e-6)
    assert_allclose(here.information.corner, -curvature, rtol=1e-6, atol=1e-6)


@pytest.mark.parametrize("equal", [False, True])
def test_two_step_covariance_is_the_delta_method_on_the_counts(equal):
    counts = np.array(DZ, dtype=float).ravel()

    def fit(cells):
        return polychoric_table(cells.reshape(3, 3), "two-step", equal)

    slopes = finite_differences(lambda cells: fit(cells).params, counts, 1e-2)
    assert_allclose(fit(counts).cov_params(), slopes * counts @ slopes.T, rtol=1e-4, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
@given(st.lists(st.integers(1, 60), min_size=6, max_size=6))
def test_rows_weights_transposes_and_reversals_agree(method, cells):
    counts = np.reshape(cells, (2, 3))
    fit, (x, y) = polychoric_table(counts, method), rows_of(counts)
    i, j = (index.ravel() for index in np.indices(counts.shape))
    for other, sign in (
        (polychoric(x[::-1], y[::-1], method), 1),
        (polychoric(i, j, method, cells), 1),
        (polychoric_table(counts.T, method), 1),
        (polychoric(x, y, method, levels=(None, [2, 1, 0])), -1),
    ):
        assert_allclose(
            [sign * other.rho, other.se, other.llf], [fit.rho, fit.se, fit.llf], atol=1e-7
        )


@pytest.mark.parametrize(
    ("counts", "rho"), [([[nan, 11], [nan, 13]], 0.89986), ([[nan, 5], [6, 13]], 0.95973)]
)
@pytest.mark.parametrize("method", METHODS)
def test_ascertainment_at_a_known_prevalence(counts, rho, method):
    fit = polychoric_table(counts, method, thresholds=ONE_PERCENT)
    assert fit.rho == pytest.approx(rho, abs=1e-5)
    assert (fit.expected.isna() == np.isnan(counts)).all().all()
    assert np.nansum(fit.expected) == pytest.approx(24)
    assert list(fit.params.index) == ["rho"]


@pytest.mark.parametrize("equal", [False, True])
@pytest.mark.parametrize(
    "counts",
    [[[nan, 11], [nan, 13]], [[nan, 5], [6, 13]], [[nan, 0, 0], [0, 9, 2], [0, 2, 9]]],
)
def test_unidentified_ascertainment_asks_for_the_prevalence(counts, equal):
    with pytest.raises(DataError, match="Fix the threshold from the population prevalence"):
        polychoric_table(counts, equal_thresholds=equal)


def test_a_richer_ascertained_table_identifies_its_thresholds():
    counts = 5000 * np.exp(log_cells([0.5, 1.3], [0.5, 1.3], 0.6))
    counts[:, 0] = nan
    assert_allclose(polychoric_table(counts, equal_thresholds=True).params, [0.6, 0.5, 1.3])
    with pytest.raises(DataError, match="margins of an ascertained sample"):
        polychoric_table(counts, "two-step", equal_thresholds=True)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    "counts", [[[50, 10], [0, 20]], [[30, 0], [0, 30]], [[9, 4, 0], [0, 7, 0], [0, 3, 8]]]
)
def test_a_boundary_has_a_one_sided_interval(counts, method):
    fit, mirrored = polychoric_table(counts, method), polychoric_table(counts[::-1], method)
    low, high = fit.conf_int()
    assert (fit.rho, high, fit.boundary, mirrored.rho) == (1, 1, True, -1)
    assert 0.5 < fit.conf_int(0.01).conf_low < low < 1
    assert_allclose(mirrored.conf_int(), (-1, -low))
    assert np.isnan(fit.se) and "boundary" in repr(fit)
    assert_allclose(fit.expected, counts, atol=1e-12)


def test_the_boundary_limit_is_where_the_empty_cells_have_probability_alpha():
    fit = polychoric_table([[30, 0], [0, 30]], thresholds=[0])
    agreement = 0.5 + np.arcsin(fit.conf_int(0.05).conf_low) / np.pi
    assert agreement**60 == pytest.approx(0.05)


def test_an_empty_cell_is_no_boundary_under_equal_thresholds():
    fit = polychoric_table([[50, 10], [0, 20]], equal_thresholds=True)
    assert fit.rho == pytest.approx(polychoric_table([[50, 5], [5, 20]]).rho)


def test_profile_limits_are_where_the_deviance_rises_by_the_quantile():
    counts = np.array([[20, 5], [3, 12]])
    fit = polychoric_table(counts)
    for rho in fit.conf_int(method="profile"):

        def loss(cuts, rho=rho):
            return -(counts * log_cells(cuts[:1], cuts[1:], rho)).sum()

        best = optimize.minimize(loss, [0, 0]).fun
        assert 2 * (fit.llf + best) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-6)


@pytest.mark.parametrize("method", METHODS)
def test_hard_tables_fit(method):
    sparse = polychoric_table([[400, 100, 0], [0, 1, 0], [90, 410, 1]], method)
    outlier = polychoric_table([[5000, 1, 1], [1, 5000, 1], [0, 1, 5000]], method)
    for fit in (sparse, outlier):
        assert 0 < fit.conf_int().conf_low < fit.rho < fit.conf_int().conf_high < 1
    cuts = np.linspace(-2.5, 2.5, 39)
    many = polychoric_table(1e5 * np.exp(log_cells(cuts, cuts[::2], 0.7)), method)
    assert_allclose(many.params, [0.7, *cuts, *cuts[::2]], atol=1e-7)
    shares = polychoric_table(np.array(MZ) * 1e-12, method)
    assert shares.rho == pytest.approx(polychoric_table(MZ, method).rho, abs=1e-3)


def test_empty_levels_are_left_out_and_named():
    fit = polychoric_table([[508, 0, 48], [35, 0, 34]])
    assert fit.rho == pytest.approx(0.65179, abs=1e-5)
    assert list(fit.thresholds[1].index) == ["0|2"]
    assert "level 1 of 'y'" in repr(fit)


def test_equal_thresholds_align_a_level_that_one_column_lacks():
    counts = [[30, 10, 2], [0, 0, 0], [3, 12, 25]]
    x, y = rows_of(counts)
    rho = polychoric_table(counts, equal_thresholds=True).rho
    assert polychoric(x, y, equal_thresholds=True).rho == rho
    assert polychoric(AGREEMENT[x], AGREEMENT[y], equal_thresholds=True).rho == rho


def test_text_takes_its_scales_order_in_columns_and_in_crosstabs():
    x, y = rows_of(MZ)
    rho = polychoric_table(MZ).rho
    assert polychoric(pl.Series(AGREEMENT[x]), list(AGREEMENT[y])).rho == rho
    assert polychoric_table(pd.crosstab(AGREEMENT[x], AGREEMENT[y])).rho == rho
    own = np.array(["walk", "jog", "run"])
    assert polychoric(own[x], y, levels=list(own)).rho == rho
    with pytest.raises(DataError, match=r"levels=\["):
        polychoric(own[x], y)
    with pytest.raises(DataError, match="alphabetical"):
        polychoric_table(pd.crosstab(own[x], y))
    declared = pd.Categorical.from_codes(x, list("abc"), ordered=True)
    assert polychoric_table(pd.crosstab(declared, y)).rho == rho
    with pytest.raises(DataError, match="fillna"):
        polychoric_table(pd.DataFrame(MZ).replace(1, nan))
    with pytest.raises(DataError, match="code for missing"):
        polychoric(np.where(np.arange(625) % 50, x, 99), y)


@pytest.mark.parametrize(
    ("counts", "options", "message"),
    [
        ([[5, -1], [2, 3]], {}, "negative count -1 in row 1, column 2"),
        ([[5, np.inf], [2, 3]], {}, "infinite"),
        ([[0, 0], [0, nan]], {}, "no pairs"),
        ([1, 2, 3], {}, "two-way table"),
        ([[1, 2], [3]], {}, "two-way table"),
        ([[5, 0], [2, 0]], {}, "'y' is constant"),
        ([[0, 11], [0, 13]], {"thresholds": [2.3]}, "write NaN"),
        ([[nan, nan], [nan, 4]], {"thresholds": [2.3]}, "do not identify"),
        (pd.crosstab(*rows_of(MZ), margins=True), {}, "totals"),
        (np.ones((301, 2)), {}, "limit is 300"),
        ([[5, 1, 1], [2, 3, 1]], {"equal_thresholds": True}, "same levels"),
        (MZ, {"thresholds": [0]}, "needs 2"),
        (MZ, {"thresholds": [1, 0]}, "increasing"),
        (MZ, {"thresholds": "high"}, "list of numbers"),
        (MZ, {"thresholds": ([0, 1], [0, 2]), "equal_thresholds": True}, "two different"),
        (MZ, {"method": "ML"}, "'ml', 'two-step'"),
    ],
)
def test_bad_tables(counts, options, message):
    with pytest.raises(OrdregError, match=message):
        polychoric_table(counts, **options)


@pytest.mark.parametrize(
    ("x", "y", "options", "message"),
    [
        (pd.Series([1, 1, 1], name="q"), [1, 2, 1], {}, "'q' is constant"),
        ([1, 2, nan, nan], [nan, nan, 1, 2], {}, "never observed together"),
        ([1, 1, 2], [1, 2, nan], {}, "constant where 'y' is observed"),
        ([], [], {}, "no values"),
        ([1, 2], [1, 2, 1], {}, "one length"),
        (pd.Series([1, 2]), pd.Series([1, 2], [1, 0]), {}, "index labels"),
        ([1, 2], [1, 2], {"freq_weights": [1, -1]}, "negative"),
        ([1, 2], [1, 2], {"freq_weights": [1, 0.5]}, "count identical rows"),
        ([1, 2], [1, 2], {"freq_weights": "n"}, "weights themselves"),
        (np.arange(400), np.arange(400), {}, "polyserial"),
    ],
)
def test_bad_columns(x, y, options, message):
    with pytest.raises(DataError, match=message):
        polychoric(x, y, **options)


def test_the_result_is_immutable_and_pickles():
    fit = polychoric_table(MZ)
    before = repr(fit)
    for part in (fit.thresholds[0], fit.observed, fit.params, fit.cov_params()):
        part.iloc[0] = 0
    with pytest.raises(dataclasses.FrozenInstanceError):
        fit.rho = 0
    assert repr(fit) == repr(pickle.loads(pickle.dumps(fit))) == before
    assert fit.pearson == pytest.approx(np.corrcoef(*rows_of(MZ))[0, 1])


def test_plot_cuts_the_density_at_the_thresholds():
    labels = ["$10k-$20k", "<b>", "#1"]
    fit = polychoric_table(pd.DataFrame(MZ, labels, labels))
    ax = fit.plot()
    ax.figure.canvas.draw()
    upright = [line.get_xdata()[0] for line in ax.lines if np.ptp(line.get_xdata()) == 0]
    assert_allclose(upright, fit.thresholds[0])
    assert [text.get_text() for text in ax.texts] == [str(n) for row in MZ for n in row]
    assert "<b>" not in fit.as_html()
    pyplot.close(ax.figure)


ROWS = pd.DataFrame(
    [(i, j) for (i, j), count in np.ndenumerate(MZ) for _ in range(count)], columns=["x", "y"]
).sample(frac=1, random_state=3)
WORDS = ROWS.map(["low", "medium", "high"].__getitem__)


def pivot(rows):
    counts = pl.DataFrame(rows.assign(n=1).to_dict("list"))
    return counts.pivot("y", index="x", values="n", aggregate_function="sum")


@pytest.mark.parametrize(
    "table",
    [
        pivot(ROWS),
        pivot(WORDS),
        pivot(ROWS.assign(y=WORDS["y"])),
        pd.crosstab(ROWS["x"], ROWS["y"]).reset_index(),
        pd.crosstab(WORDS["x"], WORDS["y"]).reset_index(),
        pl.DataFrame(MZ, schema=["a", "b", "c"], orient="row"),
        pd.DataFrame(MZ),
    ],
)
def test_a_column_of_row_labels_is_not_counted_and_levels_are_sorted(table):
    assert polychoric_table(table).observed.to_numpy().tolist() == MZ


def test_doubtful_labels_and_margins_of_any_name_are_named():
    with pytest.raises(DataError, match="'x', may hold the rows' levels"):
        polychoric_table(pivot(ROWS.assign(y=ROWS["y"].map("pqr".__getitem__))))
    with pytest.raises(DataError, match="'none', may hold the rows' levels"):
        polychoric_table(pd.DataFrame(MZ, columns=["none", 1, 2]))
    with pytest.raises(DataError, match="out of order: 1, 0, 2"):
        polychoric_table(pd.crosstab(ROWS["x"], ROWS["y"]).iloc[[1, 0, 2]])
    with pytest.raises(DataError, match="totals 'n'"):
        polychoric_table(pd.crosstab(ROWS["x"], ROWS["y"], margins=True, margins_name="n"))
    with pytest.raises(DataError, match="99 looks like a code for missing"):
        polychoric_table(pd.crosstab(ROWS["x"].replace(2, 99), ROWS["y"]))


def test_summary_takes_alpha():
    fit = polychoric_table(MZ)
    assert {"5%", f"{fit.conf_int(0.1).conf_low:.3f}"} <= set(repr(fit.summary(0.1)).split())
