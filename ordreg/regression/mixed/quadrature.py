"""The likelihood of nested groups by adaptive Gauss-Hermite quadrature.

The nodes are v = m + R z, where m is the variables' mode, R R' the inverse of their precision
there, and z the nodes of a product rule. R is triangular, so an inner group's nodes follow those of
the groups around it, and the sums can be taken one level at a time (Rabe-Hesketh, Skrondal and
Pickles 2005, "Maximum likelihood estimation of limited and discrete dependent variable models with
nested random effects"). One node gives the Laplace approximation.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import special

from ordreg.numerics.arrays import Floats, sum_at
from ordreg.regression.mixed.blocks import GroupBlock
from ordreg.regression.mixed.laplace import Integral, Mode, NodeMeans, following_the_mode

_MOST_CELLS = 2**22  # rows x nodes of a block, unless that leaves too few nodes


class Rule(NamedTuple):
    """A product of one rule for each level. The innermost level's nodes vary fastest."""

    powers: Floats  # (1 + depth, nodes): a row of ones, and then z
    pairs: Floats  # ((1 + depth)^2, nodes): the product of each two of those
    log_weights: tuple[Floats, ...]  # of each level's own nodes, with exp(z'z / 2) in them


def fewest_nodes(depth: int) -> int:
    """The nodes for each effect that even a huge group gets."""
    return 15 if depth == 1 else 5


@cache
def _level_rule(count: int, size: int) -> tuple[Floats, Floats]:
    """Nodes (size, n) and log weights, without the far corners that have next to no weight."""
    nodes, weights = special.roots_hermitenorm(count)
    nodes, weights = nodes[weights > 1e-300], weights[weights > 1e-300]
    grid = np.indices((len(nodes),) * size).reshape(size, -1)
    logs = np.log(weights / weights.sum())[grid].sum(axis=0)
    squares = (nodes[grid] ** 2).sum(axis=0)
    kept = (squares <= nodes.max() ** 2 + 1) | (logs > math.log(1e-12))
    return nodes[grid[:, kept]], (logs + squares / 2)[kept]


@cache
def _product_rule(counts: tuple[int, ...], sizes: tuple[int, ...]) -> Rule:
    nodes, log_weights = zip(*map(_level_rule, counts, sizes), strict=True)
    grid = np.indices([len(logs) for logs in log_weights]).reshape(len(counts), -1)
    z = [own[:, picks] for own, picks in zip(nodes, grid, strict=True)]
    powers = np.vstack([np.ones(grid.shape[1]), *z])
    return Rule(powers, (powers[:, None] * powers).reshape(-1, grid.shape[1]), log_weights)


def node_counts(part: GroupBlock, count: int) -> tuple[int, ...]:
    """`count` nodes for each effect; or fewer, from the outermost level on, in a huge group.

    Such a group's integrand is all but normal, and more nodes would only fill the memory.
    """
    sizes = tuple(len(level.effects) for level in part.levels)
    counts, least = [count] * len(sizes), min(count, fewest_nodes(part.depth))
    for k, size in enumerate(sizes):
        excess = len(part.cell) * math.prod(map(pow, counts, sizes)) / _MOST_CELLS
        counts[k] = max(least, min(count, int(count / excess ** (1 / size))))
    return tuple(counts)


class Quadrature:
    """A block's rows at every node, and each node's share of the integrals."""

    def __init__(self, mode: Mode, count: int) -> None:
        self.mode, part = mode, mode.part
        sizes = tuple(len(level.effects) for level in part.levels)
        self.rule = _product_rule(node_counts(part, count), sizes)
        self.shifts = self.rule.powers.T @ np.vstack([mode.shift, mode.precision.whitened])
        self.terms = mode.shifted.at(self.shifts)
        # v is linear in the rule's powers, with these coefficients: (depth, 1 + depth, cells).
        means = mode.variables[part.cell_variables]
        self.coefficients = np.concatenate([means[:, None], mode.precision.cell_roots], axis=1)
        self.nodes = self.coefficients.transpose(0, 2, 1) @ self.rule.powers
        self.value, self.conditional = self._sum_levels()
        self.shares = [self.conditional[0][:, 0]]  # of each level's nodes with those around them
        for level, conditional in zip(part.levels[1:], self.conditional[1:], strict=True):
            joint = self.shares[-1][level.parent][:, :, None] * conditional
            self.shares.append(joint.reshape(len(joint), -1))
        self._row_coefficients = self.coefficients.take(part.cell, axis=2)
        self.row_shares = self.shares[-1].T.take(part.cell, axis=1)
        if not self.terms.log_p.min() > -1e100:
            # Far nodes of a double-exponential tail have infinite derivatives, and no share.
            for values in (self.terms.gradient, self.terms.with_shift, *self.terms.rest):
                values[..., self.row_shares == 0] = 0

    def _sum_levels(self) -> tuple[float, list[Floats]]:
        """The value, and each level's shares (groups, outer nodes, own nodes) given the outer."""
        part, conditional = self.mode.part, list[Floats]()
        logs = np.fmax(part.members @ self.terms.log_p.T, -np.inf)
        for level, log_weights in zip(part.levels[::-1], self.rule.log_weights[::-1], strict=True):
            stride = self.nodes.shape[2] // logs.shape[1]
            own = self.nodes[level.effects.start : level.effects.stop, level.first_cell, ::stride]
            logs = logs - np.einsum("dgq,dgq->gq", own, own) / 2
            logs = logs.reshape(len(logs), -1, len(log_weights)) + log_weights
            peak = logs.max(axis=2, keepdims=True).clip(-1e300)
            shares = np.exp(logs - peak)
            total = shares.sum(axis=2, keepdims=True)
            conditional.insert(0, shares / total.clip(1e-300))
            logs = (peak + np.log(total))[:, :, 0]
            if level.to_parent is not None:
                logs = level.to_parent @ logs
        return float(part.levels[0].weights @ logs[:, 0]), conditional

    def integral(self) -> Integral:
        """The value with the gradient of this very rule, however few its nodes."""
        part, size = self.mode.part, len(self.rule.powers)
        gradient = np.einsum("cqn,qn->cn", self.terms.gradient, self.row_shares)
        slopes = self.rule.powers @ (part.in_shift(self.terms.gradient) * self.row_shares)
        squares = (self.rule.pairs @ self.shares[-1].T).reshape(size, size, -1)
        moments = np.einsum("duc,uwc->dwc", self.coefficients, squares)  # of v with the powers
        variables = np.empty(len(part.modes))
        variables[part.cell_variables] = moments[:, 0]
        with_variables = np.einsum("dun,un->dn", self._row_coefficients, slopes)
        means = NodeMeans(self.value, gradient, with_variables, variables)
        return following_the_mode(self.mode, means, self._sensitivity(slopes[1:], moments[:, 1:]))

    def _sensitivity(self, slopes: Floats, moments: Floats) -> Floats:
        """K a_i, from the means of z times each row's slope and times each cell's variables.

        K is R N R', where N is symmetric with the lower triangle of I + E[(dh/dz) z']. That follows
        from the derivative of a Cholesky factor. N vanishes as the rule becomes exact.
        """
        part, precision = self.mode.part, self.mode.precision
        cells, weighted = part.cell_variables, precision.whitened * part.row_weights
        per_cell = (part.variable_weights / np.bincount(cells.ravel()))[cells]
        prior = np.einsum("dkc,dc,djc->kjc", precision.cell_roots, per_cell, moments)
        middle = np.empty_like(prior)
        for level in part.levels:
            for k in level.effects:
                for j in range(k + 1):
                    by_cell = sum_at(part.cell, weighted[k] * slopes[j]) - prior[k, j]
                    by_group = sum_at(level.of_cell, by_cell) / level.weights + (j == k)
                    middle[k, j] = middle[j, k] = by_group[level.of_cell]
        outer = np.einsum("dkc,kjc->djc", precision.cell_roots, middle).take(part.cell, axis=2)
        return np.einsum("djn,jn->dn", outer, precision.whitened)

    def information(self) -> Floats:
        """Louis' identity: the mean information given v, less the variance of the gradient."""
        return self._mean_information() - self._variance_of_gradient()

    def _mean_information(self) -> Floats:
        """Given v, an entry of the Cholesky factor is the coefficient of a column times one v."""
        part, size, (rows, columns) = self.mode.part, len(self.rule.powers), self.mode.part.entries
        shares, coefficients = self.row_shares * part.row_weights, self._row_coefficients
        weighted, n_fixed = self.terms.with_shift * shares, part.family.layout.size
        information = np.empty((n_fixed + len(rows),) * 2)
        fixed, random = slice(n_fixed), slice(n_fixed, None)
        information[fixed, fixed] = self.mode.shifted.information(self.shifts, self.terms, shares)
        with_variables = np.einsum("dun,cun->dcn", coefficients, self.rule.powers @ weighted)
        for variable, derivatives in enumerate(with_variables):
            own = np.flatnonzero(columns == variable)
            border = part.row_gradients(derivatives).transpose_dot(part.columns[rows[own]].T)
            information[fixed, n_fixed + own] = -border
        information[random, fixed] = information[fixed, random].T
        curvatures = (self.rule.pairs @ -part.in_shift(weighted)).reshape(size, size, -1)
        working = part.columns[rows, None] * coefficients[columns]
        half = np.einsum("eun,uwn->ewn", working, curvatures).reshape(len(rows), -1)
        information[random, random] = half @ working.reshape(len(rows), -1).T
        return information

    def _variance_of_gradient(self) -> Floats:
        """Each level adds the variance over its own nodes, of the mean over those inside it."""
        part, columns = self.mode.part, self.mode.part.entries[1]
        scores = part.cell_gradients(self.terms.gradient)
        scores[:, -len(columns) :] *= self.nodes[columns].transpose(1, 0, 2)
        size = scores.shape[1]
        variance = np.zeros((size, size))
        for level, conditional, shares in zip(
            part.levels[::-1], self.conditional[::-1], self.shares[::-1], strict=True
        ):
            scores = scores.reshape(len(conditional), size, *conditional.shape[1:])
            means = np.einsum("gpoq,goq->gpo", scores, conditional)
            centred = np.subtract(
                scores.swapaxes(0, 1), means.swapaxes(0, 1)[..., None], order="C"
            ).reshape(size, -1)
            centred *= np.sqrt(shares * level.weights[:, None]).ravel()
            variance += centred @ centred.T
            if level.to_parent is not None:
                scores = level.to_parent @ means.reshape(len(means), -1)
        return variance
