"""Tests of what a twin model assumes: equal thresholds, fixed ones, and no twin environment."""

import math
from dataclasses import replace

import numpy as np

from ordreg.core.wald import as_test
from ordreg.errors import DataError, check_choice, listing
from ordreg.latent.twins.comparisons import nested_test
from ordreg.latent.twins.models import TwinModels
from ordreg.latent.twins.parameters import intercepts_of
from ordreg.latent.twins.specification import TwinSpecification
from ordreg.latent.twins.wald_tests import equal_locations
from ordreg.report.hypothesis import HypothesisTest

_ACROSS = {
    "both": "both twins and both zygosities",
    "twins": "first and second twins",
    "zygosity": "MZ and DZ twins",
}
# A fixed threshold is contradicted if the estimate lies this far from it, and so many errors.
_PLAIN_GAP, _PLAIN_Z = 0.1, 4.0


def threshold_test(models: TwinModels, spec: TwinSpecification, across: str) -> HypothesisTest:
    """Separate thresholds and means against shared ones, in the full unbounded model."""
    check_choice("across", across, _ACROSS)
    sample, who = models.sample, _ACROSS[across]
    if across != "twins" and len(sample.groups) > 2:
        who = f"{'both twins of ' if across == 'both' else ''}all {len(sample.groups)} groups"
    if sample.has_siblings:
        who += ", and their siblings,"
    kinds = {"thresholds" if trait.levels else "means": None for trait in sample.traits}
    what, test = " and ".join(kinds), "Wald" if models.why_wald else "Likelihood-ratio"
    name, null = f"{test} test of equal {what}", f"{who} share their {what}"
    if sample.by_sex:
        null += ", within each sex"
    if sample.has_fixed_thresholds and not models.why_wald:
        null = f"{who} have the thresholds that were fixed"
    if sample.ascertainment:
        why = "Ascertained pairs were chosen by their levels, and cannot test their thresholds."
        return HypothesisTest(name, null, math.nan, 0, math.nan, why)
    shared = spec if spec.has_paths else spec.full()
    apart = replace(shared, sets=across)
    if not models.why_wald:
        gain = models.require(apart).value - models.require(shared).value
        df = models.count_parameters(apart) - models.count_parameters(shared)
        return HypothesisTest.chi_square(name, null, max(2 * gain, 0.0), df)
    if isinstance(verdict := equal_locations(models, apart), str):
        return HypothesisTest(name, null, math.nan, 0, math.nan, f"There is no test: {verdict}.")
    return as_test(name, null, verdict, sample.variance.note)


def twin_environment_test(models: TwinModels, spec: TwinSpecification) -> HypothesisTest:
    """The model with T against the one without."""
    letters = spec.letters.replace("T", "")
    if "A" not in letters:
        letters = "ACE"
    larger = spec.with_letters(letters[:-1] + "TE")
    larger.check(models.sample)
    test = nested_test(models, larger, models, spec.with_letters(letters))
    name = f"Test of a twin environment, {larger.letters} against {letters}"
    null = "twins share no more of their environment than other siblings do"
    df = np.nan_to_num(test.df)
    note = f"The test is: {test.name}."
    return HypothesisTest(
        name, null, test.statistic, int(df), test.pvalue, note, df_denom=test.df_denom
    )


def refuse_contradicted_thresholds(models: TwinModels) -> None:
    """Fixing a threshold fixes the liability's mean, and fixing two its variance as well."""
    sample = models.sample
    for t, trait in enumerate(sample.traits):
        if trait.fixed is None or sample.ascertainment:
            continue
        differ = bool((trait.fixed[0] != trait.fixed[1]).any())
        alone = TwinModels(sample.of_trait(t))
        spec = TwinSpecification("ACE", sets="twins" if differ else "free")
        if (fit := alone.find(spec)) is None:
            continue
        fixed = trait.fixed.ravel() if differ else trait.fixed[0]
        values, jacobian = (
            a[: fixed.size] for a in intercepts_of(alone.sample, fit, alone.locations(spec), 0)
        )
        gap = np.abs(values - fixed)
        if ((gap > _PLAIN_GAP) & (gap > _PLAIN_Z * fit.errors(jacobian))).any():
            whose = f" of {trait.name!r}" if trait.name else ""
            raise DataError(
                f"The data contradict the fixed thresholds{whose}: they are "
                f"{listing(fixed.round(3).tolist())}, and the pairs put them at "
                f"{listing(values.round(3).tolist())}. The liability has mean 0 and variance 1, so "
                "fixing them would distort the shares. Leave thresholds= out; for thresholds at 0 "
                "and 1 with a free mean and variance, then call .identify('unit') on the result. "
                "If pairs were sampled for being affected, say so with ascertainment=, or with NaN "
                "cells."
            )
