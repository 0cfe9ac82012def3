"""An exact check for separation, by a linear programme.

Each row has margins, linear in the parameters, with which its likelihood rises: the distances
from its location out to its two thresholds, or the lead of its own level's logit over each other
level's. The maximum lies at infinity if some direction narrows no margin and widens one. The
programme has a constraint a margin, but few of them matter: it starts with none and adds the most
violated until a direction passes all.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from ordreg.errors import ConvergenceError
from ordreg.numerics.arrays import Floats, sum_at
from ordreg.regression.solving.blocks import Block, Sums

if TYPE_CHECKING:
    from ordreg.regression.solving.likelihood import Likelihood

_MOST_ROUNDS = 200


def has_group_at_one_end(likelihood: "Likelihood") -> bool:
    """Whether a wide factor has a group wholly in the lowest or the highest level.

    That is how such a factor usually separates the levels, and counting rows shows it.
    """
    every, lowest, highest = likelihood.blocks.total(_rows_of_groups)
    return bool(((every > 0) & ((lowest == every) | (highest == every))).any())


def _rows_of_groups(block: Block) -> Sums:
    """The rows in all, in the lowest level and in the highest: by sparse column, and with none."""
    entries = block.rows.x.sparse
    if entries is None:
        return np.empty(0), np.empty(0), np.empty(0)
    parts = (entries, entries[: block.edges[1]], entries[block.edges[-2] :])
    return tuple(
        np.append(sum_at(part.indices, None, entries.shape[1]), np.sum(np.diff(part.indptr) == 0))
        for part in parts
    )


def separating_direction(likelihood: "Likelihood") -> Floats | None:
    """A direction in which the likelihood rises for ever, or None if there is none."""
    from scipy.optimize import linprog

    coordinates, family = likelihood.coordinates, likelihood.family
    basis = sparse.eye_array(coordinates.size) if coordinates.basis is None else coordinates.basis
    basis = sparse.csr_array(basis)
    gain = likelihood.blocks.total(family.margin_total)[0] @ basis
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
        worst = likelihood.blocks.map(
            partial(family.violated_margins, coordinates.expand(answer.x))
        )
        violated = sparse.vstack([part for parts in worst for part in parts], format="csr")
        if violated.shape[0] == 0:
            return answer.x
        constraints = sparse.vstack([constraints, violated @ basis], format="csr")
    raise ConvergenceError(
        "The estimates keep growing, and it could not be settled whether they are finite. "
        "Simplify the model, or merge sparse levels."
    )
