"""The ladder of models that a paper reports, and the test of one twin model against another."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from ordreg.core.compare import NestedTest
from ordreg.core.wald import with_denominators
from ordreg.latent.twins.maximum import TwinMaximum
from ordreg.latent.twins.models import TwinModels
from ordreg.latent.twins.specification import (
    STRUCTURES,
    TwinSpecification,
    has_pairs,
    has_sibling_pairs,
)
from ordreg.latent.twins.wald_tests import nested_by_wald
from ordreg.numerics.chi_bar import mixture_pvalue
from ordreg.report.hypothesis import chi_square_pvalue
from ordreg.report.progress import progress

_SATURATED = "saturated"


class Rung(NamedTuple):
    spec: TwinSpecification
    against: str  # the name of the rung that it is tested against, if any


def ladder(models: TwinModels, spec: TwinSpecification) -> dict[str, Rung]:
    """From the fullest model of its kind down through the fitted one to the submodels."""
    sample, steps = models.sample, dict[str, TwinSpecification]()
    if not models.why_wald and not spec.moderated:
        # Ascertainment is by the thresholds, so it leaves them little or no freedom.
        sets = "model" if sample.ascertainment else "both"
        steps[_SATURATED] = TwinSpecification("", sets=sets, saturated=True)
    if spec.sex_limitation:
        own = spec.sex_limitation
        same_sex = all(has_pairs(sample, dz, (sex, sex)) for dz in (0, 1) for sex in (0, 1))
        if same_sex and "A" in spec.letters and has_pairs(sample, 1, (0, 1)):
            steps["qualitative"] = replace(spec, sex_limitation="qualitative")
        if same_sex:
            steps["quantitative"] = replace(spec, sex_limitation="quantitative")
        if not sample.traits[0].levels:
            steps["scalar"] = replace(spec, sex_limitation="scalar")
        steps["no sex differences"] = TwinSpecification(spec.letters, bounded=True)
    elif spec.moderated:
        own, steps["moderated"] = "moderated", spec
    elif spec.structure != "correlated":
        own = spec.structure
        steps |= {name: replace(spec, structure=name) for name in reversed(STRUCTURES)}
    else:
        own = spec.full().letters.replace("T", "")
        if has_sibling_pairs(sample):
            steps[own[:2] + "TE"] = spec.with_letters(own[:2] + "TE")
        steps[own] = spec.with_letters(own)
    rungs = {
        name: Rung(steps[name], before) for before, name in zip(["", *steps], steps, strict=False)
    }
    if spec.moderated:
        # A binary trait's E has no slope of its own.
        sloped = spec.letters[:-1] if sample.families.sizes[0] == 2 else spec.letters
        for letter in sloped if len(sloped) > 1 else "":
            rest = spec.moderated.replace(letter, "")
            rungs[f"{letter} not moderated"] = Rung(replace(spec, moderated=rest), own)
        rungs["no moderation"] = Rung(TwinSpecification(spec.letters, bounded=True), own)
    if spec.letters == "ATE" and not spec.has_paths:
        rungs["ATE"] = Rung(spec, "ACTE")
    top = steps[own]
    for letters in ("ACE", "ADE", "AE", "CE", "E"):
        if set(letters) < set(top.letters):
            rungs[letters] = Rung(top.with_letters(letters), own)
    return rungs


def compare_models(models: TwinModels, spec: TwinSpecification) -> pd.DataFrame:
    """Each rung's fit, and its test against a larger one."""
    sample, rungs = models.sample, ladder(models, spec)
    if models.why_wald:  # bounds would take the errors from a plain fit
        rungs = {k: r._replace(spec=replace(r.spec, bounded=False)) for k, r in rungs.items()}
    slow = len(sample.families.dz) * len(sample.traits) ** 6 > 20_000
    names = progress(rungs, "Fitting models") if slow else rungs
    fits = {name: models.find(rungs[name].spec) for name in names}
    llf = {name: fit.value - sample.log_jacobian if fit else math.nan for name, fit in fits.items()}
    sizes = {name: models.count_parameters(rung.spec) for name, rung in rungs.items()}
    table = pd.DataFrame({"llf": llf, "n_params": sizes}).rename_axis("model")
    if not models.why_wald:
        table["aic"] = 2 * table["n_params"] - 2 * table["llf"]
        table["bic"] = math.log(sample.families.weight.sum()) * table["n_params"] - 2 * table["llf"]
    elif scaled := {k: f.least_squares.test for k, f in fits.items() if f and f.least_squares}:
        columns = ["chisq", "chisq_df", "chisq_p_value", "unscaled"]
        of_fit = pd.DataFrame.from_dict(scaled, orient="index").set_axis(columns, axis=1)
        table = table[["n_params"]].join(of_fit[columns[:3]])
    tests = []
    for name, (own, against) in rungs.items():
        if not against:
            tests.append(NestedTest.none(""))
        elif fits[name] is None or fits[against] is None:
            tests.append(NestedTest(math.nan, sizes[against] - sizes[name], math.nan, ""))
        elif models.why_wald:
            kept = np.eye(len(sample.covariates.names))
            tests.append(nested_by_wald(models, rungs[against].spec, models, own, kept))
        else:
            tests.append(likelihood_ratio(models, rungs[against].spec, models, own))
    table["against"] = [rung.against for rung in rungs.values()]
    table[["statistic", "df", "p_value"]] = np.array([test[:3] for test in tests], dtype=float)
    return with_denominators(table, [test.df_denom for test in tests])


def nested_test(
    models: TwinModels, spec: TwinSpecification, others: TwinModels, smaller: TwinSpecification
) -> NestedTest:
    """The test of a fit against a larger one of the same families."""
    ours, theirs = models.sample, others.sample
    moderators = [None if one is None else one.name for one in (ours.moderator, theirs.moderator)]
    errors = [
        sample.families.weight @ sample.families.error.sum(axis=1) for sample in (ours, theirs)
    ]
    same = np.isclose(*errors) and (not smaller.moderated or moderators[0] == moderators[1])
    if not (same and spec.contains(smaller)):
        return NestedTest.none("not nested")
    if not (smaller.bounded or smaller.has_paths or smaller.letters == "E" or models.why_wald):
        is_negative = np.linalg.eigvalsh(others.require(smaller).components).min() < 0
        if spec.has_paths and is_negative:
            return NestedTest.none("a negative component: fit the smaller with bounded=True")
        if spec.bounded and not spec.has_paths:
            return NestedTest.none("only the larger fit is bounded")
    if (kept := ours.locations_of(theirs)) is None:
        return NestedTest.none("the larger fit lacks the other's covariate columns or thresholds")
    if models.why_wald:
        return nested_by_wald(models, spec, others, smaller, kept)
    return likelihood_ratio(models, spec, others, smaller)


def likelihood_ratio(
    models: TwinModels, spec: TwinSpecification, others: TwinModels, smaller: TwinSpecification
) -> NestedTest:
    small = others.require(smaller)
    statistic = round(max(2 * (models.require(spec).value - small.value), 0.0), 9)
    df = models.count_parameters(spec) - others.count_parameters(smaller)
    if not spec.letters:
        df += _count_held_at_zero(small, smaller)
    drops_bounded = spec.letters != smaller.letters and (spec.bounded or spec.sex_limitation)
    frees_r = [one.sex_limitation == "qualitative" for one in (spec, smaller)]
    fixes_bounded = spec.bounded and frees_r[0] and not frees_r[1]
    if not (drops_bounded or fixes_bounded) or spec.moderated or spec.structure != "correlated":
        return NestedTest(statistic, df, chi_square_pvalue(statistic, df), "likelihood ratio")
    covariance = (
        None if spec.has_paths else _covariance_of_dropped(models, spec, smaller.letters, df)
    )
    pvalue = mixture_pvalue(statistic, df, covariance)
    return NestedTest(statistic, df, pvalue, "likelihood ratio, boundary-corrected")


def _count_held_at_zero(fit: TwinMaximum, spec: TwinSpecification) -> int:
    """The parameters that bounds hold at zero, each of which adds a degree of freedom to misfit."""
    if not fit.on_bound:
        return 0
    if spec.sex_limitation:
        zeros = np.einsum("mss->ms", fit.components) == 0
        return int(zeros[:, 0].sum() if spec.sex_limitation == "scalar" else zeros.sum())
    lost = (np.linalg.eigvalsh(fit.components[:-1]) < 1e-8).sum(axis=1)
    return int((lost * (lost + 1) // 2).sum())


def _covariance_of_dropped(
    models: TwinModels, spec: TwinSpecification, kept: str, df: int
) -> np.ndarray | None:
    """The covariance of the dropped components' unbounded estimates, if the mixture can use it."""
    n_traits, dropped = len(models.sample.traits), [letter not in kept for letter in spec.letters]
    first, second = np.triu_indices(n_traits)
    if df == 1 or df != sum(dropped) * len(first) or n_traits > 2 or sum(dropped) > 2:
        return None
    free = models.find(replace(spec, bounded=False))
    if free is None or free.singular:
        return None
    slopes = free.derived(lambda m: m[..., dropped, :, :][..., first, second]).jacobian
    return np.asarray(slopes @ free.covariance @ slopes.T)
