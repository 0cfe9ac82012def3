"""The scales on which estimates are pooled: those on which their intervals are symmetric."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from ordreg.numerics.arrays import Floats

# Each scale's function, that function's slope, and its inverse.
_FUNCTIONS = {
    "log": (np.log, lambda x: 1 / x, np.exp),
    "fisher": (np.arctanh, lambda x: 1 / ((1 - x) * (1 + x)), np.tanh),
    "logit": (special.logit, lambda x: 1 / (x * (1 - x)), special.expit),
}


@dataclass(frozen=True, eq=False)
class Scales:
    """The scale of each of some quantities, which lie along the last axis of arrays."""

    names: np.ndarray  # "linear", "log", "fisher" or "logit"

    @classmethod
    def of(cls, names: str | Sequence[str], estimates: Floats, errors: Floats) -> Self:
        """What lies on a boundary in any imputation has no place on its scale, and stays linear."""
        wanted = cls(np.broadcast_to(names, estimates.shape[1]))
        inside = (np.isfinite(wanted.forward(estimates)) & np.isfinite(errors)).all(axis=0)
        return cls(np.where(inside, wanted.names, "linear"))

    def forward(self, values: Floats) -> Floats:
        return self._applied(0, values, values)

    def slopes(self, values: Floats) -> Floats:
        """The derivative of `forward`."""
        return self._applied(1, values, np.ones_like(values))

    def back(self, values: Floats) -> Floats:
        return self._applied(2, values, values)

    def _applied(self, which: int, values: Floats, linear: Floats) -> Floats:
        found = np.array(linear, dtype=float)
        for name, functions in _FUNCTIONS.items():
            if (own := self.names == name).any():
                with np.errstate(all="ignore"):
                    found[..., own] = functions[which](values[..., own])
        return found
