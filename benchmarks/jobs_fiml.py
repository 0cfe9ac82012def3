"""Full-information correlations beside OpenMx, and their time up to 12 variables."""

from functools import partial

import numpy as np
import pandas as pd
from harness import Job, r_peer, timed

import ordreg

_MODEL = """
p <- ncol(d)
cuts <- sapply(d, function(x) qnorm(cumsum(table(x))[1:4] / sum(table(x))))
model <- mxModel("joint",
  mxMatrix("Stand", p, p, TRUE, cor(d), lbound = -0.99, ubound = 0.99, name = "R"),
  mxMatrix("Zero", 1, p, name = "M"), mxMatrix("Full", 4, p, TRUE, cuts, name = "T"),
  mxExpectationNormal("R", "M", names(d), thresholds = "T"),
  mxFitFunctionML(), mxData(mxFactor(d, levels = rep(list(0:4), p)), "raw"))
"""


def items(size: int, n: int = 1500) -> pd.DataFrame:
    """Simulated five-level items on one factor."""
    rng, loadings = np.random.default_rng(size), np.linspace(0.8, 0.6, size)
    latent = loadings * rng.normal(size=(n, 1))
    latent += np.sqrt(1 - loadings**2) * rng.normal(size=(n, size))
    return pd.DataFrame(np.searchsorted([-1.2, -0.4, 0.4, 1.2], latent)).add_prefix("q")


def fit(data: pd.DataFrame) -> np.ndarray:
    return ordreg.correlations(data, method="fiml").matrix.to_numpy()


def beside_openmx(size: int) -> Job:
    data, call = items(size), "mxRun(model, silent = TRUE, suppressWarnings = TRUE)"
    peer = r_peer(
        "OpenMx", ["OpenMx"], data, call, "m$R$values", _MODEL, 30, floor=5, tolerance=2e-3
    )
    return Job(f"full information, {size} items x 1,500", partial(fit, data), [peer])


def three() -> Job:
    return beside_openmx(3)


def five() -> Job:
    return beside_openmx(5)


def growth() -> Job:
    def smaller() -> str:
        times = {size: timed(partial(fit, items(size)))[0] for size in (4, 6, 8, 10)}
        return ", ".join(f"{size} items {seconds:.2g} s" for size, seconds in times.items())

    return Job("full information, 12 items x 1,500", partial(fit, items(12)), note=smaller)


JOBS = [three, five, growth]
