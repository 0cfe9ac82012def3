"""The map between the optimiser's coordinates and the parameters that users see.

A `point` holds coefficients of conditioned columns, and the free cutpoints at the columns'
centres. `expand` fills in the other cutpoints, and `natural` also undoes the conditioning.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordreg.numerics.arrays import Floats, Ints
from ordreg.numerics.conditioning import Conditioner, Moments
from ordreg.regression.families.base import Rows
from ordreg.regression.families.cumulative.family import Cumulative, Layout
from ordreg.regression.families.cumulative.thresholds import Structure


@dataclass(frozen=True, eq=False)
class Coordinates:
    model: Cumulative
    x: Conditioner
    w: Conditioner
    z: Conditioner
    offset_center: float

    @classmethod
    def of(cls, model: Cumulative, rows: Rows) -> "Coordinates":
        """Coordinates for rows whose columns are independent."""
        offset = None if rows.offset is None else float(rows.offset.mean())
        x, w, z = map(Moments.of, (rows.x, rows.w, rows.z))
        return cls.from_moments(model, x, w, z, offset)

    @classmethod
    def from_moments(
        cls, model: Cumulative, x: Moments, w: Moments, z: Moments, mean_offset: float | None
    ) -> "Coordinates":
        # Centring z rescales every location coefficient, which an offset's cannot follow.
        scale = z.conditioner(center=mean_offset is None)
        return cls(model, x.conditioner(), w.conditioner(), scale, mean_offset or 0.0)

    @cached_property
    def structure(self) -> Structure:
        return Structure.named(self.model.thresholds, self.model.n_levels - 1)

    @cached_property
    def layout(self) -> Layout:
        """The layout of a point."""
        model = self.model
        return Layout.of(model.n_x, model.n_w, model.n_z, len(self.structure.free))

    @property
    def size(self) -> int:
        return self.layout.tau.stop

    @cached_property
    def basis(self) -> Floats | None:
        """The matrix of `expand`, or None where that is the identity."""
        return None if self.structure.basis is None else self.expand(np.eye(self.size))

    def condition(self, rows: Rows, which: Ints, out: Floats | None = None) -> Rows:
        """A conditioned copy of some rows. `out` takes the dense columns of x."""
        offset = None if rows.offset is None else rows.offset[which] - self.offset_center
        x, w, z = (
            self.x.apply(rows.x, which, out),
            self.w.apply(rows.w, which),
            self.z.apply(rows.z, which),
        )
        return Rows(x, w, z, offset)

    def expand(self, point: Floats) -> Floats:
        """The model's full parameters for conditioned rows. Linear, along the first axis."""
        basis = self.structure.basis
        if basis is None:
            return point
        beta, gamma, zeta, tau = self.layout.split(point)
        return Layout.join(beta, np.einsum("ja,ka...->kj...", basis, gamma), zeta, basis @ tau)

    def natural(self, point: Floats) -> Floats:
        """The parameters on the user's scale."""
        params = self._uncondition(point)
        params[self.model.layout.tau] += self.offset_center
        return self._stretch(params, self.stretch(point))

    def directions(self, point: Floats, moves: Floats) -> Floats:
        """The Jacobian of `natural` at `point`, times moves (size, r)."""
        moved = self._stretch(self._uncondition(moves), self.stretch(point))
        if self.model.n_z:
            zeta = self.model.layout.zeta
            location = self.natural(point)
            location[zeta] = 0
            moved += np.outer(location, self.z.center @ moved[zeta])
        return moved

    def point(self, params: Floats) -> Floats:
        """The inverse of `natural`."""
        layout, free = self.model.layout, self.structure.free
        shrink = float(np.exp(-self.z.center @ params[layout.zeta]))
        beta, gamma, zeta, tau = layout.split(self._stretch(params.copy(), shrink))
        tau = tau - self.offset_center - self.x.center @ beta - self.w.center @ gamma
        gamma = self.w.conditioned(gamma[:, free])
        return Layout.join(self.x.conditioned(beta), gamma, self.z.conditioned(zeta), tau[free])

    def stretch(self, point: Floats) -> float:
        """The latent scale at the centre of z, which is the unit of a point's other entries."""
        return float(np.exp(self.z.center @ self.z.natural(point[self.layout.zeta])))

    def _uncondition(self, point: Floats) -> Floats:
        beta, gamma, zeta, tau = self.model.layout.split(self.expand(point))
        beta, gamma = self.x.natural(beta), self.w.natural(gamma)
        tau = tau + self.x.center @ beta + np.einsum("k,k...->...", self.w.center, gamma)
        return Layout.join(beta, gamma, self.z.natural(zeta), tau)

    def _stretch(self, params: Floats, factor: float) -> Floats:
        zeta = self.model.layout.zeta
        if self.model.n_z:
            params[: zeta.start] *= factor
            params[zeta.stop :] *= factor
        return params
