"""What effects need to know of a complete column. The summaries of different rows add up."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from ordreg.data.columns import Column
from ordreg.numerics.arrays import Floats, sum_at


@dataclass(frozen=True)
class Spread:
    """The weighted mean of some numbers, and their squared deviations from it."""

    weight: float
    mean: float
    squares: float

    @classmethod
    def of(cls, values: Floats, weights: Floats | None) -> "Spread":
        mean = float(np.average(values, weights=weights))
        deviations = values - mean
        if weights is None:
            return cls(len(values), mean, float(deviations @ deviations))
        return cls(float(weights.sum()), mean, float(weights @ deviations**2))

    def __add__(self, other: "Spread") -> "Spread":
        weight, gap = self.weight + other.weight, other.mean - self.mean
        between = gap**2 * self.weight * other.weight / weight
        mean = self.mean + gap * other.weight / weight
        return Spread(weight, mean, self.squares + other.squares + between)

    @property
    def variance(self) -> float:
        return self.squares / self.weight


@dataclass(frozen=True, eq=False)
class NumberSummary:
    low: float
    high: float
    spread: Spread
    is_indicator: bool  # whether every value is 0 or 1

    @classmethod
    def of(cls, column: Column, weights: Floats | None) -> "NumberSummary":
        (low, high), values = column.extent, column.values
        is_indicator = {low, high} <= {0, 1} and bool(((values == 0) | (values == 1)).all())
        return cls(low, high, Spread.of(values, weights), is_indicator)

    def __add__(self, other: "NumberSummary") -> "NumberSummary":
        return NumberSummary(
            min(self.low, other.low),
            max(self.high, other.high),
            self.spread + other.spread,
            self.is_indicator and other.is_indicator,
        )


@dataclass(frozen=True, eq=False)
class FactorSummary:
    levels: Column  # a row for each value that occurs, in order
    weights: Floats

    @classmethod
    def of(cls, column: Column, weights: Floats | None) -> "FactorSummary":
        codes, distinct = pd.factorize(column.values, sort=True)
        return cls(replace(column, values=distinct), sum_at(codes, weights))

    def __add__(self, other: "FactorSummary") -> "FactorSummary":
        both = replace(self.levels, values=np.append(self.levels.values, other.levels.values))
        return FactorSummary.of(both, np.append(self.weights, other.weights))


Summary = NumberSummary | FactorSummary
