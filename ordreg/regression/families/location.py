"""What a family must provide in order to take random effects.

In such a family, a row depends on the parameters only through its log scale z'zeta and through its
distances to some cutpoints,

    d_j = tau_j - x'beta - w'gamma_j - offset - shift,

where the shift is the sum of the row's random effects.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from ordreg.numerics.arrays import Floats, Ints, add_up
from ordreg.numerics.information import Information
from ordreg.numerics.rows import Rows
from ordreg.regression.families.ordinal import OrdinalFamily
from ordreg.regression.solving.blocks import Block


class RowTerms(NamedTuple):
    """Each row's log-likelihood and its derivatives, times the block's weights.

    The first axis of a derivative runs over the row's distances, in the order of `cutpoints_of`,
    and ends with the log scale if there are scale terms. The other axes are those of the shift.
    """

    log_p: Floats
    gradient: Floats
    with_shift: Floats  # the derivative of `gradient` in the shift
    rest: tuple[Floats, ...] = ()  # whatever else the family's own `information` needs


@dataclass(frozen=True, eq=False)
class ShiftedRows(ABC):
    """A block's rows at given parameters, as a function of the shift."""

    family: "LocationFamily"
    params: Floats
    block: Block

    @abstractmethod
    def at(self, shift: Floats) -> RowTerms:
        """For a shift (rows,) or (nodes, rows). The caller may overwrite the arrays."""

    def information(self, shifts: Floats, terms: RowTerms, shares: Floats) -> Floats:
        """The information (P, P), with each row at each node weighted by its share (nodes, rows).

        `terms` are those at the `shifts`, for a family that has a quicker way than this.
        """
        block = self.block
        weights = shares if block.weights is None else shares * block.weights
        # A node without a share may lie where the derivatives overflow.
        shifts = np.where(shares > 0, shifts, 0)
        at_nodes = (
            replace(block, rows=block.rows.shifted(shift), weights=weight)
            for shift, weight in zip(shifts, weights, strict=True)
        )
        sums = add_up(self.family.block_sums(self.params, one) for one in at_nodes)
        return Information(*sums[2:]).toarray()


class LocationFamily(OrdinalFamily):
    """A family whose linear predictor can be shifted, as an offset or a random effect does."""

    @abstractmethod
    def cutpoints_of(self, block: Block) -> Ints:
        """The cutpoints (distances, rows) whose distances each row's likelihood depends on.

        A row that needs fewer than the others names any, and has zero derivatives in them.
        """

    @abstractmethod
    def shifted(self, params: Floats, block: Block) -> ShiftedRows: ...

    @abstractmethod
    def cuts_behind(self, params: Floats, rows: Rows, cutpoints: Ints) -> Ints:
        """The cuts (n, c) that each row's P(Y <= j) at its cutpoints (n, s) depend on."""

    @abstractmethod
    def cumulative_slopes(self, cuts: Floats, cutpoints: Ints, weights: Floats) -> Floats:
        """The derivatives, in those cuts (c, nodes, n), of the weighted sum of those P(Y <= j)."""
