"""Likelihood-ratio tests of a twin model: against the saturated one, and of its parts."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from ordreg.core.compare import NestedTest
from ordreg.errors import check_choice
from ordreg.latent.twins.maximum import TwinMaximum
from ordreg.latent.twins.models import TwinModels
from ordreg.latent.twins.pairs import BY_TWIN, BY_ZYGOSITY, SEPARATE
from ordreg.latent.twins.structure import free_structure
from ordreg.numerics.chi_bar import mixture_pvalue
from ordreg.report.hypothesis import HypothesisTest, chi_square_pvalue
from ordreg.report.progress import progress

if TYPE_CHECKING:
    from ordreg.latent.twins.estimate import TwinEstimate

ACROSS = {
    "both": (SEPARATE, "both twins and both zygosities"),
    "twins": (BY_TWIN, "first and second twins"),
    "zygosity": (BY_ZYGOSITY, "MZ and DZ twins"),
}


def full_model(letters: str) -> str:
    """The model of three components that a model is nested in."""
    return "ADE" if "D" in letters else "ACE"


def compare_models(models: TwinModels, letters: str, bounded: bool) -> pd.DataFrame:
    """The full model against the saturated one, and each submodel against the full one."""
    full, sample = full_model(letters), models.sample
    # Ascertainment is by the thresholds, so it leaves them little or no freedom.
    plans = {
        "saturated": (free_structure(len(sample.traits)), None if sample.regions else SEPARATE)
    }
    for name in (full, "AE", "CE", "E"):
        if set(name) <= set(full):
            plans[name] = models.structure(name, bounded), None
    slow = len(sample.pairs.dz) * len(sample.traits) ** 6 > 20_000
    names = progress(plans, "Fitting models") if slow else plans
    found = {name: models.find(*plans[name]) for name in names}
    llf = {name: fit.value if fit else math.nan for name, fit in found.items()}
    sizes = {name: models.count_parameters(*plan) for name, plan in plans.items()}
    rows = {"saturated": ("", math.nan, math.nan, math.nan)}
    for name in list(plans)[1:]:
        against = "saturated" if name == full else full
        statistic = float(np.maximum(2 * (llf[against] - llf[name]), 0).round(9))
        df = sizes[against] - sizes[name] + (_held(found[full]) if name == full else 0)
        if bounded and name != full and not math.isnan(statistic):
            p = _bounded_pvalue(models, full, name, statistic, df)
        else:
            p = chi_square_pvalue(statistic, df)
        rows[name] = against, statistic, df, p
    table = pd.DataFrame({"llf": llf, "n_params": sizes}).rename_axis("model")
    table["aic"] = 2 * table["n_params"] - 2 * table["llf"]
    table["bic"] = math.log(sample.pairs.weight.sum()) * table["n_params"] - 2 * table["llf"]
    columns = ["against", "statistic", "df", "p_value"]
    return table.join(pd.DataFrame.from_dict(rows, orient="index", columns=columns))


def nested_test(big: "TwinEstimate", small: "TwinEstimate") -> NestedTest:
    """The test of one fit against a larger one of the same pairs."""
    letters, fewer = big.structure.letters, small.structure.letters
    bounded = big.structure.bounded
    within_bounds = small.structure.bounded or not bounded or fewer == "E"
    if not set(fewer) <= set(letters):
        return NestedTest.none("not nested")
    if not within_bounds:
        return NestedTest.none("only the larger fit is bounded")
    if not big.models.sample.contains_model_of(small.models.sample):
        return NestedTest.none("the larger fit lacks the other's covariate columns or thresholds")
    statistic, df = max(2 * (big.llf - small.llf), 0.0), big.n_params - small.n_params
    n_bounded = big.structure.size - small.structure.size if bounded else 0
    if not n_bounded:
        return NestedTest(statistic, df, chi_square_pvalue(statistic, df), "likelihood ratio")
    pvalue = mixture_pvalue(statistic, df, None)
    if n_bounded == df:
        pvalue = _bounded_pvalue(big.models, letters, fewer, statistic, df)
    return NestedTest(statistic, df, pvalue, "likelihood ratio, boundary-corrected")


def _held(fit: TwinMaximum | None) -> int:
    """The parameters that bounds hold at zero, each of which adds a degree of freedom to misfit."""
    if fit is None or not fit.on_bound:
        return 0
    zeros = (np.linalg.eigvalsh(fit.components[:-1]) < 1e-8).sum(axis=1)
    return int((zeros * (zeros + 1) // 2).sum())


def _bounded_pvalue(models: TwinModels, full: str, name: str, statistic: float, df: int) -> float:
    free = models.find(models.structure(full)) if df > 1 else None
    if free is None or free.singular:
        return mixture_pvalue(statistic, df, None)
    structure = free.structure
    dropped = structure.components[[letter not in name for letter in full]]
    first, second = np.triu_indices(structure.traits)
    slopes = dropped[:, first, second, 1:].reshape(df, structure.size)
    covariance = free.covariance[: structure.size, : structure.size]
    return mixture_pvalue(statistic, df, slopes @ covariance @ slopes.T)


def threshold_test(models: TwinModels, across: str) -> HypothesisTest:
    """Separate thresholds against shared ones, both with free MZ and DZ correlations."""
    check_choice("across", across, ACROSS)
    sets, who = ACROSS[across]
    name, null = "Likelihood-ratio test of equal thresholds", f"{who} share their thresholds"
    if any(given is not None for given in models.sample.fixed):
        null = f"{who} have the thresholds that were fixed"
    if models.sample.regions:
        why = "Ascertained pairs were chosen by their levels, and cannot test their thresholds."
        return HypothesisTest(name, null, math.nan, 0, math.nan, why)
    structure = models.structure("ACE")
    gain = models.require(structure, sets).value - models.require(structure).value
    df = models.count_parameters(structure, sets) - models.count_parameters(structure)
    return HypothesisTest.chi_square(name, null, max(2 * gain, 0.0), df)
