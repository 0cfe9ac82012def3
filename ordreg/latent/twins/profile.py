"""Profile-likelihood limits of a twin model's shares and correlations.

The searches are those of `numerics.profile`: its spring wherever the likelihood is smooth, and its
bracketing where a correlation of +1 or -1 lies on the way.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property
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
class _Peak:
    """A maximum from which profiles are followed."""

    top: Evaluated
    start: Evaluated  # where a search sets out, which is off any bound
    z: float  # the root of the likelihood ratio between this maximum and a limit

    @classmethod
    def at(
        cls, point: Floats, components: Components, objective: Objective, z: float, on_bound: bool
    ) -> "_Peak":
        top = start = Evaluated(point, objective.evaluate(point))
        if on_bound and isinstance(components, Paths):
            own, rest = np.split(point, [components.size])
            lifted = np.concatenate([components.off_bounds(own), rest])
            start = Evaluated(lifted, objective.evaluate(lifted))
        return cls(top, start if np.isfinite(start.likelihood.value) else top, z)

    def limit(self, objective: Objective, quantity: _Quantity, step: float, end: float) -> float:
        """The limit in the direction of `step`, where the quantity's range stops at `end`."""
        if (end - quantity.at(self.top.point)[0]) / step <= _AT_END:
            return end
        # A long first step can land on the slope of a lower maximum, and never come back.
        for first in (step, step / 5, step / 25):
            limit = profile_limit(
                objective, quantity, self.top, first, self.z, end, _TOLERANCE, self.start
            )
            if not math.isnan(limit):
                break
        return limit


@dataclass(frozen=True, eq=False)
class Profiles:
    """Of one fit. `likelihood` is the one that was asked for, before any boundary narrowed it."""

    likelihood: TwinLikelihood
    fit: TwinMaximum
    z: float  # the root of the likelihood ratio at a limit

    @cached_property
    def _smooth(self) -> tuple[Components, Objective, list[_Peak]]:
        """Components that need no bounds, their likelihood, and the maxima inside the intervals."""
        likelihood, point = self.likelihood, self.fit.point
        if likelihood.structure.is_affine and likelihood.structure.linear.bounded:
            likelihood = as_roots(likelihood)
            roots = likelihood.structure.components
            assert isinstance(roots, Paths)
            point = np.concatenate([roots.starts(self.fit.components)[0], self.fit.location_params])
        components, objective = likelihood.structure.components, likelihood.around(point)
        peaks = [_Peak.at(point, components, objective, self.z, self.fit.on_bound)]
        if not isinstance(components, Paths):
            return components, objective, peaks
        k, highest = components.size, peaks[0].top.likelihood.value
        for start in components.toward_other_maxima(point[:k]):
            other = objective.maximize(np.concatenate([start, point[k:]]), 1e-6, 60)
            own, room = other.point[:k], self.z**2 - 2 * (highest - other.value)
            gaps = [components.at(own) - components.at(peak.top.point[:k]) for peak in peaks]
            if room > 0 and all(np.abs(gap).max() > _SAME_MAXIMUM for gap in gaps):
                z, on_bound = math.sqrt(room), components.on_bound(own)
                peaks.append(_Peak.at(other.point, components, objective, z, on_bound))
        return components, objective, peaks

    def limits(
        self,
        function: OfComponents,
        entry: tuple[int, ...],
        error: float,
        ends: tuple[float, float],
    ) -> list[float]:
        """Those of one entry of a function of the components, or NaN where the search fails.

        They span all maxima that are high enough, even if the profile dips between them.
        """
        if self.fit.singular:
            return [math.nan, math.nan]
        components, objective, peaks = self._smooth
        index: Any = (..., *entry)
        quantity = _Quantity(components, lambda x: function(x)[index])
        step = min(error, 0.5) if error > 1e-4 else _USUAL_ERROR
        limits = []
        for signed, end, further in ((-step, ends[0], np.fmin), (step, ends[1], np.fmax)):
            first, *others = (peak.limit(objective, quantity, signed, end) for peak in peaks)
            # A search from a lower maximum fails where it climbs past its own height. That is on
            # the slope of the highest, whose own search covers it.
            limit = first if math.isnan(first) else further.reduce([first, *others])
            limits.append(float(np.clip(limit, *ends)))
        return limits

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


def warn_of_gaps(limits: Floats) -> Floats:
    if np.isnan(limits).any():
        warn(
            "A profile likelihood has no maximum on the way to a limit, which is therefore NaN: "
            "the data say too little about this model."
        )
    return limits
