"""A path model in terms of independent standard normal variables, as quadrature needs it.

The factors' residuals are a Cholesky factor times z. Given z and the covariates, the observed
variables must be independent.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordreg.latent.sem.measurement import Measurement
from ordreg.latent.sem.nodes import Dimensions
from ordreg.latent.sem.paths import Matrices, PathModel
from ordreg.latent.sem.specification import Entry, SemSpecification
from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.links import Link

MAX_DEPTH = 3


def dependent_entries(specification: SemSpecification) -> list[Entry]:
    """The entries that keep the observed variables from being independent given the factors."""
    p = specification.variables.n_observed

    def joins(entry: Entry) -> bool:
        kind, row, column = entry.cell
        if entry.cell.is_variance:
            return row < p and entry.fixed == 0
        is_from_observed = (kind == "path" and column < p) or (kind == "covariance" and row < p)
        return is_from_observed and entry.fixed != 0

    return [entry for entry in specification.entries if joins(entry)]


@dataclass(frozen=True, eq=False)
class ReducedForm:
    """One group's map from its parameters to a `Measurement`, for a point or a stack of them."""

    model: PathModel
    link: Link

    @cached_property
    def varying(self) -> Ints:
        """The factors whose residual variance is not fixed at zero."""
        model, p = self.model, self.model.variables.n_observed
        cells = zip(model.cells, model.fixed, model.parameter, strict=True)
        rows = [c.row for c, fixed, k in cells if c.is_variance and (fixed or k >= 0)]
        return np.array(sorted(row - p for row in rows if row >= p), dtype=int)

    def _factors(self, given: Matrices) -> tuple[Floats, Floats]:
        """The factors' total effects on each other, and their loadings on z."""
        p, varying = self.model.variables.n_observed, self.varying
        among = given.paths[..., p:, p:]
        total = np.asarray(np.linalg.inv(np.eye(among.shape[-1]) - among), dtype=float)
        root = np.linalg.cholesky(given.residual[..., p + varying[:, None], p + varying])
        return total, total[..., varying] @ root

    def factor_loadings(self, given: Matrices) -> Floats:
        """(factors, d)."""
        return self._factors(given)[1]

    def at(self, point: Floats) -> Measurement | None:
        """In the theta parameterization, whose residual variances are entries."""
        return self.measurement(self.model.matrices(point))

    def measurement(self, given: Matrices) -> Measurement | None:
        """None unless the residuals' covariance is positive definite."""
        p = self.model.variables.n_observed
        try:
            total, on_z = self._factors(given)
        except np.linalg.LinAlgError:
            return None
        direct = given.paths[..., :p, p:]
        means = np.concatenate([given.intercepts[..., None], given.slopes], axis=-1)
        means = means[..., :p, :] + direct @ total @ means[..., p:, :]
        variances = np.einsum("...ii->...i", given.residual)[..., :p]
        if not (variances > 0).all():
            return None
        moments = means[..., 0], means[..., 1:], direct @ on_z, variances
        return Measurement.of(self.link, self.model.levels, given.thresholds, *moments)

    def jacobian(self, point: Floats, steps: Floats) -> Floats:
        """(entries of the table, k), by central differences: the map is smooth and cheap.

        It is NaN within a step of the boundary.
        """
        ends = self.at(point + np.array([np.diag(steps), -np.diag(steps)]))
        if ends is None:
            return np.full((1, len(point)), np.nan)
        return (ends.table[0] - ends.table[1]).reshape(len(point), -1).T / (2 * steps)

    @cached_property
    def nonlinear(self) -> Ints:
        """Parameters such that the table is linear in all the others together."""
        p = self.model.variables.n_observed
        cells = zip(self.model.cells, self.model.parameter, strict=True)
        found = {k for cell, k in cells if cell.row >= p or cell.is_variance}
        return np.array(sorted(found - {-1}), dtype=int)

    def dimensions(self) -> Dimensions:
        """From the pattern of the model, whatever its values."""
        model, p = self.model, self.model.variables.n_observed
        pattern = model.matrices(np.ones(model.parameter.max() + 1))
        varying, identity = p + self.varying, np.eye(len(pattern.paths))
        reach = np.linalg.matrix_power(
            identity + (pattern.paths != 0) / len(identity), len(identity)
        )
        linked = pattern.residual[np.ix_(varying, varying)] != 0
        # Off the diagonal these are all negative, so nothing cancels in the Cholesky factor.
        root = np.linalg.cholesky(np.eye(len(varying)) * (len(varying) + 1) - linked) != 0
        return Dimensions.of(reach[:p, varying] @ root > 0)
