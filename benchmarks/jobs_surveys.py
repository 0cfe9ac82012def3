"""Fits under survey designs."""

import numpy as np
from harness import Job, python_peer, r_peer, simulated

import ordreg


def replicates():
    formula, data = simulated(10_000, 10)
    rng = np.random.default_rng(3)
    data["weight"] = rng.uniform(0.5, 2, len(data))
    columns = {f"rep{r}": data["weight"] * rng.choice([0.5, 1.5], len(data)) for r in range(80)}
    data = data.assign(**columns)
    survey = ordreg.Survey("weight", replicates=list(columns), method="fay", rho=0.5)
    setup = """d$y <- factor(d$y)
design <- svrepdesign(
  data = d, weights = ~weight, repweights = "rep[0-9]+", type = "Fay", rho = 0.5, mse = TRUE
)"""
    call = f"svyolr({formula}, design)"
    return Job(
        "80 replicates, 10,000 x 10",
        lambda: ordreg.fit(formula, data, survey=survey).bse.to_numpy(),
        [r_peer("svyolr", ["survey"], data, call, "SE(m)", setup, floor=25)],
    )


def _clustered(n):
    formula, data = simulated(n, 10)
    rng = np.random.default_rng(3)
    data["weight"] = rng.uniform(0.5, 2, n)
    data["stratum"], data["psu"] = rng.integers(100, size=n), rng.integers(4, size=n)
    return formula, data, ordreg.Survey("weight", "stratum", "psu")


def linearised():
    formula, data, survey = _clustered(100_000)
    setup = """d$y <- factor(d$y)
design <- svydesign(~psu, strata = ~stratum, weights = ~weight, nest = TRUE, data = d)"""
    return Job(
        "strata and clusters, 100,000 x 10",
        lambda: ordreg.fit(formula, data, survey=survey).bse.to_numpy(),
        [r_peer("svyolr", ["survey"], data, f"svyolr({formula}, design)", "SE(m)", setup)],
    )


def large():
    formula, data, survey = _clustered(1_000_000)

    def errors(**options):
        return ordreg.fit(formula, data, **options).bse.to_numpy()

    plain = python_peer("the fit without a design", errors, floor=0.5, tolerance=1e-2)
    return Job("strata and clusters, 1,000,000 x 10", lambda: errors(survey=survey), [plain])


JOBS = [replicates, linearised, large]
