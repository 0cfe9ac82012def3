"""Arrays that carry their derivatives in some inputs, as the delta method needs them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from ordreg.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Linearized:
    """Each value depends on a few inputs. Derivatives in the same input add up."""

    value: Floats
    inputs: Ints  # (*value.shape, s): the numbers of those inputs
    derivatives: Floats  # (*value.shape, s)

    @classmethod
    def of_inputs(cls, value: Floats) -> "Linearized":
        """The inputs themselves, numbered in the order of `value.ravel()`."""
        shape = (*value.shape, 1)
        return cls(value, np.arange(value.size).reshape(shape), np.ones(shape))

    @classmethod
    def joined(cls, parts: Sequence["Linearized"]) -> "Linearized":
        """One array after another, along the first axis."""
        width = max(part.inputs.shape[-1] for part in parts)
        wide = [part._widened(width) for part in parts]
        return cls(
            np.concatenate([part.value for part in wide]),
            np.concatenate([part.inputs for part in wide]),
            np.concatenate([part.derivatives for part in wide]),
        )

    def __getitem__(self, index: Any) -> "Linearized":
        """Index the leading axes, as in NumPy."""
        return Linearized(self.value[index], self.inputs[index], self.derivatives[index])

    def __add__(self, other: "Linearized") -> "Linearized":
        return Linearized(
            self.value + other.value,
            np.concatenate([self.inputs, other.inputs], axis=-1),
            np.concatenate([self.derivatives, other.derivatives], axis=-1),
        )

    def __sub__(self, other: "Linearized") -> "Linearized":
        return self + other * -1.0

    def __mul__(self, factor: Floats | float) -> "Linearized":
        """Times a constant."""
        return self.mapped(self.value * factor, factor)

    def __truediv__(self, other: "Linearized") -> "Linearized":
        with np.errstate(all="ignore"):
            ratio = self.value / other.value
            change = (self - other * ratio) * (1 / other.value)
        return Linearized(ratio, change.inputs, change.derivatives)

    def log(self) -> "Linearized":
        """NaN where the value is not positive."""
        positive = np.where(self.value > 0, self.value, np.nan)
        return self.mapped(np.log(positive), 1 / positive)

    def mapped(self, value: Floats, slope: Floats | float) -> "Linearized":
        """A function of each value, given its results and its slopes there."""
        return Linearized(value, self.inputs, self.derivatives * np.asarray(slope)[..., None])

    def reduced(self, value: Floats, places: Ints, slopes: Floats) -> "Linearized":
        """Functions of the last axis, given their results (..., n) and their slopes (..., n, s).

        The slopes are in the entries at `places`. Both may lack the leading axes.
        """
        leading = np.ix_(*map(np.arange, self.value.shape[:-1]))
        index = (*(axis[..., None, None] for axis in leading), places)
        derivatives = self.derivatives[index] * slopes[..., None]
        shape = (*value.shape, places.shape[-1] * self.inputs.shape[-1])
        return Linearized(value, self.inputs[index].reshape(shape), derivatives.reshape(shape))

    def ravel(self) -> "Linearized":
        shape = (self.value.size, self.inputs.shape[-1])
        return Linearized(
            self.value.ravel(), self.inputs.reshape(shape), self.derivatives.reshape(shape)
        )

    def jacobian(self, n_inputs: int) -> csr_array:
        """The derivatives of a vector as a matrix: (values, inputs)."""
        count, each = self.inputs.shape
        parts = (self.derivatives.flatten(), self.inputs.flatten(), each * np.arange(count + 1))
        return csr_array(parts, shape=(count, n_inputs))

    def _widened(self, width: int) -> "Linearized":
        """The same values, with derivatives of zero in their first input to fill `width`."""
        more = width - self.inputs.shape[-1]
        if not more:
            return self
        repeated = self.inputs[..., :1].repeat(more, axis=-1)
        return self + Linearized(np.zeros(self.value.shape), repeated, np.zeros(repeated.shape))
