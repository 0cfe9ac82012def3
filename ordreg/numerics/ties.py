"""Newton's step where neighbouring thresholds may meet, but not cross.

A level that is some row's only one keeps its two thresholds apart, since that row's likelihood
would vanish. With censored responses a level may have no such row, and the maximum often gives it
no mass. Such a gap between thresholds is called loose here, and a closed one a tie.

Each step opens the most promising tie in every run of them, and closes the gaps that it would
otherwise overshoot. This is the support reduction of Groeneboom, Jongbloed and Wellner (2008,
Scandinavian Journal of Statistics 35, 385-399). Few gaps are ever open, so the steps stay cheap.
"""

import numpy as np

from ordreg.numerics.arrays import Bools, Floats, sum_at
from ordreg.numerics.information import Cholesky, Information

CLOSED = 1e-10  # a narrower gap is a tie


def ties_among(thresholds: Floats, information: Information) -> Bools:
    """Which gaps between the thresholds are closed."""
    return information.loose & (np.diff(thresholds) < CLOSED)


def step_in_order(
    point: Floats, gradient: Floats, information: Information
) -> tuple[Floats, Cholesky | None, bool]:
    """A step uphill that crosses no thresholds, its factor, and whether that is undamped.

    The thresholds are the information's tail. There is no factor if even damping fails.
    """
    m, loose = len(information.corner), information.loose
    gaps, tied = np.diff(point[m:]), ties_among(point[m:], information)
    kept_closed = tied & ~_best_to_open(gradient[m:], tied)
    # Closing every gap that the step overshoots is quick, but it need not lead uphill. Closing only
    # those that were just opened always does, with a step that stops at the first other one.
    for closable in (loose, tied):
        closed = kept_closed.copy()
        while True:
            factor, exact = information.damped_cholesky(closed)
            if factor is None:
                return np.zeros(len(point)), None, False
            step = np.concatenate([np.zeros(m + 1), -np.cumsum(gaps * closed)])
            step += factor.solve(gradient - information.dot(step[:, None])[:, 0])
            change = np.diff(step[m:])
            overshot = loose & ~closed & (gaps + change < 0)
            if not (overshot & closable).any():
                break
            closed |= overshot & closable
        if overshot.any():
            step *= (gaps[overshot] / -change[overshot]).min()
        if gradient @ step >= step @ information.dot(step[:, None])[:, 0] / 2:
            break
    return step, factor, exact


def _best_to_open(gradient: Floats, tied: Bools) -> Bools:
    """In each run of ties, the one whose opening raises the objective fastest, if any does."""
    run = np.append(0, np.cumsum(~tied))
    centred = gradient - (sum_at(run, gradient) / np.bincount(run))[run]
    # To open a gap is to lower the run's thresholds that lie below it, against those above.
    gain = np.where(tied, -centred.cumsum()[:-1], 0.0)
    rising = np.flatnonzero(gain > CLOSED * np.abs(gradient).max())
    rising = rising[np.argsort(-gain[rising], kind="stable")]
    best = np.zeros(len(tied), dtype=bool)
    best[rising[np.unique(run[rising], return_index=True)[1]]] = True
    return best
