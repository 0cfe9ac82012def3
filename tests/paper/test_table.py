"""Tables for articles: the figures are the fits' own, in the right cells, under the right words."""

import io
import re

import docx
import numpy as np
import pandas as pd
import pytest
from maketables import ETable
from statsmodels.iolib.summary2 import summary_col

import ordreg
from ordreg import OrdregError

DATA = ordreg.datasets.simulate_warm(900).assign(
    country=np.resize(["Norway", "Sweden", "USA"], 900),
    id=np.arange(900) // 15,
    w=np.resize([1.0, 2.0], 900),
    old=lambda d: d["age"] > 50,
)
SMALL = ordreg.fit("warm ~ male + age", DATA)
LARGE = ordreg.fit("warm ~ age + male * C(country, Treatment('USA'))", DATA)
POOLED = ordreg.pool(
    ordreg.fit("warm ~ male + age", DATA.assign(age=DATA["age"].mask(DATA["id"] == 0, age)))
    for age in (20, 45, 80)
)
X = " \N{MULTIPLICATION SIGN} "


def rows(table):
    """The cells by the first one of their row."""
    return {row[0]: list(row[1:]) for row in table.to_frame().itertuples(index=False)}


def names(formula, labels=None, **options):
    m = ordreg.fit(f"warm ~ {formula}", DATA, **options)
    table = ordreg.table(m, labels, uncertainty=None, thresholds=False, statistics=[])
    return table.to_frame().iloc[:, 0].tolist()


def test_fits_side_by_side():
    cells = rows(ordreg.table([SMALL, LARGE], below=False))
    for name, label in {"Women": "male[T.Women]", "A | SA": "A|SA"}.items():
        own = [(m.params[label], m.bse[label]) for m in (SMALL, LARGE)]
        assert cells[name] == [text for b, se in own for text in (f"{b:.3f}", f"({se:.3f})")]
    assert cells["USA"] == ["", "", "ref.", ""] and cells["Observations"][::2] == ["900", "900"]
    assert cells["AIC"][::2] == [f"{m.aic:.1f}" for m in (SMALL, LARGE)]
    assert list(cells)[:8] == ["male", "Men", "Women", "age", "country", "Norway", "Sweden", "USA"]


@pytest.mark.parametrize("method", ["wald", "profile"])
def test_odds_ratios_and_their_intervals(method):
    table = ordreg.table(SMALL, odds_ratios=True, alpha=0.1, method=method, p_values=True, digits=4)
    value, _, _, _, low, high = SMALL.odds_ratios(0.1, method).iloc[0]
    assert rows(table)["Women"] == [f"{value:.4f}", f"({low:.4f}, {high:.4f})", "<0.001"]
    assert rows(table)["SD | D"][::2] == [f"{SMALL.params['SD|D']:.4f}", ""]
    assert "(90% CI)" in str(table) and "Thresholds (not exponentiated)" in str(table)


def test_small_figures_get_the_decimals_that_they_need():
    m = ordreg.fit("warm ~ I(1000 * age)", DATA)
    assert float(rows(ordreg.table(m))["1000 * age"][0]) == pytest.approx(
        m.params.iloc[0], rel=0.05
    )


def test_stars_follow_the_p_values():
    table = ordreg.table(LARGE, stars=True, uncertainty=None, statistics=[])
    figures = [text for text in table.to_frame().iloc[:, 1] if text not in ("", "ref.")]
    expected = [sum(p < level for level in (0.05, 0.01, 0.001)) for p in LARGE.pvalues[:-3]]
    assert [text.count("*") for text in figures] == [*expected, 0, 0, 0] and max(expected) == 3


@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("I(ed**2) + np.log(age)", ["ed\N{SUPERSCRIPT TWO}", "log(age)"]),
        ("C(country, Sum)", ["country", "Norway vs. mean", "Sweden vs. mean"]),
        ("C(country, Poly)", ["country", "linear", "quadratic"]),
        ("ns(age, 2)", ["age (spline)", "term 1", "term 2"]),
        ("male:ed", ["ed within male", "Men", "Women"]),
        ("old * ed", ["old", "ed", f"old{X}ed"]),
        ("pd.cut(age, [0, 40, 99])", ["cut(age, [0, 40, 99])", "(0, 40]", "(40, 99]"]),
    ],
)
def test_formula_syntax_becomes_words(formula, expected):
    assert names(formula) == expected


def test_labels():
    labels = {
        "male": ("Sex", {"Men": "M"}),
        "Women": "F",
        "age": "Age",
        "yr89": {0: 1977, 1.0: 1989},
    }
    assert names("male + np.log(age) + yr89", labels | {"unused": "x", "ed": None}) == [
        *("Sex", "M", "F", "log(Age)", "yr89", "1977", "1989")
    ]
    assert names("male", {"male[T.Women]": "Female"})[-1] == "Female"
    assert list(SMALL.params.index[:1]) == ["male[T.Women]"]


def test_words_for_a_variable_do_not_go_to_a_level_of_the_same_name():
    data = DATA.assign(male=DATA["male"].map({"Men": "male", "Women": "female"}), D=DATA["age"])
    m, labels = ordreg.fit("warm ~ male + D", data), {"male": "Sex", "D": "Dose"}
    assert {"Sex", "male", "Dose", "SD | D"} <= rows(ordreg.table(m, labels)).keys()
    effects = ordreg.table(m.marginal_effects(), labels)
    assert "male - female" in rows(effects) and str(effects).count("Dose") == 1


def test_a_column_keeps_a_name_that_looks_like_syntax():
    data = DATA.rename(
        columns={"age": "ed-years", "prst": "C(ed)", "male": "term", "white": "item"}
    )
    m = ordreg.fit("warm ~ `ed-years` + `C(ed)` + term", data)
    assert list(rows(ordreg.table(m, {"ed": "Education"})))[:2] == ["ed-years", "C(ed)"]
    means = m.average_predictions(by=["term", "item"], which="mean")
    assert list(rows(ordreg.table(means)))[:2] == ["term: Men", "item: NotWhite"]
    assert m.plot.probabilities("ed-years", by="term").axes[1].get_title() == "term: Women"


def test_an_interaction_is_one_row_in_either_order():
    a, b = (ordreg.fit(f"warm ~ {f}", DATA) for f in ("male * country", "country * male"))
    cells = rows(ordreg.table([a, b], uncertainty=None))
    assert cells[f"Women{X}USA"] == [f"{a.params['male[T.Women]:country[T.USA]']:.3f}"] * 2
    assert f"USA{X}Women" not in cells


def test_each_fit_has_its_own_reference():
    cells = rows(ordreg.table([ordreg.fit("warm ~ country", DATA), LARGE], uncertainty=None))
    assert cells["Norway"][0] == cells["USA"][1] == "ref." != cells["Norway"][1]


def test_sections_come_from_roles():
    kinds = [{"nonparallel": "male"}, {"scale": "male"}, {"family": "stereotype"}]
    fits = [ordreg.fit("warm ~ male + age", DATA, **options) for options in kinds]
    fits.append(ordreg.fit("warm ~ male + (1 | id)", DATA))
    cells = rows(ordreg.table(fits, {"id": "Area"}, uncertainty=None))
    headings = [role.heading for m in fits[:3] for role, n in m._parameters.roles.items() if n]
    assert set(headings) - set(cells) == {"Slopes"} and "Random effects" in cells
    assert cells["SD: Area"] == ["", "", "", f"{fits[3].params['sd: id']:.3f}"]
    assert (
        cells["Groups: Area"][3] == "60" and cells["phi: D"][2] == f"{fits[2].params['phi: D']:.3f}"
    )


def test_a_threshold_is_named_for_the_levels_that_it_parts():
    m = ordreg.fit("warm ~ male + age", DATA, family="stereotype")
    cells = rows(ordreg.table(m, {"SA": "Top"}))
    assert cells["SD | Top"][0] == f"{m.params['SD|SA']:.3f}" and "A | Top" not in cells


def test_a_factor_with_one_level_freed():
    m = ordreg.fit("warm ~ country", DATA, nonparallel="country[T.USA]")
    cells = rows(ordreg.table(m))
    assert cells["Sweden"][0] == f"{m.params['country[T.Sweden]']:.3f}" and "country: USA" in cells
    assert len(m.plot.coefficients().collections[1].get_offsets()) == 4


def test_a_multinomial_fit_has_a_column_a_level():
    m = ordreg.multinomial("warm ~ male", DATA)
    table = ordreg.table(m, odds_ratios=True, uncertainty=None)
    assert rows(table)["Women"] == [f"{x:.2f}" for x in np.exp(m.slopes.iloc[0])]
    assert rows(table)["Intercept"] == [f"{x:.2f}" for x in m.intercepts]
    assert table.to_frame().columns[3] == "SA vs. SD, Odds ratio"


def test_surveys_and_pooled_fits_have_their_own_intervals_and_no_likelihood():
    weighted = ordreg.fit("warm ~ male + age", DATA, sampling_weights="w", cluster="id")
    table = ordreg.table(
        {"W": weighted, "P": POOLED}, uncertainty="intervals", digits=5, below=False
    )
    limits = [m.conf_int().loc["age"] for m in (weighted, POOLED)]
    assert rows(table)["age"][1::2] == [f"({low:.5f}, {high:.5f})" for low, high in limits]
    assert rows(table)["Clusters"][0] == "60" and rows(table)["Imputations"][2] == "3"
    assert "Log-likelihood" not in rows(table)
    assert "W: Weighted by w. Standard errors: design-based" in " ".join(str(table).split())


def test_a_pooled_fit_has_its_clusters():
    frames = (DATA.assign(age=DATA["age"].mask(DATA["id"] == 0, age)) for age in (20, 80))
    pooled = ordreg.pool(ordreg.fit("warm ~ age", data, cluster="id") for data in frames)
    assert rows(ordreg.table(pooled))["Clusters"][0] == "60"


def test_what_is_left_out_is_named():
    table = ordreg.table(LARGE, terms="country", statistics="nobs", rows={"Sample": "all"})
    assert list(rows(table))[:5] == ["country", "Norway", "Sweden", "USA", "Thresholds"]
    assert f"Also in the model: age, male, male{X}country." in " ".join(str(table).split())
    assert rows(table)["Sample"][0] == "all"
    fine = ordreg.fit("prst ~ age", DATA[:500])
    text = " ".join(str(ordreg.table([SMALL, fine])).split())
    assert (
        "(2): prst:" in text and "Thresholds are not shown" in text and "same observations" in text
    )


def test_other_kinds_of_result():
    m = ordreg.polychoric(DATA["warm"], DATA["yr89"])
    assert f"{m.params.iloc[0]:.3f}" in str(ordreg.table(m))
    assert f"male{X}country" in rows(ordreg.table(LARGE.anova()))


def test_a_frame_of_ones_own():
    counts = pd.crosstab(DATA["yr89"], DATA["male"])
    cells = ordreg.table(counts, {"yr89": ("Year", {1: "1989"}), "male": {"Men": "M"}}).to_frame()
    assert list(cells) == ["Year", "M", "Women"]
    assert cells.iloc[1].tolist() == ["1989", *map(str, counts.loc[1])]
    prose = pd.Series({"Mean age of all": 45.5})
    assert rows(ordreg.table(prose, {"age": "Years"})) == {"Mean age of all": ["45.500"]}


def test_effects_have_a_column_a_level():
    effects = LARGE.marginal_effects(["country", "age"], alpha=0.1)
    table = ordreg.table(effects, {"USA": "US", "warm": {"SA": "Top"}}, digits=4, below=False)
    norway = effects.query("contrast == 'Norway - USA'")
    assert rows(table)["Norway - US"][::2] == [f"{x:z.4f}" for x in norway["estimate"]]
    assert table.to_frame().columns[-1] == "warm, Top, (90% CI)"
    assert rows(table)["age"][1] == "({:.4f}, {:.4f})".format(
        *effects.iloc[8][["conf_low", "conf_high"]]
    )


def test_groups_can_run_across():
    means = LARGE.average_predictions({"age": [20, 60]}, "country", "mean")
    cells = rows(ordreg.table(means, across="country", uncertainty=None, digits=2))
    assert cells["60"] == [f"{x:.2f}" for x in means.query("age == 60")["estimate"]]


def test_every_format_has_the_figures_and_text_stays_text():
    nasty = "<b>a & b</b> | $x_1$ \\bad{ 5%"
    table = ordreg.table(
        {nasty: SMALL, "B": LARGE}, {"age": nasty}, stars=True, title=nasty, notes=nasty
    )
    figure, stream = f"{LARGE.params['age']:.3f}", io.BytesIO()
    assert all(
        figure in x for x in (str(table), table.as_html(), table.as_latex(), table.as_markdown())
    )
    assert "<b>" not in table.as_html() + table.as_markdown() and r"\bad" not in table.as_latex()
    lines = [x for x in table.as_markdown().splitlines() if x.startswith("|")]
    assert len({len(re.findall(r"(?<!\\)\|", line)) for line in lines}) == 1
    table.to_docx(stream)
    [grid] = docx.Document(stream).tables
    cells = {row.cells[0].text: [cell.text for cell in row.cells] for row in grid.rows}
    assert figure in cells[nasty] and grid.rows[0].cells[1].text == nasty


def test_a_wide_table_is_split_between_fits():
    table = ordreg.table([SMALL] * 7, stars=True, below=False)
    file = docx.Document()
    table.to_docx(file)
    widths = [len(grid.columns) - 1 for grid in file.tables]
    assert len(widths) > 1 and sum(widths) == 21 and not any(width % 3 for width in widths)
    assert table.as_latex().count(r"\begin{tabular}") > 1


def test_other_libraries_tables():
    kinds = [ordreg.multinomial("warm ~ male", DATA), ordreg.fit("warm ~ male + (1 | id)", DATA)]
    fits = [SMALL, POOLED, ordreg.fit("warm ~ male", DATA, cluster="id"), *kinds]
    column = str(summary_col(fits, float_format="%.3f", include_r2=False))
    made = ETable(fits, coef_fmt="b:.3f (se:.3f)").df.to_string()
    for m in fits:
        figures = f"{m.params.iloc[0]:.3f}", f"({m.bse.iloc[0]:.3f})"
        assert all(text in column for text in figures) and " ".join(figures) in made
    assert made.count("warm") and made.count("900") == len(fits)


@pytest.mark.parametrize(
    ("fits", "options", "words"),
    [
        ([], {}, "It got none"),
        ("warm ~ age", {}, "It got str"),
        ([SMALL, SMALL.tidy()], {}, "OrdinalFit, DataFrame"),
        (ordreg.fit("warm ~ age", DATA, link="probit"), {"odds_ratios": True}, "probit"),
        (SMALL.tidy(), {"odds_ratios": True}, "does not apply"),
        (POOLED, {"method": "profile", "odds_ratios": True}, "no likelihood"),
        (SMALL, {"labels": ["Age"]}, "takes a dict"),
        (SMALL, {"labels": {"age": 3}}, "takes text"),
        (SMALL, {"labels": {"Men": "x", "Women": "x"}}, "Two rows"),
        (SMALL, {"terms": "sex"}, "Unknown term"),
        (SMALL, {"statistics": "r2"}, "Unknown statistic"),
        (SMALL, {"uncertainty": "se"}, "'errors', 'intervals'"),
        (SMALL, {"digits": -1}, "whole number"),
        (SMALL, {"alpha": 95}, "between 0 and 1"),
        (SMALL, {"rows": {"a": [1, 2]}}, "each of the 1 fits"),
        (pd.DataFrame({"estimate": []}), {}, "no rows"),
    ],
)
def test_refusals(fits, options, words):
    with pytest.raises(OrdregError, match=words):
        ordreg.table(fits, **options)


def test_statistics_keep_their_order_where_fits_have_different_ones():
    clustered = ordreg.fit("warm ~ male", DATA, cluster="id")
    names = list(rows(ordreg.table([SMALL, clustered, POOLED])))
    assert names[-7:-3] == ["Observations", "Clusters", "Imputations", "Log-likelihood"]


@pytest.mark.parametrize("fit", [SMALL, POOLED])
def test_any_table_of_estimates_says_what_its_intervals_cover(fit):
    for estimates in (fit.contrast("male + age", 0.1), fit.tidy(0.1)):
        assert "90% " in str(ordreg.table(estimates))


def test_ratios_of_probabilities_cannot_be_taken_for_odds_ratios():
    ratios = SMALL.marginal_effects("male", which="exceedance", ratios=True)
    assert "not of odds" in " ".join(str(ordreg.table(ratios)).split())
    assert "probabilit" not in str(ordreg.table(SMALL.odds_ratios()))


def test_a_note_names_the_shares_that_it_is_about():
    parts = {
        "Raw": ordreg.shares(DATA, "warm"),
        "Design": ordreg.shares(DATA, "warm", sampling_weights="w"),
    }
    assert "Design: Weighted by w" in " ".join(str(ordreg.table(parts)).split())


@pytest.mark.parametrize(
    ("family", "words"),
    [("adjacent", "just below"), ("continuation", "that reach it"), ("stereotype", "the lowest")],
)
def test_a_family_says_what_its_odds_are_of(family, words):
    table = ordreg.table(ordreg.fit("warm ~ male", DATA, family=family), odds_ratios=True)
    assert words in " ".join(str(table).split())


def test_ratios_and_differences_of_one_contrast_share_a_row():
    parts = {
        "Odds ratio": SMALL.odds_ratios(terms="male"),
        "Win": SMALL.win_probability("male"),
        "Mean": SMALL.marginal_effects("male", which="mean"),
    }
    table = ordreg.table(parts, {"male": {"Men": "M", "Women": "F"}}, uncertainty=None)
    assert rows(table)["F vs. M"] == [f"{x['estimate'].item():.3f}" for x in parts.values()]
    assert len(rows(table)) == 2 and table.to_frame().columns[1] == "Odds ratio"


def test_notes_use_the_labels():
    data = DATA.assign(warm=DATA["warm"].mask(DATA["id"] == 3), s=DATA["id"] % 2)
    labels = {"w": "weights", "id": "towns", "s": "regions", "old": "Elders", "warm": "Warmth"}
    design = {"survey": ordreg.Survey("w", "s", "id"), "subpop": "old"}
    for result in (
        ordreg.fit("warm ~ male", data, **design),
        ordreg.shares(data, "warm", **design),
    ):
        text = " ".join(str(ordreg.table(result, labels)).split())
        assert "Weighted by weights" in text and "Subpopulation: Elders" in text
        assert "60 clusters in towns, 2 strata in regions" in text
    assert "missing values (Warmth: " in text and "missing values (warm: " in result.notes[-1]


def test_a_comparison_names_regressions_by_their_formulas():
    formulas = ["warm ~ 1", "warm ~ age", "warm ~ age + ed"]
    table = ordreg.table(ordreg.compare(*(ordreg.fit(formula, DATA) for formula in formulas)))
    assert list(table.to_frame()["model"]) == formulas


def test_tables_of_tests_have_headings_for_readers():
    larger = ordreg.fit("warm ~ male + age + ed", DATA)
    cells = ordreg.table(ordreg.compare(SMALL, larger)).to_frame()
    assert list(cells)[1:8] == [
        "Parameters",
        "Log-likelihood",
        "AIC",
        "BIC",
        "Statistic",
        "df",
        "p",
    ]
    assert cells["AIC"].tolist() == [f"{m.aic:.1f}" for m in (SMALL, larger)]
    assert cells["model"].tolist() == ["(1)", "(2)"]
    brant = SMALL.brant()
    statistic = brant.table.loc["age", "statistic"]
    assert rows(ordreg.table(brant, {"age": "Years"}, digits=4))["Years"][0] == f"{statistic:.4f}"


def test_a_factor_model_is_in_words_and_has_its_fit_indices():
    answers = ordreg.datasets.simulate_scale(400).assign(g=np.resize([1, 2], 400))
    s = ordreg.sem("worry =~ q1 + q2 + q3 + q4\nq1 ~~ q2", answers, group="g")
    labels = {"worry": "Worry", "q1": "Tense", "g": {2: "Late"}}
    table = ordreg.table(s, labels, uncertainty=None)
    cells, names = rows(table), table.to_frame().iloc[:, 0].tolist()
    assert names[names.index("Worry (Late)") + 1] == "Tense"
    assert cells["Tense with q2 (Late)"] == [f"{s.params['q1 ~~ q2 [2]']:.3f}"]
    assert cells["RMSEA"] == [f"{s.fit_indices['rmsea']:.3f}"] and "WLSMV" in str(table)
    plain = ordreg.sem("worry =~ q1 + q2 + q3 + q4", answers, group="g")
    assert "(1) worry =~ q1 + q2 + q3 + q4" in str(ordreg.table(ordreg.compare(plain, s)))


def test_a_twin_models_slopes_do_not_stand_among_its_shares():
    twins = ordreg.datasets.simulate_twins(300, seed=2)
    m = ordreg.twin("smoking ~ age", twins, "pair", "zygosity")
    names = list(rows(ordreg.table(m)))
    assert names[3:6] == ["E", "Slopes", "age"] and "pairs" in str(ordreg.table(m))
    assert "(95% CI)" in str(ordreg.table(m.components))


def test_word_wraps_a_table_before_it_splits_one():
    long = {level: f"Answered with {level} at the interview" for level in SMALL.levels}
    labels = {"warm": long, "male": "Sex of the respondent, as reported"}
    for result in (SMALL.marginal_effects("male"), ordreg.compare(SMALL, LARGE)):
        stream = io.BytesIO()
        ordreg.table(result, labels).to_docx(stream)
        [grid] = docx.Document(stream).tables
        assert sum(column.width.inches for column in grid.columns) < 6.51


def test_centred_and_standardised_variables_are_in_words():
    found = names("center(log(age)) + scale(ed)", {"age": "Age"})
    assert found == ["log(Age) (centred)", "ed (standardised)"]
