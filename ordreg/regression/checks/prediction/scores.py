"""How well predicted probabilities forecast the observed levels, row by row."""

import numpy as np

from ordreg.numerics.arrays import Floats, Ints, running_sums
from ordreg.numerics.rows import Rows
from ordreg.regression.families.response_model import ResponseModel

SCORES = ("log_loss", "rps", "accuracy")


def ranked_probability_scores(p: Floats, y: Ints) -> Floats:
    """The mean over cutpoints of (P(Y <= j) - [y <= j]) ** 2, for probabilities (n, K)."""
    gaps = running_sums(p.T[:-1])
    gaps -= np.arange(len(gaps))[:, None] >= y
    return np.einsum("ji,ji->i", gaps, gaps) / len(gaps)


def row_scores(family: ResponseModel, params: Floats, rows: Rows, y: Ints, p: Floats) -> Floats:
    """Each of `SCORES` for each row, (3, n), given the probabilities p at these parameters."""
    log_p = log_probabilities(family, params, rows, y, p)
    return np.array([-log_p, ranked_probability_scores(p, y), p.argmax(axis=1) == y])


def brier_scores(p: Floats, y: Ints) -> Floats:
    """The sum over levels of (P(Y = j) - [y = j]) ** 2."""
    return 1 + np.einsum("ij,ij->i", p, p) - 2 * p[np.arange(len(y)), y]


def log_probabilities(
    family: ResponseModel, params: Floats, rows: Rows, y: Ints, p: Floats
) -> Floats:
    """The log of each row's probability of its own level, also where that underflows."""
    own = p[np.arange(len(y)), y]
    with np.errstate(divide="ignore"):
        log_p = np.log(own)
    if (lost := np.flatnonzero(own < 1e-300)).size:
        log_p[lost] = family.log_probabilities(params, rows.take(lost), y[lost])
    return log_p
