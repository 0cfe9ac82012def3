"""The full-information likelihood of a moment model: every observed value counts."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, Generic, Self

import numpy as np

from ordreg.core.objective import Objective
from ordreg.latent.affine_model import AffineModel, S
from ordreg.numerics.affine import lowest_eigenvalue
from ordreg.numerics.arrays import Floats, add_up
from ordreg.numerics.information import Information
from ordreg.numerics.newton import OUTSIDE, Evaluation


class Observations(ABC):
    """Some rows of data, or the regions that ascertained rows were sampled from."""

    @abstractmethod
    def sums(self, model: AffineModel, point: Floats, order: int) -> list[Floats]:
        """Their log-likelihood, and its derivatives in the model's parameters up to `order`."""


@dataclass(frozen=True, eq=False)
class FullInformation(Objective, Generic[S]):
    model: AffineModel[S]
    observations: tuple[Observations, ...]

    @property
    def structure(self) -> S:
        return self.model.structure

    @property
    def ordered(self) -> list[slice]:
        return self.model.ordered

    def with_structure(self, structure: Any) -> Self:
        return replace(self, model=replace(self.model, structure=structure))

    def sums(self, point: Floats, order: int) -> list[Floats]:
        """The log-likelihood and its derivatives up to `order`, at positive definite matrices."""
        return list(add_up(part.sums(self.model, point, order) for part in self.observations))

    def evaluate(self, point: Floats) -> Evaluation:
        if not lowest_eigenvalue(self.structure.at(point)) > 0:
            return OUTSIDE
        value, gradient, hessian = self.sums(point, 2)
        if not np.isfinite(value + hessian.sum()):
            return OUTSIDE
        return Evaluation(float(value), gradient, Information.dense(-hessian))
