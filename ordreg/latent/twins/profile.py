"""Profile-likelihood limits for a variance share or a correlation of a twin model."""

import math
from collections.abc import Callable
from functools import cache

import numpy as np

from ordreg.errors import ConvergenceError, warn
from ordreg.latent.twins.maximum import TwinMaximum, fit_twins
from ordreg.latent.twins.structure import TwinLikelihood, TwinStructure, variance_structure
from ordreg.numerics.affine import affine_at
from ordreg.numerics.arrays import Floats
from ordreg.numerics.profile import find_crossing

Quantity = Callable[[TwinStructure], Floats]
"""Picks an affine row from a structure, whether of two traits or of one."""


def share(component: int, trait: int) -> Quantity:
    """A component's share of a trait's variance."""

    def row(structure: TwinStructure) -> Floats:
        at = min(trait, structure.traits - 1)
        return structure.components[component, at, at]

    return row


def twin_correlation(dz: int) -> Quantity:
    """The correlation of co-twins, in a model of one trait."""
    return lambda structure: structure.matrices[dz, 0, 1]


def profile_limits(
    likelihood: TwinLikelihood, fit: TwinMaximum, quantity: Quantity, z: float
) -> list[float]:
    """Where the root of the likelihood ratio reaches z, or else the end of the quantity's range.

    `likelihood` is the one that was asked for; that of `fit` may have been narrowed to a boundary.
    """
    structure, own = likelihood.structure, quantity(fit.structure)
    estimate = float(affine_at(own, fit.point))
    if not quantity(structure)[1:].any():
        return [estimate, estimate]
    # One trait's polygon gives the range, and admissible starts, for two traits as well.
    single = variance_structure(structure.letters, 1, structure.bounded)
    reach = quantity(single)[0] + single.vertices() @ quantity(single)[1:]
    step = z * float(np.fmin(np.fmax(fit.errors(own), 1e-3), 0.3))

    solved = {estimate: fit}

    @cache
    def excess(value: float) -> float:
        if value == estimate:
            return -z
        home = single.fixing(quantity(single), value).centre(structure.traits)
        held = likelihood.with_structure(structure.fixing(quantity(structure), value))
        near = solved[min(solved, key=lambda known: abs(known - value))]
        there = fit_twins(held, near.matrices, near.rest, home)
        if there is None:
            raise ConvergenceError(
                f"The profile likelihood has no maximum at {value:.3f}: the data say too little "
                "about this model."
            )
        if not (there.singular or there.on_bound):  # a start on a boundary is a poor one
            solved[value] = there
        return math.sqrt(2 * max(fit.value - there.value, 0)) - z

    limits = []
    for end in (reach.min(), reach.max()):
        try:
            limit = find_crossing(excess, estimate, end, step)
            limits.append(round(float(end), 9) + 0.0 if limit is None else limit)
        except ConvergenceError as error:
            warn(f"{error} That limit is NaN.")
            limits.append(math.nan)
    return limits
