"""The map between the solver's coordinates and the parameters that users see.

A `point` holds coefficients of centred and scaled columns, and the free constants at the columns'
centres. `expand` fills in the other constants, and `natural` also undoes the conditioning.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Generic, TypeVar

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.conditioning import Conditioner, Moments
from ordreg.numerics.rows import Rows
from ordreg.regression.families.base import Family
from ordreg.regression.families.layout import Layout
from ordreg.regression.families.thresholds import ThresholdStructure

F = TypeVar("F", bound=Family, covariant=True)
G = TypeVar("G", bound=Family)


@dataclass(frozen=True, eq=False)
class Coordinates(Generic[F]):
    family: F
    x: Conditioner
    w: Conditioner
    z: Conditioner
    offset_center: float

    @classmethod
    def of(cls, family: G, rows: Rows) -> "Coordinates[G]":
        """Coordinates for rows whose columns are independent."""
        return cls.from_moments(family, list(map(Moments.of, rows.matrices)), rows.mean_offset)

    @classmethod
    def from_moments(
        cls, family: G, moments: Sequence[Moments], mean_offset: float | None
    ) -> "Coordinates[G]":
        """From the moments of x, w and z."""
        x, w, z = moments
        # Centring z rescales every location coefficient, which an offset's cannot follow.
        scale = z.conditioner(center=mean_offset is None)
        return Coordinates(family, x.conditioner(), w.conditioner(), scale, mean_offset or 0.0)

    @cached_property
    def structure(self) -> ThresholdStructure:
        return self.family.structure

    @cached_property
    def layout(self) -> Layout:
        """The layout of a point."""
        full = self.family.layout
        if self.structure.basis is None:
            return full
        x, w, z = (len(conditioner.center) for conditioner in (self.x, self.w, self.z))
        return Layout.of(x, w, z, len(self.structure.free), full.x_by_level)

    @property
    def size(self) -> int:
        return self.layout.size

    @cached_property
    def basis(self) -> Floats | None:
        """The matrix of `expand`, or None where that is the identity."""
        return None if self.structure.basis is None else self.expand(np.eye(self.size))

    def condition(self, rows: Rows, which: Ints, out: Floats | None = None) -> Rows:
        """A conditioned copy of some rows. `out` takes the dense columns of x."""
        offset = None if rows.offset is None else rows.offset[which] - self.offset_center
        x = self.x.apply(rows.x, which, out)
        return Rows(x, self.w.apply(rows.w, which), self.z.apply(rows.z, which), offset)

    def expand(self, point: Floats) -> Floats:
        """The family's full parameters for conditioned rows. Linear, along the first axis."""
        basis = self.structure.basis
        if basis is None:
            return point
        beta, gamma, zeta, tau = self.layout.split(point)
        return Layout.join(beta, np.einsum("ja,ka...->kj...", basis, gamma), zeta, basis @ tau)

    def natural(self, point: Floats) -> Floats:
        """The parameters on the user's scale."""
        params = self._uncondition(point, point)
        params[self.family.layout.tau] -= self.family.constant_sign * self.offset_center
        return self._rescaled(params, self.latent_scale(point))

    def directions(self, point: Floats, moves: Floats) -> Floats:
        """The Jacobian of `natural` at `point`, times moves (size, r)."""
        moved = self._rescaled(self._uncondition(moves, point), self.latent_scale(point))
        if (layout := self.family.layout).n_scores:
            at_centre = self.x.center @ self.x.natural(point[layout.beta])
            scored = layout.tau.start + layout.scored
            moved[scored] -= self.family.constant_sign * at_centre * moves[layout.phi]
        if self._has_scale:
            zeta = self.family.layout.zeta
            location = self.natural(point)
            location[zeta] = 0
            moved += np.outer(location, self.z.center @ moved[zeta])
        return moved

    def point(self, params: Floats) -> Floats:
        """The inverse of `natural`."""
        layout, free = self.family.layout, self.structure.free
        shrink = float(np.exp(-self.z.center @ params[layout.zeta]))
        beta, gamma, zeta, tau = layout.split(self._rescaled(params.copy(), shrink))
        at_centre = self.offset_center + self.x.center @ beta + self.w.center @ gamma
        tau = tau + self.family.constant_sign * layout.loadings(params) * at_centre
        gamma = self.w.conditioned(gamma[:, free])
        zeta = np.append(self.z.conditioned(zeta), params[layout.phi])
        return Layout.join(self.x.conditioned(beta), gamma, zeta, tau[free])

    @cached_property
    def log_scale_slopes(self) -> Floats:
        """The gradient, in a point, of the log of `latent_scale`."""
        slopes = np.zeros(self.size)
        if self._has_scale:
            slopes[self.layout.zeta] = self.z.center @ self.z.natural(np.eye(len(self.z.center)))
        return slopes

    def latent_scale(self, point: Floats) -> float:
        """The latent scale at the centre of z, which is the unit of a point's other entries."""
        return float(np.exp(self.log_scale_slopes @ point)) if self._has_scale else 1.0

    @property
    def _has_scale(self) -> bool:
        return len(self.z.center) > 0

    def _uncondition(self, values: Floats, point: Floats) -> Floats:
        """Linear in `values`, along their first axis. Any scores are those of `point`."""
        layout = self.family.layout
        beta, gamma, zeta, tau = layout.split(self.expand(values))
        beta = self.x.natural(beta)
        at_centre = np.einsum("k,k...->...", self.x.center, beta)
        if layout.n_scores:
            at_centre = np.multiply.outer(layout.loadings(point), at_centre)
        if len(gamma):
            gamma = self.w.natural(gamma)
            at_centre = at_centre + np.einsum("k,k...->...", self.w.center, gamma)
        tau = tau - self.family.constant_sign * at_centre
        zeta = np.concatenate([self.z.natural(zeta), values[layout.phi]])
        return Layout.join(beta, gamma, zeta, tau)

    def _rescaled(self, params: Floats, factor: float) -> Floats:
        """Multiply all but the scale's own coefficients, in place."""
        if self._has_scale:
            zeta = self.family.layout.zeta
            params[: zeta.start] *= factor
            params[zeta.stop :] *= factor
        return params
