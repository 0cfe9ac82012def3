"""What the data say of each group's own effects, on the user's scale."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.matrix import Matrix
from ordreg.regression.mixed.laplace import Mode, cross_product, loadings_matrix, slope_gradients
from ordreg.regression.mixed.precision import VariableCovariance
from ordreg.regression.mixed.problem import MixedProblem
from ordreg.regression.mixed.random_terms import RandomTerms
from ordreg.regression.mixed.solve import MixedSolution


class Places(NamedTuple):
    """Where the groups' effects lie in one vector.

    Each effect has a place for every group, and then one that all new groups share.
    """

    starts: Ints  # of each effect, and then the end
    grouping_of: Ints

    @classmethod
    def of(cls, random: RandomTerms, n_groups: Ints) -> "Places":
        return cls(np.append(0, (n_groups[random.grouping_of] + 1).cumsum()), random.grouping_of)

    @property
    def size(self) -> int:
        return int(self.starts[-1])

    def of_effect(self, effect: int | np.integer) -> slice:
        return slice(self.starts[effect], self.starts[effect + 1])

    def draw(self, root: Floats, rng: np.random.Generator) -> Floats:
        """Effects for all groups, whose covariance is root @ root.T."""
        return self.spread(root) @ rng.standard_normal(self.size)

    def of_rows(self, groups: Ints) -> Ints:
        """From rows' groups (n, groupings), with -1 for a new one, to their places (n, effects)."""
        return self.starts[:-1] + groups[:, self.grouping_of] % np.diff(self.starts)

    def spread(self, matrix: Floats) -> sparse.csr_array:
        """A block diagonal matrix in the effects, applied to each group."""
        owners, first = np.unique(self.grouping_of, return_index=True)
        parts = (matrix[np.ix_(*[self.grouping_of == k] * 2)] for k in owners)
        identities = map(sparse.eye_array, np.diff(self.starts)[first])
        return sparse.block_diag(list(map(sparse.kron, parts, identities)), format="csr")


@dataclass(frozen=True, eq=False)
class Posterior:
    """The normal approximation at the mode. A new group has no rows, and so keeps its prior.

    Attributes:
        modes: The most probable effects, in the order of `places`.
        moves: Their change along each column of the root of the parameters' covariance.
        to_variables: The effects as combinations of the variables that `given` describes.
        given: The covariance of those variables, given the parameters.
    """

    places: Places
    modes: Floats
    moves: Floats
    to_variables: sparse.csr_array
    given: VariableCovariance

    @classmethod
    def of(cls, problem: MixedProblem, solution: MixedSolution, root: Floats) -> "Posterior":
        """`root` is that of the covariance of the solution's point."""
        coordinates, point = solution.coordinates, solution.point
        places = Places.of(coordinates.random, problem.data.n_groups)
        expanded = root if coordinates.expansion is None else coordinates.expansion @ root

        def of_block(mode: Mode) -> tuple[Ints, Floats, Floats, VariableCovariance]:
            part, own = mode.part, np.empty(len(mode.variables), dtype=np.intp)
            groups = problem.data.groups[:, part.block.positions].T
            own[part.variables] = places.of_rows(groups).T[part.order]
            moves = _mode_gradients(mode) @ expanded
            return own, mode.variables, moves, mode.precision.covariance()

        blocks = problem.likelihood(coordinates, 1).at_modes(point, of_block)
        own, of_blocks, moves_of_blocks, covariances = zip(*blocks, strict=True)
        new = places.starts[1:] - 1
        order = np.concatenate([new, *own]).argsort()
        modes = np.concatenate([np.zeros(len(new)), *of_blocks])[order]
        moves = np.vstack([np.zeros((len(new), root.shape[1])), *moves_of_blocks])[order]
        to_effects = places.spread(coordinates.effects_root(point))
        moves = to_effects @ moves
        # The matrix from v to the effects moves with the parameters too.
        changes = coordinates.effects_root_changes(point, root)
        for row, column in zip(*np.nonzero(changes.any(axis=0)), strict=True):
            moves[places.of_effect(row)] += np.outer(
                modes[places.of_effect(column)], changes[:, row, column]
            )
        picks = sparse.csr_array((np.ones(len(order)), order, np.arange(len(order) + 1)))
        given = VariableCovariance.joined(len(new), covariances)
        return cls(places, to_effects @ modes + 0.0, moves, to_effects @ picks, given)

    @cached_property
    def spreads(self) -> Floats:
        """Each effect's standard deviation, given the responses and the parameters."""
        return np.sqrt(self.given.variances(self.to_variables).clip(0))


def _mode_gradients(mode: Mode) -> Floats:
    """The mode's derivatives (variables, parameters), by the implicit function theorem."""
    part, (rows, columns) = mode.part, mode.part.entries
    working = part.columns[rows] * mode.variables[part.variables[columns]]
    slopes = slope_gradients(mode, Matrix.from_array(working.T)).times_rows(part.row_weights)
    pulls = cross_product(slopes, loadings_matrix(mode))
    for pull, row, column in zip(pulls[-len(rows) :], rows, columns, strict=True):
        np.add.at(pull, part.variables[column], part.row_weights * mode.slope * part.columns[row])
    return mode.precision.solve(pulls.T)
