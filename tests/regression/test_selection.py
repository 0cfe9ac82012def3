"""The test against no predictors, variance inflation, and the choice of non-parallel terms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pool_support import DESIGN, imputations, pooled
from support import anes, reference

import ordreg
from ordreg import DataError, OrdregError, OrdregWarning

FROZEN = reference("contrasts")
ANES = anes()
FIVE = "y ~ age + income + selfLR + TVnews + ClinLR"


def test_the_likelihood_ratio_equals_rms_and_is_in_the_summary():
    m = ordreg.fit("Ozone ~ Temp + Wind", FROZEN["air"])
    assert (m.llr, m.null_test().df) == pytest.approx(FROZEN["llr"][:2])
    assert m.llr_pvalue == pytest.approx(np.exp(-m.llr / 2), rel=1e-9, abs=0)
    assert "chi-square = 107.371 on 2 df, p < 0.001" in str(m)
    assert np.isnan(ordreg.fit("y ~ 1", ANES).llr_pvalue)


def test_without_a_likelihood_ratio_the_test_is_walds():
    fits = (ordreg.fit("y ~ age + school", ANES, cluster="income"), pooled("y ~ age + school"))
    for m in fits:
        assert m.llr_pvalue == pytest.approx(m.wald_test(["age", "school"]).pvalue, rel=1e-9)
        with pytest.raises(OrdregError, match=r"null_test\(\)"):
            _ = m.llr
    assert fits[0].null_test().outcome in str(fits[0]) and "Likelihood ratio" not in str(fits[1])


def test_variance_inflation_equals_car():
    m = ordreg.fit("y ~ party * school + age + I((age / 50)**2) + income", ANES)
    theirs = pd.DataFrame(FROZEN["vif"]).drop(columns="_row")
    # polr's covariance comes from a numerical Hessian.
    assert_allclose(m.vif(), theirs, rtol=1e-3)


def test_variance_inflation_ignores_coding_units_and_the_design():
    plain = ordreg.fit("y ~ school + age + income", ANES, freq_weights="n").vif()
    moved = ANES.assign(age=1e9 + 1e3 * ANES["age"])
    other = ordreg.fit("y ~ C(school, Sum) + age + income", moved, sampling_weights="n").vif()
    assert_allclose(other, plain, rtol=1e-6)
    tied = ordreg.fit(FIVE, ANES, nonparallel="age", thresholds="equidistant", scale="income").vif()
    assert tied.loc["age", "df"] == 2 and tied.loc["scale: income", "gvif"] == pytest.approx(1)
    assert tied["gvif"].between(1, 1.5).all()


@pytest.mark.filterwarnings("ignore:The non-parallel curves cross")
def test_selection_takes_the_steps_of_wald_tests_on_clm():
    chosen, theirs = ordreg.fit(FIVE, ANES).select_nonparallel(), FROZEN["autofit"]
    assert chosen.selection["p_value"].to_dict() == pytest.approx(theirs["steps"] | theirs["free"])
    assert list(chosen.selection.index) == [*theirs["steps"], *theirs["free"]]
    assert chosen.llf == pytest.approx(theirs["llf"])
    direct = ordreg.fit(FIVE, ANES, nonparallel=list(theirs["free"]))
    pd.testing.assert_frame_equal(chosen.tidy(), direct.tidy())
    text = " ".join(str(chosen).split())
    assert "in turn: age (p = 0.728), TVnews (p = 0.448)" in text and "p-values here ignore" in text


def test_selection_frees_the_year_and_sex_in_the_survey(survey):
    m = ordreg.fit("warm ~ yr89 + male + white + age + ed + prst", survey)
    steps = m.select_nonparallel().selection
    assert list(steps.index[steps["slopes"] == "non-parallel"]) == ["yr89", "male"]
    assert list(steps.index[:4]) == ["white", "ed", "prst", "age"]


def test_selection_by_column_frees_the_one_level_that_needs_it():
    rng = np.random.default_rng(2)
    group = rng.choice(list("abc"), 1500)
    cuts = np.array([-1, 0, 1]) + np.outer(group == "c", [-0.7, 0, 0.7])
    data = {"g": group, "y": (rng.logistic(size=(1500, 1)) > cuts).sum(axis=1)}
    m = ordreg.fit("y ~ g", data)
    assert list(m.select_nonparallel(columns=True).slopes.index) == ["g[T.b]"]
    assert m.select_nonparallel().slopes.empty
    assert m.select_nonparallel(alpha=1e-300).params.equals(m.params)


def test_a_term_that_cannot_be_freed_stays_parallel():
    data = ANES.assign(rare=(ANES["y"] < 4) & (ANES.index % 20 == 0))
    with pytest.warns(OrdregWarning, match="too thin at some cutpoint to free 'rare'"):
        chosen = ordreg.fit("y ~ rare + age + selfLR", data).select_nonparallel()
    assert chosen.selection["slopes"].tolist() == ["not estimable", "parallel", "non-parallel"]


@pytest.mark.filterwarnings("ignore:The non-parallel curves cross")
def test_pooled_selection_gives_every_imputation_the_same_model():
    formula = "y ~ age + selfLR"
    chosen = pooled(formula, **DESIGN).select_nonparallel(alpha=0.01)
    direct = pooled(formula, nonparallel="selfLR", **DESIGN)
    pd.testing.assert_frame_equal(chosen.tidy(), direct.tidy())
    test = direct.wald_test("selfLR @ 1|2 = selfLR @ 2|3 = selfLR @ 3|4")
    assert chosen.selection.loc["selfLR", "p_value"] == pytest.approx(test.pvalue)
    assert len(chosen.fits) == len(imputations()) and "Stepwise" in str(chosen)


@pytest.mark.parametrize(
    "label", ["C(school, Treatment('a'))[T.c]", ["school[T.c]"], "school[c]"], ids=str
)
def test_one_free_column_equals_clm(label):
    m = ordreg.fit("y ~ C(school, Treatment('a')) + age", ANES, nonparallel=label)
    assert m.llf == pytest.approx(FROZEN["one_column"], abs=1e-7)
    assert m.anova()["df"].tolist() == [4, 1] and m.df_model == 5


def test_one_free_column_acts_as_its_own_variable_would():
    data = ANES.assign(
        band=pd.cut(ANES["educ"], [0, 3, 5, 7]).astype(str),
        b=ANES["school"] == "b",
        c=ANES["school"] == "c",
    )
    ours = ordreg.fit("y ~ band + age", data, nonparallel="band[T.(5, 7]] + age")
    by_hand = ordreg.fit("y ~ b + c + age", data, nonparallel="c + age")
    assert_allclose(ours.tidy(), by_hand.tidy(), rtol=1e-6)
    assert ours.wald_test("band").statistic == pytest.approx(by_hand.wald_test("b, c").statistic)
    assert_allclose(ours.predict(data), by_hand.predict(data), atol=1e-8)
    assert ours.brant().df == 2 and ours.nonparallel_tests()["df"]["band"] == 2
    assert ordreg.compare(ordreg.fit("y ~ band + age", data), ours)["df"].iloc[1] == 4


def test_refusals_are_in_words():
    with pytest.raises(DataError, match="A reference level has no column"):
        ordreg.fit("y ~ school", ANES, nonparallel="school[T.a]")
    with pytest.raises(OrdregError, match="at least three levels"):
        ordreg.fit("vote ~ age", ANES).select_nonparallel()
    with pytest.raises(OrdregError, match="takes no nonparallel="):
        ordreg.fit("y ~ selfLR", ANES, family="stereotype").select_nonparallel()
    assert not hasattr(ordreg.fit("y ~ age", ANES), "selection")
