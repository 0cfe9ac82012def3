"""The warnings that lead a summary, when twins whom the model takes to be alike are not."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ordreg.core.wald import as_test
from ordreg.latent.twins.correlations import TwinCorrelations, one_trait_each
from ordreg.latent.twins.families import N_TWINS
from ordreg.latent.twins.models import TwinModels
from ordreg.latent.twins.sample import Group, TwinSample
from ordreg.latent.twins.specification import TwinSpecification
from ordreg.numerics.arrays import Ints
from ordreg.sampling.variance import Verdict

_LEVEL = 0.01  # of each kind of test, over all the traits
_LEAST_GAP = 0.2  # in standard deviations: a smaller gap between means hardly moves the shares
_LEAST_RATIO = 1.1  # of two standard deviations, likewise
_MISRECORDED = 0.1  # MZ twins differ in sex by mistake, at under this share of the DZ twins' rate
_OPENING = "Warning: groups that this model equates differ in their"
_MISLEAD = "The shares below may mislead."


def unlike_groups(models: TwinModels, spec: TwinSpecification) -> list[str]:
    """A paragraph for each way in which a trait differs between groups that the model equates."""
    sample, traits = models.sample, one_trait_each(models, spec)
    level, paragraphs, finest = _LEVEL / len(traits), [], traits
    if (split := _split_by_sex(sample)) is not None:
        finest = one_trait_each(TwinModels(split), spec)
    if (sorting := sample.sorted_by) is not None:
        paragraphs.append(_sorted_pairs(sorting.name))
    for own, fine in zip(traits, finest, strict=True):
        paragraphs += _of_correlations(fine, level, len(sample.traits) > 1)
        if sorting is None:
            paragraphs += _of_locations(own, level)
        paragraphs += _of_variances(fine, level)
    return paragraphs


def sex_in_covariates(sample: TwinSample) -> tuple[str, Ints] | None:
    """Without `sex=`, a covariate of two values that DZ twins differ in, and MZ twins do not.

    It comes with each twin's value (n, 2), as 0 or 1.
    """
    families, covariates = sample.families, sample.covariates
    if sample.sexes or not covariates.names:
        return None
    present = families.present[:, :N_TWINS]
    x = (families.x[:, :N_TWINS] @ np.linalg.inv(covariates.natural)).round(8)
    x = np.where(present[..., None], x, x[:, ::-1])  # an absent twin is like the co-twin
    whole, weight = present.all(axis=1), sample.counted.weight
    for name, pairs in zip(covariates.names, np.moveaxis(x, 2, 0), strict=True):
        if len(values := np.unique(pairs[present])) != 2:
            continue
        differ = pairs[:, 0] != pairs[:, 1]
        mz, dz = (np.average(differ, weights=weight * (whole & (families.dz == k))) for k in (0, 1))
        if mz < _MISRECORDED * dz:
            return name, (pairs == values[1]).astype(np.intp)
    return None


def _split_by_sex(sample: TwinSample) -> TwinSample | None:
    """The same sample with its groups split by such a covariate, if that makes more of them."""
    if (found := sex_in_covariates(sample)) is None:
        return None
    (name, sex), families = found, sample.families
    kind = np.where((sex[:, 0] != sex[:, 1]) & (families.dz == 1), 2, sex[:, 0])
    keys, whole = 3 * families.group + kind, families.present[:, :N_TWINS].all(axis=1)
    known = np.unique(keys[whole])
    if len(known) == len(np.unique(known // 3)):
        return None
    # A lone twin whose kind has no whole pair joins the kind that is next in order.
    group = known.searchsorted(keys).clip(max=len(known) - 1)
    strays = known[group] // 3 != families.group
    known, group = np.unique(np.where(strays, keys, known[group]), return_inverse=True)
    kinds, groups = (f"both low in {name}", f"both high in {name}", f"unlike in {name}"), []
    for g, own in zip(*np.divmod(known, 3), strict=True):
        groups.append(Group(f"{sample.groups[g].name} {kinds[own]}", sample.groups[g].dz))
    return replace(sample, families=replace(families, group=group), groups=tuple(groups))


def _sorted_pairs(trait: str) -> str:
    return (
        f"Warning: wherever twins differ{f' in {trait}' if trait else ''}, the same one of the two "
        "is higher. If the pairs were put in that order, the shares hold, but threshold_test() and "
        "the saturated model do not: order the twins by birth, or at random. If they were not, the "
        "twins are coded differently, and the shares below are wrong."
    )


def _of_correlations(correlations: TwinCorrelations, level: float, among: bool) -> Iterator[str]:
    """`among` says that the trait is one of several."""
    if correlations.equated() and correlations.models.find(correlations.free) is None:
        # With thresholds for each group, a slope may rest on a few pairs and have no maximum.
        correlations = replace(correlations, shared_thresholds=True)
    verdict, sample = correlations.unequal_correlations(), correlations.models.sample
    if verdict is None or not verdict.pvalue < level:
        return
    r, sets = correlations.table(0.05)["estimate"], correlations.equated()
    shown = "; ".join(", ".join(f"{r.index[i]} {r.iloc[i]:.2f}" for i in own) for own in sets)
    yield (
        f"{_OPENING} correlations{_whose(correlations)} ({shown}; {_outcome(verdict)}). {_MISLEAD} "
        f"{_remedy(sample, correlations.spec, among)}"
    )


def _remedy(sample: TwinSample, spec: TwinSpecification, among: bool) -> str:
    ways = []
    if len(sample.groups) > 2 and spec.sex_limitation not in ("quantitative", "qualitative"):
        alone = " to that trait alone" if among else ""
        alone += " without the moderator" if spec.moderated else ""
        option = "" if sample.sexes else "sex= and "
        ways.append(
            f"If the groups differ in sex, pass {option}sex_limitation='qualitative'{alone}."
        )
    if sample.has_siblings and "T" not in spec.letters:
        ways.append("If siblings differ from DZ twins, see twin_environment_test().")
    return " ".join(ways) or "Check the labels of zygosity."


def _of_locations(correlations: TwinCorrelations, level: float) -> Iterator[str]:
    if (found := correlations.unequal_locations()) is None:
        return
    (verdict, gap), sample = found, correlations.models.sample
    if verdict.pvalue < level and gap > _LEAST_GAP:
        what = "thresholds" if sample.traits[0].levels else "means"
        remedy = "" if sample.sexes else "If they differ in sex, pass sex=. "
        yield (
            f"Warning: groups, or first and second twins, that this model equates differ in their "
            f"{what}{_whose(correlations)}, by up to {gap:.2f} standard deviations "
            f"({_outcome(verdict)}). {_MISLEAD} threshold_test(across='twins') and "
            f"across='zygosity' tell which. {remedy}Put whatever else sets them apart in the "
            "formula."
        )


def _of_variances(correlations: TwinCorrelations, level: float) -> Iterator[str]:
    spec = correlations.spec
    if spec.moderated or (found := correlations.unequal_variances()) is None:
        return
    verdict, ratio = found
    if verdict.pvalue < level and ratio > _LEAST_RATIO:
        remedy = " If the groups differ in sex, fit it with sex= and sex_limitation='scalar'."
        yield (
            f"{_OPENING} variances{_whose(correlations)}, by a factor of up to {ratio**2:.2f} "
            f"({_outcome(verdict)}). {_MISLEAD}{'' if spec.sex_limitation else remedy}"
        )


def _whose(correlations: TwinCorrelations) -> str:
    name = correlations.models.sample.traits[0].name
    return f" for {name}" if name else ""


def _outcome(verdict: Verdict) -> str:
    return as_test("", "", verdict).outcome
