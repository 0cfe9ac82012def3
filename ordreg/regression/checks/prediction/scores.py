"""How well predicted probabilities forecast the observed levels, row by row."""

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.regression.families.base import Family, Rows
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.multinomial import Multinomial

SCORES = ("log_loss", "rps", "accuracy")


def ranked_probability_scores(p: Floats, y: Ints) -> Floats:
    """The mean over cutpoints of (P(Y <= j) - [y <= j]) ** 2, for probabilities (n, K)."""
    gaps = p.T[:-1].cumsum(axis=0)
    gaps -= np.arange(len(gaps))[:, None] >= y
    return np.einsum("ji,ji->i", gaps, gaps) / len(gaps)


def row_scores(family: Family, params: Floats, rows: Rows, y: Ints, p: Floats) -> Floats:
    """Each of `SCORES` for each row, (3, n), given the probabilities p at these parameters."""
    log_p = log_probabilities(family, params, rows, y, p)
    return np.array([-log_p, ranked_probability_scores(p, y), p.argmax(axis=1) == y])


def log_probabilities(family: Family, params: Floats, rows: Rows, y: Ints, p: Floats) -> Floats:
    """The log of each row's probability of its own level, also where that underflows."""
    own = p[np.arange(len(y)), y]
    with np.errstate(divide="ignore"):
        log_p = np.log(own)
    if (lost := np.flatnonzero(own < 1e-300)).size:
        if isinstance(family, Multinomial):
            log_p[lost] = family.log_likelihoods(params, rows.take(lost), y[lost])
        elif isinstance(family, Cumulative) and not family.crossed(params, rows.take(lost)):
            log_p[lost] = family.observed(params, rows.take(lost), y[lost]).log_p
    return log_p
