"""An exact check for separation, by a linear programme.

Each row has margins, linear in the parameters, with which its likelihood rises: the distances
from its location out to its two thresholds, or the lead of its own level's logit over each other
level's. The maximum lies at infinity if some direction narrows no margin and widens one. The
programme has a constraint a margin, but few of them matter: it starts with none and adds the most
violated until a direction passes all.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy import sparse

from ordreg.errors import ConvergenceError
from ordreg.numerics.arrays import Floats, Ints
from ordreg.regression.families.cumulative.family import Cumulative
from ordreg.regression.families.cumulative.kernel import distances, to_cutpoints
from ordreg.regression.families.multinomial import logit_gradient
from ordreg.regression.families.multinomial_problem import (
    MultinomialProblem,
    block_logits,
    to_point,
)
from ordreg.regression.solving.blocks import Block, Sums
from ordreg.regression.solving.likelihood import Problem

_VIOLATION = 1e-9
_MOST_ROUNDS = 200


@dataclass(frozen=True)
class _Margins(ABC):
    model: Cumulative

    @abstractmethod
    def total(self, block: Block) -> Sums:
        """The gradient of the sum of all margins."""

    @abstractmethod
    def most_violated(self, direction: Floats, block: Block) -> list[sparse.csr_array]:
        """The gradients of the worst negative margins."""


def separating_direction(problem: Problem) -> Floats | None:
    """A direction in which the likelihood rises for ever, or None if there is none."""
    from scipy.optimize import linprog

    coordinates = problem.coordinates
    nominal = isinstance(problem, MultinomialProblem)
    margins = _LogitMargins(problem.model) if nominal else _CutMargins(problem.model)
    basis = sparse.eye_array(coordinates.size) if coordinates.basis is None else coordinates.basis
    basis = sparse.csr_array(basis)
    gain = problem.blocks.total(margins.total)[0] @ basis
    if not gain.any():
        return None
    gain /= np.abs(gain).max()
    constraints = sparse.csr_array((0, coordinates.size))
    bounds = np.tile([-1.0, 1.0], (coordinates.size, 1))
    bounds[coordinates.layout.zeta] = 0
    options = {"primal_feasibility_tolerance": 1e-10, "dual_feasibility_tolerance": 1e-10}
    for _ in range(_MOST_ROUNDS):
        limits = np.zeros(constraints.shape[0])
        answer = linprog(-gain, -constraints, limits, bounds=bounds, options=options)
        if answer.x is None or np.abs(answer.x).max() < 0.5 or -answer.fun < 1e-12:
            return None
        worst = problem.blocks.map(partial(margins.most_violated, coordinates.expand(answer.x)))
        violated = sparse.vstack([part for parts in worst for part in parts], format="csr")
        if violated.shape[0] == 0:
            return answer.x
        constraints = sparse.vstack([constraints, violated @ basis], format="csr")
    raise ConvergenceError(
        "The estimates keep growing, and it could not be settled whether they are finite. "
        "Simplify the model, or merge sparse levels."
    )


class _CutMargins(_Margins):
    """U and -L, the distances to the thresholds above and below a row's level."""

    def total(self, block: Block) -> Sums:
        signs = np.ones((2, len(block.rows))) * [[1], [-1]]
        signs[0, block.edges[-2] :] = signs[1, : block.edges[1]] = 0
        beta = -block.rows.x.transpose_dot(signs.sum(axis=0))
        gamma = -to_cutpoints(block.dot_by_level(signs, block.rows.w))
        tau = to_cutpoints(block.sum_by_level(signs))
        return (self.model.layout.join(beta, gamma, np.zeros(self.model.n_z), tau),)

    def most_violated(self, direction: Floats, block: Block) -> list[sparse.csr_array]:
        lower, upper = distances(block, self.model.layout, direction, np.inf)
        levels, at, found = block.levels(), np.zeros(len(direction)), []
        for margin, sign, cut in ((upper, 1.0, levels), (-lower, -1.0, levels - 1)):
            rows = _worst_rows(block, margin)
            weights = np.full((len(rows), 1), sign)
            gradient = self.model.cut_gradient(at, block.rows.take(rows), cut[rows, None], weights)
            found.append(gradient.tosparse())
        return found


class _LogitMargins(_Margins):
    """The logit of a row's own level less that of each other level."""

    def total(self, block: Block) -> Sums:
        n_levels = self.model.n_levels
        own = np.arange(n_levels)[:, None] == block.levels()
        return (to_point(block, n_levels * own - 1.0),)

    def most_violated(self, direction: Floats, block: Block) -> list[sparse.csr_array]:
        logits, levels = block_logits(direction, block), block.levels()
        margins = logits[levels, np.arange(len(levels))] - logits
        identity, found = np.eye(self.model.n_levels)[:, 1:], []
        # A point holds minus the intercepts.
        signs = np.ones(len(direction))
        signs[self.model.layout.tau] = -1
        for rival, margin in enumerate(margins):
            rows = _worst_rows(block, margin)
            weights = identity[levels[rows]] - identity[rival]
            gradient = logit_gradient(block.rows.w.take(rows), weights).tosparse()
            found.append(gradient @ sparse.diags_array(signs))
        return found


def _worst_rows(block: Block, margin: Floats) -> Ints:
    """The rows with the most negative margins: of all, of each level and of each sparse column."""
    bad = np.flatnonzero(margin < -_VIOLATION)
    bad = bad[np.argsort(margin[bad])]
    keys = (block.levels(), _sparse_group(block))
    worst = [bad[np.unique(key[bad], return_index=True)[1]] for key in keys]
    return np.unique(np.concatenate([bad[: 2 * block.rows.stored_width], *worst]))


def _sparse_group(block: Block) -> Ints:
    """A number that tells apart the rows of different levels of a wide factor."""
    group = np.zeros(len(block.rows), dtype=int)
    for entries in (block.rows.x.sparse, block.rows.w.sparse):
        if entries is not None:
            group = group * (entries.shape[1] + 1)
            group += (entries != 0) @ np.arange(1, entries.shape[1] + 1)
    return group
