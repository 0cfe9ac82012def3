"""How well predicted probabilities forecast the observed levels, row by row."""

import numpy as np

from ordreg.numerics.arrays import Floats, Ints, chunks
from ordreg.numerics.interval import level_probabilities
from ordreg.numerics.rows import Rows
from ordreg.regression.families.cumulative.model import CumulativeModel
from ordreg.regression.families.response_model import ResponseModel

SCORES = ("log_loss", "rps", "accuracy")


def ranked_probability_scores(p: Floats, y: Ints) -> Floats:
    """The mean over cutpoints of (P(Y <= j) - [y <= j]) ** 2, for probabilities (n, K)."""
    gaps = p.T[:-1].cumsum(axis=0)
    gaps -= np.arange(len(gaps))[:, None] >= y
    return np.einsum("ji,ji->i", gaps, gaps) / len(gaps)


def row_scores(family: ResponseModel, params: Floats, rows: Rows, y: Ints, p: Floats) -> Floats:
    """Each of `SCORES` for each row, (3, n), given the probabilities p at these parameters."""
    log_p = log_probabilities(family, params, rows, y, p)
    return np.array([-log_p, ranked_probability_scores(p, y), p.argmax(axis=1) == y])


def brier_scores(p: Floats, y: Ints) -> Floats:
    """The sum over levels of (P(Y = j) - [y = j]) ** 2."""
    return 1 + np.einsum("ij,ij->i", p, p) - 2 * p[np.arange(len(y)), y]


def interpolated_scores(family: CumulativeModel, params: Floats, rows: Rows, y: Ints) -> Floats:
    """`row_scores` and then the Brier score, (4, n), for a family that `can_interpolate`.

    A level's probability and scores are smooth in a row's location. So they are worked out for
    every level at a few locations only, and each row interpolates those of its own level.
    """
    scores, tau = np.zeros((4, len(y))), params[family.layout.tau]
    scores[0] = -family.log_probabilities(params, rows, y)
    for members, nodes, basis in family.panels(family.location(params, rows)):
        cuts, own = tau - nodes[:, None], y[members]
        p = level_probabilities(family.link, cuts)
        # The ranked score sums P(Y <= j) ** 2 below the observed level, and P(Y > j) ** 2 above.
        ranked = np.zeros(p.shape)
        ranked[:, 1:] += (family.link.cdf(cuts) ** 2).cumsum(axis=1)
        ranked[:, :-1] += (family.link.sf(cuts[:, ::-1]) ** 2).cumsum(axis=1)[:, ::-1]
        own_p, own_ranked = (np.einsum("in,ni->i", basis, table[:, own]) for table in (p, ranked))
        scores[1, members] = own_ranked / len(tau)
        scores[3, members] = 1 + basis @ np.einsum("nj,nj->n", p, p) - 2 * own_p
        # Few rows' levels are as probable as the nodes' modes, and only those can be modes.
        rival = (basis @ p[:, np.unique(p.argmax(axis=1))]).max(axis=1)
        contenders = np.flatnonzero(own_p > rival * (1 - 1e-9))
        for part in chunks(len(contenders), family.n_levels):
            which = contenders[part]
            scores[2, members[which]] = (basis[which] @ p).argmax(axis=1) == own[which]
    return scores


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
