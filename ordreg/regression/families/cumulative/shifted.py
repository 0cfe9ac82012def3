"""The cumulative likelihood of a block's rows as a function of their random effects."""

from dataclasses import dataclass

import numpy as np

from ordreg.numerics.arrays import Floats
from ordreg.numerics.information import Information
from ordreg.regression.families.cumulative import kernel
from ordreg.regression.families.cumulative.model import CumulativeModel
from ordreg.regression.families.location import RowTerms, ShiftedRows


@dataclass(frozen=True, eq=False)
class ShiftedCumulative(ShiftedRows):
    """A row's two distances are U and L, to the thresholds above and below its level."""

    model: CumulativeModel
    lower: Floats
    upper: Floats

    def at(self, shift: Floats) -> RowTerms:
        log_p, row = kernel.derivatives_at(
            self.model, self.params, self.block, self.lower - shift, self.upper - shift
        )
        gradient, with_shift = row.gradient, row.shift
        if self.model.n_scale:
            gradient = np.concatenate([gradient, row.scale[3:]])
            with_shift = np.concatenate([with_shift, row.scale[:1] + row.scale[1:2]])
        return RowTerms(log_p, gradient, with_shift, (row.mixed, row.scale))

    def information(self, shifts: Floats, terms: RowTerms, shares: Floats) -> Floats:
        """The sums are linear in the rows' derivatives, so those are averaged first."""
        shift, mixed, scale = (
            np.einsum("...qi,qi->...i", values, shares)
            for values in (terms.with_shift[:2], *terms.rest)
        )
        row = kernel.RowDerivatives(0.0, np.zeros_like(shift), shift, mixed, scale)
        return Information(*kernel.sum_rows(self.model, self.block, row)[2:]).toarray()
