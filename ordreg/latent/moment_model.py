"""From parameters to the covariances, means, slopes and thresholds of normal variables.

Correlations, factor models and twin models differ only in this map. They share one
full-information likelihood and one least-squares fit.

In group g, a row with covariates x is normal with the mean `mean[g] + slopes[g] @ x` and the
covariance `covariance[g]`. The ordinal variables come first. Each shows the level between whose
thresholds it falls, and may have any mean and variance.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ordreg.numerics.arrays import Floats, Ints

_STEP = 1e-5  # of central differences, for parameters on a scale near one


class NormalMoments(NamedTuple):
    """The moments of p variables, given q covariates, in each group.

    A part that all groups share may have a first axis of length one. Where a moderator acts on the
    covariances, every row is a group. A Jacobian has the same parts, each with a last axis for
    the parameters.
    """

    covariance: Floats  # (groups, p, p)
    mean: Floats  # (groups, p)
    slopes: Floats  # (groups, p, q)
    thresholds: Floats  # (groups, thresholds): those of each ordinal variable in turn

    def pulled_back(self, jacobian: "NormalMoments") -> Floats:
        """Taking these as a function's slopes in the moments, its slopes in the parameters."""
        parts = (
            slope.ravel() @ part.reshape(slope.size, part.shape[-1])
            for slope, part in zip(self, jacobian, strict=True)
        )
        return np.asarray(sum(parts))


class MomentModel(ABC):
    """A differentiable map from a vector of parameters to `NormalMoments`."""

    levels: tuple[int, ...]  # of each ordinal variable

    @property
    def is_affine(self) -> bool:
        """Whether the Jacobian is constant, so that the map has no `curvature`."""
        return False

    @abstractmethod
    def moments(self, point: Floats) -> NormalMoments: ...

    @abstractmethod
    def jacobian(self, point: Floats) -> NormalMoments: ...

    @property
    def ordered(self) -> list[slice]:
        """Where a point holds runs of thresholds, which must stay in increasing order."""
        return []

    def curvature(self, point: Floats, slopes: NormalMoments) -> Floats:
        """The map's own part in the Hessian of a function of the moments.

        This is the sum of the moments' Hessians, each times the function's slope in that moment.
        """
        ahead, behind = (
            np.array([slopes.pulled_back(self.jacobian(point + step)) for step in steps])
            for steps in np.multiply.outer([_STEP, -_STEP], np.eye(len(point)))
        )
        return (ahead - behind + (ahead - behind).T) / (4 * _STEP)


@dataclass(frozen=True, eq=False)
class Standardized(MomentModel):
    """A model restated so that each ordinal variable has a mean of zero and a variance of one.

    Both hold where the covariates are zero. The two models give the same probabilities, and this
    one is on the scale of probit thresholds and slopes, and of polychoric correlations.
    """

    model: MomentModel

    def __post_init__(self) -> None:
        object.__setattr__(self, "levels", self.model.levels)

    @property
    def ordered(self) -> list[slice]:
        return self.model.ordered

    def moments(self, point: Floats) -> NormalMoments:
        return standardize(self.model.moments(point), self.levels)[0]

    def jacobian(self, point: Floats) -> NormalMoments:
        standard, sd = standardize(self.model.moments(point), self.levels)
        raw, owner = self.model.jacobian(point), threshold_owners(self.levels)
        ordinal, sd = np.arange(sd.shape[1])[:, None] < len(self.levels), sd[..., None]
        # The slopes of the log of each divisor.
        log_sd = ordinal * np.einsum("giik->gik", raw.covariance) / (2 * sd**2)
        covariance = raw.covariance / (sd[:, :, None] * sd[:, None])
        covariance -= standard.covariance[..., None] * (log_sd[:, :, None] + log_sd[:, None])
        slopes = raw.slopes / sd[:, :, None] - standard.slopes[..., None] * log_sd[:, :, None]
        finite = np.where(np.isfinite(standard.thresholds), standard.thresholds, 0)
        thresholds = (raw.thresholds - raw.mean[:, owner]) / sd[:, owner]
        thresholds -= finite[..., None] * log_sd[:, owner]
        return NormalMoments(covariance, raw.mean * ~ordinal, slopes, thresholds)


def standardize(raw: NormalMoments, levels: Sequence[int]) -> tuple[NormalMoments, Floats]:
    """The moments as `Standardized` states them, and each variable's divisor: (groups, p)."""
    ordinal, owner = np.arange(raw.mean.shape[1]) < len(levels), threshold_owners(levels)
    sd = np.sqrt(np.where(ordinal, np.einsum("gii->gi", raw.covariance), 1))
    standard = NormalMoments(
        raw.covariance / (sd[:, :, None] * sd[:, None]),
        raw.mean * ~ordinal,
        raw.slopes / sd[:, :, None],
        (raw.thresholds - raw.mean[:, owner]) / sd[:, owner],
    )
    return standard, sd


def threshold_owners(levels: Sequence[int]) -> Ints:
    """The variable that each of a group's thresholds belongs to."""
    return np.repeat(np.arange(len(levels)), np.array(levels, dtype=int) - 1)
