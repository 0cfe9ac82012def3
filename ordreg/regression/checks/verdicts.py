"""What the checks share: their size limits, and p-values that respect the sampling design."""

import math
from collections.abc import Mapping

import pandas as pd

from ordreg.core.wald import TOO_FEW_CLUSTERS, as_test, with_denominators
from ordreg.errors import OrdregError
from ordreg.regression.checks.quadratic import Form
from ordreg.regression.families.ordinal import MAX_NONPARALLEL
from ordreg.regression.maximum_likelihood import OrdinalEstimate
from ordreg.regression.sample import Description
from ordreg.report.hypothesis import HypothesisTest
from ordreg.report.whole_table import WholeTable
from ordreg.sampling.variance import Verdict

MAX_LEVELS = 30


def no_test(name: str, null: str, why: str, df: int = 0) -> HypothesisTest:
    return HypothesisTest(name, null, math.nan, df, math.nan, why)


def design_test(
    name: str, null: str, form: Form, description: Description, note: str = "", share: float = 1.0
) -> HypothesisTest:
    """Chi-square, or Hotelling's T-square where the covariance is itself estimated from units.

    `share` is the part of the design's degrees of freedom that counts.
    """
    covariance_df = share * description.variance.df
    if form.wanted > covariance_df:
        return no_test(name, null, TOO_FEW_CLUSTERS, form.wanted)
    if form.df == 0:
        return no_test(name, null, note or "The data leave nothing to test.")
    if form.covariance_df is not None:
        covariance_df = form.covariance_df
    return as_test(name, null, Verdict.of(form.statistic, form.df, covariance_df), note)


def sentences(*parts: str) -> str:
    return " ".join(part for part in parts if part)


def tests_frame(tests: Mapping[str, HypothesisTest], index_name: str) -> pd.DataFrame:
    rows = [(test.statistic, test.df, test.pvalue, test.note) for test in tests.values()]
    index = pd.Index(list(tests), name=index_name)
    table = WholeTable(rows, index=index, columns=["statistic", "df", "p_value", "note"])
    return with_denominators(table, [test.df_denom for test in tests.values()])


def require_maximum(fit: OrdinalEstimate, call: str) -> None:
    """Refuse other methods, for a call whose theory holds only at the maximum of the likelihood."""
    if fit.method != "ml":
        raise OrdregError(
            f"{call} needs maximum-likelihood estimates, and this fit has method={fit.method!r}."
        )


def check_proportionality_applies(fit: OrdinalEstimate, call: str) -> None:
    """Refuse fits that have no proportionality to test, or too many cutpoints to test it at."""
    model = fit.family
    if model.n_levels == 2:
        raise OrdregError(
            f"{call} needs at least three levels: with two there is one cutpoint, and so no "
            "assumption to test."
        )
    if not model.n_parallel:
        raise OrdregError(f"{call} tests the parallel terms, and this fit has none.")
    if model.n_levels > MAX_LEVELS:
        raise OrdregError(
            f"{call} takes at most {MAX_LEVELS} levels, and the response has {model.n_levels:,}. "
            "Group the response into a few levels for this check, or use scale_tests()."
        )


def check_free_size(fit: OrdinalEstimate, call: str, extra: int = 0) -> None:
    """Refuse where a slope for every column at every cutpoint makes too many."""
    model = fit.family
    size = (model.n_parallel + model.n_nonparallel + extra + 1) * (model.n_levels - 1)
    if size > MAX_NONPARALLEL:
        raise OrdregError(
            f"{call} would need {size:,} slopes and thresholds; the limit is {MAX_NONPARALLEL:,}. "
            "Merge levels with levels=, or test one term at a time with nonparallel_tests()."
        )
