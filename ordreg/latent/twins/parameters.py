"""What a twin fit reports: shares, paths, slopes, means and thresholds, in the data's units."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ordreg.core.roles import SLOPES, THRESHOLDS, Role
from ordreg.latent.tables import threshold_labels
from ordreg.latent.twins.components import ZERO, variances
from ordreg.latent.twins.locations import Locations
from ordreg.latent.twins.maximum import Derived, TwinMaximum
from ordreg.latent.twins.paths import BySex, Moderated
from ordreg.latent.twins.pathways import CommonPathway, Pathways
from ordreg.latent.twins.sample import TwinSample
from ordreg.numerics.arrays import Floats
from ordreg.numerics.complex_step import slopes_along
from ordreg.numerics.correlation import correlations_of

VARIANCES = Role("Total variance", bounds=(0, np.inf), interval="log", test="none")
OPPOSITE_SEX = Role("Correlation of the sexes' A", test="none")
PATHS = Role("Paths")
MODERATION = Role("Slopes of the paths")
FACTOR = Role("Shares of the common factor", bounds=(0, 1), test="none")
LOADINGS = Role("Standardised loadings")
SPECIFIC = Role("Specific shares", bounds=(0, 1), test="none")
MEANS = Role("Means", is_threshold=True)

Label = tuple[Hashable, str]  # whose it is, such as a trait or a sex, and what it is


class RoleParameters(NamedTuple):
    """The parameters that have one role."""

    role: Role
    labels: list[Label]
    derived: Derived


def stacked(parts: Sequence[Derived], size: int) -> Derived:
    """Several as one, for a fit with `size` parameters."""
    values = np.concatenate([np.empty(0), *(part.values for part in parts)])
    return Derived(values, np.vstack([np.empty((0, size)), *(part.jacobian for part in parts)]))


def share_owners(sample: TwinSample, fit: TwinMaximum) -> tuple[Sequence[Hashable], Floats, Floats]:
    """The traits or sexes that each have shares; their basis vectors; their variances' units."""
    units = np.array([trait.scale**2 for trait in sample.traits])
    if isinstance(fit.structure.components, BySex):
        return sample.sexes, np.eye(2), units.repeat(2)
    if isinstance(fit.structure.components, Moderated):
        return sample.names, np.eye(1, 2), units
    return sample.names, np.eye(len(units)), units


def structure_blocks(sample: TwinSample, fit: TwinMaximum) -> Iterator[RoleParameters]:
    """What describes the covariances, besides the shares."""
    components, (keys, basis, units) = fit.structure.components, share_owners(sample, fit)
    continuous = np.resize([not trait.levels for trait in sample.traits], len(keys))
    if continuous.any():
        total = fit.derived(lambda m: (units * variances(m, basis).sum(axis=-1))[..., continuous])
        labels = [(key, "variance") for key, own in zip(keys, continuous, strict=True) if own]
        yield RoleParameters(VARIANCES, labels, total)
    if isinstance(components, BySex) and components.limitation == "qualitative":
        r = fit.derived(lambda m: correlations_of(m)[..., 0, 0, 1])
        if fit.components[0].diagonal().min() < ZERO:
            r = Derived(np.array([np.nan]), 0 * r.jacobian)
        elif components.bounded and r.values[0] > 1 - ZERO:
            r = Derived(np.ones(1), 0 * r.jacobian)
        role = replace(OPPOSITE_SEX, bounds=(-np.inf, 1)) if components.bounded else OPPOSITE_SEX
        yield RoleParameters(role, [("", "genetic correlation")], r)
    if isinstance(components, Moderated):
        yield from _moderation_blocks(sample, fit, components)
    if isinstance(components, Pathways):
        yield from _pathway_blocks(sample, fit, components)


def _of_point(fit: TwinMaximum, values: Floats, slopes: Floats, factor: Floats) -> Derived:
    """Values with their slopes in the components' parameters, each times a constant."""
    return fit.padded(values * factor, slopes * factor[..., None])


def _moderation_blocks(
    sample: TwinSample, fit: TwinMaximum, paths: Moderated
) -> Iterator[RoleParameters]:
    """A path's sign is arbitrary, so it is made positive at the reference value."""
    assert sample.moderator is not None
    values = paths.paths(fit.component_params)
    slopes = slopes_along(paths.paths, fit.component_params, np.eye(paths.size))
    unit = np.where(values[:, 0] < 0, -1, 1) * sample.traits[0].scale
    for k, (role, name) in enumerate([(PATHS, "path"), (MODERATION, sample.moderator.name)]):
        derived = _of_point(fit, values[:, k], slopes[:, k], unit / sample.moderator.scale**k)
        yield RoleParameters(role, [("", f"{name}: {letter}") for letter in paths.letters], derived)


def _pathway_blocks(
    sample: TwinSample, fit: TwinMaximum, paths: Pathways
) -> Iterator[RoleParameters]:
    letters, names, n_traits = paths.letters, sample.names, len(sample.traits)

    def standardized(own: Floats) -> Floats:
        """(..., M, 1 + 2T): the factor's variance, the loadings and the specific shares."""
        factors, loadings, specific = paths.parts(own)
        total = np.einsum("...mtt->...t", paths.at(own))[..., None, :]
        return np.concatenate([factors[..., None], loadings / np.sqrt(total), specific / total], -1)

    values = standardized(fit.component_params)
    slopes = slopes_along(standardized, fit.component_params, np.eye(paths.size))
    loadings, specific = slice(1, 1 + n_traits), slice(1 + n_traits, None)
    # What is on its bound is multiplied by zero, and so has no standard error.
    factor = (np.abs(values) >= ZERO).astype(float)
    factor[:, loadings] = np.where(values[:, loadings].sum(axis=1, keepdims=True) < 0, -1, 1)

    def block(role: Role, labels: list[Label], at: tuple[slice, slice]) -> RoleParameters:
        by_trait = (part[at].swapaxes(0, 1) for part in (values, slopes, factor))
        return RoleParameters(role, labels, _of_point(fit, *by_trait))

    every = slice(None)
    if isinstance(paths, CommonPathway):
        yield block(FACTOR, [("factor", letter) for letter in letters], (every, slice(1)))
        yield block(LOADINGS, [(name, "loading") for name in names], (slice(1), loadings))
    else:
        labels: list[Label] = [(name, f"loading {letter}") for name in names for letter in letters]
        yield block(LOADINGS, labels, (every, loadings))
    labels = [(name, f"specific {letter}") for name in names for letter in letters]
    yield block(SPECIFIC, labels, (every, specific))


def slopes_of(sample: TwinSample, fit: TwinMaximum, locations: Locations, t: int) -> Derived:
    """A trait's slopes, on its own and the covariates' scales."""
    natural = sample.covariates.natural[:, locations.columns] * sample.traits[t].scale
    jacobian, start = np.zeros((len(natural), len(fit.point))), fit.model.slope_span.start
    jacobian[:, start + t * natural.shape[1] : start + (t + 1) * natural.shape[1]] = natural
    return Derived(jacobian @ fit.point, jacobian)


def intercepts_of(sample: TwinSample, fit: TwinMaximum, locations: Locations, t: int) -> Derived:
    """A trait's thresholds or mean in each set in turn, where all covariates are zero."""
    trait, model, places = sample.traits[t], fit.model, locations.places[t].ravel()
    shift = sample.covariates.center @ slopes_of(sample, fit, locations, t).jacobian
    at = places + (model.threshold_span if trait.levels else model.mean_span).start
    values = np.concatenate([fit.point, model.thresholds.constants])[at]
    picks = (at[:, None] == np.arange(len(fit.point))).astype(float)
    if trait.levels:
        shifts = picks.any(axis=1, keepdims=True) * shift
        return Derived(values + shifts @ fit.point, picks + shifts)
    jacobian = trait.scale * picks - shift
    return Derived(trait.center + jacobian @ fit.point, jacobian)


def location_blocks(
    sample: TwinSample, fit: TwinMaximum, locations: Locations
) -> Iterator[RoleParameters]:
    size, traits = len(fit.point), range(len(sample.traits))
    labels: list[Label] = [(t.name, x) for t in sample.traits for x in sample.covariates.names]
    yield RoleParameters(
        SLOPES, labels, stacked([slopes_of(sample, fit, locations, t) for t in traits], size)
    )
    sets = [f"{sex}: " for sex in sample.sexes] if sample.by_sex else [""]
    for role in (MEANS, THRESHOLDS):
        labels, parts = [], []
        for t, trait in enumerate(sample.traits):
            if bool(trait.levels) != (role is THRESHOLDS):
                continue
            own = threshold_labels(trait.levels) if trait.levels else ["Intercept"]
            names = [prefix + name for prefix in sets for name in own]
            if trait.fixed is not None and (trait.fixed[0] != trait.fixed[1]).any():
                names = [f"{name}, twin {twin}" for twin in (1, 2) for name in own]
            labels += [(trait.name, name) for name in names]
            values, jacobian = intercepts_of(sample, fit, locations, t)
            parts.append(Derived(values[: len(names)], jacobian[: len(names)]))
        yield RoleParameters(role, labels, stacked(parts, size))
