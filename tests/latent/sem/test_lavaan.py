"""Least-squares fits, and what follows from them, against lavaan and semTools."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sem_support import bfi, complete, scales
from support import reference

import ordreg

FROZEN = reference("sem")
OPTIONS = {
    "uls": {"estimator": "uls"},
    "wls": {"estimator": "wls"},
    "theta": {"parameterization": "theta"},
    "weighted": {"sampling_weights": "weight"},
    "bifactor": {"orthogonal": True},
    "groups": {"group": "gender", "equal": ["thresholds", "loadings"]},
}


@cache
def fitted(case):
    data = bfi() if case == "pairwise" else complete()
    return ordreg.sem(FROZEN["fits"][case]["model"], data, robust=False, **OPTIONS.get(case, {}))


@cache
def two_scales():
    return ordreg.sem(scales("NE"), complete(), robust=False)


def assert_same_table(ours, frozen, atol=2e-4, rtol_se=1e-3):
    """Every estimate and error. lavaan leaves a factor's sign to its start."""
    found = set()
    for row in pd.DataFrame(frozen).itertuples():
        names = {"~1": [f"{row.lhs} ~ 1"], ":=": [row.lhs]}.get(
            row.op, [f"{row.lhs} {row.op} {row.rhs}"]
        )
        names += [f"{row.rhs} ~~ {row.lhs}"] * (row.op == "~~")
        names = [x for name in names for x in (f"{name} [{row.group}]", name) if x in ours.index]
        if not names:
            assert row.lhs == row.rhs, row  # a variance that follows from the parameters
            continue
        found.add(names[0])
        assert_allclose(ours.loc[names[0], "estimate"], row.estimate, atol=atol, err_msg=names[0])
        assert_allclose(ours.loc[names[0], "std_error"], row.se, rtol=rtol_se, err_msg=names[0])
    assert found == set(ours.index)


def assert_same_indices(ours, frozen, names=("chisq", "df", "cfi", "tli", "rmsea")):
    assert_allclose(ours[list(names)], [frozen[name] for name in names], rtol=2e-4)
    assert_allclose(ours["chisq_unscaled"], frozen["unscaled"], rtol=1e-5)
    limits = frozen["rmsea.ci.lower"], frozen["rmsea.ci.upper"]
    assert_allclose(ours[["rmsea_low", "rmsea_high"]], limits, atol=1e-4)


@pytest.mark.parametrize("case", [case for case in FROZEN["fits"] if case != "mediator"])
def test_estimates_and_errors(case):
    assert_same_table(fitted(case).tidy(), FROZEN["fits"][case]["params"])


def test_an_ordinal_mediator():
    """lavaan's errors differ by 2% here. Ours are those that the theta parameterization implies."""
    frozen, ours = FROZEN["fits"]["mediator"], fitted("mediator").tidy()
    theirs = pd.DataFrame(frozen["params"]).query("op == '~'")
    assert_allclose(ours["estimate"][theirs.lhs + " ~ " + theirs.rhs], theirs.estimate, atol=1e-5)
    theta = ordreg.sem(frozen["model"], complete(), robust=False, parameterization="theta")
    assert_allclose(ours.iloc[:, :2], theta.standardized().loc[ours.index].iloc[:, :2], atol=1e-6)


# Under a design the test allows for the noise in the statistics' covariance, and lavaan's does not.
@pytest.mark.parametrize("case", [case for case in FROZEN["fits"] if case != "weighted"])
def test_indices(case):
    frozen, ours = FROZEN["fits"][case]["indices"], fitted(case).fit_indices
    assert_same_indices(ours, frozen)
    assert_allclose(ours["srmr"], frozen["srmr"], rtol=1e-3)


@pytest.mark.parametrize("case", [k for k, v in FROZEN["fits"].items() if "standardized" in v])
def test_standardized(case):
    assert_same_table(fitted(case).standardized(), FROZEN["fits"][case]["standardized"])


def test_five_factors_of_bfi_have_the_published_figures():
    fit = fitted("five")
    indices = fit.fit_indices
    assert indices[["chisq_unscaled", "chisq", "df"]].round(2).tolist() == [6055.94, 6049.28, 265]
    assert indices[["cfi", "rmsea"]].round(3).tolist() == [0.824, 0.095]
    loadings = [0.86275, 0.82564, 0.73825, 0.70449, 0.55855]
    assert_allclose(fit.loadings.loc["N1":"N5", "N"], loadings, atol=1e-5)
    by_default = ordreg.sem(scales("ACENO"), complete())
    assert_allclose(by_default.params, fit.params)
    assert_allclose(by_default.fit_indices["chisq_unscaled"], indices["chisq_unscaled"])


def test_scaled_difference():
    big = ordreg.sem(scales("NE") + "\nN1 ~~ N2\nN =~ E5", complete(), robust=False)
    row, frozen = ordreg.compare(two_scales(), big).iloc[1], FROZEN["difference"]
    assert_allclose([row["statistic"], row["df"]], [frozen["statistic"], frozen["df"]], rtol=1e-4)
    assert row["test"] == "scaled difference"


def test_modification_indices():
    frozen = pd.DataFrame(FROZEN["modification"]).query("lhs != rhs")
    ours = two_scales().modification_indices()
    ours.index = [" ".join(sorted(name.split())) for name in ours.index]
    theirs = [" ".join(sorted(row)) for row in frozen[["lhs", "op", "rhs"]].to_numpy()]
    assert set(theirs) == set(ours.index)
    assert_allclose(ours.loc[theirs, "unscaled"], frozen["mi"], rtol=1e-3, atol=1e-3)
    shrunk = 1 - 1 / len(complete())  # lavaan's gradient has n - 1, and its information n
    assert_allclose(ours.loc[theirs, "expected_change"] * shrunk, frozen["epc"], atol=1e-5)


def test_residuals():
    assert_allclose(two_scales().residuals(), FROZEN["residuals"], atol=1e-5)
    assert_allclose(two_scales().residuals("z"), FROZEN["residual_z"], rtol=1e-3, atol=1e-3)


def test_scores():
    assert_allclose(two_scales().scores()[["N", "E"]].head(20), FROZEN["scores"], atol=2e-4)


def test_reliability():
    model = "N =~ N1 + N2 + N3 + N4 + N5\nA =~ A2 + A3 + A4 + A5"
    ours, frozen = ordreg.sem(model, complete()).reliability(), FROZEN["reliability"]
    assert_allclose(ours["ordinal_alpha"], frozen["alpha.ord"], atol=1e-5)
    assert_allclose(ours["categorical_omega"], frozen["omega3"], atol=1e-5)


@pytest.mark.parametrize(
    ("case", "options"),
    [
        ("invariance", {"group": "gender"}),
        ("partial", {"group": "gender", "partial": ["N =~ N5", "N5 ~ 1"]}),
        ("occasions", {"occasions": ["first", "second"]}),
    ],
)
def test_steps_of_invariance(case, options):
    frozen = FROZEN[case]
    found = ordreg.invariance(frozen["model"], complete(), robust=False, **options)
    for fit, indices in zip(found.fits.values(), frozen["indices"], strict=True):
        assert_same_indices(fit.fit_indices, indices)
    assert_allclose(found.table["df"][1:], frozen["df"])
    assert_allclose(found.table["statistic"][1:], frozen["statistic"], rtol=1e-3)
    assert_same_table(found.fits["intercepts"].tidy(), frozen["last"])
    # The same step, as semTools spells it out with labels.
    spelt = ordreg.sem(frozen["last_syntax"], complete(), group=options.get("group"), robust=False)
    assert_allclose(spelt.fit_indices, found.fits["intercepts"].fit_indices, rtol=1e-6)
    assert np.isnan(found.table.loc["configural", "p_value"])
