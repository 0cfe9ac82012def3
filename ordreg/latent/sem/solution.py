"""A fit's parameter table, and its standardised solution."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

import numpy as np
import pandas as pd

from ordreg.core.parameters import ParameterTable, TermParameters
from ordreg.core.roles import THRESHOLDS, Role
from ordreg.data.formulas.expressions import Expression
from ordreg.data.formulas.formula import Term
from ordreg.latent.design_errors import variance_for
from ordreg.latent.sem.estimate import SemEstimate
from ordreg.latent.sem.paths import Solved
from ordreg.latent.sem.specification import Cell, Entry, SemSpecification
from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import DenseCovariance

LOADINGS = Role("Loadings")
REGRESSIONS = Role("Regressions")
COVARIANCES = Role("Covariances")
VARIANCES = Role("Variances")
INTERCEPTS = Role("Intercepts")
SCALES = Role("Scale factors", test="none")
DEFINED = Role("Defined")
_ORDER = (LOADINGS, REGRESSIONS, COVARIANCES, VARIANCES, INTERCEPTS, THRESHOLDS, SCALES)
_STEP = 1e-4  # of central differences, in standard errors


def role_of(entry: Entry) -> Role:
    if entry.is_loading:
        return LOADINGS
    if entry.cell.is_variance:
        return VARIANCES
    roles = {"covariance": COVARIANCES, "intercept": INTERCEPTS, "threshold": THRESHOLDS}
    return (roles | {"scale": SCALES}).get(entry.cell.kind, REGRESSIONS)


def parameter_table(estimate: SemEstimate) -> ParameterTable:
    """The free entries and the definitions. What all groups share appears once, without a group."""
    specification = estimate.specification
    entries, parameter = specification.entries, specification.parameter
    sharing: dict[tuple[int, str], list[int]] = {}
    for e in np.flatnonzero(parameter >= 0).tolist():
        sharing.setdefault((parameter[e], entries[e].name), []).append(e)
    names: dict[int, str] = {}
    for own in sharing.values():
        if len(own) == len(estimate.sample.groups):
            names[own[0]] = entries[own[0]].name
        else:
            names |= {e: specification.in_group(entries[e]) for e in own}
    shown = sorted(names, key=lambda e: (_ORDER.index(role_of(entries[e])), e))
    jacobian = np.eye(specification.size)[parameter[shown]]
    values = estimate.point[parameter[shown]]
    if specification.syntax.definitions:
        defined, slopes = _with_jacobian(
            estimate, lambda x: _defined(specification, specification.values(x))
        )
        values, jacobian = np.concatenate([values, defined]), np.vstack([jacobian, slopes])
    row = {parameter[e]: k for k, e in reversed(list(enumerate(shown)))}
    labelled = {
        e.label: row[k] for e, k in zip(entries, parameter, strict=True) if e.label and k >= 0
    }
    roles = [role_of(entries[e]) for e in shown]
    return _table(estimate, [names[e] for e in shown], roles, values, jacobian, labelled)


def _defined(specification: SemSpecification, values: Floats) -> Floats:
    known = specification.labelled(values)
    return np.array([known[one.name] for one in specification.syntax.definitions])


def _with_jacobian(
    estimate: SemEstimate, function: Callable[[Floats], Floats]
) -> tuple[Floats, Floats]:
    """A function's values at the estimates and its Jacobian, for the delta method."""
    point = estimate.point
    steps = np.maximum(_STEP * np.sqrt(estimate.errors.covariance.diagonal()), 1e-9 * np.abs(point))
    steps[steps == 0] = 1e-9
    changes = [function(point + step) - function(point - step) for step in np.diag(steps)]
    return function(point), np.transpose(changes) / (2 * steps)


def _table(
    estimate: SemEstimate,
    names: list[str],
    roles: Sequence[Role],
    values: Floats,
    jacobian: Floats,
    labelled: dict[str, int],
) -> ParameterTable:
    """The definitions follow the named rows. A label of the syntax may stand for its row."""
    definitions, errors = estimate.specification.syntax.definitions, estimate.errors
    counts = {
        role: len(list(run)) for role, run in groupby([*roles, *[DEFINED] * len(definitions)])
    }
    covariance = DenseCovariance(
        partial(_variances, jacobian, errors.covariance),
        partial(np.linalg.multi_dot, [jacobian, errors.covariance, jacobian.T]),
    )
    terms = [
        TermParameters(label, Term((Expression(label, label, None, {}),)), False, np.array([k]), 1)
        for label, k in labelled.items()
    ]
    names = [*names, *(one.name for one in definitions)]
    variance = variance_for(errors.variance, jacobian)
    return ParameterTable(names, values, covariance, counts, terms, variance)


def _variances(jacobian: Floats, covariance: Floats) -> Floats:
    return np.asarray(np.einsum("ik,ik->i", jacobian @ covariance, jacobian).clip(0))


def total_moments(estimate: SemEstimate, group: int, at: Solved) -> tuple[Floats, Floats]:
    """The mean and covariance of all variables in a group, over its covariates too."""
    mean, covariance = estimate.sample.x_moments[group]
    return at.mean + at.slopes @ mean, at.covariance + at.slopes @ covariance @ at.slopes.T


def standardized_table(estimate: SemEstimate) -> ParameterTable:
    """With every variable and covariate at a variance of one, as lavaan's `std.all`."""
    specification, variables = estimate.specification, estimate.specification.variables
    entries = list(specification.entries)
    if variables.residual_variance is None:  # then these variances are not entries
        for g in range(len(estimate.sample.groups)):
            scaled = (
                e.cell.row for e in specification.entries if e.cell.kind == "scale" and e.group == g
            )
            cells = [Cell("covariance", j, j) for j in scaled]
            entries += [Entry(g, cell, variables.name_of(cell)) for cell in cells]
    groups = [_StandardGroup(estimate, g, entries) for g in range(len(estimate.sample.groups))]

    def standardized(point: Floats) -> Floats:
        values = np.empty(len(entries))
        for group in groups:
            values[group.places] = group.values(point)
        return np.concatenate([values, _defined(specification, values)])

    values, jacobian = _with_jacobian(estimate, standardized)
    errors = np.sqrt(estimate.errors.covariance.diagonal())
    varies = np.abs(jacobian) @ errors > 1e-9
    shown = [e for e, entry in enumerate(entries) if varies[e] and entry.cell.kind != "scale"]
    shown.sort(key=lambda e: (_ORDER.index(role_of(entries[e])), entries[e].group))
    rows = [*shown, *range(len(entries), len(values))]
    names = [specification.in_group(entries[e]) for e in shown]
    roles = [role_of(entries[e]) for e in shown]
    return _table(estimate, names, roles, values[rows], jacobian[rows], {})


class _StandardGroup:
    """One group's entries in standard units. A residual covariance becomes a correlation."""

    def __init__(self, estimate: SemEstimate, group: int, entries: Sequence[Entry]) -> None:
        self.estimate, self.group = estimate, group
        self.places = [e for e, entry in enumerate(entries) if entry.group == group]
        cells = [entries[e].cell for e in self.places]
        self.kinds, self.rows, self.columns = map(np.array, zip(*cells, strict=True))
        self._positions = estimate.models.positions[group]
        self._fitted = self._values(estimate.point[self._positions])

    def values(self, point: Floats) -> Floats:
        """Most steps of the delta method leave this group's parameters as they are."""
        own, fitted = point[self._positions], self.estimate.point[self._positions]
        return self._fitted if np.array_equal(own, fitted) else self._values(own)

    def _values(self, own: Floats) -> Floats:
        model = self.estimate.models.models[self.group]
        at = model.solve(own)
        given, values = at.matrices, np.ones(len(self.places))
        x_sd = np.sqrt(self.estimate.sample.x_moments[self.group][1].diagonal())
        with np.errstate(all="ignore"):
            sd = np.sqrt(total_moments(self.estimate, self.group, at)[1].diagonal())
            own_sd = np.sqrt(np.abs(given.residual.diagonal()))
            residual = np.nan_to_num(given.residual / np.outer(own_sd, own_sd))
            np.fill_diagonal(residual, given.residual.diagonal() / sd**2)
            for kind, matrix in (
                ("path", given.paths * sd / sd[:, None]),
                ("covariance", residual),
                ("intercept", (given.intercepts / sd)[:, None]),
                ("slope", given.slopes * x_sd / sd[:, None]),
            ):
                chosen = self.kinds == kind
                values[chosen] = matrix[self.rows[chosen], self.columns[chosen]]
        chosen = self.kinds == "threshold"
        rows, columns = self.rows[chosen], self.columns[chosen]
        values[chosen] = given.thresholds[model.threshold_starts[rows] + columns] / sd[rows]
        return values


def by_group(estimate: SemEstimate, frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """The groups' frames under a first level of index; or the only one."""
    sample = estimate.sample
    if not sample.group_name:
        return frames[0]
    return pd.concat(frames, keys=sample.groups, names=[sample.group_name, *frames[0].index.names])


def loading_matrix(estimate: SemEstimate, standardized: bool = False) -> pd.DataFrame:
    """Indicators by factors, with zero where the model has no loading."""
    variables, frames = estimate.specification.variables, []
    loadings = [entry for entry in estimate.specification.entries if entry.is_loading]
    rows = list(dict.fromkeys(entry.cell.row for entry in loadings))
    is_loading = np.zeros((len(variables.names),) * 2, dtype=bool)
    for entry in loadings:
        is_loading[entry.cell.row, entry.cell.column] = True
    index = pd.Index([variables.names[j] for j in rows], name="item")
    for g, at in enumerate(estimate.solved):
        paths = np.where(is_loading, at.matrices.paths, 0.0)
        if standardized:
            sd = np.sqrt(np.abs(total_moments(estimate, g, at)[1].diagonal()))
            paths = paths * sd / sd[:, None]
        frames.append(pd.DataFrame(paths[rows, variables.n_observed :], index, variables.factors))
    return by_group(estimate, frames)
