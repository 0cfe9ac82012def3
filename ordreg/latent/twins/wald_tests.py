"""Wald tests of a twin model, which take the place of likelihood ratios under a design."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ordreg.core.compare import NestedTest
from ordreg.core.parameters import ParameterTable
from ordreg.core.roles import Role
from ordreg.core.wald import as_test, name_of_test, wald_verdict
from ordreg.errors import check_choice
from ordreg.latent.twins.likelihood_ratios import ACROSS, full_model
from ordreg.latent.twins.maximum import TwinMaximum
from ordreg.latent.twins.models import TwinModels
from ordreg.numerics.arrays import Floats
from ordreg.numerics.covariance import DenseCovariance
from ordreg.report.hypothesis import HypothesisTest
from ordreg.sampling.variance import Verdict

if TYPE_CHECKING:
    from ordreg.latent.twins.estimate import TwinEstimate

_ON_BOUNDARY = "a correlation is on the boundary, and has no standard error"


def compare_by_wald(models: TwinModels, letters: str) -> pd.DataFrame:
    """The full model, and each submodel as a restriction of it."""
    full, rows = full_model(letters), {}
    big = models.find(models.structure(full))
    for name in (name for name in (full, "AE", "CE", "E") if set(name) <= set(full)):
        structure = models.structure(name)
        fit, test = models.find(structure), [math.nan] * 4
        if name != full and big is not None and not big.singular:
            statistic, df, pvalue, df_denom = _verdict(big, _dropping(big, name))
            test = [statistic, df, df_denom or math.nan, pvalue]
        llf, size = fit.value if fit else math.nan, models.count_parameters(structure)
        rows[name] = llf, size, "" if name == full else full, *test
    columns = ["llf", "n_params", "against", "statistic", "df", "df_denom", "p_value"]
    return pd.DataFrame.from_dict(rows, orient="index", columns=columns).rename_axis("model")


def nested_by_wald(big: "TwinEstimate", small: "TwinEstimate") -> NestedTest:
    """The test, in the larger fit, of the components and slopes that the smaller one lacks."""
    ours, theirs, fit = big.models.sample, small.models.sample, big.fit
    if not set(small.structure.letters) <= set(big.structure.letters):
        return NestedTest.none("not nested")
    if not ours.contains_model_of(theirs):
        return NestedTest.none("the larger fit lacks the other's covariate columns or thresholds")
    if any((a is None) != (b is None) for a, b in zip(ours.fixed, theirs.fixed, strict=True)):
        return NestedTest.none("test fixed thresholds by wald_test()")
    if fit.singular:
        return NestedTest.none(_ON_BOUNDARY)
    lacking = np.array(
        [x not in theirs.covariates.names for x in ours.covariates.names], dtype=bool
    )
    slopes = np.kron(np.eye(len(ours.traits)), ours.covariates.natural[lacking])
    picks = np.eye(len(fit.point))[fit.likelihood.model.slope_span]
    restrictions = np.vstack([_dropping(fit, small.structure.letters), slopes @ picks])
    statistic, df, pvalue, df_denom = _verdict(fit, restrictions)
    return NestedTest(statistic, df, pvalue, name_of_test(True, fit.variance.reason), df_denom)


def thresholds_by_wald(models: TwinModels, across: str) -> HypothesisTest:
    """Whether separate thresholds differ, in a model with free MZ and DZ correlations."""
    check_choice("across", across, ACROSS)
    (sets, who), sample, structure = ACROSS[across], models.sample, models.structure("ACE")
    name, null = "Wald test of equal thresholds", f"{who} share their thresholds"
    fit = models.require(structure, sets)
    model, n_sets = fit.likelihood.model, 1 + int(np.max(sets))
    if fit.singular:
        why = _ON_BOUNDARY
    elif model.thresholds.n_free < n_sets * sum(len(levels) - 1 for levels in sample.levels):
        why = "a level has no twins in one of the groups"
    elif model.slope_place.shape[1] // 2 < len(sample.covariates.names):
        why = "a covariate already tells these twins apart, so test its slope"
    else:
        picks = np.eye(len(fit.point))
        runs = [picks[run] for run in model.ordered]  # by trait, then by set
        gaps = [run - runs[k - k % n_sets] for k, run in enumerate(runs) if k % n_sets]
        return as_test(name, null, _verdict(fit, np.vstack(gaps)), fit.variance.note)
    return HypothesisTest(name, null, math.nan, 0, math.nan, f"There is no test: {why}.")


def _dropping(fit: TwinMaximum, kept: str) -> Floats:
    """The restrictions that leave only some components."""
    structure = fit.structure
    dropped = structure.components[[letter not in kept for letter in structure.letters]]
    first, second = np.triu_indices(structure.traits)
    slopes = dropped[:, first, second, 1:].reshape(len(dropped) * len(first), structure.size)
    return np.pad(slopes, ((0, 0), (0, len(fit.rest))))


def _verdict(fit: TwinMaximum, restrictions: Floats) -> Verdict:
    size, covariance = len(fit.point), DenseCovariance.from_matrix(fit.covariance)
    names, roles = list(map(str, range(size))), {Role(""): size}
    table = ParameterTable(names, fit.point, covariance, roles, variance=fit.variance)
    return wald_verdict(table, restrictions)
