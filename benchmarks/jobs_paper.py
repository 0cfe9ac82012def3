"""An article's tables and figures, each saved as a journal would get it."""

import io

import matplotlib
import numpy as np
from harness import Job, r_peer, simulated, survey

import ordreg

FORMULAS = ["warm ~ male + age", "warm ~ male + age + white + ed", "warm ~ male * age + white + ed"]


def _saved(picture):
    picture.figure.savefig(io.BytesIO(), format="png")
    matplotlib.pyplot.close("all")


def word_table():
    name, data = survey()
    fits = [ordreg.fit(formula, data) for formula in FORMULAS]
    return Job(
        f"three fits as a Word table, {name}",
        lambda: ordreg.table(fits, odds_ratios=True, stars=True).to_docx(io.BytesIO()),
        limit=1,
    )


def likert_bars():
    name, data = survey()
    return Job(
        f"shares as diverging bars, {name}",
        lambda: _saved(ordreg.shares(data, "warm", ["yr89", "male"]).plot("diverging")),
        limit=1,
    )


def comparison():
    name, data = survey()
    m = ordreg.fit(FORMULAS[1], data)
    return Job(f"plot.comparison, {name}", lambda: _saved(m.plot.comparison("age")), limit=1)


def overlay():
    name, data = survey()
    m = ordreg.fit(FORMULAS[2], data)
    return Job(
        f"plot.probabilities with groups overlaid, {name}",
        lambda: _saved(m.plot.probabilities("age", by="male", overlay=True)),
        limit=1,
    )


def shares():
    data, rng = simulated(100_000, 1)[1], np.random.default_rng(3)
    data["weight"], data["state"] = rng.uniform(0.5, 2, len(data)), rng.integers(50, size=len(data))
    data["stratum"], data["psu"] = (
        rng.integers(100, size=len(data)),
        rng.integers(4, size=len(data)),
    )
    design = ordreg.Survey("weight", "stratum", "psu")
    setup = """d$y <- factor(d$y)
design <- svydesign(~psu, strata = ~stratum, weights = ~weight, nest = TRUE, data = d)"""
    call, answer = "svyby(~y, ~state, design, svymean)", "as.vector(t(as.matrix(SE(m))))"
    return Job(
        "shares in 50 groups of a survey, 100,000 rows",
        lambda: ordreg.shares(data, "y", "state", design).table["std_error"].to_numpy(),
        [r_peer("svyby", ["survey"], data, call, answer, setup)],
    )


JOBS = [word_table, likert_bars, comparison, overlay, shares]
