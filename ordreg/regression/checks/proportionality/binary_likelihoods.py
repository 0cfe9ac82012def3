"""The likelihoods of the binary regressions at several cutpoints, as one objective."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.information import Information
from ordreg.numerics.interval import lower_tail
from ordreg.numerics.matrix import Matrix
from ordreg.numerics.newton import Evaluation
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.solving.blocks import Block, Sums
from ordreg.regression.solving.likelihood import Likelihood


@dataclass(frozen=True, eq=False)
class BinaryLikelihoods(Likelihood[Cumulative]):
    """A point holds each regression's slopes and threshold, end to end.

    `coordinates` are those of one regression. The blocks are sorted by the ordered response, and
    so by every dichotomy too. `level_weights`, which set the tolerance, are those of the regression
    with the least weight.
    """

    bounds: Ints  # (regressions, 3): the levels at which its lower set starts, its upper, and ends

    @property
    def ordered(self) -> list[slice]:
        return []

    def evaluate(self, point: Floats) -> Evaluation:
        points = point.reshape(len(self.bounds), -1)
        value, gradients, informations = self.blocks.total(partial(self._block_sums, points))
        information = Information.dense(block_diagonal(list(informations)))
        return Evaluation(float(value), gradients.ravel(), information)

    def value_and_gradient(self, point: Floats) -> tuple[float, Floats]:
        found = self.evaluate(point)
        return found.value, found.gradient

    def _block_sums(self, points: Floats, block: Block) -> Sums:
        edges = block.edges[self.bounds]
        used = slice(edges.min(), edges.max())
        x, places = block.rows.x.take(used), np.arange(used.start, used.stop)
        cuts = points[:, -1:] - np.ascontiguousarray(x.dot(points[:, :-1].T).T)
        if block.rows.offset is not None:
            cuts -= block.rows.offset[used]
        start, middle, end = edges.T[:, :, None]
        lower, upper = (start <= places) & (places < middle), (middle <= places) & (places < end)
        # A row of the upper set has the mirrored link's lower tail at minus its cut.
        link, signs = self.family.link, np.subtract(lower, upper, dtype=float)
        cuts *= signs
        log_p, slope, curvature = lower_tail(link, cuts)
        if link.mirror is not link:
            log_p[upper], slope[upper], curvature[upper] = lower_tail(link.mirror, cuts[upper])
        with np.errstate(all="ignore"):
            if block.weights is not None:
                signs *= block.weights[used]
            slope *= signs
            weights = np.abs(signs, out=signs)
            log_p *= weights
            curvature *= weights
            return np.asarray(log_p.sum()), *_in_parameters(x, slope, curvature)


def _in_parameters(x: Matrix, slope: Floats, curvature: Floats) -> tuple[Floats, Floats]:
    """From derivatives (regressions, rows) in the cuts, each one's gradient and information."""
    gradients = np.column_stack([-x.transpose_dot(slope.T).T, slope.sum(axis=1)])
    informations = np.empty((len(slope), x.width + 1, x.width + 1))
    informations[:, :-1, :-1] = list(x.grams(curvature))
    informations[:, -1, :-1] = informations[:, :-1, -1] = -x.transpose_dot(curvature.T).T
    informations[:, -1, -1] = curvature.sum(axis=1)
    return gradients, informations


def block_diagonal(blocks: Sequence[Floats]) -> Floats:
    """As SciPy's `block_diag`, whose checks take as long as a pass over 2,000 rows."""
    whole = np.zeros((sum(len(block) for block in blocks), sum(b.shape[1] for b in blocks)))
    row = column = 0
    for block in blocks:
        height, width = block.shape
        whole[row : row + height, column : column + width] = block
        row, column = row + height, column + width
    return whole
