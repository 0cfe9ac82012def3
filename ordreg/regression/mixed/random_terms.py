"""The random part of a model: its groupings, and where their parameters lie."""

import math
from dataclasses import dataclass

import numpy as np

from ordreg.numerics.arrays import Floats


@dataclass(frozen=True)
class Grouping:
    """A column whose groups each have their own normal effects."""

    name: str
    effects: tuple[str, ...] = ("Intercept",)

    @property
    def size(self) -> int:
        """The entries of the Cholesky factor of its effects' covariance."""
        return len(self.effects) * (len(self.effects) + 1) // 2


@dataclass(frozen=True)
class RandomTerms:
    """Groupings whose Cholesky factors lie between a model's coefficients and its thresholds.

    The factor of a lone intercept is its standard deviation, sigma.
    """

    groupings: tuple[Grouping, ...]
    start: int  # the number of coefficients before them

    @property
    def span(self) -> slice:
        return slice(self.start, self.start + sum(grouping.size for grouping in self.groupings))

    def factors(self, params: Floats) -> list[Floats]:
        """Each grouping's lower triangular factor."""
        factors, entries = [], params[self.span]
        for grouping in self.groupings:
            factor = np.zeros((len(grouping.effects),) * 2)
            factor[np.tril_indices(len(factor))], entries = np.split(entries, [grouping.size])
            factors.append(factor)
        return factors

    def intercept_sd(self, params: Floats) -> float:
        """The standard deviation of the sum of all groupings' intercepts."""
        return math.hypot(*(factor[0, 0] for factor in self.factors(params)))

    def fixed(self, values: np.ndarray) -> np.ndarray:
        """The values (first axis) of the coefficients and thresholds alone."""
        return np.concatenate([values[: self.start], values[self.span.stop :]])

    def joined(self, fixed: Floats, random: Floats | float) -> Floats:
        """The inverse of `fixed`, given the values of the random part."""
        own = np.broadcast_to(random, (self.span.stop - self.start, *fixed.shape[1:]))
        return np.concatenate([fixed[: self.start], own, fixed[self.start :]])
