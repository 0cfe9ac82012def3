"""The mode of a block's variables, and the Laplace approximation there with its exact gradient.

With v the variables and h(v) = log P(y | v) - v'v / 2, the approximation to the log-likelihood is
h(m) - log det(H) / 2, at the mode m of h, where H is minus the Hessian of h.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from ordreg.numerics.arrays import Floats, sum_at
from ordreg.numerics.matrix import Matrix
from ordreg.regression.families.location import RowTerms, ShiftedRows
from ordreg.regression.mixed.blocks import GroupBlock
from ordreg.regression.mixed.precision import Precision, factorize

_PROBE = 1e-4  # the change of shift that gives third derivatives by differences
_LONGEST_STEP = 3.0
_SAFE_STEP = 1e-3  # a Newton step this short needs no check that it went uphill


class Mode(NamedTuple):
    """A block at the mode of its variables."""

    part: GroupBlock
    shifted: ShiftedRows
    loadings: Floats  # (effects, rows)
    variables: Floats
    remainder: Floats  # the Newton step that was left untaken
    gain: float  # what that step would add to h
    shift: Floats
    terms: RowTerms
    precision: Precision

    @property
    def slope(self) -> Floats:
        return self.part.in_shift(self.terms.gradient)

    @property
    def curvature(self) -> Floats:
        return -self.part.in_shift(self.terms.with_shift)


class Integral(NamedTuple):
    """A block's log-likelihood, and each row's part of its gradient, before the groups' weights."""

    value: float
    in_distances: Floats  # (distances, rows), and in the log scale
    in_entries: Floats  # (entries, rows): in the Cholesky factor

    def gradient(self, part: GroupBlock) -> Floats:
        fixed = part.row_gradients(self.in_distances).transpose_dot(part.row_weights)
        return np.concatenate([fixed, self.in_entries @ part.row_weights])

    def row_scores(self, part: GroupBlock) -> Matrix:
        """Weighted rows whose sum within each independent unit is that unit's gradient."""
        parts = [part.row_gradients(self.in_distances), Matrix.from_array(self.in_entries.T)]
        return Matrix.side_by_side(parts).times_rows(part.row_weights)


def find_mode(
    part: GroupBlock, params: Floats, factor: Floats, tolerance: float, earlier: Precision | None
) -> Mode | None:
    """Newton's method in all independent units at once, each with its own step halving.

    An `earlier` factorization gives the steps for as long as they shrink quickly. Returns None
    where the likelihood is not finite.
    """
    shifted = part.family.shifted(params, part.block)
    loadings = factor[part.order][:, part.order].T @ part.columns
    unit_of_row, unit = part.units
    v, step, length, heights = part.modes.copy(), np.zeros(len(unit)), np.inf, None
    for _ in range(200):
        shift = np.einsum("en,en->n", loadings, v[part.variables])
        terms = shifted.at(shift)
        if length > _SAFE_STEP:
            found = sum_at(unit_of_row, part.row_weights * terms.log_p)
            found -= sum_at(unit, part.variable_weights * v**2) / 2
            if heights is None and not np.isfinite(found).all():
                if not v.any():
                    return None
                v[:] = 0
                continue
            # A group that is predicted all but surely has a height of zero, to rounding error.
            if heights is not None and (fell := ~(found >= heights - 1e-10 * (1 - heights))).any():
                back = step * fell[unit] / 2
                v, step = v - back, step - back
                continue
            heights = found
        slope = part.to_variables(loadings * part.in_shift(terms.gradient))
        slope -= part.variable_weights * v
        if not np.isfinite(slope.sum()):
            return None
        previous, precision = length, earlier
        if precision is not None:
            step = precision.solve(slope)
            length = np.abs(step).max()
        if precision is None or not tolerance < length < 0.4 * previous:
            precision = factorize(part, loadings, -part.in_shift(terms.with_shift))
            earlier = precision if part.is_crossed else None
            step = precision.solve(slope)
            length = np.abs(step).max()
            # A tiny step that has stopped shrinking is rounding error.
            if length < 2 * tolerance or previous <= length < 1e-6:
                part.modes[:] = v + step
                gain = float(slope @ step) / 2
                return Mode(part, shifted, loadings, v, step, gain, shift, terms, precision)
        if length > _LONGEST_STEP:
            longest = np.full(unit.max() + 1, _LONGEST_STEP)
            np.maximum.at(longest, unit, np.abs(step))
            step *= _LONGEST_STEP / longest[unit]
        v = v + step
    return None


def laplace(mode: Mode) -> Integral:
    part, v = mode.part, mode.variables
    height = part.row_weights @ mode.terms.log_p - part.variable_weights @ v**2 / 2
    # The first-order allowance for the untaken step counts its gain twice.
    height -= mode.gain
    with_variables = mode.slope * v[part.variables]
    means = NodeMeans(float(height), mode.terms.gradient, with_variables, v)
    return following_the_mode(mode, means, mode.precision.solve_rows())


class NodeMeans(NamedTuple):
    """What a rule of integration finds while its nodes are held. Means are over the nodes."""

    value: float  # without the log determinant
    gradient: Floats  # each row's mean, in its distances and log scale
    with_variables: Floats  # (effects, rows): the mean of a row's slope times its variables
    variables: Floats  # their means


def following_the_mode(mode: Mode, means: NodeMeans, sensitivity: Floats) -> Integral:
    """Add to the gradient what comes from the nodes' following the mode and the precision.

    A change dH changes the value by -trace(K dH) / 2, and `sensitivity` holds K a_i for each row.
    In the Laplace approximation K is inv(H), so that a_i' K a_i is the row's leverage. The mode's
    movement is then allowed for by one more solve, whatever the number of parameters.
    """
    part, loadings = mode.part, mode.loadings
    probed = mode.shifted.at(mode.shift + np.array([[_PROBE], [-_PROBE]])).with_shift
    leverage = np.einsum("en,en->n", loadings, sensitivity)
    extra = (probed[:, 0] - probed[:, 1]) * (leverage / (4 * _PROBE))
    in_mode = part.to_variables(loadings * part.in_shift(means.gradient + extra))
    in_mode -= part.variable_weights * means.variables
    adjoint = mode.precision.solve(in_mode)[part.variables]
    extra += np.einsum("en,en->n", loadings, adjoint) * mode.terms.with_shift
    in_loadings = means.with_variables + part.in_shift(extra) * mode.variables[part.variables]
    in_loadings += mode.slope * adjoint - mode.curvature * sensitivity
    value = means.value - mode.precision.log_determinant / 2 + in_mode @ mode.remainder
    rows, columns = part.entries
    return Integral(float(value), means.gradient + extra, part.columns[rows] * in_loadings[columns])


def working_information(mode: Mode, columns: Matrix) -> Floats:
    """The information of the linear mixed model that approximates this one at the mode.

    It is that of the family's parameters, and then of coefficients for some further columns. In
    the usual notation it is X' inv(V) X (Breslow and Clayton 1993).
    """
    part, terms, size = mode.part, mode.terms, mode.part.family.layout.size
    slopes = slope_gradients(mode, columns).times_rows(part.row_weights)
    at_one_node = RowTerms(
        terms.log_p[None],
        terms.gradient[:, None],
        terms.with_shift[:, None],
        tuple(values[..., None, :] for values in terms.rest),
    )
    given = np.empty((slopes.width, slopes.width))
    given[:size, :size] = mode.shifted.information(
        mode.shift[None], at_one_node, part.row_weights[None]
    )
    given[:, size:] = -cross_product(slopes, columns)
    given[size:, :size] = given[:size, size:].T
    with_variables = cross_product(slopes, loadings_matrix(mode)).T
    return given - with_variables.T @ mode.precision.solve(with_variables)


def average_information(mode: Mode) -> Floats:
    """A cheap stand-in for the information in the parameters and the Cholesky factor's entries.

    It treats each entry as the coefficient of a working column (Gilmour, Thompson and Cullis 1995,
    "Average information REML"). It lacks the part that is proportional to the gradient.
    """
    part, (rows, columns) = mode.part, mode.part.entries
    totals = part.to_variables(part.columns * mode.slope) / part.variable_weights
    working = part.columns[rows] * mode.variables[part.variables[columns]]
    working += mode.loadings[columns] * totals[part.variables[rows]]
    information = working_information(mode, Matrix.from_array(working.T))
    information[-len(rows) :, -len(rows) :] /= 2
    return information


def slope_gradients(mode: Mode, columns: Matrix) -> Matrix:
    """The gradient of each row's slope in the family's parameters and the columns' coefficients."""
    in_family = mode.part.row_gradients(mode.terms.with_shift)
    return Matrix.side_by_side([in_family, columns.times_rows(-mode.curvature)])


def loadings_matrix(mode: Mode) -> Matrix:
    """A: (rows, variables)."""
    count, n_rows = mode.loadings.shape
    layout = (mode.loadings.T.ravel(), mode.part.variables.T.ravel(), count * np.arange(n_rows + 1))
    width = len(mode.variables)
    return Matrix(n_rows, (), csr_array(layout, shape=(n_rows, width)), np.ones(width, dtype=bool))


def cross_product(left: Matrix, right: Matrix) -> Floats:
    """left' right."""
    with_dense = left.transpose_dot(right.packed().T)
    if right.sparse is None:
        return with_dense
    with_sparse = left.packed() @ right.sparse
    if left.sparse is not None:
        with_sparse = left.merge(with_sparse, (left.sparse.T @ right.sparse).toarray())
    return right.merge(with_dense.T, with_sparse.T).T
