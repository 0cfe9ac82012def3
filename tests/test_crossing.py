"""Every public method on every kind of fit: an answer that passes an invariant, or our refusal.

The refusals are listed, so that a method cannot pass by refusing what it should answer.
"""

import io
import pickle
import sys
import tempfile
import warnings

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import stats

import ordreg


def simulated(n=1500):
    rng = np.random.default_rng(5)
    data = pd.DataFrame(
        {"x": rng.normal(size=n), "g": rng.choice(["a", "b"], n), "id": np.arange(n) % 60}
    )
    data["fine"] = (
        0.7 * data.x
        + 0.5 * (data.g == "b")
        + rng.normal(0, 0.6, 60)[data.id]
        + rng.logistic(size=n)
    )
    return data.assign(
        y=pd.qcut(data.fine, 4, ["SD", "D", "A", "SA"]),
        two=data.fine > 0,
        n=rng.integers(1, 4, n),
        w=rng.uniform(0.5, 2, n),
        h=data.id % 3,
        shift=rng.normal(0, 0.3, n),
        wide=np.char.mod("k%d", rng.integers(20, size=n)),
        holed=data.x.mask(rng.random(n) < 0.1),
        noise=rng.normal(size=n),
        band=pd.qcut(data.fine + rng.normal(0, 8, n), 12, labels=False),
    ).set_axis(np.arange(n)[::-1] // 2)


DATA = simulated()
NEW = DATA.dropna().head(40)
KINDS = {
    **{link: {"link": link} for link in ("logit", "probit", "cloglog", "loglog", "cauchit")},
    "equidistant": {"thresholds": "equidistant"},
    "symmetric": {"thresholds": "symmetric"},
    "partial": {"nonparallel": "g"},
    "nonparallel": {"nonparallel": True},
    "scale": {"scale": "g + x"},
    "frequency": {"freq_weights": "n"},
    "sampling": {"sampling_weights": "w"},
    "cluster": {"cluster": "id"},
    "survey": {"sampling_weights": "w", "cluster": "id", "strata": "h"},
    "robust": {"robust": True},
    "offset": {"offset": "shift"},
    "firth": {"method": "firth"},
    "mixed": {"formula": "y ~ x + g + (1 | id)"},
    "slopes": {"formula": "y ~ x + g + (x | id)", "quadrature": 1, "sampling_weights": "w"},
    "crossed": {"formula": "y ~ x + g + (1 | id) + (1 | band)"},
    "two levels": {"formula": "two ~ x + g"},
    "thousands": {"formula": "fine ~ x + g"},
    "no predictors": {"formula": "y ~ 1"},
    "missing": {"formula": "y ~ holed + g"},
    "transforms": {"formula": "y ~ g * x + I(x**2) + wide"},
    "multinomial": {"entry": ordreg.multinomial},
    "adjacent": {"family": "adjacent", "offset": "shift"},
    "continuation": {"family": "continuation", "nonparallel": "g", "freq_weights": "n"},
    "stereotype": {"family": "stereotype"},
}


FITS = {}


def fitted(kind):
    if kind not in FITS:
        options = dict(KINDS[kind])
        entry, formula = options.pop("entry", ordreg.fit), options.pop("formula", "y ~ x + g")
        FITS[kind] = entry(formula, DATA, **options)
    return FITS[kind]


def number(m):
    return "holed" if "holed" in m.model.formula else "x"


def estimates(table):
    assert len(table) and np.isfinite(table[["estimate", "std_error"]]).all(axis=None)
    assert (np.diff(table[["conf_low", "estimate", "conf_high"]]) >= -1e-12).all()
    return table


def shown(result):
    assert str(result).strip() and result._repr_html_() and " object at 0x" not in str(result)
    return result


def a_test(test):
    assert shown(test).statistic >= 0 and test.df > 0 and 0 <= test.pvalue <= 1


def chi_square_or_f(m, statistic, df):
    """The p-value that a statistic should have under the fit's design."""
    options = KINDS[kind_of(m)]
    if not options.keys() & {"cluster", "sampling_weights", "robust"}:
        return stats.chi2.sf(statistic, df)
    units = (60 if "cluster" in options or kind_of(m) in MIXED else len(DATA)) - (
        3 if "strata" in options else 1
    )
    return stats.f.sf(statistic, df, units - df + 1)


def kind_of(m):
    return next(kind for kind in KINDS if kind in FITS and FITS[kind] is m)


def term_tests(m, table):
    """A row has the p-value of its statistic, or a note on why it has none."""
    tested = table["p_value"].notna()
    assert table["note"][~tested].astype(bool).all()
    # The Hosmer-Lemeshow test discounts the design's df for unequal weights.
    rows = table[tested].drop(index="hosmer_lemeshow", errors="ignore")
    assert_allclose(rows["p_value"], chi_square_or_f(m, rows["statistic"], rows["df"]), rtol=1e-9)
    assert table["p_value"][tested].between(0, 1).all()


def drawn(picture):
    assert any(ax.has_data() for ax in picture.figure.axes)
    pyplot.close("all")


def figures(m):
    assert (
        m.llnull - 1e-6 <= m.llf < 0
        and -1e-9 <= m.prsquared < 1
        and m.df_resid + m.df_model < m.nobs
    )
    assert (np.isinf(m.df_design) and kind_of(m) not in MIXED) == ("df" not in m.tidy())
    assert not m.bic < m.aic and np.isfinite(m.slopes).all(axis=None)
    assert_allclose(np.diag(m.cov_params()), m.bse**2, rtol=1e-8)
    assert m.tvalues.index.equals(m.pvalues.index) and m.model.exog_names == list(m.params.index)


def exports(m):
    assert all(map(len, (shown(m).as_latex(), m.as_markdown(), m.as_html(), str(m.summary(0.1)))))
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(m)).predict(NEW), m.predict(NEW))


def saved(m):
    with tempfile.TemporaryDirectory() as folder:
        m.save(f"{folder}/fit.json")
        loaded = ordreg.load(f"{folder}/fit.json")
    pd.testing.assert_frame_equal(loaded.tidy(), m.tidy(), check_exact=True)
    pd.testing.assert_frame_equal(loaded.predict(NEW), m.predict(NEW), check_exact=True)


def paper_table(m):
    """Each estimate stands in the table, unless it is one of very many thresholds."""
    table = ordreg.table([m, m], digits=6)
    printed = set(table.to_frame().to_numpy().ravel())
    expected = m.params.iloc[: m.df_model] if len(m.levels) > 12 else m.params
    assert {f"{value:z.6f}" for value in expected} <= printed and "[T." not in str(shown(table))


def predict(m):
    assert_allclose(m.predict(NEW).sum(axis=1), 1)
    for which in ("prob", "cumprob", "exceedance", "class", "median", "mean", "linpred"):
        result = m.predict(NEW, which)
        assert result.index.equals(NEW.index) and result.notna().all(axis=None)


def predict_interval(m):
    for which in ("prob", "exceedance", "mean"):
        assert_allclose(
            estimates(m.predict_interval(NEW.head(2), which))["estimate"],
            np.ravel(m.predict(NEW.head(2), which)),
        )


def profile(m):
    """With the first slope held at a limit by an offset, the deviance rises by 3.84."""
    name, options = m.params.index[0], KINDS[kind_of(m)]
    limits, wald = m.conf_int(method="profile").loc[name], m.conf_int().loc[name]
    if options.keys() & {"cluster", "sampling_weights", "robust"}:
        assert limits.equals(wald)
    elif name in ("x", "holed") and kind_of(m) not in ("transforms", "scale", "stereotype"):
        for limit in limits:
            data = DATA.assign(held=limit * DATA[name] + ("offset" in options) * DATA["shift"])
            rest = m.model.formula.replace(f"{name} + ", "")
            held = ordreg.fit(rest, data, **{**refit_options(m), "offset": "held"})
            assert 2 * (m.llf - held.llf) == pytest.approx(stats.chi2.isf(0.05, 1), abs=2e-3)
    else:
        # No offset can hold this parameter. Its limits are near Wald's, and not symmetric.
        assert_allclose(limits, wald, atol=0.2 * m.bse[name])
        assert abs(limits.mean() - m.params[name]) > 1e-5 * m.bse[name]


def refit_options(m):
    return {k: v for k, v in KINDS[kind_of(m)].items() if k not in ("formula", "entry")}


def marginal_effects(m):
    table = estimates(m.marginal_effects([number(m), "g"]))
    assert_allclose(table.groupby("term", observed=True)["estimate"].sum(), 0, atol=1e-9)
    estimates(m.marginal_effects(number(m), by="g", which="mean"))


def contrasts(m):
    """A difference between groups' predictions is an effect, and their ratio has the same sign."""
    at, asked = {number(m): [0, 1], ".": "mean"}, {"which": "mean", "differences": "reference"}
    gap = estimates(m.average_predictions(at, **asked, adjust="holm"))
    effect = m.marginal_effects({number(m): [0, 1]}, "mean", which="mean")
    assert_allclose(gap[["estimate", "std_error"]], effect[["estimate", "std_error"]])
    ratios = estimates(m.marginal_effects({number(m): "sd"}, which="exceedance", ratios=True))
    assert ratios["estimate"].gt(1).all()
    assert estimates(m.marginal_effects("g", which="linpred"))["estimate"].gt(0).all()


def quantiles(m):
    assert m.predict(NEW, "quantile", q=0.5).equals(m.predict(NEW, "median"))
    estimates(m.predict_interval(NEW.head(2), "quantile", q=0.6))
    assert estimates(m.marginal_effects(number(m), which="quantile", q=0.6))["estimate"].item() > 0


def null_test(m):
    if not m.df_model:
        assert np.isnan(m.llr_pvalue) and m.llr == 0
        return
    a_test(test := m.null_test())
    assert m.llr_pvalue == test.pvalue < 1e-6 and hasattr(m, "llr") == ("ratio" in test.name)
    assert not hasattr(m, "llr") or m.llr == pytest.approx(2 * (m.llf - m.llnull))


def select_nonparallel(m):
    """The data have parallel slopes, and at so small a level the fit comes back as it was."""
    chosen = m.select_nonparallel(alpha=1e-12)
    assert chosen.selection["slopes"].eq("parallel").all() and "Stepwise" in str(chosen)
    assert_allclose(chosen.tidy(), m.tidy(), rtol=1e-5)


def validate(m):
    table = m.validate(2)
    assert_allclose(table["apparent"].iloc[:-1], m.metrics().iloc[1:])
    assert np.isfinite(table.loc["somers_d", "corrected"])
    assert not m.df_model or 0.6 < table.loc["calibration_slope", "corrected"] < 1.4


def brant(m):
    a_test(result := m.brant())
    drawn(result.plot())


def compare_multinomial(m):
    result = shown(m.compare_multinomial(folds=3))
    assert result.table.loc["ordinal", "llf"] >= result.table.loc["null", "llf"] - 1e-6
    drawn(result.plot())


def identify(m):
    """Each identification gives back the fit's own slopes and thresholds."""
    for kind in ("intercept", "unit", "standardized"):
        other = shown(m.identify(kind))
        assert_allclose((other.thresholds - other.intercept) / other.sigma, m.thresholds, atol=1e-9)
        assert_allclose(other.slopes / other.sigma, m.slopes)
        fixed = {"intercept": [0], "unit": [0, 1], "standardized": []}[kind]
        assert_allclose(other.thresholds.iloc[: len(fixed)], fixed, atol=1e-12)


def compare(m):
    """Against the same kind of fit with one more column."""
    options = KINDS[kind_of(m)]
    entry = options.get("entry", ordreg.fit)
    larger = entry(m.model.formula + " + noise", DATA, **refit_options(m))
    row = shown(ordreg.compare(m, larger)).iloc[1]
    expected = 2 * (larger.llf - m.llf)
    if row["test"].startswith("Wald"):
        expected = larger.wald_test("noise").statistic
    assert row["statistic"] == pytest.approx(expected, rel=1e-6) and row["statistic"] > 0
    assert row["df"] == larger.df_model - m.df_model and 0 < row["p_value"] < 1


def holds(condition):
    assert np.all(condition)


CALLS = {
    "figures": figures,
    "exports": exports,
    "save": saved,
    "table": paper_table,
    "tidy": lambda m: estimates(m.tidy()),
    "increments": lambda m: assert_allclose(
        estimates(m.increments)["estimate"].cumsum(), m.thresholds
    ),
    "odds_ratios": lambda m: assert_allclose(
        np.log(m.odds_ratios()["estimate"]), m.params.iloc[: len(m.odds_ratios())]
    ),
    "predict": predict,
    "predict_interval": predict_interval,
    "simulate": lambda m: holds(m.simulate().isin(m.levels)),
    "wald_test": lambda m: a_test(m.wald_test("g")),
    "contrast": lambda m: assert_allclose(
        m.contrast(f"2 * `{m.params.index[0]}`").iloc[0, :2], 2 * m.tidy().iloc[0, :2]
    ),
    "anova": lambda m: holds(m.anova()["p_value"].between(0, 1)),
    "compare": compare,
    "profile": profile,
    "bootstrap": lambda m: assert_allclose(
        np.log(shown(m.bootstrap(12)).bse.iloc[0] / m.bse.iloc[0]), 0, atol=1
    ),
    "marginal_effects": marginal_effects,
    "average_predictions": lambda m: assert_allclose(
        estimates(m.average_predictions())["estimate"].sum(), 1
    ),
    "win_probability": lambda m: holds(
        estimates(m.win_probability("g"))["estimate"].between(0.5, 0.7)
    ),
    "contrasts": contrasts,
    "quantiles": quantiles,
    "hazard_ratios": lambda m: assert_allclose(
        m.hazard_ratios(terms="g")["estimate"], np.exp(-m.params["g[T.b]"])
    ),
    "null_test": null_test,
    "vif": lambda m: holds(m.vif()["error_factor"].between(1, 2)),
    "select_nonparallel": select_nonparallel,
    "validate": validate,
    "identify": identify,
    "brant": brant,
    "score_test": lambda m: a_test(m.score_test()),
    "nonparallel_tests": lambda m: term_tests(m, m.nonparallel_tests()),
    "scale_tests": lambda m: term_tests(m, m.scale_tests()),
    "compare_multinomial": compare_multinomial,
    "goodness_of_fit": lambda m: term_tests(m, shown(m.goodness_of_fit()).table),
    "residuals": lambda m: holds(
        [np.isfinite(m.residuals(k)).all() for k in ("surrogate", "probability", "generalized")]
    ),
    "influence": lambda m: holds(m.influence().abs().max().iloc[0] < m.bse.iloc[0]),
    "metrics": lambda m: holds([0 <= m.metrics(new)["accuracy"] <= 1 for new in (None, NEW)]),
    "diagnose": lambda m: shown(m.diagnose()),
    "random_effects": lambda m: holds(
        [
            m.random_effects("id")["nobs"].eq(25).all(),
            np.all((m.icc >= 0) & (m.icc < 1)),
            np.all(m.variance_components()["conf_high"] > 0),
            m.random_test().pvalue < 0.05,
            m.random_tests()["p_value"].between(0, 1).all(),
        ]
    ),
    "plot.coefficients": lambda m: drawn(m.plot.coefficients()),
    "plot.probabilities": lambda m: drawn(m.plot.probabilities(number(m), by="g")),
    "plot.effects": lambda m: drawn(m.plot.effects("g")),
    "plot.latent": lambda m: drawn(m.plot.latent()),
    "plot.odds_ratios": lambda m: drawn(m.plot.odds_ratios("g")),
    "plot.hazard_ratios": lambda m: drawn(m.plot.hazard_ratios("g")),
    "plot.comparison": lambda m: drawn(m.plot.comparison()),
    "plot.calibration": lambda m: drawn(m.plot.calibration()),
    "plot.residuals": lambda m: drawn(m.plot.residuals()),
}
MIXED = {"mixed", "slopes", "crossed"}
NO_SLOPES_TO_FREE = {"nonparallel", "no predictors", "two levels", "thousands"}
REFUSED = {
    "odds_ratios": {"probit", "cloglog", "loglog", "cauchit", "scale"},
    "profile": {"firth", "thousands"},
    "identify": {"cauchit", *MIXED, "two levels", "multinomial"},
    "brant": NO_SLOPES_TO_FREE | MIXED | {"scale"},
    "score_test": NO_SLOPES_TO_FREE | MIXED | {"firth"},
    "nonparallel_tests": NO_SLOPES_TO_FREE | {"firth"},
    "scale_tests": {"firth", "no predictors"},
    "compare_multinomial": {*MIXED, "thousands", "multinomial"},
    "goodness_of_fit": {"firth", *MIXED},
    "residuals": {"multinomial"},
    "influence": {"firth", *MIXED},
    "random_effects": set(KINDS) - MIXED,
    "contrasts": {"no predictors"},
    "quantiles": {"no predictors", "two levels"},
    "hazard_ratios": set(KINDS) - {"cloglog"},
    "vif": {"no predictors"},
    "select_nonparallel": NO_SLOPES_TO_FREE | {"multinomial", "stereotype"},
    "validate": {"crossed"},
    "plot.latent": {*MIXED, "multinomial"},
    **{
        call: {"no predictors"}
        for call in CALLS
        if call.endswith(
            (
                "wald_test",
                "marginal_effects",
                "win_probability",
                "coefficients",
                "probabilities",
                ".effects",
            )
        )
    },
}
REFUSED["plot.odds_ratios"] = REFUSED["odds_ratios"] | {"no predictors"}
REFUSED["plot.hazard_ratios"] = REFUSED["hazard_ratios"]
for call in ("identify", "scale_tests", "plot.latent"):  # these need one latent variable
    REFUSED[call] = REFUSED[call] | {"adjacent", "continuation", "stereotype"}
for call in ("brant", "nonparallel_tests"):
    REFUSED[call] = REFUSED[call] | {"stereotype"}
# A multinomial fit has no such methods.
ORDINAL_ONLY = {
    "increments",
    "brant",
    "score_test",
    "nonparallel_tests",
    "scale_tests",
    "goodness_of_fit",
    "influence",
    "diagnose",
    "random_effects",
}
CELLS = [
    (kind, call)
    for kind in KINDS
    for call in CALLS
    if kind != "multinomial" or call not in ORDINAL_ONLY
]


@pytest.mark.parametrize(("kind", "call"), CELLS)
def test_cell(kind, call):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.filterwarnings("ignore", "With .* there is no likelihood to profile")
        warnings.filterwarnings("ignore", category=DeprecationWarning, module="matplotlib")
        if kind in REFUSED.get(call, ()):
            with pytest.raises(ordreg.OrdregError):
                CALLS[call](fitted(kind))
        else:
            CALLS[call](fitted(kind))


def test_every_public_name_is_crossed(monkeypatch):
    """The calls above are run on a fit that records which of its members they use."""
    m, used = fitted("logit"), set()
    owners = {type(m): "", type(m.plot): "plot."}

    def record(self, name):
        if sys._getframe(1).f_code.co_filename == __file__:
            used.add(owners[type(self)] + name)
        return object.__getattribute__(self, name)

    for owner in owners:
        monkeypatch.setattr(owner, "__getattribute__", record, raising=False)
    for call in CALLS.keys() - {"random_effects"}:
        CALLS[call](fitted("cloglog") if call.endswith("hazard_ratios") else m)
    m.to_docx(io.BytesIO())  # once is enough: it writes the document that every kind prints
    public = {owners[type(part)] + name for part in (m, m.plot) for name in dir(part)}
    public = {name for name in public if not name.rpartition(".")[2].startswith("_")}
    assert public - used == set()
