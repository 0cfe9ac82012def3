"""Profile-likelihood limits of a twin model's shares and correlations.

The searches are those of `numerics.profile`: its spring wherever the likelihood is smooth, and its
bracketing where a correlation of +1 or -1 lies on the way.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import filterfalse
from typing import Any

import numpy as np

from ordreg.core.objective import Objective
from ordreg.errors import ConvergenceError, warn
from ordreg.latent.twins.components import Components, direct_components
from ordreg.latent.twins.families import MZ_AND_DZ
from ordreg.latent.twins.maximum import (
    OfComponents,
    TwinLikelihood,
    TwinMaximum,
    as_roots,
    fit_linear,
)
from ordreg.latent.twins.paths import Paths
from ordreg.latent.twins.structure import FamilyStructure
from ordreg.numerics.arrays import Floats
from ordreg.numerics.complex_step import hessian_of, slopes_along
from ordreg.numerics.information import Information
from ordreg.numerics.profile import Evaluated, Profiled, find_crossing, profile_limit
from ordreg.numerics.saddles import SaddleInformation

_USUAL_ERROR = 0.05  # the first step where there is no standard error, as on a bound
_AT_END = 0.04  # in standard errors
_SAME_MAXIMUM = 0.01  # in the components of a standardised trait
_TOLERANCE = 1e-4  # in squared standard errors; the search then takes one more step for free


@dataclass(frozen=True, eq=False)
class _Quantity(Profiled):
    """A number that depends on the components alone."""

    components: Components
    function: OfComponents

    def _of_parameters(self, own: Floats) -> Floats:
        return self.function(self.components.at(own))

    def at(self, point: Floats) -> tuple[float, Floats]:
        own, gradient = point[: self.components.size], np.zeros(len(point))
        with np.errstate(all="ignore"):
            gradient[: len(own)] = slopes_along(self._of_parameters, own, np.eye(len(own)))
            return float(self._of_parameters(own)), gradient

    def bent(self, information: Information, point: Floats, pull: float) -> Information:
        k, corner = self.components.size, information.corner.copy()
        corner[:k, :k] += pull * hessian_of(self._of_parameters, point[:k])
        return SaddleInformation.dense(corner)


@dataclass(frozen=True, eq=False)
class Profiles:
    """Of one fit. `likelihood` is the one that was asked for, before any boundary narrowed it."""

    likelihood: TwinLikelihood
    fit: TwinMaximum
    z: float  # the root of the likelihood ratio at a limit

    @cached_property
    def _smooth(self) -> tuple[Components, Objective, Evaluated, Evaluated]:
        """Components that need no bounds, their likelihood, its maximum, and where to set out."""
        likelihood, point = self.likelihood, self.fit.point
        if likelihood.structure.is_affine and likelihood.structure.linear.bounded:
            likelihood = as_roots(likelihood)
            roots = likelihood.structure.components
            assert isinstance(roots, Paths)
            point = np.concatenate([roots.starts(self.fit.components)[0], self.fit.location_params])
        components, objective = likelihood.structure.components, likelihood.around(point)
        top = Evaluated(point, objective.evaluate(point))
        start = _off_bounds(top, components, objective) if self.fit.on_bound else top
        return components, objective, top, start

    @cached_property
    def _other_origins(self) -> list[tuple[Evaluated, Evaluated]]:
        """Further pairs of a maximum inside the intervals, and a point from which to set out.

        A lower maximum is given the height of the highest, from which every fall is measured.
        """
        components, objective, top, _ = self._smooth
        if not isinstance(components, Paths):
            return []
        k, origins = components.size, []
        known = [components.at(top.point[:k])]
        for own in components.toward_other_maxima(top.point[:k]):
            point = np.concatenate([own, top.point[k:]])
            other = objective.maximize(point, 1e-6, 60)
            found, fall = components.at(other.point[:k]), top.likelihood.value - other.value
            if all(np.abs(found - each).max() > _SAME_MAXIMUM for each in known):
                known.append(found)
                if 2 * fall < self.z**2:
                    there = Evaluated(other.point, objective.evaluate(other.point))
                    start = _off_bounds(there, components, objective)
                    origins.append((Evaluated(other.point, top.likelihood), start))
            else:  # its ridge leads to a known maximum, but may still reach further
                origins.append((top, Evaluated(point, objective.evaluate(point))))
        return origins

    def limits(
        self,
        function: OfComponents,
        entry: tuple[int, ...],
        error: float,
        ends: tuple[float, float],
    ) -> list[float]:
        """Those of one entry of a function of the components, or NaN where the search fails.

        They span all known maxima that are high enough, even if the profile dips between them.
        """
        if self.fit.singular:
            return [math.nan, math.nan]
        index: Any = (..., *entry)
        quantity = _Quantity(self._smooth[0], lambda x: function(x)[index])
        step = min(error, 0.5) if error > 1e-4 else _USUAL_ERROR
        found = self._limit(quantity, -step, ends[0]), self._limit(quantity, step, ends[1])
        return [float(limit) for limit in np.clip(found, *ends)]

    def _limit(self, quantity: _Quantity, step: float, end: float) -> float:
        """The limit in the direction of `step`, where the quantity's range stops at `end`."""
        _, objective, top, start = self._smooth

        def search(top: Evaluated, start: Evaluated, first: float) -> float:
            if (end - quantity.at(top.point)[0]) / step <= _AT_END:
                return end
            return profile_limit(objective, quantity, top, first, self.z, end, _TOLERANCE, start)

        # A long first step can land on the slope of a lower maximum, and never come back.
        attempts = (search(top, start, first) for first in (step, step / 5, step / 25))
        limit = next(filterfalse(math.isnan, attempts), math.nan)
        for other_top, other_start in self._other_origins:
            if not (end - limit) / step > 0:
                break
            # The first step goes at least as far as the start lies, so as to stay on its ridge.
            ahead = quantity.at(other_start.point)[0] - quantity.at(other_top.point)[0]
            other = search(other_top, other_start, step * max(1, ahead / (self.z * step)))
            limit = other if (other - limit) / step > 0 else limit
        return limit

    def share_limits(self, component: int, trait: int, limits: list[float]) -> list[float]:
        """Fill in what `limits` lacks, for a share that is linear in the parameters."""
        structure = self.likelihood.structure
        letters = structure.components.letters
        if (
            np.isfinite(limits).all()
            or not (structure.is_affine and structure.sizes[trait])
            or "T" in letters
        ):
            return limits
        # One trait's polygon gives the range, and admissible starts, for several traits as well.
        components = direct_components(letters, (True,), structure.linear.bounded)
        single = FamilyStructure(components, MZ_AND_DZ, (2,))
        row = components.affine[component, 0, 0]

        def interior(value: float) -> Floats:
            held = single.fixing(row, value)
            matrices = held.components.at(held.vertices().mean(axis=0)) * np.eye(
                len(structure.sizes)
            )
            return structure.spread(matrices[..., None])[..., 0]

        reach = row[0] + single.vertices() @ row[1:]
        own = structure.linear.affine[component, trait, trait]
        estimate = self.fit.components[component, trait, trait]
        return [
            limit if np.isfinite(limit) else self.held_limit(own, estimate, end, interior)
            for limit, end in zip(limits, (reach.min(), reach.max()), strict=True)
        ]

    def held_limit(
        self,
        row: Floats,
        estimate: float,
        end: float,
        interior: Callable[[float], Floats] | None = None,
    ) -> float:
        """The limit toward `end` of an affine `row`, by fits that hold it at given values."""
        likelihood, solved = self.likelihood, {estimate: self.fit}

        @cache
        def excess(value: float) -> float:
            if value == estimate:
                return -self.z
            held = likelihood.with_structure(likelihood.structure.fixing(row, value))
            near = solved[min(solved, key=lambda known: abs(known - value))]
            there = fit_linear(
                held,
                near.structure.at(near.point),
                near.location_params,
                interior and interior(value),
            )
            if there is None:
                raise ConvergenceError
            if not (there.singular or there.on_bound):  # a start on a boundary is a poor one
                solved[value] = there
            return math.sqrt(2 * max(self.fit.value - there.value, 0)) - self.z

        try:
            limit = find_crossing(excess, estimate, end, self.z * _USUAL_ERROR)
        except ConvergenceError:
            return math.nan
        return round(float(end), 9) + 0.0 if limit is None else limit


def _off_bounds(top: Evaluated, components: Components, objective: Objective) -> Evaluated:
    """A point near a maximum from which its paths that are zero can grow."""
    if not isinstance(components, Paths):
        return top
    own, rest = np.split(top.point, [components.size])
    lifted = np.concatenate([components.off_bounds(own), rest])
    there = objective.evaluate(lifted)
    return Evaluated(lifted, there) if np.isfinite(there.value) else top


def warn_of_gaps(limits: Floats) -> Floats:
    if np.isnan(limits).any():
        warn(
            "A profile likelihood has no maximum on the way to a limit, which is therefore NaN: "
            "the data say too little about this model."
        )
    return limits
