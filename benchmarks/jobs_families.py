"""The adjacent-category, continuation-ratio and stereotype fits, and the lasso."""

import numpy as np
from harness import Job, python_peer, r_peer, simulated

import ordreg

_ORDER = "d$y <- ordered(d$y)"
_VGAM = {
    "adjacent": ("vglm({}, acat(parallel = TRUE), d)", 60),
    "continuation": ("vglm({}, sratio(parallel = TRUE), d)", 60),
    "stereotype": ("rrvglm({}, multinomial(refLevel = 1), d, Rank = 1)", 30),
}


def family_job(family):
    (formula, data), (call, floor) = simulated(100_000, 10), _VGAM[family]

    def ours():
        m = ordreg.fit(formula, data, family=family)
        return m.llf + 0 * m.bse.sum()

    name = f"VGAM::{call.partition('(')[0]}"
    peer = r_peer(name, ["VGAM"], data, call.format(formula), "logLik(m)", _ORDER, floor=floor)
    return Job(f"{family}, 100,000 x 10, 5 levels", ours, [peer])


def adjacent():
    return family_job("adjacent")


def continuation():
    return family_job("continuation")


def stereotype():
    return family_job("stereotype")


def lasso_job(alpha, l1_ratio, solvers):
    """Two levels, and 20 of 1,000 columns matter. The peers' slopes must be right to 1e-5."""
    from sklearn.linear_model import LogisticRegression

    from ordreg.sklearn import OrdinalClassifier

    rng = np.random.default_rng(0)
    x = rng.normal(size=(10_000, 1_000))
    y = x[:, :20] @ rng.normal(0, 0.5, 20) + rng.logistic(size=len(x)) > 0.3

    def peer(solver):
        # liblinear penalises its intercept, unless that is made large.
        model = LogisticRegression(
            C=1 / alpha, l1_ratio=l1_ratio, solver=solver, tol=1e-6, intercept_scaling=1e3
        )
        name = f"LogisticRegression, {solver}"
        return python_peer(name, lambda: model.fit(x, y).coef_, floor=2, tolerance=1e-5)

    model = OrdinalClassifier(alpha=alpha, l1_ratio=l1_ratio)
    return Job(
        f"alpha {alpha}, l1_ratio {l1_ratio}, 10,000 x 1,000",
        lambda: model.fit(x, y).coef_,
        list(map(peer, solvers)),
    )


def weak_lasso():
    return lasso_job(1, 1, ["liblinear", "saga"])


def lasso():
    return lasso_job(50, 1, ["liblinear", "saga"])


def elastic_net():
    return lasso_job(50, 0.5, ["saga"])


def wide_comparison():
    m = ordreg.fit(*simulated(20_000, 80))
    return Job("compare_multinomial(), 20,000 x 80", lambda: m.compare_multinomial().test.df)


def wide_diagnosis():
    m = ordreg.fit(*simulated(20_000, 80))
    return Job("diagnose(), 20,000 x 80", lambda: len(m.diagnose().findings))


JOBS = [
    adjacent,
    continuation,
    stereotype,
    weak_lasso,
    lasso,
    elastic_net,
    wide_comparison,
    wide_diagnosis,
]
